"""`new`: starts a skill, cases first."""

import argparse
import dataclasses
import os
import sys
from collections.abc import Iterable
from pathlib import Path

from skillcue.catalog import Catalog
from skillcue.checks import Draft, check_draft, near_misses, write_skill
from skillcue.cli.context import router_of, settings_of
from skillcue.cli.output import count, note, print_json, read_answer, say, short_path
from skillcue.support.text import one_line, printable, shorten


def new_arguments(parser: argparse.ArgumentParser) -> None:
    name_help = "the skill's name; it goes in the first --skills folder, or skills/"
    parser.add_argument("name", metavar="NAME", help=name_help)
    request_help = "a real request that must load it (repeatable); at a terminal you are asked for them"
    parser.add_argument("-r", "--request", action="append", default=[], metavar="TEXT", help=request_help)
    parser.add_argument("-d", "--description", default="", metavar="TEXT", help='when to load it: "Load when …"')
    parser.add_argument("--function", action="store_true", help="start a function skill: manifest.json and skill.py")


def new_command(args: argparse.Namespace) -> None:
    settings = settings_of(args)
    if settings.skills:
        library = Path(os.path.abspath(os.path.expanduser(settings.skills[0])))
    else:
        library = next(filter(Path.is_dir, settings.project_folders), settings.project / "skills")
    existing = tuple(folder for folder in settings.skills if os.path.exists(os.path.expanduser(folder)))
    catalog = Catalog(*existing, settings=settings, standard=not settings.skills)
    draft = Draft(args.name, args.description, _unique_requests(args.request), args.function)
    check_draft(draft, catalog, library)
    if not draft.requests and sys.stdin.isatty() and not args.json:
        note("Cases first. Type real requests that must load this skill, one a line. End with an empty line.")
        draft = dataclasses.replace(draft, requests=_unique_requests(iter(lambda: read_answer(""), "")))
    misses = near_misses(draft, router_of(catalog))
    files = write_skill(draft, misses, library)
    if args.json:
        folder = library / args.name
        print_json({"id": args.name, "path": folder, "files": files, "requests": draft.requests, "near_misses": misses})
        return
    say((short_path(files[0]), "bold"), f"  {count(len(draft.requests), 'request')}, {len(misses)} from its neighbours")
    for miss in misses:
        say((f"  {miss.neighbour}: ", "cyan"), shorten(one_line(miss.request), 24))
    for path in files[1:]:
        say((short_path(path), "bold"))
    say(f"Next: {'read' if draft.requests else 'write'} the cases, then write the skill. Check it with:")
    say(f"  skillcue lint {args.name}\n  skillcue eval")


def _unique_requests(requests: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, (printable(request).strip() for request in requests))))
