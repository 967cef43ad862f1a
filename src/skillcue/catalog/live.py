"""A catalog that follows edits on disk, for programs that keep running."""

import dataclasses
import os

from skillcue.catalog.catalog import Catalog
from skillcue.catalog.finding import Finding
from skillcue.catalog.skill import SkillInfo
from skillcue.errors import SkillcueError


class LiveCatalog:
    """Has the bodies in memory, so that a skill whose edit does not parse stays in its last good version."""

    def __init__(self, catalog: Catalog) -> None:
        self.current = catalog.with_skills(map(_with_body_in_memory, catalog))

    def refresh(self) -> bool:
        """Read the disk again, and say whether `current` has changed."""
        old = self.current
        fresh = old.reread()
        errors = {one.path: one for one in fresh.diagnostics if one.severity == "error" and one.code != "dependency"}
        known = {_identity(skill): skill for skill in old}
        skills = {skill.id: known.get(_identity(skill)) or _with_body_in_memory(skill) for skill in fresh}
        notes = []
        for skill in old:
            for version in skill.versions:
                if (error := errors.get(version.path)) and os.path.lexists(version.path):
                    skills[skill.id] = skill
                    message = f"the last good version of `{skill.id}` is used until this file is fixed."
                    notes.append(Finding(error.path, error.line, "warning", "last-good-version", message))
        new = fresh.with_skills(skills.values(), notes)
        if (new.skills, new.fingerprint, new.diagnostics) == (old.skills, old.fingerprint, old.diagnostics):
            return False
        self.current = new
        return True


def matches_disk(catalog: Catalog) -> bool:
    """Whether its skills and cases are those on disk now.

    Bodies and cases are read later than the fingerprints that they are cached under. Ask this before caching, or an
    edit in between would be served again after it was undone.
    """
    try:
        fresh = catalog.reread()
    except SkillcueError:
        return False
    on_disk = {skill.path: skill.fingerprint for skill in fresh}
    if any(skill.path and skill.fingerprint != on_disk.get(skill.path) for skill in catalog):
        return False
    return catalog.case_digests() == fresh.case_digests()


def _identity(skill: SkillInfo) -> tuple[object, ...]:
    return skill.id, skill.path, skill.fingerprint, skill.case_files, skill.locked_hash, skill.has_folders


def _with_body_in_memory(skill: SkillInfo) -> SkillInfo:
    try:
        variants = tuple(map(_with_body_in_memory, skill.variants))
        return dataclasses.replace(skill, body_in_memory=skill.read_body(), variants=variants)
    except SkillcueError:  # It broke just now. The next refresh reports that.
        return skill
