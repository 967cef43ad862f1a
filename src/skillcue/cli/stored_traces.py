"""Finds the trace that a command was given: in a file, or in the store."""

import os

from skillcue.catalog.finding import Unreadable
from skillcue.catalog.json_file import parse_json
from skillcue.errors import UsageError
from skillcue.settings import Settings
from skillcue.support.files import read_text
from skillcue.toolkit import Trace

TRACE_HELP = "a stored trace's id, `last`, or a file that holds a trace or what `run --json` printed"


def find_trace(settings: Settings, name: str) -> tuple[Trace, tuple[str, ...]]:
    """The trace, and the user's earlier turns where the store has them."""
    if os.path.exists(name) or name.endswith(".json"):
        return _from_file(name), ()
    from skillcue.store import Store

    with Store(settings) as store:
        turns = store.traces(user=None, here=True, limit=1) if name == "last" else [store.trace(name, user=None)]
        if not turns:
            raise UsageError("No trace has been stored from this folder yet. `run` and `chat` store theirs.")
        turn, earlier = turns[0], []
        if turn.conversation_id and turn.number:
            earlier = store.turns(store.conversation(turn.conversation_id, user=turn.user))[: turn.number - 1]
    return Trace.from_json(turn.trace), tuple(one.request for one in earlier[-2:])


def _from_file(path: str) -> Trace:
    try:
        value = parse_json(path, read_text(path))[0]
    except Unreadable as error:
        raise UsageError(f"{path}:{error.line}: {error}") from error
    value = value.get("trace", value) if isinstance(value, dict) else None
    if not isinstance(value, dict) or "steps" not in value:
        raise UsageError(f"{path}: it holds no trace. Save one with: skillcue run REQUEST --json")
    return Trace.from_json(value)
