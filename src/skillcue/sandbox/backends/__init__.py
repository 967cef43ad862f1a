"""The back ends that confine a command. Each is a function that starts a `Job` and returns a `RunningJob`.

nono's supervisor imports this module, so it uses only the standard library.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import socket

_PROXY_VARIABLES = ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY")


@dataclass(frozen=True)
class Job:
    """A command and all that it may reach. Every path is the same inside the sandbox as outside."""

    command: tuple[str, ...]
    folder: str
    """The working folder, which is writable."""
    readable: tuple[str, ...]
    variables: dict[str, str]
    max_memory: int
    hosts: tuple[str, ...] = ()
    max_file_size: int = 4 << 30

    def plus(self, readable: tuple[str, ...], variables: dict[str, str]) -> "Job":
        return replace(self, readable=self.readable + readable, variables=self.variables | variables)

    def environment(self, scratch: str, proxy_port: int) -> dict[str, str]:
        """All the command's variables. `scratch` is a second writable folder, which lasts for this job alone."""
        variables = {"HOME": scratch, "TMPDIR": scratch, **self.variables}
        if self.hosts:
            variables |= dict.fromkeys(_PROXY_VARIABLES, f"http://127.0.0.1:{proxy_port}")
        return variables

    def resource_limits(self) -> dict[int, tuple[int, int]]:
        """The limits for each of the job's processes, within those of the current one."""
        import resource

        # Not RLIMIT_AS: Node and Java reserve far more addresses than they ever use.
        wanted = {
            resource.RLIMIT_DATA: self.max_memory,
            resource.RLIMIT_FSIZE: self.max_file_size,
            resource.RLIMIT_CORE: 0,
        }
        limits = {}
        for kind, value in wanted.items():
            ceiling = resource.getrlimit(kind)[1]
            if ceiling != resource.RLIM_INFINITY:
                value = min(value, ceiling)
            limits[kind] = (value, value)
        return limits


@dataclass(frozen=True)
class RunningJob:
    """Its output pipes stay open until all its processes have ended."""

    pid: int
    """An ancestor of every process of the job."""
    stop: Callable[[], None]
    wait: Callable[[], int]
    listener: "socket.socket | None"
    """Where the job's connections to its proxy arrive."""
    folders_in_memory: tuple[str, ...] = ()
    """The job's own folders, as it sees them, whose files count as its memory."""
    scratch: str = ""
    """Its temporary folder, if that is on disk."""


Streams = tuple[int, int, int]
"""The job's ends of the pipes for its input, output and errors."""

Backend = Callable[[Job, Streams], RunningJob]
