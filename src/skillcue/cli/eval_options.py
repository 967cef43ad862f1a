"""The options that `eval` and `diff` share, and how both show their results."""

import argparse
import math
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from skillcue.catalog import Catalog
from skillcue.cli.model_options import positive
from skillcue.cli.output import confirm, console, count, note, note_unused, print_json, say, table
from skillcue.errors import UnavailableError, UsageError
from skillcue.hosts import HOSTS
from skillcue.support.files import write_atomically

if TYPE_CHECKING:
    from skillcue.evals import Diff, Estimate, EvalOptions, Evaluation, Subject

_MOST_ROWS = 12
_ASK_ABOVE_DOLLARS = 5
_NEED_A_MODEL = ("base_url", "listing", "judge", "load_ahead", "estimate")
_FOR_MODELS = ("guided", "loading_only", "repeats", "max_cost", "max_calls", "concurrency", "rate", "timeout")


def add_eval_arguments(parser: argparse.ArgumentParser) -> None:
    report = "also write a report: .json, .xml (JUnit), .md or .html (repeatable)"
    parser.add_argument("--report", action="append", default=[], metavar="FILE", help=report)
    parser.add_argument("--all", action="store_true", help="show every row of every table")
    parser.add_argument("--fresh", action="store_true", help="use nothing from earlier runs, and route every case")
    add = parser.add_argument_group("model options").add_argument
    add("--model", action="append", default=[], help="test this model instead of the router (repeatable)")
    add("--base-url", metavar="URL", help="the OpenAI-compatible server of the models; its key is SKILLCUE_API_KEY")
    add("--agent", metavar="MODULE:CALLABLE", help="test your own agent")
    add("--guided", action=argparse.BooleanOptionalAction, help="let the router pick for the model (default for local)")
    add("--listing", choices=HOSTS, help="show the model the index as this host would list it")
    add("--load-ahead", action="store_true", help="test the whole agent: count loads by the router and rules too")
    add("--loading-only", action="store_true", help="grade loading and arguments, but not the finished task")
    add("--judge", metavar="MODEL", help="the model that grades rubrics (the first --model)")
    add("--repeats", type=positive, metavar="N", help="first tries of each case (1; more for a skill with few cases)")
    add = parser.add_argument_group("limits of a model run").add_argument
    add("--estimate", action="store_true", help="print the likely calls and cost, and stop")
    add("--max-cost", type=_amount, metavar="USD", help="stop at this cost")
    add("--max-calls", type=positive, metavar="N", help="stop at so many model calls")
    add("--concurrency", type=positive, default=4, metavar="N", help="attempts under way at once (4)")
    add("--rate", type=_amount, metavar="N", help="the most model calls a minute")
    add("--timeout", type=_amount, default=300, metavar="S", help="seconds after which an attempt is unmeasured (300)")
    add("--cluster", metavar="ADDRESS", help="make the attempts on this Ray cluster")


def subjects_of(args: argparse.Namespace, catalog: Catalog) -> "list[Subject]":
    """Who is to be tested. None means the router: a model in the settings is not spent on unless it is named here."""
    from skillcue.evals import Subject, check_report_name

    for path in args.report:
        check_report_name(path)
    if not args.model and not args.agent:
        if given := next((key for key in _NEED_A_MODEL if getattr(args, key)), None):
            raise UsageError(f"--{given.replace('_', '-')} needs a model. Add --model NAME.")
        if args.cluster:
            note("The router's cases take seconds, so they run here. --cluster spreads a model's.")
        note_unused(args, _FOR_MODELS, "without --model or --agent")
    elif not args.model:
        note_unused(args, ("guided", "listing"), "on your own agent")
    if args.loading_only:
        note_unused(args, ("judge",), "with --loading-only")
    if args.estimate:
        note_unused(args, ("report",), "with --estimate")
    settings = catalog.settings
    shared = {"guided": args.guided, "listing": args.listing, "load_ahead": args.load_ahead}
    urls = {name: args.base_url or (settings.base_url if name == settings.model else None) for name in args.model}
    subjects = [Subject(name, base_url=url, **shared) for name, url in urls.items()]
    own = Subject(agent=args.agent, base_url=args.base_url, load_ahead=args.load_ahead)
    return [*subjects, own] if args.agent else subjects


def options_of(args: argparse.Namespace) -> "EvalOptions":
    from skillcue.evals import EvalOptions

    keys = ("repeats", "judge", "loading_only", "timeout", "concurrency", "max_calls", "max_cost", "fresh", "cluster")
    return EvalOptions(calls_per_minute=args.rate, **{key: getattr(args, key) for key in keys})


def agreed(estimate: "Estimate", args: argparse.Namespace) -> bool:
    """Say what a run is likely to cost, and whether to go on with it."""
    cost = "at a price that is not known" if estimate.cost is None else f"${estimate.cost:,.2f}"
    size = (
        f"{count(estimate.attempts, 'attempt')}: about {count(estimate.calls, 'call')} and {estimate.tokens:,} tokens"
    )
    line = f"{size}, {cost}. Cases in doubt are tried again, which adds to that."
    if args.estimate:
        print_json(estimate) if args.json else say(line)
        return False
    note(line)
    dear = (estimate.cost or 0) > _ASK_ABOVE_DOLLARS and not (args.max_cost or args.max_calls)
    if dear and sys.stdin.isatty() and not confirm("Go on?"):
        raise UnavailableError("Nothing was run. Name fewer skills, or add --loading-only or --max-cost USD.")
    return True


def show(result: "Evaluation | Diff", catalog: Catalog, args: argparse.Namespace) -> int:
    """Print a result, write its reports, and return the exit status."""
    from skillcue.evals import render_report, result_json

    if args.json:
        print_json(result_json(result))
        for line in (
            *(f"{f.path}:{f.line}: {f.message}" for f in result.findings if f.severity == "error"),
            *result.notes,
        ):
            note(line)
    else:
        print_result(result, everything=args.all)
    for path in map(Path, args.report):
        write_atomically(path, render_report(result, path.suffix.lower(), catalog).encode(errors="replace"))
    return result.exit_status


def print_result(result: "Evaluation | Diff", *, everything: bool = False) -> None:
    from skillcue.evals import outline_of

    report = outline_of(result)
    for part in report.tables:
        rows = part.rows if everything or part.title == "Regressions" else part.rows[:_MOST_ROWS]
        say((part.title, "bold underline"))
        console().print(table(part.headers, rows))
        if len(rows) < len(part.rows):
            say((f"And {len(part.rows) - len(rows):,} more. See them with --all.", "dim"))
        say()
    for remark in report.remarks:
        say((remark, "dim"))
    say((report.headline, {0: "bold green", 3: "bold yellow"}.get(result.exit_status, "bold red")))


def _amount(text: str) -> float:
    try:
        amount = float(text.removeprefix("$"))
    except ValueError:
        amount = math.nan
    if not 0 < amount < math.inf:
        raise argparse.ArgumentTypeError(f"`{text}` is not a number above 0")
    return amount
