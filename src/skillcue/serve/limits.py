"""The limits on a server's requests, and the middleware that enforces them."""

import asyncio
import json
import os
import re
from dataclasses import dataclass

import msgspec
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from skillcue.serve.guard import error_response, route_path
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
    """Middleware that queues requests, limits their bodies, and cancels one whose client has hung up.

    It reads the whole body first, so that the only thing left to receive from the client is the hang-up.
    """

    def __init__(self, app: ASGIApp, limits: Limits) -> None:
        self._app = app
        self._limits = limits
        self._admitted = 0
        self._slots = asyncio.Semaphore(limits.requests)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # Callers without a token reach only pages that read no body, and must not be able to take users' places.
        if scope["type"] != "http" or scope["user"] is None or route_path(scope) == "/health":
            return await self._app(scope, receive, send)
        if self._admitted >= self._limits.requests + self._limits.queue:
            message = "The server has as many requests as it can take. Try again in a moment."
            return await error_response(429, "overloaded", message, RETRY_SOON)(scope, receive, send)
        self._admitted += 1
        try:
            body = await self._read_body(Request(scope, receive))
            if isinstance(body, Response):
                await body(scope, receive, send)
            else:
                await self._serve(scope, body, receive, send)
        except ClientDisconnect:
            pass
        finally:
            self._admitted -= 1

    async def _read_body(self, request: Request) -> bytes | Response:
        """The body, or the error response that refuses it."""
        limit = self._limits.body_mb * MEGABYTE
        if int(request.headers.get("content-length", 0)) > limit:
            return self._too_large()
        body = bytearray()
        try:
            async with asyncio.timeout(_BODY_SECONDS):
                async for chunk in request.stream():
                    body += chunk
                    if len(body) > limit:
                        return self._too_large()
        except TimeoutError:
            message = f"The body did not arrive within {_BODY_SECONDS} seconds. Send it again."
            return error_response(408, "too_slow", message)
        return _normalize_json(request.scope, bytes(body)) if body else b""

    def _too_large(self) -> Response:
        advice = "Send less, or start the server with a higher --max-body-mb."
        return error_response(413, "too_large", f"The body is past the limit of {self._limits.body_mb} MB. {advice}")

    async def _serve(self, scope: Scope, body: bytes, receive: Receive, send: Send) -> None:
        unread = [body]
        started = answered = False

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

        def cancel_unanswered(_: object) -> None:
            if not answered:
                working.cancel()

        working = asyncio.create_task(work())
        hang_up = asyncio.ensure_future(receive())
        hang_up.add_done_callback(cancel_unanswered)
        try:
            await working
        except asyncio.CancelledError:
            if hang_up.done() and not hang_up.cancelled():
                return
            if started:
                raise
            message = "The server is shutting down, and this request was not finished. Send it again."
            await error_response(503, "shutting_down", message)(scope, receive, send)
        finally:
            hang_up.cancel()


def _normalize_json(scope: Scope, body: bytes) -> bytes | Response:
    """Every body is JSON, whatever `curl -d` calls it and in whichever encoding a shell sent it.

    The guard has refused other sites' forms, which is all that a strict Content-Type would be for.
    """
    try:
        if not body.isascii() or b"\0" in body:
            body = decode(body).encode()
        if _ESCAPED_SURROGATE.search(body):  # JavaScript leaves half a pair where it cuts text inside an emoji.
            body = well_formed(json.dumps(json.loads(body), ensure_ascii=False)).encode()
        msgspec.json.decode(body)
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        return error_response(400, "bad_request", f"The body is not JSON: {error}.")
    MutableHeaders(scope=scope)["content-type"] = "application/json"
    return body
