"""People's labels and judges' verdicts as one long frame, and which labels count for what."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import pandas as pd

from workbench.evaluators.question import Question
from workbench.records import Label
from workbench.runs.items import Item, items_at, items_named, known_questions
from workbench.store.labels import labelling_began, read_labels
from workbench.store.runs import StoredRun, among, stored_runs
from workbench.store.versions import versions
from workbench.store.workspace import Workspace

if TYPE_CHECKING:
    from workbench.runs.run import Run

COLUMNS = [
    *("item", "evaluator", "rater", "kind", "label", "reason", "version", "at"),
    *("rubric", "picked", "source_run", "weight", "blind", "split", "set_aside"),
]


def labels(run: Run | None = None, *, history: bool = False) -> pd.DataFrame:
    """Each rater's latest labels and each judge version's verdicts, on a run's items or on all.

    `set_aside` marks a label that was given under another scale, or other criteria, than this
    run has. With `history`, the labels that were replaced or withdrawn are there too.
    """
    workspace = run.stored.workspace if run else Workspace.find()
    if not workspace.path.exists():
        return _frame([])
    if run is None:
        given = read_labels(workspace)
        people = [(label, False) for label in (given if history else latest(given))]
        verdicts = [v for each in stored_runs(workspace) for v in _verdicts(each, "1")]
    else:
        fitting, aside, items = labels_on(run)
        people = [(label, False) for label in (fitting if history else latest(fitting))]
        people += [(label, True) for label in (aside if history else latest(aside))]
        verdicts = [*_verdicts(run.stored, run.where), *_verdicts_elsewhere(run, items)]

    rows = [
        {name: getattr(label, name, None) for name in COLUMNS}
        | {"kind": "human", "set_aside": set_aside}
        for label, set_aside in people
    ]
    first = {(v["item"], v["evaluator"], v["version"]): v for v in reversed(verdicts)}
    splits = {label.item: label.split for label, _ in people}
    rows += [v | {"split": splits.get(v["item"])} for v in reversed(first.values())]
    return _frame(rows)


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


def _verdicts(run: StoredRun, where: str, *values: Any) -> Iterator[dict[str, Any]]:
    judges = {n: each for n, each in enumerate(run.plan.evaluators) if each["kind"] == "llm"}
    query = f"""SELECT row, item, evaluator, passed, value, reason FROM scores JOIN outputs
        USING (run, row) WHERE run = ? AND scores.status = 'ok' AND {where}
        AND evaluator IN ({", ".join(map(str, judges))}) ORDER BY row"""
    for row, item, number, passed, value, reason in run.workspace.read(query, run.number, *values):
        judge = judges[number]
        yield {
            "row": row,
            "item": item,
            "evaluator": judge["name"],
            "rater": judge["name"],
            "kind": "llm",
            "label": bool(passed) if value is None else int(value) if judge["scale"] else value,
            "reason": reason,
            "version": judge["version"],
            "at": run.started,
            "source_run": run.origin,
            "set_aside": False,
        }


def _verdicts_elsewhere(run: Run, items: dict[str, list[Item]]) -> Iterator[dict[str, Any]]:
    """What other runs' judges, such as other versions, said of the items that people labelled."""
    workspace = run.stored.workspace
    labelled, ids = among("item", items)
    questions = known_questions(run.stored)
    for other in stored_runs(
        workspace, f"number IN (SELECT run FROM outputs WHERE {labelled})", ids
    ):
        if other.id == run.id:
            continue
        found = list(_verdicts(other, labelled, ids))
        there = {item.row: item.case for item in items_at(other, {v["row"] for v in found})}
        asked = {each["name"]: Question.from_description(each) for each in other.plan.evaluators}
        for verdict in found:
            then, now = asked[verdict["evaluator"]], questions[verdict["evaluator"]]
            rubric = then.rubric(there[verdict["row"]])
            if any(now.rubric(i.case, then.variables) == rubric for i in items[verdict["item"]]):
                yield verdict


def _frame(rows: list[dict[str, Any]]) -> pd.DataFrame:
    frame = pd.DataFrame(rows, columns=COLUMNS)
    return frame.assign(
        label=pd.Series([row["label"] for row in rows], dtype=object),
        at=pd.to_datetime(frame["at"], utc=True, format="ISO8601"),
    ).astype({"weight": float, "blind": "boolean", "set_aside": bool})
