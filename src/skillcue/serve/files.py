"""The endpoints for the files in a conversation's workspace."""

import contextlib
from typing import Any

from fastapi import APIRouter, Response
from fastapi.responses import StreamingResponse

from skillcue.errors import UsageError
from skillcue.sandbox import HoldsSecretError
from skillcue.serve.responses import Refusal
from skillcue.serve.visit import Visiting
from skillcue.store import NotStoredError

routes = APIRouter(tags=["stored"])

_BYTES = "application/octet-stream"
_A_FILE: dict[int | str, dict[str, Any]] = {200: {"content": {_BYTES: {}}}}
# A model wrote the file, so a browser must never run it as one of this server's pages.
_DOWNLOAD = {"content-disposition": "attachment", "x-content-type-options": "nosniff"}


@routes.get("/conversations/{id}/file", response_class=Response, responses=_A_FILE)
def file(id: str, path: str, visit: Visiting) -> Response:
    """A file's exact bytes, by its path in a reply's `files` or in the workspace. One that holds a secret gets 403."""
    found = visit.store.conversation(id, user=visit.user)
    if not found.workspace:
        raise NotStoredError(f"The conversation {id} has no files.")
    with contextlib.closing(visit.agent.conversation(state=visit.store.state(found), user=visit.user)) as resumed:
        try:
            download = resumed.toolkit.sandbox.download(path)
        except HoldsSecretError as error:
            return Refusal(403, "holds_secret", str(error))
        except UsageError as error:
            raise NotStoredError(str(error)) from error
    # With the length, a client can tell that a download was broken off.
    headers = _DOWNLOAD | {"content-length": str(download.size)}
    return StreamingResponse(download.chunks, media_type=_BYTES, headers=headers)
