"""One turn at a time in a conversation, across threads, processes and machines.

A lease is written in the conversation's row, and a thread renews it for as long as its holder lives. Saving a turn
checks the holder, so a process that stalled past its lease cannot overwrite the turn of the one that took over.
"""

import contextlib
import json
import os
import threading
import time
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sql

from skillcue.errors import UnavailableError
from skillcue.store.database import Database, conversations

ID_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._:@-]{0,127}$"
"""The ids that a caller may choose for a conversation."""
LEASE_SECONDS = 10.0
"""How long a killed process blocks the conversations in which it was taking a turn."""

_columns = conversations.c
_KEY = ("project", "user_name", "id", "holder")
_STILL_LEASED = sql.and_(*(_columns[name] == sql.bindparam(f"of_{name}") for name in _KEY))
_UPDATE = conversations.update().where(_STILL_LEASED)
RELEASED = {"holder": None, "held_until": 0}
"""The values of a row that nobody leases."""


class BusyError(UnavailableError):
    """Someone else is taking a turn in that conversation."""


def new_id() -> str:
    return os.urandom(8).hex()


def has_files(folder: str | None) -> bool:
    try:
        return folder is not None and bool(os.listdir(folder))
    except OSError:
        return False


def workspace_of(state: dict[str, Any] | None) -> str | None:
    return state.get("toolkit", {}).get("workspace") if state else None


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

    @property
    def has_content(self) -> bool:
        """A conversation exists once it has a turn or a file. Before that, its row only records the lease."""
        return self.turns > 0 or has_files(self.folder)


class Leases:
    """The leases that one Store has taken."""

    def __init__(self, database: Database, project: str) -> None:
        self._database = database
        self._project = project
        self._active: dict[str, Lease] = {}
        self._closed = threading.Event()
        self._renewer = threading.Thread(target=self._renew, name="skillcue-leases", daemon=True)
        self._renewer.start()
        insert = database.insert(conversations)
        self._claim = insert.on_conflict_do_update(
            index_elements=[_columns.project, _columns.user_name, _columns.id],
            set_={
                "holder": insert.excluded.holder,
                "held_until": insert.excluded.held_until,
                "folder": sql.func.coalesce(_columns.folder, insert.excluded.folder),
            },
            where=_columns.held_until < insert.excluded.updated,
        ).returning(_columns.turns, _columns.state, _columns.folder)

    def take(self, lease: Lease, folder: str) -> None:
        """Fill in the conversation as it stands, or raise a BusyError. `folder` is for one that has none yet."""
        now = time.time()
        row = {"user_name": lease.user, "id": lease.id, "project": self._project, "title": "", "turns": 0}
        row |= {"updated": now, "holder": lease.holder, "held_until": now + LEASE_SECONDS, "folder": folder}
        with self._database.transaction() as connection:
            found = connection.execute(self._claim, row).first()
        if found is None:
            raise BusyError(f"The conversation {lease.id} is in the middle of a turn elsewhere. Try again after it.")
        lease.turns = found.turns
        lease.state = json.loads(found.state) if found.state else None
        lease.folder = found.folder
        lease.active = True
        self._active[lease.holder] = lease

    def update(self, lease: Lease, values: dict[str, Any]) -> bool:
        """Change the conversation's row. False means that it was deleted, or that someone else has taken it over."""
        with self._database.transaction() as connection:
            return connection.execute(_UPDATE, self._key_of(lease) | values).rowcount > 0

    def active(self) -> list[Lease]:
        return list(self._active.values())

    def stop_renewing(self, lease: Lease) -> None:
        lease.active = False
        self._active.pop(lease.holder, None)

    def release(self, lease: Lease) -> None:
        """End a lease, if it still stands. An empty conversation leaves no row."""
        self.stop_renewing(lease)
        if lease.has_content:
            self.update(lease, RELEASED)
            return
        with self._database.transaction() as connection:
            connection.execute(conversations.delete().where(_STILL_LEASED), self._key_of(lease))

    def close(self) -> None:
        self._closed.set()
        self._renewer.join()

    def _key_of(self, lease: Lease) -> dict[str, str]:
        """The parameters of _STILL_LEASED."""
        return {"of_project": self._project, "of_user_name": lease.user, "of_id": lease.id, "of_holder": lease.holder}

    def _renew(self) -> None:
        while not self._closed.wait(LEASE_SECONDS / 4):
            if keys := [self._key_of(lease) for lease in self.active()]:
                with contextlib.suppress(UnavailableError), self._database.transaction() as connection:
                    connection.execute(_UPDATE.values(held_until=time.time() + LEASE_SECONDS), keys)
