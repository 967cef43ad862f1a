"""Works out what a command would change in a project. A plan may fetch content, but it switches nothing on."""

import dataclasses
import fnmatch
import os
import tempfile
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path, PurePosixPath

import msgspec

from skillcue.catalog import Catalog, PoolSkill, SkillInfo, content_hash, read_enabled
from skillcue.errors import SkillError, UsageError
from skillcue.pool.records import LOCK_FILE, Pin, read_index, read_link_folders, read_lock
from skillcue.pool.source import Source, fetch
from skillcue.pool.store import Added, intact_copy, lock_pool, skills_in, store_skill, store_source
from skillcue.settings import BUILTIN_FOLDER, Settings
from skillcue.support.text import closest

_AGENT_FOLDERS = {"claude-code": ".claude/skills", "claude": ".claude/skills", "codex": ".agents/skills"}


@dataclasses.dataclass(frozen=True)
class Plan:
    lock: dict[str, Pin]
    """The lock file as it was when planning began."""
    incoming: Sequence[Pin] = ()
    """Content that the project does not use yet. It needs a review."""
    disabling: Sequence[Pin] = ()
    removing: Sequence[str] = ()
    repinning: Sequence[Pin] = ()
    """Content that the project uses already, of which only the lock file or the pool's copy changes."""
    purging: Sequence[str] = ()
    """The names to remove from the pool itself."""
    link: Sequence[str] = ()
    unlink: Sequence[str] = ()
    """The coding agents or folders that start, and stop, getting links to the enabled skills."""
    updates_index: bool = False
    """What arrives is fresh from its sources, and replaces the earlier version in the pool's index."""
    warnings: Sequence[str] = ()


def builtin_skills(settings: Settings) -> dict[str, SkillInfo]:
    unfiltered = Settings(language=settings.language, project=settings.project, home=settings.home)
    return {skill.name: skill for skill in Catalog(BUILTIN_FOLDER, settings=unfiltered)}


def available_pins(settings: Settings, source: Source | None = None) -> list[Pin]:
    """The built-in skills, those that were added, and the versions that the lock file pins; or only a source's."""
    builtin = [Pin(name, Source("builtin")) for name in builtin_skills(settings)]
    pins = [*builtin, *read_index(settings).skills, *read_lock(settings).values()]
    if source:
        pins = [pin for pin in pins if _comes_from(pin, source)]
        if not pins:
            raise UsageError(f"The pool holds nothing from {source}. First run: skillcue add {source}")
    return sorted({(pin.name, pin.content): pin for pin in pins}.values(), key=lambda pin: pin.origin)


def plan_enable(settings: Settings, words: Sequence[str], source: Source | None = None) -> Plan:
    """Switch skills on, with the dependencies that the pool has and the project lacks."""
    lock = read_lock(settings)
    pins = _choose_pins(words, available_pins(settings, source), lock)
    _fetch_missing(settings, pins.values())
    pins = _with_dependencies(settings, pins)
    return _plan_switching_on(settings, lock, [msgspec.structs.replace(pin, enabled=True) for pin in pins.values()])


def plan_disable(settings: Settings, words: Sequence[str]) -> Plan:
    """Switch skills off. Their pins stay in the lock file."""
    lock = read_lock(settings)
    pins = {name: Pin(name, Source("builtin")) for name in builtin_skills(settings)} | lock
    what = "a pool skill of this project. To leave out one of your own, list it under `disabled` in skillcue.toml."
    names = _match_names(words, {*pins, *read_enabled(settings)}, what)
    disabling = [msgspec.structs.replace(pins[name], enabled=False) for name in names if name in pins]
    return Plan(lock, disabling=disabling, removing=[name for name in names if name not in pins])


def plan_remove(settings: Settings, words: Sequence[str], *, purge: bool = False) -> Plan:
    """Take skills out of the project and its lock file, and with `purge` out of the pool."""
    lock = read_lock(settings)
    in_project = {*lock, *read_enabled(settings)}
    if not purge:
        what = "a pool skill of this project. To take it out of the pool, pass --purge."
        return Plan(lock, removing=sorted(_match_names(words, in_project, what)))
    in_pool = {pin.name for pin in read_index(settings).skills}
    names = sorted(_match_names(words, in_project | in_pool, "in the pool."))
    return Plan(lock, removing=[name for name in names if name in in_project], purging=names)


def plan_update(settings: Settings, words: Sequence[str] = (), ref: str | None = None) -> Plan:
    """Move enabled skills, by default all, to what their sources have now."""
    enabled = read_enabled(settings)
    lock = read_lock(settings)
    names = [name for name, pin in lock.items() if name in enabled and enabled[name].enabled and not pin.builtin]
    if words:
        names = _match_names(words, names, "an enabled pool skill of this project.")
    pins = [lock[name] for name in sorted(names)]
    _refuse_edited_copies(settings, pins)
    without_refs = [pin.name for pin in pins if ref and pin.source.kind != "git"]
    if ref and len(without_refs) == len(pins):
        raise UsageError("--ref is for skills from git, and there is none among these. Leave it out.")
    latest = []
    with lock_pool(settings) as scratch:
        for source in dict.fromkeys(pin.source for pin in pins):
            group = [pin for pin in pins if pin.source == source]
            if ref is not None and source.kind == "git":
                source = Source("git", source.location, source.path, ref)
            added = store_source(settings, source, Path(tempfile.mkdtemp(dir=scratch)), {pin.name for pin in group})
            latest += [_latest_pin(old, source, added) for old in group]
    warnings = [f"--ref does not apply to `{name}`, which is not from git." for name in without_refs]
    return dataclasses.replace(_plan_switching_on(settings, lock, latest), updates_index=True, warnings=warnings)


def plan_sync(
    settings: Settings, *, restore: bool = False, link: Sequence[str] = (), unlink: Sequence[str] = ()
) -> Plan:
    """Make the project match its lock file. With `restore`, an edited copy gives way to a fresh one beside it."""
    enabled = read_enabled(settings)
    lock = read_lock(settings)
    if not (settings.project / LOCK_FILE).exists():
        next_step = "Run this in the project's folder, or start one: skillcue enable"
        raise UsageError(f"There is no {LOCK_FILE} here. {next_step}")
    warnings = _check_link_options(settings, link, unlink)
    wanted = [pin for pin in lock.values() if pin.enabled]
    if not restore:
        _refuse_edited_copies(settings, wanted)
    _fetch_missing(settings, wanted)
    plan = _plan_switching_on(settings, lock, wanted)
    off = [pin for name, pin in lock.items() if not pin.enabled and (name not in enabled or enabled[name].enabled)]
    removing = [name for name in enabled if name not in lock]
    return dataclasses.replace(plan, disabling=off, removing=removing, link=link, unlink=unlink, warnings=warnings)


def as_pool_skill(settings: Settings, pin: Pin) -> PoolSkill:
    """A pin as the catalog is to see it."""
    if pin.builtin:
        return PoolSkill("", "", pin.enabled)
    copy = intact_copy(settings, pin.content)
    if not copy and pin.enabled:
        raise SkillError(f"The pool's copy of `{pin.name}` changed just now. Try again.")
    folder = copy.relative_to(settings.home).as_posix() if copy else f"pool/absent/{pin.short_hash}"
    return PoolSkill(folder, pin.content, pin.enabled)


def link_folder(settings: Settings, word: str) -> str:
    """The folder that a value of --link or --unlink means."""
    return os.path.abspath(settings.project / os.path.expanduser(_AGENT_FOLDERS.get(word, word)))


def _check_link_options(settings: Settings, link: Sequence[str], unlink: Sequence[str]) -> list[str]:
    """Refuse a misspelt coding agent, and a folder that both options name. Warn of what would do nothing."""
    unlinked = {link_folder(settings, word): word for word in unlink}
    for word in link:
        folder = link_folder(settings, word)
        if folder in unlinked:
            raise UsageError(f"{folder} is named by both --link and --unlink. Give one of them.")
        is_known = word in _AGENT_FOLDERS or "/" in word or os.path.isdir(folder)
        if not is_known and (agent := closest(word, _AGENT_FOLDERS, 0.8)):
            raise UsageError(
                f"`{word}` is not a coding agent. Did you mean `{agent}`? For a new folder, write ./{word}"
            )
    linked = read_link_folders(settings)
    return [f"There are no links for {word} to remove." for folder, word in unlinked.items() if folder not in linked]


def _comes_from(pin: Pin, source: Source) -> bool:
    is_inside = PurePosixPath(pin.path).is_relative_to(source.path)
    return pin.source.location == source.public.location and is_inside and source.ref in ("", pin.source.ref)


def _match_names(patterns: Sequence[str], names: Collection[str], what: str) -> list[str]:
    """The names that some glob patterns match. The error for one that matches none says that it is not `what`."""
    matched = []
    for pattern in patterns:
        matches = [pattern] if pattern in names else fnmatch.filter(names, pattern)
        if not matches:
            hint = f"Did you mean `{close}`? " if (close := closest(pattern, names)) else ""
            raise UsageError(f"{hint}`{pattern}` is not {what}")
        matched += matches
    return list(dict.fromkeys(matched))


def _choose_pins(words: Sequence[str], pins: list[Pin], lock: dict[str, Pin]) -> dict[str, Pin]:
    """The pins that some words mean. A word is a name or a pattern, with `@` and a hash's start to pick a version."""
    by_name = defaultdict(list)
    for pin in pins:
        by_name[pin.name].append(pin)
    chosen: dict[str, Pin] = {}
    for word in sorted(words, key=lambda word: "@" not in word):  # A word with a version wins over one without.
        pattern, _, version = (word, "", "") if word in by_name else word.partition("@")
        for name in _match_names([pattern], by_name, "in the pool. See what is with: skillcue enable"):
            if name in chosen and not version:
                continue
            pin = _choose_version(by_name[name], version, lock.get(name))
            if chosen.setdefault(name, pin) != pin:
                both = f"{_versioned_name(chosen[name])} and {_versioned_name(pin)}"
                raise UsageError(f"{both} have one name, so a project can enable only one of them. Choose one.")
    return chosen


def _choose_version(pins: list[Pin], version: str, locked: Pin | None) -> Pin:
    if version:
        start = version.removeprefix("sha256:")
        matches = [pin for pin in pins if (pin.content.removeprefix("sha256:") or "builtin").startswith(start)]
    elif locked and all(pin.origin == locked.origin for pin in pins):
        return locked  # Moving to another version is for `update`.
    else:
        matches = [pin for pin in pins if not pin.builtin] or pins
    if len(matches) != 1:
        options = "; ".join(f"{_versioned_name(pin)} from {pin.source} {pin.path}".strip() for pin in pins)
        raise UsageError(f"Say which `{pins[0].name}` you mean: {options}")
    return matches[0]


def _versioned_name(pin: Pin) -> str:
    return f"{pin.name}@{pin.short_hash or 'builtin'}"


def _latest_pin(old: Pin, source: Source, added: Added) -> Pin:
    same_name = [pin for pin in added.pins if pin.name == old.name]
    matches = [pin for pin in same_name if pin.origin == old.origin] or same_name  # It may have moved in its source.
    if len(matches) != 1:
        causes = [f" {finding.path}: {finding.message}" for finding in added.findings if old.name in finding.path]
        next_step = "Update the others by name, or remove it."
        raise SkillError(f"{source} no longer has `{old.name}`.{''.join(causes[:1])} {next_step}")
    return old if (matches[0].content, source) == (old.content, old.source) else matches[0]


def _plan_switching_on(settings: Settings, lock: dict[str, Pin], pins: list[Pin]) -> Plan:
    enabled = read_enabled(settings)
    incoming = []
    repinning = []
    for pin in pins:
        current = enabled.get(pin.name)
        if not current or not current.enabled or current.content_hash != pin.content:
            incoming.append(pin)
        elif lock.get(pin.name) != pin or current != as_pool_skill(settings, pin):
            repinning.append(pin)
    return Plan(lock, incoming, repinning=repinning)


def _fetch_missing(settings: Settings, pins: Iterable[Pin]) -> None:
    """Fetch the pinned content that the pool lacks, with one fetch for each commit."""
    missing = defaultdict(list)
    for pin in pins:
        if not pin.builtin and not intact_copy(settings, pin.content):
            missing[pin.source, pin.commit].append(pin)
    for (source, commit), group in missing.items():
        with lock_pool(settings) as scratch:
            fetched = fetch(source, scratch, commit)
            for pin in group:
                if store_skill(settings, fetched, pin.folders, scratch, expected=pin.content) != pin.content:
                    step = f"If it is meant to have changed: skillcue remove {pin.name}, then add and enable it again."
                    raise SkillError(f"`{pin.name}` in {source} is not the content that was pinned. {step}")


def _with_dependencies(settings: Settings, chosen: dict[str, Pin]) -> dict[str, Pin]:
    """Add each dependency that the project lacks, if the pool has just one of that name or one in the same source."""
    catalog = Catalog(settings=settings)
    in_pool = available_pins(settings)
    pins = dict(chosen)
    waiting = list(chosen.values())
    while waiting:
        pin = waiting.pop()
        copy = None if pin.builtin else intact_copy(settings, pin.content)
        if not copy:
            continue
        for name in (name for skill in skills_in(copy)[0] for name in skill.depends):
            same_name = [other for other in in_pool if other.name == name]
            matches = [other for other in same_name if other.source == pin.source] or same_name
            in_project = catalog.find(name) and not catalog.only_builtin
            if len(matches) == 1 and not in_project and name not in pins:
                _fetch_missing(settings, matches)
                pins[name] = matches[0]
                waiting += matches
    return pins


def _refuse_edited_copies(settings: Settings, pins: list[Pin]) -> None:
    names = {pin.name for pin in pins}
    for name, skill in read_enabled(settings).items():
        copy = settings.home / skill.folder
        is_in_use = name in names and skill.enabled and skill.folder and copy.exists()
        if is_in_use and content_hash(copy) != skill.content_hash:
            raise SkillError(
                f"`{name}` was edited in the pool, at {copy}. To use the edits, copy the skill into skills/. "
                "To go back to the pinned version, and leave the edits where they are: skillcue sync --restore"
            )
