"""What cases cost to store, read and delete: python benchmarks/storage.py [cases]"""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import workbench as wb
from workbench.traces.writer import flush

PASSAGE = "A ration card is issued within thirty days of the application. " * 16


def timed(what: str, job: Callable[[], Any]) -> Any:
    began = time.process_time()
    result = job()
    cpu = time.process_time() - began
    size = sum(file.stat().st_size for file in Path(os.environ["WORKBENCH_DIR"]).glob("*.sqlite*"))
    print(f"{what:<28}{cpu:6.2f} s of CPU {size / 1e6:8.1f} MB")
    return result


def main(n: int) -> None:
    rows = [{"input": f"Question {i}?", "context": PASSAGE, "output": "Yes"} for i in range(n)]
    cases, check = wb.load_cases(rows), wb.checks.equals("Yes")

    def evaluate(given: Any) -> wb.Run:
        return wb.evaluate(given, None, [check], progress=False)

    first = timed("first run", lambda: evaluate(cases))
    second = timed("second run", lambda: evaluate(cases))
    timed("read its cases", lambda: second.cases)
    timed("delete_runs, both", lambda: wb.delete_runs(first, second))
    answer = wb.trace(lambda input, user: "Yes")
    for i in range(n):
        answer(f"Question {i}?", i % 2)
        if i % 10_000 == 0:
            flush()
    evaluate(wb.sample(wb.load_traces(), 1, 0))
    timed("delete_traces, half", lambda: wb.delete_traces(user=0))


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        os.environ["WORKBENCH_DIR"] = folder
        main(int(sys.argv[1]) if sys.argv[1:] else 100_000)
