"""One conversation's sandbox: its workspace, its copies of skills, and the commands that run among them."""

import builtins
import contextlib
import functools
import math
import os
import shlex
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from skillcue.catalog import SkillInfo
from skillcue.errors import SkillcueError, UnavailableError, UsageError
from skillcue.sandbox import file_tools, hints
from skillcue.sandbox.access import Access, access_of, grant_holder, outer_skill
from skillcue.sandbox.asking import Ask, Asker, keep_relayed_answers
from skillcue.sandbox.confined_files import real_path, shown_path
from skillcue.sandbox.copies import Content, Copies, check_pool_lock
from skillcue.sandbox.download import Download, checked_download
from skillcue.sandbox.first_use import CONFIG_FILE, secret_answers
from skillcue.sandbox.job import Backend, Cancelled, Job
from skillcue.sandbox.package_lists import packages_for
from skillcue.sandbox.preparation import plain_job, python_for, with_hosts, words_of
from skillcue.sandbox.process import OUTPUT_BYTES, run_job
from skillcue.sandbox.secrets import Secrets, project_secrets, saved_secrets
from skillcue.sandbox.workspace import Workspace
from skillcue.settings import Settings
from skillcue.support.redaction import SHORT, Masker, ambient_secrets, forms_of, to_bytes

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
    needs_grant: bool = False
    """Whether the hint asks the user to run `skillcue allow`."""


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
        self._skills: dict[str, SkillInfo] = {}
        self._masked: set[str] = set()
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

    def add_skills(self, skills: Sequence[SkillInfo]) -> dict[str, str]:
        """Make skills readable, and return the folder of each that has one, as commands see it."""
        paths = {}
        for skill in skills:
            if skill.folder:
                check_pool_lock(skill)
                outer = outer_skill(skill)
                with self._lock:
                    self._skills[self._copies.add(outer)] = outer
                    paths[skill.id] = path = self._copies.add(skill)
                    self._skills[path] = skill
        return paths

    def run(
        self,
        command: str | Sequence[str],
        *,
        skill: SkillInfo | None = None,
        timeout: float = 60,
        stdin: bytes = b"",
        output_limit: int = OUTPUT_BYTES,
        cancelled: threading.Event | None = None,
        mask_stdout: bool = True,
    ) -> Outcome:
        """Run a shell line, or a program with its arguments, in the workspace.

        `skill` picks the grant, the Python environment and the first-use settings. Setting `cancelled` ends this
        command alone. An UnavailableError says that no sandbox works, or that the skill's packages did not install.
        Turn `mask_stdout` off only to parse the output and then mask what it held.
        """
        words = words_of(command)
        if not (timeout > 0 and math.isfinite(timeout)):
            raise UsageError("The timeout must be a number of seconds above 0.")
        cancelled = cancelled or threading.Event()
        self._running.add(cancelled)
        try:
            backend, line = self._backend(), command if isinstance(command, str) else shlex.join(command)
            with contextlib.ExitStack() as stack:
                with self._lock:
                    self.add_skills([skill, grant_holder(skill)] if skill else [])
                    for entry in self._skills.values():
                        check_pool_lock(entry)
                    self._workspace.open()
                    quota, contents = self._workspace.quota, stack.enter_context(self._copies.in_use())
                job, access = self._prepare(words, line, skill, contents, backend, cancelled)
                done = run_job(
                    backend,
                    job,
                    timeout=timeout,
                    cancelled=cancelled,
                    stdin=stdin,
                    output_limit=output_limit,
                    quota=quota,
                )
                quota.save()
        except Cancelled:
            return Outcome(130, "", "", hint="It was cancelled.")
        finally:
            self._running.discard(cancelled)
        stdout, stderr = map(self._known_secrets().text_of, (done.stdout, done.stderr))
        ends = f"{stderr[-_HINTED_CHARACTERS:]}\n{stdout[-_HINTED_CHARACTERS:]}"
        if self.unconfined or done.ending != "exit":
            causes = [hints.Hint(hints.limit_hint(done, timeout, job.memory))]
        else:
            causes = hints.denial_hints(done, line, ends, access, job.memory)
        cause = "\n".join(dict.fromkeys(hint.text for hint in causes))
        notes = [self.mask(cause), hints.quota_hint(done, ends, quota)]
        if mask_stdout:
            notes.append(self.note_on(stdout + stderr))
        elif not done.stdout.dropped:
            stdout = (done.stdout.head + done.stdout.tail).decode(errors="replace")
        return Outcome(
            done.exit_code,
            stdout,
            stderr,
            done.ending == "timeout",
            "\n".join(filter(None, notes)),
            any(hint.needs_grant for hint in causes),
        )

    def cancel(self) -> None:
        """End whatever is running or waiting to run."""
        for cancelled in tuple(self._running):
            cancelled.set()

    def read(self, path: str) -> bytes:
        """A file of the workspace or of a loaded skill, with secrets hidden."""
        with self._lock:
            data = file_tools.read(self._workspace, self._copies, path)
        return self._known_secrets().masker_for(data).mask_bytes(data)

    def download(self, path: str) -> Download:
        """A file's exact bytes, for the user. A HoldsSecretError refuses one that holds a secret.

        The user's own short settings do not count: they know those, and 2024 is more often a year.
        """
        own = [value for answers in secret_answers(self.settings, self.user) for value in answers.values()]
        allowed = {form for value in own if len(value) <= SHORT for form in forms_of(value)}
        opener = functools.partial(file_tools.reading, self._workspace, self._copies, path)
        return checked_download(path, opener, self._known_secrets(), allowed)

    def list(self, path: str = ".") -> builtins.list[str]:
        """The names in a folder. Those of folders end in a slash."""
        with self._lock:
            return self._shown(file_tools.listing(self._workspace, self._copies, path))

    def write(self, path: str, data: bytes) -> str:
        """Write a file in the workspace, and return its full path.

        Writing to a loaded skill's config.json leaves that file alone, and keeps the answers to its questions.
        """
        with self._lock:
            folder, name = os.path.split(os.path.normpath(path))
            if name == CONFIG_FILE and (skill := self._skills.get(folder)):
                access = access_of(self.settings, skill, self.user)
                if access.declared:
                    keep_relayed_answers(access, data)
                    return path
            exists = os.path.lexists(real_path(os.path.join(self._workspace.path, path)))
            if exists and (label := self._known_secrets().label_in(data)):
                raise UsageError(f"{path}: {label} would overwrite the real value. Edit the file with a command.")
            return shown_path(file_tools.write(self._workspace, self._copies, path, data))

    def attach(self, file: Path) -> str:
        """Copy one of the user's files into the workspace, and return its path there."""
        with self._lock:
            self.attached += (shown_path(self._workspace.attach(Path(file))),)
            return self.attached[-1]

    def files_made(self) -> builtins.list[str]:
        """The absolute paths of the files that are new or changed since this sandbox opened the workspace."""
        return self._shown(self._workspace.files_made())

    def first_use(self, skill: SkillInfo) -> str:
        """Ask for a skill's settings if they were never given, and return what the model should know of them."""
        skill = grant_holder(skill)
        if not skill.folder or not (skill.folder / CONFIG_FILE).is_file():
            return ""
        access = self._asker.for_settings(access_of(self.settings, skill, self.user))
        return self.mask(hints.first_use_text(access, self.add_skills([skill])[skill.id]))

    def missing_access(self, skill: SkillInfo) -> str:
        """What a skill asks for and has not been granted, with the command that grants it. Empty if nothing."""
        return hints.missing_access(access_of(self.settings, skill, self.user)) if skill.folder else ""

    def mask(self, text: str) -> str:
        """The text without any secret that a command in this workspace was ever given, or a loaded skill has now."""
        return self.masker_for(text).mask(text) if text else text

    def masker_for(self, text: str) -> Masker:
        """What `mask` would use on the text, for masking many pieces of it."""
        return self._known_secrets().masker_for(to_bytes(text))

    def note_on(self, masked: str) -> str:
        """What to tell a model along with a masked text, if hiding a short secret may have replaced its data."""
        return self.masker_for("").note_on(masked)

    def close(self) -> None:
        """End what is running. The files that were made stay."""
        self.cancel()
        if self.used:
            self._workspace.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @functools.cached_property
    def _copies(self) -> Copies:
        return Copies(self.settings, self._workspace.path, shared=not self.unconfined)

    def _shown(self, paths: builtins.list[str]) -> builtins.list[str]:
        """A command may name a file after a URL with a key in it. Hiding a short secret would only lose the file."""
        masker = self.masker_for("\n".join(paths))
        return [shown_path(masker.mask(path, shortest=SHORT + 1)) for path in paths]

    def _backend(self) -> Backend:
        if os.name != "posix":
            raise UnavailableError("Skills' code runs only on Linux and macOS. On Windows, use WSL 2 with bubblewrap.")
        from skillcue.sandbox.backends import choose_backend, unconfined_backend

        return unconfined_backend() if self.unconfined else choose_backend(self.settings)

    def _prepare(
        self,
        words: tuple[str, ...],
        line: str,
        skill: SkillInfo | None,
        contents: dict[str, Content],
        backend: Backend,
        cancelled: threading.Event,
    ) -> tuple[Job, Access | None]:
        with self._lock:
            programs = tuple(sorted({name for entry in self._skills.values() for name in entry.needs_programs}))
            secrets, workspace = self._known_secrets(), self._workspace.path
        for variables in saved_secrets(self.settings.project) if self._exposes_project else ():
            secrets.record(variables)
        copies = (self._copies.root,) if contents else ()
        if not (skill and skill.folder):
            return plain_job(self.settings, words, workspace, programs).plus(copies, {}), None
        # The grant is looked up by what was copied, so an edit in between cannot run under the old grant.
        holder = grant_holder(skill)
        folders = self.add_skills([skill, holder])
        copy, held = folders[skill.id], folders[holder.id]
        access = self._asker.for_settings(Access(self.settings, holder, contents[held], self.user))
        if packages_for(line, holder, access.packages):
            access = self._asker.for_packages(access)
        secrets.record(access.secrets)
        job = plain_job(self.settings, words, workspace, programs, python_for(access, line, held, backend, cancelled))
        job = with_hosts(job, () if self.unconfined else access.granted.hosts)
        return job.plus(copies, access.variables | {"SKILL_DIR": copy, "CLAUDE_SKILL_DIR": copy}), access

    @property
    def _exposes_project(self) -> bool:
        """Whether commands can read the project's .env without any grant."""
        return self.unconfined or self.settings.project.resolve().is_relative_to(self._workspace.path)

    @functools.cached_property
    def _secrets(self) -> Secrets:
        secrets = Secrets(self._workspace)
        known = [ambient_secrets(os.environ), *saved_secrets(self.settings.project)] if self._exposes_project else []
        if self._workspace.predates_records:
            known += project_secrets(self.settings, self.user)
        for variables in known:
            secrets.add(variables)
        return secrets

    def _known_secrets(self) -> Secrets:
        """Those of a loaded skill count before it has run anything, since the user may have pasted one."""
        with self._lock:
            for skill in self._skills.values():
                if skill.path not in self._masked:
                    self._masked.add(skill.path)
                    with contextlib.suppress(SkillcueError):  # Running the skill reports it.
                        self._secrets.add(access_of(self.settings, skill, self.user).secrets)
            return self._secrets
