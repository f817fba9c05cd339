"""People's labels and judges' verdicts as one long frame, and which labels count for what."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from typing import Any

import pandas as pd

from workbench.analysis.items import (
    Item,
    Variants,
    hash_of,
    items_at,
    items_named,
    known_questions,
    newest_questions,
)
from workbench.analysis.reader import RunReader
from workbench.evaluators.question import NOT_APPLICABLE, Question, answer_in
from workbench.records import Label
from workbench.stats.scales import Category
from workbench.store.labels import first_label_times, label_record, read_labels
from workbench.store.lineage import Population
from workbench.store.runs import StoredRun, runs_holding, stored_runs
from workbench.store.verdicts import item_scores, shared_items
from workbench.store.versions import versions
from workbench.store.workspace import Workspace

COLUMNS = [
    *("item", "evaluator", "rater", "kind", "label", "reason", "version", "at"),
    *("rubric", "picked", "source_run", "weight", "blind", "split", "set_aside", "edited"),
    "variant",
]

Verdict = dict[str, Any]
"""A judge's row of the labels frame, with its `row` in the run and its `status`."""


def label_rows(
    run: RunReader | None,
    *,
    history: bool = False,
    labelled_only: bool = False,
    errors_too: bool = False,
) -> list[dict[str, Any]]:
    """The rows of `wb.labels`. `labelled_only` keeps to items and evaluators that have labels.

    `errors_too` adds a row with no label where all of a version's tries at an item were errors.
    """
    workspace = Workspace.find() if run is None else run.workspace
    if not workspace.path.exists():
        return []
    given = read_labels(workspace, run.stored if run else None)
    runs = [run] if run else [RunReader(each) for each in stored_runs(workspace)[::-1]]
    questions = known_questions(run.stored) if run else newest_questions(versions(workspace))
    items = [item for each in runs for item in _items_of(each, given, not labelled_only)]
    found = Variants(items, questions, given)
    labelled = {label.evaluator for label in given}
    if run and labelled_only:
        verdicts = [*verdicts_on(run, found, labelled)]
    elif run:
        verdicts = [*_verdicts(run.stored, found, labelled, run.agents, None)]
        verdicts += verdicts_on(run, found, labelled, own_too=False)
    else:
        ids = found.rows if labelled_only else None
        verdicts = [v for each in runs for v in _verdicts(each.stored, found, labelled, None, ids)]

    # Only a run can set a label aside.
    aside = found.aside if run else [replace(x, item=hash_of(x.item)) for x in found.aside]
    fitting = found.fitting if run else found.fitting + found.unheld
    rows: list[dict[str, Any]] = [
        label_record(label) | {"kind": "human", "set_aside": set_aside, "edited": False}
        for some, set_aside in [(fitting, False), (aside, bool(run))]
        for label in (some if history else latest(some))
    ]
    splits = {hash_of(row["item"]): row["split"] for row in rows}
    edited = edited_versions(workspace)
    first: dict[tuple[str, str, str], Verdict] = {}
    wanted = labelled | {name for each in runs if not labelled_only for name in each.evaluators}
    errors = [each for each in verdicts if errors_too and each["status"] == "error"]
    for verdict in [each for each in verdicts if each["label"] is not None] + errors:
        if verdict["evaluator"] in wanted:
            item, judge = verdict["item"], (verdict["evaluator"], verdict["version"])
            verdict |= {"split": splits.get(hash_of(item)), "edited": judge in edited}
            first.setdefault((item, *judge), verdict)
    # Versions in the order in which they were made.
    order = {(each["name"], each["version"]): n for n, each in enumerate(versions(workspace))}
    rows += sorted(first.values(), key=lambda v: order.get((v["evaluator"], v["version"]), -1))
    for row in rows:
        row["item"], _, row["variant"] = row["item"].partition(".")
    return rows


def as_frame(rows: list[dict[str, Any]]) -> pd.DataFrame:
    frame = pd.DataFrame(rows, columns=COLUMNS)
    return frame.assign(
        label=pd.Series([as_category(row["label"]) for row in rows], dtype=object),
        at=pd.to_datetime(frame["at"], utc=True, format="ISO8601"),
    ).astype({"weight": float, "blind": "boolean", "set_aside": bool, "edited": bool})


def as_category(label: Any) -> Any:
    """Mark one of our own labels as a category, if it is one. They are the only ones in words."""
    return Category(label) if isinstance(label, str) and label != NOT_APPLICABLE else label


def labels_on(run: RunReader) -> tuple[list[Label], list[Label], dict[str, list[Item]]]:
    """The history of labels on a run's items: those that fit it, those set aside, and the rows.

    Each label's `item` is the id of its variant, by which its rows are found.
    """
    found = variants_in(run)
    return found.fitting, found.aside, found.rows


def variants_in(run: RunReader, question: Question | None = None) -> Variants:
    """The run's labelled items, under its own questions or under this one alone."""
    given = read_labels(run.workspace, run.stored)
    if question is None:
        return Variants(_items_of(run, given), known_questions(run.stored), given)
    given = [label for label in given if label.evaluator == question.name]
    return Variants(_items_of(run, given), {question.name: question}, given)


def _items_of(run: RunReader, given: list[Label], shared_too: bool = False) -> list[Item]:
    named = {label.item for label in given}
    if shared_too and any(q.variables for q in newest_questions(run.plan.evaluators).values()):
        named.update(shared_items(run.stored, run.agents))
    return items_named(run.stored, named, run.agents)


def latest(history: Iterable[Label]) -> list[Label]:
    """Each rater's latest label on each item or variant, unless it is a withdrawal."""
    last = {(label.item, label.evaluator, label.rater.casefold()): label for label in history}
    return [label for label in last.values() if label.label is not None]


def for_estimates(run: RunReader, history: Iterable[Label]) -> list[Label]:
    """Each rater's latest blind label on an item drawn at random from these very outputs."""
    population = Population.of(run.stored)
    return latest(label for label in history if label.blind and population.has_in_sample(label))


def edited_versions(workspace: Workspace) -> set[tuple[str, str]]:
    """Each (name, version) that came after labelling began. Only sealed rows measure it."""
    began = first_label_times(workspace)
    return {
        (each["name"], each["version"])
        for each in versions(workspace)
        if each["at"] > began.get(each["name"], "~")
    }


def verdicts_on(
    run: RunReader, found: Variants, code: Collection[str] = (), own_too: bool = True
) -> Iterator[Verdict]:
    """What any run's judges, and the `code` named, said of these items under this run's rubrics.

    This run's verdicts come first, and then the others', the oldest first.
    """
    others = [each for each in runs_holding(run.workspace, found.rows) if each.id != run.id]
    sources: list[tuple[StoredRun, list[str] | None]] = (
        [(run.stored, run.agents)] if own_too else []
    )
    sources += [(each, None) for each in reversed(others)]
    for other, agents in sources:
        alike = {
            name
            for name, then in newest_questions(other.plan.evaluators).items()
            if name in found.questions and then.shares_answers(found.questions[name])
        }
        verdicts = _verdicts(other, found, code, agents, found.rows)
        yield from (verdict for verdict in verdicts if verdict["evaluator"] in alike)


def _verdicts(
    run: StoredRun,
    found: Variants,
    code: Collection[str],
    agents: list[str] | None,
    items: Iterable[str] | None,
) -> Iterator[Verdict]:
    """A run's verdicts. One on a labelled item is repeated for each variant that it fits."""
    verdicts = [*_stored_verdicts(run, code, agents, items)]
    asked = newest_questions(run.plan.evaluators)
    unsure = {v["row"] for v in verdicts if v["item"] in found.rows and asked[v["rater"]].variables}
    here = (item for rows in found.rows.values() for item in rows if item.run.id == run.id)
    there = {item.row: item for item in here}
    there |= {item.row: item for item in items_at(run, unsure - there.keys())}
    rubrics: dict[tuple[str, str], set[str]] = {}
    for verdict in verdicts:
        if verdict["item"] not in found.rows:
            yield verdict
            continue
        then = asked[verdict["rater"]]
        rubric = then.variables and there[verdict["row"]].rubric(then)
        for id, rows in found.of(verdict["item"], then.name).items():
            if rubric and (id, then.name) not in rubrics:
                rubrics[id, then.name] = {item.rubric(then) for item in rows}
            if not rubric or rubric in rubrics[id, then.name]:
                yield verdict | {"item": id}


def _stored_verdicts(
    run: StoredRun, code: Collection[str], agents: list[str] | None, items: Iterable[str] | None
) -> Iterator[Verdict]:
    judges = {
        number: each
        for number, each in enumerate(run.plan.evaluators)
        if each["kind"] == "llm"
        or (each["kind"] == "code" and each["name"] in code and not run.plan.purpose)
    }
    found = item_scores(run, judges, items=items, agents=agents)
    for row, item, number, status, passed, value, category, reason in found:
        judge = judges[number]
        said = answer_in(judge, passed, value, category) if status == "ok" else None
        yield {
            "row": row,
            "status": status,
            "item": item,
            "evaluator": judge["name"],
            "rater": judge["name"],
            "kind": "llm",
            "label": as_category(said),
            "reason": reason,
            "version": judge["version"],
            "at": run.started,
            "source_run": run.origin,
            "set_aside": False,
        }
