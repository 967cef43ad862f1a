"""The warden's answers to the system calls that Landlock does not govern: modes, times, signals and connections.

Where a decision rests on a path or an address, the warden acts on its own copy, so the caller cannot swap it.
"""

import contextlib
import errno
import os
import re
import select
import socket
import struct
import time

from skillcue.sandbox.confined_files import relative_to
from skillcue.sandbox.kernel import Call, next_call
from skillcue.sandbox.syscall_filter import FILE_CALLS

_WORKING_FOLDER, _NO_FOLLOW = -100, 0x100
_NOW, _LEAVE = (1 << 30) - 1, (1 << 30) - 2
_LONGEST_PATH = 4096
# The arguments that hold a descriptor, a path and flags, and the first of the values to set.
_LAYOUTS: dict[str, tuple[int | None, int | None, int | None, int]] = {
    "chmod": (None, 0, None, 1),
    "fchmod": (0, None, None, 1),
    "fchmodat": (0, 1, None, 2),
    "chown": (None, 0, None, 1),
    "lchown": (None, 0, None, 1),
    "fchown": (0, None, None, 1),
    "fchownat": (0, 1, 4, 2),
    "utimensat": (0, 1, 3, 2),
}


def answer(questions: int, writable: tuple[str, ...], proxy_port: int) -> None:
    """Answer one paused call, if its caller is still there."""
    poll = select.poll()
    poll.register(questions, select.POLLIN)
    if not any(events & select.POLLIN for _, events in poll.poll(0)):
        return
    with contextlib.suppress(OSError):
        call = next_call(questions)
        try:
            if call.name == "connect":
                _connect(call, proxy_port)
            elif call.name in FILE_CALLS:
                _change_file(call, writable)
            else:
                _check_process(call)
                call.let_through()
                return
        except OSError as error:
            call.finish(error.errno or errno.EPERM)
        except (OverflowError, ValueError, struct.error):
            call.finish(errno.EINVAL)
        else:
            call.finish()


def _connect(call: Call, proxy_port: int) -> None:
    """Hand over a connection to the proxy in place of the caller's socket. No other address can be reached."""
    address, proxy = (
        call.memory(1, 8),
        struct.pack("H", socket.AF_INET) + proxy_port.to_bytes(2) + bytes([127, 0, 0, 1]),
    )
    if not proxy_port or address != proxy:
        raise OSError(errno.ENETUNREACH, "")
    flags = int(_field(f"/proc/{call.pid}/fdinfo/{call.integer(0)}", "flags"), 8)
    with socket.create_connection(("127.0.0.1", proxy_port), timeout=5) as connection:
        connection.setblocking(not flags & os.O_NONBLOCK)
        call.replace_descriptor(call.integer(0), connection.fileno(), flags)


def _change_file(call: Call, writable: tuple[str, ...]) -> None:
    values, target = _LAYOUTS[call.name][3], _open_target(call)
    try:
        handle = f"/proc/self/fd/{target}"
        place, status = os.readlink(handle), os.fstat(target)
        if all(relative_to(place, folder) is None for folder in writable):
            raise OSError(errno.EPERM, "")
        if "chmod" in call.name:
            os.chmod(handle, call.arguments[values] & 0o1777)
        elif "chown" in call.name:
            if call.integer(values) not in (-1, status.st_uid) or call.integer(values + 1) not in (-1, status.st_gid):
                raise OSError(errno.EPERM, "")
        else:
            asked = struct.unpack("4q", call.memory(values, 32)) if call.arguments[values] else (0, _NOW, 0, _NOW)
            os.utime(handle, ns=(_time(asked[:2], status.st_atime_ns), _time(asked[2:], status.st_mtime_ns)))
    finally:
        os.close(target)


def _open_target(call: Call) -> int:
    descriptor, path, flags, _ = _LAYOUTS[call.name]
    number = _WORKING_FOLDER if descriptor is None else call.integer(descriptor)
    start = f"/proc/{call.pid}/" + ("cwd" if number == _WORKING_FOLDER else f"fd/{number}")
    name = b"" if path is None or not call.arguments[path] else call.memory(path, _LONGEST_PATH).partition(b"\0")[0]
    if not name:
        return os.open(start, os.O_PATH)
    name = re.sub(rb"^/proc/self/", b"/proc/%d/" % call.pid, name)
    follow = call.name != "lchown" and not (flags and call.arguments[flags] & _NO_FOLLOW)
    return os.open(os.path.join(os.fsencode(start), name), os.O_PATH | (0 if follow else os.O_NOFOLLOW))


def _time(asked: tuple[int, ...], old: int) -> int:
    seconds, nanoseconds = asked
    return {_NOW: time.time_ns(), _LEAVE: old}.get(nanoseconds, seconds * 10**9 + nanoseconds)


def _check_process(call: Call) -> None:
    """Refuse any process but the job's own. A group belongs to whoever leads it."""
    pid = abs(call.integer(0)) or call.pid
    try:
        while (pid := int(_field(f"/proc/{pid}/status", "PPid"))) != os.getpid():
            if pid <= 1:
                raise OSError(errno.EPERM, "")
    except FileNotFoundError:
        raise OSError(errno.ESRCH, "") from None


def _field(path: str, name: str) -> str:
    with open(path, "rb") as lines:
        return next(line for line in lines if line.startswith(f"{name}:".encode())).split()[1].decode()
