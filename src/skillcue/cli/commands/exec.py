import argparse
import os
import re
import sys

from skillcue.catalog import SkillInfo
from skillcue.cli.context import catalog_of
from skillcue.cli.output import note, print_json, short_path
from skillcue.cli.sandbox_options import add_sandbox_arguments, sandbox_of
from skillcue.errors import UsageError
from skillcue.sandbox import Outcome
from skillcue.support.text import printable

_MOST_FILES_SHOWN = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "skillcue exec ID [options] -- COMMAND..."
    parser.add_argument("id", metavar="ID", help="the skill whose files, grant and packages the command gets")
    words_help = "a program and its arguments, or one line for a shell; $SKILL_DIR is the skill's folder"
    # With nargs="+", argparse would drop a `--` from among the command's own arguments.
    parser.add_argument("words", nargs=argparse.PARSER, metavar="COMMAND", help=words_help)
    parser.add_argument("--timeout", type=float, default=60, metavar="S", help="seconds until it is stopped (60)")
    add_sandbox_arguments(parser)


def run(args: argparse.Namespace) -> int:
    catalog = catalog_of(args, warn=False)
    skill = catalog.get(args.id)
    if skill.folder is None:
        raise UsageError(f"`{skill.id}` is a function in your program, and has no sandbox. Use: skillcue call")
    typed = args.words[1:] if args.words[0] == "--" else args.words
    with sandbox_of(args, catalog.settings) as sandbox:
        folder = sandbox.add_skills(catalog.load_order(skill))[skill.id]
        words = [_in_skill(word, skill, folder, str(sandbox.workspace)) for word in typed]
        command = typed[0] if len(words) == 1 and words == typed else words
        outcome = sandbox.run(command, skill=skill, timeout=args.timeout)
        files = sandbox.files_made()
    if args.json:
        print_json({**vars(outcome), "files": files})
    else:
        _print(outcome, files)
    return 1 if outcome.exit_code else 0


def _in_skill(word: str, skill: SkillInfo, folder: str, workspace: str) -> str:
    """Commands run in the workspace, yet people type a script's path as the skill's own text does."""

    if (named := re.match(r"(\$SKILL_DIR|\$\{SKILL_DIR\})(?=/|$)", word)) and " " not in word:
        return folder + word[named.end() :]
    is_script = skill.folder and not os.path.isabs(word) and os.path.isfile(skill.folder / word)
    return os.path.join(folder, word) if is_script and not os.path.lexists(os.path.join(workspace, word)) else word


def _print(outcome: Outcome, files: list[str]) -> None:
    for text, stream in ((outcome.stdout, sys.stdout), (outcome.stderr, sys.stderr)):
        print(printable(text) if stream.isatty() else text, end="", file=stream, flush=True)
    if outcome.exit_code and not outcome.timed_out:
        note(f"The command ended with status {outcome.exit_code}.")
    if outcome.hint:
        note(outcome.hint)
    for path in files[:_MOST_FILES_SHOWN]:
        note(f"Made: {short_path(path)}")
    if len(files) > _MOST_FILES_SHOWN:
        note(f"And {len(files) - _MOST_FILES_SHOWN:,} more files. --json lists them all.")
