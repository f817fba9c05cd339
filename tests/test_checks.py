import datetime as dt
import inspect
import time

import pytest
from pydantic import BaseModel

import workbench as wb
from workbench import checks
from workbench.evaluators.checks.check import Check


def score(check, output, **case):
    """The one row of scores for a recorded output."""
    output = wb.Output(output) if isinstance(output, str) else output
    question = [{"role": "user", "content": "Hello"}]
    run = wb.evaluate([wb.Case("one", question, output=output, **case)], None, [check])
    return run.scores.iloc[0]


@pytest.mark.parametrize(
    ("check", "reply"),
    [
        (checks.equals("New Delhi"), "  new   delhi\n"),
        (checks.equals(42), "42"),
        (checks.equals("\u095b\u0930\u0942\u0930"), "\u091c\u093c\u0930\u0942\u0930"),
        (checks.equals("क्षमा"), "क्\u200dषमा"),
        (checks.one_of("yes", "no"), "No"),
        (checks.one_of(["हाँ", "नहीं"]), "नहीं"),
        (checks.contains("age", "name"), "Your NAME and your age?"),
        (checks.contains("अस्पताल"), "अस्पतालों में"),
        (checks.contains("कम", whole_words=True), "कमी नहीं, पर कम।"),
        (checks.excludes("कम", whole_words=True), "खून की कमी"),
        (checks.excludes("25", whole_words=True), "125 rupees"),
        (checks.excludes("किताब"), "कातिब"),
        (checks.regex(r"^\w+ \w+$"), "सीमा देवी"),
        (checks.regex("\u095e\u094b\u0928"), "आपका \u092b\u093c\u094b\u0928"),
        (checks.regex(r"^\d+\?$"), "\n२४? \n\n"),
        (checks.contains("北京", whole_words=True), "我在北京工作"),
        (checks.length(max=3), "किताब"),
        (checks.length(min=3, max=3), "🇮🇳🇳🇵🇮"),
        (checks.length(min=3, max=3, unit="words"), "आपका नाम बताइए ।"),
        (checks.length(max=2, unit="lines"), "One\n\nTwo\n"),
    ],
)
def test_passes(check, reply):
    assert score(check, reply).passed


@pytest.mark.parametrize(
    ("check", "reply", "reason"),
    [
        (checks.equals("Yes", ignore_case=False), "yes", 'expected "Yes", got "yes"'),
        (checks.equals("किताब"), "कातिब", 'expected "किताब", got "कातिब"'),
        (checks.one_of("yes", "no"), "yes, no", 'expected one of ["yes", "no"], got "yes, no"'),
        (checks.contains("age", "name"), "Your age?", 'missing "name"'),
        (checks.excludes("I don't know"), "I don’t\nknow.", 'found "I don\'t know"'),
        (checks.regex(r"\?$"), "Bye.", r'no match for /\?$/ in "Bye."'),
        (checks.length(max=2, unit="words"), "a b c", "expected at most 2 words, got 3"),
        (checks.length(min=2, max=5), " ", "expected 2 to 5 characters, got 0"),
        (checks.latency(1), wb.Output("Hi", latency_s=1.5), "expected at most 1 s, took 1.500 s"),
    ],
)
def test_fails_with_a_reason(check, reply, reason):
    row = score(check, reply)
    assert (row.status, row.passed, row.reason) == ("ok", False, reason)


@pytest.mark.parametrize(
    ("text", "reply"),
    [
        *[("500", "शुल्क ५०० रुपये है"), ("५००", "Rs.500/-"), (500, "₹500.00"), (12.5, "₹12.50")],
        *[(150000, "₹1,50,000."), ("1,50,000", "150,000"), ("2", "1,2,3"), ("9:30", "at 09:30")],
        *[("2027", "on 05.01.2027"), ("5 January", "05 January"), ("9-5", "open 9–5")],
        *[("9876543210", "+91 98765-43210"), ("98765 43210", "+919876543210, 2 times")],
        *[
            ("fee is 500", "The fee is **500**."),
            ("as an AI", "As an _AI_"),
            ("a b", "***a*** `b`"),
        ],
        *[("दिल्ली में", "**दिल्ली** में"), ("गाँव", "गांव"), ("ज़रूर", "जरूर"), ("അവൻ", "അവന്\u200d")],
        *[("**", "**Yes**"), ("**Fee**", "**fee**: 5"), (".", "2.0"), ("—", "a—b")],
    ],
)
def test_a_text_is_found_however_it_is_written(text, reply):
    assert score(checks.contains(text), reply).passed
    assert not score(checks.excludes(text), reply).passed


@pytest.mark.parametrize(
    ("text", "reply"),
    [
        *[(500, "₹1500"), (500, "₹1,500"), (500, "₹500.50"), ("5 mg", "2.5 mg"), ("5 mg", "२५ mg")],
        *[("5 mg", ".5 mg"), (5, "10:05"), (7, "007")],
        *[("234", "2*3*4"), ("userid", "user_id_"), ("पड़", "पड"), ("–", "a-b"), ("**Fee**", "Fee")],
    ],
)
def test_another_text_is_not_taken_for_it(text, reply):
    assert not score(checks.contains(text), reply).passed
    assert score(checks.excludes(text), reply).passed


@pytest.mark.parametrize(
    ("expected", "reply", "passes"),
    [
        *[("Yes", "**Yes.**", True), ("हाँ", "हां।", True), (42.0, "४२", True), (42, "42.0", True)],
        *[("हिंदी", "हिन्दी", True), ("सम्बन्ध", "संबंध", True), ("अन्य", "अंय", False)],
        *[("Yes", "Yes?", False), (42, "420", False), (5, "-5", False), ("...", "", False)],
    ],
)
def test_equals_reads_as_a_person_does(expected, reply, passes):
    assert score(checks.equals(), reply, expected=expected).passed == passes


@pytest.mark.parametrize(
    ("text", "reply"),
    [("9876543210", "Call 00919876543210"), ("9876543210", "98765432101"), ("102", "101,102,103")],
)
def test_a_number_that_may_be_there_is_neither_contained_nor_excluded(text, reply):
    assert not score(checks.contains(text), reply).passed
    assert not score(checks.excludes(text), reply).passed


def test_capitals_and_names_do_not_change_a_script():
    assert not score(checks.script("devanagari"), "SORRY, I DO NOT KNOW. CALL US LATER जी").passed
    assert score(checks.script("english"), "Ram Kumar Ji, Bodh Gaya").passed


def test_a_cell_that_may_be_a_list_is_not_guessed_at():
    check = checks.excludes(field="banned")
    assert not score(check, "Take iron.", fields={"banned": "['iron', 'zinc']"}).passed
    assert score(check, "Take iron.", fields={"banned": []}).status == "n/a"
    with pytest.raises(wb.InputError, match=r'Write \["iron", "zinc"\] or \["iron, zinc"\]'):
        score(check, "Take iron.", fields={"banned": "iron, zinc"})


def test_without_texts_a_check_reads_each_case():
    assert score(checks.equals(), "Rampur", expected="rampur").passed
    assert score(checks.contains(), "Rampur, Bihar", expected=["Bihar", "Rampur"]).passed
    assert score(checks.equals(field="town"), "Rampur", fields={"town": "Rampur"}).passed


def test_a_list_typed_into_a_cell_is_a_list():
    row = score(
        checks.excludes(field="banned"), "Take iron.", fields={"banned": '["iron", "zinc"]'}
    )
    assert row.reason == 'found "iron"'
    for cell in "['iron' 'zinc']", 'c("iron", "zinc")', "{iron}":
        assert not score(checks.excludes(field="no"), "Take iron.", fields={"no": cell}).passed


def test_equals_does_not_take_a_list_for_a_choice():
    with pytest.raises(wb.InputError, match="one_of"):
        score(checks.equals(), "a", expected=["a", "b"])


def test_length_and_latency_give_a_value():
    assert score(checks.length(max=9), "four").value == 4
    assert score(checks.latency(2), wb.Output("Hi", latency_s=0.25)).value == 0.25


def test_latency_is_an_error_for_an_output_that_was_never_timed():
    assert score(checks.latency(2), "Hi").status == "error"


def test_a_runaway_pattern_is_an_error_and_not_a_hang():
    started = time.monotonic()
    for check in (checks.regex("^(a|aa)+$"), checks.json_schema({"pattern": "^(a|aa)+$"})):
        text = "a" * 80 + "!"
        row = score(check, wb.Output(text, data=text))
        assert row.status == "error"
        assert "simplify" in row.reason
    assert time.monotonic() - started < 60


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: checks.regex("(a"), "not a regular expression"),
        (lambda: checks.contains("a", " "), "blank"),
        (lambda: checks.contains([]), "empty"),
        (lambda: checks.excludes(), "needs some text"),
        (lambda: checks.length(), "needs min, max or both"),
        (lambda: checks.length(min=5, max=2), "min=5"),
        (lambda: checks.length(max=2, unit="word"), 'Did you mean "words"'),
        (lambda: checks.latency("2s"), "number of seconds"),
        (lambda: checks.tool_calls(mode="ordered"), "not a mode"),
        (lambda: checks.json_schema({"type": "text"}), "not a JSON Schema"),
        (lambda: checks.json_schema({"name": "string"}), "anything would fit"),
        (lambda: checks.json_schema({"items": {"requried": ["a"]}}), 'Did you mean "required"'),
        (lambda: checks.json_schema({"type": "number", "max": 5}), "would not check"),
        (lambda: checks.json_schema({"enum": [1], "nullable": True}), 'no "type" beside it'),
        (lambda: checks.json_schema({"format": "datetime"}), 'Did you mean "date-time"'),
        (lambda: checks.json_schema({"pattern": "(a"}), "not a regular expression"),
        (lambda: checks.json_schema({"items": {"$ref": "#/$defs/gone"}}), "not in it"),
    ],
)
def test_bad_settings_are_refused_at_once(make, message):
    with pytest.raises(wb.InputError, match=message):
        make()


def test_the_version_follows_the_settings_and_not_the_name():
    assert checks.contains("a").version == checks.contains("a", name="other").version
    different = [
        checks.contains("a"),
        checks.contains("b"),
        checks.excludes("a"),
        checks.contains("a", whole_words=True),
        checks.contains("a", ignore_case=False),
        checks.tool_calls(),
        checks.tool_calls(mode="strict"),
    ]
    assert len({check.version for check in different}) == len(different)


class Mother(BaseModel):
    name: str
    age: int


def test_json_schema_names_the_place():
    check = checks.json_schema(Mother)
    assert score(check, '```json\n{"name": "Sita", "age": 24}\n```').passed
    row = score(check, wb.Output(data={"name": "Sita", "age": "24"}))
    assert row.reason == "$.age: '24' is not of type 'integer'"


@pytest.mark.parametrize(
    "reply",
    ["~~~json\n{}\n~~~", "````JSON\r\n{}\r\n````", "``` js\n{}\n```", "```json{}```", "`{}`"],
)
def test_json_may_be_in_any_fence(reply):
    assert score(checks.structured(), reply, expected={}).passed


class Visit(BaseModel):
    at: dt.datetime


@pytest.mark.parametrize(
    ("schema", "data", "passes"),
    [
        ({"multipleOf": 0.01}, 19.99, True),
        ({"items": {"minimum": 0, "maximum": 1}}, [float("nan")], False),
        ({"items": {"type": "number"}}, [float("inf")], False),
        ({"items": {"type": "string", "nullable": True, "x-note": 1}}, [None, "a"], True),
        ({"items": {"type": "string", "nullable": True}}, [5], False),
        ({"items": {"type": "string", "nullable": False}}, [None], False),
        ({"multipleOf": 0.01}, 19.995, False),
        ({"pattern": r"^[\d]{6}$"}, "560001", True),
        ({"pattern": r"^\d{6}$"}, "५६०००१", False),
        ({"format": "date"}, "31/01/2027", False),
        ({"format": "date-time"}, "2027-01-31T10:00:00+05:30", True),
        ({"format": "date-time"}, "2027-01-31T10:00:00", False),
        (Visit, {"at": "2027-01-31T10:00:00"}, True),
        (Visit, {"at": "tomorrow at 10:00"}, False),
    ],
)
def test_json_schema_on_money_digits_and_dates(schema, data, passes):
    assert score(checks.json_schema(schema), wb.Output(data=data)).passed == passes


@pytest.mark.parametrize(
    ("expected", "data", "passes"),
    [
        ([0.3], [0.1 + 0.2], True),
        ([123456789012346], [123456789012345.6], False),
        ([{"$range": [0, None]}], [float("inf")], False),
        ([1234567890123456], [1234567890123457.0], False),
        ([{"$regex": r"\d{10}"}], ["९८७६५४३२१०"], False),
        ("{'age': 24}", {"age": 24}, True),
    ],
)
def test_structured_on_numbers(expected, data, passes):
    assert score(checks.structured(), wb.Output(data=data), expected=expected).passed == passes


@pytest.mark.parametrize("reply", ["Sure! {}", "", "NaN", "1e999", "[" * 100_000], ids=range(5))
def test_a_reply_that_is_not_json_fails(reply):
    row = score(checks.json_schema({}), reply)
    assert (row.status, row.passed) == ("ok", False)
    assert row.reason.startswith("the reply is not JSON")


def test_json_schema_reads_nothing_outside_the_schema(tmp_path):
    other = tmp_path / "age.json"
    other.write_text('{"type": "integer"}')
    with pytest.raises(wb.InputError, match="Nothing is fetched"):
        checks.json_schema({"properties": {"age": {"$ref": other.as_uri()}}})


def test_structured_matches_data_or_a_json_reply():
    expected = {"name": "Sita", "age": {"$range": [20, 30]}}
    data = wb.Output(data={"name": "Sita", "age": 24})
    assert score(checks.structured(), data, expected=expected).passed
    row = score(checks.structured(), '{"name": "Sita", "age": 31}', expected=expected)
    assert row.reason == "age: expected a number, 20 to 30, got 31 (number)"


def test_structured_reads_json_typed_into_a_cell():
    assert score(checks.structured(), '{"age": 24.0}', expected='{"age": 24}').passed
    with pytest.raises(wb.InputError, match=r'Case "one".*not JSON'):
        score(checks.structured(), "{}", expected="{age: 24}")


def test_each_kind_of_check_states_its_own_name_for_its_version():
    """One that inherited its parent's could share a version with it."""
    kinds, names = [Check], []
    for kind in kinds:
        kinds += kind.__subclasses__()
        if kind.__module__.startswith("workbench.evaluators") and not inspect.isabstract(kind):
            names.append(vars(kind)["version_name"])
    assert len(set(names)) == len(names) > 15


def test_a_function_that_belongs_to_no_module_is_an_evaluator():
    namespace = {}
    exec("def short(output): return len(output) < 5", namespace)
    assert score(namespace["short"], "Hi").passed


@pytest.mark.parametrize(
    ("one", "other"), [("बँक", "बॅंक"), ("ॲप", "अ\u200dॅप"), ("दुसऱ्या", "दुसर्\u200dया")]
)
def test_letters_that_look_alike_are_found_however_they_were_typed(one, other):
    rows = [{"input": "q", "output": a, "expected": b} for a, b in ((one, other), (other, one))]
    assert wb.evaluate(rows, None, [wb.checks.contains()]).scores["passed"].all()
