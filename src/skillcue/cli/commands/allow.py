"""`allow` and `configure`, which give a skill access and first-use settings."""

import argparse
import sys
from typing import Any

from skillcue.catalog import Catalog, SkillInfo, check_lock
from skillcue.cli.context import catalog_of
from skillcue.cli.options import add_repeatable, ask_at_terminal
from skillcue.cli.output import note_unused, print_json, say
from skillcue.errors import UsageError
from skillcue.sandbox import (
    CONFIG_FILE,
    REQUIREMENTS_FILES,
    Access,
    FirstUseSetting,
    access_of,
    declared_settings,
    forget_answers,
    grant_holder,
    granted_skill_ids,
    parse_grant,
    revoke_grant,
)


def allow_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "With an ID alone, it grants all that the skill asks for. A grant ends when a file of it changes."
    parser.add_argument("id", nargs="?", metavar="ID", help="the skill; without one, list what is asked and granted")
    add_repeatable(parser, "--host", "HOST", "just this host: api.example.com, *.example.com or localhost:8080")
    add_repeatable(parser, "--env", "NAME", "just this variable, from the environment or the project's .env")
    parser.add_argument("--packages", action="store_true", help="just the Python packages that the skill lists")
    install_help = "a Python package that the skill uses and does not list, such as matplotlib"
    add_repeatable(parser, "--install", "PACKAGE", install_help)
    action = parser.add_mutually_exclusive_group()
    action.add_argument("--show", action="store_true", help="show what it asks for and has, and change nothing")
    action.add_argument("--revoke", action="store_true", help="take back everything, or just what is named")


def allow_command(args: argparse.Namespace) -> None:
    named = parse_grant(args.host, args.env, packages=args.packages, install=args.install)
    catalog = catalog_of(args, warn=False)
    if args.id is None:
        if named or args.revoke:
            raise UsageError("Name the skill: skillcue allow ID")
        _list_access(catalog, as_json=args.json)
        return
    if args.show:
        note_unused(args, ("host", "env", "packages", "install"), "with --show")
    skill = grant_holder(catalog.get(args.id))
    for version in () if args.show else (skill, *skill.variants):
        access = access_of(catalog.settings, version)
        if args.revoke:
            revoke_grant(catalog.settings, version, access.content.hash, named or None)
        else:
            check_lock(version)
            access.allow(named or access.asked)
    access = access_of(catalog.settings, skill)
    if args.json:
        print_json(_access_as_json(access))
    else:
        _print_access(access)


def _list_access(catalog: Catalog, *, as_json: bool) -> None:
    names = granted_skill_ids(catalog.settings)
    skills = [skill for skill in catalog if skill.folder and (skill.id in names or _asks_for_access(skill))]
    accesses = [access_of(catalog.settings, skill) for skill in skills]
    if as_json:
        print_json({"skills": [_access_as_json(access) for access in accesses]})
        return
    for access in accesses:
        _print_access(access)
    if not accesses:
        say("No skill asks for hosts, variables or packages, and none has a grant.")


def _asks_for_access(skill: SkillInfo) -> bool:
    lists = skill.folder and any((skill.folder / name).is_file() for name in REQUIREMENTS_FILES)
    return bool(skill.hosts or skill.env or skill.needs_env or lists)


def _access_as_json(access: Access) -> dict[str, Any]:
    value: dict[str, Any] = {"id": access.skill.id, "content": access.content.hash}
    for name, grant in (("asked", access.asked), ("granted", access.granted), ("missing", access.missing)):
        value[name] = {key: getattr(grant, key) for key in ("hosts", "env", "packages", "install", "secrets")}
    return value | {"package_lists": access.packages, "faults": access.errors}


def _print_access(access: Access) -> None:
    say((access.skill.id, "bold"), " (built in: it always has what it asks for)" if access.skill.builtin else "")
    for label, style, grant in (("granted", "green", access.granted), ("missing", "yellow", access.missing)):
        for line in grant.describe():
            say("  ", (label, style), f"  {line}")
    for name, lines in access.packages.items():
        say(f"  {name} lists: {', '.join(lines)}")
    if access.packages or access.granted.install:
        say("  A package that must be built runs its code in the sandbox, with connections to any host.")
    for name in access.granted.env:
        if name not in access.granted_variables:
            say(f"  {name} has no value yet. Set it in the environment or in the project's .env.")
    for problem in access.errors:
        say("  ", ("ignored", "red"), f"  {problem}")
    if access.changed_since_granted:
        say("  Its files have changed since it was allowed, which ended that grant.")
    if access.missing:
        say(f"  Grant what is missing with: {access.command('allow')}")
    elif not access.granted:
        say("  It asks for nothing, and has only its workspace. Add access with --host, --env or --install.")


def configure_arguments(parser: argparse.ArgumentParser) -> None:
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


def configure_command(args: argparse.Namespace) -> None:
    catalog = catalog_of(args, warn=False)
    settings = catalog.settings
    skill = grant_holder(catalog.get(args.id))
    access = access_of(settings, skill, args.user)
    declared_settings(skill)  # A faulty config.json is an error here.
    if args.values and (args.show or args.reset):
        raise UsageError("Give values without --show or --reset.")
    if args.reset:
        forget_answers(settings, skill, args.user)
    elif not args.show and (values := _read_values(access, args.values)):
        access.configure(values)
    access = access_of(settings, skill, args.user)
    rows = [_setting_as_json(access, setting) for setting in access.declared]
    if args.json:
        print_json({"id": skill.id, "settings": rows})
    elif not rows:
        say(f"`{skill.id}` has no first-use settings. A skill lists them under `first_use` in its {CONFIG_FILE}.")
    else:
        for row in rows:
            placeholder = "(secret)" if row["set"] else "(not set)"
            state = placeholder if row["value"] is None else row["value"]
            say((row["name"], "bold"), f" = {state}", (f"  ${row['variable']}", "dim"))


def _read_values(access: Access, words: list[str]) -> dict[str, str]:
    """The values that the command line gives. If it gives none, ask for those that have no answer yet."""
    questions = {setting.name: setting.as_question(access.skill) for setting in access.declared}
    if not words:
        unanswered = [setting.name for setting in access.declared if setting not in access.answered]
        return {name: answer for name in unanswered if (answer := ask_at_terminal(questions[name]))}
    values = {}
    for word in words:
        name, has_value, value = word.partition("=")
        if not has_value and name in questions:  # A NAME alone keeps a secret out of the shell's history.
            value = (ask_at_terminal(questions[name]) or "") if sys.stdin.isatty() else sys.stdin.readline()
            if not value.strip():
                raise UsageError(f"No value was given for `{name}`, so nothing was changed.")
        values[name] = value
    return values


def _setting_as_json(access: Access, setting: FirstUseSetting) -> dict[str, Any]:
    value = access.setting_values.get(setting)
    shown = {"set": value is not None, "value": None if setting.secret else value}
    return {"name": setting.name, "variable": setting.variable, "secret": setting.secret, **shown}
