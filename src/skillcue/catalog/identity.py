"""Decides which folders under one root are one skill, and gives each skill its id."""

import dataclasses
import os
from collections import defaultdict
from collections.abc import Iterable

from skillcue.catalog.contents import content_hash
from skillcue.catalog.finding import Finding
from skillcue.catalog.languages import split_tag
from skillcue.catalog.skill import SkillInfo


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
