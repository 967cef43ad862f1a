import argparse

from skillcue.cli.context import settings_of
from skillcue.cli.pool_changes import carry_out
from skillcue.pool import plan_disable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="+", metavar="NAME", help="a name or a pattern; the lock file keeps its pin")


def run(args: argparse.Namespace) -> int:
    settings = settings_of(args)
    return carry_out(args, settings, plan_disable(settings, args.names))
