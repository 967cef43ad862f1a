import argparse
import contextlib
import sys

from skillcue.cli.context import catalog_of
from skillcue.cli.model_options import add_model_arguments, agent_of
from skillcue.cli.replies import exit_status, take_turn
from skillcue.cli.sandbox_options import add_sandbox_arguments, sandbox_of
from skillcue.text import decode


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("request", nargs="+", metavar="REQUEST", help="what you want; - reads it from standard input")
    add_model_arguments(parser)
    add_sandbox_arguments(parser)


def run(args: argparse.Namespace) -> int:
    request = decode(sys.stdin.buffer.read()).strip() if args.request == ["-"] else " ".join(args.request)
    catalog = catalog_of(args)
    agent = agent_of(args, catalog)
    with contextlib.closing(agent.conversation(sandbox=sandbox_of(args, catalog.settings))) as conversation:
        reply = take_turn(conversation, request, as_json=args.json)
    return exit_status(reply)
