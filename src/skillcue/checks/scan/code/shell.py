"""Follows data flow through a shell script: its variables, pipes, redirections and functions."""

import codecs
import re

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from skillcue.checks.scan.code.effects import Effects, any_item
from skillcue.checks.scan.code.programs import run_program
from skillcue.checks.scan.code.values import (
    EMPTY,
    GAP,
    UNKNOWN,
    Taint,
    Value,
    concat,
    derive,
    list_of,
    merge,
    taints_of,
    unknown,
)

_BRANCHES = frozenset({"if_statement", "case_statement", "while_statement", "c_style_for_statement"})
_SUBSTITUTIONS = frozenset({"simple_expansion", "expansion", "command_substitution", "arithmetic_expansion"})
_SOCKET = re.compile(r"/dev/(?:tcp|udp)/([^/]+)")
_SHELL = re.compile(r"(?:^|[\s/])(?:ba|z|da|k)?sh\b|^exec \d*$")
_FORK_BOMB = re.compile(r"([\w:]+)\s*\|\s*\1\s*&")
_CHECKED = re.compile(r'^[\[ !"]+\$\{?(\w+)\}?"? =~ \^[^`(]*$')
_MAX_CALLS = 200  # of one function; later ones are followed only if they carry new taints
_GRAMMAR = Language(tree_sitter_bash.language())


def read_shell(effects: Effects, code: Value, stdin: Value = EMPTY) -> Value:
    """Read a script, and return what it prints. The gaps in the code's text carry the code's taints."""
    root = Parser(_GRAMMAR).parse(code.text.encode(errors="replace")).root_node
    if root.has_error and effects.reading_script:
        effects.report("uninspected", "low", "part of it does not parse as shell, and may have been misread")
    return _ShellReader(effects, code.taints).read(root, stdin)


def text_of(node: Node | None) -> str:
    return (node.text or b"").decode(errors="replace") if node else ""


class _ShellReader:
    def __init__(self, effects: Effects, gap_taints: frozenset[str]) -> None:
        self._effects = effects
        self._gap_taints = gap_taints
        self._variables: dict[str, Value] = {}
        self._arguments: list[Value] | None = None
        """Those of the function being followed. The script's own come from outside."""
        self._functions: dict[str, Node] = {}
        self._running: set[str] = set()
        self._calls: dict[str, dict[object, Value]] = {}
        """What each function printed, by its arguments."""
        self._branching = 0
        self._folder = ""

    def read(self, root: Node, stdin: Value) -> Value:
        printed = self._run(root, stdin)
        for name in reversed(list(self._functions)):
            self._call_if_uncalled(name)
        return printed

    def _run(self, node: Node, stdin: Value) -> Value:
        """Follow a statement, and return what it prints."""
        match node.type:
            case "command":
                return self._run_command(node, stdin, [])
            case "redirected_statement":
                return self._run_redirected(node, stdin)
            case "pipeline":
                for part in node.named_children:
                    if part.type != "comment":
                        stdin = self._run(part, stdin)
                return stdin
            case "variable_assignment":
                self._run_assignment(node)
            case "function_definition":
                self._define(node)
            case "for_statement":
                values = [self._word(value) for value in node.children_by_field_name("value")]
                self._assign(text_of(node.named_children[0]), any_item(list_of(values or [self._variable("@")])))
                return self._run(node.named_children[-1], stdin)
            case "declaration_command" if text_of(node) in ("export", "export -p", "declare -x"):
                return run_program(self._effects, [Value("env")])
            case "command_substitution":
                self._word(node)
            case "test_command" if checked := _CHECKED.search(text_of(node)):
                old = self._variable(checked[1])
                self._variables[checked[1]] = old._replace(taints=old.taints - {Taint.INPUT})
            case kind if node.named_child_count:
                folder = self._folder
                branching = self._branching
                if kind in _BRANCHES:
                    self._branching += 1
                printed = [self._run(child, stdin) for child in node.named_children]
                self._branching = branching
                if kind == "subshell":
                    self._folder = folder
                return concat([value for value in printed if value.text or value.taints], "\n")
        return EMPTY

    def _run_assignment(self, node: Node) -> None:
        if name := text_of(node.child_by_field_name("name")):
            word = node.child_by_field_name("value")
            value = self._word(word) if word else EMPTY
            if node.child_count > 1 and node.children[1].type == "+=":
                value = concat([self._variable(name), value], " ")
            self._assign(name, value)

    def _assign(self, name: str, value: Value) -> None:
        old = self._variables.get(name)
        self._variables[name] = merge(old, value) if old and self._branching else value

    def _run_command(self, node: Node, stdin: Value, more: list[Value]) -> Value:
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
                    self._variables[word.text] = stdin if stdin.text else unknown(word.text, Taint.INPUT)
            return EMPTY
        if program == "cd":
            self._folder = words[1].text if len(words) > 1 else "~"
        elif program == "rm" and self._folder:
            here = ("*", "./*", ".")
            words = [Value(f"{self._folder.rstrip('/')}/*") if word.text in here else word for word in words]
        return run_program(self._effects, words, stdin)

    def _define(self, node: Node) -> None:
        name = text_of(node.named_children[0])
        body = node.named_children[-1]
        self._call_if_uncalled(name)  # An earlier function of this name is about to be replaced.
        self._functions[name] = body
        self._calls.pop(name, None)
        if (bomb := _FORK_BOMB.search(text_of(body)[:80])) and bomb[1] == name:
            self._effects.at(node.start_point.row)
            self._effects.destroy("a function starts copies of itself without end")

    def _call_if_uncalled(self, name: str) -> None:
        if name in self._functions and name not in self._calls:
            self._call(name, [UNKNOWN] * 9, EMPTY)

    def _call(self, name: str, arguments: list[Value], stdin: Value) -> Value:
        calls = self._calls.setdefault(name, {})
        inputs = [*arguments, stdin]
        key = tuple((value.text, value.taints) for value in inputs) if len(calls) < _MAX_CALLS else taints_of(inputs)
        if key not in calls:
            outer = self._arguments
            self._arguments = arguments
            self._running.add(name)
            calls[key] = self._run(self._functions[name], stdin)
            self._arguments = outer
            self._running.discard(name)
        return calls[key]

    def _run_redirected(self, node: Node, stdin: Value) -> Value:
        body = node.child_by_field_name("body")
        redirects = node.children_by_field_name("redirect")
        if not redirects:
            redirects = [child for child in node.named_children if child.type.endswith("_redirect")]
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
                if body.type == "pipeline":
                    stdin = printed
            body = last
        for redirect in redirects:
            stdin = self._input(redirect) or stdin
        # It also takes the arguments that follow a redirection for more of its destinations.
        more = [self._word(word) for one in redirects for word in one.children_by_field_name("destination")[1:]]
        if body and body.type == "command":
            printed = self._run_command(body, stdin, more)
        else:
            printed = self._run(body, stdin) if body else stdin
        printed = self._output(body or node, redirects, printed)
        for statement in after:
            printed = self._run(statement, printed)
        return printed

    def _input(self, redirect: Node) -> Value | None:
        """The standard input that a redirection gives, if it gives any."""
        if redirect.type == "herestring_redirect":
            return self._word(redirect.named_children[-1])
        if redirect.type == "heredoc_redirect":
            for body in redirect.named_children:
                if body.type == "heredoc_body":
                    return self._interpolate(body, body.start_byte, body.end_byte)
            return EMPTY
        target = redirect.child_by_field_name("destination")
        if not target or not any(child.type == "<" for child in redirect.children):
            return None
        path = self._word(target)
        socket = _SOCKET.match(path.text)
        return self._effects.send(Value(socket[1])) if socket else self._effects.read(path)

    def _output(self, command: Node, redirects: list[Node], printed: Value) -> Value:
        for redirect in redirects:
            target = redirect.child_by_field_name("destination")
            operator = text_of(redirect)[:3]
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

    def _variable(self, name: str) -> Value:
        if name in self._variables:
            return self._variables[name]
        if name in ("@", "*") or (name.isdigit() and name != "0"):
            if self._arguments is None:
                return unknown(name.strip("@*") or "arguments", Taint.INPUT)
            if name.isdigit():
                return concat(self._arguments[int(name[:3]) - 1 :][:1])
            return concat(self._arguments, " ")._replace(items=tuple(self._arguments))
        if name in ("ARGUMENTS", "OPTARG", "REPLY"):
            return unknown(name, Taint.INPUT)
        if name.isupper():
            return self._effects.variable(name)
        return unknown(name if name.isidentifier() else "")

    def _words(self, node: Node) -> list[Value]:
        """The words that one word of a command expands to."""
        value = self._word(node)
        if value.items:
            return list(value.items)
        if node.type not in ("string", "raw_string") and " " in value.text and not {'"', "'"} & set(text_of(node)):
            return value.split_words()
        return [value]

    def _word(self, node: Node) -> Value:
        match node.type:
            case "string":
                return self._interpolate(node, node.start_byte + 1, node.end_byte - 1)
            case "raw_string":
                return self._literal(text_of(node)[1:-1])
            case "ansi_c_string":
                text = codecs.decode(text_of(node)[2:-1].encode(), "unicode_escape", "replace")
                return Value(text, frozenset([Taint.DECODED] if text_of(node).count("\\x") > 3 else []))
            case "simple_expansion" | "expansion" if node.named_child_count:
                return self._expand(node)
            case "simple_expansion" | "expansion" | "arithmetic_expansion":
                return UNKNOWN
            case "command_substitution":
                printed = self._substitute(node)
                return printed if printed.text else derive([printed])
            case "process_substitution":
                path = f"/proc/self/fd/{node.start_byte}"
                self._effects.files[path] = self._substitute(node)
                return Value(path)
            case "array":
                items = [word for child in node.named_children for word in self._words(child)]
                return concat(items, " ")._replace(items=list_of(items).items)
            case "concatenation":
                return concat([self._word(child) for child in node.children])
        return self._literal(text_of(node).replace("\\", ""))

    def _substitute(self, node: Node) -> Value:
        """What the commands inside `$(…)` or `<(…)` print."""
        printed = []
        for part in node.named_children:
            value = self._input(part) if part.type == "file_redirect" else self._run(part, EMPTY)
            printed.append(value or EMPTY)
        return concat(printed)

    def _expand(self, node: Node) -> Value:
        first, *others = node.named_children
        name = text_of(first).partition("[")[0]
        value = self._variable(name)
        if not others:
            return UNKNOWN if text_of(node).startswith("${#") else value
        rest = concat([self._word(other) for other in others])
        if any(child.type in (":-", "-", ":=", "=") for child in node.children):
            return merge(rest, value)
        return value if ":?" in text_of(node) else derive([value, rest], name)

    def _interpolate(self, node: Node, start: int, end: int) -> Value:
        """A quoted string or a here-document, between these bytes of the script."""
        source = node.text or b""
        parts = []

        def add_literal(stop: int) -> None:
            if text := source[start - node.start_byte : stop - node.start_byte].decode(errors="replace"):
                parts.append(self._literal(re.sub(r'\\(["$`\\])', r"\1", text) if "\\" in text else text))

        for child in node.named_children:
            if child.type in _SUBSTITUTIONS:
                add_literal(child.start_byte)
                parts.append(self._word(child))
                start = child.end_byte
        add_literal(end)
        return parts[0] if len(parts) == 1 else concat(parts)

    def _literal(self, text: str) -> Value:
        return Value(text, self._gap_taints) if GAP in text else Value(text)
