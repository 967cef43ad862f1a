"""The model's standard tools and their results. Every word of a definition is paid for in every request."""

from dataclasses import dataclass
from typing import Any

from skillcue.catalog import DependencyError, UnknownSkillError
from skillcue.errors import SkillcueError, UnavailableError
from skillcue.functions import ArgumentError, ToolDefinition
from skillcue.support.text import compact_json, fitting_length
from skillcue.toolkit.trace import CallStep, Step, StepKind

SHELL_SECONDS = 60
_MAX_SHELL_SECONDS = 1800


def _tool(name: str, description: str, required: dict[str, Any], /, **optional: Any) -> ToolDefinition:
    schema = {"type": "object", "properties": required | optional, "required": list(required)}
    return ToolDefinition(name, description, schema)


def _text(description: str = "") -> dict[str, str]:
    return {"type": "string", "description": description} if description else {"type": "string"}


_LOAD = "Get a skill's instructions. Do this before you start on a task that the skill is for."
LOAD_SKILL = _tool("load_skill", _LOAD, {"name": _text()})
LOAD_SKILL_WITH_TASK = _tool(
    "load_skill",
    f"{_LOAD} Some skills run as a sub-task and return only the result.",
    {"name": _text()},
    task=_text("For such a skill: what it is to do, with all that it needs to know. By default, the user's request."),
)
SEARCH_SKILLS = _tool(
    "search_skills",
    "Find skills for a task, or passages among one skill's files.",
    {"query": _text()},
    within=_text("The name of a skill to search inside."),
)
CALL_SKILL = _tool(
    "call_skill",
    "Call a function skill.",
    {"name": _text()},
    arguments={"type": "object", "description": "They must fit the skill's schema.", "additionalProperties": True},
)
READ_FILE = _tool(
    "read_file",
    "Read a text file or list a folder, in the workspace or in a loaded skill.",
    {"path": _text()},
    line={"type": "integer", "minimum": 1, "description": "Start at this line."},
    offset={"type": "integer", "minimum": 0, "description": "Start at this character, to go on after a cut."},
)
WRITE_FILE = _tool("write_file", "Write a text file in the workspace.", {"path": _text(), "content": _text()})
EXECUTE_SHELL_COMMAND = _tool(
    "execute_shell_command",
    "Run a shell command in the workspace, in a sandbox that holds the loaded skills.",
    {"command": _text()},
    skill=_text("The loaded skill whose access it needs. By default, the one it names or the latest."),
    timeout={"type": "integer", "minimum": 1, "maximum": _MAX_SHELL_SECONDS, "description": "Seconds."},
)
STANDARD_TOOLS = {
    tool.name: tool
    for tool in (LOAD_SKILL_WITH_TASK, SEARCH_SKILLS, CALL_SKILL, READ_FILE, WRITE_FILE, EXECUTE_SHELL_COMMAND)
}
STEP_KINDS: dict[str, StepKind] = {
    "load_skill": "load",
    "search_skills": "search",
    "read_file": "read",
    "write_file": "write",
    "execute_shell_command": "shell",
}
"""Under which kind of step a refused call of each tool is recorded."""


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
        self.error_type = error_type
        self.instruction = instruction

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
