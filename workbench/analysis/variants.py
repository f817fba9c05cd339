"""What a person labels is an item under a rubric. One item may be held under several."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace

from workbench.analysis.items import Item
from workbench.evaluators.question import Question
from workbench.records import Label, digest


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
                groups[question.rubric(row.case, names)].append(row)
            variants = {f"{item}.{digest(evaluator, key)[:8]}": own for key, own in groups.items()}
            self._found[item, evaluator] = variants if len(variants) > 1 else {item: rows}
        return self._found[item, evaluator]

    def _fits(self, label: Label, rows: list[Item]) -> bool:
        question = self.questions.get(label.evaluator)
        return question is None or any(row.fits(label, question) for row in rows)
