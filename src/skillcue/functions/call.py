"""Calls function skills: arguments, approval, cache, chain, retries and the check of the output, in that order.

A function that the user's program imported runs in this process. A folder's skill.py always runs in the sandbox.
"""

import asyncio
import functools
import inspect
import json
import os
import threading
import time
import traceback
from collections.abc import Awaitable, Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cachetools
import msgspec

from skillcue.catalog import CallOptions, Catalog, SkillInfo, content_hash, read_call_options, user_variables
from skillcue.errors import SkillcueError
from skillcue.functions.arguments import ArgumentError, check_arguments, describe_errors
from skillcue.functions.chain import StepDataError
from skillcue.functions.declare import FunctionCode
from skillcue.functions.result import Result, clean_failure, mask_result, parse_result
from skillcue.support.files import MEGABYTE
from skillcue.support.redaction import Masker, ambient_secrets
from skillcue.support.threads import in_thread, run_sync

if TYPE_CHECKING:
    from skillcue.sandbox import Outcome, Sandbox

Approve = Callable[[SkillInfo, dict[str, Any]], bool | Awaitable[bool]]

_RETRIED_ERRORS = ("timeout", "crash")
_FIRST_PAUSE_SECONDS = 0.2
_RUNNER = Path(__file__).with_name("skill_runner.py")
_MAX_RESULT_BYTES = 32 * MEGABYTE
_MAX_STDERR_CHARACTERS = 4000
_CACHE_BYTES = 64 * MEGABYTE
_MIN_CACHED_BYTES = _CACHE_BYTES // 4096  # What a small result counts as, so that their number is limited too.

# Each result is cached with its expiry, and as JSON, so that no caller can change what the next one gets.
_cache: "cachetools.LRUCache[Hashable, tuple[float, str]]" = cachetools.LRUCache(
    _CACHE_BYTES, getsizeof=lambda item: max(len(item[1]), _MIN_CACHED_BYTES)
)
_cache_lock = threading.Lock()


def can_run(skill: SkillInfo) -> bool:
    """False for a skill that is only described, such as a manifest with no skill.py: whoever asked runs that one."""
    if skill.function is not None:
        return True
    return skill.kind == "function" and skill.folder is not None and os.path.isfile(skill.folder / "skill.py")


class Caller:
    """Calls function skills for one user. Whatever happens comes back as a Result.

    `approve` is asked before each skill that needs approval; without it, those are refused.
    """

    def __init__(
        self, catalog: Catalog, *, sandbox: "Sandbox | None" = None, user: str = "", approve: Approve | None = None
    ) -> None:
        self._catalog = catalog
        self._sandbox = sandbox
        self._user = user
        self._approve = approve

    def call(self, skill: SkillInfo | str, arguments: dict[str, Any] | str | None = None) -> Result:
        return run_sync(self.acall(skill, arguments))

    async def acall(self, skill: SkillInfo | str, arguments: dict[str, Any] | str | None = None) -> Result:
        return self._hide_secrets(await self._call_unmasked(skill, arguments))

    async def _call_unmasked(self, skill: SkillInfo | str, arguments: dict[str, Any] | str | None) -> Result:
        """The result with any secrets still in it, as the next step of a chain needs it."""
        checked = None
        try:
            skill = self._catalog.get(skill) if isinstance(skill, str) else skill
            if skill.kind == "function":
                checked = check_arguments(skill.parameters or {}, arguments)
                result = await self._call_checked(skill, dict(checked))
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
            result = _crash(error)
        return replace(result, instruction=result.next_step, arguments=checked)

    async def _call_checked(self, skill: SkillInfo, arguments: dict[str, Any]) -> Result:
        if not can_run(skill):
            message = f"`{skill.id}` has no skill.py, so the program that asked must run it."
            return Result.failure("unavailable", message)
        options: CallOptions = skill.function.options if skill.function else read_call_options(skill.options)
        if options.needs_approval and not await self._ask_approval(skill, arguments):
            return Result.failure("not_approved", f"`{skill.id}` needs the user's approval, and did not get it.")
        key = self._cache_key(skill, arguments) if options.cache_ttl else None
        if key and (cached := _read_cache(key)):
            return cached
        for name, step in (skill.function.steps if skill.function else {}).items():
            fields = (step.parameters or {}).get("properties", {})
            result = await self._call_unmasked(
                step, {field: arguments[field] for field in arguments if field in fields}
            )
            if not result.ok:
                return replace(result, message=f"The step `{name}` (`{step.id}`) failed: {result.message}")
            arguments[name] = result.data
        result = await self._run(skill, arguments, options)
        if key and result.ok:
            # Another conversation may get this result, and would not know the secrets of this one's sandbox.
            shareable = result if skill.function else mask_result(result, self._get_sandbox().masker_for)
            _write_cache(key, shareable, options.cache_ttl)
        return result

    async def _run(self, skill: SkillInfo, arguments: dict[str, Any], options: CallOptions) -> Result:
        for attempt in range(options.attempts):
            if attempt:
                await asyncio.sleep(_FIRST_PAUSE_SECONDS * 2 ** (attempt - 1))
            if skill.function:
                result = await _run_in_process(skill.id, skill.function, arguments)
                result = _hide_own_secrets(result, skill.function)
            else:
                load_order = self._catalog.load_order(skill)
                result = await _run_in_sandbox(load_order, self._get_sandbox(), arguments, options.timeout)
            if result.error_type not in _RETRIED_ERRORS:
                break
        if result.ok and skill.returns and _check_output(skill.returns, result):
            # Mask first: an error quotes the ends of a long value, and a piece of a secret cannot be recognised later.
            errors = _check_output(skill.returns, self._hide_secrets(result)) or "The error is in a hidden value."
            result = Result.failure("bad_output", f"The result does not fit `returns`: {errors}")
        declared = options.instruction if result.ok else options.error_instruction
        return replace(result, instruction=declared) if declared and not result.instruction else result

    def _get_sandbox(self) -> "Sandbox":
        if self._sandbox is None:
            from skillcue.sandbox import Sandbox

            self._sandbox = Sandbox(self._catalog.settings, user=self._user)
        return self._sandbox

    async def _ask_approval(self, skill: SkillInfo, arguments: dict[str, Any]) -> bool:
        if (approve := self._approve) is None:
            return False
        answer = await in_thread(lambda: approve(skill, arguments))
        return bool(await answer if inspect.isawaitable(answer) else answer)

    def _cache_key(self, skill: SkillInfo, arguments: dict[str, Any]) -> Hashable:
        code = skill.function
        if code is None:  # For a folder, an edit or a new grant makes a new key.
            code = (skill.path, content_hash(skill.folder or ""), self._get_sandbox().missing_access(skill))
        return self._user, code, json.dumps(arguments, sort_keys=True)

    def _hide_secrets(self, result: Result) -> Result:
        try:
            variables = user_variables(self._catalog.settings)
        except SkillcueError:
            variables = dict(os.environ)
        if self._sandbox:
            result = mask_result(result, self._sandbox.masker_for)
        if not result.ok:
            return clean_failure(result, variables)
        masker = _data_masker(tuple(variables.items()))
        return mask_result(result, lambda _: masker)


@functools.lru_cache(maxsize=8)
def _data_masker(variables: tuple[tuple[str, str], ...]) -> Masker:
    """Unlike an error, data keeps what only looks like a credential: a signed link is often what was asked for."""
    masker = Masker()
    masker.add_variables(ambient_secrets(dict(variables), guess=False))
    return masker


def _hide_own_secrets(result: Result, function: FunctionCode) -> Result:
    masker = function.masker if result.ok else function.error_masker()
    return mask_result(result, lambda _: masker) if masker.labels else result


def _read_cache(key: Hashable) -> Result | None:
    with _cache_lock:
        expiry, text = _cache.get(key, (0, ""))
    return replace(Result(**json.loads(text)), cached=True) if expiry > time.monotonic() else None


def _write_cache(key: Hashable, result: Result, seconds: float) -> None:
    text = json.dumps(vars(result))
    if len(text) <= _CACHE_BYTES:
        with _cache_lock:
            _cache[key] = (time.monotonic() + seconds, text)


def _check_output(returns: dict[str, Any], result: Result) -> str:
    """How the result differs from `returns`, which may describe the data or the function's envelope around it."""
    errors = describe_errors(returns, result.data)
    properties = returns.get("properties", {})
    flags = {key: value for key, value in {"status": "success", "success": True}.items() if key in properties}
    if not errors or not flags:
        return errors
    texts = {key: text for key in ("message", "instruction") if (text := getattr(result, key))}
    return errors if describe_errors(returns, {**flags, "data": result.data, **texts}) else ""


def _timeout(name: str, seconds: float) -> Result:
    return Result.failure("timeout", f"`{name}` did not finish within {seconds:g} seconds.")


def _crash(error: BaseException) -> Result:
    message = f"{type(error).__name__}: {error}".removesuffix(": ")
    return Result.failure("crash", message, traceback="".join(traceback.format_exception(error)))


async def _run_in_process(name: str, function: FunctionCode, arguments: dict[str, Any]) -> Result:
    keywords = function.convert(arguments)

    def run_blocking() -> Any:
        value = function.run(**keywords)
        return list(value) if inspect.isgenerator(value) else value  # Its body must run under the timeout too.

    deadline = asyncio.timeout(function.options.timeout)
    try:
        async with deadline:
            value = function.run(**keywords) if function.is_async else await in_thread(run_blocking)
            if inspect.isasyncgen(value):
                value = [item async for item in value]
            return _serialize(await value if inspect.isawaitable(value) else value)
    except BaseException as error:
        if deadline.expired() and isinstance(error, TimeoutError):
            return _timeout(name, function.options.timeout)
        if _is_cancellation(error, function):
            raise
        return _crash(error)


def _is_cancellation(error: BaseException, function: FunctionCode) -> bool:
    """Whether the caller is stopping this call. A skill's own `sys.exit` or cancelled task is just its crash."""
    if isinstance(error, KeyboardInterrupt):
        return function.is_async and threading.current_thread() is threading.main_thread()
    if isinstance(error, asyncio.CancelledError):
        return bool((task := asyncio.current_task()) and task.cancelling())
    return isinstance(error, GeneratorExit)


def _serialize(value: Any) -> Result:
    """What a function returned, as a Result whose data is plain JSON."""
    import pydantic_core

    def fallback(item: Any) -> Any:
        if hasattr(item, "tolist"):  # NumPy's arrays and numbers.
            return item.tolist()
        raise ValueError(f"it holds a value of the type {type(item).__name__}")

    data = value.data if isinstance(value, Result) else value
    try:
        data = msgspec.json.decode(pydantic_core.to_json(data, inf_nan_mode="null", fallback=fallback))
    except ValueError as error:
        cause = str(error).rpartition("Error: ")[2]  # Pydantic puts the names of exception classes before it.
        return Result.failure("bad_output", f"The result cannot be written as JSON: {cause}.")
    return replace(value, data=data) if isinstance(value, Result) else parse_result(data)


async def _run_in_sandbox(
    load_order: Sequence[SkillInfo], sandbox: "Sandbox", arguments: dict[str, Any], timeout: float
) -> Result:
    """Call the last of the skills. The others are its dependencies. The result is not masked yet."""
    skill = load_order[-1]
    cancelled = threading.Event()

    def run() -> Result:
        folder = sandbox.add_skills(load_order)[skill.id]
        program = f"{_RUNNER.read_text('utf-8')}\nmain({folder!a}, {skill.name!a}, {json.dumps(arguments)!a})\n"
        outcome = sandbox.run(
            ["python", "-P", "-"],  # -P: a file that the model put in the workspace must not stand in for a module.
            skill=skill,
            timeout=timeout,
            stdin=program.encode(),
            output_limit=_MAX_RESULT_BYTES,
            cancelled=cancelled,
            mask_stdout=False,  # A label in place of a number would break the JSON.
        )
        result = _timeout(skill.id, timeout) if outcome.timed_out else _parse_report(outcome)
        return _add_sandbox_hints(result, outcome, sandbox.missing_access(skill))

    try:
        return await in_thread(run)
    finally:
        cancelled.set()


def _parse_report(outcome: "Outcome") -> Result:
    """The result that skill_runner.py printed."""
    if not outcome.stdout:
        return Result.failure("crash", f"skill.py ended with status {outcome.exit_code} before it returned.")
    try:
        report = json.loads(outcome.stdout, parse_constant=lambda _: None)
        if "value" in report:
            return parse_result(report["value"])
        return Result.failure(report["error_type"], report["message"], traceback=report["traceback"])
    except (ValueError, TypeError, KeyError, RecursionError):
        message = f"The result is damaged, or larger than {_MAX_RESULT_BYTES // MEGABYTE} MB."
        return Result.failure("bad_output", message)


def _add_sandbox_hints(result: Result, outcome: "Outcome", missing_access: str) -> Result:
    """A skill that was denied something often hides that behind an answer of its own, so say what the sandbox knows."""
    hint = "" if outcome.timed_out else outcome.hint
    hints = " ".join(dict.fromkeys([*missing_access.splitlines(), *hint.splitlines()]))
    if result.ok:
        instruction = f"{result.next_step} If the data is incomplete, tell the user this: {hints}"
        return replace(result, instruction=instruction) if hints else result
    details = result.traceback or outcome.stderr[-_MAX_STDERR_CHARACTERS:]
    needs_grant = missing_access or (outcome.needs_grant and not outcome.timed_out)
    if needs_grant and result.error_type != "bad_arguments":
        return Result.failure("not_granted", f"{hints}\nThe skill said: {result.message}", traceback=details)
    return replace(result, message=f"{result.message}\n{hint}".strip(), traceback=details)


def ids_needing_approval(skill: SkillInfo) -> Iterator[str]:
    """The skill and a chain's steps. Ask for them together, since a repeated call would run the earlier ones again."""
    if skill.options.get("needs_approval"):
        yield skill.id
    for step in skill.function.steps.values() if skill.function else ():
        yield from ids_needing_approval(step)
