"""The options of every command that runs skills' code, and the questions that a sandbox puts at the terminal."""

import argparse
import sys
from pathlib import Path

from skillcue.cli.output import note
from skillcue.sandbox import Question, Sandbox
from skillcue.settings import Settings
from skillcue.support.text import one_line


def add_sandbox_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("sandbox options")
    workspace_help = "work in this folder, all of which commands can read and change (default: a fresh one)"
    group.add_argument("--workspace", type=Path, metavar="DIR", help=workspace_help)
    file_help = "copy this file into the workspace first (repeatable)"
    group.add_argument("--file", action="append", default=[], type=Path, metavar="FILE", help=file_help)
    unconfined_help = "run skills' code without a sandbox, with all your own access to files and the network"
    group.add_argument("--unconfined", action="store_true", help=unconfined_help)


def sandbox_of(args: argparse.Namespace, settings: Settings) -> Sandbox:
    """The sandbox that the options describe. The paths of the attached files are in its `attached`."""
    ask = ask_at_terminal if sys.stdin.isatty() else None
    sandbox = Sandbox(settings, workspace=args.workspace, unconfined=args.unconfined, ask=ask)
    for file in args.file:
        sandbox.attach(file)
    return sandbox


def ask_at_terminal(question: Question) -> str | None:
    """Ask until the answer is one of the choices, or its start. Where there is no terminal, there is no answer."""
    if not sys.stdin.isatty():
        return None
    choices = f" ({'/'.join(question.choices)})" if question.choices else ""
    default = f" [{question.default}]" if question.default else ""
    prompt = one_line(f"{question.skill}: {question.text}{choices}{default}") + " "
    while answer := _read(prompt, secret=question.secret).strip():
        exact = [choice for choice in question.choices if choice.casefold() == answer.casefold()]
        fitting = exact or [choice for choice in question.choices if choice.casefold().startswith(answer.casefold())]
        if not question.choices or len(fitting) == 1:
            return fitting[0] if fitting else answer
        note(f"Answer with one of: {', '.join(question.choices)}.")
    return None


def _read(prompt: str, *, secret: bool) -> str:
    if secret:
        import getpass

        try:
            return getpass.getpass(prompt)
        except EOFError:
            return ""
    print(prompt, end="", file=sys.stderr, flush=True)
    return sys.stdin.readline()
