"""Reading files within a limit, and writing them so that a kill or a full disk leaves the old state or the new.

`write_atomically` is for skillcue's own files. A user's file goes through `support.editing`.
"""

import contextlib
import errno
import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path

from skillcue.errors import UsageError
from skillcue.support.text import decode, unix_lines

MEGABYTE = 1 << 20
TEXT_BYTES = 16 * MEGABYTE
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


def read_text(path: str | Path, limit: int = TEXT_BYTES) -> str:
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


@contextlib.contextmanager
def writing_folder(target: Path, *, replace: bool = False) -> Iterator[Path]:
    """Give an empty folder to fill, which becomes `target` in one step if the block ends well.

    A target that is there by then is a FileExistsError. With `replace` it is moved aside just before, and deleted.
    """
    import shutil

    scratch = temporary_beside(target)
    draft = scratch / "new"
    try:
        draft.mkdir(parents=True)
        yield draft
        if replace and os.path.lexists(target):
            target.rename(scratch / "old")
        try:
            draft.rename(target)
        except OSError as error:
            if os.path.lexists(target):
                raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(target)) from error
            with contextlib.suppress(FileNotFoundError):
                (scratch / "old").rename(target)
            raise
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
