"""JSON answers, and errors in the one shape that OpenAI's clients also understand."""

import json
from typing import Any

import msgspec
from starlette.responses import JSONResponse


def encode(value: Any) -> bytes:
    """Dataclasses become objects."""
    try:
        return msgspec.json.encode(value, enc_hook=str)
    except UnicodeEncodeError:  # Half a character, from a model or a file's name, can only be written as an escape.
        return json.dumps(msgspec.to_builtins(value, enc_hook=str)).encode()


class Json(JSONResponse):
    def render(self, content: Any) -> bytes:
        return encode(content)


class Refusal(Json):
    """An error. `kind` is for programs, and the message names the cause and the next step."""

    def __init__(self, status: int, kind: str, message: str, headers: dict[str, str] | None = None, **more: str):
        super().__init__({"error": {"type": kind, "message": message, **more}}, status, headers)
