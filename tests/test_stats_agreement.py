import json

import krippendorff
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score

from workbench import InputError
from workbench.stats.agreement import agreement
from workbench.stats.alt_test import alt_test
from workbench.stats.kappa import match

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def frame(**raters):
    """Labels in long form. A rater whose name starts with "judge" is a model."""
    rows = [
        (item, rater, "llm" if rater.startswith("judge") else "human", label)
        for rater, labels in raters.items()
        for item, label in enumerate(labels)
    ]
    return pd.DataFrame(rows, columns=["item", "rater", "kind", "label"])


@pytest.mark.parametrize(
    ("level", "alpha"),
    [("nominal", 0.743421), ("ordinal", 0.815388), ("interval", 0.849107), ("ratio", 0.797403)],
)
def test_alpha_matches_krippendorff_2011(level, alpha):
    rows = {"a": "123321412...", "b": "1233224125.3", "c": ".3332342251.", "d": "12332441251."}
    labels = frame(**{who: [c.strip(".") for c in row] for who, row in rows.items()})
    found = agreement(labels, level).humans.iloc[0]
    assert (found["items"], found["raters"]) == (11, 4)
    assert found["low"] < found["alpha"] == pytest.approx(alpha, abs=1e-6)


@pytest.mark.parametrize("level", ["nominal", "ordinal", "interval"])
def test_alpha_matches_the_reference_library_with_gaps(level):
    random = np.random.default_rng(0)
    table = random.choice([1, 2, 7], 60) + random.integers(0, 2, (4, 60)).astype(float)
    table[random.random(table.shape) < 0.4] = np.nan
    found = agreement(frame(**dict(zip("abcd", table, strict=True))), level)
    assert found.humans["alpha"][0] == pytest.approx(
        krippendorff.alpha(table, level_of_measurement=level)
    )


def test_any_numbers_may_be_labels_even_with_an_outlier():
    random = np.random.default_rng(0)
    a, b = random.lognormal(size=3000) + random.normal(size=(2, 3000))
    a[0] = b[0] = 200
    found = agreement(frame(a=a, b=b)).humans.iloc[0]
    exact = 1 - np.mean((a - b) ** 2) / 2 / np.var([a, b], ddof=1)
    assert (found["level"], found["alpha"]) == ("interval", pytest.approx(exact, abs=0.002))


def test_fleiss_kappa_matches_the_worked_example():
    counts = [
        *([0, 0, 0, 0, 14], [0, 2, 6, 4, 2], [0, 0, 3, 5, 6], [0, 3, 9, 2, 0], [2, 2, 8, 1, 1]),
        *([7, 7, 0, 0, 0], [3, 2, 6, 3, 0], [2, 5, 3, 2, 2], [6, 5, 2, 1, 0], [0, 2, 2, 3, 7]),
    ]
    table = np.transpose([np.repeat(list("vwxyz"), row) for row in counts])
    found = agreement(frame(**{f"r{i}": row for i, row in enumerate(table)}))
    assert found.humans["fleiss_kappa"][0] == pytest.approx(0.209931, abs=1e-6)


@pytest.mark.parametrize(
    ("cells", "kappa"),
    [([20, 5, 10, 15], 0.4), ([45, 15, 25, 15], 0.130435), ([25, 35, 5, 35], 0.259259)],
)
def test_a_judge_against_people(cells, kappa):
    found = match(np.repeat([True, True, False, False], cells), np.repeat([1, 0, 1, 0], cells))
    assert found.kappa.low < found.kappa.value == pytest.approx(kappa, abs=1e-6)
    assert found.tpr.value == cells[0] / sum(cells[:2])
    assert found.tnr.value == cells[3] / sum(cells[2:])
    assert found.confusion.loc["pass", "fail"] == cells[1]


@pytest.mark.parametrize(("level", "weights"), [(None, "quadratic"), ("nominal", None)])
def test_kappa_is_weighted_for_ratings_even_if_a_rating_is_unused(level, weights):
    human, judge = np.random.default_rng(1).choice([1, 2, 4, 5], (2, 80))
    judge[:40] = human[:40]
    expected = cohen_kappa_score(human, judge, labels=[1, 2, 3, 4, 5], weights=weights)
    found = agreement(frame(asha=human, judge=judge), level)
    assert [found.judges["kappa"][0], found.pairs["kappa"][0]] == pytest.approx([expected] * 2)


def test_perfect_agreement_keeps_an_interval_that_narrows_with_more_labels():
    few, many = (agreement(frame(a=x, b=x, judge=x)) for x in ([1, 0] * 6, [1, 0] * 200))
    assert few.humans["alpha"][0] == few.judges["kappa"][0] == 1
    assert max(few.humans["low"][0], few.judges["low"][0]) < 0.7
    assert 0.95 < many.judges["low"][0] < 1


def test_a_judge_that_always_passes_is_not_flattered():
    found = agreement(frame(asha=[True] * 45 + [False] * 5, judge=[True] * 50))
    assert found.judges.loc[0, ["agreement", "kappa", "tnr"]].tolist() == pytest.approx([0.9, 0, 0])
    assert "not clearly better than chance" in str(found)


@pytest.mark.parametrize(
    ("labels", "note"),
    [([True, False] * 2, "too few"), ([True] * 40, "one class"), ([None] * 3 + [1], "too few")],
)
def test_it_says_when_nothing_can_be_measured(labels, note):
    found = agreement(frame(a=labels, b=labels, judge=labels))
    assert found.humans[["agreement", "alpha", "low"]].isna().all(axis=None)
    assert found.judges[["agreement", "kappa", "low"]].isna().all(axis=None)
    assert note in found.humans["note"][0]
    assert str(found).count(note) == 2


@pytest.mark.parametrize("labels", [{}, {"asha": [None]}, {"judge": [1, 0]}, {"asha": ["x"]}])
def test_next_to_no_labels_give_frames_all_the_same(labels):
    found = agreement(frame(**labels))
    assert found.disagreements.empty and found.pairs.empty
    assert "yet" in found._repr_html_()
    assert not alt_test(frame(**labels), 0.1)["passed"].any()


def test_ties_are_left_out_counted_and_listed():
    a, b, judge = [1, 0] * 6 + [1], [1, 0] * 6 + [0], [0, 0] + [1, 0] * 5 + [1, 1]
    found = agreement(frame(a=a, b=b, judge=judge))
    assert found.judges.loc[0, ["n", "ties"]].tolist() == [12, 1]
    listed = found.disagreements[["item", "rater", "consensus"]].to_numpy().tolist()
    assert listed == [[0, "judge", 1], [12, "a", None], [12, "b", None]]


def test_the_latest_label_counts_and_each_judge_version_is_its_own_row():
    right, wrong = [True, False] * 10, [False, True] * 10
    labels = pd.concat(
        [
            frame(asha=[None, *right[1:]], judge=right).assign(version="v2", at="2027-01-02 09:00"),
            frame(asha=wrong, judge=wrong).assign(version="v1", at="2027-01-01"),
        ]
    )
    found = agreement(labels)
    assert found.humans["raters"][0] == 1
    assert found.judges[["version", "n", "agreement"]].to_numpy().tolist() == [
        ["v2", 19, 1],
        ["v1", 19, 0],
    ]


@pytest.mark.parametrize("dtype", [object, "category"])
def test_spellings_agree_and_each_evaluator_has_its_own_scale(dtype):
    polite = frame(a=[True, False] * 6, b=[" Pass", "NO"] * 6, judge=[1.0, "0"] * 6)
    clear = frame(a=[1, 4] * 6, b=["1", "4.0"] * 6)
    labels = pd.concat([polite.assign(evaluator="polite"), clear.assign(evaluator="clear")])
    found = agreement(labels.astype(dtype))
    assert found.humans[["alpha", "level"]].to_numpy().tolist() == [[1, "nominal"], [1, "ordinal"]]
    assert found.judges["tpr"].tolist() == [1]


def test_ordered_words_are_ratings():
    labels = frame(a=[0, 1, 2, 2] * 5, b=[0, 2, 2, 1] * 5)
    words = pd.Categorical.from_codes(labels["label"], ["poor", "fair", "good"], ordered=True)
    assert agreement(labels.assign(label=words)).humans.equals(agreement(labels).humans)


def test_names_stay_text_in_html():
    html = agreement(frame(a=["<i>"] * 12, **{"judge<script>": ["<i>"] * 12}))._repr_html_()
    assert "<script>" not in html and "<i>" not in html


@pytest.mark.parametrize(
    ("labels", "level", "message"),
    [
        (frame(a=[1]).drop(columns="kind"), None, 'no "kind"'),
        (frame(a=[1]).assign(kind="robot"), None, '"robot"'),
        (frame(a=[1]).assign(rater=None), None, 'no "rater"'),
        (frame(a=[1, "good"]), "ordinal", '"good"'),
        (frame(a=[1]), "ordnal", 'Did you mean "ordinal"'),
        (frame(a=[f"reason {i}" for i in range(1001)]), None, "free text"),
    ],
)
def test_unusable_labels_are_refused_with_the_cause(labels, level, message):
    with pytest.raises(InputError, match=message):
        agreement(labels, level)


def test_published_agreement_among_people(shared_data):
    def read(name):
        return agreement(pd.read_csv(shared_data / "labels" / f"{name}.csv").query("kind=='human'"))

    for name, figures in ("mtbench", [0.66, 0.49]), ("cebab_aspects", [0.86, 0.74]):
        assert read(name).humans[["agreement", "fleiss_kappa"]].round(2).iloc[0].tolist() == figures
    for name, figures in ("summeval", [0.51, 0.74]), ("cebab_stars", [0.67, 0.67]):
        assert read(name).pairs[["mae", "pearson"]].mean().round(2).tolist() == figures


def test_published_alpha_of_recipes(shared_data):
    lines = (shared_data / "text" / "recipes.jsonl").read_text().splitlines()
    rows = [
        (criterion, recipe["id"], rater, "human", label)
        for recipe in map(json.loads, lines)
        for criterion, labels in recipe["individual_human_scores"].items()
        for rater, label in enumerate(labels)
    ]
    found = agreement(pd.DataFrame(rows, columns=["evaluator", "item", "rater", "kind", "label"]))
    published = pd.read_csv(shared_data / "published" / "recipes_alpha.csv", index_col=0)
    assert found.humans.set_index("evaluator")["alpha"].to_dict() == pytest.approx(
        published["published_ordinal_alpha"].to_dict()
    )


def test_published_alt_test(shared_data):
    for name, rows in pd.read_csv(shared_data / "published" / "alt_test.csv").groupby("dataset"):
        labels = pd.read_csv(shared_data / "labels" / f"{name}.csv")
        found = alt_test(labels, rows["epsilon"].iloc[0]).set_index("judge").loc[rows["llm"]]
        assert found[["winning_rate", "advantage"]].to_numpy() == pytest.approx(
            rows[["recomputed_winning_rate", "recomputed_advantage_prob"]].to_numpy(), abs=1e-6
        )


def test_a_good_judge_may_stand_in_and_a_coin_may_not():
    random = np.random.default_rng(0)
    truth = random.random(200) < 0.5
    a, b, c, coin = truth ^ (random.random((4, 200)) < [[0.1], [0.1], [0.1], [0.5]])
    labels = frame(a=a, b=b, c=c, judge_good=truth, judge_coin=coin)
    assert alt_test(labels, 0.1)["passed"].tolist() == [True, False]
    early = alt_test(labels.query("item < 20"), 0.1)
    assert early["winning_rate"].isna().all() and "can't be tested yet" in early["sentence"][0]


def test_correct_and_incorrect_are_pass_and_fail():
    said = {"human": ["Correct", "incorrect"] * 6, "llm": ["pass", "fail"] * 6}
    rows = [(item, kind, kind, label) for kind in said for item, label in enumerate(said[kind])]
    found = agreement(pd.DataFrame(rows, columns=["item", "rater", "kind", "label"]))
    assert found.judges[["agreement", "tpr", "tnr"]].values.tolist() == [[1, 1, 1]]
