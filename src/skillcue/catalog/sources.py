"""Where skills come from: folders, the pool and Python objects. The earlier source wins a name."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from skillcue.catalog.discovery import Root, read_root
from skillcue.catalog.finding import Finding
from skillcue.catalog.folder import main_file
from skillcue.catalog.skill import DeclaredSkill, SkillInfo
from skillcue.catalog.translations import in_language
from skillcue.errors import UsageError
from skillcue.settings import BUILTIN_FOLDER, Settings
from skillcue.support.records import Record, read_record, write_record

_OFF_BY_DEFAULT = frozenset({"get_current_weather"})
"""Built-in skills that would compete with another. This one does the job of `weather`."""


@dataclass(frozen=True)
class PoolSkill:
    """A skill in the pool, as one project has it."""

    folder: str
    """Relative to the home folder. Empty for a built-in skill."""
    content_hash: str = ""
    enabled: bool = True


class _EnabledRecord(Record, frozen=True, kw_only=True):
    """The pool writes this, and the catalog reads it."""

    project: str = ""
    skills: dict[str, PoolSkill] = {}  # noqa: RUF012 (msgspec copies the default)


def enabled_file(settings: Settings) -> Path:
    return settings.project_home / "enabled.json"


def read_enabled(settings: Settings) -> dict[str, PoolSkill]:
    """The pool skills that the user has enabled or disabled in this project, by name."""
    record = read_record(enabled_file(settings), _EnabledRecord, "Delete it, then run: skillcue sync")
    return record.skills if record else {}


def write_enabled(settings: Settings, skills: dict[str, PoolSkill]) -> None:
    record = _EnabledRecord(project=str(settings.project), skills=dict(sorted(skills.items())))
    write_record(enabled_file(settings), record, private=False)


@dataclass(frozen=True)
class LeftOut:
    """A skill that was read, but is not in the catalog. `cause` and `remedy` are a sentence each."""

    skill: SkillInfo
    reason: Literal["shadowed", "disabled"]
    cause: str
    remedy: str

    @property
    def detail(self) -> str:
        return f"{self.cause} {self.remedy}"


def is_listed(skill: SkillInfo, names: Iterable[str]) -> bool:
    """Whether a setting's list has the skill's id, or its name in any letter case."""
    return any(name == skill.id or name.casefold() == skill.name.casefold() for name in names)


class SourceReader:
    """Reads the standard places if asked to, and then the sources. Its public attributes are the result."""

    def __init__(self, sources: Iterable[Any], settings: Settings, *, standard: bool) -> None:
        self.skills: dict[str, SkillInfo] = {}
        self.left_out: list[LeftOut] = []
        self.findings: list[Finding] = []
        self.roots: list[Root] = []
        self.only_builtin = False
        self._settings = settings
        self._by_name: dict[str, SkillInfo] = {}
        self._folders_read: set[str] = set()
        flattened = list(_flatten(sources))
        if standard:
            self._add_standard_places(fall_back=not flattened)
        for source in flattened:
            self._add([source] if isinstance(source, SkillInfo) else self._read(source))

    def _add_standard_places(self, *, fall_back: bool) -> None:
        # `sync --link` shows the pool to coding agents. Read through those links, a skill would escape its lock.
        ours = tuple(os.path.realpath(place) + os.sep for place in (self._settings.home / "pool", BUILTIN_FOLDER))
        for folder in filter(os.path.isdir, self._settings.standard_folders):
            self._add([skill for skill in self._read(folder) if not _links_into(skill, ours)])
        builtin_choices = {}
        for name, pooled in read_enabled(self._settings).items():
            if pooled.folder:
                self._add_from_pool(name, pooled)
            else:
                builtin_choices[name] = pooled.enabled
        has_errors = any(finding.severity == "error" for finding in self.findings)
        self.only_builtin = fall_back and not self.skills and not has_errors
        if self.only_builtin or builtin_choices:
            for skill in self._read(BUILTIN_FOLDER):
                if builtin_choices.get(skill.name, self.only_builtin and skill.name not in _OFF_BY_DEFAULT):
                    self._add([skill])
                elif self.only_builtin or skill.name in builtin_choices:
                    self._switch_off(skill)

    def _add_from_pool(self, name: str, pooled: PoolSkill) -> None:
        folder = os.fspath(self._settings.home / pooled.folder)
        skills = self._read(folder, quietly=not pooled.enabled)
        if pooled.enabled and not skills:
            message = f"the pool's copy of `{name}` is missing. Run: skillcue sync"
            self.findings.append(Finding(folder, 1, "error", "pool-missing", message))
        for skill in skills:
            locked = skill.changed(locked_hash=pooled.content_hash, locked_folder=folder)
            if pooled.enabled:
                self._add([locked])
            else:
                self._switch_off(locked)

    def _add(self, skills: list[SkillInfo]) -> None:
        """Add one source's skills. They do not shadow each other, since a name clash has given each its own id."""
        settings = self._settings
        added = []
        for skill in skills:
            if is_listed(skill, settings.disabled):
                self._leave_out(
                    LeftOut(skill, "disabled", "the settings list it under `disabled`.", "Remove it there.")
                )
            elif winner := self._by_name.get(skill.name) or self.skills.get(skill.id):
                self._shadow(skill, winner)
            else:
                if is_listed(skill, settings.pinned):
                    skill = skill.changed(pinned=True)
                added.append(in_language(skill, settings.language) if settings.language else skill)
        self.skills |= {skill.id: skill for skill in added}
        self._by_name |= {skill.name: skill for skill in added}

    def _read(self, folder: str | Path, *, quietly: bool = False) -> list[SkillInfo]:
        real = os.path.realpath(folder)
        if real in self._folders_read:
            return []
        self._folders_read.add(real)
        root = read_root(os.path.abspath(folder), self._settings.cache)
        if not quietly:
            self.roots.append(root)
        if Path(real).is_relative_to(os.path.realpath(BUILTIN_FOLDER)):
            return [skill.changed(builtin=True) for skill in root.skills]
        if not quietly:
            self.findings += root.findings
        return root.skills

    def _shadow(self, skill: SkillInfo, winner: SkillInfo) -> None:
        where = winner.path or "the program"
        if winner.digest == skill.digest:
            self._leave_out(LeftOut(skill, "shadowed", f"the same skill in {where} is used.", "Nothing needs doing."))
        else:
            cause = f"`{skill.name}` in {where} comes first and is used instead."
            self._leave_out(LeftOut(skill, "shadowed", cause, "Rename or remove one of them."), "warning")

    def _switch_off(self, skill: SkillInfo) -> None:
        self.left_out.append(LeftOut(skill, "disabled", "it is off here.", f"Run: skillcue enable {skill.name}"))

    def _leave_out(self, left: LeftOut, severity: str = "note") -> None:
        self.left_out.append(left)
        self.findings.append(Finding(left.skill.path or left.skill.id, 1, severity, left.reason, left.detail))


def _flatten(sources: Iterable[Any]) -> Iterator[SkillInfo | str]:
    """Each source as a skill or a folder's path."""
    for source in sources:
        if isinstance(source, SkillInfo):
            yield source
        elif isinstance(source, str | os.PathLike):
            yield _folder_of(os.path.expanduser(source))
        elif isinstance(source, DeclaredSkill):
            yield source.skill_info()
        elif isinstance(source, Iterable) and not isinstance(source, dict | bytes):
            yield from _flatten(source)
        else:
            raise UsageError(f"{source!r} is neither a folder nor a skill. Put @skill on a function to make it one.")


def _folder_of(path: str) -> str:
    if os.path.isfile(path) and main_file([os.path.basename(path)]):
        return os.path.dirname(os.path.abspath(path))
    if not os.path.isdir(path):
        raise UsageError(f"{path} is not a folder. Name one that holds skills.")
    return path


def _links_into(skill: SkillInfo, places: tuple[str, ...]) -> bool:
    folder = os.path.dirname(skill.path)
    return os.path.islink(folder) and os.path.realpath(folder).startswith(places)
