import argparse
from collections.abc import Sequence

from skillcue.catalog import Catalog, read_cases
from skillcue.cli.context import catalog_of, router_of
from skillcue.cli.eval_options import print_result
from skillcue.cli.output import confirm, console, count, note, note_unused, print_json, say, short_path, table
from skillcue.cli.stored_traces import TRACE_HELP, find_trace
from skillcue.errors import UsageError
from skillcue.evals import (
    Feedback,
    Proposal,
    checked_feedback,
    diff_routing,
    feedback_from_trace,
    is_editable,
    plan_edits,
    propose,
)
from skillcue.support.editing import Edit, apply_edits
from skillcue.support.text import one_line, shorten

_PATCH_STYLES = {"+": "green", "-": "red", "@": "dim"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("request", nargs="?", default="", metavar="REQUEST", help="the user's words")
    add("--trace", help=f"learn from {TRACE_HELP}")
    add("--expect", action="append", default=[], metavar="ID", help="this skill should have loaded (repeatable)")
    add("--forbid", action="append", default=[], metavar="ID", help="this skill should not have loaded (repeatable)")
    add("--none", action="store_true", help="no skill should have loaded")
    add("--gotcha", default="", metavar="TEXT", help="add this line under a skill's Gotchas")
    add("--skill", default="", metavar="ID", help="the skill that the gotcha is for; by default, the one in the trace")
    add("--reword", action="store_true", help="also edit the description as proposed, if that breaks no case")
    add("--yes", action="store_true", help="make the edits without asking")
    add("--unused", action="store_true", help="list recent traces in which a skill fitted well and none was used")


def run(args: argparse.Namespace) -> int:
    if args.unused and args.request:
        raise UsageError("--unused lists stored traces, and takes no request.")
    catalog = catalog_of(args)
    if args.unused:
        others = ("trace", "expect", "forbid", "none", "gotcha", "skill", "reword", "yes")
        note_unused(args, others, "with --unused")
        return _list_unused(catalog, as_json=args.json)
    if not args.gotcha and not args.trace:
        note_unused(args, ("skill",), "without --gotcha")
    lesson, router = checked_feedback(catalog, _lesson(args, catalog)), router_of(catalog)
    proposals = propose(router, lesson.case) if lesson.case else []
    taken = [one for one in proposals if args.reword and one.sound and is_editable(catalog.get(one.skill))]
    edits = plan_edits(catalog, lesson, taken)
    if not args.json:
        _show(edits, proposals, taken)
    diff = None
    if edits and (args.yes or (not args.json and confirm("Make these edits?"))):
        before, cases = router.prepare(), read_cases(catalog)
        edits = apply_edits(edits)
        diff = diff_routing(before, router_of(catalog.reread()), base_read=cases, keep=True)
    elif edits:
        note("Nothing was written. Add --yes to make these edits.")
    if args.json:
        shown = [{"path": edit.path, "patch": edit.patch} for edit in edits]
        print_json({"edits": shown, "proposals": proposals, "applied": bool(diff), "diff": diff and diff.as_json()})
    elif diff:
        print_result(diff)
    return int(bool(diff and diff.regressions))


def _lesson(args: argparse.Namespace, catalog: Catalog) -> Feedback:
    if args.trace and args.request:
        raise UsageError("Give a request or a --trace, not both.")
    trace, history = find_trace(catalog.settings, args.trace) if args.trace else (None, ())
    told = Feedback(args.request, history, tuple(args.expect), tuple(args.forbid), args.none, args.gotcha, args.skill)
    return feedback_from_trace(trace, told) if trace else told


def _show(edits: Sequence[Edit], proposals: Sequence[Proposal], taken: Sequence[Proposal]) -> None:
    for edit in edits:
        say((short_path(edit.path), "bold"))
        for line in edit.patch.split("\n"):
            say((line, _PATCH_STYLES.get(line[:1], "")))
        say()
    if not edits:
        say("The library holds this already.")
    for proposal in proposals:
        say(
            f"For hosts that route on descriptions alone, add to `{proposal.skill}`: ",
            (proposal.addition.strip(), "green"),
        )
        effect = "mends the request" if proposal.fixes else "is not enough for the request"
        say(f"  That {effect}, and breaks {len(proposal.breaks)} of {count(proposal.checked, 'case')} nearby.")
        for request in proposal.breaks:
            say((f"  breaks: {shorten(one_line(request), 30)}", "red"))
        if proposal.sound and proposal not in taken:
            say(("  --reword makes this edit too.", "dim"))
        say()


def _list_unused(catalog: Catalog, *, as_json: bool) -> int:
    from skillcue.store import Store

    with Store(catalog.settings) as store:
        turns = store.traces(user=None, here=True, unused=True)
    if as_json:
        print_json({"traces": [{"id": t.id, "request": t.request, "unused": t.trace["unused"]} for t in turns]})
    elif turns:
        rows = [(t.id, ", ".join(t.trace["unused"]), shorten(one_line(t.request), 30)) for t in turns]
        console().print(table(("Trace", "Unused", "Request"), rows))
        say(("Make one a case with: skillcue learn --trace ID", "dim"))
    else:
        say("No stored trace shows a well-fitting skill going unused.")
    return 0
