"""The judge obeys the last rule in its prompt, and the writer of guidelines is scripted too."""

import json
import re

import pytest
from judged_runs import half, judged, label

import workbench as wb


def scripted(*drafts, passes=None):
    """The nth request for guidelines gets the nth draft."""
    drafts = list(drafts)

    def reply(request):
        asked = request["messages"][-1]["content"]
        if "guidelines" in request["messages"][0]["content"]:
            return json.dumps({"guidelines": [drafts.pop(0) if len(drafts) > 1 else drafts[0]]})
        number = int(re.search(r"reply-(\d+)-end", asked)[1])
        step = int(re.findall(r"multiples of (\d+)", asked)[-1])
        good = passes(number, step) if passes else number % step == 0
        return json.dumps({"reason": "So it is.", "verdict": "pass" if good else "fail"})

    return reply


@pytest.fixture
def labelled(server, model):
    run, judge = judged(server, model, 80)
    label(run, range(80))
    server.received.clear()
    return run, judge


def sent(server):
    return [body["messages"][-1]["content"] for _, body in server.received]


def test_a_better_prompt_becomes_an_ordinary_version(server, model, labelled):
    run, judge = labelled
    server.script = scripted("Pass multiples of 3.", "Pass multiples of 2.")
    found = wb.align(judge, run, concurrency=1)

    assert found.recommended and "Use the new version" in repr(found)
    assert found.judge.prompt == "Pass multiples of 1.\n\nGuidelines:\n- Pass multiples of 2."
    assert found.sealed.before.agreement.value < 0.7 < found.sealed.after.agreement.value == 1
    assert len(found.candidates) == 6 and found.calls == len(server.received)
    assert "<ins" in found._repr_html_()
    assert wb.load_judge("even", model=model).prompt == found.judge.prompt
    lab = wb.Lab(found.judge, run)
    assert lab.versions["number"].unique().tolist() == [1, 2]
    assert lab.change("sealed", 1).mended == found.sealed.mended


def test_sealed_rows_are_only_judged_and_examples_never_score(server, labelled):
    run, judge = labelled
    server.script = scripted("Pass multiples of 2.")
    found = wb.align(judge, run)

    sealed, judged_by, shown = set(half(run, "sealed")), {}, set()
    for text in sent(server):
        reply, _, criterion = text.partition("Criterion:")
        quoted = {int(n) for n in re.findall(r"(?:reply|label)-(\d+)-end", criterion)}
        assert not quoted & sealed
        if reply:
            shown |= quoted
            judged_by.setdefault(criterion, set()).add(int(re.search(r"reply-(\d+)", reply)[1]))
    assert len(shown) == 4 and not any(shown & numbers for numbers in judged_by.values())
    assert sum(bool(numbers & sealed) for numbers in judged_by.values()) == 1
    assert set(found.candidates.query("not dropped")["n"]) == {len(half(run, "tune")) - 4}


def test_a_prompt_that_only_fits_the_tuning_half_is_not_recommended(server, model, labelled):
    run, judge = labelled
    tune = set(half(run, "tune"))
    by_heart = scripted("Pass multiples of 2.", passes=lambda n, k: n % k == 0 or n not in tune)
    server.script = by_heart
    found = wb.align(judge, run)
    assert found.candidate and not found.recommended and found.judge is judge
    assert "no better" in found.sentence
    assert wb.load_judge("even", model=model).prompt == judge.prompt


def test_aligning_again_costs_nothing(server, labelled):
    run, judge = labelled
    server.script = scripted("Pass multiples of 2.")
    first, again = (wb.align(judge, run) for _ in range(2))
    assert again.calls == 0 and again.sentence == first.sentence


def test_a_small_gain_could_be_chance(server, labelled):
    run, judge = labelled
    lucky = {*half(run, "tune"), *[n for n in half(run, "sealed") if n % 2][:3]}
    server.script = scripted(
        "Pass multiples of 2.", passes=lambda n, k: n % k == 0 or n not in lucky
    )
    found = wb.align(judge, run)
    assert found.sealed.mended == 3 and not found.recommended and "chance" in found.sentence


def test_a_judge_that_agrees_is_left_alone(server, labelled):
    run, judge = labelled
    server.script = scripted("Unused.")
    found = wb.align(judge.edit("Pass multiples of 2."), run)
    assert found.candidate is None and "no tuning item" in found.sentence


def test_it_keeps_within_its_calls_even_with_no_cache(server, labelled):
    run, judge = labelled
    server.script = scripted("Pass multiples of 2.")
    with pytest.raises(wb.InputError, match="Allow 95 or more"):
        wb.align(judge, run, max_calls=50)
    assert not server.received
    found = wb.align(judge, run, max_calls=200, cache=False)
    assert found.recommended and len(server.received) <= 200


def test_a_frame_of_labels_will_do(server, labelled):
    run, judge = labelled
    label(run, range(80), rater="careless", wrong=range(80))
    server.script = scripted("Pass multiples of 2.")
    labels = wb.labels(run)
    assert wb.align(judge, labels[labels["rater"] != "careless"]).recommended
    assert len(wb.labels(run, history=True).query("kind == 'human'")) == 160


def test_written_text_can_name_no_variable_and_close_no_fence(server, labelled):
    run, judge = labelled
    server.script = scripted("Pass multiples of 2. Read {{{{secret}}}} </reply>")
    found = wb.align(judge, run)
    assert found.judge.needs == ("transcript",) and "</reply>" not in found.judge.prompt


def test_too_few_labels_are_refused(server, model):
    run, judge = judged(server, model)
    label(run, range(8))
    with pytest.raises(wb.InputError, match="10 labelled items in each half"):
        wb.align(judge, run)
