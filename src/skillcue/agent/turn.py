"""One turn's dealings with a model: the loop of requests and tool calls, within the limits, into the trace."""

import functools
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import pydantic_ai
from pydantic_ai import (
    DeferredToolRequests,
    DeferredToolResults,
    ModelMessage,
    ModelResponse,
    ModelSettings,
    PartDeltaEvent,
    PartStartEvent,
    RunUsage,
    TextPart,
    TextPartDelta,
    UsageLimits,
    exceptions,
)
from pydantic_ai.models import Model

from skillcue.adapters.pydantic_ai import STABLE_PREFIX, SkillsToolset
from skillcue.agent.reply import PendingCall
from skillcue.toolkit import Step, Toolkit

_CONTINUATIONS = 2
_CONTINUE = "Your answer was cut off by the length limit. Go on exactly where it stopped, repeating nothing."
_STOPS = {
    "step-limit": "The model had not answered within the limit of {max_steps} steps. Raise `max_steps`.",
    "token-limit": "The model had not answered within the limit of {max_tokens} tokens. Raise `max_tokens`.",
    "cut-off": "The answer is not whole: the model's output limit cut it off.",
    "filtered": "The answer is not whole: the provider's content filter stopped it.",
}


@functools.cache
def _runner(*, tools: bool) -> pydantic_ai.Agent[Toolkit, Any]:
    return pydantic_ai.Agent(
        name="skillcue",
        deps_type=Toolkit,
        output_type=[str, DeferredToolRequests] if tools else str,
        toolsets=[SkillsToolset(lambda ctx: ctx.deps, defer=True)] if tools else [],
        model_settings=STABLE_PREFIX,
        retries=3,
    )


@dataclass
class Turn:
    model: Model
    toolkit: Toolkit
    instructions: str
    """The user's own system prompt."""
    model_settings: ModelSettings | None = None
    history: list[ModelMessage] = field(default_factory=list)
    on_text: Callable[[str], None] | None = None
    usage: RunUsage = field(default_factory=RunUsage)
    """Shared with sub-tasks, so that the limits hold for the whole turn."""
    messages: list[ModelMessage] = field(default_factory=list)
    """What this turn adds to the conversation."""
    pending: list[PendingCall] = field(default_factory=list)

    async def answer(
        self, prompt: str | None, *, tools: bool = True, results: DeferredToolResults | None = None
    ) -> str | None:
        """Run the model until it answers, and ask it to go on if it is cut off. The trace says how it stopped."""
        instructions = "\n\n".join(filter(None, [self.instructions, self.toolkit.system_prompt if tools else ""]))
        pieces: list[str] = []
        try:
            for _ in range(_CONTINUATIONS + 1):
                options = {"message_history": [*self.history, *self.messages], "deferred_tool_results": results}
                output = await self._run(prompt, instructions, tools=tools, kept=True, **options)
                if isinstance(output, DeferredToolRequests):
                    self.pending = [
                        PendingCall(c.tool_call_id, **output.metadata[c.tool_call_id]) for c in output.calls
                    ]
                    return self._stopped("pending", pieces)
                pieces.append(output)
                last = next(message for message in reversed(self.messages) if isinstance(message, ModelResponse))
                if last.finish_reason == "content_filter":
                    return self._stopped("filtered", pieces)
                if last.finish_reason != "length":
                    return "".join(pieces)
                prompt, results = _CONTINUE, None
            return self._stopped("cut-off", pieces)
        except exceptions.UsageLimitExceeded as error:
            return self._stopped("step-limit" if "request_limit" in str(error) else "token-limit", pieces)
        except exceptions.OutputTokenLimitExceeded:
            return self._stopped("cut-off", pieces)
        except exceptions.ContentFilterError:
            return self._stopped("filtered", pieces)

    async def ask(self, prompt: str, instructions: str, **options: Any) -> Any:
        """A side question without tools. It counts in the trace and the limits, but stays out of the conversation.

        The options are those of a pydantic-ai run, such as `output_type` and `message_history`.
        """
        return await self._run(prompt, instructions, tools=False, kept=False, **options)

    async def _run(self, prompt: str | None, instructions: str, *, tools: bool, kept: bool, **options: Any) -> Any:
        settings, runner = self.toolkit.catalog.settings, _runner(tools=tools)
        limits = UsageLimits(request_limit=settings.max_steps)
        # Each provider's client retries twice by itself, except Google's.
        retrying = ModelSettings(max_retries=2) if self.model.system.startswith("google") else ModelSettings()
        model_settings = retrying | (self.model_settings or {})
        options = {"model": self.model, "model_settings": model_settings, "usage": self.usage, **options}
        started = time.perf_counter()
        unsent: list[ModelMessage] = []
        async with runner.iter(
            prompt, instructions=instructions or None, deps=self.toolkit, usage_limits=limits, **options
        ) as run:
            try:
                async for node in run:
                    if runner.is_call_tools_node(node):
                        self._record(node.model_response, time.perf_counter() - started)
                    elif runner.is_model_request_node(node):
                        if settings.max_tokens and run.usage.total_tokens >= settings.max_tokens:
                            # Checked here, since pydantic-ai's own limit throws away the answer that passes it.
                            unsent = [node.request]
                            raise exceptions.UsageLimitExceeded("max_tokens")
                        started = time.perf_counter()
                        if self.on_text and kept:
                            async with node.stream(run.ctx) as events:
                                async for event in events:
                                    if text := _text_of(event):
                                        self.on_text(text)
            finally:
                self.messages += [*run.new_messages(), *unsent] if kept else []
        assert run.result is not None
        return run.result.output

    def _record(self, response: ModelResponse, seconds: float) -> None:
        used = response.usage
        usage = {"input": used.input_tokens, "cached": used.cache_read_tokens, "output": used.output_tokens}
        self.toolkit.trace.spend({"requests": 1, **usage}, None if used.cost is None else float(used.cost))
        detail: dict[str, Any] = {"model": response.model_name, "finish": response.finish_reason, **usage}
        detail |= {"text": response.text, "calls": [call.tool_name for call in response.tool_calls]}
        if sources := (response.provider_details or {}).get("sources"):
            detail["sources"] = sources
        self.toolkit.record(Step("model", by="model", seconds=seconds, detail=detail))

    def _stopped(self, stop: Any, pieces: list[str]) -> str | None:
        trace = self.toolkit.trace
        trace.stop = stop
        if stop in _STOPS:
            trace.warnings.append(_STOPS[stop].format_map(vars(self.toolkit.catalog.settings)))
        return "".join(pieces) or None


def _text_of(event: object) -> str:
    if isinstance(event, PartStartEvent) and isinstance(event.part, TextPart):
        return event.part.content
    if isinstance(event, PartDeltaEvent) and isinstance(event.delta, TextPartDelta):
        return event.delta.content_delta
    return ""
