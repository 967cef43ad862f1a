import argparse
from typing import Any

from skillcue.catalog import Catalog, SkillInfo, check_lock
from skillcue.cli.context import catalog_of
from skillcue.cli.output import note_unused, print_json, say
from skillcue.errors import UsageError
from skillcue.sandbox import (
    REQUIREMENTS_FILES,
    Access,
    Grant,
    access_of,
    checked_grant,
    grant_holder,
    granted_names,
    revoke_grant,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "With an ID alone, it grants all that the skill asks for. A grant ends when a file of it changes."
    parser.add_argument("id", nargs="?", metavar="ID", help="the skill; without one, list what is asked and granted")
    host_help = "just this host: api.example.com, *.example.com or localhost:8080 (repeatable)"
    parser.add_argument("--host", action="append", default=[], metavar="HOST", help=host_help)
    env_help = "just this variable, from the environment or the project's .env (repeatable)"
    parser.add_argument("--env", action="append", default=[], metavar="NAME", help=env_help)
    parser.add_argument("--packages", action="store_true", help="just the Python packages that the skill lists")
    install_help = "a Python package that the skill uses and does not list, such as matplotlib (repeatable)"
    parser.add_argument("--install", action="append", default=[], metavar="PACKAGE", help=install_help)
    action = parser.add_mutually_exclusive_group()
    action.add_argument("--show", action="store_true", help="show what it asks for and has, and change nothing")
    action.add_argument("--revoke", action="store_true", help="take back everything, or just what is named")


def run(args: argparse.Namespace) -> int:
    named = checked_grant(args.host, args.env, packages=args.packages, install=args.install)
    catalog = catalog_of(args, warn=False)
    if args.id is None:
        if named or args.revoke:
            raise UsageError("Name the skill: skillcue allow ID")
        return _list(catalog, as_json=args.json)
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
    print_json(_as_json(access)) if args.json else _print(access)
    return 0


def _list(catalog: Catalog, *, as_json: bool) -> int:
    names = granted_names(catalog.settings)
    concerned = [skill for skill in catalog if skill.folder and (skill.id in names or _declares(skill))]
    accesses = [access_of(catalog.settings, skill) for skill in concerned]
    if as_json:
        print_json({"skills": [_as_json(access) for access in accesses]})
        return 0
    for access in accesses:
        _print(access)
    if not accesses:
        say("No skill asks for hosts, variables or packages, and none has a grant.")
    return 0


def _declares(skill: SkillInfo) -> bool:
    lists = skill.folder and any((skill.folder / name).is_file() for name in REQUIREMENTS_FILES)
    return bool(skill.hosts or skill.env or skill.needs_env or lists)


def _as_json(access: Access) -> dict[str, Any]:
    def parts(grant: Grant) -> dict[str, Any]:
        return {key: getattr(grant, key) for key in ("hosts", "env", "packages", "install", "secrets")}

    grants = {"asked": parts(access.asked), "granted": parts(access.granted), "missing": parts(access.missing)}
    return {
        "id": access.entry.id,
        "content": access.content.hash,
        **grants,
        "package_lists": access.packages,
        "faults": access.faults,
    }


def _print(access: Access) -> None:
    say((access.entry.id, "bold"), " (built in: it always has what it asks for)" if access.entry.builtin else "")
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
    for fault in access.faults:
        say("  ", ("ignored", "red"), f"  {fault}")
    if access.changed_since_granted:
        say("  Its files have changed since it was allowed, which ended that grant.")
    if access.missing:
        say(f"  Grant what is missing with: {access.command('allow')}")
    elif not access.granted:
        say("  It asks for nothing, and has only its workspace. Add access with --host, --env or --install.")
