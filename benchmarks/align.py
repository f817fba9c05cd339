"""What `wb.align` does for a judge on experts' labels: does a maths solution have a missing step?

    python benchmarks/align.py ../shared/data/text/roscoe_gsm8k.csv

The labels are those of ROSCOE (Golovneva et al., ICLR 2023), one expert an item, with no reasons.
With `--workspace`, a run that was interrupted goes on from the verdicts that it has.
"""

from expert_labels import arguments, labelled_run

import workbench as wb


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--candidates", type=int, default=1)
    given = parser.parse_args()
    with labelled_run(given) as (judge, run):
        found = wb.align(judge, run, candidates=given.candidates)
        print(found, found.candidates.drop(columns="prompt"), sep="\n\n")


if __name__ == "__main__":
    main()
