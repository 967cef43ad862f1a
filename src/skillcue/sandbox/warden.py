"""A warden starts one job under nono, stays outside it, and ends all its processes when the job or skillcue ends."""

import contextlib
import errno
import json
import os
import resource
import select
import signal
import socket
import sys
from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING, NoReturn

import msgspec

from skillcue.sandbox.confined_files import remove_tree
from skillcue.sandbox.job import Job, proxy_variables, resource_limits, scratch_variables

if TYPE_CHECKING:
    from nono_py import CapabilitySet

_LINUX = sys.platform == "linux"
_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom")
_MACHINE_FACTS = ("/proc/cpuinfo", "/proc/meminfo", "/proc/stat", "/proc/filesystems", "/sys/devices/system/cpu")
# nono lets a job call most services. These would start programs, read the clipboard or fetch URLs for it.
_MACOS_SERVICES = (
    "coreservices.launchservicesd",
    "coreservices.appleevents",
    "lsd.open",
    "pasteboard",
    "nsurlsessiond",
)
_CANNOT_START = 125


@dataclass(frozen=True)
class Order:
    job: Job
    confined: bool
    proxy_port: int
    scratch: str


def fork_wardens() -> None:
    """Fork a warden for each set of descriptors that arrives on standard input, until that closes."""
    with contextlib.suppress(ImportError):  # Loaded once for all wardens. One that needs it reports its absence.
        _nono()
        import psutil  # noqa: F401

        if _LINUX:
            import skillcue.sandbox.mediation  # noqa: F401
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    requests = socket.socket(fileno=0)
    while descriptors := socket.recv_fds(requests, 1, 4)[1]:
        if os.fork() == 0:
            try:
                for number, descriptor in enumerate(descriptors[1:]):
                    os.dup2(descriptor, number)
                    os.close(descriptor)
                os.set_inheritable(descriptors[0], False)
                _keep(socket.socket(fileno=descriptors[0]))
            except BaseException as error:
                _fail(error)
            os._exit(0)
        for descriptor in descriptors:
            os.close(descriptor)


def _keep(control: socket.socket) -> None:
    order = msgspec.convert(json.loads(control.makefile("rb").readline()), Order)
    control.sendall(b"%d\n" % os.getpid())
    os.mkdir(order.scratch, 0o700)
    try:
        control.sendall(b"%d\n" % _run(order, control))
        os.closerange(1, 3)  # Their end tells skillcue that the job is over, and it need not wait for the tidying.
    finally:
        remove_tree(order.scratch)


def _run(order: Order, control: socket.socket) -> int:
    child_ended, alarm = socket.socketpair()
    alarm.setblocking(False)
    signal.set_wakeup_fd(alarm.fileno(), warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    if _LINUX:
        from skillcue.sandbox import kernel, mediation

        kernel.adopt_orphans()
    channel, far_end = socket.socketpair()
    if (child := os.fork()) == 0:
        try:
            _become(order, far_end)
        except BaseException as error:
            _fail(error)
    far_end.close()
    status = None
    try:
        questions = socket.recv_fds(channel, 1, 1)[1]
        while status is None:
            ready = select.select([control.fileno(), child_ended.fileno(), *questions], [], [])[0]
            if control.fileno() in ready:
                break
            if child_ended.fileno() in ready:
                child_ended.recv(4096)
                status = _reap().get(child)
            elif questions:
                mediation.answer(questions[0], (order.job.folder, order.scratch), order.proxy_port)
    finally:
        _end_descendants(child, running=status is None)
    code = -signal.SIGKILL if status is None else os.waitstatus_to_exitcode(status)
    return code if code >= 0 else 128 - code


def _become(order: Order, channel: socket.socket) -> NoReturn:
    job = order.job
    os.setsid()
    os.chdir(job.folder)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them, and a program would inherit that.
        signal.signal(number, signal.SIG_DFL)
    if order.confined:
        _confine(order, channel)
    for kind, limits in resource_limits(job).items():
        if _LINUX or kind != resource.RLIMIT_DATA:  # macOS refuses it. The job is weighed all the same.
            resource.setrlimit(kind, limits)
    proxy = proxy_variables(order.proxy_port) if order.proxy_port else {}
    os.execve(job.command[0], job.command, scratch_variables(order.scratch) | job.variables | proxy)


def _confine(order: Order, channel: socket.socket) -> None:
    nono = _nono()
    access = nono.CapabilitySet()
    read, write = nono.AccessMode.READ, nono.AccessMode.READ_WRITE
    modes = dict.fromkeys((*order.job.readable, *_MACHINE_FACTS), read)
    for path, mode in (modes | dict.fromkeys((*_DEVICES, order.job.folder, order.scratch), write)).items():
        if os.path.exists(path) and not os.path.islink(path):  # A rule on a link would open all of its target.
            (access.allow_path if os.path.isdir(path) else access.allow_file)(path, mode)
    if _LINUX:
        _apply_landlock(access, channel)
    else:
        _apply_seatbelt(access, order)


def _apply_seatbelt(access: "CapabilitySet", order: Order) -> None:
    for link in filter(os.path.islink, ("/etc", "/tmp", "/var", *order.job.readable)):
        access.platform_rule(f"(allow file-read-metadata (literal {json.dumps(link, ensure_ascii=False)}))")
    access.platform_rule('(allow file-read* file-write-data (subpath "/dev/fd"))')
    for service in _MACOS_SERVICES:
        access.platform_rule(f'(deny mach-lookup (global-name-prefix "com.apple.{service}"))')
    access.block_network()
    if order.proxy_port:
        # nono's `allow_localhost_port` would also let the job listen, on every port and address. These rules name
        # single operations, which Seatbelt ranks above the `(deny network*)` that nono puts after them.
        for family in ("AF_INET", "AF_INET6"):
            access.platform_rule(f"(allow system-socket (socket-domain {family}) (socket-type SOCK_STREAM))")
        access.platform_rule(f'(allow network-outbound (remote tcp "localhost:{order.proxy_port}"))')
    _nono().apply(access)


def _apply_landlock(access: "CapabilitySet", channel: socket.socket) -> None:
    """The network is left to the filter: Landlock knows only TCP, only by port, and only from Linux 6.7 on."""
    from skillcue.sandbox import kernel
    from skillcue.sandbox.syscall_filter import landlock_filter

    abi = _nono().detect_abi()
    _nono().apply_landlock_with_abi(access, abi)
    kernel.drop_capabilities()
    try:
        questions = kernel.install_filter(landlock_filter(guard_truncation=not abi.has_truncate))
    except OSError as error:
        if error.errno != errno.EBUSY:
            raise
        raise OSError("the only seccomp listener is taken, as it is under WSL 2. Use bubblewrap") from error
    socket.send_fds(channel, [b"."], [questions])


def _reap() -> dict[int, int]:
    ended = {}
    with contextlib.suppress(ChildProcessError):
        while (child := os.waitpid(-1, os.WNOHANG))[0]:
            ended[child[0]] = child[1]
    return ended


def _end_descendants(child: int, *, running: bool) -> None:
    """On Linux an orphan becomes the warden's child, so none is left once the warden has no children."""
    import psutil

    with contextlib.suppress(ChildProcessError):
        while True:
            found = psutil.Process().children(recursive=True) if running else []
            with contextlib.suppress(OSError):
                if running or not _LINUX:
                    os.killpg(child, signal.SIGKILL)
            for process in found:
                with contextlib.suppress(psutil.Error):
                    process.kill()
            if found:
                os.waitpid(-1, 0)
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
            running = True


def _nono() -> ModuleType:
    import nono_py

    return nono_py


def _fail(error: BaseException) -> NoReturn:
    with contextlib.suppress(OSError):
        os.write(2, f"the sandbox could not be set up: {error}\n".encode(errors="replace"))
    os._exit(_CANNOT_START)
