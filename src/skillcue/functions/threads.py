"""The threads that calls run on. All are daemons, so a function that hangs past its timeout cannot hold up an exit."""

import asyncio
import contextlib
import contextvars
import functools
import os
import queue
import threading
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")
_MOST_IDLE = 32
_idle: list["queue.SimpleQueue[Callable[[], Callable[[], object]]]"] = []


async def in_thread(work: Callable[[], T]) -> T:
    """Run blocking work. There is always a thread for it: a bounded pool would fill up with calls that hang."""
    loop, context = asyncio.get_running_loop(), contextvars.copy_context()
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
        if wanted := len(_idle) < _MOST_IDLE:
            _idle.append(jobs)  # Before the report, so that the caller's next call finds this thread free.
        with contextlib.suppress(RuntimeError):  # The loop has closed since the call timed out.
            report()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)
