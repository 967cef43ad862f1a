"""How nono's supervisor decides the system calls that Landlock does not govern: modes, times, signals, connections.

The seccomp filter pauses such a call until the supervisor answers. Where a decision rests on a path or an address, the
supervisor makes the call itself with its own copy, so that the caller cannot swap it after the check.
"""

import contextlib
import ctypes
import errno
import fcntl
import os
import re
import select
import socket
import struct
import time
from dataclasses import dataclass

from skillcue.sandbox.backends.seccomp import FILE_CALLS, syscall_numbers
from skillcue.sandbox.files import is_within

# The kernel's constants, which Python lacks.
_PR_SET_CHILD_SUBREAPER = 36
_PR_SET_NO_NEW_PRIVS = 38
_CAPABILITY_VERSION_3 = 0x20080522
_SET_MODE_FILTER = 1
_FLAG_NEW_LISTENER = 8
_FLAG_CONTINUE = 1
_FLAG_SETFD = 1
_NOTIF_RECV = 0xC0502100
_NOTIF_SEND = 0xC0182101
_NOTIF_ID_VALID = 0x40082102
_NOTIF_ADDFD = 0x40182103
_AT_FDCWD = -100
_AT_SYMLINK_NOFOLLOW = 0x100
_UTIME_NOW = (1 << 30) - 1
_UTIME_OMIT = (1 << 30) - 2
_PATH_MAX = 4096
# For each call, the indexes of the arguments that hold a descriptor, a path, flags, and the first value to set.
_ARGUMENTS: dict[str, tuple[int | None, int | None, int | None, int]] = {
    "chmod": (None, 0, None, 1),
    "fchmod": (0, None, None, 1),
    "fchmodat": (0, 1, None, 2),
    "chown": (None, 0, None, 1),
    "lchown": (None, 0, None, 1),
    "fchown": (0, None, None, 1),
    "fchownat": (0, 1, 4, 2),
    "utimensat": (0, 1, 3, 2),
}
_libc = ctypes.CDLL(None, use_errno=True)


def install_filter(program: bytes) -> int:
    """Bind this process and its descendants, and return the listener at which their paused calls arrive."""
    _check(_libc.prctl(*map(ctypes.c_ulong, (_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))))
    instructions = ctypes.create_string_buffer(program)
    header = struct.pack("HP", len(program) // 8, ctypes.addressof(instructions))
    arguments = (syscall_numbers()["seccomp"], _SET_MODE_FILTER, _FLAG_NEW_LISTENER)
    return _check(_libc.syscall(*map(ctypes.c_long, arguments), header))


def drop_capabilities() -> None:
    """Leave root with no more rights than any owner of its files."""
    _check(_libc.capset(struct.pack("Ii", _CAPABILITY_VERSION_3, 0), bytes(24)))


def adopt_orphans() -> None:
    _check(_libc.prctl(*map(ctypes.c_ulong, (_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))))


def _check(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


@dataclass(frozen=True)
class Syscall:
    """A system call that the filter has paused."""

    listener: int
    id: int
    pid: int
    name: str
    arguments: tuple[int, ...]

    def integer(self, index: int) -> int:
        """An argument that the kernel takes as a C `int`."""
        return ctypes.c_int(self.arguments[index]).value

    def memory(self, index: int, size: int) -> bytes:
        """Up to `size` of the bytes at which an argument points."""
        with open(f"/proc/{self.pid}/mem", "rb", buffering=0) as memory:
            fcntl.ioctl(self.listener, _NOTIF_ID_VALID, struct.pack("Q", self.id))  # The pid is still the caller's.
            return os.pread(memory.fileno(), size, self.arguments[index])

    def finish(self, error: int = 0) -> None:
        """Return from the call, which the kernel then does not carry out."""
        fcntl.ioctl(self.listener, _NOTIF_SEND, struct.pack("QqiI", self.id, 0, -error, 0))

    def let_through(self) -> None:
        """Only for decisions that rest on no memory of the caller's, which it could change in the meantime."""
        fcntl.ioctl(self.listener, _NOTIF_SEND, struct.pack("QqiI", self.id, 0, 0, _FLAG_CONTINUE))

    def replace_descriptor(self, theirs: int, ours: int, flags: int) -> None:
        request = struct.pack("QIIII", self.id, _FLAG_SETFD, ours, theirs, flags & os.O_CLOEXEC)
        fcntl.ioctl(self.listener, _NOTIF_ADDFD, request)


def answer_syscall(listener: int, writable: tuple[str, ...], proxy_port: int) -> None:
    """Answer one paused call, if its caller is still there."""
    poll = select.poll()
    poll.register(listener, select.POLLIN)
    if not any(events & select.POLLIN for _, events in poll.poll(0)):
        return
    with contextlib.suppress(OSError):
        call = _receive(listener)
        try:
            if call.name == "connect":
                _connect(call, proxy_port)
            elif call.name in FILE_CALLS:
                _change_file(call, writable)
            else:
                _require_own_process(call)
                call.let_through()
                return
        except OSError as error:
            call.finish(error.errno or errno.EPERM)
        except (OverflowError, ValueError, struct.error):
            call.finish(errno.EINVAL)
        else:
            call.finish()


def _receive(listener: int) -> Syscall:
    notice = bytearray(80)
    fcntl.ioctl(listener, _NOTIF_RECV, notice)
    id, pid, _, number, _, _, *arguments = struct.unpack("QIIiIQ6Q", notice)
    name = next(name for name, known in syscall_numbers().items() if known == number)
    return Syscall(listener, id, pid, name, tuple(arguments))


def _connect(call: Syscall, proxy_port: int) -> None:
    """Hand over a connection to the proxy in place of the caller's socket. No other address can be reached."""
    address = call.memory(1, 8)
    proxy = struct.pack("H", socket.AF_INET) + proxy_port.to_bytes(2) + bytes([127, 0, 0, 1])
    if not proxy_port or address != proxy:
        raise OSError(errno.ENETUNREACH, "")
    flags = int(_read_field(f"/proc/{call.pid}/fdinfo/{call.integer(0)}", "flags"), 8)
    with socket.create_connection(("127.0.0.1", proxy_port), timeout=5) as connection:
        connection.setblocking(not flags & os.O_NONBLOCK)
        call.replace_descriptor(call.integer(0), connection.fileno(), flags)


def _change_file(call: Syscall, writable: tuple[str, ...]) -> None:
    """Set the mode or times of a file in a writable folder. A `chown` passes only if it changes nothing."""
    values = _ARGUMENTS[call.name][3]
    target = _open_target(call)
    try:
        handle = f"/proc/self/fd/{target}"
        path = os.readlink(handle)
        status = os.fstat(target)
        if not any(is_within(path, folder) for folder in writable):
            raise OSError(errno.EPERM, "")
        if "chmod" in call.name:
            os.chmod(handle, call.arguments[values] & 0o1777)
        elif "chown" in call.name:
            if call.integer(values) not in (-1, status.st_uid) or call.integer(values + 1) not in (-1, status.st_gid):
                raise OSError(errno.EPERM, "")
        elif call.arguments[values]:
            times = struct.unpack("4q", call.memory(values, 32))
            os.utime(handle, ns=(_new_time(times[:2], status.st_atime_ns), _new_time(times[2:], status.st_mtime_ns)))
        else:
            os.utime(handle, ns=(time.time_ns(), time.time_ns()))
    finally:
        os.close(target)


def _open_target(call: Syscall) -> int:
    descriptor, path, flags, _ = _ARGUMENTS[call.name]
    number = _AT_FDCWD if descriptor is None else call.integer(descriptor)
    start = f"/proc/{call.pid}/cwd" if number == _AT_FDCWD else f"/proc/{call.pid}/fd/{number}"
    name = b"" if path is None or not call.arguments[path] else call.memory(path, _PATH_MAX).partition(b"\0")[0]
    if not name:
        return os.open(start, os.O_PATH)
    name = re.sub(rb"^/proc/self/", b"/proc/%d/" % call.pid, name)
    follow = call.name != "lchown" and not (flags and call.arguments[flags] & _AT_SYMLINK_NOFOLLOW)
    return os.open(os.path.join(os.fsencode(start), name), os.O_PATH | (0 if follow else os.O_NOFOLLOW))


def _new_time(timespec: tuple[int, ...], old: int) -> int:
    seconds, nanoseconds = timespec
    return {_UTIME_NOW: time.time_ns(), _UTIME_OMIT: old}.get(nanoseconds, seconds * 10**9 + nanoseconds)


def _require_own_process(call: Syscall) -> None:
    """Refuse any process but the job's own. A group belongs to whoever leads it."""
    pid = abs(call.integer(0)) or call.pid
    try:
        while (pid := int(_read_field(f"/proc/{pid}/status", "PPid"))) != os.getpid():
            if pid <= 1:
                raise OSError(errno.EPERM, "")
    except FileNotFoundError:
        raise OSError(errno.ESRCH, "") from None


def _read_field(path: str, name: str) -> str:
    with open(path, "rb") as lines:
        return next(line for line in lines if line.startswith(f"{name}:".encode())).split()[1].decode()
