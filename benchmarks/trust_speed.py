"""A summary and a comparison of a million stored scores, each from a reopened run.

    python benchmarks/trust_speed.py [--cases 200000 --evaluators 5] [--workspace FOLDER]

A small run is evaluated, and its rows are then multiplied in the workspace with seeded verdicts.
"""

import argparse
import os
import tempfile
import time
from dataclasses import replace

import numpy as np

import workbench as wb
from workbench.records import Case, Output, as_record, item_hash, to_json
from workbench.store._sql import writing
from workbench.store.runs import case_row, create_run


def store(name: str, cases: int, evaluators: int, seed: int) -> None:
    checks = [wb.checks.length(max=9, name=f"check{n}") for n in range(evaluators)]
    small = wb.evaluate([{"input": "Hi", "output": "Hello"}], None, checks).stored
    asked = (
        Case(f"c{n}", [{"role": "user", "content": f"Q{n}"}], fields={"part": n % 10})
        for n in range(cases)
    )
    rows = [case_row(case, small.workspace) for case in asked]
    plan = replace(small.plan, cases=cases, cases_hash=name)
    number = create_run(small.workspace, name, plan, rows).number
    reply = Output(f"Reply {seed}")
    record = to_json(as_record(reply))
    passed = (np.random.default_rng(seed).random((cases, evaluators)) < 0.8).tolist()
    with writing(small.workspace) as db:
        db.executemany(
            "INSERT INTO outputs VALUES (?, ?, ?, 'ok', NULL, ?)",
            ((number, n, item_hash(row[1], reply), record) for n, row in enumerate(rows)),
        )
        db.executemany(
            "INSERT INTO scores VALUES (?, ?, ?, 'ok', ?, ?, 1, 'A reason of a few words.')",
            (
                (number, n, e, verdict, None if e else n % 9)
                for n, own in enumerate(passed)
                for e, verdict in enumerate(own)
            ),
        )
        db.execute("UPDATE runs SET finished = 1 WHERE number = ?", (number,))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=200_000)
    parser.add_argument("--evaluators", type=int, default=5)
    parser.add_argument("--workspace")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["WORKBENCH_DIR"] = given.workspace or scratch
        if wb.list_runs().empty:
            for seed, name in enumerate(["old", "new"]):
                store(name, given.cases, given.evaluators, seed)
            session = wb.labelling(wb.load_run("new"), "script", "check0")
            for n in range(100):
                session.label(n % 5 > 0)
        load = wb.load_run
        wb.compare, wb.corrected_rate  # noqa: B018  Imports are not timed.
        print(f"{given.cases * given.evaluators:,} scores a run")
        for name, job in {
            "summary": lambda: load("old").summary(),
            "summary by a field": lambda: load("old").summary(by="part"),
            "summary, corrected by 100 labels": lambda: load("new").summary(),
            "comparison": lambda: repr(wb.compare(load("old"), load("new"))),
        }.items():
            started, cpu = time.perf_counter(), time.process_time()
            job()
            wall, cpu = time.perf_counter() - started, time.process_time() - cpu
            print(f"{name}: {wall:.2f} s, {cpu:.2f} s of CPU", flush=True)


if __name__ == "__main__":
    main()
