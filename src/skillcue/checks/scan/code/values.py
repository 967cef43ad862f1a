"""What the scan knows of a value without running anything: its text as far as it is constant, and its taints."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

GAP = "⦃"
"""Opens a part of a text that is not constant. Shells read it as a letter, so such a text still parses."""
_MAX_TEXT = 100_000  # Stops a text that doubles on every line.
_MAX_ITEMS = 200


class Taint:
    """Where a value came from. These are plain strings, since the last two are prefixes."""

    INPUT = "input"
    DOWNLOADED = "downloaded"
    DECODED = "decoded"
    CREDENTIALS = "credentials"
    ENVIRONMENT = "environment"
    DOTENV = "dotenv"  # Secrets that a program may rightly sign in with, such as those in a project's `.env`.
    BUNDLED = "bundled"  # A path that starts from the script's own.
    SHELL_OUTPUT = "shell"  # What an interactive shell prints, which only a remote shell sends to the network.
    VARIABLE = "$"  # Followed by the name of an environment variable.
    ADDRESS = "@"  # Followed by the address of a download.


class Value(NamedTuple):
    """A tuple, since a scan makes millions."""

    text: str
    taints: frozenset[str] = frozenset()
    name: str = ""
    """The dotted name of the module or function that it is, whatever the code calls it."""
    items: tuple["Value", ...] = ()
    fields: "dict[str, Value] | None" = None

    @property
    def constant(self) -> bool:
        return GAP not in self.text

    def with_taints(self, taints: Iterable[str]) -> "Value":
        return Value(self.text, self.taints.union(taints), self.name, self.items, self.fields)

    def taints_after(self, prefix: str) -> list[str]:
        return sorted(taint[1:] for taint in self.taints if taint[0] == prefix)

    def split_words(self) -> list["Value"]:
        """The words of the text. Only those that are not constant are tainted."""
        return [Value(word, self.taints) if GAP in word else Value(word) for word in self.text.split()]


def gap(label: str) -> str:
    """A placeholder for unknown text. Its label lets a path be recognised when it is used again."""
    return f"{GAP}{label}⦄"


EMPTY = Value("")
UNKNOWN = Value(gap(""))


def unknown(label: str, *taints: str) -> Value:
    return Value(gap(label), frozenset(taints))


def taints_of(values: Iterable[Value]) -> frozenset[str]:
    taints = EMPTY.taints
    for value in values:
        if value.taints:
            taints = taints | value.taints if taints else value.taints
    return taints


def derive(values: Iterable[Value], label: str = "") -> Value:
    """Something made from these values in an unknown way."""
    return Value(gap(label), taints_of(values))


def concat(values: Sequence[Value], separator: str = "") -> Value:
    text = separator.join([value.text for value in values])
    return Value(text if len(text) <= _MAX_TEXT else text[:_MAX_TEXT] + UNKNOWN.text, taints_of(values))


def list_of(values: Sequence[Value]) -> Value:
    text = UNKNOWN.text if any(GAP in value.text for value in values) else ""
    return Value(text, taints_of(values), "", tuple(values[:_MAX_ITEMS]))


def flatten(values: Iterable[Value]) -> list[Value]:
    """The values, with each list replaced by its items."""
    return [item for value in values for item in value.items or [value]]


def merge(old: Value, new: Value) -> Value:
    """A value that may be one or the other. It has the taints of both, and the text that says more."""
    new_is_vague = not new.items and (not new.text or new.text[0] == GAP)
    best = old if new_is_vague and (old.text or old.items) else new
    return Value(best.text, old.taints | new.taints, new.name or old.name, best.items, new.fields or old.fields)
