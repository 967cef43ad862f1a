import ast
from pathlib import Path

import pytest

SOURCE = Path(__file__).parent.parent / "src" / "skillcue"
ORDER = [
    *("errors", "support", "settings", "catalog", "routing", "sandbox", "functions", "toolkit"),
    *("store", "adapters", "agent", "hosts", "evals", "checks", "pool", "serve", "cli"),
]


@pytest.mark.parametrize("package", ORDER)
def test_imports_point_only_up_the_layout(package):
    later = set(ORDER[ORDER.index(package) + 1 :])
    wrong = [
        f"{file.name}: {node.module}"
        for file in [*SOURCE.glob(f"{package}.py"), *SOURCE.glob(f"{package}/**/*.py")]
        for node in ast.walk(ast.parse(file.read_bytes()))
        if isinstance(node, ast.ImportFrom) and (node.module or "").removeprefix("skillcue.").split(".")[0] in later
    ]
    assert not wrong
