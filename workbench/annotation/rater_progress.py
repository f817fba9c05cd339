"""How far one rater is through a queue, and the labels to append for each of their actions."""

from __future__ import annotations

from bisect import insort
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import islice
from typing import Any

from workbench.analysis.items import Item
from workbench.annotation.queues import ItemQuestions, Queue
from workbench.evaluators.question import Question
from workbench.records import Label, now
from workbench.secrets import redact
from workbench.store.lineage import Population

READ_AHEAD = 100
VARIANTS_READ_AT_START = 250


class RaterProgress:
    """A rater's state in a queue, held in memory.

    A method that returns labels has already counted them, and the caller must store them.
    """

    def __init__(self, queue: Queue, rater: str, blind: bool) -> None:
        self.queue, self.rater, self.blind = queue, rater, blind
        self.done: set[str] = set()
        self.skipped: set[str] = set()
        self._order = list(queue.rows)
        self._position = {item: position for position, item in enumerate(self._order)}
        self._first_open = 0
        """Every item before this position is done, skipped or unasked."""
        self._unasked: set[str] = set()
        self._asked: dict[str, ItemQuestions] = {}
        self._is_in_sample = Population.of(queue.run).has_in_sample
        self._history: dict[tuple[str, str], list[Label]] = defaultdict(list)
        # A variant may ask nothing new. Reading them now makes a small run's total exact.
        self._read(islice(queue.variants, VARIANTS_READ_AT_START))

    def counts(self) -> dict[str, int]:
        """Return `done`, `skipped` and `total`, which drops any item found to ask nothing."""
        skipped, total = len(self.skipped - self.done), len(self._order) - len(self._unasked)
        return {"done": len(self.done), "skipped": skipped, "total": total}

    def item(self, id: str) -> Item:
        if id not in self._asked:
            self._read(self._order[self._position[id] : self._position[id] + READ_AHEAD])
        return self._asked[id][0]

    def upcoming(self, count: int | None) -> list[Item]:
        """Return the next `count` open items, or all of them."""
        waiting = (self._order[position] for position in range(self._first_open, len(self._order)))
        return [self.item(id) for id in islice(filter(self._is_open, waiting), count)]

    def put_aside(self, count: int | None) -> list[Item]:
        """Return the first `count` skipped items, or all of them."""
        ids = sorted(self.skipped - self.done, key=self._position.__getitem__)
        return [*map(self.item, ids[:count])]

    def standing(self, item: Item) -> dict[str, Label]:
        """Return the rater's present answers on an item, by the question's name."""
        return {q.name: label for q in self.questions(item) if (label := self._answer(item, q))}

    def open_questions(self, item: Item) -> list[Question]:
        return [q for q in self.questions(item) if not self._answer(item, q)]

    def questions(self, item: Item) -> list[Question]:
        return self._asked[item.id][1]

    def add_labels(self, labels: Iterable[Label]) -> None:
        """Take in this rater's labels, from wherever they came."""
        names = {question.name for question in self.queue.questions}
        touched = set()
        for label in labels:
            if label.evaluator in names and (ids := self.queue.ids_of(label.item)):
                history = self._history[label.item, label.evaluator]
                if label not in history:
                    insort(history, label, key=lambda each: each.at)
                    touched.update(ids)
        self._read(touched)
        for id in touched:
            finished = id not in self._unasked and not self.open_questions(self.item(id))
            if finished:
                self.done.add(id)
            else:
                self.done.discard(id)
            self._rewind_to(id)

    def track_skips(self, kind: str, item: str | None) -> None:
        """Update the set of skipped items for an action of this kind."""
        for id in list(self.skipped) if kind == "again" else [item]:
            if id is not None and id in self._position:
                if kind == "skip":
                    self.skipped.add(id)
                else:
                    self.skipped.discard(id)
                self._rewind_to(id)

    def label(
        self, item: Item, answers: list[tuple[Question, Any, str]], behind: Mapping[str, Label]
    ) -> list[Label]:
        """Return the labels to append for these questions, answers and reasons.

        An answer to a question in `behind` is dated just before that label, which still stands.
        """
        picked, weight = self.queue.picked, self.queue.weights.get(item.id, 1.0)
        labels = []
        for q, answer, why in answers:
            label = item.label(
                q, self.rater, answer, redact(why), picked=picked, blind=self.blind, weight=weight
            )
            if q.name in behind:
                labels.append(replace(label, at=_shifted(behind[q.name].at, -1)))
                self.add_labels(labels[-1:])
            else:
                labels += self._dated([label])
        return labels

    def undo(self, undone: list[Label]) -> list[Label]:
        """Return the labels to append to reverse `undone`."""
        restoring = []
        for key in dict.fromkeys((label.item, label.evaluator) for label in undone):
            own = [label for label in undone if (label.item, label.evaluator) == key]
            before = {_provenance(each): each for each in self._history[key] if each.at < own[0].at}
            new = {_provenance(each): each for each in own if _provenance(each) not in before}
            restoring += [replace(each, label=None, reason="") for each in new.values()]
            restoring += sorted(before.values(), key=lambda each: each.at)
        return self._dated(restoring)

    def advance(self) -> list[Label]:
        """Move to the first open item, and return the labels to append for the items passed.

        An item that already has a blind label is not asked again, but its label joins the random
        sample. Otherwise the sample would lack exactly the items that someone once chose.
        """
        joined = []
        while self._first_open < len(self._order):
            position, id = self._first_open, self._order[self._first_open]
            if self._is_open(id):
                break
            if self._is_random_sample and id not in self._unasked:
                joined += self._dated(self._labels_joining_sample(self.item(id)))
            self._first_open = position + 1
        return joined

    @property
    def _is_random_sample(self) -> bool:
        return self.blind and self.queue.picked == "random"

    def _is_open(self, id: str) -> bool:
        if id in self.done or id in self.skipped:
            return False
        self.item(id)
        return id not in self._unasked

    def _answer(self, item: Item, question: Question) -> Label | None:
        """Return the rater's existing answer, if any. A random sample accepts only blind ones."""
        history = self._history_under_rubric(item, question)
        if not self._is_random_sample:
            return _current_label(history)
        blind = [label for label in history if label.blind]
        sampled = [label for label in blind if self._is_in_sample(label)]
        return _current_label(sampled) or _current_label(blind)

    def _labels_joining_sample(self, item: Item) -> Iterator[Label]:
        for question in self.questions(item):
            if (label := self._answer(item, question)) and not self._is_in_sample(label):
                weight = self.queue.weights.get(item.id, 1.0)
                last = self._history_under_rubric(item, question)[-1]
                yield replace(label, picked="random", source_run=item.run.origin, weight=weight)
                if last is not label:  # A later correction still counts for tuning.
                    yield last

    def _history_under_rubric(self, item: Item, question: Question) -> list[Label]:
        history = self._history.get((item.hash, question.name), ())
        return [label for label in history if item.fits(label, question)]

    def _dated(self, labels: Iterable[Label]) -> list[Label]:
        """Count these labels, and return them dated now, or just after any that they replace."""
        dated = []
        for label in list(labels):
            at = now()
            history = self._history[label.item, label.evaluator]
            if history and history[-1].at >= at:
                at = _shifted(history[-1].at, 1)
            dated.append(replace(label, at=at))
            self.add_labels(dated[-1:])
        return dated

    def _rewind_to(self, id: str) -> None:
        self._first_open = min(self._first_open, self._position[id])

    def _read(self, ids: Iterable[str]) -> None:
        if unread := [id for id in ids if id not in self._asked]:
            for item, questions in self.queue.read(unread):
                self._asked[item.id] = item, questions
                if not questions:
                    self._unasked.add(item.id)


def _shifted(at: str, microseconds: int) -> str:
    moment = datetime.fromisoformat(at) + timedelta(microseconds=microseconds)
    return moment.isoformat(timespec="microseconds")


def _current_label(history: list[Label]) -> Label | None:
    """Return the latest label, unless it is a withdrawal."""
    return history[-1] if history and history[-1].label is not None else None


def _provenance(label: Label) -> tuple[Any, ...]:
    """Return the fields that decide what a label may be used for."""
    return label.picked, label.source_run, label.blind, label.rubric
