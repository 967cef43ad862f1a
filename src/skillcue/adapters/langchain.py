"""Skills in a LangChain agent: `create_agent(model, middleware=[Skills(catalog)])`."""

import asyncio
import os
import threading
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from typing import Annotated, Any, NotRequired

from skillcue.adapters.context import forget_missing
from skillcue.catalog import Catalog
from skillcue.errors import missing_extra
from skillcue.functions import ToolDefinition
from skillcue.routing import Router
from skillcue.support.threads import run_sync
from skillcue.toolkit import Output, Toolkit, Trace
from skillcue.toolkit.prefix import prefix_of

try:
    from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ToolCallRequest
    from langchain.agents.middleware.types import PrivateStateAttr
    from langchain_core.messages import AnyMessage, HumanMessage, SystemMessage
    from langchain_core.tools import StructuredTool, ToolException
except ImportError as error:
    raise missing_extra("The LangChain adapter", "langchain") from error

_RUNS_KEPT = 1000
_RUN = "skillcue_run"


class SkillsState(AgentState[Any]):
    skillcue: NotRequired[Annotated[dict[str, Any], PrivateStateAttr]]
    """The run's key and its toolkit's state. A checkpointer stores it; a caller can neither see nor forge it."""


class Skills(AgentMiddleware[SkillsState, Any, Any]):
    """Gives each conversation its own toolkit. `on_trace` receives the trace of each run.

    Other keywords are passed to `Toolkit`.
    """

    state_schema = SkillsState

    def __init__(self, catalog: Catalog, *, on_trace: Callable[[Trace], None] | None = None, **options: Any) -> None:
        self._catalog, self._on_trace = catalog, on_trace
        self._options: dict[str, Any] = {"router": Router(catalog), "prefix": prefix_of(catalog), **options}
        self._prefix = self._options["prefix"]
        self._runs: OrderedDict[str, Toolkit] = OrderedDict()
        self._lock = threading.Lock()
        self._definitions = {tool.name: tool for tool in self._prefix.tools}
        self.tools = [_tool(tool, func=_outside_an_agent) for tool in self._prefix.tools]

    def before_agent(self, state: SkillsState, runtime: Any) -> dict[str, Any]:
        key, messages = os.urandom(16).hex(), state["messages"]
        toolkit = self._keep(key, self._earlier_state(state))
        forget_missing(toolkit, [message.content for message in messages])
        added: list[AnyMessage] = []
        if messages and isinstance(request := messages[-1], HumanMessage):
            added = [request.model_copy(update={"response_metadata": {**request.response_metadata, _RUN: key}})]
            added += [HumanMessage(text)] if (text := toolkit.begin_turn(str(request.text))) else []
        return {"messages": added, "skillcue": {"key": key, "state": toolkit.state()}}

    async def abefore_agent(self, state: SkillsState, runtime: Any) -> dict[str, Any]:
        return await asyncio.to_thread(self.before_agent, state, runtime)

    def before_model(self, state: SkillsState, runtime: Any) -> dict[str, Any]:
        """Saved at every step, since a run may be interrupted and go on in another process."""
        return {"skillcue": {**state["skillcue"], "state": self._toolkit(state).state()}}

    def wrap_model_call(self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Any]) -> Any:
        return handler(self._briefed(request))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[Any]]
    ) -> Any:
        return await handler(self._briefed(request))

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        return handler(self._bound(request))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]
    ) -> Any:
        return await handler(self._bound(request))

    def after_agent(self, state: SkillsState, runtime: Any) -> dict[str, Any]:
        trace = self._toolkit(state).end_turn()
        if self._on_trace:
            self._on_trace(trace)
        return self.before_model(state, runtime)

    def _earlier_state(self, state: SkillsState) -> Any:
        """From the checkpointer. Without one, a caller hands the messages back, and the latest request has the key."""
        if "skillcue" in state:
            return state["skillcue"]["state"]
        keys = (message.response_metadata.get(_RUN) for message in reversed(state["messages"]))
        earlier = self._runs.get(next(filter(None, keys), ""))
        return earlier and earlier.state()

    def _toolkit(self, state: Any) -> Toolkit:
        run = state["skillcue"]
        return self._runs.get(run["key"]) or self._keep(run["key"], run["state"])

    def _keep(self, key: str, state: dict[str, Any] | None) -> Toolkit:
        toolkit = Toolkit(self._catalog, **self._options, state=state)
        toolkit.memory.prefix = self._prefix  # An agent's tools are fixed when it is made, whatever was stored.
        with self._lock:
            if len(self._runs) >= _RUNS_KEPT:
                self._runs.popitem(last=False)
            return self._runs.setdefault(key, toolkit)

    def _briefed(self, request: ModelRequest[Any]) -> ModelRequest[Any]:
        forget_missing(self._toolkit(request.state), [message.content for message in request.messages])
        if not (prompt := self._prefix.prompt):
            return request
        own = request.system_message.content if request.system_message else ""
        content = f"{own}\n\n{prompt}".lstrip() if isinstance(own, str) else [*own, {"type": "text", "text": prompt}]
        return request.override(system_message=SystemMessage(content))

    def _bound(self, request: ToolCallRequest) -> ToolCallRequest:
        """Swap one of our tools for the same tool on this run's toolkit."""
        name, arguments = request.tool_call["name"], request.tool_call["args"]
        if name not in self._definitions:
            return request
        toolkit = self._toolkit(request.state)

        # The keywords are ignored, since LangChain takes those named `config` or `callbacks` for itself.
        async def use(**_: Any) -> str:
            return _text_or_error(await toolkit.use(name, arguments))

        return request.override(tool=_tool(self._definitions[name], func=lambda **_: run_sync(use()), coroutine=use))


def _tool(tool: ToolDefinition, **code: Any) -> StructuredTool:
    return StructuredTool(
        name=tool.name, description=tool.description, args_schema=tool.parameters, handle_tool_error=True, **code
    )


def _text_or_error(output: Output) -> str:
    if not output.ok:
        raise ToolException(output.text)
    return output.text


def _outside_an_agent(**_: Any) -> str:
    raise ToolException("This tool works only in an agent that has the Skills middleware.")
