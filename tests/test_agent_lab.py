"""The agent lab, from code: its halves, its early stops, its best version and its history."""

import json
import sqlite3

import pytest
from known_digits import RIGHT, cases, numbers_in, reply

import workbench as wb
from workbench.analysis.items import items_at
from workbench.evaluators.question import Question
from workbench.store.labels import append_labels
from workbench.tuning import lab_view
from workbench.views.bundle import browser_json

pytestmark = pytest.mark.slow


@pytest.fixture
def opened(server, model):
    server.script = reply

    def lab(count=80, prompt="Know 5", model=model, **options):
        agent = wb.chat_agent(model, prompt)
        return wb.AgentLab(cases(count), agent, RIGHT, name="shop", progress=False, **options)

    return lab


def knowing(prompt):
    return lambda input: "yes" if int(input.split()[1]) % 10 < int(prompt) else "no"


def test_a_better_prompt_becomes_the_best_and_loads_again(opened):
    lab = opened().run("Know 9")
    assert [each.prompt for each in lab.history.versions] == ["Know 5", "Know 9"]
    assert lab.conclusion == "v2 is better than v1 on the sealed half. The best is v2."
    assert lab.agent().system == wb.load_agent("shop v2").system == "Know 9"
    mended = numbers_in(" ".join(lab.compare().changed["input"]))
    assert mended and {n % 10 for n in mended} <= {5, 6, 7, 8}
    assert sorted(wb.list_runs()["name"]) == ["shop v1", "shop v2"]
    assert lab.versions[["number", "half"]].to_numpy().tolist() == [
        *([1, "tune"], [1, "sealed"], [2, "tune"], [2, "sealed"])
    ]


def test_a_hopeless_prompt_stops_early_and_never_meets_the_sealed_half(opened, server):
    lab = opened(600, "Know 9").run()
    server.received.clear()
    lab.run("Know 1")
    assert len(server.received) < lab.sizes["tune"] / 2
    assert "worse than v1 on the tuning half" in lab.conclusion and lab.figures("sealed").empty
    lab.run()
    assert len(server.received) == 600
    assert lab.figures("sealed")["verdict"].tolist() == ["worse"] and lab.best.number == 1


def test_a_winner_is_finished_before_it_is_a_baseline():
    lab = wb.AgentLab(cases(600), knowing, RIGHT, prompt="2", progress=False).run("9")
    assert lab.results().stopped == "clear" and lab.best.prompt == "9"
    lab.run("3")
    assert lab.results(2).finished and lab.results().stopped == "clear"
    assert lab.rival().number == 2
    assert lab.rivals == {1: None, 2: 1, 3: 2}


def test_drawing_the_history_takes_as_many_queries_for_each_version(monkeypatch):
    lab = wb.AgentLab(cases(20), lambda prompt: knowing("5"), RIGHT, prompt="0", progress=False)
    opened, connect, queries = [], sqlite3.connect, []
    monkeypatch.setattr(sqlite3, "connect", lambda *a, **k: opened.append(a) or connect(*a, **k))
    for prompt in "01234":
        lab_view.overview(lab.run(prompt), None), repr(lab)
        opened.clear()
        lab_view.overview(lab, None), repr(lab)
        queries.append(len(opened))
    assert queries[4] - queries[3] == queries[3] - queries[2] > 0


def test_a_prompt_that_learns_the_tuning_half_by_heart_does_not_win():
    def make(prompt):
        return lambda input: "yes" if int(input.split()[1]) in json.loads(prompt) else "no"

    lab = wb.AgentLab(cases(80), make, RIGHT, prompt="[]", progress=False).run()
    lab.run(json.dumps(sorted(numbers_in(" ".join(lab.results().outputs["input"])))))
    assert lab.figures("tune")["verdict"].tolist() == ["better"]
    assert "not clearly better" in lab.conclusion and lab.best.number == 1


def test_each_further_test_on_the_sealed_half_is_stricter_under_any_name():
    def verdict(name):
        lab = wb.AgentLab(cases(80), knowing, RIGHT, prompt="5", name=name, progress=False)
        return lab.run("7").figures("sealed")["verdict"].item()

    found = [verdict(name) for name in "abcd"]
    assert (found[0], found[-1]) == ("better", "unclear")


def test_the_halves_are_those_of_labels_and_keep_clusters_whole(opened):
    run = opened().run().results()
    assert {item.split for item in items_at(run.stored, range(len(run.cases)))} == {"tune"}
    paired = [case | {"patient": n // 4} for n, case in enumerate(cases(80))]
    lab = wb.AgentLab(paired, knowing, RIGHT, prompt="5", cluster="patient", progress=False)
    assert set(lab.run().results().outputs["patient"].value_counts()) == {4}


def test_nothing_shown_holds_a_sealed_case(server, model):
    server.script = reply
    panel = wb.widgets.agent_lab(cases(60), wb.chat_agent(model, "Know 5"), RIGHT, progress=False)
    lab = panel.lab.run("Know 8").run()
    pages = [panel.find([2, 1], outcome=each) for each in (None, "failed", "better", "worse")]
    shown = browser_json([panel.overview(), pages, panel.static_html(), repr(lab)])
    assert numbers_in(shown) == numbers_in(" ".join(lab.results(1).outputs["input"]))
    assert len(numbers_in(shown)) == lab.sizes["tune"] < 60


def test_the_history_comes_back_with_no_call(opened, server):
    opened().run("Know 9").run()
    server.received.clear()
    again = opened()
    assert (again.current.number, again.best.number) == (1, 2)
    again.run("Know 9")
    assert not server.received and len(again.history.versions) == 2

    grown = opened(300)
    assert (grown.history.set_aside, grown.best) == (2, None)
    assert grown.run().current.number == 3


def test_a_new_case_is_all_that_is_paid_for_and_the_tests_stay_as_strict(opened, server):
    opened().run("Know 9").run()
    server.received.clear()
    grown = opened(81, "Know 9")
    assert grown.best.number == 2 and "cases have changed" in grown.conclusion
    grown.run()
    assert len(server.received) == 1 and grown.conclusion.endswith("The best is v2.")
    opened(81, "Know 9").run()
    opened(80, "Know 9").run()
    assert len(server.received) == 1
    assert opened(100).run("Know 10").current.test == 2


def wordy(prompt):
    known, words = prompt.split()
    return lambda input: knowing(known)(input) + " um" * int(words)


WORDS = {
    "right": lambda output: output.startswith("yes"),
    "words": lambda output: len(output.split()),
}


def test_a_word_count_neither_picks_nor_blocks_the_best():
    lab = wb.AgentLab(cases(120), wordy, WORDS, prompt="5 3", progress=False).run("5 9")
    assert lab.best.number == 1 and lab.results().finished
    assert lab.figures("sealed")["verdict"].tolist() == ["unclear", "higher"]
    shown = json.loads(browser_json(lab_view.overview(lab, None)))["figures"]["sealed"]
    assert [row["mended"] for row in shown] == [0, None]
    assert lab.run("10 0").best.number == 3


def test_a_word_count_stops_no_race_and_wins_no_grid_but_keeps_its_verdict_in_compare():
    agents = {"short": wordy("5 3"), "long": wordy("5 9")}
    run = wb.evaluate(cases(200), agents, WORDS, until="clear", progress=False)
    assert run.stopped is None and wb.compare_all(run).winner is None
    assert "declared for words. Such a number picks no winner" in repr(wb.compare_all(run))
    assert wb.compare(run["short"], run["long"]).table["verdict"].tolist() == ["unclear", "better"]
    assert wb.compare_all(run, "long", lower_is_better="words").winner == "short"


@pytest.mark.parametrize(
    ("wanted", "best", "said"),
    [("no", 1, "worse than v1"), ("neither", 1, "people's labels"), ("yes", 2, "is better")],
)
def test_labels_given_while_the_lab_is_open_decide_the_best(wanted, best, said):
    good = {"good": lambda output: output == "yes"}
    lab = wb.AgentLab(cases(120), knowing, good, prompt="5", progress=False).run("9").run()
    assert lab.best.number == 2
    how = {"picked": "random", "blind": True, "weight": 1.0}
    for number in 1, 2:
        run = lab.results(number).stored
        labels = [
            item.label(
                Question("good", "?"), f"rater {number}", item.output.text == wanted, "", **how
            )
            for item in items_at(run, range(run.plan.rows))
        ]
        append_labels(run.workspace, labels)
    assert lab.best.number == best and said in lab.conclusion


def test_another_model_is_another_version(opened, server):
    opened().run()
    lab = opened(model=wb.model("other", base_url=server.url)).run()
    assert [each.part for each in lab.compare().agent_diff.changes] == ["model"]
    assert (lab.agent(1).name, lab.agent(2).name) == ("mock", "other")


def test_a_budget_holds_for_each_run_and_nothing_is_paid_for_twice(opened, server):
    lab = opened(max_calls=50).run()
    assert len(server.received) == 50 and "stopped before its end" in lab.conclusion
    assert lab.figures("sealed").empty
    lab.run()
    assert len(server.received) == 80 and lab.conclusion == "v1 is the version to beat."


def test_a_crashing_version_never_wins_and_can_be_beaten():
    def broken(prompt):
        return lambda input: knowing(prompt if int(input.split()[1]) % 3 else "9")(input)

    lab = wb.AgentLab(cases(80), broken, RIGHT, prompt="crash", progress=False).run("9")
    assert lab.best.prompt == "9" and "agent error" in repr(lab)
    assert lab.run("crash again").best.prompt == "9"


def test_a_change_in_what_the_agent_reaches_is_a_new_version():
    settings = {"more": 0}

    def make(prompt):
        return lambda input: knowing(int(prompt) + settings["more"])(input)

    lab = wb.AgentLab(cases(80), make, RIGHT, prompt="5", progress=False).run()
    settings["more"] = 4
    assert lab.run().best.number == 2 and not lab.is_own(lab.version(1))


def test_named_scores_costs_repeats_and_a_version_that_scores_nothing():
    def shape(output):
        return {"length": len(output), "agrees": output == "yes"}

    options = {"prompt": "5", "repeats": 2, "lower_is_better": "shape.length", "progress": False}
    panel = wb.widgets.agent_lab(cases(200), knowing, shape, **options)
    assert panel.lab.run("10").conclusion.endswith("tuning half: shape.length.")
    shown, page = panel.overview(), panel.find([2, 1])
    assert page["total"] == 2 * shown["reached"] < 200
    assert page["counts"]["worse"] == panel.lab.figures("tune")["broke"].max()
    assert panel.lab.run("crash").best.number == 1
    assert panel.overview()["number"] == 3 and panel.find([3, 1])["counts"]["agent_error"]


def test_deleted_runs_leave_the_history(opened):
    lab = opened().run("Know 9")
    assert wb.delete_runs("shop v2") == 2
    with pytest.raises(wb.InputError, match="No run"):
        wb.load_run("shop v2, sealed")
    assert [each.prompt for each in lab.run("Know 6").history.versions] == ["Know 5", "Know 6"]


@pytest.mark.parametrize(
    ("changed", "said"),
    [
        ({"prompt": None}, "where the prompt goes"),
        ({"cases": cases(1)}, "one half empty"),
        ({"evaluators": []}, "needs an evaluator"),
        ({"lower_is_better": "cost"}, 'No evaluator scores "cost"'),
        ({"max_call": 3}, "max_calls"),
        ({"prompt": 5}, "Expected text"),
    ],
)
def test_bad_input_is_refused_before_any_call(changed, said):
    given = {"cases": cases(20), "agent": knowing, "evaluators": RIGHT, "prompt": "5"}
    with pytest.raises(wb.InputError, match=said):
        wb.AgentLab(**given | changed)
