import argparse
import contextlib
import json
import sys
from typing import Any

from skillcue.catalog import SkillInfo
from skillcue.cli.context import catalog_of
from skillcue.cli.model_options import approve_at_terminal
from skillcue.cli.output import note, print_json, short_path
from skillcue.cli.sandbox_options import add_sandbox_arguments, sandbox_of
from skillcue.errors import UsageError
from skillcue.functions import Caller, Result
from skillcue.support.files import read_text
from skillcue.support.text import decode, printable

_EXIT_STATUS = {"bad_arguments": 2, "not_callable": 2, "unavailable": 3}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="the function skill")
    args_help = "its arguments: a JSON object, @FILE that holds one, or - for standard input"
    parser.add_argument("--args", default="{}", metavar="JSON", help=args_help)
    parser.add_argument("--yes", action="store_true", help="approve a skill that needs approval, without asking")
    parser.add_argument("--traceback", action="store_true", help="show where a skill crashed")
    add_sandbox_arguments(parser)


def run(args: argparse.Namespace) -> int:
    catalog = catalog_of(args, warn=False)
    entry, arguments = catalog.get(args.id), _arguments(args.args)

    def approve(skill: SkillInfo, given: dict[str, Any]) -> bool:
        return args.yes or approve_at_terminal(skill, given)

    with sandbox_of(args, catalog.settings) as sandbox, contextlib.redirect_stdout(sys.stderr):
        result = Caller(catalog, sandbox=sandbox, approve=approve).call(entry, arguments)
        files = sandbox.files_made()
    if args.json:
        print_json(result.as_json() | ({"files": files} if files else {}))
    else:
        _print(result, files)
    if result.traceback:
        note(result.traceback.rstrip() if args.traceback else "See where with --traceback.")
    return 0 if result.ok else _EXIT_STATUS.get(result.error_type, 1)


def _arguments(given: str) -> str:
    if given.startswith("@"):
        return read_text(given[1:])
    try:
        return decode(sys.stdin.buffer.read()) if given == "-" else given
    except UsageError as error:
        raise UsageError(f"standard input: {error}.") from error


def _print(result: Result, files: list[str]) -> None:
    if result.ok:
        data = result.data
        print(printable(data if isinstance(data, str) else json.dumps(data, ensure_ascii=False, indent=2)))
    else:
        note(f"{result.error_type}: {result.message}" + (" Pass --yes." if result.error_type == "not_approved" else ""))
    for path in files:
        note(f"Made {short_path(path)}")
