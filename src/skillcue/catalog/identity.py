"""Decides which folders under one root are one skill, and gives each skill its id."""

import dataclasses
import os
from collections import defaultdict
from collections.abc import Iterable

from skillcue.catalog.contents import content_hash
from skillcue.catalog.entry import Entry
from skillcue.catalog.finding import Finding
from skillcue.catalog.languages import split_tag


def identify(root: str, entries: Iterable[Entry], watched: dict[str, int]) -> tuple[list[Entry], list[Finding]]:
    """Count copies once, join translations, and qualify the ids of different skills that share a name."""
    by_name: defaultdict[str, list[Entry]] = defaultdict(list)
    for entry in entries:
        by_name[entry.name].append(entry)
    skills: list[Entry] = []
    findings: list[Finding] = []
    for name, group in by_name.items():
        if len(group) > 1:
            group = _join_translations(_drop_copies(group, findings, watched), findings)
        if len(group) > 1:
            group = [_qualified(entry, root) for entry in group]
            for entry in group:
                message = f"{len(group)} different skills are named `{name}`, so this one's id is `{entry.id}`."
                findings.append(Finding(entry.path, 1, "warning", "name-clash", f"{message} Rename it to end that."))
        skills += group
    return sorted(skills, key=lambda entry: entry.id), findings


def is_listed(entry: Entry, names: Iterable[str]) -> bool:
    """Whether a setting's list holds the skill's id, or its name in any letter case."""
    return any(name == entry.id or name.casefold() == entry.name.casefold() for name in names)


def _drop_copies(group: list[Entry], findings: list[Finding], watched: dict[str, int]) -> list[Entry]:
    by_digest: defaultdict[str, list[Entry]] = defaultdict(list)
    for entry in sorted(group, key=lambda entry: entry.path.count(os.sep + ".")):  # A hidden folder is the copy.
        by_digest[entry.digest].append(entry)
    kept: dict[str, Entry] = {}
    for digest, twins in by_digest.items():
        for entry in twins:
            content = content_hash(os.path.dirname(entry.path), watched) if len(twins) > 1 else digest
            if (first := kept.setdefault(content, entry)) is not entry:
                message = f"it is a copy of {first.path}, and counts once. Nothing needs doing."
                findings.append(Finding(entry.path, 1, "note", "copy", message))
    return list(kept.values())


def _join_translations(group: list[Entry], findings: list[Finding]) -> list[Entry]:
    families: defaultdict[tuple[str, str], list[Entry]] = defaultdict(list)
    for entry in group:
        parent, folder_name = os.path.split(os.path.dirname(entry.path))
        stem, tag = (folder_name, "") if folder_name == entry.name else split_tag(folder_name)
        families[parent, stem].append(dataclasses.replace(entry, language=tag))
    joined = []
    for family in families.values():
        first, *others = sorted(family, key=lambda entry: (entry.language[:2] not in ("", "en"), entry.language))
        for other in others:
            message = f"it is the `{other.language}` variant of {first.path}. Nothing needs doing."
            findings.append(Finding(other.path, 1, "note", "variant", message))
        joined.append(dataclasses.replace(first, variants=tuple(others)))
    return joined


def _qualified(entry: Entry, root: str) -> Entry:
    relative = os.path.relpath(os.path.dirname(entry.path), root).replace(os.sep, "/")
    return entry.changed(id=relative if "/" in relative else f"./{relative}")
