"""Times the review panels, agreement, label files and moving a workspace, on a large run.

    python benchmarks/judge_lab.py

The judge is the loopback mock, so only the times mean anything.
"""

import argparse
import os
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from playwright.sync_api import sync_playwright

import workbench as wb

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from browser import Lab, run_cell
from mock_openai import MockOpenAI, Settings, serving

# Each panel's code, and the last of its parts to be drawn.
PANELS = {
    "label": ("wb.widgets.label(run, 'meena')", ".wb-item"),
    "label, doubtful": ("wb.widgets.label(run, 'meena', queue='doubtful')", ".wb-item"),
    "judge lab": ("wb.widgets.judge_lab(judge, run)", ".wb-verdicts"),
    "agreement": ("wb.widgets.agreement(run)", ".wb-contested"),
}


def timed(name, work):
    wall, cpu = time.perf_counter(), time.process_time()
    result = work()
    print(f"{name:40} {time.perf_counter() - wall:7.3f} s {time.process_time() - cpu:7.3f} s CPU")
    return result


def opened_lab(judge, run):
    panel = wb.widgets.judge_lab(judge, run, progress=False)
    panel.overview()
    panel.detail(panel.listing("all", 1, None, 0)["rows"][0]["item"])
    return panel


def in_jupyterlab(run, url, folder):
    """From running the cell until the panel is whole. The first of six tries pays for imports."""
    with Lab(folder) as lab, sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_default_timeout(120_000)
        page.goto(lab.new_notebook(run.path))
        lab.prepare(page)
        model = f"wb.model('mock', base_url={url!r})"
        run_cell(page, f"import time; judge = wb.load_judge('polite', model={model})")
        for name, (code, last) in PANELS.items():
            walls, cpus = [], []
            for _ in range(6):
                page.evaluate("jupyterapp.commands.execute('notebook:clear-all-cell-outputs')")
                start = time.perf_counter()
                run_cell(page, f"cpu = time.process_time(); run = wb.load_run({run.id!r})\n{code}")
                page.wait_for_function("(last) => document.querySelector(last)", arg=last)
                walls.append(time.perf_counter() - start)
                cpus.append(float(run_cell(page, "print(time.process_time() - cpu)")))
            wall, cpu = statistics.median(walls[1:]), statistics.median(cpus[1:])
            print(f"{'in JupyterLab: ' + name:40} {wall:7.3f} s {cpu:7.3f} s CPU in the kernel")


def measure(rows, labelled, folder, url):
    os.environ["WORKBENCH_DIR"] = str(folder / "first")
    random = np.random.default_rng(0)
    judge = wb.Judge("polite", "The reply is polite.", model=wb.model("mock", base_url=url))
    cases = [{"id": f"c{i}", "input": f"प्रश्न {i}", "output": f"उत्तर {i}"} for i in range(rows)]
    run = wb.evaluate(cases, None, [judge], progress=False)
    sheet = pd.DataFrame(random.random((labelled, 2)) < 0.7, columns=["asha", "ravi"])
    sheet["id"] = [f"c{i}" for i in random.choice(rows, labelled, replace=False)]
    for name in ("add_labels", "agreement", "save_labels", "export_workspace"):
        getattr(wb, name)  # Imports are not timed.
    wb.widgets.judge_lab(judge, run), wb.widgets.agreement(run)

    print(f"{rows:,} rows, of which {labelled:,} have two labels each")
    timed("add_labels", lambda: wb.add_labels(sheet, run, raters=["asha", "ravi"]))
    panel = timed("open the lab", lambda: opened_lab(judge, run))
    timed("a trial, the mock's time included", lambda: panel.lab.run("The reply is kind."))
    timed("open a row", lambda: panel.detail(panel.lab.tune[-1].item.id))
    timed("agreement(run)", lambda: wb.agreement(run))
    agreement = timed("open the agreement panel", lambda: wb.widgets.agreement(run))
    timed("its slower parts", lambda: (agreement.over_time(), agreement.contested()))
    in_jupyterlab(run, url, folder)
    timed("save_labels", lambda: wb.save_labels(folder / "labels.csv", run))
    timed("export_workspace", lambda: wb.export_workspace(folder / "work.wb"))
    os.environ["WORKBENCH_DIR"] = str(folder / "second")
    timed("merge_workspace", lambda: wb.merge_workspace(folder / "work.wb"))

    item, rater = np.divmod(np.arange(10 * rows), 5)
    frame = pd.DataFrame({"item": item, "rater": rater, "label": random.integers(1, 6, len(item))})
    frame["kind"] = np.where(rater == 0, "llm", "human")
    timed(f"agreement on {len(frame):,} labels", lambda: wb.agreement(frame))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--labelled", type=int, default=2_000)
    given = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as scratch,
        serving(MockOpenAI(Settings()).application()) as address,
    ):
        measure(given.rows, given.labelled, Path(scratch), f"{address}/v1")
