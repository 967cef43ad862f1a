"""The status and the error for each way in which a request can fail."""

from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from skillcue.catalog import UnknownSkillError
from skillcue.errors import SkillcueError, SkillError, UsageError
from skillcue.serve.limits import RETRY_SOON
from skillcue.serve.responses import Refusal
from skillcue.store import BusyError, NotStoredError
from skillcue.toolkit import Trace

_MOST_FAULTS = 5


class OverloadedError(SkillcueError):
    """A queue is full."""


_KINDS: tuple[tuple[type[SkillcueError], int, str], ...] = (
    (UnknownSkillError, 404, "unknown_skill"),
    (NotStoredError, 404, "not_found"),
    (UsageError, 400, "bad_request"),
    (BusyError, 409, "conversation_busy"),
    (SkillError, 409, "broken_skill"),
    (OverloadedError, 429, "overloaded"),
    (SkillcueError, 503, "unavailable"),
)


def refusal_for(error: Exception) -> Refusal:
    if isinstance(error, RequestValidationError):
        faults = [
            f"`{'.'.join(map(str, fault['loc'][1:] or fault['loc']))}`: {fault['msg']}" for fault in error.errors()
        ]
        return Refusal(422, "bad_request", f"{'; '.join(faults[:_MOST_FAULTS])}. See /openapi.json.")
    if isinstance(error, HTTPException):
        kind = "not_found" if error.status_code == 404 else "bad_request"
        return Refusal(error.status_code, kind, str(error.detail), dict(error.headers or {}))
    if not isinstance(error, SkillcueError):
        return Refusal(500, "internal", "The server failed. Its log says where.")
    status, kind = next((status, kind) for known, status, kind in _KINDS if isinstance(error, known))
    if status == 503 and isinstance(error.trace, Trace):
        # The model was retried already, and a client's own retry would run the turn's commands again.
        return Refusal(502, "model_failed", str(error), {"x-should-retry": "false"}, trace_id=error.trace.id)
    return Refusal(status, kind, str(error), RETRY_SOON if status == 429 else None)
