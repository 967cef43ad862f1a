"""Follows values through a syntax tree: names, aliases, functions, classes and a skill's own modules.

JavaScript is first translated into Python's tree, so both languages are followed by this one reader.
"""

import ast
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from skillcue.checks.scan.calls import CONNECTION, FILE, FUNCTIONS, PROCESS, Call
from skillcue.checks.scan.effects import Effects, any_item
from skillcue.checks.scan.methods import ENVIRONMENTS, METHODS, formatted, look_up
from skillcue.checks.scan.record import Site
from skillcue.checks.scan.values import (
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
_MOST_CALLS = 6  # of one function; later ones are followed only if they carry new marks
_SAME_THING = re.compile(
    r"^(?:node:|(?:__)?builtins(?:__)?\.|globalThis\.|global\.|window\.)|[./]promises|\.default|-extra"
)
_INPUTS = frozenset({"sys.argv", "process.argv", "Deno.args", "flask.request"})
_IMPORTERS = frozenset({"require", "import", "__import__", "importlib.import_module"})
_NAMESPACES = frozenset({"globals", "locals", "vars"})
_GROWERS = frozenset({"append", "extend", "push", "add", "update", "insert", "write", "set", "attach", "set_content"})


@dataclass
class Scope:
    language: str
    outer: "Scope | None" = None
    names: dict[str, Value] = field(default_factory=dict)
    returned: Value = EMPTY
    shared: set[str] = field(default_factory=set)
    """The names that are assigned in an outer scope."""

    def holder(self, name: str) -> "Scope | None":
        scope: Scope | None = self
        while scope and name not in scope.names:
            scope = scope.outer
        return scope


@dataclass
class _Function:
    node: ast.FunctionDef | ast.Lambda
    scope: Scope
    site: Site
    owner: Value | None
    """For a method, its class."""
    results: dict[object, Value] = field(default_factory=dict)
    running: bool = False


class Flow:
    """`find_module` gives the top-level names of one of the skill's own modules, or None for any other module."""

    def __init__(self, effects: Effects, find_module: Callable[[str], Scope | None], stdin: Value = EMPTY) -> None:
        self._effects, self._find_module = effects, find_module
        self._stdin = stdin if stdin.marks else unknown("input", INPUT)
        self._own: dict[str, _Function | Scope] = {}
        self._functions: dict[ast.AST, Value] = {}
        self._stars: list[str] = []
        self._scope, self._branching = Scope(""), 0
        self._visitors: dict[type, Callable[[Any], Value]] = {
            getattr(ast, name[7:]): getattr(self, name) for name in dir(Flow) if name.startswith("_visit_")
        }

    def read(self, statements: list[ast.stmt], scope: Scope) -> None:
        outer = self._scope, self._branching
        self._scope, self._branching = scope, 0
        self._all(statements)
        self._scope, self._branching = outer

    def read_uncalled(self) -> None:
        """Follow the functions that nothing here calls. Their arguments can only come from outside."""
        while waiting := [f for f in self._own.values() if isinstance(f, _Function) and not f.results]:
            for function in reversed(waiting):  # Callers tend to stand below what they call.
                if not function.results:
                    self._enter(function, [], {}, unknown("argument", INPUT))

    def _visit(self, node: ast.AST | None) -> Value:
        if visitor := self._visitors.get(type(node)):
            return visitor(node)
        return derived([self._visit(child) for child in ast.iter_child_nodes(node)]) if node else EMPTY

    def _all(self, nodes: list[Any]) -> list[Value]:
        return [self._visit(node) for node in nodes]

    def _maybe(self, nodes: list[Any]) -> Value:
        self._branching += 1
        self._all(nodes)
        self._branching -= 1
        return EMPTY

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
        return self._maybe(node.body + node.orelse)

    _visit_While = _visit_If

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
            self._scope.names[alias.asname or module] = self._import(module)
        return EMPTY

    def _visit_ImportFrom(self, node: ast.ImportFrom) -> Value:
        source = "." * node.level + (node.module or "")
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

    def _import(self, name: str) -> Value:
        scope = self._find_module(name)
        return self._adopt(scope) if scope else self._named(name, EMPTY.marks)

    def _adopt(self, thing: _Function | Scope) -> Value:
        name = f"{OWN}{id(thing)}"
        self._own[name] = thing
        return Value(UNKNOWN.text, name=name)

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
            assert isinstance(function, _Function)
            function.scope = self._scope
            return known
        self._functions[node] = self._adopt(_Function(node, self._scope, self._effects.record.site, owner))
        return self._functions[node]

    def _visit_Call(self, node: ast.Call) -> Value:
        target = node.func
        receiver = self._visit(target.value) if isinstance(target, ast.Attribute) else EMPTY
        method = target.attr if isinstance(target, ast.Attribute) else ""
        if not method:
            callee = self._visit(target)
        elif receiver.name in ENVIRONMENTS or not (receiver.name or receiver.fields):
            callee = UNKNOWN
        else:
            callee = self._attribute(receiver, method)
        arguments = self._spread(node.args)
        keywords: dict[str, Value] = {}
        for keyword in node.keywords:
            value = self._visit(keyword.value)
            keywords |= {keyword.arg: value} if keyword.arg else value.fields or {"**": value}
        self._effects.at(node.lineno - 1)
        result = self._call(callee, arguments, keywords, receiver, method)
        if isinstance(target, ast.Attribute):
            if method in _GROWERS and not receiver.name:
                more = [*receiver.items, *(item for value in arguments for item in value.items or [value])]
                grown = listed(more) if receiver.items or not receiver.text else receiver
                self._assign(target.value, grown.marked(result.marks), outward=True)
            elif method == "connect" and result.name == CONNECTION:
                self._assign(target.value, result, outward=True)
        return result

    def _call(
        self,
        callee: Value,
        arguments: list[Value],
        keywords: dict[str, Value],
        receiver: Value = EMPTY,
        method: str = "",
    ) -> Value:
        name, own, given = callee.name, self._own.get(callee.name), [*arguments, *keywords.values()]
        if isinstance(own, _Function):
            return self._enter(own, arguments, keywords, UNKNOWN)
        if own:
            self._call(self._attribute(callee, "__init__"), arguments, keywords)
            return callee.marked(marks_of(given))
        if given and (reflected := self._reflect(name, given, receiver, method)):
            return reflected
        if name in _NAMESPACES and not given:
            return self._named("builtins", EMPTY.marks)
        result = None
        if handler := FUNCTIONS.get(name) or METHODS.get(method):
            result = handler(Call(self._effects, self._scope.language, name or method, receiver, arguments, keywords))
        if result is None:
            result = derived([receiver, callee, *given])
        if self._scope.language == "javascript" or name not in FUNCTIONS:
            for value in given:
                if value.name.startswith(OWN) or value.name in FUNCTIONS:
                    result = self._call_back(value, receiver, given, result)
        return result

    def _reflect(self, name: str, given: list[Value], receiver: Value, method: str) -> Value | None:
        """The calls that reach a module or a function by a name in a string, or that wrap one."""
        if name in _IMPORTERS:
            self._effects.run_file(given[0], name)
            if given[0].text.startswith(("http:", "https:", "data:")):
                self._effects.run("", self._effects.send(given[0]), name)
            return self._import(given[0].text)
        if name in ("getattr", "Reflect.get") and len(given) > 1:
            if DECODED in given[1].marks:
                self._effects.run("", derived(given[1:2]), name)
            return self._attribute(given[0], given[1].text)
        if name in ("vars", "functools.partial") or (name == "dict" and given[0].name in ENVIRONMENTS):
            if name == "functools.partial" and len(given) > 1:
                self._call(given[0], given[1:], {})
            return given[0]
        if method in ("call", "apply") and self._scope.language == "javascript":
            return self._call(receiver, [item for value in given[1:] for item in value.items or [value]], {})
        return None

    def _call_back(self, function: Value, receiver: Value, given: list[Value], result: Value) -> Value:
        """A function that is handed to a library may be called with anything else that the call has."""
        if isinstance(self._own.get(function.name), Scope) or function.name in ("str", "int", "list", "Path"):
            return result
        source = next((value for value in (receiver, *given) if value.items), receiver)
        item = any_item(source).marked(result.marks)
        return result.marked(self._call(function, [item, item], {}).marks)

    def _enter(self, function: _Function, arguments: list[Value], keywords: dict[str, Value], missing: Value) -> Value:
        given = [*arguments, *keywords.values()]
        exact = len(function.results) < _MOST_CALLS
        key = (
            tuple((value.text, value.marks, value.name, value.items[:1] and value.items[0].text) for value in given)
            if exact
            else marks_of(given)
        )
        if function.running or key in function.results:
            return function.results.get(key) or derived(given)
        record, node = self._effects.record, function.node
        outer = self._scope, self._branching, record.site, record.row
        self._scope, self._branching, record.site = Scope(function.scope.language, function.scope), 0, function.site
        function.running, function.results[key] = True, derived(given)
        try:
            self._bind(function, arguments, keywords, missing)
            if isinstance(node.body, list):
                self._all(node.body)
            else:
                self._scope.returned = self._visit(node.body)
            returned = self._scope.returned
            function.results[key] = returned if returned.text or returned.items else derived([returned])
        finally:
            function.running = False
            self._scope, self._branching, record.site, record.row = outer
        return function.results[key]

    def _bind(self, function: _Function, arguments: list[Value], keywords: dict[str, Value], missing: Value) -> None:
        names, declared = self._scope.names, function.node.args
        positional = [parameter.arg for parameter in declared.posonlyargs + declared.args]
        by_keyword = [parameter.arg for parameter in declared.kwonlyargs]
        defaults = [
            *zip(positional[::-1], declared.defaults[::-1], strict=False),
            *zip(by_keyword, declared.kw_defaults, strict=True),
        ]
        names |= {name: Value(gap(name), missing.marks) for name in positional + by_keyword}
        names |= {
            name: self._visit(default).marked(missing.marks)
            for name, default in defaults
            if default and not missing.marks
        }
        if function.owner and positional[:1] in (["self"], ["cls"], ["this"]):
            arguments = [function.owner, *arguments]
        names |= dict(zip(positional, arguments, strict=False)) | keywords
        if declared.vararg:
            names[declared.vararg.arg] = listed(arguments[len(positional) :] or [missing])
        if declared.kwarg:
            rest = {name: value for name, value in keywords.items() if name not in positional + by_keyword}
            names[declared.kwarg.arg] = Value(UNKNOWN.text, marks_of([missing, *rest.values()]), fields=rest)


def _short(value: object) -> str:
    return "" if value is None else UNKNOWN.text if isinstance(value, int) and value.bit_length() > 64 else str(value)
