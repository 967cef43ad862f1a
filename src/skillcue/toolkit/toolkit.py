"""The toolkit: what a model is shown and may do in one conversation."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import Any

from skillcue.catalog import Catalog, DependencyError, Entry, UnknownSkillError
from skillcue.catalog.languages import in_language
from skillcue.errors import SkillcueError, UnavailableError
from skillcue.functions import ArgumentError, Caller, ToolDefinition, can_run, check_arguments
from skillcue.routing import Route, Router
from skillcue.sandbox import Sandbox
from skillcue.support.text import estimate_tokens
from skillcue.support.threads import in_thread, run_sync
from skillcue.toolkit.briefing import brief
from skillcue.toolkit.index import compact_json
from skillcue.toolkit.loading import render, skills_to_load
from skillcue.toolkit.memory import Memory, Seen
from skillcue.toolkit.prefix import Prefix, prefix_of
from skillcue.toolkit.results import Output, Refusal
from skillcue.toolkit.searching import search_skills
from skillcue.toolkit.tools import OWN_TOOLS
from skillcue.toolkit.trace import Actor, Step, Trace
from skillcue.toolkit.workspace import Done, Workspace

Delegate = Callable[[Entry, str], Awaitable[str | None]]
"""Runs a skill as a sub-task and returns its result, or None if the skill is to be loaded as usual."""

_NOT_RUN = Refusal("not_run", "It has no code here.", "Tell the user that it is theirs to run, with these arguments.")
_STEP_KINDS: dict[str, Any] = {
    "load_skill": "load",
    "search_skills": "search",
    "read_file": "read",
    "write_file": "write",
    "execute_shell_command": "shell",
}


class Toolkit:
    """Give a model `system_prompt` and `tools`. For each request, append the text from `begin_turn`, pass the
    model's tool calls to `call`, and take the trace from `end_turn`.

    `state` resumes a conversation from what `state()` returned. `approve` is asked before a function skill that
    needs approval. `user` keeps cached results apart.
    """

    def __init__(
        self,
        catalog: Catalog,
        *,
        router: Router | None = None,
        sandbox: Sandbox | None = None,
        user: str = "",
        approve: Callable[[Entry, dict[str, Any]], bool] | None = None,
        load_ahead: bool | None = None,
        prefix: Prefix | None = None,
        state: dict[str, Any] | None = None,
    ) -> None:
        self.catalog, self.router = catalog, router or Router(catalog)
        self.memory = Memory.from_json(state) if state else Memory(prefix or prefix_of(catalog))
        folder = Path(self.memory.workspace) if self.memory.workspace else None
        self.sandbox = sandbox or Sandbox(catalog.settings, workspace=folder, user=user)
        self.trace = Trace()
        self.route: Route | None = None
        """The router's answer for the present turn."""
        self.on_step: Callable[[Step], None] | None = None
        self.delegate: Delegate | None = None
        self.load_ahead = catalog.settings.load_ahead if load_ahead is None else load_ahead
        self._caller = Caller(catalog, sandbox=self.sandbox, user=user, approve=approve)
        self._workspace = Workspace(catalog, self.sandbox)
        self._began = time.perf_counter()
        self._restore_files()

    @property
    def system_prompt(self) -> str:
        return self.memory.prefix.prompt

    @property
    def tools(self) -> tuple[ToolDefinition, ...]:
        return self.memory.prefix.tools

    def begin_turn(self, request: str) -> str:
        """Route a request, and return the text to put after it: any skill loaded ahead, then the shortlist."""
        self.start_trace(request)
        return brief(self, request)

    def start_trace(self, request: str, model: str | None = None) -> None:
        self.trace, self._began = Trace(request, model=model), time.perf_counter()

    def route_request(self, request: str) -> Route:
        """Route a request with the turns before it, and count the turn."""
        started = time.perf_counter()
        self.route = route = self.router.route(request, history=self.memory.requests)
        self.memory.remember(request)
        self.record(Step("route", by=route.by, seconds=time.perf_counter() - started, detail=route.as_json()))
        if route.words_only:
            self.trace.warnings.append("The encoder was not at hand, so skills were ranked by words alone.")
        return route

    def end_turn(self) -> Trace:
        """Close the turn's trace. It says so if a skill fitted well and none was used."""
        trace, route = self.trace, self.route
        trace.seconds = time.perf_counter() - self._began
        if route and trace.stop == "done" and not trace.used():
            trace.unused = [id for id in route.selected if id not in self.memory.loaded]
            trace.warnings += [f"`{id}` fitted this request well, but the model used no skill." for id in trace.unused]
        self.trace, self.route = Trace(), None
        return trace

    def call(self, name: str, arguments: Mapping[str, Any] | str | None = None) -> str:
        """Run one of `tools`, and return the text for the model. A failure is text too, with what to do next."""
        return run_sync(self.use(name, arguments)).text

    async def acall(self, name: str, arguments: Mapping[str, Any] | str | None = None) -> str:
        return (await self.use(name, arguments)).text

    async def use(self, name: str, arguments: Mapping[str, Any] | str | None = None, *, by: Actor = "model") -> Output:
        """Like `acall`, but it also says whether the tool succeeded."""
        started = time.perf_counter()
        given = arguments if isinstance(arguments, str) else dict(arguments or {})
        try:
            return await self._dispatch(name, given, by, started)
        except (SkillcueError, OSError) as error:
            refusal = _as_refusal(error)
        detail = {"tool": name, "arguments": self._masked(given), "error": refusal.error_type, "message": str(refusal)}
        return self._finish(_STEP_KINDS.get(name, "call"), (refusal.output(), None, detail), by, started)

    def load(self, id: str, *, by: Actor = "user") -> str:
        """Load a skill after its dependencies, and return the text of those that are not in context yet."""
        entry, request = self.catalog.get(id), self.trace.request
        arguments = self.route.arguments if self.route and self.route.by == "user" else request
        started, order = time.perf_counter(), skills_to_load(self.catalog, entry, request)
        folders, texts = self._workspace.add(order), []
        for skill in order:
            repeated = self.memory.has_loaded(skill)
            if repeated and skill.id != entry.id:
                continue
            text = f"`{skill.id}` is loaded already: follow its instructions above."
            if not repeated:
                loaded = render(self.catalog, skill, folder=folders.get(skill.id), arguments=arguments)
                text = "\n\n".join(filter(None, [loaded.text, *self._set_up(skill)]))
                self.trace.warnings += loaded.warnings
                self.memory.loaded.pop(skill.id, None)
                self.memory.loaded[skill.id] = Seen(skill.digest, self.memory.turn, skill.language)
            texts.append(text)
            detail: dict[str, Any] = {"path": skill.path, "text": text}
            detail |= {"needed_by": entry.id} if skill.id != entry.id else {}
            detail |= {"rule": self.route.rule} if by == "rule" and self.route else {}
            seconds, started = time.perf_counter() - started, time.perf_counter()
            self.record(Step("load", skill.id, by, True, "load", estimate_tokens(text), seconds, detail))
        return "\n\n".join(texts)

    def try_load(self, id: str, *, by: Actor) -> str:
        """Like `load`, but a skill that cannot be loaded gives no text, and a warning in the trace."""
        try:
            return self.load(id, by=by)
        except SkillcueError as error:
            self.record(Step("load", id, by, ok=False, detail={"message": str(error)}))
            self.trace.warnings.append(f"`{id}` could not be loaded: {error}")
            return ""

    def record(self, step: Step) -> None:
        self.trace.add(step)
        if self.on_step:
            self.on_step(step)

    def state(self) -> dict[str, Any]:
        """What is needed to resume this conversation's toolkit, as JSON."""
        if self.sandbox.used:
            self.memory.workspace = str(self.sandbox.workspace_path)
        return self.memory.as_json()

    def close(self) -> None:
        """End what is running in the sandbox. Files that were made stay."""
        self.sandbox.close()

    async def _dispatch(self, name: str, given: dict[str, Any] | str, by: Actor, started: float) -> Output:
        if name not in OWN_TOOLS:
            return await self._call_function(self.memory.prefix.native.get(name, name), given, by, started)
        checked = check_arguments(OWN_TOOLS[name].parameters, given)
        known = {key: value for key, value in checked.items() if key in OWN_TOOLS[name].parameters["properties"]}
        if name == "call_skill":
            return await self._call_function(known["name"], known.get("arguments", {}), by, started)
        if name == "load_skill":
            entry = self._permitted(known["name"], by)
            if self.delegate and (entry.fork or entry.model):
                result = await self.delegate(entry, known.get("task") or self.trace.request)
                if result is not None:
                    return Output(self._workspace.paged(result, self.catalog.settings.page_tokens))
            return Output(self.load(entry.id, by=by))
        tool = self._search if name == "search_skills" else getattr(self._workspace, name)
        try:
            return self._finish(_STEP_KINDS[name], await in_thread(lambda: tool(**known)), by, started)
        except asyncio.CancelledError:
            self.sandbox.cancel()
            raise

    async def _call_function(self, id: str, arguments: dict[str, Any] | str, by: Actor, started: float) -> Output:
        entry = self._permitted(id, by)
        if entry.kind != "function":
            raise Refusal("not_a_function", f"`{id}` is instructions, not a function.", f'Call load_skill("{id}").')
        result = await self._caller.acall(entry, arguments)
        if result.arguments is not None and not can_run(entry):
            pending = Output(_NOT_RUN.output().text, pending=True)
            detail: dict[str, Any] = {"arguments": result.arguments, "result": None, "pending": True}
            return self._finish("call", (pending, entry, detail), by, started)
        detail = {"arguments": self._masked(result.arguments or arguments), "result": result.as_json()}
        detail |= {key: value for key in ("traceback", "cached") if (value := getattr(result, key))}
        output = Output(self._workspace.result_text(result), result.ok)
        return self._finish("call", (output, entry, detail), by, started)

    def _search(self, query: str, within: str | None = None) -> Done:
        entry = self._permitted(within, "model") if within else None
        entry = entry and self.catalog.translated(entry, self.trace.request or query)
        text, found = search_skills(self.router, query, entry, self.route.forbidden if self.route else {})
        return Output(text), entry, {"query": query, "found": found}

    def _permitted(self, id: str, by: Actor) -> Entry:
        entry = self.catalog.get(id.strip())
        outer = self.catalog.get(entry.parent) if entry.parent else None
        for skill in filter(None, (entry, outer)) if by == "model" else ():
            if self.route and (rule := self.route.forbidden.get(skill.id)):
                raise Refusal(
                    "forbidden", f"The rule {rule} forbids `{skill.id}` for this request.", "Go on without it."
                )
            if skill.manual_only and skill.id not in self.memory.invited:
                advice = f"Tell the user that they can start it with /{skill.id}."
                raise Refusal("manual_only", f"Only the user may invoke `{skill.id}`.", advice)
        return entry

    def _set_up(self, skill: Entry) -> list[str]:
        """What the model should know of a skill's first-use settings, and of access that it has not been granted."""
        return [self.sandbox.first_use(skill), self.sandbox.missing_access(skill) if skill.hosts or skill.env else ""]

    def _finish(self, kind: Any, done: Done, by: Actor, started: float) -> Output:
        output, entry, detail = done
        tokens, seconds = estimate_tokens(output.text), time.perf_counter() - started
        self.record(Step(kind, entry.id if entry else None, by, output.ok, "runtime", tokens, seconds, detail))
        return output

    def _masked(self, arguments: dict[str, Any] | str) -> dict[str, Any] | str:
        text = arguments if isinstance(arguments, str) else compact_json(arguments)
        return arguments if (masked := self.sandbox.mask(text)) == text else masked

    def _restore_files(self) -> None:
        """A resumed conversation can still read what it loaded, in the language that it loaded."""
        for id, seen in list(self.memory.loaded.items()):
            try:
                self._workspace.add([in_language(self.catalog.get(id), seen.language)])
            except SkillcueError:  # It is gone, or no longer matches its lock. Loading it again will say which.
                del self.memory.loaded[id]


def _as_refusal(error: Exception) -> Refusal:
    if isinstance(error, Refusal):
        return error
    advice = (
        (ArgumentError, "bad_arguments", "Mend the arguments, and call it again."),
        (UnknownSkillError, "unknown_skill", "Use a name from the list of skills, or go on without one."),
        (DependencyError, "bad_dependency", "Tell the user that this skill needs mending, and go on without it."),
        (UnavailableError, "unavailable", "Do not try again. Tell the user what the message says."),
    )
    fallback = ("failed", "Tell the user what the message says, and go on another way if you can.")
    error_type, instruction = next(((name, text) for kind, name, text in advice if isinstance(error, kind)), fallback)
    return Refusal(error_type, str(error), instruction)
