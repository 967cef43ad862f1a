"""What a tool gives back to the model, a page at a time."""

from dataclasses import dataclass

from skillcue.errors import SkillcueError
from skillcue.support.text import fitting_length
from skillcue.toolkit.index import compact_json


@dataclass(frozen=True)
class Output:
    text: str
    ok: bool = True
    pending: bool = False
    """The skill has no code here, so it is the caller's to run. The trace's last call has the checked arguments."""


class Refusal(SkillcueError):
    """A tool cannot do what the model asked."""

    def __init__(self, error_type: str, message: str, instruction: str) -> None:
        super().__init__(message)
        self.error_type, self.instruction = error_type, instruction

    def output(self) -> Output:
        result = {"status": "error", "error_type": self.error_type, "message": str(self)}
        return Output(compact_json(result | {"instruction": self.instruction}), ok=False)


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
