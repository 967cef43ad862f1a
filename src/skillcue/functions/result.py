"""The result of a call, written for the model: the data or the failure, without secrets, and what to do next."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

from skillcue.support.redaction import Masker, map_texts, secret_masking, texts_of
from skillcue.support.text import shorten

ANSWER = "Answer the user from this data, in their language. Do not add facts that it does not hold."
NOTHING_FOUND = "The call worked and returned nothing. Say so; do not make up a result."
FAILED = "Tell the user that this did not work, and why. Do not make up a result."
INSTRUCTIONS = {
    "bad_arguments": "Correct the arguments and call again. Ask the user for any value that they have not given.",
    "timeout": "It may still have taken effect, so check or ask the user before you call it again.",
    "crash": "Do not repeat the same call. Change the arguments if they were the cause; otherwise tell the user.",
    "bad_output": "The skill is faulty, though it may have taken effect. Do not call it again; tell the user.",
    "not_approved": "Nothing was done. Do not try another way to do it; tell the user that it needs their approval.",
    "not_granted": "Tell the user what the message says to allow. Only they can; call again once they have.",
    "unavailable": "Nothing was done. Tell the user what is missing; calling again will not help.",
}

_SUCCESS_WORDS = ("success", "succeeded", "ok")
_ERROR_WORDS = ("error", "failure", "failed", "fail")
_ENVELOPE = frozenset({"status", "success", "data", "instruction", "message", "error", "error_type"})
_VISIBLE_FIELDS = ("data", "message", "instruction", "traceback")
_MAX_MESSAGE_TOKENS = 600
_TRACEBACK = "Traceback (most recent call last):"


@dataclass(frozen=True)
class Result:
    """A skill may return one, made by `success` or `failure`, to choose its own error type and instruction."""

    status: Literal["success", "error"]
    data: Any = None
    instruction: str = ""
    error_type: str = ""
    message: str = ""
    traceback: str = ""
    """For the trace. The model never sees it."""
    cached: bool = False
    arguments: dict[str, Any] | None = None
    """As the skill got them: coerced, and with their defaults. None if they were refused."""

    @classmethod
    def success(cls, data: Any, instruction: str = "") -> "Result":
        return cls("success", data, instruction)

    @classmethod
    def failure(cls, error_type: str, message: str, instruction: str = "", *, traceback: str = "") -> "Result":
        return cls("error", None, instruction, error_type, message, traceback)

    @property
    def ok(self) -> bool:
        return self.status == "success"

    @property
    def next_step(self) -> str:
        """The result's own instruction, or the usual one for its outcome."""
        if self.instruction:
            return self.instruction
        if self.ok:
            return NOTHING_FOUND if self.data in (None, "", [], {}) else ANSWER
        return INSTRUCTIONS.get(self.error_type, FAILED)

    def as_json(self) -> dict[str, Any]:
        if self.ok:
            message = {"message": self.message} if self.message else {}
            return {"status": "success", "data": self.data, **message, "instruction": self.next_step}
        error = {"status": "error", "error_type": self.error_type, "message": self.message}
        data = {} if self.data is None else {"data": self.data}
        return {**error, **data, "instruction": self.next_step}


def parse_result(value: Any) -> Result:
    """Read the JSON that a function returned. An object that reports its own `status` or `success` is believed."""
    succeeded = _reports_success(value) if isinstance(value, dict) else None
    if succeeded is None:
        return Result("success", value)
    instruction = _as_text(value.get("instruction"))
    extra = {key: item for key, item in value.items() if key not in _ENVELOPE}
    if succeeded and "data" in value and not extra and not value.get("error"):
        return Result("success", value["data"], instruction, message=_as_text(value.get("message")))
    if succeeded:
        return Result("success", {key: item for key, item in value.items() if key != "instruction"}, instruction)
    if extra and "data" in value:
        extra["data"] = value["data"]
    texts = [_as_text(value[key]) for key in ("error", "message") if value.get(key) not in (None, "", True)]
    message = ": ".join(dict.fromkeys(texts)) or "The skill reported a failure."
    error_type = _as_text(value.get("error_type")) or "skill_error"
    return Result("error", extra or value.get("data"), instruction, error_type, message)


def _reports_success(value: dict[str, Any]) -> bool | None:
    """None if the value does not say. A status such as "shipped" is only data."""
    if isinstance(value.get("success"), bool):
        return bool(value["success"])
    status = str(value.get("status")).lower()
    if status in _SUCCESS_WORDS or status in _ERROR_WORDS:
        return status in _SUCCESS_WORDS
    return False if value.get("error") and value.keys() <= _ENVELOPE - {"status", "data"} else None


def _as_text(value: Any) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def mask_result(result: Result, masker_for: Callable[[str], Masker]) -> Result:
    """The result with its secrets hidden, and a note to the model if that may have replaced data."""
    text = texts_of([getattr(result, name) for name in _VISIBLE_FIELDS])
    masker = masker_for(text)
    if (masked := masker.mask(text)) == text:
        return result
    result = _map_texts(result, masker.mask)
    note = masker.note_on(masked)
    return replace(result, instruction=f"{result.next_step} {note}") if note else result


def clean_failure(failure: Result, variables: dict[str, str]) -> Result:
    """Hide whatever may be a secret, and move a traceback that the message quotes out of the model's sight."""
    failure = _map_texts(failure, secret_masking(variables))
    message, quoted, _ = failure.message.partition(_TRACEBACK)
    if quoted:
        message += failure.message.rstrip().rpartition("\n")[2].strip()  # The last line names the exception.
        failure = replace(failure, traceback=failure.traceback or failure.message)
    return replace(failure, message=shorten(message, _MAX_MESSAGE_TOKENS))


def _map_texts(result: Result, change: Callable[[str], str]) -> Result:
    return replace(result, **{name: map_texts(getattr(result, name), change) for name in _VISIBLE_FIELDS})
