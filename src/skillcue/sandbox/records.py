"""The small JSON files in which the user's grants and first-use settings are kept."""

from pathlib import Path
from typing import TypeVar

import msgspec

from skillcue.errors import UsageError
from skillcue.support.files import write_atomically

FORMAT = 1


class Record(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT


R = TypeVar("R", bound=Record)


def read_record(path: Path, kind: type[R]) -> R | None:
    try:
        data = path.read_bytes()
        if msgspec.json.decode(data, type=Record).format > FORMAT:
            raise UsageError(f"{path} was written by a later skillcue. Upgrade this one.")
        return msgspec.json.decode(data, type=kind)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, msgspec.DecodeError) as error:
        raise UsageError(f"{path} cannot be read ({error}). Delete it, and give its values again.") from error


def write_record(path: Path, record: Record) -> None:
    write_atomically(path, msgspec.json.format(msgspec.json.encode(record)) + b"\n", mode=0o600)
