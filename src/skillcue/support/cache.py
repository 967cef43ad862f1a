"""Files of derived data, which can be made again if they are lost: their version, their checksum and their eviction."""

import contextlib
import hashlib
import os
import re
import time
import zlib
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from skillcue import __version__
from skillcue.support.files import is_temporary, write_atomically

T = TypeVar("T")

FORMAT = 2
"""Raise this when a change to the code alters what any cache holds."""
VERSION = f"{FORMAT} {__version__}"

_HOUR = 3600
_DAY = 24 * 3600
_UNUSED_DAYS = 30
_FOLDER_BYTES = 512 << 20
_FILES_SPARED = 4  # Whatever their size, since one index of a very large library can fill the folder.
_CACHE_FILE = re.compile("[0-9a-f]{24}")
_last_eviction: dict[Path, float] = {}


def digest_of(data: bytes | str) -> str:
    """A short, stable hash for telling one version of a text from another."""
    return hashlib.sha256(data.encode(errors="replace") if isinstance(data, str) else data).hexdigest()[:24]


def cache_key(*parts: object) -> str:
    """A file name that changes with the parts and with the version, for a file that `write_cached` does not write."""
    return digest_of(ascii((VERSION, parts)))


def read_cached(path: Path, kind: type[T], *, versioned: bool = True) -> T | None:
    """What `write_cached` left at the path, or None if it is absent, damaged or from another version."""
    try:
        data = memoryview(path.read_bytes())
        if data[:4] != _checksum(data[4:], versioned):
            return None
        mark_used(path)
        return msgspec.msgpack.decode(data[4:], type=kind)
    except (OSError, msgspec.DecodeError):
        return None


def write_cached(path: Path, value: Any, *, versioned: bool = True) -> None:
    """Cache a value. A full disk or a read-only home costs only time.

    A value that is not `versioned`, such as a downloaded model, outlives upgrades and is never evicted.
    """
    with contextlib.suppress(OSError, UnicodeError, OverflowError):
        data = msgspec.msgpack.encode(value)
        write_atomically(path, _checksum(data, versioned) + data, mode=0o600, durable=False)
        # A command may write a file for each of a thousand skills, and should not list the folder each time.
        if versioned and time.time() - _last_eviction.get(path.parent, 0) > _HOUR:
            _last_eviction[path.parent] = time.time()
            evict(path.parent)


def mark_used(path: Path) -> None:
    """Put off a file's eviction. Most reads write nothing."""
    with contextlib.suppress(OSError):
        if time.time() - path.stat().st_mtime > _HOUR:
            os.utime(path)


def cached_files(folder: Path) -> list[tuple[Path, os.stat_result]]:
    """The folder's cache files, the most recently used first. Their names start with a digest, or are temporary."""
    files = []
    for path in folder.glob("*"):
        if _CACHE_FILE.match(path.name) or is_temporary(path.name):
            with contextlib.suppress(OSError):  # Another process has just removed it.
                files.append((path, path.stat()))
    return sorted(files, key=lambda file: -file[1].st_mtime)


def evict(folder: Path, days: float = _UNUSED_DAYS) -> None:
    """Delete the cache files that have not been used for so many days, and the oldest if the folder is too large."""
    total = 0
    for place, (path, status) in enumerate(cached_files(folder)):
        total += status.st_size
        if time.time() - status.st_mtime > days * _DAY or (total > _FOLDER_BYTES and place >= _FILES_SPARED):
            with contextlib.suppress(OSError):
                path.unlink()


def _checksum(data: bytes | memoryview, versioned: bool) -> bytes:
    """The version seeds the checksum, so that a file from another version fails the same test as a damaged one."""
    seed = zlib.crc32(VERSION.encode()) if versioned else 0
    return zlib.crc32(data, seed).to_bytes(4)
