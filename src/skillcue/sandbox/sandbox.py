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
from skillcue.sandbox import hints
from skillcue.sandbox.backends import Backend, Job
from skillcue.sandbox.backends.system import base_job, with_hosts
from skillcue.sandbox.files import real_path, shown_path
from skillcue.sandbox.first_use import CONFIG_FILE, Ask, Asker, secret_answers
from skillcue.sandbox.grants import Access, access_of, grant_holder, outer_skill
from skillcue.sandbox.mounts import SkillContent, check_pool_lock
from skillcue.sandbox.packages import InstallCancelled, PythonEnvironment, packages_for
from skillcue.sandbox.process import OUTPUT_BYTES, choose_backend, run_job, unconfined_backend
from skillcue.sandbox.secrets import Download, Secrets, dotenv_secrets, project_secrets
from skillcue.sandbox.workspace import Workspace
from skillcue.settings import Settings
from skillcue.support.redaction import SHORT, Masker, ambient_secrets, forms_of, to_bytes

_MAX_COMMAND_BYTES = 120_000  # Linux takes 128 KiB in one argument.
_HINTED_CHARACTERS = 4000  # Hints look at this much of the end of each output.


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
        self.settings = settings
        self.user = user
        self.unconfined = unconfined
        self.attached: tuple[str, ...] = ()
        self._asker = Asker(ask) if ask else None
        self._workspace = Workspace(settings, Path(workspace) if workspace else None, user, confined=not unconfined)
        self._skills: dict[str, SkillInfo] = {}
        """The loaded skills, by the folders at which commands see them."""
        self._masked_skills: set[str] = set()
        self._running: set[threading.Event] = set()
        self._lock = threading.RLock()

    @property
    def workspace(self) -> Path:
        """The working folder of commands, which this creates."""
        with self._lock:
            return Path(self._workspace.open())

    @property
    def workspace_path(self) -> Path:
        """Where the workspace is or will be. Store it to resume: the paths of loaded skills depend on it."""
        return Path(self._workspace.path)

    @property
    def used(self) -> bool:
        """Whether the workspace has been made or handed out, so that a conversation must store its path."""
        return self._workspace.opened or bool(self._skills)

    def add_skills(self, skills: Sequence[SkillInfo]) -> dict[str, str]:
        """Make skills readable, and return the folder of each that has one, as commands see it."""
        paths = {}
        for skill in skills:
            if skill.folder:
                check_pool_lock(skill)
                outer = outer_skill(skill)
                with self._lock:
                    self._skills[self._workspace.mounts.add(outer)] = outer
                    paths[skill.id] = self._workspace.mounts.add(skill)
                    self._skills[paths[skill.id]] = skill
        return paths

    def withhold(self, skills: Sequence[SkillInfo]) -> None:
        """Keep these skills' files from commands and from `read`, until the next call names other skills."""
        folders = [version.folder for skill in skills for version in (skill, *skill.variants) if version.folder]
        self._workspace.mounts.withheld = frozenset(map(os.path.realpath, folders))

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
        _check_command(command)
        if not (timeout > 0 and math.isfinite(timeout)):
            raise UsageError("The timeout must be a number of seconds above 0.")
        cancelled = cancelled or threading.Event()
        self._running.add(cancelled)
        try:
            backend = self._choose_backend()
            with contextlib.ExitStack() as stack:
                with self._lock:
                    self.add_skills([skill, grant_holder(skill)] if skill else [])
                    for loaded in self._skills.values():
                        check_pool_lock(loaded)
                    self._workspace.open()
                    quota = self._workspace.quota
                    contents = stack.enter_context(self._workspace.mounts.in_use())
                job, access = self._prepare_job(command, skill, contents, backend, cancelled)
                result = run_job(
                    backend,
                    job,
                    timeout=timeout,
                    cancelled=cancelled,
                    stdin=stdin,
                    output_limit=output_limit,
                    quota=quota,
                )
                quota.save()
        except InstallCancelled:
            return Outcome(130, "", "", hint="It was cancelled.")
        finally:
            self._running.discard(cancelled)

        stdout, stderr = map(self._known_secrets().mask_output, (result.stdout, result.stderr))
        ends = f"{stderr[-_HINTED_CHARACTERS:]}\n{stdout[-_HINTED_CHARACTERS:]}"
        if self.unconfined or result.ending != "exit":
            causes = [hints.Hint(hints.limit_hint(result, timeout, job.max_memory))]
        else:
            causes = hints.denial_hints(result, _as_line(command), ends, access, job.max_memory)
        notes = [self.mask(cause.text) for cause in dict.fromkeys(causes)]
        notes.append(hints.quota_hint(result, ends, quota))
        if mask_stdout:
            notes.append(self.note_on(stdout + stderr))
        elif not result.stdout.dropped:
            stdout = result.stdout.unmasked_text()
        hint = "\n".join(filter(None, notes))
        needs_grant = any(cause.needs_grant for cause in causes)
        return Outcome(result.exit_code, stdout, stderr, result.ending == "timeout", hint, needs_grant)

    def cancel(self) -> None:
        """End whatever is running or waiting to run."""
        for cancelled in tuple(self._running):
            cancelled.set()

    def read(self, path: str) -> bytes:
        """A file of the workspace or of a loaded skill, with secrets hidden."""
        with self._lock:
            data = self._workspace.read(path)
        return self._known_secrets().masker_for(data).mask_bytes(data)

    def download(self, path: str) -> Download:
        """A file's exact bytes, for the user. A HoldsSecretError refuses one that holds a secret.

        The user's own short settings do not count: they know those, and 2024 is more often a year.
        """
        own = [value for answers in secret_answers(self.settings, self.user) for value in answers.values()]
        allowed = {form for value in own if len(value) <= SHORT for form in forms_of(value)}
        return self._known_secrets().download(path, allowed)

    def list(self, path: str = ".") -> builtins.list[str]:
        """The names in a folder. Those of folders end in a slash."""
        with self._lock:
            return self._show_paths(self._workspace.list_names(path))

    def write(self, path: str, data: bytes) -> str:
        """Write a file in the workspace, and return its full path.

        Writing to a loaded skill's config.json does not change that file, but saves the answers to its questions.
        """
        with self._lock:
            folder, name = os.path.split(os.path.normpath(path))
            if name == CONFIG_FILE and (skill := self._skills.get(folder)):
                access = access_of(self.settings, skill, self.user)
                if access.declared:
                    access.configure_from_model(data)
                    return path
            exists = os.path.lexists(real_path(os.path.join(self._workspace.path, path)))
            if exists and (labels := self._known_secrets().find_labels(data)):
                raise UsageError(f"{path}: {labels[0]} would overwrite the real value. Edit the file with a command.")
            return shown_path(self._workspace.write(path, data))

    def attach(self, file: Path) -> str:
        """Copy one of the user's files into the workspace, and return its path there."""
        with self._lock:
            self.attached += (shown_path(self._workspace.attach(Path(file))),)
            return self.attached[-1]

    def files_made(self) -> builtins.list[str]:
        """The absolute paths of the files that are new or changed since this sandbox opened the workspace."""
        return self._show_paths(self._workspace.files_made())

    def first_use(self, skill: SkillInfo) -> str:
        """Ask for a skill's settings if they were never given, and return what the model should know of them."""
        skill = grant_holder(skill)
        if not skill.folder or not (skill.folder / CONFIG_FILE).is_file():
            return ""
        access = access_of(self.settings, skill, self.user).ask_for_settings(self._asker)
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

    def _show_paths(self, paths: builtins.list[str]) -> builtins.list[str]:
        """A command may name a file after a URL with a key in it. Hiding a short secret would only lose the file."""
        masker = self.masker_for("\n".join(paths))
        return [shown_path(masker.mask(path, shortest=SHORT + 1)) for path in paths]

    def _choose_backend(self) -> Backend:
        if os.name != "posix":
            raise UnavailableError("Skills' code runs only on Linux and macOS. On Windows, use WSL 2 with bubblewrap.")
        return unconfined_backend() if self.unconfined else choose_backend(self.settings)

    def _prepare_job(
        self,
        command: str | Sequence[str],
        skill: SkillInfo | None,
        contents: dict[str, SkillContent],
        backend: Backend,
        cancelled: threading.Event,
    ) -> tuple[Job, Access | None]:
        """The job with all that its skill's grant adds. This asks the user and installs packages where needed."""
        with self._lock:
            programs = tuple(sorted({name for loaded in self._skills.values() for name in loaded.needs_programs}))
            secrets = self._known_secrets()
        if self._exposes_project:
            for variables in dotenv_secrets(self.settings.project):
                secrets.record(variables)
        words = _as_shell_words(command)
        mounts = (self._workspace.mounts.root,) if contents else ()
        if not (skill and skill.folder):
            return base_job(self.settings, words, self._workspace.path, programs).plus(mounts, {}), None

        holder = grant_holder(skill)
        folders = self.add_skills([skill, holder])
        # The grant is looked up by what was copied, so an edit in between cannot run under the old grant.
        content = contents[folders[holder.id]]
        access = Access(self.settings, holder, content, self.user).ask_for_settings(self._asker)
        listed = packages_for(_as_line(command), holder, access.packages)
        if listed:
            access = access.ask_for_packages(self._asker)
        secrets.record(access.secrets)

        packages = access.granted.install
        if access.granted.packages:
            packages = listed + packages
        environment = ""
        if packages:
            python = PythonEnvironment(self.settings, packages, folders[holder.id], content.hash, backend, cancelled)
            environment = python.ensure_installed()
        job = base_job(self.settings, words, self._workspace.path, programs, environment)
        if not self.unconfined:
            job = with_hosts(job, access.granted.hosts)
        own_folder = dict.fromkeys(("SKILL_DIR", "CLAUDE_SKILL_DIR"), folders[skill.id])
        return job.plus(mounts, access.variables | own_folder), access

    @property
    def _exposes_project(self) -> bool:
        """Whether commands can read the project's .env without any grant."""
        return self.unconfined or self.settings.project.resolve().is_relative_to(self._workspace.path)

    @functools.cached_property
    def _secrets(self) -> Secrets:
        secrets = Secrets(self._workspace)
        known = [ambient_secrets(os.environ), *dotenv_secrets(self.settings.project)] if self._exposes_project else []
        if self._workspace.predates_records:
            known += project_secrets(self.settings, self.user)
        for variables in known:
            secrets.add(variables)
        return secrets

    def _known_secrets(self) -> Secrets:
        """The secrets of a loaded skill count before it has run anything, since the user may have pasted one."""
        with self._lock:
            for skill in self._skills.values():
                if skill.path not in self._masked_skills:
                    self._masked_skills.add(skill.path)
                    with contextlib.suppress(SkillcueError):  # Running the skill reports it.
                        self._secrets.add(access_of(self.settings, skill, self.user).secrets)
            return self._secrets


def _check_command(command: str | Sequence[str]) -> None:
    words = [command] if isinstance(command, str) else command
    if not words or not words[0].strip():
        raise UsageError("The command is empty.")
    if any("\0" in word or word.encode(errors="replace").decode() != word for word in words):
        raise UsageError("The command holds a null or an invalid character. Remove it.")
    if sum(len(word.encode()) for word in words) > _MAX_COMMAND_BYTES:
        raise UsageError(f"The command is longer than {_MAX_COMMAND_BYTES:,} bytes. Write it to a file, and run that.")


def _as_shell_words(command: str | Sequence[str]) -> tuple[str, ...]:
    """Both kinds of command go through a shell, so that every back end finds a program, or fails to, in one way."""
    if isinstance(command, str):
        return ("/bin/bash" if os.path.exists("/bin/bash") else "/bin/sh", "-c", command)
    return ("/bin/sh", "-c", 'exec "$@"', "sh", *command)


def _as_line(command: str | Sequence[str]) -> str:
    return command if isinstance(command, str) else shlex.join(command)
