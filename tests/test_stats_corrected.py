import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench import InputError
from workbench.stats.corrected import corrected_rate, labels_needed
from workbench.stats.intervals import wilson

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def verdicts(rate, n=2000, tpr=0.9, tnr=0.9, seed=0):
    random = np.random.default_rng(seed)
    truth = pd.Series(random.random(n) < rate)
    return truth == (random.random(n) < np.where(truth, tpr, tnr)), truth


def test_a_lenient_judge_is_corrected():
    judge, truth = verdicts(0.5, tpr=1, tnr=0.5)
    found = corrected_rate(judge, truth[:200])
    assert found.low < 0.5 < found.high < judge.mean()
    assert "200 labels" in str(found) and f"judge alone says {judge.mean():.0%}" in str(found)
    assert found == corrected_rate(judge, truth[:200])


@pytest.mark.parametrize("rate", [0, 0.01, 0.6, 0.95, 1])
def test_thirty_labels_cover_the_truth(rate):
    runs = [verdicts(rate, seed=seed) for seed in range(300)]
    _, low, high = np.transpose([corrected_rate(judge, truth[:30]) for judge, truth in runs])
    assert np.mean((low <= rate) & (rate <= high)) >= 0.93
    if rate == 0.6:
        plain = np.ptp(wilson([truth[:30].sum() for _, truth in runs], 30), axis=0)
        assert np.mean(high - low) <= 0.72 * plain.mean()


@given(st.lists(st.tuples(st.integers(0, 9), *[st.booleans()] * 3), max_size=30))
def test_the_interval_is_always_open_and_holds_its_value(rows):
    item, judge, human, failed = zip((0, True, True, False), *rows, strict=True)
    found = corrected_rate(pd.Series(judge, item), pd.Series(human, item)[:5], failed=failed)
    assert 0 <= found.low <= found.value <= found.high <= 1
    assert found.high - found.low > 0.05


def test_rates_count_rows_but_copies_add_no_certainty():
    judge, truth = verdicts(0.6, 200)
    once = corrected_rate(judge, truth[:40])
    assert corrected_rate(pd.concat([judge] * 5), truth[:40]) == pytest.approx(once)
    heavy = pd.Series([True] * 3 + [False], list("aaab"))
    assert corrected_rate(heavy, pd.Series({"a": True, "b": False})).value == 0.75


def test_weights_undo_an_uneven_sample():
    judge, truth = verdicts(0.5, tpr=1, tnr=0)
    human = pd.concat([truth[truth][:30], truth[~truth][:90]])
    assert corrected_rate(judge, human, weight=human * 2 + 1).value == pytest.approx(0.5)


def test_agent_errors_count_as_failures():
    judge = pd.Series([True] * 150 + [None] * 50)
    found = corrected_rate(judge, judge[:30], failed=judge.isna())
    assert found.low < found.value == 0.75 < found.high < 0.85
    assert corrected_rate(judge, judge[:30]).value == 1


def test_what_a_judge_says_on_the_items_that_tuned_it_changes_nothing():
    judge, truth = verdicts(0.7, tpr=0.6)
    sealed = judge.index % 2 == 0
    by_heart = judge.where(sealed, truth)
    honest = corrected_rate(judge, truth[:60], sealed=sealed)
    assert corrected_rate(by_heart, truth[:60], sealed=sealed) == pytest.approx(honest)
    own = truth[sealed][:30]
    alone = corrected_rate(judge[sealed], own)
    assert corrected_rate(by_heart, own, sealed=sealed) == pytest.approx(alone)


def test_no_rate_is_one_that_its_own_labels_rule_out():
    draw = np.random.default_rng(0)
    for _ in range(300):
        rows = int(draw.integers(5, 90))
        truth, judge = (pd.Series(draw.random(rows) < draw.random() ** 0.3) for _ in range(2))
        human = truth.sample(int(draw.integers(1, rows + 1)), random_state=draw)
        weight = pd.Series(draw.choice([1, 20], len(human)), human.index)
        sealed = draw.random(rows) < draw.choice([0, 0.5, 1])
        value, low, high = corrected_rate(judge, human, weight=weight, sealed=sealed)
        assert human.sum() / rows - 1e-9 <= value <= 1 - (~human).sum() / rows + 1e-9
        assert low <= value <= high


def test_labels_needed_gives_about_the_wanted_width():
    judge, truth = verdicts(0.6)
    more = labels_needed(judge, truth[:100], 0.08)
    found = corrected_rate(judge, truth[: 100 + more])
    assert found.high - found.low == pytest.approx(0.08, abs=0.015)
    assert labels_needed(judge, truth[:100], 0.5) == 0
    assert labels_needed(judge, truth[:100], 0.01) is None


def test_no_labels_give_no_figure():
    assert np.isnan(corrected_rate(pd.Series([True]), pd.Series([], dtype=bool))).all()


def test_mistakes_are_named():
    judge = pd.Series([True, False], ["a", "b"])
    assert corrected_rate(judge, pd.Series({"a": "yes", "b": "False"})).value == 0.5
    with pytest.raises(InputError, match="Index both by item"):
        corrected_rate(judge, pd.Series([True]))
    with pytest.raises(InputError, match="Turn ratings into verdicts"):
        corrected_rate(judge, pd.Series({"a": 4}))
    with pytest.raises(InputError, match="weight must"):
        corrected_rate(judge, judge, weight=pd.Series({"a": 2}))
