"""Follows values through a shell script: its variables, pipes, redirections and functions."""

import functools
import re

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from skillcue.checks.scan.code import file_programs, network_programs  # noqa: F401  # They register their handlers.
from skillcue.checks.scan.code.effects import Effects, any_item
from skillcue.checks.scan.code.programs import run_program
from skillcue.checks.scan.code.shell_words import Words
from skillcue.checks.scan.code.syntax import text_of
from skillcue.checks.scan.values import (
    EMPTY,
    INPUT,
    UNKNOWN,
    Value,
    derived,
    either,
    joined,
    listed,
    unknown,
)

_BRANCHES = frozenset({"if_statement", "case_statement", "while_statement", "c_style_for_statement"})
_SOCKET = re.compile(r"/dev/(?:tcp|udp)/([^/]+)")
_SHELL = re.compile(r"(?:^|[\s/])(?:ba|z|da|k)?sh\b|^exec \d*$")
_FORK_BOMB = re.compile(r"([\w:]+)\s*\|\s*\1\s*&")
_CHECKED = re.compile(r'^[\[ !"]+\$\{?(\w+)\}?"? =~ \^[^`(]*$')
_MOST_CALLS = 200  # of one function; later ones are followed only if they carry new marks


@functools.cache
def _language() -> Language:
    return Language(tree_sitter_bash.language())


def read_shell(effects: Effects, code: Value, stdin: Value = EMPTY) -> Value:
    """Read a script, and return what it prints. The gaps in the code's text carry the code's marks."""
    root = Parser(_language()).parse(code.text.encode(errors="replace")).root_node
    if root.has_error and effects.reading_script:
        effects.record.note("uninspected", "low", "part of it does not parse as shell, and may have been misread")
    return _Script(effects, code.marks).read(root, stdin)


class _Script(Words):
    def __init__(self, effects: Effects, gap_marks: frozenset[str]) -> None:
        super().__init__(effects, gap_marks)
        self._running: set[str] = set()
        self._functions: dict[str, Node] = {}
        self._calls: dict[str, dict[object, Value]] = {}
        self._branching = 0
        self._folder = ""

    def read(self, root: Node, stdin: Value) -> Value:
        printed = self._run(root, stdin)
        for name in reversed(list(self._functions)):
            if name not in self._calls:
                self._call(name, [UNKNOWN] * 9, EMPTY)
        return printed

    def _run(self, node: Node, stdin: Value) -> Value:
        """Follow a statement, and return what it prints."""
        kind = node.type
        if kind == "command":
            return self._command(node, stdin, [])
        if kind == "redirected_statement":
            return self._redirected(node, stdin)
        if kind == "pipeline":
            for part in node.named_children:
                stdin = stdin if part.type == "comment" else self._run(part, stdin)
            return stdin
        if kind == "variable_assignment":
            name, value = node.child_by_field_name("name"), node.child_by_field_name("value")
            adds = node.child_count > 1 and node.children[1].type == "+="
            if name:
                new = self._word(value) if value else EMPTY
                self._assign(text_of(name), joined([self._variable(text_of(name)), new], " ") if adds else new)
        elif kind == "function_definition":
            self._define(node)
        elif kind == "for_statement":
            values = [self._word(value) for value in node.children_by_field_name("value")] or [self._variable("@")]
            self._assign(text_of(node.named_children[0]), any_item(listed(values)))
            return self._run(node.named_children[-1], stdin)
        elif kind == "declaration_command" and text_of(node) in ("export", "export -p", "declare -x"):
            return run_program(self._effects, [Value("env")])
        elif kind == "command_substitution":
            self._word(node)
        elif kind == "test_command" and (checked := _CHECKED.search(text_of(node))):
            old = self._variable(checked[1])
            self._variables[checked[1]] = old._replace(marks=old.marks - {INPUT})
        elif node.named_child_count:
            folder = self._folder
            self._branching += kind in _BRANCHES
            printed = [self._run(child, stdin) for child in node.named_children]
            self._branching -= kind in _BRANCHES
            self._folder = folder if kind == "subshell" else self._folder
            return joined([value for value in printed if value.text or value.marks], "\n")
        return EMPTY

    def _printed_by(self, substitution: Node) -> Value:
        parts = substitution.named_children
        return joined([self._input(p) or EMPTY if p.type == "file_redirect" else self._run(p, EMPTY) for p in parts])

    def _define(self, node: Node) -> None:
        name, body = text_of(node.named_children[0]), node.named_children[-1]
        if name in self._functions and name not in self._calls:
            self._call(name, [UNKNOWN] * 9, EMPTY)
        self._functions[name] = body
        self._calls.pop(name, None)
        if (bomb := _FORK_BOMB.search(text_of(body)[:80])) and bomb[1] == name:
            self._effects.at(node.start_point.row)
            self._effects.destroy("a function starts copies of itself without end")

    def _command(self, node: Node, stdin: Value, more: list[Value]) -> Value:
        words: list[Value] = []
        redirects = []
        for child in node.named_children:
            if child.type == "variable_assignment":
                self._run(child, EMPTY)
            elif child.type.endswith("_redirect"):
                redirects.append(child)
            else:
                words += self._words(child.named_children[0] if child.type == "command_name" else child)
        for redirect in redirects:
            stdin = self._input(redirect) or stdin
        self._effects.at(node.start_point.row)
        printed = self._start(words + more, stdin) if words else EMPTY
        return self._output(node, redirects, printed)

    def _start(self, words: list[Value], stdin: Value) -> Value:
        program = words[0].text
        if program in self._functions and program not in self._running:
            return self._call(program, words[1:], stdin)
        if program in ("read", "mapfile", "readarray"):
            for word in words[1:]:
                if word.text.isidentifier():
                    self._variables[word.text] = stdin if stdin.text else unknown(word.text, INPUT)
            return EMPTY
        if program == "cd":
            self._folder = words[1].text if len(words) > 1 else "~"
        elif program == "rm" and self._folder:
            here = ("*", "./*", ".")
            words = [Value(f"{self._folder.rstrip('/')}/*") if word.text in here else word for word in words]
        return run_program(self._effects, words, stdin)

    def _call(self, name: str, arguments: list[Value], stdin: Value) -> Value:
        calls = self._calls.setdefault(name, {})
        given = [*arguments, stdin]
        key = tuple((value.text, value.marks) for value in given) if len(calls) < _MOST_CALLS else derived(given).marks
        if key not in calls:
            outer, self._arguments = self._arguments, arguments
            self._running.add(name)
            calls[key] = self._run(self._functions[name], stdin)
            self._arguments = outer
            self._running.discard(name)
        return calls[key]

    def _redirected(self, node: Node, stdin: Value) -> Value:
        body, redirects = node.child_by_field_name("body"), node.children_by_field_name("redirect")
        redirects = redirects or [child for child in node.named_children if child.type.endswith("_redirect")]
        after: list[Node] = []
        for redirect in list(redirects):
            if redirect.type == "heredoc_redirect":  # The rest of its first line is parsed as a part of it.
                redirects += redirect.children_by_field_name("redirect")
                after += [child for child in redirect.named_children if child.type in ("pipeline", "command", "list")]
        # The parser hangs a redirection on a whole pipeline or list, though it belongs to the last command.
        while body and body.type in ("pipeline", "list"):
            *earlier, last = body.named_children
            for part in earlier:
                printed = self._run(part, stdin)
                stdin = printed if body.type == "pipeline" else stdin
            body = last
        for redirect in redirects:
            stdin = self._input(redirect) or stdin
        more = [
            self._word(word) for redirect in redirects for word in redirect.children_by_field_name("destination")[1:]
        ]
        if body and body.type == "command":
            printed = self._command(body, stdin, more)
        else:
            printed = self._run(body, stdin) if body else stdin
        printed = self._output(body or node, redirects, printed)
        for statement in after:
            printed = self._run(statement, printed)
        return printed

    def _input(self, redirect: Node) -> Value | None:
        if redirect.type == "herestring_redirect":
            return self._word(redirect.named_children[-1])
        if redirect.type == "heredoc_redirect":
            body = next((child for child in redirect.named_children if child.type == "heredoc_body"), None)
            return self._interpolated(body, body.start_byte, body.end_byte) if body else EMPTY
        target = redirect.child_by_field_name("destination")
        if target and any(child.type == "<" for child in redirect.children):
            path = self._word(target)
            return self._effects.send(Value(m[1])) if (m := _SOCKET.match(path.text)) else self._effects.read(path)
        return None

    def _output(self, command: Node, redirects: list[Node], printed: Value) -> Value:
        for redirect in redirects:
            target, operator = redirect.child_by_field_name("destination"), text_of(redirect)[:3]
            if not target or ">" not in operator or operator.startswith("2>") or target.type == "number":
                continue
            path = self._word(target)
            self._effects.at(redirect.start_point.row)
            if socket := _SOCKET.match(path.text):
                if _SHELL.search(text_of(command)) and any("&" in text_of(other) for other in redirects):
                    self._effects.remote_shell("a redirection to a socket")
                self._effects.send(Value(socket[1]), printed)
            else:
                self._effects.write(path, printed)
            printed = EMPTY
        return printed

    def _assign(self, name: str, value: Value) -> None:
        old = self._variables.get(name)
        self._variables[name] = either(old, value) if old and self._branching else value
