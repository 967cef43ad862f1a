"""Picks the back end: bubblewrap where it works, else nono."""

import functools
import os
import shutil
import sys
import tempfile
import threading

from skillcue.errors import UnavailableError
from skillcue.sandbox.job import Backend, Job
from skillcue.sandbox.process import run_job
from skillcue.sandbox.syscall_filter import MACHINES
from skillcue.sandbox.system import system_view
from skillcue.text import one_line

_REMEDIES = {
    "bubblewrap": "Install the bubblewrap package, and let it make user namespaces",
    "nono": "nono needs macOS, or Linux 5.14 or later with Landlock switched on",
}
_working: dict[str, Backend] = {}


def choose_backend(wanted: str | None) -> tuple[str, Backend]:
    """The name and starter of the first back end that runs a trial command. Each is tried once in a process."""
    names = [wanted] if wanted else list(_REMEDIES)
    faults = []
    for name in names:
        if not (fault := _fault_of(name)):
            return name, _working[name]
        faults.append(f"{name}: {fault}. {_REMEDIES[name]}.")
    other = " Unset SKILLCUE_SANDBOX or `sandbox` to try the other back end." if wanted else ""
    last_resort = "To run without a sandbox, with all your own access, pass --unconfined."
    raise UnavailableError(f"No sandbox works here, so nothing was run. {' '.join(faults)}{other} {last_resort}")


def unconfined_backend() -> Backend:
    from skillcue.sandbox import nono

    return functools.partial(nono.start, confined=False)


@functools.cache
def _fault_of(name: str) -> str:
    if sys.platform == "linux" and os.uname().machine not in MACHINES:
        return f"the system call filter knows only {' and '.join(MACHINES)}"
    backend: Backend
    if name == "bubblewrap":
        from skillcue.sandbox import bubblewrap

        if sys.platform != "linux" or not (program := shutil.which("bwrap")):
            return "`bwrap` is not installed"
        backend = functools.partial(bubblewrap.start, program)
    else:
        from skillcue.sandbox import nono

        backend = nono.start
    with tempfile.TemporaryDirectory() as folder:
        job = Job(("/bin/sh", "-c", ":"), os.path.realpath(folder), system_view(()).readable, {}, 1 << 30)
        trial = run_job(backend, job, timeout=60, cancelled=threading.Event())
    if trial.exit_code:
        return one_line(trial.stderr.head.decode(errors="replace")).rstrip(".") or f"it ended with {trial.exit_code}"
    _working[name] = backend
    return ""
