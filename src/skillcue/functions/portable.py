"""Rewrites a tool's JSON Schema so that every provider accepts it. One schema that it refuses fails a whole request.

The result only guides the model, and may allow more than the original, against which arguments are still checked.
"""

import functools
import json
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

import msgspec

from skillcue.catalog import Schema, inner_schemas, resolve
from skillcue.support.cache import digest_of

_ACCEPTED_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")  # Anthropic's rule for properties, which is the strictest.
_PLAIN_REFERENCE = re.compile(r"#(/(\$defs|definitions)/[^/]+)?")
_NOT_AT_THE_ROOT = ("$schema", "$ref", "allOf", "anyOf", "oneOf", "not", "enum", "const")


def portable_schema(schema: Schema, *, rename: bool = True) -> Schema:
    """A copy that OpenAI, Anthropic and Gemini all accept. `check_arguments` gives renamed fields their names back."""
    portable: Schema = _copy(_flattened(schema))
    waiting = [portable]
    while waiting:
        part = waiting.pop()
        if rename:
            _rename_fields(part)
        _give_items(part)
        _number_the_bounds(part)
        waiting += [inner for _, inner in inner_schemas(part)]
        reference = part.get("$ref")
        if isinstance(reference, str) and not _PLAIN_REFERENCE.fullmatch(reference):
            # It leads into a part that may have been renamed or merged, so it gets a copy of its own to lead to.
            name, definitions = f"part_{digest_of(reference)[:8]}", portable.setdefault("$defs", {})
            part["$ref"] = f"#/$defs/{name}"
            if name not in definitions:
                target = resolve(unquote(reference), schema)
                definitions[name] = _copy(target) if isinstance(target, dict) else {}
                waiting.append(definitions[name])
    return portable


def restore_names(value: Any, schema: Schema) -> Any:
    """The arguments of a call, with the fields that `portable_schema` renamed under their own names."""
    originals = _original_names(msgspec.json.encode(schema))

    def restored(value: Any) -> Any:
        if isinstance(value, dict):
            return {originals.get(name, name): restored(inner) for name, inner in value.items()}
        return [restored(inner) for inner in value] if isinstance(value, list) else value

    return restored(value) if originals else value


def all_schemas(schema: Schema) -> Iterator[Schema]:
    """A schema and those inside it, at every depth."""
    yield schema
    for _, inner in inner_schemas(schema):
        yield from all_schemas(inner)


def _copy(schema: Any) -> Any:
    """Unlike `deepcopy`, this gives each use of a shared part its own copy."""
    return json.loads(json.dumps(schema))


def _flattened(schema: Schema) -> Schema:
    """The schema as one object that lists all its fields, with no `anyOf` or the like at the root."""
    fields, required = _fields_of(schema, schema)
    flat = {key: value for key, value in schema.items() if key not in _NOT_AT_THE_ROOT}
    flat |= {"type": "object", "properties": fields}
    if required:
        flat["required"] = required
    choices = [_fields_of(branch, schema)[1] for branch in _alternatives(schema)]
    if choices and all(choices):
        sets = " or ".join(dict.fromkeys(f"({', '.join(names)})" for names in choices))
        flat["description"] = f"{flat.get('description', '')} Give {sets}.".lstrip()
    return flat


def _alternatives(schema: Schema) -> list[Any]:
    return [*schema.get("anyOf", ()), *schema.get("oneOf", ())]


def _fields_of(schema: Any, root: Schema, followed: tuple[str, ...] = ()) -> tuple[Schema, list[str]]:
    """Every field that an object may have, and the names of those that it must have."""
    if not isinstance(schema, dict):
        return {}, []
    always = [(schema.get("properties", {}), schema.get("required", []))]
    always += [_fields_of(part, root, followed) for part in schema.get("allOf", ())]
    if (reference := schema.get("$ref")) and reference not in followed:
        always.append(_fields_of(resolve(reference, root), root, (*followed, reference)))
    branches = [_fields_of(branch, root, followed) for branch in _alternatives(schema)]
    required = [name for _, names in always for name in names]
    if branches:
        required += [name for name in branches[0][1] if all(name in names for _, names in branches)]
    forms: dict[str, list[Any]] = {}
    for fields, _ in [*always, *branches]:
        for name, field in fields.items():
            if field not in forms.setdefault(name, []):
                forms[name].append(field)
    return {name: _any_of(found) for name, found in forms.items()}, list(dict.fromkeys(required))


def _any_of(forms: list[Any]) -> Any:
    return forms[0] if len(forms) == 1 else {"anyOf": forms}


def _portable_name(name: str) -> str:
    if _ACCEPTED_NAME.fullmatch(name):
        return name
    readable = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")[:55]
    return f"{readable or 'field'}_{digest_of(name)[:6]}"


@functools.lru_cache(maxsize=1024)
def _original_names(schema: bytes) -> dict[str, str]:
    parts = all_schemas(json.loads(schema))
    names = {name for part in parts for name in (*part.get("properties", ()), *_required(part))}
    return {new: name for name in names if (new := _portable_name(name)) not in names}


def _required(schema: Schema) -> list[str]:
    required = schema.get("required")
    return required if isinstance(required, list) else []


def _rename_fields(schema: Schema) -> None:
    if "properties" in schema:
        fields = {}
        for name, field in schema["properties"].items():
            new = _portable_name(name)
            if new != name and isinstance(field, dict):  # The name may be all that says what the field is for.
                field["description"] = f"{name}: {field['description']}" if "description" in field else name
            fields[new] = field
        schema["properties"] = fields
    if required := _required(schema):
        schema["required"] = [_portable_name(name) for name in required]


def _give_items(schema: Schema) -> None:
    """OpenAI wants `items` on every array, even on a tuple, whose `prefixItems` say it all."""
    if "array" not in schema.get("type", "") or isinstance(schema.get("items"), dict):
        return
    if isinstance(schema.get("items"), list):
        schema["prefixItems"] = schema["items"]
    first = schema.get("prefixItems", [])
    if schema.get("items") is False:
        schema["maxItems"] = len(first)
    forms = [form for at, form in enumerate(first) if form not in first[:at]]
    is_tuple = first and schema.get("maxItems") == len(first)
    schema["items"] = _copy(_any_of(forms)) if is_tuple else {}


def _number_the_bounds(schema: Schema) -> None:
    """Draft 4 and OpenAPI 3.0 mark a bound as exclusive with `true`. Anthropic takes only the number."""
    for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(schema.get(exclusive), bool) and schema.pop(exclusive) and bound in schema:
            schema[exclusive] = schema.pop(bound)
