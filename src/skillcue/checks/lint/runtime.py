"""Finds what would fail only when a skill is used: its function, and what it asks for. skill.py is never run."""

import ast
import os
import re
import warnings
from collections.abc import Iterator

from skillcue.catalog import Finding, SkillInfo, limits
from skillcue.checks.cache import Watched
from skillcue.checks.lint.rules import TO_DO, make_finding
from skillcue.errors import FileError, UsageError
from skillcue.support import watch
from skillcue.support.files import read_bytes

_Function = ast.FunctionDef | ast.AsyncFunctionDef


def check_access(skill: SkillInfo, watched: Watched) -> Iterator[Finding]:
    """The hosts and variables that a skill asks for, and the first-use settings in its config.json."""
    config = os.path.join(os.path.dirname(skill.path), "config.json")
    has_config = os.path.isfile(config) and watch.note(config, watched)
    if has_config or skill.hosts or skill.env or skill.needs_env:
        from skillcue.sandbox import declared_grant, declared_settings

        for problem in declared_grant(skill)[1]:
            yield make_finding(skill.path, 1, "access-invalid", problem.cause)
        try:
            declared_settings(skill)
        except FileError as error:
            yield make_finding(config, error.line or 1, "access-invalid", error.cause)


def check_function(skill: SkillInfo, watched: Watched) -> Iterator[Finding]:
    """Compare a manifest with the function in the skill.py beside it, if there is one."""
    path = os.path.join(os.path.dirname(skill.path), "skill.py")
    if not watch.note(path, watched):
        return
    try:
        code = read_bytes(path, limits.FILE_BYTES)
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(code)
    except (SyntaxError, UsageError, ValueError, RecursionError, MemoryError) as error:
        cause = error.msg if isinstance(error, SyntaxError) else error
        line = getattr(error, "lineno", None) or 1
        yield make_finding(path, line, "function-missing", f"it cannot be read as Python: {cause}. Fix it there.")
        return
    if (position := code.find(TO_DO.encode())) >= 0:
        yield make_finding(path, code.count(b"\n", 0, position) + 1, "unfinished", "this is still to be written.")
    name = re.sub(r"\W", "_", skill.name)
    functions = [node for node in module.body if isinstance(node, _Function) and node.name == name]
    if not functions and not any(_binds(node, name) for node in ast.walk(module)):
        message = f"it defines no `{name}`. Give the function the manifest's name."
        yield make_finding(path, 1, "function-missing", message)
    elif functions and not functions[-1].decorator_list:  # A decorator may change what the function takes.
        for message in _signature_mismatches(skill, functions[-1].args):
            yield make_finding(path, functions[-1].lineno, "function-signature", message)


def _binds(node: ast.AST, name: str) -> bool:
    if isinstance(node, ast.alias):
        return (node.asname or node.name) in (name, "*")
    if isinstance(node, ast.Name):
        return node.id == name and isinstance(node.ctx, ast.Store)
    return isinstance(node, _Function | ast.ClassDef) and node.name == name


def _signature_mismatches(skill: SkillInfo, arguments: ast.arguments) -> Iterator[str]:
    schema = skill.parameters or {}
    offered = schema.get("properties") or {}
    taken = [argument.arg for argument in (*arguments.args, *arguments.kwonlyargs)]
    if not arguments.kwarg:
        for name in offered:
            if name not in taken:
                yield f"the manifest offers `{name}`, which the function does not take. Add or remove it."
    positional = (*arguments.posonlyargs, *arguments.args)
    needed = [argument.arg for argument in positional[: len(positional) - len(arguments.defaults)]]
    needed += [a.arg for a, default in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True) if not default]
    for name in needed:
        has_default = isinstance(offered.get(name), dict) and "default" in offered[name]
        if name not in schema.get("required", ()) and not has_default:
            yield f"the function needs `{name}`, which the manifest does not require. Require it, or give it a default."
