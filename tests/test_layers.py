"""Imports only look down the layers that docs/architecture.md lists."""

import ast
import re
from pathlib import Path

import reflowbench

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "bench/reflowbench"


def layers():
    rows = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/architecture.md").read_text(), re.MULTILINE)
    return {name: i for i, row in enumerate(rows) for name in re.findall(r"`(\w+)(?:\.py|/)`", row)}


def imported(path):
    tree = ast.parse(path.read_text())
    # An import that only names a type never runs.
    tree.body = [n for n in tree.body if ast.unparse(getattr(n, "test", n)) != "TYPE_CHECKING"]
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module == "reflowbench":
            yield from (reflowbench.HOMES.get(a.name, f"reflowbench.{a.name}") for a in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module.startswith("reflowbench."):
            yield node.module


def test_no_module_imports_from_a_layer_above_its_own():
    level, upward = layers(), []
    files = [
        (p, p.relative_to(PACKAGE)) for p in PACKAGE.rglob("*.py") if not p.match("reflowbench/__*")
    ]
    files += [
        (p, p.relative_to(ROOT))
        for d in ("methods", "samplers", "networks", "datasets")
        for p in (ROOT / d).glob("*.py")
    ]
    for path, relative in files:
        own = relative.parts[0].removesuffix(".py")
        upward += [
            f"{relative} -> {m}" for m in imported(path) if level[m.split(".")[1]] > level[own]
        ]
    assert len(files) > 100
    assert upward == []


def test_the_way_of_one_file_names_real_modules():
    way = (ROOT / "docs/architecture.md").read_text().partition("## The layers")[0]
    named = re.findall(r"[\w/]+\.py", way)
    assert len(named) > 10
    assert [name for name in named if not (PACKAGE / name).is_file()] == []
