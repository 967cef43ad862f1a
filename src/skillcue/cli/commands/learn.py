"""`why`, which explains a miss, and `learn`, which edits the library to fix it."""

import argparse
import shlex
from typing import TYPE_CHECKING

from skillcue.catalog import Catalog, read_cases
from skillcue.cli.commands.eval import print_result
from skillcue.cli.context import catalog_of, router_of
from skillcue.cli.options import MODEL_OPTIONS, add_model_arguments, add_repeatable, agent_of
from skillcue.cli.output import confirm, count, note, note_unused, print_diff, print_json, print_table, say, short_path
from skillcue.cli.stored_traces import TRACE_HELP, find_trace
from skillcue.errors import UsageError
from skillcue.hosts import HOSTS
from skillcue.support.text import one_line, shorten

if TYPE_CHECKING:
    from skillcue.evals import Feedback, Proposal
    from skillcue.support.editing import Edit


def why_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="the skill, by its id or its folder")
    parser.add_argument("request", nargs="?", metavar="REQUEST", help="the user's words; by default, the trace's")
    parser.add_argument("--trace", help=f"explain what a model did: {TRACE_HELP}")
    parser.add_argument("--listing", choices=HOSTS, help="judge the budget by this coding agent's limits")
    add_model_arguments(parser)


def why_command(args: argparse.Namespace) -> None:
    from skillcue.evals import find_cause

    catalog = catalog_of(args, warn=False)
    trace, history = find_trace(catalog.settings, args.trace) if args.trace else (None, ())
    request = args.request or (trace.request if trace else "")
    if not request.strip():
        raise UsageError("Give the request, or a --trace that contains it.")
    if args.model and not trace and catalog.find(args.id):
        trace = agent_of(args, catalog).with_options(load_ahead=False).run(request).trace
    elif args.trace:
        note_unused(args, ("model", "base_url", *MODEL_OPTIONS), "with --trace")
    elif not args.model:
        note_unused(args, ("base_url", *MODEL_OPTIONS), "without --model")
    shown = "REQUEST" if args.json else shlex.quote(request)
    host = HOSTS.get(args.listing)
    cause = find_cause(
        router_of(catalog), args.id, request, history=history, trace=trace, host=host, shown_request=shown
    )
    if args.json:
        print_json(cause)
        return
    say((cause.reason, "bold green" if cause.reason == "selected" else "bold red"), f": {cause.detail}")
    if cause.remedy:
        say(("Remedy: ", "bold"), cause.remedy)


def learn_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("request", nargs="?", default="", metavar="REQUEST", help="the user's words")
    add("--trace", help=f"learn from {TRACE_HELP}")
    add_repeatable(parser, "--expect", "ID", "this skill should have loaded")
    add_repeatable(parser, "--forbid", "ID", "this skill should not have loaded")
    add("--none", action="store_true", help="no skill should have loaded")
    add("--gotcha", default="", metavar="TEXT", help="add this line under a skill's Gotchas")
    add("--skill", default="", metavar="ID", help="the skill that the gotcha is for; by default, the one in the trace")
    add("--reword", action="store_true", help="also edit the description as proposed, if that breaks no case")
    add("--yes", action="store_true", help="make the edits without asking")
    add("--unused", action="store_true", help="list recent traces in which a skill fitted well and none was used")


def learn_command(args: argparse.Namespace) -> int:
    from skillcue.evals import diff_routing, is_editable, plan_edits, propose, validate_feedback
    from skillcue.support.editing import apply_edits

    if args.unused and args.request:
        raise UsageError("--unused lists stored traces, and takes no request.")
    catalog = catalog_of(args)
    if args.unused:
        others = ("trace", "expect", "forbid", "none", "gotcha", "skill", "reword", "yes")
        note_unused(args, others, "with --unused")
        return _list_unused(catalog, as_json=args.json)
    if not args.gotcha and not args.trace:
        note_unused(args, ("skill",), "without --gotcha")
    feedback = validate_feedback(catalog, _feedback_of(args, catalog))
    router = router_of(catalog)
    proposals = propose(router, feedback.case) if feedback.case else []
    accepted = [one for one in proposals if args.reword and one.sound and is_editable(catalog.get(one.skill))]
    edits = plan_edits(catalog, feedback, accepted)
    if not args.json:
        _print_edits(edits, proposals, accepted)
    diff = None
    if edits and (args.yes or (not args.json and confirm("Make these edits?"))):
        before = router.prepare()
        cases = read_cases(catalog)
        edits = apply_edits(edits)
        diff = diff_routing(before, router_of(catalog.reread()), parsed_base=cases, cache=True)
    elif edits:
        note("Nothing was written. Add --yes to make these edits.")
    if args.json:
        shown = [{"path": edit.path, "patch": edit.patch} for edit in edits]
        print_json({"edits": shown, "proposals": proposals, "applied": bool(diff), "diff": diff and diff.as_json()})
    elif diff:
        print_result(diff)
    return int(bool(diff and diff.regressions))


def _feedback_of(args: argparse.Namespace, catalog: Catalog) -> "Feedback":
    from skillcue.evals import Feedback, feedback_from_trace

    if args.trace and args.request:
        raise UsageError("Give a request or a --trace, not both.")
    trace, history = find_trace(catalog.settings, args.trace) if args.trace else (None, ())
    typed = Feedback(args.request, history, tuple(args.expect), tuple(args.forbid), args.none, args.gotcha, args.skill)
    return feedback_from_trace(catalog, trace, typed) if trace else typed


def _print_edits(edits: "list[Edit]", proposals: "list[Proposal]", accepted: "list[Proposal]") -> None:
    for edit in edits:
        say((short_path(edit.path), "bold"))
        print_diff(edit.patch.split("\n"))
        say()
    if not edits:
        say("The library has this already.")
    for proposal in proposals:
        intro = f"For coding agents that route on descriptions alone, add to `{proposal.skill}`: "
        say(intro, (proposal.addition.strip(), "green"))
        effect = "fixes the request" if proposal.fixes else "is not enough for the request"
        say(f"  That {effect}, and breaks {len(proposal.breaks)} of {count(proposal.checked, 'case')} nearby.")
        for request in proposal.breaks:
            say((f"  breaks: {shorten(one_line(request), 30)}", "red"))
        if proposal.sound and proposal not in accepted:
            say(("  --reword makes this edit too.", "dim"))
        say()


def _list_unused(catalog: Catalog, *, as_json: bool) -> int:
    from skillcue.store import Store

    with Store(catalog.settings) as store:
        turns = store.traces(user=None, unused=True)
    if as_json:
        print_json({"traces": [{"id": t.id, "request": t.request, "unused": t.trace["unused"]} for t in turns]})
    elif turns:
        rows = [(t.id, ", ".join(t.trace["unused"]), shorten(one_line(t.request), 30)) for t in turns]
        print_table(("Trace", "Unused", "Request"), rows)
        say(("Make one a case with: skillcue learn --trace ID", "dim"))
    else:
        say("No stored trace shows a well-fitting skill going unused.")
    return 0
