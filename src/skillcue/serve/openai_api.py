"""`/v1`: OpenAI's chat completions, so that a chat client gains skills by changing its base URL.

The client keeps the history, so only each turn's trace is stored. The exception is a turn that stops at one of the
client's own tools: it is kept as a conversation, whose id travels in the ids of the calls and returns with the results.
"""

import contextlib
import dataclasses
import re
import time
from typing import Any

from fastapi import APIRouter, HTTPException, Response

from skillcue.agent import Conversation, Event, PendingCall, Reply
from skillcue.catalog import Entry
from skillcue.errors import UsageError
from skillcue.functions import ToolDefinition, function_entry
from skillcue.serve.chat import STREAMS
from skillcue.serve.events import EventStream
from skillcue.serve.openai_shapes import MODEL, Completion, CompletionBody, ModelCard, Models
from skillcue.serve.responses import Json, encode
from skillcue.serve.turns import OnEvent
from skillcue.serve.visit import Visit, Visiting
from skillcue.store import Hold
from skillcue.store.records import new_id
from skillcue.toolkit.prefix import Prefix, prefix_of
from skillcue.toolkit.tools import OWN_TOOLS

routes = APIRouter(prefix="/v1", tags=["OpenAI"])

_CLIENT = "client:"  # Keeps the client's tools apart from skills of the same name.
_FINISH = {"done": "stop", "pending": "tool_calls", "filtered": "content_filter"}
_NOT_RUN = "It has no code here, so it was not run. Tell the user that it is theirs to run, with these arguments."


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
    reply, calls = await _complete(body, visit)
    message = {"role": "assistant", "content": _content(reply)} | ({"tool_calls": calls} if calls else {})
    choices = [{"index": 0, "message": message, "logprobs": None, "finish_reason": _finish(reply)}]
    return Json(head | {"object": "chat.completion", "choices": choices, "usage": _usage(reply)} | _about(reply))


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

    reply, calls = await _complete(body, visit, on_event)
    if not said or (reply.response and not said.endswith(reply.response)):  # What follows tool results is not streamed.
        await on_event(Event("text", _content(reply) or ""))
    if calls:
        await send({"tool_calls": [call | {"index": index} for index, call in enumerate(calls)]})
    await send({}, _finish(reply), **_about(reply))
    if body.stream_options and body.stream_options.include_usage:
        await events.emit(head | {"choices": [], "usage": _usage(reply)})
    await events.emit(b"[DONE]")


async def _complete(
    body: CompletionBody, visit: Visit, on_event: OnEvent | None = None
) -> tuple[Reply, list[dict[str, Any]]]:
    """The reply, and the calls that it asks of the client."""
    prefix, turns, user = _adapt(visit, body), visit.turns, visit.user
    async with contextlib.AsyncExitStack() as stack:
        hold = await stack.enter_async_context(turns.holding(_conversation_in(body.results), user))
        conversation = visit.agent.conversation(state=hold.state, user=user, prefix=prefix)
        stack.callback(conversation.close)
        request: str | dict[str, Any]
        if body.results:
            request = _results_for(conversation, hold, body.results)
        else:
            history, request = body.history_and_request()
            conversation.add_history(history)
        reply = await turns.answer(conversation, request, hold, on_event)
        for _ in range(visit.catalog.settings.max_steps):
            if not reply.pending or _client_calls(conversation, hold):
                break
            await turns.save_alone(reply, user)  # The client knows nothing of these skills, so it cannot run them.
            reply = await turns.answer(conversation, _results_for(conversation, hold, {}), hold)
        if reply.pending or hold.turns:
            await turns.save(hold, conversation.state(), reply)
        else:
            await turns.save_alone(reply, user)
    return reply, [_as_tool_call(id, call) for id, call in _client_calls(conversation, hold).items()]


def _adapt(visit: Visit, body: CompletionBody) -> Prefix:
    """Give the request's agent the client's instructions, settings and tools."""
    agent, prefix = visit.agent, prefix_of(visit.catalog)
    agent.instructions = "\n\n".join(filter(None, [agent.instructions, *body.instructions]))
    agent.model_settings = {**(agent.model_settings or {}), **body.model_settings}  # type: ignore[assignment]
    if not body.tools or (body.tool_choice == "none" and not body.results):
        return prefix
    entries: list[Entry] = []
    tools, native = list(prefix.tools), dict(prefix.native)
    for function in {tool.function.name: tool.function for tool in body.tools}.values():
        description, schema = function.description or function.name, function.parameters or {"type": "object"}
        entry = function_entry(function.name, description, schema, None)
        entries.append(dataclasses.replace(entry, id=_CLIENT + function.name))
        name = function.name
        while name in OWN_TOOLS or name in native:
            name = f"client_{name}"
        tools.append(ToolDefinition(name, description, schema))
        native[name] = entries[-1].id
    agent.catalog = agent.catalog.with_skills([*agent.catalog, *entries])
    return dataclasses.replace(prefix, tools=tuple(tools), native=native)


def _client_calls(conversation: Conversation, hold: Hold) -> dict[str, PendingCall]:
    """The pending calls of the client's own tools, by the ids that the client is given."""
    own = (call for call in conversation.pending if call.skill.startswith(_CLIENT))
    return {f"call_{hold.id}_{hold.turns}_{number}": call for number, call in enumerate(own)}


def _as_tool_call(id: str, call: PendingCall) -> dict[str, Any]:
    function = {"name": call.skill.removeprefix(_CLIENT), "arguments": encode(call.arguments).decode()}
    return {"id": id, "type": "function", "function": function}


def _conversation_in(results: dict[str, str]) -> str | None:
    if not results:
        return None
    if not (made_here := re.fullmatch(r"call_([0-9a-f]+)_\d+_\d+", next(iter(results)))):
        raise UsageError("These tool results answer calls that this server did not make. Send the request again.")
    return made_here[1]


def _results_for(conversation: Conversation, hold: Hold, given: dict[str, str]) -> dict[str, Any]:
    awaited = _client_calls(conversation, hold)
    if given.keys() != awaited.keys():
        raise UsageError("These tool results are not the ones awaited. Give one for each call of the last reply.")
    return {call.id: _NOT_RUN for call in conversation.pending} | {awaited[id].id: given[id] for id in given}


def _content(reply: Reply) -> str | None:
    if reply.trace.model:
        return reply.response or (None if reply.pending else " ".join(reply.trace.warnings))
    if not reply.skill_invoked:
        return "No model is set, and no skill fits this request."
    given = reply.result if isinstance(reply.result, str) else encode(reply.result).decode()
    return f"No model is set, so here is what one would be given for `{reply.skill_invoked}`:\n\n{given}"


def _finish(reply: Reply) -> str:
    return _FINISH.get(reply.trace.stop, "length")


def _usage(reply: Reply) -> dict[str, Any]:
    used = reply.trace.usage
    counts = {"prompt_tokens": used["input"], "completion_tokens": used["output"]}
    return counts | {"total_tokens": sum(counts.values()), "prompt_tokens_details": {"cached_tokens": used["cached"]}}


def _about(reply: Reply) -> dict[str, Any]:
    trace = reply.trace
    return {"skillcue": {"skill_invoked": reply.skill_invoked, "trace_id": trace.id, "warnings": trace.warnings}}
