import argparse
import shlex

from skillcue.cli.context import catalog_of, router_of
from skillcue.cli.model_options import MODEL_OPTIONS, add_model_arguments, agent_of
from skillcue.cli.output import note_unused, print_json, say
from skillcue.cli.stored_traces import TRACE_HELP, find_trace
from skillcue.errors import UsageError
from skillcue.evals import find_cause
from skillcue.hosts import HOSTS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="the skill, by its id or its folder")
    parser.add_argument("request", nargs="?", metavar="REQUEST", help="the user's words; by default, the trace's")
    parser.add_argument("--trace", help=f"explain what a model did: {TRACE_HELP}")
    parser.add_argument("--listing", choices=HOSTS, help="judge the budget by this host's limits")
    add_model_arguments(parser)


def run(args: argparse.Namespace) -> int:
    catalog = catalog_of(args, warn=False)
    trace, history = find_trace(catalog.settings, args.trace) if args.trace else (None, ())
    request = args.request or (trace.request if trace else "")
    if not request.strip():
        raise UsageError("Give the request, or a --trace that holds it.")
    if args.model and not trace and catalog.find(args.id):
        agent = agent_of(args, catalog)
        agent.load_ahead = False
        trace = agent.run(request).trace
    elif args.trace:
        note_unused(args, ("model", "base_url", *MODEL_OPTIONS), "with --trace")
    elif not args.model:
        note_unused(args, ("base_url", *MODEL_OPTIONS), "without --model")
    cause = find_cause(router_of(catalog), args.id, request, history=history, trace=trace, host=HOSTS.get(args.listing))
    if args.json:
        print_json(cause)
        return 0
    say((cause.reason, "bold green" if cause.reason == "selected" else "bold red"), f": {cause.detail}")
    if cause.remedy:
        say(("Remedy: ", "bold"), cause.remedy.replace("REQUEST", shlex.quote(request)))
    return 0
