"""Where one rater stands in a queue, and the labels to append for each thing that they do."""

from __future__ import annotations

from bisect import insort
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import islice
from typing import Any

from workbench.analysis.items import Item
from workbench.annotation.queues import Asked, Queue
from workbench.evaluators.question import Question
from workbench.records import Label, now
from workbench.secrets import redact

READ_AHEAD = 100


class Standing:
    """Held in memory. Each method that returns labels has noted them: the caller stores them."""

    def __init__(self, queue: Queue, rater: str, blind: bool) -> None:
        self.queue, self.rater, self.blind = queue, rater, blind
        self.done: set[str] = set()
        self.skipped: set[str] = set()
        self._order = list(queue.rows)
        self._place = {item: place for place, item in enumerate(self._order)}
        self._passed = 0
        """Every item before this place is done, skipped or unasked."""
        self._unasked: set[str] = set()
        self._asked: dict[str, Asked] = {}
        self._origins = queue.run.origins()
        self._history: dict[tuple[str, str], list[Label]] = defaultdict(list)
        self._read(islice(queue.later_places, 250))  # So that a small run's total is exact.

    def progress(self) -> dict[str, int]:
        """Places at which nothing is asked leave the total as the queue comes to them."""
        skipped, total = len(self.skipped - self.done), len(self._order) - len(self._unasked)
        return {"done": len(self.done), "skipped": skipped, "total": total}

    def item(self, id: str) -> Item:
        if id not in self._asked:
            self._read(self._order[self._place[id] : self._place[id] + READ_AHEAD])
        return self._asked[id][0]

    def upcoming(self, count: int | None) -> list[Item]:
        waiting = (self._order[place] for place in range(self._passed, len(self._order)))
        return [self.item(id) for id in islice(filter(self._is_open, waiting), count)]

    def open_questions(self, item: Item) -> list[Question]:
        return [q for q in self.questions(item) if not self._answer(item, q)]

    def questions(self, item: Item) -> list[Question]:
        return self._asked[item.id][1]

    def note(self, labels: Iterable[Label]) -> None:
        """Take in this rater's labels, from wherever they came."""
        names = {question.name for question in self.queue.questions}
        touched = set()
        for label in labels:
            if label.evaluator in names and (ids := self.queue.places_of(label.item)):
                history = self._history[label.item, label.evaluator]
                if label not in history:
                    insort(history, label, key=lambda each: each.at)
                    touched.update(ids)
        self._read(touched)
        for id in touched:
            finished = id not in self._unasked and not self.open_questions(self.item(id))
            (self.done.add if finished else self.done.discard)(id)
            self._go_back_to(id)

    def step(self, kind: str, item: str | None) -> None:
        """Follow which items are skipped."""
        for id in list(self.skipped) if kind == "again" else [item]:
            if id is not None and id in self._place:
                (self.skipped.add if kind == "skip" else self.skipped.discard)(id)
                self._go_back_to(id)

    def label(self, item: Item, answers: list[tuple[Question, Any, str]]) -> list[Label]:
        picked, weight = self.queue.picked, self.queue.weights.get(item.id, 1.0)
        return self._append(
            item.label(
                q, self.rater, answer, redact(why), picked=picked, blind=self.blind, weight=weight
            )
            for q, answer, why in answers
        )

    def undo(self, undone: list[Label]) -> list[Label]:
        """Labels after which the last word of every kind is what it was before `undone`."""
        restoring = []
        for key in dict.fromkeys((label.item, label.evaluator) for label in undone):
            own = [label for label in undone if (label.item, label.evaluator) == key]
            before = {_kind(each): each for each in self._history[key] if each.at < own[0].at}
            new = {_kind(each): each for each in own if _kind(each) not in before}
            restoring += [replace(each, label=None, reason="") for each in new.values()]
            restoring += sorted(before.values(), key=lambda each: each.at)
        return self._append(restoring)

    def advance(self) -> list[Label]:
        """Move up to the first open item. Blind labels on the way join the random sample.

        Were they passed over, the sample would lack just the items that someone once chose.
        """
        joined = []
        while self._passed < len(self._order):
            place, id = self._passed, self._order[self._passed]
            if self._is_open(id):
                break
            if self._samples and id not in self._unasked:
                joined += self._append(self._joining(self.item(id)))
            self._passed = place + 1
        return joined

    @property
    def _samples(self) -> bool:
        return self.blind and self.queue.picked == "random"

    def _is_open(self, id: str) -> bool:
        if id in self.done or id in self.skipped:
            return False
        self.item(id)
        return id not in self._unasked

    def _answer(self, item: Item, question: Question) -> Label | None:
        """The label that saves asking. For a random sample it must have been given blind."""
        history = self._fitting(item, question)
        if not self._samples:
            return _last_word(history)
        blind = [label for label in history if label.blind]
        return _last_word([label for label in blind if self._is_drawn(label)]) or _last_word(blind)

    def _joining(self, item: Item) -> Iterator[Label]:
        for question in self.questions(item):
            if (label := self._answer(item, question)) and not self._is_drawn(label):
                weight, last = (
                    self.queue.weights.get(item.id, 1.0),
                    self._fitting(item, question)[-1],
                )
                yield replace(label, picked="random", source_run=item.run.origin, weight=weight)
                if last is not label:  # A later correction still counts for tuning.
                    yield last

    def _is_drawn(self, label: Label) -> bool:
        return label.picked == "random" and label.source_run in self._origins

    def _fitting(self, item: Item, question: Question) -> list[Label]:
        history = self._history.get((item.hash, question.name), ())
        return [label for label in history if item.fits(label, question)]

    def _append(self, labels: Iterable[Label]) -> list[Label]:
        """Date each one by our clock, and after all that it replaces."""
        dated = []
        for label in list(labels):
            at = now()
            if (history := self._history[label.item, label.evaluator]) and history[-1].at >= at:
                after = datetime.fromisoformat(history[-1].at) + timedelta(microseconds=1)
                at = after.isoformat(timespec="microseconds")
            dated.append(replace(label, at=at))
            self.note(dated[-1:])
        return dated

    def _go_back_to(self, id: str) -> None:
        self._passed = min(self._passed, self._place[id])

    def _read(self, ids: Iterable[str]) -> None:
        if unread := [id for id in ids if id not in self._asked]:
            for item, questions in self.queue.read(unread):
                self._asked[item.id] = item, questions
                if not questions:
                    self._unasked.add(item.id)


def _last_word(history: list[Label]) -> Label | None:
    return history[-1] if history and history[-1].label is not None else None


def _kind(label: Label) -> tuple[Any, ...]:
    """All that decides what a label counts for."""
    return label.picked, label.source_run, label.blind, label.rubric
