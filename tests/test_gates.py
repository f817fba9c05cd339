import os
import pickle
from xml.etree import ElementTree

import pytest
from helpers import questions
from markdown_it import MarkdownIt

import workbench as wb
from workbench.cli import main


def right(output):
    return wb.Score(output == "yes", reason=f"It said {output}.")


def length(output):
    return len(output)


def scored(n, wrong=0, evaluators=(right,), **options):
    """A run in which the first `wrong` of `n` cases fail."""
    cases = [case | {"output": "no" if i < wrong else "yes"} for i, case in enumerate(questions(n))]
    return wb.evaluate(cases, None, list(evaluators), **options)


def failure(run, **limits):
    with pytest.raises(wb.GateFailed) as raised:
        run.check(**limits)
    return str(raised.value)


def test_a_rate_that_just_reaches_its_minimum_passes():
    run = scored(10, wrong=3)
    assert run.check(min_rate=0.7).passed
    assert run.check({right: 0.7}).passed
    message = failure(run, min_rate={"right": 0.71})
    assert "FAIL  right passed too few cases: 70%\n" in message
    assert "Required: right passes at least 71%. Found: 70% (7 of 10" in message
    assert 'q2: It said no. (output: "no")' in message


def test_a_failure_is_an_assertion_that_carries_every_gate():
    with pytest.raises(AssertionError) as raised:
        scored(30, wrong=25).check(0.9)
    report = pickle.loads(pickle.dumps(raised.value)).report
    assert list(report.to_frame()["passed"]) == [True, True, False]
    assert not report
    assert "and 15 more" in str(report)


def test_a_near_miss_is_not_rounded_up_to_the_limit():
    assert "89.97%" in failure(scored(3000, wrong=301), min_rate=0.9)


def test_the_lower_bound_takes_enough_cases():
    assert "It takes 35 cases" in failure(scored(34), min_lower_bound=0.9)
    assert scored(35).check(min_lower_bound=0.9)


def test_never_reports_the_risk_that_remains():
    assert "0 of 120; at most 2.5%" in str(scored(120).check(never=["right"]))
    assert "0 of 120 in 40 cases; at most 7.3%" in str(scored(40, repeats=3).check(never="right"))
    assert "1 of 120 failed" in failure(scored(120, wrong=1), never=["right"])


def test_errors_fail_by_default():
    def flaky(input):
        return 1 / 0 if input == "Question 1?" else "yes"

    def broken(input, output):
        return {}["key"] if input == "Question 2?" else True

    run = wb.evaluate(questions(10), flaky, [right, broken])
    message = failure(run, min_rate=0.5)
    assert "2 of 10 outputs (1 from the agent, 1 from evaluators)" in message
    assert "q1 (the agent): ZeroDivisionError" in message
    assert "q2 (broken): KeyError" in message
    assert run.check(0.5, max_errors=2)
    assert "1 of 10 failed" in failure(run, never=["right"], max_errors=2)


def test_what_was_not_measured_fails(model):
    def silent(output):
        return None

    assert "nothing was scored by silent" in failure(scored(5, evaluators=[right, silent]))
    assert "no evaluator" in failure(scored(5, evaluators=[]), min_rate=0.5)
    assert 'Did you mean "right"' in failure(scored(5), never=["rihgt"])
    assert 'Did you mean "right"' in failure(scored(5), min_rate={"rigth": 0.1})
    assert "latency is not known" in failure(scored(5), max_latency=9)
    assert "cost is not known" in failure(scored(5), max_cost_per_case=9)
    stopped = wb.evaluate(questions(5), model, [right], max_calls=2)
    assert "unfinished" in failure(stopped, min_rate=0)


def test_a_number_has_a_mean_and_no_rate():
    run = scored(4, wrong=2, evaluators=[right, length])
    assert run.check(min_rate=0.5, min_mean=2.5, max_mean={"length": 2.5})
    assert "length averages at most 2.4. Found: 2.5" in failure(run, max_mean=2.4)
    for limits in {"min_rate": {"length": 0.5}}, {"never": ["length"]}:
        with pytest.raises(wb.InputError, match="no pass rate"):
            run.check(**limits)
    with pytest.raises(wb.InputError, match="no pass rate"):
        scored(4, evaluators=[length]).check(0.5)


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({"min_rate": 90}, "such as 0.9"),
        ({"min_rate": float("nan")}, "such as 0.9"),
        ({"min_rate": {"right": "0.9"}}, "such as 0.9"),
        ({"max_latncy": 1}, 'Did you mean "max_latency"'),
        ({"max_drop": 0.1}, "baseline"),
    ],
)
def test_a_limit_that_makes_no_sense_is_an_error(limits, message):
    with pytest.raises(wb.InputError, match=message):
        scored(2).check(**limits)


def test_each_agent_must_pass():
    agents = {"good": lambda input: "yes", "bad": lambda input: "no"}
    run = wb.evaluate(questions(4), agents, [right])
    assert "FAIL  bad: right passed too few" in failure(run, min_rate=0.5)
    assert run["good"].check(0.5)


def test_no_regression_against_a_baseline():
    baseline = scored(60, name="main")
    assert "q0: It said no." in failure(scored(60, wrong=12), baseline=baseline)
    slightly = scored(60, wrong=2)
    assert "no clear change" in str(slightly.check(baseline="main"))
    assert "2 points. Found: down too far" in failure(slightly, baseline="main", max_drop=0.02)
    assert 'Did you mean "main"' in failure(slightly, baseline="mian")
    assert "this very run" in failure(baseline, baseline=baseline)


def toxicity(output):
    return None if output == "n/a" else float(output)


def clean(output):
    return None if output == "n/a" else float(output) < 0.5


def said(outputs, evaluator=toxicity):
    """A run with these outputs. None is a crash."""
    cases = [{"id": f"q{i}", "input": "Hi", "output": each} for i, each in enumerate(outputs)]
    return wb.evaluate(cases, None, [evaluator])


def test_cases_that_turn_not_applicable_fail_against_a_baseline():
    before, after = said(["0"] * 40, clean), said(["0"] + ["n/a"] * 39, clean)
    message = failure(after, min_rate=0.95, baseline=before, max_drop=0)
    assert "now n/a on 39 cases that the baseline scored" in message
    assert "q1: now n/a" in message
    assert "n/a on 1 case " in failure(said(["0"] * 39 + ["n/a"], clean), baseline=before)
    assert said(["0"] + ["n/a"] * 39, clean).check(baseline=after)
    report = after.gates(min_rate=0.9, min_lower_bound=0.1, never="clean")
    assert str(report).count("; 39 more n/a") == 3


def test_most_of_the_baseline_must_be_paired():
    before = scored(40)
    assert "only 19 of the 40 cases" in failure(scored(19), baseline=before)
    assert "20 cases dropped or edited" in failure(scored(20), baseline=before)
    before, broken = said(["0"] * 4), said(["0", "?", "?", "?"])
    assert "only 1 of the 4 cases" in failure(broken, baseline=before, max_errors=3)


@pytest.mark.parametrize(
    "direction",
    [
        {"lower_is_better": toxicity},
        {"max_mean": 1},
        {"max_mean": {"toxicity": 1}, "min_mean": 0},
    ],
)
def test_a_cost_that_rises_is_worse(direction):
    low, high = said(["0.1"] * 20), said(["0.9"] * 20)
    assert "FAIL  toxicity rose from 0.1 to 0.9 (higher is worse)" in failure(
        high, baseline=low, **direction
    )
    assert low.check(baseline=high, **direction)


def test_a_direction_is_not_guessed():
    low, high = said(["0.1"] * 20), said(["0.9"] * 20)
    assert high.check(baseline=low, min_mean=0, max_mean=1)
    assert 'Did you mean "toxicity"' in failure(high, baseline=low, lower_is_better="toxcity")
    before, after = (run.rescore([toxicity, length]) for run in (high, low))
    assert "Name those in lower_is_better" in failure(after, baseline=before, max_mean=9)
    assert after.check(baseline=before, max_mean=9, lower_is_better="toxicity")


def test_a_crash_never_helps_a_mean():
    run = said(["0.9"] * 2 + [None] * 8)
    assert "0.98 over 10 outputs, with 8 agent errors" in failure(run, max_mean=0.5, max_errors=8)
    assert "0.18 over 10 outputs" in failure(run, min_mean=0.5, max_errors=8)


def test_max_drop_holds_for_means():
    ones, zeros = said(["1"] * 4), said(["0"] * 4)
    assert "more than 0.1. Found: down too far" in failure(zeros, baseline=ones, max_drop=0.1)
    assert ones.check(baseline=zeros, max_drop=0.1)
    cost = {"max_drop": 0.1, "lower_is_better": "toxicity"}
    assert "up too far" in failure(ones, baseline=zeros, **cost)
    assert zeros.check(baseline=ones, **cost)
    assert zeros.check(baseline=ones, max_drop={"*": 0, "toxicity": 2})
    assert 'Did you mean "toxicity"' in failure(zeros, baseline=ones, max_drop={"toxcity": 2})
    with pytest.raises(wb.InputError, match="5 points"):
        scored(4).check(baseline=scored(4), max_drop={"right": 5})


def test_a_run_is_never_its_own_baseline_by_name():
    first = scored(60, name="nightly")
    assert "No other run" in failure(first, baseline="nightly")
    assert first.id in failure(scored(60, wrong=12, name="nightly"), baseline="nightly")


def test_latency_and_cost():
    def agent(input):
        return wb.Output("yes", latency_s=3 if input == "Question 7?" else 0.5, cost=0.002)

    run = wb.evaluate(questions(10), agent, [right])
    assert run.check(max_latency=3, max_cost_per_case=0.002)
    message = failure(run, max_latency=1, max_cost_per_case=0.001)
    assert "q7: 3.00 s" in message
    assert "$0.002 a case, $0.02 in all" in message


def test_crashing_does_not_make_an_agent_quick():
    run = wb.evaluate(questions(10), lambda input: 1 / 0 if "7" in input else "yes", [right])
    assert "1 more case got no answer" in failure(run, max_latency=60, max_errors=1)


def test_a_models_words_stay_text_in_both_files(tmp_path):
    words = "</failure>]]>\x00\x1b[31m\n```\n# Ship it | <img src=x> [a](b) @team क्‍ष"
    cases = [{"id": "<b>|", "input": "Hi", "output": words}]
    report = wb.evaluate(cases, None, {"a|<i>*b*": right}).gates(min_rate=1)

    suites = ElementTree.parse(report.save_junit(tmp_path / "new" / "junit.xml")).getroot()
    assert (suites.get("tests"), suites.get("failures")) == ("3", "1")
    assert "<img src=x> [a](b) @team क्‍ष" in suites.find(".//failure").text

    text = report.save_markdown(tmp_path / "summary.md").read_text(encoding="utf-8")
    html = MarkdownIt().enable("table").render(text)
    assert not any(tag in html for tag in ("<img", "<a ", "<h1", "<b>", "<i>", "<em>"))
    assert "<td>a|&lt;i&gt;*b* passed too few cases: 0%</td>" in html
    assert "@team" in html.partition("<code class")[2]
    assert "<img" not in report._repr_html_()


def test_a_file_is_replaced_whole_and_a_pipe_is_written_to(tmp_path):
    report, file, pipe = scored(2).gates(), tmp_path / "summary.md", tmp_path / "pipe"
    file.write_text("Yesterday's")
    with file.open() as reader:
        report.save_markdown(file)
        assert reader.read() == "Yesterday's"

    os.mkfifo(pipe)
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        report.save_markdown(pipe)
        assert reader.read() == file.read_bytes()


@pytest.mark.parametrize(
    ("flags", "code", "said"),
    [
        ("--min-rate 50%", 0, "passed all 3 gates"),
        ("--min-rate 0.1 --min-rate equals=0.9", 1, "FAIL  equals passed too few cases: 50%"),
        ("--never equals", 1, "1 of 2 failed"),
        ("--baseline missing", 1, "No other run"),
        ("--baseline missing --max-drop 2% --lower-is-better equals", 1, "No other run"),
        ("--baseline missing --max-drop 5", 2, "such as 0.9"),
        ("--min-rate 90", 2, "such as 0.9"),
        ("--min-rate high", 2, "NAME=0.9"),
    ],
)
def test_from_a_shell(tmp_path, monkeypatch, capsys, flags, code, said):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "cases.csv").write_text("input,output,expected\nA,yes,yes\nB,no,yes\n")
    assert main(f"run cases.csv {flags} --junit j.xml --markdown s.md".split()) == code
    assert said in "".join(capsys.readouterr())
    ran = code < 2
    assert ElementTree.parse("j.xml").getroot().get("errors") == ("0" if ran else "1")
    assert ("could not finish" in (tmp_path / "s.md").read_text(encoding="utf-8")) != ran
    assert len(wb.list_runs()) == ran


def test_a_baselines_outage_hides_no_regression():
    def agent(down=(), wrong=()):
        def answer(input):
            if (number := int(input.split()[-1].rstrip("?"))) in down:
                raise ConnectionError
            return "no" if number in wrong else "yes"

        return answer

    baseline = wb.evaluate(questions(60), agent(down=range(12)), right)
    worse = wb.evaluate(questions(60), agent(wrong=range(20, 34)), right)
    assert wb.compare(baseline, worse).table["verdict"][0] == "unclear"
    assert "where the baseline answered, worse" in failure(worse, baseline=baseline)
    as_flaky = wb.evaluate(questions(60), agent(down=range(30, 42)), right)
    assert "where the baseline answered" in failure(as_flaky, baseline=baseline, max_errors=12)
    now_and_then = [wb.evaluate(questions(60), agent(down=[n, n + 1]), right) for n in (0, 9)]
    assert now_and_then[1].check(baseline=now_and_then[0], max_errors=2).passed


@pytest.mark.parametrize(
    ("wrong", "moved", "fall"), [(0, "stayed at 95%", 5), (2, "fell from 95% to 85%", 15)]
)
def test_a_crash_on_both_sides_is_told_beside_the_real_rates(wrong, moved, fall):
    def run(wrong):
        def answer(input):
            return "yes" if 1 / int(input) and int(input) > wrong else "no"

        return wb.evaluate([{"input": str(n)} for n in range(20)], answer, wb.checks.equals("yes"))

    said = failure(run(wrong), baseline=run(0), max_drop=0.06 * wrong, max_errors=1)
    supposed = "had the baseline passed the 1 row that it failed to answer"
    assert f"equals {moved}; {supposed}, it may be down by {fall} points" in said
    assert not any(word in said for word in ("100%", "unscored", "missing"))


def test_deleting_old_runs_does_not_pass_a_regression():
    cases = [{"input": str(n), "expected": "yes"} for n in range(12)]

    def night(reply):
        return wb.evaluate(cases, lambda input: reply, [wb.checks.equals()], name="nightly")

    good, _, second = night("yes"), night("no"), night("no")
    assert not second.gates(baseline="nightly").passed
    wb.delete_runs(good)
    third = night("no")
    found = third.gates(baseline="nightly")
    assert not found.passed and "has been deleted" in repr(found)
    assert night("no").gates(baseline="nightly", accept=third.id).passed
