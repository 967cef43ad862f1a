import argparse
from typing import Any

from skillcue.catalog import Catalog, Finding, SkillInfo, read_sub_skills
from skillcue.cli.context import catalog_of
from skillcue.cli.output import console, count, print_findings, print_json, say
from skillcue.support.text import one_line

_MOST_WARNINGS = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--all", action="store_true", help="show every warning and note, not just the first warnings")
    parser.add_argument("--language", metavar="TAG", help="list translated skills in this language, such as zh")


def run(args: argparse.Namespace) -> int:
    catalog = catalog_of(args, warn=False)
    findings = list(catalog.diagnostics)
    inner: dict[str, list[SkillInfo]] = {}
    for entry in catalog:
        for version in (entry, *entry.variants):
            skills, problems = read_sub_skills(version)
            inner.setdefault(entry.id, skills)
            findings += problems
            findings += [_sub_skill_note(skill) for skill in skills]
    if args.json:
        print_json({"skills": [_as_json(entry, inner[entry.id]) for entry in catalog], "diagnostics": findings})
    else:
        _print_skills(catalog, inner)
        _print_diagnostics(len(catalog), findings, everything=args.all)
    return 0


def _sub_skill_note(skill: SkillInfo) -> Finding:
    message = f"it is a sub-skill of `{skill.parent}`: not in the index, and loaded as `{skill.id}`."
    return Finding(skill.path, 1, "note", "sub-skill", message)


def _as_json(entry: SkillInfo, inner: list[SkillInfo]) -> dict[str, Any]:
    return {
        **{key: getattr(entry, key) for key in ("id", "name", "description", "kind")},
        "path": entry.path or None,
        **{key: getattr(entry, key) for key in ("depends", "pinned", "manual_only")},
        "variants": [{"language": other.language, "path": other.path} for other in entry.variants],
        "sub_skills": [{"id": skill.id, "path": skill.path} for skill in inner],
    }


def _print_skills(catalog: Catalog, inner: dict[str, list[SkillInfo]]) -> None:
    from rich.cells import cell_len, set_cell_size

    width = min(max((cell_len(skill.id) for skill in catalog), default=0), 36)
    for skill in catalog:
        marks = {"function": skill.kind == "function", "pinned": skill.pinned, "manual": skill.manual_only}
        tags = [mark for mark, applies in marks.items() if applies]
        tags += [f"+{other.language or 'default'}" for other in skill.variants]
        tags += [count(len(inner[skill.id]), "sub-skill")] if inner[skill.id] else []
        head = skill.id + " " * (max(width - cell_len(skill.id), 0) + 2)
        tail = f"({', '.join(tags)}) " if tags else ""
        room, text = max(console().width - cell_len(head + tail), 20), one_line(skill.description)
        say((head, "bold"), (tail, "cyan"), text if cell_len(text) <= room else set_cell_size(text, room - 1) + "…")


def _print_diagnostics(skills: int, findings: list[Finding], *, everything: bool) -> None:
    errors, warnings, notes = ([f for f in findings if f.severity == level] for level in ("error", "warning", "note"))
    shown = [*errors, *warnings, *notes] if everything else [*errors, *warnings[:_MOST_WARNINGS]]
    say()
    print_findings(shown)
    totals = [
        count(len(group), noun) for group, noun in ((errors, "error"), (warnings, "warning"), (notes, "note")) if group
    ]
    more = " See them all with --all." if len(shown) < len(findings) else ""
    say((", ".join([count(skills, "skill"), *totals]) + ".", "bold"), more)
