"""Tells a value that the user gave from one that a model made up to fill a schema.

A small model will name a city rather than leave the field empty. Only the plain cases are judged: a value may be a
translation, a code or a sum of what was said, and those get the benefit of the doubt.
"""

import re
import unicodedata
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from skillcue.catalog import Schema
from skillcue.routing import terms

_NUMBER = re.compile(r"\d+(?:,\d{3})*(?:\.\d+)?")
_NUMBER_WORD = re.compile(
    r"(?i)\b(?:zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen|(?:twen|thir|for|fif|six|"
    r"seven|eigh|nine)ty|hundred|thousand|\w+illion|dozen|half|twice|couple)\b"
    r"|\b(?:an?|next|last|this) (?:hour|day|week|month|year)\b|[零一二两三四五六七八九十百千万亿半]"
)
_CODE = re.compile(r"[A-Z]{2,5}|[a-z]{2}(?:-[A-Z]{2})?|[^A-Za-z]*\d[\dTZ\W]*")  # USD, fr, en-GB, a date or a time.


def made_up(arguments: dict[str, Any], schema: Schema, skill_name: str, said: str) -> list[str]:
    """The fields whose values have no source in what was said."""
    said = unicodedata.normalize("NFKC", said)
    written = {_digits(number) for number in _NUMBER.findall(said)}
    taken = {_digits(number) for value in _leaves(arguments) for number in _NUMBER.findall(str(value))}
    spare_number = bool(written - taken or _NUMBER_WORD.search(said))
    said_terms = set(terms(said))

    def has_source(name: str, value: Any) -> bool:
        if isinstance(value, bool) or value is None:
            return True
        if not isinstance(value, str):
            return _digits(str(abs(value))) in written or spare_number
        own = set(terms(value))
        if not value.strip() or (own and own <= set(terms(f"{name} {skill_name}")) and value.islower()):
            return False  # The field's own name, given back.
        translated = value.isascii() and any(letter.isalpha() and ord(letter) > 0x24F for letter in said)
        return bool(own & said_terms or value.casefold() in said.casefold() or _CODE.fullmatch(value) or translated)

    fields = schema.get("properties", {})
    return [
        name
        for name, value in arguments.items()
        if not _is_choice(fields.get(name), value)
        and (leaves := list(_leaves(value)))
        and not any(has_source(name, leaf) for leaf in leaves)
    ]


def _is_choice(field: Any, value: Any) -> bool:
    """Whether the schema itself offers the value, so that the user may have meant it in any words."""
    if not isinstance(field, dict):
        return False
    inner = (field.get("items"), *field.get("anyOf", ()))
    listed = bool(field.keys() & {"enum", "const", "$ref"}) or field.get("default") == value
    return listed or any(_is_choice(part, value) for part in inner)


def _digits(number: str) -> tuple[int, ...]:
    """The digits that 5%, 0.05 and 5 thousand share."""
    return Decimal(number.replace(",", "")).normalize().as_tuple().digits


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    else:
        yield value
