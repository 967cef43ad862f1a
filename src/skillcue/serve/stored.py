"""The endpoints for what a user has stored: conversations, their files, and traces."""

import contextlib
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response

from skillcue.errors import UsageError
from skillcue.serve.responses import Json
from skillcue.serve.shapes import Conversations, Traces, Transcript
from skillcue.serve.visit import Visiting
from skillcue.store import NotStoredError, StoredTurn

routes = APIRouter(tags=["stored"])
Limit = Annotated[int, Query(ge=1, le=1000)]
Offset = Annotated[int, Query(ge=0, le=1_000_000_000)]

_BYTES = "application/octet-stream"
_A_FILE: dict[int | str, dict[str, Any]] = {200: {"content": {_BYTES: {}}}}
# A model wrote the file, so a browser must never run it as one of this server's pages.
_DOWNLOAD = {"content-disposition": "attachment", "x-content-type-options": "nosniff"}


@routes.get("/conversations", response_model=Conversations)
def conversations(visit: Visiting, limit: Limit = 50, offset: Offset = 0) -> Response:
    """Your conversations, the latest first."""
    return Json({"conversations": visit.store.conversations(user=visit.user, limit=limit, offset=offset)})


@routes.get("/conversations/{id}", response_model=Transcript)
def conversation(id: str, visit: Visiting) -> Response:
    """A conversation's turns, each with its trace."""
    found = visit.store.conversation(id, user=visit.user)
    return Json({"conversation": found, "turns": visit.store.turns(found)})


@routes.delete("/conversations/{id}", status_code=204)
def delete_conversation(id: str, visit: Visiting) -> None:
    """Delete a conversation with its traces and its workspace."""
    visit.store.delete(visit.store.conversation(id, user=visit.user))


@routes.get("/conversations/{id}/file", response_class=Response, responses=_A_FILE)
def file(id: str, path: str, visit: Visiting) -> Response:
    """A file from the workspace, by its path in a reply's `files` or relative to the workspace."""
    found = visit.store.conversation(id, user=visit.user)
    if not found.workspace:
        raise NotStoredError(f"The conversation {id} has no files.")
    with contextlib.closing(visit.agent.conversation(state=visit.store.state(found), user=visit.user)) as resumed:
        try:
            return Response(resumed.toolkit.sandbox.read(path), media_type=_BYTES, headers=_DOWNLOAD)
        except UsageError as error:
            raise NotStoredError(str(error)) from error


@routes.get("/traces", response_model=Traces)
def traces(visit: Visiting, unused: bool = False, limit: Limit = 50, offset: Offset = 0) -> Response:
    """Your turns, the latest first. `unused` keeps to those in which a skill fitted well and the model used none."""
    return Json({"traces": visit.store.traces(user=visit.user, unused=unused, limit=limit, offset=offset)})


@routes.get("/traces/{id}", response_model=StoredTurn)
def trace(id: str, visit: Visiting) -> Response:
    return Json(visit.store.trace(id, user=visit.user))


@routes.delete("/traces/{id}", status_code=204)
def delete_trace(id: str, visit: Visiting) -> None:
    """Delete the trace of a turn that belongs to no conversation, or that failed."""
    visit.store.delete_trace(visit.store.trace(id, user=visit.user))
