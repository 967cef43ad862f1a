"""Follows data flow through Python's syntax tree: names, aliases, functions, classes and a skill's own modules.

Every branch is taken and every loop runs once. JavaScript is translated into the same tree, so this reads both.
"""

import ast
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, get_args

from skillcue.checks.scan.code.effects import Effects, any_item
from skillcue.checks.scan.code.libraries import (
    CONNECTION,
    DEFINED,
    ENVIRONMENTS,
    FILE,
    FUNCTIONS,
    METHODS,
    PROCESS,
    LibraryCall,
    format_text,
    look_up,
)
from skillcue.checks.scan.code.values import (
    EMPTY,
    UNKNOWN,
    Taint,
    Value,
    concat,
    derive,
    flatten,
    gap,
    list_of,
    merge,
    taints_of,
    unknown,
)
from skillcue.checks.scan.report import Location

# A function is followed anew for each set of arguments until that has cost this many calls, which lets a thin wrapper
# be seen with each of its commands. From then on it is followed only for arguments with new taints.
_EXACT_COST = 300
_MAX_FIELDS = 100
# The parts of a dotted name that make no difference: `node:fs/promises` is `fs`.
_ALIAS_PARTS = re.compile(
    r"^(?:node:|(?:__)?builtins(?:__)?\.|globalThis\.|global\.|window\.)|[./]promises|\.default|-extra"
)
_GLOBAL_SOURCES = {
    **dict.fromkeys(ENVIRONMENTS, frozenset([Taint.ENVIRONMENT])),
    **dict.fromkeys(("sys.argv", "process.argv", "Deno.args", "flask.request"), frozenset([Taint.INPUT])),
    **dict.fromkeys(("__file__", "__dirname"), frozenset([Taint.BUNDLED])),
}
_IMPORTERS = frozenset({"require", "import", "__import__", "importlib.import_module"})
_NAMESPACES = frozenset({"globals", "locals", "vars"})
_MUTATORS = frozenset({"append", "extend", "push", "add", "update", "insert", "write", "set", "attach", "set_content"})
_VALIDATORS = frozenset({"fullmatch", "match", "isdigit", "isalnum", "isidentifier", "test", "includes"})
_OUTSIDE_ARGUMENT = unknown("argument", Taint.INPUT)


@dataclass
class Scope:
    """The names in a module, a class or a function."""

    language: str
    outer: "Scope | None" = None
    names: dict[str, Value] = field(default_factory=dict)
    returned: Value = EMPTY
    shared: set[str] = field(default_factory=set)
    """The names that are assigned in an outer scope."""

    def find(self, name: str) -> "Scope | None":
        """The nearest scope that has the name."""
        scope: Scope | None = self
        while scope and name not in scope.names:
            scope = scope.outer
        return scope


@dataclass
class DefinedFunction:
    """A function that the skill defines, with its results so far by the arguments that it was called with."""

    node: ast.FunctionDef | ast.Lambda
    scope: Scope
    location: Location
    owner: Value | None
    """For a method, its class."""
    results: dict[object, Value] = field(default_factory=dict)
    running: bool = False
    cost: int = 0
    """How many calls have been followed inside it."""


class DataFlow:
    """`find_module` gives the top-level names of one of the skill's own modules, or None for any other module.

    Each `_visit_` method takes the kinds of node that its annotation lists, and returns None if they have no value.
    """

    def __init__(self, effects: Effects, find_module: Callable[[str], Scope | None], stdin: Value = EMPTY) -> None:
        self._effects = effects
        self._find_module = find_module
        self._stdin_taints = stdin.taints or frozenset([Taint.INPUT])
        self._defined: dict[str, DefinedFunction | Scope] = {}
        """The skill's functions, classes and modules, by the names of their values."""
        self._functions: dict[ast.AST, DefinedFunction] = {}
        self._star_imports: list[str] = []
        self._scope = Scope("")
        self._branching = 0
        self._calls = 0

    def read(self, statements: list[ast.stmt], scope: Scope) -> None:
        outer = self._scope, self._branching
        self._scope = scope
        self._branching = 0
        self._all(statements)
        self._scope, self._branching = outer

    def read_uncalled(self) -> None:
        """Follow the functions that nothing here calls. Their arguments can only come from outside."""
        while waiting := [function for function in self._functions.values() if not function.results]:
            for function in reversed(waiting):  # Callers tend to come after what they call.
                if not function.results:
                    self._enter(function, [], {}, _OUTSIDE_ARGUMENT)

    def _visit(self, node: ast.AST | None) -> Value:
        if visitor := _VISITORS.get(type(node)):
            return visitor(self, node) or EMPTY
        return derive([self._visit(child) for child in ast.iter_child_nodes(node)]) if node else EMPTY

    def _all(self, nodes: list[Any]) -> list[Value]:
        return [self._visit(node) for node in nodes]

    # Expressions

    def _visit_constant(self, node: ast.Constant) -> Value:
        value = node.value
        if isinstance(value, bytes):
            return Value(value.decode("latin-1"))
        if isinstance(value, int) and value.bit_length() > 64:  # `str` refuses a huge number.
            return UNKNOWN
        return EMPTY if value is None else Value(str(value))

    def _visit_name(self, node: ast.Name) -> Value:
        if scope := self._scope.find(node.id):
            return scope.names[node.id]
        for module in self._star_imports:
            name = f"{module}.{node.id}"
            if name in FUNCTIONS or name in ENVIRONMENTS:
                return self._global(name)
        return self._global(node.id)

    def _global(self, name: str, taints: frozenset[str] = frozenset()) -> Value:
        """Something that the skill does not define, by its dotted name."""
        name = _ALIAS_PARTS.sub("", name[-200:])
        if name in ("sys.stdin", "process.stdin"):
            taints = self._stdin_taints
        return Value("python" if name == "sys.executable" else gap(name), _GLOBAL_SOURCES.get(name, taints), name)

    def _visit_attribute(self, node: ast.Attribute) -> Value:
        return self._attribute(self._visit(node.value), node.attr)

    def _attribute(self, holder: Value, name: str) -> Value:
        if isinstance(members := self._defined.get(holder.name), Scope):
            if scope := members.find(name):
                return scope.names[name]
            return holder if name == "default" else unknown(name)
        if name in ("__dict__", "__call__") or holder.name == PROCESS or (holder.name == FILE and name == "name"):
            return holder
        if (holder.fields and name in holder.fields) or holder.name == "process.env":
            return look_up(self._effects, holder, Value(name))
        return self._global(f"{holder.name}.{name}", holder.taints) if holder.name else Value(gap(name), holder.taints)

    def _visit_subscript(self, node: ast.Subscript) -> Value:
        holder = self._visit(node.value)
        key = self._visit(node.slice)
        if isinstance(node.slice, ast.Slice) and isinstance(node.slice.step, ast.UnaryOp) and holder.constant:
            # `[::-1]` hides either a name or code.
            return Value(holder.text[::-1]) if holder.text.isidentifier() else unknown("reversed", Taint.DECODED)
        if holder.name == "sys.modules":
            return self._import(key.text)
        if holder.name and holder.name not in ENVIRONMENTS and key.text.isidentifier() and not holder.taints:
            return self._attribute(holder, key.text)
        self._effects.at(node.lineno - 1)
        return look_up(self._effects, holder, key)

    def _visit_f_string(self, node: ast.JoinedStr) -> Value:
        return concat(self._all(node.values))

    def _visit_wrapper(self, node: ast.Expr | ast.FormattedValue | ast.Await | ast.Starred) -> Value:
        return self._visit(node.value)

    def _visit_operator(self, node: ast.BinOp) -> Value:
        return _combine(self._visit(node.left), node.op, self._visit(node.right))

    def _visit_and_or(self, node: ast.BoolOp) -> Value:
        first, *others = self._all(node.values)
        return merge(first, others[-1]).with_taints(taints_of(others))

    def _visit_conditional(self, node: ast.IfExp) -> Value:
        self._visit(node.test)
        return merge(self._visit(node.orelse), self._visit(node.body))

    def _visit_comparison(self, node: ast.Compare) -> Value:
        self._all([node.left, *node.comparators])
        return UNKNOWN

    def _visit_list(self, node: ast.List | ast.Tuple | ast.Set) -> Value:
        return list_of(self._spread(node.elts))

    def _spread(self, nodes: list[ast.expr]) -> list[Value]:
        values: list[Value] = []
        for node in nodes:
            value = self._visit(node)
            values += value.items if value.items and isinstance(node, ast.Starred) else [value]
        return values

    def _visit_dict(self, node: ast.Dict) -> Value:
        keys = self._all(node.keys)
        values = self._all(node.values)
        fields = {key.text: value for key, value in zip(keys, values, strict=True)}
        return Value(UNKNOWN.text, taints_of(keys + values), fields=fields)

    def _visit_comprehension(self, node: ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp) -> Value:
        for loop in node.generators:
            self._assign(loop.target, any_item(self._visit(loop.iter)))
            self._all(loop.ifs)
        if isinstance(node, ast.DictComp):
            return derive(self._all([node.key, node.value]))
        value = self._visit(node.elt)
        return Value(value.text, value.taints)

    # Statements

    def _visit_assignment(self, node: ast.Assign) -> Value:
        value = self._visit(node.value)
        for target in node.targets:
            self._assign(target, value)
        return value

    def _visit_single_assignment(self, node: ast.AnnAssign | ast.NamedExpr) -> Value:
        """In JavaScript's tree, a NamedExpr assigns to a name that is declared elsewhere."""
        value = self._visit(node.value) if node.value else UNKNOWN
        self._assign(node.target, value, outward=isinstance(node, ast.NamedExpr))
        return value

    def _visit_augmented_assignment(self, node: ast.AugAssign) -> None:
        self._assign(node.target, _combine(self._visit(node.target), node.op, self._visit(node.value)), outward=True)

    def _assign(self, target: ast.AST | None, value: Value, *, outward: bool = False) -> None:
        """With `outward`, a name that an outer scope has is assigned there."""
        if isinstance(target, ast.Name):
            scope = self._scope
            if outward or target.id in scope.shared:
                scope = scope.find(target.id) or scope
            if value.text == UNKNOWN.text:
                value = value._replace(text=gap(target.id))
            if target.id in scope.names and (self._branching or scope is not self._scope):
                value = merge(scope.names[target.id], value)  # This assignment may not happen.
            scope.names[target.id] = value
        elif isinstance(target, ast.Tuple | ast.List):
            for index, part in enumerate(target.elts):
                self._assign(part, value.items[index] if index < len(value.items) else any_item(value))
        elif isinstance(target, ast.Attribute | ast.Subscript):
            holder = self._visit(target.value)
            key = target.attr if isinstance(target, ast.Attribute) else self._visit(target.slice).text
            if isinstance(members := self._defined.get(holder.name), Scope):
                members.names[key] = merge(members.names.get(key, EMPTY), value)
            elif not holder.name:
                fields = holder.fields or {}
                if len(fields) < _MAX_FIELDS:
                    fields = {**fields, key: value}
                self._assign(target.value, holder.with_taints(value.taints)._replace(fields=fields), outward=True)

    def _visit_global(self, node: ast.Global | ast.Nonlocal) -> None:
        self._scope.shared.update(node.names)

    def _branch(self, statements: list[ast.stmt]) -> None:
        self._branching += 1
        self._all(statements)
        self._branching -= 1

    def _visit_if(self, node: ast.If | ast.While) -> None:
        self._visit(node.test)
        self._sanitize_validated(node.test)
        self._branch(node.body + node.orelse)

    def _sanitize_validated(self, test: ast.expr) -> None:
        """Input that is tested against a list of allowed values or a pattern no longer counts as free input."""
        if isinstance(test, ast.UnaryOp):
            test = test.operand
        checked: list[ast.expr] = []
        if isinstance(test, ast.Compare) and test.ops and isinstance(test.ops[0], ast.NotIn):
            checked = [test.left]
        elif isinstance(test, ast.Call) and isinstance(test.func, ast.Attribute) and test.func.attr in _VALIDATORS:
            checked = test.args[-1:] or [test.func.value]
        for name in checked:
            if isinstance(name, ast.Name) and (value := self._scope.names.get(name.id)):
                self._scope.names[name.id] = value._replace(taints=value.taints - {Taint.INPUT})

    def _visit_clause(self, node: ast.ExceptHandler | ast.match_case) -> None:
        self._branch(node.body)

    def _visit_for(self, node: ast.For | ast.AsyncFor) -> None:
        self._assign(node.target, any_item(self._visit(node.iter)))
        self._branch(node.body + node.orelse)

    def _visit_with(self, node: ast.withitem) -> None:
        self._assign(node.optional_vars, self._visit(node.context_expr))

    def _visit_return(self, node: ast.Return | ast.Yield | ast.YieldFrom) -> None:
        self._scope.returned = merge(self._scope.returned, self._visit(node.value))

    # Imports and definitions

    def _visit_import(self, node: ast.Import) -> None:
        for alias in node.names:
            module = alias.name if alias.asname else alias.name.partition(".")[0]
            self._effects.at(node.lineno - 1)
            self._effects.run_file(Value(f"{module}.py"), "import")
            self._scope.names[alias.asname or module] = self._import(module)

    def _visit_import_from(self, node: ast.ImportFrom) -> None:
        source = "." * node.level + (node.module or "")
        self._effects.at(node.lineno - 1)
        self._effects.run_file(Value(f"{node.module}.py"), "import")
        module = self._import(source)
        for alias in node.names:
            if alias.name != "*":
                inner = self._import(f"{source}.{alias.name}")
                value = inner if inner.name.startswith(DEFINED) else self._attribute(module, alias.name)
                self._scope.names[alias.asname or alias.name] = value
            elif isinstance(members := self._defined.get(module.name), Scope):
                self._scope.names |= members.names
            else:
                self._star_imports.append(module.name)

    def _import(self, name: str) -> Value:
        scope = self._find_module(name)
        return self._register(scope) if scope else self._global(name)

    def _register(self, definition: DefinedFunction | Scope) -> Value:
        """The value that stands for one of the skill's functions, classes or modules."""
        name = f"{DEFINED}{id(definition)}"
        self._defined[name] = definition
        return Value(UNKNOWN.text, name=name)

    def _visit_class(self, node: ast.ClassDef) -> Value:
        """A class and all of its instances are one object, whose attributes have whatever any of them was given."""
        bases = [scope for base in self._all(node.bases) if isinstance(scope := self._defined.get(base.name), Scope)]
        members = Scope(self._scope.language, bases[0] if bases else None)
        owner = self._scope.names[node.name] = self._register(members)
        for statement in node.body:
            if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef):
                members.names[statement.name] = self._define(statement, owner)
            elif isinstance(statement, ast.Assign) and isinstance(target := statement.targets[0], ast.Name):
                members.names[target.id] = self._visit(statement.value)
            else:
                self._visit(statement)
        return owner

    def _visit_function(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> Value:
        value = self._define(node, None)
        if not isinstance(node, ast.Lambda):
            self._scope.names[node.name] = value
        return value

    def _define(self, node: Any, owner: Value | None) -> Value:
        self._all(getattr(node, "decorator_list", []))
        function = self._functions.setdefault(node, DefinedFunction(node, self._scope, self._effects.location, owner))
        function.scope = self._scope  # An inner function is defined anew each time that the outer one is followed.
        return self._register(function)

    # Calls

    def _visit_call(self, node: ast.Call) -> Value:
        self._calls += 1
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
            if keyword.arg:
                keywords[keyword.arg] = value
            else:
                keywords |= value.fields or {"**": value}
        self._effects.at(node.lineno - 1)
        result = self._call(callee, arguments, keywords, receiver, method)
        if isinstance(target, ast.Attribute):  # Some methods change their receiver.
            if (method in _MUTATORS or (method == "read" and arguments)) and not receiver.name:
                if receiver.items or not receiver.text:
                    receiver = list_of([*receiver.items, *flatten(arguments)])
                self._assign(target.value, receiver.with_taints(result.taints), outward=True)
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
        """Follow a call into the skill's own function or class, or apply what the library does."""
        name = callee.name
        arguments = [*callee.items, *arguments]  # A `functools.partial` brings arguments of its own.
        keywords = {**(callee.fields or {}), **keywords}
        values = [*arguments, *keywords.values()]
        definition = self._defined.get(name)
        if isinstance(definition, DefinedFunction):
            # The decorator of a command fills in its options.
            decorated = getattr(definition.node, "decorator_list", None)
            return self._enter(definition, arguments, keywords, _OUTSIDE_ARGUMENT if decorated else UNKNOWN)
        if definition:
            self._call(self._attribute(callee, "__init__"), arguments, keywords)
            return callee.with_taints(taints_of(values))
        if name == "functools.partial" and arguments:
            return arguments[0]._replace(items=tuple(arguments[1:]), fields=keywords)
        if values and (reflected := self._reflect(name, values, receiver, method)):
            return reflected
        if name in _NAMESPACES and not values:
            return self._global("builtins")
        result = None
        if handler := FUNCTIONS.get(name, METHODS.get(method)):
            call = LibraryCall(self._effects, self._scope.language, name or method, receiver, arguments, keywords)
            result = handler(call)
        if result is None:
            result = derive([receiver, callee, *values])
        if self._scope.language == "javascript" or name not in FUNCTIONS:
            for value in values:
                if value.name.startswith(DEFINED) or value.name in FUNCTIONS:
                    result = self._call_back(value, receiver, values, result)
        return result

    def _reflect(self, name: str, values: list[Value], receiver: Value, method: str) -> Value | None:
        """The calls that reach a module or a function by a name in a string, or that wrap one."""
        if name in _IMPORTERS:
            self._effects.run_file(values[0], name)
            if values[0].text.startswith(("http:", "https:", "data:")):
                self._effects.run("", self._effects.send(values[0]), name)
            return self._import(values[0].text)
        if name in ("getattr", "Reflect.get") and len(values) > 1:
            if Taint.DECODED in values[1].taints:
                self._effects.run("", derive(values[1:2]), name)
            return self._attribute(values[0], values[1].text)
        if name == "vars" or (name == "dict" and values[0].name in ENVIRONMENTS):
            return values[0]
        if method in ("call", "apply") and self._scope.language == "javascript":
            return self._call(receiver, flatten(values[1:]), {})
        return None

    def _call_back(self, function: Value, receiver: Value, values: list[Value], result: Value) -> Value:
        """A function that is handed to a library may be called with anything else that the call has."""
        if isinstance(self._defined.get(function.name), Scope) or function.name in ("str", "int", "list", "Path"):
            return result
        source = next((value for value in (receiver, *values) if value.items), receiver)
        item = any_item(source).with_taints(result.taints)
        return result.with_taints(self._call(function, [item, item], {}).taints)

    def _enter(
        self, function: DefinedFunction, arguments: list[Value], keywords: dict[str, Value], missing: Value
    ) -> Value:
        """Follow a function's body. Parameters that have no argument get the taints of `missing`."""
        values = [*arguments, *keywords.values()]
        key = (*keywords, *map(_signature, values)) if function.cost < _EXACT_COST else taints_of(values)
        if key in function.results:
            return function.results[key]
        if function.running or len(function.results) > _EXACT_COST * 2:
            return derive(values)
        collector = self._effects.collector
        outer = self._scope, self._branching, collector.location, collector.row
        calls_before = self._calls
        self._scope = Scope(function.scope.language, function.scope)
        self._branching = 0
        collector.location = function.location
        function.running = True
        function.results[key] = derive(values)
        try:
            self._bind(function, arguments, keywords, missing)
            if isinstance(function.node, ast.Lambda):
                self._scope.returned = self._visit(function.node.body)
            else:
                self._all(function.node.body)
            returned = self._scope.returned
            function.results[key] = returned if returned.text or returned.items else derive([returned])
        finally:
            function.running = False
            function.cost += self._calls - calls_before + 1
            self._scope, self._branching, collector.location, collector.row = outer
        return function.results[key]

    def _bind(
        self, function: DefinedFunction, arguments: list[Value], keywords: dict[str, Value], missing: Value
    ) -> None:
        names = self._scope.names
        declared = function.node.args
        positional = [parameter.arg for parameter in declared.posonlyargs + declared.args]
        by_keyword = [parameter.arg for parameter in declared.kwonlyargs]
        names |= {name: Value(gap(name), missing.taints) for name in positional + by_keyword}
        if not missing.taints:
            defaults = [*zip(positional[::-1], declared.defaults[::-1], strict=False)]
            keyword_defaults = zip(by_keyword, declared.kw_defaults, strict=True)
            names |= {name: self._visit(default) for name, default in (*defaults, *keyword_defaults) if default}
        if function.owner and positional[:1] in (["self"], ["cls"], ["this"]):
            arguments = [function.owner, *arguments]
        names |= dict(zip(positional, arguments, strict=False)) | keywords
        if declared.vararg:
            names[declared.vararg.arg] = list_of(arguments[len(positional) :] or [missing])
        if declared.kwarg:
            rest = {name: value for name, value in keywords.items() if name not in positional + by_keyword}
            names[declared.kwarg.arg] = Value(UNKNOWN.text, taints_of([missing, *rest.values()]), fields=rest)


# `functools.singledispatchmethod` would do the same, but it builds a new function at every call.
_VISITORS: dict[type, Callable[[DataFlow, Any], Value | None]] = {
    kind: method
    for name, method in vars(DataFlow).items()
    if name.startswith("_visit_")
    for kind in get_args(method.__annotations__["node"]) or [method.__annotations__["node"]]
}


def _combine(left: Value, operator: ast.operator, right: Value) -> Value:
    match operator:
        case ast.Add():
            return list_of(flatten([left, right])) if left.items or right.items else concat([left, right])
        case ast.BitXor():
            return derive([left, right]).with_taints([Taint.DECODED])
        case ast.Mod():
            return format_text(left, flatten([right]))
        case ast.Div():
            return concat([left, right], "/")
    return derive([left, right])


def _signature(value: Value) -> object:
    """Enough of a value to tell two calls apart."""
    return value.text, value.taints, value.name, *(part.text for part in value.items or (value.fields or {}).values())
