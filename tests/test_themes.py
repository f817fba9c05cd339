import json

import numpy as np
import pytest
from helpers import verdict
from traffic import judged, traffic

import workbench as wb

REASONS = {
    "date": ["The reply gives the wrong date, {n} May.", "It states a wrong date for payment {n}."],
    "language": [
        "Answered in English, though caller {n} wrote Hindi.",
        "English for a Hindi caller.",
    ],
    "मदद": ["जवाब में हेल्पलाइन नंबर नहीं है ({n})", "हेल्पलाइन नंबर नहीं दिया"],
}


@pytest.fixture
def run(server, model):
    """Half of Arwal's replies are in the wrong language. Other faults are spread evenly."""
    random = np.random.default_rng(0)
    log = traffic(1, 600, district=lambda log, r: r.choice(["Arwal", "Gaya", "Patna"], len(log)))
    log["output"] = random.choice(["fine", "date", "मदद"], 600, p=[0.85, 0.1, 0.05])
    log.loc[(log["district"] == "Arwal") & (random.random(600) < 0.5), "output"] = "language"
    log["channel"] = random.choice(["<b>sms</b>", "voice"], 600)

    def answer(request):
        asked = request["messages"][-1]["content"]
        fault = asked.partition("<reply>\n")[2].partition("\n")[0]
        n = int(asked.partition("Question ")[2].split()[0])
        return (
            verdict("fail", REASONS[fault][n % 2].format(n=n))
            if fault in REASONS
            else verdict("pass")
        )

    server.script = answer
    return judged(log, [wb.Judge("helpful", "It helps.", model=model)])[1]


def test_failures_are_grouped_by_their_words(run, server):
    calls = len(server.received)
    themes = wb.failure_themes(run)
    counts = run.failures()["output"].value_counts()
    assert themes.table["count"].tolist() == counts.tolist()
    assert [{*themes.examples(n, 500)["output"]} for n in range(3)] == [{k} for k in counts.index]
    assert "Hindi" in themes.table["theme"][0]
    assert len(server.received) == calls
    assert wb.failure_themes(run, max_themes=1).table["theme"][1] == "Other"
    assert sum(len(bars.x) for bars in wb.plots.themes(themes).data) == 3


def test_only_a_real_concentration_is_reported(run):
    (spot,) = wb.failure_themes(run).hotspots.itertuples()
    assert (spot.field, spot.value) == ("district", "Arwal")
    assert spot.low > 0.45 > 0.2 > spot.elsewhere


def test_a_model_names_the_themes_and_one_becomes_a_judge(run, server, model):
    def answer(request):
        asked = request["messages"][-1]["content"]
        if "<reasons>" in asked:
            fault = "The reply is not in the {{user}}'s language."
            return json.dumps({"themes": [{"name": "Wrong language", "fault": fault}]})
        if "<reason>" in asked:
            return json.dumps({"theme": "wrong language" if "Hindi" in asked else "Other"})
        return verdict("fail" if "<reply>\nlanguage" in asked else "pass")

    server.script = answer
    themes = wb.failure_themes(run, model=model)
    assert themes.table["theme"].tolist() == ["Wrong language", "Other"]
    assert len(wb.list_runs()) == 1
    (row,) = run.rescore([themes.judge("Wrong language")]).summary().itertuples()
    assert (row.evaluator, row.n - row.passed) == ("no_wrong_language", themes.table["count"][0])
    with pytest.raises(wb.InputError, match="not one fault"):
        themes.judge("Other")


def test_crashes_count_once_and_text_stays_text():
    def agent(input):
        if input == "crash":
            raise TimeoutError("no answer")
        return "<script>x</script>"

    checks = {"never": lambda output: False, "always": lambda output: True}
    themes = wb.failure_themes(wb.evaluate([{"input": "crash"}, {"input": "b"}], agent, checks))
    assert themes.table[["theme", "evaluator", "count"]].to_numpy().tolist() == [
        ["TimeoutError: no answer", "(the agent)", 1],
        ["No reason given", "never", 1],
    ]
    assert "<script>" not in themes._repr_html_()


def test_a_run_with_no_failure_says_so():
    themes = wb.failure_themes(judged(traffic(1, 20, good=1))[1])
    assert repr(themes) == "Nothing failed"
    assert "Nothing failed" in themes._repr_html_()
    assert not wb.plots.themes(themes).data


def test_an_output_that_fails_twice_is_not_called_two():
    cases = [{"input": str(n), "output": "later" if n < 3 else "It is ready."} for n in range(9)]
    run = wb.evaluate(cases, None, [wb.checks.excludes("later"), wb.checks.length(min=6)])
    assert wb.failure_themes(run).headline == "6 failed verdicts on 3 outputs, in 2 themes"
    assert wb.failure_themes(run, "excludes").headline == "3 failures in 1 theme"
