"""What the store hands back."""

import os
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from skillcue.errors import UnavailableError, UsageError

ID_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._:@-]{0,127}$"
"""The ids that a caller may choose for a conversation."""


class NotStoredError(UsageError):
    """This user has no conversation or trace with that id in this project."""


class BusyError(UnavailableError):
    """Someone else is taking a turn in that conversation."""


def new_id() -> str:
    return os.urandom(8).hex()


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")


def has_files(folder: str | None) -> bool:
    try:
        return folder is not None and bool(os.listdir(folder))
    except OSError:
        return False


def workspace_of(state: dict[str, Any] | None) -> str | None:
    workspace: str | None = (state or {}).get("toolkit", {}).get("workspace")
    return workspace


@dataclass
class Lease:
    """The sole right to take a conversation's next turn, with the conversation as it stands."""

    id: str
    user: str
    turns: int = 0
    state: dict[str, Any] | None = None
    """For `Agent.conversation(state=…)`. None before the first turn."""
    folder: str = ""
    """The workspace that is set aside for this conversation and deleted with it. It may not exist yet."""
    holder: str = field(default_factory=new_id)
    active: bool = False

    @property
    def workspace(self) -> str:
        """Where the next turn should work: in `folder`, unless the last turn worked somewhere else."""
        return workspace_of(self.state) or self.folder


@dataclass(frozen=True)
class StoredConversation:
    id: str
    user: str
    title: str
    """The start of the first request."""
    turns: int
    """0 if the first turn left files and did not end."""
    updated: str
    workspace: str | None
    project: str


@dataclass(frozen=True)
class StoredTurn:
    id: str
    """The trace's id."""
    user: str
    conversation_id: str | None
    number: int | None
    """Counted from 1. None for a turn that stood alone, or that failed and so left its conversation as it was."""
    request: str
    response: str | None
    trace: dict[str, Any]
    """For `Trace.from_json`."""
    project: str
