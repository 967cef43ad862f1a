"""One conversation's sandbox: its workspace, its copies of skills, and the commands that run among them."""

import builtins
import math
import os
import shlex
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import msgspec

from skillcue.catalog import Entry
from skillcue.catalog.requirements import check_lock
from skillcue.errors import UnavailableError, UsageError
from skillcue.files import MEGABYTE
from skillcue.sandbox import file_tools, hints
from skillcue.sandbox.access import Access, access_of
from skillcue.sandbox.copies import Copies
from skillcue.sandbox.first_use import CONFIG_FILE, Question, Scalar, as_text, declared_settings, save_answers
from skillcue.sandbox.grants import Grant
from skillcue.sandbox.job import Backend, Job
from skillcue.sandbox.masking import Secrets
from skillcue.sandbox.package_lists import packages_for
from skillcue.sandbox.process import OUTPUT_BYTES, Capture, run_job
from skillcue.sandbox.workspace import Workspace, copies_folder
from skillcue.settings import Settings

_LONGEST_COMMAND = 120_000  # Linux takes 128 KiB in one argument.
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
        ask: Callable[[Question], str | None] | None = None,
    ) -> None:
        self.settings, self.user, self.unconfined, self._ask = settings, user, unconfined, ask
        self._workspace = Workspace(settings, Path(workspace) if workspace else None, user)
        self._copies: Copies | None = None
        self._skills: dict[str, Entry] = {}
        self._secrets, self._masked = Secrets(), set[str]()
        self._asked: set[Question] = set()
        self._running: set[threading.Event] = set()
        self._lock = threading.RLock()
        self.attached: tuple[str, ...] = ()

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
                check_lock(entry)
                with self._lock:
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
        words = _words_of(command)
        if not (timeout > 0 and math.isfinite(timeout)):
            raise UsageError("The timeout must be a number of seconds above 0.")
        cancelled = cancelled or threading.Event()
        self._running.add(cancelled)
        try:
            backend, line = self._backend(), command if isinstance(command, str) else shlex.join(command)
            job, access = self._prepare(words, line, skill, backend, cancelled)
            done = run_job(backend, job, timeout=timeout, cancelled=cancelled, stdin=stdin, output_limit=output_limit)
        finally:
            self._running.discard(cancelled)
        stdout, stderr = self._text_of(done.stdout), self._text_of(done.stderr)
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
            return self._known_secrets().hide(file_tools.read(self._workspace, self._copied(), path))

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
            if name == CONFIG_FILE and (entry := self._skills.get(folder)) and declared_settings(entry):
                self._keep_answers(entry, data)
                return path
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
        if not declared_settings(entry):
            return ""
        folder = self.add_skills([entry])[entry.id]
        return self.mask(hints.first_use_text(self._configured(access_of(self.settings, entry, self.user)), folder))

    def missing_access(self, entry: Entry) -> str:
        """What a skill asks for and has not been granted, with the command that grants it. Empty if nothing."""
        return hints.missing_access(access_of(self.settings, entry, self.user)) if entry.folder else ""

    def mask(self, text: str) -> str:
        """The text with the granted and configured secrets of the loaded skills hidden."""
        return self._known_secrets().hide_text(text) if text else text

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

        return unconfined_backend() if self.unconfined else choose_backend(self.settings.sandbox)[1]

    def _prepare(
        self, words: tuple[str, ...], line: str, skill: Entry | None, backend: Backend, cancelled: threading.Event
    ) -> tuple[Job, Access | None]:
        from skillcue.sandbox.system import certificates, system_view

        folder = self.add_skills([skill]).get(skill.id) if skill else None
        with self._lock:
            workspace, contents = self._workspace.open(), self._copied().make()
            for entry in self._skills.values():
                if entry.locked_hash and entry is not skill:
                    check_lock(entry)
            programs = tuple(sorted({name for entry in self._skills.values() for name in entry.needs_programs}))
        access, environment = None, ""
        readable, variables = [self._copied().root] if contents else [], {}
        if skill and folder:
            # The grant is looked up by what was copied, so an edit in between cannot run under the old grant.
            access = self._configured(Access(self.settings, skill, contents[folder], self.user))
            if packages := packages_for(line, skill, access.packages):
                access = self._agreed(access, packages)
                if access.granted.packages:
                    from skillcue.sandbox.environments import environment_for

                    environment = environment_for(self.settings, packages, folder, backend, cancelled)
            self._note_secrets(access)
            if access.granted.hosts:
                trusted = certificates()
                readable, variables = [*readable, *trusted.readable], trusted.variables
            variables = variables | access.variables | {"SKILL_DIR": folder, "CLAUDE_SKILL_DIR": folder}
        system = system_view((self.settings.project, self.settings.home, Path.home()), programs, environment)
        hosts = access.granted.hosts if access and not self.unconfined else ()
        memory = getattr(self.settings, "sandbox_memory_mb", 4096) * MEGABYTE
        return Job(words, workspace, (*system.readable, *readable), system.variables | variables, memory, hosts), access

    def _answer(self, question: Question) -> str | None:
        """The user's answer. A question that was declined is not put again."""
        with self._lock:
            if not self._ask or question in self._asked:
                return None
            self._asked.add(question)
            return self._ask(question) or question.default

    def _configured(self, access: Access) -> Access:
        waiting = [setting for setting in access.declared if setting not in access.answered]
        answers = {setting.name: self._answer(setting.as_question(access.entry)) for setting in waiting}
        if not (given := {name: answer for name, answer in answers.items() if answer is not None}):
            return access
        save_answers(self.settings, access.entry, self.user, access.content.hash, given)
        return Access(self.settings, access.entry, access.content, self.user)

    def _agreed(self, access: Access, packages: tuple[str, ...]) -> Access:
        if access.granted.packages:
            return access
        everything = dict.fromkeys(line for lines in (packages, *access.packages.values()) for line in lines)
        text = f"Install its Python packages ({', '.join(everything)})?"
        if self._answer(Question(access.entry.id, text, choices=("yes", "no"), default="no")) == "yes":
            access.allow(Grant(packages=True))
        return Access(self.settings, access.entry, access.content, self.user)

    def _keep_answers(self, entry: Entry, data: bytes) -> None:
        try:
            given = msgspec.json.decode(data, type=dict[str, Scalar])
        except (msgspec.DecodeError, UnicodeError) as error:
            raise UsageError(f'{CONFIG_FILE} takes the answers as one object, such as {{"name": "value"}}.') from error
        access = access_of(self.settings, entry, self.user)
        for setting in access.declared:
            if setting.name in given and (setting.secret or setting in access.answered):
                raise UsageError(f"Only the user can set `{setting.name}`, by running: {access.command('configure')}")
        answers = {name: as_text(value) for name, value in given.items()}
        save_answers(self.settings, entry, self.user, access.content.hash, answers)

    def _note_secrets(self, access: Access) -> None:
        with self._lock:
            self._secrets.add(access.granted_variables)
            self._secrets.add(access.secret_settings, surely=True)
            self._masked.add(access.entry.path)

    def _known_secrets(self) -> Secrets:
        """A resumed conversation's files may hold the secrets of a skill that has run nothing in this process."""
        for entry in tuple(self._skills.values()):
            if entry.path not in self._masked:
                self._note_secrets(access_of(self.settings, entry, self.user))
        return self._secrets

    def _text_of(self, stream: Capture) -> str:
        secrets = self._known_secrets()
        if not stream.dropped:
            return secrets.hide(bytes(stream.head + stream.tail)).decode(errors="replace")
        head, tail = secrets.hide_around_cut(bytes(stream.head), bytes(stream.tail))
        mark = f"\n[{stream.dropped:,} bytes were cut here. For all of the output, send it to a file.]\n"
        return head.decode(errors="replace") + mark + tail.decode(errors="replace")


def _words_of(command: str | Sequence[str]) -> tuple[str, ...]:
    """Both kinds go through a shell, which finds the program and words a failure alike on every back end."""
    given = [command] if isinstance(command, str) else [*command]
    if not given or not given[0].strip():
        raise UsageError("The command is empty.")
    if any("\0" in word or word.encode(errors="replace").decode() != word for word in given):
        raise UsageError("The command holds a null or an invalid character. Remove it.")
    if sum(len(word.encode()) for word in given) > _LONGEST_COMMAND:
        raise UsageError(f"The command is longer than {_LONGEST_COMMAND:,} bytes. Write it to a file, and run that.")
    if isinstance(command, str):
        return ("/bin/bash" if os.path.exists("/bin/bash") else "/bin/sh", "-c", command)
    return ("/bin/sh", "-c", 'exec "$@"', "sh", *given)
