import argparse

from skillcue.cli.context import catalog_of
from skillcue.cli.output import count, note, print_json
from skillcue.support.text import printable
from skillcue.toolkit import load_with_dependencies


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="a skill, or a sub-skill as skill/name")
    parser.add_argument("arguments", nargs="*", metavar="ARGUMENTS", help="text for $ARGUMENTS in the body")
    parser.add_argument("--language", metavar="TAG", help="load a translated skill in this language, such as zh")


def run(args: argparse.Namespace) -> int:
    load = load_with_dependencies(catalog_of(args, warn=False), args.id, " ".join(args.arguments))
    if args.json:
        print_json(load)
    else:
        print(printable(load.text), flush=True)
        note(f"\nLoaded {', '.join(load.loaded)}: about {count(load.tokens, 'token')}.")
    for warning in load.warnings:
        note(warning)
    return 0
