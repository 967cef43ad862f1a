"""Small JSON files with a format version, such as grants and the lock file. Unlike caches, they are never remade."""

from pathlib import Path
from typing import Any, TypeVar

import msgspec

from skillcue.errors import UsageError
from skillcue.support.files import write_atomically

FORMAT = 1


class Record(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT


R = TypeVar("R", bound=Record)


def check_format(value: Any, what: str, known: int = FORMAT) -> None:
    """Refuse stored JSON whose `format` is newer than this release knows. `what` starts the message."""
    if isinstance(value, dict) and isinstance(found := value.get("format"), int) and found > known:
        raise UsageError(f"{what} was written by a later skillcue. Upgrade this one.")


def as_record(value: Any, kind: type[R], path: Path, next_step: str) -> R:
    """Check the JSON that was read from a path. `next_step` ends the message if it does not fit."""
    check_format(value, str(path))
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise UsageError(f"{path} cannot be read ({error}). {next_step}") from error


def read_record(path: Path, kind: type[R], next_step: str = "Delete it, and give its values again.") -> R | None:
    """None if there is no such file."""
    try:
        return as_record(msgspec.json.decode(path.read_bytes()), kind, path, next_step)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, msgspec.DecodeError) as error:
        raise UsageError(f"{path} cannot be read ({error}). {next_step}") from error


def record_text(record: Record) -> str:
    return msgspec.json.format(msgspec.json.encode(record)).decode() + "\n"


def write_record(path: Path, record: Record, *, private: bool = True) -> None:
    """Only its owner can read a `private` record."""
    write_atomically(path, record_text(record).encode(), mode=0o600 if private else 0o666)
