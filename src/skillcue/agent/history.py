"""A conversation's messages, turn by turn: their stored form, and keeping them within the model's context."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any

from pydantic_ai import (
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelResponse,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    ToolReturnPart,
)

from skillcue.agent.loop import ModelLoop
from skillcue.agent.models.truncation import context_window
from skillcue.settings import Settings
from skillcue.support.text import compact_json, estimate_tokens, fitting_length, shorten
from skillcue.toolkit import CompactStep

_VERBATIM_SHARE = 0.25  # Of `context_tokens`: the latest turns stay word for word up to this.
_WINDOW_SHARE = 0.7  # Of a small model's context: the rest is for the next turn.
_TOOL_RESULT_TOKENS = 300
_MAX_MESSAGES = 100
_TURNS_LEFT_UNPACKED = 5
_SHORT_MESSAGE_TOKENS = 400
_PACKED = "[Earlier turns of this conversation, word for word, as JSON]"
_SUMMARISE = (
    "Summarise this conversation for the assistant that will carry it on. Keep the user's goals, decisions, names, "
    "figures and file paths, and what is still to be done. Leave out skills' instructions. Write in its language."
)


@dataclass(frozen=True)
class Exchange:
    """The messages of one turn, which `number` counts as the toolkit does."""

    number: int
    messages: list[ModelMessage]
    packed: bool = False
    """It is the record of many turns, of which `number` is the last."""


def plain_exchange(number: int, request: str, answer: str) -> Exchange:
    return Exchange(number, [ModelRequest.user_text_prompt(request), ModelResponse([TextPart(answer)])])


def write_exchanges(exchanges: list[Exchange]) -> list[dict[str, Any]]:
    dump = ModelMessagesTypeAdapter.dump_python
    return [{**vars(exchange), "messages": dump(exchange.messages, mode="json")} for exchange in exchanges]


def read_exchanges(stored: list[dict[str, Any]]) -> list[Exchange]:
    read = ModelMessagesTypeAdapter.validate_python
    return [Exchange(**{**turn, "messages": read(turn["messages"])}) for turn in stored]


async def compact(exchanges: list[Exchange], loop: ModelLoop) -> list[Exchange]:
    """The exchanges as they are if they fit. Otherwise a summary, which names the skills to load again, and the
    latest. The system prompt is untouched, so the index stays."""
    toolkit = loop.toolkit
    sizes = [_tokens(exchange) for exchange in exchanges]
    window = context_window(loop.model, exchanges[-1].messages if exchanges else []) or math.inf
    limit = min(toolkit.catalog.settings.context_tokens, window * _WINDOW_SHARE)
    if sum(sizes) <= limit:
        return _pack(exchanges, sizes)
    cut = next(at for at in range(1, len(sizes) + 1) if sum(sizes[at:]) <= limit * _VERBATIM_SHARE)
    lines = (_line(message, part) for old in exchanges[:cut] for message in old.messages for part in message.parts)
    # A user who sets a low `context_tokens` to save money has a model that can read more at once.
    room = int(min(window * _WINDOW_SHARE, max(limit, Settings.context_tokens)))
    summary = await _summarise("\n\n".join(lines), loop, room)
    lost = toolkit.forget_before(exchanges[cut - 1].number + 1)
    text = f"[A summary of the conversation so far]\n{summary}"
    if lost:
        text += f"\n\nThese skills are no longer in context. Call load_skill again before using one: {', '.join(lost)}"
    toolkit.record(CompactStep(turns=cut, summarised_tokens=sum(sizes[:cut]), unloaded=lost))
    return [plain_exchange(exchanges[cut - 1].number, text, "Understood."), *exchanges[cut:]]


async def _summarise(transcript: str, loop: ModelLoop, room: int) -> str:
    """A transcript that is past the model's context is read in parts, each after the summary of those before it."""
    summary = ""
    while transcript:
        length = fitting_length(transcript, max(room - estimate_tokens(summary), room // 2, 1)) or 1
        earlier = summary and f"Summary of the earlier turns: {summary}\n\n"
        summary = await loop.ask(earlier + transcript[:length], _SUMMARISE)
        transcript = transcript[length:]
    return summary


def _pack(exchanges: list[Exchange], sizes: list[int]) -> list[Exchange]:
    """The exchanges, with a long run of short messages joined into one. Nothing is left out.

    Providers' clients spend time on every message of every request, however short it is. Packing costs one miss of the
    prompt cache, so long messages are left alone: they reach the context's limit before they are many.
    """
    start = max((at + 1 for at, exchange in enumerate(exchanges) if exchange.packed), default=0)
    old = exchanges[start:-_TURNS_LEFT_UNPACKED]
    recent = exchanges[-_TURNS_LEFT_UNPACKED:]
    messages = [message for exchange in old for message in exchange.messages]
    if len(messages) < _MAX_MESSAGES or sum(sizes[start:]) > len(messages) * _SHORT_MESSAGE_TOKENS:
        return exchanges
    parts = [(message, part) for message in messages for part in message.parts if not isinstance(part, ThinkingPart)]
    record = compact_json([{_speaker(message, part): _text_of(part)} for message, part in parts])
    packed = plain_exchange(old[-1].number, f"{_PACKED}\n{record}", "Understood.")
    return [*exchanges[:start], dataclasses.replace(packed, packed=True), *recent]


def _tokens(exchange: Exchange) -> int:
    return sum(estimate_tokens(_text_of(part)) for message in exchange.messages for part in message.parts)


def _text_of(part: object) -> str:
    if isinstance(part, ToolCallPart):
        return f"{part.tool_name}({part.args_as_json_str()})"
    return str(getattr(part, "content", ""))


def _speaker(message: ModelMessage, part: object) -> str:
    if isinstance(part, ToolReturnPart):
        return "Tool"
    return "User" if message.kind == "request" else "Assistant"


def _line(message: ModelMessage, part: object) -> str:
    text = _text_of(part)
    if isinstance(part, ToolReturnPart | ToolCallPart):
        text = shorten(text, _TOOL_RESULT_TOKENS)
    return f"{_speaker(message, part)}: {text}"
