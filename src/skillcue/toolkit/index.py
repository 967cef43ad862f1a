"""The index tier: skills as lines of text, fitted to a budget."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass

from skillcue.catalog import SkillInfo
from skillcue.support.text import compact_json, estimate_tokens, one_line, shorten

_MIN_DESCRIPTION_TOKENS = 30  # A description cut shorter than this no longer says when to load the skill.


@dataclass(frozen=True)
class FittedIndex:
    """Index lines within a budget, and what it took to get there."""

    listed: tuple[SkillInfo, ...]
    lines: tuple[str, ...]
    """The text for each listed skill."""
    shortened: tuple[str, ...]
    dropped: tuple[str, ...]

    @property
    def text(self) -> str:
        return "".join(self.lines)


def index_line(skill: SkillInfo) -> str:
    return _line(skill, one_line(skill.trigger))


def index_tokens(skill: SkillInfo) -> int:
    """What a skill costs when the whole catalog is listed: its line, and a function skill's schema."""
    return estimate_tokens(index_line(skill) + _arguments_line(skill))


def fit(skills: Sequence[SkillInfo], budget: int) -> FittedIndex:
    """List skills, best first. The longest descriptions are cut first, and only then are the last skills dropped.

    What is left of the budget goes to function skills' schemas, so that the likeliest can be called at once.
    """
    descriptions = [one_line(skill.trigger) for skill in skills]
    sizes = list(map(estimate_tokens, descriptions))
    frames = [estimate_tokens(_line(skill, "") + _arguments_placeholder(skill)) for skill in skills]

    def cost(count: int, cap: int) -> int:
        """Of listing so many skills, with descriptions of at most `cap` tokens."""
        return sum(frames[:count]) + sum(min(size, cap) for size in sizes[:count])

    count = bisect_right(range(1, len(skills) + 1), budget, key=lambda count: cost(count, _MIN_DESCRIPTION_TOKENS))
    cap = max(sizes, default=0)
    if cost(count, cap) > budget:
        caps = range(_MIN_DESCRIPTION_TOKENS + 1, cap)
        cap = _MIN_DESCRIPTION_TOKENS + bisect_right(caps, budget, key=lambda cap: cost(count, cap))
    spare = budget - cost(count, cap)
    lines = []
    for skill, description in zip(skills[:count], descriptions, strict=False):
        schema = _arguments_line(skill)
        if not schema or estimate_tokens(schema) <= spare:
            spare -= estimate_tokens(schema)
        else:
            schema = _arguments_placeholder(skill)
        lines.append(_line(skill, shorten(description, cap)) + schema)
    shortened = tuple(skill.id for skill, size in zip(skills[:count], sizes, strict=False) if size > cap)
    return FittedIndex(tuple(skills[:count]), tuple(lines), shortened, tuple(skill.id for skill in skills[count:]))


def _line(skill: SkillInfo, description: str) -> str:
    return f"- {skill.id}{' (function)' if skill.kind == 'function' else ''}: {description}\n"


def _arguments_line(skill: SkillInfo) -> str:
    return f"  arguments: {compact_json(skill.parameters)}\n" if skill.kind == "function" else ""


def _arguments_placeholder(skill: SkillInfo) -> str:
    return "  arguments: see load_skill\n" if skill.kind == "function" else ""
