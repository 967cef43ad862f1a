"""Checks a model's arguments against a JSON Schema, mending what can be mended without loss."""

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from skillcue.catalog import NESTING, Schema, field_name, validator_of
from skillcue.errors import UsageError
from skillcue.functions.defaults import complete
from skillcue.functions.portable import restore_names
from skillcue.functions.slips import mend, parse_json

if TYPE_CHECKING:
    from jsonschema_rs import ValidationError

_MOST_FAULTS = 8
_FAULT_CHARACTERS = 400
_TOO_DEEP = "The arguments nest too deeply."


class ArgumentError(UsageError):
    """The arguments do not fit the schema. The message names each field."""


def check_arguments(schema: Schema, arguments: Any) -> dict[str, Any]:
    """A copy of the arguments (an object, or its JSON) that fits the schema, with the defaults filled in."""
    validator = validator_of(schema)
    try:
        value = restore_names(parse_arguments(arguments), schema)
        if not validator.is_valid(value):
            value = mend(validator, value)
            if faults := describe_faults(schema, value):
                raise ArgumentError(faults)
        completed: dict[str, Any] = complete(value, schema)
    except RecursionError:
        raise ArgumentError(_TOO_DEEP) from None
    return completed


def describe_faults(schema: Schema, value: Any) -> str:
    """How the value differs from the schema, field by field. Empty if it fits."""
    faults = [fault for error in validator_of(schema).iter_errors(value) for fault in _describe(error, schema)]
    more = [f"And {len(faults) - _MOST_FAULTS} more."] if len(faults) > _MOST_FAULTS else []
    return " ".join([*faults[:_MOST_FAULTS], *more])


def parse_arguments(arguments: Any) -> dict[str, Any]:
    """A copy of the arguments (an object, or its JSON) as an object. Nothing, or null, is an empty one."""
    try:
        value: Any = arguments if isinstance(arguments, str) else json.dumps(arguments, allow_nan=False)
        while isinstance(value, str):  # Some models encode their JSON twice.
            value = parse_json(value) if value.strip() else {}
    except (TypeError, ValueError) as error:
        raise ArgumentError(f"The arguments are not valid JSON: {error}.") from None
    except RecursionError:
        raise ArgumentError(_TOO_DEEP) from None
    if not isinstance(value, dict | None):
        raise ArgumentError('The arguments must be a JSON object, as in {"name": "value"}.')
    if _nests_deeper(value, NESTING):  # It could be neither stored nor sent back to the model.
        raise ArgumentError(_TOO_DEEP)
    return value or {}


def _nests_deeper(value: Any, levels: int) -> bool:
    items = value.values() if isinstance(value, dict) else value or ()
    return levels == 0 or any(_nests_deeper(item, levels - 1) for item in items if type(item) in (dict, list))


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
