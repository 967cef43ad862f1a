"""The Linux calls that a warden needs and Python lacks."""

import ctypes
import fcntl
import os
import struct
from dataclasses import dataclass

from skillcue.sandbox.syscall_filter import call_numbers

_libc = ctypes.CDLL(None, use_errno=True)
_SET_CHILD_SUBREAPER, _SET_NO_NEW_PRIVILEGES = 36, 38
_CAPABILITY_VERSION = 0x20080522
_SET_FILTER, _NEW_LISTENER = 1, 8
_RECEIVE, _SEND, _IS_VALID, _ADD_DESCRIPTOR = 0xC0502100, 0xC0182101, 0x40082102, 0x40182103
_CONTINUE, _AT_THIS_NUMBER = 1, 1


@dataclass(frozen=True)
class Call:
    """A system call that the filter has paused until the warden answers."""

    questions: int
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
            fcntl.ioctl(self.questions, _IS_VALID, struct.pack("Q", self.id))  # The pid is still the caller's.
            return os.pread(memory.fileno(), size, self.arguments[index])

    def finish(self, error: int = 0) -> None:
        """Return from the call, which the kernel then does not carry out."""
        fcntl.ioctl(self.questions, _SEND, struct.pack("QqiI", self.id, 0, -error, 0))

    def let_through(self) -> None:
        """Only for decisions that rest on no memory of the caller's, which it could change in the meantime."""
        fcntl.ioctl(self.questions, _SEND, struct.pack("QqiI", self.id, 0, 0, _CONTINUE))

    def replace_descriptor(self, theirs: int, ours: int, flags: int) -> None:
        request = struct.pack("QIIII", self.id, _AT_THIS_NUMBER, ours, theirs, flags & os.O_CLOEXEC)
        fcntl.ioctl(self.questions, _ADD_DESCRIPTOR, request)


def next_call(questions: int) -> Call:
    notice = bytearray(80)
    fcntl.ioctl(questions, _RECEIVE, notice)
    id, pid, _, number, _, _, *arguments = struct.unpack("QIIiIQ6Q", notice)
    name = next(name for name, known in call_numbers().items() if known == number)
    return Call(questions, id, pid, name, tuple(arguments))


def install_filter(program: bytes) -> int:
    """Bind this process and its descendants, and return the descriptor at which their paused calls arrive."""
    _checked(_libc.prctl(*map(ctypes.c_ulong, (_SET_NO_NEW_PRIVILEGES, 1, 0, 0, 0))))
    steps = ctypes.create_string_buffer(program)
    header = struct.pack("HP", len(program) // 8, ctypes.addressof(steps))
    return _checked(_libc.syscall(*map(ctypes.c_long, (call_numbers()["seccomp"], _SET_FILTER, _NEW_LISTENER)), header))


def drop_capabilities() -> None:
    """Leave root with no more rights than any owner of its files."""
    _checked(_libc.capset(struct.pack("Ii", _CAPABILITY_VERSION, 0), bytes(24)))


def adopt_orphans() -> None:
    _checked(_libc.prctl(*map(ctypes.c_ulong, (_SET_CHILD_SUBREAPER, 1, 0, 0, 0))))


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
