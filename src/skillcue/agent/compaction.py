"""Keeps a long conversation within the model's context, by summarising its earlier turns."""

import math

from pydantic_ai import ModelMessage, ToolCallPart, ToolReturnPart

from skillcue.agent.history import Exchange, plain_exchange
from skillcue.agent.turn import Turn
from skillcue.support.text import estimate_tokens, shorten
from skillcue.toolkit import Step

_KEPT_SHARE = 0.25  # Of `context_tokens`: the latest turns stay word for word up to this.
_WINDOW_SHARE = 0.7  # Of a small model's context: the rest is for the next turn.
_TOOL_RESULT_TOKENS = 300
_SUMMARISE = (
    "Summarise this conversation for the assistant that will carry it on. Keep the user's goals, decisions, names, "
    "figures and file paths, and what is still to be done. Leave out skills' instructions. Write in its language."
)


async def compacted(exchanges: list[Exchange], turn: Turn) -> list[Exchange]:
    """The exchanges as they are if they fit. Otherwise a summary, which names the skills to load again, and the
    latest. The system prompt is untouched, so the index stays."""
    toolkit, sizes = turn.toolkit, [_tokens(exchange) for exchange in exchanges]
    window = turn.model.context_window or math.inf
    limit = min(toolkit.catalog.settings.context_tokens, window * _WINDOW_SHARE)
    if sum(sizes) <= limit:
        return exchanges
    cut = next(at for at in range(1, len(sizes) + 1) if sum(sizes[at:]) <= limit * _KEPT_SHARE)
    lines = (_line(message, part) for old in exchanges[:cut] for message in old.messages for part in message.parts)
    summary = await turn.ask("\n\n".join(filter(None, lines)), _SUMMARISE)
    lost = toolkit.memory.forget(before_turn=exchanges[cut - 1].number + 1)
    text = f"[A summary of the conversation so far]\n{summary}"
    if lost:
        text += f"\n\nThese skills are no longer in context. Call load_skill again before using one: {', '.join(lost)}"
    toolkit.record(Step("compact", detail={"turns": cut, "tokens": sum(sizes[:cut]), "unloaded": lost}))
    return [plain_exchange(exchanges[cut - 1].number, text, "Understood."), *exchanges[cut:]]


def _tokens(exchange: Exchange) -> int:
    return sum(estimate_tokens(_text_of(part)) for message in exchange.messages for part in message.parts)


def _text_of(part: object) -> str:
    if isinstance(part, ToolCallPart):
        return f"{part.tool_name}({part.args_as_json_str()})"
    return str(getattr(part, "content", ""))


def _line(message: ModelMessage, part: object) -> str:
    if isinstance(part, ToolReturnPart | ToolCallPart):
        return f"Tool: {shorten(_text_of(part), _TOOL_RESULT_TOKENS)}"
    return f"{'User' if message.kind == 'request' else 'Assistant'}: {_text_of(part)}"
