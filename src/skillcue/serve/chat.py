"""`POST /chat`: a turn in a stored conversation."""

import asyncio
import contextlib
import errno
import tempfile
from pathlib import Path
from typing import Any

from fastapi import APIRouter, Response

from skillcue.agent import Event
from skillcue.errors import UnavailableError, UsageError
from skillcue.sandbox import Sandbox
from skillcue.serve.events import EventStream
from skillcue.serve.responses import Json
from skillcue.serve.shapes import ChatBody, ChatReply
from skillcue.serve.turns import OnEvent
from skillcue.serve.visit import Visit, Visiting
from skillcue.serve.writer import finish

routes = APIRouter(tags=["chat"])
STREAMS: dict[int | str, dict[str, Any]] = {200: {"content": {"text/event-stream": {}}}}


@routes.post("/chat", response_model=ChatReply, responses=STREAMS)
async def chat(body: ChatBody, visit: Visiting) -> Response:
    """Answer a message. The turn is stored before the reply is sent."""
    if (body.message is None) == (body.results is None):
        raise UsageError("Send either `message`, or the `results` of the last reply's pending calls.")
    if not body.stream:
        return Json(await _take_turn(body, visit))

    async def stream(events: EventStream) -> None:
        async def on_event(event: Event) -> None:
            await events.emit(event.step.as_json() if event.step else {"text": event.text}, event.kind)

        await events.emit(await _take_turn(body, visit, on_event), "reply")

    return EventStream(stream)


async def _take_turn(body: ChatBody, visit: Visit, on_event: OnEvent | None = None) -> dict[str, Any]:
    request, turns, user = body.message or body.results or {}, visit.turns, visit.user
    async with turns.leasing(body.conversation_id, user) as lease:
        conversation = visit.agent.conversation(state=lease.state, user=user, workspace=lease.workspace)
        with contextlib.closing(conversation):
            if body.files:  # A cancelled request waits for this, or files would appear after the hold has ended.
                await finish(asyncio.create_task(asyncio.to_thread(_attach, body.files, conversation.toolkit.sandbox)))
            reply = await turns.answer(conversation, request, lease, on_event)
            await turns.save(lease, conversation.state(), reply)
    return reply.as_json() | {"conversation_id": lease.id, "turn": lease.turns}


def _attach(files: dict[str, bytes], sandbox: Sandbox) -> None:
    for name, data in files.items():
        try:
            with tempfile.TemporaryDirectory() as folder:
                (path := Path(folder, name)).write_bytes(data)
                sandbox.attach(path)
        except OSError as error:
            kind = UnavailableError if error.errno in (errno.ENOSPC, errno.EDQUOT) else UsageError
            raise kind(f"The file {name} cannot be stored ({error.strerror}).") from error
