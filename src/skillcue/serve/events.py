"""A response of server-sent events."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from skillcue.serve.failures import refusal_for
from skillcue.serve.responses import encode

_PING_SECONDS = 15  # Proxies drop a connection that stays silent through a long command.
_HEADERS = [
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-store"),
    (b"x-accel-buffering", b"no"),
]


class EventStream(Response):
    """Runs `work`, which calls `emit`. The headers wait for the first event, so that an early failure has its proper
    status. A later one is the stream's last event, named `error`."""

    def __init__(self, work: Callable[["EventStream"], Awaitable[None]]) -> None:
        super().__init__()
        self._work, self._started = work, False

    async def emit(self, data: Any, name: str = "") -> None:
        """Send a value as JSON, or bytes as they are."""
        head = f"event: {name}\n".encode() if name else b""
        await self._write(b"%sdata: %s\n\n" % (head, data if isinstance(data, bytes) else encode(data)))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._send, pings = send, asyncio.create_task(self._ping())
        try:
            await self._work(self)
        except Exception as error:
            if not self._started:
                raise
            refusal = refusal_for(error)
            await self.emit(refusal.body, "error")
            if refusal.status_code == 500:
                raise
        finally:
            pings.cancel()
        await send({"type": "http.response.body", "body": b""})

    async def _write(self, chunk: bytes) -> None:
        if not self._started:
            self._started = True
            await self._send({"type": "http.response.start", "status": 200, "headers": _HEADERS})
        await self._send({"type": "http.response.body", "body": chunk, "more_body": True})

    async def _ping(self) -> None:
        while True:
            await asyncio.sleep(_PING_SECONDS)
            await self._write(b": working\n\n")
