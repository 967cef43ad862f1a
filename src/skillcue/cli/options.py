"""The options that several commands share, and the agent and the sandbox that they describe."""

import argparse
import json
import math
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from skillcue.catalog import Catalog, SkillInfo
from skillcue.cli.context import router_of
from skillcue.cli.output import confirm, note, note_unused, read_answer
from skillcue.errors import UsageError
from skillcue.settings import Settings
from skillcue.support.text import one_line

if TYPE_CHECKING:
    from skillcue.agent import Agent
    from skillcue.sandbox import Question, Sandbox

MODEL_OPTIONS = ("guided", "max_steps", "max_tokens")
"""The options that mean nothing unless a model runs."""


def positive_int(text: str) -> int:
    """An argparse type: a whole number above 0."""
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"`{text}` is not a whole number above 0")
    return int(text)


def positive_float(text: str) -> float:
    """An argparse type: a number above 0, which may be written as dollars."""
    try:
        amount = float(text.removeprefix("$"))
    except ValueError:
        amount = math.nan
    if not 0 < amount < math.inf:
        raise argparse.ArgumentTypeError(f"`{text}` is not a number above 0")
    return amount


def add_repeatable(parser: argparse._ActionsContainer, option: str, metavar: str, help: str) -> None:
    """Add an option whose value is the list of all that it was given."""
    parser.add_argument(option, action="append", default=[], metavar=metavar, help=f"{help} (repeatable)")


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("model options")
    group.add_argument("--model", help="provider:name, local, or with --base-url a name on that server")
    group.add_argument("--base-url", metavar="URL", help="an OpenAI-compatible server; its key is SKILLCUE_API_KEY")
    guided = "let the router pick the skill, for a model that cannot call tools (the default for local)"
    group.add_argument("--guided", action=argparse.BooleanOptionalAction, help=guided)
    group.add_argument("--max-steps", type=positive_int, metavar="N", help="the most model requests in a turn (25)")
    group.add_argument("--max-tokens", type=positive_int, metavar="N", help="the most tokens that a turn may use")
    group.add_argument("--language", metavar="TAG", help="load translated skills in this language, such as zh")


def agent_of(args: argparse.Namespace, catalog: Catalog) -> "Agent":
    from skillcue.agent import Agent

    if catalog.settings.base_url and not catalog.settings.model:
        raise UsageError("A server's address needs the name of a model on it. Add --model NAME.")
    if not catalog.settings.model:
        note_unused(args, MODEL_OPTIONS, "without a model")
    return Agent(catalog, router=router_of(catalog), guided=args.guided, approve=approve_at_terminal)


def approve_at_terminal(skill: SkillInfo, arguments: dict[str, Any]) -> bool:
    return confirm(f"Call {skill.id} with {json.dumps(arguments, ensure_ascii=False)}?")


def add_sandbox_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("sandbox options")
    workspace = "work in this folder, all of which commands can read and change (default: a fresh one)"
    group.add_argument("--workspace", metavar="DIR", type=Path, help=workspace)
    add_repeatable(group, "--file", "FILE", "copy this file into the workspace first")
    unconfined = "run skills' code without a sandbox, with all your own access to files and the network"
    group.add_argument("--unconfined", action="store_true", help=unconfined)


def sandbox_of(args: argparse.Namespace, settings: Settings, default_workspace: Path | None = None) -> "Sandbox":
    """The sandbox that the options describe. The paths of the attached files are in its `attached`."""
    from skillcue.sandbox import Sandbox

    ask = ask_at_terminal if sys.stdin.isatty() else None
    sandbox = Sandbox(settings, workspace=args.workspace or default_workspace, unconfined=args.unconfined, ask=ask)
    for file in args.file:
        sandbox.attach(Path(file))
    return sandbox


def ask_at_terminal(question: "Question") -> str | None:
    """Ask until the answer is one of the choices, or its start. Where there is no terminal, there is no answer."""
    if not sys.stdin.isatty():
        return None
    choices = f" ({'/'.join(question.choices)})" if question.choices else ""
    default = f" [{question.default}]" if question.default else ""
    prompt = one_line(f"{question.skill}: {question.text}{choices}{default}") + " "
    while answer := read_answer(prompt, secret=question.secret):
        exact = [choice for choice in question.choices if choice.casefold() == answer.casefold()]
        matches = exact or [choice for choice in question.choices if choice.casefold().startswith(answer.casefold())]
        if not question.choices or len(matches) == 1:
            return matches[0] if matches else answer
        note(f"Answer with one of: {', '.join(question.choices)}.")
    return None
