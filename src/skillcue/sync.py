"""Lets plain code call the async implementation, from any thread and even inside a running event loop."""

import asyncio
import functools
import os
import threading
from collections.abc import AsyncGenerator, Coroutine, Iterator
from typing import Any, TypeVar

from skillcue.errors import UsageError

T = TypeVar("T")
_THREAD = "skillcue-sync"
_starting = threading.Lock()


@functools.cache
def _loop(process: int) -> asyncio.AbstractEventLoop:
    """One lasting loop for each process, so that a model's connections stay open from one call to the next."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name=_THREAD, daemon=True).start()
    return loop


def run_sync(work: Coroutine[Any, Any, T]) -> T:
    """Wait for a coroutine. Ctrl-C cancels it."""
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
