"""The store: conversations that can be resumed, and the trace of every turn."""

import contextlib
import json
import os
import re
import time
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

import sqlalchemy as sql

from skillcue.errors import UnavailableError, UsageError
from skillcue.sandbox import Sandbox, remove_workspace
from skillcue.settings import Settings
from skillcue.store.database import Database, conversations, traces
from skillcue.store.leases import (
    ID_PATTERN,
    LEASE_SECONDS,
    RELEASED,
    BusyError,
    Lease,
    Leases,
    has_files,
    new_id,
    workspace_of,
)
from skillcue.support.cache import digest_of
from skillcue.support.text import one_line
from skillcue.toolkit import Trace

Condition = sql.ColumnElement[bool]

_TITLE_CHARACTERS = 80
_PROBE_BYTES = 32_000  # About what an ordinary turn writes.
_INSERT_TRACE = traces.insert()
_SUMMARY = sql.select(
    *conversations.c["project", "id", "user_name", "title", "turns", "updated", "workspace", "folder"]
)
_OWNER = sql.select(conversations.c.id).where(conversations.c.folder == sql.bindparam("folder")).limit(1)


class NotStoredError(UsageError):
    """This user has no conversation or trace with that id in this project."""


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


def project_at(folder: Path) -> str:
    """The id of the project in a folder, unless the settings give one."""
    return digest_of(str(folder.resolve()))


class Store:
    """The database that `settings.database` names, or a SQLite file in the home folder. It is safe across threads.

    `user` is whose records are meant: "" for the person at this machine, and None for anyone's. Only this project's
    records are reached, unless `here` is false.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.project = settings.project_id or project_at(settings.project)
        self.database = Database(settings)
        self._leases = Leases(self.database, self.project)

    def lease(self, id: str | None = None, *, user: str = "") -> Lease:
        """Take a conversation until `release`. An id that is not stored yet starts one, as does None."""
        lease = Lease(new_id() if id is None else id, user)
        self.take(lease)
        return lease

    def take(self, lease: Lease) -> None:
        """Like `lease`, for a caller who must be able to release it even if interrupted just now."""
        if not re.fullmatch(ID_PATTERN, lease.id):
            raise UsageError("A conversation's id is up to 128 letters, digits and . _ : @ -")
        self._leases.take(lease, str(Sandbox(self._settings, user=lease.user).workspace_path))

    def save_turn(
        self, lease: Lease, state: dict[str, Any], trace: Trace, response: str | None, *, release: bool = False
    ) -> None:
        """Store the conversation's new state and the turn's trace: both or neither."""
        now = time.time()
        number = lease.turns + 1
        values = {"turns": number, "updated": now, "state": _to_json(state), "workspace": workspace_of(state)}
        values |= RELEASED if release else {"held_until": now + LEASE_SECONDS}
        if number == 1:
            values["title"] = _title_of(trace)
        with self.database.transaction():
            if not self._leases.update(lease, values):
                cause = f"The conversation {lease.id} was deleted or went on elsewhere"
                raise BusyError(f"{cause}, so this turn was not saved.")
            self._insert_trace(trace, response, lease.user, lease.id, number)
        lease.turns = number
        lease.state = state
        if release:
            self._leases.stop_renewing(lease)

    def release(self, lease: Lease) -> None:
        """End a lease. If the conversation was deleted meanwhile, so are the files that its turn has made since."""
        if lease.active:
            with contextlib.suppress(UnavailableError):  # The lease runs out by itself.
                self._leases.release(lease)
                self._remove_unowned([lease.folder])

    def save_trace(
        self, trace: Trace, response: str | None = None, *, user: str = "", lease: Lease | None = None
    ) -> None:
        """Store the trace of a turn that stood alone, or that failed in the conversation of `lease`."""
        if not (lease and lease.has_content):
            self._insert_trace(trace, response, lease.user if lease else user)
            return
        with self.database.transaction():
            self._insert_trace(trace, response, lease.user, lease.id)
            if not lease.turns:
                self._leases.update(lease, {"title": _title_of(trace)})

    def conversations(
        self, *, user: str | None = "", here: bool = True, limit: int = 50, offset: int = 0
    ) -> list[StoredConversation]:
        """The latest comes first."""
        query = self._existing(self._scope(conversations, user, here)).order_by(conversations.c.updated.desc())
        return [_conversation_of(row) for row in self._rows(query.limit(limit).offset(offset))]

    def conversation(self, id: str, *, user: str | None = "", here: bool = True) -> StoredConversation:
        rows = self._rows(self._existing(conversations.c.id == id, self._scope(conversations, user, here)))
        if not rows:
            raise NotStoredError(f"No conversation has the id `{id}`.")
        if len(rows) > 1:
            owners = " or ".join(f"--project {row.project} --user '{row.user_name}'" for row in rows)
            raise UsageError(f"Several conversations have the id `{id}`. Add {owners}")
        return _conversation_of(rows[0])

    def state(self, conversation: StoredConversation) -> dict[str, Any] | None:
        """The state after the last turn, for reading only. To take a turn, `lease` the conversation."""
        rows = self._rows(sql.select(conversations.c.state).where(_row_of(conversation), conversations.c.turns > 0))
        return dict(json.loads(rows[0].state)) if rows else None

    def turns(self, conversation: StoredConversation) -> list[StoredTurn]:
        """A conversation's turns in order, including those that compaction has taken out of the model's context."""
        query = traces.select().where(_traces_of(_row_of(conversation)), traces.c.number.is_not(None))
        return [_turn_of(row) for row in self._rows(query.order_by(traces.c.number))]

    def traces(
        self, *, user: str | None = "", here: bool = True, unused: bool = False, limit: int = 50, offset: int = 0
    ) -> list[StoredTurn]:
        """The latest comes first. `unused` selects the turns in which a skill fitted well and the model used none."""
        query = traces.select().where(self._scope(traces, user, here))
        if unused:
            query = query.where(traces.c.unused)
        rows = self._rows(query.order_by(traces.c.created.desc()).limit(limit).offset(offset))
        return [_turn_of(row) for row in rows]

    def trace(self, id: str, *, user: str | None = "", here: bool = True) -> StoredTurn:
        if not (rows := self._rows(traces.select().where(traces.c.id == id, self._scope(traces, user, here)))):
            raise NotStoredError(f"No trace has the id `{id}`.")
        return _turn_of(rows[0])

    def find(self, id: str, *, user: str | None = "", here: bool = True) -> StoredConversation | StoredTurn:
        """The conversation, or else the trace, with this id."""
        for lookup in (self.conversation, self.trace):
            with contextlib.suppress(NotStoredError):
                return lookup(id, user=user, here=here)
        raise NotStoredError(f"No conversation or trace has the id `{id}`.")

    def projects(self) -> set[str]:
        """The ids of all the projects that have stored something."""
        query = sql.union(sql.select(conversations.c.project), sql.select(traces.c.project))
        return {row.project for row in self._rows(query)}

    def delete(self, conversation: StoredConversation) -> None:
        """Delete a conversation, its traces, and the workspace that was made for it. A running turn is not saved."""
        self._delete(_row_of(conversation), sql.false())

    def delete_trace(self, turn: StoredTurn) -> None:
        """Delete a trace outside any conversation. One inside is refused, since its text would stay in the state."""
        if turn.number is not None:
            raise UsageError(f"That is a turn of the conversation {turn.conversation_id}. Delete that instead.")
        self._delete(sql.false(), traces.c.id == turn.id)

    def delete_older(self, days: float, *, user: str | None = "", here: bool = True) -> tuple[int, int]:
        """Delete the conversations, and the traces outside any, that are older than this. Return how many of each."""
        cutoff = time.time() - days * 24 * 3600
        idle = (conversations.c.updated <= cutoff) & (conversations.c.held_until <= cutoff + LEASE_SECONDS)
        loose = traces.c.number.is_(None) & (traces.c.created <= cutoff)
        return self._delete(idle & self._scope(conversations, user, here), loose & self._scope(traces, user, here))

    def move_here(self, project: str, *, user: str | None = "") -> tuple[int, int]:
        """Give another project's records to this one: all or none. Return the conversations and the other traces."""
        theirs = (conversations.c.project == project) & self._scope(conversations, user, here=False)
        their_traces = (traces.c.project == project) & self._scope(traces, user, here=False)
        ours = conversations.alias()
        same_id = (ours.c.user_name == conversations.c.user_name) & (ours.c.id == conversations.c.id)
        clashing = sql.select(conversations.c.id).join(ours, same_id).where(ours.c.project == self.project, theirs)
        with self.database.transaction() as connection:
            if ids := connection.scalars(clashing).all():
                cause = f"Both projects have the conversation {', '.join(ids)} of the same user, so nothing was moved"
                raise UsageError(f"{cause}. Delete one of each pair, or move one user at a time with --user.")
            loose = sql.select(sql.func.count()).where(their_traces, traces.c.conversation.is_(None))
            outside = connection.execute(loose).scalar_one()
            connection.execute(traces.update().where(their_traces).values(project=self.project))
            moved = connection.execute(conversations.update().where(theirs).values(project=self.project))
        return moved.rowcount, outside

    def check(self) -> None:
        """Raise an UnavailableError if a turn could not be stored now. Only a committed write can tell."""
        probe = Trace(os.urandom(_PROBE_BYTES // 2).hex())
        with self.database.transaction() as connection:
            self.save_trace(probe)
            connection.execute(traces.delete().where(traces.c.id == probe.id))

    def close(self) -> None:
        """Release every lease, and close the connections."""
        self._leases.close()
        for lease in self._leases.active():
            self.release(lease)
        self.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _rows(self, query: sql.Executable) -> list[Any]:
        with self.database.transaction() as connection:
            return list(connection.execute(query))

    def _scope(self, table: sql.Table, user: str | None, here: bool) -> Condition:
        of_user = sql.true() if user is None else table.c.user_name == user
        return of_user & (table.c.project == self.project) if here else of_user

    def _existing(self, *conditions: Condition) -> sql.Select[Any]:
        """Select the conversations that have a turn or a file. Any other row only records a lease."""
        without_turns = self._rows(sql.select(conversations.c.folder).where(conversations.c.turns == 0, *conditions))
        with_files = [row.folder for row in without_turns if has_files(row.folder)]
        return _SUMMARY.where((conversations.c.turns > 0) | conversations.c.folder.in_(with_files), *conditions)

    def _delete(self, chosen: Condition, loose: Condition) -> tuple[int, int]:
        """Delete the chosen conversations and the loose traces, and count them."""

        def delete_rows(connection: sql.Connection) -> int:
            connection.execute(traces.delete().where(_traces_of(chosen)))
            connection.execute(conversations.delete().where(chosen))
            return connection.execute(traces.delete().where(loose)).rowcount

        rows = self.database.using_reserve(lambda connection: connection.execute(_SUMMARY.where(chosen)).all())
        count = sum(bool(row.turns or has_files(row.folder)) for row in rows)
        # Files go first, which makes room on a full disk, and again afterwards, in case a turn was writing some.
        for folder in filter(None, (row.folder for row in rows)):
            remove_workspace(self._settings, folder)
        outside = self.database.using_reserve(delete_rows)
        self._remove_unowned({path for row in rows for path in (row.folder, row.workspace)})
        self.database.reclaim()
        return count, outside

    def _remove_unowned(self, workspaces: Iterable[str | None]) -> None:
        for workspace in filter(os.path.lexists, filter(None, workspaces)):
            with self.database.transaction() as connection:
                owner = connection.scalar(_OWNER, {"folder": workspace})
            if owner is None:
                remove_workspace(self._settings, workspace)

    def _insert_trace(
        self, trace: Trace, response: str | None, user: str, conversation: str | None = None, number: int | None = None
    ) -> None:
        row = {
            "id": trace.id,
            "user_name": user,
            "conversation": conversation,
            "number": number,
            "project": self.project,
            "created": time.time(),
            "unused": bool(trace.unused),
            "record": _to_json({"response": response, "trace": trace.as_json()}),
        }
        with self.database.transaction() as connection:
            connection.execute(_INSERT_TRACE, row)


def _to_json(value: dict[str, Any]) -> str:
    return json.dumps(value, separators=(",", ":"), default=str)


def _title_of(trace: Trace) -> str:
    return one_line(trace.request[:_TITLE_CHARACTERS])


def _row_of(conversation: StoredConversation) -> Condition:
    same_owner = (conversations.c.project == conversation.project) & (conversations.c.user_name == conversation.user)
    return same_owner & (conversations.c.id == conversation.id)


def _traces_of(chosen: Condition) -> Condition:
    keys = sql.select(*conversations.c["id", "user_name", "project"]).where(chosen)
    return sql.tuple_(*traces.c["conversation", "user_name", "project"]).in_(keys)


def _conversation_of(row: Any) -> StoredConversation:
    workspace = row.workspace
    if not workspace and has_files(row.folder):
        workspace = row.folder
    updated = datetime.fromtimestamp(row.updated, UTC).isoformat(timespec="milliseconds")
    return StoredConversation(row.id, row.user_name, row.title, row.turns, updated, workspace, row.project)


def _turn_of(row: Any) -> StoredTurn:
    record = json.loads(row.record)
    request = record["trace"]["request"]
    return StoredTurn(
        row.id, row.user_name, row.conversation, row.number, request, record["response"], record["trace"], row.project
    )
