"""Exports function skills as the tool definitions of OpenAI, Anthropic and Gemini.

One name or schema that a provider refuses fails a whole request, so both are rewritten to forms that all accept. Such
a schema only guides the model, and may allow more than the original, against which arguments are still checked.
"""

import functools
import json
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal
from urllib.parse import unquote

import msgspec

from skillcue.catalog import DeclaredSkill, Schema, SkillInfo, inner_schemas, resolve_ref
from skillcue.errors import UsageError
from skillcue.support.cache import digest_of

Provider = Literal["openai", "openai-responses", "anthropic", "gemini"]

_MAX_NAME_LENGTH = 64
_TOOL_NAME = re.compile(rf"[A-Za-z_][A-Za-z0-9_-]{{0,{_MAX_NAME_LENGTH - 1}}}")  # What all three providers accept.
_FIELD_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")  # Anthropic's rule for properties, which is the strictest.
_PLAIN_REFERENCE = re.compile(r"#(/(\$defs|definitions)/[^/]+)?")
_NOT_AT_THE_ROOT = ("$schema", "$ref", "allOf", "anyOf", "oneOf", "not", "enum", "const")


@dataclass(frozen=True)
class ToolDefinition:
    name: str
    description: str
    parameters: Schema


def tool_names(ids: Iterable[str], reserved: Collection[str] = ()) -> dict[str, str]:
    """A distinct name for each id that every provider accepts. An id that is one already keeps it."""
    ids = list(ids)
    names = {id: id for id in ids if _TOOL_NAME.fullmatch(id) and id not in reserved}
    taken = {*reserved, *names}
    for id in sorted(set(ids) - names.keys()):
        name = re.sub(r"[^A-Za-z0-9_-]+", "_", id).strip("_")
        if not name[:1].isalpha():
            name = f"skill_{name}".rstrip("_")
        while name in taken or len(name) > _MAX_NAME_LENGTH or (not id.isascii() and "_" not in name):
            name = f"{name[: _MAX_NAME_LENGTH - 9]}_{digest_of(id + name)[:8]}"
        names[id] = name
        taken.add(name)
    return {id: names[id] for id in ids}


def export_tools(
    tools: Iterable[ToolDefinition | SkillInfo | DeclaredSkill], provider: Provider
) -> list[dict[str, Any]]:
    """A catalog's function skills, or any definitions, as the `tools` of a request. `tool_names` gives the names."""
    definitions = []
    for item in tools:
        item = item.skill_info() if isinstance(item, DeclaredSkill) else item
        if isinstance(item, ToolDefinition):
            definitions.append(item)
        elif item.parameters is not None:
            definitions.append(ToolDefinition(item.id, item.description, item.parameters))
    names = tool_names(definition.name for definition in definitions)
    key = {"anthropic": "input_schema", "gemini": "parametersJsonSchema"}.get(provider, "parameters")
    plain = [
        {"name": names[tool.name], "description": tool.description, key: portable_schema(tool.parameters)}
        for tool in definitions
    ]
    match provider:
        case "openai":
            return [{"type": "function", "function": tool} for tool in plain]
        case "openai-responses":
            return [{"type": "function", **tool, "strict": False} for tool in plain]
        case "anthropic":
            return plain
        case "gemini":
            return [{"functionDeclarations": plain}] if plain else []
    raise UsageError(f"`{provider}` is not a provider. Use openai, openai-responses, anthropic or gemini.")


def portable_schema(schema: Schema, *, rename: bool = True) -> Schema:
    """A copy that OpenAI, Anthropic and Gemini all accept. `check_arguments` gives renamed fields their names back."""
    portable: Schema = _copy(_flatten_root(schema))
    pending = [portable]
    while pending:
        part = pending.pop()
        if rename:
            _rename_fields(part)
        _ensure_items(part)
        _convert_exclusive_bounds(part)
        pending += [inner for _, inner in inner_schemas(part)]
        reference = part.get("$ref")
        if isinstance(reference, str) and not _PLAIN_REFERENCE.fullmatch(reference):
            # Its target may have been renamed or merged, so point it at a copy of the target.
            name = f"part_{digest_of(reference)[:8]}"
            definitions = portable.setdefault("$defs", {})
            part["$ref"] = f"#/$defs/{name}"
            if name not in definitions:
                target = resolve_ref(unquote(reference), schema)
                definitions[name] = _copy(target) if isinstance(target, dict) else {}
                pending.append(definitions[name])
    return portable


def restore_names(value: Any, schema: Schema) -> Any:
    """The arguments of a call, with the fields that `portable_schema` renamed under their own names."""
    originals = _original_names(msgspec.json.encode(schema))

    def restore(value: Any) -> Any:
        if isinstance(value, dict):
            return {originals.get(name, name): restore(inner) for name, inner in value.items()}
        return [restore(inner) for inner in value] if isinstance(value, list) else value

    return restore(value) if originals else value


def all_schemas(schema: Schema) -> Iterator[Schema]:
    """A schema and those inside it, at every depth."""
    yield schema
    for _, inner in inner_schemas(schema):
        yield from all_schemas(inner)


def _copy(schema: Any) -> Any:
    """Unlike `deepcopy`, this gives each use of a shared part its own copy."""
    return json.loads(json.dumps(schema))


def _flatten_root(schema: Schema) -> Schema:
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
        always.append(_fields_of(resolve_ref(reference, root), root, (*followed, reference)))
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
    if _FIELD_NAME.fullmatch(name):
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


def _ensure_items(schema: Schema) -> None:
    """OpenAI wants `items` on every array, even on a tuple, whose `prefixItems` say it all."""
    if "array" not in schema.get("type", "") or isinstance(schema.get("items"), dict):
        return
    if isinstance(schema.get("items"), list):
        schema["prefixItems"] = schema["items"]
    first = schema.get("prefixItems", [])
    if schema.get("items") is False:
        schema["maxItems"] = len(first)
    forms = [form for index, form in enumerate(first) if form not in first[:index]]
    is_tuple = first and schema.get("maxItems") == len(first)
    schema["items"] = _copy(_any_of(forms)) if is_tuple else {}


def _convert_exclusive_bounds(schema: Schema) -> None:
    """Draft 4 and OpenAPI 3.0 mark a bound as exclusive with `true`. Anthropic takes only the number."""
    for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(schema.get(exclusive), bool) and schema.pop(exclusive) and bound in schema:
            schema[exclusive] = schema.pop(bound)
