"""The catalog: every skill that an agent can use, and the reason for each one that it cannot."""

import copy
import dataclasses
import functools
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from skillcue.catalog.discovery import is_listed
from skillcue.catalog.finding import Finding
from skillcue.catalog.folder import read_sub_skills
from skillcue.catalog.skill import SkillInfo
from skillcue.catalog.sources import Gathered, LeftOut, gather
from skillcue.catalog.translations import for_request, is_language, translation_in
from skillcue.errors import SkillError, UsageError
from skillcue.settings import SETTINGS_FILE, Settings, load_settings
from skillcue.support.cache import digest_of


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
        self.settings = self._given_settings = settings or _load_settings_aloud()
        self._sources, self._standard = sources, not sources if standard is None else standard
        named = self.settings.skills if self._standard else ()
        if named:
            self.settings = _with_project_cases(self.settings)
        self._hold(gather((*named, *sources), self.settings, standard=self._standard and not named))

    def _hold(self, gathered: Gathered) -> None:
        self._gathered = gathered
        self.skills: tuple[SkillInfo, ...] = tuple(gathered.skills.values())
        for derived in ("fingerprint", "diagnostics", "_by_name", "_by_folder"):
            self.__dict__.pop(derived, None)

    def reread(self) -> "Catalog":
        """The same sources, as they are on disk now."""
        return Catalog(*self._sources, settings=self._given_settings, standard=self._standard)

    def with_skills(self, skills: Iterable[SkillInfo], findings: Iterable[Finding] = ()) -> "Catalog":
        """This catalog's settings and library-wide cases around other skills, for asking "what if?"."""
        old, other = self._gathered, copy.copy(self)
        by_id = {skill.id: skill for skill in skills}
        other._hold(Gathered(by_id, old.left_out, [*old.findings, *findings], old.roots, old.only_builtin))
        return other

    def __iter__(self) -> Iterator[SkillInfo]:
        return iter(self.skills)

    def __len__(self) -> int:
        return len(self.skills)

    def __contains__(self, id: object) -> bool:
        return id in self._gathered.skills

    @property
    def roots(self) -> tuple[str, ...]:
        """The folders that were read, in order."""
        return tuple(root.path for root in self._gathered.roots)

    @property
    def left_out(self) -> tuple[LeftOut, ...]:
        """The skills that are shadowed or disabled. Those that could not be read are errors in `diagnostics`."""
        return tuple(self._gathered.left_out)

    @property
    def only_builtin(self) -> bool:
        """Whether the standard places held nothing, so that the built-in skills serve."""
        return self._gathered.only_builtin

    @property
    def case_files(self) -> tuple[str, ...]:
        """The case files that belong to a whole library. A skill's own are in its entry."""
        return (*(path for root in self._gathered.roots for path in root.case_files), *self.settings.cases)

    @functools.cached_property
    def fingerprint(self) -> str:
        """Changes whenever a skill is added, removed or edited, or any case file is."""
        parts = [f"{skill.id}\0{skill.fingerprint}" for skill in self.skills]
        parts += [root.cases_digest for root in self._gathered.roots if root.case_files]
        if self.settings.cases:
            from skillcue.catalog.folder import digest_files

            parts.append(digest_files(self.settings.cases, {}))
        return digest_of("\0".join(parts))

    @functools.cached_property
    def diagnostics(self) -> tuple[Finding, ...]:
        """Every skip, repair, shadowing, name clash, broken dependency and setting that does nothing."""
        findings = list(self._gathered.findings)
        sound: dict[str, SkillInfo] = {}
        for skill in self.skills:
            try:
                if skill.depends:
                    self._add_with_dependencies(skill, sound)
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
        if skill := self._gathered.skills.get(id):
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
            if id in (left.entry.id, left.entry.name):
                raise UnknownSkillError(f"`{id}` is {left.reason}: {left.detail}")
        if refusal := self.refusal(id):
            raise UnknownSkillError(f"`{id}` could not be read. {refusal.path}:{refusal.line}: {refusal.message}")
        raise UnknownSkillError(f"No skill is named `{id}`.{self.suggestion(id)}")

    def refusal(self, name: str) -> Finding | None:
        """The error that kept out the skill in a folder of this name, if there is one."""
        errors = (finding for finding in self._gathered.findings if finding.severity == "error")
        return next((error for error in errors if name in error.path.split(os.sep)[-2:]), None)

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
                order[skill.id] = chain.pop(skill.id)[0]
                continue
            needed = (skill.parent and self.find(f"{skill.parent}/{name}")) or self.find(name, near=skill)
            needed = needed or self.find(f"{skill.id}/{name}")
            if needed is None:
                path = " → ".join([*chain, name])
                raise DependencyError(f"{path}: `{name}` is not in the catalog.{self.suggestion(name) or ' Add it.'}")
            if needed.id in chain:
                path = " → ".join([*chain, needed.id])
                raise DependencyError(f"{path}: these depend on each other. Remove one of the links from `depends`.")
            if needed.id not in order:
                chain[needed.id] = (needed, iter(needed.depends))

    @functools.cached_property
    def _by_name(self) -> dict[str, list[SkillInfo]]:
        return self._grouped(lambda skill: skill.name.casefold())

    @functools.cached_property
    def _by_folder(self) -> dict[str, list[SkillInfo]]:
        return self._grouped(lambda skill: os.path.basename(os.path.dirname(skill.path)) or skill.id)

    def _grouped(self, key: Callable[[SkillInfo], str]) -> dict[str, list[SkillInfo]]:
        groups = defaultdict(list)
        for skill in self.skills:
            groups[key(skill)].append(skill)
        return groups

    def _find_sub_skill(self, id: str) -> SkillInfo | None:
        outer = id
        while outer := outer.rpartition("/")[0]:
            if (parent := self._gathered.skills.get(outer)) and parent.folder:
                folder = parent.folder / id[len(outer) + 1 :]
                return next((sub for sub in self.sub_skills(parent) if sub.id == id or sub.folder == folder), None)
        return None

    def suggestion(self, name: str) -> str:
        """A sentence that offers the ids which a name may be meant for, if there are any."""
        import difflib

        offered = [skill.id for skill in self.skills if not skill.manual_only]
        close = [skill.id for skill in self._by_folder.get(name, ()) if not skill.manual_only]
        close = close or difflib.get_close_matches(name.lower(), offered, n=3)
        return f" Did you mean {' or '.join(f'`{id}`' for id in close)}?" if close else ""


def _load_settings_aloud() -> Settings:
    settings = load_settings()
    for line in settings.ignored:
        import logging

        logging.getLogger("skillcue").warning(line)
    return settings


def _with_project_cases(settings: Settings) -> Settings:
    """A project's own evals/cases.yaml serves its library, whatever that folder is named."""
    from skillcue.catalog.cases.files import case_files_in, is_certain

    if not any(Path(os.path.abspath(folder)).is_relative_to(settings.project) for folder in settings.skills):
        return settings
    found = filter(is_certain, case_files_in(os.fspath(settings.project / "evals"), {}))
    return dataclasses.replace(settings, cases=tuple(dict.fromkeys((*settings.cases, *found))))


def find_unused_settings(catalog: Catalog) -> Iterator[tuple[str, Finding]]:
    """Each finding, after the key of its setting."""
    settings = catalog.settings
    home_file = os.fspath(settings.home / SETTINGS_FILE)
    for key, name in _named_skills(catalog):
        if cause := _why_unused(catalog, key, name):
            path = settings.origins.get(key, SETTINGS_FILE)
            # The home folder's file serves every project, so a name that resembles none here is probably another's.
            severity = "note" if path == home_file and not catalog.suggestion(name) else "warning"
            yield key, Finding(path, 1, severity, "unknown-skill", f"`{name}` in `{key}` does nothing, since {cause}")
    for file in settings.cases:
        if not os.path.isfile(file):
            message = "it is named in `cases`, but is not a file. Correct the path."
            yield "cases", Finding(file, 1, "warning", "unreadable-file", message)
    if settings.language and (cause := _why_untranslated(catalog, settings.language)):
        path = settings.origins.get("language", SETTINGS_FILE)
        yield "language", Finding(path, 1, "warning", "option-invalid", cause)


def _named_skills(catalog: Catalog) -> list[tuple[str, str]]:
    settings = catalog.settings
    named = [(key, name) for key in ("pinned", "disabled", "priorities") for name in getattr(settings, key)]
    return list(dict.fromkeys([*named, *(("rules", rule.skill) for rule in settings.rules)]))


def _why_unused(catalog: Catalog, key: str, name: str) -> str:
    if skills := [catalog.get(name)] if name in catalog else catalog.named(name):
        manual = key == "pinned" and all(skill.manual_only for skill in skills)
        return "that skill is manual, and is never offered to the model. Unpin it." if manual else ""
    if any(is_listed(left.entry, [name]) for left in catalog.left_out):
        return "it is disabled. Unpin it, or enable it." if key == "pinned" else ""
    if catalog.refusal(name):  # That error says more.
        return ""
    return f"no skill has that name.{catalog.suggestion(name) or ' See: skillcue list'}"


def _why_untranslated(catalog: Catalog, language: str) -> str:
    if not is_language(language):
        return f"`{language}` is not a language tag, so it picks no translation. Write one such as en, zh or pt-BR."
    translated = [skill for skill in catalog if skill.variants]
    tags = {version.language for skill in translated for version in (skill, *skill.variants)}
    is_default = "" in tags and language.lower().startswith("en")
    if translated and not is_default and not any(translation_in(skill, language) for skill in translated):
        return f"no skill has a translation in `{language}`. Choose from: {', '.join(sorted(filter(None, tags)))}."
    return ""
