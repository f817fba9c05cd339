"""Every notebook runs under papermill: on the smallest real model, and as with a free key."""

import json
import re
import shutil
from pathlib import Path

import papermill
import pytest

import workbench as wb
from workbench.evaluators.attachments import TEST_WORDS
from workbench.store import colab

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
SMALL = {"model_name": "local:HuggingFaceTB/SmolLM2-135M-Instruct", "n_cases": 4}
FREE_KEY = {"model_name": "gemini:mock", "vision_model_name": "gemini:mock"}
SPEAK = ("06", "07")
"""These also run a local voice and recogniser."""

each_notebook = pytest.mark.parametrize("notebook", NOTEBOOKS, ids=lambda path: path.stem)


@each_notebook
def test_it_has_parameters_and_no_outputs(notebook):
    cells = json.loads(notebook.read_text(encoding="utf-8"))["cells"]
    assert sum("parameters" in cell["metadata"].get("tags", ()) for cell in cells) == 1
    assert not any(cell.get("outputs") for cell in cells)


def reads_the_test_picture(body):
    """A judge of images must first show that it sees."""
    return " ".join(TEST_WORDS) if "Write down the words" in str(body["messages"]) else None


def execute(notebook, wanted, folder):
    declared = papermill.inspect_notebook(str(notebook))
    parameters = {name: value for name, value in wanted.items() if name in declared}
    done = papermill.execute_notebook(
        notebook, folder / notebook.name, parameters, cwd=folder, progress_bar=False
    )
    assert all(cell.execution_count for cell in done.cells if cell.cell_type == "code")


@each_notebook
@pytest.mark.notebook
@pytest.mark.local_model
@pytest.mark.timeout(1200)
def test_it_runs(notebook, tmp_path):
    execute(notebook, SMALL, tmp_path)


@pytest.mark.parametrize(
    "notebook",
    [
        pytest.param(path, id=path.stem, marks=[pytest.mark.local_model] * (path.name[:2] in SPEAK))
        for path in NOTEBOOKS
    ],
)
@pytest.mark.notebook
@pytest.mark.timeout(1200)
def test_it_runs_on_a_model_that_thinks_and_limits_its_rate(
    notebook, tmp_path, server, monkeypatch
):
    if notebook.name.startswith("09") and not shutil.which("soffice"):
        pytest.skip("LibreOffice is not installed")
    monkeypatch.setenv("GEMINI_BASE_URL", server.url)
    monkeypatch.setenv("GEMINI_API_KEY", "a-key-for-the-stand-in")
    monkeypatch.delenv("GOOGLE_GEMINI_BASE_URL", raising=False)
    monkeypatch.setenv("TMPDIR", str(tmp_path))  # Where a notebook puts a throwaway workspace.
    server.script = reads_the_test_picture
    server.settings.thinking_tokens = 1500
    server.settings.per_minute, server.settings.minute_s = 10, 1.0
    execute(notebook, FREE_KEY, tmp_path)

    assert not any({"max_tokens", "max_completion_tokens"} & {*body} for _, body in server.received)
    for database in tmp_path.glob("*/workspace.sqlite"):
        monkeypatch.setenv("WORKBENCH_DIR", str(database.parent))
        for run in map(wb.load_run, wb.list_runs()["id"]):
            failed = run.outputs[~run.outputs["paused"]] if "paused" in run.outputs else run.outputs
            assert not [*failed["error"].dropna()], run.name  # Notebook 7 shows a pause.
            assert not [*run.scores.query("status == 'error'")["reason"]], run.name


@each_notebook
def test_it_is_part_of_the_course(notebook):
    cells = json.loads(notebook.read_text(encoding="utf-8"))["cells"]
    opening, set_up, *_, last = ("".join(cell["source"]) for cell in cells)
    at = NOTEBOOKS.index(notebook)
    beside = NOTEBOOKS[max(at - 1, 0) : at] + NOTEBOOKS[at + 1 : at + 2]
    assert all(f"]({other.name})" in opening for other in beside)
    assert last.startswith("## Exercises") and "\n3. " in last
    extras = re.search(r'%pip install --quiet "eval-workbench\[(.+)\] @ {source}"', set_up)[1]
    course = notebook.with_name("README.md").read_text(encoding="utf-8")
    assert re.search(rf"\]\({notebook.name}\).* `{extras}` ", course)
    assert "if keep_on_drive:" in set_up and colab.BACK_UP in set_up
