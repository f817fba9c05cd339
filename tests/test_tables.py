import datetime as dt
import json
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from labelled_runs import recorded

import workbench as wb
from workbench.tables import reader as tables
from workbench.tables.reader import read_table
from workbench.tables.writer import write_table, write_tables

ROWS = [{"item": "007", "label": "NA"}, {"item": "008", "label": "हाँ, ठीक"}]


def saved(tmp_path, text, name="table.csv"):
    path = tmp_path / name
    path.write_bytes(text.encode())
    return path


def workbook(tmp_path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(tmp_path / "table.xlsx")
    return tmp_path / "table.xlsx"


@pytest.mark.parametrize("known", [(), ("item", "label")])
@pytest.mark.parametrize(
    "text",
    [
        'item,label\n007,NA\n008,"हाँ, ठीक"\n',
        '\ufeffitem,label\r\n007,NA\r\n008,"हाँ, ठीक"',
        'item,label\r007,NA\r008,"हाँ, ठीक"\r',
        "item;label\n007;NA\n008;हाँ, ठीक\n",
        "item\tlabel\n007\tNA\n008\tहाँ, ठीक\n",
        "item|label\n007|NA\n008|हाँ, ठीक\n",
        "sep=;\nitem;label\n007;NA\n008;हाँ, ठीक\n",
        'item, label\n007, NA\n008, "हाँ, ठीक"\n',
        'Labels from March\n\nitem,label\n007,NA\n,\n\n008,"हाँ, ठीक"\n,\n',
        'item,label,,\n007,NA,,\n008,"हाँ, ठीक",,\n',
        ',item,label\n0,007,NA\n1,008,"हाँ, ठीक"\n',
        'item,label\n007,NA\nitem,label\n008,"हाँ, ठीक"\n',
        '\ufeff"item","label"\n007,NA\n\ufeff"Item","Label"\n008,"हाँ, ठीक"\n',
        "| item | label |\n|:---|---|\n| 007 | NA |\n| 008 | हाँ, ठीक |\n",
    ],
)
def test_a_csv_reads_the_same_however_it_was_saved(tmp_path, text, known):
    assert read_table(saved(tmp_path, text), known=known).rows == ROWS


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(ROWS),
        json.dumps({"version": 2, "labels": ROWS}),
        "\n\n".join(map(json.dumps, ROWS)),
        "\n\ufeff".join(map(json.dumps, ROWS)),
        "\n".join(json.dumps(row, indent=2) for row in ROWS),
    ],
)
def test_json_may_be_a_list_a_wrapped_list_or_lines(tmp_path, text):
    assert read_table(saved(tmp_path, text, "table.json")).rows == ROWS


def test_a_single_column_needs_no_quotes_around_commas(tmp_path):
    path = saved(tmp_path, "My tests\ninput\nHello, are you open?\nYes; thanks, bye\n")
    rows = read_table(path, known=["input"]).rows
    assert rows == [{"input": "Hello, are you open?"}, {"input": "Yes; thanks, bye"}]


@pytest.mark.parametrize("title", ["", "Input: 2 rows\n", "ID,7\nBy,Asha\n\n"])
def test_neither_a_title_nor_a_row_is_taken_for_the_header(tmp_path, title):
    path = saved(tmp_path, title + "input,from,to\nHi,id,output\n")
    rows = read_table(path, known=["id", "input", "output"]).rows
    assert rows == [{"input": "Hi", "from": "id", "to": "output"}]


def test_rows_know_where_they_came_from(tmp_path):
    def places(source):
        return [row.where for row in read_table(source).rows]

    text = 'Title\na,b\n"two\nlines",1\n\nx,2\n'
    assert places(saved(tmp_path, text)) == ["table.csv row 3", "table.csv row 5"]
    assert places(saved(tmp_path, '{"a": 1}\n\n{"a": 2}', "t.jsonl"))[1] == "t.jsonl line 3"
    assert places(workbook(tmp_path, Day=[[], ["a"], [1]])) == ['table.xlsx sheet "Day" row 3']
    assert places(pd.DataFrame({"a": [1]})) == ["the DataFrame row 0"]


def test_known_columns_match_in_any_case_and_others_keep_their_names(tmp_path):
    path = saved(tmp_path, "Item, Human Label ,Notes,Who\n1,yes,ok,Asha\n")
    table = read_table(path, {"who": "rater"}, known=["item", "human_label"])
    assert table.columns == ["item", "human_label", "Notes", "rater"]


def test_spreadsheet_cells_are_read_as_text(tmp_path):
    cells = [9876543210, 1.5, True, dt.date(2026, 3, 14), "007"]
    (row,) = read_table(workbook(tmp_path, Sheet=[list("abcde"), cells])).rows
    assert list(row.values()) == ["9876543210", "1.5", "true", "2026-03-14", "007"]


def test_a_cell_merged_downwards_belongs_to_each_row(tmp_path):
    path = workbook(tmp_path, Sheet=[["topic", "input"], ["age", "31"], [None, "32"]])
    book = openpyxl.load_workbook(path)
    book.active.merge_cells("A2:A3")
    book.save(path)
    assert [row["topic"] for row in read_table(path).rows] == ["age", "age"]


def test_the_sheet_with_the_table_is_found_or_asked_for(tmp_path):
    path = workbook(tmp_path, Notes=[["Read me first"]], March=[["input"], ["a"]])
    assert read_table(path, known=["input"]).rows == [{"input": "a"}]

    path = workbook(tmp_path, March=[["input"], ["a"]], April=[["input"], ["b"]])
    with pytest.raises(wb.InputError, match="several sheets with a table: March, April"):
        read_table(path, known=["input"])
    assert read_table(path, sheet="April").rows == [{"input": "b"}]


def test_a_frame_gives_plain_values():
    frame = pd.DataFrame(
        {
            "id": ["a", "b"],
            "age": [31, np.nan],
            "at": pd.to_datetime(["2026-03-14", None]),
            "tags": [np.array([1, 2]), pd.NA],
        }
    ).set_index("id")
    rows = read_table(frame).rows
    assert json.dumps(rows) == json.dumps(
        [{"id": "a", "age": 31, "at": "2026-03-14", "tags": [1, 2]}, {"id": "b"}]
    )


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.csv", "a,b\n1,2\n3,4,5\n6,7\n8,9\n", 'row 3: "5" is in column 3, which has no name'),
        ("t.csv", 'a,b\n1,2\n3,"open\n4,5\n', "row 3: a quoted cell does not end"),
        ("t.csv", "a,b\n1,2\nb,a\n3,4\n", "row 3 names the columns again, in another order"),
        ("t.csv", "a,b,a\n1,2,3\n", 'two columns are named "a"'),
        ("t.jsonl", '{"a": 1}\n{"a": }\n', "line 2 is not JSON"),
        ("t.json", '["hello"]', "item 1 is 'hello', but each row must name its cells"),
        ("t.json", '{"a": {"0": 1}, "b": {"0": 2}}', 'orient="records"'),
        ("t.json", "[" * 100_000, "nested more than 100 levels"),
        ("t.json", '[{"a": ' + "[" * 200 + "]" * 200 + "}]", "item 1 is nested more than 100"),
        ("t.xlsx", "a,b\n1,2\n", "can't be read as a spreadsheet"),
        ("t.pdf", "a,b\n1,2\n", "ends in .csv"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_is_refused_with_the_place_and_the_cause(tmp_path, name, text, message):
    with pytest.raises(wb.InputError, match=message):
        read_table(saved(tmp_path, text, name))


def test_a_code_page_is_refused_rather_than_guessed(tmp_path):
    (tmp_path / "t.csv").write_bytes("input\ncafé\n".encode("cp1252"))
    with pytest.raises(wb.InputError, match="CSV UTF-8"):
        read_table(tmp_path / "t.csv")


def test_a_misspelt_file_name_gets_a_suggestion(tmp_path):
    saved(tmp_path, "a\n1\n", "cases.csv")
    with pytest.raises(wb.InputError, match=r'Did you mean "cases\.csv"'):
        read_table(tmp_path / "case.csv")


def test_the_limits_are_enforced(tmp_path, monkeypatch):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(tables.MAX_BYTES + 1)
    with pytest.raises(wb.InputError, match="500 MB"):
        read_table(tmp_path / "huge.csv")

    book = openpyxl.Workbook()
    book.active["A1"], book.active["ZZ1000000"] = "input", "stray"
    book.save(tmp_path / "sparse.xlsx")
    with pytest.raises(wb.InputError, match="reaches to cell ZZ1000000"):
        read_table(tmp_path / "sparse.xlsx")

    monkeypatch.setattr(tables, "MAX_ROWS", 1)
    for source in (ROWS, write_table(ROWS, tmp_path / "t.csv")):
        with pytest.raises(wb.InputError, match="over the limit of 1 rows"):
            read_table(source)


def test_a_csv_opens_safely_in_excel(tmp_path):
    rows = [{"=sum": "=1+1", "n": -3, "list": ["नाम"], "na": np.nan}]
    text = write_table(rows, tmp_path / "t.csv").read_bytes().decode()
    assert text == '\ufeff"\'=sum","n","list","na"\r\n"\'=1+1","-3","[""नाम""]",""\r\n'


def test_a_spreadsheet_holds_text_as_text_and_numbers_as_numbers(tmp_path):
    frame = pd.DataFrame({"a": ["=1+1"], "b": ["007"], "c": [0.5], "d": [True], "e": [pd.NA]})
    path = write_tables({"scores": frame, "by/topic": frame}, tmp_path / "t.xlsx")
    book = openpyxl.load_workbook(path)
    assert book.sheetnames == ["scores", "by_topic"]
    assert [cell.value for cell in book["scores"][2]] == ["=1+1", "007", 0.5, True, None]
    assert b"<f>" not in zipfile.ZipFile(path).read("xl/worksheets/sheet1.xml")


def test_json_has_null_for_what_is_missing_or_infinite(tmp_path):
    frame = pd.DataFrame({"a": [0.5, np.nan, np.inf]})
    text = write_table(frame, tmp_path / "t.json").read_text()
    assert json.loads(text) == [{"a": 0.5}, {"a": None}, {"a": None}]


@pytest.mark.parametrize("ending", ["csv", "tsv", "xlsx", "json", "jsonl"])
@given(st.lists(st.text("a1 ,;|\t\r\n\"'=-@_x0क<>&", min_size=1).filter(str.strip), min_size=1))
def test_any_text_comes_back_unchanged(tmp_path_factory, ending, texts):
    rows = [{"text": text} for text in texts]
    path = write_table(rows, tmp_path_factory.getbasetemp() / f"any.{ending}")
    assert read_table(path).rows == rows


def test_a_failed_write_leaves_the_existing_file(tmp_path):
    path = write_table(ROWS, tmp_path / "out" / "t.xlsx")
    with pytest.raises(wb.InputError, match="larger than a sheet can be"):
        write_table([dict.fromkeys(map(str, range(20_000)), 1)], path)
    assert read_table(path).rows == ROWS
    assert list(path.parent.iterdir()) == [path]


def test_an_error_among_numbers_is_blank_as_in_a_spreadsheet(tmp_path):
    path = saved(tmp_path, "input,age,note\na,31,#N/A\nb,#N/A,NaN\nc,NaN,late\n", "cases.csv")
    assert [case.fields for case in wb.load_cases(path)] == [
        {"age": 31, "note": "#N/A"},
        {"note": "NaN"},
        {"note": "late"},
    ]


def test_a_table_of_clips_from_windows_and_one_with_a_stray_row(tmp_path):
    (tmp_path / "day 1").mkdir()
    (tmp_path / "day 1" / "a.wav").touch()
    table = "file,text,minutes\nday 1\\a.wav,Hello,2\n"
    assert [case.id for case in wb.speech.load_clips(saved(tmp_path, table, "a.csv"))] == ["a"]
    with pytest.raises(wb.InputError, match="row 3 has no clip and no text"):
        wb.speech.load_clips(saved(tmp_path, table + ",,2\n", "b.csv"))


def test_an_infinite_measure_in_a_log_is_missing(tmp_path):
    log = saved(tmp_path, "at,input,output,cost\n2027-01-01,a,b,inf\n2027-01-02,c,d,2\n", "log.csv")
    assert wb.load_traces(log)["cost"].mean() == 2


def test_weights_count_however_their_column_is_written(tmp_path):
    (case,) = wb.load_cases(saved(tmp_path, "Input,Sample Weight\nHi,2.5\n", "cases.csv"))
    assert case.fields == {"sample_weight": 2.5}


def test_a_rater_is_one_person_however_an_accent_is_encoded(tmp_path):
    run = recorded(2)
    table = "id,rater,label\n0,Jos\u00e9,pass\n1,Jose\u0301,fail\n"
    wb.add_labels(saved(tmp_path, table, "labels.csv"), run=run)
    assert list(wb.labels(run)["rater"]) == ["José"] * 2


@pytest.mark.parametrize(("above", "below"), [("", ""), ("Here it is:\n", "\nAnything else?")])
def test_a_table_may_be_copied_with_its_code_fence(tmp_path, above, below):
    path = saved(tmp_path, f"{above}```csv\ninput\nHello\nBye\n```{below}\n")
    assert [case.input for case in wb.load_cases(path)] == ["Hello", "Bye"]


@pytest.mark.parametrize(
    ("separator", "cells", "values"),
    [
        (",", ["900", "−3", "2\xa0500"], [900, -3, 2500]),
        (",", ["12,305", "7"], ["12,305", "7"]),
        (";", ["1,2", "7"], ["1,2", "7"]),
        (";", ["1.5", "2"], [1.5, 2]),
        (",", ["1,5", "2"], ["1,5", "2"]),
        (",", ["101,102", "103"], ["101,102", "103"]),
        (",", ["1_000", "2"], ["1_000", "2"]),
    ],
)
def test_numbers_are_read_as_the_spreadsheet_showed_them(tmp_path, separator, cells, values):
    text = f"input{separator}fee\n" + "".join(f'Hi{separator}"{cell}"\n' for cell in cells)
    assert [case.fields["fee"] for case in wb.load_cases(saved(tmp_path, text))] == values


@pytest.mark.parametrize("column", ["input", "expected", "output", "phone"])
@pytest.mark.parametrize("cell", ["9.19877E+11", "#NAME?", "???? ??? 31 ??"])
def test_a_cell_that_a_spreadsheet_spoilt_is_refused(tmp_path, column, cell):
    with pytest.raises(wb.InputError, match=f'row 3: "{column}" is .* a spreadsheet saves'):
        wb.load_cases(saved(tmp_path, f"id,{column}\na,Hi\nb,{cell}\n"))
    meant = wb.load_cases([{"input": "Hi", column: cell}])
    assert wb.load_cases(wb.save_cases(meant, tmp_path / "meant.csv")) == meant


@pytest.mark.parametrize("column", ["input", "expected", "output"])
def test_a_failed_formula_is_not_graded_as_words(tmp_path, column):
    with pytest.raises(wb.InputError, match=f'row 3: "{column}" is "#N/A".* formula that failed'):
        wb.load_cases(saved(tmp_path, f"id,{column}\na,Hi\nb,#N/A\n"))
    meant = wb.load_cases([{"input": "Hi", column: "#DIV/0!"}])
    assert wb.load_cases(wb.save_cases(meant, tmp_path / "meant.csv")) == meant


def test_a_formula_with_no_saved_value_is_not_a_blank(tmp_path):
    book = openpyxl.Workbook()
    for row in ["input", "expected", "note"], ["2 + 2?", "4", None], ["3 + 3?", "6", "Easy"]:
        book.active.append(row)
    book.create_sheet("Sums")["A1"] = "=1+1"
    book.save(tmp_path / "t.xlsx")
    assert len(wb.load_cases(tmp_path / "t.xlsx")) == 2
    book.active["B3"] = "=3+3"
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(wb.InputError, match="cell B3 is a formula with no saved value"):
        wb.load_cases(tmp_path / "t.xlsx")


def test_a_row_of_totals_is_not_a_case(tmp_path):
    with pytest.raises(wb.InputError, match="row 4 is a row of totals"):
        wb.load_cases(saved(tmp_path, "input,calls\nHi,2\nBye,3\nTotal,5\n"))
    assert len(wb.load_cases(saved(tmp_path, "input,topic\nHi,a\nBye,b\nTotal,bill\n"))) == 3


def test_a_key_in_two_letter_cases_is_not_two_fields():
    with pytest.raises(wb.InputError, match='both "district" and "District"'):
        wb.load_cases([{"input": "a", "district": "Gaya"}, {"input": "b", "District": "Arwal"}])
