import argparse

import msgspec

from skillcue.catalog import read_enabled
from skillcue.cli.context import settings_of
from skillcue.cli.output import console, note_unused, print_json, table
from skillcue.cli.pool_changes import add_review_arguments, carry_out
from skillcue.pool import available, parse_source, plan_enable
from skillcue.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    names_help = "a name, a pattern such as 'pdf-*', or NAME@HASH where names repeat; with none, the pool is listed"
    parser.add_argument("names", nargs="*", metavar="NAME", help=names_help)
    parser.add_argument("--from", dest="source", metavar="SOURCE", help="take only skills that were added from here")
    add_review_arguments(parser)


def run(args: argparse.Namespace) -> int:
    settings, source = settings_of(args), parse_source(args.source) if args.source else None
    if not args.names and not source:
        note_unused(args, ("yes", "accept", "dry_run", "full"), "without a name to enable")
        _list_pool(settings, as_json=args.json)
        return 0
    return carry_out(args, settings, plan_enable(settings, args.names or ["*"], source))


def _list_pool(settings: Settings, *, as_json: bool) -> None:
    on = {(name, skill.content_hash) for name, skill in read_enabled(settings).items() if skill.enabled}
    pins = [(pin, (pin.name, pin.content) in on) for pin in available(settings)]
    if as_json:
        print_json({"skills": [msgspec.to_builtins(pin) | {"enabled": enabled} for pin, enabled in pins]})
    else:
        rows = [(pin.name, "enabled" * enabled, pin.short_hash, pin.source) for pin, enabled in pins]
        console().print(table(("Skill", "Here", "Content", "Source"), rows))
