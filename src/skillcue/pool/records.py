"""The pool's list of what it holds, and a project's lock file."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, TypeVar

import msgspec

from skillcue.catalog import UnreadableFileError, parse_json
from skillcue.errors import UsageError
from skillcue.pool.source import Source, stays_inside
from skillcue.settings import Settings
from skillcue.support.editing import apply_edits, plan_edit
from skillcue.support.files import read_text, write_atomically

FORMAT = 1
LOCK_FILE = "skillcue.lock"
SHORT_HASH = 12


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
    def origin(self) -> tuple[str, str, str]:
        """What stays the same from one version to the next."""
        path = f"{self.source.path}/{next(iter(self.folders.values()), '')}".removesuffix("/.").strip("/")
        return self.name, self.source.location, path


class _Versioned(msgspec.Struct, frozen=True):
    format: int = FORMAT


class Holdings(_Versioned, frozen=True):
    skills: tuple[Pin, ...] = ()
    accepted: tuple[str, ...] = ()
    """The content hashes whose high and critical findings the user has accepted."""


class _Lock(_Versioned, frozen=True, forbid_unknown_fields=True):
    skills: tuple[Pin, ...] = ()


class _Links(_Versioned, frozen=True):
    folders: tuple[str, ...] = ()


R = TypeVar("R", bound=_Versioned)


def folder_name(name: str) -> str:
    """A skill's name as a folder's, whatever its author put in it."""
    return re.sub(r"[^\w -]", "-", name)[:72].strip() or "skill"


def read_holdings(settings: Settings) -> Holdings:
    return _read(settings.home / "pool" / "pool.json", Holdings, "Delete it, and add its skills again.")


def write_holdings(settings: Settings, holdings: Holdings) -> None:
    _write(settings.home / "pool" / "pool.json", holdings)


def read_lock(settings: Settings) -> dict[str, Pin]:
    """What the project asks for. Anyone may have written it, so it enables and accepts nothing by itself."""
    lock = _read(settings.project / LOCK_FILE, _Lock, "Version control may hold a sound copy.")
    pins: dict[str, Pin] = {}
    for written in lock.skills:
        pin = msgspec.structs.replace(written, source=written.source.anchored_at(settings.project))
        if pins.setdefault(pin.name, pin) != pin:
            raise UsageError(f"{settings.project / LOCK_FILE} pins `{pin.name}` twice. Delete one of the two entries.")
    return pins


def edit_lock(settings: Settings, change: Callable[[dict[str, Pin]], dict[str, Pin]]) -> None:
    """Change the pins as they are once the file is locked. Users with different home folders may share a project."""

    def new_text(_: str) -> str:
        pins = change(read_lock(settings))
        ordered = (pins[name] for name in sorted(pins))
        portable = (msgspec.structs.replace(pin, source=pin.source.seen_from(settings.project)) for pin in ordered)
        return _as_json(_Lock(skills=tuple(portable))).decode()

    apply_edits([plan_edit(settings.project / LOCK_FILE, new_text)])


def read_link_folders(settings: Settings) -> tuple[str, ...]:
    """The other hosts' folders that the user has asked to keep linked."""
    return _read(settings.project_home / "links.json", _Links, "Delete it, then run: skillcue sync --link").folders


def write_link_folders(settings: Settings, folders: tuple[str, ...]) -> None:
    _write(settings.project_home / "links.json", _Links(folders=folders))


def _read(path: Path, kind: type[R], next_step: str) -> R:
    if not os.path.lexists(path):
        return kind()
    try:
        value = parse_json(str(path), read_text(path))[0]
        if msgspec.convert(value, _Versioned).format > FORMAT:
            raise UsageError(f"{path} was written by a later skillcue. Upgrade this one.")
        return msgspec.convert(value, kind)
    except UnreadableFileError as error:
        raise UsageError(f"{path}:{error.line}: {error} {next_step}") from error
    except msgspec.ValidationError as error:
        raise UsageError(f"{path}: {error}. {next_step}") from error


def _write(path: Path, record: _Versioned) -> None:
    write_atomically(path, _as_json(record))


def _as_json(record: _Versioned) -> bytes:
    return msgspec.json.format(msgspec.json.encode(record)) + b"\n"
