"""One conversation's sandbox: its workspace, its copies of skills, and the commands that run among them."""

import builtins
import contextlib
import math
import os
import shlex
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from skillcue.catalog import Entry
from skillcue.catalog.requirements import user_variables
from skillcue.errors import SkillcueError, UnavailableError, UsageError
from skillcue.sandbox import file_tools, hints
from skillcue.sandbox.access import Access, access_of, grant_holder, outer_skill
from skillcue.sandbox.asking import Ask, Asker, keep_relayed_answers
from skillcue.sandbox.copies import Copies, check_pool_lock
from skillcue.sandbox.first_use import CONFIG_FILE
from skillcue.sandbox.job import Backend, Cancelled, Job
from skillcue.sandbox.package_lists import packages_for
from skillcue.sandbox.preparation import plain_job, python_for, with_hosts, words_of
from skillcue.sandbox.process import OUTPUT_BYTES, run_job
from skillcue.sandbox.workspace import Workspace, copies_folder
from skillcue.settings import Settings
from skillcue.support.redaction import Masker, is_stand_in, secret_variables

_HINTED_CHARACTERS = 4000


@dataclass(frozen=True)
class Outcome:
    """How a command ended. Granted and configured secrets are already hidden."""

    exit_code: int
    stdout: str
    stderr: str
    timed_out: bool = False
    hint: str = ""
    """The missing grant or the next step, written for the model."""


class Sandbox:
    """Creates nothing until it is used, and may be used from several threads.

    `user` keeps one person's workspaces and first-use settings from another's. `ask` puts a question to the user:
    a first-use setting, or whether to install packages.
    """

    def __init__(
        self,
        settings: Settings,
        *,
        workspace: Path | None = None,
        user: str = "",
        unconfined: bool = False,
        ask: Ask | None = None,
    ) -> None:
        self.settings, self.user, self.unconfined, self._asker = settings, user, unconfined, Asker(ask)
        self._workspace = Workspace(settings, Path(workspace) if workspace else None, user)
        self._copies: Copies | None = None
        self._skills: dict[str, Entry] = {}
        self._secrets, self._masked = Masker(), set[str]()
        self._running: set[threading.Event] = set()
        self._lock = threading.RLock()
        self.attached: tuple[str, ...] = ()
        if workspace and settings.project.resolve().is_relative_to(self._workspace.path):  # It holds the .env.
            found = secret_variables(user_variables(settings))
            self._secrets.add_variables({name: value for name, value in found.items() if not is_stand_in(value)})

    @property
    def workspace(self) -> Path:
        """The working folder of commands, which this creates."""
        with self._lock:
            return Path(self._workspace.open())

    @property
    def workspace_path(self) -> Path:
        """Where the workspace is or will be. Keep it to resume: the paths of loaded skills depend on it."""
        return Path(self._workspace.path)

    @property
    def used(self) -> bool:
        """Whether the workspace has been made or handed out, so that a conversation must remember it."""
        return self._workspace.opened or bool(self._skills)

    def add_skills(self, entries: Sequence[Entry]) -> dict[str, str]:
        """Make skills readable, and return the folder of each that has one, as commands see it."""
        paths = {}
        for entry in entries:
            if entry.folder:
                check_pool_lock(entry)
                outer = outer_skill(entry)
                with self._lock:
                    self._skills[self._copied().add(outer)] = outer
                    paths[entry.id] = path = self._copied().add(entry)
                    self._skills[path] = entry
        return paths

    def run(
        self,
        command: str | Sequence[str],
        *,
        skill: Entry | None = None,
        timeout: float = 60,
        stdin: bytes = b"",
        output_limit: int = OUTPUT_BYTES,
        cancelled: threading.Event | None = None,
    ) -> Outcome:
        """Run a shell line, or a program with its arguments, in the workspace.

        `skill` picks the grant, the Python environment and the first-use settings. Setting `cancelled` ends this
        command alone. An UnavailableError says that no sandbox works, or that the skill's packages did not install.
        """
        words = words_of(command)
        if not (timeout > 0 and math.isfinite(timeout)):
            raise UsageError("The timeout must be a number of seconds above 0.")
        cancelled = cancelled or threading.Event()
        self._running.add(cancelled)
        try:
            backend, line = self._backend(), command if isinstance(command, str) else shlex.join(command)
            job, access = self._prepare(words, line, skill, backend, cancelled)
            done = run_job(backend, job, timeout=timeout, cancelled=cancelled, stdin=stdin, output_limit=output_limit)
        except Cancelled:
            return Outcome(130, "", "", hint="It was cancelled.")
        finally:
            self._running.discard(cancelled)
        stdout, stderr = done.stdout.text(self._known_secrets()), done.stderr.text(self._known_secrets())
        ends = f"{stderr[-_HINTED_CHARACTERS:]}\n{stdout[-_HINTED_CHARACTERS:]}"
        if self.unconfined:
            hint = hints.limit_hint(done, timeout, job.memory)
        else:
            hint = hints.hint_for(done, line, ends, access, timeout, job.memory)
        return Outcome(done.exit_code, stdout, stderr, done.ending == "timeout", self.mask(hint))

    def cancel(self) -> None:
        """End whatever is running or waiting to run."""
        for cancelled in tuple(self._running):
            cancelled.set()

    def read(self, path: str) -> bytes:
        """A file of the workspace or of a loaded skill, with secrets hidden."""
        with self._lock:
            return self._known_secrets().mask_bytes(file_tools.read(self._workspace, self._copied(), path))

    def list(self, path: str = ".") -> builtins.list[str]:
        """The names in a folder. Those of folders end in a slash."""
        with self._lock:
            return file_tools.listing(self._workspace, self._copied(), path)

    def write(self, path: str, data: bytes) -> str:
        """Write a file in the workspace, and return its full path.

        Writing to a loaded skill's config.json leaves that file alone, and keeps the answers to its questions.
        """
        with self._lock:
            folder, name = os.path.split(os.path.normpath(path))
            if name == CONFIG_FILE and (entry := self._skills.get(folder)):
                access = access_of(self.settings, entry, self.user)
                if access.declared:
                    keep_relayed_answers(access, data)
                    return path
            label = next((label for label in self._known_secrets().labels.values() if label.encode() in data), None)
            if label and os.path.lexists(self.workspace_path / path):
                raise UsageError(f"{path}: {label} would overwrite the real value. Edit the file with a command.")
            return file_tools.write(self._workspace, self._copied(), path, data)

    def attach(self, file: Path) -> str:
        """Copy one of the user's files into the workspace, and return its path there."""
        with self._lock:
            self.attached += (self._workspace.attach(Path(file)),)
            return self.attached[-1]

    def files_made(self) -> builtins.list[str]:
        """The absolute paths of the files that are new or changed since this sandbox opened the workspace."""
        return self._workspace.files_made()

    def first_use(self, entry: Entry) -> str:
        """Ask for a skill's settings if they were never given, and return what the model should know of them."""
        entry = grant_holder(entry)
        if not entry.folder or not (entry.folder / CONFIG_FILE).is_file():
            return ""
        access = self._asker.for_settings(access_of(self.settings, entry, self.user))
        return self.mask(hints.first_use_text(access, self.add_skills([entry])[entry.id]))

    def missing_access(self, entry: Entry) -> str:
        """What a skill asks for and has not been granted, with the command that grants it. Empty if nothing."""
        return hints.missing_access(access_of(self.settings, entry, self.user)) if entry.folder else ""

    def mask(self, text: str) -> str:
        """The text with the granted and configured secrets of the loaded skills hidden."""
        return self._known_secrets().mask(text) if text else text

    def close(self) -> None:
        """End what is running. The files that were made stay."""
        self.cancel()
        if self.used:
            self._workspace.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _copied(self) -> Copies:
        self._copies = self._copies or Copies(self.settings, copies_folder(self.settings, self._workspace.path))
        return self._copies

    def _backend(self) -> Backend:
        if os.name != "posix":
            raise UnavailableError("Skills' code runs only on Linux and macOS. On Windows, run skillcue in WSL.")
        from skillcue.sandbox.backends import choose_backend, unconfined_backend

        return unconfined_backend() if self.unconfined else choose_backend(self.settings)

    def _prepare(
        self, words: tuple[str, ...], line: str, skill: Entry | None, backend: Backend, cancelled: threading.Event
    ) -> tuple[Job, Access | None]:
        copy = self.add_skills([skill]).get(skill.id) if skill else None
        with self._lock:
            for entry in self._skills.values():
                check_pool_lock(entry)
            workspace, contents = self._workspace.open(), self._copied().make()
            programs = tuple(sorted({name for entry in self._skills.values() for name in entry.needs_programs}))
        copies = (self._copied().root,) if contents else ()
        if not (skill and copy):
            return plain_job(self.settings, words, workspace, programs).plus(copies, {}), None
        # The grant is looked up by what was copied, so an edit in between cannot run under the old grant.
        holder = grant_holder(skill)
        held = self.add_skills([holder])[holder.id]
        access = self._asker.for_settings(Access(self.settings, holder, contents[held], self.user))
        if packages_for(line, holder, access.packages):
            access = self._asker.for_packages(access)
        self._note_secrets(access)
        job = plain_job(self.settings, words, workspace, programs, python_for(access, line, held, backend, cancelled))
        job = with_hosts(job, () if self.unconfined else access.granted.hosts)
        return job.plus(copies, access.variables | {"SKILL_DIR": copy, "CLAUDE_SKILL_DIR": copy}), access

    def _note_secrets(self, access: Access) -> None:
        with self._lock:
            self._secrets.add_variables(secret_variables(access.granted_variables))
            self._secrets.add_variables(access.secret_settings)

    def _known_secrets(self) -> Masker:
        """A resumed conversation's files may hold the secrets of a skill that has run nothing in this process."""
        with self._lock:
            for entry in self._skills.values():
                if entry.path not in self._masked:
                    self._masked.add(entry.path)
                    with contextlib.suppress(SkillcueError):  # Running the skill reports it.
                        self._note_secrets(access_of(self.settings, entry, self.user))
        return self._secrets
