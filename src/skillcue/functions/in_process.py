"""Runs a function that lives in the user's program."""

import asyncio
import dataclasses
import inspect
import threading
import traceback
from typing import Any

import msgspec

from skillcue.functions.declare import Function
from skillcue.functions.result import Result, result_of
from skillcue.support.threads import in_thread


async def run_in_process(name: str, function: Function, arguments: dict[str, Any]) -> Result:
    keywords = function.convert(arguments)
    deadline = asyncio.timeout(function.options.timeout)
    try:
        async with deadline:
            if function.is_async:
                return _as_result(await function.run(**keywords))
            value = await in_thread(lambda: _drained(function.run(**keywords)))
            value = [item async for item in value] if inspect.isasyncgen(value) else value
            return _as_result(await value if inspect.isawaitable(value) else value)
    except BaseException as error:
        if deadline.expired() and isinstance(error, TimeoutError):
            return timed_out(name, function.options.timeout)
        if _comes_from_outside(error, function):
            raise
        return crashed(error)


def timed_out(name: str, seconds: float) -> Result:
    return Result.failure("timeout", f"`{name}` did not finish within {seconds:g} seconds.")


def crashed(error: BaseException) -> Result:
    message = f"{type(error).__name__}: {error}".removesuffix(": ")
    return Result.failure("crash", message, traceback="".join(traceback.format_exception(error)))


def _comes_from_outside(error: BaseException, function: Function) -> bool:
    """Whether the caller is stopping this call. A skill's own `sys.exit` or cancelled task is just its crash."""
    if isinstance(error, KeyboardInterrupt):
        return function.is_async and threading.current_thread() is threading.main_thread()
    if isinstance(error, asyncio.CancelledError):
        return bool((task := asyncio.current_task()) and task.cancelling())
    return isinstance(error, GeneratorExit)


def _drained(value: Any) -> Any:
    """A generator's body runs as it is read, which must happen under the timeout."""
    return list(value) if inspect.isgenerator(value) else value


def _as_result(value: Any) -> Result:
    import pydantic_core

    data = value.data if isinstance(value, Result) else value
    try:
        data = msgspec.json.decode(pydantic_core.to_json(data, inf_nan_mode="null", fallback=_plain))
    except ValueError as error:
        return Result.failure(
            "bad_output", f"The result cannot be written as JSON: {str(error).rpartition('Error: ')[2]}."
        )
    return dataclasses.replace(value, data=data) if isinstance(value, Result) else result_of(data)


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):  # NumPy's arrays and numbers.
        return value.tolist()
    raise ValueError(f"it holds a value of the type {type(value).__name__}")
