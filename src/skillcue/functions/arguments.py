"""Checks a model's arguments against a JSON Schema, in three passes.

1. Coercion corrects the mistakes that have only one meaning: "3" for 3, "true", JSON in a string, an enum's case. It
   works from the validator's errors, so all of JSON Schema is covered, and what fits is never touched.
2. What still does not fit is described field by field.
3. Completion fills in defaults at every depth, and makes an `int` of the 3.0 in an integer field.
"""

import copy
import functools
import itertools
import json
import unicodedata
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import TYPE_CHECKING, Any

import msgspec

from skillcue.catalog import NESTING, Schema, field_name, resolve_ref, validator_of
from skillcue.errors import UsageError
from skillcue.functions.export import restore_names

if TYPE_CHECKING:
    from jsonschema_rs import ValidationError, Validator

_Changes = dict[tuple[str | int, ...], Any]
"""New values, by their path in the arguments."""
_Completer = Callable[[Any], Any]

_MAX_ERRORS = 8
_MAX_ERROR_CHARACTERS = 400
_MAX_COERCION_ROUNDS = 8  # A round can uncover new mistakes: JSON in a string may contain "3".
_MAX_EXACT_FLOAT = 2**53
_JSON_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}
_TOO_DEEP = "The arguments nest too deeply."
_OMIT = object()


class ArgumentError(UsageError):
    """The arguments do not fit the schema. The message names each field."""


def check_arguments(schema: Schema, arguments: Any) -> dict[str, Any]:
    """A copy of the arguments (an object, or its JSON) that fits the schema, with the defaults filled in."""
    validator = validator_of(schema)
    try:
        value: dict[str, Any] = restore_names(parse_arguments(arguments), schema)
        if not validator.is_valid(value):
            value = _coerce(validator, value)
            if errors := describe_errors(schema, value):
                raise ArgumentError(errors)
        complete = _cached_completer(msgspec.json.encode(schema))
        return complete(value) if complete else value
    except RecursionError:
        raise ArgumentError(_TOO_DEEP) from None


def parse_arguments(arguments: Any) -> dict[str, Any]:
    """A copy of the arguments (an object, or its JSON) as an object. Nothing, or null, is an empty one."""
    try:
        value: Any = arguments if isinstance(arguments, str) else json.dumps(arguments, allow_nan=False)
        while isinstance(value, str):  # Some models encode their JSON twice.
            value = _parse_json(value) if value.strip() else {}
    except (TypeError, ValueError) as error:
        raise ArgumentError(f"The arguments are not valid JSON: {error}.") from None
    except RecursionError:
        raise ArgumentError(_TOO_DEEP) from None
    if not isinstance(value, dict | None):
        raise ArgumentError('The arguments must be a JSON object, as in {"name": "value"}.')
    if _nests_deeper(value, NESTING):  # It could be neither stored nor sent back to the model.
        raise ArgumentError(_TOO_DEEP)
    return value or {}


def _parse_json(text: str) -> Any:
    """A ValueError says what is wrong. Raw line breaks in a string, which small models write, are accepted."""
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError:
        return msgspec.json.decode(json.dumps(json.loads(text, strict=False)))


def _nests_deeper(value: Any, levels: int) -> bool:
    items = value.values() if isinstance(value, dict) else value or ()
    return levels == 0 or any(_nests_deeper(item, levels - 1) for item in items if type(item) in (dict, list))


def _coerce(validator: "Validator", value: Any) -> Any:
    """The value with its mistakes corrected, in place where possible. Other errors stay for the caller to report."""
    for _ in range(_MAX_COERCION_ROUNDS):
        changes = {path: new for error in validator.iter_errors(value) for path, new in _find_changes(error).items()}
        if not changes:
            break
        for path in sorted(changes, key=len, reverse=True):
            value = _set_at(value, path, changes[path])
    return value


def _find_changes(error: "ValidationError") -> _Changes:
    path = tuple(error.instance_path)
    facts = error.kind.as_dict()
    if error.instance is None and path and isinstance(path[-1], str):
        return {path: _OMIT}  # Models send null for a field that they mean to skip.
    if error.kind.name == "type":
        candidates = [value for value in _equivalents(error.instance) if _has_type(value, facts["types"])]
    elif error.kind.name in ("enum", "const"):
        options = facts["options"] if "options" in facts else [facts["expected_value"]]
        candidates = [option for option in options if _matches_option(error.instance, option)]
    else:
        return _find_branch_changes(facts.get("context", []))
    return {path: candidates[0]} if len(candidates) == 1 else {}


def _find_branch_changes(branches: list[list["ValidationError"]]) -> _Changes:
    """The changes for the first branch of an `anyOf` or `oneOf` whose errors can all be corrected."""
    for errors in filter(None, branches):
        found = [_find_changes(error) for error in errors]
        changes = {path: new for some in found for path, new in some.items()}
        if all(some or tuple(error.instance_path) in changes for error, some in zip(errors, found, strict=True)):
            return changes
    return {}


def _equivalents(value: Any) -> list[Any]:
    """The value of another type that says exactly the same, if any. 1.10 has none: its last digit is already lost."""
    if type(value) is int:
        return [str(value)]
    if not isinstance(value, str):
        return []
    text = value.strip()
    try:
        parsed = _parse_json(text.lower() if text.lower() in ("true", "false") else text)
    except ValueError:
        return []
    if isinstance(parsed, float):
        if Decimal(repr(parsed)) != Decimal(text):
            return []
        return [int(parsed) if parsed.is_integer() and abs(parsed) < _MAX_EXACT_FLOAT else parsed]
    return [] if isinstance(parsed, str) else [parsed]


def _has_type(value: Any, types: list[str]) -> bool:
    kind = _JSON_TYPES.get(type(value), "null")
    return kind in types or (kind == "integer" and "number" in types)


def _matches_option(value: Any, option: Any) -> bool:
    if isinstance(value, str) and isinstance(option, str):
        return unicodedata.normalize("NFC", value.strip()).casefold() == unicodedata.normalize("NFC", option).casefold()
    return any(other == option and isinstance(other, bool) == isinstance(option, bool) for other in _equivalents(value))


def _set_at(value: Any, path: tuple[str | int, ...], new: Any) -> Any:
    if not path:
        return new
    key = str(path[0]) if isinstance(value, dict) else path[0]  # The validator reports the key "0" as a number.
    if isinstance(value, dict) and key not in value:
        return value
    if len(path) == 1 and new is _OMIT:
        del value[key]
    else:
        value[key] = _set_at(value[key], path[1:], new)
    return value


def describe_errors(schema: Schema, value: Any) -> str:
    """How the value differs from the schema, field by field. Empty if it fits."""
    messages = [message for error in validator_of(schema).iter_errors(value) for message in _describe(error, schema)]
    if len(messages) > _MAX_ERRORS:
        messages[_MAX_ERRORS:] = [f"And {len(messages) - _MAX_ERRORS} more."]
    return " ".join(messages)


def _describe(error: "ValidationError", schema: Schema) -> Iterator[str]:
    path = error.instance_path
    facts = error.kind.as_dict()
    if error.kind.name == "required":
        yield f"`{field_name([*path, facts['property']])}` is required."
    elif error.kind.name == "additionalProperties":
        known = "" if path else f" The fields are: {', '.join(schema.get('properties', ())) or 'none'}."
        yield f"There is no field {', '.join(f'`{field_name([*path, key])}`' for key in facts['unexpected'])}.{known}"
    elif branches := facts.get("context"):
        # In `X | None`, the error lies inside the branch whose type is right.
        near = [errors for errors in branches if any(e.kind.name != "type" or e.instance_path != path for e in errors)]
        if len(near) == 1:
            yield from (message for inner in near[0] for message in _describe(inner, schema))
        else:
            yield _field_error(path, ", or ".join(errors[0].message for errors in near or branches if errors))
    elif error.kind.name == "enum":
        options = json.dumps(facts["options"], ensure_ascii=False)
        yield _field_error(path, f"{json.dumps(error.instance, ensure_ascii=False)} is not one of {options}")
    else:
        yield _field_error(path, error.message)


def _field_error(path: list[str | int], message: str) -> str:
    if len(message) > _MAX_ERROR_CHARACTERS:
        message = f"{message[: _MAX_ERROR_CHARACTERS // 2]} … {message[-_MAX_ERROR_CHARACTERS // 2 :]}"
    return f"`{field_name(path)}`: {message}." if path else f"{message}."


@functools.lru_cache(maxsize=1024)
def _cached_completer(schema_json: bytes) -> _Completer | None:
    """A schema is compiled once, into functions that visit only the parts of a value that may need completing."""
    root = json.loads(schema_json)
    return _completer(root, root)


def _completer(schema: Any, root: Schema, followed: tuple[str, ...] = ()) -> _Completer | None:
    """`followed` lists the references that led here without going into the value, so that a cycle of them ends."""
    if not isinstance(schema, dict):
        return None
    found: list[_Completer | None] = []
    if "integer" in (types := schema.get("type", "")) and "number" not in types:
        found.append(lambda value: int(value) if type(value) is float else value)
    found += [_object_completer(schema.get("properties", {}), root), _array_completer(schema, root)]
    if (reference := schema.get("$ref")) and reference not in followed:
        # Compiled on first use, since a schema may refer to itself.
        target = functools.cache(lambda: _completer(resolve_ref(reference, root), root, (*followed, reference)))
        found.append(lambda value: complete(value) if (complete := target()) else value)
    found += [_completer(part, root, followed) for part in schema.get("allOf", ())]
    found.append(_branch_completer([*schema.get("anyOf", ()), *schema.get("oneOf", ())], root, followed))
    steps = [step for step in found if step]
    if len(steps) > 1:
        return lambda value: functools.reduce(lambda done, step: step(done), steps, value)
    return steps[0] if steps else None


def _object_completer(fields: Schema, root: Schema) -> _Completer | None:
    inner = [(name, step) for name, field in fields.items() if (step := _completer(field, root))]
    defaults = [(name, value) for name, field in fields.items() if (value := _default_of(field, root)) is not _OMIT]

    def complete(value: Any) -> Any:
        if isinstance(value, dict):
            for name, step in inner:
                if name in value:
                    value[name] = step(value[name])
            for name, default in defaults:
                if name not in value:
                    value[name] = copy.deepcopy(default) if type(default) in (dict, list) else default
        return value

    return complete if inner or defaults else None


def _array_completer(schema: Schema, root: Schema) -> _Completer | None:
    first = [_completer(part, root) for part in schema.get("prefixItems", ())]
    rest = _completer(schema.get("items"), root)

    def complete(value: Any) -> Any:
        if not isinstance(value, list):
            return value
        steps = itertools.chain(first, itertools.repeat(rest))
        return [step(item) if step else item for item, step in zip(value, steps, strict=False)]

    return complete if rest or any(first) else None


def _branch_completer(branches: list[Any], root: Schema, followed: tuple[str, ...]) -> _Completer | None:
    steps = [_completer(branch, root, followed) for branch in branches]
    if not any(steps):
        return None
    validators = [_part_validator(branch, root) for branch in branches]

    def complete(value: Any) -> Any:
        for step, validator in zip(steps, validators, strict=True):
            if validator.is_valid(value):
                return step(value) if step else value
        return value

    return complete


def _default_of(field: Any, root: Schema) -> Any:
    """A default that does not fit, such as "N/A" for a number, is omitted. But null is the usual way to say "unset"."""
    if not isinstance(field, dict) or "default" not in field:
        return _OMIT
    validator = _part_validator(field, root)
    default = _coerce(validator, field["default"])
    if field.get("type") == "integer" and type(default) is float and default.is_integer():
        default = int(default)
    return default if default is None or validator.is_valid(default) else _OMIT


def _part_validator(part: Any, root: Schema) -> "Validator":
    """A validator for one part of a schema, whose references still lead into the whole."""
    text = json.dumps(part)
    if '"$ref": "#' in text:
        redirected = json.loads(text.replace('"$ref": "#', '"$ref": "urn:whole#'))
        part = {"allOf": [redirected], "$defs": {"whole": {**root, "$id": "urn:whole"}}}
    return validator_of(part)
