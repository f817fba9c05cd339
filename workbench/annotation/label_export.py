"""`wb.save_labels`: labels as a table, in three layouts that `wb.add_labels` reads back."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from workbench.analysis.items import Item, items_at, known_questions
from workbench.analysis.labelled_outputs import save_labelled
from workbench.analysis.labels import COLUMNS, label_rows, labels_on, latest
from workbench.annotation.cards import cards_for
from workbench.annotation.label_layouts import CARD_COLUMNS, KNOWN_COLUMNS
from workbench.annotation.queues import questions_by_item
from workbench.errors import InputError, choices
from workbench.evaluators.question import Question
from workbench.records import Label
from workbench.run import Run, checked_run
from workbench.store.labels import canonical_rater
from workbench.store.workspace import Workspace
from workbench.tables.writer import write_table
from workbench.text.verdicts import written_label

if TYPE_CHECKING:
    from workbench._typing import PathLike, RunLike

LAYOUTS = ("long", "wide", "calibrate", "outputs")
ByRow = dict[tuple[int, str], list[Label]]
"""Labels by the row and the evaluator that they are about."""


def save_labels(
    path: PathLike,
    run: RunLike | None = None,
    *,
    layout: Literal["long", "wide", "calibrate", "outputs"] = "long",
    rater: str | None = None,
) -> Path:
    """Write the labels of a run, or of the whole workspace, to a file.

    Args:
        path: The file to write.
        run: The run whose labels to save, or its name. By default, all labels.
        layout: "long" keeps every label ever given, with how it came about, and the judges'
            verdicts on the same items. "wide" has one column a rater, and "calibrate" one rater's
            labels in Calibrate's columns: both list all of a run's items and no judge's verdict.
            "outputs" is a sorted .jsonl file for git, with each label's case and output. It keeps
            the labels that it holds, and `load_labels` reads it.
        rater: Keeps one person's labels alone, so that "wide" is a blind sheet to fill in.

    Returns:
        The file's path.
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError('The path comes first, as in wb.save_labels("labels.csv", run).')
    if layout not in LAYOUTS:
        raise InputError(f'There is no layout "{layout}". {choices(str(layout), LAYOUTS)}')
    run = None if run is None else checked_run(run)
    workspace = run.stored.workspace if run else Workspace.find()
    if rater and workspace.path.exists():
        rater = canonical_rater(workspace, rater)
    if layout == "long":
        return write_table(_long(run, rater), path)
    if not run:
        raise InputError(f'layout="{layout}" lists the items of one run. Pass run=.')
    if layout == "outputs":
        return save_labelled(run.reader, Path(path).expanduser(), rater)
    history, _, items = labels_on(run.reader)
    given = [label for label in latest(history) if rater in (None, label.rater)]
    by_row: ByRow = defaultdict(list)
    for label in given:
        for item in items[label.item]:
            by_row[item.row, label.evaluator].append(label)
    raters = [rater] if rater else list(dict.fromkeys(label.rater for label in given))
    make_rows = _wide if layout == "wide" else _calibrate
    return write_table(make_rows(run, by_row, raters), path)


def _long(run: Run | None, rater: str | None) -> list[dict[str, Any]]:
    rows = label_rows(run.reader if run else None, history=True, labelled_only=True)
    if rater:
        rows = [row for row in rows if (row["kind"], row["rater"]) == ("human", rater)]
    if not rows:
        raise InputError(f"There are no labels{f' by {rater}' if rater else ''} to save.")
    return [
        {name: row.get(name) for name in (*COLUMNS, "saw")} | {"label": written_label(row["label"])}
        for row in rows
    ]


def _wide(run: Run, given: ByRow, raters: list[str]) -> list[dict[str, Any]]:
    if clash := [name for name in raters if name.casefold() in KNOWN_COLUMNS]:
        raise InputError(f'The rater "{clash[0]}" has the name of a column. Use layout="long".')
    columns = [column for name in raters for column in (name, f"{name} reason")]
    blank, rows = dict.fromkeys(columns or ["rater", "label", "reason"]), []
    asked = _questions(run, given)
    # In the order of their hashes, so that a rater who stops early has a fair sample.
    listed = sorted(_to_label(run, asked), key=lambda each: each[0].id)
    cells = {q.name: _cells_by_row([item for item, own in listed if q in own], q) for q in asked}
    for item, questions in listed:
        for question in questions:
            row = {"item": item.id, "case_id": item.case.id, "evaluator": question.name}
            row |= cells[question.name][item.row]
            rows.append(row | blank)
            for label in given.get((item.row, question.name), ()):
                rows[-1] |= {
                    label.rater: written_label(label.label),
                    f"{label.rater} reason": label.reason,
                }
    return rows


def _calibrate(run: Run, given: ByRow, raters: list[str]) -> list[dict[str, Any]]:
    if len(raters) > 1:
        raise InputError(
            f"Calibrate's layout holds one rater a file. Pass rater=. {choices('', raters)}"
        )
    questions, rows = _questions(run, given), []
    items = [item for item, _ in _to_label(run, questions)]
    names_repeat = len({item.case.id for item in items}) < len(items)
    for item in items:
        row: dict[str, Any] = {"name": item.case.id}
        if names_repeat:
            row = {"name": f"{item.case.id} ({item.id[:8]})", "item": item.id}
        row |= {"conversation_history": item.case.messages, "agent_response": item.output.text}
        for question in questions:
            label = next(iter(given.get((item.row, question.name), ())), None)
            row |= {
                f"{question.name}/{v}": question.from_case(item.case, v) for v in question.variables
            }
            row[f"{question.name}/value"] = label and written_label(label.label)
            row[f"{question.name}/reasoning"] = label and label.reason
        rows.append(row)
    return rows


def _questions(run: Run, given: ByRow) -> list[Question]:
    names = {each["name"] for each in run.stored.plan.evaluators if each["kind"] != "code"}
    names |= {name for _, name in given}
    if not names:
        raise InputError("The run has no judge and no labels, so there is nothing to save.")
    return [question for name, question in known_questions(run.stored).items() if name in names]


def _to_label(run: Run, questions: list[Question]) -> Iterator[tuple[Item, list[Question]]]:
    """Return the items and questions that the queue would ask, in the run's order."""
    every = (output.row for output in run.stored.output_rows(agents=run.agents))
    return (each for each in questions_by_item(items_at(run.stored, every), questions) if each[1])


def _cells_by_row(items: list[Item], question: Question) -> dict[int, dict[str, str]]:
    cards = cards_for(items, lambda _: [question], None, whole=False)
    return {item.row: _card_cells(card, question) for item, card in zip(items, cards, strict=True)}


def _card_cells(drawn: dict[str, Any], question: Question) -> dict[str, str]:
    """Return a rater's card as cells of text. A file appears as the name of its kind."""
    view, (asked,) = drawn["view"], drawn["questions"]
    reply = _sections(view["pair"]) if "pair" in view else _turns(view["output"])
    answers = (
        f"{answer}: {meaning}" if question.scale or question.choices else written_label(answer)
        for answer, meaning in asked["options"]
    )
    cells = (
        _turns(view["turns"]),
        f"{reply}\n{_sections(view['steps'])}".strip(),
        _sections(view["expected"]),
        "".join(asked["prompt"]),
        "\n".join(answers),
    )
    return dict(zip(CARD_COLUMNS, cells, strict=True))


def _sections(sections: list[dict[str, Any]]) -> str:
    return "\n".join(
        f"{each['title']}: {_turns(each['output']) if 'output' in each else _parts(each['parts'])}"
        for each in sections
    )


def _turns(turns: list[dict[str, Any]]) -> str:
    return "\n".join(f"{turn['role']}: {_parts(turn['parts'])}" for turn in turns)


def _parts(parts: list[dict[str, Any]]) -> str:
    return "\n".join(map(_part, parts))


def _part(part: dict[str, Any]) -> str:
    if part["type"] == "call":
        arguments = ", ".join(f"{name}={value}" for name, value in part["args"])
        return f"{part['name']}({arguments}) {part['note'] or ''}".strip()
    if part["type"] in ("text", "data"):
        return part["text"]
    label = part.get("label", part["type"])
    return f"[{label}: {part['text']}]" if "text" in part else f"[{label}]"
