"""The store: conversations that can be resumed, and the trace of every turn."""

import contextlib
import json
import re
import time
from typing import Any, Self

import sqlalchemy as sql

from skillcue.errors import UsageError
from skillcue.sandbox import remove_workspace
from skillcue.settings import Settings
from skillcue.store.database import Database
from skillcue.store.holds import LEASE_SECONDS, STILL_HELD, Holds, key_of
from skillcue.store.records import (
    ID_PATTERN,
    BusyError,
    Hold,
    NotStoredError,
    StoredConversation,
    StoredTurn,
    new_id,
    timestamp,
)
from skillcue.store.tables import conversations, traces
from skillcue.support.cache import digest_of
from skillcue.support.text import one_line
from skillcue.toolkit import Trace

_TITLE_CHARACTERS = 80
_START, _SAVE_STATE, _SAVE_TRACE = conversations.insert(), conversations.update().where(STILL_HELD), traces.insert()
_SUMMARY = sql.select(*conversations.c["id", "user_name", "title", "turns", "updated", "workspace"])


class Store:
    """The database that `settings.database` names, or a SQLite file in the home folder. It is safe across threads.

    `user` is whose records are meant: "" for the person at this machine, and None for anyone's. `here` keeps to what
    was stored from this project's folder.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings, self._project = settings, digest_of(str(settings.project.resolve()))
        self.database = Database(settings)
        self._holds = Holds(self.database, self._project)

    def hold(self, id: str | None = None, *, user: str = "") -> Hold:
        """Take a conversation until `release`. An id that is not stored yet starts one, as does None."""
        hold = Hold(new_id() if id is None else id, user)
        self.take(hold)
        return hold

    def take(self, hold: Hold) -> None:
        """Like `hold`, for a caller who must be able to release it even if interrupted just now."""
        if not re.fullmatch(ID_PATTERN, hold.id):
            raise UsageError("A conversation's id is up to 128 letters, digits and . _ : @ -")
        self._holds.take(hold)

    def save_turn(
        self, hold: Hold, state: dict[str, Any], trace: Trace, response: str | None, *, release: bool = False
    ) -> None:
        """Keep the conversation's new state and the turn's trace: both or neither.

        A hold on a fresh random id need not have been taken, if this releases it.
        """
        now, number = time.time(), hold.turns + 1
        changes: dict[str, Any] = {"turns": number, "updated": now, "state": _encoded(state)}
        changes |= {"holder": None, "held_until": 0} if release else {"held_until": now + LEASE_SECONDS}
        changes["workspace"] = state.get("toolkit", {}).get("workspace")
        if number == 1:
            changes["title"] = one_line(trace.request[:_TITLE_CHARACTERS].encode(errors="replace").decode())
        row = self._trace_row(trace, response, hold.user, hold.id, number)
        with self.database.transaction() as connection:
            if not hold.active and not hold.turns:
                connection.execute(_START, changes | {"user_name": hold.user, "id": hold.id, "project": self._project})
            elif not connection.execute(_SAVE_STATE, key_of(hold) | changes).rowcount:
                cause = f"The conversation {hold.id} was deleted or went on elsewhere"
                raise BusyError(f"{cause}, so this turn is not kept.")
            connection.execute(_SAVE_TRACE, row)
        hold.turns, hold.state = number, state
        if release:
            self._holds.forget(hold)

    def release(self, hold: Hold) -> None:
        self._holds.release(hold)

    def save_trace(
        self, trace: Trace, response: str | None = None, *, user: str = "", hold: Hold | None = None
    ) -> None:
        """Keep the trace of a turn that stood alone, or that failed in the conversation of `hold`."""
        row = self._trace_row(
            trace, response, hold.user if hold else user, hold.id if hold and hold.turns else None, None
        )
        with self.database.transaction() as connection:
            connection.execute(_SAVE_TRACE, row)

    def conversations(
        self, *, user: str | None = "", here: bool = False, limit: int = 50, offset: int = 0
    ) -> list[StoredConversation]:
        """The latest comes first."""
        query = _SUMMARY.where(conversations.c.turns > 0, *self._scope(conversations, user, here))
        rows = self._rows(query.order_by(conversations.c.updated.desc()).limit(limit).offset(offset))
        return [_conversation_of(row) for row in rows]

    def conversation(self, id: str, *, user: str | None = "") -> StoredConversation:
        query = _SUMMARY.where(conversations.c.id == id, conversations.c.turns > 0, *self._scope(conversations, user))
        rows = self._rows(query) if re.fullmatch(ID_PATTERN, id) else []
        if not rows:
            raise NotStoredError(f"No conversation has the id `{id}`.")
        if len(rows) > 1:
            raise UsageError(f"Several users have a conversation `{id}`. Name one: {[row.user_name for row in rows]}")
        return _conversation_of(rows[0])

    def state(self, conversation: StoredConversation) -> dict[str, Any] | None:
        """The state after the last turn, for reading only. To take a turn, `hold` the conversation."""
        rows = self._rows(sql.select(conversations.c.state).where(_row_of(conversation), conversations.c.turns > 0))
        return dict(json.loads(rows[0].state)) if rows else None

    def turns(self, conversation: StoredConversation) -> list[StoredTurn]:
        """A conversation's turns in order, including those that compaction has taken out of the model's context."""
        query = traces.select().where(_traces_of(conversation), traces.c.number.is_not(None))
        return [_turn_of(row) for row in self._rows(query.order_by(traces.c.number))]

    def traces(
        self, *, user: str | None = "", here: bool = False, unused: bool = False, limit: int = 50, offset: int = 0
    ) -> list[StoredTurn]:
        """The latest comes first. `unused` keeps to turns in which a skill fitted well and the model used none."""
        query = traces.select().where(*self._scope(traces, user, here), *([traces.c.unused] if unused else []))
        rows = self._rows(query.order_by(traces.c.created.desc()).limit(limit).offset(offset))
        return [_turn_of(row) for row in rows]

    def trace(self, id: str, *, user: str | None = "") -> StoredTurn:
        query = traces.select().where(traces.c.id == id, *self._scope(traces, user))
        if not (re.fullmatch(ID_PATTERN, id) and (rows := self._rows(query))):
            raise NotStoredError(f"No trace has the id `{id}`.")
        return _turn_of(rows[0])

    def find(self, id: str, *, user: str | None = "") -> StoredConversation | StoredTurn:
        """The conversation, or else the trace, with this id."""
        for lookup in (self.conversation, self.trace):
            with contextlib.suppress(NotStoredError):
                return lookup(id, user=user)
        raise NotStoredError(f"No conversation or trace has the id `{id}`. See: skillcue conversations")

    def delete(self, conversation: StoredConversation) -> None:
        """Delete a conversation, its traces, and the workspace that was made for it. A turn under way is not kept."""
        with self.database.transaction() as connection:
            connection.execute(conversations.delete().where(_row_of(conversation)))
            connection.execute(traces.delete().where(_traces_of(conversation)))
        if conversation.workspace:
            remove_workspace(self._settings, conversation.workspace)

    def delete_trace(self, turn: StoredTurn) -> None:
        """Delete a trace outside any conversation. One inside is refused, since its text would stay in the state."""
        if turn.number is not None:
            raise UsageError(f"That is a turn of the conversation {turn.conversation_id}. Delete that instead.")
        with self.database.transaction() as connection:
            connection.execute(traces.delete().where(traces.c.id == turn.id))

    def delete_older(self, days: float, *, user: str | None = "") -> tuple[int, int]:
        """Delete the conversations, and the traces outside any, that are older than this. Return how many of each."""
        limit = time.time() - days * 24 * 3600
        old = self._rows(_SUMMARY.where(conversations.c.updated <= limit, *self._scope(conversations, user)))
        for row in old:
            self.delete(_conversation_of(row))
        loose = traces.delete().where(traces.c.number.is_(None), traces.c.created <= limit, *self._scope(traces, user))
        with self.database.transaction() as connection:
            return len(old), connection.execute(loose).rowcount

    def check(self) -> None:
        """Raise an UnavailableError if the database does not answer."""
        self._rows(sql.select(conversations.c.turns).limit(1))

    def close(self) -> None:
        """Release every hold, and close the connections."""
        self._holds.close()
        self.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _rows(self, query: sql.Executable) -> list[Any]:
        with self.database.transaction() as connection:
            return list(connection.execute(query))

    def _scope(self, table: sql.Table, user: str | None, here: bool = False) -> list[sql.ColumnElement[bool]]:
        own = [] if user is None else [table.c.user_name == user]
        return [*own, table.c.project == self._project] if here else own

    def _trace_row(
        self, trace: Trace, response: str | None, user: str, conversation: str | None, number: int | None
    ) -> dict[str, Any]:
        return {
            "id": trace.id,
            "user_name": user,
            "conversation": conversation,
            "number": number,
            "project": self._project,
            "created": time.time(),
            "unused": bool(trace.unused),
            "record": _encoded({"response": response, "trace": trace.as_json()}),
        }


def _encoded(value: dict[str, Any]) -> str:
    return json.dumps(value, separators=(",", ":"), default=str)


def _row_of(conversation: StoredConversation) -> sql.ColumnElement[bool]:
    return (conversations.c.user_name == conversation.user) & (conversations.c.id == conversation.id)


def _traces_of(conversation: StoredConversation) -> sql.ColumnElement[bool]:
    return (traces.c.conversation == conversation.id) & (traces.c.user_name == conversation.user)


def _conversation_of(row: Any) -> StoredConversation:
    return StoredConversation(row.id, row.user_name, row.title, row.turns, timestamp(row.updated), row.workspace)


def _turn_of(row: Any) -> StoredTurn:
    record = json.loads(row.record)
    trace = record["trace"]
    return StoredTurn(row.id, row.user_name, row.conversation, row.number, trace["request"], record["response"], trace)
