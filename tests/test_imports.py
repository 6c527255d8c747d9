import ast
from graphlib import TopologicalSorter

from support import ROOT


def test_no_modules_import_each_other_as_they_load():
    """Public names load lazily, so a cycle would break only the programs that enter it first."""
    files = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts): path
        for path in (ROOT / "bayesev").rglob("*.py")
    }
    needs = {}
    for module, path in files.items():
        lines = [
            node
            for node in ast.parse(path.read_text("utf-8")).body
            if isinstance(node, ast.ImportFrom)
        ]
        named = {f"{line.module}.{name.name}" for line in lines for name in line.names}
        needs[module] = (named | {line.module for line in lines}) & files.keys()
    assert len(list(TopologicalSorter(needs).static_order())) == len(files)
