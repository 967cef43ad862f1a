"""Works out what a word of a shell command expands to."""

import codecs
import re
from abc import ABC, abstractmethod

from tree_sitter import Node

from skillcue.checks.scan.code.effects import Effects
from skillcue.checks.scan.code.syntax import text_of
from skillcue.checks.scan.values import (
    DECODED,
    EMPTY,
    GAP,
    INPUT,
    UNKNOWN,
    Value,
    derived,
    either,
    joined,
    listed,
    unknown,
)

_SUBSTITUTIONS = frozenset({"simple_expansion", "expansion", "command_substitution", "arithmetic_expansion"})


class Words(ABC):
    def __init__(self, effects: Effects, gap_marks: frozenset[str]) -> None:
        self._effects, self._gap_marks = effects, gap_marks
        self._variables: dict[str, Value] = {}
        self._arguments: list[Value] | None = None
        """Those of the function being followed. The script's own come from outside."""

    @abstractmethod
    def _printed_by(self, substitution: Node) -> Value:
        """Follow the commands inside `$(…)` or `<(…)`."""

    def _variable(self, name: str) -> Value:
        if name in self._variables:
            return self._variables[name]
        if name in ("@", "*") or (name.isdigit() and name != "0"):
            if self._arguments is None:
                return unknown(name.strip("@*") or "arguments", INPUT)
            chosen = self._arguments[int(name[:3]) - 1 :][:1] if name.isdigit() else self._arguments
            return joined(chosen, " ")._replace(items=() if name.isdigit() else tuple(chosen))
        if name in ("ARGUMENTS", "OPTARG", "REPLY"):
            return unknown(name, INPUT)
        return self._effects.variable(name) if name.isupper() else unknown(name if name.isidentifier() else "")

    def _words(self, node: Node) -> list[Value]:
        """The words that one word of a command becomes."""
        value = self._word(node)
        if value.items:
            return list(value.items)
        if node.type not in ("string", "raw_string") and " " in value.text and not {'"', "'"} & set(text_of(node)):
            return [Value(part, value.marks if GAP in part else EMPTY.marks) for part in value.text.split()]
        return [value]

    def _word(self, node: Node) -> Value:
        kind = node.type
        if kind == "string":
            return self._interpolated(node, node.start_byte + 1, node.end_byte - 1)
        if kind == "raw_string":
            return self._literal(text_of(node)[1:-1])
        if kind == "ansi_c_string":
            text = codecs.decode(text_of(node)[2:-1].encode(), "unicode_escape", "replace")
            return Value(text, frozenset([DECODED] if text_of(node).count("\\x") > 3 else []))
        if kind in ("simple_expansion", "expansion"):
            return self._expansion(node)
        if kind in ("command_substitution", "process_substitution"):
            printed = self._printed_by(node)
            if kind == "command_substitution":
                return printed if printed.text else derived([printed])
            path = Value(f"/proc/self/fd/{node.start_byte}")
            self._effects.files[path.text] = printed
            return path
        if kind == "array":
            items = [word for child in node.named_children for word in self._words(child)]
            return joined(items, " ")._replace(items=listed(items).items)
        if kind == "concatenation":
            return joined([self._word(child) for child in node.children])
        return UNKNOWN if kind == "arithmetic_expansion" else self._literal(text_of(node).replace("\\", ""))

    def _expansion(self, node: Node) -> Value:
        if not node.named_child_count:
            return UNKNOWN
        first, *others = node.named_children
        value = self._variable(text_of(first).partition("[")[0])
        if not others:
            return UNKNOWN if text_of(node).startswith("${#") else value
        rest = joined([self._word(other) for other in others])
        if any(child.type in (":-", "-", ":=", "=") for child in node.children):
            return either(rest, value)
        return value if ":?" in text_of(node) else derived([value, rest], text_of(first).partition("[")[0])

    def _interpolated(self, node: Node, start: int, end: int) -> Value:
        source, offset, parts = node.text or b"", node.start_byte, []

        def add_literal(stop: int) -> None:
            if text := source[start - offset : stop - offset].decode(errors="replace"):
                parts.append(self._literal(re.sub(r'\\(["$`\\])', r"\1", text) if "\\" in text else text))

        for child in node.named_children:
            if child.type in _SUBSTITUTIONS:
                add_literal(child.start_byte)
                parts.append(self._word(child))
                start = child.end_byte
        add_literal(end)
        return parts[0] if len(parts) == 1 else joined(parts)

    def _literal(self, text: str) -> Value:
        return Value(text, self._gap_marks) if GAP in text else Value(text)
