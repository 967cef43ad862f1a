"""Calls the function in a folder's skill.py. This runs inside the sandbox, so it uses only the standard library.

It prints one JSON object: `value`, or `error_type`, `message` and `traceback`.
"""

import importlib.util
import inspect
import json
import os
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from typing import Any


def main(folder: str, name: str, arguments: str) -> None:
    report = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What the skill prints must not mix with the report.
    outcome = _call(folder, name, json.loads(arguments))
    try:
        text = json.dumps(outcome, ensure_ascii=False, default=_to_json)
    except Exception as error:
        text = json.dumps(_failure("bad_output", f"The result cannot be written as JSON: {error}."))
    with report:
        report.write(text.encode(errors="replace"))
    print(outcome.get("traceback", ""), end="", file=sys.stderr)
    sys.exit(int("value" not in outcome))  # The sandbox explains only the commands that fail.


def _call(folder: str, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
    try:
        function = _load_function(folder, name)
        if function is None:
            message = f"skill.py defines no function named `{_identifier(name)}`. Name it as manifest.json does."
            return _failure("crash", message)
        try:
            inspect.signature(function).bind(**arguments)
        except TypeError as error:
            return _failure("bad_arguments", f"The arguments do not fit the function in skill.py: {error}.")
        value = function(**arguments)
        if inspect.iscoroutine(value):
            import asyncio

            value = asyncio.run(value)
        return {"value": list(value) if isinstance(value, Iterator) else value}
    except BaseException as error:
        return _failure("crash", f"{type(error).__name__}: {error}".removesuffix(": "), traceback.format_exc())


def _load_function(folder: str, name: str) -> Callable[..., Any] | None:
    sys.path.insert(0, folder)
    spec = importlib.util.spec_from_file_location("skill", f"{folder}/skill.py", submodule_search_locations=[folder])
    assert spec and spec.loader
    module = sys.modules["skill"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    found = getattr(module, _identifier(name), None)
    return found if callable(found) else None


def _identifier(name: str) -> str:
    return re.sub(r"\W", "_", name)


def _failure(error_type: str, message: str, traceback: str = "") -> dict[str, Any]:
    return {"error_type": error_type, "message": message, "traceback": traceback}


def _to_json(value: Any) -> Any:
    import dataclasses
    import decimal
    import enum
    import uuid

    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    for method in ("model_dump", "isoformat", "tolist", "total_seconds", "__fspath__", "decode"):
        if hasattr(value, method):
            return getattr(value, method)()
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, set | frozenset | Iterator):
        return list(value)
    if isinstance(value, decimal.Decimal | uuid.UUID):
        return str(value)
    raise TypeError(f"it holds a value of the type {type(value).__name__}")
