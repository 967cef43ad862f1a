import argparse
import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from skillcue.cli.context import catalog_of
from skillcue.cli.model_options import add_model_arguments, agent_of
from skillcue.cli.output import count, note, print_json
from skillcue.cli.replies import answer, show_reply
from skillcue.cli.sandbox_options import add_sandbox_arguments, sandbox_of
from skillcue.cli.stored_traces import naming_other_project, other_projects
from skillcue.errors import SkillcueError, UsageError
from skillcue.sandbox import expire_workspaces
from skillcue.toolkit import Trace

if TYPE_CHECKING:
    from skillcue.agent import Conversation
    from skillcue.store import Lease, Store

_LATEST = "latest"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    resume_help = "go on with a stored conversation; without an id, with this project's latest"
    parser.add_argument("--resume", nargs="?", const=_LATEST, metavar="ID", help=resume_help)
    add_model_arguments(parser)
    add_sandbox_arguments(parser)
    parser.epilog = "Each line is a request, and /name invokes a skill. With --json, each reply is one line."


def run(args: argparse.Namespace) -> int:
    from skillcue.store import Store, has_files

    catalog = catalog_of(args)
    agent = agent_of(args, catalog)
    with Store(catalog.settings) as store:
        lease = store.lease(_id_to_resume(store, args.resume) if args.resume else None)
        if lease.state:
            note(f"Resuming {lease.id} after {count(lease.turns, 'turn')}.")
        args.workspace = args.workspace or Path(lease.workspace)
        conversation = agent.conversation(state=lease.state, sandbox=sandbox_of(args, catalog.settings))
        try:
            for request in _requests():
                _turn(conversation, request, store, lease, as_json=args.json)
        finally:
            conversation.close()
            if lease.turns or has_files(lease.folder):
                note(f"Go on later with: skillcue chat --resume {lease.id}")
    expire_workspaces(catalog.settings)
    return 0


def _id_to_resume(store: "Store", wanted: str) -> str:
    if wanted != _LATEST:
        with naming_other_project(store, wanted):
            return store.conversation(wanted).id
    if not (latest := store.conversations(limit=1)):
        raise UsageError(
            f"This project has no stored conversation. Start one with: skillcue chat{other_projects(store)}"
        )
    return latest[0].id


def _turn(conversation: "Conversation", request: str, store: "Store", lease: "Lease", *, as_json: bool) -> None:
    """At a terminal, a turn that fails or is interrupted leaves the conversation open. In a script it ends it."""
    try:
        reply, streamed = answer(conversation, request, as_json=as_json)
    except (SkillcueError, KeyboardInterrupt) as error:
        if isinstance(error, SkillcueError) and isinstance(error.trace, Trace):
            store.save_trace(error.trace, lease=lease)
        if not sys.stdin.isatty():
            raise
        note(f"! {str(error) or 'Interrupted.'}")
        if as_json:
            print_json({"error": str(error)})
        return
    try:
        store.save_turn(lease, conversation.state(), reply.trace, reply.response)
    finally:  # Stored before it is shown, so that a turn which the user has seen end survives a kill.
        show_reply(reply, streamed=streamed, as_json=as_json)


def _requests() -> Iterator[str]:
    if not sys.stdin.isatty():
        yield from filter(None, (line.decode("utf-8-sig", "replace").strip() for line in sys.stdin.buffer))
        return
    with contextlib.suppress(ImportError):
        import readline  # noqa: F401  Gives `input` line editing and history.
    note("Type a request, or /name to invoke a skill. Ctrl-C stops an answer, and Ctrl-D leaves.")
    with contextlib.suppress(EOFError):
        while (request := input("\n> " if sys.stdout.isatty() else "").strip()) not in ("/exit", "/quit"):
            yield from filter(None, [request])
