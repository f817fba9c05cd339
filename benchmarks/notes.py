"""How well notes are grouped into failure modes, on paraphrased notes with planted modes.

    python benchmarks/notes.py [--thresholds] [--model NAME]

The notes, in notes.txt, are model-written. A note that is left in "Other" counts as a group of its
own. Precision is the share of pairs put together that belong together, and recall the reverse.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score, pair_confusion_matrix

import workbench as wb
from workbench.monitoring import grouping

LANGUAGES = ("English", "Hindi", "mixed")


def planted(name, language):
    """Each note and its mode, shuffled. In "mixed", every other note is in Hindi."""
    found = []
    for line in Path(__file__).with_suffix(".txt").read_text(encoding="utf-8").splitlines():
        if line.startswith("["):
            own, mode = line[1:].split("] ")
        elif not line.startswith("#") and own == name:
            side = {"English": 0, "Hindi": 1, "mixed": len(found) % 2}[language]
            found.append((line.split(" | ")[side], line if mode == "lone" else mode))
    return [found[number] for number in np.random.default_rng(0).permutation(len(found))]


def noted_run(name, language):
    """Return a run with a note on each output, and each note's planted mode."""
    notes = planted(name, language)
    cases = [{"input": f"{name} {language} {n}", "output": "A reply."} for n in range(len(notes))]
    run = wb.evaluate(cases, None, progress=False)
    reader = wb.notes(run).reading("model-written")
    for text, _ in notes:
        reader.note(text)
    return run, dict(notes)


def measure(run, truth, model=None):
    started = time.process_time()
    found = wb.notes(run, model=model, progress=False).all
    groups = found["mode"].where(found["mode"] != "Other", "lone: " + found["note"])
    real = found["note"].map(truth)
    (_, wrong), (missed, right) = pair_confusion_matrix(real, groups)
    return {
        "notes": len(found),
        "ARI": adjusted_rand_score(real, groups),
        "precision": right / max(right + wrong, 1),
        "recall": right / (right + missed),
        "modes": len({*found["mode"]} - {"Other"}),
        "in Other": (found["mode"] == "Other").sum(),
        "CPU s": time.process_time() - started,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--thresholds", action="store_true", help="try others on the tuning set")
    parser.add_argument("--model", help="also measure this chat model")
    given = parser.parse_args()
    os.environ.pop("WORKBENCH_MODEL", None)
    rows = {}
    if given.thresholds:
        runs = {language: noted_run("tuning", language) for language in LANGUAGES}
        for grouping.ALIKE in 0.2, 0.25, 0.3, 0.35, 0.4:
            rows |= {(grouping.ALIKE, name): measure(*each) for name, each in runs.items()}
    else:
        runs = {language: noted_run("test", language) for language in LANGUAGES}
        for way, embedder in ("words", "none"), ("embeddings", ""):
            os.environ["WORKBENCH_EMBEDDING_MODEL"] = embedder
            rows |= {(way, name): measure(*each) for name, each in runs.items()}
        for name, each in runs.items() if given.model else ():
            rows[given.model, name] = measure(*each, given.model)
    print(pd.DataFrame(rows).T.round(2).to_string())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["WORKBENCH_DIR"]:
        main()
