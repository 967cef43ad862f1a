"""The pool's commands. All but `add` make a plan, show its review, ask, and apply it."""

import argparse
import dataclasses
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import msgspec

from skillcue.catalog import Catalog, read_enabled
from skillcue.cli.context import router_of, settings_of
from skillcue.cli.options import add_repeatable
from skillcue.cli.output import (
    confirm,
    count,
    note,
    note_unused,
    print_diff,
    print_findings,
    print_json,
    print_table,
    say,
)
from skillcue.errors import SkillcueError, UsageError
from skillcue.settings import Settings
from skillcue.support.text import one_line, shorten

if TYPE_CHECKING:
    from skillcue.checks.scan import Capabilities
    from skillcue.pool import IncomingSkill, MovedRequest, Plan, Review

_MAX_ADDED_SHOWN = 30
_MAX_WARNINGS = 3
_MAX_LINES = 8
_MAX_DIFF_LINES = 40


def add_arguments(parser: argparse.ArgumentParser) -> None:
    source_help = "a folder, an archive (a path or a URL), a git URL, or owner/repo[/folder][@ref] on GitHub"
    parser.add_argument("source", metavar="SOURCE", help=source_help)
    parser.add_argument("--ref", default="", help="the branch, tag or commit to take (default: the default branch)")


def add_command(args: argparse.Namespace) -> int:
    from skillcue.pool import add, parse_source, read_lock

    settings = settings_of(args)
    source = parse_source(args.source, args.ref)
    if source.remote:
        note(f"Fetching {source}")
    added = add(settings, source)
    errors = sum(finding.severity == "error" for finding in added.findings)
    status = int(bool(errors) or not added.pins)
    if args.json:
        print_json({"skills": msgspec.to_builtins(added.pins), "findings": added.findings})
        return status
    if added.pins:
        rows = [(pin.name, pin.short_hash, pin.origin[2]) for pin in added.pins[:_MAX_ADDED_SHOWN]]
        print_table(("Skill", "Content", "Folder"), rows)
    if len(added.pins) > _MAX_ADDED_SHOWN:
        say(f"and {len(added.pins) - _MAX_ADDED_SHOWN:,} more. See them all with: skillcue enable")
    print_findings(added.findings[: errors + _MAX_WARNINGS])
    if hidden := len(added.findings[errors + _MAX_WARNINGS :]):
        say(f"and {count(hidden, 'more warning')}. See them all with --json.")
    say((f"{count(len(added.pins), 'skill')} in the pool from {source}.", "bold"))
    locked = {pin.origin: pin.content for pin in read_lock(settings).values() if pin.enabled}
    if behind := [pin.name for pin in added.pins if locked.get(pin.origin, pin.content) != pin.content]:
        say(f"This project has another version of {', '.join(behind)}. Next: skillcue update")
    elif added.pins:
        say(f"Nothing is on yet. Next: skillcue enable {added.pins[0].name if len(added.pins) == 1 else 'NAME'}")
    return status


def enable_arguments(parser: argparse.ArgumentParser) -> None:
    names_help = "a name, a pattern such as 'pdf-*', or NAME@HASH where names repeat; with none, the pool is listed"
    parser.add_argument("names", nargs="*", metavar="NAME", help=names_help)
    parser.add_argument("--from", dest="source", metavar="SOURCE", help="take only skills that were added from here")
    _add_review_arguments(parser)


def enable_command(args: argparse.Namespace) -> int:
    from skillcue.pool import parse_source, plan_enable

    settings = settings_of(args)
    source = parse_source(args.source) if args.source else None
    if not args.names and not source:
        note_unused(args, ("yes", "accept", "dry_run", "full"), "without a name to enable")
        _list_pool(settings, as_json=args.json)
        return 0
    return _review_and_apply(args, settings, plan_enable(settings, args.names or ["*"], source))


def _list_pool(settings: Settings, *, as_json: bool) -> None:
    from skillcue.pool import available_pins

    on = {(name, skill.content_hash) for name, skill in read_enabled(settings).items() if skill.enabled}
    pins = [(pin, (pin.name, pin.content) in on) for pin in available_pins(settings)]
    if as_json:
        print_json({"skills": [msgspec.to_builtins(pin) | {"enabled": enabled} for pin, enabled in pins]})
    else:
        rows = [(pin.name, "enabled" if enabled else "", pin.short_hash, pin.source) for pin, enabled in pins]
        print_table(("Skill", "Here", "Content", "Source"), rows)


def disable_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="+", metavar="NAME", help="a name or a pattern; the lock file keeps its pin")


def disable_command(args: argparse.Namespace) -> int:
    from skillcue.pool import plan_disable

    settings = settings_of(args)
    return _review_and_apply(args, settings, plan_disable(settings, args.names))


def remove_arguments(parser: argparse.ArgumentParser) -> None:
    purge_help = "take it out of the pool too, and delete the copies that no project uses and no one has edited"
    parser.add_argument("names", nargs="+", metavar="NAME", help="a name or a pattern")
    parser.add_argument("--purge", action="store_true", help=purge_help)


def remove_command(args: argparse.Namespace) -> int:
    from skillcue.pool import plan_remove

    settings = settings_of(args)
    return _review_and_apply(args, settings, plan_remove(settings, args.names, purge=args.purge))


def update_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", metavar="NAME", help="a name or a pattern (default: every enabled skill)")
    parser.add_argument("--ref", help="follow this branch, tag or commit from now on")
    _add_review_arguments(parser)


def update_command(args: argparse.Namespace) -> int:
    from skillcue.pool import plan_update

    settings = settings_of(args)
    return _review_and_apply(args, settings, plan_update(settings, args.names, args.ref))


def sync_arguments(parser: argparse.ArgumentParser) -> None:
    link_help = "from now on, keep links to the enabled skills for `claude-code`, `codex`, or in a folder"
    restore_help = "go back to the pinned version of a skill that was edited in the pool; the edits stay on disk"
    add_repeatable(parser, "--link", "AGENT|DIR", link_help)
    add_repeatable(parser, "--unlink", "AGENT|DIR", "remove those links again")
    parser.add_argument("--restore", action="store_true", help=restore_help)
    _add_review_arguments(parser)


def sync_command(args: argparse.Namespace) -> int:
    from skillcue.pool import plan_sync

    settings = settings_of(args)
    plan = plan_sync(settings, restore=args.restore, link=args.link, unlink=args.unlink)
    return _review_and_apply(args, settings, plan)


def _add_review_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-y", "--yes", action="store_true", help="go ahead after the review without asking")
    add_repeatable(parser, "--accept", "HASH", "accept the high and critical findings of the content with this hash")
    parser.add_argument("--dry-run", action="store_true", help="show the review and change nothing")
    parser.add_argument("--full", action="store_true", help="show every finding, request and changed line")


def _review_and_apply(args: argparse.Namespace, settings: Settings, plan: "Plan") -> int:
    """Review a plan and apply it. A plan that brings in nothing new needs no consent."""
    from skillcue.pool import apply, review_plan

    # `disable` and `remove` have none of the review's options.
    review = review_plan(Catalog(settings=settings), plan, router_of, getattr(args, "accept", ()))
    if not args.json:
        _print_review(review, None if getattr(args, "full", False) else _MAX_LINES)
    blocked = any(incoming.blocked for incoming in review.incoming)
    outcome: dict[str, Any] = {"applied": False}
    status = int(blocked)
    try:
        if not getattr(args, "dry_run", False):
            if plan.incoming and not blocked and not args.yes and not confirm("Go ahead?"):
                raise UsageError("Nothing was changed. To go ahead without being asked, pass --yes.")
            outcome = {"applied": True, "link_problems": apply(settings, review)}
    except SkillcueError as error:
        if not args.json:
            raise
        note(f"skillcue: {error}")
        outcome["error"] = str(error)
        status = error.exit_status
    if args.json:
        print_json({**_review_as_json(review), **outcome})
    else:
        _print_outcome(plan, applied=outcome["applied"])
    for line in outcome.get("link_problems", ()):
        note(line)
    if outcome["applied"] and any(incoming.grants_asked for incoming in review.incoming):
        note("Enabling grants nothing. To give a skill what it asks for: skillcue allow NAME")
    if plan.incoming and settings.skills:
        note("The pool's skills are not read while `skills` or --skills names the folders.")
    return status


def _review_as_json(review: "Review") -> dict[str, Any]:
    keys = ("blocked", "grants_asked", "index_tokens", "takes", "warnings", "changes", "new_capabilities")
    skills = []
    for incoming in review.incoming:
        scan = {"findings": incoming.report.findings, "capabilities": incoming.report.capabilities}
        skills.append(msgspec.to_builtins(incoming.pin) | scan | {key: getattr(incoming, key) for key in keys})
    disabled = [pin.name for pin in review.plan.disabling]
    return {"skills": skills, "disabled": disabled, "removed": review.plan.removing, "warnings": review.warnings}


def _print_review(review: "Review", limit: int | None) -> None:
    for incoming in review.incoming:
        _print_incoming(incoming, limit)
        say()
    if len(review.incoming) > 1:
        tokens = sum(incoming.index_tokens for incoming in review.incoming)
        say(f"Together: {count(len(review.incoming), 'skill')}, about {tokens:,} tokens of index.")
    for warning in review.warnings:
        say(("Warning: ", "yellow"), warning)


def _print_incoming(incoming: "IncomingSkill", limit: int | None) -> None:
    """`limit` is the most lines to show under one label."""
    pin = incoming.pin
    report = incoming.report
    version = str(pin.source)
    if pin.commit:
        version += f", commit {pin.commit[:10]}"
    if not pin.builtin:
        version += f", content {pin.short_hash}"
    say((pin.name, "bold"), (f"  {version}", "dim"))
    rows = {
        "Says": [shorten(one_line(incoming.skill.trigger), 1000 if limit is None else 50)],
        "Files": [os.path.dirname(incoming.skill.path)],
        "Index": [f"about {incoming.index_tokens:,} tokens"],
        "Asks for": incoming.grants_asked or ["nothing"],
        "Can use": _describe_capabilities(report.capabilities),
        "New use": _describe_capabilities(incoming.new_capabilities),
        "Takes": list(map(_describe_move, incoming.takes)) or ["no request that another skill is known to serve"],
        "Warning": incoming.warnings,
        "Scan": [_describe_scan(incoming)],
    }
    for label, lines in rows.items():
        for number, line in enumerate(lines[:limit]):
            say((f"  {'' if number else label:<10}", "cyan"), line)
        _print_hidden(lines, limit)
    finding_limit = limit and max(limit, len(report.blocking))
    parent = os.path.dirname(report.folder)
    for finding in report.findings[:finding_limit]:
        print_findings([dataclasses.replace(finding, path=f"    {os.path.relpath(finding.path, parent)}")])
    _print_hidden(report.findings, finding_limit)
    if incoming.changes is not None:
        files = count(len(incoming.changes), "file")
        say((f"  {'Changes':<10}", "cyan"), f"{files}. Grants to the earlier version do not carry over.")
        diff_limit = limit and _MAX_DIFF_LINES
        for change in incoming.changes:
            say((f"    {change.change} {change.path}", "bold"))
            print_diff(change.diff.splitlines()[:diff_limit], indent="    ")
            _print_hidden(change.diff.splitlines(), diff_limit)


def _print_hidden(items: Sequence[object], limit: int | None) -> None:
    if limit and len(items) > limit:
        say((f"    and {len(items) - limit:,} more; see them with --full", "dim"))


def _describe_capabilities(capabilities: "Capabilities") -> list[str]:
    return [f"{kind}: {', '.join(names)}" for kind, names in dataclasses.asdict(capabilities).items() if names]


def _describe_move(move: "MovedRequest") -> str:
    line = f'"{shorten(one_line(move.request), 24)}" from {move.victim}'
    if move.probe:
        return f"{line} (a probe from its text)"
    return f"{line} (as a case intends)" if move.intended else line


def _describe_scan(incoming: "IncomingSkill") -> str:
    if not incoming.report.findings:
        return "no findings"
    findings = count(len(incoming.report.findings), "finding")
    if incoming.blocked:
        return f"{findings}, blocked"
    return f"{findings}, accepted" if incoming.report.blocking else f"{findings}, none high or critical"


def _print_outcome(plan: "Plan", *, applied: bool) -> None:
    groups = {
        "enabled": [pin.name for pin in plan.incoming],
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
