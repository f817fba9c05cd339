"""Each page's Python examples run, in order, against the mock model server.

`make docs` checks the anchors in links, and that the site lists every page.
"""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import workbench as wb

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.*"))
EXAMPLE = re.compile(r"(?<!<!-- not run -->\n)^```python\n(.*?)^```", re.S | re.M)
RUN = """
import ast, asyncio, sys
code = compile(sys.stdin.read(), sys.argv[1], "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
if waiting := eval(code):
    asyncio.run(waiting)
"""


def text(page):
    return page.read_text(encoding="utf-8")


def name(page):
    return page.relative_to(DOCS if DOCS in page.parents else ROOT).as_posix()


def examples(page):
    """A task's details go on from its examples, so they run with those."""
    details = DOCS / "reference" / page.name
    if page == details and (DOCS / page.name).exists():
        return ""
    pages = [page, details] if page.parent == DOCS and details.exists() else [page]
    return "\n".join(code for each in pages for code in EXAMPLE.findall(text(each)))


@pytest.mark.notebook
@pytest.mark.parametrize("page", [*filter(examples, PAGES)], ids=name)
def test_the_examples_run(page, server, tmp_path, monkeypatch):
    monkeypatch.setenv("WORKBENCH_MODEL", "mock")
    monkeypatch.setenv("WORKBENCH_BASE_URL", server.url)
    # A first example names a local model, as a newcomer would. Their own tests cover them.
    code = re.sub(r'wb\.model\("local(-judge)?"\)', "wb.model()", examples(page))
    command = [sys.executable, "-c", RUN, page.name]
    done = subprocess.run(command, input=code, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES + NOTEBOOKS, ids=name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http|#)([^)#\s]+)", text(page))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_readme_lists_every_page():
    readme = text(ROOT / "README.md")
    assert [page.name for page in DOCS.glob("*.md") if f"docs/{page.name}" not in readme] == []


def test_the_reference_has_every_public_name():
    names = {*wb.__all__, *(f"widgets.{name}" for name in wb.widgets.__all__)} - {"widgets"}
    made = "".join(map(text, (DOCS / "api").glob("*.md"))).replace("_widgets.", ".widgets.")
    assert {*re.findall(r"^::: workbench\.(\S+)", made, re.M)} == names
    assert [name for name in names if f"`{name}`" not in text(DOCS / "reference.md")] == []
