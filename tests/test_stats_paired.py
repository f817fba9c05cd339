from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.multitest import multipletests

from workbench.stats.paired import paired
from workbench.stats.significance import holm, sign_flip_p

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def side(values, evaluator="e", **columns):
    column = "passed" if np.asarray(values).dtype == bool else "value"
    return pd.DataFrame(
        {"evaluator": evaluator, "case_id": range(len(values)), column: values, **columns}
    )


def flips(broken, mended, same=100, evaluator="e"):
    counts = [broken, mended, same]
    old, new = np.repeat([True, False, True], counts), np.repeat([False, True, True], counts)
    return side(old, evaluator), side(new, evaluator)


@pytest.mark.parametrize(
    ("broken", "mended", "verdict"),
    [(30, 6, "worse"), (0, 6, "better"), (0, 5, "unclear"), (0, 0, "unclear"), (400, 340, "worse")],
)
def test_pass_fail_is_mcnemars_exact_test(broken, mended, verdict):
    found = paired(*flips(broken, mended))
    row = found.table.iloc[0]
    assert row["p"] == pytest.approx(mcnemar([[0, broken], [mended, 0]]).pvalue)
    assert row["verdict"] == verdict
    assert row["low"] < row["diff"] == pytest.approx((mended - broken) / row["n"])
    assert len(found.changed) == broken + mended


@given(st.lists(st.integers(-4, 4), min_size=1, max_size=9))
def test_the_sign_flip_test_counts_every_pattern(changes):
    totals = np.array([*product((-1, 1), repeat=len(changes))]) @ changes
    assert sign_flip_p(np.array(changes) / 3) == pytest.approx(
        np.mean(abs(totals) >= abs(sum(changes)))
    )


def test_the_approximation_for_many_cases_continues_the_exact_test():
    changes = np.random.default_rng(0).choice([-2.0, -1, 1, 2], 300, p=[0.2, 0.25, 0.25, 0.3])
    assert sign_flip_p(np.append(changes, 1e-9)) == pytest.approx(sign_flip_p(changes), rel=0.2)


def test_repeats_of_a_case_are_not_more_cases():
    old, new = flips(3, 0, 20)
    repeated = paired(pd.concat([old] * 10), pd.concat([new] * 10))
    pd.testing.assert_frame_equal(repeated.table, paired(old, new).table)


def test_several_evaluators_raise_the_bar_and_the_sentence_says_so():
    pairs = [flips(6, 0, evaluator="a"), flips(3, 3, evaluator="b")]
    found = paired(*(pd.concat(frames) for frames in zip(*pairs, strict=True)))
    row = found.table.iloc[0]
    assert row["p_alone"] < 0.05 < row["p"]
    assert (row["verdict"], row["high"]) == ("unclear", 0)
    assert "may be luck" in found.sentences[0]


def test_holm_matches_statsmodels_and_skips_what_was_not_tested():
    p = [0.04, 0.001, 0.3, 0.02, 0.02]
    assert holm([*p, np.nan]) == pytest.approx(
        [*multipletests(p, method="holm")[1], np.nan], nan_ok=True
    )


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 5)), min_size=1), st.booleans())
def test_the_interval_and_the_verdict_never_disagree(pairs, pass_fail):
    old, new = np.transpose(pairs) > 1 if pass_fail else np.transpose(pairs)
    row = paired(side(old), side(new)).table.iloc[0]
    if not np.isnan(row["low"]):
        assert row["low"] <= row["diff"] <= row["high"]
        assert (row["verdict"] == "unclear") == (row["low"] <= 0 <= row["high"])


def test_weighted_numbers_compare_pooled_rates():
    random = np.random.default_rng(0)
    words = random.integers(5, 30, (2, 60))
    errors = random.binomial(words, [[0.3], [0.1]])
    sides = [side(e / w, "wer", weight=w) for e, w in zip(errors, words, strict=True)]
    row = paired(*sides, lower_is_better=["wer"]).table.iloc[0]
    old, new = errors.sum(axis=1) / words.sum(axis=1)
    assert row[["baseline", "candidate", "diff"]].tolist() == pytest.approx([old, new, new - old])
    assert row["verdict"] == "better" and row["low"] < -0.2 < row["high"] < 0


def test_what_only_one_side_scored_is_left_out_and_counted():
    old, new = flips(0, 0, 10)
    new = new[2:].assign(passed=[None] + [True] * 7)
    found = paired(pd.concat([old, side([True], "dropped")]), new)
    assert found.table[["n", "only_baseline"]].to_numpy().tolist() == [[7, 3], [0, 1]]
    assert "one side only: 3 cases" in found.sentences[0]
    assert paired(old[:0], new[:0]).table.empty


def test_evaluators_that_hardly_moved_take_nothing_from_one_that_did():
    sides = zip(
        flips(0, 7, 5), *(flips(n % 3, 0, 12 - n % 3, f"e{n}") for n in range(9)), strict=True
    )
    table = paired(*map(pd.concat, sides)).table
    assert table["verdict"].tolist() == ["better", *["unclear"] * 9]
    assert table["p"][0] == table["p_alone"][0]
