"""Takes turns for a server: one at a time in each conversation, and stored before anyone is told of them.

Each turn gets an OpenTelemetry span, which carries names and counts, never users' text.
"""

import asyncio
import contextlib
import functools
import os
import queue
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from importlib.util import find_spec
from typing import Any

from fastapi.telemetry import TelemetryConfig
from opentelemetry import trace as otel

from skillcue import __version__
from skillcue.agent import Conversation, Event, Reply
from skillcue.errors import missing_extra
from skillcue.serve.http.responses import OverloadedError
from skillcue.store import POOL_SIZE, BusyError, Database, Lease, Store, new_id
from skillcue.toolkit import RouteStep, Trace

OnEvent = Callable[[Event], Awaitable[None]]

_MAX_QUEUED = 16
_MAX_WAIT_SECONDS = 120.0
_MIN_PAUSE_SECONDS = 0.02
_MAX_PAUSE_SECONDS = 0.5
_COLLECTOR_VARIABLES = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
_tracer = otel.get_tracer("skillcue", __version__)


class TurnRunner:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._writer = StoreWriter(store.database)
        self._locks: dict[tuple[str, str], asyncio.Lock] = {}
        self._queued = Counter[tuple[str, str]]()
        self._checking = asyncio.Lock()

    @contextlib.asynccontextmanager
    async def lease(self, id: str | None, user: str) -> AsyncIterator[Lease]:
        """Wait for a conversation: in order of arrival within this process, and then for any other that has it.

        A new one is leased too, so that the store knows its workspace before any file is in it.
        """
        lease = Lease(id or new_id(), user)
        key = (user, lease.id)
        if self._queued[key] >= _MAX_QUEUED:
            raise OverloadedError(f"{_MAX_QUEUED} turns are waiting in the conversation {id}. Send this after them.")
        self._queued[key] += 1
        try:
            async with self._locks.setdefault(key, asyncio.Lock()):
                try:
                    await self._take(lease)
                    yield lease
                finally:
                    if lease.active:
                        await self._writer.write(self._store.release, lease)
        finally:
            self._queued[key] -= 1
            if not self._queued[key]:
                del self._queued[key], self._locks[key]

    async def answer(
        self, conversation: Conversation, request: str | dict[str, Any], lease: Lease, on_event: OnEvent | None = None
    ) -> Reply:
        """Answer a request, or go on with the results of pending calls. Of a failure, only the trace is stored."""
        earlier = conversation.trace
        with _tracer.start_as_current_span("skillcue.turn", record_exception=False) as span:
            try:
                reply = await _reply_to(conversation, request, on_event)
            except BaseException:
                if (trace := conversation.trace) and trace is not earlier:
                    _describe_turn(span, trace)
                    await self._writer.write(self._store.save_trace, trace, lease=lease)
                raise
            _describe_turn(span, reply.trace)
            return reply

    async def save(self, lease: Lease, state: dict[str, Any], reply: Reply) -> None:
        """Store the turn, and let the next one have the conversation."""
        await self._writer.write(self._store.save_turn, lease, state, reply.trace, reply.response, release=True)

    async def save_trace(self, reply: Reply, user: str) -> None:
        await self._writer.write(self._store.save_trace, reply.trace, reply.response, user=user)

    async def check(self) -> None:
        """Raise if a turn could not be stored. Anyone may ask, so only one check at a time competes with the turns."""
        async with self._checking:
            await asyncio.to_thread(self._store.check)

    def close(self) -> None:
        self._writer.close()

    async def _take(self, lease: Lease) -> None:
        pause = _MIN_PAUSE_SECONDS
        deadline = time.monotonic() + _MAX_WAIT_SECONDS
        while True:
            try:
                return await self._writer.write(self._store.take, lease)
            except BusyError:
                if time.monotonic() > deadline:
                    raise
            await asyncio.sleep(pause)
            pause = min(2 * pause, _MAX_PAUSE_SECONDS)


class StoreWriter:
    """Runs the store's writes off the event loop.

    SQLite has one writer and waits for the disk at each commit, so the writes that queue up share a commit. Postgres
    takes them side by side, since there two replicas' transactions over many rows could deadlock.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self._threads = ThreadPoolExecutor(1 if database.is_sqlite else POOL_SIZE, "skillcue-store")
        self._waiting = queue.SimpleQueue[tuple[Callable[[], None], Future[None]]]()

    async def write(self, method: Callable[..., None], *arguments: Any, **options: Any) -> None:
        """Return once it is committed. A caller who is cancelled waits too, since it must release what was taken."""
        call = functools.partial(method, *arguments, **options)
        if self._database.is_sqlite:
            done = Future[None]()
            self._waiting.put((call, done))
            self._threads.submit(self._commit_together)
        else:
            done = self._threads.submit(call)
        await wait_to_end(asyncio.wrap_future(done))

    def close(self) -> None:
        self._threads.shutdown()

    def _commit_together(self) -> None:
        taken = [self._waiting.get() for _ in range(self._waiting.qsize())]
        batch = {done: call for call, done in taken if done.set_running_or_notify_cancel()}
        if not batch:
            return
        failures: dict[Future[None], Exception] = {}
        try:
            with self._database.transaction():
                for done, call in batch.items():
                    try:
                        call()
                    except BusyError as error:  # It is raised before anything is written.
                        failures[done] = error
        except Exception as error:
            failures = dict.fromkeys(batch, error)
        for done in batch:
            if done in failures:
                done.set_exception(failures[done])
            else:
                done.set_result(None)


async def wait_to_end(work: asyncio.Future[None]) -> None:
    """Wait for work that cannot be stopped. A cancellation is raised only once it has ended."""
    try:
        await asyncio.shield(work)
    except asyncio.CancelledError:
        await asyncio.gather(work, return_exceptions=True)
        raise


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


def set_up_telemetry() -> TelemetryConfig:
    """Spans go to the program's own tracer provider, else to the collector in the environment, else nowhere."""
    own_provider = not isinstance(otel.get_tracer_provider(), otel.ProxyTracerProvider)
    export = not own_provider and any(map(os.environ.get, _COLLECTOR_VARIABLES))
    if export:
        if not (find_spec("opentelemetry.sdk") and find_spec("opentelemetry.exporter")):
            raise missing_extra("Sending spans to a collector", "otel")
        os.environ.setdefault("OTEL_SERVICE_NAME", "skillcue")
    traced = own_provider or export
    if traced:
        from pydantic_ai import Agent, InstrumentationSettings

        Agent.instrument_all(InstrumentationSettings(include_content=False))
    return {"auto_configure": export, "tracing": traced, "operation_spans": False, "metrics": False, "logs": False}


def _describe_turn(span: otel.Span, trace: Trace) -> None:
    if not span.is_recording():
        return
    attributes: dict[str, Any] = {
        "trace_id": trace.id,
        "stop": trace.stop,
        "used": trace.used(),
        "unused": trace.unused,
    }
    attributes |= {f"tokens.{tier}": tokens for tier, tokens in trace.tokens.items()}
    for step in trace.steps_of(RouteStep):
        attributes |= {"route.selected": step.route.selected, "route.seconds": step.seconds}
    span.set_attributes({f"skillcue.{name}": value for name, value in attributes.items()})
