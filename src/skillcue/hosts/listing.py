"""How coding agents list a library to their models. Their limits are second-hand, so results are estimates."""

import bisect
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from skillcue.catalog import SkillInfo

AS_OF = "2026-12"
CONTEXT_TOKENS = 200_000
_CHARACTERS_PER_TOKEN = 4
_MIN_DESCRIPTION = 20

State = Literal["whole", "shortened", "name-only", "omitted"]


@dataclass(frozen=True)
class CodingAgent:
    """One coding agent's limits. With neither `context_share` nor `index_characters`, the index has no limit."""

    name: str
    title: str
    description_characters: int
    context_share: float | None = None
    index_characters: int | None = None
    max_skills: int | None = None
    compact_characters: int | None = None
    past_limit: Literal["drop-descriptions", "shorten", "compact"] = "shorten"

    def budget(self, context_tokens: int = CONTEXT_TOKENS) -> int | None:
        """The characters that the whole index may take."""
        if self.context_share:
            return int(context_tokens * self.context_share * _CHARACTERS_PER_TOKEN)
        return self.index_characters


HOSTS = {
    host.name: host
    for host in (
        CodingAgent("claude-code", "Claude Code", 1536, context_share=0.01, past_limit="drop-descriptions"),
        CodingAgent("codex", "Codex", 1024, context_share=0.02),
        CodingAgent(
            "openclaw", "OpenClaw", 1024, None, 18_000, max_skills=150, compact_characters=220, past_limit="compact"
        ),
        CodingAgent("unlimited", "deepagents, Google ADK, pydantic-ai, AgentScope", 1024),
    )
}


@dataclass(frozen=True)
class ListedSkill:
    """What a coding agent shows of one skill."""

    id: str
    description: str
    state: State


@dataclass(frozen=True)
class Listing:
    host: CodingAgent
    skills: tuple[ListedSkill, ...]
    needed: int
    """The characters that the index would take with nothing cut."""
    budget: int | None

    @property
    def text(self) -> str:
        return "".join(_line(skill.id, skill.description) for skill in self.skills if skill.state != "omitted")

    def ids(self, state: State) -> list[str]:
        return [skill.id for skill in self.skills if skill.state == state]


def list_as(host: CodingAgent, skills: Iterable[SkillInfo], context_tokens: int = CONTEXT_TOKENS) -> Listing:
    """The index as a coding agent would cut it. Where it favours the most used skills, the first ones stand in."""
    whole = {skill.id: " ".join(skill.trigger.split()) for skill in skills if not skill.manual_only}
    shown = _cut(dict(list(whole.items())[: host.max_skills]), host.description_characters)
    budget = host.budget(context_tokens)
    if budget is not None and _size(shown) > budget:
        if host.past_limit == "drop-descriptions":
            shown = _with_first_descriptions(shown, budget)
        else:
            shown = _first_that_fit(_cut(shown, host.compact_characters or _fair_length(shown, budget)), budget)
    listed = tuple(ListedSkill(id, shown.get(id, ""), _state(text, shown.get(id))) for id, text in whole.items())
    return Listing(host, listed, _size(whole), budget)


def _state(whole: str, shown: str | None) -> State:
    if shown is None:
        return "omitted"
    if shown == whole:
        return "whole"
    return "shortened" if shown else "name-only"


def _line(id: str, description: str) -> str:
    return f"- {id}: {description}\n" if description else f"- {id}\n"


def _size(shown: dict[str, str]) -> int:
    return sum(len(_line(*item)) for item in shown.items())


def _cut(shown: dict[str, str], length: int) -> dict[str, str]:
    return {id: text if len(text) <= length else text[: length - 1] + "…" for id, text in shown.items()}


def _fair_length(shown: dict[str, str], budget: int) -> int:
    """The longest that every description can be with the whole index still fitting."""
    lengths = range(_MIN_DESCRIPTION, max(map(len, shown.values())) + 1)
    fitting = bisect.bisect_right(lengths, budget, key=lambda length: _size(_cut(shown, length)))
    return _MIN_DESCRIPTION + max(fitting - 1, 0)


def _first_that_fit(shown: dict[str, str], budget: int) -> dict[str, str]:
    fitting = {}
    for id, text in shown.items():
        budget -= len(_line(id, text))
        if budget >= 0:
            fitting[id] = text
    return fitting


def _with_first_descriptions(shown: dict[str, str], budget: int) -> dict[str, str]:
    fitting = dict.fromkeys(shown, "")
    budget -= _size(fitting)
    for id, text in shown.items():
        budget -= len(text) + 2
        if budget >= 0:
            fitting[id] = text
    return fitting
