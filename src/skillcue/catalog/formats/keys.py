"""Reads keys and values as people type them, in a frontmatter or in JSON, and reports each that cannot be used."""

import functools
import json
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from skillcue.catalog import limits
from skillcue.catalog.finding import Finding, UnreadableFileError
from skillcue.support.text import closest, one_line, shorten

RESTRICTIONS = {
    "disable-model-invocation": True,
    "user-invocable": False,
    "allow_implicit_invocation": False,
    "needs_approval": True,
}
"""The flags that restrict a skill, each with the value that does. In doubt, that value is the safer mistake."""
QUOTES = "\"'`“”‘’「」«»„"
_USUAL_FLAGS = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)
_FLAGS = _USUAL_FLAGS | dict.fromkeys(("y", "t", "是"), True) | dict.fromkeys(("n", "f", "否"), False)
_UNSET = (None, "null", "Null", "NULL", "~")
_NOT_MISSPELT = ("mode", "modes", "models", "content", "contents", "contexts", "required", "requirements", "skill")


@dataclass(frozen=True)
class WrittenKey:
    """One key as it was written, with its value."""

    key: str
    value: Any
    line: int


def flag_of(value: Any) -> bool | None:
    """True or false in any of the ways that people write them, or None."""
    return _FLAGS.get(unicodedata.normalize("NFKC", str(value)).strip(QUOTES + " ").lower())


def split_names(*values: Any) -> tuple[str, ...]:
    """The distinct words of lists, or of text that is separated by spaces or commas."""
    found: list[str] = []
    for value in values:
        if isinstance(value, list):
            found += [one_line(item).strip(QUOTES) for item in value if isinstance(item, str)]
        elif isinstance(value, str) and value not in _UNSET:
            found += re.split(rf"[\s,，、\[\]{QUOTES}]+", value)
    return tuple(dict.fromkeys(filter(None, found)))


@functools.lru_cache(maxsize=4096)
def match_key(written: str, known: tuple[str, ...]) -> tuple[str | None, bool]:
    """The known key that a written one stands for, and whether only letter case and separators tell them apart."""
    by_letters = {_letters(key): key for key in known}
    letters = _letters(written)
    if letters in by_letters:
        return by_letters[letters], True
    close = None if letters in _NOT_MISSPELT else closest(letters, by_letters, 0.82)
    return by_letters.get(close or ""), False


class KeyReader:
    """Reads one file's keys, and collects the findings about them."""

    def __init__(self, path: str, line_of: Callable[[str], int]) -> None:
        self.findings: list[Finding] = []
        self.line_of = line_of
        self._path = path

    def warn(self, line: int, code: str, message: str) -> None:
        self.findings.append(Finding(self._path, line, "warning", code, message))

    def group(self, mapping: Mapping[str, Any], known: tuple[str, ...]) -> defaultdict[str, list[WrittenKey]]:
        """What was written for each known key, under any spelling. A misspelt key counts only if it restricts."""
        found = defaultdict(list)
        for spelling, value in mapping.items():
            key, exact = match_key(spelling, known)
            if key is None or value in _UNSET:
                continue
            line = self.line_of(spelling)
            if not exact:
                outcome = "It was read as that, to be safe" if key in RESTRICTIONS else "It was not read"
                self.warn(line, "unknown-key", f"`{spelling}` is not a known key: did you mean `{key}`? {outcome}.")
            elif spelling.replace("_", "-") != key.replace("_", "-"):
                self.warn(line, "unknown-key", f"`{spelling}` was read as `{key}`, but other tools may not. Rename it.")
            if exact or key in RESTRICTIONS:
                found[key].append(WrittenKey(spelling, value, line))
        return found

    def one(self, written: list[WrittenKey]) -> Any:
        """The first value, or None. Any other that differs gets a warning."""
        for other in written[1:]:
            if other.value != written[0].value:
                message = f"`{other.key}` is given twice with different values, and the first was read. Keep one."
                self.warn(other.line, "duplicate-key", message)
        return written[0].value if written else None

    def text(self, written: list[WrittenKey]) -> str:
        value = self.one(written)
        items = value if isinstance(value, list) else [value or ""]
        if all(isinstance(item, str) for item in items):
            return one_line(" ".join(items))
        self.warn_ignored(written[0], "text")
        return ""

    def names(self, written: list[WrittenKey]) -> tuple[str, ...]:
        for one in written:
            if not all(isinstance(item, str) for item in (one.value if isinstance(one.value, list) else [one.value])):
                self.warn_ignored(one, "a list of names")
        return split_names(*(one.value for one in written))

    def flag(self, key: str, written: list[WrittenKey], text: str = "") -> bool:
        """A flag's value. A restriction also holds if it is found in a line of `text` that was not read as a key."""
        safe = RESTRICTIONS.get(key, False)
        values = {self._read_flag(one, safe) for one in written}
        if len(values) > 1:
            message = f"`{key}` is given as both true and false, so it counts as {str(safe).lower()}. Keep one."
            self.warn(written[-1].line, "duplicate-key", message)
        if key not in RESTRICTIONS:
            return values == {True}
        if safe in values:
            return safe
        for stray in _lines_with(key).finditer(text):
            if flag_of(stray[1]) is safe:
                message = f"`{key}` is misplaced or repeated. It counts as {str(safe).lower()}, to be safe. Correct it."
                self.warn(text.count("\n", 0, stray.start()) + 1, "option-invalid", message)
                return safe
        return not safe

    def shared_fields(self, keys: Mapping[str, list[WrittenKey]], head: str = "") -> dict[str, Any]:
        """The fields of SkillInfo that a frontmatter and a manifest write alike. `head` is as `text` in `flag`."""
        return {
            "depends": self.names(keys["depends"]),
            "depends_line": keys["depends"][0].line if keys["depends"] else 1,
            "manual_only": self.flag("disable-model-invocation", keys["disable-model-invocation"], head),
            "user_invocable": self.flag("user-invocable", keys["user-invocable"], head),
            "pinned": self.flag("pinned", keys["pinned"]),
            "hosts": self.names(keys["hosts"]),
            "env": self.names(keys["env"]),
        }

    def warn_ignored(self, written: WrittenKey, wanted: str) -> None:
        self.warn(written.line, "option-invalid", f"{_describe(written)}, which was not read. Write {wanted}.")

    def _read_flag(self, written: WrittenKey, safe: bool) -> bool:
        flag = flag_of(written.value)
        if flag is None:
            message = f"{_describe(written)}, so it counts as {str(safe).lower()}, to be safe. Write true or false."
            self.warn(written.line, "option-invalid", message)
            return safe
        if str(written.value).lower() not in _USUAL_FLAGS:
            message = f"{_describe(written)}. It was read, but other tools may not. Write {str(flag).lower()}."
            self.warn(written.line, "option-invalid", message)
        return flag


def _letters(key: str) -> str:
    return re.sub(r"[\W_]", "", key).lower()


def _lines_with(key: str) -> re.Pattern[str]:
    return re.compile(rf"(?im)^[ \t\"'-]*{re.sub('[-_]', '[-_ ]?', key)}[ \t\"':：=]+([^\s,#]+)")


def _describe(written: WrittenKey) -> str:
    value = shorten(one_line(str(written.value)), 12)
    return f"`{written.key}` is `{value}`" if value else f"`{written.key}` is empty"


def expand_indents(text: str) -> str:
    """The text with spaces for its indents, since YAML allows nothing else there."""
    return re.sub(r"(?m)^[^\S\n]+", lambda indent: " " * len(indent[0].expandtabs(2)), text)


def parse_json(path: str, text: str) -> tuple[Any, list[Finding]]:
    """The value, and a warning if comments, trailing commas or single quotes had to be tolerated."""
    try:
        return json.loads(text, strict=False, object_pairs_hook=_reject_duplicates), []
    except json.JSONDecodeError as error:
        import pyjson5

        try:
            value = pyjson5.decode(text, maxdepth=limits.NESTING)
        except pyjson5.Json5Exception:
            message = f"it is not valid JSON: {error.msg}, at column {error.colno}. Fix it there."
            raise UnreadableFileError("invalid-json", message, error.lineno) from error
        message = "it has a comment, a trailing comma or loose quotes, which other tools will refuse. Remove them."
        return value, [Finding(path, error.lineno, "warning", "loose-json", message)]
    except (RecursionError, ValueError) as error:
        message = "it nests too deeply, or holds a number too long to read. Simplify it."
        raise UnreadableFileError("too-deep", message) from error


def _reject_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if mapping.setdefault(key, value) is not value and mapping[key] != value:
            message = f"`{key}` is given twice in one object, with different values. Keep one."
            raise UnreadableFileError("duplicate-key", message)
    return mapping
