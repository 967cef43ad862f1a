import argparse

import msgspec

from skillcue.cli.context import settings_of
from skillcue.cli.output import console, count, note, print_findings, print_json, say, table
from skillcue.pool import add, parse_source, read_lock

_MOST_SHOWN = 30
_MOST_WARNINGS = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    source_help = "a folder, an archive (a path or a URL), a git URL, or owner/repo[/folder][@ref] on GitHub"
    parser.add_argument("source", metavar="SOURCE", help=source_help)
    parser.add_argument("--ref", default="", help="the branch, tag or commit to take (default: the default branch)")


def run(args: argparse.Namespace) -> int:
    settings, source = settings_of(args), parse_source(args.source, args.ref)
    if source.remote:
        note(f"Fetching {source}")
    added = add(settings, source)
    errors = sum(finding.severity == "error" for finding in added.findings)
    status = int(bool(errors) or not added.pins)
    if args.json:
        print_json({"skills": msgspec.to_builtins(added.pins), "findings": added.findings})
        return status
    if added.pins:
        rows = [(pin.name, pin.short_hash, pin.origin[2]) for pin in added.pins[:_MOST_SHOWN]]
        console().print(table(("Skill", "Content", "Folder"), rows))
    if len(added.pins) > _MOST_SHOWN:
        say(f"and {len(added.pins) - _MOST_SHOWN:,} more. See them all with: skillcue enable")
    print_findings(added.findings[: errors + _MOST_WARNINGS])
    if hidden := len(added.findings[errors + _MOST_WARNINGS :]):
        say(f"and {count(hidden, 'more warning')}. See them all with --json.")
    say((f"{count(len(added.pins), 'skill')} in the pool from {source}.", "bold"))
    locked = {pin.origin: pin.content for pin in read_lock(settings).values() if pin.enabled}
    if behind := [pin.name for pin in added.pins if locked.get(pin.origin, pin.content) != pin.content]:
        say(f"This project has another version of {', '.join(behind)}. Next: skillcue update")
    elif added.pins:
        say(f"Nothing is on yet. Next: skillcue enable {added.pins[0].name if len(added.pins) == 1 else 'NAME'}")
    return status
