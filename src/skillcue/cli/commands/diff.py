import argparse
import dataclasses
import os

from skillcue.catalog import Catalog
from skillcue.cli.context import catalog_of, router_of
from skillcue.cli.eval_options import add_eval_arguments, agreed, options_of, show, subjects_of
from skillcue.cli.output import progress
from skillcue.errors import UsageError
from skillcue.support.files import read_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("base", nargs="?", metavar="BASE", help="the library as it was: a folder or a git revision")
    wording = "try this description for a skill, without editing its file (repeatable)"
    parser.add_argument("--describe", nargs=2, action="append", default=[], metavar=("ID", "TEXT"), help=wording)
    prompts = "compare two system prompts on a model; each is a file or the text itself"
    parser.add_argument("--prompts", nargs=2, metavar=("OLD", "NEW"), help=prompts)
    add_eval_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from skillcue.evals import base_catalog, diff_routing, reworded

    if not (args.base or args.describe or args.prompts):
        raise UsageError(
            "Name a folder or a git revision to compare with, such as HEAD; or use --describe or --prompts."
        )
    new = catalog_of(args)
    subjects = subjects_of(args, new)
    if args.prompts and not args.model:
        raise UsageError("The router never sees a system prompt, so --prompts needs a model. Add --model NAME.")
    base = base_catalog(new, args.base) if args.base else new
    if len({new.get(id).id for id, _ in args.describe}) < len(args.describe):
        raise UsageError("--describe names one skill twice. Try one wording at a time.")
    for id, description in args.describe:
        new = reworded(new, id, description)
    if args.prompts:
        base, new = _prompted(base, args.prompts[0]), _prompted(new, args.prompts[1])
    if not subjects:
        return show(diff_routing(router_of(base), router_of(new), keep=not args.fresh), new, args)

    from skillcue.evals import ModelDiff

    planned = ModelDiff(router_of(base), router_of(new), subjects, options_of(args))
    return show(planned.run(progress), new, args) if agreed(planned.estimate(), args) else 0


def _prompted(catalog: Catalog, prompt: str) -> Catalog:
    is_file = os.path.isfile(prompt) or (prompt.endswith((".txt", ".md")) and " " not in prompt)
    other = catalog.with_skills(catalog)
    other.settings = dataclasses.replace(catalog.settings, system_prompt=read_text(prompt) if is_file else prompt)
    return other
