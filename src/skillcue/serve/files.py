"""The endpoints for the files in a conversation's workspace."""

import contextlib
from typing import Any

from fastapi import APIRouter, Response

from skillcue.errors import UsageError
from skillcue.serve.visit import Visiting
from skillcue.store import NotStoredError

routes = APIRouter(tags=["stored"])

_BYTES = "application/octet-stream"
_A_FILE: dict[int | str, dict[str, Any]] = {200: {"content": {_BYTES: {}}}}
# A model wrote the file, so a browser must never run it as one of this server's pages.
_DOWNLOAD = {"content-disposition": "attachment", "x-content-type-options": "nosniff"}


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
