"""How often the 95% intervals hold the truth, and how often the tests cry wolf. Seeded.

python benchmarks/coverage.py [rates means agreement corrected designs logs real paired predictors
                               clusters labelled]
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from workbench.stats import intervals
from workbench.stats.alpha import alpha
from workbench.stats.common_items import common_items
from workbench.stats.corrected import Evidence, corrected_rate, gather, labels_needed
from workbench.stats.kappa import kappa, match
from workbench.stats.paired import corrected_difference, paired
from workbench.stats.predictors import predictors
from workbench.stats.reliability import pass_k
from workbench.stats.scales import read_labels

LABELS = Path(__file__).resolve().parents[2] / "shared" / "data" / "labels"
Random = np.random.Generator
STARS = [0.03, 0.03, 0.04, 0.2, 0.7]


def held(bounds: Any, truth: float) -> float:
    """The share of the intervals given that hold `truth`. Each row ends with `low, high`."""
    low, high = np.asarray(bounds, float)[:, -2:].T
    return float(((low <= truth + 1e-12) & (truth - 1e-12 <= high))[~np.isnan(low)].mean())


def report(title: str, found: dict[Any, float]) -> None:
    worst = min(found, key=found.__getitem__)
    print(f"{title}: mean {np.mean([*found.values()]):.3f}, worst {found[worst]:.3f} at {worst}")


def grouped(method: Callable[..., Any], values: np.ndarray, **extra: Any) -> np.ndarray:
    """`method` on an array of runs x cases x repeats, with each run as a group."""
    run, case, _ = np.indices(values.shape).reshape(3, -1)
    return np.transpose(method(run, case, values.ravel(), n_groups=len(values), **extra))


def difficulty(random: Random, rate: float, alike: float, shape: tuple[int, ...]) -> np.ndarray:
    """Cases' own pass rates, such that two repeats of a case have the correlation `alike`."""
    size = 1 / alike - 1
    return random.beta(rate * size, (1 - rate) * size, shape)


def rates(random: Random) -> None:
    for n, repeats in (30, 1), (5, 5), (10, 3), (30, 5), (100, 4):
        found = {}
        for rate, alike in product((0.5, 0.7, 0.8, 0.9, 0.95, 0.99), (0.01, 0.3, 0.7, 0.99)):
            passed = random.random((4000, n, repeats)) < difficulty(
                random, rate, alike, (4000, n, 1)
            )
            found[rate, alike] = held(grouped(intervals.rates, passed), rate)
        report(f"rate, {n} cases x {repeats}", found)
    found = {}
    for rate, alike, k in product((0.4, 0.8, 0.95), (0.05, 0.5, 0.9), (2, 4)):
        size = 1 / alike - 1
        truth = np.prod((rate * size + np.arange(k)) / (size + np.arange(k)))
        runs = random.random((1000, 30, 4)) < difficulty(random, rate, alike, (1000, 30, 1))
        case = np.repeat(range(30), 4)
        found[rate, alike, k] = held([pass_k(case, run.ravel(), k) for run in runs], truth)
    report("pass^k, 30 cases x 4", found)


def means(random: Random) -> None:
    for n in 5, 10, 30, 100, 2, 3:
        shape = (4000, n, 1)
        words = random.integers(2, 30, shape)
        errors = random.binomial(words, random.beta(0.5, 4.5, shape))
        kinds = {
            "normal": (random.normal(size=shape), None, 0.0),
            "ratings, mostly 5": (random.choice(5, shape, p=STARS) + 1, None, 4.51),
            "log-normal": (random.lognormal(size=shape), None, np.exp(0.5)),
        }
        found = {
            name: round(held(grouped(intervals.means, values, weight=weight), truth), 3)
            for name, (values, weight, truth) in kinds.items()
        }
        bounds = grouped(intervals.error_rate_means, errors / words, weight=words.ravel())
        found["word error rate"] = round(held(bounds, 0.1), 3)
        print(f"mean, {n} cases: {found}")


def agreement(random: Random) -> None:
    """Raters give an item's true class or else one at random, so the truth is `skill` squared."""
    scales = {
        "even": ([0.5, 0.5], "nominal"),
        "90% pass": ([0.1, 0.9], "nominal"),
        "3 classes": ([0.5, 0.3, 0.2], "nominal"),
        "1-5": ([0.1, 0.15, 0.2, 0.3, 0.25], "ordinal"),
    }
    for n in 10, 30, 100:
        kappas, alphas = {}, {}
        for (name, (shares, level)), truth in product(scales.items(), (0, 0.4, 0.8, 0.95)):
            scale = read_labels(pd.Series(range(len(shares))), level)[1]
            true = random.choice(len(shares), (400, n, 1), p=shares)
            guess = random.choice(len(shares), (400, n, 3), p=shares)
            runs = np.where(random.random(guess.shape) < truth**0.5, true, guess)
            item = np.repeat(range(n), 3)
            pairs = [kappa(run[:, 0], run[:, 1], scale) for run in runs if np.ptp(run[:, 0])]
            trios = [alpha(item, run.ravel(), scale) for run in runs if np.ptp(run)]
            kappas[name, truth], alphas[name, truth] = held(pairs, truth), held(trios, truth)
        report(f"kappa, {n} items", kappas)
        report(f"alpha, {n} items x 3 people", alphas)


def drawn(random: Random, rate: float, tpr: float, tnr: float, n: int, items: int) -> np.ndarray:
    """2,000 runs' corrected `value low high`, and Wilson's width on their labels."""
    cells = np.array([[(1 - rate) * tnr, rate * (1 - tpr)], [(1 - rate) * (1 - tnr), rate * tpr]])
    found = []
    for counts in random.multinomial(n, cells.ravel(), 2000).reshape(-1, 2, 2):
        labels, passes = counts.sum(axis=1), counts[:, 1]
        share = (labels[1] + random.binomial(items - n, min(cells[1].sum(), 1))) / items
        within = np.where(labels > 0, passes / np.maximum(labels, 1), [0, 1])
        evidence = Evidence(np.array([1 - share, share]), within, labels, items)
        found.append([passes.sum(), *evidence.estimate()])
    passes, *figures = np.transpose(found)
    return np.column_stack([*figures, np.ptp(intervals.wilson(passes, n), axis=0)])


def corrected(random: Random) -> None:
    judges = [
        (0.9, 0.9),
        (0.8, 0.8),
        (0.5, 0.5),
        (1, 0),
        (1, 1),
        (1, 0.8),
        (0.98, 0.5),
        (0.6, 0.95),
    ]
    truths = [0, 0.01, 0.02, 0.05, 0.08, *np.arange(1, 10) / 10, 0.92, 0.95, 0.98, 0.99, 1]
    for n, items, step in (30, 2000, 1), (30, 100, 3), (10, 2000, 3), (100, 2000, 3):
        found = {
            (float(rate), judge): held(drawn(random, rate, *judge, n, items)[:, :3], rate)
            for rate, judge in product(truths[::step], judges)
        }
        report(f"corrected, {n} labels of {items}", found)
    for right, n, items in (0.9, 30, 2000), (0.9, 100, 2000), (0.9, 30, 200), (0.5, 30, 2000):
        runs = [
            drawn(random, rate, right, right, n, items).mean(axis=0) for rate in (0.5, 0.6, 0.7)
        ]
        ratios = [f"{(high - low) / plain:.3f}" for _, low, high, plain in runs]
        print(f"width against Wilson, judge {right:.0%} right, {n} labels of {items}:", *ratios)


def designs(random: Random) -> None:
    """Corrected rates where the labels are not a plain sample of plain rows."""

    def verdicts(rate: Any, n: int, right: float = 0.85) -> tuple[pd.Series, pd.Series]:
        truth = pd.Series(random.random(n) < rate)
        return truth == (random.random(n) < right), truth

    def tuned(rate: float, use_sealed: bool, both_halves: bool = False) -> Any:
        truth = pd.Series(random.random(1000) < rate)
        judge, sealed = truth & (random.random(1000) < 0.6), random.random(1000) < 0.5
        judge[~sealed] = truth[~sealed]  # Tuning taught it the other half by heart.
        human = truth[sealed | both_halves].sample(30, random_state=random)
        return corrected_rate(judge, human, sealed=sealed if use_sealed else None)

    def weighted(rate: float) -> Any:
        judge, truth = verdicts(rate, 2000)
        chance = pd.Series(np.where(random.random(2000) < 0.2 + 0.4 * ~truth, 3, 1) / 100)
        return corrected_rate(judge, truth[random.random(2000) < chance], weight=1 / chance)

    def crashing(rate: float) -> Any:
        judge, truth = verdicts(rate / 0.96, 200)
        failed = random.random(200) < 0.04
        return corrected_rate(judge, truth[~failed].sample(30, random_state=random), failed=failed)

    def repeated(rate: float) -> Any:
        """Four repeats a case. Those of a case that always passes are one and the same item."""
        own = np.repeat(difficulty(random, rate, 0.6, (100,)), 4)
        judge, truth = verdicts(own, 400)
        case = np.arange(400) // 4
        item = np.where(own > 0.99, case * 4, np.arange(400))
        human = truth[np.unique(item)].sample(30, random_state=random)
        return corrected_rate(judge[item], human, case=case)

    ways: dict[str, Callable[[float], Any]] = {
        "tuned judge, sealed rows": lambda rate: tuned(rate, True),
        "tuned judge, without sealed=": lambda rate: tuned(rate, False),
        "unequal chances": weighted,
        "agent errors": crashing,
        "repeats": repeated,
        "tuned judge, labels in both halves": lambda rate: tuned(rate, True, True),
    }
    for name, way in ways.items():
        report(name, {p: held([way(p) for _ in range(1000)], p) for p in (0.05, 0.5, 0.8, 0.95)})
    widths = []
    for _ in range(300):
        judge, truth = verdicts(0.7, 2000, 0.9)
        more = labels_needed(judge, truth[:30], 0.1) or 0
        widths.append(np.ptp(corrected_rate(judge, truth[: 30 + more])[1:]))
    print("width after labels_needed(0.1), 10/50/90%:", np.quantile(widths, [0.1, 0.5, 0.9]))


def logs(random: Random) -> None:
    """600 rows that repeat 1,000 items by Zipf's law, and 40 labels in the queue's order."""
    cover, errors = {}, []
    for exponent, commonest in product((0.7, 1.0, 1.4), (0.2, 0.8)):
        chance = np.arange(1, 1001) ** -exponent / np.sum(np.arange(1, 1001) ** -exponent)
        found = []
        for _ in RUNS:
            item = random.choice(1000, 600, p=chance)
            good = random.random(1000) < np.where(np.arange(1000) < 10, commonest, 0.8)
            judge = pd.Series((good ^ (random.random(1000) < 0.2))[item], item)
            common = common_items(item.tolist())[:20]
            picked = [*common, *random.permutation(np.setdiff1d(item, common))][:40]
            estimate = corrected_rate(judge, pd.Series(good[picked], picked))
            found.append(np.subtract(estimate, chance @ good))
        cover[exponent, commonest] = held(found, 0.0)
        errors.append(np.abs(np.array(found)[:, 0]).mean())
    report(f"logs with common items; off by {np.mean(errors):.3f} on average", cover)


def real(random: Random) -> None:
    """30 labels at a time from public sets, where every item's human verdict is known."""
    passing = {
        "mtbench": ["model_a"],
        "cebab_aspects": ["Positive"],
        "cebab_stars": [4, 5],
        "summeval": [4, 5],
    }
    for name, good in passing.items():
        labels = pd.read_csv(LABELS / f"{name}.csv")
        labels = labels.assign(label=labels["label"].isin(good), item=labels["item"].factorize()[0])
        truth = labels[labels["kind"] == "human"].groupby("item")["label"].mean() > 0.5
        found = {}
        for model, rows in labels[labels["kind"] == "llm"].groupby("rater"):
            judge = rows.set_index("item")["label"]
            samples = (truth.sample(30, random_state=random) for _ in range(1000))
            found[model] = held([corrected_rate(judge, human) for human in samples], truth.mean())
        report(name, found)


def scores(values: np.ndarray, weight: Any = 1.0) -> pd.DataFrame:
    """An array of evaluators x cases x repeats, as a frame."""
    evaluator, case, _ = np.indices(values.shape).reshape(3, -1)
    column = "passed" if values.dtype == bool else "value"
    rows = {"evaluator": evaluator, "case_id": case, column: values.ravel(), "weight": weight}
    return pd.DataFrame(rows)


def compared(random: Random) -> None:
    def show(title: str, truth: float, tables: Iterable[pd.DataFrame]) -> None:
        tables = list(tables)
        any_ = np.mean([(table["verdict"] != "unclear").any() for table in tables])
        worse = np.mean([table["verdict"][0] == "worse" for table in tables])
        cover = held([table.loc[0, ["low", "high"]] for table in tables], truth)
        print(f"{title}: any verdict {any_:.3f}, first is worse {worse:.3f}, covers {cover:.3f}")

    def same(n: int, rate: float, repeats: tuple[int, int], evaluators: int) -> pd.DataFrame:
        own = difficulty(random, rate, 0.3, (evaluators, n, 1))
        return paired(*(scores(random.random((evaluators, n, r)) < own) for r in repeats)).table

    def changed(n: int, breaks: float, mends: float, evaluators: int) -> pd.DataFrame:
        draw, before = random.random((2, evaluators, n, 1))
        old, new = before < 0.7, np.where(draw < 0.2, random.random(draw.shape), before) < 0.7
        broken, mended = draw[0] < breaks, draw[0] > 1 - mends
        new[0], old[0] = (old[0] | mended) & ~broken, (old[0] | broken) & ~mended
        return paired(scores(old), scores(new)).table

    def flaky(n: int, breaks: float) -> pd.DataFrame:
        own = difficulty(random, 0.8, 0.3, (1, n, 1))
        after = own * (random.random(own.shape) >= breaks)
        return paired(*(scores(random.random((1, n, 5)) < rate) for rate in (own, after))).table

    def errors(n: int, factor: float) -> pd.DataFrame:
        words, own = random.integers(2, 30, (1, n, 1)), random.beta(0.5, 4.5, (1, n, 1))
        sides = (random.binomial(words, own * f) / words for f in (1, factor))
        return paired(*(scores(side, words.ravel()) for side in sides)).table

    def ratings(n: int, drops: float) -> pd.DataFrame:
        old = random.integers(4, 6, (1, n, 1))
        drop = (random.random(old.shape) < drops) * random.integers(1, 4, old.shape)
        return paired(scores(old), scores(old - drop)).table

    for case in [
        (20, 0.5, (1, 1), 1),
        (200, 0.7, (1, 1), 1),
        (200, 0.7, (1, 1), 5),
        (30, 0.7, (5, 5), 1),
        (30, 0.9, (1, 8), 1),
        (1000, 0.7, (3, 3), 1),
    ]:
        show(
            f"itself (cases, rate, repeats, evaluators) {case}",
            0,
            (same(*case) for _ in range(3000)),
        )
    for step in (200, 0.15, 0.03, 1), (200, 0.15, 0.03, 5), (20, 0.15, 0.03, 1), (30, 0.5, 0, 1):
        title = f"changed (cases, break, mend, evaluators) {step}"
        show(title, step[2] - step[1], (changed(*step) for _ in RUNS))
    for n, breaks in (15, 0.2), (30, 0.05), (30, 0.12), (100, 0.03):
        title = f"{breaks:.0%} of {n} flaky cases x 5 break"
        show(title, -0.8 * breaks, (flaky(n, breaks) for _ in RUNS))
    for n, factor in (10, 1), (100, 1), (10, 0.5), (100, 0.5):
        show(
            f"error rate x {factor}, {n} cases",
            (factor - 1) / 10,
            (errors(n, factor) for _ in RUNS),
        )
    for n in 30, 100:
        show(f"a tenth of {n} ratings drop", -0.2, (ratings(n, 0.1) for _ in RUNS))


def predicting(random: Random) -> None:
    def sample(n: int, link: float, cuts: tuple[Any, Any]) -> pd.DataFrame:
        x, noise = random.normal(size=(2, n))
        both = x, link * x + (1 - link**2) ** 0.5 * noise
        x, y = (v if c is None else np.digitize(v, c) for v, c in zip(both, cuts, strict=True))
        return pd.DataFrame({"evaluator": "e", "case_id": range(n), "value": x, "field": y})

    kinds = {
        "numbers": (None, None),
        "verdict and rating": ([-0.5], [-1.5, -0.5, 0.5, 1.5]),
        "rare verdicts": ([-1.3], [-1.3]),
    }
    for n in 15, 50, 200:
        found, alarms = {}, []
        for (name, cuts), link in product(kinds.items(), (0, 0.5, 0.9)):
            truth = sample(400_000, link, cuts)[["value", "field"]].corr("spearman").iloc[0, 1]
            table = pd.concat(predictors(sample(n, link, cuts), "field") for _ in range(500))
            found[name, link] = held(table[["low", "high"]], truth)
            alarms += [] if link else [(table["p"] < 0.05).mean()]
        report(f"predictors, {n} cases, false links at most {max(alarms):.3f}", found)


def clustered(random: Random) -> None:
    """Clusters of equal and of uneven size, whose cases agree a little, somewhat or always."""
    shapes = {
        "20 x 10": lambda: np.full(20, 10),
        "10 x 5": lambda: np.full(10, 5),
        "30 uneven": lambda: random.geometric(0.15, 30),
        "100 uneven": lambda: random.geometric(0.3, 100),
    }
    for name, sizes in shapes.items():
        rate, diff, false, agreed = {}, {}, {}, {}
        for truth, alike in product((0.5, 0.7, 0.9), (0.001, 0.3, 0.999)):
            bounds, tables, kappas = [], [], []
            for _ in range(2000):
                cluster = np.repeat(np.arange(len(size := sizes())), size)
                own = difficulty(random, truth, alike, (2, len(size)))[:, cluster]
                old, new = random.random(own.shape) < own
                bounds.append(np.ravel(intervals.rates(0 * cluster, cluster, old, 1)))
                if len(tables) < 1500:
                    sides = (scores(side[None, :, None]) for side in (old, new))
                    tables.append(paired(*(side.assign(cluster=cluster) for side in sides)).table)
                if len(kappas) < 500 and 0 < old.mean() < 1:
                    copies = (random.random(len(size)) < 0.6)[cluster]
                    kappas.append(match(old, np.where(copies, old, new), None, cluster).kappa)
            table, key = pd.concat(tables), (truth, alike)
            rate[key], diff[key] = held(bounds, truth), held(table[["low", "high"]], 0)
            false[key], agreed[key] = (table["verdict"] != "unclear").mean(), held(kappas, 0.6)
        report(f"rate, {name}", rate)
        report(f"kappa, {name}", agreed)
        report(f"difference, {name}; false verdicts at most {max(false.values()):.3f}", diff)


def labelled(random: Random) -> None:
    """Corrected rates with rows that lack a verdict, and the difference of two corrected rates."""

    def side(truth: np.ndarray, n: int, tnr: float, broke: float, declines: float) -> Evidence:
        size = len(truth)
        right = random.random(size) < np.where(truth, 0.95, tnr)
        judge = pd.Series(np.where(right, truth, ~truth), dtype=float)
        judge[~truth & (random.random(size) < broke)] = np.nan
        declined = ~truth & (random.random(size) < declines)
        human = pd.Series(truth).sample(n, random_state=random)
        found = gather(judge.mask(declined), human, declined=declined)
        assert found
        return found

    for n in 5, 30, 100:
        found = {
            (rate, *faults): held(
                [side(random.random(300) < rate, n, 0.8, *faults).estimate() for _ in RUNS], rate
            )
            for rate, faults in product((0.6, 0.9), [(0.5, 0), (1, 0), (0, 0.5), (0, 1)])
        }
        report(f"the judge breaks or says n/a on failures, {n} labels", found)
    for n in 20, 50, 300:
        cover, false, power = {}, [], []
        for (old, new), tnr, shared in product(
            [(0.7, 0.7), (0.95, 0.95), (0.9, 0.6)], (0.2, 0.9), (0, 0.8)
        ):
            found = []
            for _ in RUNS:
                first, second, same = random.random((3, 300))
                truths = first < old, np.where(same < shared, first, second) < new
                sides = [side(truth, n, tnr, 0, 0) for truth in truths]
                covariance = np.cov([each.expected for each in sides])[0, 1] / 300
                found.append(corrected_difference(*(s.estimate() for s in sides), covariance, 0))
            table = pd.DataFrame(found)
            cover[old, new, tnr, shared] = held(table[["low", "high"]], new - old)
            (false if old == new else power).append((table["p"] < 0.05).mean())
        title = f"corrected difference, {n} labels a side; false verdicts at most {max(false):.3f}"
        report(f"{title}; 90% to 60% found {min(power):.2f} to {max(power):.2f}", cover)


RUNS = range(1000)
PARTS = {
    **{part.__name__: part for part in (rates, means, agreement, corrected, designs, logs, real)},
    "paired": compared,
    "clusters": clustered,
    "labelled": labelled,
    "predictors": predicting,
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part](np.random.default_rng(0))
