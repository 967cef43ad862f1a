"""`conversations`: lists, shows, deletes and moves what is in the store."""

import argparse
import dataclasses
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from skillcue.cli.context import settings_of
from skillcue.cli.options import positive_int
from skillcue.cli.output import count, note_unused, print_json, print_table, say
from skillcue.cli.stored_traces import naming_other_project, other_projects
from skillcue.errors import UsageError
from skillcue.support.text import one_line

if TYPE_CHECKING:
    from skillcue.store import Store, StoredConversation, StoredTurn

_TITLE_CHARACTERS = 60


def conversations_arguments(parser: argparse.ArgumentParser) -> None:
    action_help = (
        "list conversations (the default), list every turn's trace, show one of either, delete some, "
        "or move all those of --project into this project"
    )
    parser.add_argument("action", nargs="?", choices=_ACTIONS, default="list", help=action_help)
    parser.add_argument("ids", nargs="*", metavar="ID", help="a conversation or a trace, for show and delete")
    older_help = "with delete: all that has been unused for this many days; 0 is everything"
    parser.add_argument("--older-than", type=int, metavar="DAYS", help=older_help)
    parser.add_argument("--user", metavar="NAME", help="only this token's user (default: anyone)")
    scope = parser.add_mutually_exclusive_group()
    project_help = "another project than this one: its id, or the path that its folder has or had"
    scope.add_argument("--project", metavar="ID|DIR", help=project_help)
    scope.add_argument("--all-projects", dest="here", action="store_false", help="every project in the store")
    parser.add_argument("--limit", type=positive_int, default=30, metavar="N", help="list this many of the latest (30)")


def conversations_command(args: argparse.Namespace) -> None:
    from skillcue.store import Store

    by_age = args.older_than is not None
    if by_age and (args.action != "delete" or args.ids or args.older_than < 0):
        raise UsageError("Write it as: skillcue conversations delete --older-than DAYS, with 0 days or more")
    if not by_age and bool(args.ids) != (args.action in ("show", "delete")):
        raise UsageError(f"`{args.action}` takes no id." if args.ids else f"Say which to {args.action}, by its id.")
    if args.action == "move" and args.project is None:
        raise UsageError("Say which project's conversations to move here, with --project. See --all-projects for ids.")
    if args.action not in ("list", "traces"):
        note_unused(args, ("limit",), f"with `{args.action}`")
    settings = settings_of(args)
    if args.project is not None:
        with Store(settings) as store:
            args.project = _project_named(store, args.project)
        if args.action != "move":
            settings = dataclasses.replace(settings, project_id=args.project)
    with Store(settings) as store:
        _ACTIONS[args.action](store, args)


def _project_named(store: "Store", name: str) -> str:
    from skillcue.store import project_at

    stored = store.projects()
    for project in (name, project_at(Path(name).expanduser())):
        if project in stored:
            return project
    raise UsageError(f"Nothing is stored for the project `{name}`. See: skillcue conversations --all-projects")


def _list_conversations(store: "Store", args: argparse.Namespace) -> None:
    found = store.conversations(user=args.user, here=args.here, limit=args.limit)
    if args.json:
        print_json({"conversations": found})
    elif found:
        rows = [(_local_time(one.updated), one.turns, one.title[:_TITLE_CHARACTERS]) for one in found]
        _print_rows(["Last turn", "Turns", "First request"], rows, found, projects=not args.here)
    else:
        say("No conversations are stored. Start one with: skillcue chat", other_projects(store) if args.here else "")


def _list_traces(store: "Store", args: argparse.Namespace) -> None:
    found = store.traces(user=args.user, here=args.here, limit=args.limit)
    if args.json:
        print_json({"traces": found})
    elif found:
        rows = [
            (_local_time(one.trace["started"]), _describe_turn(one), one_line(one.request[:_TITLE_CHARACTERS]))
            for one in found
        ]
        _print_rows(["Started", "Skills", "Request"], rows, found, projects=not args.here)
    else:
        say(
            "No traces are stored. Each run with a model leaves one, as does each turn.",
            other_projects(store) if args.here else "",
        )


def _show(store: "Store", args: argparse.Namespace) -> None:
    from skillcue.store import StoredTurn

    found = [_find(store, id, args) for id in args.ids]
    turns = [turn for one in found for turn in ([one] if isinstance(one, StoredTurn) else store.turns(one))]
    if args.json:
        print_json({"turns": turns})
        return
    for turn in turns:
        say((f"> {turn.request}", "bold"))
        say((f"· {_describe_turn(turn)}; trace {turn.id}, {_local_time(turn.trace['started'])}", "dim"))
        say(f"{turn.response}\n" if turn.response else "")


def _delete(store: "Store", args: argparse.Namespace) -> None:
    from skillcue.store import StoredTurn

    if args.older_than is not None:
        conversations, traces = store.delete_older(args.older_than, user=args.user, here=args.here)
    else:
        found = [_find(store, id, args) for id in dict.fromkeys(args.ids)]  # All, before deleting any.
        turns = [one for one in found if isinstance(one, StoredTurn)]
        for turn in turns:  # First, since deleting a conversation deletes its turns.
            store.delete_trace(turn)
        for one in found:
            if not isinstance(one, StoredTurn):
                store.delete(one)
        conversations = len(found) - len(turns)
        traces = len(turns)
    _print_counts("deleted", conversations, traces, as_json=args.json)


def _move(store: "Store", args: argparse.Namespace) -> None:
    if args.project == store.project:
        raise UsageError("That is this project. Run this in the folder that the conversations should move to.")
    _print_counts("moved", *store.move_here(args.project, user=args.user), as_json=args.json)


_ACTIONS = {"list": _list_conversations, "traces": _list_traces, "show": _show, "delete": _delete, "move": _move}


def _find(store: "Store", id: str, args: argparse.Namespace) -> "StoredConversation | StoredTurn":
    with naming_other_project(store, id):
        return store.find(id, user=args.user, here=args.here)


def _print_counts(verb: str, conversations: int, traces: int, *, as_json: bool) -> None:
    if as_json:
        print_json({verb: {"conversations": conversations, "traces": traces}})
    else:
        say(f"{verb.title()} {count(conversations, 'conversation')} and {count(traces, 'trace')} outside any.")


def _print_rows(headers: list[str], rows: Sequence[Sequence[object]], found: Sequence[Any], *, projects: bool) -> None:
    """After its id, a row has its project if several are listed, and its user if any has one."""
    owners = [key for key, shown in (("project", projects), ("user", any(one.user for one in found))) if shown]
    rows = [[one.id, *(getattr(one, key) for key in owners), *row] for one, row in zip(found, rows, strict=True)]
    print_table(["Id", *map(str.title, owners), *headers], rows, right=["Turns"])


def _describe_turn(turn: "StoredTurn") -> str:
    from skillcue.toolkit import Trace

    trace = Trace.from_json(turn.trace)
    notes = [*trace.used(), *(f"{id} unused" for id in trace.unused)] or ["no skill"]
    return ", ".join(notes) + ("" if trace.stop == "done" else f" ({trace.stop})")


def _local_time(timestamp: str) -> str:
    return f"{datetime.fromisoformat(timestamp).astimezone():%Y-%m-%d %H:%M}"
