"""What a turn gives back."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from skillcue.toolkit import CallStep, LoadStep, Step, SubtaskStep, Trace


@dataclass(frozen=True)
class PendingCall:
    """A call of a function skill that has no code here. Run it, and pass its result to `resume` under this id."""

    id: str
    skill: str
    arguments: dict[str, Any]


@dataclass(frozen=True)
class Reply:
    """The first three describe the last function skill called, else the last skill loaded."""

    skill_invoked: str | None
    params: Any
    result: Any
    response: str | None
    trace: Trace
    files: tuple[str, ...] = ()
    """Files made in the workspace during the conversation."""
    pending: tuple[PendingCall, ...] = ()

    @property
    def complete(self) -> bool:
        """False if a limit or a filter cut the answer short, or calls are pending. `trace.stop` says which."""
        return self.trace.stop == "done"

    def as_json(self) -> dict[str, Any]:
        return {
            **{key: getattr(self, key) for key in ("skill_invoked", "params", "result", "response", "complete")},
            "files": list(self.files),
            "pending": [asdict(call) for call in self.pending],
            "trace": self.trace.as_json(),
        }


@dataclass(frozen=True)
class Event:
    """A piece of a streamed turn: some of the model's text, a step of the trace, or at the end the reply."""

    kind: Literal["text", "step", "reply"]
    text: str = ""
    step: Step | None = None
    reply: Reply | None = None


def last_use(trace: Trace) -> tuple[str | None, Any, Any]:
    """The skill, arguments and result for a reply."""
    if calls := trace.steps_of(CallStep):
        return calls[-1].skill, calls[-1].arguments, calls[-1].result
    for step in reversed(trace.steps):
        if (isinstance(step, LoadStep) and not step.awaits_call) or (isinstance(step, SubtaskStep) and step.ok):
            return step.skill, {}, step.text
    return None, None, None
