"""A catalog that follows edits on disk, for programs that keep running."""

import dataclasses
import os

from skillcue.catalog.catalog import Catalog
from skillcue.catalog.entry import Entry
from skillcue.catalog.finding import Finding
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
        known = {_version(entry): entry for entry in old}
        skills = {entry.id: known.get(_version(entry)) or _held(entry) for entry in fresh}
        notes = []
        for entry in old:
            for version in (entry, *entry.variants):
                if (error := errors.get(version.path)) and os.path.lexists(version.path):
                    skills[entry.id] = entry
                    message = f"the last good version of `{entry.id}` serves until this file is fixed."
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
    on_disk = {entry.path: entry.fingerprint for entry in fresh}
    if any(entry.path and entry.fingerprint != on_disk.get(entry.path) for entry in catalog):
        return False
    return catalog.with_skills(()).fingerprint == fresh.with_skills(()).fingerprint


def _version(entry: Entry) -> tuple[object, ...]:
    return entry.id, entry.path, entry.fingerprint, entry.case_files, entry.locked_hash, entry.has_folders


def _held(entry: Entry) -> Entry:
    try:
        return dataclasses.replace(entry, held_body=entry.read_body(), variants=tuple(map(_held, entry.variants)))
    except SkillcueError:  # It broke just now. The next refresh reports that.
        return entry
