"""Shows a turn at the terminal: its steps and costs on standard error, and the answer on standard output."""

import json
import sys

from skillcue.agent import Conversation, Reply
from skillcue.cli.output import count, note, print_json, short_path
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

_SHOWN_TOKENS = 30


def answer(conversation: Conversation, request: str, *, as_json: bool) -> tuple[Reply, bool]:
    """Take a turn, showing its steps. At a terminal the text appears as it is written, and the second value says so."""
    if sys.stdout.isatty() and not as_json:
        return _stream(conversation, request)
    reply = conversation.run(request)
    for step in () if as_json else reply.trace.steps:
        _show_step(step)
    return reply, False


def show_reply(reply: Reply, *, streamed: bool, as_json: bool) -> None:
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
        elif mid_line and (event.reply or (event.step and _describe(event.step))):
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
            text = (
                reply.result
                if isinstance(reply.result, str)
                else json.dumps(reply.result, indent=2, ensure_ascii=False)
            )
            print(f"\n{printable(text)}\n", flush=True)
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
    note(f"· {_costs(trace)}")


def _show_step(step: Step) -> None:
    if line := _describe(step):
        note(f"· {line}")


def _describe(step: Step) -> str:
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
    return shorten(one_line(text), _SHOWN_TOKENS)


def _costs(trace: Trace) -> str:
    tiers = ", ".join(f"{tier} {tokens:,}" for tier, tokens in trace.tokens.items())
    usage, cost = trace.usage, "" if trace.cost is None else f", ${trace.cost:.4f}"
    spent = f"{count(usage['requests'], 'request')}, {usage['input']:,} tokens in and {usage['output']:,} out"
    return f"{spent}{cost}, {trace.seconds:.1f} s; skills' estimated tokens: {tiers}"


def exit_status(reply: Reply) -> int:
    """1 if the answer is not whole, or the last function skill that was called failed."""
    calls = reply.trace.steps_of(CallStep)
    return int(not (reply.complete or reply.pending) or bool(calls and not calls[-1].ok))
