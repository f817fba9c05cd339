"""A run's outputs as things to label, the questions asked of them, and which labels fit which."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

from workbench.errors import InputError, choices
from workbench.evaluators.base import Attempt, Evaluator
from workbench.evaluators.question import Question
from workbench.evaluators.steps import ABSENT, step_name
from workbench.records import Case, EvaluatorSpec, Label, Output, digest, now
from workbench.store.cases import case_hashes
from workbench.store.runs import StoredRun
from workbench.store.versions import save_versions, versions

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
        picked: Literal["random", "chosen", "corrected"] = "chosen",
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
            rubric=self.rubric(question),
            saw=question.variables,
            picked=picked,
            source_run=self.run.origin,
            weight=weight,
            blind=blind,
            split=self.split,
        )

    def rubric(self, question: Question, saw: Sequence[str] | None = None) -> str:
        """Return the question's rubric here. Spans are no part of an item, so they count in it."""
        attempt, names = Attempt(self.case, self.output), question.variables if saw is None else saw
        found = {name: question.from_spans(attempt, name) for name in filter(step_name, names)}
        seen = {f"{question.name}/{name}": [v] for name, v in found.items() if v is not ABSENT}
        case = replace(self.case, fields=self.case.fields | seen) if seen else self.case
        return question.rubric(case, saw)

    def fits(self, label: Label, question: Question) -> bool:
        """Whether a label was given under the scale and the variables that hold here now."""
        return label.rubric == self.rubric(question, label.saw)


def clusters_of(items: Sequence[Item]) -> np.ndarray:
    """For each item, the number of its cluster. Outputs to one case share one."""
    import pandas as pd

    from workbench.analysis.clustering import cluster_codes

    cases = [*{item.case.id: item.case for item in items}.values()]
    ids, fields = [case.id for case in cases], pd.DataFrame([case.fields for case in cases])
    named = items[0].run.plan.cluster if items else None
    codes = cluster_codes(ids, fields, named, dict(enumerate(cases)))
    return codes[pd.Index(ids, dtype=object).get_indexer([item.case.id for item in items])]


def is_pass(spec: EvaluatorSpec, answer: Any) -> bool:
    """Whether a person's answer, which is a verdict, a rating or a category, passes."""
    if spec.get("choices"):
        return answer in spec.get("passing", ())
    return bool(answer >= spec["pass_at"] if spec["scale"] else answer)


def hash_of(id: str) -> str:
    return id.partition(".")[0]


def items_at(run: StoredRun, rows: Iterable[int]) -> list[Item]:
    """The items in these rows, in the order given. A row with no output has none."""
    outputs = run.outputs(rows := [int(row) for row in rows])
    positions = {row: run.plan.place(row)[1] for row in outputs}
    cases = run.cases(set(positions.values()))
    ids = {each.row: each.item or "" for each in run.output_rows(outputs)}
    hashes = case_hashes(run, cases)
    items = []
    for row in rows:
        if row in outputs:
            case = cases[positions[row]]
            split = split_of(hashes[positions[row]], case)
            items.append(Item(ids[row], run, row, case, outputs[row], split))
    return items


def items_named(
    run: StoredRun, ids: Iterable[str], agents: Collection[str] | None = None
) -> list[Item]:
    """Every row that holds one of these items, in the run's order: these agents', or all."""
    return items_at(run, run.rows_holding(ids, agents))


def split_of(case_hash: str, case: Case) -> Literal["tune", "sealed"]:
    """Fixed by the conversation and the audio, whatever the output, reference or criteria."""
    key = case_hash if case.messages or case.audio else digest(case.id)
    return "sealed" if int(key[-1], 16) % 2 else "tune"


def known_questions(run: StoredRun) -> dict[str, Question]:
    """By name: the run's own evaluators, and the newest version of other judges and questions."""
    others = [each for each in versions(run.workspace) if each["kind"] != "code"]
    return newest_questions([*others, *run.plan.evaluators])


def newest_questions(described: Iterable[EvaluatorSpec]) -> dict[str, Question]:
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
        save_versions(run.workspace, described)
    known = known_questions(run) | {d["name"]: Question.from_description(d) for d in described}
    names = [each.name if isinstance(each, Evaluator) else str(each) for each in wanted]
    for name in names:
        if name not in known:
            raise InputError(f'There is no evaluator "{name}" to label. {choices(name, known)}')
    return [known[name] for name in names]


class Variants:
    """Labels, each matched to the rows that it is about.

    Where the rows that hold an item differ in something that its raters saw, each variant has its
    own id, `hash.variant`. The labels here carry that id as their `item`.
    """

    def __init__(
        self, items: Iterable[Item], questions: Mapping[str, Question], history: Iterable[Label]
    ) -> None:
        self.questions = questions
        self.rows: dict[str, list[Item]] = {}
        """By an item's hash, and by the id of each labelled variant."""
        self.fitting: list[Label] = []
        self.aside: list[Label] = []
        """Those given under a scale or variables that no row has."""
        self.unheld: list[Label] = []
        """Those whose item is in none of the rows, as when its run was deleted."""
        self._saw: dict[tuple[str, str], set[str]] = defaultdict(set)
        self._found: dict[tuple[str, str], dict[str, list[Item]]] = {}
        for item in items:
            self.rows.setdefault(item.id, []).append(item)

        fitting, unheld = [], defaultdict(list)
        for label in history:
            if label.item not in self.rows:
                unheld[label.item, label.evaluator].append(label)
            elif self._fits(label, self.rows[label.item]):
                self._saw[label.item, label.evaluator].update(label.saw)
                fitting.append(label)
            else:
                self.aside.append(replace(label, item=f"{label.item}.{label.rubric[:8]}"))
        for own in unheld.values():
            several = len({label.rubric for label in own}) > 1
            self.unheld += [
                replace(x, item=f"{x.item}.{x.rubric[:8]}") if several else x for x in own
            ]
        for label in fitting:
            for id, rows in self.of(label.item, label.evaluator).items():
                if id == label.item:
                    self.fitting.append(label)
                elif self._fits(label, rows):
                    self.rows[id] = rows
                    self.fitting.append(replace(label, item=id))

    def of(self, item: str, evaluator: str) -> dict[str, list[Item]]:
        """The rows of each variant, by its id. With no label yet, the question tells them apart."""
        rows, question = self.rows[item], self.questions.get(evaluator)
        if len(rows) == 1 or question is None:
            return {item: rows}
        if (item, evaluator) not in self._found:
            names = sorted(self._saw.get((item, evaluator), question.variables))
            groups = defaultdict(list)
            for row in rows:
                groups[row.rubric(question, names)].append(row)
            variants = {f"{item}.{digest(evaluator, key)[:8]}": own for key, own in groups.items()}
            self._found[item, evaluator] = variants if len(variants) > 1 else {item: rows}
        return self._found[item, evaluator]

    def _fits(self, label: Label, rows: list[Item]) -> bool:
        question = self.questions.get(label.evaluator)
        return question is None or any(row.fits(label, question) for row in rows)
