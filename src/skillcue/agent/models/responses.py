"""What a model sends back: its limits and its repair."""

from collections.abc import AsyncGenerator, AsyncIterator, Iterable
from typing import Any

import httpx2
from pydantic_ai import (
    ModelMessage,
    ModelResponse,
    PartDeltaEvent,
    PartStartEvent,
    TextPart,
    TextPartDelta,
    ThinkingPart,
    ToolCallPart,
    exceptions,
)
from pydantic_ai.models import create_async_httpx2_client

from skillcue.adapters.shared import NO_ANSWER, ReplyRepair
from skillcue.support.text import well_formed

MAX_CHARACTERS = 1_000_000  # About twice what the largest output limits allow.
MAX_PIECES = 200_000  # A stream has about one for each token, and in Chinese a token is hardly more than a character.
MAX_CALLS = 256
MAX_BYTES = 128 * 2**20  # A stream wraps each token in some 300 bytes.
MAX_SECONDS = 3600


class ReplyTooLong(exceptions.AgentRunError):
    def __init__(self, limit: str) -> None:
        super().__init__(f"one reply went on past {limit}")


def check_size(characters: int, calls: int) -> None:
    if characters > MAX_CHARACTERS:
        raise ReplyTooLong(f"{MAX_CHARACTERS:,} characters")
    if calls > MAX_CALLS:
        raise ReplyTooLong(f"{MAX_CALLS} tool calls")


def limited_http_client() -> httpx2.AsyncClient:
    """pydantic-ai's usual client, which gives up after ten minutes of silence, with a limit on a body's size."""
    client = create_async_httpx2_client()
    client.event_hooks["response"].append(limit_body)
    return client


async def limit_body(response: Any) -> None:
    """A response hook for httpx and httpx2, which would otherwise read an endless body until memory ran out."""
    read = response.aiter_bytes

    async def read_within_limit(*arguments: Any, **options: Any) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in read(*arguments, **options):
            size += len(chunk)
            if size > MAX_BYTES:
                raise ReplyTooLong(f"{MAX_BYTES // 2**20} MB")
            yield chunk

    response.aiter_bytes = read_within_limit


async def streamed_text(events: Any) -> AsyncGenerator[str, None]:
    """The text of a stream of events, in pieces that are valid Unicode, until the stream ends or passes a limit."""
    characters = calls = pieces = 0
    half_pair = ""
    async for event in events:
        if not isinstance(event, PartStartEvent | PartDeltaEvent):
            continue
        piece = event.part if isinstance(event, PartStartEvent) else event.delta
        content = _content_of(piece)
        characters += len(content)
        calls += isinstance(piece, ToolCallPart)
        pieces += 1
        check_size(characters, calls)
        if pieces > MAX_PIECES:
            raise ReplyTooLong(f"{MAX_PIECES:,} streamed pieces")
        if isinstance(piece, TextPart | TextPartDelta):
            text = half_pair + content
            half_pair = text[-1:] if "\ud800" <= text[-1:] <= "\udbff" else ""  # Its other half may come next.
            if text := text.removesuffix(half_pair):
                yield well_formed(text)
    if half_pair:
        yield well_formed(half_pair)


def _content_of(piece: object) -> str:
    fields = ("content_delta", "args_delta", "content", "args")
    return str(next(filter(None, (getattr(piece, field, None) for field in fields)), ""))


def repair(response: ModelResponse, earlier: Iterable[ModelMessage]) -> list[str]:
    """Make a response fit to be stored and sent back, in place. Returns a warning for what changes its meaning."""
    check_size(sum(len(_content_of(part)) for part in response.parts), len(response.tool_calls))
    response.parts = [part for part in response.parts if not isinstance(part, TextPart) or part.content.strip()]
    fix = ReplyRepair(call.tool_call_id for old in earlier if isinstance(old, ModelResponse) for call in old.tool_calls)
    response.provider_details = fix.text(response.provider_details)
    for part in response.parts:
        if isinstance(part, TextPart | ThinkingPart):
            part.content = fix.text(part.content)
    for call in response.tool_calls:
        call.args = fix.arguments(call.args)
        call.tool_name = fix.tool_name(call.tool_name)
        call.tool_call_id = fix.call_id(call.tool_call_id)
    return fix.warnings


def keep_only_text(response: ModelResponse) -> str:
    """Reduce a last response to its text, and return that. Providers refuse no text, and a call with no result."""
    text = response.text or ""
    response.parts = [TextPart(text or NO_ANSWER)]
    response.state = "complete"
    return text
