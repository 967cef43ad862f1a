import argparse

from skillcue.cli.context import catalog_of
from skillcue.cli.output import count, note, print_json
from skillcue.text import estimate_tokens, printable
from skillcue.toolkit.loading import render, skills_to_load


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="a skill, or a sub-skill as skill/name")
    parser.add_argument("arguments", nargs="*", metavar="ARGUMENTS", help="text for $ARGUMENTS in the body")
    parser.add_argument("--language", metavar="TAG", help="load a translated skill in this language, such as zh")


def run(args: argparse.Namespace) -> int:
    catalog, arguments = catalog_of(args, warn=False), " ".join(args.arguments)
    order = skills_to_load(catalog, catalog.get(args.id), arguments)
    loaded = [render(catalog, entry, arguments=arguments) for entry in order]
    ids, text = [entry.id for entry in order], "\n\n".join(skill.text for skill in loaded)
    warnings, tokens = [warning for skill in loaded for warning in skill.warnings], estimate_tokens(text)
    if args.json:
        print_json({"loaded": ids, "text": text, "tokens": tokens, "warnings": warnings})
    else:
        print(printable(text), flush=True)
        note(f"\nLoaded {', '.join(ids)}: about {count(tokens, 'token')}.")
    for warning in warnings:
        note(warning)
    return 0
