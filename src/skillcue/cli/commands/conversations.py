import argparse
from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING

from skillcue.cli.context import settings_of
from skillcue.cli.model_options import positive
from skillcue.cli.output import console, count, print_json, say, table
from skillcue.errors import UsageError

if TYPE_CHECKING:
    from skillcue.store import Store, StoredTurn

_TITLE_CHARACTERS = 60


def add_arguments(parser: argparse.ArgumentParser) -> None:
    action_help = "list conversations (the default), list every turn's trace, show one of either, or delete some"
    actions = ("list", "traces", "show", "delete")
    parser.add_argument("action", nargs="?", choices=actions, default="list", help=action_help)
    parser.add_argument("ids", nargs="*", metavar="ID", help="a conversation or a trace, for show and delete")
    older_help = "with delete: all that has been unused for this many days; 0 is everything"
    parser.add_argument("--older-than", type=int, metavar="DAYS", help=older_help)
    parser.add_argument("--user", metavar="NAME", help="keep to one token's user (default: anyone)")
    parser.add_argument("--limit", type=positive, default=30, metavar="N", help="list this many of the latest (30)")


def run(args: argparse.Namespace) -> int:
    from skillcue.store import Store

    aged = args.older_than is not None
    if aged and (args.action != "delete" or args.ids or args.older_than < 0):
        raise UsageError("Write it as: skillcue conversations delete --older-than DAYS, with 0 days or more")
    if not aged and bool(args.ids) != (args.action in ("show", "delete")):
        raise UsageError(f"`{args.action}` takes no id." if args.ids else f"Say which to {args.action}, by its id.")
    with Store(settings_of(args)) as store:
        {"list": _list, "traces": _traces, "show": _show, "delete": _delete}[args.action](store, args)
    return 0


def _list(store: "Store", args: argparse.Namespace) -> None:
    found = store.conversations(user=args.user, limit=args.limit)
    if args.json:
        return print_json({"conversations": found})
    if not found:
        return say("No conversations are stored. Start one with: skillcue chat")
    rows = [(one.id, _local(one.updated), one.user, one.turns, one.title[:_TITLE_CHARACTERS]) for one in found]
    return _print_table(["Id", "Last turn", "User", "Turns", "First request"], rows)


def _traces(store: "Store", args: argparse.Namespace) -> None:
    found = store.traces(user=args.user, limit=args.limit)
    if args.json:
        return print_json({"traces": found})
    if not found:
        return say("No traces are stored. Each run and each turn of a conversation leaves one.")
    rows = [
        (turn.id, _local(turn.trace["started"]), turn.user, _outcome(turn), _start_of(turn.request)) for turn in found
    ]
    return _print_table(["Id", "Started", "User", "Skills", "Request"], rows)


def _show(store: "Store", args: argparse.Namespace) -> None:
    from skillcue.store import StoredTurn

    found = [store.find(id, user=args.user) for id in args.ids]
    turns = [turn for one in found for turn in ([one] if isinstance(one, StoredTurn) else store.turns(one))]
    if args.json:
        return print_json({"turns": turns})
    for turn in turns:
        say((f"> {turn.request}", "bold"))
        say((f"· {_outcome(turn)}; trace {turn.id}, {_local(turn.trace['started'])}", "dim"))
        say(f"{turn.response}\n" if turn.response else "")
    return None


def _delete(store: "Store", args: argparse.Namespace) -> None:
    from skillcue.store import StoredTurn

    if args.older_than is not None:
        conversations, traces = store.delete_older(args.older_than, user=args.user)
    else:
        found = [store.find(id, user=args.user) for id in dict.fromkeys(args.ids)]  # All, before deleting any.
        traces = sum(isinstance(one, StoredTurn) for one in found)
        conversations = len(found) - traces
        for one in sorted(found, key=lambda one: not isinstance(one, StoredTurn)):
            store.delete_trace(one) if isinstance(one, StoredTurn) else store.delete(one)
    if args.json:
        return print_json({"deleted": {"conversations": conversations, "traces": traces}})
    return say(f"Deleted {count(conversations, 'conversation')} and {count(traces, 'trace')} outside any.")


def _print_table(headers: list[str], rows: Sequence[Sequence[object]]) -> None:
    """Without the column of users, where there are none."""
    shown = [n for n, header in enumerate(headers) if header != "User" or any(row[n] for row in rows)]
    console().print(table([headers[n] for n in shown], ([row[n] for n in shown] for row in rows), right=["Turns"]))


def _outcome(turn: "StoredTurn") -> str:
    from skillcue.toolkit import Trace

    trace = Trace.from_json(turn.trace)
    notes = [*trace.used(), *(f"{id} unused" for id in trace.unused)] or ["no skill"]
    return ", ".join(notes) + ("" if trace.stop == "done" else f" ({trace.stop})")


def _start_of(request: str) -> str:
    return " ".join(request[:_TITLE_CHARACTERS].split())


def _local(timestamp: str) -> str:
    return f"{datetime.fromisoformat(timestamp).astimezone():%Y-%m-%d %H:%M}"
