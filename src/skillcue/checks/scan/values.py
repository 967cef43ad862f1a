"""What the scan knows of a value without running anything: its text as far as it is constant, and its origins."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

INPUT = "input"
DOWNLOADED = "downloaded"
DECODED = "decoded"
CREDENTIALS = "credentials"
DOTENV = "dotenv"
"""Marks secrets that a program may rightly sign in with, such as those in a project's `.env`."""
ENVIRONMENT = "environment"
BUNDLED = "bundled"
"""Marks a path that starts from the script's own."""
VARIABLE = "$"
"""Starts the mark of one environment variable, such as `$HOME`."""
ADDRESS = "@"
"""Starts the mark that says where a download came from."""

GAP = "⦃"
"""Opens a part of a text that is not constant. Shells read it as a letter, so such a text still parses."""
_LONGEST_TEXT = 100_000  # Stops a text that doubles on every line.
_MOST_ITEMS = 200


class Value(NamedTuple):
    """A tuple, since a scan makes millions."""

    text: str
    marks: frozenset[str] = frozenset()
    name: str = ""
    """The dotted name of the module or function that it is, whatever the code calls it."""
    items: tuple["Value", ...] = ()
    fields: "dict[str, Value] | None" = None

    @property
    def constant(self) -> bool:
        return GAP not in self.text

    def marked(self, marks: Iterable[str]) -> "Value":
        return Value(self.text, self.marks.union(marks), self.name, self.items, self.fields)

    def marks_after(self, prefix: str) -> list[str]:
        return sorted(mark[1:] for mark in self.marks if mark[0] == prefix)


def gap(label: str) -> str:
    """A stand-in for unknown text. Its label lets a path be recognised when it is used again."""
    return f"{GAP}{label}⦄"


EMPTY = Value("")
UNKNOWN = Value(gap(""))


def unknown(label: str, *marks: str) -> Value:
    return Value(gap(label), frozenset(marks))


def marks_of(values: Iterable[Value]) -> frozenset[str]:
    marks = EMPTY.marks
    for value in values:
        if value.marks:
            marks = marks | value.marks if marks else value.marks
    return marks


def derived(values: Iterable[Value], label: str = "") -> Value:
    """Something made from these values in an unknown way."""
    return Value(gap(label), marks_of(values))


def joined(values: Sequence[Value], separator: str = "") -> Value:
    text = separator.join([value.text for value in values])
    return Value(text if len(text) <= _LONGEST_TEXT else text[:_LONGEST_TEXT] + UNKNOWN.text, marks_of(values))


def listed(values: Sequence[Value]) -> Value:
    text = UNKNOWN.text if any(GAP in value.text for value in values) else ""
    return Value(text, marks_of(values), "", tuple(values[:_MOST_ITEMS]))


def either(old: Value, new: Value) -> Value:
    """A value that may be one or the other. It keeps the text that says more."""
    kept = old if not new.items and (not new.text or new.text[0] == GAP) and (old.text or old.items) else new
    return Value(kept.text, old.marks | new.marks, new.name or old.name, kept.items, new.fields or old.fields)
