"""The layouts in which people keep labels, each read as one entry a label."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from workbench.analysis.reader import OUTPUT_COLUMNS, SCORE_COLUMNS
from workbench.errors import InputError, choices
from workbench.records import dump_json
from workbench.tables import schema
from workbench.tables.grids import column_key
from workbench.tables.reader import Row, Table
from workbench.text.json_values import as_text

CASE_COLUMNS = schema.names_of("case_id", "labels")
OUTPUT_TEXT = schema.names_of("output", "labels")
CARD_COLUMNS = ("conversation", "reply", "reference", "question", "answers")
KNOWN_COLUMNS = {*schema.known_names("labels"), *OUTPUT_COLUMNS, *SCORE_COLUMNS, *CARD_COLUMNS}
"""With the columns of our own frames and sheets, since labels are often added to one."""
_NOTE_COLUMNS = ("note", "notes", "remark", "remarks", "comment", "comments")


class Entry(NamedTuple):
    """One label as a table has it, not yet checked."""

    row: Row
    evaluator: str
    rater: str
    answer: Any
    reason: str


class LabelColumn(NamedTuple):
    """A column of labels, the column of their reasons, and what its name says about them."""

    answer: str
    reason: str
    evaluator: str | None = None
    rater: str | None = None


class KnownNames(NamedTuple):
    """The existing evaluators, raters and fields, which a column may be named after."""

    evaluators: Collection[str]
    raters: Collection[str]
    fields: Collection[str]


def entries(
    table: Table,
    layout: list[LabelColumn],
    evaluators: Collection[str],
    evaluator: str | None,
    rater: str | None,
) -> Iterator[Entry]:
    """Yield people's labels in a table. `evaluators` are those that exist, for messages."""
    rater = (rater or "").strip()
    named = {cell(row, "rater").casefold() for row in table.rows if not _is_judge_row(row)}
    overrides_rater = bool(rater) and len(named) == 1
    if rater and len(named) > 1 and not named & {"", rater.casefold()}:
        raise InputError(
            f'{table.name} names several raters, so they can\'t all be "{rater}". Leave out '
            "rater=, or save one person's labels with wb.save_labels(..., rater=...)."
        )
    for columns in layout:
        for row in table.rows:
            if _is_judge_row(row):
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
            in_row = "" if overrides_rater else cell(row, "rater")
            who = columns.rater or in_row or rater
            if not who:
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


def layout_of(
    table: Table, names: KnownNames, rater: str | None, raters: Sequence[str] | None
) -> tuple[list[LabelColumn], list[str]]:
    """Return the columns that hold labels, and the names of those that are ignored."""
    layout = _label_columns(table, names, rater, raters)
    if len(layout) == 1 and not layout[0].reason:
        own = {*_NOTE_COLUMNS} - {*map(_key, names.fields)}
        reasons = _columns_named(table, ["reason", "reasoning"]) + _columns_named(table, own)
        layout = [layout[0]._replace(reason=next(iter(reasons), ""))]
    used = {name for columns in layout for name in (columns.answer, columns.reason)}
    unread = {"reason", "label", "expected", "criteria"}
    ignored = [
        c for c in table.columns if c not in used and (c not in KNOWN_COLUMNS or c in unread)
    ]
    if layout[0].answer == "label":
        people = {*map(_key, names.raters)} - {*map(_key, names.fields)}
        for column in ignored:
            if re.match(r"label[\W_]*\d", _key(column)) or _key(column) in people:
                raise InputError(
                    f'{table.name} has the columns "label" and "{column}". If both hold labels, '
                    "give each its rater's name, and pass raters=[...]. Otherwise, remove one."
                )
    return layout, ignored


def _label_columns(
    table: Table, names: KnownNames, rater: str | None, raters: Sequence[str] | None
) -> list[LabelColumn]:
    by_key = {_key(column): column for column in table.columns}

    def reason_beside(name: str) -> str:
        return next(iter(_columns_named(table, [f"{name} reason", f"{name} reasoning"])), "")

    if raters:
        for name in raters:
            if _key(name) not in by_key:
                raise InputError(
                    f'{table.name} has no column "{name}". {choices(name, table.columns)}'
                )
        return [LabelColumn(by_key[_key(name)], reason_beside(name), rater=name) for name in raters]

    valued = {}  # Calibrate's columns, such as "polite/value", each with its evaluator.
    for column in table.columns:
        name, _, ending = column.rpartition("/")
        if name and _key(ending) == "value":
            valued[column] = name.strip()
    if valued:
        if "status" in table.columns:
            raise InputError(
                f'{table.name} has a column "status", as Calibrate\'s results do, so its values '
                "are judges' verdicts. If people gave them, remove that column."
            )
        return [LabelColumn(column, reason_beside(name), name) for column, name in valued.items()]
    if "label" in table.columns:
        return [LabelColumn("label", "")]
    if named := _columns_named(table, names.evaluators):
        return [LabelColumn(column, reason_beside(column), column) for column in named]

    # A label can't be deleted, so no column is taken for a rater's unless something says so.
    taken = {
        *KNOWN_COLUMNS,
        *_NOTE_COLUMNS,
        *(_key(reason_beside(column)) for column in table.columns),
    }
    free = [column for column in table.columns if _key(column) not in taken]
    people = _columns_named(table, [rater] if rater else names.raters)
    if "evaluator" in table.columns:
        people += filter(reason_beside, free)
    if not free:
        raise InputError(
            f'{table.name} holds no labels. Expected a column "label", one column for each rater, '
            f'or columns such as "polite/value". It has: {", ".join(table.columns[:30])}.'
        )
    if "rater" in table.columns or {*free} - {*people}:
        raise InputError(
            f"{table.name} does not say which columns hold labels. With one column a rater, name "
            f"those who are raters: raters={dump_json(free[:30])}. With one "
            f'column of labels, pass rater= and columns={{"{free[0]}": "label"}}.'
        )
    return [LabelColumn(column, reason_beside(column), rater=column) for column in free]


def _columns_named(table: Table, names: Collection[str]) -> list[str]:
    keys = {*map(_key, names)}
    return [column for column in table.columns if _key(column) in keys]


def _key(name: str) -> str:
    return column_key(name.replace(":", " ").replace("/", " ").replace("_", " "))


def _is_judge_row(row: Row) -> bool:
    kind = cell(row, "kind").lower()
    if kind not in ("", "human", "llm"):
        raise InputError(f'{row.where}: "kind" is "{kind[:40]}". Expected human or llm.')
    return kind == "llm"
