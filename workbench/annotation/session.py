"""One rater at work on one queue. The panel, the link, the packet and plain code all use this."""

from __future__ import annotations

import math
import sqlite3
import threading
import uuid
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any
from unicodedata import normalize

from workbench.analysis.items import Item
from workbench.annotation.cards import Render, add_opinions, cards_of
from workbench.annotation.queues import Queue
from workbench.annotation.rater_progress import Standing
from workbench.errors import InputError, choices
from workbench.evaluators.question import Question
from workbench.records import Label
from workbench.store.labels import append_labels, insert_labels, known_as, labels_since
from workbench.store.tasks import Action, read_actions, save_actions, steps_taken
from workbench.store.workspace import transaction

CARDS_AHEAD = 20
LONGEST_REASON = 2000
LONGEST_NAME = 100


def rater_name(given: Any) -> str:
    name = " ".join(normalize("NFC", given).split()) if isinstance(given, str) else ""
    if not 0 < len(name) <= LONGEST_NAME:
        raise InputError(
            f"{given!r:.60} is not a rater's name. Expected up to {LONGEST_NAME} characters, "
            'like "asha".'
        )
    return name


def reason_text(given: Any) -> str:
    if given is None or (isinstance(given, float) and math.isnan(given)):  # A frame's blank cell.
        return ""
    if not isinstance(given, str) or len(given) > LONGEST_REASON:
        raise InputError(f"A reason is text of up to {LONGEST_REASON:,} characters.")
    return given.strip()


class Session:
    """All its state is in the workspace, so a new session goes on where the last one stopped."""

    def __init__(self, queue: Queue, rater: str, blind: bool = True) -> None:
        self.queue, self.blind = queue, blind
        self._workspace = queue.run.workspace
        self.rater = known_as(self._workspace, rater)
        self._lock = threading.RLock()
        self._standing: Standing | None = None
        self._mark = 0
        self._undoable: list[str] = []

    @property
    def item(self) -> Item | None:
        """The next item, with its `.case` and `.output`. None when all are done or skipped."""
        with self._current() as (standing, _):
            return next(iter(standing.upcoming(1)), None)

    def label(self, answer: Any, reason: str | Mapping[str, str] = "") -> None:
        """Label `.item`. With several questions, `answer` is a dict by name, as `reason` may be."""
        with self._current() as (standing, db):
            item = _next(standing)
            if not isinstance(answer, Mapping):
                names = [question.name for question in standing.open_questions(item)]
                if len(names) > 1:
                    example = ", ".join(f'"{name}": ...' for name in names)
                    raise InputError(f"This item has several questions. Expected {{{example}}}.")
                answer = {names[0]: answer}
            reasons = reason if isinstance(reason, Mapping) else dict.fromkeys(answer, reason)
            if stray := next((str(name) for name in reasons if name not in answer), None):
                raise InputError(f'"{stray}" has a reason but no answer. {choices(stray, answer)}')
            answers = {
                n: {"label": said, "reason": reasons.get(n, "")} for n, said in answer.items()
            }
            done = self._do(standing, db, kind="label", item=item.id, answers=answers)
            self._undoable.append(done)

    def skip(self) -> None:
        """Put `.item` aside, until `again`."""
        with self._current() as (standing, db):
            self._undoable.append(self._do(standing, db, kind="skip", item=_next(standing).id))

    def undo(self) -> None:
        """Take back this session's last label or skip."""
        with self._current() as (standing, db):
            if not self._undoable:
                raise InputError("There is nothing to undo.")
            self._do(standing, db, kind="undo", of=self._undoable[-1])
            self._undoable.pop()

    def again(self) -> None:
        """Bring back the skipped items."""
        with self._current() as (standing, db):
            self._do(standing, db, kind="again")

    def progress(self) -> dict[str, int]:
        with self._current() as (standing, _):
            return standing.progress()

    def __repr__(self) -> str:
        return "<{rater}: {done:,} of {total:,} done>".format(rater=self.rater, **self.progress())

    # The rest is what `assets/label.js` talks to.

    def heading(self) -> dict[str, Any]:
        return {
            "queue": self.queue.id,
            "rater": self.rater,
            "blind": self.blind,
            "longestReason": LONGEST_REASON,
        }

    def sync(
        self,
        actions: Any = (),
        have: Any = (),
        render: Render | None = None,
        ahead: int | None = CARDS_AHEAD,
    ) -> dict[str, Any]:
        """Store actions, and say what comes next, with any cards that the browser lacks."""
        with self._current() as (standing, db):
            _, refused = self._record(standing, db, actions, with_labels=True)
            standing = self._standing or self._caught_up(db)
            items = standing.upcoming(ahead)
            new = [item for item in items if item.id not in have]
            cards = cards_of(new, standing.open_questions, render)
            if new and not self.blind:
                add_opinions(cards, self.queue.run, new, self.rater)
            following = {"next": [item.id for item in items], "cards": cards}
            return following | {"refused": refused} | standing.progress()

    def packed(self) -> dict[str, Any]:
        """What a packet starts from: every item that is not done, the skipped ones last."""
        with self._current() as (standing, _):
            items = [
                *standing.upcoming(None),
                *map(standing.item, standing.skipped - standing.done),
            ]
            cards = cards_of(items, standing.open_questions, None)
            following = {"next": [item.id for item in items], "cards": cards}
            return following | standing.progress() | {"skipped": 0}

    def handed_back(self, actions: Any) -> tuple[list[Label], dict[str, str]]:
        """`_record` for a packet's actions. The caller stores the labels, or none of them."""
        with self._current() as (standing, db):
            return self._record(standing, db, actions, with_labels=False)

    def _record(
        self, standing: Standing, db: sqlite3.Connection, given: Any, with_labels: bool
    ) -> tuple[list[Label], dict[str, str]]:
        """Store actions. Returns their labels, and why any action was refused, by id.

        An action is kept with its labels, so the same ones come back however often it is sent.
        """
        if not isinstance(given, list | tuple) or not all(map(_has_an_id, given)):
            raise InputError("Expected a list of actions, each with an id.")
        if not given:
            return [], {}
        owner = db, self.queue.id, self.rater
        named = [each[key] for each in given for key in ("id", "of") if type(each.get(key)) is str]
        known, new, refused = read_actions(*owner, named), [], {}
        for each in given:
            if each["id"] in known:
                standing.note(known[each["id"]].labels)
                continue
            try:
                known[each["id"]] = _apply(standing, each, known)
                new.append(known[each["id"]])
            except InputError as error:
                refused[each["id"]] = str(error)
        with transaction(db):
            if save_actions(*owner, new) < len(new):  # Another process was first.
                known, self._standing = read_actions(*owner, named), None
            kept = dict.fromkeys(each["id"] for each in given if each["id"] in known)
            labels = [label for id in kept for label in known[id].labels]
            if with_labels:
                insert_labels(db, labels)
        return labels, refused

    def _do(self, standing: Standing, db: sqlite3.Connection, **action: Any) -> str:
        id = uuid.uuid4().hex
        if refused := self._record(standing, db, [action | {"id": id}], with_labels=True)[1]:
            raise InputError(refused[id])
        return id

    @contextmanager
    def _current(self) -> Iterator[tuple[Standing, sqlite3.Connection]]:
        """The standing, and one connection for all of a step. After a fault it is read afresh."""
        with self._lock, closing(self._workspace.connect()) as db:
            try:
                with self._workspace.explaining():
                    yield self._caught_up(db), db
            except BaseException:
                self._standing = None
                raise

    def _caught_up(self, db: sqlite3.Connection) -> Standing:
        if (standing := self._standing) is None:
            standing = self._standing = Standing(self.queue, self.rater, self.blind)
            self._mark = 0
            for kind, item in steps_taken(self._workspace, self.queue.id, self.rater):
                standing.step(kind, item)
        labels, self._mark = labels_since(db, self.rater, self._mark)
        standing.note(labels)
        if joined := standing.advance():
            append_labels(self._workspace, joined)
        return standing


def _next(standing: Standing) -> Item:
    if not (items := standing.upcoming(1)):
        raise InputError(f"{standing.rater} has no item left to label.")
    return items[0]


def _has_an_id(action: Any) -> bool:
    id = action.get("id") if isinstance(action, dict) else None
    return isinstance(id, str) and id.isascii() and 0 < len(id) <= LONGEST_NAME


def _apply(standing: Standing, action: dict[str, Any], known: dict[str, Action]) -> Action:
    kind, item, labels = action.get("kind"), None, []
    if kind == "undo":
        undone = known.get(str(action.get("of")))
        if undone is None or undone.kind not in ("label", "skip"):
            raise InputError("There is no such label or skip to undo.")
        item, labels = undone.item, standing.undo(undone.labels)
    elif kind in ("label", "skip"):
        if (item := str(action.get("item"))) not in standing.queue.rows:
            raise InputError(f"The item {item!r:.40} is not one of {standing.rater}'s.")
        if kind == "label":
            labelled = standing.item(item)
            answers = _answers(standing.questions(labelled), action.get("answers"))
            labels = standing.label(labelled, answers)
    elif kind != "again":
        raise InputError(f"{kind!r:.40} is not something that a rater can do.")
    standing.step(kind, item)
    return Action(action["id"], kind, item, labels + standing.advance())


def _answers(questions: list[Question], given: Any) -> list[tuple[Question, Any, str]]:
    if not (given and isinstance(given, dict) and all(type(a) is dict for a in given.values())):
        raise InputError("The label has no answer.")
    asked = {question.name: question for question in questions}
    answers = []
    for name, answer in given.items():
        if name not in asked:
            raise InputError(
                f'"{name!s:.60}" is not asked of this item. {choices(str(name), asked)}'
            )
        label, reason = asked[name].read(answer.get("label")), reason_text(answer.get("reason"))
        answers.append((asked[name], label, reason))
    return answers
