"""Finds the skill folders under a root, at any depth and through links."""

import dataclasses
import os
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from skillcue.catalog import limits
from skillcue.catalog.cases.files import STRAY_NAMES, case_files_in, is_likely
from skillcue.catalog.contents import CASE_FOLDERS, ENVIRONMENT_MARKERS, TRIGGER_TESTS, content_hash, is_skipped
from skillcue.catalog.finding import Finding
from skillcue.catalog.folder import Reading, digest_files, main_file, read_folder
from skillcue.catalog.skill import SkillInfo
from skillcue.catalog.translations import split_tag
from skillcue.errors import UsageError
from skillcue.support import watch
from skillcue.support.cache import digest_of, read_cached, write_cached


@dataclass
class Walk:
    """What lies under one root. The walk stops at each skill: what is inside one is read when it loads."""

    readings: dict[str, Reading] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    case_files: list[str] = field(default_factory=list)
    """Those that belong to the library and to no one skill."""
    watched: dict[str, int] = field(default_factory=dict)


def find_skills(root: str, earlier: Mapping[str, Reading]) -> Walk:
    """Walk a root, reading only the folders that changed since their `earlier` reading."""
    found = Walk()
    seen: dict[tuple[int, int], str] = {}
    folders, links = deque([(root, 0)]), deque[tuple[str, int]]()
    while folders or links:
        folder, depth = (folders or links).popleft()  # Links come last, so that a skill is known by its real path.
        status = watch.note(folder, found.watched)
        if status is None:
            continue
        if (first := seen.setdefault((status.st_dev, status.st_ino), folder)) != folder:
            message = f"it leads to {first}, which is read once. Nothing needs doing."
            found.findings.append(Finding(folder, 1, "note", "copy", message))
            continue
        if len(seen) > limits.FOLDERS:
            raise UsageError(f"{root} holds more than {limits.FOLDERS:,} folders. Name the ones that hold skills.")
        for item in _visit(folder, depth, earlier.get(folder), found):
            (links if item.is_symlink() else folders).append((item.path, depth + 1))
    found.case_files = list(dict.fromkeys([*_outside_skills(found), *_cases_beside(root, found.watched)]))
    return found


def _visit(folder: str, depth: int, earlier: Reading | None, found: Walk) -> list[os.DirEntry[str]]:
    """Read a folder, and return the folders in it that are still to be walked."""
    if earlier and earlier.entry and watch.unchanged(earlier.watched):
        found.readings[folder] = earlier
        return []
    try:
        items = {item.name: item for item in os.scandir(folder) if not is_skipped(item.name)}
    except OSError as error:
        message = f"it cannot be listed ({error.strerror}), so any skill in it is missed. Check its permissions."
        found.findings.append(Finding(folder, 1, "error", "unreadable-folder", message))
        return []
    if main := main_file(items):
        found.readings[folder] = reading = read_folder(folder, main, items)
        if reading.entry:
            return []
    if depth and not ENVIRONMENT_MARKERS.isdisjoint(items):
        return []
    if depth >= limits.FOLDER_DEPTH:
        message = f"it lies past the limit of {limits.FOLDER_DEPTH} folders deep. Move any skill in it up."
        found.findings.append(Finding(folder, 1, "error", "too-deep", message))
        return []
    parent = found.readings.get(os.path.dirname(folder))
    of_refused_skill = bool(parent and parent.findings)
    if os.path.basename(folder).lower() in CASE_FOLDERS and not of_refused_skill:
        found.case_files += case_files_in(folder, found.watched)
    inner = []
    for name, item in sorted(items.items()):
        if item.is_symlink() and name != main and not watch.note(item.path, found.watched):
            message = "the link leads nowhere, so a skill may be missing. Mend or remove it."
            found.findings.append(Finding(item.path, 1, "warning", "broken-link", message))
        elif name != main and item.is_dir():
            inner.append(item)
        elif name == TRIGGER_TESTS or (name in STRAY_NAMES and not depth):
            found.case_files.append(item.path)
        elif name.lower() in ("skill.md.txt", "skill.md.md", "skills.md") and not main and depth:
            message = "it is not read as a skill under this name. If it is one, rename it to SKILL.md."
            found.findings.append(Finding(item.path, 1, "note", "file-name", message))
    return inner


def _outside_skills(found: Walk) -> list[str]:
    """A folder under `evals` may itself be a skill, and then its files are its own."""
    return [path for path in found.case_files if os.path.dirname(path) not in found.readings]


def _cases_beside(root: str, watched: dict[str, int]) -> list[str]:
    """A project's cases lie next to its `skills` folder, or next to the hidden folder that holds that."""
    project, name = os.path.split(root)
    if name != "skills":
        return []
    if os.path.basename(project) in (".agents", ".claude") and os.path.dirname(project) != os.path.expanduser("~"):
        project = os.path.dirname(project)
    queries = os.path.join(project, ".reach", "queries.json")
    found = [queries] if watch.note(queries, watched) else []
    # A project's evals/ may also hold large data sets and results, which are not worth opening on every change.
    in_evals = case_files_in(os.path.join(project, "evals"), watched)
    return found + [path for path in in_evals if is_likely(path) or path.lower().endswith((".yaml", ".yml"))]


@dataclass(frozen=True)
class Root:
    """The skills under one folder, and the state of every path that they were read from."""

    path: str
    skills: list[SkillInfo]
    findings: list[Finding]
    case_files: list[str]
    cases_digest: str
    watched: dict[str, int]


def read_root(path: str, cache: Path) -> Root:
    """Read a root, parsing only what changed since it was last read."""
    file = cache / "catalogs" / digest_of(os.fsencode(path))
    root = read_cached(file, Root)
    if root and watch.unchanged(root.watched):
        return root

    readings_file = file.with_suffix(".readings")
    found = find_skills(path, read_cached(readings_file, dict[str, Reading]) or {})
    root = _assemble(path, found)
    write_cached(readings_file, found.readings)
    write_cached(file, root)
    return root


def _assemble(path: str, found: "Walk") -> Root:
    watched, findings = found.watched, found.findings
    for reading in found.readings.values():
        watched |= reading.watched
        findings += reading.findings
    skills, clashes = identify(path, (reading.entry for reading in found.readings.values() if reading.entry), watched)
    findings = sorted([*findings, *clashes], key=lambda finding: (finding.path, finding.line))
    cases_digest = digest_files(found.case_files, watched)
    return Root(path, skills, findings, found.case_files, cases_digest, watched)


def identify(root: str, entries: Iterable[SkillInfo], watched: dict[str, int]) -> tuple[list[SkillInfo], list[Finding]]:
    """Count copies once, join translations, and qualify the ids of different skills that share a name."""
    by_name: defaultdict[str, list[SkillInfo]] = defaultdict(list)
    for skill in entries:
        by_name[skill.name].append(skill)
    skills: list[SkillInfo] = []
    findings: list[Finding] = []
    for name, group in by_name.items():
        if len(group) > 1:
            group = _join_translations(_drop_copies(group, findings, watched), findings)
        if len(group) > 1:
            group = [_qualified(skill, root) for skill in group]
            for skill in group:
                message = f"{len(group)} different skills are named `{name}`, so this one's id is `{skill.id}`."
                findings.append(Finding(skill.path, 1, "warning", "name-clash", f"{message} Rename it to end that."))
        skills += group
    return sorted(skills, key=lambda skill: skill.id), findings


def is_listed(skill: SkillInfo, names: Iterable[str]) -> bool:
    """Whether a setting's list holds the skill's id, or its name in any letter case."""
    return any(name == skill.id or name.casefold() == skill.name.casefold() for name in names)


def _drop_copies(group: list[SkillInfo], findings: list[Finding], watched: dict[str, int]) -> list[SkillInfo]:
    by_digest: defaultdict[str, list[SkillInfo]] = defaultdict(list)
    for skill in sorted(group, key=lambda skill: skill.path.count(os.sep + ".")):  # A hidden folder is the copy.
        by_digest[skill.digest].append(skill)
    kept: dict[str, SkillInfo] = {}
    for digest, twins in by_digest.items():
        for skill in twins:
            content = content_hash(os.path.dirname(skill.path), watched) if len(twins) > 1 else digest
            if (first := kept.setdefault(content, skill)) is not skill:
                message = f"it is a copy of {first.path}, and counts once. Nothing needs doing."
                findings.append(Finding(skill.path, 1, "note", "copy", message))
    return list(kept.values())


def _join_translations(group: list[SkillInfo], findings: list[Finding]) -> list[SkillInfo]:
    families: defaultdict[tuple[str, str], list[SkillInfo]] = defaultdict(list)
    for skill in group:
        parent, folder_name = os.path.split(os.path.dirname(skill.path))
        stem, tag = (folder_name, "") if folder_name == skill.name else split_tag(folder_name)
        families[parent, stem].append(dataclasses.replace(skill, language=tag))
    joined = []
    for family in families.values():
        first, *others = sorted(family, key=lambda skill: (skill.language[:2] not in ("", "en"), skill.language))
        for other in others:
            message = f"it is the `{other.language}` variant of {first.path}. Nothing needs doing."
            findings.append(Finding(other.path, 1, "note", "variant", message))
        joined.append(dataclasses.replace(first, variants=tuple(others)))
    return joined


def _qualified(skill: SkillInfo, root: str) -> SkillInfo:
    relative = os.path.relpath(os.path.dirname(skill.path), root).replace(os.sep, "/")
    return skill.changed(id=relative if "/" in relative else f"./{relative}")
