"""Reading users' files within a limit, and writing ours so that a kill leaves the old state or the new."""

import contextlib
import os
import re
import stat
from pathlib import Path

from skillcue.errors import UsageError
from skillcue.support.text import decode, unix_lines

MEGABYTE = 1 << 20
# The second form is the folder that a killed `skillcue new` of the first release left behind.
_TEMPORARY = re.compile(r"\..+\.[0-9a-f]{12}\.tmp|\.[a-z0-9_-]{1,64}\.[0-9a-f]{8}", re.DOTALL)


def is_temporary(name: str) -> bool:
    """Whether a file or folder of this name is one that skillcue is still writing, or was when it was killed."""
    return bool(_TEMPORARY.fullmatch(name))


def temporary_beside(path: Path) -> Path:
    """An unused path in the same folder, with a name that `is_temporary` knows."""
    return path.with_name(f".skillcue.{os.urandom(6).hex()}.tmp")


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
    draft = temporary_beside(path)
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
