"""What a back end is asked to run, and what it hands back."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import socket


class Cancelled(Exception):
    """A run was cancelled before its job could start."""


@dataclass(frozen=True)
class Job:
    """A command and all that it may reach. Every path is the same inside the sandbox as outside."""

    command: tuple[str, ...]
    folder: str
    """The working folder, which is writable."""
    readable: tuple[str, ...]
    variables: dict[str, str]
    memory: int
    """In bytes."""
    hosts: tuple[str, ...] = ()
    largest_file: int = 4 << 30

    def plus(self, readable: tuple[str, ...], variables: dict[str, str]) -> "Job":
        return replace(self, readable=self.readable + readable, variables=self.variables | variables)


@dataclass(frozen=True)
class Started:
    """A running job. Its output pipes stay open until all its processes have ended."""

    pid: int
    """An ancestor of every process of the job."""
    stop: Callable[[], None]
    wait: Callable[[], int]
    listener: "socket.socket | None" = None
    """Where the job's connections to its proxy arrive."""
    folders_in_memory: tuple[str, ...] = ()
    """The job's own folders, as it sees them, whose files count as its memory."""
    scratch: str = ""
    """Its temporary folder, if that is on disk."""


Streams = tuple[int, int, int]
"""The job's ends of the pipes for its input, output and errors."""

Backend = Callable[[Job, Streams], Started]


def resource_limits(job: Job) -> dict[int, tuple[int, int]]:
    """The limits of each process, within those that this one has."""
    import resource

    # Not RLIMIT_AS: Node and Java reserve far more addresses than they ever use.
    wanted = {resource.RLIMIT_DATA: job.memory, resource.RLIMIT_FSIZE: job.largest_file, resource.RLIMIT_CORE: 0}
    limits = {}
    for kind, value in wanted.items():
        ceiling = resource.getrlimit(kind)[1]
        value = value if ceiling == resource.RLIM_INFINITY else min(value, ceiling)
        limits[kind] = (value, value)
    return limits


def scratch_variables(folder: str) -> dict[str, str]:
    """Each back end gives a job a second writable folder, which lasts for that job alone."""
    return {"HOME": folder, "TMPDIR": folder}


def proxy_variables(port: int) -> dict[str, str]:
    """The variables that send HTTP clients through the proxy."""
    names = ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY")
    return dict.fromkeys(names, f"http://127.0.0.1:{port}")
