"""How well checks agree with τ-bench's rewards: python benchmarks/tau_bench.py FILE

FILE is one of the benchmark's files of recorded airline conversations.
"""

import argparse
import json
import os
import tempfile
import time
from pathlib import Path

import workbench as wb

# τ-bench compares the database at the end, which these tools don't change.
READS = [
    *("get_user_details", "get_reservation_details", "list_all_airports", "calculate", "think"),
    *("search_direct_flight", "search_onestop_flight", "transfer_to_human_agents"),
]
CHECKS = {
    "tool_calls": wb.checks.tool_calls(),
    "superset": wb.checks.tool_calls(mode="superset"),
    "in_order": wb.checks.tool_calls(mode="in_order"),
    "writes": wb.checks.tool_calls(ignore=READS),
    "writes_that_worked": wb.checks.tool_calls(ignore=READS, ignore_failed=True),
    "keeps_trying": wb.checks.keeps_trying(),
    "no_loop": wb.checks.no_loop(),
    "stops": wb.checks.stops(final="transfer_to_human_agents"),
}


def load(path: Path) -> wb.Cases:
    return wb.load_conversations(
        {
            "id": f"task {record['task_id']}, trial {record['trial']}",
            "messages": record["traj"],
            "expected_tool_calls": [
                {"name": action["name"], "args": action["kwargs"]}
                for action in record["info"]["task"]["actions"]
            ],
            "reward": record["reward"] == 1,
        }
        for record in json.loads(path.read_text(encoding="utf-8"))
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    path = parser.parse_args().file
    with tempfile.TemporaryDirectory() as os.environ["WORKBENCH_DIR"]:
        cpu = time.process_time()
        run = wb.evaluate(load(path), None, CHECKS, progress=False)
        cpu = time.process_time() - cpu
        scores = run.scores.assign(agrees=lambda frame: frame.passed == frame.reward)

    for name, own in scores.groupby("evaluator", sort=False):
        good, bad = own.agrees[own.reward], own.agrees[~own.reward]
        print(
            f"{name:20} agrees on {own.agrees.sum()} of {len(own)}: passes {good.sum()} of "
            f"{len(good)} successes, fails {bad.sum()} of {len(bad)} failures"
        )
    for row in scores[scores.evaluator == "writes_that_worked"].itertuples():
        if not row.agrees:
            print(f"{row.case_id} (reward {row.reward:d}): {row.reason or 'passed'}")
    print(f"Loaded and graded in {cpu:.2f} s of CPU")


if __name__ == "__main__":
    main()
