"""The nono back end: Landlock on Linux and Seatbelt on macOS.

Each job has a supervisor: a process that starts the job, stays outside its confinement, and ends all its processes when
the job or skillcue ends. Confinement cannot be undone and a program with threads cannot fork safely, so supervisors are
forked by a fork server, which skillcue starts on first use. It runs this module, which therefore imports little.
"""

import atexit
import contextlib
import errno
import json
import os
import resource
import select
import signal
import socket
import subprocess
import sys
import threading
from dataclasses import dataclass
from typing import TYPE_CHECKING, NoReturn

from skillcue.sandbox.backends import Job, RunningJob, Streams
from skillcue.sandbox.backends.seccomp import landlock_filter
from skillcue.sandbox.files import remove_tree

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
_FORK_SERVER = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve_forks; serve_forks()"
_fork_server: tuple[subprocess.Popen[bytes], socket.socket] | None = None
_fork_server_lock = threading.Lock()


@dataclass(frozen=True)
class SupervisorRequest:
    """The line that a supervisor reads from its control socket. It replies with its pid, and later the exit code."""

    job: Job
    confined: bool
    proxy_port: int
    scratch: str


# In skillcue's own process.


def start(job: Job, streams: Streams, *, confined: bool = True) -> RunningJob:
    import tempfile

    listener = socket.create_server(("127.0.0.1", 0)) if job.hosts else None
    scratch = os.path.join(os.path.realpath(tempfile.gettempdir()), f"skillcue-{os.urandom(8).hex()}")
    request = SupervisorRequest(job, confined, listener.getsockname()[1] if listener else 0, scratch)
    control, their_control = socket.socketpair()
    with their_control, _fork_server_lock:
        socket.send_fds(_connect_to_fork_server(), [b"."], [their_control.fileno(), *streams])
    replies = control.makefile("rb")
    pid = 0
    with contextlib.suppress(ConnectionError, ValueError):
        # Unlike msgspec, `json` can carry a path or a variable that is not UTF-8.
        control.sendall(json.dumps(request, default=vars).encode() + b"\n")
        pid = int(replies.readline())

    def stop() -> None:
        with contextlib.suppress(OSError):
            control.shutdown(socket.SHUT_WR)

    def wait() -> int:
        with control, replies, contextlib.suppress(ConnectionError, ValueError):
            return int(replies.readline())
        return _CANNOT_START

    return RunningJob(pid, stop, wait, listener, scratch=scratch)


def _connect_to_fork_server() -> socket.socket:
    global _fork_server
    if _fork_server is None or _fork_server[0].poll() is not None:
        _stop_fork_server()
        ours, theirs = socket.socketpair()
        with theirs:
            command = [sys.executable, "-I", "-c", _FORK_SERVER, *filter(os.path.isabs, sys.path)]
            process = subprocess.Popen(
                command, stdin=theirs.fileno(), stdout=subprocess.DEVNULL, cwd="/", env={}, start_new_session=True
            )
        _fork_server = process, ours
    return _fork_server[1]


@atexit.register
def _stop_fork_server() -> None:
    if _fork_server:
        process, connection = _fork_server
        connection.close()
        process.kill()
        process.wait()


# In the fork server and its supervisors.


def serve_forks() -> None:
    """Fork a supervisor for each set of descriptors that arrives on standard input, until that closes."""
    with contextlib.suppress(ImportError):  # Loaded once for all supervisors. One that needs it reports its absence.
        for module in ("psutil", "skillcue.sandbox.backends.seccomp_notify", "nono_py"):
            __import__(module)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    requests = socket.socket(fileno=0)
    while descriptors := socket.recv_fds(requests, 1, 4)[1]:
        if os.fork() == 0:
            try:
                _supervise(*descriptors)
            except BaseException as error:
                _fail(error)
            os._exit(0)
        for descriptor in descriptors:
            os.close(descriptor)


def _supervise(control_descriptor: int, *streams: int) -> None:
    for number, descriptor in enumerate(streams):
        os.dup2(descriptor, number)
        os.close(descriptor)
    os.set_inheritable(control_descriptor, False)
    control = socket.socket(fileno=control_descriptor)
    fields = json.loads(control.makefile("rb").readline())
    request = SupervisorRequest(Job(**fields.pop("job")), **fields)
    control.sendall(b"%d\n" % os.getpid())
    os.mkdir(request.scratch, 0o700)
    try:
        control.sendall(b"%d\n" % _run(request, control))
        os.closerange(1, 3)  # Their end tells skillcue that the job is over, so it need not wait for the clean-up.
    finally:
        remove_tree(request.scratch)


def _run(request: SupervisorRequest, control: socket.socket) -> int:
    """Run the job until its first process ends or skillcue closes `control`, and return its exit code."""
    from skillcue.sandbox.backends import seccomp_notify

    child_ended, wakeup = socket.socketpair()
    wakeup.setblocking(False)
    signal.set_wakeup_fd(wakeup.fileno(), warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    if _LINUX:
        seccomp_notify.adopt_orphans()
    channel, their_channel = socket.socketpair()
    if (child := os.fork()) == 0:
        try:
            _exec_job(request, their_channel)
        except BaseException as error:
            _fail(error)
    their_channel.close()
    status = None
    try:
        listeners = socket.recv_fds(channel, 1, 1)[1]  # Empty where no seccomp filter is installed.
        while status is None:
            ready = select.select([control.fileno(), child_ended.fileno(), *listeners], [], [])[0]
            if control.fileno() in ready:
                break
            if child_ended.fileno() in ready:
                child_ended.recv(4096)
                status = _reap_children().get(child)
            elif listeners:
                seccomp_notify.answer_syscall(listeners[0], (request.job.folder, request.scratch), request.proxy_port)
    finally:
        _end_descendants(child, running=status is None)
    code = -signal.SIGKILL if status is None else os.waitstatus_to_exitcode(status)
    return code if code >= 0 else 128 - code


def _reap_children() -> dict[int, int]:
    """The status of each child that has ended, by its pid."""
    ended = {}
    with contextlib.suppress(ChildProcessError):
        while (child := os.waitpid(-1, os.WNOHANG))[0]:
            ended[child[0]] = child[1]
    return ended


def _end_descendants(child: int, *, running: bool) -> None:
    """On Linux an orphan becomes the supervisor's child, so none is left once the supervisor has no children."""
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


def _fail(error: BaseException) -> NoReturn:
    with contextlib.suppress(OSError):
        os.write(2, f"the sandbox could not be set up: {error}\n".encode(errors="replace"))
    os._exit(_CANNOT_START)


# In the job's first process, before it becomes the command.


def _exec_job(request: SupervisorRequest, channel: socket.socket) -> NoReturn:
    job = request.job
    os.setsid()
    os.chdir(job.folder)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them, and a program would inherit that.
        signal.signal(number, signal.SIG_DFL)
    if request.confined:
        _confine(request, channel)
    for kind, limits in job.resource_limits().items():
        if _LINUX or kind != resource.RLIMIT_DATA:  # macOS refuses it. The job's memory is measured all the same.
            resource.setrlimit(kind, limits)
    os.execve(job.command[0], job.command, job.environment(request.scratch, request.proxy_port))


def _confine(request: SupervisorRequest, channel: socket.socket) -> None:
    from nono_py import AccessMode, CapabilitySet

    access = CapabilitySet()
    modes = dict.fromkeys((*request.job.readable, *_MACHINE_FACTS), AccessMode.READ)
    modes |= dict.fromkeys((*_DEVICES, request.job.folder, request.scratch), AccessMode.READ_WRITE)
    for path, mode in modes.items():
        if os.path.exists(path) and not os.path.islink(path):  # A rule on a link would open all of its target.
            allow = access.allow_path if os.path.isdir(path) else access.allow_file
            allow(path, mode)
    if _LINUX:
        _apply_landlock(access, channel)
    else:
        _apply_seatbelt(access, request)


def _apply_landlock(access: "CapabilitySet", channel: socket.socket) -> None:
    """The network is left to the filter: Landlock knows only TCP, only by port, and only from Linux 6.7 on."""
    import nono_py

    from skillcue.sandbox.backends import seccomp_notify

    abi = nono_py.detect_abi()
    nono_py.apply_landlock_with_abi(access, abi)
    seccomp_notify.drop_capabilities()
    try:
        listener = seccomp_notify.install_filter(landlock_filter(guard_truncation=not abi.has_truncate))
    except OSError as error:
        if error.errno != errno.EBUSY:
            raise
        raise OSError("the only seccomp listener is taken, as it is under WSL 2. Use bubblewrap") from error
    socket.send_fds(channel, [b"."], [listener])


def _apply_seatbelt(access: "CapabilitySet", request: SupervisorRequest) -> None:
    import nono_py

    for link in filter(os.path.islink, ("/etc", "/tmp", "/var", *request.job.readable)):
        access.platform_rule(f"(allow file-read-metadata (literal {json.dumps(link, ensure_ascii=False)}))")
    access.platform_rule('(allow file-read* file-write-data (subpath "/dev/fd"))')
    for service in _MACOS_SERVICES:
        access.platform_rule(f'(deny mach-lookup (global-name-prefix "com.apple.{service}"))')
    access.block_network()
    if request.proxy_port:
        # nono's `allow_localhost_port` would also let the job listen, on every port and address. These rules name
        # single operations, which Seatbelt ranks above the `(deny network*)` that nono puts after them.
        for family in ("AF_INET", "AF_INET6"):
            access.platform_rule(f"(allow system-socket (socket-domain {family}) (socket-type SOCK_STREAM))")
        access.platform_rule(f'(allow network-outbound (remote tcp "localhost:{request.proxy_port}"))')
    nono_py.apply(access)
