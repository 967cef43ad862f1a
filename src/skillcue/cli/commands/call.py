"""`call` and `exec`, which run a skill's code without a model."""

import argparse
import contextlib
import os
import re
import sys
from typing import TYPE_CHECKING

from skillcue.catalog import SkillInfo
from skillcue.cli.context import catalog_of, read_stdin
from skillcue.cli.options import add_sandbox_arguments, approve_at_terminal, sandbox_of
from skillcue.cli.output import format_value, note, print_json, short_path
from skillcue.errors import UsageError
from skillcue.support.files import read_text
from skillcue.support.text import printable

if TYPE_CHECKING:
    from skillcue.sandbox import Outcome

_EXIT_STATUS = {"bad_arguments": 2, "not_callable": 2, "unavailable": 3}
_MAX_FILES_SHOWN = 20


def call_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="the function skill")
    args_help = "its arguments: a JSON object, @FILE that contains one, or - for standard input"
    parser.add_argument("--args", default="{}", metavar="JSON", help=args_help)
    parser.add_argument("--yes", action="store_true", help="approve a skill that needs approval, without asking")
    parser.add_argument("--traceback", action="store_true", help="show where a skill crashed")
    add_sandbox_arguments(parser)


def call_command(args: argparse.Namespace) -> int:
    from skillcue.functions import Caller

    catalog = catalog_of(args, warn=False)
    skill = catalog.get(args.id)
    arguments = args.args
    if arguments == "-":
        arguments = read_stdin()
    elif arguments.startswith("@"):
        arguments = read_text(arguments[1:])
    approve = (lambda *_: True) if args.yes else approve_at_terminal
    with sandbox_of(args, catalog.settings) as sandbox, contextlib.redirect_stdout(sys.stderr):
        result = Caller(catalog, sandbox=sandbox, approve=approve).call(skill, arguments)
        files = sandbox.files_made()
    if args.json:
        print_json(result.as_json() | ({"files": files} if files else {}))
    else:
        if result.ok:
            print(format_value(result.data))
        else:
            advice = " Pass --yes." if result.error_type == "not_approved" else ""
            note(f"{result.error_type}: {result.message}{advice}")
        for path in files:
            note(f"Made {short_path(path)}")
    if result.traceback:
        note(result.traceback.rstrip() if args.traceback else "See where with --traceback.")
    return 0 if result.ok else _EXIT_STATUS.get(result.error_type, 1)


def exec_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "skillcue exec ID [options] -- COMMAND..."
    parser.add_argument("id", metavar="ID", help="the skill whose files, grant and packages the command gets")
    words_help = "a program and its arguments, or one line for a shell; $SKILL_DIR is the skill's folder"
    # With nargs="+", argparse would drop a `--` from among the command's own arguments.
    parser.add_argument("words", nargs=argparse.PARSER, metavar="COMMAND", help=words_help)
    parser.add_argument("--timeout", type=float, default=60, metavar="S", help="seconds until it is stopped (60)")
    add_sandbox_arguments(parser)


def exec_command(args: argparse.Namespace) -> int:
    catalog = catalog_of(args, warn=False)
    skill = catalog.get(args.id)
    if skill.folder is None:
        raise UsageError(f"`{skill.id}` is a function in your program, and has no sandbox. Use: skillcue call")
    typed = args.words[1:] if args.words[0] == "--" else args.words
    with sandbox_of(args, catalog.settings) as sandbox:
        folder = sandbox.add_skills(catalog.load_order(skill))[skill.id]
        words = [_resolve_skill_path(word, skill, folder, str(sandbox.workspace)) for word in typed]
        command = typed[0] if len(words) == 1 and words == typed else words
        outcome = sandbox.run(command, skill=skill, timeout=args.timeout)
        files = sandbox.files_made()
    if args.json:
        print_json({**vars(outcome), "files": files})
    else:
        _print_outcome(outcome, files)
    return 1 if outcome.exit_code else 0


def _resolve_skill_path(word: str, skill: SkillInfo, folder: str, workspace: str) -> str:
    """Commands run in the workspace, yet people type a script's path as the skill's own text does."""
    if (named := re.match(r"(\$SKILL_DIR|\$\{SKILL_DIR\})(?=/|$)", word)) and " " not in word:
        return folder + word[named.end() :]
    is_script = skill.folder and not os.path.isabs(word) and os.path.isfile(skill.folder / word)
    return os.path.join(folder, word) if is_script and not os.path.lexists(os.path.join(workspace, word)) else word


def _print_outcome(outcome: "Outcome", files: list[str]) -> None:
    for text, stream in ((outcome.stdout, sys.stdout), (outcome.stderr, sys.stderr)):
        print(printable(text) if stream.isatty() else text, end="", file=stream, flush=True)
    if outcome.exit_code and not outcome.timed_out:
        note(f"The command ended with status {outcome.exit_code}.")
    if outcome.hint:
        note(outcome.hint)
    for path in files[:_MAX_FILES_SHOWN]:
        note(f"Made: {short_path(path)}")
    if len(files) > _MAX_FILES_SHOWN:
        note(f"And {len(files) - _MAX_FILES_SHOWN:,} more files. --json lists them all.")
