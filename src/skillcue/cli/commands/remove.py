import argparse

from skillcue.cli.context import settings_of
from skillcue.cli.pool_changes import carry_out
from skillcue.pool import plan_remove


def add_arguments(parser: argparse.ArgumentParser) -> None:
    purge_help = "take it out of the pool too, and delete the copies that no project uses and no one has edited"
    parser.add_argument("names", nargs="+", metavar="NAME", help="a name or a pattern")
    parser.add_argument("--purge", action="store_true", help=purge_help)


def run(args: argparse.Namespace) -> int:
    settings = settings_of(args)
    return carry_out(args, settings, plan_remove(settings, args.names, purge=args.purge))
