import argparse
import contextlib
import sys
from collections.abc import Iterator

from skillcue.cli.context import catalog_of
from skillcue.cli.model_options import add_model_arguments, agent_of
from skillcue.cli.output import note
from skillcue.cli.replies import take_turn
from skillcue.cli.sandbox_options import add_sandbox_arguments, sandbox_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    add_sandbox_arguments(parser)


def run(args: argparse.Namespace) -> int:
    catalog = catalog_of(args)
    agent = agent_of(args, catalog)
    with contextlib.closing(agent.conversation(sandbox=sandbox_of(args, catalog.settings))) as conversation:
        for request in _requests():
            take_turn(conversation, request, as_json=args.json)
    return 0


def _requests() -> Iterator[str]:
    note("Type a request")
    yield from filter(None, map(str.strip, sys.stdin))
