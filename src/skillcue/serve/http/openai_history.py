"""Reads an OpenAI client's messages as turns, and makes a conversation's state of them."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

import msgspec

from skillcue.agent import Agent, PendingCall
from skillcue.errors import UsageError
from skillcue.serve.http.openai_schemas import OpenAIMessage
from skillcue.store import new_id
from skillcue.toolkit import Prefix

if TYPE_CHECKING:
    from pydantic_ai import ModelMessage

_NOTHING = "(nothing)"  # Providers refuse an empty message.
_NO_RESULT = "The client gave no result."


@dataclass
class ClientCall:
    client_id: str | None
    name: str
    arguments: dict[str, Any]
    result: str | None = None
    id: str = field(default_factory=lambda: f"call_{new_id()}")
    """For the model, since clients' ids may repeat, or have a form that its provider refuses."""


@dataclass
class ClientAnswer:
    """What the assistant dialogue at one time, and the calls that it made."""

    text: str = ""
    calls: list[ClientCall] = field(default_factory=list)


@dataclass
class ClientTurn:
    request: str = ""
    answers: list[ClientAnswer] = field(default_factory=list)

    def open_answer(self) -> ClientAnswer:
        """The answer that more of the assistant's words belong to. Calls end an answer."""
        if not self.answers or self.answers[-1].calls:
            self.answers.append(ClientAnswer())
        return self.answers[-1]


def parse_turns(messages: Sequence[OpenAIMessage]) -> list[ClientTurn]:
    """The last turn is the one to take: it has no answer yet, or ends with calls that all have their results."""
    dialogue = [message for message in messages if not message.is_instruction]
    if not dialogue or dialogue[-1].role == "assistant":
        raise UsageError("The messages must end with the user's, or with the results of tool calls.")
    if dialogue[-1].role == "user" and dialogue[-1].other_parts:
        raise UsageError(
            f"Only text can be sent here, not `{dialogue[-1].other_parts[0]}`. Attach files with POST /chat."
        )
    turns = [ClientTurn()]  # Some clients open with the assistant's greeting.
    for message in dialogue:
        if message.role == "user":
            if turns[-1].answers:
                turns.append(ClientTurn())
            turns[-1].request = join_paragraphs(turns[-1].request, message.text)
        elif message.role == "assistant":
            answer = turns[-1].open_answer()
            answer.text = join_paragraphs(answer.text, message.text)
            answer.calls = [ClientCall(id, name, _parse_arguments(text)) for id, name, text in message.calls]
        else:
            _find_call(message, turns).result = message.text
    if missing := [call.client_id or call.name for call in last_calls(turns) if call.result is None]:
        raise UsageError(f"Give a result for each call of the last reply. These have none: {', '.join(missing)}")
    return turns


def last_calls(turns: Sequence[ClientTurn]) -> list[ClientCall]:
    """The calls whose results the messages end with. There are none if they end with a request."""
    return turns[-1].answers[-1].calls if turns[-1].answers else []


def build_state(turns: Sequence[ClientTurn], agent: Agent, prefix: Prefix) -> dict[str, Any] | None:
    """The state of a conversation with this history, in which `last_calls` are pending. None if it has no history."""
    if not turns[0].answers:
        return None
    pending = last_calls(turns)
    history = turns if pending else turns[:-1]  # Otherwise the last turn is the new request.
    conversation = agent.conversation(prefix=prefix)
    conversation.add_history([(turn.request or _NOTHING, _as_text(turn)) for turn in history])
    state = conversation.state()
    state["pending"] = [asdict(PendingCall(call.id, call.name, call.arguments)) for call in pending]
    # `add_history` gives the calls' results as text, which is all that a model without tools can take.
    if agent.model is not None and not agent.guided:
        from skillcue.agent import Exchange, write_exchanges

        exchanges = [Exchange(number, _as_messages(turn)) for number, turn in enumerate(history, 1)]
        if pending:
            exchanges[-1].messages.pop()  # The pending calls' results are sent when the conversation resumes.
        state["turns"] = write_exchanges(exchanges)
    return state


def _find_call(message: OpenAIMessage, turns: list[ClientTurn]) -> ClientCall:
    """The call that a result is for: by its id, or else by its place. The client may have trimmed the call away."""
    id = message.tool_call_id
    if id:
        for answer in reversed([answer for turn in turns for answer in turn.answers]):
            if matching := [call for call in answer.calls if call.client_id == id]:
                unanswered = [call for call in matching if call.result is None]
                return unanswered[0] if unanswered else matching[-1]  # A result that is sent twice replaces the first.
    elif unanswered := [call for call in last_calls(turns) if call.result is None]:
        return unanswered[0]
    dropped = ClientCall(id, message.name or "tool", {})
    answer = turns[-1].answers[-1] if last_calls(turns) else turns[-1].open_answer()
    answer.calls.append(dropped)
    return dropped


def _parse_arguments(text: str) -> dict[str, Any]:
    """Providers take only an object, while a custom tool's input is any text."""
    try:
        return msgspec.json.decode(text or "{}", type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError):
        return {"input": text}


def _as_text(turn: ClientTurn) -> str:
    lines = []
    for answer in turn.answers:
        lines += [answer.text, *(f"{call.name} gave: {call.result}" for call in answer.calls if call.result)]
    return join_paragraphs(*lines) or _NOTHING


def _as_messages(turn: ClientTurn) -> list["ModelMessage"]:
    from pydantic_ai import ModelRequest, ModelResponse, TextPart, ToolCallPart, ToolReturnPart

    messages: list[ModelMessage] = [ModelRequest.user_text_prompt(turn.request or _NOTHING)]
    for answer in turn.answers:
        words = [TextPart(answer.text or _NOTHING)] if answer.text or not answer.calls else []
        calls = [ToolCallPart(call.name, call.arguments, call.id) for call in answer.calls]
        messages.append(ModelResponse([*words, *calls]))
        results = [
            ToolReturnPart(call.name, _NO_RESULT if call.result is None else call.result, call.id)
            for call in answer.calls
        ]
        if results:
            messages.append(ModelRequest(results))
    return messages


def join_paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))
