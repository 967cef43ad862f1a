"""Skills in the OpenAI Agents SDK: `Agent(tools=skills.tools)`, run with `run_config=skills.conversation()`."""

import asyncio
import functools
from typing import Any

from skillcue.adapters.shared import Toolkits
from skillcue.catalog import Catalog
from skillcue.errors import UsageError, missing_extra
from skillcue.toolkit import ModelStep, Toolkit

try:
    from agents import (
        Agent,
        AgentBase,
        FunctionTool,
        GuardrailFunctionOutput,
        ModelSettings,
        OutputGuardrail,
        RunConfig,
        RunContextWrapper,
        Tool,
        Usage,
    )
    from agents.run_config import CallModelData, ModelInputData
    from agents.tool_context import ToolContext
except ImportError as error:
    raise missing_extra("The OpenAI Agents SDK adapter", "openai-agents") from error


class Skills:
    """Tools that any number of agents and conversations can share. Keywords are passed to `Toolkit`."""

    def __init__(self, catalog: Catalog, **options: Any) -> None:
        self._toolkits = Toolkits(catalog, None, options)
        self._own_names: dict[int, set[str]] = {}
        """By agent, the names of its own tools as of its latest step."""
        prefix = self._toolkits.prefix
        # The agent is not known yet, so each tool is here under its other name too. Only one of the two is enabled.
        variants = {tool.name: tool for usual in prefix.tools for tool in prefix.beside([usual.name]).tools}
        variants |= {tool.name: tool for tool in prefix.tools}
        self.tools: list[Tool] = [
            FunctionTool(
                tool.name,
                tool.description,
                tool.parameters,
                _use,
                strict_json_schema=False,
                is_enabled=functools.partial(self._is_enabled, tool.name),
            )
            for tool in variants.values()
        ]

    def conversation(self, *, state: dict[str, Any] | None = None, **config: Any) -> RunConfig:
        """The `run_config` for every run of one conversation. Keywords are passed to `RunConfig`.

        Tracing is off unless you turn it on, since the SDK would upload each skill's text and results to OpenAI.
        """
        conversation = _InputFilter(self._toolkits.open(state), self._own_names)
        # A guardrail is the one part of a RunConfig that hears of a run's last reply.
        at_the_end = OutputGuardrail[Any](conversation.at_the_end, name="skillcue")
        config["output_guardrails"] = [*(config.get("output_guardrails") or ()), at_the_end]
        run_config = RunConfig(call_model_input_filter=conversation, **{"tracing_disabled": True, **config})
        conversation.model_settings = run_config.model_settings
        return run_config

    async def _is_enabled(self, name: str, context: RunContextWrapper[Any], agent: AgentBase[Any]) -> bool:
        tools = [*agent.tools, *await agent.get_mcp_tools(context)]
        self._own_names[id(agent)] = own = {tool.name for tool in tools if not _is_ours(tool)}
        return any(tool.name == name for tool in self._toolkits.prefix.beside(own).tools)


def toolkit_of(config: RunConfig | None) -> Toolkit:
    """A conversation's toolkit, for its `end_turn()` and `state()`."""
    return _filter_of(config).toolkit


class _InputFilter:
    """Adds the index to what the model is sent. The SDK's own history stays as the user knows it."""

    def __init__(self, toolkit: Toolkit, own_names: dict[int, set[str]]) -> None:
        self.toolkit = toolkit
        self.model_settings: ModelSettings | None = None
        self._own_names = own_names
        self._turns: list[tuple[str, str]] = list(toolkit.turn_data.get("notes", ()))
        """Each request, with the text that followed it."""
        self._replies_counted = len(toolkit.trace.steps_of(ModelStep))

    async def __call__(self, call: CallModelData[Any]) -> ModelInputData:
        items: list[Any] = call.model_data.input
        at = max((at for at, item in enumerate(items) if item.get("role") == "user"), default=None)
        # A run may be resumed from a state that was saved after `end_turn`. Then its request is routed again.
        if at is not None and (at == len(items) - 1 or not self._turns):
            self.toolkit.forget_missing(self._with_notes(items[:at] + items[at + 1 :]))
            await asyncio.to_thread(self._begin_turn, _text_of(items[at]))
        noted = self._with_notes(items)
        self.toolkit.forget_missing(noted)
        self.toolkit.trace.stop = "error"  # Until `at_the_end`. A RunConfig does not hear of a run that raises.
        if not any(map(_is_ours, call.agent.tools)):
            return call.model_data
        self.toolkit.reserve_names(self._own_names.get(id(call.agent), ()))
        instructions = "\n\n".join(filter(None, [call.model_data.instructions, self.toolkit.system_prompt]))
        return ModelInputData(noted, instructions or None)

    def count_replies(self, usage: Usage) -> None:
        """Record the model's replies since the last time. The SDK tells only their tokens."""
        for reply in usage.request_usage_entries[self._replies_counted :]:
            tokens: dict[str, Any] = {"input": reply.input_tokens, "output": reply.output_tokens}
            cached = reply.input_tokens_details.cached_tokens
            self.toolkit.record(ModelStep(model=None, finish=None, text=None, calls=[], cached=cached, **tokens))
            self._replies_counted += 1

    async def at_the_end(self, context: RunContextWrapper[Any], agent: Agent[Any], _: Any) -> GuardrailFunctionOutput:
        self.count_replies(context.usage)
        # The SDK drops a chat completion's finish reason, so only its length can show that it was cut off.
        limit = agent.model_settings.resolve(self.model_settings).max_tokens
        at_limit = limit and any(reply.output_tokens >= limit for reply in context.usage.request_usage_entries[-1:])
        self.toolkit.stop("cut-off" if at_limit else "done")
        return GuardrailFunctionOutput(None, tripwire_triggered=False)

    def _begin_turn(self, request: str) -> None:
        self._turns.append((request, self.toolkit.begin_turn(request)))
        self.toolkit.turn_data["notes"] = self._turns
        self._replies_counted = 0

    def _with_notes(self, items: list[Any]) -> list[Any]:
        """Put each note back after its request, so that the cached prefix holds. A session may have lost its start."""
        turns = list(self._turns)
        backwards = []
        for item in reversed(items):
            if item.get("role") == "user" and turns and turns[-1][0] == _text_of(item):
                backwards += _as_items(turns.pop()[1])
            backwards.append(item)
        return backwards[::-1]


def _filter_of(config: RunConfig | None) -> _InputFilter:
    conversation = config.call_model_input_filter if config else None
    if not isinstance(conversation, _InputFilter):
        raise UsageError("Skills need a conversation. Pass run_config=skills.conversation() to the Runner.")
    return conversation


async def _use(context: ToolContext[Any], arguments: str) -> str:
    conversation = _filter_of(context.run_config)
    conversation.count_replies(context.usage)
    return await conversation.toolkit.acall(context.tool_name, arguments or "{}")


def _is_ours(tool: Tool) -> bool:
    return getattr(tool, "on_invoke_tool", None) is _use


def _as_items(note: str) -> list[dict[str, str]]:
    return [{"role": "user", "content": note}] if note else []


def _text_of(item: Any) -> str:
    content = item.get("content") or ""
    if isinstance(content, list):
        return "\n".join(part.get("text") or "" for part in content if isinstance(part, dict))
    return content if isinstance(content, str) else ""
