"""Shows a turn at the terminal: its steps and costs on standard error, and the answer on standard output."""

import json
import sys

from skillcue.agent import Conversation, Reply
from skillcue.cli.output import count, note, print_json, short_path
from skillcue.support.text import one_line, printable, shorten
from skillcue.toolkit import Step, Trace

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
            for step in () if event.reply.trace.model else event.reply.trace.steps:
                _show_step(step)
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
    for source in (source for step in trace.steps for source in step.detail.get("sources", ())):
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
    detail = step.detail
    if "message" in detail:
        return f"{detail.get('tool', step.kind)} failed: {detail['message']}"
    match step.kind:
        case "route":
            picked = ", ".join(detail["selected"])
            chooser = {
                "router": "the router picks",
                "rule": f"the rule {detail.get('rule')} picks",
                "user": "you named",
            }
            return f"{chooser[step.by or 'router']} {picked}" if picked else "no skill fits this request"
        case "offer" if detail["shortlist"]:
            return f"offered {', '.join(detail['shortlist'])}"
        case "load":
            cause = f"for {detail['needed_by']}" if "needed_by" in detail else f"by the {step.by}"
            return f"{step.skill} loaded {cause} (about {count(step.tokens, 'token')})"
        case "call" if not detail.get("pending"):
            outcome = "" if step.ok else f", which failed: {detail['result']['message']}"
            return f"called {step.skill} {_brief(json.dumps(detail['arguments'], ensure_ascii=False))}{outcome}"
        case "search":
            return f"searched {step.skill or 'the library'} for {_brief(detail['query'])}"
        case "read" | "write":
            return f"{'read' if step.kind == 'read' else 'wrote'} {detail['path']}"
        case "shell":
            outcome = "timed out" if detail["timed_out"] else f"exit status {detail['exit_code']}"
            return f"ran {_brief(detail['command'])} ({outcome})"
        case "subtask":
            return f"{step.skill} ran apart on {detail['model']}"
        case "compact":
            return f"summarised {count(detail['turns'], 'earlier turn')}"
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
    calls = [step for step in reply.trace.steps if step.kind == "call" and step.skill]
    return int(not (reply.complete or reply.pending) or bool(calls and not calls[-1].ok))
