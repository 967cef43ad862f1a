"""Caches dataclasses of arrays. Name the files with `cache_key`, which holds the version.

They are NumPy archives, which carry checksums and are streamed: `read_cached` would need twice a large index's memory.
"""

import contextlib
import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar, cast

import msgspec
import numpy as np

from skillcue.support.cache import evict
from skillcue.support.files import temporary_beside

T = TypeVar("T")
_ENCODED = "encoded "


def read_snapshot(path: Path, kind: type[T]) -> T | None:
    """The fields of `kind` from the file, or None if it is absent or damaged."""
    try:
        with path.open("rb") as file, np.load(file) as archive:
            return cast(T, _restored(kind, archive))
    except Exception:  # Damage shows as almost any error of the zip reader or the array parser.
        return None


def write_snapshot(path: Path, value: Any) -> None:
    """A full disk or a read-only home costs only time."""
    draft = temporary_beside(path)
    with contextlib.suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                np.savez(file, **dict(_arrays(value)))
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
        evict(path.parent)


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
