"""`wb.Lab`, `wb.load_judge`, and what the lab's panel is sent."""

import json
import re
import time

import pytest
from aiohttp import web
from judged_runs import half, judged, label, obey, people

import workbench as wb
from workbench.alignment.lab_view import overview
from workbench.views.bundle import browser_json


@pytest.fixture
def run_and_judge(server, model):
    run, judge = judged(server, model, n=80)
    label(run, range(60))
    return run, judge


@pytest.fixture
def lab(run_and_judge):
    return wb.Lab(*reversed(run_and_judge))


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_opening_the_lab_costs_no_call_and_a_trial_only_the_labelled_items(lab, server):
    assert server.stats.requests == 80
    assert lab.match("tune").tnr.value == 0
    lab.run("Pass multiples of 2.")
    lab.run()
    assert server.stats.requests == 80 + 60
    assert lab.versions.query("number == 2")["agreement"].tolist() == [1, 1]
    assert len(wb.list_runs()) == 1


def test_it_tells_which_rows_an_edit_mended_and_which_it_broke(lab):
    lab.run("Pass multiples of 4.")
    tune, rows = half(lab.source, "tune"), lab.rows()
    assert [*rows["case_id"]] == [f"c{n}" for n in tune]
    assert [*rows["change"].fillna("")] == [["", "mended", "broke", "mended"][n % 4] for n in tune]
    sealed = half(lab.source, "sealed")
    assert lab.change("sealed", 1)[:2] == (
        sum(n % 2 for n in sealed),
        sum(n % 4 == 2 for n in sealed),
    )


def test_any_version_comes_back_here_and_in_another_notebook(lab, run_and_judge, model):
    run, first = run_and_judge
    second = lab.run("Pass multiples of 2.")
    assert lab.use(1) is lab.judge is first
    assert wb.Lab(first, run).use("v2").version == second.version
    assert wb.load_judge("even", model=model).version == second.version
    assert wb.load_judge("even", first.version[:8], model=model).version == first.version
    with pytest.raises(wb.InputError, match="Choose from: 1, 2"):
        wb.load_judge("even", 3)
    with pytest.raises(wb.InputError, match='Did you mean "even"'):
        wb.load_judge("evan")


def test_a_judge_is_never_loaded_onto_another_model_unasked(lab, server, monkeypatch):
    monkeypatch.setenv("WORKBENCH_BASE_URL", server.url)
    monkeypatch.setenv("WORKBENCH_MODEL", "other")
    with pytest.raises(wb.InputError, match="ran on mock"):
        wb.load_judge("even")
    monkeypatch.setenv("WORKBENCH_MODEL", "mock")
    assert wb.load_judge("even").version == lab.judge.version


def test_a_correction_is_appended_as_not_blind_and_never_reaches_a_sealed_row(lab):
    row = lab.tune[0]
    lab.correct(row.item.id, "Asha", not row.human, "On second thoughts")
    assert lab.tune[0].human is not row.human
    last = people(lab.source, history=True).iloc[-1]
    assert (last.name, last["rater"], last["blind"], last["picked"]) == (
        60,
        "asha",
        False,
        "corrected",
    )
    with pytest.raises(wb.InputError, match="tuning half"):
        lab.correct(people(lab.source).query("split == 'sealed'")["item"].iloc[0], "asha", True)


def test_a_correction_settles_a_tie_with_another_rater(lab, tmp_path):
    row = lab.tune[0]
    lab.correct(row.item.id, "meena", not row.human)
    assert lab.tune[0].human is (not row.human)
    assert not lab.left_out("tune")["tie"]
    assert wb.add_labels(wb.save_labels(tmp_path / "labels.csv", lab.source), lab.source) == 0
    lab.correct(row.item.id, "asha", row.human)
    assert lab.left_out("tune")["tie"] == 1


def test_no_sealed_row_reaches_the_browser(run_and_judge):
    run, judge = run_and_judge
    panel = wb.widgets.judge_lab(judge, run)
    panel.lab.run("Pass multiples of 3.")
    sent = [panel._data, panel.overview(), panel.progress(), panel.static_html()]
    for group in ["all", "disagree", "mended", "broke", "left_out", [True, False]]:
        sent.append(page := panel.listing(group, 2, 1, 0))
        sent += [panel.detail(row["item"]) for row in page["rows"]]
    numbers = re.findall(r"(?:reply|verdict|label)-(\d+)-end", text := browser_json(sent))
    assert sorted(set(map(int, numbers))) == half(run, "tune")
    for item in people(run).query("split == 'sealed'")["item"]:
        assert item not in text
        with pytest.raises(wb.InputError):
            panel.detail(item)


def test_a_trial_can_be_stopped_and_goes_on_from_there(run_and_judge, server):
    lab = wb.Lab(*reversed(run_and_judge), concurrency=1)
    server.settings.latency_ms = 100
    trial = lab.start("Pass multiples of 2.")
    with pytest.raises(wb.InputError, match="still running"):
        lab.start()
    wait_for(lambda: trial.done >= 3)
    trial.stop()
    lab.refresh()
    assert not trial.running and trial.error is None
    assert (lab.left_out("tune") + lab.left_out("sealed"))["unjudged"] == 60 - trial.done > 0
    server.settings.latency_ms = 0
    lab.run()
    assert server.stats.requests <= 80 + 60 + 1
    assert not lab.left_out("tune")


def test_a_refused_key_ends_a_trial_with_its_cause(lab, server):
    server.script = lambda request: web.json_response({"error": {"message": "bad key"}}, status=401)
    trial = lab.start("Pass multiples of 2.")
    wait_for(lambda: not trial.running)
    assert isinstance(trial.error, wb.RunStopped)


def test_errors_and_ties_are_left_out_and_counted(lab, server):
    broken, tied = half(lab.source, "tune")[:2]
    label(lab.source, [tied], rater="ravi", wrong=[tied])
    server.script = lambda request: "?" if f"reply-{broken}-end" in str(request) else obey(request)
    lab.run("Pass multiples of 2.")
    assert lab.left_out("tune") == {"error": 1, "tie": 1}
    assert lab.match("tune").n == lab.size("tune") - 2


def test_a_prompt_that_cannot_run_makes_no_version(lab):
    with pytest.raises(wb.InputError, match='"nonsense", which no case has'):
        lab.run("Pass {{nonsense}}.")
    assert [*lab.versions["number"]] == [1, 1]


def test_a_rating_judge_gets_weighted_kappa_and_only_labels_on_its_scale(run_and_judge, server):
    run, judge = run_and_judge
    rating = judge.edit(scale={1: "low", 2: "middle", 3: "high"})
    lab = wb.Lab(rating, run)
    assert (lab.set_aside, lab.size("tune")) == (60, 0)
    with pytest.raises(wb.InputError, match="Label some first"):
        lab.run()

    server.script = lambda request: json.dumps({"reason": "", "verdict": 2})
    rated = run.rescore([rating])
    wb.add_labels([{"id": f"c{i}", "asha": i % 3 + 1} for i in range(60)], rated, rater="asha")
    panel = wb.widgets.judge_lab(rating, rated)
    assert "weighted kappa 0.00" in repr(panel.lab)
    assert sum(row[1] for row in panel.overview()["confusion"]) == panel.lab.size("tune")


def test_a_tie_is_not_called_unjudged(server, model):
    run, judge = judged(server, model)
    label(run, range(60))
    label(run, range(60), rater="ravi", wrong=range(60))
    lab = wb.Lab(judge.edit("Pass multiples of 5."), run)
    assert lab.left_out("tune") == {"tie": lab.size("tune")}


def test_a_wrong_half_or_too_long_a_reason_is_named(server, model):
    run, judge = judged(server, model)
    label(run, range(60))
    lab = wb.Lab(judge, run)
    with pytest.raises(wb.InputError, match='Did you mean "tune"'):
        lab.match("tuning")
    with pytest.raises(wb.InputError, match="up to 2,000 characters"):
        lab.correct(lab.tune[0].item.id, "asha", True, "x" * 2001)
    with pytest.raises(wb.InputError, match="the first is a Run"):
        wb.align(run, judge)


@pytest.mark.parametrize("shared", [2, 9, 10])
def test_a_change_says_how_many_rows_it_rests_on_and_hides_a_few_sealed_ones(lab, shared):
    lab.run("Pass multiples of 2.")
    for row in *lab.tune[shared:], *lab.sealed[shared:]:
        del row.verdicts[lab.version(1)["version"]]
    change = overview(lab, 1)["change"]
    assert change["tune"]["n"] == change["sealed"]["n"] == shared
    assert "mended" in change["tune"]
    assert change["sealed"].keys() == ({"n", "mended", "broke", "p"} if shared == 10 else {"n"})
