"""Gathers skills from folders and from Python into one list, in which the earlier source wins a name."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import msgspec

from skillcue.catalog.discovery import Root, is_listed, read_root
from skillcue.catalog.finding import Finding
from skillcue.catalog.skill import DeclaredSkill, SkillInfo
from skillcue.catalog.translations import in_language
from skillcue.errors import UsageError
from skillcue.settings import BUILTIN_FOLDER, Settings
from skillcue.support.files import write_atomically

OFF_BY_DEFAULT = frozenset({"get_current_weather"})
"""Built-in skills that would compete with a twin. This one does the job of `weather`."""


@dataclass(frozen=True)
class LeftOut:
    """A skill that was read, but is not in the catalog."""

    entry: SkillInfo
    reason: Literal["shadowed", "disabled"]
    cause: str
    remedy: str
    """With `cause`, two sentences that each end in a full stop or a command."""

    @property
    def detail(self) -> str:
        return f"{self.cause} {self.remedy}"


@dataclass
class Gathered:
    skills: dict[str, SkillInfo] = field(default_factory=dict)
    left_out: list[LeftOut] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    roots: list[Root] = field(default_factory=list)
    only_builtin: bool = False


def gather(sources: Iterable[Any], settings: Settings, *, standard: bool) -> Gathered:
    """Read the standard places if asked to, and then the sources."""
    gatherer = _Gatherer(settings)
    sources = list(_flatten(sources))
    if standard:
        gatherer.add_standard_places(fall_back=not sources)
    for source in sources:
        if isinstance(source, SkillInfo):
            gatherer.add([source])
        elif os.path.isfile(source) and os.path.basename(source).lower() in ("skill.md", "manifest.json"):
            gatherer.add_folder(os.path.dirname(os.path.abspath(source)))
        elif os.path.isdir(source):
            gatherer.add_folder(source)
        else:
            raise UsageError(f"{source} is not a folder. Name one that holds skills.")
    return gatherer.gathered


def _flatten(sources: Iterable[Any]) -> Iterator[SkillInfo | str]:
    for source in sources:
        if isinstance(source, SkillInfo):
            yield source
        elif isinstance(source, str | os.PathLike):
            yield os.path.expanduser(source)
        elif isinstance(source, DeclaredSkill):
            yield source.skill_info()
        elif isinstance(source, Iterable) and not isinstance(source, dict | bytes):
            yield from _flatten(source)
        else:
            raise UsageError(f"{source!r} is neither a folder nor a skill. Put @skill on a function to make it one.")


def _links_into(skill: SkillInfo, places: tuple[str, ...]) -> bool:
    folder = os.path.dirname(skill.path)
    return os.path.islink(folder) and os.path.realpath(folder).startswith(places)


class _Gatherer:
    def __init__(self, settings: Settings) -> None:
        self.gathered = Gathered()
        self._settings = settings
        self._names: dict[str, SkillInfo] = {}
        self._folders: set[str] = set()

    def add_standard_places(self, *, fall_back: bool) -> None:
        # `sync --link` shows the pool to other hosts. Read through those links, a skill would escape its lock.
        ours = tuple(os.path.realpath(place) + os.sep for place in (self._settings.home / "pool", BUILTIN_FOLDER))
        for folder in self._settings.standard_folders:
            if os.path.isdir(folder):
                self.add([entry for entry in self._read(folder) if not _links_into(entry, ours)])
        pool = read_enabled(self._settings)
        for name, skill in pool.items():
            if skill.folder:
                self._add_from_pool(name, self._settings.home / skill.folder, skill.content_hash, skill.enabled)
        chosen = {name: skill.enabled for name, skill in pool.items() if not skill.folder}
        found = self.gathered
        refused = any(finding.severity == "error" for finding in found.findings)
        found.only_builtin = fall_back and not found.skills and not refused
        if found.only_builtin or chosen:
            for entry in self._read(BUILTIN_FOLDER):
                if chosen.get(entry.name, found.only_builtin and entry.name not in OFF_BY_DEFAULT):
                    self.add([entry])
                elif found.only_builtin or entry.name in chosen:
                    self._switch_off(entry)

    def add_folder(self, folder: str | os.PathLike[str]) -> None:
        self.add(self._read(folder))

    def add(self, skills: list[SkillInfo]) -> None:
        settings, found = self._settings, self.gathered
        taken = []
        for skill in skills:
            if is_listed(skill, settings.disabled):
                self._leave_out(skill, "disabled", "note", "the settings list it under `disabled`.", "Remove it there.")
            elif winner := self._names.get(skill.name) or found.skills.get(skill.id):
                where = winner.path or "the program"
                if winner.digest == skill.digest:
                    self._leave_out(
                        skill, "shadowed", "note", f"the same skill in {where} serves.", "Nothing needs doing."
                    )
                else:
                    cause = f"`{skill.name}` in {where} comes first and serves instead."
                    self._leave_out(skill, "shadowed", "warning", cause, "Rename or remove one of them.")
            else:
                if is_listed(skill, settings.pinned):
                    skill = skill.changed(pinned=True)
                taken.append(in_language(skill, settings.language) if settings.language else skill)
        found.skills |= {skill.id: skill for skill in taken}
        self._names |= {skill.name: skill for skill in taken}

    def _add_from_pool(self, name: str, folder: os.PathLike[str], content_hash: str, enabled: bool) -> None:
        skills = self._read(folder, quietly=not enabled)
        if enabled and not skills:
            message = f"the pool's copy of `{name}` is missing. Run: skillcue sync"
            self.gathered.findings.append(Finding(os.fspath(folder), 1, "error", "pool-missing", message))
        for skill in skills:
            locked = skill.changed(locked_hash=content_hash, locked_folder=os.fspath(folder))
            self.add([locked]) if enabled else self._switch_off(locked)

    def _read(self, folder: str | os.PathLike[str], *, quietly: bool = False) -> list[SkillInfo]:
        path, real = os.path.abspath(folder), os.path.realpath(folder)
        if real in self._folders:
            return []
        self._folders.add(real)
        root = read_root(path, self._settings.cache)
        builtin = os.path.commonpath([real, shipped := os.path.realpath(BUILTIN_FOLDER)]) == shipped
        if not quietly:
            self.gathered.roots.append(root)
        if not quietly and not builtin:
            self.gathered.findings += root.findings
        return [skill.changed(builtin=True) for skill in root.skills] if builtin else root.skills

    def _switch_off(self, skill: SkillInfo) -> None:
        self.gathered.left_out.append(
            LeftOut(skill, "disabled", "it is off here.", f"Run: skillcue enable {skill.name}")
        )

    def _leave_out(
        self, skill: SkillInfo, reason: Literal["shadowed", "disabled"], severity: str, cause: str, remedy: str
    ) -> None:
        self.gathered.left_out.append(LeftOut(skill, reason, cause, remedy))
        self.gathered.findings.append(Finding(skill.path or skill.id, 1, severity, reason, f"{cause} {remedy}"))


FORMAT = 1


@dataclass(frozen=True)
class PoolSkill:
    """A skill in the pool, as one project has it."""

    folder: str
    """Relative to the home folder. Empty for a built-in skill."""
    content_hash: str = ""
    enabled: bool = True


@dataclass(frozen=True)
class _Record:
    format: int = FORMAT
    project: str = ""
    skills: dict[str, PoolSkill] = field(default_factory=dict)


def enabled_file(settings: Settings) -> Path:
    return settings.project_home / "enabled.json"


def read_enabled(settings: Settings) -> dict[str, PoolSkill]:
    """The pool skills that the user has enabled or disabled in this project, by name."""
    path = enabled_file(settings)
    try:
        record = msgspec.json.decode(path.read_bytes(), type=_Record)
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, msgspec.DecodeError) as error:
        raise UsageError(f"{path} cannot be read ({error}). Delete it, then run: skillcue sync") from error
    if record.format > FORMAT:
        raise UsageError(f"{path} was written by a later skillcue. Upgrade this one.")
    return record.skills


def write_enabled(settings: Settings, skills: dict[str, PoolSkill]) -> None:
    record = _Record(FORMAT, str(settings.project), dict(sorted(skills.items())))
    write_atomically(enabled_file(settings), msgspec.json.format(msgspec.json.encode(record)) + b"\n")
