"""Sees one job through: feeds it, keeps its output, and ends it when it takes too much time, memory or disk."""

import contextlib
import os
import selectors
import shutil
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal

from skillcue.sandbox.job import Backend, Job, Started
from skillcue.sandbox.quota import Quota, temporary_bytes
from skillcue.support.files import MEGABYTE

if TYPE_CHECKING:
    import psutil

MOST_PROCESSES = 512
OUTPUT_BYTES = MEGABYTE
_TICK_SECONDS = 0.05
_WEIGHING_SECONDS = 0.25
_DYING_SECONDS = 5.0
_CHUNK = 1 << 16

Ending = Literal["exit", "timeout", "cancel", "memory", "processes", "disk"]
_slots: threading.Semaphore | None = None


@dataclass
class Capture:
    """The start and the end of a stream, within a limit."""

    limit: int
    head: bytearray = field(default_factory=bytearray)
    tail: bytearray = field(default_factory=bytearray)
    dropped: int = 0

    def add(self, data: bytes) -> None:
        room = self.limit // 2 - len(self.head)
        self.head += data[:room]
        self.tail += data[room:]
        if (excess := len(self.tail) - self.limit // 2) > 0:
            del self.tail[:excess]
            self.dropped += excess


@dataclass(frozen=True)
class Finished:
    exit_code: int
    stdout: Capture
    stderr: Capture
    ending: Ending
    refused_hosts: tuple[str, ...] = ()


def limit_concurrent_runs(most: int | None) -> None:
    """Bound the commands that run at once in this process. The others wait, and their time starts when they do."""
    global _slots
    _slots = threading.Semaphore(most) if most else None


def run_job(
    backend: Backend,
    job: Job,
    *,
    timeout: float,
    cancelled: threading.Event,
    stdin: bytes = b"",
    output_limit: int = OUTPUT_BYTES,
    quota: Quota | None = None,
) -> Finished:
    """Run the job to its end. None of its processes outlives this call."""
    stdout, stderr = Capture(output_limit), Capture(output_limit)
    with _slot(cancelled), contextlib.ExitStack() as stack:
        if cancelled.is_set():
            return Finished(130, stdout, stderr, "cancel")
        over_quota = quota.watch() if quota else lambda _: False
        job = replace(job, largest_file=quota.largest_file()) if quota else job
        pipes = stack.enter_context(selectors.PollSelector())
        stack.callback(_close_all, pipes)
        started = _start(backend, job, pipes, (memoryview(stdin), stdout, stderr))
        refused: list[str] = []
        try:
            if started.listener:
                from skillcue.sandbox.proxy import serving

                refused = stack.enter_context(serving(started.listener, job.hosts))
            ending = _watch(started, pipes, job, over_quota, time.monotonic() + timeout, cancelled)
        finally:
            started.stop()
            deadline = time.monotonic() + _DYING_SECONDS
            while _has_output(pipes) and time.monotonic() < deadline:
                _pump(pipes)
            exit_code = started.wait()
    codes: dict[Ending, int] = {"exit": exit_code, "timeout": 124, "cancel": 130}
    return Finished(codes.get(ending, 137), stdout, stderr, ending, tuple(dict.fromkeys(refused)))


@contextlib.contextmanager
def _slot(cancelled: threading.Event) -> Iterator[None]:
    slots, held = _slots, False
    while slots and not held and not cancelled.is_set():
        held = slots.acquire(timeout=_TICK_SECONDS)
    try:
        yield
    finally:
        if slots and held:
            slots.release()


def _start(
    backend: Backend, job: Job, pipes: selectors.BaseSelector, data: tuple[memoryview, Capture, Capture]
) -> Started:
    (their_in, our_in), (our_out, their_out), (our_err, their_err) = os.pipe(), os.pipe(), os.pipe()
    os.set_blocking(our_in, False)
    pipes.register(our_in, selectors.EVENT_WRITE, data[0])
    pipes.register(our_out, selectors.EVENT_READ, data[1])
    pipes.register(our_err, selectors.EVENT_READ, data[2])
    try:
        return backend(job, (their_in, their_out, their_err))
    finally:
        for descriptor in (their_in, their_out, their_err):
            os.close(descriptor)


def _watch(
    started: Started,
    pipes: selectors.BaseSelector,
    job: Job,
    over_quota: Callable[[int], bool],
    deadline: float,
    cancelled: threading.Event,
) -> Ending:
    weighed = measured = time.monotonic()
    temporary = 0
    while _has_output(pipes):
        if cancelled.is_set():
            return "cancel"
        if time.monotonic() >= deadline:
            return "timeout"
        if time.monotonic() - weighed > _WEIGHING_SECONDS:
            tree = _processes_of(started)
            if len(tree) > MOST_PROCESSES:
                return "processes"
            in_memory = _files_in_memory(started, tree)
            if _exceeds(tree, job.memory - in_memory):
                return "memory"
            temporary = in_memory + temporary_bytes(started.scratch, job.folder, [each.pid for each in tree])
            weighed = time.monotonic()
        if time.monotonic() - measured > _TICK_SECONDS:
            if over_quota(temporary):
                return "disk"
            measured = time.monotonic()
        _pump(pipes)
    return "exit"


def _close_all(pipes: selectors.BaseSelector) -> None:
    for key in pipes.get_map().values():
        os.close(key.fd)


def _has_output(pipes: selectors.BaseSelector) -> bool:
    return any(isinstance(key.data, Capture) for key in pipes.get_map().values())


def _pump(pipes: selectors.BaseSelector) -> None:
    for key, _ in pipes.select(_TICK_SECONDS):
        if isinstance(key.data, Capture):
            key.data.add(more := os.read(key.fd, _CHUNK))
        else:
            try:
                more = key.data[os.write(key.fd, key.data[:_CHUNK]) :]
            except BrokenPipeError:
                more = b""
            pipes.unregister(key.fd)
            pipes.register(key.fd, key.events, more)
        if not more:
            pipes.unregister(key.fd)
            os.close(key.fd)


def _processes_of(started: Started) -> list["psutil.Process"]:
    import psutil

    try:
        return psutil.Process(started.pid).children(recursive=True)
    except psutil.Error:
        return []


def _files_in_memory(started: Started, tree: list["psutil.Process"]) -> int:
    size = 0
    for folder in started.folders_in_memory if tree else ():
        with contextlib.suppress(OSError):
            if os.stat(inside := f"/proc/{tree[0].pid}/root{folder}").st_dev != os.stat(folder).st_dev:
                size += shutil.disk_usage(inside).used
    return size


def _exceeds(tree: list["psutil.Process"], memory: int) -> bool:
    """Resource limits hold for one process each and miss shared mappings, so the whole tree is weighed as well."""
    import psutil

    def total(exact: bool) -> int:
        sizes = []
        for process in tree:
            with contextlib.suppress(psutil.Error):
                sizes.append(process.memory_info().rss)
                if exact and psutil.LINUX:
                    sizes[-1] = process.memory_full_info().pss
        return sum(sizes)

    # The quick figure counts a page once for each process that shares it.
    return total(exact=False) > memory and total(exact=True) > memory
