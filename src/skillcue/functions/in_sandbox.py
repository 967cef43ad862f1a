"""Runs a folder's skill.py, always in the sandbox and never in this process."""

import dataclasses
import json
import os
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from skillcue.catalog import CallOptions, SkillInfo
from skillcue.functions.in_process import timed_out
from skillcue.functions.result import Result, result_of
from skillcue.support.files import MEGABYTE
from skillcue.support.threads import in_thread

if TYPE_CHECKING:
    from skillcue.sandbox import Outcome, Sandbox

_RUNNER = Path(__file__).with_name("skill_runner.py")
_RESULT_BYTES = 32 * MEGABYTE
_LOGGED_CHARACTERS = 4000


def has_code(skill: SkillInfo) -> bool:
    return skill.kind == "function" and skill.folder is not None and os.path.isfile(skill.folder / "skill.py")


async def run_in_sandbox(
    load_order: Sequence[SkillInfo], sandbox: "Sandbox", arguments: dict[str, Any], options: CallOptions
) -> Result:
    """Call the last of the skills. The others are its dependencies. The result is not masked yet."""
    skill, cancelled = load_order[-1], threading.Event()

    def run() -> Result:
        folder = sandbox.add_skills(load_order)[skill.id]
        program = f"{_RUNNER.read_text('utf-8')}\nmain({folder!a}, {skill.name!a}, {json.dumps(arguments)!a})\n"
        outcome = sandbox.run(
            ["python", "-P", "-"],  # -P: a file that the model put in the workspace must not stand in for a module.
            skill=skill,
            timeout=options.timeout,
            stdin=program.encode(),
            output_limit=_RESULT_BYTES,
            cancelled=cancelled,
            mask_stdout=False,  # A label in place of a number would break the JSON.
        )
        result = timed_out(skill.id, options.timeout) if outcome.timed_out else _read(outcome)
        return _explained(result, outcome, sandbox.missing_access(skill))

    try:
        return await in_thread(run)
    finally:
        cancelled.set()


def _read(outcome: "Outcome") -> Result:
    if not outcome.stdout:
        return Result.failure("crash", f"skill.py ended with status {outcome.exit_code} before it returned.")
    try:
        report = json.loads(outcome.stdout, parse_constant=lambda _: None)
        if "value" in report:
            return result_of(report["value"])
        return Result.failure(report["error_type"], report["message"], traceback=report["traceback"])
    except (ValueError, TypeError, KeyError, RecursionError):
        return Result.failure("bad_output", f"The result is damaged, or larger than {_RESULT_BYTES // MEGABYTE} MB.")


def _explained(result: Result, outcome: "Outcome", missing: str) -> Result:
    """Add what the sandbox knows. A skill that was denied something often hides that behind an answer of its own."""
    hint = "" if outcome.timed_out else outcome.hint
    lack = " ".join(dict.fromkeys([*missing.splitlines(), *hint.splitlines()]))
    if result.ok:
        advice = f"{result.as_json()['instruction']} If the data is incomplete, tell the user this: {lack}"
        return dataclasses.replace(result, instruction=advice) if lack else result
    result = dataclasses.replace(result, traceback=result.traceback or outcome.stderr[-_LOGGED_CHARACTERS:])
    if "skillcue allow" in lack and result.error_type != "bad_arguments":
        message = f"{lack}\nThe skill said: {result.message}"
        return Result.failure("not_granted", message, traceback=result.traceback)
    return dataclasses.replace(result, message=f"{result.message}\n{hint}".strip())
