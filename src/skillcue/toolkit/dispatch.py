"""Carries out one of the model's tool calls, and records its step. A failure is a result too."""

import asyncio
import time
from collections.abc import Container
from dataclasses import dataclass, replace
from typing import Any

from skillcue.catalog import Catalog, SkillInfo, check_lock
from skillcue.errors import SkillcueError
from skillcue.functions import Caller, can_run, check_arguments
from skillcue.routing import Route, Router
from skillcue.support.text import compact_json, estimate_tokens, shorten
from skillcue.support.threads import in_thread
from skillcue.toolkit.index import fit
from skillcue.toolkit.loader import Loader
from skillcue.toolkit.system_prompt import Prefix
from skillcue.toolkit.tools import NOT_RUN, STANDARD_TOOLS, STEP_KINDS, Refusal, ToolResult, as_refusal
from skillcue.toolkit.trace import Actor, CallStep, LoadStep, RefusedStep, SearchStep, SubtaskStep
from skillcue.toolkit.turn import OpenTurn
from skillcue.toolkit.workspace import WorkspaceTools

Arguments = dict[str, Any] | str
_FOUND = "Best first. Call load_skill on one that fits.\n"
_PASSAGES = 8


@dataclass(frozen=True)
class Dispatcher:
    router: Router
    loader: Loader
    caller: Caller
    workspace: WorkspaceTools
    turn: OpenTurn
    by: Actor
    load_ahead: bool

    async def run(self, prefix: Prefix, name: str, arguments: Arguments) -> ToolResult:
        started = time.perf_counter()
        function = prefix.native.get(name) if self.by == "model" else None  # Our own code uses the usual names.
        tool = "call_skill" if function else prefix.renamed.get(name, name)
        try:
            if function or tool not in STANDARD_TOOLS:
                result = await self._call_function(function or name, arguments)
            else:
                result = await self._run_standard_tool(tool, arguments)
        except (SkillcueError, OSError) as error:
            refusal = as_refusal(error)
            kind = STEP_KINDS.get(tool, "call")
            masked = self._masked(arguments)
            refused = RefusedStep(
                kind=kind, message=str(refusal), tool=name, arguments=masked, error=refusal.error_type
            )
            result = ToolResult(refusal.text, refused)
        if isinstance(result.step, LoadStep | SubtaskStep):  # Recorded already, with the steps behind them.
            return result
        seconds = time.perf_counter() - started
        step = replace(result.step, by=self.by, tokens=estimate_tokens(result.text), seconds=seconds)
        self.turn.record(step)
        return ToolResult(result.text, step)

    async def _run_standard_tool(self, tool: str, given: Arguments) -> ToolResult:
        schema = STANDARD_TOOLS[tool].parameters
        arguments = {key: value for key, value in check_arguments(schema, given).items() if key in schema["properties"]}
        if tool == "call_skill":
            return await self._call_function(arguments["name"], arguments.get("arguments", {}))
        if tool == "load_skill":
            return await self._load_skill(**arguments)
        work = self._search_skills if tool == "search_skills" else getattr(self.workspace, tool)
        try:
            return await in_thread(lambda: work(**arguments))
        except asyncio.CancelledError:
            self.workspace.sandbox.cancel()
            raise

    async def _load_skill(self, name: str, task: str = "") -> ToolResult:
        skill = self.loader.permitted(name, self.by)
        delegate = self.turn.delegate
        if (
            delegate
            and self.turn.is_subtask(skill)
            and (done := await delegate(skill, task or self.turn.trace.request))
        ):
            return ToolResult(self.workspace.paged(done.text, self.loader.catalog.settings.page_tokens), done.step)
        return self.loader.load(skill.id, self.by)

    async def _call_function(self, id: str, arguments: Arguments) -> ToolResult:
        skill = self.loader.permitted(id, self.by)
        if skill.kind != "function":
            raise Refusal("not_a_function", f"`{id}` is instructions, not a function.", f'Call load_skill("{id}").')
        result = await self.caller.acall(skill, arguments)
        if result.arguments is not None and not can_run(skill):
            pending = CallStep(skill=skill.id, arguments=result.arguments, result=None, pending=True)
            return ToolResult(NOT_RUN.text, pending)
        step = CallStep(
            skill=skill.id,
            ok=result.ok,
            arguments=self._masked(result.arguments or arguments),
            result=result.as_json(),
            traceback=result.traceback,
            cached=result.cached,
        )
        return ToolResult(self.workspace.result_text(result), step)

    def _search_skills(self, query: str, within: str | None = None) -> ToolResult:
        catalog = self.router.catalog
        state = self.turn.state
        request = self.turn.trace.request
        if within:
            skill = catalog.translated(self.loader.permitted(within, "model"), request or query)
            return search_inside(self.router, skill, query)
        route = self.router.route(query, load_ahead=self.load_ahead)
        if request:
            return search_library(catalog, route, state.forbidden)
        # An MCP server never sees the request, so the query stands for it. But only the user can invoke a skill.
        state.forbidden = dict(route.forbidden)
        invoked = route.by == "user" or any(catalog.get(id).manual_only for id in route.selected)
        loaded = [] if invoked else list(self.loader.load_picks(route))
        found = search_library(catalog, route, state.forbidden)
        return ToolResult("\n\n".join([found.text, *loaded]), found.step)

    def _masked(self, arguments: Arguments) -> Arguments:
        text = arguments if isinstance(arguments, str) else compact_json(arguments)
        masked = self.workspace.sandbox.mask(text)
        return arguments if masked == text else masked


def search_library(catalog: Catalog, route: Route, forbidden: Container[str]) -> ToolResult:
    skills = [catalog.translated(catalog.get(id), route.request) for id in route.shortlist if id not in forbidden]
    shown = [skill for skill in skills if not skill.manual_only]
    fitted = fit(shown, catalog.settings.index_tokens - estimate_tokens(_FOUND))
    text = _FOUND + fitted.text if fitted.listed else "No skill fits. Try other words once, or go on without a skill."
    return ToolResult(text, SearchStep(query=route.request, found=[skill.id for skill in fitted.listed]))


def search_inside(router: Router, skill: SkillInfo, query: str) -> ToolResult:
    from skillcue.routing import search_within

    check_lock(skill)
    hits = search_within(router, skill, query, top=_PASSAGES)
    step = SearchStep(skill=skill.id, query=query, found=[f"{hit.path}:{hit.line}" for hit in hits])
    if not hits:
        return ToolResult(f"Nothing in `{skill.id}` matches. Try other words.", step)
    room = router.catalog.settings.page_tokens // _PASSAGES
    passages = [f"{hit.path}:{hit.line} ({hit.heading})\n{shorten(hit.text, room)}" for hit in hits]
    advice = f"Once `{skill.id}` is loaded, read on with read_file(path, line)."
    return ToolResult("\n\n".join([*passages, advice]), step)
