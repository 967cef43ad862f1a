"""`route`: ranks the skills for one request, or for each line of a file."""

import argparse
import json
from collections.abc import Iterator
from typing import Any

import msgspec

from skillcue.cli.context import MAX_INPUT_BYTES, catalog_of, read_stdin, router_of
from skillcue.cli.options import add_repeatable
from skillcue.cli.output import print_json, say
from skillcue.errors import UsageError
from skillcue.routing import REQUEST_CHARACTERS, Evidence, Route, Router
from skillcue.support.files import read_text
from skillcue.support.text import one_line, shorten, unix_lines

_BATCH_SIZE = 1000
_MAX_EXPLAINED = 3


class _BatchLine(msgspec.Struct):
    query: str
    id: Any = None
    history: list[str] | None = None


def route_arguments(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("request", nargs="?", help="what the user asks; - reads it from standard input")
    batch = "route each line of a JSON Lines file, with `id`, `query` and optionally `history`; - is standard input"
    source.add_argument("--batch", metavar="FILE", help=batch)
    parser.add_argument("--top", type=int, default=10, metavar="K", help="give this many candidates (default: 10)")
    add_repeatable(parser, "--history", "TURN", "an earlier turn of the user's, for a follow-up; the oldest first")
    explain = f"give the words, passage and signals of all candidates, not just the words of the first {_MAX_EXPLAINED}"
    parser.add_argument("--explain", action="store_true", help=explain)


def route_command(args: argparse.Namespace) -> None:
    if args.top < 1:
        raise UsageError(f"--top is {args.top}, but must be 1 or more.")
    if args.batch is not None:
        _route_batch(args)
        return
    request = unix_lines(read_stdin()) if args.request == "-" else args.request
    if not request.strip():
        raise UsageError("The request is empty. Say what the user asks.")
    router = router_of(catalog_of(args))
    route = router.route(request, history=args.history, top=args.top)
    if args.json:
        print_json(_as_json(router, route, args.history, explain=args.explain))
    else:
        _print_route(router, route, args.history, explain=args.explain)


def _read_batch(path: str) -> Iterator[_BatchLine]:
    text = unix_lines(read_stdin()) if path == "-" else read_text(path, MAX_INPUT_BYTES)
    for number, written in enumerate(text.split("\n"), 1):
        if not (written := written.strip().strip("\ufeff\x1a")):
            continue
        try:
            line = msgspec.convert(json.loads(written), _BatchLine)
        except (ValueError, RecursionError) as error:
            example = '{"id": "1", "query": "Will it rain?"}'
            raise UsageError(f"{path}:{number}: {error}. Each line is one object, such as {example}") from error
        if len(line.query) > REQUEST_CHARACTERS:
            raise UsageError(f"{path}:{number}: the query is past the limit of {REQUEST_CHARACTERS:,} characters.")
        yield _BatchLine(line.query, number if line.id is None else line.id, line.history)


def _route_batch(args: argparse.Namespace) -> None:
    lines = list(_read_batch(args.batch))
    if not lines:
        raise UsageError(f"{args.batch}: it contains no requests.")
    router = router_of(catalog_of(args))
    for start in range(0, len(lines), _BATCH_SIZE):
        batch = lines[start : start + _BATCH_SIZE]
        histories = [args.history if line.history is None else line.history for line in batch]
        routes = router.route_many([line.query for line in batch], histories, args.top)
        for line, history, route in zip(batch, histories, routes, strict=True):
            print_json({"id": line.id, **_as_json(router, route, history, explain=args.explain)})


def _as_json(router: Router, route: Route, history: list[str], *, explain: bool) -> dict[str, Any]:
    answer = route.as_json()
    if explain:
        found = router.explain_many(route.request, [candidate.id for candidate in route.candidates], history=history)
        for candidate, evidence in zip(answer["candidates"], found, strict=True):
            candidate |= vars(evidence)
    return answer


def _print_route(router: Router, route: Route, history: list[str], *, explain: bool) -> None:
    choosers = {"router": "", "user": " (named in the request)", "rule": f" (forced by the rule `{route.rule}`)"}
    if route.selected:
        ahead = ", sure enough to load ahead" if route.load_ahead and route.by == "router" else ""
        say("Selected: ", (", ".join(route.selected), "bold green"), choosers[route.by], ahead)
    else:
        offer = " A model would still be offered the nearest." if route.shortlist else ""
        say(("No skill fits.", "bold yellow"), offer)
    if route.words_only:
        say(("Ranked by words alone, without an encoder.", "yellow"))
    for id, rule in route.forbidden.items():
        say(f"Forbidden: {id} (by the rule `{rule}`)")
    if not route.candidates or route.arguments:
        return
    say()
    say(("   score  confidence  skill", "bold"))
    explained = [candidate.id for candidate in route.candidates[: None if explain else _MAX_EXPLAINED]]
    found = dict(zip(explained, router.explain_many(route.request, explained, history=history), strict=True))
    for place, candidate in enumerate(route.candidates, 1):
        figures = f"{place:>2} {candidate.score:5.1f}  {min(candidate.confidence, 1):10.0%}  "
        style = "bold green" if candidate.id in route.selected else "bold"
        say(figures, (candidate.id, style), f"  (rule `{candidate.rule}`)" if candidate.rule else "")
        if candidate.id in found:
            _print_evidence(found[candidate.id], signals=explain)


def _print_evidence(evidence: Evidence, *, signals: bool) -> None:
    details = {
        "words": ", ".join(evidence.words),
        "passage": shorten(evidence.passage, 44),
        "not for": shorten(one_line(evidence.boundary), 44),
        "signals": ", ".join(f"{name} {value:+.1f}" for name, value in evidence.signals.items()) if signals else "",
    }
    for label, text in details.items():
        if text:
            say((f"{label:>20}  ", "dim"), text)
