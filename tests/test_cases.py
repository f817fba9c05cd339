import copy
import subprocess
import sys

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, HumanMessage

import workbench as wb
from workbench.tables.writer import write_table

ENDINGS = ["csv", "tsv", "xlsx", "json", "jsonl"]
HISTORY = [{"role": "assistant", "content": "Your age?"}, {"role": "user", "content": "इकतीस"}]
CALLS = [{"name": "save", "args": {"age": {"$range": [30, 32]}}}]
ROWS = [
    {"input": "Hi", "expected": "Hello", "age": 31, "phone": "9876543210", "urgent": True},
    {"history": HISTORY, "expected_tool_calls": CALLS, "age": 28, "pin": "007", "score": 0.5},
    {"input": "Bye", "expected_tool_calls": [], "key_points": ["thanks"], "urgent": False},
]


@pytest.fixture
def from_csv(tmp_path):
    def load(text, **options):
        (tmp_path / "cases.csv").write_text(text, encoding="utf-8")
        return wb.load_cases(tmp_path / "cases.csv", **options)

    return load


def test_every_column_has_its_place_in_a_case(tmp_path, from_csv):
    (tmp_path / "clip.wav").write_bytes(b"RIFF")
    (case,) = from_csv(
        "ID,Input,Expected,Criteria,Key points,Expected tool calls,Output,Output tool calls,"
        "Audio,Evaluators,Topic\n"
        '7,Hi,42,Greets,"[""warm""]",[],Hello,"[{""name"": ""log""}]",clip.wav,"tone, short",age\n'
    )
    assert case == wb.Case(
        id="7",
        messages=[{"role": "user", "content": "Hi"}],
        expected="42",
        criteria="Greets",
        key_points=["warm"],
        expected_tool_calls=[],
        output=wb.Output("Hello", [{"name": "log", "args": {}}]),
        audio=str(tmp_path / "clip.wav"),
        evaluators=["tone", "short"],
        fields={"Topic": "age"},
    )


@pytest.mark.parametrize("ending", ENDINGS)
def test_the_same_table_in_any_format_gives_the_same_cases_and_ids(tmp_path, ending):
    assert wb.load_cases(write_table(ROWS, tmp_path / f"cases.{ending}")) == wb.load_cases(ROWS)


def test_a_frame_gives_the_same_cases(tmp_path):
    cases = wb.load_cases(ROWS)
    assert wb.load_cases(pd.DataFrame(ROWS)) == cases
    assert wb.load_cases(cases.to_frame()) == cases
    pd.DataFrame(ROWS).to_csv(tmp_path / "pandas.csv")  # With an index, 31.0 and Python's quotes.
    assert wb.load_cases(tmp_path / "pandas.csv") == cases


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["31", "-2", "0.5", "1e-05"], [31, -2, 0.5, 0.00001]),
        (["TRUE", "false"], [True, False]),
        (['"[1, 2]"', "[see note]"], [[1, 2], "[see note]"]),
        ([" hindi ", "NA", "None"], ["hindi", "NA", "None"]),
        (["007", "12"], ["007", "12"]),
        (["9876543210"], ["9876543210"]),
        (["+91", "+44"], ["+91", "+44"]),
        (["1.1", "1.10"], ["1.1", "1.10"]),
        (["31", "unknown"], ["31", "unknown"]),
        (["yes", "no"], ["yes", "no"]),
    ],
)
def test_a_field_is_a_number_only_if_its_whole_column_plainly_is(from_csv, cells, values):
    cases = from_csv("input,x\n" + "".join(f"Hi,{cell}\n" for cell in cells))
    assert repr([case.fields["x"] for case in cases]) == repr(values)


def test_a_column_can_declare_its_type(from_csv):
    (case,) = from_csv("input,pin:text,Expected:json\nHi,560001,42\n")
    assert (case.fields, case.expected) == ({"pin": "560001"}, 42)


def test_an_id_follows_the_content_but_not_the_output_or_the_position():
    def ids(*rows):
        return [case.id for case in wb.load_cases(rows)]

    first, second, again = ids({"input": "a", "n": 1}, {"input": "b"}, {"input": "a", "n": 1})
    assert again == f"{first}-2"
    assert ids({"input": "b", "output": "x"}, {"n": "1", "input": "a"}) == [second, first]
    assert ids({"input": "a", "n": 2}) != [first]


def test_input_follows_the_history_unless_it_is_already_there():
    for history in (HISTORY[:1], HISTORY):
        assert wb.load_cases([{"history": history, "input": "इकतीस"}])[0].messages == HISTORY


@pytest.mark.parametrize(
    "history",
    [
        [AIMessage("Your age?"), HumanMessage("इकतीस")],
        [("ai", "Your age?"), ("human", "इकतीस")],
        "[{“role”: “Assistant”, “content”: “Your age?”}, {“role”: “user”, “content”: “इकतीस”}]",
    ],
)
def test_a_history_may_be_written_in_other_ways(history):
    assert wb.load_cases([{"history": history}])[0].messages == HISTORY


def test_calls_in_a_history_take_openais_form_and_the_callers_data_is_untouched():
    history = [
        {"role": "assistant", "tool_calls": [{"name": "find", "args": {"n": 1}}]},
        {"role": "tool", "content": {"found": True}},
    ]
    before = copy.deepcopy(history)
    asked, answered = wb.load_cases([{"history": history}])[0].messages
    assert asked["tool_calls"][0]["function"] == {"name": "find", "arguments": '{"n": 1}'}
    assert answered["tool_call_id"] == asked["tool_calls"][0]["id"]
    assert answered["content"] == '{"found": true}'
    assert history == before


def test_a_blank_among_recorded_outputs_is_an_empty_reply(from_csv):
    assert [c.output for c in from_csv("input,output\na,x\nb,\n")] == [wb.Output("x"), wb.Output()]
    assert [c.output for c in from_csv("input,output\na,\nb,\n")] == [None, None]


@pytest.mark.parametrize("ending", ["csv", "xlsx"])
def test_a_blank_reply_scores_alike_by_path_and_in_a_frame(tmp_path, ending):
    rows = [{"input": "a", "output": "x"}, {"input": "b"}, {"input": "c", "error": "Timed out"}]
    path = write_table(rows, tmp_path / f"cases.{ending}")
    frame = pd.read_csv(path) if ending == "csv" else pd.read_excel(path, engine="openpyxl")
    by_path, in_frame = (
        wb.evaluate(cases, None, {"brief": lambda output: len(output) < 5}).scores
        for cases in (path, frame)
    )
    assert by_path["status"].tolist() == ["ok", "ok", "agent_error"]
    pd.testing.assert_frame_equal(by_path, in_frame)


def test_a_missing_reply_stays_missing_in_the_frames_that_we_make():
    rows = [{"input": "a", "output": "x", "at": "2027-01-01"}, {"input": "b", "at": "2027-01-02"}]
    run = wb.evaluate(rows, None, {"long": lambda output: len(output) > 5})
    edited = wb.load_cases(rows).to_frame().iloc[:2].assign(reviewed=True)
    for frame in edited, wb.load_traces(rows), run.outputs:
        assert [case.output is None for case in wb.load_cases(frame)] == [False, True]


def test_a_table_may_have_only_fields_or_other_names(from_csv):
    assert from_csv("topic,level\nsleep,2\n")[0].fields == {"topic": "sleep", "level": 2}
    assert from_csv("Question,A\nHi,Hello\n", columns={"question": "input"})[0].input == "Hi"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            'input,expected_tool_calls\nHi,"[{""name"": ""save}]"\n',
            r'cases\.csv row 2: "expected_tool_calls" is not JSON \(unterminated string starting '
            r'at character 11\)\. Expected: \[\{"name"',
        ),
        ('input,expected_tool_calls\nHi,"[{""name"": ""a"", ""arg"": {}}]"\n', 'unknown key "arg"'),
        ('history,x\n"[{""role"": ""bot"", ""content"": ""a""}]",1\n', 'role "bot" in turn 1'),
        ('history,x\n"[{""role"": ""user"", ""text"": ""a""}]",1\n', 'no "content" in turn 1'),
        ('input,expected\nHi,"{""age"": 31"\n', '"expected" is not JSON'),
        ("id,input\na,Hi\na,Bye\n", 'row 3: the id "a" is also that of cases.csv row 2'),
        ("id,input\na,Hi\nTotal,\n", 'row 3 has no "input"'),
        ("input;fee\nHi;31\nBye;1.400\n", 'row 3: "fee" is 1.400, which may mean 1.4 or 1400'),
        ("input,Input\na,b\n", 'would both be "input"'),
        ("audio\nmissing.wav\n", "row 2: there is no audio file"),
        ("input,expected\n", "no cases in cases.csv"),
    ],
)
def test_a_mistake_is_named_with_its_row(from_csv, text, message):
    with pytest.raises(wb.InputError, match=message):
        from_csv(text)


def test_a_renaming_the_wrong_way_round_is_explained():
    with pytest.raises(wb.InputError, match=r'columns=\{"question": "input"\}'):
        wb.load_cases([{"question": "Hi"}], columns={"input": "question"})


TEXT = st.sampled_from(["", " ", "007", "31", "true", "[1]", '{"a', "=1", "'-", " a\r\n", "नाम"])
VALUE = st.recursive(
    TEXT | st.booleans() | st.sampled_from([0, 1, -3, 1.5, 1e-7, 0.1 + 0.2, 9876543210, 10**30]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXT, inner, max_size=2),
    max_leaves=3,
)
ROW = st.fixed_dictionaries(
    {"topic": st.just("x")},
    optional={
        "input": TEXT,
        "history": st.just(HISTORY),
        "expected": VALUE,
        "criteria": TEXT,
        "key_points": VALUE,
        "expected_tool_calls": st.sampled_from([[], CALLS]),
        "output": VALUE,
        "output_tool_calls": st.just([{"name": "a", "args": "{broken", "id": "c1"}]),
        "output_details": st.just({"latency_s": 0.5, "cost": 0}),
        "evaluators": st.sampled_from([[], ["a, b"]]),
        "field": VALUE,
    },
)


@pytest.mark.parametrize("ending", ENDINGS)
@settings(max_examples=50)
@given(st.lists(ROW, min_size=1, max_size=3))
def test_saved_cases_come_back_the_same(tmp_path_factory, ending, rows):
    cases = wb.load_cases(rows)
    path = wb.save_cases(cases, tmp_path_factory.getbasetemp() / f"any.{ending}")
    assert wb.load_cases(path) == cases


def test_saved_audio_paths_are_relative_to_the_table(tmp_path):
    (tmp_path / "clip.wav").write_bytes(b"RIFF")
    cases = wb.load_cases([{"audio": tmp_path / "clip.wav"}])
    path = wb.save_cases(cases, tmp_path / "tables" / "clips.csv")
    assert '"../clip.wav"' in path.read_text(encoding="utf-8")
    assert wb.load_cases(path) == cases


def test_cases_can_be_chosen_and_joined():
    cases = wb.load_cases(ROWS)
    assert cases[:1] + cases[1:] == cases
    assert len(cases + [{"input": "More"}]) == 4  # noqa: RUF005
    assert cases[cases[1].id] is cases[1]
    assert cases.where(age=31) == cases[:1]
    assert cases.where(age=[28, 31], urgent=None) == cases[1:2]
    assert wb.load_cases(cases) is cases
    assert wb.load_cases(list(cases))[0] is cases[0]
    with pytest.raises(wb.InputError, match='Did you mean "urgent"'):
        cases.where(urgnet=True)
    with pytest.raises(wb.InputError, match="Two cases have the id"):
        cases + cases


def test_cases_display_as_a_table_in_which_text_stays_text():
    page = wb.load_cases([{"input": f"<b>{i}</b>"} for i in range(25)])._repr_html_()
    assert "&lt;b&gt;9" in page
    assert "<b>" not in page
    assert "25 cases, of which the first 10 are shown" in page


def test_loading_and_saving_do_not_import_pandas(tmp_path):
    script = (
        "import sys, workbench as wb\n"
        "for name in ('a.csv', 'a.json'): wb.load_cases(wb.save_cases([{'input': 'Hi'}], name))\n"
        "assert not {'pandas', 'numpy', 'langchain_core'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
