"""Loads skills into a conversation: which may be loaded, in which order, and which go ahead of the model."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

from skillcue.catalog import Catalog, SkillInfo
from skillcue.errors import SkillcueError
from skillcue.routing import Route
from skillcue.support.text import estimate_tokens
from skillcue.toolkit.rendering import render, skills_to_load
from skillcue.toolkit.tools import Refusal, ToolResult
from skillcue.toolkit.trace import Actor, LoadStep, RefusedStep
from skillcue.toolkit.turn import FROM_LIBRARY, OpenTurn
from skillcue.toolkit.workspace import WorkspaceTools


@dataclass(frozen=True)
class Loader:
    catalog: Catalog
    files: WorkspaceTools
    turn: OpenTurn

    def permitted(self, id: str, by: Actor) -> SkillInfo:
        """The skill, unless a rule forbids it or it is not the model's to choose."""
        state = self.turn.state
        wanted = self.catalog.get(id.strip())
        outer = self.catalog.get(wanted.parent) if wanted.parent else None
        for skill in filter(None, (wanted, outer)):
            if rule := state.forbidden.get(skill.id):
                advice = "Go on without it." if self.turn.trace.request else "For any other task, search again first."
                raise Refusal("forbidden", f"The rule {rule} forbids `{skill.id}` for this request.", advice)
            if by == "model" and skill.manual_only and skill.id not in state.invited:
                advice = f"Tell the user that they can start it with /{skill.id}."
                raise Refusal("manual_only", f"Only the user may invoke `{skill.id}`.", advice)
        return wanted

    def load(self, id: str, by: Actor, arguments: str | None = None) -> ToolResult:
        """Load a skill after its dependencies. The text is that of those that are not in context yet."""
        state = self.turn.state
        wanted = self.permitted(id, by)
        started = time.perf_counter()
        if by != "model":
            state.invite(wanted)
        order = self._load_order(wanted)
        folders = self.files.add(order)
        texts = []
        for skill in order:
            if not state.has_loaded(skill):
                body = self._render(skill, folders.get(skill.id), arguments)
                text = "\n\n".join(filter(None, [body, *self.files.setup_notes(skill)]))
                state.note_loaded(skill, text)
            elif skill.id == wanted.id:
                text = f"`{skill.id}` is loaded already: follow its instructions above."
            else:
                continue
            step = replace(self._step(skill, wanted, text, by, started), awaits_call=skill.kind == "function")
            self.turn.record(step)
            texts.append(text)
            started = time.perf_counter()
        return ToolResult("\n\n".join(texts), step)

    def try_load(self, id: str, by: Actor) -> str:
        """Like `load`, but a skill that cannot be loaded gives no text, and a warning in the trace."""
        try:
            return self.load(id, by).text
        except SkillcueError as error:
            self.turn.record(RefusedStep(kind="load", skill=id, by=by, tier=None, message=str(error)))
            self.turn.warn(f"`{id}` could not be loaded: {error}")
            return ""

    def load_picks(self, route: Route) -> Iterator[str]:
        """Load what a rule or the user chose, or else what the router is sure of."""
        if route.by == "router":
            for skill in map(self.catalog.get, route.load_ahead):
                # Functions and sub-tasks need the model's call in any case, so loading them saves no round trip.
                saves_a_call = skill.kind == "folder" and not self.turn.is_subtask(skill)
                if saves_a_call and (text := self.try_load(skill.id, "router")):
                    yield f"{FROM_LIBRARY} Loaded for this request. Follow it if it fits.\n\n{text}"
            return
        for skill in map(self.catalog.get, route.selected):
            if self.turn.is_subtask(skill):
                yield f'{FROM_LIBRARY} Start with load_skill("{skill.id}").'
            elif text := self.try_load(skill.id, route.by):
                if skill.kind == "function":
                    self.turn.required = skill
                verb = "Call" if skill.kind == "function" else "Use"
                yield f"{FROM_LIBRARY} Loaded for this request. {verb} it.\n\n{text}"

    def preview(self, route: Route) -> str:
        """What a model would be given for a route's picks. No model sees it, so its paths are those on disk."""
        texts: dict[str, str] = {}
        for pick in map(self.catalog.get, route.selected):
            for skill in self._load_order(pick):
                if skill.id not in texts:
                    started = time.perf_counter()
                    texts[skill.id] = self._render(skill, None, None)
                    self.turn.record(self._step(skill, pick, texts[skill.id], route.by, started))
        return "\n\n".join(texts.values())

    def _load_order(self, wanted: SkillInfo) -> list[SkillInfo]:
        """The skill after its dependencies, except those that a rule forbids."""
        order = []
        for skill in skills_to_load(self.catalog, wanted, self.turn.trace.request):
            if rule := self.turn.state.forbidden.get(skill.id):
                self.turn.warn(f"`{wanted.id}` was loaded without `{skill.id}`, which the rule {rule} forbids.")
            else:
                order.append(skill)
        return order

    def _render(self, skill: SkillInfo, folder: str | None, arguments: str | None) -> str:
        route = self.turn.route
        trace = self.turn.trace
        if arguments is None:
            arguments = route.arguments if route and route.by == "user" else trace.request
        loaded = render(self.catalog, skill, folder=folder, arguments=arguments)
        trace.warnings += loaded.warnings
        return loaded.text

    def _step(self, skill: SkillInfo, wanted: SkillInfo, text: str, by: Actor, started: float) -> LoadStep:
        return LoadStep(
            skill=skill.id,
            by=by,
            tokens=estimate_tokens(text),
            seconds=time.perf_counter() - started,
            path=skill.path,
            text=text,
            needed_by=wanted.id if skill.id != wanted.id else None,
            rule=self.turn.route.rule if self.turn.route and by == "rule" else None,
        )
