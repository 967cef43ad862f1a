"""Has a model fill a skill's arguments under a JSON Schema, and drops the values that it made up.

A small model will name a city rather than leave the field empty. Only the plain cases are judged: a value may be a
translation, a code or a sum of what was said, and those get the benefit of the doubt.
"""

import contextlib
import json
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from pydantic_ai import ModelMessage, ModelSettings, NativeOutput, PromptedOutput, StructuredDict, exceptions

from skillcue.agent.history import plain_exchange
from skillcue.agent.loop import ModelLoop
from skillcue.catalog import Schema, SkillInfo, inner_schemas, resolve_ref
from skillcue.functions import all_schemas, portable_schema
from skillcue.routing import terms
from skillcue.support.text import compact_json

_INSTRUCTIONS = (
    "Copy the values of the fields from the request into one JSON object. "
    "If the request does not give a value, write null. Never guess."
)
# A model of a few hundred million parameters follows examples far better than it follows instructions.
_EXAMPLES = (
    (
        "book_table",
        {"restaurant": ("string", "The restaurant's name."), "guests": ("integer", "How many people.")},
        "Get us a table for 6 at Blue Harbour tonight",
        {"restaurant": "Blue Harbour", "guests": 6},
    ),
    (
        "send_parcel",
        {"destination": ("string", "The town."), "weight": ("number", "In kilograms.")},
        "I want to post a parcel of 2.5 kg",
        {"destination": None, "weight": 2.5},
    ),
)
_NUMBER = re.compile(r"\d+(?:,\d{3})*(?:\.\d+)?")
_NUMBER_WORD = re.compile(
    r"(?i)\b(?:zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen|(?:twen|thir|for|fif|six|"
    r"seven|eigh|nine)ty|hundred|thousand|\w+illion|dozen|half|twice|couple)\b"
    r"|\b(?:an?|next|last|this) (?:hour|day|week|month|year)\b|[零一二两三四五六七八九十百千万亿半]"
)
_CODE = re.compile(r"[A-Z]{2,5}|[a-z]{2}(?:-[A-Z]{2})?|[^A-Za-z]*\d[\dTZ\W]*")  # USD, fr, en-GB, a date or a time.


@dataclass(frozen=True)
class FilledArguments:
    arguments: dict[str, Any]
    missing: tuple[str, ...]
    """The required fields that the user has not given."""
    discarded: dict[str, Any]
    """What the model gave that has no source in the conversation."""


async def fill_arguments(loop: ModelLoop, skill: SkillInfo, request: str, earlier: str = "") -> FilledArguments:
    """`earlier` is what was said before, to which the request may refer."""
    schema = portable_schema(skill.parameters or {}, rename=False)
    fields = schema["properties"]
    given = {}
    if fields:
        described = {name: (_kind(field, schema), _note(field, name, schema)) for name, field in fields.items()}
        prompt = _prompt(skill.name, described, request, earlier)
        given = await ask_for_json(loop, prompt, _INSTRUCTIONS, _with_nullable_fields(schema), _examples())
    given = {name: value for name, value in given.items() if name in fields and value is not None}
    discarded = {name: given.pop(name) for name in made_up_fields(given, schema, skill.name, f"{earlier}\n{request}")}
    listed = (skill.parameters or {}).get("properties", ())
    lacking = (name for name in schema.get("required", ()) if name in listed and name not in given)
    return FilledArguments(given, tuple(lacking), discarded)


async def ask_for_json(
    loop: ModelLoop, prompt: str, instructions: str, schema: Schema, history: Sequence[ModelMessage] = ()
) -> dict[str, Any]:
    """The model's object, or an empty one if it gave none. A server that cannot enforce a schema is told it instead."""
    shape = StructuredDict(schema, name="arguments")
    takes_temperature = loop.model.system != "anthropic" and not loop.model.profile.get("thinking_enabled_by_default")
    steady = ModelSettings(temperature=0) if takes_temperature else ModelSettings()
    options = {"message_history": history, "model_settings": steady | (loop.model_settings or {})}
    try:
        # Claude has only a strict mode, so pydantic-ai refuses `strict=False` for it, with a UserError.
        with contextlib.suppress(exceptions.ModelRequestRejectedError, exceptions.UserError):
            native = NativeOutput(shape, strict=None if _suits_strict_mode(schema) else False)
            return dict(await loop.ask(prompt, instructions, output_type=native, **options))
        return dict(await loop.ask(prompt, instructions, output_type=PromptedOutput(shape), **options))
    except (exceptions.OutputRetriesExceeded, exceptions.OutputTokenLimitExceeded):
        loop.toolkit.warn("The model gave no valid JSON when it was asked for arguments.")
        return {}


def _suits_strict_mode(schema: Schema) -> bool:
    """Strict mode allows only what is listed: it would force a dictionary to be empty, and has no "any value"."""
    for part in all_schemas(schema):
        kind = part.get("type", "")
        is_open = "object" in kind and (
            not part.get("properties") or part.get("additionalProperties", False) is not False
        )
        lacks_items = "array" in kind and not part.get("items")
        if is_open or lacks_items or not part.keys() & {"type", "anyOf", "oneOf", "enum", "const"}:
            return False
    return True


def _examples() -> list[ModelMessage]:
    shown = (
        plain_exchange(0, _prompt(name, fields, said), json.dumps(answer)) for name, fields, said, answer in _EXAMPLES
    )
    return [message for exchange in shown for message in exchange.messages]


def _prompt(name: str, fields: dict[str, tuple[str, str]], request: str, earlier: str = "") -> str:
    lines = "".join(f"- {field} ({kind}): {note}\n" for field, (kind, note) in fields.items())
    return f"Fields of {name}:\n{lines}" + (f"Said before: {earlier}\n" if earlier else "") + f"Request: {request}"


def _kind(field: Any, root: Schema) -> str:
    field = _inline_references(field, root)
    if "enum" in field:
        return " or ".join(map(compact_json, field["enum"]))
    if field.get("type") in ("string", "number", "integer", "boolean"):
        return str(field.get("format", field["type"]))
    return compact_json({key: value for key, value in field.items() if key != "description"})


def _note(field: Any, name: str, root: Schema) -> str:
    note = field.get("description", "") if isinstance(field, dict) else ""
    return note if name in root.get("required", ()) else f"Optional. {note}"


def _with_nullable_fields(schema: Schema) -> Schema:
    """Every field may be null, so that the model has a way to say that a value was not given."""
    fields = {
        name: {"anyOf": [_inline_references(f, schema), {"type": "null"}]} for name, f in schema["properties"].items()
    }
    required = [name for name in schema.get("required", ()) if name in fields]
    return {"type": "object", "properties": fields, "required": required, "additionalProperties": False}


def _inline_references(field: Any, root: Schema, followed: tuple[str, ...] = ()) -> Schema:
    """A copy without references, which servers handle unevenly. Where one leads back to itself, anything may stand."""
    copy: Schema = json.loads(json.dumps(field)) if isinstance(field, dict) else {}
    reference = copy.pop("$ref", None)
    for _, inner in list(inner_schemas(copy)):
        plain = _inline_references(inner, root, followed)
        inner.clear()
        inner |= plain
    if reference and reference not in followed:
        return _inline_references(resolve_ref(reference, root), root, (*followed, reference)) | copy
    return copy


def made_up_fields(arguments: dict[str, Any], schema: Schema, skill_name: str, said: str) -> list[str]:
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
