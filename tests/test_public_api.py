"""What an editor and `help()` show of the public names: docstrings, examples and types."""

import doctest
import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

import workbench as wb

ROOT = Path(__file__).parents[1]
NAMESPACES = ("checks", "judges", "plots", "slides", "speech", "widgets")
MAIN_NAMES = (
    *("evaluate", "load_cases", "model", "chat_agent", "Judge", "Jury", "Rubric", "compare"),
    *("labelling", "agreement", "Lab", "generate", "simulate", "trace", "load_traces"),
    "Run.summary",
)
"""Each of these has an example."""
ANY_VALUE = ("params", "wanted", "expected", "key_points", "data")
"""The parameters that rightly take anything: a provider's settings, or a user's own data."""


def public_objects():
    named = {name: getattr(wb, name) for name in wb.__all__ if name not in NAMESPACES}
    for space in NAMESPACES:
        module = getattr(wb, space)
        named |= {f"{space}.{name}": getattr(module, name) for name in module.__all__}
    for owner in "Run", "Cases", "Lab":
        members = inspect.getmembers(named[owner], inspect.isfunction)
        named |= {
            f"{owner}.{name}": method
            for name, method in members
            if name[0] != "_" and method.__module__.startswith("workbench")
        }
    return named | {"Judge.edit": wb.Judge.edit}


PUBLIC = public_objects()
CALLED = [name for name, each in PUBLIC.items() if not isinstance(each, type)] + [
    name
    for name, each in PUBLIC.items()
    if isinstance(each, type) and not issubclass(each, Exception) and name != "Run"
]
"""What users call. They catch the errors, and are handed a `Run`."""


def parameters(name):
    return [p for p in inspect.signature(PUBLIC[name]).parameters.values() if p.name != "self"]


def section(name, *headings):
    """The indented lines under a docstring's heading."""
    pattern = rf"^(?:{'|'.join(headings)}):\n((?: +.*\n?|\n)+)"
    return "".join(re.findall(pattern, inspect.getdoc(PUBLIC[name]) or "", re.M))


@pytest.mark.parametrize("name", CALLED)
def test_a_docstring_gives_each_argument_and_the_result(name):
    named = re.findall(r"^ {4}([*\w, ]+):", section(name, "Args", "Attributes"), re.M)
    documented = set(re.findall(r"\w+", " ".join(named)))
    missing = [p.name for p in parameters(name) if p.name not in documented]
    returns = inspect.signature(PUBLIC[name]).return_annotation not in (None, "None")
    if inspect.isfunction(PUBLIC[name]) and returns and not section(name, "Returns", "Yields"):
        missing.append("Returns")
    if name in MAIN_NAMES and ">>> " not in section(name, "Example", "Examples"):
        missing.append("Example")
    assert PUBLIC[name].__doc__ and not missing, f"{name}'s docstring lacks {missing}"


@pytest.mark.parametrize("name", CALLED)
def test_none_of_our_own_things_is_typed_any(name):
    def is_any(annotation):
        return re.fullmatch(r"(typing\.)?Any( \| None)?", str(annotation))

    vague = [p.name for p in parameters(name) if is_any(p.annotation) and p.name not in ANY_VALUE]
    if is_any(inspect.signature(PUBLIC[name]).return_annotation):
        vague.append("its result")
    assert not vague, f"{name} has Any for {vague}"


@pytest.mark.parametrize(
    "name", [n for n, each in PUBLIC.items() if ">>> " in (each.__doc__ or "")]
)
def test_a_docstrings_example_runs(name, server, tmp_path, monkeypatch):
    monkeypatch.setenv("WORKBENCH_MODEL", "mock")
    monkeypatch.setenv("WORKBENCH_BASE_URL", server.url)
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__, {"wb": wb}, name, None, 0)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    report = []
    assert not runner.run(example, out=report.append).failed, "".join(report)


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="module 'workbench' has no attribute 'evalute'"):
        wb.evalute  # noqa: B018


MISTAKES = {
    "wb.evalute([])": "evalute",
    "wb.evaluate([], max_cots=1)": "max_cots",
    "wb.checks.contians('a')": "contians",
    "wb.plots.leaderbord(run)": "leaderbord",
    "wb.widgets.reslts(run)": "reslts",
    "run.check(min_pass_rat=0.9)": "min_pass_rat",
}


@pytest.mark.slow
def test_mypy_accepts_the_readme_and_rejects_misspellings(tmp_path):
    readme = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[1]
    program = tmp_path / "program.py"
    program.write_text(readme + "\n".join(MISTAKES) + "\n")
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", str(program)]
    said = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False).stdout
    errors = re.findall(r"program\.py:(\d+): error: (.*)", said)
    expected = dict(enumerate(MISTAKES.values(), start=readme.count("\n") + 1))
    assert {int(line) for line, _ in errors} == expected.keys(), said
    assert all(expected[int(line)] in message for line, message in errors), said
