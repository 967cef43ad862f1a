"""Works out what an expression is: a name through its aliases, a text from its parts, an item of a collection."""

import ast
import re
from collections.abc import Callable
from typing import Any

from skillcue.checks.scan.code.calls import FILE, FUNCTIONS, PROCESS
from skillcue.checks.scan.code.effects import Effects
from skillcue.checks.scan.code.methods import ENVIRONMENTS, formatted, look_up
from skillcue.checks.scan.code.scopes import Function, Scope
from skillcue.checks.scan.values import (
    BUNDLED,
    DECODED,
    EMPTY,
    ENVIRONMENT,
    INPUT,
    UNKNOWN,
    Value,
    derived,
    either,
    gap,
    joined,
    listed,
    marks_of,
    unknown,
)

OWN = "#"
"""Starts the name of a function, class or module that the skill defines."""
_SAME_THING = re.compile(
    r"^(?:node:|(?:__)?builtins(?:__)?\.|globalThis\.|global\.|window\.)|[./]promises|\.default|-extra"
)
_INPUTS = frozenset({"sys.argv", "process.argv", "Deno.args", "flask.request"})


class Expressions:
    """`find_module` gives the top-level names of one of the skill's own modules, or None for any other module."""

    def __init__(self, effects: Effects, find_module: Callable[[str], Scope | None], stdin: Value = EMPTY) -> None:
        self._effects, self._find_module = effects, find_module
        self._stdin = stdin if stdin.marks else unknown("input", INPUT)
        self._own: dict[str, Function | Scope] = {}
        self._functions: dict[ast.AST, Value] = {}
        self._stars: list[str] = []
        self._scope, self._branching = Scope(""), 0
        self._visitors: dict[type, Callable[[Any], Value]] = {
            getattr(ast, name[7:]): getattr(self, name) for name in dir(self) if name.startswith("_visit_")
        }

    def _visit(self, node: ast.AST | None) -> Value:
        if visitor := self._visitors.get(type(node)):
            return visitor(node)
        return derived([self._visit(child) for child in ast.iter_child_nodes(node)]) if node else EMPTY

    def _all(self, nodes: list[Any]) -> list[Value]:
        return [self._visit(node) for node in nodes]

    def _visit_Constant(self, node: ast.Constant) -> Value:
        value = node.value
        return Value(
            value if isinstance(value, str) else value.decode("latin-1") if isinstance(value, bytes) else _short(value)
        )

    def _visit_Name(self, node: ast.Name) -> Value:
        if scope := self._scope.holder(node.id):
            return scope.names[node.id]
        starred = (
            name for module in self._stars if (name := f"{module}.{node.id}") in FUNCTIONS or name in ENVIRONMENTS
        )
        return self._named(next(starred, node.id) if self._stars else node.id, EMPTY.marks)

    def _named(self, name: str, marks: frozenset[str]) -> Value:
        name = _SAME_THING.sub("", name[-200:])
        if name in ENVIRONMENTS:
            marks = frozenset([ENVIRONMENT])
        elif name in _INPUTS:
            marks = frozenset([INPUT])
        elif name in ("__file__", "__dirname"):
            marks = frozenset([BUNDLED])
        elif name in ("sys.stdin", "process.stdin"):
            marks = self._stdin.marks
        return Value("python" if name == "sys.executable" else gap(name), marks, name)

    def _visit_Attribute(self, node: ast.Attribute) -> Value:
        return self._attribute(self._visit(node.value), node.attr)

    def _attribute(self, holder: Value, name: str) -> Value:
        if isinstance(own := self._own.get(holder.name), Scope):
            scope = own.holder(name)
            return scope.names[name] if scope else holder if name == "default" else unknown(name)
        if name in ("__dict__", "__call__") or (holder.name == FILE and name == "name"):
            return holder
        if holder.name == PROCESS:
            return holder
        if (holder.fields and name in holder.fields) or holder.name == "process.env":
            return look_up(self._effects, holder, Value(name))
        return self._named(f"{holder.name}.{name}", holder.marks) if holder.name else Value(gap(name), holder.marks)

    def _visit_Subscript(self, node: ast.Subscript) -> Value:
        holder, key = self._visit(node.value), self._visit(node.slice)
        if isinstance(node.slice, ast.Slice) and isinstance(node.slice.step, ast.UnaryOp) and holder.constant:
            return Value(holder.text[::-1]) if holder.text.isidentifier() else unknown("reversed", DECODED)
        if holder.name == "sys.modules":
            return self._import(key.text)
        if holder.name and holder.name not in ENVIRONMENTS and key.text.isidentifier() and not holder.marks:
            return self._attribute(holder, key.text)
        self._effects.at(node.lineno - 1)
        return look_up(self._effects, holder, key)

    def _visit_JoinedStr(self, node: ast.JoinedStr) -> Value:
        return joined(self._all(node.values))

    def _visit_Expr(self, node: ast.Expr | ast.FormattedValue | ast.Await | ast.Starred) -> Value:
        return self._visit(node.value)

    _visit_FormattedValue = _visit_Await = _visit_Starred = _visit_Expr

    def _visit_BinOp(self, node: ast.BinOp) -> Value:
        return self._combine(self._visit(node.left), node.op, self._visit(node.right))

    def _combine(self, left: Value, operator: ast.operator, right: Value) -> Value:
        if isinstance(operator, ast.Add):
            if left.items or right.items:
                return listed([*(left.items or [left]), *(right.items or [right])])
            return joined([left, right])
        if isinstance(operator, ast.BitXor):
            return derived([left, right]).marked([DECODED])
        if isinstance(operator, ast.Mod):
            return formatted(left, list(right.items or [right]))
        return joined([left, right], "/") if isinstance(operator, ast.Div) else derived([left, right])

    def _visit_BoolOp(self, node: ast.BoolOp) -> Value:
        first, *others = self._all(node.values)
        return either(first, others[-1]).marked(marks_of(others))

    def _visit_IfExp(self, node: ast.IfExp) -> Value:
        self._visit(node.test)
        return either(self._visit(node.orelse), self._visit(node.body))

    def _visit_Compare(self, node: ast.Compare) -> Value:
        self._all([node.left, *node.comparators])
        return UNKNOWN

    def _visit_List(self, node: ast.List | ast.Tuple | ast.Set) -> Value:
        return listed(self._spread(node.elts))

    _visit_Tuple = _visit_Set = _visit_List

    def _spread(self, nodes: list[ast.expr]) -> list[Value]:
        values: list[Value] = []
        for node in nodes:
            value = self._visit(node)
            values += value.items if value.items and isinstance(node, ast.Starred) else [value]
        return values

    def _visit_Dict(self, node: ast.Dict) -> Value:
        keys, values = self._all(node.keys), self._all(node.values)
        fields = {key.text: value for key, value in zip(keys, values, strict=True)}
        return Value(UNKNOWN.text, marks_of(keys + values), fields=fields)

    def _import(self, name: str) -> Value:
        scope = self._find_module(name)
        return self._adopt(scope) if scope else self._named(name, EMPTY.marks)

    def _adopt(self, thing: Function | Scope) -> Value:
        name = f"{OWN}{id(thing)}"
        self._own[name] = thing
        return Value(UNKNOWN.text, name=name)


def _short(value: object) -> str:
    return "" if value is None else UNKNOWN.text if isinstance(value, int) and value.bit_length() > 64 else str(value)
