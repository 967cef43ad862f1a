"""`/v1`: OpenAI's chat completions, so that a chat client gains skills by changing its base URL.

The client keeps the history, so of most turns only the trace is stored. A turn that leaves files is stored as a
conversation, through which they can be fetched and deleted. So is one that stops at a tool of the client's: the
conversation's id travels in the ids of the calls, and the results resume it with the skills that it had loaded. Results
that no stored conversation awaits are answered from the client's messages alone.
"""

import contextlib
import dataclasses
import re
import time
from typing import Any

from fastapi import APIRouter, HTTPException, Response

from skillcue.agent import Conversation, Event, PendingCall, Reply
from skillcue.functions import function_skill
from skillcue.serve.chat import STREAMS
from skillcue.serve.events import EventStream
from skillcue.serve.openai_history import ClientCall, ClientTurn, last_calls, read_turns, state_from
from skillcue.serve.openai_shapes import MODEL, Completion, CompletionBody, ModelCard, Models
from skillcue.serve.responses import Json, encode
from skillcue.serve.turns import OnEvent
from skillcue.serve.visit import Visit, Visiting
from skillcue.store import Lease, has_files, new_id
from skillcue.toolkit import Prefix, prefix_of

routes = APIRouter(prefix="/v1", tags=["OpenAI"])

_CLIENT = "client:"  # Keeps the client's tools apart from skills of the same name.
_FINISH = {"done": "stop", "pending": "tool_calls", "filtered": "content_filter"}
_NOT_RUN = "It has no code here, so it was not run. Tell the user that it is theirs to run, with these arguments."


@dataclasses.dataclass(frozen=True)
class _Outcome:
    reply: Reply
    calls: list[dict[str, Any]]
    """What the reply asks of the client."""
    usage: dict[str, Any]
    about: dict[str, Any]


@routes.get("/models")
async def models() -> Models:
    return Models()


@routes.get("/models/{id}")
async def model(id: str) -> ModelCard:
    if id != MODEL:
        raise HTTPException(404, f"The only model here is `{MODEL}`.")
    return ModelCard()


@routes.post("/chat/completions", response_model=Completion, responses=STREAMS)
async def chat_completions(body: CompletionBody, visit: Visiting) -> Response:
    """Answer with the server's model and skills, whichever model is named."""
    head = {"id": f"chatcmpl-{new_id()}", "created": int(time.time()), "model": MODEL}
    if body.stream:
        return EventStream(lambda events: _stream(body, visit, head | {"object": "chat.completion.chunk"}, events))
    done = await _complete(body, visit)
    message = {"role": "assistant", "content": _content(done.reply)} | (
        {"tool_calls": done.calls} if done.calls else {}
    )
    choices = [{"index": 0, "message": message, "logprobs": None, "finish_reason": _finish(done.reply)}]
    return Json(head | {"object": "chat.completion", "choices": choices, "usage": done.usage, "skillcue": done.about})


async def _stream(body: CompletionBody, visit: Visit, head: dict[str, Any], events: EventStream) -> None:
    said, interrupted = "", False

    async def send(delta: dict[str, Any], finish: str | None = None, **more: Any) -> None:
        await events.emit(head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}], **more})

    async def on_event(event: Event) -> None:
        nonlocal said, interrupted
        if event.kind == "text":
            text = f"\n\n{event.text}" if interrupted else event.text
            await send({"content": text} if said else {"role": "assistant", "content": text})
            said, interrupted = said + text, False
        elif event.step and event.step.kind != "model":
            interrupted = bool(said)

    done = await _complete(body, visit, on_event)
    reply, calls = done.reply, done.calls
    if not said or (reply.response and not said.endswith(reply.response)):  # What follows tool results is not streamed.
        await on_event(Event("text", _content(reply) or ""))
    if calls:
        await send({"tool_calls": [call | {"index": index} for index, call in enumerate(calls)]})
    await send({}, _finish(reply), skillcue=done.about)
    if body.stream_options and body.stream_options.include_usage:
        await events.emit(head | {"choices": [], "usage": done.usage})
    await events.emit(b"[DONE]")


async def _complete(body: CompletionBody, visit: Visit, on_event: OnEvent | None = None) -> _Outcome:
    history, turns, user = read_turns(body.messages), visit.turns, visit.user
    called = {call.name for turn in history for answer in turn.answers for call in answer.calls}
    prefix, given = _adapt(visit, body, called), last_calls(history)
    async with turns.leasing(_conversation_of(given), user) as lease:
        awaiting = _state_awaiting(given, lease.state, body)
        state = awaiting or _state_of(history, visit, prefix)
        conversation = visit.agent.conversation(
            state=state, user=user, workspace=lease.workspace, prefix=None if awaiting else prefix
        )
        with contextlib.closing(conversation):
            results = {awaiting["client"]["calls"][one.client_id] if awaiting else one.id: one.result for one in given}
            request = _not_run(conversation) | results if given else history[-1].request
            replies = [await turns.answer(conversation, request, lease, on_event)]
            for _ in range(visit.catalog.settings.max_steps):
                if not conversation.pending or _client_calls(replies[-1], lease):
                    break
                await turns.save_alone(replies[-1], user)  # The client cannot run skills that it knows nothing of.
                replies.append(await turns.answer(conversation, _not_run(conversation), lease))
            reply, calls = replies[-1], _client_calls(replies[-1], lease)
            reply.trace.warnings += body.warnings
            if calls or lease.turns or has_files(lease.folder):
                client = {"calls": {id: call.id for id, call in calls.items()}, "tools": list(body.functions_offered)}
                before = awaiting and awaiting | {"before": None}
                await turns.save(lease, conversation.state() | {"client": client, "before": before}, reply)
            else:
                await turns.save_alone(reply, user)
    return _Outcome(
        reply, [_as_tool_call(id, call) for id, call in calls.items()], _usage(replies), _about(reply, lease)
    )


def _adapt(visit: Visit, body: CompletionBody, called: set[str]) -> Prefix:
    """Give the agent the client's instructions, settings and tools, with those that it `called` earlier."""
    agent, prefix = visit.agent, prefix_of(visit.catalog).beside(called)
    agent.instructions = "\n\n".join(filter(None, [agent.instructions, *body.instructions]))
    agent.model_settings = {**(agent.model_settings or {}), **body.model_settings}  # type: ignore[assignment]
    if not body.functions_offered:
        return prefix
    skills = {}
    for name, function in body.functions_offered.items():
        skill = function_skill(name, function.description or name, function.parameters or {"type": "object"}, None)
        skills[name] = dataclasses.replace(skill, id=_CLIENT + name)
    agent.catalog = agent.catalog.with_skills([*agent.catalog, *skills.values()])
    return prefix.with_functions(skills)


def _conversation_of(calls: list[ClientCall]) -> str | None:
    made_here = calls and re.fullmatch(r"call_([0-9a-f]{16})_[0-9a-f]+_\d+", calls[0].client_id or "")
    return made_here[1] if made_here else None


def _state_awaiting(
    calls: list[ClientCall], stored: dict[str, Any] | None, body: CompletionBody
) -> dict[str, Any] | None:
    """The state in which these calls are pending: the latest or, if the client sends its results again, the one before.

    A conversation's tools are fixed, so it cannot serve a client that has new ones.
    """
    for state in (stored, stored.get("before")) if stored else ():
        client = state and state.get("client")
        if client and client["calls"].keys() == {call.client_id for call in calls}:
            return state if body.functions_offered.keys() <= set(client["tools"]) else None
    return None


def _state_of(history: list[ClientTurn], visit: Visit, prefix: Prefix) -> dict[str, Any] | None:
    if not history[0].answers:
        return None
    agent = visit.agent
    empty = agent.conversation(user=visit.user, prefix=prefix)
    return state_from(history, empty, with_tools=agent.model is not None and not agent.guided)


def _client_calls(reply: Reply, lease: Lease) -> dict[str, PendingCall]:
    """The pending calls of the client's own tools, by the ids that the client is given."""
    own = (call for call in reply.pending if call.skill.startswith(_CLIENT))
    return {f"call_{lease.id}_{reply.trace.id[:8]}_{number}": call for number, call in enumerate(own)}


def _not_run(conversation: Conversation) -> dict[str, Any]:
    return {call.id: _NOT_RUN for call in conversation.pending}


def _as_tool_call(id: str, call: PendingCall) -> dict[str, Any]:
    function = {"name": call.skill.removeprefix(_CLIENT), "arguments": encode(call.arguments).decode()}
    return {"id": id, "type": "function", "function": function}


def _content(reply: Reply) -> str | None:
    if reply.trace.model:
        if reply.response or reply.pending:
            return reply.response
        return "" if reply.complete else " ".join(reply.trace.warnings)
    if not reply.skill_invoked:
        return "No model is set, and no skill fits this request."
    given = reply.result if isinstance(reply.result, str) else encode(reply.result).decode()
    return f"No model is set, so here is what one would be given for `{reply.skill_invoked}`:\n\n{given}"


def _finish(reply: Reply) -> str:
    return _FINISH.get(reply.trace.stop, "length")


def _usage(replies: list[Reply]) -> dict[str, Any]:
    used = {key: sum(reply.trace.usage[key] for reply in replies) for key in ("input", "output", "cached")}
    counts = {"prompt_tokens": used["input"], "completion_tokens": used["output"]}
    return counts | {"total_tokens": sum(counts.values()), "prompt_tokens_details": {"cached_tokens": used["cached"]}}


def _about(reply: Reply, lease: Lease) -> dict[str, Any]:
    return {
        "skill_invoked": reply.skill_invoked,
        "trace_id": reply.trace.id,
        "warnings": reply.trace.warnings,
        "files": reply.files,
        "conversation_id": lease.id if lease.turns else None,
    }
