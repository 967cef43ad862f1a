"""What a tool gives back to the model, a page at a time."""

from dataclasses import dataclass

from skillcue.catalog import DependencyError, UnknownSkillError
from skillcue.errors import SkillcueError, UnavailableError
from skillcue.functions import ArgumentError
from skillcue.support.text import compact_json, fitting_length
from skillcue.toolkit.trace import CallStep, Step

_ADVICE: tuple[tuple[type[Exception], str, str], ...] = (
    (ArgumentError, "bad_arguments", "Correct the arguments, and call it again."),
    (UnknownSkillError, "unknown_skill", "Use a name from the list of skills, or go on without one."),
    (DependencyError, "bad_dependency", "Tell the user that this skill is broken, and go on without it."),
    (UnavailableError, "unavailable", "Do not try again. Tell the user what the message says."),
    (Exception, "failed", "Tell the user what the message says, and go on another way if you can."),
)


@dataclass(frozen=True)
class ToolResult:
    """The text for the model, and the step for the trace."""

    text: str
    step: Step

    @property
    def ok(self) -> bool:
        return self.step.ok

    @property
    def pending(self) -> CallStep | None:
        """The call, if the skill has no code here and so is the caller's to run."""
        return self.step if isinstance(self.step, CallStep) and self.step.pending else None


class Refusal(SkillcueError):
    """A tool cannot do what the model asked."""

    def __init__(self, error_type: str, message: str, instruction: str) -> None:
        super().__init__(message)
        self.error_type, self.instruction = error_type, instruction

    @property
    def text(self) -> str:
        """What the model is told."""
        result = {"status": "error", "error_type": self.error_type, "message": str(self)}
        return compact_json(result | {"instruction": self.instruction})


NOT_RUN = Refusal("not_run", "It has no code here.", "Tell the user that it is theirs to run, with these arguments.")


def as_refusal(error: Exception) -> Refusal:
    if isinstance(error, Refusal):
        return error
    error_type, instruction = next((name, advice) for kind, name, advice in _ADVICE if isinstance(error, kind))
    return Refusal(error_type, str(error), instruction)


def page_end(text: str, start: int, tokens: int) -> int:
    """Where the page that begins at `start` ends: at a line's end, unless that would waste half of the page."""
    window = text[start : start + 4 * tokens + 1]
    length = fitting_length(window, tokens)
    if start + length >= len(text):
        return len(text)
    line_end = window.rfind("\n", 0, length) + 1
    return start + (line_end if line_end > length // 2 else length)


def cut_mark(path: str, end: int, total: int) -> str:
    rest = f"read_file(path={compact_json(path)}, offset={end})"
    return f"[Cut at character {end:,} of {total:,}. For the rest: {rest}]"
