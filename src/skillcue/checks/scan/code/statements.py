"""Binds names as statements do: assignments, branches, loops, imports and definitions."""

import ast
from typing import Any

from skillcue.checks.scan.code.effects import any_item
from skillcue.checks.scan.code.expressions import OWN, Expressions
from skillcue.checks.scan.code.scopes import Function, Scope
from skillcue.checks.scan.values import (
    EMPTY,
    INPUT,
    UNKNOWN,
    Value,
    derived,
    either,
    gap,
)

_CHECKS = frozenset({"fullmatch", "match", "isdigit", "isalnum", "isidentifier", "test", "includes"})


class Statements(Expressions):
    """Every branch is taken and every loop runs once. A name that a branch assigns may hold either value."""

    def _maybe(self, nodes: list[Any]) -> Value:
        self._branching += 1
        self._all(nodes)
        self._branching -= 1
        return EMPTY

    def _visit_ListComp(self, node: ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp) -> Value:
        for loop in node.generators:
            self._assign(loop.target, any_item(self._visit(loop.iter)))
            self._all(loop.ifs)
        value = derived(self._all([node.key, node.value])) if isinstance(node, ast.DictComp) else self._visit(node.elt)
        return Value(value.text, value.marks)

    _visit_SetComp = _visit_GeneratorExp = _visit_DictComp = _visit_ListComp

    def _visit_Assign(self, node: ast.Assign) -> Value:
        value = self._visit(node.value)
        for target in node.targets:
            self._assign(target, value)
        return value

    def _visit_AnnAssign(self, node: ast.AnnAssign | ast.NamedExpr) -> Value:
        """In JavaScript's tree, a NamedExpr assigns to a name that is declared elsewhere."""
        value = self._visit(node.value) if node.value else UNKNOWN
        self._assign(node.target, value, outward=isinstance(node, ast.NamedExpr))
        return value

    _visit_NamedExpr = _visit_AnnAssign

    def _visit_AugAssign(self, node: ast.AugAssign) -> Value:
        self._assign(
            node.target, self._combine(self._visit(node.target), node.op, self._visit(node.value)), outward=True
        )
        return EMPTY

    def _assign(self, target: ast.AST | None, value: Value, *, outward: bool = False) -> None:
        if isinstance(target, ast.Name):
            scope = self._scope
            scope = (scope.holder(target.id) or scope) if outward or target.id in scope.shared else scope
            old = scope.names.get(target.id)
            value = value._replace(text=gap(target.id)) if value.text == UNKNOWN.text else value
            scope.names[target.id] = (
                either(old, value) if old and (self._branching or scope is not self._scope) else value
            )
        elif isinstance(target, ast.Tuple | ast.List):
            for index, part in enumerate(target.elts):
                self._assign(part, value.items[index] if index < len(value.items) else any_item(value))
        elif isinstance(target, ast.Attribute | ast.Subscript):
            holder = self._visit(target.value)
            key = Value(target.attr) if isinstance(target, ast.Attribute) else self._visit(target.slice)
            if isinstance(own := self._own.get(holder.name), Scope):
                own.names[key.text] = either(own.names.get(key.text, EMPTY), value)
            elif not holder.name:
                fields = {**(holder.fields or {}), key.text: value} if len(holder.fields or ()) < 100 else holder.fields
                self._assign(target.value, holder.marked(value.marks)._replace(fields=fields), outward=True)

    def _visit_Global(self, node: ast.Global | ast.Nonlocal) -> Value:
        self._scope.shared.update(node.names)
        return EMPTY

    _visit_Nonlocal = _visit_Global

    def _visit_If(self, node: ast.If | ast.While) -> Value:
        self._visit(node.test)
        self._trust_checked(node.test)
        return self._maybe(node.body + node.orelse)

    _visit_While = _visit_If

    def _trust_checked(self, test: ast.expr) -> None:
        """Input that is tested against a list of allowed values or a pattern no longer counts as free input."""
        test = test.operand if isinstance(test, ast.UnaryOp) else test
        checked: list[ast.expr] = []
        if isinstance(test, ast.Compare) and test.ops and isinstance(test.ops[0], ast.NotIn):
            checked = [test.left]
        elif isinstance(test, ast.Call) and isinstance(test.func, ast.Attribute) and test.func.attr in _CHECKS:
            checked = test.args[-1:] or [test.func.value]
        for name in checked:
            if isinstance(name, ast.Name) and (value := self._scope.names.get(name.id)):
                self._scope.names[name.id] = value._replace(marks=value.marks - {INPUT})

    def _visit_ExceptHandler(self, node: ast.ExceptHandler | ast.match_case) -> Value:
        return self._maybe(node.body)

    _visit_match_case = _visit_ExceptHandler

    def _visit_For(self, node: ast.For | ast.AsyncFor) -> Value:
        self._assign(node.target, any_item(self._visit(node.iter)))
        return self._maybe(node.body + node.orelse)

    _visit_AsyncFor = _visit_For

    def _visit_withitem(self, node: ast.withitem) -> Value:
        self._assign(node.optional_vars, self._visit(node.context_expr))
        return EMPTY

    def _visit_Return(self, node: ast.Return | ast.Yield | ast.YieldFrom) -> Value:
        self._scope.returned = either(self._scope.returned, self._visit(node.value))
        return EMPTY

    _visit_Yield = _visit_YieldFrom = _visit_Return

    def _visit_Import(self, node: ast.Import) -> Value:
        for alias in node.names:
            module = alias.name if alias.asname else alias.name.partition(".")[0]
            self._effects.at(node.lineno - 1)
            self._effects.run_file(Value(f"{module}.py"), "import")
            self._scope.names[alias.asname or module] = self._import(module)
        return EMPTY

    def _visit_ImportFrom(self, node: ast.ImportFrom) -> Value:
        source = "." * node.level + (node.module or "")
        self._effects.at(node.lineno - 1)
        self._effects.run_file(Value(f"{node.module}.py"), "import")
        module = self._import(source)
        for alias in node.names:
            own = self._own.get(module.name)
            if alias.name != "*":
                inner = self._import(f"{source}.{alias.name}")
                value = inner if inner.name.startswith(OWN) else self._attribute(module, alias.name)
                self._scope.names[alias.asname or alias.name] = value
            elif isinstance(own, Scope):
                self._scope.names |= own.names
            else:
                self._stars.append(module.name)
        return EMPTY

    def _visit_ClassDef(self, node: ast.ClassDef) -> Value:
        """A class and all of its instances are one object, whose attributes hold whatever any of them was given."""
        bases = (self._own.get(base.name) for base in self._all(node.bases))
        members = Scope(self._scope.language, next((base for base in bases if isinstance(base, Scope)), None))
        owner = self._scope.names[node.name] = self._adopt(members)
        for statement in node.body:
            if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef):
                members.names[statement.name] = self._define(statement, owner)
            elif isinstance(statement, ast.Assign) and isinstance(target := statement.targets[0], ast.Name):
                members.names[target.id] = self._visit(statement.value)
            else:
                self._visit(statement)
        return owner

    def _visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> Value:
        value = self._scope.names[node.name] = self._define(node, None)
        return value

    _visit_AsyncFunctionDef = _visit_FunctionDef

    def _visit_Lambda(self, node: ast.Lambda) -> Value:
        return self._define(node, None)

    def _define(self, node: Any, owner: Value | None) -> Value:
        self._all(getattr(node, "decorator_list", []))
        if known := self._functions.get(node):
            function = self._own[known.name]
            assert isinstance(function, Function)
            function.scope = self._scope
            return known
        self._functions[node] = self._adopt(Function(node, self._scope, self._effects.record.site, owner))
        return self._functions[node]
