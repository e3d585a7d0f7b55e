"""The modules that read and select events import one another in one direction only."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_events_and_selection_have_no_import_circle():
    paths = [path for folder in ("events", "selection") for path in (ROOT / "wzfit" / folder).rglob("*.py")]
    modules = {".".join(p.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): p for p in paths}
    imports = {
        name: {
            submodule if (submodule := f"{node.module}.{alias.name}") in modules else node.module
            for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
            if isinstance(node, ast.ImportFrom)
            for alias in node.names
        }
        for name, path in modules.items()
    }
    assert "wzfit.events.energies" in imports["wzfit.events.reader"]
    TopologicalSorter(imports).prepare()  # This raises CycleError, which names the circle.
