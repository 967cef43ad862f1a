"""The source keeps the shape that docs/architecture.md describes."""

import ast
import graphlib
from collections import Counter, defaultdict
from pathlib import Path

import pytest

import skillcue

SOURCE = Path(skillcue.__file__).parent
ORDER = [
    *("errors", "support", "settings", "catalog", "routing", "sandbox", "functions", "toolkit", "store"),
    *("adapters", "agent", "hosts", "evals", "checks", "pool", "serve", "cli"),
]
IMPORTED_BY_MODULE = ("skillcue.support.", "skillcue.adapters.", "skillcue.checks.budget")
"""Plumbing, and modules that the manual names."""
MOST_MODULES = 16
FILES = {
    ".".join(path.relative_to(SOURCE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in sorted(SOURCE.rglob("*.py"))
    if "builtin" not in path.relative_to(SOURCE).parts
}
TREES = {module: ast.parse(path.read_bytes()) for module, path in FILES.items()}


def imports_of(module):
    """Each module and name that a module imports from skillcue, also inside a function or for type checking."""
    nodes = [node for node in ast.walk(TREES[module]) if isinstance(node, ast.ImportFrom)]
    return [(node.module, alias.name) for node in nodes for alias in node.names if node.module in FILES]


def is_package(module):
    return FILES[module].name == "__init__.py"


def top_of(module):
    return module.removeprefix("skillcue").lstrip(".").partition(".")[0]


def modules_in(package):
    return [module for module in FILES if top_of(module) == package]


def origin_of(source, name):
    """The module that defines an imported name."""
    if f"{source}.{name}" in FILES:
        return f"{source}.{name}"
    inner = [module for module, exported in imports_of(source) if exported == name] if is_package(source) else []
    return origin_of(inner[0], name) if inner else source


def test_every_package_has_its_place_in_the_order():
    assert {top_of(module) for module in FILES} - {"", "__main__"} == set(ORDER)


@pytest.mark.parametrize("package", ORDER)
def test_imports_point_only_up_the_order(package):
    later = ORDER[ORDER.index(package) + 1 :]
    assert not [
        (one, source) for one in modules_in(package) for source, _ in imports_of(one) if top_of(source) in later
    ]


@pytest.mark.parametrize("package", ORDER)
def test_packages_use_only_what_each_other_exports(package):
    wrong = []
    for module in modules_in(package):
        for source, name in imports_of(module):
            if top_of(source) in (package, "", "errors", "settings") or f"{source}.".startswith(IMPORTED_BY_MODULE):
                continue
            if not is_package(source) or name not in [exported for _, exported in imports_of(source)]:
                wrong.append(f"{module}: from {source} import {name}")
    assert not wrong


@pytest.mark.parametrize("package", ORDER)
def test_no_modules_import_each_other_in_a_circle(package):
    graph = {
        module: {origin_of(*imported) for imported in imports_of(module)} - {module} for module in modules_in(package)
    }
    assert set(graphlib.TopologicalSorter(graph).static_order()) >= graph.keys()


@pytest.mark.parametrize("package", ORDER)
def test_no_folder_but_the_commands_is_a_heap(package):
    sizes = Counter(FILES[module].parent for module in modules_in(package))
    assert not [folder for folder, size in sizes.items() if size > MOST_MODULES and folder.name != "commands"]


def test_no_two_classes_have_one_name():
    places = defaultdict(list)
    for module, tree in TREES.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.ClassDef):
                places[node.name.lstrip("_")].append(module)
    del places["Skills"]  # Each framework's adapter, which the manual shows under this name.
    assert not {name: modules for name, modules in places.items() if len(modules) > 1}


def test_every_export_can_be_imported_and_is_not_hidden_by_a_module():
    for package in filter(is_package, FILES):
        lazy = [node for node in TREES[package].body if isinstance(node, ast.If)]
        for source, name in imports_of(package) if lazy else ():
            assert source == package or f"{package}.{name}" not in FILES, f"{package}.{name} is a module too"
            assert origin_of(source, name) in FILES
