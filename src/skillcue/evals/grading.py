"""Grades what a subject did against a case, wherever code can tell. Each function returns what was wrong."""

import json
import posixpath
import re
from collections.abc import Callable, Collection, Sequence
from typing import Any

from skillcue.catalog import Case, Check
from skillcue.support.text import shorten

_FAULTS = {"contains": "lacks", "lacks": "contains", "matches": "does not match", "never_matches": "matches"}


def loading_problems(case: Case, loaded: Collection[str], verb: str = "loaded") -> list[str]:
    problems = [f"{verb} `{id}`, which the case rules out" for id in case.unwanted(loaded)]
    missing = case.missing(loaded)
    return [f"expected {_quoted(missing)}, but {verb} {_quoted(loaded) or 'nothing'}"] if missing else problems


def argument_problems(case: Case, calls: Sequence[tuple[str, Any]]) -> list[str]:
    """One call of an expected skill must hold all the arguments that the case names."""
    given = [arguments for id, arguments in calls if id in (*case.expect, *case.acceptable)]
    if any(_same(case.arguments, arguments) for arguments in given):
        return []
    wanted, last = (shorten(json.dumps(value, ensure_ascii=False), 80) for value in (case.arguments, given[-1:]))
    return [
        f"expected the arguments {wanted}, but " + (f"got {last[1:].removesuffix(']')}" if given else "saw no call")
    ]


def reading_problems(case: Case, read: Collection[str], commands: Sequence[str]) -> list[str]:
    """`read` holds paths that start with their skill's id. A command that names the file counts too, as `cat` does."""

    def was_read(path: str) -> bool:
        return any(f"/{other}".endswith(f"/{path}") for other in read) or any(path in line for line in commands)

    return [f"{path} was not read" for path in case.reads if not was_read(posixpath.normpath(path.replace("\\", "/")))]


def check_problems(checks: Sequence[Check], answer: str, text_of: Callable[[str], str | None]) -> list[str]:
    """`text_of` gives a made file's text, or None if there is no such file. Phrases match in any letter case."""
    problems = []
    for check in checks:
        text = text_of(check.file) if check.file else answer
        if text is None:
            problems.append(f"{check.file} was not made")
        elif not _holds(check, text):
            problems.append(f"{check.file or 'the answer'} {_FAULTS[check.kind]} `{check.value}`")
    return list(dict.fromkeys(problems))


def _holds(check: Check, text: str) -> bool:
    if check.kind in ("contains", "lacks"):
        return (check.value.casefold() in text.casefold()) == (check.kind == "contains")
    return check.kind == "exists" or bool(re.search(check.value, text, re.MULTILINE)) == (check.kind == "matches")


def _same(wanted: Any, given: Any) -> bool:
    """Whether a value from a case, where YAML left every scalar as text, means the same as an argument."""
    if isinstance(wanted, dict):
        return isinstance(given, dict) and all(_same(value, given.get(key)) for key, value in wanted.items())
    if isinstance(wanted, list):
        return isinstance(given, list) and len(given) == len(wanted) and all(map(_same, wanted, given))
    if wanted is None or given is None:
        return wanted is given
    text = str(wanted).strip().casefold()
    if isinstance(given, bool):
        return text in (("true", "yes") if given else ("false", "no"))
    if isinstance(given, int | float):
        try:
            return float(text) == given
        except (ValueError, OverflowError):
            return False
    return text == str(given).strip().casefold()


def _quoted(ids: Collection[str]) -> str:
    return ", ".join(f"`{id}`" for id in ids)
