"""The layouts in which people keep labels, each read as one entry a label."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from workbench.errors import InputError, choices
from workbench.files.cells import as_text
from workbench.files.grids import column_key
from workbench.files.tables import Row, Table
from workbench.runs.labels import COLUMNS
from workbench.runs.tables import OUTPUT_COLUMNS, SCORE_COLUMNS

CASE_COLUMNS = ("case_id", "id", "name", "title", "item_name", "conversation_name")
OUTPUT_TEXT = ("output", "agent_response")
KNOWN = {
    *(*COLUMNS, *CASE_COLUMNS, *OUTPUT_TEXT, *OUTPUT_COLUMNS, *SCORE_COLUMNS),
    *("saw", "history", "conversation_history", "expected", "criteria"),
}
_NOTES = ("note", "notes", "remark", "remarks", "comment", "comments", "description")


class Entry(NamedTuple):
    row: Row
    evaluator: str
    rater: str
    answer: Any
    reason: str


def entries(
    table: Table,
    evaluators: Collection[str],
    fields: Collection[str],
    evaluator: str | None,
    rater: str | None,
    raters: Sequence[str] | None,
) -> Iterator[Entry]:
    """People's labels in a table. `evaluators` are those that exist, and `fields` the run's."""
    for columns in _label_columns(table, evaluators, fields, raters):
        for row in table.rows:
            if _is_judges(row):
                continue
            answer = row.get(columns.answer) if cell(row, columns.answer) else None
            if answer is None and not (columns.answer == "label" and is_exported(row)):
                continue
            asked = columns.evaluator or cell(row, "evaluator") or evaluator
            if not asked:
                raise InputError(
                    f'{row.where} does not say what it answers. Add a column "evaluator", or '
                    f'pass evaluator="...". {choices("", evaluators)}'
                )
            if not (who := columns.rater or cell(row, "rater") or (rater or "").strip()):
                raise InputError(
                    f'{row.where} does not say who gave the label. Add a column "rater", or pass '
                    'rater="...".'
                )
            yield Entry(row, asked, who, answer, as_text(row.get(columns.reason)))


def cell(row: Row, column: str) -> str:
    return as_text(row.get(column)).strip()


def is_exported(row: Row) -> bool:
    """Whether we wrote this row, so that it says how its label came about."""
    return all(name in row for name in ("item", "rubric", "at", "picked", "blind"))


class _Columns(NamedTuple):
    """A column of labels, the column of their reasons, and what its name says about them."""

    answer: str
    reason: str
    evaluator: str | None = None
    rater: str | None = None


def _label_columns(
    table: Table, evaluators: Collection[str], fields: Collection[str], raters: Sequence[str] | None
) -> list[_Columns]:
    spelt = {_key(column): column for column in table.columns}

    def reason_beside(name: str) -> str:
        names = (_key(f"{name} {word}") for word in ("reason", "reasoning"))
        return next((spelt[key] for key in names if key in spelt), "")

    if raters is not None:
        for name in raters:
            if _key(name) not in spelt:
                raise InputError(
                    f'{table.name} has no column "{name}". {choices(name, table.columns)}'
                )
        return [_Columns(spelt[_key(name)], reason_beside(name), rater=name) for name in raters]

    split = [(column, *column.rpartition("/")[::2]) for column in table.columns]
    if valued := {c: name.strip() for c, name, end in split if name and _key(end) == "value"}:
        if "status" in table.columns:
            raise InputError(
                f'{table.name} has a column "status", as Calibrate\'s results do, so its values '
                "are judges' verdicts. If people gave them, remove that column."
            )
        return [_Columns(column, reason_beside(name), name) for column, name in valued.items()]
    if "label" in table.columns:
        return [_Columns("label", spelt.get("reason") or spelt.get("reasoning", ""))]

    # What is left once everything that a run's own export holds is taken away.
    asked = {_key(name) for name in evaluators}
    taken = {*KNOWN, *_NOTES, *map(_key, fields), *(_key(f"case {name}") for name in fields)}
    taken |= {f"{name}_{end}" for name in asked for end in ("verdict", "value")}
    taken |= {_key(reason_beside(column)) for column in table.columns}
    taken |= {f"{name}_reason" for name in asked}
    free = [column for column in table.columns if _key(column) not in taken]
    if named := [column for column in table.columns if _key(column) in asked]:
        return [_Columns(column, reason_beside(column), column) for column in named]
    if not free or "rater" in table.columns:
        raise InputError(
            f'{table.name} holds no labels. Expected a column "label", one column for each rater, '
            f'or columns such as "polite/value". It has: {", ".join(table.columns[:30])}.'
        )
    return [_Columns(column, reason_beside(column), rater=column) for column in free]


def _key(name: str) -> str:
    return column_key(name.replace(":", " ").replace("/", " ").replace("_", " "))


def _is_judges(row: Row) -> bool:
    kind = cell(row, "kind").lower()
    if kind not in ("", "human", "llm"):
        raise InputError(f'{row.where}: "kind" is "{kind[:40]}". Expected human or llm.')
    return kind == "llm"
