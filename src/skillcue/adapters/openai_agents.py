"""Skills in the OpenAI Agents SDK: `Agent(tools=skills.tools)`, run with `run_config=skills.conversation()`."""

import asyncio
from typing import Any

from skillcue.adapters.context import forget_missing
from skillcue.catalog import Catalog
from skillcue.errors import UsageError, missing_extra
from skillcue.routing import Router
from skillcue.toolkit import Toolkit
from skillcue.toolkit.prefix import prefix_of

try:
    from agents import FunctionTool, RunConfig, Tool
    from agents.run_config import CallModelData, ModelInputData
    from agents.tool_context import ToolContext
except ImportError as error:
    raise missing_extra("The OpenAI Agents SDK adapter", "openai-agents") from error


class Skills:
    """Tools that any number of agents and conversations can share. Keywords are passed to `Toolkit`."""

    def __init__(self, catalog: Catalog, **options: Any) -> None:
        self._catalog = catalog
        self._options: dict[str, Any] = {"router": Router(catalog), "prefix": prefix_of(catalog), **options}
        self.tools: list[Tool] = [
            FunctionTool(tool.name, tool.description, tool.parameters, _use, strict_json_schema=False)
            for tool in self._options["prefix"].tools
        ]

    def conversation(self, *, state: dict[str, Any] | None = None, **config: Any) -> RunConfig:
        """The `run_config` for every run of one conversation. Keywords are passed to `RunConfig`.

        Tracing is off unless you turn it on, since the SDK would upload each skill's text and results to OpenAI.
        """
        briefing = _Briefing(Toolkit(self._catalog, **self._options, state=state))
        return RunConfig(call_model_input_filter=briefing, **{"tracing_disabled": True, **config})


def toolkit_of(config: RunConfig | None) -> Toolkit:
    """A conversation's toolkit, for its `end_turn()` and `state()`."""
    briefing = config.call_model_input_filter if config else None
    if not isinstance(briefing, _Briefing):
        raise UsageError("Skills need a conversation. Pass run_config=skills.conversation() to the Runner.")
    return briefing.toolkit


class _Briefing:
    """Adds the index to what the model is sent. The SDK's own history stays as the user knows it."""

    def __init__(self, toolkit: Toolkit) -> None:
        self.toolkit = toolkit
        self._turns: list[tuple[str, str]] = []
        """Each request, with the text that followed it."""

    async def __call__(self, call: CallModelData[Any]) -> ModelInputData:
        items: list[Any] = call.model_data.input
        fresh = bool(items) and items[-1].get("role") == "user"
        briefed = self._with_notes(items[:-1] if fresh else items)
        forget_missing(self.toolkit, briefed)
        if fresh:
            request = _text_of(items[-1])
            note = await asyncio.to_thread(self.toolkit.begin_turn, request)
            self._turns.append((request, note))
            briefed += [items[-1], *_as_items(note)]
        if not any(getattr(tool, "on_invoke_tool", None) is _use for tool in call.agent.tools):
            return call.model_data
        instructions = "\n\n".join(filter(None, [call.model_data.instructions, self.toolkit.system_prompt]))
        return ModelInputData(briefed, instructions or None)

    def _with_notes(self, items: list[Any]) -> list[Any]:
        """Put each note back after its request, so that the cached prefix holds. A session may have lost its start."""
        turns, backwards = list(self._turns), []
        for item in reversed(items):
            if item.get("role") == "user" and turns and turns[-1][0] == _text_of(item):
                backwards += _as_items(turns.pop()[1])
            backwards.append(item)
        return backwards[::-1]


async def _use(context: ToolContext[Any], arguments: str) -> str:
    return await toolkit_of(context.run_config).acall(context.tool_name, arguments or "{}")


def _as_items(note: str) -> list[dict[str, str]]:
    return [{"role": "user", "content": note}] if note else []


def _text_of(item: Any) -> str:
    content = item.get("content") or ""
    if isinstance(content, list):
        return "\n".join(part.get("text") or "" for part in content if isinstance(part, dict))
    return content if isinstance(content, str) else ""
