"""Finds the skill folders under a root, at any depth and through links."""

import os
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field

from skillcue.catalog import limits
from skillcue.catalog.case_files import STRAY_NAMES, case_files_in, is_likely
from skillcue.catalog.contents import CASE_FOLDERS, ENVIRONMENT_MARKERS, TRIGGER_TESTS, is_skipped
from skillcue.catalog.finding import Finding
from skillcue.catalog.reading import Reading, main_file, read_folder
from skillcue.errors import UsageError
from skillcue.support import watch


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
