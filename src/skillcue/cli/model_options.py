"""The options that choose a model, and the agent that they come to."""

import argparse
import json
from typing import TYPE_CHECKING, Any

from skillcue.catalog import Catalog, SkillInfo
from skillcue.cli.context import router_of
from skillcue.cli.output import confirm, note_unused
from skillcue.errors import UsageError

if TYPE_CHECKING:
    from skillcue.agent import Agent

MODEL_OPTIONS = ("guided", "max_steps", "max_tokens")
"""The options that mean nothing unless a model runs."""


def positive(text: str) -> int:
    """An argparse type: a whole number above 0."""
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"`{text}` is not a whole number above 0")
    return int(text)


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("model options")
    group.add_argument("--model", help="provider:name, local, or with --base-url a name on that server")
    group.add_argument("--base-url", metavar="URL", help="an OpenAI-compatible server; its key is SKILLCUE_API_KEY")
    guided = "let the router pick the skill, for a model that cannot call tools (the default for local)"
    group.add_argument("--guided", action=argparse.BooleanOptionalAction, help=guided)
    group.add_argument("--max-steps", type=positive, metavar="N", help="the most model requests in a turn (25)")
    group.add_argument("--max-tokens", type=positive, metavar="N", help="the most tokens that a turn may use")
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
