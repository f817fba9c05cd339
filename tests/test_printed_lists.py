"""A cell that looks like a list is read as that list or refused, however it was printed."""

import csv

import numpy as np
import pandas as pd
import pytest

import workbench as wb


@pytest.fixture
def column(tmp_path):
    def load(*cells, name="ids"):
        with (tmp_path / "t.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([["input", name], *enumerate(cells)])
        cases = wb.load_cases(tmp_path / "t.csv")
        return [c.expected if name.startswith("expected") else c.fields.get("ids") for c in cases]

    return load


@pytest.mark.parametrize("name", ["ids", "expected"])
@pytest.mark.parametrize(
    "cell",
    [
        '["d1", "d 2"]',
        "['d1', 'd 2']",
        "[u'd1', u'd 2']",
        str(np.array([b"d1", b"d 2"])),
        "[‘d1’, ‘d 2’]",
        "('d1', 'd 2')",
        "{'d1', 'd 2'}",
        str(np.array(["d1", "d 2"])),
        repr(np.array(["d1", "d 2"])),
        str(list(np.array(["d1", "d 2"]))),
        repr(pd.Index(["d1", "d 2"])),
        str(dict.fromkeys(["d1", "d 2"]).keys()),
        "[d1, d 2]",
        'c("d1", "d 2")',
        'list("d1", "d 2")',
        '[1] "d1"\n[2] "d 2"',
        '{d1,"d 2"}',
        '{"d1","d 2"}',
        "ARRAY['d1','d 2']",
    ],
)
def test_a_list_of_text(column, cell, name):
    assert column(cell, name=name) == [["d1", "d 2"]]


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        (str(np.array([7, 112])), [7, 112]),
        (str(np.array([1, 2.5, np.nan])), [1, 2.5, None]),
        (str(np.arange(4).reshape(2, 2)), [[0, 1], [2, 3]]),
        (str(np.arange(60)), list(range(60))),
        (str(np.array([{"a": np.array(["x", "y"], object)}, {}])), [{"a": ["x", "y"]}, {}]),
        (str(np.array(["it's", 'a "b"\n'])), ["it's", 'a "b"\n']),
        ("c(7L, 112L, NA)", [7, 112, None]),
        ("character(0)", []),
        ("{7,112,NULL}", [7, 112, None]),
        ("{007,008}", ["007", "008"]),
        ("{{1,2},{3,4}}", [[1, 2], [3, 4]]),
        ('{"a,b","c\\"d"}', ["a,b", 'c"d']),
        ("(7, 112)", [7, 112]),
        ("[1,000, 2,500]", ["1,000", "2,500"]),
        ("['wait ...', 'go']", ["wait ...", "go"]),
    ],
)
def test_other_lists(column, cell, value):
    assert column(cell) == [value]


@pytest.mark.parametrize(
    "cell",
    [
        str(np.arange(2000)),
        repr(np.arange(2000)),
        str(np.array(["d"] * 2000)),
        "['d1', 'd2', ...]",
        '["d1", "d2", … "d9"]',
        "['d1', 'd2', 'd...",
        "[d1, d2, d3, d...",
        "[d1, d2, ...]",
        "[d1, d2, d...]",
        "{d1,d2,...}",
        'c("d1", "d2", ...',
        "['d1', 'd2' 'd3']",
        "['d1', 'd2'",
        "['it's', 'd2']",
        str(pd.Series(["d1", "d2"])),
        "[" * 200 + "'a'" + "]" * 200,
    ],
    ids=lambda cell: cell[:25],
)
def test_a_list_that_is_cut_or_damaged_is_refused(column, cell):
    with pytest.raises(wb.InputError, match='row 2: "ids" '):
        column(cell)
    assert column(cell, name="ids:text") == [cell]


@pytest.mark.parametrize(
    "cell",
    [
        *("[noise]", "{name}", "[...]", "[laughs] well, yes...", "(see above, twice)", "c(x)"),
        *("[0, 1)", "[1] Smith, 2020", '["Hi"] she said', "list", "[12:30]", "{{name}}", "("),
    ],
)
def test_text_with_brackets_is_text(column, cell):
    assert column(cell) == column(cell, name="expected") == [cell]


def test_the_column_decides_what_could_be_prose(column):
    assert column("{d1,d2}", "{d3}", "{}", "NULL") == [["d1", "d2"], ["d3"], [], None]
    assert column("[sighs, laughs]", "calm") == ["[sighs, laughs]", "calm"]
    assert column("(1, 2)", "{x, y}", name="expected") == ["(1, 2)", "{x, y}"]


def test_turns_and_calls_that_went_through_numpy(tmp_path):
    turns = [{"role": "assistant", "content": "Age?"}, {"role": "user", "content": "31"}]
    calls = [{"name": "save", "args": {"ages": [31, 32]}}]
    frame = pd.DataFrame([{"history": turns, "expected_tool_calls": calls}])
    frame.to_parquet(tmp_path / "t.parquet")
    pd.read_parquet(tmp_path / "t.parquet").to_csv(tmp_path / "t.csv")
    assert wb.load_cases(tmp_path / "t.csv") == wb.load_cases(frame)
