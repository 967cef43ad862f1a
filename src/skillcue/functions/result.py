"""What a call comes to, written for the model: the data or the failure, and what to do next."""

import json
from dataclasses import dataclass
from typing import Any, Literal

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
    """As the skill got them: mended, and with their defaults. None if they were refused."""

    @classmethod
    def success(cls, data: Any, instruction: str = "") -> "Result":
        return cls("success", data, instruction)

    @classmethod
    def failure(cls, error_type: str, message: str, instruction: str = "", *, traceback: str = "") -> "Result":
        return cls("error", None, instruction, error_type, message, traceback)

    @property
    def ok(self) -> bool:
        return self.status == "success"

    def as_json(self) -> dict[str, Any]:
        if self.ok:
            usual = NOTHING_FOUND if self.data in (None, "", [], {}) else ANSWER
            said = {"message": self.message} if self.message else {}
            return {"status": "success", "data": self.data, **said, "instruction": self.instruction or usual}
        return {
            "status": "error",
            "error_type": self.error_type,
            "message": self.message,
            **({} if self.data is None else {"data": self.data}),
            "instruction": self.instruction or INSTRUCTIONS.get(self.error_type, FAILED),
        }


def result_of(value: Any) -> Result:
    """Read what a function returned, as JSON. One that reports its own `status` or `success` keeps its meaning."""
    worked = _verdict(value) if isinstance(value, dict) else None
    if worked is None:
        return Result("success", value)
    instruction = _text(value.get("instruction"))
    others = {key: item for key, item in value.items() if key not in _ENVELOPE}
    if worked and "data" in value and not others and not value.get("error"):
        return Result("success", value["data"], instruction, message=_text(value.get("message")))
    if worked:
        return Result("success", {key: item for key, item in value.items() if key != "instruction"}, instruction)
    said = dict.fromkeys(_text(value[key]) for key in ("error", "message") if value.get(key) not in (None, "", True))
    data = others | ({"data": value["data"]} if "data" in value else {}) if others else value.get("data")
    kind = _text(value.get("error_type")) or "skill_error"
    return Result("error", data, instruction, kind, ": ".join(said) or "The skill reported a failure.")


def _verdict(value: dict[str, Any]) -> bool | None:
    """Whether the value says that it worked. A status such as "shipped" is only data."""
    status = value["status"].lower() if isinstance(value.get("status"), str) else None
    if isinstance(value.get("success"), bool):
        return bool(value["success"])
    if status in _SUCCESS_WORDS or status in _ERROR_WORDS:
        return status in _SUCCESS_WORDS
    return False if value.get("error") and value.keys() <= _ENVELOPE - {"status", "data"} else None


def _text(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)
