"""People's labels and judges' verdicts as one long frame, and which labels count for what."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pandas as pd

from workbench.errors import InputError
from workbench.evaluators.question import Question
from workbench.records import Label
from workbench.runs.items import Item, items_at, items_named, known_questions
from workbench.runs.run import Run
from workbench.store.labels import labelling_began, read_labels
from workbench.store.runs import StoredRun, among, stored_runs
from workbench.store.versions import versions
from workbench.store.workspace import Workspace

COLUMNS = [
    *("item", "evaluator", "rater", "kind", "label", "reason", "version", "at"),
    *("rubric", "picked", "source_run", "weight", "blind", "split", "set_aside", "edited"),
]

Verdict = dict[str, Any]
"""A judge's row of the labels frame, with its `row` in the run and its `status`."""


def labels(run: Run | None = None, *, history: bool = False) -> pd.DataFrame:
    """Each rater's latest labels and each judge version's verdicts, on a run's items or on all.

    `set_aside` marks a label that was given under another scale, or other criteria, than this
    run has. `edited` marks the verdicts of a version that came after labelling began. With
    `history`, the labels that were replaced or withdrawn are there too.
    """
    return as_frame(label_rows(run, history=history))


def label_rows(
    run: Run | None, *, history: bool = False, labelled_only: bool = False
) -> list[dict[str, Any]]:
    """The rows of `labels`. `labelled_only` leaves out verdicts on items that nobody labelled."""
    workspace = Workspace.find() if run is None else checked_run(run).stored.workspace
    if not workspace.path.exists():
        return []
    if run is None:
        fitting, aside = read_labels(workspace), list[Label]()
        scope = among("item", {label.item for label in fitting} if labelled_only else None)
        verdicts = [v for each in stored_runs(workspace)[::-1] for v in _verdicts(each, *scope)]
    else:
        fitting, aside, items = labels_on(run)
        verdicts = [*verdicts_on(run, items, known_questions(run.stored))]
        if not labelled_only:
            verdicts = [*_verdicts(run.stored, run.where), *verdicts]

    rows = [
        {name: getattr(label, name) for name in Label.__slots__}
        | {"kind": "human", "set_aside": set_aside, "edited": False}
        for given, set_aside in [(fitting, False), (aside, True)]
        for label in (given if history else latest(given))
    ]
    splits = {row["item"]: row["split"] for row in rows}
    edited = edited_versions(workspace)
    first: dict[tuple[str, str, str], Verdict] = {}
    for verdict in verdicts:
        if verdict["status"] == "ok":
            item, judge = verdict["item"], (verdict["evaluator"], verdict["version"])
            verdict |= {"split": splits.get(item), "edited": judge in edited}
            first.setdefault((item, *judge), verdict)
    # Versions in the order in which they were made.
    order = {(each["name"], each["version"]): n for n, each in enumerate(versions(workspace))}
    return rows + sorted(first.values(), key=lambda v: order[v["evaluator"], v["version"]])


def checked_run(run: Any) -> Run:
    if not isinstance(run, Run):
        raise InputError(
            f"Expected a run, from wb.evaluate or wb.load_run, but got {type(run).__name__}."
        )
    return run


def as_frame(rows: list[dict[str, Any]]) -> pd.DataFrame:
    frame = pd.DataFrame(rows, columns=COLUMNS)
    return frame.assign(
        label=pd.Series([row["label"] for row in rows], dtype=object),
        at=pd.to_datetime(frame["at"], utc=True, format="ISO8601"),
    ).astype({"weight": float, "blind": "boolean", "set_aside": bool, "edited": bool})


def labels_on(run: Run) -> tuple[list[Label], list[Label], dict[str, list[Item]]]:
    """The history of labels on a run's items: those that fit it, those set aside, and the items."""
    given = read_labels(run.stored.workspace, run.stored)
    items = defaultdict(list)
    for item in items_named(run.stored, (label.item for label in given), run.where):
        items[item.id].append(item)
    questions = known_questions(run.stored)
    fitting: list[Label] = []
    aside: list[Label] = []
    for label in given:
        if label.item in items:
            question = questions.get(label.evaluator)
            fits = not question or any(item.fits(label, question) for item in items[label.item])
            (fitting if fits else aside).append(label)
    return fitting, aside, dict(items)


def latest(history: Iterable[Label]) -> list[Label]:
    """Each rater's last word on each item, unless that was to withdraw. These count for tuning."""
    last = {(label.item, label.evaluator, label.rater): label for label in history}
    return [label for label in last.values() if label.label is not None]


def for_estimates(run: Run, history: Iterable[Label]) -> list[Label]:
    """Each rater's latest label that was blind, and on an item drawn at random from this run."""
    drawn = ("random", run.stored.origin, True)
    return latest(
        label for label in history if (label.picked, label.source_run, label.blind) == drawn
    )


def edited_versions(workspace: Workspace) -> set[tuple[str, str]]:
    """The judges (name, version) that came after labelling began. Only sealed rows measure them."""
    began = labelling_began(workspace)
    return {
        (each["name"], each["version"])
        for each in versions(workspace)
        if each["at"] > began.get(each["name"], "~")
    }


def verdicts_on(
    run: Run, items: Mapping[str, list[Item]], questions: Mapping[str, Question]
) -> Iterator[Verdict]:
    """What any run's judges said of these items, under the rubrics that hold in this run.

    This run's verdicts come first, and then the others', the oldest first.
    """
    labelled, ids = among("item", items)
    holding = f"number IN (SELECT run FROM outputs WHERE {labelled})"
    others = [r for r in stored_runs(run.stored.workspace, holding, ids) if r.id != run.id]
    for other in [run.stored, *reversed(others)]:
        own = run.where if other is run.stored else "1"
        asked = {
            each["name"]: Question.from_description(each)
            for each in other.plan.evaluators
            if each["kind"] == "llm" and each["name"] in questions
        }
        asked = {name: q for name, q in asked.items() if q.scale == questions[name].scale}
        found = [v for v in _verdicts(other, f"{labelled} AND {own}", ids) if v["rater"] in asked]
        unsure = {v["row"] for v in found if asked[v["rater"]].variables}
        there = {item.row: item.case for item in items_at(other, unsure)}
        for verdict in found:
            then = asked[verdict["rater"]]
            if then.variables:
                rubric = then.rubric(there[verdict["row"]])
                if all(then.rubric(item.case) != rubric for item in items[verdict["item"]]):
                    continue
            yield verdict


def _verdicts(run: StoredRun, where: str, *values: Any) -> Iterator[Verdict]:
    judges = {n: each for n, each in enumerate(run.plan.evaluators) if each["kind"] == "llm"}
    query = f"""SELECT row, item, evaluator, scores.status, passed, value, reason
        FROM outputs CROSS JOIN scores USING (run, row) WHERE run = ? AND {where}
        AND item IS NOT NULL AND evaluator IN ({", ".join(map(str, judges))}) ORDER BY +row"""
    found = run.workspace.read(query, run.number, *values)
    for row, item, number, status, passed, value, reason in found:
        judge = judges[number]
        yield {
            "row": row,
            "status": status,
            "item": item,
            "evaluator": judge["name"],
            "rater": judge["name"],
            "kind": "llm",
            "label": None if status != "ok" else round(value) if judge["scale"] else bool(passed),
            "reason": reason,
            "version": judge["version"],
            "at": run.started,
            "source_run": run.origin,
            "set_aside": False,
        }
