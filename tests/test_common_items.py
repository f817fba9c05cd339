"""A log in which a few exchanges fill many rows: labels must still give the rate of its rows."""

import numpy as np
import pandas as pd
import pytest

import workbench as wb
from workbench.annotation.notes import NOTE
from workbench.stats.common_items import common_items
from workbench.stats.corrected import corrected_rate


def kind(output):
    return bool(output)


def log(copies, good, seed=0):
    """Item `n` fills `copies[n]` rows."""
    return [
        {"input": f"question {n} of {seed}", "output": "right" if good[n] else "wrong"}
        for n, times in enumerate(copies)
        for _ in range(times)
    ]


def label(run, count, question="kind"):
    rater = wb.labelling(run, "model-labelled", question)
    for _ in range(count):
        rater.label(rater.item.output.text == "right")


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("is_good", [False, True])
def test_a_reply_that_half_the_users_got_is_always_labelled_and_counts_for_them(seed, is_good):
    good = [is_good, *((n < 80) != is_good for n in range(100))]
    run = wb.evaluate(log([100] + [1] * 100, good, seed), None, [kind])
    label(run, 30)
    row, truth = run.summary().iloc[0], 0.6 if is_good else 0.4
    assert abs(row["corrected"] - truth) < 0.1
    assert row["corrected_low"] < truth < row["corrected_high"] < row["corrected_low"] + 0.3
    assert run.gates(min_rate=0.5).passed == is_good
    assert run.labels_needed(0.9)["more"].item() == 0


def test_a_common_item_that_does_not_apply_leaves_the_rate():
    judge = pd.Series(False, [0] * 100 + [*range(1, 21)])
    judge[judge.index > 0] = True
    people = pd.Series(["n/a", *[True] * 15, *[False] * 5])
    assert corrected_rate(judge, people).value == pytest.approx(0.75)


def test_a_note_on_a_common_item_has_the_share_of_its_rows():
    run = wb.evaluate(log([50] + [1] * 150, [False] + [True] * 150), None, [kind])
    reader = wb.labelling(run, "model-labelled", NOTE)
    for _ in range(20):
        is_right = reader.item.output.text == "right"
        reader.label(is_right, reason="" if is_right else "gives the wrong number")
    assert wb.notes(run).table["rate"].item() == pytest.approx(0.25)


@pytest.mark.parametrize("exponent", [0.7, 1.0, 1.4])
def test_intervals_hold_on_logs_with_a_long_tail(exponent):
    random, held, errors = np.random.default_rng(0), [], []
    for _ in range(150):
        chance = np.arange(1, 1001) ** -exponent
        item = random.choice(1000, 600, p=chance / chance.sum())
        good = random.random(1000) < np.where(np.arange(1000) < 10, 0.4, 0.8)
        judge = pd.Series((good ^ (random.random(1000) < 0.2))[item], item)
        common = common_items(item.tolist())[:20]
        others = [each for each in random.permutation(np.unique(item)) if each not in common]
        picked = [*common, *others][:40]
        found = corrected_rate(judge, pd.Series(good[picked], picked))
        held.append(found.low <= good[item].mean() <= found.high)
        errors.append(found.value - good[item].mean())
    assert np.mean(held) >= 0.95 and abs(np.mean(errors)) < 0.02 and np.std(errors) < 0.08
