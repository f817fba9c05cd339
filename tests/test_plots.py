import pytest
from labelled_runs import POLITE, judge_that, label_some, recorded
from test_results import MARKUP, agent, sample_run

import workbench as wb


def points(figure):
    """Each dot's agent, line, value and interval."""
    found = []
    for dots in figure.data:
        lines = figure.layout[dots.yaxis.replace("y", "yaxis")].ticktext
        spans = zip(dots.x, dots.y, dots.error_x.arrayminus, dots.error_x.array, strict=True)
        found += [(dots.name, lines[round(y)], x, x - less, x + more) for x, y, less, more in spans]
    return found


def test_scores_are_the_summary_with_its_intervals():
    run = sample_run({"first": agent, "second": lambda input: "Asha"})
    drawn = {point[:2]: point[2:] for point in points(wb.plots.scores(run))}
    assert len(drawn) == 6
    for row in run.summary().itertuples():
        value = row.mean if row.evaluator == "length" else row.rate
        expected = pytest.approx((value, row.low, row.high), nan_ok=True)
        assert drawn[row.agent, row.evaluator] == expected


def test_a_corrected_rate_stands_beside_the_judges_own(server, model, tmp_path):
    run = recorded(40, [judge_that(lambda n: n % 10 > 0, server, model)], script="Devanagari")
    label_some(wb.labelling(run, "asha"), 20, False)
    row = run.summary().iloc[0]
    for by, line in (None, "polite"), ("script", "Devanagari"):
        own, corrected = points(wb.plots.scores(run, by))
        assert own[1] == corrected[1] == line and "corrected" in corrected[0]
        assert own[2:] == pytest.approx((0.9, row.low, row.high))
        assert corrected[2:] == pytest.approx(
            (row.corrected, row.corrected_low, row.corrected_high)
        )
    assert corrected[0] in wb.save_page(run, tmp_path / "run.html").read_text(encoding="utf-8")


def test_a_question_that_only_people_answer_is_plotted():
    run = recorded(20, [POLITE])
    label_some(wb.labelling(run, "asha"), 20)
    ((_, line, rate, _, _),) = points(wb.plots.scores(run))
    assert (line, rate) == ("polite", 1)


def test_a_run_may_be_given_by_its_id():
    run = sample_run()
    assert wb.plots.scores(run.id).to_json() == wb.plots.scores(run).to_json()


def test_numbers_do_not_share_the_axis_of_rates():
    figure = wb.plots.scores(sample_run())
    assert [dots.xaxis for dots in figure.data] == ["x", "x2"]
    assert figure.layout.xaxis.tickformat == ".0%"
    assert figure.layout.xaxis2.tickformat is None


def test_scores_by_a_field_keep_its_values_as_text():
    figure = wb.plots.scores(sample_run(), by="script")
    lines = figure.layout.yaxis.ticktext
    assert lines[1:] == ("devanagari", "english")
    assert lines[0].startswith("&lt;/script&gt;")
    assert MARKUP[:14] not in str(figure.to_dict())


def test_cases_without_the_field_have_a_line():
    assert "(none)" in wb.plots.scores(sample_run(), by="age").layout.yaxis.ticktext


@pytest.mark.parametrize("evaluators", [1, 2, 3, 7])
def test_any_number_of_plots_fit(evaluators):
    checks = [wb.checks.equals(name=f"check {n}") for n in range(evaluators)]
    cases = [{"input": "a", "expected": "a", "topic": n % 3} for n in range(3)]
    figure = wb.plots.scores(wb.evaluate(cases, lambda input: input, checks), by="topic")
    assert len(points(figure)) == 3 * evaluators


def test_the_leaderboard_puts_the_best_first():
    run = sample_run({"silent": lambda input: "?", "real": agent})
    figure = wb.plots.leaderboard(run)
    assert "real" in figure.layout.yaxis.ticktext[0]
    assert "p95" in figure.layout.yaxis.ticktext[0]
    assert sorted(point[2] for point in points(figure)) == sorted(run.leaderboard()["rate"])


def test_a_run_with_nothing_scored_says_so():
    run = wb.evaluate([{"input": "a"}], lambda input: input, [])
    for figure in (wb.plots.scores(run), wb.plots.leaderboard(run)):
        assert "Nothing" in figure.layout.annotations[0].text


def test_long_names_that_differ_at_the_end_stay_apart():
    names = [f"openrouter/meta-llama/llama-3.3-70b-instruct-prompt-v{n}" for n in (1, 2)]
    run = sample_run(dict.fromkeys(names, agent))
    assert {dots.name[-9:] for dots in wb.plots.scores(run).data} == {"prompt-v1", "prompt-v2"}
    assert "prompt-v2" in wb.plots.differences(wb.compare(run)).layout.title.text


def test_whole_numbers_and_blanks_name_their_lines():
    cases = [{"input": "a", "output": "a", "expected": "a"} | own for own in ({"age": 7}, {})]
    run = wb.evaluate([case | {"town": ""} for case in cases], None, [wb.checks.equals()])
    assert wb.plots.scores(run, by="age").layout.yaxis.ticktext == ("7", "(none)")
    assert wb.plots.scores(run, by="town").layout.yaxis.ticktext[0].startswith("(")


def test_too_many_cells_are_refused():
    cases = [{"input": str(n), "caller": n, "town": n} for n in range(50)]
    with pytest.raises(wb.InputError, match="2,500 cells"):
        wb.plots.coverage(cases, "caller", "town")


def test_too_many_points_are_refused():
    cases = [{"input": str(n), "expected": "1"} for n in range(1001)]
    run = wb.evaluate(cases, lambda input: input, [wb.checks.equals()])
    with pytest.raises(wb.InputError, match="fewer values"):
        wb.plots.scores(run, by="case_id")
