import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench.stats.intervals import means, rates, wilson

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.mark.parametrize(
    ("passed", "n", "low", "high"),
    [
        (81, 263, 0.255289, 0.366210),
        (15, 148, 0.062386, 0.160487),
        (0, 20, 0, 0.161125),
        (1, 29, 0.006113, 0.171755),
    ],
)
def test_wilson_matches_newcombe_1998(passed, n, low, high):
    assert wilson(passed, n) == pytest.approx((low, high), abs=1e-6)


@given(st.lists(st.booleans(), min_size=1, max_size=60))
def test_one_row_a_case_is_plain_wilson(passed):
    n = len(passed)
    rate, low, high = rates([0] * n, range(n), passed, 1)
    assert (low[0], high[0]) == pytest.approx(wilson(sum(passed), n))
    assert 0 <= low[0] <= rate[0] <= high[0] <= 1


@pytest.mark.parametrize("passes", [0, 7, 10])
def test_repeats_that_always_agree_add_nothing(passes):
    case = np.repeat(range(10), 5)
    _, low, high = rates([0] * 50, case, case < passes, 1)
    assert (low[0], high[0]) == pytest.approx(wilson(passes, 10))


def test_repeats_that_vary_narrow_the_interval():
    passed = np.random.default_rng(0).random(500) < 0.5
    _, low, high = rates([0] * 500, np.repeat(range(100), 5), passed, 1)
    assert np.ptp(wilson(passed.sum(), 500)) <= (high - low)[0] + 1e-9 < 0.11


def test_groups_are_separate_and_empty_ones_have_no_figures():
    group, case, passed = [0, 0, 2, 2, 2], [0, 1, 0, 1, 900], [1, 0, 1, 1, 1]
    for figures in rates(group, case, passed, 4), means(group, case, passed, None, 4):
        assert figures[0][[0, 2]].tolist() == [0.5, 1]
        assert np.isnan(figures)[:, [1, 3]].all()
    assert np.isnan(rates([], [], [], 2)).all()
    assert np.isnan(means([], [], [], [], 2)).all()


def test_a_weighted_mean_is_a_pooled_rate():
    errors, words = np.array([1, 0, 6, 2]), np.array([2, 10, 20, 8])
    mean, low, high = means([0] * 4, range(4), errors / words, words, 1)
    assert mean[0] == pytest.approx(9 / 40)
    assert 0 <= low[0] < mean[0] < high[0]


def test_symmetric_values_get_students_interval():
    _, low, high = means([0] * 5, range(5), [1, 2, 3, 4, 5], None, 1)
    assert (low[0], high[0]) == pytest.approx((1.036757, 4.963243))


@pytest.mark.parametrize(("case", "value"), [([0, 0, 0], [1, 2, 3]), ([0, 1, 2], [0.1, 0.1, 0.1])])
def test_no_interval_is_given_where_no_spread_shows(case, value):
    mean, low, high = means([0, 0, 0], case, value, None, 1)
    assert mean[0] == pytest.approx(np.mean(value))
    assert np.isnan([low, high]).all()
