"""`scan`: screens skills for harmful code and instructions."""

import argparse
import os
from collections import Counter
from pathlib import Path
from typing import Any

from skillcue.catalog import Catalog
from skillcue.checks.scan import SCAN_RULES, SEVERITIES, ScanReport, ScanTarget, find_scan_targets, scan_targets
from skillcue.cli.context import settings_of
from skillcue.cli.finding_formats import add_format_argument, format_of, print_report
from skillcue.cli.output import count, note_unused, print_findings, progress, say
from skillcue.errors import UsageError

_MAX_DESCRIBED = 10  # A scan of more skills shows low findings and capabilities only with --all.


def scan_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", metavar="SKILL", help="an id or a folder (default: the whole library)")
    parser.add_argument("--all", action="store_true", help="show low findings and capabilities in a large library too")
    add_format_argument(parser)


def scan_command(args: argparse.Namespace) -> int:
    format = format_of(args)
    targets = _find_targets(args)
    reports = []
    for report in scan_targets(targets):
        reports.append(report)
        progress("Scanning", len(reports), len(targets))
    scanned = list(zip(targets, reports, strict=True))
    if format == "text":
        _print_reports(scanned, everything=args.all or len(targets) <= _MAX_DESCRIBED)
    else:
        findings = list(dict.fromkeys(finding for report in reports for finding in report.findings))
        reasons = {code: rule.reason for code, rule in SCAN_RULES.items()}
        print_report(findings, format, reasons, skills=[_as_json(*pair) for pair in scanned])
    return 1 if any(report.blocking for report in reports) else 0


def _find_targets(args: argparse.Namespace) -> list[ScanTarget]:
    """A folder with no skill in it is scanned as it stands. Naming no folder and finding no skill is an error."""
    settings = settings_of(args)
    targets: list[ScanTarget] = []
    for name in filter(os.path.exists, args.names):
        folder = Path(name).absolute() if os.path.isdir(name) else Path(name).absolute().parent
        targets += find_scan_targets(Catalog(folder, settings=settings)) or [ScanTarget(folder.name, folder)]
    ids = [name for name in args.names if not os.path.exists(name)]
    if ids or not args.names:
        catalog = Catalog(settings=settings)  # Not `catalog_of`, which would import the modules in `tools`.
        everything = find_scan_targets(catalog)
        for id in ids:
            if named := [target for target in everything if target.name == id]:
                targets += named
            elif (skill := catalog.get(id)).folder:
                targets.append(ScanTarget(id, skill.folder, skill))
        if not ids:
            targets += everything
    else:
        note_unused(args, ("skills",), "when only folders are named")
    if not targets:
        raise UsageError("There is no skill folder to scan. Name one: skillcue scan FOLDER")
    return targets


def _as_json(target: ScanTarget, report: ScanReport) -> dict[str, Any]:
    return {
        "id": target.name,
        "path": report.folder,
        "severity": report.findings[0].severity if report.findings else None,
        **{key: getattr(report, key) for key in ("capabilities", "declared", "undeclared")},
    }


def _print_reports(scanned: list[tuple[ScanTarget, ScanReport]], *, everything: bool) -> None:
    # The worst skills come last, where a terminal leaves them in view.
    for target, report in sorted(scanned, key=lambda pair: bool(pair[1].blocking)):
        shown = [finding for finding in report.findings if everything or finding.severity != "low"]
        if shown or (everything and report.capabilities):
            say((target.name, "bold"))
            if everything:
                _print_capabilities(report)
            print_findings(shown)
            say()
    totals = Counter(finding.severity for _, report in scanned for finding in report.findings)
    found = ", ".join(f"{totals[severity]:,} {severity}" for severity in SEVERITIES if totals[severity])
    blocked = sum(bool(report.blocking) for _, report in scanned)
    summary = f"{count(len(scanned), 'skill')} scanned, {blocked:,} rated high or critical."
    more = "" if everything else " See low findings and capabilities with --all."
    say((f"{summary} Findings: {found or 'none'}.", "bold"), more)


def _print_capabilities(report: ScanReport) -> None:
    for kind in ("hosts", "variables", "programs"):
        undeclared = getattr(report.undeclared, kind)
        declared = [name for name in getattr(report.capabilities, kind) if name not in undeclared]
        for label, names in (("declared", declared), ("not declared", undeclared)):
            if names:
                say((f"  {kind}, {label}: ", "dim"), ", ".join(names))
