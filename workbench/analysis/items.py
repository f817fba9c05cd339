"""A run's outputs as things to label, and the questions that can be asked about them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from workbench.errors import InputError, choices
from workbench.evaluators.base import Evaluator
from workbench.evaluators.question import Question
from workbench.records import Case, Label, Output, digest, now
from workbench.store.runs import StoredRun, among
from workbench.store.versions import note_versions, versions

if TYPE_CHECKING:
    import numpy as np


@dataclass(slots=True)
class Item:
    """One row of a run. Rows that say the same thing, under the same rubric, share their labels."""

    id: str
    """Its `hash`. In a queue or a lab that holds it under several rubrics, `hash.variant`."""
    run: StoredRun
    row: int
    case: Case
    output: Output
    split: Literal["tune", "sealed"]

    @property
    def hash(self) -> str:
        """The `item` of frames and stored labels."""
        return hash_of(self.id)

    @property
    def agent(self) -> str:
        return list(self.run.plan.agents)[self.run.plan.place(self.row)[0]]

    def label(
        self,
        question: Question,
        rater: str,
        answer: Any,
        reason: str = "",
        *,
        picked: Literal["random", "chosen"] = "chosen",
        blind: bool = False,
        weight: float = 1.0,
        at: str | None = None,
    ) -> Label:
        """A label for `append_labels`. An answer of None withdraws the rater's earlier one."""
        return Label(
            item=self.hash,
            evaluator=question.name,
            rater=rater,
            label=None if answer is None else question.read(answer),
            reason=reason,
            version=question.version,
            at=at or now(),
            rubric=question.rubric(self.case),
            saw=question.variables,
            picked=picked,
            source_run=self.run.origin,
            weight=weight,
            blind=blind,
            split=self.split,
        )

    def fits(self, label: Label, question: Question) -> bool:
        """Whether a label was given under the scale and the variables that hold here now."""
        return label.rubric == question.rubric(self.case, label.saw)


def clusters_of(items: Sequence[Item]) -> np.ndarray:
    """For each item, the number of its cluster. Outputs to one case share one."""
    import pandas as pd

    from workbench.analysis.clustering import cluster_codes

    cases = [*{item.case.id: item.case for item in items}.values()]
    ids, fields = [case.id for case in cases], pd.DataFrame([case.fields for case in cases])
    named = items[0].run.plan.cluster if items else None
    codes = cluster_codes(ids, fields, named, dict(enumerate(cases)))
    return codes[pd.Index(ids, dtype=object).get_indexer([item.case.id for item in items])]


def hash_of(id: str) -> str:
    return id.partition(".")[0]


def items_at(run: StoredRun, rows: Iterable[int]) -> list[Item]:
    """The items in these rows, in the order given. A row with no output has none."""
    outputs = run.outputs(rows := [int(row) for row in rows])
    positions = {row: run.plan.place(row)[1] for row in outputs}
    cases = run.cases(set(positions.values()))
    ids = dict(run.select("row, item", "outputs", *among("row", outputs)))
    hashes = dict(run.select("position, hash", "cases", *among("position", cases)))
    items = []
    for row in rows:
        if row in outputs:
            case = cases[positions[row]]
            split = split_of(hashes[positions[row]], case)
            items.append(Item(ids[row], run, row, case, outputs[row], split))
    return items


def items_named(run: StoredRun, ids: Iterable[str], where: str = "1") -> list[Item]:
    """Every row that holds one of these items, in the run's order."""
    named, listed = among("item", {*ids})
    query = f"""SELECT row FROM outputs INDEXED BY outputs_by_item
        WHERE {named} AND run = ? AND {where} ORDER BY row"""
    found = run.workspace.read(query, listed, run.number)
    return items_at(run, (row for (row,) in found))


def shared_items(run: StoredRun, where: str = "1") -> list[str]:
    """The items that several cases hold, as when a sheet has one row for each criterion."""
    query = f"""SELECT item FROM outputs WHERE run = ?1 AND item IS NOT NULL AND {where}
        GROUP BY item HAVING min(row) / ?2 < max(row) / ?2"""
    per_case = run.plan.repeats * len(run.plan.agents)
    return [item for (item,) in run.workspace.read(query, run.number, per_case)]


def split_of(case_hash: str, case: Case) -> Literal["tune", "sealed"]:
    """Fixed by the conversation and the audio, whatever the output, reference or criteria."""
    key = case_hash if case.messages or case.audio else digest(case.id)
    return "sealed" if int(key[-1], 16) % 2 else "tune"


def known_questions(run: StoredRun) -> dict[str, Question]:
    """By name: the run's own evaluators, and the newest version of other judges and questions."""
    others = [each for each in versions(run.workspace) if each["kind"] != "code"]
    return newest_questions([*others, *run.plan.evaluators])


def newest_questions(described: Iterable[dict[str, Any]]) -> dict[str, Question]:
    newest = {each["name"]: each for each in described}
    return {name: Question.from_description(each) for name, each in newest.items()}


def questions_for(run: StoredRun, wanted: Any = None) -> list[Question]:
    """What to ask raters: the run's judges and questions, or else the names or objects given."""
    if wanted is None:
        wanted = [each["name"] for each in run.plan.evaluators if each["kind"] != "code"]
    wanted = sorted(wanted, key=str) if isinstance(wanted, set) else wanted
    if not (wanted := list(wanted) if isinstance(wanted, list | tuple) else [wanted]):
        raise InputError(
            "The run has no judge, so there is nothing to ask. Name one of its checks, or pass "
            'evaluators=[wb.Question("polite", "The reply is polite.")].'
        )
    if described := [each.describe() for each in wanted if isinstance(each, Evaluator)]:
        with run.workspace.writing() as db:
            note_versions(db, described)
    known = known_questions(run) | {d["name"]: Question.from_description(d) for d in described}
    names = [each.name if isinstance(each, Evaluator) else str(each) for each in wanted]
    for name in names:
        if name not in known:
            raise InputError(f'There is no evaluator "{name}" to label. {choices(name, known)}')
    return [known[name] for name in names]
