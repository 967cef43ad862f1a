"""Takes turns for a server: one at a time in each conversation, and stored before anyone is told of them."""

import asyncio
import contextlib
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from skillcue.agent import Conversation, Event, Reply
from skillcue.serve.failures import OverloadedError
from skillcue.serve.telemetry import describe_turn, turn_span
from skillcue.serve.writer import Writer
from skillcue.store import BusyError, Lease, Store, new_id

OnEvent = Callable[[Event], Awaitable[None]]

_MOST_IN_LINE = 16
_LONGEST_WAIT = 120.0
_FIRST_PAUSE, _LONGEST_PAUSE = 0.02, 0.5


class Turns:
    def __init__(self, store: Store) -> None:
        self._store, self._writer = store, Writer(store.database)
        self._locks: dict[tuple[str, str], asyncio.Lock] = {}
        self._in_line = Counter[tuple[str, str]]()
        self._checking = asyncio.Lock()

    @contextlib.asynccontextmanager
    async def leasing(self, id: str | None, user: str) -> AsyncIterator[Lease]:
        """Wait for a conversation: in order of arrival within this process, and then for any other that has it.

        A new one is held too, so that the store knows its workspace before any file is in it.
        """
        lease = Lease(id or new_id(), user)
        key = (user, lease.id)
        if self._in_line[key] >= _MOST_IN_LINE:
            raise OverloadedError(f"{_MOST_IN_LINE} turns are waiting in the conversation {id}. Send this after them.")
        self._in_line[key] += 1
        try:
            async with self._locks.setdefault(key, asyncio.Lock()):
                try:
                    await self._take(lease)
                    yield lease
                finally:
                    if lease.active:
                        await self._writer.write(self._store.release, lease)
        finally:
            self._in_line[key] -= 1
            if not self._in_line[key]:
                del self._in_line[key], self._locks[key]

    async def answer(
        self, conversation: Conversation, request: str | dict[str, Any], lease: Lease, on_event: OnEvent | None = None
    ) -> Reply:
        """Answer a request, or go on with the results of pending calls. Of a failure, only the trace is stored."""
        earlier = conversation.trace
        with turn_span() as span:
            try:
                reply = await _reply_to(conversation, request, on_event)
            except BaseException:
                if (trace := conversation.trace) and trace is not earlier:
                    describe_turn(span, trace)
                    await self._writer.write(self._store.save_trace, trace, lease=lease)
                raise
            describe_turn(span, reply.trace)
            return reply

    async def save(self, lease: Lease, state: dict[str, Any], reply: Reply) -> None:
        """Store the turn, and let the next one have the conversation."""
        await self._writer.write(self._store.save_turn, lease, state, reply.trace, reply.response, release=True)

    async def save_alone(self, reply: Reply, user: str) -> None:
        await self._writer.write(self._store.save_trace, reply.trace, reply.response, user=user)

    async def check(self) -> None:
        """Raise if a turn could not be stored. Anyone may ask, so only one check at a time competes with the turns."""
        async with self._checking:
            await asyncio.to_thread(self._store.check)

    def close(self) -> None:
        self._writer.close()

    async def _take(self, lease: Lease) -> None:
        pause, deadline = _FIRST_PAUSE, time.monotonic() + _LONGEST_WAIT
        while True:
            try:
                return await self._writer.write(self._store.take, lease)
            except BusyError:
                if time.monotonic() > deadline:
                    raise
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)


async def _reply_to(conversation: Conversation, request: str | dict[str, Any], on_event: OnEvent | None) -> Reply:
    if not isinstance(request, str):
        return await conversation.aresume(request)
    if on_event is None:
        return await conversation.arun(request)
    async with contextlib.aclosing(conversation.astream(request)) as events:
        async for event in events:
            if event.reply:
                return event.reply
            await on_event(event)
    raise AssertionError("a stream ends with its reply")
