"""The toolkit: what a model is shown and may do in one conversation. Every kind of agent takes its turns here."""

import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from skillcue.catalog import Catalog, SkillInfo, in_language
from skillcue.errors import SkillcueError
from skillcue.functions import Caller, ToolDefinition
from skillcue.routing import Route, Router
from skillcue.sandbox import Sandbox
from skillcue.support.text import well_formed
from skillcue.support.threads import run_sync
from skillcue.toolkit.dispatch import Dispatcher
from skillcue.toolkit.loader import Loader
from skillcue.toolkit.state import ToolkitState
from skillcue.toolkit.system_prompt import Prefix, prefix_of
from skillcue.toolkit.tools import ToolResult
from skillcue.toolkit.trace import Actor, CallStep, OfferStep, RouteStep, Step, Stop, Trace
from skillcue.toolkit.turn import Delegate, OpenTurn, attachments_note, offer, offer_again
from skillcue.toolkit.workspace import WorkspaceTools


class Toolkit:
    """Give a model `system_prompt` and `tools`. For each request, append the text from `begin_turn`, pass the
    model's tool calls to `call`, and take the trace from `end_turn`.

    `state` resumes a conversation from what `state()` returned. `approve` is asked before a function skill that
    needs approval. `user` keeps cached results apart. `prefix` replaces the usual system prompt and tools.
    """

    def __init__(
        self,
        catalog: Catalog,
        *,
        router: Router | None = None,
        sandbox: Sandbox | None = None,
        user: str = "",
        approve: Callable[[SkillInfo, dict[str, Any]], bool] | None = None,
        load_ahead: bool | None = None,
        prefix: Prefix | None = None,
        state: dict[str, Any] | None = None,
    ) -> None:
        self.catalog = catalog
        self.router = router or Router(catalog)
        self._state = ToolkitState.from_json(state) if state else ToolkitState()
        self._state.prefix = prefix or self._state.prefix or prefix_of(catalog)
        self._prefix = self._state.prefix.beside(self._state.reserved)
        folder = Path(self._state.workspace) if self._state.workspace else None
        self.sandbox = sandbox or Sandbox(catalog.settings, workspace=folder, user=user)
        self._load_ahead = catalog.settings.load_ahead if load_ahead is None else load_ahead
        self._user = user
        self._approve = approve
        self._caller = Caller(catalog, sandbox=self.sandbox, user=user, approve=approve)
        self._workspace_tools = WorkspaceTools(catalog, self.sandbox)
        self._state_before_turn = self._state
        self._turn = OpenTurn(self._state)
        if saved := self._state.open_turn:
            self._state.open_turn = None
            self._turn = OpenTurn.restored(saved, self._state, catalog)
            self._state_before_turn = self._state.snapshot()
            self._state_before_turn.forget_missing("")  # What came before is not known, so an abort shows all again.
        self._restore_files()

    # The conversation

    @property
    def system_prompt(self) -> str:
        return self._prefix.prompt

    @property
    def tools(self) -> tuple[ToolDefinition, ...]:
        return self._prefix.tools

    @property
    def requests(self) -> Sequence[str]:
        """The latest few requests that were routed, oldest first."""
        return self._state.requests

    @property
    def turn_number(self) -> int:
        return self._state.turn

    def reserve_names(self, names: Collection[str]) -> None:
        """Name the program's own tools. They keep their names, and any of `tools` that clashes gets another."""
        if new := [name for name in names if name not in self._state.reserved]:
            assert self._state.prefix
            self._state.reserved += new
            self._prefix = self._state.prefix.beside(self._state.reserved)

    def add_earlier_request(self, request: str) -> None:
        """Count a turn that was taken elsewhere, so that a follow-up to it can be routed."""
        self._state.count_turn(well_formed(request))

    def forget_before(self, turn: int) -> list[str]:
        """The turns before this one have left the model's context. Returns the skills that went with them."""
        return self._state.forget_before(turn)

    def forget_missing(self, history: object) -> None:
        """Show again whatever is no longer in the history, which may be any JSON. Frameworks trim without a word."""
        self._state.forget_missing("\n".join(_strings_in(history)))

    def fork(self) -> "Toolkit":
        """A toolkit for a sub-task: an empty context, but the same workspace and the same rules."""
        inherited = ToolkitState(forbidden=self._state.forbidden, invited=self._state.invited).as_json()
        options: dict[str, Any] = {"router": self.router, "sandbox": self.sandbox, "state": inherited}
        return Toolkit(self.catalog, user=self._user, approve=self._approve, **options)

    def state(self, *, with_turn: bool = True) -> dict[str, Any]:
        """What is needed to resume this conversation's toolkit, as JSON. That includes a turn in progress."""
        if self.sandbox.used:
            self._state.workspace = str(self.sandbox.workspace_path)
        saved = self._turn.saved() if with_turn and self.in_turn else None
        return replace(self._state, open_turn=saved).as_json()

    def close(self) -> None:
        """End what is running in the sandbox. Files that were made stay."""
        self.sandbox.close()

    # A turn

    @property
    def trace(self) -> Trace:
        """The present turn's trace so far."""
        return self._turn.trace

    @property
    def in_turn(self) -> bool:
        """Whether a turn has taken a step, and has neither stopped nor ended."""
        turn = self._turn
        return bool((turn.route or turn.trace.request) and turn.trace.steps) and not turn.stopped

    @property
    def turn_data(self) -> dict[str, Any]:
        """For any JSON that an adapter needs saved with the turn in progress. Each turn starts with none."""
        return self._turn.data

    @property
    def required_tool(self) -> str | None:
        """The tool that the model's next reply must call, because a rule or the user chose a function skill."""
        skill = self._turn.required
        first_reply = skill and isinstance(self.trace.steps[-1], OfferStep)
        return self._prefix.tool_for(skill) if skill and first_reply else None

    def begin_turn(self, request: str) -> str:
        """Route a request, and return the text to put after it: any skill loaded ahead, then the shortlist."""
        self.start_turn(request)
        return self.turn_context()

    def start_turn(
        self,
        request: str | None,
        *,
        model: str | None = None,
        on_step: Callable[[Step], None] | None = None,
        delegate: Delegate | None = None,
    ) -> None:
        """Open a trace, without routing yet. None goes on with the last request, under its rules."""
        if request is None:
            *earlier, request = self.requests or [""]
            if request and not self._state.routed:
                self._state.forbidden = dict(self.router.route(request, history=earlier).forbidden)
        self._state_before_turn = self._state.snapshot()
        early_warnings = [] if self.trace.steps else self.trace.warnings
        self._turn = OpenTurn(
            self._state, Trace(well_formed(request), model=model, warnings=early_warnings), on_step, delegate
        )

    def route(self) -> Route:
        """Route the turn's request with those before it, and put its rules in force."""
        started = time.perf_counter()
        request = self.trace.request
        self._turn.route = route = self.router.route(request, history=self.requests, load_ahead=self._load_ahead)
        self._state.count_turn(request)
        self._state.forbidden = dict(route.forbidden)
        self._state.routed = True
        self.record(RouteStep(by=route.by, seconds=time.perf_counter() - started, route=route))
        if route.words_only:
            self.warn("The encoder was not at hand, so skills were ranked by words alone.")
        if route.by != "router":
            for id in route.selected:
                self._state.invite(self.catalog.get(id))
        return route

    def turn_context(self) -> str:
        """Route the turn's request for a model that chooses its skills, and return the text to put after it."""
        route = self.route()
        notes = [self.attachments_note(), *self._loader.load_picks(route)]
        text, step = offer(self.catalog, self._state, self._prefix, route)
        self.record(step)
        return "\n\n".join(filter(None, [*notes, text]))

    def offer_again(self) -> str:
        """What the turn's shortlist left out as known to the model, and `forget_missing` has since found gone."""
        known = [id for step in self.trace.steps_of(OfferStep) for id in step.in_context]
        return offer_again(self.catalog, self._state, self._prefix, known, self.trace.request)

    def attachments_note(self) -> str:
        """Names the attached files that the model has not been told of."""
        return attachments_note(self._state, self.sandbox.attached)

    def record(self, step: Step, cost: float | None = None) -> None:
        """Add a step to the trace. `cost` is that of a model's reply, in US dollars."""
        self._turn.record(step, cost)

    def warn(self, text: str) -> None:
        self._turn.warn(text)

    def stop(self, reason: Stop) -> None:
        """Say why the turn ends. Unless calls are pending, it is no longer saved in `state()`."""
        self.trace.stop = reason
        self._turn.stopped = reason != "pending"

    def end_turn(self) -> Trace:
        """Close the turn's trace. It says so if a skill fitted well and none was used."""
        turn = self._turn
        trace = self.trace
        trace.seconds = time.perf_counter() - turn.started
        if turn.route and trace.stop == "done" and trace.steps_of(OfferStep):
            self._note_unused(turn.route)
        self._turn = OpenTurn(self._state)
        return trace

    def abort_turn(self) -> Trace:
        """Close a failed turn, whose messages are thrown away. What it showed the model will be shown again."""
        self._state = self._state_before_turn
        self.stop("error")
        return self.end_turn()

    # Loading and tools

    def load(self, id: str, *, by: Actor = "user", arguments: str | None = None) -> str:
        """Load a skill after its dependencies, and return the text of those that are not in context yet."""
        return self._loader.load(id, by, arguments).text

    def try_load(self, id: str, *, by: Actor) -> str:
        """Like `load`, but a skill that cannot be loaded gives no text, and a warning in the trace."""
        return self._loader.try_load(id, by)

    def has_loaded(self, id: str) -> bool:
        """Whether the skill's present text is in the model's context."""
        skill = self.catalog.find(id)
        return skill is not None and self._state.has_loaded(skill)

    def preview(self, route: Route) -> str:
        """What a model would be given for a route's picks, with paths as they are on disk."""
        return self._loader.preview(route)

    def call(self, name: str, arguments: Mapping[str, Any] | str | None = None) -> str:
        """Run one of `tools`, and return the text for the model. A failure is text too, with what to do next."""
        return run_sync(self.use(name, arguments)).text

    async def acall(self, name: str, arguments: Mapping[str, Any] | str | None = None) -> str:
        return (await self.use(name, arguments)).text

    async def use(
        self, name: str, arguments: Mapping[str, Any] | str | None = None, *, by: Actor = "model"
    ) -> ToolResult:
        """Like `acall`, but the result has its step of the trace too."""
        given = arguments if isinstance(arguments, str) else dict(arguments or {})
        self._workspace_tools.forbid(self._state.forbidden)
        dispatcher = Dispatcher(
            self.router, self._loader, self._caller, self._workspace_tools, self._turn, by, self._load_ahead
        )
        return await dispatcher.run(self._prefix, name, given)

    @property
    def _loader(self) -> Loader:
        return Loader(self.catalog, self._workspace_tools, self._turn)

    def _note_unused(self, route: Route) -> None:
        trace = self.trace
        required = self._turn.required
        if required and not any(step.skill == required.id for step in trace.steps_of(CallStep)):
            trace.unused = [required.id]
            self.warn(f"The {route.by} chose `{required.id}`, but the model did not call it.")
        elif not trace.used():
            picks = map(self.catalog.get, route.selected)
            trace.unused = [pick.id for pick in picks if pick.kind == "function" or not self._state.has_loaded(pick)]
            for id in trace.unused:
                self.warn(f"`{id}` fitted this request well, but the model used no skill.")

    def _restore_files(self) -> None:
        """A resumed conversation can still read what it loaded, in the language that it loaded."""
        for id, shown in self._state.loaded.items():
            try:
                if skill := self.catalog.find(id):
                    self._workspace_tools.add([in_language(skill, shown.language)])
            except SkillcueError:  # It no longer matches its lock. Loading it again will say so.
                self._state.unload(id)


def _strings_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings_in(item)
