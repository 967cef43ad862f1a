import argparse

from skillcue.cli.context import settings_of
from skillcue.cli.pool_changes import add_review_arguments, carry_out
from skillcue.pool import plan_sync


def add_arguments(parser: argparse.ArgumentParser) -> None:
    link_help = "from now on, keep links to the enabled skills for `claude-code`, `codex`, or in a folder (repeatable)"
    restore_help = "go back to the pinned version of a skill that was edited in the pool; the edits stay on disk"
    parser.add_argument("--link", action="append", default=[], metavar="HOST|DIR", help=link_help)
    parser.add_argument("--unlink", action="append", default=[], metavar="HOST|DIR", help="remove those links again")
    parser.add_argument("--restore", action="store_true", help=restore_help)
    add_review_arguments(parser)


def run(args: argparse.Namespace) -> int:
    settings = settings_of(args)
    return carry_out(args, settings, plan_sync(settings, restore=args.restore, link=args.link, unlink=args.unlink))
