"""What a project can enable, and which of that a name means."""

import fnmatch
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath

from skillcue.catalog import Catalog, SkillInfo
from skillcue.errors import UsageError
from skillcue.pool.records import Pin, read_holdings, read_lock
from skillcue.pool.source import Source
from skillcue.settings import BUILTIN_FOLDER, Settings
from skillcue.support.text import closest


def builtin_skills(settings: Settings) -> dict[str, SkillInfo]:
    everything = Settings(language=settings.language, project=settings.project, home=settings.home)
    return {skill.name: skill for skill in Catalog(BUILTIN_FOLDER, settings=everything)}


def available(settings: Settings, source: Source | None = None) -> list[Pin]:
    """The built-in skills, those that were added, and the versions that the lock file pins; or only a source's."""
    builtin = [Pin(name, Source("builtin")) for name in builtin_skills(settings)]
    pins = [*builtin, *read_holdings(settings).skills, *read_lock(settings).values()]
    if source and not (pins := [pin for pin in pins if _comes_from(pin, source)]):
        raise UsageError(f"The pool holds nothing from {source}. First run: skillcue add {source}")
    return sorted({(pin.name, pin.content): pin for pin in pins}.values(), key=lambda pin: pin.origin)


def choose(settings: Settings, words: Sequence[str], pins: Sequence[Pin]) -> dict[str, Pin]:
    """The pins that some words mean. A word is a name or a pattern, with `@` and a hash's start to pick a version."""
    lock = read_lock(settings)
    by_name = defaultdict(list)
    for pin in pins:
        by_name[pin.name].append(pin)
    chosen: dict[str, Pin] = {}
    for word in sorted(words, key=lambda word: "@" not in word):
        pattern, _, version = (word, "", "") if word in by_name else word.partition("@")
        for name in matching(pattern, by_name, "in the pool. See what is with: skillcue enable"):
            if name in chosen and not version:
                continue
            pin = _one_version(by_name[name], version, lock.get(name))
            if chosen.setdefault(name, pin) != pin:
                both = f"{_versioned_name(chosen[name])} and {_versioned_name(pin)}"
                raise UsageError(f"{both} have one name, so a project can enable only one of them. Choose one.")
    return chosen


def matching(pattern: str, names: Iterable[str], where: str) -> list[str]:
    names = list(names)
    if found := [pattern] if pattern in names else fnmatch.filter(names, pattern):
        return found
    hint = f"Did you mean `{close}`? " if (close := closest(pattern, names)) else ""
    raise UsageError(f"{hint}`{pattern}` is not {where}")


def _comes_from(pin: Pin, source: Source) -> bool:
    inside = PurePosixPath(pin.origin[2]).is_relative_to(source.path)
    return pin.source.location == source.public.location and inside and source.ref in ("", pin.source.ref)


def _versioned_name(pin: Pin) -> str:
    return f"{pin.name}@{pin.short_hash or 'builtin'}"


def _one_version(pins: list[Pin], version: str, locked: Pin | None) -> Pin:
    start = version.removeprefix("sha256:")
    fitting = [pin for pin in pins if (pin.content.removeprefix("sha256:") or "builtin").startswith(start)]
    if locked and not version and all(pin.origin == locked.origin for pin in pins):
        return locked  # Moving to another version is for `update`.
    if not version and any(not pin.builtin for pin in pins):
        fitting = [pin for pin in fitting if not pin.builtin]
    if len(fitting) == 1:
        return fitting[0]
    options = "; ".join(f"{_versioned_name(pin)} from {pin.source} {pin.origin[2]}".strip() for pin in pins)
    raise UsageError(f"Say which `{pins[0].name}` you mean: {options}")
