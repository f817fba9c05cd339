"""Labelling a large run, alone and twenty at once. Run: python benchmarks/labelling.py [ROWS]"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from urllib.request import urlopen

from playwright.sync_api import sync_playwright

import workbench as wb

POLITE = wb.Question("polite", "The reply is polite.")
REPLY = "धन्यवाद, मैंने लिख लिया है। अब बताइए, आप किस गाँव में रहती हैं?"

WRITER = """
import workbench as wb
while True:
    wb.evaluate([{"input": str(n)} for n in range(5000)], lambda input: input, progress=False)
    print(flush=True)
"""
# From the key press to the next item laid out, and to the label shown as saved.
PRESS = """async () => {
  const press = (key) => document.body.dispatchEvent(new KeyboardEvent("keydown", { key }));
  const item = () => document.querySelector(".wb-item");
  const before = item().dataset.item;
  press("p");
  const start = performance.now();
  press("Enter");
  if (item().dataset.item === before || !item().offsetHeight) throw new Error("No next item.");
  const next = performance.now() - start;
  const status = document.querySelector(".wb-status");
  while (!status.textContent.includes("Saved")) await new Promise((go) => setTimeout(go, 1));
  return [next, performance.now() - start];
}"""


@contextmanager
def timed(what):
    wall, cpu = time.perf_counter(), time.process_time()
    yield
    print(f"{what:44} {time.perf_counter() - wall:6.2f} s ({time.process_time() - cpu:.2f} s CPU)")


def report(what, milliseconds):
    median, high = statistics.median(milliseconds), statistics.quantiles(milliseconds, n=20)[-1]
    print(f"{what:44} {median:6.1f} ms median, {high:.1f} ms at the 95th percentile")


def short(output):
    return len(output) % 7 > 0


def run_to_label(rows):
    cases = [{"input": f"मेरी उम्र {n} है", "output": f"{REPLY} {n}"} for n in range(rows)]
    return wb.evaluate(cases, None, [POLITE, short, wb.checks.contains("7")], progress=False)


def large_run(rows):
    run = run_to_label(rows)
    label = wb.widgets.label
    for queue, asked in [("random", "polite"), ("doubtful", "short")]:
        with timed(f"open the {queue} queue of {rows:,} rows"):
            label(run, "asha", asked, queue=queue).sync([], [])
    session, times = wb.labelling(run, "asha"), []
    for _ in range(1000):
        start = time.perf_counter()
        session.label(True)
        times.append(1000 * (time.perf_counter() - start))
    report("store a label from code", times)
    with timed("reopen after 1,000 labels"):
        label(run, "asha").sync([], [])
    return run


def one_row_a_criterion(rows):
    cases = [
        {"input": f"प्रश्न {n // 4}", "output": REPLY, "criteria": f"It follows rule {n}."}
        for n in range(rows)
    ]
    run = wb.evaluate(cases, None, [wb.Question("meets", "{{criteria}}")], progress=False)
    with timed("open a queue with four criteria an item"):
        wb.widgets.label(run, "asha").sync([], [])


def in_a_browser(run):
    links = wb.task(run, None, ["ravi"], n=1000).serve(port=0)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(links["ravi"])
        page.wait_for_selector(".wb-item")
        following, saved = zip(*(page.evaluate(PRESS) for _ in range(100)), strict=True)
    links.stop()
    report("in Chromium, key to next item", following)
    report("in Chromium, key to 'Saved' over a link", saved)


def work(link):
    times, actions, have = [], [], []
    while True:
        start = time.perf_counter()
        with urlopen(link, json.dumps({"actions": actions, "have": have}).encode()) as reply:
            have = json.load(reply)["next"]
        times.append(1000 * (time.perf_counter() - start))
        if not have:
            return times[1:]
        answers = {"polite": {"label": True}}
        actions = [{"id": have[0], "kind": "label", "item": have[0], "answers": answers}]


def twenty_raters(run, folder):
    with timed("make a task of 1,000 items for 20 raters"):
        task = wb.task(run, None, [f"rater {n}" for n in range(20)], n=1000)
    with timed("write its 20 packets"):
        task.packets(folder)
    links = task.serve(port=0)
    with subprocess.Popen([sys.executable, "-c", WRITER], stdout=subprocess.PIPE) as writer:
        try:
            writer.stdout.readline()
            with (
                timed("20 raters with no pause, while a run writes"),
                ThreadPoolExecutor(20) as pool,
            ):
                times = [each for rater in pool.map(work, links.values()) for each in rater]
            assert writer.poll() is None
        finally:
            writer.terminate()
    links.stop()
    report("  each label", times)
    with timed("  their progress"):
        progress = task.progress()
    print(f"  sent {len(times):,} labels; the workspace holds {progress['done'].sum():,}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["WORKBENCH_DIR"] = scratch
        rows = int(sys.argv[1]) if len(sys.argv) > 1 else 100_000
        run = large_run(rows)
        one_row_a_criterion(rows)
        in_a_browser(run)
        twenty_raters(run, Path(scratch) / "packets")
