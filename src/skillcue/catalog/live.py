"""A catalog that follows edits on disk, for programs that keep running."""

import dataclasses
import os

from skillcue.catalog.catalog import Catalog
from skillcue.catalog.finding import Finding
from skillcue.catalog.skill import SkillInfo
from skillcue.errors import SkillcueError


class LiveCatalog:
    """Keeps bodies in memory, so that a skill whose edit does not parse goes on in its last good version."""

    def __init__(self, catalog: Catalog) -> None:
        self.current = catalog.with_skills(map(_held, catalog))

    def refresh(self) -> bool:
        """Read the disk again, and say whether `current` has changed."""
        old, fresh = self.current, self.current.reread()
        errors = {finding.path: finding for finding in fresh.diagnostics if finding.code != "dependency"}
        errors = {path: finding for path, finding in errors.items() if finding.severity == "error"}
        known = {_version(skill): skill for skill in old}
        skills = {skill.id: known.get(_version(skill)) or _held(skill) for skill in fresh}
        notes = []
        for skill in old:
            for version in (skill, *skill.variants):
                if (error := errors.get(version.path)) and os.path.lexists(version.path):
                    skills[skill.id] = skill
                    message = f"the last good version of `{skill.id}` serves until this file is fixed."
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
    return catalog.with_skills(()).fingerprint == fresh.with_skills(()).fingerprint


def _version(skill: SkillInfo) -> tuple[object, ...]:
    return skill.id, skill.path, skill.fingerprint, skill.case_files, skill.locked_hash, skill.has_folders


def _held(skill: SkillInfo) -> SkillInfo:
    try:
        return dataclasses.replace(skill, held_body=skill.read_body(), variants=tuple(map(_held, skill.variants)))
    except SkillcueError:  # It broke just now. The next refresh reports that.
        return skill
