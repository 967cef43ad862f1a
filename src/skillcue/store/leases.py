"""One turn at a time in a conversation, across threads, processes and machines.

A hold is a lease in the conversation's row, which a thread renews for as long as the holder lives. Saving a turn
checks the holder, so a process that stalled past its lease cannot overwrite the turn of the one that took over.
"""

import contextlib
import json
import threading
import time

import sqlalchemy as sql

from skillcue.errors import UnavailableError
from skillcue.store.database import Database
from skillcue.store.records import BusyError, Lease, has_files
from skillcue.store.tables import conversations

LEASE_SECONDS = 10.0
"""How long a killed process keeps the conversations in which it was taking a turn."""

_columns = conversations.c
STILL_LEASED = (
    (_columns.project == sql.bindparam("of_project"))
    & (_columns.user_name == sql.bindparam("of_user"))
    & (_columns.id == sql.bindparam("of_id"))
    & (_columns.holder == sql.bindparam("of_holder"))
)


class Leases:
    def __init__(self, database: Database, project: str) -> None:
        self._database, self._project = database, project
        self._held: dict[str, Lease] = {}
        self._closed = threading.Event()
        self._renewer = threading.Thread(target=self._renew, name="skillcue-holds", daemon=True)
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

    def key_of(self, lease: Lease) -> dict[str, str]:
        """The parameters of STILL_HELD."""
        return {"of_project": self._project, "of_user": lease.user, "of_id": lease.id, "of_holder": lease.holder}

    def take(self, lease: Lease, folder: str) -> None:
        """Fill in the conversation as it stands, or raise a BusyError. `folder` is for one that has none yet."""
        now = time.time()
        row = {"user_name": lease.user, "id": lease.id, "project": self._project, "title": "", "turns": 0}
        row |= {"updated": now, "holder": lease.holder, "held_until": now + LEASE_SECONDS, "folder": folder}
        with self._database.transaction() as connection:
            found = connection.execute(self._claim, row).first()
        if found is None:
            raise BusyError(f"The conversation {lease.id} is in the middle of a turn elsewhere. Try again after it.")
        lease.turns, lease.state = found.turns, found.state and json.loads(found.state)
        lease.folder = found.folder
        self._held[lease.holder], lease.active = lease, True

    def active(self) -> list[Lease]:
        return list(self._held.values())

    def forget(self, lease: Lease) -> None:
        """Stop renewing a hold that a saved turn has ended."""
        lease.active = False
        self._held.pop(lease.holder, None)

    def release(self, lease: Lease) -> None:
        """End a hold, if it still stands. A conversation that has neither a turn nor a file leaves no row."""
        self.forget(lease)
        exists = lease.turns or has_files(lease.folder)
        end = conversations.update().values(holder=None, held_until=0) if exists else conversations.delete()
        with self._database.transaction() as connection:
            connection.execute(end.where(STILL_LEASED), self.key_of(lease))

    def close(self) -> None:
        self._closed.set()
        self._renewer.join()

    def _renew(self) -> None:
        while not self._closed.wait(LEASE_SECONDS / 4):
            if keys := [self.key_of(lease) for lease in self.active()]:
                longer = conversations.update().where(STILL_LEASED).values(held_until=time.time() + LEASE_SECONDS)
                with contextlib.suppress(UnavailableError), self._database.transaction() as connection:
                    connection.execute(longer, keys)
