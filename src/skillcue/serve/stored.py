"""The endpoints for what a user has stored: conversations and traces."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from skillcue.serve.responses import Json
from skillcue.serve.shapes import Conversations, Traces, Transcript
from skillcue.serve.visit import Visiting
from skillcue.store import StoredTurn

routes = APIRouter(tags=["stored"])
Limit = Annotated[int, Query(ge=1, le=1000)]
Offset = Annotated[int, Query(ge=0, le=1_000_000_000)]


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
