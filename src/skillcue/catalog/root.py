"""Reads the skills under one root folder, through a cache that is checked against the disk every time."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from skillcue.catalog.finding import Finding
from skillcue.catalog.skill import SkillInfo
from skillcue.support import watch
from skillcue.support.cache import digest_of, read_cached, write_cached

if TYPE_CHECKING:
    from skillcue.catalog.walk import Walk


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

    # Only a changed root pays for importing the parsers.
    from skillcue.catalog.reading import Reading
    from skillcue.catalog.walk import find_skills

    readings_file = file.with_suffix(".readings")
    found = find_skills(path, read_cached(readings_file, dict[str, Reading]) or {})
    root = _assemble(path, found)
    write_cached(readings_file, found.readings)
    write_cached(file, root)
    return root


def _assemble(path: str, found: "Walk") -> Root:
    from skillcue.catalog.identity import identify
    from skillcue.catalog.reading import digest_files

    watched, findings = found.watched, found.findings
    for reading in found.readings.values():
        watched |= reading.watched
        findings += reading.findings
    skills, clashes = identify(path, (reading.entry for reading in found.readings.values() if reading.entry), watched)
    findings = sorted([*findings, *clashes], key=lambda finding: (finding.path, finding.line))
    cases_digest = digest_files(found.case_files, watched)
    return Root(path, skills, findings, found.case_files, cases_digest, watched)
