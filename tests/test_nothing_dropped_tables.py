"""No row, cell or option of a table is dropped in silence, or made a case or a class."""

import csv
import json

import numpy as np
import pandas as pd
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from labelled_runs import recorded

import workbench as wb


def write_csv(rows, path, encoding="utf-8", **dialect):
    with path.open("w", newline="", encoding=encoding) as file:
        csv.writer(file, **dialect).writerows([rows[0], *(row.values() for row in rows)])


def write_unquoted(rows, path):
    lines = [rows[0], *(row.values() for row in rows)]
    path.write_text("".join("\t".join(line) + "\n" for line in lines), encoding="utf-8")


WRITERS = {
    "t.csv": write_csv,
    "t.tsv": lambda rows, path: write_csv(rows, path, delimiter="\t"),
    "t.txt": lambda rows, path: write_csv(rows, path, "utf-16", delimiter="\t"),
    "unquoted.tsv": write_unquoted,
    "t.xlsx": lambda rows, path: pd.DataFrame(rows).to_excel(path, index=False),
    "t.json": lambda rows, path: path.write_text(json.dumps(rows)),
    "t.yaml": lambda rows, path: path.write_text(yaml.safe_dump(rows)),
    "t.parquet": lambda rows, path: pd.DataFrame(rows).to_parquet(path),
}
PRINTERS = [
    json.dumps,
    str,
    lambda items: str(tuple(items)),
    lambda items: str(np.array(items)),
    lambda items: repr(np.array(items, object)),
    lambda items: f"c({json.dumps(items, ensure_ascii=False)[1:-1]})",
    lambda items: "{" + ",".join(json.dumps(item, ensure_ascii=False) for item in items) + "}",
]
WORDS = st.text("ab क\"',;|[]{}:#\\.", max_size=5).map(lambda text: f"{text}x")


@pytest.mark.parametrize("name", WRITERS)
@settings(max_examples=10, derandomize=True, deadline=None)
@given(st.lists(WORDS, min_size=1, max_size=5))
def test_every_reader_keeps_every_row_and_cell(tmp_path_factory, name, said):
    path = tmp_path_factory.getbasetemp() / name
    rows = [
        {"id": f"r{n}", "at": "2027-01-01", "input": text, "output": text[::-1], "odd": f"v{n}"}
        for n, text in enumerate(said)
    ]
    WRITERS[name](rows, path)
    given = [[row["input"], row["output"], row["odd"]] for row in rows]
    for load in wb.load_cases, wb.speech.load_clips:
        assert [[c.input, c.output.text, c.fields["odd"]] for c in load(path)] == given
    assert wb.load_traces(path)[["input", "output", "odd"]].to_numpy().tolist() == given

    labels = [{"item": row["id"], "reason": row["input"], "label": "pass"} for row in rows]
    WRITERS[name]([label | {"rater": "asha", "kind": "human"} for label in labels], path)
    assert wb.agreement(path).labels["reason"].tolist() == said


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(WORDS, min_size=2, max_size=4), st.sampled_from(PRINTERS), st.booleans())
def test_a_printed_list_is_whole_or_refused(tmp_path_factory, items, printer, is_cut):
    path, cell = tmp_path_factory.getbasetemp() / "list.csv", printer(items)
    write_csv([{"input": "q", "ids": f"{cell[: cell.rindex('x')]}..." if is_cut else cell}], path)
    if is_cut:
        with pytest.raises(wb.InputError, match='row 2: "ids"'):
            wb.load_cases(path)
    else:
        assert wb.load_cases(path)[0].fields["ids"] == items


@pytest.mark.parametrize(
    ("above", "below", "message"),
    [
        ("(what is said),(the answer),mg\n", "", "row 2 is a row of units"),
        ("question,answer,years\n", "", "row 2 is a row of units"),
        (",,kg\n", "", "row 2 is a row of units"),
        ("", "Note: checked by Asha,,\n", "row 4 is a note"),
        ("", "* from the March calls\n", "row 4 is a note"),
        ("", ",,\nAsha went through these,,\n", "row 5 is a note"),
        ("", "Average,,7.5\nMedian,,7.5\n", "row 4 is a row of totals or averages"),
        ("", "Subtotal,,15\nq3,a,1\nq4,a,2\n", "row 4 is a row of totals"),
        ("", "சராசரி,,7.5\n", "row 4 is a row of totals or averages"),
    ],
)
def test_units_notes_and_averages_are_no_cases(tmp_path, above, below, message):
    path = tmp_path / "t.csv"
    path.write_text(f"input,expected,dose\n{above}q1,a,5\nq2,a,10\n{below}", encoding="utf-8")
    with pytest.raises(wb.InputError, match=message):
        wb.load_cases(path)


def test_a_row_that_only_looks_like_a_note_can_be_a_case(tmp_path):
    rows = [{"input": "q1", "n": 5}, {"input": "q2", "n": 9}, {"input": "Note: I am late"}]
    with pytest.raises(wb.InputError, match='name the column "input:text"'):
        wb.load_cases(pd.DataFrame(rows))
    assert len(wb.load_cases(pd.DataFrame(rows), {"input": "input:text"})) == 3
    cases = wb.load_cases([{"id": name, "n": 1} for name in ("a", "b", "Total")])
    assert wb.load_cases(wb.save_cases(cases, tmp_path / "t.csv")) == cases


def test_a_lone_last_cell_is_kept_and_pointed_out(tmp_path):
    (tmp_path / "t.csv").write_text("input,expected,dose\nq1,a,5\nq2,a,10\nAsk Asha,,\n")
    with pytest.warns(UserWarning, match="row 4 fills one cell"):
        assert len(wb.load_cases(tmp_path / "t.csv")) == 3


def test_a_point_among_decimal_commas_parts_thousands(tmp_path):
    def latencies(*cells):
        lines = "".join(f"2027-01-01;q{n};a;{cell}\n" for n, cell in enumerate(cells))
        (tmp_path / "t.csv").write_text(f"at;input;output;latency_ms\n{lines}")
        return wb.load_traces(tmp_path / "t.csv")["latency_s"].tolist()

    assert latencies("12.000", "250,0", "500") == [12, 0.25, 0.5]
    with pytest.raises(wb.InputError, match=r"may mean 12\.0 or 12000"):
        latencies("12.000", "500")


def agreeing(mark, classes):
    return [
        {"item": i, "rater": r, "kind": "human", "label": classes[i % 2] if (i + r) % 3 else mark}
        for i in range(15)
        for r in range(3)
    ]


@pytest.mark.parametrize("classes", [("pass", "fail"), ("2", "5"), ("rude", "kind")])
@pytest.mark.parametrize("mark", ["NA", "#N/A", "NULL", "<NA>", "nan", "\\N", "None", "-"])
def test_a_mark_for_a_missing_label_is_no_class(tmp_path, mark, classes):
    write_csv(rows := agreeing(mark, classes), tmp_path / "t.csv")
    for source in tmp_path / "t.csv", pd.DataFrame(rows):
        if "rude" in classes and mark in ("None", "-"):
            with pytest.raises(wb.InputError, match="may be a class"):
                wb.agreement(source)
            assert wb.agreement(source, "nominal").humans["alpha"].item() < 0.5
        else:
            found = wb.agreement(source)
            assert found.humans["alpha"].item() == 1
            assert found.notes == [f'Read as no label: "{mark}" (15).']


def test_marks_in_a_sheet_are_counted_and_not_added():
    sheet = [{"case_id": str(n), "label": said} for n, said in enumerate(["pass", "NA", "-"])]
    added = wb.add_labels(sheet, recorded(3), rater="asha")
    assert added == 1
    assert 'Read as no label: "NA" (1), "-" (1)' in repr(added)


def test_a_labels_time_is_read_as_a_logs_is():
    rows = agreeing("", ("pass", "fail"))
    earlier = [row | {"label": "fail", "at": "13/01/2026 9:00 pm"} for row in rows[:9]]
    later = [row | {"at": "02/02/2026 8:00 am"} for row in rows]
    assert wb.agreement(later + earlier).humans["alpha"].item() == 1


@pytest.mark.parametrize("ending", ["csv", "xlsx", "jsonl"])
def test_a_structured_input_reaches_the_agent_as_it_is(tmp_path, ending):
    given = {"question": "Hi", "pin": [1, 2]}
    cases = wb.load_cases(wb.save_cases([{"input": given}], tmp_path / f"t.{ending}"))
    seen = []
    wb.evaluate(cases, lambda input: seen.append(input) or "a")
    wb.evaluate(cases, lambda question, pin: seen.append((question, pin)) or "a")
    assert seen == [given, ("Hi", [1, 2])]
    assert cases[0].id == wb.load_cases([{"input": json.dumps(given)}])[0].id


@pytest.mark.parametrize("ending", ["csv", "jsonl"])
def test_messages_in_input_and_output_are_read_as_messages(tmp_path, ending):
    asked = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Refund me"}]
    call = {"type": "tool_use", "id": "c", "name": "refund", "input": {}}
    rows = [
        {"at": "2027-01-01", "input": asked, "output": {"role": "assistant", "content": [call]}},
        {"at": "2027-01-02", "input": '{"a": 1}', "output": "Half a", "finish_reason": "length"},
    ]
    frame, path = pd.DataFrame(rows), tmp_path / f"t.{ending}"
    frame.to_csv(path) if ending == "csv" else frame.to_json(path, orient="records", lines=True)
    first, second = cases = wb.load_cases(path)
    assert (first.messages, first.output.tool_calls[0]["name"]) == (asked, "refund")
    assert (second.input_value, second.output.finish_reason) == ('{"a": 1}', "cut_off")
    assert wb.load_cases(wb.save_cases(cases, tmp_path / "again.csv")) == cases
    traces = wb.load_traces(path)
    assert (traces["input"][0], traces["error"].notna().tolist()) == ("Refund me", [False, True])


def test_a_column_of_messages_is_never_an_idle_field():
    turns = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    assert wb.load_cases([{"messages": turns[:1]}])[0].messages == turns[:1]
    assert wb.load_cases([{"messages": 4}])[0].fields == {"messages": 4}
    with pytest.raises(wb.InputError, match="load_conversations"):
        wb.load_cases([{"messages": turns}])


def test_a_long_text_goes_on_in_further_columns(tmp_path):
    cases = wb.load_cases([{"input": "loop " * 15_000, "output": "😀" * 20_000}, {"input": "Hi"}])
    path = wb.save_cases(cases, tmp_path / "t.xlsx")
    assert wb.load_cases(path) == cases
    assert [*pd.read_excel(path, engine="openpyxl")][1:4] == [
        "input",
        "input (part 2)",
        "input (part 3)",
    ]


def test_an_option_that_cannot_apply_is_refused(tmp_path):
    rows = [{"input": "Hi", "case_id": "0", "label": "pass", "evaluator": "other"}]
    path, run = wb.save_cases(rows, tmp_path / "t.csv"), recorded(1)
    (tmp_path / "a.wav").touch()
    for load, message in [
        (lambda: wb.load_cases(path, sheet="March"), "has no sheets"),
        (lambda: wb.load_cases(wb.load_cases(rows), sheet="March"), "has no sheets"),
        (lambda: wb.load_traces(path, sheet="March"), "has no sheets"),
        (lambda: wb.speech.load_clips(tmp_path / "a.wav", {"a": "b"}), "are for a table"),
        (lambda: wb.add_labels(rows, run, rater="a", raters=["label"]), "not both"),
        (lambda: wb.add_labels(rows, run, rater="a", evaluator="polite"), 'answer "other"'),
    ]:
        with pytest.raises(wb.InputError, match=message):
            load()
