"""Fitting a cut, or a head on the model's states, to people's labels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax
from threadpoolctl import threadpool_limits

from workbench.evaluators.base import Attempt, Evaluator
from workbench.evaluators.fit import Fit
from workbench.evaluators.weighing import weighings
from workbench.models.backend import Weighing
from workbench.records import Score
from workbench.stats.logistic import held_out_logits, regress

HEAD_PENALTIES = (0.3, 0.03, 0.003)


class Watched(Evaluator):
    """Asks just what the judge would, and keeps how its model leant on each case."""

    def __init__(self, judge: Evaluator) -> None:
        self.judge, self.name, self.version = judge, judge.name, judge.version
        self.needs, self.scale, self.pass_at = judge.needs, judge.scale, judge.pass_at
        self.seen: dict[str, list[Weighing]] = {}

    async def score(self, attempt: Attempt) -> Score:
        self.seen[attempt.case.id] = []
        token = weighings.set(self.seen[attempt.case.id])
        try:
            return await self.judge.score(attempt)
        finally:
            weighings.reset(token)


class Fitted(NamedTuple):
    fit: Fit
    held_out: np.ndarray
    """The answer to each row, from a fit that saw nothing of its cluster."""
    loss: float
    """The log loss of those fits."""


def fits(found: Sequence[Weighing], labels: Sequence[int], cluster: np.ndarray) -> list[Fitted]:
    """A cut and, if the model shows its states, a head. A label is the number of an answer."""
    if len({*labels}) < 2 or len({*cluster}) < 2:
        return []
    old, wanted = np.array([each.logits for each in found]), np.asarray(labels, int)

    def fitted(states: np.ndarray, penalty: float) -> Fitted:
        slope, bias, weights = regress(old, states, wanted, penalty)
        rows = tuple(map(tuple, weights.tolist())) if weights.size else ()
        logits = held_out_logits(old, states, wanted, cluster, penalty)
        loss = -log_softmax(logits, axis=1)[range(len(old)), wanted].mean()
        fit = Fit(round(slope, 4), tuple(bias.round(4).tolist()), rows)
        return Fitted(fit, logits.argmax(1), float(loss))

    # NumPy and SciPy each have a pool of threads, which spin while the other has its short turn.
    with threadpool_limits(1, "blas"):
        made = [fitted(np.empty((len(old), 0)), 0)]
        if all(each.state for each in found):
            states = np.array([each.state for each in found])
            heads = (fitted(states, each) for each in HEAD_PENALTIES)
            made.append(min(heads, key=lambda head: head.loss))
    return made
