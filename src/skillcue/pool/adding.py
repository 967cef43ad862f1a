"""Finds the skills in a source and puts them in the pool, where they wait to be enabled."""

import dataclasses
import os
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

import msgspec

from skillcue.catalog import Finding, SkillInfo, find_skills, identify
from skillcue.errors import SkillError, UsageError
from skillcue.pool.fetching import Fetched, fetch
from skillcue.pool.records import Pin, folder_name, read_holdings, write_holdings
from skillcue.pool.source import Source
from skillcue.pool.store import exclusive, keep
from skillcue.settings import Settings


@dataclass(frozen=True)
class Added:
    pins: list[Pin]
    findings: list[Finding]
    """An error for each skill that could not be read or copied. Paths are inside the source."""


def add(settings: Settings, source: Source) -> Added:
    """All of a source's skills join the pool in one step, or none does. No project changes."""
    with exclusive(settings) as scratch:
        read_holdings(settings)  # If it is damaged, say so before the download.
        added = copy_skills(settings, source, scratch)
        if not added.pins and not added.findings:
            raise UsageError(f"{source} holds no SKILL.md, and no manifest.json with `parameters`.")
        hold(settings, added.pins)
    return added


def hold(settings: Settings, pins: Iterable[Pin], accepted: Iterable[str] = ()) -> None:
    """Put skills on the pool's list, each in place of its earlier version."""
    before = read_holdings(settings)
    by_origin = {pin.origin: pin for pin in (*before.skills, *pins)}
    skills = tuple(by_origin[origin] for origin in sorted(by_origin))
    after = msgspec.structs.replace(before, skills=skills, accepted=tuple(sorted({*before.accepted, *accepted})))
    if after != before:
        write_holdings(settings, after)


def copy_skills(settings: Settings, source: Source, scratch: Path, names: Collection[str] | None = None) -> Added:
    """Copy a source's skills as they are now, or only those with these names."""
    fetched = fetch(source, scratch)
    skills, refused = skills_in(fetched.folder)
    pins: dict[str, Pin] = {}
    for skill in skills:
        if names is None or skill.name in names:
            try:
                pin = _pin(settings, source, fetched, skill, scratch)
                pins.setdefault(pin.content, pin)
            except (SkillError, UsageError) as error:
                refused.append(Finding(skill.path, 1, "error", "refused", f"`{skill.name}` was left out: {error}."))
    message = "the link leads out of the source, and was left out. Any skill behind it is missing."
    refused += [Finding(str(link), 1, "warning", "broken-link", message) for link in fetched.escaping_links]
    inside = [_inside(finding, fetched.folder) for finding in refused]
    return Added(sorted(pins.values(), key=lambda pin: pin.origin), sorted(inside, key=lambda f: f.severity != "error"))


def skills_in(folder: Path) -> tuple[list[SkillInfo], list[Finding]]:
    """The skills under a folder, and the errors that kept others out. A source is read once, so nothing is cached."""
    found = find_skills(str(folder), {})
    skills = [reading.entry for reading in found.readings.values() if reading.entry]
    originals = {os.path.realpath(skill.path) for skill in skills if not os.path.islink(skill.path)}
    skills = [e for e in skills if not os.path.islink(e.path) or os.path.realpath(e.path) not in originals]
    findings = [*found.findings, *(finding for reading in found.readings.values() for finding in reading.findings)]
    return identify(str(folder), skills, {})[0], [finding for finding in findings if finding.severity == "error"]


def _inside(finding: Finding, folder: Path) -> Finding:
    path = os.path.relpath(finding.path, folder)
    if os.path.islink(finding.path) and not os.path.exists(finding.path):  # Libraries keep stale ones for other hosts.
        return Finding(path, 1, "warning", "broken-link", "the link leads nowhere, so there is no skill to add.")
    return dataclasses.replace(finding, path=path)


def _pin(settings: Settings, source: Source, fetched: Fetched, skill: SkillInfo, scratch: Path) -> Pin:
    folders = {}
    for version in (skill, *skill.variants):
        name = folder_name(skill.name)[:64] + f"-{version.language}" * bool(version.language)
        folders[name] = Path(version.path).parent.relative_to(fetched.folder).as_posix()
    return Pin(skill.name, source.public, fetched.commit, keep(settings, fetched, folders, scratch), folders)
