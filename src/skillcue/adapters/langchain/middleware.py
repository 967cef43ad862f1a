"""The middleware, which gives each run a toolkit and keeps its state with the conversation."""

import asyncio
import contextlib
import os
import threading
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field, replace
from http import HTTPStatus
from typing import Annotated, Any, NotRequired, cast

import cachetools
from langchain.agents.middleware import (
    AgentMiddleware,
    AgentState,
    ExtendedModelResponse,
    ModelRequest,
    ModelResponse,
    ToolCallRequest,
)
from langchain.agents.middleware.types import PrivateStateAttr
from langchain_core.messages import HumanMessage, SystemMessage, ToolMessage
from langchain_core.tools import BaseTool, StructuredTool, ToolException
from langgraph.types import Command

from skillcue.adapters.langchain.model_call import ModelCall, with_text
from skillcue.adapters.shared import STATE_KEY, Toolkits
from skillcue.catalog import Catalog
from skillcue.functions import ToolDefinition
from skillcue.support.threads import run_sync
from skillcue.toolkit import CallStep, LoadStep, Step, Toolkit, Trace

_RUNS_AT_ONCE = 1000


class SkillsState(AgentState[Any]):
    skillcue: NotRequired[Annotated[dict[str, Any], PrivateStateAttr]]
    """The run's key and its toolkit's state. A checkpointer stores it; a caller can neither see nor forge it."""


def _new_id() -> str:
    return os.urandom(16).hex()


@dataclass(frozen=True)
class _Run:
    """A run as this process has it. After an interrupt, another process may have one too."""

    toolkit: Toolkit
    id: str = field(default_factory=_new_id)


class Skills(AgentMiddleware[SkillsState, Any, Any]):
    """Gives each conversation its own toolkit. `on_trace` receives the trace of each run.

    Other keywords are passed to `Toolkit`.
    """

    state_schema = SkillsState

    def __init__(self, catalog: Catalog, *, on_trace: Callable[[Trace], None] | None = None, **options: Any) -> None:
        self._toolkits = Toolkits(catalog, on_trace, options)
        self._runs = cachetools.LRUCache[str, _Run](_RUNS_AT_ONCE)  # A run that fails never says that it ended.
        self._lock = threading.Lock()
        # LangChain drops a tool of ours that is named like one of the agent's, so each has a spare name as well.
        # Earlier middleware can filter those like any other tool, and the model sees only those that are needed.
        usual = self._toolkits.prefix.tools
        renamed = self._toolkits.prefix.beside([tool.name for tool in usual]).tools
        spares = [
            ToolDefinition(spare.name, f"A spare name for {tool.name}. Prefer that.", tool.parameters)
            for spare, tool in zip(renamed, usual, strict=True)
        ]
        self.tools = [_tool(tool, func=_outside_an_agent) for tool in (*spares, *usual)]

    def before_agent(self, state: SkillsState, runtime: Any) -> dict[str, Any]:
        messages = state["messages"]
        if "skillcue" in state:  # From the checkpointer.
            toolkit = self._toolkits.open(state["skillcue"]["state"])
        else:
            toolkit = self._toolkits.open_signed(one.response_metadata.get(STATE_KEY) for one in reversed(messages))
        toolkit.forget_missing([message.content for message in messages])
        is_request = messages and isinstance(messages[-1], HumanMessage)
        text = toolkit.begin_turn(str(messages[-1].text)) if is_request else ""
        return {"messages": [HumanMessage(text)] if text else [], "skillcue": self._save(_Run(toolkit))}

    async def abefore_agent(self, state: SkillsState, runtime: Any) -> dict[str, Any]:
        return await asyncio.to_thread(self.before_agent, state, runtime)

    def before_model(self, state: SkillsState, runtime: Any) -> dict[str, Any]:
        return {"skillcue": self._save(self._end_step(state))}

    def wrap_model_call(self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Any]) -> Any:
        toolkit = self._run(request.state).toolkit
        with ModelCall(toolkit, self._with_skills(toolkit, request)) as call:
            if required := toolkit.required_tool:
                with _unless_rejected():
                    return _reply(call, handler(call.request.override(tool_choice=required)))
            return _reply(call, handler(call.request))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[Any]]
    ) -> Any:
        toolkit = self._run(request.state).toolkit
        with ModelCall(toolkit, self._with_skills(toolkit, request)) as call:
            if required := toolkit.required_tool:
                with _unless_rejected():
                    return _reply(call, await handler(call.request.override(tool_choice=required)))
            return _reply(call, await handler(call.request))

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        return handler(self._bind_to_toolkit(request))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]
    ) -> Any:
        return await handler(self._bind_to_toolkit(request))

    def after_agent(self, state: SkillsState, runtime: Any) -> dict[str, Any]:
        toolkit = self._end_step(state).toolkit
        messages = state["messages"]
        requests = [
            message for message in messages if message.type == "human" and message.text == toolkit.trace.request
        ]
        self._toolkits.end_turn(toolkit)
        # Without a checkpointer only the messages come back. A trimmed history nearly always keeps one of these two.
        signed = {STATE_KEY: self._toolkits.signed_state(toolkit)}
        marked = [
            message.model_copy(update={"response_metadata": message.response_metadata | signed})
            for message in (*requests[-1:], *messages[-1:])
        ]
        return {"messages": marked, "skillcue": {**state["skillcue"], "state": toolkit.state()}}

    def _run(self, state: Any) -> _Run:
        saved = state["skillcue"]
        with self._lock:
            run = self._runs.get(saved["key"])
        if run is None:
            opened = _Run(self._toolkits.open(saved["state"]))
            with self._lock:
                run = self._runs.setdefault(saved["key"], opened)
        return run

    def _save(self, run: _Run) -> dict[str, Any]:
        """Each step has a new key, so that a process does not go on from its own copy once another has moved on."""
        key = _new_id()
        with self._lock:
            self._runs[key] = run
        return {"key": key, "state": run.toolkit.state()}

    def _end_step(self, state: SkillsState) -> _Run:
        """Take the run out of the cache, and add the step's tool calls that ran elsewhere, before an interrupt."""
        run = self._run(state)
        key = state["skillcue"]["key"]
        with self._lock:
            self._runs.pop(key, None)
        for message in state["messages"]:
            artifact = message.artifact if isinstance(message, ToolMessage) else None
            call = artifact.get(STATE_KEY) if isinstance(artifact, dict) else None
            if call and call["key"] == key and call["run"] != run.id:
                _replay(run.toolkit, Trace.from_json(call["trace"]).steps[0])
        return run

    def _with_skills(self, toolkit: Toolkit, request: ModelRequest[Any]) -> ModelRequest[Any]:
        request = request.override(tools=self._tools_to_offer(toolkit, request.tools))
        if not (prompt := toolkit.system_prompt):
            return request
        return request.override(system_message=SystemMessage(with_text(request.system_message, prompt)))

    def _tools_to_offer(self, toolkit: Toolkit, given: list[Any]) -> list[Any]:
        """The tools that earlier middleware let through, with each of ours under the one name that it goes by."""
        own = {tool.name for tool in given if isinstance(tool, BaseTool) and not _is_ours(tool)}
        toolkit.reserve_names(sorted(own))
        usual = {tool.name for tool in self._toolkits.prefix.tools}
        removed = {tool.name for tool in self.tools} - {tool.name for tool in given if _is_ours(tool)}
        in_use = {tool.name: tool for tool in toolkit.tools if tool.name not in removed}
        kept = [tool for tool in given if not _is_ours(tool) or (tool.name in usual and tool.name in in_use)]
        return [*kept, *(_tool(tool, func=_outside_an_agent) for name, tool in in_use.items() if name not in usual)]

    def _bind_to_toolkit(self, request: ToolCallRequest) -> ToolCallRequest:
        """Swap one of our tools for the same tool on this run's toolkit."""
        name = request.tool_call["name"]
        arguments = request.tool_call["args"]
        run = self._run(request.state)
        definition = next((tool for tool in run.toolkit.tools if tool.name == name), None)
        if definition is None or (request.tool and not _is_ours(request.tool)):
            return request

        # The keywords are ignored, since LangChain takes those named `config` or `callbacks` for itself.
        async def use(**_: Any) -> ToolMessage:
            result = await run.toolkit.use(name, arguments)
            return ToolMessage(
                result.text,
                name=name,
                tool_call_id=request.tool_call["id"],
                status="success" if result.ok else "error",
                artifact=_artifact(request, run, result.step),
            )

        return request.override(tool=_tool(definition, func=lambda **_: run_sync(use()), coroutine=use))


def _reply(call: ModelCall, response: ModelResponse[Any]) -> ExtendedModelResponse[Any]:
    """The state is saved along with the reply, since other middleware may interrupt the run right after it."""
    response = call.record(response)
    state = call.toolkit.state()
    if any(getattr(message, "tool_calls", None) for message in response.result):
        state["workspace"] = str(call.toolkit.sandbox.workspace_path)  # The calls may run in several processes.
    saved = cast(SkillsState, call.request.state)["skillcue"] | {"state": state}
    return ExtendedModelResponse(response, Command(update={"skillcue": saved, "messages": list(call.edited.values())}))


def _artifact(request: ToolCallRequest, run: _Run, step: Step) -> dict[str, Any] | None:
    """When one of a reply's calls interrupts, only the others' messages are checkpointed. So each carries its step."""
    if "thread_id" not in request.runtime.config.get("configurable", {}):
        return None
    if isinstance(step, CallStep):
        step = replace(step, traceback="")  # Messages may be sent on to a browser.
    elif isinstance(step, LoadStep):
        step = replace(step, text="")
    return {STATE_KEY: {"key": request.state["skillcue"]["key"], "run": run.id, "trace": Trace(steps=[step]).as_json()}}


def _replay(toolkit: Toolkit, step: Step) -> None:
    if isinstance(step, LoadStep) and step.skill:
        toolkit.try_load(step.skill, by="model")
    else:
        toolkit.record(step)


def _is_ours(tool: object) -> bool:
    return getattr(tool, "func", None) is _outside_an_agent


def _tool(tool: ToolDefinition, **code: Any) -> StructuredTool:
    return StructuredTool(
        name=tool.name, description=tool.description, args_schema=tool.parameters, handle_tool_error=True, **code
    )


@contextlib.contextmanager
def _unless_rejected() -> Iterator[None]:
    """Some models cannot be forced to call a tool while they think. Then the request is made again without that."""
    try:
        yield
    except Exception as error:
        if getattr(error, "status_code", None) != HTTPStatus.BAD_REQUEST:
            raise


def _outside_an_agent(**_: Any) -> str:
    raise ToolException("This tool works only in an agent that has the Skills middleware.")
