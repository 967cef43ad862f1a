"""One call of the model: what it was sent after all other middleware, and how its reply ended."""

from collections.abc import Sequence
from contextvars import ContextVar, Token
from typing import Any, Self

from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage
from langchain_core.tracers.context import register_configure_hook

from skillcue.adapters.shared import NO_ANSWER, STOPS_BY_FINISH, finish_of, warn_of_no_reason
from skillcue.toolkit import LoadStep, ModelStep, Toolkit

_FINISH_KEYS = ("normalized_finish_reason", "finish_reason", "stop_reason", "stopReason", "done_reason", "status")
_PASS_ON_A_REASON = ("openai", "anthropic", "google_genai")
"""LangChain's clients that report the server's finish reason. With any other, its absence says nothing."""

_current_call: ContextVar[BaseCallbackHandler | None] = ContextVar("skillcue_model_call", default=None)
register_configure_hook(_current_call, inheritable=True)


class ModelCall(BaseCallbackHandler):
    """Inside `with`, LangChain calls this back for any model, even one that a later middleware swaps in."""

    run_inline = True
    raise_error = True
    _token: Token[BaseCallbackHandler | None]

    def __init__(self, toolkit: Toolkit, request: ModelRequest[Any]) -> None:
        self.toolkit = toolkit
        # These are copies, because `_show_again` edits the messages that are sent.
        self.request = request.override(messages=[message.model_copy() for message in request.messages])
        self.edited: dict[str | None, BaseMessage] = {}
        """The stored messages into which a skill's text was put, by id."""
        self._sent: Sequence[BaseMessage] = request.messages
        self._streamed = False

    def __enter__(self) -> Self:
        self._token = _current_call.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        _current_call.reset(self._token)

    def on_chat_model_start(self, serialized: Any, messages: Any, **_: Any) -> None:
        self._sent = messages[0]
        self._streamed = False
        # Middleware may ask a model of its own first, such as to select tools. That request lacks our prompt.
        system = "".join(message.text for message in self._sent if isinstance(message, SystemMessage))
        if self.toolkit.system_prompt in system:
            self._forget_missing()
            self._show_again()

    def on_llm_new_token(self, *_: Any, **__: Any) -> None:
        self._streamed = True

    on_stream_event = on_llm_new_token

    def record(self, response: ModelResponse[Any]) -> ModelResponse[Any]:
        """Add the reply to the trace. One that is not whole loses its tool calls, which ends the run."""
        self._forget_missing()
        for reply in response.result:
            if isinstance(reply, AIMessage):
                finish = self._finish(reply)
                self.toolkit.record(_model_step(reply, finish))
                if finish in STOPS_BY_FINISH and (reply.tool_calls or reply.invalid_tool_calls):
                    return ModelResponse([_only_text(reply)])
        return response

    def _forget_missing(self) -> None:
        self.toolkit.forget_missing([message.content for message in self._sent])

    def _show_again(self) -> None:
        """Put back what this turn counts on, and was trimmed. Only an edit in place comes after all middleware."""
        for step in self.toolkit.trace.steps_of(LoadStep):
            if step.skill and step.text and not self.toolkit.has_loaded(step.skill):
                self._load_again(step.skill, step)
        request = next((message for message in reversed(self._sent) if isinstance(message, HumanMessage)), None)
        if request and (text := self.toolkit.offer_again()):
            request.content = with_text(request, text)

    def _load_again(self, skill: str, step: LoadStep) -> None:
        """If the step's text is still there though the skill's is not, it says "loaded already". Replace it."""
        sent = next(
            (one for one in reversed(self._sent) if isinstance(one.content, str) and step.text in one.content), None
        )
        if sent is None or not (text := self.toolkit.try_load(skill, by=step.by or "model")):
            return
        sent.content = sent.text.replace(step.text, text)
        for stored in self.request.state["messages"]:
            if stored.id == sent.id:
                content = self.edited.get(stored.id, stored).text.replace(step.text, text)
                self.edited[stored.id] = stored.model_copy(update={"content": content})

    def _finish(self, reply: AIMessage) -> str | None:
        blocks = [block for block in reply.content if isinstance(block, dict)]
        if reply.additional_kwargs.get("refusal") or any(block.get("type") == "refusal" for block in blocks):
            return "content_filter"
        if reasons := _stated_reasons(reply):
            return next(filter(None, map(finish_of, reasons)), None)
        if reply.response_metadata.get("model_provider") not in _PASS_ON_A_REASON:
            return None
        # Some compatible servers never give a reason for a whole reply. There, the end of the JSON has to do.
        earlier = [old for old in self.request.messages if isinstance(old, AIMessage) and _model(old) == _model(reply)]
        if self._streamed or any(map(_stated_reasons, earlier)):
            return "error"
        warn_of_no_reason(self.toolkit)
        return None


def with_text(message: BaseMessage | None, text: str) -> str | list[Any]:
    """A message's content with a paragraph after it."""
    own = message.content if message else ""
    return f"{own}\n\n{text}".lstrip() if isinstance(own, str) else [*own, {"type": "text", "text": text}]


def _stated_reasons(reply: AIMessage) -> list[Any]:
    return [reason for key in _FINISH_KEYS if (reason := reply.response_metadata.get(key))]


def _model(reply: AIMessage) -> str | None:
    return reply.response_metadata.get("model_name") or reply.response_metadata.get("model")


def _model_step(reply: AIMessage, finish: str | None) -> ModelStep:
    usage = dict[str, Any](reply.usage_metadata or {})
    return ModelStep(
        model=_model(reply),
        finish=finish,
        input=usage.get("input_tokens", 0),
        cached=usage.get("input_token_details", {}).get("cache_read", 0),
        output=usage.get("output_tokens", 0),
        text=str(reply.text) or None,
        calls=[call["name"] for call in reply.tool_calls],
    )


def _only_text(reply: AIMessage) -> AIMessage:
    """Providers refuse a history that has an empty reply, or a call with no result."""
    return AIMessage(
        str(reply.text) or NO_ANSWER,
        id=reply.id,
        name=reply.name,
        response_metadata=reply.response_metadata,
        usage_metadata=reply.usage_metadata,
    )
