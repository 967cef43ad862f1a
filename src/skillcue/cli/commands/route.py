import argparse
from typing import Any

import msgspec

from skillcue.cli.context import catalog_of, router_of
from skillcue.cli.output import print_json, say
from skillcue.errors import UsageError
from skillcue.files import read_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("request", nargs="?", help="what the user asks")
    parser.add_argument("--batch", metavar="FILE", help="route each line of a JSON Lines file with `id` and `query`")
    parser.add_argument("--top", type=int, default=10, metavar="K", help="show this many candidates (default: 10)")


def run(args: argparse.Namespace) -> int:
    if not args.request and not args.batch:
        raise UsageError("Give a request, or a file of them with --batch.")
    router = router_of(catalog_of(args))
    if args.batch:
        rows: list[Any] = [msgspec.json.decode(line) for line in read_text(args.batch).split("\n") if line.strip()]
        for row, route in zip(rows, router.route_many([row["query"] for row in rows], top=args.top), strict=True):
            print_json({"id": row["id"], **route.as_json()})
    elif args.json:
        print_json(router.route(args.request, top=args.top).as_json())
    else:
        for candidate in router.route(args.request, top=args.top).candidates:
            say(f"{candidate.confidence:4.0%} {candidate.id}")
    return 0
