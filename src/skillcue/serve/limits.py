"""Bounds on what a server takes on, and the end of a request whose client has gone."""

import asyncio
import json
import os
import re
from dataclasses import dataclass

import msgspec
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from skillcue.serve.guard import route_path
from skillcue.serve.responses import Refusal
from skillcue.support.files import MEGABYTE
from skillcue.support.text import decode, well_formed

RETRY_SOON = {"retry-after": "1"}
_BODY_SECONDS = 60
_ESCAPED_SURROGATE = re.compile(rb"\\ud[89a-f]", re.IGNORECASE)


@dataclass(frozen=True)
class Limits:
    """The bounds of one server process."""

    requests: int = 256
    """Worked on at once."""
    queue: int = 256
    """Waiting behind those. Any more get 429."""
    body_mb: int = 4
    """A larger body gets 413."""
    sandboxes: int = 4 * (os.cpu_count() or 1)
    """Commands running at once. The others wait."""
    drain_seconds: int = 30
    """How long a shutdown waits for the requests under way."""


class Admission:
    """Plain ASGI. It reads the whole body first, so that the only thing left to hear from the client is a hang-up."""

    def __init__(self, app: ASGIApp, limits: Limits) -> None:
        self._app, self._limits = app, limits
        self._admitted, self._slots = 0, asyncio.Semaphore(limits.requests)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # Callers without a token reach only pages that read no body, and must not be able to take users' places.
        if scope["type"] != "http" or scope["user"] is None or route_path(scope) == "/health":
            return await self._app(scope, receive, send)
        if self._admitted >= self._limits.requests + self._limits.queue:
            message = "The server has as many requests as it can hold. Try again in a moment."
            return await Refusal(429, "overloaded", message, RETRY_SOON)(scope, receive, send)
        self._admitted += 1
        try:
            body = await self._read(scope, receive)
            if isinstance(body, bytes):
                await self._serve(scope, body, receive, send)
            elif body:
                await body(scope, receive, send)
        finally:
            self._admitted -= 1

    async def _read(self, scope: Scope, receive: Receive) -> bytes | Refusal | None:
        """The body, or why it is refused, or None if the client hung up."""
        limit, body, more = self._limits.body_mb * MEGABYTE, bytearray(), True
        announced = int(Headers(scope=scope).get("content-length", 0))
        try:
            async with asyncio.timeout(_BODY_SECONDS):
                while more and max(announced, len(body)) <= limit:
                    message = await receive()
                    if message["type"] == "http.disconnect":
                        return None
                    body += message.get("body", b"")
                    more = message.get("more_body", False)
        except TimeoutError:
            return Refusal(408, "too_slow", f"The body did not arrive within {_BODY_SECONDS} seconds. Send it again.")
        if max(announced, len(body)) > limit:
            advice = "Send less, or start the server with a higher --max-body-mb."
            return Refusal(413, "too_large", f"The body is past the limit of {self._limits.body_mb} MB. {advice}")
        return _as_json(scope, bytes(body)) if body else b""

    async def _serve(self, scope: Scope, body: bytes, receive: Receive, send: Send) -> None:
        unread, started, answered = [body], False, False

        async def replay() -> Message:
            return {"type": "http.request", "body": unread.pop()} if unread else await asyncio.shield(hang_up)

        async def answer(message: Message) -> None:
            nonlocal started, answered
            started = True
            answered = message["type"] == "http.response.body" and not message.get("more_body")
            await send(message)

        async def work() -> None:
            async with self._slots:
                await self._app(scope, replay, answer)

        working, hang_up = asyncio.create_task(work()), asyncio.ensure_future(receive())
        hang_up.add_done_callback(lambda _: answered or working.cancel())
        try:
            await working
        except asyncio.CancelledError:
            if hang_up.done() and not hang_up.cancelled():
                return
            if started:
                raise
            message = "The server is shutting down, and this request was not finished. Send it again."
            await Refusal(503, "shutting_down", message)(scope, receive, send)
        finally:
            hang_up.cancel()


def _as_json(scope: Scope, body: bytes) -> bytes | Refusal:
    """Every body is JSON, whatever `curl -d` calls it and in whichever encoding a shell sent it.

    The guard has refused other sites' forms, which is all that a strict Content-Type would be for.
    """
    try:
        body = body if body.isascii() and b"\0" not in body else decode(body).encode()
        if _ESCAPED_SURROGATE.search(body):  # JavaScript leaves half a pair where it cuts text inside an emoji.
            body = well_formed(json.dumps(json.loads(body), ensure_ascii=False)).encode()
        msgspec.json.decode(body)
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        return Refusal(400, "bad_request", f"The body is not JSON: {error}.")
    MutableHeaders(scope=scope)["content-type"] = "application/json"
    return body
