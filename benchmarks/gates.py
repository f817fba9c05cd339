"""How often a gate fails a sound agent, and passes a fallen one, as labels come in.

python benchmarks/gates.py [trials]
"""

import os
import random
import sys
import tempfile
from collections import Counter

import workbench as wb

CASES, CAUGHT, CLEARED = 200, 0.5, 0.98


def judge(output):
    return "looks fine" in output


def labelled_run(outputs, name, labels):
    cases = [
        {"id": n, "input": "Hi", "output": f"{said} {name} {n}"} for n, said in enumerate(outputs)
    ]
    run = wb.evaluate(cases, None, [judge], progress=False)
    session = wb.labelling(run, "a simulated rater", "judge")
    for _ in range(labels):
        session.label("good" in session.item.output.text)
    return run


def answers(draw, chance):
    """The judge catches half of the bad ones, and fails one good one in fifty."""
    good = [draw.random() < chance for _ in range(CASES)]
    looks = [draw.random() < (CLEARED if each else 1 - CAUGHT) for each in good]
    return [
        f"{'good' if each else 'bad'}, looks {'fine' if fine else 'wrong'}"
        for each, fine in zip(good, looks, strict=True)
    ]


def main(trials=100):
    draw = random.Random(0)
    for labels in 0, 5, 20, 60:
        failed = Counter()
        for _ in range(trials):
            with tempfile.TemporaryDirectory() as folder:
                os.environ["WORKBENCH_DIR"] = folder
                sound = answers(draw, 0.95)
                old, new = (labelled_run(sound, name, labels) for name in ("old", "new"))
                fallen = labelled_run(answers(draw, 0.7), "fallen", labels)
                failed["95%, min_rate=0.8"] += not new.gates(min_rate=0.8)
                failed["unchanged, max_drop=0.02"] += not new.gates(baseline=old, max_drop=0.02)
                failed["70%, min_rate=0.8"] += not fallen.gates(min_rate=0.8)
        print(f"{labels} labels, failed of {trials}: {dict(failed)}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
