"""Function skills as the tool definitions of OpenAI, Anthropic and Gemini, and back."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from skillcue.catalog import DeclaredSkill, Schema, SkillInfo
from skillcue.errors import UsageError
from skillcue.functions.declare import function_skill
from skillcue.functions.portable import portable_schema
from skillcue.support.cache import digest_of

Provider = Literal["openai", "openai-responses", "anthropic", "gemini"]

_LONGEST_NAME = 64
_ACCEPTED = re.compile(rf"[A-Za-z_][A-Za-z0-9_-]{{0,{_LONGEST_NAME - 1}}}")  # By all three providers.
_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema", "parametersJsonSchema", "parameters_json_schema")


@dataclass(frozen=True)
class ToolDefinition:
    name: str
    description: str
    parameters: Schema


def tool_names(ids: Iterable[str], reserved: Collection[str] = ()) -> dict[str, str]:
    """A distinct name for each id that every provider accepts. An id that is one already keeps it."""
    ids = list(ids)
    names = {id: id for id in ids if _ACCEPTED.fullmatch(id) and id not in reserved}
    taken = {*reserved, *names}
    for id in sorted(set(ids) - names.keys()):
        name = re.sub(r"[^A-Za-z0-9_-]+", "_", id).strip("_")
        name = name if name[:1].isalpha() else f"skill_{name}".rstrip("_")
        while name in taken or len(name) > _LONGEST_NAME or (not id.isascii() and name.count("_") == 0):
            name = f"{name[: _LONGEST_NAME - 9]}_{digest_of(id + name)[:8]}"
        names[id] = name
        taken.add(name)
    return {id: names[id] for id in ids}


def export_tools(
    tools: Iterable[ToolDefinition | SkillInfo | DeclaredSkill], provider: Provider
) -> list[dict[str, Any]]:
    """A catalog's function skills, or any definitions, as the `tools` of a request. `tool_names` gives the names."""
    definitions = list(_definitions(tools))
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


def import_tools(
    tools: Iterable[dict[str, Any]], run: Mapping[str, Callable[..., Any]] | None = None
) -> list[SkillInfo]:
    """Tool definitions in any provider's shape, as skills. `run` holds functions by name; the caller runs the rest."""
    skills = []
    for tool in _declarations(tools):
        if not isinstance(tool, dict) or not isinstance(name := tool.get("name"), str) or not name:
            raise UsageError(f"{json.dumps(tool, default=str)[:80]} is no function definition: it has no `name`.")
        parameters: Schema = next((tool[key] for key in _SCHEMA_KEYS if tool.get(key)), {})
        skills.append(function_skill(name, tool.get("description") or name, parameters, (run or {}).get(name)))
    return skills


def _definitions(tools: Iterable[ToolDefinition | SkillInfo | DeclaredSkill]) -> Iterator[ToolDefinition]:
    for tool in tools:
        tool = tool.skill_info() if isinstance(tool, DeclaredSkill) else tool
        if isinstance(tool, ToolDefinition):
            yield tool
        elif tool.parameters is not None:
            yield ToolDefinition(tool.id, tool.description, tool.parameters)


def _declarations(tools: Iterable[Any]) -> Iterator[Any]:
    for tool in [tools] if isinstance(tools, dict) else tools:
        if not isinstance(tool, dict):
            yield tool
        else:
            yield from (
                tool.get("functionDeclarations") or tool.get("function_declarations") or [tool.get("function", tool)]
            )
