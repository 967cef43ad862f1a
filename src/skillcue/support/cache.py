"""Files of derived data, which can be made again if they are lost."""

import contextlib
import hashlib
import zlib
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from skillcue.support.files import write_atomically

T = TypeVar("T")


def digest_of(data: bytes | str) -> str:
    """A short, stable hash for telling one version of a text from another."""
    return hashlib.sha256(data.encode(errors="replace") if isinstance(data, str) else data).hexdigest()[:24]


def read_cached(path: Path, kind: type[T]) -> T | None:
    """What `write_cached` left at the path, or None if it is absent, damaged or of another shape."""
    try:
        data = memoryview(path.read_bytes())
        return msgspec.msgpack.decode(data[4:], type=kind) if data[:4] == _checksum(data[4:]) else None
    except (OSError, msgspec.DecodeError):
        return None


def write_cached(path: Path, value: Any) -> None:
    """Keep a value that can be made again. A full disk or a read-only home costs only time."""
    with contextlib.suppress(OSError, UnicodeError, OverflowError):
        data = msgspec.msgpack.encode(value)
        write_atomically(path, _checksum(data) + data, mode=0o600, durable=False)


def _checksum(data: bytes | memoryview) -> bytes:
    return zlib.crc32(data).to_bytes(4)
