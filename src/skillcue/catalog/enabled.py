"""The record of which pool skills a project uses. The pool writes it, and the catalog reads it."""

from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from skillcue.errors import UsageError
from skillcue.settings import Settings
from skillcue.support.files import write_atomically

FORMAT = 1


@dataclass(frozen=True)
class PoolSkill:
    """A skill in the pool, as one project has it."""

    folder: str
    """Relative to the home folder. Empty for a built-in skill."""
    content_hash: str = ""
    enabled: bool = True


@dataclass(frozen=True)
class _Record:
    format: int = FORMAT
    project: str = ""
    skills: dict[str, PoolSkill] = field(default_factory=dict)


def enabled_file(settings: Settings) -> Path:
    return settings.project_home / "enabled.json"


def read_enabled(settings: Settings) -> dict[str, PoolSkill]:
    """The pool skills that the user has enabled or disabled in this project, by name."""
    path = enabled_file(settings)
    try:
        record = msgspec.json.decode(path.read_bytes(), type=_Record)
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, msgspec.DecodeError) as error:
        raise UsageError(f"{path} cannot be read ({error}). Delete it, then run: skillcue sync") from error
    if record.format > FORMAT:
        raise UsageError(f"{path} was written by a later skillcue. Upgrade this one.")
    return record.skills


def write_enabled(settings: Settings, skills: dict[str, PoolSkill]) -> None:
    record = _Record(FORMAT, str(settings.project), dict(sorted(skills.items())))
    write_atomically(enabled_file(settings), msgspec.json.format(msgspec.json.encode(record)) + b"\n")
