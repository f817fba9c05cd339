"""Saves a run's results as they arrive, and remembers the answers that were paid for."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Awaitable, Callable, Iterable
from contextvars import ContextVar
from operator import attrgetter
from time import monotonic
from typing import Any

from filelock import Timeout

from workbench.errors import InputError
from workbench.records import Score, Status, to_json
from workbench.secrets import public_name, redact_json, redact_reason
from workbench.spans.recorder import current_call
from workbench.store._sql import among, connect, transaction
from workbench.store.named_scores import NamedScores, ScorePlaces
from workbench.store.runs import ScoreRow, StoredRun

FLUSH_EVERY_S = 0.05
WHOLE_RUN = -1
"""The row to which an answer belongs if it was asked for outside any row."""
# The columns of `scores` that are stored just as the `Score` has them.
_COPIED = [name for name in ScoreRow._fields if name not in ("row", "evaluator", "reason")]
_copied_values = attrgetter(*_COPIED)
_SAVE_SCORE = f"""REPLACE INTO scores (run, row, evaluator, reason, {", ".join(_COPIED)})
    VALUES (?, ?, ?, ?, {", ".join("?" * len(_COPIED))})"""
_MIXED = (
    "The evaluator returned the number %g here, but True or False elsewhere. "
    "Return one kind, as with bool(...)."
)
_ONLY_A_CATEGORY = "The evaluator returned only a category here, but verdicts or numbers elsewhere."


class Journal:
    """Used from one event loop. A killed process loses at most `FLUSH_EVERY_S` of results."""

    def __init__(self, run: StoredRun, reuse_answers: bool = True) -> None:
        self.run = run
        self.reuse_answers = reuse_answers
        self._opened = self._flushed = monotonic()
        self._saved = 0
        self.unsaved_cost = 0.0
        self._outputs: list[tuple[Any, ...]] = []
        self._spans: dict[int, str | None] = {}
        self._scores: list[tuple[Any, ...]] = []
        self._answers: dict[str, str] = {}
        self._uses: list[tuple[int, int, str]] = []
        self._served: dict[tuple[int, str, str, str, str], bool] = {}
        """Each row of `served_models`, and whether it has been saved."""
        self._credentials: dict[int, set[str]] = {}
        self._waiters: dict[str, list[asyncio.Future[None]]] = {}
        """For each key that is being asked for, the other callers that want its answer."""
        self._lock = run.lock()

    def __enter__(self) -> Journal:
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            raise InputError(
                f'The run "{self.run.name}" is still going, in another process or cell. '
                "Wait for it, or stop it, before resuming."
            ) from None
        try:
            self.run.check_exists()
            self._db = connect(self.run.workspace)
        except BaseException:
            self._lock.release()
            raise
        self._db.execute("PRAGMA synchronous = NORMAL")
        retried = """SELECT row FROM spans JOIN outputs USING (run, row)
            WHERE run = ? AND status = 'error'"""
        self._rows_with_old_spans = {
            row for (row,) in self._db.execute(retried, (self.run.number,))
        }
        self._places = ScorePlaces(self.run, self._db, self.flush)
        self._token = current_journal.set(self)
        self._outer_call = current_call.set(None)  # A run is no part of a trace that starts it.
        return self

    def __exit__(self, *_: object) -> None:
        current_journal.reset(self._token)
        current_call.reset(self._outer_call)
        try:
            self.flush()
        finally:
            self._db.close()
            self._lock.release()

    def add_output(
        self,
        row: int,
        item: str | None,
        status: Status,
        error: str | None,
        record: str | None,
        spans: str | None = None,
    ) -> None:
        if spans or row in self._rows_with_old_spans:
            self._spans[row] = spans
        self._outputs.append((self.run.number, row, item, status, error, record))

    def add_score(self, row: int, evaluator: int, score: Score) -> None:
        if isinstance(score, NamedScores) or evaluator in self._places.numbers:
            for number, each in self._places.spread(evaluator, score):
                self._add_one_score(row, number, each)
        else:
            self._add_one_score(row, evaluator, score)

    def _add_one_score(self, row: int, evaluator: int, score: Score) -> None:
        reason = redact_reason(
            score.reason, self._credentials.get(row, ()), score.status == "error"
        )
        if not reason.isascii():
            reason = reason.encode(errors="replace").decode()
        self._scores.append((self.run.number, row, evaluator, reason, *_copied_values(score)))

    def note_credentials(self, found: set[str]) -> None:
        """Note credentials that the current row holds, to redact any part of them from reasons."""
        self._credentials.setdefault(current_row.get(), set()).update(found)

    def add_served(self, kind: str, name: str, models: Iterable[tuple[str, str]]) -> None:
        """Note each model that an agent or an evaluator asked for, and the one that answered."""
        for asked, reported in models:
            self._served.setdefault((self.run.number, kind, name, asked, reported), False)

    def is_due(self) -> bool:
        """Whether to flush: an interval has passed, or an interval's usual results are waiting."""
        now = monotonic()
        unsaved = len(self._outputs) + len(self._scores)
        burst = unsaved * (now - self._opened) > self._saved * FLUSH_EVERY_S
        return burst or now > self._flushed + FLUSH_EVERY_S

    def flush(self, finished: bool = False) -> None:
        if self._outputs or self._scores or self._uses or finished:
            db = self._db
            with self.run.workspace.explaining(), transaction(db):
                db.executemany("REPLACE INTO outputs VALUES (?, ?, ?, ?, ?, ?)", self._outputs)
                for row, spans in self._spans.items():
                    key = self.run.number, row
                    if spans:
                        db.execute("REPLACE INTO spans VALUES (?, ?, ?)", (*key, spans))
                    else:
                        db.execute("DELETE FROM spans WHERE run = ? AND row = ?", key)
                db.executemany(_SAVE_SCORE, self._scores)
                db.executemany("REPLACE INTO answers VALUES (?, ?)", self._answers.items())
                db.executemany("INSERT OR IGNORE INTO answer_uses VALUES (?, ?, ?)", self._uses)
                for (run, *names), is_saved in self._served.items():
                    if not is_saved:
                        served = run, *map(public_name, names)
                        db.execute("REPLACE INTO served_models VALUES (?, ?, ?, ?, ?)", served)
                if finished or self.unsaved_cost:
                    db.execute(
                        "UPDATE runs SET finished = ?, cost = cost + ? WHERE number = ?",
                        (finished, self.unsaved_cost, self.run.number),
                    )
            self._saved += len(self._outputs) + len(self._scores)
            self._outputs, self._scores, self._answers, self.unsaved_cost = [], [], {}, 0.0
            self._uses, self._spans, self._served = [], {}, dict.fromkeys(self._served, True)
        self._flushed = monotonic()

    def excuse(self, rows: list[int]) -> None:
        """Turn these agent errors into `error` rows, which are not counted and are retried."""
        self.flush()
        listed, numbers = among("row", rows)
        where = f"run = ? AND status = 'agent_error' AND {listed}"
        with self.run.workspace.explaining(), transaction(self._db):
            for table, cleared in ("outputs", ""), ("scores", ", passed = NULL, value = NULL"):
                changed = f"UPDATE {table} SET status = 'error'{cleared} WHERE {where}"
                self._db.execute(changed, (self.run.number, numbers))

    def refuse_mixed(self, evaluator: int) -> None:
        """Turn an evaluator's bare numbers or categories into errors, if it gave more elsewhere."""
        own = "run = :run AND evaluator = :evaluator AND status = 'ok'"
        with self.run.workspace.explaining():
            for number in self._places.numbers.get(evaluator, {"": evaluator}).values():
                for kind, why in ("coalesce(passed, value)", _ONLY_A_CATEGORY), ("passed", _MIXED):
                    self._db.execute(
                        f"""UPDATE scores SET status = 'error', value = NULL, category = NULL,
                        reason = printf(:why, value) WHERE {own} AND {kind} IS NULL
                        AND EXISTS (SELECT 1 FROM scores WHERE {own} AND {kind} IS NOT NULL)""",
                        {"run": self.run.number, "evaluator": number, "why": why},
                    )

    async def once(self, key: str, ask: Callable[[], Awaitable[Any]]) -> Any:
        """Return the cached JSON value for `key`, or else await `ask` once and cache its result."""
        if self.reuse_answers:
            while key in self._waiters:
                waiter = asyncio.get_running_loop().create_future()
                self._waiters[key].append(waiter)
                await waiter
            if (known := self.recall(key)) is not None:
                return json.loads(known)
            self._waiters[key] = []
        try:
            answer = await ask()
            self.remember(key, answer)
            return answer
        finally:
            for waiter in self._waiters.pop(key, ()):
                if not waiter.cancelled():
                    waiter.set_result(None)

    def remember(self, key: str, answer: Any) -> None:
        """Cache an answer, unless it holds a credential: redacting it would change the answer."""
        text, credentials = to_json(answer), self._credentials.get(current_row.get(), ())
        if redact_json(text) == text and (
            not credentials or redact_reason(text, credentials) == text
        ):
            self._answers[key] = text
            self._uses.append((self.run.number, current_row.get(), key))

    def recall(self, key: str) -> str | None:
        """Return the JSON text of the answer that is cached under `key`, if there is one."""
        if (answer := self._answers.get(key)) is None:
            found = self._db.execute("SELECT answer FROM answers WHERE key = ?", (key,)).fetchone()
            answer = found and found[0]
        if answer is not None:
            self._uses.append((self.run.number, current_row.get(), key))
        return answer


current_journal: ContextVar[Journal | None] = ContextVar("workbench_journal", default=None)
current_row: ContextVar[int] = ContextVar("workbench_row", default=WHOLE_RUN)
"""The row that is being answered or scored, to which its cached answers belong."""
