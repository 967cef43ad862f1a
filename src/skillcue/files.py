"""Reading users' files within a limit, and writing ours so that a kill leaves the old state or the new."""

import contextlib
import os
import stat
import zlib
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from skillcue.errors import UsageError
from skillcue.text import decode, unix_lines

T = TypeVar("T")
MEGABYTE = 1 << 20


def read_bytes(path: str | Path, limit: int) -> bytes:
    """Read a regular file of at most `limit` bytes. A UsageError gives the cause, without the path."""
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            raise UsageError("it is not a regular file")
        if status.st_size > limit:
            raise UsageError(f"it holds {status.st_size / MEGABYTE:.1f} MB, past the limit of {limit / MEGABYTE:g} MB")
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except OSError as error:
        raise UsageError(f"it cannot be read ({error.strerror})") from error


def read_text(path: str | Path, limit: int = 16 * MEGABYTE) -> str:
    """Read a user's text file in any encoding, with Unix line ends. A UsageError names the path and the cause."""
    try:
        return unix_lines(decode(read_bytes(path, limit)))
    except UsageError as error:
        raise UsageError(f"{path}: {error}.") from error


def write_atomically(path: Path, data: bytes, *, mode: int = 0o666, durable: bool = True) -> None:
    """Replace a file in one step. An existing file keeps its mode, and a link to it stays a link."""
    path = Path(os.path.realpath(path))
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.urandom(6).hex()}.tmp")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        with contextlib.suppress(FileNotFoundError):
            draft.chmod(stat.S_IMODE(path.stat().st_mode))
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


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
