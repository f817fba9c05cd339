"""Label Studio's exports, rewritten in our columns."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from workbench.errors import InputError
from workbench.tables import schema
from workbench.tables.cells import json_or_text
from workbench.tables.grids import column_key
from workbench.text.json_values import as_text
from workbench.text.wording import counted

if TYPE_CHECKING:
    from workbench.tables.reader import Row, Table

_NAMES_AN_OUTPUT = {
    *("item", "agent", "repeat", "input", "evaluator"),
    *schema.names_of("case_id", "labels"),
    *schema.names_of("output", "labels"),
}
_OF_FLAT_EXPORTS = {"annotator", "annotation_id", "lead_time"}


def translate(table: Table, kind: schema.Kind) -> None:
    """Rewrite a table in place if it is one of Label Studio's."""
    if not table.rows:
        return
    first = table.rows[0]
    if isinstance(first.get("data"), dict) and isinstance(first.get("annotations"), list):
        (_labels_of_tasks if kind == "labels" else _data_of_tasks)(table)
    elif kind == "labels" and _OF_FLAT_EXPORTS.issubset(table.columns):
        _labels_of_flat(table)


def _data_of_tasks(table: Table) -> None:
    def cells(task: Row) -> Iterator[dict[str, Any]]:
        data = {key: value for key, value in task.pop("data", {}).items() if value is not None}
        yield {f"task_{key}" if key in data else key: value for key, value in task.items()} | data

    table.rewrite(cells)


def _labels_of_tasks(table: Table) -> None:
    """One row for each answer. The task's own id is no case's, so it is only `task`."""
    left_out = Counter[str]()

    def labels(task: Row) -> Iterator[dict[str, Any]]:
        try:
            data = {k: v for k, v in task["data"].items() if column_key(k) in _NAMES_AN_OUTPUT}
            left_out["prediction"] += len(task.get("predictions") or ())
            left_out["draft"] += len(task.get("drafts") or ())
            for annotation in task.get("annotations", ()):
                if annotation.get("was_cancelled"):
                    left_out["skipped task"] += 1
                    continue
                given = {
                    "task": task.get("id"),
                    "rater": _rater(annotation.get("completed_by")),
                    "at": annotation.get("updated_at") or annotation.get("created_at"),
                }
                for answer in _answers(annotation["result"], task.where, left_out):
                    cells = given | answer | data
                    yield {key: value for key, value in cells.items() if value is not None}
        except (KeyError, TypeError, AttributeError):
            raise InputError(f"{task.where} is not a task as Label Studio exports it.") from None

    table.rewrite(labels)
    table.made_by = "Label Studio"
    if named := [counted(count, what) for what, count in left_out.items() if count]:
        table.notes.append(f"Left out of Label Studio's export: {', '.join(named)}.")


def _answers(results: list[Any], where: str, left_out: Counter[str]) -> list[dict[str, Any]]:
    """A text box gives the reason for the control whose name starts its own, or else for all."""
    labels, texts = {}, {}
    for result in results:
        name, kind, value = result.get("from_name"), result["type"], result.get("value", {})
        if kind == "textarea":
            texts[name] = "\n".join(value["text"])
        elif kind in ("choices", "rating", "number") and not {"start", "x"} & value.keys():
            labels[name] = _one(value[kind], f'{where}: "{name}"')
        else:
            left_out[f'"{kind}" result'] += 1
    if not labels:
        left_out["comment"] += len(texts)
    shared = [text for box, text in texts.items() if not box.startswith(tuple(labels))]
    return [
        {
            "evaluator": name,
            "label": label,
            "reason": "\n".join([t for box, t in texts.items() if box.startswith(name)] + shared),
        }
        for name, label in labels.items()
    ]


def _one(answer: Any, where: str) -> Any:
    if isinstance(answer, list) and len(answer) > 1:
        raise InputError(f"{where} has several answers, {as_text(answer):.60}. A label is one.")
    return next(iter(answer), None) if isinstance(answer, list) else answer


def _rater(who: Any) -> str | None:
    """An export names a person by e-mail address or by number."""
    text = as_text(who.get("email") or who.get("id") if isinstance(who, dict) else who)
    return f"annotator {text}" if text.isdigit() else text or None


def _labels_of_flat(table: Table) -> None:
    """CSV and JSON-MIN have a column for each control, and the task's number as `id`."""

    def cells(row: Row) -> Iterator[dict[str, Any]]:
        own = {"rater": _rater(row.pop("annotator", None)), "at": row.pop("updated_at", None)}
        own["task"] = row.pop("id", None)
        for column, cell in row.items():
            is_wrapped = isinstance(cell, str) and cell.startswith(('[{"rating"', '[{"number"'))
            match json_or_text(cell) if is_wrapped else cell:
                case [{"rating": number}] | [{"number": number}]:
                    row[column] = number
        yield row | {key: value for key, value in own.items() if value is not None}

    table.rewrite(cells)
