"""Parquet, YAML, Hugging Face, Label Studio, UTF-16, unquoted TSV and nested columns."""

import csv
import json
from pathlib import Path

import pandas as pd
import pytest
from labelled_runs import CLEAR, POLITE, recorded

import workbench as wb
from workbench.tables import streams

ROWS = [
    {"input": "नमस्ते", "expected_tool_calls": [{"name": "a", "args": {"age": 31}}], "n": 1},
    {"input": "Bye", "expected_tool_calls": [{"name": "b", "args": {"town": "Gaya"}}], "pin": "07"},
]


@pytest.fixture
def saved(tmp_path):
    def save(name, text, encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return save


def test_parquet_gives_no_row_the_keys_of_another(tmp_path):
    pd.DataFrame(ROWS, index=[4, 9]).to_parquet(tmp_path / "t.parquet", index=True)
    assert wb.load_cases(tmp_path / "t.parquet") == wb.load_cases(ROWS)


def test_parquet_that_cannot_be_read_is_named(tmp_path, saved):
    with pytest.raises(wb.InputError, match="can't be read as Parquet"):
        wb.load_cases(saved("t.parquet", "input\nHi\n"))
    pd.DataFrame([{"input": "Hi", "blob": b"\xff"}]).to_parquet(tmp_path / "t.parquet")
    with pytest.raises(wb.InputError, match='"blob" holds raw bytes'):
        wb.load_cases(tmp_path / "t.parquet")


def test_a_hugging_face_data_set_names_its_classes(tmp_path):
    datasets = pytest.importorskip("datasets", minversion="2")  # Not our own folder.
    mood = datasets.ClassLabel(names=["sad", "glad"])
    features = {"text": datasets.Value("string"), "label": mood, "all": datasets.List(mood)}
    columns = {"text": ["a", "b", "c"], "label": [1, 0, -1], "all": [[0, 1], [], [1]]}
    data = datasets.Dataset.from_dict(columns, datasets.Features(features))
    data.to_parquet(tmp_path / "t.parquet")
    one = datasets.DatasetDict(test=data)
    for source in data, data.with_format("numpy"), data.to_iterable_dataset(), one, "t.parquet":
        source = tmp_path / source if isinstance(source, str) else source
        cases = wb.load_cases(source, {"text": "input", "label": "expected"})
        assert [case.expected for case in cases] == ["glad", "sad", None]
        assert cases[0].fields == {"all": ["sad", "glad"]}
    assert [case.fields["text"] for case in wb.load_cases(data.select([2, 0]))] == ["c", "a"]
    assert wb.load_cases(datasets.Dataset.from_list(ROWS[:1])) == wb.load_cases(ROWS[:1])
    with pytest.raises(wb.InputError, match=r"2 splits.*test, train"):
        wb.load_cases(datasets.DatasetDict(train=data, test=data))


def test_clips_that_are_embedded_in_parquet(tmp_path):
    row = {"audio": {"bytes": b"RIFF....WAVE", "path": "a.wav"}, "sentence": "Hello"}
    pd.DataFrame([row]).to_parquet(tmp_path / "t.parquet")
    (case,) = wb.speech.load_clips(tmp_path / "t.parquet")
    assert (Path(case.audio).read_bytes(), case.expected) == (b"RIFF....WAVE", "Hello")


def test_yaml_keeps_what_was_typed(saved):
    text = """
cases:
  - &first
    input: no
    expected: 1.10
    country: NO
    pin: 007
    day: 2026-03-14
    time: 12:30
    age: 31
    urgent: true
    quoted: "31"
  - <<: *first
    input: |
      Two
      lines
    age:
"""
    first, second = wb.load_cases(saved("t.yaml", text))
    assert (first.input, first.expected, second.input) == ("no", "1.10", "Two\nlines\n")
    texts = {"country": "NO", "pin": "007", "day": "2026-03-14", "time": "12:30", "quoted": "31"}
    assert second.fields == texts | {"urgent": True}
    assert first.fields == second.fields | {"age": 31}
    assert len(wb.load_cases(saved("t.yml", "input: a\n---\ninput: b\n---\n"))) == 2


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BOMB, "aliases that unfold past the limit"),
        ("- &a {input: *a}", "names no finished anchor"),
        ("[" * 100_000, "nested more than 100"),
        ("- input: a\n  input: b\n", 'line 2 gives "input" again'),
        ("- input: Note: this\n", "line 1 is not YAML"),
        ("- input: {{name}}\n", "Put quotes around"),
        ("- input: !!python/name:os.getcwd\n", "has the tag"),
    ],
    ids=lambda text: text[:20],
)
def test_bad_yaml_is_refused(saved, text, message):
    with pytest.raises(wb.InputError, match=message):
        wb.load_cases(saved("t.yaml", text))


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_excels_unicode_text(saved, monkeypatch, encoding):
    text = '\ufeffat\tinput\toutput\r\n2027-01-01\t"नमस्ते, ""जी"""\t"a\nb"\r\n'
    (case,) = wb.load_cases(path := saved("t.txt", text, encoding))
    assert (case.input, case.output.text) == ('नमस्ते, "जी"', "a\nb")
    monkeypatch.setattr(streams, "WHOLE_UP_TO_BYTES", 0)
    assert wb.load_traces(path)["input"].tolist() == [case.input]


@pytest.mark.parametrize("separator", "\t|")
@pytest.mark.parametrize(
    "said",
    [
        ['"Come in', "second", 'A screen of 15"', "fourth"],
        ['"Is it far?" she asked.', '"No."'],
        ["first", '"Never closed'],
    ],
)
def test_quotes_in_an_unquoted_table_are_text(saved, monkeypatch, said, separator):
    lines = ["at\tinput\toutput", *(f"2027-01-01\t{text}\ta" for text in said)]
    path = saved("t.tsv", "\n".join(lines).replace("\t", separator))
    assert [case.input for case in wb.load_cases(path)] == said
    monkeypatch.setattr(streams, "WHOLE_UP_TO_BYTES", 0)
    assert wb.load_traces(path)["input"].tolist() == said


def test_an_unquoted_table_with_short_rows_loses_none(saved):
    path = saved("t.tsv", 'input\texpected\tnote\n"Come\tA\nin\tB\n15"\tC\nnow\tD\tlate\n')
    assert [case.expected for case in wb.load_cases(path)] == [*"ABCD"]


def test_a_quoted_tsv_keeps_its_tabs_and_lines(tmp_path):
    rows = [{"input": "Code?", "expected": 'def f():\n\treturn "1"'}, {"input": '"a"\nb'}]
    for some in rows, rows[:1]:
        pd.DataFrame(some).to_csv(tmp_path / "t.tsv", sep="\t", index=False)
        assert wb.load_cases(tmp_path / "t.tsv") == wb.load_cases(some)


def test_common_voice_keeps_its_clips_in_a_folder(tmp_path, saved):
    (tmp_path / "clips").mkdir()
    (tmp_path / "clips" / "a.mp3").touch()
    (case,) = wb.speech.load_clips(saved("test.tsv", 'path\tsentence\na.mp3\t"Far?" I ask.\n'))
    assert (case.id, case.expected) == ("a", '"Far?" I ask.')


@pytest.mark.parametrize("ending", ["jsonl", "csv"])
def test_a_nested_column_is_named_by_its_path(tmp_path, ending):
    row = {"vars": {"q": "Hi", "gold": "Hello", "tone": "warm"}, "docs": [{"id": "a"}, {"id": "b"}]}
    path = wb.save_cases([row], tmp_path / f"t.{ending}")
    paths = {"vars.q": "input", "vars.gold": "expected", "docs[-1].id": "last", "docs[*].id": "ids"}
    (case,) = wb.load_cases(path, paths)
    assert (case.input, case.expected) == ("Hi", "Hello")
    moved = {"vars": {"tone": "warm"}, "last": "b", "ids": ["a", "b"]}
    assert case.fields == row | moved
    with pytest.raises(wb.InputError, match=r'no column "vars\.nope"'):
        wb.load_cases(path, {"vars.nope": "input"})


def test_a_log_may_be_nested_too():
    row = {"ts": "2027-01-01", "input": {"text": "Hi", "app": "web"}, "got": {"choices": ["Hello"]}}
    traces = wb.load_traces([row], {"input.text": "input", "got.choices.0": "output"})
    assert traces.loc[0, ["input", "output", "other_input"]].tolist() == [
        *("Hi", "Hello"),
        '{"app": "web"}',
    ]


def result(name, kind, value):
    key = "text" if kind == "textarea" else kind
    return {"from_name": name, "to_name": "reply", "type": kind, "value": {key: value}}


def annotation(who, *results, cancelled=False):
    at = "2024-01-11T20:23:22.988950Z"
    return {"completed_by": who, "result": results, "was_cancelled": cancelled, "updated_at": at}


TASKS = [
    {
        "id": 1,
        "data": {"case_id": "0", "label": "fail"},
        "annotations": [
            annotation(7, result("pick", "choices", ["Pass"]), result("why", "textarea", ["Fine"])),
            annotation({"id": 8, "email": "asha@example.org"}, result("pick", "choices", ["Fail"])),
        ],
        "predictions": [{"result": [result("pick", "choices", ["Fail"])]}],
    },
    {"id": 0, "data": {"case_id": "1"}, "annotations": [annotation(7, cancelled=True)]},
]


def peoples(run):
    labels = wb.labels(run).query("kind == 'human'")
    return labels[["rater", "label", "reason"]].to_numpy().tolist()


def test_label_studios_json(saved):
    run, path = recorded(2), saved("export.json", json.dumps(TASKS))
    added = wb.add_labels(path, run, evaluator=run.evaluators[0])
    assert peoples(run) == [["annotator 7", True, "Fine"], ["asha@example.org", False, ""]]
    assert "1 prediction, 1 skipped task" in repr(added)
    assert wb.add_labels(path, run, evaluator=run.evaluators[0]) == 0
    assert len(wb.agreement(path).labels) == 2
    assert [case.fields["case_id"] for case in wb.load_cases(path)] == ["0", "1"]


def test_label_studios_controls_are_evaluators():
    results = [result("polite", "choices", ["Fail"]), result("clear", "rating", 3)]
    results.append(result("clear_why", "textarea", ["Plain"]))
    tasks = [{"id": 5, "data": {"id": "1"}, "annotations": [annotation(7, *results)]}]
    run = recorded(2, [POLITE, CLEAR])
    assert "Ignored controls: clear." in repr(wb.add_labels(tasks, run, evaluator="polite"))
    assert wb.add_labels(tasks, run) == 1
    assert peoples(run) == [["annotator 7", False, ""], ["annotator 7", 3, "Plain"]]


def test_label_studios_task_number_is_never_a_cases_id(tmp_path):
    run = recorded(2)
    row = {"id": 1, run.evaluators[0]: "Pass", "annotator": 7, "annotation_id": 3, "lead_time": 4.2}
    with pytest.raises(wb.InputError, match="names no output"):
        wb.add_labels([row], run)
    with (tmp_path / "t.csv").open("w", newline="") as file:
        csv.writer(file).writerows([[*row, "case_id"], [*row.values(), "0"]])
    assert wb.add_labels(tmp_path / "t.csv", run) == 1
    assert peoples(run) == [["annotator 7", True, ""]]
    assert wb.labels(run).query("kind == 'human'")["item"].item() == run.outputs["item"][0]


@pytest.mark.parametrize("name", ["cases.tsv", "cases.txt"])
@pytest.mark.parametrize(
    "said",
    [
        ['"Hello, he said', "second", 'a 5" nail', "fourth"],
        ['"Hello" he said', "second"],
        ['"Hello', "second", 'third"', 'a 5" nail'],
    ],
)
def test_an_unquoted_column_loses_no_row(saved, name, said):
    cases = wb.load_cases(saved(name, "\n".join(["input", *said])))
    assert cases.to_frame()["input"].tolist() == said


def test_a_column_whose_quotes_could_be_either_is_refused(saved):
    text = 'input\n"Hello\nsecond\nthird"\nfourth\n'
    with pytest.raises(wb.InputError, match="lines 2 to 4 are within quotes"):
        wb.load_cases(saved("cases.tsv", text))
    assert len(wb.load_cases(saved("cases.csv", text))) == 2


@pytest.mark.parametrize(("last", "ending"), [('say "c"', "\n"), ("c", "\r\n")])
def test_a_quoted_column_keeps_its_lines(tmp_path, last, ending):
    frame = pd.DataFrame({"input": ["a\nb", last]})
    frame.to_csv(tmp_path / "cases.tsv", sep="\t", index=False, lineterminator=ending)
    assert wb.load_cases(tmp_path / "cases.tsv").to_frame()["input"].tolist() == ["a\nb", last]


def test_the_parts_in_an_output_cell_are_the_assistants(tmp_path):
    parts = [{"type": "tool_use", "id": "t", "name": "pay", "input": {"sum": 5}}]
    pd.DataFrame([{"input": "Hi", "output": json.dumps(parts)}]).to_csv(tmp_path / "cases.csv")
    (case,) = wb.load_cases(tmp_path / "cases.csv")
    assert [(call["name"], call["args"]) for call in case.output.tool_calls] == [
        ("pay", {"sum": 5})
    ]
