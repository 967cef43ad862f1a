"""Reads JSON as people type it."""

import json
from typing import Any

from skillcue.catalog import limits
from skillcue.catalog.finding import Finding, Unreadable


def parse_json(path: str, text: str) -> tuple[Any, list[Finding]]:
    """The value, and a warning if comments, trailing commas or single quotes had to be read past."""
    try:
        return json.loads(text, strict=False), []
    except json.JSONDecodeError as error:
        import pyjson5

        try:
            value = pyjson5.decode(text, maxdepth=limits.NESTING)
        except pyjson5.Json5Exception:
            message = f"it is not valid JSON: {error.msg}, at column {error.colno}. Mend it there."
            raise Unreadable("invalid-json", message, error.lineno) from error
        message = "it has a comment, a trailing comma or loose quotes, which other tools will refuse. Remove them."
        return value, [Finding(path, error.lineno, "warning", "loose-json", message)]
    except (RecursionError, ValueError) as error:
        raise Unreadable("too-deep", "it nests too deeply, or holds a number too long to read. Simplify it.") from error
