import argparse
import dataclasses
import os

from skillcue.cli.context import catalog_of, router_of, settings_of
from skillcue.cli.eval_options import add_eval_arguments, agreed, options_of, show, subjects_of
from skillcue.cli.output import note, note_unused, progress
from skillcue.errors import UsageError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("ids", nargs="*", metavar="ID", help="grade only the cases that concern these skills")
    parser.add_argument("--match", default="", metavar="TEXT", help="grade only cases whose request or name holds this")
    parser.add_argument("--cases", action="append", default=[], metavar="FILE", help="read this case file too")
    parser.add_argument("--worth", metavar="ID", help="run this skill's tasks with it and without it, on a model")
    add_eval_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from skillcue.evals import evaluate_router, read_suite

    settings = settings_of(args)
    settings = dataclasses.replace(settings, cases=(*settings.cases, *map(os.path.abspath, args.cases)))
    catalog = catalog_of(args, settings)
    subjects, router = subjects_of(args, catalog), router_of(catalog)
    if args.worth and (not subjects or args.loading_only):
        raise UsageError("--worth compares finished tasks, so it needs --model or --agent, and not --loading-only.")
    if not subjects:
        return show(
            evaluate_router(router, read_suite(catalog, args.ids, args.match), keep=not args.fresh), catalog, args
        )

    from skillcue.evals import AblationEval, ModelEval

    planned: ModelEval | AblationEval
    if args.worth:
        note_unused(args, ("match",), "with --worth")
        if set(args.ids) - {args.worth}:
            note(f"--worth runs only the cases of `{args.worth}`, so the other ids have no effect.")
        planned = AblationEval(router, args.worth, subjects, options_of(args))
    else:
        planned = ModelEval(router, subjects, read_suite(catalog, args.ids, args.match), options_of(args))
    return show(planned.run(progress), catalog, args) if agreed(planned.estimate(), args) else 0
