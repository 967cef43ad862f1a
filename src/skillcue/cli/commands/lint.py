import argparse
import dataclasses
import os
from collections import Counter

from skillcue.catalog import FIX, Catalog, Finding
from skillcue.checks.lint import FIXABLE, RULES, libraries_of, lint, places_of, plan_fixes, skills_within
from skillcue.cli.context import catalog_of, router_of, settings_of
from skillcue.cli.finding_formats import add_format_argument, format_of, print_report
from skillcue.cli.output import console, count, note, note_unused, print_json, say, short_path, table
from skillcue.errors import SkillcueError, UsageError
from skillcue.support.editing import Edit, apply_edits

_LEVELS = ("error", "warning", "note")
_NOT_REPAIRED = "It was not repaired, so correct it by hand."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("targets", nargs="*", metavar="SKILL|PATH", help="check only these skills, files or folders")
    parser.add_argument("--here", action="store_true", help="if none is named, check all that is in the working folder")
    parser.add_argument("--fix", action="store_true", help="make the safe repairs, in the project and in what is named")
    parser.add_argument("--level", choices=_LEVELS, default="note", help="show only this level and above")
    parser.add_argument("--strict", action="store_true", help="fail on any finding that is shown, not just on errors")
    parser.add_argument("--ignore", action="append", default=[], metavar="CODE", help="switch a rule off (repeatable)")
    parser.add_argument(
        "--base", metavar="REVISION", help="compare descriptions with this git revision (default: HEAD)"
    )
    parser.add_argument("--semantic", action="store_true", help="judge overlap by meaning too, with the encoder")
    parser.add_argument("--rules", action="store_true", help="list the rules with their reasons, and stop")
    add_format_argument(parser)


def run(args: argparse.Namespace) -> int:
    format = format_of(args)
    if args.rules:
        if args.targets:
            raise UsageError("--rules lists every rule, and takes no skill or path.")
        note_unused(args, ("here", "fix", "level", "strict", "ignore", "base", "semantic"), "with --rules")
        _print_rules(as_json=format == "json")
        return 0
    settings = settings_of(args)
    ignored = (*settings.lint_ignore, *",".join(args.ignore).replace(",", " ").split())
    targets = args.targets or (["."] if args.here and not args.skills else [])
    settings = dataclasses.replace(settings, skills=libraries_of(targets, settings), lint_ignore=ignored)
    catalog = catalog_of(args, settings, warn=False)
    within = places_of(targets, catalog)
    findings = _findings(args, catalog, within)
    named = [*map(os.path.expanduser, args.skills), *(within if within and args.targets else ())]
    edits, refusals = plan_fixes(findings, settings, named)
    fixed: list[str] = []
    if args.fix:
        fixed = _applied(edits, refusals)
        if fixed:
            catalog = catalog.reread()
            findings = _findings(args, catalog, within)
        findings = [dataclasses.replace(f, message=f.message.replace(FIX, _NOT_REPAIRED)) for f in findings]
    checked = len(skills_within(catalog, within))
    if not checked and not findings:
        raise UsageError("There is no skill of yours to check there. Name a folder that holds some, or: skillcue new")
    shown = [finding for finding in findings if finding.severity in _LEVELS[: _LEVELS.index(args.level) + 1]]
    for path in fixed:
        note(f"Repaired {short_path(path)}")
    print_report(shown, format, {code: rule.reason for code, rule in RULES.items()}, skills=checked, fixed=fixed)
    if format == "text":
        _print_summary(checked, findings, fixable=0 if args.fix else len(edits))
    return int(any(args.strict or finding.severity == "error" for finding in shown))


def _findings(args: argparse.Namespace, catalog: Catalog, within: list[str] | None) -> list[Finding]:
    return lint(catalog, within, base=args.base, router=router_of(catalog) if args.semantic else None)


def _applied(edits: list[Edit], refusals: list[str]) -> list[str]:
    """The paths of the files that were repaired. One that cannot be written does not stop the others."""
    fixed = []
    for refusal in refusals:
        note(f"Not repaired: {refusal}")
    for edit in edits:
        try:
            fixed += [made.path for made in apply_edits([edit])]
        except SkillcueError as error:
            note(f"Not repaired: {error}")
    return fixed


def _print_summary(checked: int, findings: list[Finding], *, fixable: int) -> None:
    levels = Counter(finding.severity for finding in findings)
    totals = ", ".join(count(levels[level], level) for level in _LEVELS if levels[level]) or "nothing to report"
    hint = f" --fix can repair {count(fixable, 'file')}." if fixable else ""
    say((f"{count(checked, 'skill')}: {totals}.", "bold"), hint)


def _print_rules(*, as_json: bool) -> None:
    if as_json:
        rules = [{"code": code, **dataclasses.asdict(rule), "fixable": code in FIXABLE} for code, rule in RULES.items()]
        print_json({"rules": rules})
    else:
        rows = [(code, rule.severity, "yes" * (code in FIXABLE), rule.reason) for code, rule in RULES.items()]
        console().print(table(("Code", "Level", "Fix", "Reason"), rows))
