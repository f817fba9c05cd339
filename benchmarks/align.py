"""What `wb.align` does for a judge on experts' labels: does a maths solution have a missing step?

    python benchmarks/align.py ../shared/data/text/roscoe_gsm8k.csv

The labels are those of ROSCOE (Golovneva et al., ICLR 2023), one expert an item, with no reasons.
With `--workspace`, a run that was interrupted goes on from the verdicts that it has.
"""

import argparse
import os
import tempfile
import time

import pandas as pd
from expert_labels import COLUMNS, FIRST

import workbench as wb


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table")
    parser.add_argument("--items", type=int, default=40)
    parser.add_argument("--candidates", type=int, default=1)
    parser.add_argument("--model", default="local")
    parser.add_argument("--workspace")
    given = parser.parse_args()
    table = pd.read_csv(given.table, dtype=str).head(given.items)

    with tempfile.TemporaryDirectory() as scratch:
        os.environ["WORKBENCH_DIR"] = given.workspace or scratch
        started, cpu = time.perf_counter(), time.process_time()
        judge = wb.Judge("complete", FIRST, model=given.model)
        run = wb.evaluate(wb.load_cases(table[["id", *COLUMNS]], COLUMNS), None, [judge])
        wb.add_labels(
            table[["id"]].assign(expert=table["missing_steps"] == "no"), run, rater="expert"
        )
        found = wb.align(judge, run, candidates=given.candidates)
        print(found, found.candidates.drop(columns="prompt"), sep="\n\n")
        print(f"{time.perf_counter() - started:.0f} s, {time.process_time() - cpu:.0f} s of CPU")


if __name__ == "__main__":
    main()
