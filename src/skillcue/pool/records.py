"""Pins, and the pool's stored files: its index, a project's lock file, and the folders that get links."""

import os
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec.structs import replace

from skillcue.catalog import UnreadableFileError, parse_json
from skillcue.errors import UsageError
from skillcue.pool.archives import stays_inside
from skillcue.pool.source import Source, folder_name
from skillcue.settings import Settings
from skillcue.support.editing import apply_edits, plan_edit
from skillcue.support.files import read_text
from skillcue.support.records import Record, as_record, read_record, record_text, write_record

LOCK_FILE = "skillcue.lock"
SHORT_HASH = 12
_INDEX_FILE = "pool/pool.json"


class Pin(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """One version of a skill: where it came from, and what its content must be."""

    name: str
    source: Source
    commit: Annotated[str, msgspec.Meta(pattern=r"\A(?:[0-9a-f]{40}|[0-9a-f]{64})?\Z")] = ""
    content: Annotated[str, msgspec.Meta(pattern=r"\A(?:sha256:[0-9a-f]{64})?\Z")] = ""
    folders: dict[str, str] = {}
    """The skill's folder in the pool's copy, and each translation's, with their paths in the source."""
    enabled: bool = True

    def __post_init__(self) -> None:
        if self.builtin == bool(self.content) or self.builtin == bool(self.folders):
            raise UsageError(f"`{self.name}` needs its `content` and `folders`, unless it is built in")
        if not all(name == folder_name(name) and stays_inside(path) for name, path in self.folders.items()):
            raise UsageError(f"a folder of `{self.name}` leads out of its place")

    @property
    def builtin(self) -> bool:
        return self.source.kind == "builtin"

    @property
    def short_hash(self) -> str:
        return self.content.removeprefix("sha256:")[:SHORT_HASH]

    @property
    def path(self) -> str:
        """The skill's folder, from the top of its repository or archive."""
        return f"{self.source.path}/{next(iter(self.folders.values()), '')}".removesuffix("/.").strip("/")

    @property
    def origin(self) -> tuple[str, str, str]:
        """What stays the same from one version to the next."""
        return self.name, self.source.location, self.path


class PoolIndex(Record, frozen=True, kw_only=True):
    skills: tuple[Pin, ...] = ()
    accepted: tuple[str, ...] = ()
    """The content hashes whose high and critical findings the user has accepted."""


class _LockFile(Record, frozen=True, kw_only=True, forbid_unknown_fields=True):
    skills: tuple[Pin, ...] = ()


def read_index(settings: Settings) -> PoolIndex:
    return read_record(settings.home / _INDEX_FILE, PoolIndex, "Delete it, and add its skills again.") or PoolIndex()


def update_index(
    settings: Settings, *, add: Iterable[Pin] = (), accept: Iterable[str] = (), remove: Collection[str] = ()
) -> None:
    """Add pins, each in place of its earlier version; accept content hashes; remove skills by name."""
    old = read_index(settings)
    by_origin = {pin.origin: pin for pin in (*old.skills, *add) if pin.name not in remove}
    skills = tuple(by_origin[origin] for origin in sorted(by_origin))
    new = PoolIndex(skills=skills, accepted=tuple(sorted({*old.accepted, *accept})))
    if new != old:
        write_record(settings.home / _INDEX_FILE, new, private=False)


def read_lock(settings: Settings) -> dict[str, Pin]:
    """What the project asks for. Anyone may have written it, so it enables and accepts nothing by itself."""
    path = settings.project / LOCK_FILE
    if not os.path.lexists(path):
        return {}
    next_step = "Version control may hold a sound copy."
    try:
        value = parse_json(str(path), read_text(path))[0]  # People edit and merge it, so it is parsed leniently.
    except UnreadableFileError as error:
        raise UsageError(f"{path}:{error.line}: {error} {next_step}") from error
    pins: dict[str, Pin] = {}
    for written in as_record(value, _LockFile, path, next_step).skills:
        pin = _with_absolute_path(written, settings.project)
        if pins.setdefault(pin.name, pin) != pin:
            raise UsageError(f"{path} pins `{pin.name}` twice. Delete one of the two entries.")
    return pins


def edit_lock(settings: Settings, change: Callable[[dict[str, Pin]], dict[str, Pin]]) -> None:
    """Change the pins as they are once the file is locked. Users with different home folders may share a project."""

    def new_text(_: str) -> str:
        pins = change(read_lock(settings))
        portable = tuple(_with_relative_path(pins[name], settings.project) for name in sorted(pins))
        return record_text(_LockFile(skills=portable))

    apply_edits([plan_edit(settings.project / LOCK_FILE, new_text)])


def _with_relative_path(pin: Pin, project: Path) -> Pin:
    """A source inside the project is pinned by its relative path, which works in every clone."""
    location = Path(pin.source.location)
    if pin.source.remote or not location.is_relative_to(project):
        return pin
    return replace(pin, source=replace(pin.source, location=location.relative_to(project).as_posix()))


def _with_absolute_path(pin: Pin, project: Path) -> Pin:
    if pin.source.remote or pin.builtin:
        return pin
    return replace(pin, source=replace(pin.source, location=os.path.abspath(project / pin.source.location)))


class _LinkFolders(Record, frozen=True, kw_only=True):
    folders: tuple[str, ...] = ()


def read_link_folders(settings: Settings) -> tuple[str, ...]:
    """The folders in which the user has asked for links to the enabled skills."""
    next_step = "Delete it, then run: skillcue sync --link"
    record = read_record(settings.project_home / "links.json", _LinkFolders, next_step)
    return record.folders if record else ()


def write_link_folders(settings: Settings, folders: Iterable[str]) -> None:
    write_record(settings.project_home / "links.json", _LinkFolders(folders=tuple(folders)), private=False)
