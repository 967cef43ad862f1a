"""`eval` and `diff`, which share their options and how they show results."""

import argparse
import dataclasses
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from skillcue.catalog import Catalog
from skillcue.cli.context import catalog_of, router_of, settings_of
from skillcue.cli.options import add_repeatable, positive_float, positive_int
from skillcue.cli.output import confirm, count, note, note_unused, print_json, print_table, progress, say
from skillcue.errors import UnavailableError, UsageError
from skillcue.hosts import HOSTS
from skillcue.support.files import read_text, write_atomically

if TYPE_CHECKING:
    from skillcue.evals import AblationEval, Diff, EvalOptions, Evaluation, ModelDiff, ModelEval, Subject

_MAX_ROWS = 12
_ASK_ABOVE_DOLLARS = 5
_NEED_A_MODEL = ("base_url", "listing", "judge", "load_ahead", "estimate")
_FOR_MODELS = ("guided", "loading_only", "repeats", "max_cost", "max_calls", "concurrency", "rate", "timeout")


def eval_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("ids", nargs="*", metavar="ID", help="grade only the cases that concern these skills")
    parser.add_argument(
        "--match", default="", metavar="TEXT", help="grade only cases whose request or name contains this"
    )
    add_repeatable(parser, "--cases", "FILE", "read this case file too")
    parser.add_argument("--worth", metavar="ID", help="run this skill's tasks with it and without it, on a model")
    _add_common_arguments(parser)


def eval_command(args: argparse.Namespace) -> int:
    from skillcue.evals import evaluate_router, read_suite

    settings = settings_of(args)
    settings = dataclasses.replace(settings, cases=(*settings.cases, *map(os.path.abspath, args.cases)))
    catalog = catalog_of(args, settings)
    subjects = _subjects_of(args, catalog)
    router = router_of(catalog)
    if args.worth and (not subjects or args.loading_only):
        raise UsageError("--worth compares finished tasks, so it needs --model or --agent, and not --loading-only.")
    if not subjects:
        suite = read_suite(catalog, args.ids, args.match)
        return _report(evaluate_router(router, suite, cache=not args.fresh), catalog, args)

    from skillcue.evals import AblationEval, ModelEval

    options = _options_of(args)
    if not args.worth:
        return _run_plan(ModelEval(router, subjects, read_suite(catalog, args.ids, args.match), options), catalog, args)
    note_unused(args, ("match",), "with --worth")
    if set(args.ids) - {args.worth}:
        note(f"--worth runs only the cases of `{args.worth}`, so the other ids have no effect.")
    return _run_plan(AblationEval(router, args.worth, subjects, options), catalog, args)


def diff_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("base", nargs="?", metavar="BASE", help="the library as it was: a folder or a git revision")
    describe = "try this description for a skill, without editing its file (repeatable)"
    parser.add_argument("--describe", nargs=2, action="append", default=[], metavar=("ID", "TEXT"), help=describe)
    prompts = "compare two system prompts on a model; each is a file or the text itself"
    parser.add_argument("--prompts", nargs=2, metavar=("OLD", "NEW"), help=prompts)
    _add_common_arguments(parser)


def diff_command(args: argparse.Namespace) -> int:
    from skillcue.evals import base_catalog, diff_routing, with_new_description

    if not (args.base or args.describe or args.prompts):
        raise UsageError(
            "Name a folder or a git revision to compare with, such as HEAD; or use --describe or --prompts."
        )
    new = catalog_of(args)
    subjects = _subjects_of(args, new)
    if args.prompts and not args.model:
        raise UsageError("The router never sees a system prompt, so --prompts needs a model. Add --model NAME.")
    base = base_catalog(new, args.base) if args.base else new
    if len({new.get(id).id for id, _ in args.describe}) < len(args.describe):
        raise UsageError("--describe names one skill twice. Try one description at a time.")
    for id, description in args.describe:
        new = with_new_description(new, id, description)
    if args.prompts:
        base = _with_prompt(base, args.prompts[0])
        new = _with_prompt(new, args.prompts[1])
    if not subjects:
        return _report(diff_routing(router_of(base), router_of(new), cache=not args.fresh), new, args)

    from skillcue.evals import ModelDiff

    return _run_plan(ModelDiff(router_of(base), router_of(new), subjects, _options_of(args)), new, args)


def _with_prompt(catalog: Catalog, prompt: str) -> Catalog:
    is_file = os.path.isfile(prompt) or (prompt.endswith((".txt", ".md")) and " " not in prompt)
    text = read_text(prompt) if is_file else prompt
    return catalog.with_settings(dataclasses.replace(catalog.settings, system_prompt=text))


def _add_common_arguments(parser: argparse.ArgumentParser) -> None:
    add_repeatable(parser, "--report", "FILE", "also write a report: .json, .xml (JUnit), .md or .html")
    parser.add_argument("--all", action="store_true", help="show every row of every table")
    parser.add_argument("--fresh", action="store_true", help="use nothing from earlier runs, and route every case")
    add = parser.add_argument_group("model options").add_argument
    add("--model", action="append", default=[], help="test this model instead of the router (repeatable)")
    add("--base-url", metavar="URL", help="the OpenAI-compatible server of the models; its key is SKILLCUE_API_KEY")
    add("--agent", metavar="MODULE:CALLABLE", help="test your own agent")
    add("--guided", action=argparse.BooleanOptionalAction, help="let the router pick for the model (default for local)")
    add("--listing", choices=HOSTS, help="show the model the index as this coding agent would list it")
    add("--load-ahead", action="store_true", help="test the whole agent: count loads by the router and rules too")
    add("--loading-only", action="store_true", help="grade loading and arguments, but not the finished task")
    add("--judge", metavar="MODEL", help="the model that grades rubrics (the first --model)")
    add(
        "--repeats",
        type=positive_int,
        metavar="N",
        help="first attempts at each case (1; more for a skill with few cases)",
    )
    add = parser.add_argument_group("limits of a model run").add_argument
    add("--estimate", action="store_true", help="print the likely calls and cost, and stop")
    add("--max-cost", type=positive_float, metavar="USD", help="stop at this cost")
    add("--max-calls", type=positive_int, metavar="N", help="stop at so many model calls")
    add("--concurrency", type=positive_int, default=4, metavar="N", help="attempts under way at once (4)")
    add("--rate", type=positive_float, metavar="N", help="the most model calls a minute")
    add(
        "--timeout",
        type=positive_float,
        default=300,
        metavar="S",
        help="seconds after which an attempt is unmeasured (300)",
    )
    add("--cluster", metavar="ADDRESS", help="make the attempts on this Ray cluster")


def _subjects_of(args: argparse.Namespace, catalog: Catalog) -> "list[Subject]":
    """What to test. An empty list means the router: a model in the settings costs money only if it is named here."""
    from skillcue.evals import Subject, check_report_name

    for path in args.report:
        check_report_name(path)
    if not args.model and not args.agent:
        for key in _NEED_A_MODEL:
            if getattr(args, key):
                raise UsageError(f"--{key.replace('_', '-')} needs a model. Add --model NAME.")
        if args.cluster:
            note("The router's cases take seconds, so they run here. --cluster spreads a model's.")
        note_unused(args, _FOR_MODELS, "without --model or --agent")
    elif not args.model:
        note_unused(args, ("guided", "listing"), "on your own agent")
    if args.loading_only:
        note_unused(args, ("judge",), "with --loading-only")
    if args.estimate:
        note_unused(args, ("report",), "with --estimate")
    subjects = []
    for name in dict.fromkeys(args.model):
        configured_url = catalog.settings.base_url if name == catalog.settings.model else None
        url = args.base_url or configured_url
        subjects.append(
            Subject(name, base_url=url, guided=args.guided, listing=args.listing, load_ahead=args.load_ahead)
        )
    if args.agent:
        subjects.append(Subject(agent=args.agent, base_url=args.base_url, load_ahead=args.load_ahead))
    return subjects


def _options_of(args: argparse.Namespace) -> "EvalOptions":
    from skillcue.evals import EvalOptions

    keys = ("repeats", "judge", "loading_only", "timeout", "concurrency", "max_calls", "max_cost", "fresh", "cluster")
    return EvalOptions(calls_per_minute=args.rate, **{key: getattr(args, key) for key in keys})


def _run_plan(plan: "ModelEval | AblationEval | ModelDiff", catalog: Catalog, args: argparse.Namespace) -> int:
    """Say what a run on models is likely to cost, and ask first if that is much."""
    estimate = plan.estimate()
    cost = "at a price that is not known" if estimate.cost is None else f"${estimate.cost:,.2f}"
    size = f"about {count(estimate.calls, 'call')} and {estimate.tokens:,} tokens"
    line = f"{count(estimate.attempts, 'attempt')}: {size}, {cost}. Cases in doubt are tried again, which adds to that."
    if args.estimate:
        if args.json:
            print_json(estimate)
        else:
            say(line)
        return 0
    note(line)
    expensive = (estimate.cost or 0) > _ASK_ABOVE_DOLLARS and not (args.max_cost or args.max_calls)
    if expensive and sys.stdin.isatty() and not confirm("Go on?"):
        raise UnavailableError("Nothing was run. Name fewer skills, or add --loading-only or --max-cost USD.")
    return _report(plan.run(progress), catalog, args)


def _report(result: "Evaluation | Diff", catalog: Catalog, args: argparse.Namespace) -> int:
    """Print a result, write its reports, and return the exit status."""
    from skillcue.evals import render_report, result_json

    if args.json:
        print_json(result_json(result))
        errors = [f"{one.path}:{one.line}: {one.message}" for one in result.findings if one.severity == "error"]
        for line in (*errors, *result.notes):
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
        rows = part.rows if everything or part.kind == "regressions" else part.rows[:_MAX_ROWS]
        say((part.title, "bold underline"))
        print_table(part.headers, rows)
        if len(rows) < len(part.rows):
            say((f"And {len(part.rows) - len(rows):,} more. See them with --all.", "dim"))
        say()
    for remark in report.remarks:
        say((remark, "dim"))
    say((report.headline, {0: "bold green", 3: "bold yellow"}.get(result.exit_status, "bold red")))
