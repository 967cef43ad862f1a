import argparse
import json
import sys
from collections.abc import Iterator
from typing import Any

import msgspec

from skillcue.cli.context import catalog_of, router_of
from skillcue.cli.output import print_json, say
from skillcue.errors import UsageError
from skillcue.routing import REQUEST_CHARACTERS, Candidate, Evidence, Route, Router
from skillcue.support.files import MEGABYTE, read_text
from skillcue.support.text import decode, one_line, shorten, unix_lines

_BATCH_BYTES = 256 * MEGABYTE
_BATCH_STEP = 1000
_EXPLAINED = 3


class _Line(msgspec.Struct):
    query: str
    id: Any = None
    history: list[str] | None = None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    given = parser.add_mutually_exclusive_group(required=True)
    given.add_argument("request", nargs="?", help="what the user asks; - reads it from standard input")
    batch_help = (
        "route each line of a JSON Lines file, with `id`, `query` and optionally `history`; - is standard input"
    )
    given.add_argument("--batch", metavar="FILE", help=batch_help)
    parser.add_argument("--top", type=int, default=10, metavar="K", help="give this many candidates (default: 10)")
    history_help = "an earlier turn of the user's, for a follow-up (repeatable, oldest first)"
    parser.add_argument("--history", action="append", default=[], metavar="TURN", help=history_help)
    explain_help = (
        f"give the words, passage and signals of every candidate, not just the words of the first {_EXPLAINED}"
    )
    parser.add_argument("--explain", action="store_true", help=explain_help)


def run(args: argparse.Namespace) -> int:
    if args.top < 1:
        raise UsageError(f"--top is {args.top}, but must be 1 or more.")
    if args.batch is not None:
        lines = list(_read_batch(args.batch))
        if not lines:
            raise UsageError(f"{args.batch}: it holds no requests.")
        _route_batch(router_of(catalog_of(args)), lines, args)
        return 0
    request = _standard_input() if args.request == "-" else args.request
    if not request.strip():
        raise UsageError("The request is empty. Say what the user asks.")
    router = router_of(catalog_of(args))
    route = router.route(request, history=args.history, top=args.top)
    if args.json:
        print_json(_as_json(router, route, args.history, explain=args.explain))
    else:
        _print_route(router, route, args.history, explain=args.explain)
    return 0


def _standard_input() -> str:
    data = sys.stdin.buffer.read(_BATCH_BYTES + 1)
    try:
        if len(data) > _BATCH_BYTES:
            raise UsageError(f"it is past the limit of {_BATCH_BYTES // MEGABYTE} MB")
        return unix_lines(decode(data))
    except UsageError as error:
        raise UsageError(f"Standard input: {error}.") from error


def _read_batch(path: str) -> Iterator[_Line]:
    text = _standard_input() if path == "-" else read_text(path, _BATCH_BYTES)
    for number, written in enumerate(text.split("\n"), 1):
        if not (written := written.strip().strip("\ufeff\x1a")):
            continue
        try:
            line = msgspec.convert(json.loads(written), _Line)
        except (ValueError, RecursionError) as error:
            example = '{"id": "1", "query": "Will it rain?"}'
            raise UsageError(f"{path}:{number}: {error}. Each line is one object, such as {example}") from error
        if len(line.query) > REQUEST_CHARACTERS:
            raise UsageError(f"{path}:{number}: the query is past the limit of {REQUEST_CHARACTERS:,} characters.")
        yield _Line(line.query, number if line.id is None else line.id, line.history)


def _route_batch(router: Router, lines: list[_Line], args: argparse.Namespace) -> None:
    for start in range(0, len(lines), _BATCH_STEP):
        some = lines[start : start + _BATCH_STEP]
        histories = [args.history if line.history is None else line.history for line in some]
        routes = router.route_many([line.query for line in some], histories, args.top)
        for line, history, route in zip(some, histories, routes, strict=True):
            print_json({"id": line.id, **_as_json(router, route, history, explain=args.explain)})


def _as_json(router: Router, route: Route, history: list[str], *, explain: bool) -> dict[str, Any]:
    answer = route.as_json()
    if explain:
        found = router.explain_many(route.request, [candidate.id for candidate in route.candidates], history=history)
        for candidate, evidence in zip(answer["candidates"], found, strict=True):
            candidate |= vars(evidence)
    return answer


def _print_route(router: Router, route: Route, history: list[str], *, explain: bool) -> None:
    chooser = {"router": "", "user": " (named in the request)", "rule": f" (forced by the rule `{route.rule}`)"}[
        route.by
    ]
    if route.selected:
        ahead = ", sure enough to load ahead" if route.load_ahead and route.by == "router" else ""
        say("Selected: ", (", ".join(route.selected), "bold green"), chooser, ahead)
    else:
        say(
            ("No skill fits.", "bold yellow"), " A model would still be offered the nearest." if route.shortlist else ""
        )
    if route.words_only:
        say(("Ranked by words alone, without an encoder.", "yellow"))
    for id, rule in route.forbidden.items():
        say(f"Kept out: {id} (by the rule `{rule}`)")
    if not route.candidates or route.arguments:
        return
    say()
    say(("   score  confidence  skill", "bold"))
    explained = [candidate.id for candidate in route.candidates[: None if explain else _EXPLAINED]]
    found = dict(zip(explained, router.explain_many(route.request, explained, history=history), strict=True))
    for place, candidate in enumerate(route.candidates, 1):
        _print_candidate(place, candidate, candidate.id in route.selected, found.get(candidate.id), signals=explain)


def _print_candidate(
    place: int, candidate: Candidate, selected: bool, evidence: Evidence | None, *, signals: bool
) -> None:
    rule = f"  (rule `{candidate.rule}`)" if candidate.rule else ""
    figures = f"{place:>2} {candidate.score:5.1f}  {min(candidate.confidence, 1):10.0%}  "
    say(figures, (candidate.id, "bold green" if selected else "bold"), rule)
    if evidence is None:
        return
    details = {
        "words": ", ".join(evidence.words),
        "passage": shorten(evidence.passage, 44),
        "not for": shorten(one_line(evidence.boundary), 44),
        "signals": ", ".join(f"{name} {value:+.1f}" for name, value in evidence.signals.items()) if signals else "",
    }
    for label, text in details.items():
        if text:
            say((f"{label:>20}  ", "dim"), text)
