"""The middleware, which gives each run a toolkit and keeps its state with the conversation."""

import asyncio
import contextlib
import os
import threading
from collections.abc import Awaitable, Callable, Iterator
from http import HTTPStatus
from typing import Annotated, Any, NotRequired

import cachetools
from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ToolCallRequest
from langchain.agents.middleware.types import PrivateStateAttr
from langchain_core.messages import HumanMessage, SystemMessage
from langchain_core.tools import BaseTool, StructuredTool, ToolException

from skillcue.adapters.langchain.model_call import ModelCall
from skillcue.adapters.shared import STATE_KEY, Toolkits
from skillcue.catalog import Catalog
from skillcue.functions import ToolDefinition
from skillcue.support.threads import run_sync
from skillcue.toolkit import Toolkit, Trace

_RUNS_AT_ONCE = 1000


class SkillsState(AgentState[Any]):
    skillcue: NotRequired[Annotated[dict[str, Any], PrivateStateAttr]]
    """The run's key and its toolkit's state. A checkpointer stores it; a caller can neither see nor forge it."""


class Skills(AgentMiddleware[SkillsState, Any, Any]):
    """Gives each conversation its own toolkit. `on_trace` receives the trace of each run.

    Other keywords are passed to `Toolkit`.
    """

    state_schema = SkillsState

    def __init__(self, catalog: Catalog, *, on_trace: Callable[[Trace], None] | None = None, **options: Any) -> None:
        self._toolkits = Toolkits(catalog, on_trace, options)
        self._runs = cachetools.LRUCache[str, Toolkit](_RUNS_AT_ONCE)  # A run that fails never says that it ended.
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
        key = os.urandom(16).hex()
        messages = state["messages"]
        if "skillcue" in state:  # From the checkpointer.
            toolkit = self._toolkits.open(state["skillcue"]["state"])
        else:
            toolkit = self._toolkits.open_signed(one.response_metadata.get(STATE_KEY) for one in reversed(messages))
        with self._lock:
            self._runs[key] = toolkit
        toolkit.forget_missing([message.content for message in messages])
        is_request = messages and isinstance(messages[-1], HumanMessage)
        text = toolkit.begin_turn(str(messages[-1].text)) if is_request else ""
        return {"messages": [HumanMessage(text)] if text else [], "skillcue": {"key": key, "state": toolkit.state()}}

    async def abefore_agent(self, state: SkillsState, runtime: Any) -> dict[str, Any]:
        return await asyncio.to_thread(self.before_agent, state, runtime)

    def before_model(self, state: SkillsState, runtime: Any) -> dict[str, Any]:
        """The state is saved at every step, since a run may be interrupted and go on in another process."""
        return {"skillcue": {**state["skillcue"], "state": self._toolkit(state).state()}}

    def after_model(self, state: SkillsState, runtime: Any) -> dict[str, Any]:
        return self.before_model(state, runtime)

    def wrap_model_call(self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Any]) -> Any:
        toolkit = self._toolkit(request.state)
        request = self._with_skills(request)
        with ModelCall(toolkit, request) as call:
            if required := toolkit.required_tool:
                with _unless_rejected():
                    return call.record(handler(request.override(tool_choice=required)))
            return call.record(handler(request))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[Any]]
    ) -> Any:
        toolkit = self._toolkit(request.state)
        request = self._with_skills(request)
        with ModelCall(toolkit, request) as call:
            if required := toolkit.required_tool:
                with _unless_rejected():
                    return call.record(await handler(request.override(tool_choice=required)))
            return call.record(await handler(request))

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        return handler(self._bind_to_toolkit(request))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]
    ) -> Any:
        return await handler(self._bind_to_toolkit(request))

    def after_agent(self, state: SkillsState, runtime: Any) -> dict[str, Any]:
        toolkit = self._toolkit(state)
        messages = state["messages"]
        with self._lock:
            self._runs.pop(state["skillcue"]["key"], None)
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

    def _toolkit(self, state: Any) -> Toolkit:
        run = state["skillcue"]
        with self._lock:
            toolkit = self._runs.get(run["key"])
        if toolkit is None:
            opened = self._toolkits.open(run["state"])
            with self._lock:
                toolkit = self._runs.setdefault(run["key"], opened)
        return toolkit

    def _with_skills(self, request: ModelRequest[Any]) -> ModelRequest[Any]:
        toolkit = self._toolkit(request.state)
        toolkit.forget_missing([message.content for message in request.messages])
        request = request.override(tools=self._tools_to_offer(toolkit, request.tools))
        if not (prompt := toolkit.system_prompt):
            return request
        own = request.system_message.content if request.system_message else ""
        content = f"{own}\n\n{prompt}".lstrip() if isinstance(own, str) else [*own, {"type": "text", "text": prompt}]
        return request.override(system_message=SystemMessage(content))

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
        toolkit = self._toolkit(request.state)
        definition = next((tool for tool in toolkit.tools if tool.name == name), None)
        if definition is None or (request.tool and not _is_ours(request.tool)):
            return request

        # The keywords are ignored, since LangChain takes those named `config` or `callbacks` for itself.
        async def use(**_: Any) -> str:
            result = await toolkit.use(name, arguments)
            if not result.ok:
                raise ToolException(result.text)
            return result.text

        return request.override(tool=_tool(definition, func=lambda **_: run_sync(use()), coroutine=use))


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
