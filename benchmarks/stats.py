"""How long the statistics take on a thousand rows and on a million: python benchmarks/stats.py"""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from workbench.stats.agreement import agreement
from workbench.stats.alt_test import alt_test
from workbench.stats.corrected import corrected_rate
from workbench.stats.intervals import means, rates
from workbench.stats.paired import paired
from workbench.stats.predictors import predictors
from workbench.stats.reliability import pass_k


def jobs(n: int) -> dict[str, Callable[[], Any]]:
    random, row = np.random.default_rng(0), np.arange(n)
    ids = pd.Series([f"{i:024x}" for i in range(n)])
    passed, value = random.random(n) < 0.7, random.random(n)
    labels = pd.DataFrame(
        {
            "item": ids.array[row // 5],
            "rater": np.where(row % 5 < 3, (row % 5 + row // 5) % 20, 20 + row % 5).astype(str),
            "kind": np.where(row % 5 < 3, "human", "llm"),
            "label": np.where(passed, "pass", "fail"),
        }
    )
    ratings, numbers = labels.assign(label=random.integers(1, 6, n)), labels.assign(label=value)
    scores = pd.DataFrame({"evaluator": (row % 5).astype(str), "case_id": ids.array[row // 10]})
    scores = scores.assign(passed=passed, field=random.integers(1, 6, n)[row // 10])
    judge = pd.Series(passed, ids)
    return {
        "rates": lambda: rates(row % 5, row // 10, passed, 5),
        "means": lambda: means(row % 5, row // 10, value, None, 5),
        "agreement, pass/fail": lambda: agreement(labels).disagreements,
        "agreement, ratings": lambda: agreement(ratings).disagreements,
        "agreement, any number": lambda: agreement(numbers).disagreements,
        "rater against rater": lambda: agreement(ratings).pairs,
        "alt_test": lambda: alt_test(labels, 0.1),
        "corrected_rate": lambda: corrected_rate(judge, judge[:100]),
        "paired": lambda: paired(scores[row // 5 % 2 == 0], scores[row // 5 % 2 == 1]),
        "pass_k": lambda: pass_k(scores["case_id"], passed, 3),
        "predictors": lambda: predictors(scores, "field"),
    }


if __name__ == "__main__":
    for size in 1000, 1_000_000:
        for name, job in jobs(size).items():
            wall, cpu = time.perf_counter(), time.process_time()
            job()
            wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
            print(f"{size:>9,} rows  {name:<22} {wall:6.3f} s  (CPU {cpu:.3f} s)")
