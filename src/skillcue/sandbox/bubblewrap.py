"""The bubblewrap back end: a job gets its own view of the files, its own processes and a network with nobody on it."""

import contextlib
import os
import signal
import socket
import subprocess

from skillcue.sandbox.job import Job, Started, Streams, proxy_variables, resource_limits, scratch_variables
from skillcue.sandbox.syscall_filter import bubblewrap_filter
from skillcue.sandbox.system import BASE_PYTHON

_PROXY_PORT = 3128
# Runs inside: opens the proxy's port in the job's network, hands it out, and becomes the command.
_OPEN_PORT = f"""
import _signal, _socket, posix, sys
port, channel = _socket.socket(), _socket.socket(fileno=int(sys.argv[1]))
port.bind(("127.0.0.1", {_PROXY_PORT}))
port.listen(128)
channel.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, port.fileno().to_bytes(4, sys.byteorder))])
channel.close()
_signal.signal(_signal.SIGPIPE, _signal.SIG_DFL)
posix.execv(sys.argv[2], sys.argv[2:])
"""


def start(program: str, job: Job, streams: Streams) -> Started:
    import resource

    with contextlib.ExitStack() as ours:
        with contextlib.ExitStack() as theirs:
            rules = os.memfd_create("filter")
            theirs.callback(os.close, rules)
            os.pwrite(rules, bubblewrap_filter(), 0)
            channel, far_end = socket.socketpair()
            options, their_options = socket.socketpair()
            for stack, end in ((ours, channel), (ours, options), (theirs, far_end), (theirs, their_options)):
                stack.enter_context(end)
            opener = [BASE_PYTHON, "-ISc", _OPEN_PORT, str(far_end.fileno())] if job.hosts else []
            # The options hold secrets, so they stay off the command line. Waiting for them also holds bubblewrap
            # back until its limits are set.
            process = subprocess.Popen(
                [program, "--args", str(their_options.fileno()), *opener, *job.command],
                stdin=streams[0],
                stdout=streams[1],
                stderr=streams[2],
                env={},
                pass_fds=[rules, their_options.fileno(), *([far_end.fileno()] if job.hosts else [])],
                start_new_session=True,
            )
        with contextlib.suppress(PermissionError, ProcessLookupError):  # A setuid bubblewrap is only weighed.
            for kind, limits in resource_limits(job).items():
                resource.prlimit(process.pid, kind, limits)
        with contextlib.suppress(ConnectionError):  # Its error output says why it has gone.
            options.sendall(os.fsencode("\0".join(_options(job, rules)) + "\0"))
        options.close()
        handed = socket.recv_fds(channel, 1, 1)[1] if job.hosts else []

    def stop() -> None:
        # The group holds the namespace's first process, whose end is the end of all the others.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)

    listener = socket.socket(fileno=handed[0]) if handed else None
    return Started(process.pid, stop, process.wait, listener, ("/tmp", "/dev"))


def _options(job: Job, rules: int) -> list[str]:
    words = ["--unshare-all", "--die-with-parent", "--cap-drop", "ALL", "--seccomp", str(rules)]
    words += ["--hostname", "localhost", "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
    # The workspace comes last, so that no mount point is made in a folder that a command could have prepared.
    for path in job.readable:
        words += ["--symlink", os.readlink(path), path] if os.path.islink(path) else ["--ro-bind-try", path, path]
    words += ["--bind", job.folder, job.folder, "--chdir", job.folder]
    for path in ("/proc", "/"):  # Root may write to /proc/sys even without capabilities.
        words += ["--remount-ro", path]
    proxy = proxy_variables(_PROXY_PORT) if job.hosts else {}
    for name, value in (scratch_variables("/tmp") | job.variables | proxy).items():
        words += ["--setenv", name, value]
    return words
