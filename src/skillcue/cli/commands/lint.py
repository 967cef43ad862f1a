import argparse
import dataclasses
from collections import Counter

from skillcue.catalog import Catalog, Finding
from skillcue.checks.lint import RULES, lint
from skillcue.checks.lint.library import skills_within
from skillcue.checks.lint.rules import FIXABLE, is_fixable
from skillcue.checks.lint.targets import libraries_of, places_of
from skillcue.cli.context import catalog_of, router_of, settings_of
from skillcue.cli.finding_formats import add_format_argument, format_of, print_report
from skillcue.cli.output import console, count, note, print_json, say, short_path, table
from skillcue.errors import UsageError

_LEVELS = ("error", "warning", "note")
_PROMISE, _NOT_SAFE = "Fix: skillcue lint --fix", "No repair was safe here, so mend it by hand."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("targets", nargs="*", metavar="SKILL|PATH", help="check only these skills, files or folders")
    parser.add_argument("--fix", action="store_true", help="make the safe repairs, and report what is left")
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
        _print_rules(as_json=format == "json")
        return 0
    settings = settings_of(args)
    ignored = (*settings.lint_ignore, *",".join(args.ignore).replace(",", " ").split())
    settings = dataclasses.replace(settings, skills=libraries_of(args.targets, settings), lint_ignore=ignored)
    catalog = catalog_of(args, settings, warn=False)
    within = places_of(args.targets, catalog)
    findings, fixed = _findings(args, catalog, within), []
    if args.fix:
        from skillcue.checks.lint.fix import fix

        if fixed := fix(findings, catalog):
            catalog = catalog.reread()
            findings = _findings(args, catalog, within)
        findings = [dataclasses.replace(f, message=f.message.replace(_PROMISE, _NOT_SAFE)) for f in findings]
    checked = len(skills_within(catalog, within))
    if not checked and not findings:
        raise UsageError("There is no skill of yours to check there. Name a folder that holds some, or: skillcue new")
    shown = [finding for finding in findings if finding.severity in _LEVELS[: _LEVELS.index(args.level) + 1]]
    for path in fixed:
        note(f"Repaired {short_path(path)}")
    print_report(shown, format, {code: rule.reason for code, rule in RULES.items()}, skills=checked, fixed=fixed)
    if format == "text":
        _print_summary(checked, findings, offer_fix=not args.fix)
    return int(any(args.strict or finding.severity == "error" for finding in shown))


def _findings(args: argparse.Namespace, catalog: Catalog, within: list[str] | None) -> list[Finding]:
    return lint(catalog, within, base=args.base, router=router_of(catalog) if args.semantic else None)


def _print_summary(checked: int, findings: list[Finding], *, offer_fix: bool) -> None:
    levels = Counter(finding.severity for finding in findings)
    totals = ", ".join(count(levels[level], level) for level in _LEVELS if levels[level]) or "nothing to report"
    fixable = sum(map(is_fixable, findings))
    hint = f" --fix can repair {fixable:,}." if fixable and offer_fix else ""
    say((f"{count(checked, 'skill')}: {totals}.", "bold"), hint)


def _print_rules(*, as_json: bool) -> None:
    if as_json:
        rules = [{"code": code, **dataclasses.asdict(rule), "fixable": code in FIXABLE} for code, rule in RULES.items()]
        print_json({"rules": rules})
    else:
        rows = [(code, rule.severity, "yes" * (code in FIXABLE), rule.reason) for code, rule in RULES.items()]
        console().print(table(("Code", "Level", "Fix", "Reason"), rows))
