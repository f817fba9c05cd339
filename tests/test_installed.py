"""The wheel works outside the checkout, and pyproject.toml declares what the source needs."""

import ast
import os
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from itertools import chain
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import workbench as wb

ROOT = Path(__file__).resolve().parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
EXTRAS = {
    name: requirements
    for name, requirements in PROJECT["optional-dependencies"].items()
    if name not in ("dev", "docs", "sdks")
}
# Each folder of the checkout, and where the wheel puts it.
SHIPPED = {
    "workbench": "workbench",
    "widgets/workbench_widgets": "workbench_widgets",
    "datasets": "workbench/datasets",
}
NEEDED_BUT_NOT_IMPORTED = {
    "ipykernel",  # Reports run in it.
    "ipywidgets",  # Under anywidget, whose own lower bound is too low.
    "jupyterlab",
    "langchain-openai",  # LangChain loads it for "openai:NAME".
}
# Imported only for an agent or a speech SDK that has brought them.
BROUGHT = {"agents", "grpc", "httpx", "pydantic_ai"}
# For when the extra is not installed, and so can't be asked.
DISTRIBUTIONS = {"PIL": "pillow", "piper": "piper-tts", "pptx": "python-pptx"}
# Several distributions share each of these modules.
NAMESPACES = {
    "google": {"google-cloud-speech", "google-cloud-texttospeech", "google-genai", "protobuf"},
    "langgraph": {"langgraph"},
    "opentelemetry": {"opentelemetry-proto"},
}


def python(*arguments, **options):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder with the wheel installed in it."""
    folder = tmp_path_factory.mktemp("installed")
    python("-m", "hatchling", "build", "--target=wheel", f"--directory={folder}", cwd=ROOT)
    (wheel,) = folder.glob("*.whl")
    quickly = ["--no-deps", "--no-index", "--no-compile", "--disable-pip-version-check"]
    python("-m", "pip", "install", *quickly, f"--target={folder / 'site'}", wheel)
    return folder / "site"


@pytest.fixture
def installed(site, server, tmp_path):
    """Runs Python in an empty folder, with the installed copy ahead of the checkout."""
    given = {"PYTHONPATH": str(site), "WORKBENCH_MODEL": "mock", "WORKBENCH_BASE_URL": server.url}
    return lambda *arguments: python(*arguments, cwd=tmp_path, env=os.environ | given)


@pytest.mark.slow
def test_the_wheel_holds_every_module_prompt_asset_template_and_example(site):
    def files_in(folder):
        found = (path for path in folder.rglob("*") if path.is_file())
        return {path.relative_to(folder) for path in found if "__pycache__" not in path.parts}

    wanted = {Path(to, name) for at, to in SHIPPED.items() for name in files_in(ROOT / at)}
    assert {".py", ".txt", ".js", ".css", ".ipynb", ".jsonl"} <= {path.suffix for path in wanted}
    shipped = {path for path in files_in(site) if not path.parts[0].endswith(".dist-info")}
    assert shipped == wanted | {Path("bin/workbench")}


TOUR = """
import os, sys
from pathlib import Path
import workbench as wb
from workbench.cli.demo_run import run_demo

run = run_demo(wb.model(), "demo.html")
assert set(run.scores["status"]) <= {"ok", "n/a"}
assert run.id in Path("demo.html").read_text(encoding="utf-8")
example = wb.example()
assert example.tools and example.reply_prompt and example.extract_prompt
for name in wb.judges.__all__:
    assert getattr(wb.judges, name)(model=wb.model()).name

wb.labelling(run, "asha").label(True)
for panel in [
    wb.widgets.results(run),
    wb.widgets.results(wb.compare(run, run)),
    wb.widgets.label(run, "asha"),
    wb.widgets.judge_lab(wb.judges.correctness(wb.model()), run),
    wb.widgets.agreement(run),
    wb.widgets.review_cases(example, "accepted.jsonl"),
]:
    assert f'modules["{panel.view}"] =' in panel._esm and f"wb-of-{panel.view}" in panel._css

ours = [module for name, module in sys.modules.items() if name.startswith("workbench")]
assert all(module.__file__.startswith(os.environ["PYTHONPATH"]) for module in ours)
"""


@pytest.mark.slow
def test_the_demo_the_examples_the_judges_and_the_panels(installed):
    assert "Can the judge be trusted?" in installed("-c", TOUR)


@pytest.mark.slow
@pytest.mark.parametrize("template", ["regression", "monitoring"])
def test_the_command_makes_a_report_from_a_template(installed, site, tmp_path, template):
    log = [{"at": f"2026-03-0{n % 5 + 1}", "input": f"Q{n}", "output": "Yes."} for n in range(50)]
    traffic = wb.sample(wb.load_traces(log), 1)
    wb.evaluate(traffic, None, [wb.checks.contains("Yes")], name="from-the-wheel")
    installed(site / "bin" / "workbench", "report", template)
    pages = [page.read_text(encoding="utf-8") for page in tmp_path.glob("reports/**/*.html")]
    assert pages and all("from-the-wheel" in page for page in pages)


def names(requirements):
    return {canonicalize_name(Requirement(each).name) for each in requirements}


@pytest.fixture(scope="module")
def imported():
    """The distributions that the source imports."""
    modules = set()
    for path in (path for folder in SHIPPED for path in (ROOT / folder).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                modules |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                modules.add(node.module.partition(".")[0])
    known = {name: found[0] for name, found in packages_distributions().items()} | DISTRIBUTIONS
    others = modules - sys.stdlib_module_names - {"workbench", "workbench_widgets"} - BROUGHT
    return {
        canonicalize_name(name)
        for module in others
        for name in NAMESPACES.get(module) or [known.get(module, module)]
    }


@pytest.mark.slow
def test_the_dependencies_are_those_that_the_source_imports(imported):
    declared = names(PROJECT["dependencies"]).union(*map(names, EXTRAS.values()))
    assert declared == imported | NEEDED_BUT_NOT_IMPORTED


WITHOUT = """
import sys
from importlib.machinery import PathFinder

find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *rest: None if name in sys.argv else find(name, *rest)
import workbench as wb, workbench.cli
print(*(name for name in wb.__all__ if name != "slides" and getattr(wb, name)))
"""


@pytest.mark.slow
def test_every_public_name_loads_without_the_extras(installed):
    optional = set().union(*map(names, EXTRAS.values())) - names(PROJECT["dependencies"])
    modules = {distribution: module for module, distribution in DISTRIBUTIONS.items()}
    absent = [modules.get(name, name.replace("-", "_")) for name in optional]
    loaded = installed("-c", WITHOUT, *absent)
    assert {"evaluate", "speech", "report"} <= set(loaded.split())


def test_installing_in_colab_upgrades_nothing():
    lines = (ROOT / "tests" / "colab-versions.txt").read_text(encoding="utf-8").splitlines()
    colab = dict(line.removesuffix(".*").split("==") for line in lines if "==" in line)
    ours = map(Requirement, chain(PROJECT["dependencies"], *EXTRAS.values()))
    shared = [each for each in ours if each.name in colab]
    assert shared and [each for each in shared if colab[each.name] not in each.specifier] == []
