"""Error rates in which a judge forgives some differences."""

import json

import pytest

import workbench as wb

CLIPS = [{"expected": "the colour of my car is red", "output": "the color of my van is um red"}]


@pytest.fixture
def model(server):
    """It fails a stretch that has "van", and passes any other."""

    def verdict(request):
        is_wrong = " van " in json.dumps(request["messages"])
        return json.dumps({"reason": "Compared.", "verdict": "fail" if is_wrong else "pass"})

    server.script = verdict
    return wb.model("judge", base_url=server.url)


def test_each_difference_is_judged_alone_and_once(model, server):
    rates = [wb.speech.llm_wer(model), wb.speech.llm_cer(model), wb.speech.semantic_wer(model)]
    scores = wb.speech.compare_stt(CLIPS, None, rates).scores.set_index("evaluator")
    found = scores.value[["wer", "llm_wer", "llm_cer", "semantic_wer"]]
    assert [*found] == pytest.approx([3 / 7, 2 / 7, 5 / 27, 1 / 7])
    assert scores.reason["semantic_wer"] == "the colour of my [-car-]{+van+} is red"
    assert len(server.received) == 2 + 3


def test_a_blank_transcript_is_never_forgiven_and_a_broken_judge_is_an_error(model, server):
    server.script = lambda request: "No verdict"
    clips = [{"expected": "hello", "output": "[silence]"}, *CLIPS]
    scores = wb.evaluate(clips, None, [wb.speech.semantic_wer(model)]).scores
    assert ([*scores.status], scores.value[0]) == (["ok", "error"], 1)


def test_calibrates_own_judges_are_loaded_unless_skipped(model, tmp_path):
    (config := tmp_path / "config.json").write_text('{"evaluators": []}')
    saved = [{"gt": each["expected"], "pred": each["output"]} for each in CLIPS]
    suite = wb.load_calibrate(config, saved, judge_model=model)
    run = wb.evaluate(suite.cases, suite.agent, suite.evaluators)
    assert run.evaluators[5:] == [
        "same_intent",
        "same_entities",
        "llm_wer",
        "llm_cer",
        "semantic_wer",
    ]
    assert {*run.scores.status} == {"ok"}
    assert len(wb.load_calibrate(config, saved, skip_llm_judges=True).evaluators) == 5
