"""Score a model on BFCL's questions: python benchmarks/bfcl.py FOLDER [--each 10] [--model local]

FOLDER holds the BFCL_*.json files and their possible_answer/ folder.
A run that was cut short is resumed.
"""

import argparse
import time
from pathlib import Path

import workbench as wb


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--each", type=int, default=10, help="questions from the top of each file")
    parser.add_argument("--model", default="local")
    options = parser.parse_args()

    files = sorted(options.folder.glob("BFCL_*.json"))
    cases = [case for file in files for case in wb.load_bfcl(file)[: options.each]]
    agent = wb.chat_agent(wb.model(options.model), "", tools="tools")
    wall, cpu = time.perf_counter(), time.process_time()
    run = wb.evaluate(cases, agent, [wb.checks.tool_calls()], name="bfcl", resume=True)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu

    for row in run.failures().itertuples():
        print(f"{row.case_id}: {row.reason:.150}")
    figures = ["n", "passed", "rate", "low", "high", "agent_errors", "errors"]
    print(run.summary(by="category")[["category", *figures]].round(2).to_string(index=False))
    print(run.summary()[figures].round(2).to_string(index=False))
    print(f"{wall:.0f} s wall, {cpu:.0f} s CPU")


if __name__ == "__main__":
    main()
