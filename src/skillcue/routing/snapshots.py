"""Keeps dataclasses of arrays on disk, for as long as this package's code stays the same."""

import contextlib
import dataclasses
import functools
import os
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np

from skillcue.catalog.entry import digest_of
from skillcue.files import read_cached, write_cached

T = TypeVar("T")
_KEPT_FILES = 24


def read_snapshot(folder: Path, name: str, kind: type[T]) -> T | None:
    """What was written under the name, or None if it is absent, damaged or from other code."""
    version, fields = read_cached(folder / digest_of(name), tuple[str, msgspec.Raw]) or ("", b"")
    return _restored(kind, msgspec.msgpack.decode(fields)) if version == _code_version() else None


def write_snapshot(folder: Path, name: str, value: Any) -> None:
    """Keep the value, and drop the folder's oldest files."""
    write_cached(folder / digest_of(name), (_code_version(), _plain(value)))
    with contextlib.suppress(OSError):
        for file in sorted(folder.iterdir(), key=os.path.getmtime)[:-_KEPT_FILES]:
            file.unlink()


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return {"type": value.dtype.str, "shape": value.shape, "data": value.ravel().view(np.uint8).data}
    if dataclasses.is_dataclass(value):
        return [_plain(getattr(value, field.name)) for field in dataclasses.fields(value)]
    return value


def _restored(kind: Any, plain: Any) -> Any:
    if isinstance(plain, dict):
        return np.frombuffer(plain["data"], plain["type"]).reshape(plain["shape"])
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        return kind(*(_restored(field.type, item) for field, item in zip(dataclasses.fields(kind), plain, strict=True)))
    return plain


@functools.cache
def _code_version() -> str:
    files = sorted(Path(__file__).parent.glob("*.py"))
    return digest_of(str([(status.st_size, status.st_mtime_ns) for status in map(os.stat, files)]))
