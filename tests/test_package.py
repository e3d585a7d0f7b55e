import ast
import inspect
import re
from importlib.metadata import version
from pathlib import Path

import pytest
import zfit

import wzfit

ROOT = Path(wzfit.__file__).parent
FLOORS = [
    "storage", "backend", "physics", "detector", "events", "variables", "effects", "selection", "generator",
    "integrate", "model", "simulation", "statistics", "analysis", "studies", "zfit_bridge", "output", "cli",
]  # fmt: skip


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("floor", sorted(path.parent.name for path in ROOT.glob("*/__init__.py")))
def test_imports_run_one_way(floor):
    paths = list((ROOT / floor).rglob("*.py"))
    forbidden = [f"wzfit.{above}" for above in FLOORS[FLOORS.index(floor) + 1 :]]
    forbidden += ["zfit"] * (FLOORS.index(floor) < FLOORS.index("zfit_bridge"))
    assert paths
    for path in paths:
        assert not [name for name in imports_of(path) for other in forbidden if f"{name}.".startswith(f"{other}.")], (
            path
        )


def test_public_names_are_these():
    assert wzfit.__all__ == [
        "Analysis", "AsymptoticCalculator", "Background", "EXAMPLE", "FourFermionPDF", "Model", "Prior",
        "Sample", "Simulation",
        "Variation", "cache", "calibrate", "combine", "detector", "export", "fit", "forecast", "from_zfit", "generate",
        "learn", "plot", "read",
        "read_analysis", "read_by_energy", "read_calibration", "read_learned", "read_result", "read_study", "report",
        "reweighted", "running_on", "select", "space", "squared_amplitude", "to_data", "toys",
    ]  # fmt: skip
    assert version("wzfit") == wzfit.__version__


PUBLIC = {f"wzfit.{name}": getattr(wzfit, name) for name in wzfit.__all__ if name != "EXAMPLE"}
MEMBERS = {f"wzfit.plot.{name}": getattr(wzfit.plot, name) for name in wzfit.plot.__all__} | {
    f"wzfit.export.{name}": getattr(wzfit.export, name) for name in wzfit.export.__all__
} | {
    f"pdf.{name}": member for name, member in vars(wzfit.FourFermionPDF).items()
    if not name.startswith("_") and name not in dir(zfit.pdf.BasePDF) and name != "of_shape"
}  # fmt: skip


@pytest.mark.parametrize("name", PUBLIC)
def test_help_has_an_example(name):
    assert ">>> " in PUBLIC[name].__doc__


@pytest.mark.parametrize("name", [name for name, one in (PUBLIC | MEMBERS).items() if callable(one) and name[0] == "w"])
def test_help_names_every_argument(name):
    one = (PUBLIC | MEMBERS)[name]
    text, arguments = one.__doc__.partition(">>> ")[0], inspect.signature(one).parameters
    if inspect.isclass(one):  # zfit gives its classes a __new__ that takes anything
        arguments = list(inspect.signature(one.__init__).parameters)[1:]
    assert [a for a in arguments if not a.startswith("_") and not re.search(rf"\b{a}\b", text)] == []


def test_the_api_page_has_the_first_line_of_each_help():
    rows = re.findall(r"^\| `([\w.]+)` \| (.*) \|$", (ROOT.parent / "docs" / "api.md").read_text("utf-8"), re.M)
    first_lines = {name: inspect.getdoc(one).splitlines()[0] for name, one in (PUBLIC | MEMBERS).items()}
    assert dict(rows) == {name: line.replace("``", "`").replace("|", r"\|") for name, line in first_lines.items()}


def test_links_between_pages_lead_somewhere():
    pages = [*ROOT.parent.glob("*.md"), *(p for d in ("docs", "validation") for p in (ROOT.parent / d).rglob("*.md"))]
    for page in pages:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            linked = page.parent / target if target else page
            assert linked.exists(), (page.name, target)
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.M) if anchor else []
            assert not anchor or anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings], (
                anchor
            )
