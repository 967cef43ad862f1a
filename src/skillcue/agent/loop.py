"""One turn's dealings with a model: the loop of requests and tool calls, within the limits, into the trace."""

import contextlib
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
    ModelRequest,
    ModelResponse,
    ModelSettings,
    RunUsage,
    ToolReturnPart,
    UsageLimits,
    UserPromptPart,
    exceptions,
)
from pydantic_ai.models import Model

from skillcue.adapters.pydantic_ai import STABLE_PREFIX, SkillsToolset, broke_off, record_response, warn_if_no_reason
from skillcue.agent.models.responses import MAX_SECONDS, keep_only_text, repair, streamed_text
from skillcue.agent.models.truncation import may_truncate, tokens_sent_if_cut
from skillcue.agent.reply import PendingCall
from skillcue.errors import SkillcueError
from skillcue.support.text import one_line, shorten, well_formed
from skillcue.toolkit import Stop, Toolkit

_CONTINUATIONS = 2
_CONTINUE = "Your answer was cut off by the length limit. Go on exactly where it stopped, repeating nothing."
_STEP_LIMIT = "The model had not answered within the limit of {} steps. Raise `max_steps`."
_TOKEN_LIMIT = "The model had not answered within the limit of {} tokens. Raise `max_tokens`."
_CUT_OFF = "The answer is not whole: the model's output limit cut it off."
_FILTERED = "The answer is not whole: the model refused, or the provider's content filter stopped it."
_BROKE_OFF = "The answer is not whole: it broke off before the server said that it was finished. Try again."
_PROMPT_CUT = (
    "The answer is not to be trusted: the server read only {read:,} of at least {sent:,} tokens, and dropped the rest. "
    "Give it a longer context (in Ollama, OLLAMA_CONTEXT_LENGTH), and set `context_tokens` below that."
)
_SILENT = "The model ended its turn after the tools' results, with nothing more to say."
_REFUSAL_TOKENS = 60


class _TokenLimitReached(exceptions.UsageLimitExceeded):
    """pydantic-ai's own limit is left to count the steps."""


class _RunEnded(exceptions.AgentRunError):
    """A response ends the run, and none of its calls are run. The message is the warning for the trace."""

    def __init__(self, stop: Stop, message: str, *, can_continue: bool = False, usable: bool = False) -> None:
        super().__init__(message)
        self.stop = stop
        self.text = ""
        self.can_continue = can_continue
        self.usable = usable or can_continue
        """Whether its text will do for a side question. Asking again would give no more."""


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
class ModelLoop:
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
        self,
        prompt: str | None,
        *,
        tools: bool = True,
        results: DeferredToolResults | None = None,
        force: str | None = None,
    ) -> str | None:
        """Run the model until it answers, and ask it to go on if it is cut off. The trace says how it stopped.

        `force` names a tool that the first response must call. A model that cannot be forced gets the plain request.
        """
        instructions = "\n\n".join(filter(None, [self.instructions, self.toolkit.system_prompt if tools else ""]))
        settings = self.toolkit.catalog.settings
        said = ""
        # A caller who limits the length of the answer wants no more than that.
        continuations = 0 if (self.model_settings or {}).get("max_tokens") else _CONTINUATIONS
        while True:
            try:
                output = await self._converse(prompt, instructions, tools, results, force)
            except _RunEnded as end:
                said += end.text
                if not (end.can_continue and continuations):
                    return self._stop(end.stop, end.message, said)
                prompt = _CONTINUE
                results = None
                force = None
                continuations = continuations - 1
            except _TokenLimitReached:
                return self._stop("token-limit", _TOKEN_LIMIT.format(settings.max_tokens), said)
            except exceptions.UsageLimitExceeded:
                return self._stop("step-limit", _STEP_LIMIT.format(settings.max_steps), said)
            else:
                if not isinstance(output, DeferredToolRequests):
                    return said + str(output)
                self.pending = [PendingCall(c.tool_call_id, **output.metadata[c.tool_call_id]) for c in output.calls]
                self.toolkit.stop("pending")
                return said or None

    async def ask(self, prompt: str, instructions: str, **options: Any) -> Any:
        """A side question without tools. It counts in the trace and the limits, but stays out of the conversation.

        The options are those of a pydantic-ai run, such as `output_type` and `message_history`. Text that was cut
        short comes with a warning in the trace. Any other answer that is not whole is an AgentRunError.
        """
        try:
            return await self._run(prompt, instructions, tools=False, in_history=False, **options)
        except _RunEnded as end:
            if end.can_continue and "output_type" in options:
                raise exceptions.OutputTokenLimitExceeded(end.message) from end
            if "output_type" in options or not (end.usable and end.text):
                raise
            self.toolkit.warn(f"In a side question, such as for a summary: {end.message}")
            return end.text

    async def _converse(
        self, prompt: str | None, instructions: str, tools: bool, results: DeferredToolResults | None, force: str | None
    ) -> Any:
        options: dict[str, Any] = {"message_history": [*self.history, *self.messages], "deferred_tool_results": results}
        run = functools.partial(self._run, prompt, instructions, tools=tools, in_history=True, **options)
        if force:
            before = len(self.messages)
            try:
                return await run(force=force)
            except exceptions.ModelRequestRejectedError:
                if any(isinstance(message, ModelResponse) for message in self.messages[before:]):
                    raise  # It was a later request, so tools have run.
                del self.messages[before:]
        return await run()

    async def _run(
        self,
        prompt: str | None,
        instructions: str,
        *,
        tools: bool,
        in_history: bool,
        force: str | None = None,
        **options: Any,
    ) -> Any:
        settings = self.toolkit.catalog.settings
        runner = _runner(tools=tools)
        on_text = self.on_text if in_history else None
        instructions = well_formed(instructions)
        usual = self._settings(options.pop("model_settings", None))
        first = usual | ModelSettings(tool_choice=[force]) if force else usual
        unsent: list[ModelMessage] = []
        async with runner.iter(
            prompt,
            instructions=instructions or None,
            deps=self.toolkit,
            model=self.model,
            model_settings=lambda ctx: first if ctx.run_step <= 1 else usual,
            usage=self.usage,
            usage_limits=UsageLimits(request_limit=settings.max_steps),
            **options,
        ) as run:
            try:
                node: Any = run.next_node
                while not runner.is_end_node(node):
                    if not runner.is_model_request_node(node):
                        node = await run.next(node)
                        continue
                    _make_sendable(node.request)
                    if settings.max_tokens and run.usage.total_tokens >= settings.max_tokens:
                        # Checked here, since pydantic-ai's own limit throws away the answer that passes it.
                        unsent = [node.request]
                        raise _TokenLimitReached("max_tokens")
                    started = time.perf_counter()
                    node = await self._request(run, node, on_text)
                    earlier = run.all_messages()[:-1]
                    response = node.model_response
                    for warning in repair(response, earlier):
                        self.toolkit.warn(warning)
                    record_response(self.toolkit, response, time.perf_counter() - started)
                    prefix = [instructions, *(tool.description for tool in self.toolkit.tools if tools)]
                    if end := self._ending(response, earlier, prefix, streamed=bool(on_text)):
                        end.text = keep_only_text(response)
                        raise end
            finally:
                if in_history:
                    self.messages += [*run.new_messages(), *unsent]
        assert run.result is not None
        return run.result.output

    def _settings(self, own: ModelSettings | None) -> ModelSettings:
        usual = ModelSettings(request_timeout=MAX_SECONDS)
        if self.model.system.startswith("google"):  # The other providers' clients retry twice by themselves.
            usual["max_retries"] = 2
        return usual | (self.model.settings or {}) | (own or self.model_settings or {})

    async def _request(self, run: Any, node: Any, on_text: Callable[[str], None] | None) -> Any:
        """Make one request, and return the node that will handle its response."""
        try:
            if on_text:
                async with node.stream(run.ctx) as events, contextlib.aclosing(streamed_text(events)) as texts:
                    async for text in texts:
                        on_text(text)
            return await run.next(node)
        except (exceptions.AgentRunError, exceptions.UserError, SkillcueError):
            raise
        except Exception as error:  # The clients trust the shape of a reply, and fail in any way on another.
            cause = f"{type(error).__name__}: {error}"
            raise exceptions.ModelInvalidResponseError(self.model.model_name, cause) from error

    def _ending(
        self, response: ModelResponse, earlier: list[ModelMessage], prefix: list[str], *, streamed: bool
    ) -> _RunEnded | None:
        """Why the run must end at this response, if it is neither a whole answer nor whole calls."""
        is_empty = not response.text and not response.tool_calls
        if response.finish_reason == "content_filter":
            words = shorten(one_line(str((response.provider_details or {}).get("refusal", ""))), _REFUSAL_TOKENS)
            return _RunEnded("filtered", f"{_FILTERED} It said: {words}" if words else _FILTERED)
        if may_truncate(self.model) and (sent := tokens_sent_if_cut(response, earlier, prefix)):
            return _RunEnded("cut-off", _PROMPT_CUT.format(read=response.usage.input_tokens, sent=sent), usable=True)
        if response.finish_reason == "length":
            return _RunEnded("cut-off", _CUT_OFF, can_continue=bool(response.text) and not response.tool_calls)
        if is_empty and response.finish_reason == "error":
            return None  # Such as a call that Gemini could not parse. pydantic-ai asks again.
        if broke_off(response, earlier, streamed=streamed):
            return _RunEnded("cut-off", _BROKE_OFF)
        warn_if_no_reason(self.toolkit, response)
        if is_empty and isinstance(earlier[-1].parts[-1], ToolReturnPart):
            return _RunEnded("done", _SILENT)
        return None

    def _stop(self, stop: Stop, warning: str, said: str) -> str | None:
        self.toolkit.stop(stop)
        self.toolkit.warn(warning)
        return said if said or stop == "done" else None


def _make_sendable(request: ModelRequest) -> None:
    """A file name or a command's argument that was not UTF-8 reaches Python with lone surrogates in it."""
    for part in request.parts:
        if isinstance(part, UserPromptPart | ToolReturnPart) and isinstance(part.content, str):
            part.content = well_formed(part.content)
