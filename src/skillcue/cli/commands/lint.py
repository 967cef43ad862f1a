"""`lint`: checks skills, and fixes what is safe to fix."""

import argparse
import dataclasses
import os

from skillcue.catalog import FIX, Catalog, Finding
from skillcue.checks.lint import FIXABLE, RULES, library_folders, lint, plan_fixes, report_paths, skills_within
from skillcue.cli.context import catalog_of, router_of, settings_of
from skillcue.cli.finding_formats import add_format_argument, format_of, print_report
from skillcue.cli.options import add_repeatable
from skillcue.cli.output import LEVELS, count, count_levels, note, note_unused, print_json, print_table, say, short_path
from skillcue.errors import SkillcueError, UsageError
from skillcue.support.editing import Edit, apply_edits

_NOT_FIXED = "It was not fixed, so correct it by hand."


def lint_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("targets", nargs="*", metavar="SKILL|PATH", help="check only these skills, files or folders")
    parser.add_argument("--here", action="store_true", help="if none is named, check all that is in the working folder")
    parser.add_argument("--fix", action="store_true", help="make the safe fixes, in the project and in what is named")
    parser.add_argument("--level", choices=LEVELS, default="note", help="show only this level and above")
    parser.add_argument("--strict", action="store_true", help="fail on any finding that is shown, not just on errors")
    add_repeatable(parser, "--ignore", "CODE", "switch a rule off")
    parser.add_argument("--base", metavar="REVISION", help="compare descriptions with this git revision (HEAD)")
    parser.add_argument("--semantic", action="store_true", help="judge overlap by embeddings too, with the encoder")
    parser.add_argument("--rules", action="store_true", help="list the rules with their reasons, and stop")
    add_format_argument(parser)


def lint_command(args: argparse.Namespace) -> int:
    format = format_of(args)
    if args.rules:
        if args.targets:
            raise UsageError("--rules lists every rule, and takes no skill or path.")
        note_unused(args, ("here", "fix", "level", "strict", "ignore", "base", "semantic"), "with --rules")
        _print_rules(as_json=format == "json")
        return 0
    settings = settings_of(args)
    ignored = (*settings.lint_ignore, *",".join(args.ignore).replace(",", " ").split())
    targets = ["."] if args.here and not args.targets and not args.skills else args.targets
    settings = dataclasses.replace(settings, skills=library_folders(targets, settings), lint_ignore=ignored)
    catalog = catalog_of(args, settings, warn=False)
    within = report_paths(targets, catalog)
    findings = _run_lint(args, catalog, within)
    named = [*map(os.path.expanduser, args.skills), *(within if within and args.targets else ())]
    edits, skipped = plan_fixes(findings, settings, named)
    fixed: list[str] = []
    if args.fix:
        fixed = _apply_fixes(edits, skipped)
        if fixed:
            catalog = catalog.reread()
            findings = _run_lint(args, catalog, within)
        findings = [dataclasses.replace(f, message=f.message.replace(FIX, _NOT_FIXED)) for f in findings]
    checked = len(skills_within(catalog, within))
    if not checked and not findings:
        raise UsageError("There is no skill of yours to check there. Name a folder that has some, or: skillcue new")
    shown = [finding for finding in findings if finding.severity in LEVELS[: LEVELS.index(args.level) + 1]]
    for path in fixed:
        note(f"Fixed {short_path(path)}")
    print_report(shown, format, {code: rule.reason for code, rule in RULES.items()}, skills=checked, fixed=fixed)
    if format == "text":
        totals = ", ".join(count_levels(findings)) or "nothing to report"
        hint = f" --fix would change {count(len(edits), 'file')}." if edits and not args.fix else ""
        say((f"{count(checked, 'skill')}: {totals}.", "bold"), hint)
    return int(any(args.strict or finding.severity == "error" for finding in shown))


def _run_lint(args: argparse.Namespace, catalog: Catalog, within: list[str] | None) -> list[Finding]:
    return lint(catalog, within, base=args.base, router=router_of(catalog) if args.semantic else None)


def _apply_fixes(edits: list[Edit], skipped: list[str]) -> list[str]:
    """The paths of the files that were fixed. One that cannot be written does not stop the others."""
    fixed = []
    for reason in skipped:
        note(f"Not fixed: {reason}")
    for edit in edits:
        try:
            fixed += [made.path for made in apply_edits([edit])]
        except SkillcueError as error:
            note(f"Not fixed: {error}")
    return fixed


def _print_rules(*, as_json: bool) -> None:
    if as_json:
        rules = [{"code": code, **dataclasses.asdict(rule), "fixable": code in FIXABLE} for code, rule in RULES.items()]
        print_json({"rules": rules})
    else:
        rows = [(code, rule.severity, "yes" if code in FIXABLE else "", rule.reason) for code, rule in RULES.items()]
        print_table(("Code", "Level", "Fix", "Reason"), rows)
