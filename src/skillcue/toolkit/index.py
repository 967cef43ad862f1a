"""The index tier: skills as lines of text, fitted to a budget."""

import json
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass

from skillcue.catalog import Entry
from skillcue.text import estimate_tokens, one_line, shorten

_LEAST_TOKENS = 30  # A description cut shorter than this no longer says when to load the skill.
_ASK_FOR_ARGUMENTS = "  arguments: see load_skill\n"


@dataclass(frozen=True)
class Fitted:
    """Index lines within a budget, and what it took to get there."""

    text: str
    listed: tuple[Entry, ...]
    shortened: tuple[str, ...]
    dropped: tuple[str, ...]


def index_line(entry: Entry, most_tokens: int | None = None) -> str:
    """A skill's line, with its description cut to so many tokens."""
    description = one_line(entry.trigger)
    label = f"{entry.id} (function)" if entry.kind == "function" else entry.id
    return f"- {label}: {description if most_tokens is None else shorten(description, most_tokens)}\n"


def index_tokens(entry: Entry) -> int:
    """What a skill costs when the whole catalog is listed: its line, and a function skill's schema."""
    return estimate_tokens(index_line(entry) + _arguments_line(entry))


def fit(entries: Sequence[Entry], budget: int) -> Fitted:
    """List skills, best first. The longest descriptions are cut first, and only then are the last skills dropped.

    What is left of the budget goes to function skills' schemas, so that the likeliest can be called at once.
    """
    sizes = [estimate_tokens(one_line(entry.trigger)) for entry in entries]
    frames = [estimate_tokens(index_line(e, 1) + _ASK_FOR_ARGUMENTS * (e.kind == "function")) for e in entries]

    def cost(count: int, cap: int) -> int:
        return sum(frames[:count]) + sum(min(size, cap) for size in sizes[:count])

    count = bisect_right(range(1, len(entries) + 1), budget, key=lambda count: cost(count, _LEAST_TOKENS))
    caps = range(_LEAST_TOKENS + 1, max(sizes, default=0) + 1)
    cap = _LEAST_TOKENS + bisect_right(caps, budget, key=lambda cap: cost(count, cap))
    spare, lines = budget - cost(count, cap), []
    for entry in entries[:count]:
        lines.append(index_line(entry, cap))
        if schema := _arguments_line(entry):
            affordable = estimate_tokens(schema) <= spare
            spare -= estimate_tokens(schema) * affordable
            lines.append(schema if affordable else _ASK_FOR_ARGUMENTS)
    shortened = tuple(entry.id for entry, size in zip(entries[:count], sizes, strict=False) if size > cap)
    return Fitted("".join(lines), tuple(entries[:count]), shortened, tuple(entry.id for entry in entries[count:]))


def compact_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _arguments_line(entry: Entry) -> str:
    return f"  arguments: {compact_json(entry.parameters)}\n" if entry.kind == "function" else ""
