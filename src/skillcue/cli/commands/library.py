"""`list`, `load` and `search`, which show what is in the library."""

import argparse
import textwrap
from typing import Any

from skillcue.catalog import Catalog, Finding, SkillInfo, read_sub_skills
from skillcue.cli.context import catalog_of, router_of
from skillcue.cli.options import positive_int
from skillcue.cli.output import LEVELS, console, count, count_levels, note, print_findings, print_json, say
from skillcue.support.text import one_line, printable

_MAX_WARNINGS = 20


def list_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--all", action="store_true", help="show every warning and note, not just the first warnings")
    parser.add_argument("--language", metavar="TAG", help="list translated skills in this language, such as zh")


def list_command(args: argparse.Namespace) -> None:
    catalog = catalog_of(args, warn=False)
    findings = list(catalog.diagnostics)
    sub_skills: dict[str, list[SkillInfo]] = {}
    for skill in catalog:
        for version in (skill, *skill.variants):
            found, problems = read_sub_skills(version)
            sub_skills.setdefault(skill.id, found)
            findings += [*problems, *map(_sub_skill_note, found)]
    if args.json:
        print_json({"skills": [_as_json(skill, sub_skills[skill.id]) for skill in catalog], "diagnostics": findings})
    else:
        _print_skills(catalog, sub_skills)
        errors, warnings, notes = ([one for one in findings if one.severity == level] for level in LEVELS)
        shown = [*errors, *warnings, *notes] if args.all else [*errors, *warnings[:_MAX_WARNINGS]]
        say()
        print_findings(shown)
        more = " See them all with --all." if len(shown) < len(findings) else ""
        say((", ".join([count(len(catalog), "skill"), *count_levels(findings)]) + ".", "bold"), more)


def _sub_skill_note(skill: SkillInfo) -> Finding:
    message = f"it is a sub-skill of `{skill.parent}`: not in the index, and loaded as `{skill.id}`."
    return Finding(skill.path, 1, "note", "sub-skill", message)


def _as_json(skill: SkillInfo, sub_skills: list[SkillInfo]) -> dict[str, Any]:
    return {
        **{key: getattr(skill, key) for key in ("id", "name", "description", "kind")},
        "path": skill.path or None,
        **{key: getattr(skill, key) for key in ("depends", "pinned", "manual_only")},
        "variants": [{"language": other.language, "path": other.path} for other in skill.variants],
        "sub_skills": [{"id": one.id, "path": one.path} for one in sub_skills],
    }


def _print_skills(catalog: Catalog, sub_skills: dict[str, list[SkillInfo]]) -> None:
    from rich.cells import cell_len, set_cell_size

    width = min(max((cell_len(skill.id) for skill in catalog), default=0), 36)
    for skill in catalog:
        marks = {"function": skill.kind == "function", "pinned": skill.pinned, "manual": skill.manual_only}
        tags = [mark for mark, applies in marks.items() if applies]
        tags += [f"+{other.language or 'default'}" for other in skill.variants]
        if sub_skills[skill.id]:
            tags.append(count(len(sub_skills[skill.id]), "sub-skill"))
        head = skill.id + " " * (max(width - cell_len(skill.id), 0) + 2)
        tail = f"({', '.join(tags)}) " if tags else ""
        room = max(console().width - cell_len(head + tail), 20)
        text = one_line(skill.description)
        say((head, "bold"), (tail, "cyan"), text if cell_len(text) <= room else set_cell_size(text, room - 1) + "…")


def load_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="a skill, or a sub-skill as skill/name")
    parser.add_argument("arguments", nargs="*", metavar="ARGUMENTS", help="text for $ARGUMENTS in the body")
    parser.add_argument("--language", metavar="TAG", help="load a translated skill in this language, such as zh")


def load_command(args: argparse.Namespace) -> None:
    from skillcue.toolkit import load_with_dependencies

    load = load_with_dependencies(catalog_of(args, warn=False), args.id, " ".join(args.arguments))
    if args.json:
        print_json(load)
    else:
        print(printable(load.text), flush=True)
        note(f"\nLoaded {', '.join(load.loaded)}: about {count(load.tokens, 'token')}.")
    for warning in load.warnings:
        note(warning)


def search_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("query", metavar="QUERY", help="what to look for, in your own words")
    parser.add_argument("--within", required=True, metavar="ID", help="the skill whose files are searched")
    parser.add_argument("--top", type=positive_int, default=10, metavar="K", help="how many passages to show (10)")


def search_command(args: argparse.Namespace) -> None:
    from skillcue.routing import search_within

    catalog = catalog_of(args, warn=False)
    skill = catalog.translated(catalog.get(args.within), args.query)
    hits = search_within(router_of(catalog), skill, args.query, top=args.top)
    if args.json:
        print_json({"hits": hits})
        return
    for hit in hits:
        say((f"{hit.path}:{hit.line}", "bold"), "  ", (hit.heading, "cyan"))
        say(textwrap.indent(hit.text, "  "), "\n")
    if not hits:
        say(f"Nothing in {skill.id} matches. Try other words.")
