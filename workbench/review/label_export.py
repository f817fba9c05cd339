"""`wb.save_labels`: labels as a table, in three layouts that `wb.add_labels` reads back."""

from __future__ import annotations

import os
from collections import defaultdict
from pathlib import Path
from typing import Any, Literal

from workbench.errors import InputError, choices
from workbench.files.export import write_table
from workbench.records import Label
from workbench.review.label_layouts import KNOWN
from workbench.runs.items import Item, items_at, known_questions
from workbench.runs.labels import COLUMNS, checked_run, label_rows, labels_on, latest
from workbench.runs.run import Run

LAYOUTS = ("long", "wide", "calibrate")


def save_labels(
    path: str | os.PathLike[str],
    run: Run | None = None,
    *,
    layout: Literal["long", "wide", "calibrate"] = "long",
    rater: str | None = None,
) -> Path:
    """Write the labels of a run, or of the whole workspace, to a CSV or XLSX file.

    "long" keeps every label ever given, with how it came about, and the judges' verdicts on the
    same items. "wide" has one column a rater, and "calibrate" one rater's labels in Calibrate's
    columns: both list all of a run's items and no verdict, so they serve as sheets to fill in.
    `rater` keeps one person's labels alone.
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError('The path comes first, as in wb.save_labels("labels.csv", run).')
    if layout not in LAYOUTS:
        raise InputError(f'There is no layout "{layout}". {choices(str(layout), LAYOUTS)}')
    run = None if run is None else checked_run(run)
    if layout == "long":
        return write_table(_long(run, rater), path)
    if not run:
        raise InputError(f'layout="{layout}" lists the items of one run. Pass run=.')
    given = [label for label in latest(labels_on(run)[0]) if rater in (None, label.rater)]
    raters = [rater] if rater else list(dict.fromkeys(label.rater for label in given))
    return write_table((_wide if layout == "wide" else _calibrate)(run, given, raters), path)


def _long(run: Run | None, rater: str | None) -> list[dict[str, Any]]:
    rows = label_rows(run, history=True, labelled_only=True)
    if rater:
        rows = [row for row in rows if (row["kind"], row["rater"]) == ("human", rater)]
    if not rows:
        raise InputError(f"There are no labels{f' by {rater}' if rater else ''} to save.")
    return [
        {name: row.get(name) for name in (*COLUMNS, "saw")} | {"label": spelt(row["label"])}
        for row in rows
    ]


def _wide(run: Run, given: list[Label], raters: list[str]) -> list[dict[str, Any]]:
    if clash := [name for name in raters if name.casefold() in KNOWN]:
        raise InputError(f'The rater "{clash[0]}" has the name of a column. Use layout="long".')
    cells: dict[tuple[str, str], dict[str, Any]] = defaultdict(dict)
    for label in given:
        cells[label.item, label.evaluator] |= {
            label.rater: spelt(label.label),
            f"{label.rater} reason": label.reason,
        }
    blank = dict.fromkeys(column for name in raters for column in (name, f"{name} reason"))
    questions = _asked(run, given)
    return [
        {"item": item.id, "case_id": item.case.id, "input": item.case.input}
        | {"output": item.output.text, "evaluator": question.name}
        | blank
        | cells.get((item.id, question.name), {})
        for item in _distinct_items(run)
        for question in questions
        if (item.id, question.name) in cells or not question.not_applicable(item.case)
    ]


def _calibrate(run: Run, given: list[Label], raters: list[str]) -> list[dict[str, Any]]:
    if len(raters) > 1:
        raise InputError(
            f"Calibrate's layout holds one rater a file. Pass rater=. {choices('', raters)}"
        )
    labels = {(label.item, label.evaluator): label for label in given}
    questions, items, rows = _asked(run, given), _distinct_items(run), []
    names_repeat = len({item.case.id for item in items}) < len(items)
    for item in items:
        row: dict[str, Any] = {"name": item.case.id}
        if names_repeat:
            row = {"name": f"{item.case.id} ({item.id[:8]})", "item": item.id}
        row |= {"conversation_history": item.case.messages, "agent_response": item.output.text}
        for question in questions:
            label = labels.get((item.id, question.name))
            row |= {
                f"{question.name}/{v}": question.from_case(item.case, v) for v in question.variables
            }
            row[f"{question.name}/value"] = label and spelt(label.label)
            row[f"{question.name}/reasoning"] = label and label.reason
        rows.append(row)
    return rows


def _asked(run: Run, given: list[Label]) -> list[Any]:
    names = {each["name"] for each in run.stored.plan.evaluators if each["kind"] != "code"}
    names |= {label.evaluator for label in given}
    if not names:
        raise InputError("The run has no judge and no labels, so there is nothing to save.")
    return [question for name, question in known_questions(run.stored).items() if name in names]


def _distinct_items(run: Run) -> list[Item]:
    rows = run.stored.select("min(row)", "outputs", f"{run.where} GROUP BY item")
    return items_at(run.stored, sorted(row for (row,) in rows))


def spelt(label: Any) -> Any:
    return ("pass" if label else "fail") if isinstance(label, bool) else label
