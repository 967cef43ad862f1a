"""Completes arguments that fit their schema: defaults at every depth, and an `int` for the 3.0 in an integer field.

A schema is read once, into functions that visit only the parts of a value where there can be work to do.
"""

import copy
import functools
import json
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from skillcue.catalog import Schema, resolve, validator_of
from skillcue.functions.slips import mend

Complete = Callable[[Any], Any]


def complete(value: Any, schema: Schema) -> Any:
    """The value, completed in place."""
    step = _planned(msgspec.json.encode(schema))
    return step(value) if step else value


@functools.lru_cache(maxsize=1024)
def _planned(text: bytes) -> Complete | None:
    root = json.loads(text)
    return _plan(root, root)


def _plan(schema: Any, root: Schema, followed: tuple[str, ...] = ()) -> Complete | None:
    """`followed` holds the references that led here without going into the value, so that a circle ends."""
    steps = list(_steps(schema, root, followed)) if isinstance(schema, dict) else []
    if len(steps) > 1:
        return lambda value: functools.reduce(lambda done, step: step(done), steps, value)
    return steps[0] if steps else None


def _steps(schema: Schema, root: Schema, followed: tuple[str, ...]) -> Iterator[Complete]:
    kind = schema.get("type", "")
    if "integer" in kind and "number" not in kind:
        yield lambda value: int(value) if type(value) is float else value
    if step := _of_fields(schema.get("properties", {}), root):
        yield step
    if step := _of_items(schema, root):
        yield step
    if (reference := schema.get("$ref")) and reference not in followed:
        target = functools.cache(lambda: _plan(resolve(reference, root), root, (*followed, reference)))
        yield lambda value: planned(value) if (planned := target()) else value
    yield from filter(None, (_plan(part, root, followed) for part in schema.get("allOf", ())))
    if step := _of_branches([*schema.get("anyOf", ()), *schema.get("oneOf", ())], root, followed):
        yield step


def _of_fields(fields: Schema, root: Schema) -> Complete | None:
    inner = [(name, step) for name, field in fields.items() if (step := _plan(field, root))]
    defaults = [(name, default) for name, field in fields.items() for default in _default(field, root)]

    def of_fields(value: Any) -> Any:
        if isinstance(value, dict):
            for name, step in inner:
                if name in value:
                    value[name] = step(value[name])
            for name, default in defaults:
                if name not in value:
                    value[name] = copy.deepcopy(default) if type(default) in (dict, list) else default
        return value

    return of_fields if inner or defaults else None


def _of_items(schema: Schema, root: Schema) -> Complete | None:
    first, rest = [_plan(part, root) for part in schema.get("prefixItems", ())], _plan(schema.get("items"), root)

    def of_items(value: Any) -> Any:
        if not isinstance(value, list):
            return value
        head = [step(item) if step else item for step, item in zip(first, value, strict=False)]
        return head + (list(map(rest, value[len(first) :])) if rest else value[len(first) :])

    return of_items if rest or any(first) else None


def _of_branches(branches: list[Any], root: Schema, followed: tuple[str, ...]) -> Complete | None:
    steps = [_plan(branch, root, followed) for branch in branches]
    if not any(steps):
        return None
    validators = [validator_of(_standalone(branch, root)) for branch in branches]

    def of_branches(value: Any) -> Any:
        step = next((step for step, branch in zip(steps, validators, strict=True) if branch.is_valid(value)), None)
        return step(value) if step else value

    return of_branches


def _default(field: Any, root: Schema) -> list[Any]:
    """The default, or nothing. One such as "N/A" for a number is left out, but null is the usual way to say "unset"."""
    if not isinstance(field, dict) or "default" not in field:
        return []
    validator = validator_of(_standalone(field, root))
    default = mend(validator, field["default"])
    default = (
        int(default) if field.get("type") == "integer" and type(default) is float and default.is_integer() else default
    )
    return [default] if default is None or validator.is_valid(default) else []


def _standalone(part: Any, root: Schema) -> Any:
    """A part of a schema that can be used alone, because its references still lead into the whole."""
    text = json.dumps(part)
    if '"$ref": "#' not in text:
        return part
    whole = {**root, "$id": "urn:whole"}
    return {"allOf": [json.loads(text.replace('"$ref": "#', '"$ref": "urn:whole#'))], "$defs": {"whole": whole}}
