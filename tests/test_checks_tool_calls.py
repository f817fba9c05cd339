import asyncio
import json
from itertools import permutations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import workbench as wb
from workbench.evaluators.base import Attempt

QUESTION = [{"role": "user", "content": "I feel dizzy in the mornings."}]


def call(name="save_form", /, **args):
    return {"name": name, "args": args}


def score(expected, made, **options):
    """Scores without a run, so that the property tests can try many inputs quickly."""
    check = wb.checks.tool_calls(**options)
    case = wb.Case("one", QUESTION, expected_tool_calls=expected)
    check.check_case(case)
    return asyncio.run(check.score(Attempt(case, wb.Output(tool_calls=made))))


def fits(expected, actual):
    return score([call(x=expected)], [call(x=actual)]).passed


def test_a_failure_names_the_path_the_expected_and_the_actual_value():
    cases = [{"input": "98765 43210", "expected_tool_calls": [call(phone="9876543210")]}]
    run = wb.evaluate(
        cases,
        lambda input: wb.Output(tool_calls=[call(phone=9876543210)]),
        [wb.checks.tool_calls()],
    )
    assert list(run.scores.reason) == [
        'save_form.phone: expected "9876543210" (text), got 9876543210 (number)'
    ]


@pytest.mark.parametrize(
    ("expected", "good", "bad"),
    [
        (1, [1, 1.0], [True, "1", 2, None, [1]]),
        (True, [True], [1, "true"]),
        (None, [None], [0, "", False]),
        ("\u095b", ["\u091c\u093c"], ["\u091c"]),
        ("Sita", ["Sita"], ["sita", "Sita "]),
        ([1, 2], [[1, 2], (1, 2)], [[2, 1], [1], [1, 2, 3], [True, 2]]),
        ({}, [{}], [{"a": None}, []]),
        ({"$any": True}, [None, 0, {"a": 1}], []),
        ({"$one_of": [1, {"$regex": "on."}]}, [1.0, "one"], [True, "only"]),
        ({"$regex": r"\d{3}"}, ["123"], ["1234", "123\n", 123]),
        ({"$range": [1, 9]}, [1, 4.5, 9], [0, 9.1, True, "5", float("nan")]),
        ({"$range": [None, 0]}, [-1e9], [1]),
        ({"a": {"$optional": 1}}, [{}, {"a": 1}], [{"a": None}, {"a": 2}]),
        ({"a": {"$any": True}}, [{"a": None}], [{}]),
        ([{"a": [{"$range": [1, 2]}]}], [[{"a": [2]}]], [[{"a": [3]}]]),
        ({"$$filter": 1}, [{"$filter": 1}], [{"$$filter": 1}]),
    ],
)
def test_matchers(expected, good, bad):
    assert [value for value in good if not fits(expected, value)] == []
    assert [value for value in bad if fits(expected, value)] == []


@pytest.mark.parametrize(
    ("expected", "made", "reason"),
    [
        ([call(age=3)], [call()], "save_form.age: expected 3 (number), got nothing"),
        ([call()], [call(age=None)], "save_form.age: expected nothing, got null"),
        ([call(age=3)], [], 'save_form: missing call with {"age": 3}'),
        ([], [call("end_call")], "end_call: unexpected call"),
        (
            [call(kids=[{"name": "सीमा"}])],
            [call(kids=[{"name": "रीमा"}])],
            'save_form.kids[0].name: expected "सीमा" (text), got "रीमा" (text)',
        ),
        (
            [{"name": "save_form"}],
            [{"name": "save_form", "args": "{age"}],
            'save_form: the arguments are not a JSON object: "{age"',
        ),
        (
            [call(a=1, b=1), call(a=2, b=2)],
            [call(a=2, b=3), call(a=1, b=1)],
            "save_form.b: expected 2 (number), got 3 (number)",
        ),
    ],
)
def test_reasons(expected, made, reason):
    assert score(expected, made) == wb.Score(False, reason=reason)


def test_without_args_only_the_name_is_checked():
    assert score([{"name": "save_form"}], [call(age=3)]).passed


def test_an_empty_list_means_no_call():
    assert score([], []).passed


@pytest.mark.parametrize(
    ("made", "modes"),
    [
        ("ab", {"strict", "unordered", "superset", "subset"}),
        ("ba", {"unordered", "superset", "subset"}),
        ("abz", {"superset"}),
        ("aab", {"superset"}),
        ("a", {"subset"}),
        ("az", set()),
    ],
)
def test_modes(made, modes):
    expected, calls = [call("a"), call("b")], [call(name) for name in made]
    every = ("strict", "unordered", "superset", "subset")
    assert {mode for mode in every if score(expected, calls, mode=mode).passed} == modes


@pytest.mark.parametrize("count", [2, 40])
def test_a_loose_expectation_does_not_take_the_call_that_a_tight_one_needs(count):
    expected = [call(x={"$range": [0, high]}) for high in reversed(range(count))]
    assert score(expected, [call(x=x) for x in range(count)]).passed


def test_a_reason_stays_short_however_many_calls_are_wrong():
    reason = score([call(x=1)], [call(x="y" * 1000)] * 5000).reason
    assert reason.endswith("and 4995 more")
    assert len(reason) < 1500


@pytest.mark.parametrize(
    ("matcher", "message"),
    [
        ({"$oneof": [1]}, 'Did you mean "$one_of"'),
        ({"$one_of": []}, "[value, ...]"),
        ({"$one_of": [{"$regex": "(a"}]}, "not a regular expression"),
        ({"$range": [9, 1]}, "[low, high]"),
        ({"$range": ["1", "9"]}, "[low, high]"),
        ({"$any": False}, '{"$any": true}'),
        ({"b": 1, "$any": True}, '{"$any": true}'),
        ({"$judge": "A symptom"}, "needs a model"),
        (json.loads("[" * 60 + "]" * 60), "nested more than 50 deep"),
    ],
)
def test_a_malformed_matcher_is_refused_before_the_agent_is_called(matcher, message):
    asked = []
    cases = [
        wb.Case("fine", QUESTION, expected_tool_calls=[]),
        wb.Case("bad", QUESTION, expected_tool_calls=[call(x=matcher)]),
    ]
    with pytest.raises(wb.InputError, match=r'Case "bad".*save_form\.x') as refusal:
        wb.evaluate(cases, lambda input: asked.append(input) or "Hi", [wb.checks.tool_calls()])
    assert message in str(refusal.value)
    assert asked == []


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abc"), inner),
    max_leaves=6,
)
calls = st.lists(st.builds(call, st.sampled_from("fg"), x=values), max_size=8)


@settings(max_examples=40)
@given(calls, st.data())
def test_calls_match_themselves_in_any_order(expected, data):
    made = json.loads(json.dumps(data.draw(st.permutations(expected))))
    assert score(expected, made).passed


@settings(max_examples=40)
@given(calls.filter(bool), st.data())
def test_one_call_changed_dropped_or_added_fails(expected, data):
    first, *rest = data.draw(st.permutations(expected))
    changed = call(first["name"], x={"other": first["args"]["x"]})
    for made in ([changed, *rest], rest, [first, first, *rest]):
        assert not score(expected, made).passed


@settings(max_examples=40)
@given(values, values)
def test_matching_plain_values_is_symmetric(one, other):
    assert fits(one, other) == fits(other, one)


@settings(max_examples=40)
@given(st.lists(st.tuples(st.sets(st.integers(0, 3), min_size=1), st.integers(0, 3)), max_size=7))
def test_the_verdict_is_that_of_trying_every_pairing(rows):
    accepted, given_values = [row[0] for row in rows], [row[1] for row in rows]
    possible = any(all(map(set.__contains__, accepted, p)) for p in permutations(given_values))
    expected = [call(x={"$one_of": sorted(options)}) for options in accepted]
    assert score(expected, [call(x=value) for value in given_values]).passed == possible


def judged(model, expected, made):
    case = wb.Case("one", QUESTION, expected_tool_calls=expected, output=wb.Output(tool_calls=made))
    return wb.evaluate([case], None, [wb.checks.tool_calls(model)]).scores.iloc[0]


def passes_only(*words):
    """A judge's script: pass if the request holds all of some pair of words."""

    def script(request):
        asked = request["messages"][-1]["content"]
        fits = any(all(word in asked for word in pair.split()) for pair in words)
        return json.dumps({"reason": "So it reads.", "verdict": "pass" if fits else "fail"})

    return script


def test_a_judge_decides_a_judge_matcher(server, model):
    server.script = passes_only("vertigo symptom")
    expected = [call(note={"$judge": "Names her symptom"})]
    assert judged(model, expected, [call(note="vertigo")]).passed
    assert judged(model, expected, [call(note="none")]).reason == (
        'save_form.note: expected a value that meets "Names her symptom", got "none" (text): '
        "So it reads."
    )


def test_judged_calls_are_paired_in_the_way_that_passes(server, model):
    server.script = passes_only("vertigo symptom", "dawn hour")
    expected = [call(note={"$judge": "A symptom"}), call(note={"$judge": "An hour"})]
    assert judged(model, expected, [call(note="dawn"), call(note="vertigo")]).passed


def test_the_judge_is_not_paid_when_the_case_fails_anyway(server, model):
    row = judged(model, [call(note={"$judge": "A symptom"}, age=3)], [call(note="vertigo", age=4)])
    assert row.reason == "save_form.age: expected 3 (number), got 4 (number)"
    assert server.stats.requests == 0


def test_a_broken_judge_is_an_error_and_not_a_failure(server, model):
    server.script = lambda request: "No idea."
    row = judged(model, [call(note={"$judge": "A symptom"})], [call(note="vertigo")])
    assert row.status == "error"
