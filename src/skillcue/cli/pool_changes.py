"""Shows the review of a change to a project's pool skills, asks, and applies it. The pool's commands share this."""

import argparse
import dataclasses
import functools
import os
from typing import Any

import msgspec

from skillcue.catalog import Catalog
from skillcue.checks.scan import Capabilities
from skillcue.cli.context import router_of
from skillcue.cli.output import confirm, count, note, print_findings, print_json, say
from skillcue.errors import SkillcueError, UsageError
from skillcue.pool import FileChange, IncomingSkill, MovedRequest, Plan, Review, apply, review_plan
from skillcue.settings import Settings
from skillcue.support.text import one_line, shorten

_MOST_LINES = 8
_MOST_DIFF_LINES = 40
_DIFF_STYLES = {"+": "green", "-": "red", "@": "dim"}


def add_review_arguments(parser: argparse.ArgumentParser) -> None:
    accept_help = "accept the high and critical findings of the content with this hash (repeatable)"
    parser.add_argument("-y", "--yes", action="store_true", help="go ahead after the review without asking")
    parser.add_argument("--accept", action="append", default=[], metavar="HASH", help=accept_help)
    parser.add_argument("--dry-run", action="store_true", help="show the review and change nothing")
    parser.add_argument("--full", action="store_true", help="show every finding, request and changed line")


def carry_out(args: argparse.Namespace, settings: Settings, plan: Plan) -> int:
    """Review a plan and apply it. A plan that brings in nothing new needs no consent."""
    catalog = Catalog(settings=settings)
    reviewed = review_plan(catalog, plan, router_of, getattr(args, "accept", ()))
    if not args.json:
        _print_review(reviewed, most=None if getattr(args, "full", False) else _MOST_LINES)
    blocked, dry = any(newcomer.blocked for newcomer in reviewed.newcomers), getattr(args, "dry_run", False)
    outcome: dict[str, Any] = {"applied": False}
    status = int(blocked)
    try:
        if not dry:
            if plan.arriving and not blocked and not args.yes and not confirm("Go ahead?"):
                raise UsageError("Nothing was changed. To go ahead without being asked, pass --yes.")
            outcome = {"applied": True, "link_problems": apply(settings, reviewed)}
    except SkillcueError as error:
        if not args.json:
            raise
        note(f"skillcue: {error}")
        outcome["error"], status = str(error), error.exit_status
    if args.json:
        print_json({**_as_json(reviewed), **outcome})
    else:
        _print_outcome(plan, applied=outcome["applied"])
    for line in outcome.get("link_problems", ()):
        note(line)
    if outcome["applied"] and any(newcomer.grants_asked for newcomer in reviewed.newcomers):
        note("Enabling grants nothing. To give a skill what it asks for: skillcue allow NAME")
    if plan.arriving and settings.skills:
        note("The pool's skills are not read while `skills` or --skills names the folders.")
    return status


def _as_json(reviewed: Review) -> dict[str, Any]:
    plan = reviewed.plan
    skills = [
        {
            **msgspec.to_builtins(newcomer.pin),
            "findings": newcomer.report.findings,
            "capabilities": newcomer.report.capabilities,
            **{key: getattr(newcomer, key) for key in ("blocked", "grants_asked", "index_tokens", "takes", "warnings")},
            **{key: getattr(newcomer, key) for key in ("changes", "new_capabilities")},
        }
        for newcomer in reviewed.newcomers
    ]
    disabled = [pin.name for pin in plan.disabling]
    return {"skills": skills, "disabled": disabled, "removed": plan.removing, "warnings": reviewed.warnings}


def _print_review(reviewed: Review, most: int | None) -> None:
    for newcomer in reviewed.newcomers:
        _print_newcomer(newcomer, most)
        say()
    if len(reviewed.newcomers) > 1:
        tokens = sum(newcomer.index_tokens for newcomer in reviewed.newcomers)
        say(f"Together: {count(len(reviewed.newcomers), 'skill')}, about {tokens:,} tokens of index.")
    for warning in reviewed.warnings:
        say(("Warning: ", "yellow"), warning)


def _print_newcomer(newcomer: IncomingSkill, most: int | None) -> None:
    pin, report = newcomer.pin, newcomer.report
    version = [
        str(pin.source),
        f"commit {pin.commit[:10]}" * bool(pin.commit),
        f"content {pin.short_hash}" * (not pin.builtin),
    ]
    say((pin.name, "bold"), ("  " + ", ".join(filter(None, version)), "dim"))
    row = functools.partial(_row, most=most)
    row("Says", [shorten(one_line(newcomer.entry.trigger), 1000 if most is None else 50)])
    row("Files", [os.path.dirname(newcomer.entry.path)])
    row("Index", [f"about {newcomer.index_tokens:,} tokens"])
    row("Asks for", newcomer.grants_asked or ["nothing"])
    row("Can use", _described(report.capabilities))
    row("New use", _described(newcomer.new_capabilities))
    takes = [_described_take(take) for take in newcomer.takes]
    row("Takes", takes or ["no request that another skill is known to serve"])
    row("Warning", newcomer.warnings)
    verdict = "blocked" if newcomer.blocked else "accepted" if report.blocking else "none high or critical"
    row("Scan", [f"{count(len(report.findings), 'finding')}, {verdict}" if report.findings else "no findings"])
    shown = report.findings[: most and max(most, len(report.blocking))]
    copy = os.path.dirname(report.folder)
    print_findings(dataclasses.replace(finding, path=f"    {os.path.relpath(finding.path, copy)}") for finding in shown)
    _more(len(report.findings) - len(shown))
    if newcomer.changes is not None:
        row("Changes", [f"{count(len(newcomer.changes), 'file')}. Grants to the earlier version do not carry over."])
        _print_changes(newcomer.changes, most and _MOST_DIFF_LINES)


def _row(label: str, lines: list[str], most: int | None) -> None:
    for number, line in enumerate(lines[:most]):
        say((f"  {'' if number else label:<10}", "cyan"), line)
    _more(len(lines) - len(lines[:most]))


def _more(hidden: int) -> None:
    if hidden:
        say((f"    and {hidden:,} more; see them with --full", "dim"))


def _described_take(take: MovedRequest) -> str:
    remark = " (a probe from its text)" if take.probe else " (as a case intends)" * take.intended
    return f'"{shorten(one_line(take.request), 24)}" from {take.victim}{remark}'


def _described(capabilities: Capabilities) -> list[str]:
    return [f"{kind}: {', '.join(names)}" for kind, names in dataclasses.asdict(capabilities).items() if names]


def _print_changes(changes: list[FileChange], most: int | None) -> None:
    for change in changes:
        say((f"    {change.change} {change.path}", "bold"))
        lines = change.diff.splitlines()
        for line in lines[:most]:
            say((f"    {line}", _DIFF_STYLES.get(line[:1], "")))
        _more(len(lines) - len(lines[:most]))


def _print_outcome(plan: Plan, *, applied: bool) -> None:
    groups = {
        "enabled": [pin.name for pin in plan.arriving],
        "disabled": [pin.name for pin in plan.disabling],
        "removed": plan.removing,
        "out of the pool": plan.purging,
        "linked for": plan.link,
        "unlinked for": plan.unlink,
        "as pinned": [pin.name for pin in plan.repinning],
    }
    for state, names in groups.items():
        if names:
            say((f"{'Now' if applied else 'Would be'} {state}: ", "bold"), ", ".join(names))
    if not any(groups.values()):
        say("Nothing to change.")
