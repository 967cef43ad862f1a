"""The index tier: skills as lines of text, fitted to a budget."""

import json
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass

from skillcue.catalog import Entry
from skillcue.support.text import estimate_tokens, one_line, shorten

_LEAST_TOKENS = 30  # A description cut shorter than this no longer says when to load the skill.
_ASK_FOR_ARGUMENTS = "  arguments: see load_skill\n"


@dataclass(frozen=True)
class Fitted:
    """Index lines within a budget, and what it took to get there."""

    listed: tuple[Entry, ...]
    lines: tuple[str, ...]
    """The text for each listed skill."""
    shortened: tuple[str, ...]
    dropped: tuple[str, ...]

    @property
    def text(self) -> str:
        return "".join(self.lines)


def index_line(entry: Entry) -> str:
    return _line(entry, one_line(entry.trigger))


def index_tokens(entry: Entry) -> int:
    """What a skill costs when the whole catalog is listed: its line, and a function skill's schema."""
    return estimate_tokens(index_line(entry) + _arguments_line(entry))


def fit(entries: Sequence[Entry], budget: int) -> Fitted:
    """List skills, best first. The longest descriptions are cut first, and only then are the last skills dropped.

    What is left of the budget goes to function skills' schemas, so that the likeliest can be called at once.
    """
    descriptions = [one_line(entry.trigger) for entry in entries]
    sizes = list(map(estimate_tokens, descriptions))
    frames = [estimate_tokens(_line(e, "") + _ASK_FOR_ARGUMENTS * (e.kind == "function")) for e in entries]

    def cost(count: int, cap: int) -> int:
        return sum(frames[:count]) + sum(min(size, cap) for size in sizes[:count])

    count = bisect_right(range(1, len(entries) + 1), budget, key=lambda count: cost(count, _LEAST_TOKENS))
    cap = max(sizes, default=0)
    if cost(count, cap) > budget:
        cap = _LEAST_TOKENS + bisect_right(range(_LEAST_TOKENS + 1, cap), budget, key=lambda cap: cost(count, cap))
    spare, lines = budget - cost(count, cap), []
    for entry, description in zip(entries[:count], descriptions, strict=False):
        schema = _arguments_line(entry)
        if not schema or estimate_tokens(schema) <= spare:
            spare -= estimate_tokens(schema)
        else:
            schema = _ASK_FOR_ARGUMENTS
        lines.append(_line(entry, shorten(description, cap)) + schema)
    shortened = tuple(entry.id for entry, size in zip(entries[:count], sizes, strict=False) if size > cap)
    return Fitted(tuple(entries[:count]), tuple(lines), shortened, tuple(entry.id for entry in entries[count:]))


def compact_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _line(entry: Entry, description: str) -> str:
    return f"- {entry.id}{' (function)' if entry.kind == 'function' else ''}: {description}\n"


def _arguments_line(entry: Entry) -> str:
    return f"  arguments: {compact_json(entry.parameters)}\n" if entry.kind == "function" else ""
