"""The server's own endpoints: chat, the skills without a model, and what a user has stored."""

import asyncio
import contextlib
import errno
import functools
import tempfile
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import StreamingResponse

from skillcue import __version__
from skillcue.agent import Event
from skillcue.catalog import Catalog
from skillcue.errors import SkillcueError, UnavailableError, UsageError
from skillcue.functions import Caller
from skillcue.routing import Route, search_within
from skillcue.sandbox import HoldsSecretError, Sandbox
from skillcue.serve.guard import error_response
from skillcue.serve.http import schemas
from skillcue.serve.http.dependencies import Context, Services
from skillcue.serve.http.responses import EventStream, JsonResponse, encode_json
from skillcue.serve.http.turns import OnEvent, wait_to_end
from skillcue.store import NotStoredError, StoredTurn
from skillcue.toolkit import LoadResult, load_with_dependencies

_chat = APIRouter(tags=["chat"])
_skills = APIRouter(tags=["skills"])
_stored = APIRouter(tags=["stored"])
_health = APIRouter()
ROUTERS = (_chat, _skills, _stored, _health)

Limit = Annotated[int, Query(ge=1, le=1000)]
Offset = Annotated[int, Query(ge=0, le=1_000_000_000)]
_BYTES = "application/octet-stream"
# A model wrote the file, so a browser must never run it as one of this server's pages.
_DOWNLOAD_HEADERS = {"content-disposition": "attachment", "x-content-type-options": "nosniff"}


@_chat.post("/chat", response_model=schemas.ChatResponse, responses=schemas.STREAMED)
async def chat(body: schemas.ChatRequest, context: Context) -> Response:
    """Answer a message. The turn is stored before the reply is sent."""
    if (body.message is None) == (body.results is None):
        raise UsageError("Send either `message`, or the `results` of the last reply's pending calls.")
    if not body.stream:
        return JsonResponse(await _take_turn(body, context))

    async def stream(events: EventStream) -> None:
        async def on_event(event: Event) -> None:
            await events.emit(event.step.as_json() if event.step else {"text": event.text}, event.kind)

        await events.emit(await _take_turn(body, context, on_event), "reply")

    return EventStream(stream)


async def _take_turn(body: schemas.ChatRequest, context: Context, on_event: OnEvent | None = None) -> dict[str, Any]:
    request = body.message if body.results is None else body.results
    assert request is not None
    async with context.turns.lease(body.conversation_id, context.user) as lease:
        conversation = context.agent.conversation(state=lease.state, user=context.user, workspace=lease.workspace)
        with contextlib.closing(conversation):
            if body.files:  # A cancelled request waits for this, or files would appear after the lease has ended.
                attaching = asyncio.to_thread(_attach, body.files, conversation.toolkit.sandbox)
                await wait_to_end(asyncio.create_task(attaching))
            reply = await context.turns.answer(conversation, request, lease, on_event)
            await context.turns.save(lease, conversation.state(), reply)
    return reply.as_json() | {"conversation_id": lease.id, "turn": lease.turns}


def _attach(files: dict[str, bytes], sandbox: Sandbox) -> None:
    for name, data in files.items():
        try:
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, name)
                path.write_bytes(data)
                sandbox.attach(path)
        except OSError as error:
            kind = UnavailableError if error.errno in (errno.ENOSPC, errno.EDQUOT) else UsageError
            raise kind(f"The file {name} cannot be stored ({error.strerror}).") from error


@_skills.get("/skills", response_model=schemas.SkillsResponse)
def skills(context: Context) -> Response:
    """The skills, and whatever was skipped, repaired, or served in its last good version."""
    return Response(_encode_skills(context.catalog), media_type=JsonResponse.media_type)


@_skills.post("/route", response_model=Route)
def route(body: schemas.RouteRequest, context: Context) -> Response:
    """Rank the skills for a request."""
    return JsonResponse(context.router.route(body.request, history=body.history, top=body.top).as_json())


@_skills.post("/load", response_model=LoadResult)
def load(body: schemas.LoadRequest, context: Context) -> Response:
    """What a model is given when it loads a skill."""
    return JsonResponse(load_with_dependencies(context.catalog, body.id, body.arguments))


@_skills.post("/search", response_model=schemas.SearchResponse)
def search(body: schemas.SearchRequest, context: Context) -> Response:
    """Find passages among one skill's files."""
    skill = context.catalog.translated(context.catalog.get(body.within), body.query)
    return JsonResponse({"hits": search_within(context.router, skill, body.query, top=body.top)})


@_skills.post("/call", response_model=schemas.CallResponse)
async def call(body: schemas.CallRequest, context: Context) -> Response:
    """Call a function skill. A call that fails is a 200 too, with `status` "error"."""
    skill = context.catalog.get(body.id)
    approve = context.approve or (lambda *_: body.approve)
    with Sandbox(context.catalog.settings, user=context.user) as sandbox:
        caller = Caller(context.catalog, sandbox=sandbox, user=context.user, approve=approve)
        return JsonResponse((await caller.acall(skill, body.arguments)).as_json())


@functools.lru_cache(maxsize=1)
def _encode_skills(catalog: Catalog) -> bytes:
    keys = ("id", "name", "description", "kind", "parameters")
    listed = [{key: getattr(skill, key) for key in keys} | {"path": skill.path or None} for skill in catalog]
    return encode_json({"skills": listed, "diagnostics": catalog.diagnostics})


@_stored.get("/conversations", response_model=schemas.ConversationsResponse)
def conversations(context: Context, limit: Limit = 50, offset: Offset = 0) -> Response:
    """Your conversations, the latest first."""
    return JsonResponse({"conversations": context.store.conversations(user=context.user, limit=limit, offset=offset)})


@_stored.get("/conversations/{id}", response_model=schemas.ConversationResponse)
def conversation(id: str, context: Context) -> Response:
    """A conversation's turns, each with its trace."""
    found = context.store.conversation(id, user=context.user)
    return JsonResponse({"conversation": found, "turns": context.store.turns(found)})


@_stored.delete("/conversations/{id}", status_code=204)
def delete_conversation(id: str, context: Context) -> None:
    """Delete a conversation with its traces and its workspace."""
    context.store.delete(context.store.conversation(id, user=context.user))


@_stored.get("/conversations/{id}/file", response_class=Response, responses={200: {"content": {_BYTES: {}}}})
def file(id: str, path: str, context: Context) -> Response:
    """A file's exact bytes, by its path in a reply's `files` or in the workspace. One that holds a secret gets 403."""
    found = context.store.conversation(id, user=context.user)
    if not found.workspace:
        raise NotStoredError(f"The conversation {id} has no files.")
    resumed = context.agent.conversation(state=context.store.state(found), user=context.user, workspace=found.workspace)
    with contextlib.closing(resumed):
        try:
            download = resumed.toolkit.sandbox.download(path)
        except HoldsSecretError as error:
            return error_response(403, "holds_secret", str(error))
        except UsageError as error:
            raise NotStoredError(str(error)) from error
    # With the length, a client can tell that a download was broken off.
    headers = _DOWNLOAD_HEADERS | {"content-length": str(download.size)}
    return StreamingResponse(download.chunks, media_type=_BYTES, headers=headers)


@_stored.get("/traces", response_model=schemas.TracesResponse)
def traces(context: Context, unused: bool = False, limit: Limit = 50, offset: Offset = 0) -> Response:
    """Your turns, the latest first. `unused` selects those in which a skill fitted well and the model used none."""
    return JsonResponse({"traces": context.store.traces(user=context.user, unused=unused, limit=limit, offset=offset)})


@_stored.get("/traces/{id}", response_model=StoredTurn)
def trace(id: str, context: Context) -> Response:
    return JsonResponse(context.store.trace(id, user=context.user))


@_stored.delete("/traces/{id}", status_code=204)
def delete_trace(id: str, context: Context) -> None:
    """Delete the trace of a turn that belongs to no conversation, or that failed."""
    context.store.delete_trace(context.store.trace(id, user=context.user))


@_health.get("/health")
async def health(request: Request) -> schemas.HealthResponse:
    """Whether the server answers and could store a turn. It needs no token."""
    services: Services = request.app.state.services
    try:
        await services.turns.check()
    except SkillcueError:
        # The cause names the store, which is not for everyone to read.
        raise SkillcueError("The store cannot be written. Check its disk or its database server.") from None
    return schemas.HealthResponse(status="ok", version=__version__, skills=len(services.watcher.catalog))
