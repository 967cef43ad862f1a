import argparse

from skillcue.cli.context import settings_of
from skillcue.cli.pool_changes import add_review_arguments, carry_out
from skillcue.pool import plan_update


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", metavar="NAME", help="a name or a pattern (default: every enabled skill)")
    parser.add_argument("--ref", help="follow this branch, tag or commit from now on")
    add_review_arguments(parser)


def run(args: argparse.Namespace) -> int:
    settings = settings_of(args)
    return carry_out(args, settings, plan_update(settings, args.names, args.ref))
