"""The nono back end: Landlock on Linux and Seatbelt on macOS, with a warden for each job.

Confinement cannot be undone and a program with threads cannot fork safely, so one small process, started on first
use, forks the wardens. It ends when this process does.
"""

import atexit
import contextlib
import dataclasses
import json
import os
import socket
import subprocess
import sys
import tempfile
import threading

from skillcue.sandbox.job import Job, Started, Streams
from skillcue.sandbox.warden import Order

_START = "import sys; sys.path[:] = sys.argv[1:]; from skillcue.sandbox.warden import fork_wardens; fork_wardens()"
_lock = threading.Lock()
_forker: tuple[subprocess.Popen[bytes], socket.socket] | None = None


def start(job: Job, streams: Streams, *, confined: bool = True) -> Started:
    listener = socket.create_server(("127.0.0.1", 0)) if job.hosts else None
    control, far_end = socket.socketpair()
    with far_end, _lock:
        socket.send_fds(_forker_socket(), [b"."], [far_end.fileno(), *streams])
    replies = control.makefile("rb")
    pid, scratch = 0, os.path.join(os.path.realpath(tempfile.gettempdir()), f"skillcue-{os.urandom(8).hex()}")
    with contextlib.suppress(ConnectionError, ValueError):
        order = Order(job, confined, listener.getsockname()[1] if listener else 0, scratch)
        # Unlike msgspec, `json` can carry a path or a variable that is not UTF-8.
        control.sendall(json.dumps(dataclasses.asdict(order)).encode() + b"\n")
        pid = int(replies.readline())

    def stop() -> None:
        with contextlib.suppress(OSError):
            control.shutdown(socket.SHUT_WR)

    def wait() -> int:
        with control, replies, contextlib.suppress(ConnectionError, ValueError):
            return int(replies.readline())
        return 125

    return Started(pid, stop, wait, listener, scratch=scratch)


def _forker_socket() -> socket.socket:
    global _forker
    if _forker is None or _forker[0].poll() is not None:
        _end_forker()
        ours, theirs = socket.socketpair()
        with theirs:
            command = [sys.executable, "-I", "-c", _START, *filter(os.path.isabs, sys.path)]
            process = subprocess.Popen(
                command, stdin=theirs.fileno(), stdout=subprocess.DEVNULL, cwd="/", env={}, start_new_session=True
            )
        _forker = process, ours
    return _forker[1]


@atexit.register
def _end_forker() -> None:
    if _forker:
        _forker[1].close()
        _forker[0].kill()
        _forker[0].wait()
