"""Checks a model's arguments against a JSON Schema, mending what can be mended without loss."""

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from skillcue.catalog.schemas import Schema, field_name, resolve, validator_of
from skillcue.errors import UsageError
from skillcue.functions.slips import mend, parse_json

if TYPE_CHECKING:
    from jsonschema_rs import ValidationError

_MOST_FAULTS = 8
_FAULT_CHARACTERS = 400


class ArgumentError(UsageError):
    """The arguments do not fit the schema. The message names each field."""


def check_arguments(schema: Schema, arguments: Any) -> dict[str, Any]:
    """A copy of the arguments (an object, or its JSON) that fits the schema, with the defaults filled in."""
    validator = validator_of(schema)
    try:
        value = _as_object(arguments)
        if not validator.is_valid(value):
            value = mend(validator, value)
            if faults := describe_faults(schema, value):
                raise ArgumentError(faults)
        completed: dict[str, Any] = _complete(value, schema, schema)
    except RecursionError:
        raise ArgumentError("The arguments nest too deeply.") from None
    return completed


def describe_faults(schema: Schema, value: Any) -> str:
    """How the value differs from the schema, field by field. Empty if it fits."""
    faults = [fault for error in validator_of(schema).iter_errors(value) for fault in _describe(error, schema)]
    more = [f"And {len(faults) - _MOST_FAULTS} more."] if len(faults) > _MOST_FAULTS else []
    return " ".join([*faults[:_MOST_FAULTS], *more])


def _as_object(arguments: Any) -> dict[str, Any]:
    try:
        value = {} if arguments is None else arguments
        while isinstance(value, str):  # Some models encode their JSON twice.
            value = parse_json(value) if value.strip() else {}
        value = json.loads(json.dumps(value, allow_nan=False, ensure_ascii=False).encode())
    except (TypeError, ValueError) as error:
        raise ArgumentError(f"The arguments are not valid JSON: {error}.") from None
    if not isinstance(value, dict | None):
        raise ArgumentError('The arguments must be a JSON object, as in {"name": "value"}.')
    return value or {}


def _describe(error: "ValidationError", schema: Schema) -> Iterator[str]:
    path, kind, facts = error.instance_path, error.kind.name, error.kind.as_dict()
    if kind == "required":
        yield f"`{field_name([*path, facts['property']])}` is required."
    elif kind == "additionalProperties":
        known = "" if path else f" The fields are: {', '.join(schema.get('properties', ())) or 'none'}."
        yield f"There is no field {', '.join(f'`{field_name([*path, key])}`' for key in facts['unexpected'])}.{known}"
    elif branches := facts.get("context"):
        # In `X | None`, the fault lies inside the branch whose type is right.
        near = [errors for errors in branches if any(e.kind.name != "type" or e.instance_path != path for e in errors)]
        if len(near) == 1:
            yield from (fault for inner in near[0] for fault in _describe(inner, schema))
        else:
            yield _fault(path, ", or ".join(errors[0].message for errors in near or branches if errors))
    elif kind == "enum":
        options = json.dumps(facts["options"], ensure_ascii=False)
        yield _fault(path, f"{json.dumps(error.instance, ensure_ascii=False)} is not one of {options}")
    else:
        yield _fault(path, error.message)


def _fault(path: list[str | int], message: str) -> str:
    if len(message) > _FAULT_CHARACTERS:
        message = f"{message[: _FAULT_CHARACTERS // 2]} … {message[-_FAULT_CHARACTERS // 2 :]}"
    return f"`{field_name(path)}`: {message}." if path else f"{message}."


def _complete(value: Any, schema: Any, root: Schema, followed: frozenset[str] = frozenset()) -> Any:
    """Fill in defaults at every depth, and make 3.0 the `int` that an integer field promises."""
    if not isinstance(schema, dict):
        return value
    if isinstance(value, float):
        kind = schema.get("type", "")
        value = int(value) if "integer" in kind and "number" not in kind and value.is_integer() else value
    elif isinstance(value, dict):
        for name, field in schema.get("properties", {}).items():
            if name in value:
                value[name] = _complete(value[name], field, root)
            elif isinstance(field, dict) and "default" in field:
                value |= _default(name, field, root)
    elif isinstance(value, list):
        first = schema.get("prefixItems", ())
        for index, item in enumerate(value):
            value[index] = _complete(item, first[index] if index < len(first) else schema.get("items"), root)
    else:
        return value
    if (reference := schema.get("$ref")) and reference not in followed:
        value = _complete(value, resolve(reference, root), root, followed | {reference})
    for part in schema.get("allOf", ()):
        value = _complete(value, part, root, followed)
    branches = (*schema.get("anyOf", ()), *schema.get("oneOf", ()))
    fitting = (branch for branch in branches if validator_of(_standalone(branch, root)).is_valid(value))
    return _complete(value, next(fitting, None), root, followed)


def _default(name: str, field: Schema, root: Schema) -> dict[str, Any]:
    """Published schemas hold defaults such as "N/A" for a number. Those are left out; null is the usual "unset"."""
    default = json.loads(json.dumps(field["default"]))
    if default is None:
        return {name: None}
    validator = validator_of(_standalone(field, root))
    default = mend(validator, default)
    return {name: default} if validator.is_valid(default) else {}


def _standalone(part: Any, root: Schema) -> Any:
    """A part of a schema that can be used alone, because its references still lead into the whole."""
    text = json.dumps(part)
    if '"$ref": "#' not in text:
        return part
    whole = {**root, "$id": "urn:whole"}
    return {"allOf": [json.loads(text.replace('"$ref": "#', '"$ref": "urn:whole#'))], "$defs": {"whole": whole}}
