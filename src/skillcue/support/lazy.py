"""Lets a package's `__init__` name its exports without importing them, so that a command loads only what it uses."""

import ast
import sys
from collections.abc import Callable


def lazy_exports(package: str) -> Callable[[str], object]:
    """A module's `__getattr__` that carries out, on first use, the imports listed under its `if TYPE_CHECKING:`."""
    module = sys.modules[package]
    origins: dict[str, str] = {}

    def find(name: str) -> object:
        if not origins:
            origins.update(_imports_in(package))
        if name == "__all__":
            return list(origins)
        if origins.get(name, package) == package:  # Python itself imports a package's own modules.
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        value = getattr(__import__(origins[name], fromlist=[name]), name)
        setattr(module, name, value)
        return value

    return find


def _imports_in(package: str) -> dict[str, str]:
    source = sys.modules[package].__loader__.get_source(package)  # type: ignore[union-attr]
    block = next(node for node in ast.parse(source).body if isinstance(node, ast.If))
    imports = (node for node in block.body if isinstance(node, ast.ImportFrom))
    return {alias.name: str(node.module) for node in imports for alias in node.names}
