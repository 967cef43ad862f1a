"""The names in a piece of code, and the functions that it defines."""

import ast
from dataclasses import dataclass, field

from skillcue.checks.scan.record import Site
from skillcue.checks.scan.values import (
    EMPTY,
    Value,
)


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
class Function:
    node: ast.FunctionDef | ast.Lambda
    scope: Scope
    site: Site
    owner: Value | None
    """For a method, its class."""
    results: dict[object, Value] = field(default_factory=dict)
    running: bool = False
    cost: int = 0
    """How many calls have been followed inside it."""
