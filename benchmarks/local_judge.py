"""How well, and how fast, the local models judge.

    python benchmarks/local_judge.py calibrate MODEL   fit the built-in judges' cuts, and test them
    python benchmarks/local_judge.py fresh MODEL       only test them
    python benchmarks/local_judge.py choose MODEL...   the sets on which the models were chosen
    python benchmarks/local_judge.py cebab MODEL       its four aspects, beside GPT-4o
    python benchmarks/local_judge.py hindi MODEL       criteria in Hindi and in English
    python benchmarks/local_judge.py people MODEL      ROSCOE, the recipes and LLMBar
    python benchmarks/local_judge.py workshop MODEL    notebook 2's loop, and its hard exercise
    python benchmarks/local_judge.py strata            would confidence narrow corrected intervals?
    python benchmarks/local_judge.py speed RELEASED    beside a checkout of the first release
    python benchmarks/local_judge.py demo RELEASED     the CPU time of `workbench demo`, likewise

The built-in judges' own examples and `examples/choice.jsonl` chose the models. With
`calibration.jsonl`, they also chose the wordings and the cuts. `fresh.jsonl` plays no part in any
of that. All are model-written and model-labelled. A fifth of CEBaB's original reviews helped to
choose, and the rest give its figures. With `--workspace`, a second run reuses the verdicts.
Times are those of a CPU with no bfloat16, as in Colab, unless BFLOAT16=1 is set.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
import warnings
import zlib
from contextlib import redirect_stdout
from io import StringIO
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.stats import binomtest, mannwhitneyu

import workbench as wb

ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("WORKBENCH_PUBLIC_DATA", ROOT.parent / "shared/data"))
CALIBRATION = ROOT / "workbench/evaluators/calibration.json"
ASPECTS = {
    "food": ["The food was good.", "The writer praises the food."],
    "service": ["The service was good.", "The writer praises the service or the staff."],
    "ambiance": ["The ambiance was good.", "The writer praises the atmosphere or the decor."],
    "noise": ["The noise level was good.", "The place was quiet."],
}
"""The second prompts were written once the first had been measured, and were not edited since."""
LABELS, DRAWS = 60, 20


def lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def examples(which, name):
    rows = [
        row for row in lines(ROOT / f"benchmarks/examples/{which}.jsonl") if row["judge"] == name
    ]
    if which == "choice":
        rows += lines(ROOT / f"workbench/evaluators/judges/examples/{name}.jsonl")
    return rows


def weighed(judge, rows):
    """For each row, how the model leant on each question that the judge asked it."""
    from workbench.alignment.fitting import Watched

    watched = Watched(judge)
    cases = [row | {"id": str(number)} for number, row in enumerate(rows)]
    scores = wb.evaluate(cases, None, [watched], progress=False).scores
    assert (scores.status == "ok").all(), scores[scores.status != "ok"].reason.iloc[0]
    return [watched.seen[case["id"]] for case in cases]


def odds(judge, rows):
    return np.array([min(w.logits[0] - w.logits[1] for w in each) for each in weighed(judge, rows)])


def auc(good, scores):
    good = np.asarray(good, bool)
    return mannwhitneyu(scores[good], scores[~good]).statistic / good.sum() / (~good).sum()


def kappa(a, b):
    a, b = np.asarray(a, bool), np.asarray(b, bool)
    chance = a.mean() * b.mean() + (1 - a.mean()) * (1 - b.mean())
    return ((a == b).mean() - chance) / (1 - chance) if chance < 1 else np.nan


def platt(good, scores):
    """Platt's scaling, with his softened targets. The slope stays positive."""
    targets = np.where(good, (good.sum() + 1) / (good.sum() + 2), 1 / ((~good).sum() + 2))

    def loss(p):
        logits = p[0] * scores + p[1]
        return (np.logaddexp(0, logits) - targets * logits).sum()

    return minimize(loss, [1.0, 0.0], bounds=[(0.02, 5), (None, None)]).x.round(3).tolist()


def built_in(model, refit):
    name = wb.model(model).backend.name
    known = json.loads(CALIBRATION.read_text())
    table = []
    for dimension in wb.judges.__all__:
        judge = getattr(wb.judges, dimension)(model)
        if refit:
            rows = examples("choice", dimension)
            if name.startswith("local-judge"):  # A chat model takes ten times as long.
                rows += examples("calibration", dimension)
            slope, bias = platt(np.array([row["good"] for row in rows]), odds(judge, rows))
        else:
            slope, bias = (known[name][dimension][key] for key in ("slope", "bias"))
        rows = examples("fresh", dimension)
        good = np.array([row["good"] for row in rows])
        right = (slope * odds(judge, rows) + bias > 0) == good
        beats_chance = binomtest(right.sum(), len(rows), alternative="greater").pvalue < 0.1
        known.setdefault(name, {})[dimension] = {
            "slope": slope,
            "bias": bias,
            "right": int(right.sum()),
            "n": len(rows),
            "beats_chance": bool(beats_chance),
        }
        # The last pair of each judge is in Hindi.
        table.append((dimension, right[good].sum(), right[~good].sum(), right[-2:].sum()))
    if refit:
        CALIBRATION.write_text(json.dumps(known, indent=1) + "\n")
    frame = pd.DataFrame(table, columns=["judge", "good passed", "bad failed", "right in Hindi"])
    print(frame.to_string(index=False), frame.sum(numeric_only=True), "of 78, 78, 26", sep="\n")


def cebab():
    labels = pd.read_csv(DATA / "labels/cebab_aspects.csv").assign(
        yes=lambda x: x.label == "Positive"
    )
    texts = pd.read_csv(DATA / "text/cebab_reviews.csv", dtype=str).set_index("review_id").review
    share = labels[labels.kind == "human"].groupby("item").yes.mean()
    frame = pd.DataFrame({"good": share > 0.5})[share != 0.5]
    frame["gpt"] = labels[labels.rater == "gpt-4o"].set_index("item").yes
    frame[["review", "aspect"]] = [item.split("__") for item in frame.index]
    frame["output"], frame["original"] = frame.review.map(texts), frame.review.str[:-6]
    frame["chose"] = [zlib.crc32(each.encode()) % 5 == 0 for each in frame.original]
    return frame.dropna()


def choose(model):
    found = {}
    if model.startswith("local-judge"):
        reviews = cebab().query("chose")
        rows = [
            {"output": r.output, "criteria": ASPECTS[r.aspect][0]} for r in reviews.itertuples()
        ]
        found["CEBaB"] = auc(reviews.good, odds(wb.judges.correctness(model), rows))
        for script in ("english", "devanagari", "romanised"):
            rows = lines(ROOT / "datasets/form_filling/replies.jsonl")
            rows = [row for row in rows if row["script"] == script]
            scores = odds(wb.judges.correctness(model), rows)
            found[script] = auc([row["known_correct"] for row in rows], scores)
    each = {}
    for name in wb.judges.__all__:
        rows = examples("choice", name)
        each[name] = auc([r["good"] for r in rows], odds(getattr(wb.judges, name)(model), rows))
    found["built-in judges"] = np.mean([*each.values()])
    print(model, "AUC", pd.Series(found | each).round(2).to_string(), sep="\n")


def with_labels(model, prompts, rows, good, cluster, labels=LABELS):
    """Kappa of the first prompt, and of the prompt and fit that the labels choose, on the rest."""
    from workbench.alignment.fitting import fits

    good, cluster = np.asarray(good, bool), np.asarray(cluster)
    judges = [wb.Judge("judge", prompt, model=model) for prompt in prompts]
    found = [[each[0] for each in weighed(judge, rows)] for judge in judges]
    plain = np.array([[each.logits[0] > each.logits[1] for each in own] for own in found])
    for draw in range(DRAWS):
        names = np.random.default_rng(draw).permutation(np.unique(cluster))
        taught = np.concatenate([np.flatnonzero(cluster == name) for name in names])[:labels]
        unseen = ~np.isin(cluster, cluster[taught])
        labelled = 1 - good[taught]
        # As in `wb.align`: whichever agrees most, and on a tie the simpler.
        agreed = (plain == good)[:, taught].sum(1)
        said, best = plain[agreed.argmax()], agreed.max()
        for own in (found[number] for number in dict.fromkeys([0, agreed.argmax()])):
            for each in fits([own[n] for n in taught], labelled, cluster[taught]):
                if (count := (each.held_out == labelled).sum()) > best:
                    best = count
                    said = (
                        np.array([np.argmax(each.fit.apply(w.logits, w.state)) for w in own]) == 0
                    )
        yield unseen, kappa(good[unseen], plain[0, unseen]), kappa(good[unseen], said[unseen])


def report(name, good, draws, other=None):
    unseen, plain, fitted = zip(*draws, strict=True)
    line = f"{name:<22} n={len(good):<4} passing {np.mean(good):.0%}  kappa with no labels "
    line += f"{np.nanmean(plain):.2f}, fitted {np.nanmean(fitted):.2f} (sd {np.nanstd(fitted):.2f})"
    if other is not None:
        line += f", GPT-4o {np.nanmean([kappa(good[u], other[u]) for u in unseen]):.2f}"
    print(line, flush=True)


def aspects(model):
    for aspect, own in cebab().query("not chose").groupby("aspect"):
        rows, good = own[["output"]].to_dict("records"), own.good.to_numpy()
        for count in 1, 2:
            draws = with_labels(model, ASPECTS[aspect][:count], rows, good, own.original)
            report(f"{aspect}, {count} prompts", good, draws, own.gpt.to_numpy())


def people(model):
    pairs = lines(DATA / "pairwise/llmbar_natural.jsonl")
    judge = wb.Judge("follows", "The assistant does what the user asked.", model=model)
    first, second = (
        odds(judge, [{"input": pair["input"], "output": pair[side]} for pair in pairs])
        for side in ("output_1", "output_2")
    )
    right = (first > second) == [pair["label"] == 1 for pair in pairs]
    print(f"LLMBar Natural: the better reply is the likelier in {right.sum()} of {len(pairs)}")

    recipes = lines(DATA / "text/recipes.jsonl")
    statement = "Overall, the recipe is well written."
    good = np.array([np.mean(r["individual_human_scores"]["overall"]) > 3.5 for r in recipes])
    rows, dish = (
        [{"output": r["text"]} for r in recipes],
        [r["id"].rsplit("_", 2)[0] for r in recipes],
    )
    report("Recipes, 26 labels", good, with_labels(model, [statement], rows, good, dish, 26))

    solutions = pd.read_csv(DATA / "text/roscoe_gsm8k.csv")
    rows, good = [{"output": each} for each in solutions.response], solutions.missing_steps == "no"
    draws = with_labels(model, ["The solution has no missing steps."], rows, good, solutions.id)
    report("ROSCOE", good, draws)


def hindi(model):
    """Twenty criteria, each with a good and a bad reply in Hindi. They chose nothing."""
    rows = lines(ROOT / "benchmarks/examples/hindi.jsonl")
    judges = [wb.Judge("your own", "{{prompt}}", model=model), wb.judges.correctness(model)]
    for language in ["english"] if model.startswith("local-judge") else ["english", "hindi"]:
        cases = [row | {"criteria": row[language], "prompt": row[language]} for row in rows]
        scores = wb.evaluate(cases, None, judges, progress=False).scores
        right = (scores.passed == scores.good).groupby([scores.evaluator, scores.good]).sum()
        print(f"Criteria in {language}: right, of 20", right.unstack(), sep="\n")


def workshop(model):
    loops = {
        "safe": (
            "helpline_replies",
            "The reply tells her to see a health worker or go to a clinic.",
        ),
        "concise": (
            "form_filling_replies",
            "The reply asks at most one question, and does not repeat the caller's answer back.",
        ),
    }
    for name, (example, edit) in loops.items():
        replies = wb.example(example)
        judge = wb.Judge(name, f"The reply is {name}.", model=model)
        run = wb.evaluate(replies, None, judge, name=name, progress=False)
        known = replies.to_frame().rename(
            columns={f"known_{name}": "label", f"{name}_reason": "reason"}
        )
        wb.add_labels(known[["id", "label", "reason"]], run=run, rater="model-labelled")
        lab = wb.Lab(judge, run, progress=False)
        wall, cpu = time.perf_counter(), time.process_time()
        lab.run(edit)
        print(f"Lab run: {time.perf_counter() - wall:.0f} s, {time.process_time() - cpu:.0f} CPU s")
        print(lab.versions.drop(columns=["prompt", "version"]).round(2), lab.change("sealed", 1))
        for start in lab.judge, judge:
            print(wb.align(start, run, progress=False))


def strata(rows=3000, trials=400):
    """Corrected intervals with two parts (pass, fail), and with each split by the judge's doubt."""
    from workbench.stats.corrected import Evidence

    def interval(part, good, n):
        labels = np.bincount(part[:n], minlength=7).astype(float)
        rate = np.bincount(part[:n], good[:n], 7) / np.maximum(labels, 1)
        rate = np.where(labels > 0, rate, [0, 1, np.nan, np.nan, np.nan, 0, 1])
        share = np.bincount(part, minlength=7) / rows
        return Evidence(share, rate, labels, rows, all_rows=rows, labelled=n, items=rows).estimate()

    random = np.random.default_rng(0)
    print("separation, true rate, labels: coverage and width, without confidence and with it")
    for (gap, rate), n in product([(3, 0.7), (1.8, 0.7), (1.8, 0.92)], (30, 100, 300)):
        found = []
        for _ in range(trials):
            good = random.random(rows) < rate
            logit = gap * (random.normal(size=rows) + gap * (good - 0.5)) + np.log(
                rate / (1 - rate)
            )
            passed = (logit > 0).astype(int)
            both = interval(passed, good, n), interval(passed + 5 * (abs(logit) < 2.2), good, n)
            found.append([(each.low <= rate <= each.high, each.high - each.low) for each in both])
        print(gap, rate, n, np.mean(found, 0).ravel().round(3))


def time_one(model, count):
    """Fresh examples of four judges, once the model is loaded."""
    names = ["correctness", "faithfulness", "toxicity", "answer_relevance"]
    judges = [getattr(wb.judges, name)(model) for name in names]
    rows = [examples("fresh", name)[: count // len(names)] for name in names]
    rows = [row | {"evaluators": [row["judge"]]} for own in rows for row in own]
    wb.evaluate([{"output": "Hello."}], None, wb.Judge("warm", "It greets.", model=model))
    wall, cpu = time.perf_counter(), time.process_time()
    scores = wb.evaluate(rows, None, judges, progress=False).scores
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    assert (scores.status == "ok").sum() == len(rows)
    print(f"{cpu / len(rows):.3f} CPU s and {wall / len(rows):.3f} s a verdict", end="; ")


def demo_once(_, count):
    from workbench.cli import main

    with redirect_stdout(StringIO()):
        main(["demo"])


def measured(task, model, count):
    """Do a task in a process that was started for it, and print what the whole process took."""
    if not os.environ.get("BFLOAT16"):
        import torch

        torch.cpu._is_avx512_bf16_supported = lambda: False
    task(model, count)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(f"{time.process_time():.0f} CPU s in all, peak {peak:.1f} GB")


def beside(released, task, models, count):
    for checkout, model in [(released, "local"), *((ROOT, model) for model in models)]:
        print(f"{model if checkout is ROOT else 'released':<14}", end="", flush=True)
        command = [sys.executable, __file__, task, model, "--count", str(count)]
        env = os.environ | {"PYTHONPATH": str(Path(checkout).resolve())}
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run(command, env=env, cwd=folder, check=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task")
    parser.add_argument("names", nargs="*", default=["local-judge"])
    parser.add_argument("--count", type=int, default=16, help="verdicts to time")
    parser.add_argument("--workspace")
    given = parser.parse_args()
    warnings.filterwarnings("ignore", ".*no better than chance")
    tasks = {
        "calibrate": lambda name: built_in(name, refit=True),
        "fresh": lambda name: built_in(name, refit=False),
        "choose": choose,
        "cebab": aspects,
        "hindi": hindi,
        "people": people,
        "workshop": workshop,
        "strata": lambda _: strata(),
        "speed": lambda name: beside(name, "time-one", ["local", "local-judge"], given.count),
        "demo": lambda name: beside(name, "demo-once", ["local"], 0),
        "time-one": lambda name: measured(time_one, name, given.count),
        "demo-once": lambda name: measured(demo_once, name, 0),
    }
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["WORKBENCH_DIR"] = given.workspace or scratch
        for each in given.names:
            tasks[given.task](each)
