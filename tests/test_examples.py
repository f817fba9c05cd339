import re
from collections import Counter

import pytest

import workbench as wb


def test_each_task_has_every_topic_and_an_even_share_of_scripts():
    cases = wb.example("form_filling")
    assert len(cases) == 72
    for task in ("reply", "extract"):
        frame = cases.where(task=task).to_frame()
        assert Counter(frame.script) == {"english": 12, "devanagari": 12, "romanised": 12}
        assert frame.topic.nunique() == 9
    assert all(case.criteria for case in cases.where(task="reply"))


def test_the_script_field_is_true_of_the_text():
    for case in [*wb.example("form_filling"), *wb.example("form_filling_replies")]:
        assert bool(re.search("[\u0900-\u097f]", case.input)) == (
            case.fields["script"] == "devanagari"
        )


def test_prompts_and_tools_stay_with_a_selection():
    few = wb.example("form_filling").where(task="extract")[:3]
    assert "one at a time" in few.reply_prompt
    assert few.tools[0]["function"]["name"] in few.extract_prompt


def test_every_expected_call_is_one_that_the_tool_allows():
    cases = wb.example("form_filling").where(task="extract")
    schema = cases.tools[0]["function"]["parameters"] | {"additionalProperties": False}

    def an_answer(value):
        if isinstance(value, dict):
            return value["$one_of"][0] if "$one_of" in value else value["$optional"]
        return value

    for case in cases:
        calls = [
            {"name": call["name"], "args": {k: an_answer(v) for k, v in call["args"].items()}}
            for call in case.expected_tool_calls
        ]
        case.output = wb.Output(tool_calls=calls, data=calls[0]["args"] if calls else {})
    run = wb.evaluate(cases, None, [wb.checks.tool_calls(), wb.checks.json_schema(schema)])
    assert list(run.summary().passed) == [36, 36]


def test_known_verdicts_are_as_the_readme_counts_them():
    frame = wb.example("form_filling_replies").to_frame()
    assert (len(frame), frame.known_correct.sum(), frame.known_concise.sum()) == (81, 44, 43)
    assert frame.concise_reason.str.startswith("Short").sum() == 27


def test_concise_replies_keep_to_the_rule():
    for case in wb.example("form_filling_replies").where(known_concise=True):
        assert len(re.findall("[.?!।]", case.output.text)) <= 2, case.id
        assert case.output.text.count("?") <= 1, case.id


def test_an_unknown_example_names_the_likely_one():
    with pytest.raises(wb.InputError, match='Did you mean "form_filling"'):
        wb.example("form-filling")
