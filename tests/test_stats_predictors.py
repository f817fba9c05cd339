import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from workbench import InputError
from workbench.stats.predictors import predictors

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

RANDOM = np.random.default_rng(0)
STARS = RANDOM.integers(1, 6, 200)
WIDE = pd.DataFrame(
    {
        "noise": RANDOM.random(200),
        "constant": 1.0,
        "helpful": (STARS + RANDOM.normal(0, 2, 200) > 3) * 1.0,
        "waiting": RANDOM.normal(-STARS),
    }
)
SCORES = WIDE.assign(case_id=range(200), stars=STARS).melt(
    ["case_id", "stars"], var_name="evaluator"
)


def test_evaluators_are_ranked_by_strength_in_either_direction():
    table = predictors(SCORES, "stars").set_index("evaluator")
    assert table.index.tolist() == ["waiting", "helpful", "noise", "constant"]
    expected = WIDE["waiting"].corr(pd.Series(STARS), method="spearman")
    assert table["low"]["waiting"] < table["correlation"]["waiting"] == pytest.approx(expected)
    assert "no clear link" in table["sentence"]["noise"]
    assert "never varies" in table["sentence"]["constant"]
    assert predictors(pd.concat([SCORES] * 4), "stars").set_index("evaluator").equals(table)


def test_a_field_of_two_values_gets_an_auc():
    scores = SCORES.assign(happy=np.where(SCORES["stars"] > 3, "Yes", "no"))
    row = predictors(scores, "happy").set_index("evaluator").loc["helpful"]
    assert row["auc"] == pytest.approx(roc_auc_score(STARS > 3, WIDE["helpful"]))
    assert 'higher scores go with "happy" being Yes' in row["sentence"]


def test_a_perfect_predictor_keeps_an_interval():
    scores = pd.DataFrame({"evaluator": "e", "case_id": range(20), "passed": [True, False] * 10})
    row = predictors(scores.assign(kept=scores["passed"]), "kept").iloc[0]
    assert row["low"] < 0.8 < row["correlation"] == pytest.approx(1)


def test_text_without_an_order_is_refused():
    with pytest.raises(InputError, match="numbers or just two values"):
        predictors(SCORES.assign(city=SCORES["evaluator"]), "city")
