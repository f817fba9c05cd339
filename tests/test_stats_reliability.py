import numpy as np
import pandas as pd
import pytest

from workbench import InputError
from workbench.stats.intervals import rates
from workbench.stats.reliability import pass_k

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def test_published_pass_k_of_tau_bench(shared_data):
    tries = pd.read_csv(shared_data / "tau_bench" / "gpt-4o-airline_rewards.csv")
    for row in pd.read_csv(shared_data / "published" / "tau_bench_pass_k.csv").itertuples():
        found = pass_k(tries["task_id"], tries["reward"], row.k)
        assert found.low < row.published == round(found.value, 3) < found.high


def test_one_try_is_the_pass_rate():
    case, passed = np.repeat(range(20), 3), np.random.default_rng(0).random(60) < 0.7
    assert pass_k(case, passed, 1) == pytest.approx(np.ravel(rates([0] * 60, case, passed, 1)))


def test_cases_with_too_few_scored_tries_are_left_out():
    case, passed = list("aaabbb"), [True, True, False, True, None, None]
    found = pass_k(case, passed, 2)
    assert found.value == pytest.approx(1 / 3)
    assert "too few scored repeats: 1 case" in str(found)
    with pytest.raises(InputError, match="repeats=4"):
        pass_k(case, passed, 4)
