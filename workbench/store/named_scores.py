"""A function's several named scores, each of which is an evaluator of the run.

The names are known only once it returns them. The first takes the function's own place in the
plan, and each later one is added at the end, so no stored score changes its number.
"""

from __future__ import annotations

import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from workbench.records import EvaluatorSpec, Score, to_json
from workbench.secrets import public_name
from workbench.store._sql import transaction
from workbench.store.runs import StoredRun
from workbench.store.versions import insert_versions

MAX_NAMES = 50
_NOT_RETURNED = "the function returned no such score"
_UNNAMED = "The function returned one score here, but several named ones elsewhere."


@dataclass(slots=True)
class NamedScores(Score):
    """What a function returned under several names. It has no verdict of its own."""

    scores: dict[str, Score] = field(default_factory=dict)


def as_given(specs: list[EvaluatorSpec]) -> list[tuple[str, str]]:
    """The name and version of each evaluator that the run was started with."""
    return [*dict.fromkeys((spec.get("score_of", spec["name"]), spec["version"]) for spec in specs)]


class ScorePlaces:
    """Finds the place in the plan of each named score. `flush` saves the scores given so far."""

    def __init__(self, run: StoredRun, db: sqlite3.Connection, flush: Callable[[], None]) -> None:
        self._run, self._db, self._flush = run, db, flush
        self.numbers: dict[int, dict[str, int]] = defaultdict(dict)
        """By a function's number, the number of each of its scores, by its full name."""
        first: dict[str, int] = {}
        for number, spec in enumerate(run.plan.evaluators):
            if function := spec.get("score_of"):
                self.numbers[first.setdefault(function, number)][spec["name"]] = number

    def spread(self, number: int, score: Score) -> Iterator[tuple[int, Score]]:
        """Yield a score for each place that the evaluator with this number has."""
        specs, known = self._run.plan.evaluators, self.numbers.get(number, {})
        function = specs[number].get("score_of", specs[number]["name"])
        named: dict[str, Score] = {}
        if isinstance(score, NamedScores):
            named = {public_name(f"{function}.{key}"): each for key, each in score.scores.items()}
            new = [name for name in named if name not in known]
            score = Score(status="n/a", reason=_NOT_RETURNED)
            if new and (problem := self._problem(new, len(known))):
                named, score = {}, Score(status="error", reason=problem)
            elif new:
                self._add(number, function, new)
        elif score.status == "ok":
            score = Score(status="error", reason=_UNNAMED)
        for name, place in (self.numbers.get(number) or {function: number}).items():
            yield place, named.get(name, score)

    def _problem(self, new: list[str], known: int) -> str | None:
        if known + len(new) > MAX_NAMES:
            return f"The function returned more than {MAX_NAMES} different names of scores."
        taken = [spec["name"].casefold() for spec in self._run.plan.evaluators]
        taken += map(str.casefold, new)
        twice = next((name for name in new if taken.count(name.casefold()) > 1), None)
        return twice and f'Two scores are called "{twice}". Give each its own name.'

    def _add(self, number: int, function: str, names: list[str]) -> None:
        """Add these scores to the plan, and to the rows that were scored without them."""
        self._flush()
        run, db, specs = self._run, self._db, self._run.plan.evaluators
        own = {"run": run.number, "function": number}
        with run.workspace.explaining(), transaction(db):
            for name in names:
                spec = specs[number] | {"name": name, "score_of": function}
                if self.numbers[number]:
                    self.numbers[number][name] = len(specs)
                    db.execute(_FILL_IN, own | {"new": len(specs), "why": _NOT_RETURNED})
                    specs.append(spec)
                else:
                    self.numbers[number][name], specs[number] = number, spec
                    db.execute(_REFUSE_UNNAMED, own | {"why": _UNNAMED})
                insert_versions(db, [] if run.plan.purpose else [spec])
            db.execute(_SAVE_PLAN, own | {"specs": to_json(specs)})


_FILL_IN = """INSERT INTO scores (run, row, evaluator, status, passed, weight, reason)
    SELECT run, row, :new, iif(status = 'ok', 'n/a', status), iif(status = 'agent_error', 0, NULL),
    1, iif(status = 'ok', :why, reason) FROM scores WHERE run = :run AND evaluator = :function"""
_REFUSE_UNNAMED = """UPDATE scores
    SET status = 'error', passed = NULL, value = NULL, category = NULL, reason = :why
    WHERE run = :run AND evaluator = :function AND status = 'ok'"""
_SAVE_PLAN = """UPDATE runs SET plan = json_set(plan, '$.evaluators', json(:specs))
    WHERE number = :run"""
