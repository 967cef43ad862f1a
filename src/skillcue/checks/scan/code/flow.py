"""Follows values through a syntax tree: names, aliases, functions, classes and a skill's own modules.

JavaScript is first translated into Python's tree, so both languages are followed by this one reader.
"""

import ast

from skillcue.checks.scan.code.calls import CONNECTION, FUNCTIONS, Call
from skillcue.checks.scan.code.effects import any_item
from skillcue.checks.scan.code.expressions import OWN
from skillcue.checks.scan.code.methods import ENVIRONMENTS, METHODS
from skillcue.checks.scan.code.scopes import Function, Scope
from skillcue.checks.scan.code.statements import Statements
from skillcue.checks.scan.values import (
    DECODED,
    EMPTY,
    INPUT,
    UNKNOWN,
    Value,
    derived,
    gap,
    listed,
    marks_of,
    unknown,
)

# A function is followed anew for each set of arguments until that has cost this many calls, which lets a thin wrapper
# be seen with each of its commands. From then on it is followed only for arguments with new marks.
_EXACT_COST = 300
_IMPORTERS = frozenset({"require", "import", "__import__", "importlib.import_module"})
_NAMESPACES = frozenset({"globals", "locals", "vars"})
_GROWERS = frozenset({"append", "extend", "push", "add", "update", "insert", "write", "set", "attach", "set_content"})


class Flow(Statements):
    """Follows each call: into the skill's own function with its arguments, or to what a library does."""

    _calls = 0

    def read(self, statements: list[ast.stmt], scope: Scope) -> None:
        outer = self._scope, self._branching
        self._scope, self._branching = scope, 0
        self._all(statements)
        self._scope, self._branching = outer

    def read_uncalled(self) -> None:
        """Follow the functions that nothing here calls. Their arguments can only come from outside."""
        while waiting := [f for f in self._own.values() if isinstance(f, Function) and not f.results]:
            for function in reversed(waiting):  # Callers tend to stand below what they call.
                if not function.results:
                    self._enter(function, [], {}, unknown("argument", INPUT))

    def _visit_Call(self, node: ast.Call) -> Value:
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
            keywords |= {keyword.arg: value} if keyword.arg else value.fields or {"**": value}
        self._effects.at(node.lineno - 1)
        result = self._call(callee, arguments, keywords, receiver, method)
        if isinstance(target, ast.Attribute):
            if (method in _GROWERS or (method == "read" and arguments)) and not receiver.name:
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
        arguments, keywords = [*callee.items, *arguments], {**(callee.fields or {}), **keywords}  # Of a partial.
        name, own, given = callee.name, self._own.get(callee.name), [*arguments, *keywords.values()]
        if isinstance(own, Function):
            # The decorator of a command fills in its options.
            decorated = getattr(own.node, "decorator_list", None)
            return self._enter(own, arguments, keywords, unknown("argument", INPUT) if decorated else UNKNOWN)
        if own:
            self._call(self._attribute(callee, "__init__"), arguments, keywords)
            return callee.marked(marks_of(given))
        if name == "functools.partial" and arguments:
            return arguments[0]._replace(items=tuple(arguments[1:]), fields=keywords)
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
        if name == "vars" or (name == "dict" and given[0].name in ENVIRONMENTS):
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

    def _enter(self, function: Function, arguments: list[Value], keywords: dict[str, Value], missing: Value) -> Value:
        given = [*arguments, *keywords.values()]
        key = (*keywords, *map(_outline, given)) if function.cost < _EXACT_COST else marks_of(given)
        if function.running or key in function.results or len(function.results) > _EXACT_COST * 2:
            return function.results.get(key) or derived(given)
        record, node = self._effects.record, function.node
        outer = self._scope, self._branching, record.site, record.row
        self._scope, self._branching, record.site = Scope(function.scope.language, function.scope), 0, function.site
        function.running, function.results[key], before = True, derived(given), self._calls
        try:
            self._bind(function, arguments, keywords, missing)
            if isinstance(node.body, list):
                self._all(node.body)
            else:
                self._scope.returned = self._visit(node.body)
            returned = self._scope.returned
            function.results[key] = returned if returned.text or returned.items else derived([returned])
        finally:
            function.running, function.cost = False, function.cost + self._calls - before + 1
            self._scope, self._branching, record.site, record.row = outer
        return function.results[key]

    def _bind(self, function: Function, arguments: list[Value], keywords: dict[str, Value], missing: Value) -> None:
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


def _outline(value: Value) -> object:
    """Enough of a value to tell two calls apart."""
    return value.text, value.marks, value.name, *(part.text for part in value.items or (value.fields or {}).values())
