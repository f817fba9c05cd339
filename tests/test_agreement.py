"""`wb.agreement` on runs, and its plots. The numerics have tests of their own."""

import pandas as pd
import pytest
from judged_runs import half, judged, label

import workbench as wb

PLOTS = ["agreement", "agreement_over_time", "raters", "disagreements"]


@pytest.fixture
def run(server, model):
    run, judge = judged(server, model)
    label(run, range(30))
    label(run, range(30, 60))
    label(run, range(40), rater="ravi", wrong=range(4))
    wb.Lab(judge, run).run("Pass multiples of 2.")
    return run


def test_an_edited_judge_is_measured_on_sealed_rows_alone(run):
    found = wb.agreement(run)
    sealed = [number for number in half(run, "sealed") if number >= 4]
    assert found.judges[["number", "rows", "n", "agreement"]].to_numpy().tolist() == [
        [1, "all", 56, 0.5],
        [2, "sealed", len(sealed), 1.0],
    ]
    assert found.humans[["items", "agreement"]].to_numpy().tolist() == [[40, 0.9]]
    assert "sealed rows alone: 1 version" in repr(found)


def test_a_frame_or_a_file_of_the_labels_gives_the_same(run, tmp_path):
    expected = wb.agreement(run).judges.drop(columns="number")
    path = wb.save_labels(tmp_path / "labels.csv", run)
    for source in wb.labels(run), path, pd.read_csv(path):
        pd.testing.assert_frame_equal(wb.agreement(source).judges, expected)


def test_sealed_disagreements_are_shown_only_to_those_who_ask(run):
    found = wb.agreement(run)
    sealed = set(wb.labels(run).query("split == 'sealed'")["item"])
    assert len(found.disagreements) and not sealed & set(found.disagreements["item"])
    assert sealed & set(found.all_disagreements["item"])
    rows = wb.plots.disagreements(run).layout.yaxis.ticktext
    assert rows and {int(name[1:]) for name in rows} <= set(half(run, "tune"))


def test_an_edited_judges_tuning_rows_can_be_read_though_they_measure_nothing(run, model):
    run.rescore([third := wb.Judge("even", "Pass multiples of 3.", model=model)])
    found = wb.agreement(run).disagreements.query(f"version == {third.version!r}")
    wrong = [n for n in half(run, "tune") if n >= 4 and (n % 3 == 0) != (n % 2 == 0)]
    assert [*found["reason"]] == [f"verdict-{n}-end" for n in wrong]


def test_other_runs_judges_and_unlabelled_ones_get_no_row(run, model):
    other = wb.Judge("other", "Pass multiples of 3.", model=model)
    both = run.rescore([wb.load_judge("even", 1, model=model), other])
    assert set(wb.labels(run)["evaluator"]) == {"even"}
    for each in run, both:
        assert [*wb.agreement(each).judges["evaluator"]] == ["even", "even"]
    assert 'Judge "even" (version 2)' in repr(wb.agreement(run))

    label(elsewhere := wb.evaluate(run.cases[:20], None, [other]), range(20))
    assert [*wb.agreement(run).humans["evaluator"]] == ["even"]
    assert [*wb.agreement(elsewhere).judges["evaluator"]] == ["other"]


def test_labels_under_another_scale_are_left_out_visibly(run):
    found = wb.agreement(run.rescore([wb.Question("even", "?", scale={1: "no", 2: "yes"})]))
    assert found.humans.empty and found.judges.empty
    assert "Set aside and left out: 100 labels" in found._repr_html_()


def test_labels_from_elsewhere_need_only_four_columns():
    rows = [(i, rater, "human", i % 3) for i in range(20) for rater in "ab"]
    frame = pd.DataFrame(rows, columns=["item", "rater", "kind", "label"])
    assert wb.agreement(frame).humans["alpha"].item() == 1
    assert wb.plots.raters(frame).data[0].text[0][1] == "1.00"
    assert wb.agreement(frame.to_dict("records")).humans["alpha"].item() == 1
    assert wb.agreement(frame.replace({"b": "A"})).humans["raters"].item() == 1
    with pytest.raises(wb.InputError, match="must name its cells"):
        wb.agreement(rows)


def test_a_frame_that_could_be_read_two_ways_is_refused():
    rows = [(i, rater, "human", i % 5 + 1) for i in range(20) for rater in "ab"]
    columns = ["item", "rater", "kind", "label"]
    stray = pd.DataFrame([*rows, (0, "c", "human", "good")], columns=columns)
    with pytest.raises(wb.InputError, match='mix ratings with text, such as "good"'):
        wb.agreement(stray)
    assert wb.agreement(stray, "nominal").humans["level"].item() == "nominal"
    with pytest.raises(wb.InputError, match='add a column "version"'):
        wb.agreement(pd.DataFrame([*rows, (0, "j", "llm", 1), (0, "j", "llm", 2)], columns=columns))


def test_a_function_is_measured_as_a_judge_is():
    cases = [{"id": f"c{i}", "input": f"Q{i}", "output": str(i)} for i in range(60)]
    run = wb.evaluate(cases, None, {"even": lambda output: True, "other": lambda output: True})
    label(run, range(60), evaluator="even")
    run.rescore({"even": lambda output: int(output) % 2 == 0})
    assert wb.agreement(run).judges[["number", "rows", "n", "agreement"]].to_numpy().tolist() == [
        [1, "all", 60, 0.5],
        [2, "sealed", len(half(run, "sealed")), 1.0],
    ]


def test_a_run_may_be_given_by_its_name(run):
    assert wb.labels("first").equals(wb.labels(run))
    assert wb.agreement("first").judges.equals(wb.agreement(run).judges)
    assert len(wb.alt_test("first", 0.2)) == 2
    assert wb.compare("first", run.id).n == 60
    with pytest.raises(wb.InputError, match='Did you mean "first"'):
        wb.agreement("frist")


def test_the_plots_show_the_tables_figures(run):
    found = wb.agreement(run)
    judge, people = wb.plots.agreement(run).data
    assert [*judge.y] == [*found.judges["kappa"]]
    assert people.y[0] == found.humans["alpha"].item()
    over_time = {trace.name: trace for trace in wb.plots.agreement_over_time(run).data}
    assert len(over_time["even v2 (kappa)"].y) == 3
    assert over_time["People with each other (alpha)"].y[-1] == people.y[0]
    assert wb.plots.raters(run).layout.xaxis.ticktext == ("asha", "ravi", "even v1", "even v2")
    with pytest.raises(wb.InputError, match='Did you mean "even"'):
        wb.plots.agreement(run, "evan")


@pytest.mark.parametrize("plot", PLOTS)
@pytest.mark.parametrize("labelled", [0, 1])
def test_with_too_few_labels_a_plot_says_so(server, model, plot, labelled):
    run, _ = judged(server, model, n=3)
    if labelled:
        label(run, [0])
    figure = getattr(wb.plots, plot)(run)
    assert not figure.data and figure.layout.annotations[0].text
    assert wb.widgets.agreement(run).contested()["items"] == []
