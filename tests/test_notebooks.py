"""Every notebook runs under papermill, on the smallest real model."""

import json
import re
from pathlib import Path

import papermill
import pytest

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
SMALL = {"model_name": "local:HuggingFaceTB/SmolLM2-135M-Instruct", "n_cases": 4}

each_notebook = pytest.mark.parametrize("notebook", NOTEBOOKS, ids=lambda path: path.stem)


@each_notebook
def test_it_has_parameters_and_no_outputs(notebook):
    cells = json.loads(notebook.read_text(encoding="utf-8"))["cells"]
    assert sum("parameters" in cell["metadata"].get("tags", ()) for cell in cells) == 1
    assert not any(cell.get("outputs") for cell in cells)


@each_notebook
@pytest.mark.notebook
@pytest.mark.local_model
@pytest.mark.timeout(1200)
def test_it_runs(notebook, tmp_path):
    declared = papermill.inspect_notebook(str(notebook))
    parameters = {name: value for name, value in SMALL.items() if name in declared}
    done = papermill.execute_notebook(
        notebook, tmp_path / notebook.name, parameters, cwd=tmp_path, progress_bar=False
    )
    assert all(cell.execution_count for cell in done.cells if cell.cell_type == "code")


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
