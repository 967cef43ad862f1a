"""Declaring and calling function skills: arguments, results, cache, chains."""

from skillcue.functions.arguments import ArgumentError, check_arguments
from skillcue.functions.caller import Caller, can_run
from skillcue.functions.chain import skill_chain
from skillcue.functions.classes import Skill, SkillParam
from skillcue.functions.declare import FunctionSkill, function_entry, skill
from skillcue.functions.definitions import ToolDefinition, export_tools, import_tools, tool_names
from skillcue.functions.portable import portable_schema
from skillcue.functions.registry import module_skills, skill_registry
from skillcue.functions.result import Result

__all__ = [
    "ArgumentError",
    "Caller",
    "FunctionSkill",
    "Result",
    "Skill",
    "SkillParam",
    "ToolDefinition",
    "can_run",
    "check_arguments",
    "export_tools",
    "function_entry",
    "import_tools",
    "module_skills",
    "portable_schema",
    "skill",
    "skill_chain",
    "skill_registry",
    "tool_names",
]
