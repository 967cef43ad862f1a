"""What a project can enable, and which of that a name means."""

import fnmatch
from collections import defaultdict
from collections.abc import Iterable, Sequence

from skillcue.catalog import Catalog, Entry
from skillcue.errors import UsageError
from skillcue.pool.records import Pin, read_holdings, read_lock
from skillcue.pool.source import Source
from skillcue.settings import BUILTIN_FOLDER, Settings


def builtin_skills(settings: Settings) -> dict[str, Entry]:
    everything = Settings(language=settings.language, project=settings.project, home=settings.home)
    return {entry.name: entry for entry in Catalog(BUILTIN_FOLDER, settings=everything)}


def available(settings: Settings) -> list[Pin]:
    """The built-in skills, those that were added, and the versions that the lock file pins."""
    builtin = [Pin(name, Source("builtin")) for name in builtin_skills(settings)]
    pins = (*builtin, *read_holdings(settings).skills, *read_lock(settings).values())
    return sorted({(pin.name, pin.content): pin for pin in pins}.values(), key=lambda pin: pin.origin)


def choose(settings: Settings, words: Sequence[str], pins: Sequence[Pin]) -> dict[str, Pin]:
    """The pins that some words mean. A word is a name or a pattern, with `@` and a hash's start to pick a version."""
    lock = read_lock(settings)
    by_name = defaultdict(list)
    for pin in pins:
        by_name[pin.name].append(pin)
    chosen = {}
    for word in sorted(words, key=lambda word: "@" not in word):
        pattern, _, version = (word, "", "") if word in by_name else word.partition("@")
        for name in matching(pattern, by_name, "in the pool. See what is with: skillcue enable"):
            if name not in chosen:
                chosen[name] = _one_version(by_name[name], version, lock.get(name))
    return chosen


def matching(pattern: str, names: Iterable[str], where: str) -> list[str]:
    names = list(names)
    if found := [pattern] if pattern in names else fnmatch.filter(names, pattern):
        return found
    import difflib

    close = difflib.get_close_matches(pattern, names, n=1)
    raise UsageError(
        f"Did you mean `{close[0]}`? `{pattern}` is not {where}" if close else f"`{pattern}` is not {where}"
    )


def _one_version(pins: list[Pin], version: str, locked: Pin | None) -> Pin:
    fitting = [pin for pin in pins if (pin.short_hash or "builtin").startswith(version[:12])]
    if locked and not version and all(pin.origin == locked.origin for pin in pins):
        return locked  # Moving to another version is for `update`.
    if not version and any(not pin.builtin for pin in pins):
        fitting = [pin for pin in fitting if not pin.builtin]
    if len(fitting) == 1:
        return fitting[0]
    options = "; ".join(
        f"{pin.name}@{pin.short_hash or 'builtin'} from {pin.source} {pin.origin[2]}".strip() for pin in pins
    )
    raise UsageError(f"Say which `{pins[0].name}` you mean: {options}")
