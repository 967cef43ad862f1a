"""Checks the JSON Schemas of a function skill, and repairs the mistakes whose meaning is plain."""

import functools
import json
import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import msgspec

from skillcue.catalog import limits
from skillcue.catalog.finding import UnreadableFileError

if TYPE_CHECKING:
    from jsonschema_rs import Validator

Schema = dict[str, Any]
_Location = tuple[str | int, ...]
Repairs = list[tuple[str, str]]
"""A code and a message for each thing that was repaired."""

_SPELLINGS = {
    "string": ("str", "text"),
    "integer": ("int", "long"),
    "number": ("float", "double"),
    "boolean": ("bool",),
    "array": ("list", "tuple"),
    "object": ("dict", "map"),
    "null": ("none",),
}
_TYPES = {spelling: name for name, others in _SPELLINGS.items() for spelling in (name, *others)}
_NAMED_SCHEMA_KEYWORDS = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas")
_SCHEMA_KEYWORDS = (
    "items",
    "prefixItems",
    "additionalProperties",
    "anyOf",
    "oneOf",
    "allOf",
    "not",
    "if",
    "then",
    "else",
)
_TEXT_KEYWORDS = ("type", "description", "title", "$schema", "$id", "$comment")
_OBJECT_KEYWORDS = ("$ref", "$defs", "anyOf", "oneOf", "allOf", "patternProperties", "additionalProperties")
_NUMBER_KEYWORDS = frozenset({"minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems"})
_EXAMPLE = '{"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}'


def validator_of(schema: Schema | bool) -> "Validator":
    """A validator that never fetches a `$ref` from the network or the disk. `format` is only advice."""
    return _compile(msgspec.json.encode(schema))


@functools.lru_cache(maxsize=1024)
def _compile(text: bytes) -> "Validator":
    import jsonschema_rs

    return jsonschema_rs.validator_for(json.loads(text), offline=True, validate_formats=False)


def field_name(path: Iterable[str | int]) -> str:
    """A place in a JSON value, as in `guests[0].name`."""
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).removeprefix(".")


def inner_schemas(schema: Schema) -> Iterator[tuple[_Location, Schema]]:
    """The schemas directly inside a schema, each with its path."""
    for key, value in schema.items():
        if key in _NAMED_SCHEMA_KEYWORDS and isinstance(value, dict):
            yield from (((key, name), inner) for name, inner in value.items() if isinstance(inner, dict))
        elif key in _SCHEMA_KEYWORDS and isinstance(value, list):
            yield from (((key, index), inner) for index, inner in enumerate(value) if isinstance(inner, dict))
        elif key in _SCHEMA_KEYWORDS and isinstance(value, dict):
            yield (key,), value


def resolve_ref(reference: str, root: Any) -> Any:
    """The part of a schema that a `$ref` such as "#/$defs/Guest" points at, or None."""
    for step in reference.split("/")[1:]:
        root = root.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(root, dict) else None
    return root if reference == "#" or reference.startswith("#/") else None


def repair_parameters(schema: Any) -> tuple[Schema, Repairs]:
    """The schema of an object of arguments. One that cannot be repaired is an UnreadableFileError."""
    repairs: Repairs = []
    schema = _copy_json(schema, "parameters")
    if schema is None or isinstance(schema, list):
        schema = _from_list(schema or [])
        repairs.append(("parameters-list", f"`parameters` was read as a list of fields. Write it as {_EXAMPLE}"))
    elif not isinstance(schema, dict):
        raise UnreadableFileError("parameters-invalid", f"`parameters` must be a JSON Schema. Write it as {_EXAMPLE}")
    elif _is_flat(schema):
        schema = _from_flat(schema)
        cause = "`parameters` lists its fields without `type` and `properties`"
        fix = f'{{"type": "object", "properties": {{"{next(iter(schema["properties"]))}": …}}, "required": […]}}'
        repairs.append(("parameters-flat", f"{cause}. They were read, but providers refuse that. Wrap them: {fix}"))
    schema = {"type": "object", **schema}
    _repair_and_check(schema, "parameters", repairs)
    if schema["type"] != "object":
        message = f"`parameters` has the type {json.dumps(schema['type'])}, but arguments have names. Write {_EXAMPLE}"
        raise UnreadableFileError("parameters-invalid", message)
    if "$ref" not in schema:
        schema.setdefault("properties", {})
    return schema, repairs


def repair_returns(schema: Any) -> tuple[Schema | None, Repairs]:
    """The schema of a result. Prose in its place checks nothing."""
    repairs: Repairs = []
    schema = _copy_json(schema, "returns")
    if isinstance(schema, str) and schema.lower() in _TYPES:
        schema = {"type": _TYPES[schema.lower()]}
    elif isinstance(schema, dict) and _is_flat(schema):
        schema = {"type": "object", **_from_flat(schema)}
        message = '`returns` lists its fields bare. They were read. Wrap them in {"type": "object", "properties": {…}}'
        repairs.append(("returns-flat", message))
    if isinstance(schema, dict):
        _repair_and_check(schema, "returns", repairs)
        return schema, repairs
    message = '`returns` is not a JSON Schema, so results are not checked. Write one, such as {"type": "object"}'
    return None, [] if schema is None else [("returns-ignored", message)]


def _copy_json(schema: Any, key: str) -> Any:
    try:
        return json.loads(json.dumps(schema, allow_nan=False, ensure_ascii=False).encode())
    except (TypeError, ValueError, RecursionError) as error:
        message = f"`{key}` is not plain JSON ({error}). Remove that value."
        raise UnreadableFileError(f"{key}-invalid", message) from error


def _is_flat(schema: Schema) -> bool:
    """Whether fields stand where keywords should. A field may well be named `type` or `description`."""
    if isinstance(schema.get("properties"), dict) or any(key in schema for key in _OBJECT_KEYWORDS):
        return False
    kind = schema.get("type", "object")
    is_object = isinstance(kind, str) and _TYPES.get(kind.lower()) == "object"
    if not is_object and not isinstance(kind, dict):
        return False
    fields = [value for key, value in schema.items() if not _is_keyword(key, value)]
    return bool(fields) and all(isinstance(value, dict | str) for value in fields)


def _is_keyword(key: str, value: Any) -> bool:
    return (key in _TEXT_KEYWORDS and isinstance(value, str)) or (key == "required" and isinstance(value, list))


def _from_flat(schema: Schema) -> Schema:
    keywords = {key: value for key, value in schema.items() if _is_keyword(key, value)}
    return {**keywords, "properties": {key: value for key, value in schema.items() if key not in keywords}}


def _from_list(fields: list[Any]) -> Schema:
    properties: Schema = {}
    for field in fields:
        name = field.pop("name", None) if isinstance(field, dict) else None
        if not isinstance(name, str) or name in properties:
            message = f"`parameters` is a list whose items lack a `name` of their own. Write it as {_EXAMPLE}"
            raise UnreadableFileError("parameters-invalid", message)
        properties[name] = field
    return {"properties": properties}


def _repair_and_check(schema: Schema, key: str, repairs: Repairs) -> None:
    import jsonschema_rs

    _repair(schema, (key,), repairs)
    try:
        validator_of(schema)
    except jsonschema_rs.ValidationError as error:
        advice = "Correct it by the JSON Schema standard."
        if error.kind.name in ("$ref", "referencing"):
            advice = 'Nothing is fetched: put the schema under `$defs`, and refer to it as "#/$defs/NAME".'
        message = f"`{field_name([key, *error.instance_path])}` is not valid: {error.message[:300]}. {advice}"
        raise UnreadableFileError(f"{key}-invalid", message) from error
    except ValueError as error:
        raise UnreadableFileError(f"{key}-invalid", f"`{key}` is not valid: {error}. Simplify it.") from error
    repairs += _check_defaults(schema, (key,))


def _check_defaults(schema: Schema, path: _Location) -> Iterator[tuple[str, str]]:
    own: Schema = {key: schema[key] for key in ("type", "enum") if key in schema}
    if (default := schema.get("default")) is not None and not validator_of(own).is_valid(default):
        cause = f"`{field_name(path)}` has the default {json.dumps(default, ensure_ascii=False)}, which does not fit it"
        yield "schema-default", f"{cause}. Unless it is a plain mistake, it is not filled in. Correct it, or remove it."
    for steps, inner in inner_schemas(schema):
        yield from _check_defaults(inner, (*path, *steps))


def _repair(schema: Schema, path: _Location, repairs: Repairs) -> None:
    if len(path) > limits.NESTING:
        raise UnreadableFileError("too-deep", f"`{path[0]}` nests more than {limits.NESTING} deep. Simplify it.")
    if "type" in schema:
        _repair_type(schema, path, repairs)
    if isinstance(schema.get("properties"), dict):
        _repair_fields(schema, path, repairs)
    for key in schema.keys() & _NUMBER_KEYWORDS:
        if isinstance(text := schema[key], str) and re.fullmatch(r"-?(0|[1-9][0-9]{0,17})(\.[0-9]+)?", text):
            schema[key] = json.loads(text)
            repairs.append(("schema-number", f"`{field_name([*path, key])}` is a number in quotes. Remove them."))
    # A tuple, as drafts before 2020 wrote it.
    if isinstance(schema.get("items"), list) and "prefixItems" not in schema:
        schema["prefixItems"] = schema.pop("items")
        repairs.append(("schema-items", f"`{field_name(path)}` has a list as `items`. Name it `prefixItems`."))
    for steps, inner in inner_schemas(schema):
        _repair(inner, (*path, *steps), repairs)


def _repair_type(schema: Schema, path: _Location, repairs: Repairs) -> None:
    written = schema["type"]
    names = [str(name).strip().lower() for name in (written if isinstance(written, list) else [written])]
    if names == ["any"]:
        del schema["type"]
        repairs.append(("schema-type", f'`{field_name(path)}` has the type "any". Remove `type` to allow any value.'))
        return
    if not all(name in _TYPES for name in names):
        cause = f"`{field_name(path)}` has the type {json.dumps(written, ensure_ascii=False)}"
        message = f"{cause}. Use one of: {', '.join(_SPELLINGS)}."
        raise UnreadableFileError(f"{path[0]}-invalid", message)
    schema["type"] = [_TYPES[name] for name in names] if isinstance(written, list) else _TYPES[names[0]]
    if schema["type"] != written:
        cause = f"`{field_name(path)}` has the type {json.dumps(written)}"
        repairs.append(("schema-type", f"{cause}, which was read as {json.dumps(schema['type'])}. Write that."))


def _repair_fields(schema: Schema, path: _Location, repairs: Repairs) -> None:
    fields = schema["properties"]
    where = field_name(path)
    if isinstance(fields.get("required"), list) and "required" not in schema:
        schema["required"] = fields.pop("required")
        repairs.append(("schema-required", f"`{where}` has `required` inside `properties`. Move it beside them."))
    if isinstance(schema.get("required"), str):
        schema["required"] = [schema["required"]]
        repairs.append(("schema-required", f"`{where}.required` is text. Write {json.dumps(schema['required'])}"))
    for name, field in fields.items():
        if isinstance(field, str):
            fields[name] = {"type": field} if field.lower() in _TYPES else {"description": field}
            fix = json.dumps(fields[name], ensure_ascii=False)
            repairs.append(("schema-shorthand", f"`{where}.properties.{name}` is text, not a schema. Write {fix}"))
        elif isinstance(field, dict) and isinstance(field.get("required"), bool):
            listed = schema.get("required")
            listed = listed if isinstance(listed, list) else []
            if field.pop("required") and name not in listed:
                schema["required"] = [*listed, name]
            cause = f"`{where}.properties.{name}` has `required` as true or false"
            repairs.append(("schema-required", f'{cause}. List the required names in `{where}`: "required": […]'))
    if fields and isinstance(schema.get("required"), list) and not any(key in schema for key in _OBJECT_KEYWORDS):
        for name in schema["required"]:
            if isinstance(name, str) and name not in fields:
                cause = f"`{where}` requires `{name}`, which is not among its `properties`"
                repairs.append(("schema-required", f"{cause}. Describe it there, or correct its spelling."))
