"""Skills in a pydantic-ai agent: `Agent(model, capabilities=[Skills(catalog)])`."""

import asyncio
import copy
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pydantic_ai
from pydantic_ai import CallDeferred, ModelSettings, RunContext, ToolDefinition, UserPromptPart
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.run import AgentRunResult
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool
from pydantic_core import SchemaValidator, core_schema

from skillcue.catalog import Catalog
from skillcue.routing import Router
from skillcue.toolkit import Toolkit, Trace

pydantic_ai.BANNER_ENABLED = False  # The banner asks a server whether there is an update.

STABLE_PREFIX = ModelSettings(cache=True, framing_announcement="always")
"""Turns prompt caching on, and keeps pydantic-ai from adding to the system prompt in mid-conversation."""
_UNCHECKED = SchemaValidator(core_schema.any_schema())  # The toolkit checks arguments, and words its own refusals.
_CONVERSATIONS_KEPT = 1000
_RETRIES = 3  # For arguments that are not JSON at all.


@dataclass
class SkillsToolset(AbstractToolset[Any]):
    """A toolkit's tools. With `defer`, a skill that is the caller's to run pauses the run."""

    toolkit_of: Callable[[RunContext[Any]], Toolkit]
    defer: bool = False

    @property
    def id(self) -> str:
        return "skillcue"

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        definitions = (
            ToolDefinition(name=t.name, description=t.description, parameters_json_schema=t.parameters, strict=False)
            for t in self.toolkit_of(ctx).tools
        )
        return {
            tool.name: ToolsetTool(toolset=self, tool_def=tool, max_retries=_RETRIES, args_validator=_UNCHECKED)
            for tool in definitions
        }

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> str:
        toolkit = self.toolkit_of(ctx)
        output = await toolkit.use(name, tool_args if isinstance(tool_args, dict) else str(tool_args))
        if output.pending and self.defer:
            call = toolkit.trace.steps[-1]
            raise CallDeferred({"skill": call.skill, "arguments": call.detail["arguments"]})
        return output.text


class Skills(AbstractCapability[Any]):
    """Gives each of an agent's conversations its own toolkit. `on_trace` receives the trace of each run.

    Other keywords are passed to `Toolkit`.
    """

    def __init__(self, catalog: Catalog, *, on_trace: Callable[[Trace], None] | None = None, **options: Any) -> None:
        self._catalog, self._on_trace = catalog, on_trace
        self._options = {"router": Router(catalog), **options}
        self._conversations: OrderedDict[str | None, Toolkit] = OrderedDict()
        self._toolkit = Toolkit(catalog, **self._options)
        self._routed = False

    async def for_run(self, ctx: RunContext[Any]) -> "Skills":
        run, kept = copy.copy(self), self._conversations
        earlier = kept.pop(ctx.conversation_id, None)
        run._toolkit = kept[ctx.conversation_id] = (ctx.messages and earlier) or Toolkit(self._catalog, **self._options)
        if len(kept) > _CONVERSATIONS_KEPT:
            kept.popitem(last=False)
        return run

    def get_instructions(self) -> str | None:
        return self._toolkit.system_prompt or None

    def get_model_settings(self) -> ModelSettings:
        return STABLE_PREFIX

    def get_toolset(self) -> SkillsToolset:
        return SkillsToolset(lambda _: self._toolkit)

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        prompts = [part.content for part in request_context.messages[-1].parts if isinstance(part, UserPromptPart)]
        if prompts and not self._routed:
            self._routed = True
            pieces = (piece for prompt in prompts for piece in ([prompt] if isinstance(prompt, str) else prompt))
            request = "\n".join(piece for piece in pieces if isinstance(piece, str))
            if text := await asyncio.to_thread(self._toolkit.begin_turn, request):
                ctx.enqueue(text)  # Editing the messages instead would break the provider's cached prefix.
        return request_context

    async def after_run(self, ctx: RunContext[Any], *, result: AgentRunResult[Any]) -> AgentRunResult[Any]:
        trace = self._toolkit.end_turn()
        if self._on_trace:
            self._on_trace(trace)
        return result
