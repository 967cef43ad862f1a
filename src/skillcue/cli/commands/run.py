import argparse
import contextlib
import sys

from skillcue.cli.context import catalog_of
from skillcue.cli.model_options import add_model_arguments, agent_of
from skillcue.cli.output import note, short_path
from skillcue.cli.replies import answer, exit_status, show_reply
from skillcue.cli.sandbox_options import add_sandbox_arguments, sandbox_of
from skillcue.errors import SkillcueError
from skillcue.sandbox import expire_workspaces
from skillcue.settings import Settings
from skillcue.support.text import decode
from skillcue.toolkit import Trace


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("request", nargs="+", metavar="REQUEST", help="what you want; - reads it from standard input")
    add_model_arguments(parser)
    add_sandbox_arguments(parser)


def run(args: argparse.Namespace) -> int:
    request = decode(sys.stdin.buffer.read()).strip() if args.request == ["-"] else " ".join(args.request)
    catalog = catalog_of(args)
    agent = agent_of(args, catalog)
    sandbox = sandbox_of(args, catalog.settings)
    with contextlib.closing(agent.conversation(sandbox=sandbox)) as conversation:
        try:
            reply, streamed = answer(conversation, request, as_json=args.json)
        except (SkillcueError, KeyboardInterrupt) as error:
            for file in (*sandbox.attached, *sandbox.files_made()):
                note(f"· file: {short_path(file)}")
            if isinstance(error, SkillcueError) and isinstance(error.trace, Trace):
                _store_trace(error.trace, None, catalog.settings)
            raise
    show_reply(reply, streamed=streamed, as_json=args.json)
    if agent.model:
        _store_trace(reply.trace, reply.response, catalog.settings)
    return exit_status(reply)


def _store_trace(trace: Trace, response: str | None, settings: Settings) -> None:
    from skillcue.store import Store

    try:
        with Store(settings) as store:
            store.save_trace(trace, response)
    except (SkillcueError, OSError) as error:
        note(f"! The trace was not stored: {error}")
    expire_workspaces(settings)
