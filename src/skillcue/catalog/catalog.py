"""The catalog: every skill that an agent can use, and the reason for each one that it cannot."""

import copy
import dataclasses
import functools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from skillcue.catalog.cases.files import case_files_in, is_certain
from skillcue.catalog.finding import Finding
from skillcue.catalog.folder import digest_files, read_sub_skills
from skillcue.catalog.skill import SkillInfo, group_skills
from skillcue.catalog.sources import SourceReader, is_listed
from skillcue.catalog.translations import for_request, language_problem
from skillcue.errors import SkillError, UsageError
from skillcue.settings import SETTINGS_FILE, Settings, load_settings
from skillcue.support.cache import digest_of
from skillcue.support.text import closest


class UnknownSkillError(UsageError):
    """No one skill has that id or name."""


class DependencyError(SkillError):
    """A dependency is missing, or depends on the skill that needs it."""


class Catalog:
    """Skills from folders, `@skill` functions, `Skill` subclasses and lists of those. The earlier wins a name.

    With no source it reads the folders in the settings, or else the standard folders and the pool.
    `standard=True` reads those before the sources. A catalog does not change; `reread` makes a fresh one.
    """

    def __init__(self, *sources: Any, settings: Settings | None = None, standard: bool | None = None) -> None:
        settings = settings or _load_and_log_settings()
        if standard is None:
            standard = not sources
        self._read_again = functools.partial(Catalog, *sources, settings=settings, standard=standard)
        if standard and settings.skills:
            found = SourceReader([settings.skills, sources], settings, standard=False)
            settings = _with_project_cases(settings)
        else:
            found = SourceReader(sources, settings, standard=standard)
        self.settings = settings
        self.roots = tuple(root.path for root in found.roots)
        """The folders that were read, in order."""
        self.left_out = tuple(found.left_out)
        """The skills that are shadowed or disabled. Those that could not be read are errors in `diagnostics`."""
        self.only_builtin = found.only_builtin
        """Whether the standard places had no skills, so that the built-in ones are used."""
        self.case_files = (*(path for root in found.roots for path in root.case_files), *settings.cases)
        """The case files that belong to a whole library. A skill's own are in its `case_files`."""
        self._root_digests = [root.cases_digest for root in found.roots if root.case_files]
        self._set_skills(found.skills.values(), found.findings)

    def _set_skills(self, skills: Iterable[SkillInfo], findings: list[Finding]) -> None:
        self._by_id = {skill.id: skill for skill in skills}
        self.skills = tuple(self._by_id.values())
        self._findings = findings
        for derived in ("fingerprint", "diagnostics", "_by_name", "_by_folder"):
            self.__dict__.pop(derived, None)

    def reread(self) -> "Catalog":
        """The same sources, as they are on disk now."""
        return self._read_again()

    def with_skills(self, skills: Iterable[SkillInfo], findings: Iterable[Finding] = ()) -> "Catalog":
        """This catalog's settings and library-wide cases around other skills, for asking "what if?"."""
        other = copy.copy(self)
        other._set_skills(skills, [*self._findings, *findings])
        return other

    def with_settings(self, settings: Settings) -> "Catalog":
        """These skills under other settings. Nothing is read again, so those that choose the skills have no effect."""
        other = self.with_skills(self)
        other.settings = settings
        return other

    def __iter__(self) -> Iterator[SkillInfo]:
        return iter(self.skills)

    def __len__(self) -> int:
        return len(self.skills)

    def __contains__(self, id: object) -> bool:
        return id in self._by_id

    def case_digests(self) -> list[str]:
        """Hashes of the contents of `case_files`. Those that the settings name are read at each call."""
        if self.settings.cases:
            return [*self._root_digests, digest_files(self.settings.cases, {})]
        return self._root_digests

    @functools.cached_property
    def fingerprint(self) -> str:
        """Changes whenever a skill is added, removed or edited, or any case file is."""
        parts = [f"{skill.id}\0{skill.fingerprint}" for skill in self.skills]
        return digest_of("\0".join(parts + self.case_digests()))

    @functools.cached_property
    def diagnostics(self) -> tuple[Finding, ...]:
        """Every skip, repair, shadowing, name clash, broken dependency and setting that does nothing."""
        findings = list(self._findings)
        resolved: dict[str, SkillInfo] = {}
        for skill in self.skills:
            try:
                if skill.depends:
                    self._add_with_dependencies(skill, resolved)
            except DependencyError as error:
                findings.append(Finding(skill.path or skill.id, skill.depends_line, "error", "dependency", str(error)))
        return (*findings, *(finding for _, finding in find_unused_settings(self)))

    def named(self, name: str) -> list[SkillInfo]:
        """The skills with this name, whatever its letter case. There are several only after a name clash."""
        return self._by_name.get(name.casefold(), [])

    def find(self, id: str, near: SkillInfo | None = None) -> SkillInfo | None:
        """The skill or sub-skill with this id, or the only one with this name or in a folder of this name.

        Where a name is shared, `near` picks the skill that lies closest to that one on disk.
        """
        if skill := self._by_id.get(id):
            return skill
        matches = self.named(id)
        if len(matches) > 1 and near and near.path:
            return max(matches, key=lambda match: os.path.commonpath([match.path, near.path]).count(os.sep))
        if not matches and "/" not in id:  # One skill in nine has a name unlike its folder's, which people also use.
            matches = self._by_folder.get(id, [])
        return matches[0] if len(matches) == 1 else self._find_sub_skill(id)

    def get(self, id: str) -> SkillInfo:
        """Like `find`, but an UnknownSkillError says why there is none."""
        if skill := self.find(id):
            return skill
        if matches := self.named(id):
            ids = ", ".join(match.id for match in matches)
            raise UnknownSkillError(f"{len(matches)} skills are named `{id}`. Use one of these ids: {ids}")
        for left in self.left_out:
            if id in (left.skill.id, left.skill.name):
                raise UnknownSkillError(f"`{id}` is {left.reason}: {left.detail}")
        if error := self.read_error(id):
            raise UnknownSkillError(f"`{id}` could not be read. {error.path}:{error.line}: {error.message}")
        raise UnknownSkillError(f"No skill is named `{id}`.{self.suggestion(id)}")

    def read_error(self, name: str) -> Finding | None:
        """The error that kept out the skill in a folder of this name, if there is one."""
        for finding in self._findings:
            if finding.severity == "error" and name in finding.path.split(os.sep)[-2:]:
                return finding
        return None

    def suggestion(self, name: str) -> str:
        """A sentence that offers the ids which a name may be meant for, if there are any."""
        ids = [skill.id for skill in self._by_folder.get(name, ()) if not skill.manual_only]
        if not ids and (close := closest(name, (skill.id for skill in self.skills if not skill.manual_only))):
            ids = [close]
        return f" Did you mean `{'` or `'.join(ids)}`?" if ids else ""

    def translated(self, skill: SkillInfo, request: str) -> SkillInfo:
        """The skill in the language that the settings call for, or else the request."""
        return for_request(skill, request) if request and not self.settings.language else skill

    def sub_skills(self, skill: SkillInfo) -> list[SkillInfo]:
        """The skills inside a skill, read from disk."""
        return read_sub_skills(skill)[0]

    def load_order(self, id: str | SkillInfo) -> list[SkillInfo]:
        """The skill after everything that it depends on, each once. A DependencyError shows the broken chain."""
        order: dict[str, SkillInfo] = {}
        self._add_with_dependencies(self.get(id) if isinstance(id, str) else id, order)
        return list(order.values())

    def _add_with_dependencies(self, start: SkillInfo, order: dict[str, SkillInfo]) -> None:
        chain = {start.id: (start, iter(start.depends))}  # Not recursion: a long chain must not exhaust the stack.
        while chain:
            skill, waiting = next(reversed(chain.values()))
            name = next(waiting, None)
            if name is None:
                del chain[skill.id]
                order[skill.id] = skill
                continue
            needed = self._find_dependency(skill, name)
            if needed is None:
                path = " → ".join([*chain, name])
                raise DependencyError(f"{path}: `{name}` is not in the catalog.{self.suggestion(name) or ' Add it.'}")
            if needed.id in chain:
                path = " → ".join([*chain, needed.id])
                raise DependencyError(f"{path}: these depend on each other. Remove one of the links from `depends`.")
            if needed.id not in order:
                chain[needed.id] = (needed, iter(needed.depends))

    def _find_dependency(self, skill: SkillInfo, name: str) -> SkillInfo | None:
        """A sibling comes first, then a skill in the catalog, then one of the skill's own sub-skills."""
        if skill.parent and (sibling := self.find(f"{skill.parent}/{name}")):
            return sibling
        return self.find(name, near=skill) or self.find(f"{skill.id}/{name}")

    def _find_sub_skill(self, id: str) -> SkillInfo | None:
        outer = id
        while outer := outer.rpartition("/")[0]:
            if (parent := self._by_id.get(outer)) and parent.folder:
                folder = parent.folder / id[len(outer) + 1 :]
                matches = [sub for sub in self.sub_skills(parent) if sub.id == id or sub.folder == folder]
                return matches[0] if matches else None
        return None

    @functools.cached_property
    def _by_name(self) -> dict[str, list[SkillInfo]]:
        return group_skills(self.skills, lambda skill: skill.name.casefold())

    @functools.cached_property
    def _by_folder(self) -> dict[str, list[SkillInfo]]:
        return group_skills(self.skills, lambda skill: os.path.basename(os.path.dirname(skill.path)) or skill.id)


def find_unused_settings(catalog: Catalog) -> Iterator[tuple[str, Finding]]:
    """The key and a finding for each setting that names a skill, a file or a language which is not there."""
    settings = catalog.settings
    names = [(key, name) for key in ("pinned", "disabled", "priorities") for name in getattr(settings, key)]
    names += [("rules", rule.skill) for rule in settings.rules]
    for key, name in dict.fromkeys(names):
        if cause := _why_unused(catalog, key, name):
            path = settings.origins.get(key, SETTINGS_FILE)
            # The home folder's file applies to every project, so a name like none here is probably another project's.
            is_shared = path == os.fspath(settings.home / SETTINGS_FILE)
            severity = "note" if is_shared and not catalog.suggestion(name) else "warning"
            yield key, Finding(path, 1, severity, "unknown-skill", f"`{name}` in `{key}` does nothing, since {cause}")
    for file in settings.cases:
        if not os.path.isfile(file):
            message = "it is named in `cases`, but is not a file. Correct the path."
            yield "cases", Finding(file, 1, "warning", "unreadable-file", message)
    if settings.language and (cause := language_problem(settings.language, catalog)):
        yield (
            "language",
            Finding(settings.origins.get("language", SETTINGS_FILE), 1, "warning", "option-invalid", cause),
        )


def _why_unused(catalog: Catalog, key: str, name: str) -> str:
    skills = [catalog.get(name)] if name in catalog else catalog.named(name)
    if skills:
        pins_manual = key == "pinned" and all(skill.manual_only for skill in skills)
        return "that skill is manual, and is never offered to the model. Unpin it." if pins_manual else ""
    if any(is_listed(left.skill, [name]) for left in catalog.left_out):
        return "it is disabled. Unpin it, or enable it." if key == "pinned" else ""
    if catalog.read_error(name):  # That error says more.
        return ""
    return f"no skill has that name.{catalog.suggestion(name) or ' See: skillcue list'}"


def _load_and_log_settings() -> Settings:
    settings = load_settings()
    for line in settings.ignored:
        import logging

        logging.getLogger("skillcue").warning(line)
    return settings


def _with_project_cases(settings: Settings) -> Settings:
    """A project's own evals/cases.yaml applies to its library, whatever that folder is named."""
    if not any(Path(os.path.abspath(folder)).is_relative_to(settings.project) for folder in settings.skills):
        return settings
    found = filter(is_certain, case_files_in(os.fspath(settings.project / "evals"), {}))
    return dataclasses.replace(settings, cases=tuple(dict.fromkeys((*settings.cases, *found))))
