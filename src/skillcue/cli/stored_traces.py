"""Finds the trace that a command was given: in a file, or in the store."""

import contextlib
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

from skillcue.catalog import UnreadableFileError, parse_json
from skillcue.errors import UsageError
from skillcue.settings import Settings
from skillcue.support.files import read_text
from skillcue.toolkit import Trace

if TYPE_CHECKING:
    from skillcue.store import Store

TRACE_HELP = "a stored trace's id, `last`, or a file with a trace or what `run --json` printed"


def find_trace(settings: Settings, name: str) -> tuple[Trace, tuple[str, ...]]:
    """The trace, and the user's earlier turns where the store has them."""
    if os.path.exists(name) or name.endswith(".json"):
        return _from_file(name), ()
    from skillcue.store import Store

    with Store(settings) as store, naming_other_project(store, name):
        turns = store.traces(user=None, limit=1) if name == "last" else [store.trace(name, user=None)]
        if not turns:
            raise UsageError(f"This project has no stored trace. `run` and `chat` store theirs.{other_projects(store)}")
        turn = turns[0]
        earlier = []
        if turn.conversation_id and turn.number:
            earlier = store.turns(store.conversation(turn.conversation_id, user=turn.user))[: turn.number - 1]
    return Trace.from_json(turn.trace), tuple(one.request for one in earlier[-2:])


def other_projects(store: "Store") -> str:
    """A line to add where nothing was found, since a project whose folder has moved is another project to the store."""
    if store.projects() - {store.project}:
        return "\nOther projects have some. If this folder has moved, see: skillcue conversations --all-projects"
    return ""


@contextlib.contextmanager
def naming_other_project(store: "Store", id: str) -> Iterator[None]:
    """If a lookup fails because the id is another project's, say how to reach it. Never use this in a server."""
    from skillcue.store import NotStoredError

    try:
        yield
    except NotStoredError as error:
        try:
            project = store.find(id, user=None, here=False).project
        except UsageError:
            project = store.project
        if project == store.project:
            raise NotStoredError(f"{error} See: skillcue conversations") from None
        advice = f"If that is this project from before a move, run: skillcue conversations move --project {project}"
        raise NotStoredError(f"`{id}` belongs to the project {project}. Use it from its folder. {advice}") from None


def _from_file(path: str) -> Trace:
    try:
        value = parse_json(path, read_text(path))[0]
    except UnreadableFileError as error:
        raise UsageError(f"{path}:{error.line}: {error}") from error
    value = value.get("trace", value) if isinstance(value, dict) else None
    if not isinstance(value, dict) or "steps" not in value:
        raise UsageError(f"{path}: it contains no trace. Save one with: skillcue run REQUEST --json")
    return Trace.from_json(value)
