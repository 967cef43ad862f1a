"""The seccomp filters that close what namespaces and Landlock leave open, for x86-64 and 64-bit Arm.

They are assembled here because libseccomp is a system package, and a first run must need none.
"""

import errno
import functools
import os
import struct
from dataclasses import dataclass

MACHINES = ("x86_64", "aarch64")
_AUDIT_ARCHITECTURES = (0xC000003E, 0xC00000B7)
# Each call's number on each of MACHINES.
# fmt: off
_NUMBERS: dict[str, tuple[int, int | None]] = {
    "open": (2, None), "openat": (257, 56), "openat2": (437, 437), "truncate": (76, 45), "ioctl": (16, 29),
    "fcntl": (72, 25), "socket": (41, 198), "socketpair": (53, 199), "connect": (42, 203), "bind": (49, 200),
    "listen": (50, 201), "sendto": (44, 206), "sendmsg": (46, 211), "sendmmsg": (307, 269),
    "chmod": (90, None), "fchmod": (91, 52), "fchmodat": (268, 53), "chown": (92, None), "fchown": (93, 55),
    "lchown": (94, None), "fchownat": (260, 54), "utime": (132, None), "utimes": (235, None),
    "futimesat": (261, None), "utimensat": (280, 88), "setxattr": (188, 5), "lsetxattr": (189, 6),
    "fsetxattr": (190, 7), "removexattr": (197, 14), "lremovexattr": (198, 15), "fremovexattr": (199, 16),
    "kill": (62, 129), "tkill": (200, 130), "tgkill": (234, 131), "rt_sigqueueinfo": (129, 138),
    "rt_tgsigqueueinfo": (297, 240), "pidfd_send_signal": (424, 424), "prlimit64": (302, 261),
    "setpriority": (141, 140), "ioprio_set": (251, 30), "sched_setparam": (142, 118),
    "sched_setscheduler": (144, 119), "sched_setaffinity": (203, 122), "sched_setattr": (314, 274),
    "shmget": (29, 194), "shmat": (30, 196), "shmctl": (31, 195), "semget": (64, 190), "semop": (65, 193),
    "semctl": (66, 191), "semtimedop": (220, 192), "msgget": (68, 186), "msgsnd": (69, 189), "msgrcv": (70, 188),
    "msgctl": (71, 187), "mq_open": (240, 180), "mq_unlink": (241, 181), "inotify_add_watch": (254, 27),
    "add_key": (248, 217), "request_key": (249, 218), "keyctl": (250, 219), "io_uring_setup": (425, 425),
    "bpf": (321, 280), "perf_event_open": (298, 241), "userfaultfd": (323, 282), "syslog": (103, 116),
    "unshare": (272, 97), "clone": (56, 220), "clone3": (435, 435), "seccomp": (317, 277), "fallocate": (285, 47),
}
# fmt: on
_FIRST_UNKNOWN = 452  # Later calls include new ways to set modes and attributes. C libraries do without them.

_LOAD = 0x20
_AND = 0x54
_IF_EQUAL = 0x15
_IF_AT_LEAST = 0x35
_RETURN = 0x06
_ALLOW = 0x7FFF0000
_NOTIFY = 0x7FC00000
_KILL = 0x80000000
_FAIL = 0x00050000
_DENY = _FAIL | errno.EPERM
_ABSENT = _FAIL | errno.ENOSYS
_ALL = 0xFFFFFFFF
_INET = 2
_INET6 = 10
_NETLINK = 16
_STREAM = 1
_SEQPACKET = 5
_TCP = 6
_NEW_USER = 0x10000000
_FAST_OPEN = 0x20000000
_SET_OWNER = 8
_SET_OWNER_EX = 15
_SET_FLAGS = 0x40086602
_SET_ATTRIBUTES = 0x401C5820
_SET_SOCKET_OWNER = 0x8901
_SET_SOCKET_GROUP = 0x8902

FILE_CALLS = ("chmod", "fchmod", "fchmodat", "chown", "fchown", "lchown", "fchownat", "utimensat")
PROCESS_CALLS = (
    *("kill", "tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo", "prlimit64"),
    *("sched_setparam", "sched_setscheduler", "sched_setaffinity", "sched_setattr"),
)
"""Calls whose first argument names a process."""


@dataclass(frozen=True)
class _FilterRule:
    """The first rule that fits decides. A condition is an argument's index, a mask and the value under the mask."""

    calls: str
    action: int
    conditions: tuple[tuple[int, int, int], ...] = ()


_SHARED = (
    _FilterRule("add_key request_key keyctl bpf perf_event_open userfaultfd syslog", _DENY),
    _FilterRule("io_uring_setup clone3", _ABSENT),  # A filter cannot see what these are asked to do.
    # It can take a whole disk between two checks of the quota. Programs expect some file systems to lack it.
    _FilterRule("fallocate", _FAIL | errno.EOPNOTSUPP),
    _FilterRule("unshare clone", _DENY, ((0, _NEW_USER, _NEW_USER),)),
    # One of a pair of datagram sockets could still send to any socket by its path.
    *(_FilterRule("socketpair", _ALLOW, ((1, 0xF, kind),)) for kind in (_STREAM, _SEQPACKET)),
    _FilterRule("socket socketpair", _DENY),
)
_BUBBLEWRAP = (*(_FilterRule("socket", _ALLOW, ((0, _ALL, family),)) for family in (_INET, _INET6, _NETLINK)), *_SHARED)
_LANDLOCK = (
    *(
        _FilterRule("socket", _ALLOW, ((0, _ALL, family), (1, 0xF, _STREAM), (2, _ALL, protocol)))
        for family in (_INET, _INET6)
        for protocol in (0, _TCP)
    ),
    _FilterRule("bind listen", _DENY),
    _FilterRule("sendto sendmmsg", _DENY, ((3, _FAST_OPEN, _FAST_OPEN),)),  # It connects without `connect`.
    _FilterRule("sendmsg", _DENY, ((2, _FAST_OPEN, _FAST_OPEN),)),
    _FilterRule(" ".join(call for call in PROCESS_CALLS if call != "kill"), _ALLOW, ((0, _ALL, 0),)),
    _FilterRule(" ".join(("connect", *FILE_CALLS, *PROCESS_CALLS)), _NOTIFY),
    _FilterRule("setpriority", _ALLOW, ((0, _ALL, 0), (1, _ALL, 0))),
    _FilterRule("setpriority ioprio_set utime utimes futimesat inotify_add_watch", _DENY),
    _FilterRule("setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr", _FAIL | errno.EOPNOTSUPP),
    _FilterRule("shmget shmat shmctl semget semop semctl semtimedop", _DENY),
    _FilterRule("msgget msgsnd msgrcv msgctl mq_open mq_unlink", _DENY),
    *(_FilterRule("fcntl", _DENY, ((1, _ALL, request),)) for request in (_SET_OWNER, _SET_OWNER_EX)),
    *(
        _FilterRule("ioctl", _DENY, ((1, _ALL, request),))
        for request in (_SET_FLAGS, _SET_ATTRIBUTES, _SET_SOCKET_OWNER, _SET_SOCKET_GROUP)
    ),
    _FilterRule("openat2 pidfd_send_signal", _ABSENT),
    *_SHARED,
)
_TRUNCATION = (  # Landlock guards it only from Linux 6.2 on.
    _FilterRule("truncate", _DENY),
    *(
        _FilterRule(call, _DENY, ((index, os.O_TRUNC | 3, os.O_TRUNC | no_writing),))
        for call, index in (("open", 1), ("openat", 2))
        for no_writing in (0, 3)
    ),
)


@functools.cache
def syscall_numbers() -> dict[str, int]:
    """The calls that this machine has."""
    column = MACHINES.index(os.uname().machine)
    return {name: number for name, row in _NUMBERS.items() if (number := row[column]) is not None}


@functools.cache
def bubblewrap_filter() -> bytes:
    """Leaves only the kinds of socket that a network namespace confines."""
    return _assemble(_BUBBLEWRAP)


@functools.cache
def landlock_filter(*, guard_truncation: bool) -> bytes:
    """Refuses what Landlock does not govern, or passes it to the supervisor."""
    return _assemble(_LANDLOCK + (_TRUNCATION if guard_truncation else ()))


def _assemble(rules: tuple[_FilterRule, ...]) -> bytes:
    """Classic BPF: an instruction is its code, the steps to skip if true and if false, and a constant."""
    architecture = _AUDIT_ARCHITECTURES[MACHINES.index(os.uname().machine)]
    numbers = syscall_numbers()
    program = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, architecture), (_RETURN, 0, 0, _KILL)]
    program += [(_LOAD, 0, 0, 0), (_IF_AT_LEAST, 0, 1, _FIRST_UNKNOWN), (_RETURN, 0, 0, _ABSENT)]
    for call in dict.fromkeys(call for rule in rules for call in rule.calls.split()):
        body = [step for rule in rules if call in rule.calls.split() for step in _instructions(rule)]
        if call in numbers:
            program += [(_IF_EQUAL, 0, len(body) + 1, numbers[call]), *body, (_RETURN, 0, 0, _ALLOW)]
    return b"".join(struct.pack("HBBI", *step) for step in [*program, (_RETURN, 0, 0, _ALLOW)])


def _instructions(rule: _FilterRule) -> list[tuple[int, int, int, int]]:
    steps = [(_RETURN, 0, 0, rule.action)]
    for index, mask, value in rule.conditions:
        steps = [(_LOAD, 0, 0, 16 + 8 * index), (_AND, 0, 0, mask), (_IF_EQUAL, 0, len(steps), value), *steps]
    return steps
