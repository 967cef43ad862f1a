"""`/v1`: OpenAI's chat completions, so that a chat client gains skills by changing its base URL.

The client keeps the history, so of most turns only the trace is stored. A turn that leaves files is stored as a
conversation, through which they can be fetched and deleted. So is one that stops at a tool of the client's: the
conversation's id travels in the ids of the calls, and the results resume it with the skills that it had loaded. Results
that no stored conversation awaits are answered from the client's messages alone.
"""

import contextlib
import dataclasses
import functools
import re
import time
from typing import Any

from fastapi import APIRouter, HTTPException, Response

from skillcue.agent import Agent, Conversation, Event, PendingCall, Reply
from skillcue.functions import function_skill
from skillcue.serve.http.dependencies import Context
from skillcue.serve.http.openai_history import (
    ClientCall,
    ClientTurn,
    build_state,
    join_paragraphs,
    last_calls,
    parse_turns,
)
from skillcue.serve.http.openai_schemas import (
    MODEL,
    CompletionRequest,
    CompletionResponse,
    OpenAIModelInfo,
    OpenAIModelList,
)
from skillcue.serve.http.responses import EventStream, JsonResponse, encode_json
from skillcue.serve.http.schemas import STREAMED
from skillcue.serve.http.turns import OnEvent
from skillcue.store import Lease, new_id
from skillcue.toolkit import Prefix, prefix_of

routes = APIRouter(prefix="/v1", tags=["OpenAI"])

_CLIENT = "client:"  # Starts the ids of the client's tools, to keep them apart from skills of the same name.
_CALL_ID = re.compile(r"call_(?P<conversation>[0-9a-f]{16})_[0-9a-f]+_\d+")
_FINISH_REASONS = {"done": "stop", "pending": "tool_calls", "filtered": "content_filter"}
_NOT_RUN = "It has no code here, so it was not run. Tell the user that it is theirs to run, with these arguments."


@dataclasses.dataclass(frozen=True)
class _CompletedTurn:
    """The parts of the response, whether it is streamed or not."""

    reply: Reply
    tool_calls: list[dict[str, Any]]
    finish_reason: str
    usage: dict[str, Any]
    skillcue: dict[str, Any]


@routes.get("/models")
async def models() -> OpenAIModelList:
    return OpenAIModelList()


@routes.get("/models/{id}")
async def model(id: str) -> OpenAIModelInfo:
    if id != MODEL:
        raise HTTPException(404, f"The only model here is `{MODEL}`.")
    return OpenAIModelInfo()


@routes.post("/chat/completions", response_model=CompletionResponse, responses=STREAMED)
async def chat_completions(body: CompletionRequest, context: Context) -> Response:
    """Answer with the server's model and skills, whichever model is named."""
    head = {"id": f"chatcmpl-{new_id()}", "created": int(time.time()), "model": MODEL}
    if body.stream:
        return EventStream(lambda events: _stream(body, context, head | {"object": "chat.completion.chunk"}, events))
    turn = await _complete(body, context)
    message: dict[str, Any] = {"role": "assistant", "content": _content(turn.reply)}
    if turn.tool_calls:
        message["tool_calls"] = turn.tool_calls
    choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": turn.finish_reason}
    completion = {"object": "chat.completion", "choices": [choice], "usage": turn.usage, "skillcue": turn.skillcue}
    return JsonResponse(head | completion)


async def _stream(body: CompletionRequest, context: Context, head: dict[str, Any], events: EventStream) -> None:
    sent = ""
    new_paragraph = False

    async def send(delta: dict[str, Any], finish_reason: str | None = None, **fields: Any) -> None:
        await events.emit(head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}], **fields})

    async def on_event(event: Event) -> None:
        nonlocal sent, new_paragraph
        if event.kind == "text":
            text = f"\n\n{event.text}" if new_paragraph else event.text
            await send({"content": text} if sent else {"role": "assistant", "content": text})
            sent += text
            new_paragraph = False
        elif sent and event.step and event.step.kind != "model":
            new_paragraph = True

    turn = await _complete(body, context, on_event)
    if not sent or not sent.endswith(turn.reply.response or ""):  # What follows tool results is not streamed.
        await on_event(Event("text", _content(turn.reply) or ""))
    if turn.tool_calls:
        await send({"tool_calls": [call | {"index": index} for index, call in enumerate(turn.tool_calls)]})
    await send({}, turn.finish_reason, skillcue=turn.skillcue)
    if body.stream_options and body.stream_options.include_usage:
        await events.emit(head | {"choices": [], "usage": turn.usage})
    await events.emit(b"[DONE]")


async def _complete(body: CompletionRequest, context: Context, on_event: OnEvent | None = None) -> _CompletedTurn:
    """Take the turn that the client's messages end with: a request, or the results of its tools."""
    history = parse_turns(body.messages)
    answered = last_calls(history)
    agent, prefix = _agent_for_client(context.agent, body, history)
    async with context.turns.lease(_conversation_id_of(answered), context.user) as lease:
        start = functools.partial(agent.conversation, user=context.user, workspace=lease.workspace)
        resumed = _find_state_awaiting(answered, lease.state, body)
        if resumed:
            conversation = start(state=resumed)
            results = {resumed["client"]["calls"][call.client_id]: call.result for call in answered}
        else:
            conversation = start(state=build_state(history, agent, prefix), prefix=prefix)
            results = {call.id: call.result for call in answered}
        with contextlib.closing(conversation):
            request = _not_run(conversation) | results if results else history[-1].request
            replies = [await context.turns.answer(conversation, request, lease, on_event)]
            # The client cannot run a pending skill, which it knows nothing of, so the model is told that and goes on.
            for _ in range(context.catalog.settings.max_steps):
                if not conversation.pending or _client_calls(replies[-1], lease):
                    break
                await context.turns.save_trace(replies[-1], context.user)
                replies.append(await context.turns.answer(conversation, _not_run(conversation), lease))
            reply = replies[-1]
            reply.trace.warnings += body.warnings
            calls = _client_calls(reply, lease)
            if calls or lease.has_content:
                await context.turns.save(lease, _state_to_store(conversation, calls, body, resumed), reply)
            else:
                await context.turns.save_trace(reply, context.user)
    tool_calls = [_as_tool_call(id, call) for id, call in calls.items()]
    finish_reason = _FINISH_REASONS.get(reply.trace.stop, "length")
    return _CompletedTurn(reply, tool_calls, finish_reason, _usage(replies), _skillcue_fields(reply, lease))


def _agent_for_client(agent: Agent, body: CompletionRequest, history: list[ClientTurn]) -> tuple[Agent, Prefix]:
    """An agent with the client's instructions, settings and tools, and the prefix that offers those tools."""
    called_earlier = {call.name for turn in history for answer in turn.answers for call in answer.calls}
    prefix = prefix_of(agent.catalog).beside(called_earlier)
    agent = agent.with_options(
        system_prompt=join_paragraphs(agent.instructions or "", *body.instructions),
        model_settings={**(agent.model_settings or {}), **body.model_settings},  # type: ignore[arg-type]
    )
    if not body.client_tools:
        return agent, prefix
    skills = {}
    for name, function in body.client_tools.items():
        skill = function_skill(name, function.description or name, function.parameters or {"type": "object"}, None)
        skills[name] = dataclasses.replace(skill, id=_CLIENT + name)
    catalog = agent.catalog.with_skills([*agent.catalog, *skills.values()])
    return agent.with_options(catalog=catalog), prefix.with_functions(skills)


def _client_calls(reply: Reply, lease: Lease) -> dict[str, PendingCall]:
    """The pending calls of the client's own tools, by the ids that the client is given. Those match _CALL_ID."""
    calls = [call for call in reply.pending if call.skill.startswith(_CLIENT)]
    return {f"call_{lease.id}_{reply.trace.id[:8]}_{number}": call for number, call in enumerate(calls)}


def _conversation_id_of(calls: list[ClientCall]) -> str | None:
    match = _CALL_ID.fullmatch(calls[0].client_id or "") if calls else None
    return match["conversation"] if match else None


def _state_to_store(
    conversation: Conversation, calls: dict[str, PendingCall], body: CompletionRequest, resumed: dict[str, Any] | None
) -> dict[str, Any]:
    """The conversation's state, with what `_find_state_awaiting` needs: the calls, the tools and one earlier state."""
    client = {"calls": {id: call.id for id, call in calls.items()}, "tools": list(body.client_tools)}
    before = resumed | {"before": None} if resumed else None
    return conversation.state() | {"client": client, "before": before}


def _find_state_awaiting(
    calls: list[ClientCall], stored: dict[str, Any] | None, body: CompletionRequest
) -> dict[str, Any] | None:
    """The state in which these calls are pending: the latest or, if the client sends its results again, the one before.

    A conversation's tools are fixed, so it cannot serve a client that has new ones.
    """
    if not stored:
        return None
    for state in filter(None, [stored, stored.get("before")]):
        client = state.get("client")
        if client and client["calls"].keys() == {call.client_id for call in calls}:
            return state if body.client_tools.keys() <= set(client["tools"]) else None
    return None


def _not_run(conversation: Conversation) -> dict[str, Any]:
    return {call.id: _NOT_RUN for call in conversation.pending}


def _as_tool_call(id: str, call: PendingCall) -> dict[str, Any]:
    function = {"name": call.skill.removeprefix(_CLIENT), "arguments": encode_json(call.arguments).decode()}
    return {"id": id, "type": "function", "function": function}


def _content(reply: Reply) -> str | None:
    if reply.trace.model:
        if reply.response or reply.pending:
            return reply.response
        return "" if reply.complete else " ".join(reply.trace.warnings)
    if not reply.skill_invoked:
        return "No model is set, and no skill fits this request."
    result = reply.result if isinstance(reply.result, str) else encode_json(reply.result).decode()
    return f"No model is set, so here is what one would be given for `{reply.skill_invoked}`:\n\n{result}"


def _usage(replies: list[Reply]) -> dict[str, Any]:
    used = {key: sum(reply.trace.usage[key] for reply in replies) for key in ("input", "output", "cached")}
    counts = {"prompt_tokens": used["input"], "completion_tokens": used["output"]}
    return counts | {"total_tokens": sum(counts.values()), "prompt_tokens_details": {"cached_tokens": used["cached"]}}


def _skillcue_fields(reply: Reply, lease: Lease) -> dict[str, Any]:
    return {
        "skill_invoked": reply.skill_invoked,
        "trace_id": reply.trace.id,
        "warnings": reply.trace.warnings,
        "files": reply.files,
        "conversation_id": lease.id if lease.turns else None,
    }
