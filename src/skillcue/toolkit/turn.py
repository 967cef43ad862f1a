"""One turn's record, and the notes that follow its request: attached files, library changes and the shortlist."""

import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from skillcue.catalog import Catalog, SkillInfo
from skillcue.routing import Route
from skillcue.support.text import estimate_tokens
from skillcue.toolkit.index import FittedIndex, fit
from skillcue.toolkit.state import SavedTurn, ToolkitState
from skillcue.toolkit.system_prompt import Prefix
from skillcue.toolkit.tools import ToolResult
from skillcue.toolkit.trace import OfferStep, RouteStep, Step, Trace

Delegate = Callable[[SkillInfo, str], Awaitable[ToolResult | None]]
"""Runs a skill as a sub-task and records its step. None means that the skill is to be loaded as usual."""
FROM_LIBRARY = "[From the skill library, not the user]"
_SHORTLIST = f"{FROM_LIBRARY} Skills that may fit this request:\n"


@dataclass
class OpenTurn:
    state: ToolkitState
    """The conversation's state, which the turn changes."""
    trace: Trace = field(default_factory=Trace)
    on_step: Callable[[Step], None] | None = None
    delegate: Delegate | None = None
    route: Route | None = None
    required: SkillInfo | None = None
    """The function skill that a rule or the user chose, and that the model therefore has to call."""
    started: float = field(default_factory=time.perf_counter)
    data: dict[str, Any] = field(default_factory=dict)
    stopped: bool = False
    """The model has had its last word, though the trace has yet to be taken."""

    def saved(self) -> SavedTurn:
        trace = self.trace.as_json() | {"seconds": time.perf_counter() - self.started}
        return SavedTurn(trace, self.required.id if self.required else None, self.data)

    @staticmethod
    def restored(saved: SavedTurn, state: ToolkitState, catalog: Catalog) -> "OpenTurn":
        trace = Trace.from_json(saved.trace)
        return OpenTurn(
            state,
            trace,
            route=next((step.route for step in trace.steps_of(RouteStep)), None),
            required=catalog.find(saved.required) if saved.required else None,
            started=time.perf_counter() - trace.seconds,
            data=saved.data,
        )

    def record(self, step: Step, cost: float | None = None) -> None:
        self.trace.add(step, cost)
        if self.on_step:
            self.on_step(step)

    def warn(self, text: str) -> None:
        self.trace.warnings.append(text)

    def is_subtask(self, skill: SkillInfo) -> bool:
        return self.delegate is not None and (skill.fork or skill.model is not None)


def attachments_note(state: ToolkitState, attached: Sequence[str]) -> str:
    files = [path for path in attached if path not in state.attached]
    state.attached += files
    return f"The user attached these files, which are in the workspace: {', '.join(files)}" if files else ""


def offer(catalog: Catalog, state: ToolkitState, prefix: Prefix, route: Route) -> tuple[str, OfferStep]:
    """The index for one turn: whatever the model does not know yet of the skills that fit."""
    gone = _unavailable_skills(catalog, state, prefix)
    withdrawn = [id for id in gone if id not in state.notices or state.notices[id].digest]
    notices = _notices(catalog, state, withdrawn)

    shortlist = [catalog.get(id) for id in route.shortlist]
    known = [skill.id for skill in shortlist if state.knows_of(skill, prefix)]
    fresh = [skill for skill in shortlist if skill.id not in known]
    fitted = _fit_shortlist(catalog, state, prefix, fresh, route.request, notices)
    text = notices + (_SHORTLIST + fitted.text if fitted.listed else "")
    step = OfferStep(
        tokens=prefix.tokens + estimate_tokens(text),
        whole=prefix.whole,
        in_prompt=[id for id in prefix.listed if id not in gone],
        shortlist=[skill.id for skill in fitted.listed],
        in_context=known,
        shortened=[*prefix.shortened, *fitted.shortened],
        over_budget=[*prefix.dropped, *fitted.dropped],
        withdrawn=withdrawn or None,
    )
    return text, step


def offer_again(catalog: Catalog, state: ToolkitState, prefix: Prefix, ids: Sequence[str], request: str) -> str:
    """A shortlist of those of some skills that the model no longer knows of."""
    lost = [skill for skill in filter(None, map(catalog.find, ids)) if not state.knows_of(skill, prefix)]
    fitted = _fit_shortlist(catalog, state, prefix, lost, request)
    return _SHORTLIST + fitted.text if fitted.listed else ""


def _fit_shortlist(
    catalog: Catalog, state: ToolkitState, prefix: Prefix, skills: list[SkillInfo], request: str, notices: str = ""
) -> FittedIndex:
    # A function skill that was added after the tool list was fixed may have no way to be called.
    reachable = [skill for skill in skills if skill.kind == "folder" or prefix.tool_for(skill)]
    translated = [catalog.translated(skill, request) for skill in reachable]
    fitted = fit(translated, catalog.settings.index_tokens - prefix.tokens - estimate_tokens(notices + _SHORTLIST))
    for skill, line in zip(fitted.listed, fitted.lines, strict=True):
        state.note_offered(skill, line)
    return fitted


def _unavailable_skills(catalog: Catalog, state: ToolkitState, prefix: Prefix) -> list[str]:
    """The skills that the model was shown, and can no longer use."""
    gone = []
    for id in dict.fromkeys([*prefix.listed, *state.offered, *state.loaded]):
        skill = catalog.find(id)
        if skill is None or (skill.manual_only and skill.id not in state.invited):
            gone.append(id)
    return gone


def _notices(catalog: Catalog, state: ToolkitState, withdrawn: list[str]) -> str:
    """The system prompt and the history stay as they are, so a resumed conversation is told what has changed."""
    loaded = filter(None, map(catalog.find, state.loaded))
    outdated = [skill for skill in loaded if state.is_outdated(skill) and skill.id not in withdrawn]
    changed = {skill.id: skill.digest for skill in outdated if skill.id not in state.notices}
    text = ""
    if withdrawn:
        text += f"{FROM_LIBRARY} These skills are gone. Do not use or offer them: {', '.join(withdrawn)}\n"
    if changed:
        text += f"{FROM_LIBRARY} These skills have changed. Load them again before use: {', '.join(changed)}\n"
    for id in (*withdrawn, *changed):
        state.note_told(id, changed.get(id, ""), text)
    return text
