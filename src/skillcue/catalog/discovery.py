"""Finds the skills under one root folder and gives each its id, through a cache that is checked against the disk."""

import dataclasses
import os
from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from skillcue.catalog import limits
from skillcue.catalog.cases.files import STRAY_NAMES, case_files_beside, case_files_in
from skillcue.catalog.contents import CASE_FOLDERS, ENVIRONMENT_MARKERS, TRIGGER_TESTS, content_hash, is_skipped
from skillcue.catalog.finding import Finding
from skillcue.catalog.folder import ParsedFolder, digest_files, main_file, read_folder
from skillcue.catalog.skill import SkillInfo, group_skills
from skillcue.catalog.translations import split_tag
from skillcue.errors import UsageError
from skillcue.support import watch
from skillcue.support.cache import digest_of, read_cached, write_cached


@dataclass(frozen=True)
class Root:
    """The skills under one folder, and the state of every path that they were read from."""

    path: str
    skills: list[SkillInfo]
    findings: list[Finding]
    case_files: list[str]
    cases_digest: str
    watched: dict[str, int]


@dataclass
class RootWalk:
    """What lies under one root. The walk stops at each skill: what is inside one is read when it loads."""

    folders: dict[str, ParsedFolder] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    case_files: list[str] = field(default_factory=list)
    """Those that belong to the library and to no one skill."""
    watched: dict[str, int] = field(default_factory=dict)

    def report(self, path: str, severity: str, code: str, message: str) -> None:
        self.findings.append(Finding(path, 1, severity, code, message))


def read_root(path: str, cache: Path) -> Root:
    """Read a root, parsing only what changed since it was last read."""
    root_file = cache / "catalogs" / digest_of(os.fsencode(path))
    root = read_cached(root_file, Root)
    if root and watch.unchanged(root.watched):
        return root
    folders_file = root_file.with_suffix(".folders")
    walk = find_skills(path, read_cached(folders_file, dict[str, ParsedFolder]) or {})
    for parsed in walk.folders.values():
        walk.watched |= parsed.watched
        walk.findings += parsed.findings
    skills, clashes = assign_ids(path, (parsed.skill for parsed in walk.folders.values() if parsed.skill), walk.watched)
    findings = sorted(walk.findings + clashes, key=lambda finding: (finding.path, finding.line))
    root = Root(path, skills, findings, walk.case_files, digest_files(walk.case_files, walk.watched), walk.watched)
    write_cached(folders_file, walk.folders)
    write_cached(root_file, root)
    return root


def find_skills(root: str, cached: Mapping[str, ParsedFolder]) -> RootWalk:
    """Walk a root, at any depth and through links. Only the skills that changed since they were `cached` are parsed."""
    walk = RootWalk()
    seen: dict[tuple[int, int], str] = {}
    folders = deque([(root, 0)])
    links: deque[tuple[str, int]] = deque()
    while folders or links:
        folder, depth = (folders or links).popleft()  # Links come last, so that a skill is known by its real path.
        status = watch.note(folder, walk.watched)
        if status is None:
            continue
        first = seen.setdefault((status.st_dev, status.st_ino), folder)
        if first != folder:
            walk.report(folder, "note", "copy", f"it leads to {first}, which is read once. Nothing needs doing.")
            continue
        if len(seen) > limits.FOLDERS:
            raise UsageError(f"{root} holds more than {limits.FOLDERS:,} folders. Name the ones that hold skills.")
        for item in _visit(folder, depth, cached.get(folder), walk):
            queue = links if item.is_symlink() else folders
            queue.append((item.path, depth + 1))
    # A folder under `evals` may itself be a skill, and then its files are its own.
    outside_skills = [path for path in walk.case_files if os.path.dirname(path) not in walk.folders]
    walk.case_files = list(dict.fromkeys(outside_skills + case_files_beside(root, walk.watched)))
    return walk


def _visit(folder: str, depth: int, cached: ParsedFolder | None, walk: RootWalk) -> list[os.DirEntry[str]]:
    """Read a folder, and return the folders in it that are still to be walked."""
    if cached and cached.skill and watch.unchanged(cached.watched):
        walk.folders[folder] = cached
        return []
    try:
        items = {item.name: item for item in os.scandir(folder) if not is_skipped(item.name)}
    except OSError as error:
        message = f"it cannot be listed ({error.strerror}), so any skill in it is missed. Check its permissions."
        walk.report(folder, "error", "unreadable-folder", message)
        return []
    if main := main_file(items):
        walk.folders[folder] = read_folder(folder, main, items)
        if walk.folders[folder].skill:
            return []
    if depth and not ENVIRONMENT_MARKERS.isdisjoint(items):
        return []
    if depth >= limits.FOLDER_DEPTH:
        message = f"it lies past the limit of {limits.FOLDER_DEPTH} folders deep. Move any skill in it up."
        walk.report(folder, "error", "too-deep", message)
        return []
    parent = walk.folders.get(os.path.dirname(folder))
    in_unreadable_skill = bool(parent and parent.findings)
    if os.path.basename(folder).lower() in CASE_FOLDERS and not in_unreadable_skill:
        walk.case_files += case_files_in(folder, walk.watched)
    inner = []
    for name, item in sorted(items.items()):
        if item.is_symlink() and name != main and not watch.note(item.path, walk.watched):
            message = "the link leads nowhere, so a skill may be missing. Fix or remove it."
            walk.report(item.path, "warning", "broken-link", message)
        elif name != main and item.is_dir():
            inner.append(item)
        elif name == TRIGGER_TESTS or (name in STRAY_NAMES and not depth):
            walk.case_files.append(item.path)
        elif name.lower() in ("skill.md.txt", "skill.md.md", "skills.md") and not main and depth:
            message = "it is not read as a skill under this name. If it is one, rename it to SKILL.md."
            walk.report(item.path, "note", "file-name", message)
    return inner


def assign_ids(root: str, found: Iterable[SkillInfo], watched: dict[str, int]) -> tuple[list[SkillInfo], list[Finding]]:
    """Count copies once, join translations, and qualify the ids of different skills that share a name."""
    skills: list[SkillInfo] = []
    findings: list[Finding] = []
    for name, group in group_skills(found, lambda skill: skill.name).items():
        if len(group) > 1:
            group = _join_translations(_drop_copies(group, findings, watched), findings)
        if len(group) > 1:
            group = [_with_path_as_id(skill, root) for skill in group]
            for skill in group:
                message = f"{len(group)} different skills are named `{name}`, so this one's id is `{skill.id}`."
                findings.append(Finding(skill.path, 1, "warning", "name-clash", f"{message} Rename it to end that."))
        skills += group
    return sorted(skills, key=lambda skill: skill.id), findings


def _drop_copies(group: list[SkillInfo], findings: list[Finding], watched: dict[str, int]) -> list[SkillInfo]:
    visible_first = sorted(group, key=lambda skill: skill.path.count(os.sep + "."))  # A hidden folder is the copy.
    originals: dict[str, SkillInfo] = {}
    for digest, twins in group_skills(visible_first, lambda skill: skill.digest).items():
        for skill in twins:
            content = content_hash(os.path.dirname(skill.path), watched) if len(twins) > 1 else digest
            original = originals.setdefault(content, skill)
            if original is not skill:
                message = f"it is a copy of {original.path}, and counts once. Nothing needs doing."
                findings.append(Finding(skill.path, 1, "note", "copy", message))
    return list(originals.values())


def _join_translations(group: list[SkillInfo], findings: list[Finding]) -> list[SkillInfo]:
    families: dict[tuple[str, str], list[SkillInfo]] = {}
    for skill in group:
        parent, folder_name = os.path.split(os.path.dirname(skill.path))
        stem, tag = (folder_name, "") if folder_name == skill.name else split_tag(folder_name)
        families.setdefault((parent, stem), []).append(dataclasses.replace(skill, language=tag))
    joined = []
    for family in families.values():
        first, *others = sorted(family, key=lambda skill: (skill.language[:2] not in ("", "en"), skill.language))
        for other in others:
            message = f"it is the `{other.language}` variant of {first.path}. Nothing needs doing."
            findings.append(Finding(other.path, 1, "note", "variant", message))
        joined.append(dataclasses.replace(first, variants=tuple(others)))
    return joined


def _with_path_as_id(skill: SkillInfo, root: str) -> SkillInfo:
    relative = os.path.relpath(os.path.dirname(skill.path), root).replace(os.sep, "/")
    return skill.changed(id=relative if "/" in relative else f"./{relative}")
