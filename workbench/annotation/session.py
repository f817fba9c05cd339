"""One rater at work on one queue. The panel, the link, the packet and plain code all use this."""

from __future__ import annotations

import math
import threading
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import accumulate
from typing import Any

from workbench.analysis.items import Item
from workbench.annotation.cards import Render, add_opinions, cards_for
from workbench.annotation.notes import NOTE, as_answer, is_note
from workbench.annotation.queues import Queue, task_queue
from workbench.annotation.rater_progress import RaterProgress
from workbench.errors import InputError, choices
from workbench.evaluators.question import Question
from workbench.records import Label, digest, to_json
from workbench.store.backup import warn_of_loss
from workbench.store.labels import append_labels, canonical_rater
from workbench.store.runs import StoredRun
from workbench.store.tasks import Action, ActionLog, StoredTask, open_action_log
from workbench.text.names import find_name
from workbench.text.words import nfc, single_spaced
from workbench.views.media import named_in

CARDS_AHEAD = 20
LINK_CARDS_BYTES = 30_000
"""A reply to a link holds one card, and no more than this of others, so that it arrives soon."""
MAX_REASON_LENGTH = 2000
MAX_NAME_LENGTH = 100

Answer = bool | int | str


def rater_name(given: Any) -> str:
    """Return a rater's name in its standard form, or raise `InputError`."""
    name = single_spaced(nfc(given)) if isinstance(given, str) else ""
    if not 0 < len(name) <= MAX_NAME_LENGTH:
        raise InputError(
            f"{given!r:.60} is not a rater's name. Expected up to {MAX_NAME_LENGTH} characters, "
            'like "asha".'
        )
    return name


def task_rater(task: StoredTask, given: Any) -> str:
    """Return a rater's name as the task spells it."""
    name = rater_name(given)
    if known := find_name(name, task.raters):
        return known
    raise InputError(f'"{name}" is not a rater of this task. {choices(name, task.raters)}')


def task_session(run: StoredRun, task: StoredTask, rater: Any) -> Session:
    """Open a session on one rater's share of a task."""
    name = task_rater(task, rater)
    return Session(task_queue(run, task, name), name)


def reason_text(given: Any) -> str:
    """Return a label's reason, trimmed, or raise `InputError`."""
    if given is None or (isinstance(given, float) and math.isnan(given)):  # A frame's blank cell.
        return ""
    if not isinstance(given, str) or len(given) > MAX_REASON_LENGTH:
        raise InputError(f"A reason is text of up to {MAX_REASON_LENGTH:,} characters.")
    return given.strip()


class Session:
    """One rater's work on one queue, as `wb.labelling` returns it.

    All its state is in the workspace, so a new session goes on where the last one stopped.
    """

    def __init__(self, queue: Queue, rater: str, blind: bool = True) -> None:
        self.queue, self.blind = queue, blind
        self._workspace = queue.run.workspace
        self.rater = canonical_rater(self._workspace, rater)
        self._lock = threading.RLock()
        self._progress: RaterProgress | None = None
        self._cursor = 0
        self._undoable: list[str] = []

    @property
    def item(self) -> Item | None:
        """The next item, with its `.case` and `.output`. None when all are done or skipped."""
        with self._step() as (progress, _):
            return next(iter(progress.upcoming(1)), None)

    def label(
        self, answer: Answer | Mapping[str, Answer], reason: str | Mapping[str, str] = ""
    ) -> None:
        """Label `.item`. The label is on the disk when this returns.

        Args:
            answer: True or False, a rating, or "n/a". With several questions, a dict by name.
            reason: Why. With several questions, it may be a dict by name too.
        """
        with self._step() as (progress, log):
            item = _next_item(progress)
            if not isinstance(answer, Mapping):
                names = [question.name for question in progress.open_questions(item)]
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
            done = self._act(progress, log, kind="label", item=item.id, answers=answers)
            self._undoable.append(done)

    def note(self, text: str) -> None:
        """Leave a free note on `.item`, in a session that takes notes.

        Args:
            text: What went wrong, one fault a line; or "fine".
        """
        self.label({NOTE.name: False}, text)

    def skip(self) -> None:
        """Put `.item` aside, until `again`."""
        with self._step() as (progress, log):
            self._undoable.append(
                self._act(progress, log, kind="skip", item=_next_item(progress).id)
            )

    def undo(self) -> None:
        """Take back this session's last label or skip."""
        with self._step() as (progress, log):
            if not self._undoable:
                raise InputError("There is nothing to undo.")
            self._act(progress, log, kind="undo", of=self._undoable[-1])
            self._undoable.pop()

    def again(self) -> None:
        """Bring back the skipped items."""
        with self._step() as (progress, log):
            self._act(progress, log, kind="again")

    def progress(self) -> dict[str, int]:
        """Return the numbers of items `done` and `skipped`, and the `total`."""
        with self._step() as (progress, _):
            return progress.counts()

    def __repr__(self) -> str:
        return "<{rater}: {done:,} of {total:,} done>".format(rater=self.rater, **self.progress())

    # The methods below serve `assets/label.js`.

    def heading(self) -> dict[str, Any]:
        """Return what the browser needs before the first card."""
        warn_of_loss(self._workspace)
        questions = self.queue.questions
        return {
            "queue": self.queue.id,
            "edition": digest([question.version for question in questions]),
            "examples": [(q.name, q.scale_images) for q in questions if q.scale_images],
            "rater": self.rater,
            "blind": self.blind,
            "longestReason": MAX_REASON_LENGTH,
            "takesNotes": all(map(is_note, questions)),
        }

    def sync(
        self,
        actions: Any = (),
        have: Any = (),
        render: Render | None = None,
        ahead: int | None = CARDS_AHEAD,
        by_link: bool = False,
    ) -> dict[str, Any]:
        """Store a browser's actions, and tell it what comes next.

        Args:
            actions: As the browser sent them. One that was stored before adds nothing.
            have: The ids of the items whose cards the browser holds.
            render: Draws an item in place of its transcript.
            ahead: How many items to list. None lists all.
            by_link: Cards name their files and come a few at a time, for a slow connection.

        Returns:
            The `next` ids and the skipped ones for `later`, their missing `cards`, why any action
            was `refused`, whether one `replaced` an answer given elsewhere, and the counts.
        """
        with self._step() as (progress, log):
            _, refused, replaced = self._record(progress, log, actions, is_packet=False)
            progress = self._progress or self._catch_up(log)
            items, later = progress.upcoming(ahead), progress.put_aside(ahead)
            new = [item for item in items + later if item.id not in have]
            cards = cards_for(new, progress.open_questions, render, not by_link, self.blind)
            if by_link:
                sizes = accumulate(len(to_json(each)) for each in cards[1:])
                del cards[1 + sum(size <= LINK_CARDS_BYTES for size in sizes) :]
            for each in cards:
                each["signs"] = self.queue.signs.get(each["id"], [])
            if new and not self.blind:
                add_opinions(cards, self.queue.run, new, self.rater)
            return progress.counts() | {
                "next": [item.id for item in items],
                "later": [item.id for item in later],
                "cards": cards,
                "refused": refused,
                "replaced": replaced,
            }

    def files_on(self, item: str) -> list[str]:
        """Return the keys of the files that an item's card shows, or none if it is another's."""
        if item not in self.queue.rows:
            return []
        with self._step() as (progress, _):
            cards = cards_for([progress.item(item)], progress.questions, None, whole=False)
        return named_in(to_json(cards).encode())

    def packet_data(self) -> dict[str, Any]:
        """Return the cards and counts for a packet: all that is not done, skipped items last."""
        with self._step() as (progress, _):
            items = progress.upcoming(None) + progress.put_aside(None)
            cards = cards_for(items, progress.open_questions, None)
            following = {"next": [item.id for item in items], "later": [], "cards": cards}
            return following | progress.counts() | {"skipped": 0}

    def record_packet(self, actions: Any) -> tuple[list[Label], dict[str, str]]:
        """Call `_record` for a packet's actions. The caller stores all their labels, or none."""
        with self._step() as (progress, log):
            return self._record(progress, log, actions, is_packet=True)[:2]

    def _record(
        self, progress: RaterProgress, log: ActionLog, given: Any, is_packet: bool
    ) -> tuple[list[Label], dict[str, str], bool]:
        """Store actions. Return their labels, why any was refused, and if any changed an answer.

        An action is kept with its labels, so the same ones come back however often it is sent.
        A packet can't say when it was answered, so it overrules only its own answers.
        """
        if not isinstance(given, list | tuple) or not all(map(_has_an_id, given)):
            raise InputError("Expected a list of actions, each with an id.")
        if not given:
            return [], {}, False
        sent = [action["id"] for action in given]
        undone = [action["of"] for action in given if type(action.get("of")) is str]
        stored = log.find([*sent, *undone])
        known, new, refused, replaced = dict(stored), [], {}, False
        own = {label for action in stored.values() for label in action.labels}
        for action in given:
            id = action["id"]
            if id in known:
                progress.add_labels(known[id].labels)
                continue
            try:
                item = _item_of(progress, action, known)
                standing = progress.standing(item) if item else {}
                others = {name: label for name, label in standing.items() if label not in own}
                known[id] = _apply(progress, action, item, known, others if is_packet else {})
            except InputError as error:
                refused[id] = str(error)
                continue
            new.append(known[id])
            own.update(known[id].labels)
            if item and action["kind"] == "label":
                now = progress.standing(item)
                replaced |= any(now[name].label != old.label for name, old in others.items())
        labels, lost_race = log.commit(sent, stored, new, with_labels=not is_packet)
        if lost_race:
            self._progress = None
        return labels, refused, replaced

    def _act(self, progress: RaterProgress, log: ActionLog, **action: Any) -> str:
        """Store one new action, and return its id."""
        id = uuid.uuid4().hex
        _, refused, _ = self._record(progress, log, [action | {"id": id}], is_packet=False)
        if refused:
            raise InputError(refused[id])
        return id

    @contextmanager
    def _step(self) -> Iterator[tuple[RaterProgress, ActionLog]]:
        """Lock the session, and yield its up-to-date progress and its open log."""
        with self._lock, open_action_log(self._workspace, self.queue.id, self.rater) as log:
            try:
                yield self._catch_up(log), log
            except BaseException:
                self._progress = None  # It may be ahead of the disk, so it is read again.
                raise

    def _catch_up(self, log: ActionLog) -> RaterProgress:
        """Return the progress, with whatever any process has stored since the last step."""
        if self._progress is None:
            self._progress = RaterProgress(self.queue, self.rater, self.blind)
            self._cursor = 0
            for kind, item in log.history():
                self._progress.track_skips(kind, item)
        progress = self._progress
        labels, self._cursor = log.labels_after(self._cursor)
        progress.add_labels(labels)
        if joined := progress.advance():
            append_labels(self._workspace, joined)
        return progress


def _next_item(progress: RaterProgress) -> Item:
    if not (items := progress.upcoming(1)):
        raise InputError(f"{progress.rater} has no item left to label.")
    return items[0]


def _has_an_id(action: Any) -> bool:
    id = action.get("id") if isinstance(action, dict) else None
    return isinstance(id, str) and id.isascii() and 0 < len(id) <= MAX_NAME_LENGTH


def _item_of(
    progress: RaterProgress, action: dict[str, Any], known: dict[str, Action]
) -> Item | None:
    """Check an action as the browser sent it, and return the item that it is about, if any."""
    kind, id = action.get("kind"), str(action.get("item"))
    if kind == "again":
        return None
    if kind == "undo":
        undone = known.get(str(action.get("of")))
        if undone is None or undone.kind not in ("label", "skip"):
            raise InputError("There is no such label or skip to undo.")
        id = str(undone.item)
    elif kind not in ("label", "skip"):
        raise InputError(f"{kind!r:.40} is not something that a rater can do.")
    if id not in progress.queue.rows:
        raise InputError(f"The item {id!r:.40} is not one of {progress.rater}'s.")
    return progress.item(id)


def _apply(
    progress: RaterProgress,
    action: dict[str, Any],
    item: Item | None,
    known: dict[str, Action],
    kept: dict[str, Label],
) -> Action:
    """Apply an action, and return it with its labels. The answers in `kept` go on standing."""
    kind, labels = action["kind"], []
    if kind == "undo":
        undone = known[str(action["of"])].labels
        labels = progress.undo([label for label in undone if label.evaluator not in kept])
    elif item and kind == "label":
        answers = _answers(progress.questions(item), action.get("answers"))
        labels = progress.label(item, answers, behind=kept)
    id = item.id if item else None
    progress.track_skips(kind, id)
    return Action(action["id"], kind, id, labels + progress.advance())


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
        if is_note(asked[name]):
            label, reason = as_answer(label, reason)
        answers.append((asked[name], label, reason))
    return answers
