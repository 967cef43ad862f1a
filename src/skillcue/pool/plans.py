"""Works out what a command would change in a project. A plan may fetch content, but it switches nothing on."""

import dataclasses
import itertools
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from skillcue.catalog import Catalog, PoolSkill, content_hash, read_enabled
from skillcue.errors import SkillError, UsageError
from skillcue.pool.adding import copy_skills, skills_in
from skillcue.pool.choices import available, builtin_skills, choose, matching
from skillcue.pool.fetching import fetch
from skillcue.pool.links import check_link_options
from skillcue.pool.records import LOCK_FILE, Pin, read_holdings, read_lock
from skillcue.pool.source import Source
from skillcue.pool.store import exclusive, intact_copy, keep
from skillcue.settings import Settings

_NOT_HERE = "a pool skill of this project. To leave out one of your own, list it under `disabled` in skillcue.toml."


@dataclass(frozen=True)
class Plan:
    lock: dict[str, Pin]
    """The lock file as it was when planning began."""
    arriving: list[Pin] = field(default_factory=list)
    """Content that the project does not use yet. It needs a review."""
    disabling: list[Pin] = field(default_factory=list)
    removing: list[str] = field(default_factory=list)
    repinning: list[Pin] = field(default_factory=list)
    """Content that the project uses already, of which only the lock file or the pool's copy changes."""
    purging: list[str] = field(default_factory=list)
    """The names to strike from the pool itself."""
    link: Sequence[str] = ()
    unlink: Sequence[str] = ()
    """The hosts or folders in which links are to be kept from now on, and no longer."""
    fetched: bool = False
    """What arrives is fresh from its sources, and takes the place of the earlier version in the pool's list."""
    warnings: list[str] = field(default_factory=list)


def plan_enable(settings: Settings, words: Sequence[str], source: Source | None = None) -> Plan:
    """Switch skills on, with the dependencies that the pool holds and the project lacks."""
    lock = read_lock(settings)
    pins = choose(settings, words, available(settings, source))
    _obtain(settings, pins.values())
    pins |= _dependencies(settings, pins, available(settings))
    return _switching_on(settings, lock, [msgspec.structs.replace(pin, enabled=True) for pin in pins.values()])


def plan_disable(settings: Settings, words: Sequence[str]) -> Plan:
    """Switch skills off, keeping their pins."""
    lock = read_lock(settings)
    pins = {name: Pin(name, Source("builtin")) for name in builtin_skills(settings)} | lock
    names = dict.fromkeys(
        name for word in words for name in matching(word, {*pins, *read_enabled(settings)}, _NOT_HERE)
    )
    disabling = [msgspec.structs.replace(pins[name], enabled=False) for name in names if name in pins]
    return Plan(lock, disabling=disabling, removing=[name for name in names if name not in pins])


def plan_remove(settings: Settings, words: Sequence[str], *, purge: bool = False) -> Plan:
    """Take skills out of the project and its lock file, and with `purge` out of the pool."""
    lock = read_lock(settings)
    here = {*lock, *read_enabled(settings)}
    held = {pin.name for pin in read_holdings(settings).skills} if purge else set()
    where = "in the pool." if purge else "a pool skill of this project. To take it out of the pool, pass --purge."
    names = {name for word in words for name in matching(word, here | held, where)}
    return Plan(lock, removing=sorted(names & here), purging=sorted(names) if purge else [])


def plan_update(settings: Settings, words: Sequence[str] = (), ref: str | None = None) -> Plan:
    """Move enabled skills, by default all, to what their sources hold now."""
    record, lock = read_enabled(settings), read_lock(settings)
    pins = {n: pin for n, pin in lock.items() if n in record and record[n].enabled and not pin.builtin}
    where = "an enabled pool skill of this project."
    names = {name for word in words for name in matching(word, pins, where)} if words else set(pins)
    _refuse_edits(settings, {name: record[name] for name in names})
    without_refs = sorted(name for name in names if ref and pins[name].source.kind != "git")
    if ref and len(without_refs) == len(names):
        raise UsageError("--ref is for skills from git, and there is none among these. Leave it out.")
    warnings = [f"--ref does not apply to `{name}`, which is not from git." for name in without_refs]
    latest = []
    with exclusive(settings) as scratch:
        for (source, _), group in _by_source((pins[name] for name in names), by_commit=False):
            if ref is not None and source.kind == "git":
                source = Source("git", source.location, source.path, ref)
            added = copy_skills(settings, source, Path(tempfile.mkdtemp(dir=scratch)), {pin.name for pin in group})
            for old in group:
                found = [pin for pin in added.pins if pin.name == old.name]
                found = [pin for pin in found if pin.origin == old.origin] or found
                if len(found) != 1:
                    cause = next((f" {r.path}: {r.message}" for r in added.findings if old.name in r.path), "")
                    raise SkillError(
                        f"{source} no longer has `{old.name}`.{cause} Update the others by name, or remove it."
                    )
                unchanged = (found[0].content, source) == (old.content, old.source)
                latest.append(old if unchanged else found[0])
    return dataclasses.replace(_switching_on(settings, lock, latest), fetched=True, warnings=warnings)


def plan_sync(
    settings: Settings, *, restore: bool = False, link: Sequence[str] = (), unlink: Sequence[str] = ()
) -> Plan:
    """Make the project match its lock file. With `restore`, an edited copy gives way to a fresh one beside it."""
    record, lock = read_enabled(settings), read_lock(settings)
    if not (settings.project / LOCK_FILE).exists():
        raise UsageError(
            f"There is no {LOCK_FILE} here. Run this in the project's folder, or start one: skillcue enable"
        )
    warnings = check_link_options(settings, link, unlink)
    wanted = [pin for pin in lock.values() if pin.enabled]
    if not restore:
        _refuse_edits(settings, {pin.name: record[pin.name] for pin in wanted if pin.name in record})
    off = [pin for pin in lock.values() if not pin.enabled and (pin.name not in record or record[pin.name].enabled)]
    _obtain(settings, wanted)
    on = _switching_on(settings, lock, wanted)
    removing = [name for name in record if name not in lock]
    return dataclasses.replace(on, disabling=off, removing=removing, link=link, unlink=unlink, warnings=warnings)


def as_recorded(settings: Settings, pin: Pin) -> PoolSkill:
    """A pin as the catalog is to see it."""
    if pin.builtin:
        return PoolSkill("", "", pin.enabled)
    copy = intact_copy(settings, pin.content)
    if not copy and pin.enabled:
        raise SkillError(f"The pool's copy of `{pin.name}` changed just now. Try again.")
    folder = copy.relative_to(settings.home).as_posix() if copy else f"pool/absent/{pin.short_hash}"
    return PoolSkill(folder, pin.content, pin.enabled)


def _switching_on(settings: Settings, lock: dict[str, Pin], pins: list[Pin]) -> Plan:
    record = read_enabled(settings)
    arriving, repinning = [], []
    for pin in pins:
        now = record.get(pin.name)
        if not now or not now.enabled or now.content_hash != pin.content:
            arriving.append(pin)
        elif lock.get(pin.name) != pin or now != as_recorded(settings, pin):
            repinning.append(pin)
    return Plan(lock, arriving, repinning=repinning)


def _obtain(settings: Settings, pins: Iterable[Pin]) -> None:
    """Fetch the pinned content that the pool lacks."""
    lacking = [pin for pin in pins if not pin.builtin and not intact_copy(settings, pin.content)]
    for (source, commit), group in _by_source(lacking, by_commit=True):
        with exclusive(settings) as scratch:
            fetched = fetch(source, scratch, commit)
            for pin in group:
                if keep(settings, fetched, pin.folders, scratch, expected=pin.content) != pin.content:
                    step = f"If it is meant to have changed: skillcue remove {pin.name}, then add and enable it again."
                    raise SkillError(f"`{pin.name}` in {source} is not the content that was pinned. {step}")


def _by_source(pins: Iterable[Pin], *, by_commit: bool) -> Iterable[tuple[tuple[Source, str], list[Pin]]]:
    groups: dict[tuple[Source, str], list[Pin]] = {}
    for pin in sorted(pins, key=lambda pin: pin.name):
        groups.setdefault((pin.source, pin.commit * by_commit), []).append(pin)
    return groups.items()


def _dependencies(settings: Settings, pins: dict[str, Pin], everything: list[Pin]) -> dict[str, Pin]:
    catalog, needed, waiting = Catalog(settings=settings), {}, list(pins.values())
    while waiting:
        pin = waiting.pop()
        copy = None if pin.builtin else intact_copy(settings, pin.content)
        for name in itertools.chain.from_iterable(skill.depends for skill in (skills_in(copy)[0] if copy else ())):
            offered = [other for other in everything if other.name == name]
            offered = [other for other in offered if other.source == pin.source] or offered
            present = catalog.find(name) and not catalog.only_builtin
            if len(offered) == 1 and not present and name not in pins and name not in needed:
                _obtain(settings, offered)
                needed[name] = offered[0]
                waiting += offered
    return needed


def _refuse_edits(settings: Settings, skills: dict[str, PoolSkill]) -> None:
    for name, skill in skills.items():
        copy = settings.home / skill.folder
        if skill.folder and skill.enabled and copy.exists() and content_hash(copy) != skill.content_hash:
            raise SkillError(
                f"`{name}` was edited in the pool, at {copy}. To use the edits, copy the skill into skills/. "
                "To go back to the pinned version, and leave the edits where they are: skillcue sync --restore"
            )
