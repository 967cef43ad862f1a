"""Reads an OpenAI client's messages as turns, and makes a conversation's state of them."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

import msgspec

from skillcue.agent import Conversation, PendingCall
from skillcue.errors import UsageError
from skillcue.serve.openai_shapes import Message
from skillcue.store import new_id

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
class Answer:
    """What the assistant said at one time, and the calls that it made."""

    text: str = ""
    calls: list[ClientCall] = field(default_factory=list)


@dataclass
class ClientTurn:
    request: str = ""
    answers: list[Answer] = field(default_factory=list)

    def open_answer(self) -> Answer:
        """The answer that more of the assistant's words belong to. Calls end an answer."""
        if not self.answers or self.answers[-1].calls:
            self.answers.append(Answer())
        return self.answers[-1]


def read_turns(messages: Sequence[Message]) -> list[ClientTurn]:
    """The last turn is the one to take: it has no answer yet, or ends with calls that all have their results."""
    said = [message for message in messages if not message.is_instruction]
    if not said or said[-1].role == "assistant":
        raise UsageError("The messages must end with the user's, or with the results of tool calls.")
    if said[-1].role == "user" and (other := next(iter(said[-1].other_parts), None)):
        raise UsageError(f"Only text can be sent here, not `{other}`. Attach files with POST /chat.")
    turns = [ClientTurn()]  # Some clients open with the assistant's greeting.
    for message in said:
        if message.role == "user":
            if turns[-1].answers:
                turns.append(ClientTurn())
            turns[-1].request = _joined(turns[-1].request, message.text)
        elif message.role == "assistant":
            answer = turns[-1].open_answer()
            answer.text = _joined(answer.text, message.text)
            answer.calls = [ClientCall(id, name, _arguments_of(text)) for id, name, text in message.calls]
        else:
            _call_answered_by(message, turns).result = message.text
    if lacking := [call.client_id or call.name for call in last_calls(turns) if call.result is None]:
        raise UsageError(f"Give a result for each call of the last reply. These have none: {', '.join(lacking)}")
    return turns


def last_calls(turns: Sequence[ClientTurn]) -> list[ClientCall]:
    """The calls whose results the messages end with. There are none if they end with a request."""
    return turns[-1].answers[-1].calls if turns[-1].answers else []


def state_from(turns: Sequence[ClientTurn], empty: Conversation, *, with_tools: bool) -> dict[str, Any]:
    """The state of a conversation with this history, in which `last_calls` are pending.

    A model that cannot call tools gets the results as text.
    """
    pending = last_calls(turns)
    history = turns if pending else turns[:-1]
    empty.add_history([(turn.request or _NOTHING, _as_text(turn)) for turn in history])
    state = empty.state()
    if with_tools and history:
        from skillcue.agent import Exchange, write_exchanges

        exchanges = [Exchange(number, _as_messages(turn)) for number, turn in enumerate(history, 1)]
        if pending:
            exchanges[-1].messages.pop()  # Resuming gives the results.
        state["turns"] = write_exchanges(exchanges)
    return state | {"pending": [asdict(PendingCall(call.id, call.name, call.arguments)) for call in pending]}


def _call_answered_by(message: Message, turns: list[ClientTurn]) -> ClientCall:
    """By its id, or without one by its place. A client that trims its history may have dropped the call."""
    id = message.tool_call_id
    for answer in (answer for turn in reversed(turns) for answer in reversed(turn.answers)):
        fitting = [call for call in answer.calls if id and call.client_id == id]
        if fitting:  # A result that is given twice replaces the first.
            return next((call for call in fitting if call.result is None), fitting[-1])
    if not id and (unanswered := [call for call in last_calls(turns) if call.result is None]):
        return unanswered[0]
    call = ClientCall(id, message.name or "tool", {})
    (last_calls(turns) or turns[-1].open_answer().calls).append(call)
    return call


def _arguments_of(text: str) -> dict[str, Any]:
    """Providers take only an object, while a custom tool's input is any text."""
    try:
        return msgspec.json.decode(text or "{}", type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError):
        return {"input": text}


def _as_text(turn: ClientTurn) -> str:
    lines = []
    for answer in turn.answers:
        lines += [answer.text, *(f"{call.name} gave: {call.result}" for call in answer.calls if call.result)]
    return _joined(*lines) or _NOTHING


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


def _joined(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))
