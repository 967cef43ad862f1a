"""Picks a back end and runs a job on it: feeds it, collects its output, and ends it when it passes a limit."""

import contextlib
import functools
import os
import selectors
import shutil
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal

from skillcue.errors import UnavailableError
from skillcue.sandbox.backends import Backend, Job, RunningJob, Streams
from skillcue.sandbox.backends.seccomp import MACHINES
from skillcue.sandbox.backends.system import base_job
from skillcue.sandbox.network import serve_proxy
from skillcue.sandbox.quota import Quota, temporary_bytes
from skillcue.settings import Settings
from skillcue.support.files import MEGABYTE
from skillcue.support.text import one_line

if TYPE_CHECKING:
    import psutil

MAX_PROCESSES = 512
OUTPUT_BYTES = MEGABYTE
_TICK_SECONDS = 0.05
_MEMORY_CHECK_SECONDS = 0.25
_DRAIN_SECONDS = 5.0
_CHUNK = 1 << 16
_BACKEND_REMEDIES = {
    "bubblewrap": "Install the bubblewrap package (sudo apt install bubblewrap), and let it make user namespaces",
    "nono": "nono needs macOS, or Linux 5.13 or later with Landlock switched on and a free seccomp listener",
}

Ending = Literal["exit", "timeout", "cancel", "memory", "processes", "disk"]
_slots: threading.Semaphore | None = None
_tried_backends: dict[str, Backend | str] = {}
_trying_backend = threading.Lock()


@dataclass
class CapturedOutput:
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

    def unmasked_text(self) -> str:
        return (self.head + self.tail).decode(errors="replace")


@dataclass(frozen=True)
class JobResult:
    exit_code: int
    stdout: CapturedOutput
    stderr: CapturedOutput
    ending: Ending
    refused_hosts: tuple[str, ...] = ()


def choose_backend(settings: Settings) -> Backend:
    """The first back end that runs a trial command: bubblewrap, else nono. Each is tried once in a process."""
    failures = []
    for name in [settings.sandbox] if settings.sandbox else _BACKEND_REMEDIES:
        with _trying_backend:
            if name not in _tried_backends:
                _tried_backends[name] = _try_backend(name, settings)
        if not isinstance(backend := _tried_backends[name], str):
            return backend
        failures.append(f"{name}: {backend}. {_BACKEND_REMEDIES[name]}.")
    if settings.sandbox:
        failures.append("Unset SKILLCUE_SANDBOX or `sandbox` to try the other back end.")
    last_resort = "To run without a sandbox, with all your own access, pass --unconfined."
    raise UnavailableError(f"No sandbox works here, so nothing was run. {' '.join(failures)} {last_resort}")


def unconfined_backend() -> Backend:
    """nono's supervisor without any confinement. The limits and the clean environment still hold."""
    from skillcue.sandbox.backends import nono

    return functools.partial(nono.start, confined=False)


def _try_backend(name: str, settings: Settings) -> Backend | str:
    """The back end, or what is wrong with it."""
    if sys.platform == "linux" and os.uname().machine not in MACHINES:
        return f"the system call filter knows only {' and '.join(MACHINES)}"
    backend: Backend
    if name == "bubblewrap":
        from skillcue.sandbox.backends import bubblewrap

        if sys.platform != "linux" or not (program := shutil.which("bwrap")):
            return "`bwrap` is not installed"
        backend = functools.partial(bubblewrap.start, program)
    else:
        from skillcue.sandbox.backends import nono

        backend = nono.start
    with tempfile.TemporaryDirectory() as folder:
        job = base_job(settings, ("/bin/sh", "-c", ":"), os.path.realpath(folder))
        trial = run_job(backend, job, timeout=60, cancelled=threading.Event())
    if trial.exit_code:
        return one_line(trial.stderr.unmasked_text()).rstrip(".") or f"it ended with {trial.exit_code}"
    return backend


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
) -> JobResult:
    """Run the job to its end. None of its processes outlives this call."""
    stdout = CapturedOutput(output_limit)
    stderr = CapturedOutput(output_limit)
    refused: list[str] = []
    with _wait_for_slot(cancelled), contextlib.ExitStack() as stack:
        if cancelled.is_set():
            return JobResult(130, stdout, stderr, "cancel")
        is_over_quota = None
        if quota:
            is_over_quota = quota.watch()
            job = replace(job, max_file_size=quota.max_file_size())
        pipes = stack.enter_context(contextlib.closing(_Pipes()))
        with pipes.connect(stdin, stdout, stderr) as streams:
            running = backend(job, streams)
        try:
            if running.listener:
                refused = stack.enter_context(serve_proxy(running.listener, job.hosts))
            ending = _watch(running, pipes, job, is_over_quota, time.monotonic() + timeout, cancelled)
        finally:
            running.stop()
            deadline = time.monotonic() + _DRAIN_SECONDS
            while pipes.has_output() and time.monotonic() < deadline:
                pipes.pump()
            exit_code = running.wait()
    codes: dict[Ending, int] = {"exit": exit_code, "timeout": 124, "cancel": 130}
    return JobResult(codes.get(ending, 137), stdout, stderr, ending, tuple(dict.fromkeys(refused)))


@contextlib.contextmanager
def _wait_for_slot(cancelled: threading.Event) -> Iterator[None]:
    slots = _slots
    with contextlib.ExitStack() as stack:
        while slots and not cancelled.is_set():
            if slots.acquire(timeout=_TICK_SECONDS):
                stack.callback(slots.release)
                break
        yield


class _Pipes:
    """skillcue's ends of a job's input and outputs. Each is closed once it has nothing more to carry."""

    def __init__(self) -> None:
        self._selector = selectors.PollSelector()
        self._unsent = memoryview(b"")

    @contextlib.contextmanager
    def connect(self, stdin: bytes, stdout: CapturedOutput, stderr: CapturedOutput) -> Iterator[Streams]:
        """Make the pipes, and give the job's ends, which are closed after the block."""
        their_in, our_in = os.pipe()
        our_out, their_out = os.pipe()
        our_err, their_err = os.pipe()
        os.set_blocking(our_in, False)
        self._unsent = memoryview(stdin)
        self._selector.register(our_in, selectors.EVENT_WRITE)
        self._selector.register(our_out, selectors.EVENT_READ, stdout)
        self._selector.register(our_err, selectors.EVENT_READ, stderr)
        try:
            yield their_in, their_out, their_err
        finally:
            for descriptor in (their_in, their_out, their_err):
                os.close(descriptor)

    def has_output(self) -> bool:
        return any(key.data for key in self._selector.get_map().values())

    def pump(self) -> None:
        """Move what is ready, waiting one tick at most."""
        for key, _ in self._selector.select(_TICK_SECONDS):
            if key.data:
                data = os.read(key.fd, _CHUNK)
                key.data.add(data)
                finished = not data
            else:
                try:
                    self._unsent = self._unsent[os.write(key.fd, self._unsent[:_CHUNK]) :]
                    finished = not self._unsent
                except BrokenPipeError:
                    finished = True
            if finished:
                self._selector.unregister(key.fd)
                os.close(key.fd)

    def close(self) -> None:
        for key in self._selector.get_map().values():
            os.close(key.fd)
        self._selector.close()


def _watch(
    running: RunningJob,
    pipes: _Pipes,
    job: Job,
    is_over_quota: Callable[[int], bool] | None,
    deadline: float,
    cancelled: threading.Event,
) -> Ending:
    """Pump the pipes until the job ends or must be ended, and say which."""
    memory_checked = disk_checked = time.monotonic()
    temporary = 0
    while pipes.has_output():
        if cancelled.is_set():
            return "cancel"
        if time.monotonic() >= deadline:
            return "timeout"
        if time.monotonic() - memory_checked > _MEMORY_CHECK_SECONDS:
            processes = _find_processes(running)
            if len(processes) > MAX_PROCESSES:
                return "processes"
            in_memory = _bytes_in_tmpfs(running, processes[0].pid) if processes else 0
            if _exceeds_memory(processes, job.max_memory - in_memory):
                return "memory"
            temporary = in_memory + temporary_bytes(running.scratch, job.folder, [each.pid for each in processes])
            memory_checked = time.monotonic()
        if is_over_quota and time.monotonic() - disk_checked > _TICK_SECONDS:
            if is_over_quota(temporary):
                return "disk"
            disk_checked = time.monotonic()
        pipes.pump()
    return "exit"


def _find_processes(running: RunningJob) -> list["psutil.Process"]:
    import psutil

    try:
        return psutil.Process(running.pid).children(recursive=True)
    except psutil.Error:
        return []


def _bytes_in_tmpfs(running: RunningJob, pid: int) -> int:
    size = 0
    for folder in running.folders_in_memory:
        inside = f"/proc/{pid}/root{folder}"
        with contextlib.suppress(OSError):
            if os.stat(inside).st_dev != os.stat(folder).st_dev:
                size += shutil.disk_usage(inside).used
    return size


def _exceeds_memory(processes: list["psutil.Process"], limit: int) -> bool:
    """Resource limits hold for one process each and miss shared mappings, so the sum is measured as well."""
    import psutil

    def total(exact: bool) -> int:
        sizes = []
        for process in processes:
            with contextlib.suppress(psutil.Error):
                sizes.append(process.memory_info().rss)
                if exact and psutil.LINUX:
                    sizes[-1] = process.memory_full_info().pss
        return sum(sizes)

    # The quick figure counts a page once for each process that shares it.
    return total(exact=False) > limit and total(exact=True) > limit
