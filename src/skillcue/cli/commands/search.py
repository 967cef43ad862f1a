import argparse
import textwrap

from skillcue.cli.context import catalog_of, router_of
from skillcue.cli.model_options import positive
from skillcue.cli.output import print_json, say
from skillcue.routing import search_within


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("query", metavar="QUERY", help="what to look for, in your own words")
    parser.add_argument("--within", required=True, metavar="ID", help="the skill whose files are searched")
    parser.add_argument("--top", type=positive, default=10, metavar="K", help="how many passages to show (10)")


def run(args: argparse.Namespace) -> int:
    catalog = catalog_of(args, warn=False)
    skill = catalog.translated(catalog.get(args.within), args.query)
    hits = search_within(router_of(catalog), skill, args.query, top=args.top)
    if args.json:
        print_json({"hits": hits})
        return 0
    for hit in hits:
        say((f"{hit.path}:{hit.line}", "bold"), "  ", (hit.heading, "cyan"))
        say(textwrap.indent(hit.text, "  "), "\n")
    if not hits:
        say(f"Nothing in {skill.id} matches. Try other words.")
    return 0
