"""Keeps dataclasses of arrays on disk, for as long as this package's code stays the same.

The files are NumPy archives: they carry checksums, and are streamed, where a copy of a large index would not fit.
"""

import contextlib
import dataclasses
import functools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np

from skillcue.support.cache import digest_of

T = TypeVar("T")
_KEPT_FILES = 24
_ENCODED = "encoded "


def read_snapshot(folder: Path, name: str, kind: type[T]) -> T | None:
    """What was written under the name, or None if it is absent, damaged or from other code."""
    try:
        with open(folder / digest_of(name), "rb") as file, np.load(file) as archive:
            return _restored(kind, archive) if str(archive["version"]) == _code_version() else None
    except Exception:  # Damage shows as almost any error of the zip reader or the array parser.
        return None


def write_snapshot(folder: Path, name: str, value: Any) -> None:
    """Keep the value, and drop the folder's oldest files. A disk that refuses costs only time."""
    draft = folder / f"{os.urandom(6).hex()}.tmp"
    with contextlib.suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                np.savez(file, version=_code_version(), **dict(_arrays(value)))
            draft.replace(folder / digest_of(name))
        finally:
            draft.unlink(missing_ok=True)
        for old in sorted(folder.iterdir(), key=os.path.getmtime)[:-_KEPT_FILES]:
            old.unlink()


def _arrays(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    if dataclasses.is_dataclass(value):
        for field in dataclasses.fields(value):
            yield from _arrays(getattr(value, field.name), f"{path}.{field.name}")
    elif isinstance(value, np.ndarray):
        yield path, value
    else:
        yield _ENCODED + path, np.frombuffer(msgspec.msgpack.encode(value), np.uint8)


def _restored(kind: Any, archive: Any, path: str = "") -> Any:
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        return kind(*(_restored(field.type, archive, f"{path}.{field.name}") for field in dataclasses.fields(kind)))
    return archive[path] if path in archive else msgspec.msgpack.decode(archive[_ENCODED + path].data)


@functools.cache
def _code_version() -> str:
    files = sorted(Path(__file__).parent.glob("*.py"))
    return digest_of(str([(status.st_size, status.st_mtime_ns) for status in map(os.stat, files)]))
