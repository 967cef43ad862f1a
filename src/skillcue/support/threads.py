"""Bridges between blocking and async code. All threads are daemons, so a call that hangs cannot hold up an exit."""

import asyncio
import contextlib
import contextvars
import functools
import os
import queue
import threading
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterator
from typing import Any, TypeVar

from skillcue.errors import UsageError

T = TypeVar("T")
_THREAD = "skillcue-sync"
_starting = threading.Lock()
_MAX_IDLE = 32
_idle: list["queue.SimpleQueue[Callable[[], Callable[[], object]]]"] = []


@functools.cache
def _loop(process: int) -> asyncio.AbstractEventLoop:
    """One lasting loop for each process, so that a model's connections stay open from one call to the next."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name=_THREAD, daemon=True).start()
    return loop


def run_sync(work: Coroutine[Any, Any, T]) -> T:
    """Wait for a coroutine, from any thread and even inside a running event loop. Ctrl-C cancels it."""
    if threading.current_thread().name == _THREAD:
        work.close()
        raise UsageError("An async skill cannot call the blocking `run` or `call`. Await `arun` or `acall` instead.")
    with _starting:
        loop = _loop(os.getpid())
    future = asyncio.run_coroutine_threadsafe(work, loop)
    try:
        return future.result()
    finally:
        future.cancel()


def iterate_sync(items: AsyncGenerator[T, None]) -> Iterator[T]:
    """Iterate an async generator, and close it when the caller stops early."""

    async def advance() -> list[T]:
        async for item in items:
            return [item]
        return []

    try:
        while step := run_sync(advance()):
            yield step[0]
    except GeneratorExit:
        run_sync(items.aclose())
        raise


async def in_thread(work: Callable[[], T]) -> T:
    """Run blocking work. There is always a thread for it: a bounded pool would fill up with calls that hang."""
    loop = asyncio.get_running_loop()
    context = contextvars.copy_context()
    ended: asyncio.Future[tuple[Any, BaseException | None]] = loop.create_future()

    def settle(outcome: tuple[Any, BaseException | None]) -> None:
        if not ended.done():
            ended.set_result(outcome)

    def job() -> Callable[[], object]:
        try:
            return functools.partial(loop.call_soon_threadsafe, settle, (context.run(work), None))
        except BaseException as error:
            return functools.partial(loop.call_soon_threadsafe, settle, (None, error))

    try:
        jobs = _idle.pop()
    except IndexError:
        jobs = queue.SimpleQueue()
        threading.Thread(target=_serve, args=(jobs,), name="skillcue-call", daemon=True).start()
    jobs.put(job)
    value, error = await ended
    if error:
        raise error
    result: T = value
    return result


def _serve(jobs: "queue.SimpleQueue[Callable[[], Callable[[], object]]]") -> None:
    wanted = True
    while wanted:
        report = jobs.get()()
        if wanted := len(_idle) < _MAX_IDLE:
            _idle.append(jobs)  # Before the report, so that the caller's next call finds this thread free.
        with contextlib.suppress(RuntimeError):  # The loop has closed since the call timed out.
            report()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)
