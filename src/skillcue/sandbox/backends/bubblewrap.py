"""The bubblewrap back end: a job gets its own view of the files, its own processes and an empty network."""

import contextlib
import os
import resource
import signal
import socket
import subprocess

from skillcue.sandbox.backends import Job, RunningJob, Streams
from skillcue.sandbox.backends.seccomp import bubblewrap_filter
from skillcue.sandbox.backends.system import BASE_PYTHON

_PROXY_PORT = 3128
# Runs inside: opens the proxy's port in the job's network, sends the socket to skillcue, and becomes the command.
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


def start(program: str, job: Job, streams: Streams) -> RunningJob:
    options, their_options = socket.socketpair()
    channel, their_channel = socket.socketpair()
    with options, channel:
        with their_options, their_channel, open(os.memfd_create("filter"), "wb") as filter_file:
            seccomp = filter_file.fileno()
            os.pwrite(seccomp, bubblewrap_filter(), 0)
            # The options hold secrets, so they stay off the command line. Waiting for them also holds bubblewrap
            # back until its limits are set.
            command = [program, "--args", str(their_options.fileno())]
            inherited = [seccomp, their_options.fileno()]
            if job.hosts:
                command += [BASE_PYTHON, "-ISc", _OPEN_PORT, str(their_channel.fileno())]
                inherited.append(their_channel.fileno())
            process = subprocess.Popen(
                [*command, *job.command],
                stdin=streams[0],
                stdout=streams[1],
                stderr=streams[2],
                env={},
                pass_fds=inherited,
                start_new_session=True,
            )
        # A setuid bubblewrap cannot be given limits. Its use of memory and disk is still measured.
        with contextlib.suppress(PermissionError, ProcessLookupError):
            for kind, limits in job.resource_limits().items():
                resource.prlimit(process.pid, kind, limits)
        with contextlib.suppress(ConnectionError):  # Its error output says why it has gone.
            options.sendall(os.fsencode("\0".join(_options(job, seccomp)) + "\0"))
        options.close()
        received = socket.recv_fds(channel, 1, 1)[1] if job.hosts else []

    def stop() -> None:
        # The group holds the namespace's first process, whose end is the end of all the others.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)

    listener = socket.socket(fileno=received[0]) if received else None
    return RunningJob(process.pid, stop, process.wait, listener, folders_in_memory=("/tmp", "/dev"))


def _options(job: Job, seccomp: int) -> list[str]:
    words = ["--unshare-all", "--die-with-parent", "--cap-drop", "ALL", "--seccomp", str(seccomp)]
    words += ["--hostname", "localhost", "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
    for path in job.readable:
        words += ["--symlink", os.readlink(path), path] if os.path.islink(path) else ["--ro-bind-try", path, path]
    # The workspace comes last, so that no mount point is made in a folder that a command could have prepared.
    words += ["--bind", job.folder, job.folder, "--chdir", job.folder]
    words += ["--remount-ro", "/proc", "--remount-ro", "/"]  # Root may write to /proc/sys even without capabilities.
    for name, value in job.environment("/tmp", _PROXY_PORT).items():
        words += ["--setenv", name, value]
    return words
