import copy
import json
import re
from dataclasses import replace
from itertools import product

import pytest
from jsonschema import Draft202012Validator

import workbench as wb

FILES = [f"BFCL_v4_{name}.json" for name in ("simple_python", "multiple", "parallel")]
QUESTION = {
    "id": "simple_0",
    "question": [[{"role": "user", "content": "How far is it to Pune?"}]],
    "function": [
        {
            "name": "maps.distance",
            "description": "Measure a journey.",
            "parameters": {
                "type": "dict",
                "properties": {"to": {"type": "string"}, "speed": {"type": "float"}},
                "required": ["to"],
            },
        }
    ],
}
ANSWER = {
    "id": "simple_0",
    "ground_truth": [{"maps.distance": {"to": ["Pune", "Poona"], "speed": [50.0, ""]}}],
}


def write(tmp_path, question, answer):
    (tmp_path / "q.json").write_text(json.dumps(question))
    (tmp_path / "a.json").write_text(json.dumps(answer))
    return tmp_path / "q.json", tmp_path / "a.json"


def test_a_question_becomes_a_case_with_matchers_and_tools(tmp_path, server, model):
    cases = wb.load_bfcl(*write(tmp_path, QUESTION, ANSWER))
    args = {"to": {"$one_of": ["Pune", "Poona"]}, "speed": {"$optional": 50.0}}
    assert cases[0].expected_tool_calls == [{"name": "maps_distance", "args": args}]

    function = {"name": "maps_distance", "arguments": '{"to": "Poona"}'}
    server.script = lambda body: {"tool_calls": [{"id": "c", "function": function}]}
    run = wb.evaluate(cases, wb.chat_agent(model, "", tools="tools"), [wb.checks.tool_calls()])
    assert run.scores.passed.tolist() == [True]
    schema = server.received[0][1]["tools"][0]["function"]["parameters"]
    assert (schema["type"], schema["properties"]["speed"]["type"]) == ("object", "number")


@pytest.mark.parametrize(
    ("question", "answer", "message"),
    [
        (QUESTION | {"question": QUESTION["question"] * 2}, ANSWER, "not a single-turn"),
        (QUESTION, ANSWER | {"id": "other"}, 'no answer for "simple_0"'),
        (QUESTION, ANSWER | {"ground_truth": [{"fly": {}}]}, "not a BFCL answer"),
    ],
)
def test_files_that_do_not_fit_are_refused(tmp_path, question, answer, message):
    with pytest.raises(wb.InputError, match=message):
        wb.load_bfcl(*write(tmp_path, question, answer))


def spellings(value):
    """Each concrete value that one of BFCL's accepted values stands for."""
    if isinstance(value, list):
        return [list(items) for items in product(*map(spellings, value))]
    if not isinstance(value, dict):
        return [value]
    choices = [
        [one for option in options for one in spellings(option)] for options in value.values()
    ]
    return [
        {key: item for key, item in zip(value, chosen, strict=True) if item != ""}
        for chosen in product(*choices)
    ]


def accepted_answers(truth):
    """Every accepted form of each call, while the other calls keep their first form."""
    forms = [
        [{"name": name.replace(".", "_"), "args": args} for args in spellings(accepted)]
        for call in truth
        for name, accepted in call.items()
    ]
    first = [each[0] for each in forms]
    return [[*first[:i], form, *first[i + 1 :]] for i, each in enumerate(forms) for form in each]


def changed(value):
    if isinstance(value, dict):
        return {key: changed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [*value, "more"]
    return value + 987 if type(value) in (int, float) else f"not {value}"


def verdicts(answered):
    cases = [
        replace(case, id=f"{case.id}/{i}", output=wb.Output(tool_calls=calls))
        for i, (case, calls) in enumerate(answered)
    ]
    scores = wb.evaluate(cases, None, [wb.checks.tool_calls()]).scores
    assert set(scores.status) == {"ok"}
    return scores


@pytest.mark.parametrize("name", FILES)
def test_every_accepted_answer_passes_in_any_order_and_a_change_fails(shared_data, name):
    cases = wb.load_bfcl(shared_data / "bfcl" / name)
    lines = (shared_data / "bfcl" / "possible_answer" / name).read_text("utf-8").splitlines()
    right, wrong = [], []
    for answer in map(json.loads, lines):
        case, answers = cases[answer["id"]], accepted_answers(answer["ground_truth"])
        for calls in answers:
            right += [(case, order) for order in (calls, calls[::-1], calls[1:] + calls[:1])]
        for position, call in enumerate(answers[0]):
            wrong.append((case, answers[0][:position] + answers[0][position + 1 :]))
            for key, value in call["args"].items():
                calls = copy.deepcopy(answers[0])
                calls[position]["args"][key] = changed(value)
                wrong.append((case, calls))

    assert len(cases) == len(lines) == 60
    assert verdicts(right).query("~passed").reason.tolist() == []
    assert verdicts(wrong).query("passed").case_id.tolist() == []


@pytest.mark.parametrize("name", FILES)
def test_the_tools_are_valid_and_the_cases_can_be_saved(shared_data, name, tmp_path):
    cases = wb.load_bfcl(shared_data / "bfcl" / name)
    for case in cases:
        for tool in case.fields["tools"]:
            assert re.fullmatch(r"[\w-]{1,64}", tool["function"]["name"])
            Draft202012Validator.check_schema(tool["function"]["parameters"])
    assert wb.load_cases(wb.save_cases(cases, tmp_path / "bfcl.csv")) == cases
