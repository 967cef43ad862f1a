"""A cached Python environment for each list of packages, made with uv.

Wheels are only unpacked, so uv fetches those with the user's own settings. A list that needs anything built, or
that names URLs, paths or options, is installed inside the sandbox.
"""

import functools
import os
import re
import sys
import threading
from dataclasses import dataclass
from pathlib import Path

from skillcue.errors import UnavailableError
from skillcue.sandbox.confined_files import remove_tree
from skillcue.sandbox.grants import PLAIN_REQUIREMENT
from skillcue.sandbox.hosts import format_host, parse_host
from skillcue.sandbox.job import Backend, Cancelled, Job
from skillcue.sandbox.preparation import plain_job, with_hosts
from skillcue.sandbox.process import Finished, run_job
from skillcue.settings import Settings
from skillcue.support.cache import digest_of
from skillcue.support.text import one_line

_INSTALLING_SECONDS = 1800
_INDEX_VARIABLES = ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL")
_BUILD_VARIABLES = ("UV_COMPILE_BYTECODE", "UV_NO_BINARY", "UV_NO_BUILD")
_NEEDS_BUILDING = re.compile("usable wheels|building (from source|source distributions?) .*disabled", re.IGNORECASE)
_LOGIN = re.compile(r"(?<=://)[^/\s]+@")


@dataclass(frozen=True)
class Installation:
    settings: Settings
    lines: tuple[str, ...]
    skill_folder: str
    skill_hash: str
    backend: Backend
    cancelled: threading.Event

    def ready(self) -> str:
        """The environment's folder. It is marked only once it is whole, so a kill leaves nothing half made in use."""
        mark = self._folder.with_suffix(".ready")
        if not (mark.exists() and self._folder.exists()):
            import filelock

            try:
                with filelock.FileLock(mark.with_suffix(".lock")).acquire(cancel_check=self.cancelled.is_set):
                    if not (mark.exists() and self._folder.exists()):
                        mark.unlink(missing_ok=True)
                        self._install()
                        mark.touch()
            except filelock.Timeout:
                raise Cancelled from None
        return str(self._folder)

    @functools.cached_property
    def _plain(self) -> bool:
        return all(map(PLAIN_REQUIREMENT.fullmatch, self.lines))

    @functools.cached_property
    def _folder(self) -> Path:
        """Skills share an environment only where the list means the same for each."""
        parts = [sys.base_prefix, sys.version, "" if self._plain else self.skill_hash, *sorted(self.lines)]
        return Path(os.path.realpath(self.settings.cache)) / "environments" / digest_of("\n".join(parts))[:16]

    def _install(self) -> None:
        import venv

        remove_tree(self._folder)
        venv.create(self._folder, symlinks=True)
        (self._folder / "requirements.txt").write_text("\n".join(self.lines), encoding="utf-8")
        if not (self._plain and self._install_wheels()):
            self._install_confined()
        # Commands cannot write here, so without this each of them would compile every module again.
        self._run(self.backend, self._job(("/bin/sh", "-c", "python -m compileall -qq lib")))

    def _install_wheels(self) -> bool:
        """False if something must be built. Compiling would start the new Python, which runs packages' .pth files."""
        from skillcue.sandbox.backends import unconfined_backend

        command = (*self._uv(), "--only-binary", ":all:", "--no-compile-bytecode")
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(_BUILD_VARIABLES)}
        variables = {"HOME": os.path.expanduser("~"), **inherited, **_index_variable(_index())}
        # Started at the top, uv finds no project's uv.toml that could send it to another index.
        done = self._run(unconfined_backend(), Job(command, "/", (), variables, self._job(()).memory))
        if done.exit_code and not _NEEDS_BUILDING.search(_errors_of(done)):
            raise _failure(done)
        return done.exit_code == 0

    def _install_confined(self) -> None:
        """Build code gets the network and the new environment, but none of the user's files, variables or logins."""
        command, readable = self._uv(), self._uv()[:1]
        if not self._plain:  # Its paths are relative to the skill, and a build writes beside its sources.
            script = 'cp -R "$0" source && cd source && exec "$@"'
            command, readable = ("/bin/sh", "-c", script, self.skill_folder, *command), (*readable, self.skill_folder)
        index = _LOGIN.sub("", _index())
        hosts = ("*", *([format_host(*parse_host(index))] if index.startswith("http") else []))
        cache = self._folder / "cache"  # Not the temporary folder, which may count as memory.
        job = self._job(command).plus(readable, {"UV_CACHE_DIR": str(cache), **_index_variable(index)})
        done = self._run(self.backend, with_hosts(job, hosts))
        remove_tree(cache)
        if done.exit_code:
            raise _failure(done)

    def _uv(self) -> tuple[str, ...]:
        from uv import find_uv_bin

        target = ("--python", f"{self._folder}/bin/python", "--requirements", f"{self._folder}/requirements.txt")
        # Linked files would let whatever may write in this environment change uv's cache, and so every other one.
        manner = ("--link-mode", "copy", "--no-python-downloads", "--no-progress", "--color", "never")
        return (os.path.realpath(find_uv_bin()), "pip", "install", *target, *manner)

    def _job(self, command: tuple[str, ...]) -> Job:
        return plain_job(self.settings, command, str(self._folder), environment=str(self._folder))

    def _run(self, backend: Backend, job: Job) -> Finished:
        done = run_job(backend, job, timeout=_INSTALLING_SECONDS, cancelled=self.cancelled)
        if done.ending == "cancel":
            raise Cancelled
        return done


def _index() -> str:
    return next(filter(None, map(os.environ.get, _INDEX_VARIABLES)), "")


def _index_variable(index: str) -> dict[str, str]:
    return {"UV_DEFAULT_INDEX": index} if index else {}


def _errors_of(done: Finished) -> str:
    return _LOGIN.sub("", one_line((done.stderr.head + done.stderr.tail).decode(errors="replace")))


def _failure(done: Finished) -> UnavailableError:
    cause = f"uv said: {_errors_of(done)[-1200:]}" if done.ending == "exit" else f"It met a limit: {done.ending}."
    return UnavailableError(f"The skill's Python packages could not be installed. Check its list. {cause}")
