"""The definitions of the model's tools. Every word here is paid for in every request."""

from typing import Any

from skillcue.functions import ToolDefinition
from skillcue.toolkit.trace import StepKind

SHELL_SECONDS, MOST_SHELL_SECONDS = 60, 1800


def _tool(name: str, description: str, required: dict[str, Any], /, **optional: Any) -> ToolDefinition:
    schema = {"type": "object", "properties": required | optional, "required": list(required)}
    return ToolDefinition(name, description, schema)


def _text(description: str = "") -> dict[str, str]:
    return {"type": "string", "description": description} if description else {"type": "string"}


_LOAD = "Get a skill's instructions. Do this before you start on a task that the skill is for."
LOAD_SKILL = _tool("load_skill", _LOAD, {"name": _text()})
LOAD_SKILL_WITH_TASK = _tool(
    "load_skill",
    f"{_LOAD} Some skills do the work apart and return only the result.",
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
    timeout={"type": "integer", "minimum": 1, "maximum": MOST_SHELL_SECONDS, "description": "Seconds."},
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
