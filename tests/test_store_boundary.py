"""SQL is written only in `workbench.store`."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SQL = re.compile(
    r"\b(SELECT\s.*\bFROM|(INSERT|REPLACE)\s.*INTO|UPDATE\s.*\bSET|DELETE FROM|CREATE TABLE|PRAGMA"
    r"|(ORDER|GROUP) BY|IS (NOT )?NULL|IN \(SELECT)\b"
    r"|\bjson_(extract|each)\(|\w (=|!=|IS) \?(\s|$)",
    re.S,
)
RAW_ACCESS = re.compile(r"sqlite3\b|workbench\.store\._")


def sql_in(source):
    """Each line that has SQL in a string, or that imports the means to run some."""
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Import(names=names):
                found = any(RAW_ACCESS.match(each.name) for each in names)
            case ast.ImportFrom(module=module, names=names):
                found = any(RAW_ACCESS.match(f"{module}.{each.name}") for each in names)
            case ast.JoinedStr():
                found = SQL.search(ast.unparse(node))
            case ast.Constant(value=str(text)):
                found = SQL.search(text)
            case _:
                found = False
        if found:
            yield node.lineno


@pytest.mark.parametrize(
    "source",
    [
        "import sqlite3",
        "from sqlite3 import connect",
        "from workbench.store import _sql",
        "from workbench.store._sql import read",
        'query = f"SELECT {columns} FROM scores"',
        'where = "row = ?"',
        'where = "item IS NOT NULL"',
    ],
)
def test_sql_is_noticed(source):
    assert [*sql_in(source)]


@pytest.mark.slow
def test_no_sql_stands_outside_the_store():
    sources = [*ROOT.glob("workbench/**/*.py"), *ROOT.glob("widgets/workbench_widgets/**/*.py")]
    outside = [path for path in sources if ROOT / "workbench" / "store" not in path.parents]
    assert outside
    found = [f"{path}:{line}" for path in outside for line in sql_in(path.read_text("utf-8"))]
    assert not found
