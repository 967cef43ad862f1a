"""Runs the store's writes off the event loop."""

import asyncio
import functools
import queue
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from skillcue.store import CONNECTIONS, BusyError, Database


async def finish(work: asyncio.Future[None]) -> None:
    """Wait for work that cannot be stopped. A cancellation is raised only once it has ended."""
    try:
        await asyncio.shield(work)
    except asyncio.CancelledError:
        await asyncio.gather(work, return_exceptions=True)
        raise


class Writer:
    """SQLite has one writer and waits for the disk at each commit, so the writes that queue up share a commit.

    Postgres takes them side by side. There, two replicas' transactions over many rows could deadlock.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self._threads = ThreadPoolExecutor(1 if database.is_sqlite else CONNECTIONS, "skillcue-store")
        self._waiting = queue.SimpleQueue[tuple[Callable[[], None], Future[None]]]()

    async def write(self, method: Callable[..., None], *arguments: Any, **options: Any) -> None:
        """Return once it is committed. A caller who is cancelled waits too, since it must release what was taken."""
        call = functools.partial(method, *arguments, **options)
        if self._database.is_sqlite:
            self._waiting.put((call, done := Future[None]()))
            self._threads.submit(self._commit_together)
        else:
            done = self._threads.submit(call)
        await finish(asyncio.wrap_future(done))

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
            done.set_exception(failures[done]) if done in failures else done.set_result(None)
