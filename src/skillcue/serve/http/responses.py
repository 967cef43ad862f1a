"""The kinds of response: JSON, an error with the status for its exception, and a stream of server-sent events."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from skillcue.catalog import UnknownSkillError
from skillcue.errors import SkillcueError, SkillError, UsageError
from skillcue.serve.guard import error_response
from skillcue.serve.limits import RETRY_SOON
from skillcue.store import BusyError, NotStoredError
from skillcue.toolkit import Trace

_MAX_PROBLEMS = 5
_PING_SECONDS = 15  # Proxies drop a connection that stays silent through a long command.
_STREAM_HEADERS = [
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-store"),
    (b"x-accel-buffering", b"no"),
]


class OverloadedError(SkillcueError):
    """A queue is full."""


_STATUSES: tuple[tuple[type[SkillcueError], int, str], ...] = (
    (UnknownSkillError, 404, "unknown_skill"),
    (NotStoredError, 404, "not_found"),
    (UsageError, 400, "bad_request"),
    (BusyError, 409, "conversation_busy"),
    (SkillError, 409, "broken_skill"),
    (OverloadedError, 429, "overloaded"),
    (SkillcueError, 503, "unavailable"),
)


def encode_json(value: Any) -> bytes:
    """Dataclasses become objects."""
    try:
        return msgspec.json.encode(value, enc_hook=str)
    except UnicodeEncodeError:  # A lone surrogate, from a model or a file's name, can only be written as an escape.
        return json.dumps(msgspec.to_builtins(value, enc_hook=str)).encode()


class JsonResponse(JSONResponse):
    def render(self, content: Any) -> bytes:
        return encode_json(content)


def response_for(error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        problems = "; ".join(map(_describe_problem, error.errors()[:_MAX_PROBLEMS]))
        return error_response(422, "bad_request", f"{problems}. See /openapi.json.")
    if isinstance(error, HTTPException):
        kind = "not_found" if error.status_code == 404 else "bad_request"
        return error_response(error.status_code, kind, str(error.detail), error.headers)
    if not isinstance(error, SkillcueError):
        return error_response(500, "internal", "The server failed. Its log says where.")
    status, kind = next((status, kind) for known, status, kind in _STATUSES if isinstance(error, known))
    if status == 503 and isinstance(error.trace, Trace):
        # The model was retried already, and a client's own retry would run the turn's commands again.
        return error_response(502, "model_failed", str(error), {"x-should-retry": "false"}, trace_id=error.trace.id)
    return error_response(status, kind, str(error), RETRY_SOON if status == 429 else None)


def _describe_problem(problem: dict[str, Any]) -> str:
    path = problem["loc"][1:] or problem["loc"]  # The first part is "body" or "query".
    return f"`{'.'.join(map(str, path))}`: {problem['msg']}"


class EventStream(Response):
    """Runs `work`, which calls `emit`. The headers wait for the first event, so that an early failure has its proper
    status. A later one is the stream's last event, named `error`."""

    def __init__(self, work: Callable[["EventStream"], Awaitable[None]]) -> None:
        super().__init__()
        self._work = work
        self._started = False

    async def emit(self, data: Any, name: str = "") -> None:
        """Send a value as JSON, or bytes as they are."""
        head = f"event: {name}\n".encode() if name else b""
        await self._write(b"%sdata: %s\n\n" % (head, data if isinstance(data, bytes) else encode_json(data)))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._send = send
        pings = asyncio.create_task(self._ping())
        try:
            await self._work(self)
        except Exception as error:
            if not self._started:
                raise
            response = response_for(error)
            await self.emit(response.body, "error")
            if response.status_code == 500:
                raise
        finally:
            pings.cancel()
        await send({"type": "http.response.body", "body": b""})

    async def _write(self, chunk: bytes) -> None:
        if not self._started:
            self._started = True
            await self._send({"type": "http.response.start", "status": 200, "headers": _STREAM_HEADERS})
        await self._send({"type": "http.response.body", "body": chunk, "more_body": True})

    async def _ping(self) -> None:
        while True:
            await asyncio.sleep(_PING_SECONDS)
            await self._write(b": working\n\n")
