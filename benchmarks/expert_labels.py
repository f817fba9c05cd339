"""The judge lab's loop on experts' labels: does a maths solution have a missing step?

    python benchmarks/expert_labels.py ../shared/data/text/roscoe_gsm8k.csv

The labels are those of ROSCOE (Golovneva et al., ICLR 2023), one expert an item. Both prompts
were fixed before any verdict was read. With `--workspace`, a second run reuses the verdicts.
"""

import argparse
import os
import tempfile
import time
from contextlib import contextmanager

import pandas as pd

import workbench as wb

FIRST = "The solution has no missing steps."
SECOND = (
    "The solution has every step that this correct solution has, and reaches the same final "
    "answer:\n{{expected}}"
)
COLUMNS = {"question": "input", "reference_solution": "expected", "response": "output"}


def arguments(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("table")
    parser.add_argument("--items", type=int, default=40)
    parser.add_argument("--model", default="local")
    parser.add_argument("--workspace")
    return parser


@contextmanager
def labelled_run(given):
    """The first judge, and its run with the experts' labels. Prints the time that it all took."""
    table = pd.read_csv(given.table, dtype=str).head(given.items)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["WORKBENCH_DIR"] = given.workspace or scratch
        started, cpu = time.perf_counter(), time.process_time()
        judge = wb.Judge("complete", FIRST, model=given.model)
        cases = wb.load_cases(table[["id", *COLUMNS]], COLUMNS)
        run = wb.evaluate(cases, None, [judge], name="roscoe")
        labels = table[["id"]].assign(expert=table["missing_steps"] == "no")
        wb.add_labels(labels, run, rater="expert")
        yield judge, run
        print(f"{time.perf_counter() - started:.0f} s, {time.process_time() - cpu:.0f} s of CPU")


def main() -> None:
    with labelled_run(arguments(__doc__).parse_args()) as (judge, run):
        lab = wb.Lab(judge, run)
        print(lab, end="\n\n")
        lab.run(SECOND)
        print(lab, end="\n\n")
        print(lab.versions.drop(columns=["prompt", "version"]).round(2).to_string(index=False))
        for half in ("tune", "sealed"):
            print(half, lab.change(half, 1), dict(lab.left_out(half)))


if __name__ == "__main__":
    main()
