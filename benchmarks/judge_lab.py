"""Times the judge lab, agreement, label files and moving a workspace, on a large run.

    python benchmarks/judge_lab.py

The judge is the loopback mock, so only the times mean anything.
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import workbench as wb

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from mock_openai import MockOpenAI, Settings, serving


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


def measure(rows, labelled, folder, model):
    os.environ["WORKBENCH_DIR"] = str(folder / "first")
    random = np.random.default_rng(0)
    judge = wb.Judge("polite", "The reply is polite.", model=model)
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
        model = wb.model("mock", base_url=f"{address}/v1")
        measure(given.rows, given.labelled, Path(scratch), model)
