"""Calls function skills: arguments, approval, cache, chain, retries and the check of the output, in that order."""

import asyncio
import dataclasses
import inspect
import json
import os
from collections.abc import Awaitable, Callable, Hashable
from typing import TYPE_CHECKING, Any

from skillcue.catalog import CallOptions, Catalog, SkillInfo, content_hash, read_call_options, user_variables
from skillcue.errors import SkillcueError
from skillcue.functions.arguments import ArgumentError, check_arguments, describe_faults
from skillcue.functions.cache import ResultCache
from skillcue.functions.chain import StepDataError
from skillcue.functions.in_process import crashed, run_in_process
from skillcue.functions.in_sandbox import has_code, run_in_sandbox
from skillcue.functions.result import Result
from skillcue.support.redaction import Masker, ambient_secrets, map_texts, secret_masking, texts_of
from skillcue.support.text import shorten
from skillcue.support.threads import in_thread, run_sync

if TYPE_CHECKING:
    from skillcue.sandbox import Sandbox

Approve = Callable[[SkillInfo, dict[str, Any]], bool | Awaitable[bool]]

_WORTH_REPEATING = ("timeout", "crash")
_FIRST_PAUSE_SECONDS = 0.2
_MESSAGE_TOKENS = 600
_TRACEBACK = "Traceback (most recent call last):"
_cache = ResultCache()


def can_run(skill: SkillInfo) -> bool:
    """False for a skill that is only described, such as a manifest with no skill.py: whoever asked runs that one."""
    return skill.function is not None or has_code(skill)


class Caller:
    """Calls function skills for one user. Whatever happens comes back as a Result.

    `approve` is asked before each skill that needs approval; without it, those are refused.
    """

    def __init__(
        self, catalog: Catalog, *, sandbox: "Sandbox | None" = None, user: str = "", approve: Approve | None = None
    ) -> None:
        self._catalog, self._sandbox, self._user, self._approve = catalog, sandbox, user, approve

    def call(self, skill: SkillInfo | str, arguments: dict[str, Any] | str | None = None) -> Result:
        return run_sync(self.acall(skill, arguments))

    async def acall(self, skill: SkillInfo | str, arguments: dict[str, Any] | str | None = None) -> Result:
        return self._fit_to_show(await self._attempt(skill, arguments))

    async def _attempt(self, skill: SkillInfo | str, arguments: dict[str, Any] | str | None) -> Result:
        """The result before masking, as the next step of a chain needs it."""
        checked = None
        try:
            skill = self._catalog.get(skill) if isinstance(skill, str) else skill
            if skill.kind == "function":
                checked = check_arguments(skill.parameters or {}, arguments)
                result = await self._call(skill, dict(checked))
            else:
                message = f"`{skill.id}` is a folder skill, not a function."
                result = Result.failure("not_callable", message, "Load it with load_skill, and follow it.")
        except ArgumentError as error:
            result = Result.failure("bad_arguments", str(error))
        except StepDataError as error:
            result = Result.failure("bad_output", str(error))
        except SkillcueError as error:
            result = Result.failure("unavailable", str(error))
        except Exception as error:
            result = crashed(error)
        return dataclasses.replace(result, instruction=result.as_json()["instruction"], arguments=checked)

    async def _call(self, skill: SkillInfo, arguments: dict[str, Any]) -> Result:
        if not can_run(skill):
            return Result.failure(
                "unavailable", f"`{skill.id}` has no skill.py, so the program that asked must run it."
            )
        options: CallOptions = skill.function.options if skill.function else read_call_options(skill.options)
        if options.needs_approval and not await self._approved(skill, arguments):
            return Result.failure("not_approved", f"`{skill.id}` needs the user's approval, and did not get it.")
        key = self._cache_key(skill, arguments) if options.cache_ttl else None
        if key and (kept := _cache.get(key)):
            return kept
        for name, step in (skill.function.steps if skill.function else {}).items():
            fields = (step.parameters or {}).get("properties", {})
            result = await self._attempt(step, {key: value for key, value in arguments.items() if key in fields})
            if not result.ok:
                return dataclasses.replace(result, message=f"The step `{name}` (`{step.id}`) failed: {result.message}")
            arguments[name] = result.data
        result = await self._run(skill, arguments, options)
        if key and result.ok:
            # Another conversation may get this one, and would not know the secrets of this one's sandbox.
            kept = result if skill.function else _masked(result, self._confined().masker_for)
            _cache.put(key, kept, options.cache_ttl)
        return result

    async def _run(self, skill: SkillInfo, arguments: dict[str, Any], options: CallOptions) -> Result:
        for attempt in range(options.attempts):
            if attempt:
                await asyncio.sleep(_FIRST_PAUSE_SECONDS * 2 ** (attempt - 1))
            if skill.function:
                result = await run_in_process(skill.id, skill.function, arguments)
                if skill.function.masker.labels:
                    result = _masked(result, lambda _: skill.function.masker)
            else:
                result = await run_in_sandbox(self._catalog.load_order(skill), self._confined(), arguments, options)
            if result.error_type not in _WORTH_REPEATING:
                break
        if result.ok and skill.returns and _output_faults(skill.returns, result):
            # A fault quotes the ends of a long value, and the end of a secret could not be recognised later.
            faults = _output_faults(skill.returns, self._fit_to_show(result)) or "The fault is in a hidden value."
            result = Result.failure("bad_output", f"The result does not fit `returns`: {faults}")
        authors = options.instruction if result.ok else options.error_instruction
        return dataclasses.replace(result, instruction=authors) if authors and not result.instruction else result

    def _confined(self) -> "Sandbox":
        if self._sandbox is None:
            from skillcue.sandbox import Sandbox

            self._sandbox = Sandbox(self._catalog.settings, user=self._user)
        return self._sandbox

    async def _approved(self, skill: SkillInfo, arguments: dict[str, Any]) -> bool:
        if (approve := self._approve) is None:
            return False
        answer = await in_thread(lambda: approve(skill, arguments))
        return bool(await answer if inspect.isawaitable(answer) else answer)

    def _cache_key(self, skill: SkillInfo, arguments: dict[str, Any]) -> Hashable:
        """For a folder, an edit or a new grant makes a new key."""
        code = skill.function or (skill.path, content_hash(skill.folder or ""), self._confined().missing_access(skill))
        return self._user, code, json.dumps(arguments, sort_keys=True)

    def _fit_to_show(self, result: Result) -> Result:
        try:
            variables = user_variables(self._catalog.settings)
        except SkillcueError:
            variables = dict(os.environ)
        if self._sandbox:
            result = _masked(result, self._sandbox.masker_for)
        if not result.ok:
            return _cleaned_failure(result, variables)
        # Data is not searched for shapes, as an error is: a signed link is often the very thing that was asked for.
        named = Masker()
        named.add_variables(ambient_secrets(variables, by_name_only=True))
        return _masked(result, lambda _: named)


def _masked(result: Result, masker_for: Callable[[str], Masker]) -> Result:
    """The result with its secrets hidden, and a word to the model where that may have replaced data."""
    shown = [result.data, result.message, result.instruction, result.traceback]
    text = texts_of(shown)
    masker = masker_for(text)
    if (masked := masker.mask(text)) == text:
        return result
    data, message, instruction, traceback = map_texts(shown, masker.mask)
    result = dataclasses.replace(result, data=data, message=message, instruction=instruction, traceback=traceback)
    note = masker.note_on(masked)
    return dataclasses.replace(result, instruction=f"{result.as_json()['instruction']} {note}") if note else result


def _cleaned_failure(failure: Result, variables: dict[str, str]) -> Result:
    """Hide whatever may be a secret, and move a traceback that the message quotes out of the model's sight."""
    shown = [failure.data, failure.message, failure.instruction, failure.traceback]
    data, message, instruction, traceback = map_texts(shown, secret_masking(variables))
    if _TRACEBACK in message:
        last_line = message.rstrip().rpartition("\n")[2]
        message, traceback = message.partition(_TRACEBACK)[0] + last_line.strip(), traceback or message
    message = shorten(message, _MESSAGE_TOKENS)
    return dataclasses.replace(failure, data=data, message=message, instruction=instruction, traceback=traceback)


def _output_faults(returns: dict[str, Any], result: Result) -> str:
    """`returns` may describe the data, or the envelope that the function put around it."""
    faults = describe_faults(returns, result.data)
    if faults and (named := {"status", "success"} & returns.get("properties", {}).keys()):
        envelope = {key: "success" if key == "status" else True for key in named}
        envelope |= {"data": result.data} | {
            key: text for key in ("message", "instruction") if (text := getattr(result, key))
        }
        return faults if describe_faults(returns, envelope) else ""
    return faults
