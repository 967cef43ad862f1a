"""The text that stands for a skill in the index."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from skillcue.catalog import Exclusion, SkillInfo, split_exclusions
from skillcue.errors import SkillError
from skillcue.support.language import is_foreign
from skillcue.support.text import printable

_HEAD_CHARACTERS = 4000
_BODY_CHARACTERS = 60_000
_SCHEMA_DEPTH = 8
_NAME_BREAK = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_LINK_OR_RULE = re.compile(r"\]\([^)\n]{0,500}\)|https?://\S+|[*`#>|\[\]]+|-{2,}")


@dataclass(frozen=True)
class Profile:
    name: str
    """The skill's name as separate words."""
    heads: tuple[str, ...]
    """The name and the description without its boundaries, once for each translation."""
    boundaries: tuple[Exclusion, ...]
    body: str
    """The instructions or the parameters, in every translation."""
    lead: str
    """The prose of the one body that the encoder will read."""
    read_heads: tuple[str, ...]
    """The heads that the encoder will read: the English ones if there are any, which need no second model."""


def profile_of(skill: SkillInfo) -> Profile:
    name = spaced(skill.name)
    versions = sorted((skill, *skill.variants), key=lambda version: version.digest)
    splits = [split_exclusions(printable(version.trigger[:_HEAD_CHARACTERS]), skill.name) for version in versions]
    heads = tuple(f"{name}: {kept}" for kept, _ in splits)
    bodies = [printable(_body_of(version)[:_BODY_CHARACTERS]) for version in versions]
    english = [place for place, head in enumerate(heads) if len(heads) > 1 and not is_foreign(head)]
    read = english or list(range(len(heads)))
    boundaries = tuple(boundary for place in read for boundary in splits[place][1])
    return Profile(name, heads, boundaries, "\n".join(bodies), prose(bodies[read[0]]), tuple(heads[n] for n in read))


def spaced(name: str) -> str:
    """`getWeather` and `get_weather` as two words."""
    return _NAME_BREAK.sub(" ", name).strip()


def prose(markdown: str) -> str:
    """The text without code blocks, link targets and markup."""
    outside_code = re.split(r"(?m)^[ \t]*(?:```|~~~).*", markdown)[::2]
    return _LINK_OR_RULE.sub(" ", "\n".join(outside_code))


def _body_of(skill: SkillInfo) -> str:
    try:
        return skill.read_body() or "\n".join(_parameter_lines(skill.parameters, _SCHEMA_DEPTH))
    except SkillError:  # The file went since the catalog was read. Loading the skill will say so.
        return ""


def _parameter_lines(schema: Any, depth: int) -> Iterator[str]:
    if not isinstance(schema, dict) or not depth:
        return
    if isinstance(schema.get("enum"), list):
        yield ", ".join(map(str, schema["enum"][:30]))
    for group in ("properties", "$defs"):
        for name, inner in schema[group].items() if isinstance(schema.get(group), dict) else ():
            yield f"{spaced(name)}: {inner.get('description', '') if isinstance(inner, dict) else ''}"
            yield from _parameter_lines(inner, depth - 1)
    for inner in (schema.get("items"), *(schema["anyOf"] if isinstance(schema.get("anyOf"), list) else ())):
        yield from _parameter_lines(inner, depth - 1)
