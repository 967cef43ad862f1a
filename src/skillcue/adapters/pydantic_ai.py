"""Skills in a pydantic-ai agent: `Agent(model, capabilities=[Skills(catalog)])`."""

import asyncio
import contextlib
import contextvars
import copy
import time
from collections.abc import AsyncGenerator, Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pydantic_ai
from pydantic_ai import (
    CallDeferred,
    DeferredToolRequests,
    ModelMessage,
    ModelResponse,
    ModelSettings,
    RetryModelRequest,
    RunContext,
    ToolDefinition,
    UserError,
    UserPromptPart,
)
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.exceptions import ModelRequestRejectedError
from pydantic_ai.models import Model, ModelRequestContext, StreamedResponse
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.run import AgentRunResult
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset
from pydantic_core import SchemaValidator, core_schema

from skillcue.adapters.shared import STATE_KEY, Toolkits, warn_of_no_reason
from skillcue.catalog import Catalog
from skillcue.toolkit import ModelStep, Toolkit, Trace

pydantic_ai.BANNER_ENABLED = False  # The banner asks a server whether there is an update.

STABLE_PREFIX = ModelSettings(cache=True, framing_announcement="always")
"""Turns prompt caching on, and keeps pydantic-ai from adding to the system prompt in mid-conversation."""
_UNCHECKED = SchemaValidator(core_schema.any_schema())  # The toolkit checks arguments, and words its own refusals.
_RETRIES = 3  # For arguments that are not JSON at all.
_ALWAYS_GIVE_A_REASON = ("openai", "anthropic", "google")
_OTHER_WORDS_FOR_STOP = ("stop", "eos", "eos_token", "end", "end_turn", "stop_sequence", "complete", "tool_use")
_hidden = contextvars.ContextVar("skillcue_tools_hidden", default=False)


def record_response(toolkit: Toolkit, response: ModelResponse, seconds: float) -> None:
    step = ModelStep(
        seconds=seconds,
        model=response.model_name,
        finish=response.finish_reason,
        input=response.usage.input_tokens,
        cached=response.usage.cache_read_tokens,
        output=response.usage.output_tokens,
        text=response.text,
        calls=[call.tool_name for call in response.tool_calls],
        sources=(response.provider_details or {}).get("sources") or None,
    )
    toolkit.record(step, None if response.usage.cost is None else float(response.usage.cost))


def broke_off(response: ModelResponse, earlier: Sequence[ModelMessage], *, streamed: bool) -> bool:
    """Whether the server failed to say that the response is complete."""
    if response.state != "complete" or response.finish_reason == "error":
        return True
    if reason := _stated_reason(response):
        return response.finish_reason is None and reason.lower() not in _OTHER_WORDS_FOR_STOP
    if not _lacks_reason(response):
        return False
    # Some compatible servers never give a reason for a whole reply. There, the end of the JSON has to do.
    others = (old for old in earlier if isinstance(old, ModelResponse) and old.provider_url == response.provider_url)
    return streamed or response.provider_name in _ALWAYS_GIVE_A_REASON or any(map(_stated_reason, others))


def warn_if_no_reason(toolkit: Toolkit, response: ModelResponse) -> None:
    if _lacks_reason(response):
        warn_of_no_reason(toolkit)


def _lacks_reason(response: ModelResponse) -> bool:
    """Whether a server gave no finish reason. A model with no address, and xAI's client, do not pass one on."""
    return not _stated_reason(response) and response.provider_url is not None and response.provider_name != "xai"


def _stated_reason(response: ModelResponse) -> str:
    """pydantic-ai fills in "stop" as the `finish_reason` of a chat completion that has none."""
    return str((response.provider_details or {}).get("finish_reason") or "")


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
            for t in (() if _hidden.get() else self.toolkit_of(ctx).tools)
        )
        return {
            tool.name: ToolsetTool(toolset=self, tool_def=tool, max_retries=_RETRIES, args_validator=_UNCHECKED)
            for tool in definitions
        }

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> str:
        result = await self.toolkit_of(ctx).use(name, tool_args if isinstance(tool_args, dict) else str(tool_args))
        if self.defer and (call := result.pending):
            raise CallDeferred({"skill": call.skill, "arguments": call.arguments})
        return result.text


@dataclass
class _RenamingToolset(WrapperToolset[Any]):
    """All of an agent's tools. If two share a name, it lists the agent's own, and the toolkit renames its tool."""

    toolkit: Toolkit

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        try:
            return await self.wrapped.get_tools(ctx)
        except UserError:
            shown = _hidden.set(True)
            try:
                self.toolkit.reserve_names(await self.wrapped.get_tools(ctx))
            finally:
                _hidden.reset(shown)
        return await self.wrapped.get_tools(ctx)


class _ModelWithState(WrapperModel):
    """Puts the state in a streamed response. `run_stream` hands out a copy of it that no other hook sees."""

    def __init__(self, wrapped: Model, signed: str) -> None:
        super().__init__(wrapped)
        self._signed = signed

    @contextlib.asynccontextmanager
    async def request_stream(self, *arguments: Any, **options: Any) -> AsyncGenerator[StreamedResponse, None]:
        async with self.wrapped.request_stream(*arguments, **options) as stream:
            stream.metadata = {**(stream.metadata or {}), STATE_KEY: self._signed}
            yield stream


class Skills(AbstractCapability[Any]):
    """Gives each of an agent's conversations its own toolkit. `on_trace` receives the trace of each run.

    Other keywords are passed to `Toolkit`.
    """

    def __init__(self, catalog: Catalog, *, on_trace: Callable[[Trace], None] | None = None, **options: Any) -> None:
        self._toolkits = Toolkits(catalog, on_trace, options)
        self._toolkit = self._toolkits.open()
        self._routed = False
        self._is_retry = False
        self._streamed = False
        self._forced = False
        self._requested_at = 0.0

    async def for_run(self, ctx: RunContext[Any]) -> "Skills":
        run = copy.copy(self)
        signed = [(message.metadata or {}).get(STATE_KEY) for message in reversed(ctx.messages)]
        run._toolkit = self._toolkits.open_signed(signed)
        run._is_retry = ctx.prompt is None and any(signed[:1])
        return run

    def get_instructions(self) -> Callable[[], str | None]:
        return lambda: self._toolkit.system_prompt or None

    def get_model_settings(self) -> ModelSettings:
        return STABLE_PREFIX

    def get_toolset(self) -> SkillsToolset:
        return SkillsToolset(lambda _: self._toolkit)

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return _RenamingToolset(toolset, self._toolkit)

    def get_wrapper_model(self, model: Model) -> Model | None:
        return _ModelWithState(model, self._toolkits.signed_state(self._toolkit)) if self._streamed else None

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        messages = request_context.messages
        toolkit = self._toolkit
        toolkit.forget_missing([getattr(part, "content", "") for message in messages for part in message.parts])
        prompts = [part.content for part in messages[-1].parts if isinstance(part, UserPromptPart)]
        if prompts and not self._routed:
            self._routed = True
            pieces = (piece for prompt in prompts for piece in ([prompt] if isinstance(prompt, str) else prompt))
            request = "\n".join(piece for piece in pieces if isinstance(piece, str))
            if self._is_retry and toolkit.requests:  # The last message may be our own note.
                request = toolkit.requests[-1]
            if text := await asyncio.to_thread(toolkit.begin_turn, request):
                ctx.enqueue(text)  # Editing the messages instead would break the provider's cached prefix.
        self._requested_at = time.perf_counter()
        self._streamed = request_context.streaming
        return request_context

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        self._save_state(_messages_of_run(ctx))
        required = self._toolkit.required_tool
        self._forced = False
        if not required or request_context.attempt > 1:
            return request_context
        offered = request_context.model_request_parameters
        if required not in offered.tool_defs or offered.visibility_of(required) == "withheld":
            self._toolkit.warn(f"The model could not be made to call `{required}`, since the agent hides that tool.")
            return request_context
        self._forced = True
        settings = ModelSettings(**request_context.model_settings or {}) | {"tool_choice": [required]}
        return replace(request_context, model_settings=settings)

    async def on_model_request_error(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, error: Exception
    ) -> ModelResponse:
        # Some models cannot be forced while they think.
        if self._forced and isinstance(error, ModelRequestRejectedError):
            raise RetryModelRequest
        raise error

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        record_response(self._toolkit, response, time.perf_counter() - self._requested_at)
        self._save_state([*_messages_of_run(ctx), response])
        return response

    async def after_tool_execute(self, ctx: RunContext[Any], *, result: Any, **_: Any) -> Any:
        self._save_state(_messages_of_run(ctx) or ctx.messages[-1:])
        return result

    async def after_run(self, ctx: RunContext[Any], *, result: AgentRunResult[Any]) -> AgentRunResult[Any]:
        if isinstance(result.output, DeferredToolRequests):
            self._toolkit.stop("pending")
        elif any(isinstance(message, ModelResponse) for message in result.new_messages()):
            if broke_off(result.response, result.all_messages(), streamed=self._streamed):
                self._toolkit.stop("cut-off")
            else:
                warn_if_no_reason(self._toolkit, result.response)
        self._toolkits.end_turn(self._toolkit)
        self._save_state(result.new_messages())
        return result

    def _save_state(self, messages: Sequence[ModelMessage]) -> None:
        """Put the state in a run's messages. Each step does, since a run may fail, or be stored while it streams."""
        signed = self._toolkits.signed_state(self._toolkit)
        for message in messages[1:-1]:
            if message.metadata:
                message.metadata = {key: value for key, value in message.metadata.items() if key != STATE_KEY} or None
        for message in (*messages[:1], *messages[-1:]):  # A trimmed history nearly always keeps one of these.
            message.metadata = {**(message.metadata or {}), STATE_KEY: signed}


def _messages_of_run(ctx: RunContext[Any]) -> list[ModelMessage]:
    return [message for message in ctx.messages if message.run_id == ctx.run_id]
