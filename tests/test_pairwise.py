import re

import numpy as np
import pandas as pd
import pytest
from helpers import questions, verdict
from scipy.stats import multinomial

import workbench as wb
from workbench.stats.pairwise import both_orders, shares


def replies(body):
    return re.findall(
        r'<reply place="\w+">\n(.*?)\n</reply>', body["messages"][-1]["content"], re.S
    )


def longer(body):
    first, second = replies(body)
    return verdict("first" if len(first) > len(second) else "second")


@pytest.fixture
def judge(model):
    return wb.Judge("full", "It is complete.", model=model)


@pytest.fixture
def run():
    agents = {"terse": lambda input: "No.", "wordy": lambda input: "No, because."}
    return wb.evaluate(questions(20), agents)


def means(pairs):
    return pairs.summary().set_index("evaluator")["mean"].to_dict()


@pytest.mark.parametrize("cache", [True, False])
def test_the_better_side_wins_for_two_calls_a_pair(run, judge, server, cache):
    server.script, server.settings.latency_ms = longer, 5
    pairs = wb.pairwise(run["terse"], run["wordy"], judge, cache=cache, concurrency=4)
    assert means(pairs) == {"win_rate": 1, "consistent": 1, "picks_first": 0.5}
    assert (server.stats.requests, server.stats.peak_inflight) == (40, 4)
    assert 0.75 < pairs.summary()["low"][0] < 0.85
    assert 'how often "wordy" beats "terse"' in repr(wb.load_run(pairs.id))
    assert '"wordy" is better' in repr(wb.win_rates(pairs))
    assert pairs.check(min_mean={"win_rate": 0.5})

    other_way = wb.pairwise(run["wordy"], run["terse"], judge)
    assert means(other_way)["win_rate"] == 0
    assert [*other_way.outputs["item"]] == [*pairs.outputs["item"]]


def test_a_judge_that_always_picks_the_first_makes_only_ties(run, judge):
    pairs = wb.pairwise(run, judge)
    assert means(pairs) == {"win_rate": 0.5, "consistent": 0, "picks_first": 1}
    rates = wb.win_rates(pairs)
    assert rates[["wins", "ties", "losses"]].values.tolist() == [[0, 20, 0]]
    assert "favours the first place" in repr(rates)


def test_a_crash_loses_the_same_reply_ties_and_a_broken_judge_is_an_error(judge, server):
    def new(input):
        return {"Question 1?": "Same.", "Question 2?": "Baffling."}[input]

    server.script = lambda body: "Hm."
    old = wb.evaluate(questions(4), lambda input: "Same.", name="monday")
    pairs = wb.pairwise(old, wb.evaluate(questions(3), new), judge)
    won = pairs.scores.query("evaluator == 'win_rate'")
    assert [*won["status"]] == ["ok", "ok", "error"]
    assert [*won["value"][:2]] == [0, 0.5]
    assert server.stats.requests == 5
    assert "Left out: 1 case" in repr(pairs)


def test_people_label_pairs_blind_in_a_random_order(run, judge, server):
    server.script = longer
    pairs = wb.pairwise(run, judge)
    session = wb.labelling(pairs, "asha")
    shown = session.sync()
    assert not re.search("terse|wordy|candidate|Because", str(shown))
    firsts = [card["view"]["pair"][0]["output"][0]["parts"][0]["text"] for card in shown["cards"]]
    assert 4 < firsts.count("No.") < 16
    while session.item:
        session.label(1 if session.item.output.text.startswith("First reply:\nNo.\n") else 3)
    assert wb.win_rates(pairs)[["rater", "win_rate"]].values.tolist() == [["mock", 1], ["asha", 0]]
    assert [*wb.agreement(pairs).judges["agreement"]] == [0]
    assert len(pairs.summary(by="case_id")) == 60


def test_pairs_for_people_alone(run):
    pairs = wb.pairwise(run, wb.Question("full", "It is complete."))
    assert "No pair has a verdict" in repr(wb.win_rates(pairs))
    wb.labelling(pairs, "asha").label(2)
    assert wb.win_rates(pairs)[["n", "ties"]].values.tolist() == [[1, 1]]
    assert "wordy against terse" in repr(pairs)


def test_a_stopped_run_of_pairs_goes_on(run, judge, server):
    assert not wb.pairwise(run, judge, name="pairs", max_calls=7).finished
    assert wb.pairwise(run, judge, name="pairs", resume=True).finished
    assert server.stats.requests == 40


def test_mistakes_are_named(run, judge, model):
    for given, words in [
        ((run["terse"], judge), "two runs of one agent"),
        ((run["terse"], run["wordy"]), "needs a judge"),
        ((run, wb.Judge("j", "Is {{output}} good?", model=model)), 'asks for "output"'),
    ]:
        with pytest.raises(wb.InputError, match=words):
            wb.pairwise(*given)
    with pytest.raises(wb.InputError, match="needs a run from"):
        wb.win_rates(run)


@pytest.mark.parametrize("n", [10, 30])
def test_the_interval_covers_the_truth(n):
    counts = np.array([(w, t, n - w - t) for w in range(n + 1) for t in range(n + 1 - w)])
    credit = np.concatenate([np.repeat([1, 0.5, 0], each) for each in counts])
    group, case = np.divmod(np.arange(len(credit)), n)
    _, low, high = shares(group, case, credit, None, len(counts))
    for ties in (0, 0.1, 0.4, 0.8):
        for wins in np.linspace(0.02, 0.98, 25) * (1 - ties):
            chance = multinomial.pmf(counts, n, [wins, ties, 1 - wins - ties])
            assert chance[(low <= wins + ties / 2) & (wins + ties / 2 <= high)].sum() > 0.92


def test_llmbar_s_published_figures_are_reproduced(shared_data):
    said = pd.read_csv(shared_data / "pairwise" / "llmbar_natural_judgments.csv")
    for row in pd.read_csv(shared_data / "published" / "llmbar.csv").itertuples():
        own = said[said["judge"] == row.judge]
        # The better reply is the candidate. Its authors count an unreadable verdict as wrong.
        credits = [own[f"winner_{order}_order"] == own["gold"] for order in ("original", "swapped")]
        found = both_orders(*(each.astype(float) for each in credits))
        assert 100 * found.win_rate.mean() == pytest.approx(row.published_accuracy_pct)
        agreement = row.published_positional_agreement_pct
        assert 100 * found.consistent.mean() == pytest.approx(agreement)


def test_llmbar_s_recorded_verdicts_give_the_same_through_a_run(shared_data, server, judge):
    said = pd.read_csv(shared_data / "pairwise" / "llmbar_natural_judgments.csv")
    said = said[said["judge"] == "ChatGPT/Vanilla"].set_index("item")

    def recorded(body):
        item, first = replies(body)[0].split()
        order = "original" if first == "1" else "swapped"
        return verdict(
            "first" if said.at[item, f"winner_{order}_order"] == int(first) else "second"
        )

    server.script = recorded
    cases = [{"input": item, "gold": int(gold)} for item, gold in said["gold"].items()]
    agents = {
        "worse": lambda input, gold: f"{input} {3 - gold}",
        "better": lambda input, gold: f"{input} {gold}",
    }
    first = (said["winner_original_order"] == 1).sum() + (said["winner_swapped_order"] == 2).sum()
    assert means(wb.pairwise(wb.evaluate(cases, agents), judge)) == pytest.approx(
        {"win_rate": 0.815, "consistent": 0.71, "picks_first": first / 200}
    )


@pytest.mark.parametrize("inline", [False, True])
def test_replies_with_other_files_are_refused_before_any_call(judge, server, tmp_path, inline):
    (file := tmp_path / "reply.txt").write_text("More.")
    said = [{"role": "assistant", "content": [{"type": "image_url", "image_url": "data:,"}]}]
    agents = {"plain": lambda input: "", "rich": lambda input: said * 2 if inline else file}
    with pytest.raises(wb.InputError, match=r"other files.*wb\.compare"):
        wb.pairwise(wb.evaluate(questions(1), agents), judge)
    assert server.stats.requests == 0
