import argparse
import sys
from typing import Any

from skillcue.cli.context import catalog_of
from skillcue.cli.output import print_json, say
from skillcue.cli.sandbox_options import ask_at_terminal
from skillcue.errors import UsageError
from skillcue.sandbox import CONFIG_FILE, Access, Setting, access_of, declared_settings, forget_answers, grant_holder


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "skillcue configure ID [options] [NAME=VALUE ...]"
    parser.epilog = "With an ID alone, it asks at the terminal for whatever has not been given, and shows the settings."
    parser.add_argument("id", metavar="ID", help="the skill")
    values_help = "a setting and its value; a NAME alone is asked for, or read from a line of standard input"
    # With nargs="*", argparse would refuse values that follow an option.
    parser.add_argument("values", nargs="+", default=[], metavar="NAME=VALUE", help=values_help).required = False
    parser.add_argument("--user", default="", metavar="NAME", help="the server's user whose settings these are")
    action = parser.add_mutually_exclusive_group()
    action.add_argument("--show", action="store_true", help="show the settings, and ask nothing")
    action.add_argument("--reset", action="store_true", help="forget the values that were given")


def run(args: argparse.Namespace) -> int:
    catalog = catalog_of(args, warn=False)
    skill, settings = grant_holder(catalog.get(args.id)), catalog.settings
    access = access_of(settings, skill, args.user)
    declared_settings(skill)  # A faulty config.json is an error here.
    if args.values and (args.show or args.reset):
        raise UsageError("Give values without --show or --reset.")
    if args.reset:
        forget_answers(settings, skill, args.user)
    elif not args.show and (given := _given(access, args.values) if args.values else _asked(access)):
        access.configure(given)
    access = access_of(settings, skill, args.user)
    rows = [_row(access, setting) for setting in access.declared]
    if args.json:
        print_json({"id": skill.id, "settings": rows})
    elif not rows:
        say(f"`{skill.id}` has no first-use settings. A skill lists them under `first_use` in its {CONFIG_FILE}.")
    else:
        for row in rows:
            state = row["value"] if row["value"] is not None else "(secret)" if row["set"] else "(not set)"
            say((row["name"], "bold"), f" = {state}", (f"  ${row['variable']}", "dim"))
    return 0


def _given(access: Access, words: list[str]) -> dict[str, str]:
    """A NAME alone keeps a secret out of the shell's history."""
    questions = {setting.name: setting.as_question(access.entry) for setting in access.declared}
    given = {}
    for word in words:
        name, has_value, value = word.partition("=")
        if not has_value and name in questions:
            value = (ask_at_terminal(questions[name]) or "") if sys.stdin.isatty() else sys.stdin.readline()
            if not value.strip():
                raise UsageError(f"No value was given for `{name}`, so nothing was changed.")
        given[name] = value
    return given


def _asked(access: Access) -> dict[str, str]:
    questions = {item.name: item.as_question(access.entry) for item in access.declared if item not in access.answered}
    return {name: answer for name, question in questions.items() if (answer := ask_at_terminal(question))}


def _row(access: Access, setting: Setting) -> dict[str, Any]:
    value = access.setting_values.get(setting)
    shown = {"set": value is not None, "value": None if setting.secret else value}
    return {"name": setting.name, "variable": setting.variable, "secret": setting.secret, **shown}
