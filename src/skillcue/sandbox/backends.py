"""Picks the back end: bubblewrap where it works, else nono."""

import functools
import os
import shutil
import sys
import tempfile
import threading

from skillcue.errors import UnavailableError
from skillcue.sandbox.job import Backend
from skillcue.sandbox.preparation import plain_job
from skillcue.sandbox.process import run_job
from skillcue.sandbox.syscall_filter import MACHINES
from skillcue.settings import Settings
from skillcue.support.text import one_line

_REMEDIES = {
    "bubblewrap": "Install the bubblewrap package (sudo apt install bubblewrap), and let it make user namespaces",
    "nono": "nono needs macOS, or Linux 5.13 or later with Landlock switched on and a free seccomp listener",
}
_tried: dict[str, Backend | str] = {}
_trying = threading.Lock()


def choose_backend(settings: Settings) -> Backend:
    """The first back end that runs a trial command. Each is tried once in a process."""
    wanted = settings.sandbox
    names = [wanted] if wanted else list(_REMEDIES)
    faults = []
    for name in names:
        with _trying:
            tried = _tried[name] = _tried.get(name) or _try(name, settings)
        if not isinstance(tried, str):
            return tried
        faults.append(f"{name}: {tried}. {_REMEDIES[name]}.")
    other = " Unset SKILLCUE_SANDBOX or `sandbox` to try the other back end." if wanted else ""
    last_resort = "To run without a sandbox, with all your own access, pass --unconfined."
    raise UnavailableError(f"No sandbox works here, so nothing was run. {' '.join(faults)}{other} {last_resort}")


def unconfined_backend() -> Backend:
    from skillcue.sandbox import nono

    return functools.partial(nono.start, confined=False)


def _try(name: str, settings: Settings) -> Backend | str:
    """The back end, or what is wrong with it."""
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
        job = plain_job(settings, ("/bin/sh", "-c", ":"), os.path.realpath(folder))
        trial = run_job(backend, job, timeout=60, cancelled=threading.Event())
    if trial.exit_code:
        return one_line(trial.stderr.head.decode(errors="replace")).rstrip(".") or f"it ended with {trial.exit_code}"
    return backend
