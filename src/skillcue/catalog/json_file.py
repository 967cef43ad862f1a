"""Reads JSON as people type it."""

import json
from typing import Any

from skillcue.catalog import limits
from skillcue.catalog.finding import Finding, UnreadableFileError


def parse_json(path: str, text: str) -> tuple[Any, list[Finding]]:
    """The value, and a warning if comments, trailing commas or single quotes had to be read past."""
    try:
        return json.loads(text, strict=False, object_pairs_hook=_mapping), []
    except json.JSONDecodeError as error:
        import pyjson5

        try:
            value = pyjson5.decode(text, maxdepth=limits.NESTING)
        except pyjson5.Json5Exception:
            message = f"it is not valid JSON: {error.msg}, at column {error.colno}. Mend it there."
            raise UnreadableFileError("invalid-json", message, error.lineno) from error
        message = "it has a comment, a trailing comma or loose quotes, which other tools will refuse. Remove them."
        return value, [Finding(path, error.lineno, "warning", "loose-json", message)]
    except (RecursionError, ValueError) as error:
        raise UnreadableFileError(
            "too-deep", "it nests too deeply, or holds a number too long to read. Simplify it."
        ) from error


def _mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if mapping.setdefault(key, value) is not value and mapping[key] != value:
            raise UnreadableFileError(
                "duplicate-key", f"`{key}` is given twice in one object, with different values. Keep one."
            )
    return mapping
