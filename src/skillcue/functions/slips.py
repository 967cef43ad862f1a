"""Mends the slips in a value that have only one meaning: "3" for 3, "true", JSON in a string, an enum's case.

The validator says what is wrong and where, so every part of JSON Schema is covered, and what fits is never touched.
"""

import json
import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from typing import TYPE_CHECKING, Any

import msgspec

if TYPE_CHECKING:
    from jsonschema_rs import ValidationError, Validator

Place = tuple[str | int, ...]
_ROUNDS = 8  # A round can uncover new slips: JSON in a string may hold "3".
_EXACT_FLOATS = 2**53
_LEAVE_OUT = object()
_KINDS = {bool: "boolean", int: "integer", float: "number", list: "array", dict: "object", type(None): "null"}


def parse_json(text: str) -> Any:
    """A ValueError says what is wrong. Raw line breaks in a string are a slip of small models, and are let through."""
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError:
        return msgspec.json.decode(json.dumps(json.loads(text, strict=False)))


def mend(validator: "Validator", value: Any) -> Any:
    """The value with its slips mended, in place where it can be. Other faults stay for the caller to report."""
    for _ in range(_ROUNDS):
        errors = list(validator.iter_errors(value))
        changes = {place: new for error in errors for place, new in _changes(error).items()}
        if not changes:
            break
        for place, new in sorted(changes.items(), key=lambda change: -len(change[0])):
            value = _put(value, place, new)
    return value


def _changes(error: "ValidationError") -> dict[Place, Any]:
    place, given, facts = tuple(error.instance_path), error.instance, error.kind.as_dict()
    if given is None and place and isinstance(place[-1], str):
        return {place: _LEAVE_OUT}  # Models send null for a field that they mean to skip.
    if error.kind.name == "type":
        readings = [reading for reading in _readings(given) if _is_of(reading, facts["types"])]
    elif error.kind.name in ("enum", "const"):
        options = facts["options"] if "options" in facts else [facts["expected_value"]]
        readings = [option for option in options if _means(given, option)]
    else:
        return _of_one_branch(facts.get("context", ()))
    return {place: readings[0]} if len(readings) == 1 else {}


def _of_one_branch(branches: Iterable[list["ValidationError"]]) -> dict[Place, Any]:
    for errors in branches:
        changes = [_changes(error) for error in errors]
        mended = {place: new for change in changes for place, new in change.items()}
        if errors and all(
            change or tuple(e.instance_path) in mended for e, change in zip(errors, changes, strict=True)
        ):
            return mended
    return {}


def _readings(given: Any) -> list[Any]:
    """The other value that says exactly the same. 1.10 has none as text, since its last digit is already lost."""
    if type(given) is int:
        return [str(given)]
    if not isinstance(given, str):
        return []
    text = given.strip()
    try:
        value = parse_json(text.lower() if text.lower() in ("true", "false") else text)
    except ValueError:
        return []
    if isinstance(value, float):
        if Decimal(repr(value)) != Decimal(text):
            return []
        return [int(value) if value.is_integer() and abs(value) < _EXACT_FLOATS else value]
    return [] if isinstance(value, str) else [value]


def _is_of(value: Any, types: list[str]) -> bool:
    kind = _KINDS.get(type(value), "string")
    return kind in types or (kind == "integer" and "number" in types)


def _means(given: Any, option: Any) -> bool:
    if isinstance(given, str) and isinstance(option, str):
        return _folded(given.strip()) == _folded(option)
    return any(read == option and isinstance(read, bool) == isinstance(option, bool) for read in _readings(given))


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()


def _put(value: Any, place: Place, new: Any) -> Any:
    if not place:
        return new
    step = str(place[0]) if isinstance(value, dict) else place[0]  # The validator reports the key "0" as a number.
    if isinstance(value, dict) and step not in value:
        return value
    if len(place) == 1 and new is _LEAVE_OUT:
        del value[step]
    else:
        value[step] = _put(value[step], place[1:], new)
    return value
