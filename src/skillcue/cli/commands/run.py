"""`run` and `chat`. A turn's steps and costs go to standard error, and its answer to standard output."""

import argparse
import contextlib
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from skillcue.agent import Conversation, Reply
from skillcue.cli.context import catalog_of, read_stdin
from skillcue.cli.options import add_model_arguments, add_sandbox_arguments, agent_of, sandbox_of
from skillcue.cli.output import count, format_value, note, print_json, short_path
from skillcue.cli.stored_traces import naming_other_project, other_projects
from skillcue.errors import SkillcueError, UsageError
from skillcue.sandbox import expire_workspaces
from skillcue.settings import Settings
from skillcue.support.text import one_line, printable, shorten
from skillcue.toolkit import (
    CallStep,
    CompactStep,
    LoadStep,
    OfferStep,
    ReadStep,
    RefusedStep,
    RouteStep,
    SearchStep,
    ShellStep,
    Step,
    SubtaskStep,
    Trace,
    WriteStep,
)

if TYPE_CHECKING:
    from skillcue.store import Lease, Store

_LATEST = "latest"
_MAX_QUOTED_TOKENS = 30


def run_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("request", nargs="+", metavar="REQUEST", help="what you want; - reads it from standard input")
    add_model_arguments(parser)
    add_sandbox_arguments(parser)


def run_command(args: argparse.Namespace) -> int:
    request = read_stdin().strip() if args.request == ["-"] else " ".join(args.request)
    catalog = catalog_of(args)
    agent = agent_of(args, catalog)
    sandbox = sandbox_of(args, catalog.settings)
    with contextlib.closing(agent.conversation(sandbox=sandbox)) as conversation:
        try:
            reply, streamed = _take_turn(conversation, request, as_json=args.json)
        except (SkillcueError, KeyboardInterrupt) as error:
            for file in (*sandbox.attached, *sandbox.files_made()):
                note(f"· file: {short_path(file)}")
            if isinstance(error, SkillcueError) and isinstance(error.trace, Trace):
                _store_trace(error.trace, None, catalog.settings)
            raise
    _show_reply(reply, streamed=streamed, as_json=args.json)
    if agent.model:
        _store_trace(reply.trace, reply.response, catalog.settings)
    calls = reply.trace.steps_of(CallStep)
    if calls and not calls[-1].ok:
        return 1
    return 0 if reply.complete or reply.pending else 1


def _store_trace(trace: Trace, response: str | None, settings: Settings) -> None:
    from skillcue.store import Store

    try:
        with Store(settings) as store:
            store.save_trace(trace, response)
    except (SkillcueError, OSError) as error:
        note(f"! The trace was not stored: {error}")
    expire_workspaces(settings)


def chat_arguments(parser: argparse.ArgumentParser) -> None:
    resume_help = "continue a stored conversation; without an id, this project's latest"
    parser.add_argument("--resume", nargs="?", const=_LATEST, metavar="ID", help=resume_help)
    add_model_arguments(parser)
    add_sandbox_arguments(parser)
    parser.epilog = "Each line is a request, and /name invokes a skill. With --json, each reply is one line."


def chat_command(args: argparse.Namespace) -> None:
    from skillcue.store import Store, has_files

    catalog = catalog_of(args)
    agent = agent_of(args, catalog)
    with Store(catalog.settings) as store:
        lease = store.lease(_id_to_resume(store, args.resume) if args.resume else None)
        if lease.state:
            note(f"Resuming {lease.id} after {count(lease.turns, 'turn')}.")
        sandbox = sandbox_of(args, catalog.settings, Path(lease.workspace))
        conversation = agent.conversation(state=lease.state, sandbox=sandbox)
        try:
            for request in _read_requests():
                _chat_turn(conversation, request, store, lease, as_json=args.json)
        finally:
            conversation.close()
            if lease.turns or has_files(lease.folder):
                note(f"Go on later with: skillcue chat --resume {lease.id}")
    expire_workspaces(catalog.settings)


def _id_to_resume(store: "Store", wanted: str) -> str:
    if wanted != _LATEST:
        with naming_other_project(store, wanted):
            return store.conversation(wanted).id
    if not (latest := store.conversations(limit=1)):
        advice = f"Start one with: skillcue chat{other_projects(store)}"
        raise UsageError(f"This project has no stored conversation. {advice}")
    return latest[0].id


def _chat_turn(conversation: Conversation, request: str, store: "Store", lease: "Lease", *, as_json: bool) -> None:
    """At a terminal, a turn that fails or is interrupted leaves the conversation open. In a script it ends it."""
    try:
        reply, streamed = _take_turn(conversation, request, as_json=as_json)
    except (SkillcueError, KeyboardInterrupt) as error:
        if isinstance(error, SkillcueError) and isinstance(error.trace, Trace):
            store.save_trace(error.trace, lease=lease)
        if not sys.stdin.isatty():
            raise
        note(f"! {str(error) or 'Interrupted.'}")
        if as_json:
            print_json({"error": str(error)})
        return
    try:
        store.save_turn(lease, conversation.state(), reply.trace, reply.response)
    finally:  # Stored before it is shown, so that a turn which the user has seen end survives a kill.
        _show_reply(reply, streamed=streamed, as_json=as_json)


def _read_requests() -> Iterator[str]:
    if not sys.stdin.isatty():
        yield from filter(None, (line.decode("utf-8-sig", "replace").strip() for line in sys.stdin.buffer))
        return
    with contextlib.suppress(ImportError):
        import readline  # noqa: F401  Gives `input` line editing and history.
    note("Type a request, or /name to invoke a skill. Ctrl-C stops an answer, and Ctrl-D leaves.")
    with contextlib.suppress(EOFError):
        while (request := input("\n> " if sys.stdout.isatty() else "").strip()) not in ("/exit", "/quit"):
            if request:
                yield request


def _take_turn(conversation: Conversation, request: str, *, as_json: bool) -> tuple[Reply, bool]:
    """Take a turn, showing its steps. At a terminal the text appears as it is written, and the second value says so."""
    if sys.stdout.isatty() and not as_json:
        return _stream(conversation, request)
    reply = conversation.run(request)
    if not as_json:
        for step in reply.trace.steps:
            _show_step(step)
    return reply, False


def _show_reply(reply: Reply, *, streamed: bool, as_json: bool) -> None:
    if as_json:
        print_json(reply.as_json())
    else:
        _show_answer(reply, streamed=streamed)
    sys.stdout.flush()
    for warning in reply.trace.warnings:
        note(f"! {warning}")
    if reply.trace.unused:
        note(f"! To teach the library from this: skillcue learn {reply.trace.id}")


def _stream(conversation: Conversation, request: str) -> tuple[Reply, bool]:
    streamed = mid_line = False
    for event in conversation.stream(request):
        if event.text:
            print(printable(event.text), end="", flush=True)
            streamed = mid_line = True
        elif mid_line and (event.reply or (event.step and _describe_step(event.step))):
            print()
            mid_line = False
        if event.step:
            _show_step(event.step)
        if event.reply:
            return event.reply, streamed
    raise AssertionError("a stream ends with its reply")


def _show_answer(reply: Reply, *, streamed: bool) -> None:
    trace = reply.trace
    if trace.model is None:
        if reply.skill_invoked:
            print(f"\n{format_value(reply.result)}\n", flush=True)
        shown = "this is what a model would be given" if reply.skill_invoked else "nothing more was done"
        note(f"No model is set, so {shown}. Add --model provider:name for an answer.")
        return
    if reply.response and not streamed:
        print(printable(reply.response), flush=True)
    for source in trace.sources():
        note(f"· source: {source.get('title', '')} {source.get('url', '')}")
    for call in reply.pending:
        note(f"· yours to run: {call.skill} {json.dumps(call.arguments, ensure_ascii=False)}")
    for file in reply.files:
        note(f"· file: {short_path(file)}")
    note(f"· {_describe_costs(trace)}")


def _show_step(step: Step) -> None:
    if line := _describe_step(step):
        note(f"· {line}")


def _describe_step(step: Step) -> str:
    match step:
        case RefusedStep():
            return f"{step.tool or step.kind} failed: {step.message}"
        case RouteStep(route=route):
            choosers = {"router": "the router picks", "rule": f"the rule {route.rule} picks", "user": "you named"}
            picked = ", ".join(route.selected)
            return f"{choosers[route.by]} {picked}" if picked else "no skill fits this request"
        case OfferStep() if step.shortlist:
            return f"offered {', '.join(step.shortlist)}"
        case LoadStep():
            cause = f"for {step.needed_by}" if step.needed_by else f"by the {step.by}"
            return f"{step.skill} loaded {cause} (about {count(step.tokens, 'token')})"
        case CallStep(pending=False):
            outcome = "" if step.ok else f", which failed: {step.message}"
            return f"called {step.skill} {_brief(json.dumps(step.arguments, ensure_ascii=False))}{outcome}"
        case SearchStep():
            return f"searched {step.skill or 'the library'} for {_brief(step.query)}"
        case ReadStep():
            return f"read {step.path}"
        case WriteStep():
            return f"wrote {step.path}"
        case ShellStep():
            outcome = "timed out" if step.timed_out else f"exit status {step.exit_code}"
            return f"ran {_brief(step.command)} ({outcome})"
        case SubtaskStep():
            return f"{step.skill} ran as a sub-task on {step.model}"
        case CompactStep():
            return f"summarised {count(step.turns, 'earlier turn')}"
    return ""


def _brief(text: str) -> str:
    return shorten(one_line(text), _MAX_QUOTED_TOKENS)


def _describe_costs(trace: Trace) -> str:
    tiers = ", ".join(f"{tier} {tokens:,}" for tier, tokens in trace.tokens.items())
    usage = trace.usage
    cost = "" if trace.cost is None else f", ${trace.cost:.4f}"
    spent = f"{count(usage['requests'], 'request')}, {usage['input']:,} tokens in and {usage['output']:,} out"
    return f"{spent}{cost}, {trace.seconds:.1f} s; skills' estimated tokens: {tiers}"
