import ast
from pathlib import Path

import limphome

LOWEST_FIRST = [
    *("core", "recordings", "dynamics", "controllers", "detectors", "scenarios", "simulation"),
    *("hil", "studies", "reports", "api", "cli"),
]


def test_imports_point_one_way():
    package = Path(limphome.__file__).parent
    for rank, layer in enumerate(LOWEST_FIRST):
        for path in (package / layer).rglob("*.py"):
            nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
            imported = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
            imported |= {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
            above = tuple(f"limphome.{higher}" for higher in LOWEST_FIRST[rank + 1 :])
            assert [module for module in imported if module.startswith(above)] == [], path


def test_every_public_name_exists():
    assert all(getattr(limphome, name).__doc__ for name in limphome.__all__)
