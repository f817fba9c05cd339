"""Times the results panel in a real JupyterLab, and the saved page."""

from __future__ import annotations

import argparse
import os
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from playwright.sync_api import expect, sync_playwright

import workbench as wb

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from browser import Lab, run_cell

# Each of these resolves with the milliseconds until the change has been painted.
_UNTIL = """const until = async (done) => {
  const start = performance.now();
  while (!done()) await new Promise((go) => setTimeout(go));
  await new Promise((go) => requestAnimationFrame(() => setTimeout(go)));
  return performance.now() - start;
};
const place = () => [...document.querySelectorAll(".wb-place")].at(-1).textContent;
const moved = (before) => () => place() !== before && place().includes(" of ");
"""
_OPEN = """async (source) => { UNTIL
  const book = jupyterapp.shell.currentWidget.content;
  book.model.sharedModel.addCell({ cell_type: "code", source, metadata: { trusted: true } });
  book.activeCellIndex = book.widgets.length - 1;
  const cell = book.widgets.at(-1).node;
  jupyterapp.commands.execute("notebook:run-cell");
  return until(() => cell.querySelector(".wb-reading article"));
}""".replace("UNTIL", _UNTIL)
_PRESS = """async (key) => { UNTIL
  const list = [...document.querySelectorAll(".wb-list")].at(-1), done = moved(place());
  const start = performance.now();
  list.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
  await until(done);
  return performance.now() - start;
}""".replace("UNTIL", _UNTIL)


def make_run(rows: int) -> wb.Run:
    """The form-filling cases over and over, with three evaluators."""
    seeds = wb.example("form_filling").to_frame()
    cases = seeds.sample(rows, replace=True, random_state=0).assign(id=range(rows))

    async def agent(messages: list[Any], number: int) -> str:
        return f"धन्यवाद। How old are you? ({number})"

    def short(output: str) -> wb.Score:
        return wb.Score("7" not in output, reason="The reply asks one question, plainly.")

    def words(output: str) -> int:
        return len(output)

    evaluators = [short, words, wb.checks.tool_calls()]
    return wb.evaluate(cases.assign(number=range(rows)), agent, evaluators, name=f"rows-{rows}")


def timed(name: str, work: Any, *args: Any, **options: Any) -> Any:
    wall, cpu = time.perf_counter(), time.process_time()
    result = work(*args, **options)
    print(f"  {name:34}{time.perf_counter() - wall:7.3f} s  ({time.process_time() - cpu:.3f} CPU)")
    return result


def in_python(name: str, folder: Path) -> None:
    panel = timed("make the panel", wb.widgets.results, wb.load_run(name))
    timed("its static view", panel._repr_mimebundle_)
    timed("list the fields", panel.fields)
    timed("another page", panel.find, start=50)
    timed("filter by outcome", panel.find, evaluator="short", outcome="failed")
    timed("filter by field", panel.find, field="script", value="devanagari")
    timed("first search", panel.find, text="गर्भवती")
    timed("later search", panel.find, text="phone number")
    path = timed("save_page", wb.save_page, wb.load_run(name), folder / f"{name}.html")
    print(f"  {'size of the page':34}{path.stat().st_size / 1e6:7.1f} MB")


class Meter:
    """Wall time, beside the CPU time of the kernel and of the page's main thread."""

    def __init__(self, page: Any) -> None:
        self.page, self.devtools = page, page.context.new_cdp_session(page)
        self.devtools.send("Performance.enable", {"timeDomain": "threadTicks"})

    def _kernel_ms(self) -> float:
        return 1000 * float(run_cell(self.page, "import time; print(time.process_time())"))

    def _page_ms(self) -> float:
        metrics = self.devtools.send("Performance.getMetrics")["metrics"]
        return 1000 * next(each["value"] for each in metrics if each["name"] == "TaskDuration")

    def report(self, name: str, script: str, argument: str, times: int) -> None:
        kernel, page = self._kernel_ms(), self._page_ms()
        walls = [self.page.evaluate(script, argument) for _ in range(times)]
        page, kernel = self._page_ms() - page, self._kernel_ms() - kernel
        print(
            f"  {name:34}{statistics.median(walls):7.0f} ms (slowest of {times}: {max(walls):.0f}; "
            f"CPU each: kernel {kernel / times:.0f}, page {page / times:.0f})"
        )


def in_browser(names: list[str], folder: Path) -> None:
    with Lab(folder) as lab, sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_default_timeout(120_000)
        page.goto(lab.new_notebook(Path(os.environ["WORKBENCH_DIR"])))
        lab.prepare(page)
        meter = Meter(page)
        show = "wb.widgets.results(wb.load_run({!r}))".format
        print("In JupyterLab")
        meter.report("first panel, with imports", _OPEN, show(names[0]), 1)
        for name in names:
            page.evaluate("jupyterapp.commands.execute('notebook:clear-all-cell-outputs')")
            meter.report(f"{name}: open", _OPEN, show(name), 3)
            meter.report(f"{name}: next row", _PRESS, "j", 120)
        for name in names:
            started = time.perf_counter()
            page.goto((folder / f"{name}.html").as_uri())
            page.wait_for_selector(".wb-reading article")
            print(f"  {name}: the saved page opens in {time.perf_counter() - started:.1f} s")
            started, before = time.perf_counter(), page.locator(".wb-place").text_content()
            page.get_by_role("searchbox").fill("गर्भवती")
            expect(page.locator(".wb-place")).not_to_have_text(str(before), timeout=120_000)
            page.locator(".wb-place", has_text=" of ").wait_for()
            print(f"  {name}: its first search takes {time.perf_counter() - started:.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", type=int, default=[200, 100_000])
    sizes = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as folder:
        os.environ["WORKBENCH_DIR"] = f"{folder}/workspace"
        names = [str(make_run(rows).name) for rows in sizes]
        wb.save_page(wb.widgets.results(wb.load_run(names[0])).run, f"{folder}/imports.html")
        for name in names:
            print(name)
            in_python(name, Path(folder))
        in_browser(names, Path(folder))
        print(f"Load average: {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
