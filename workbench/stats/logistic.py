"""Logistic regression that corrects a model's own logits, with or without its hidden states."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

FOLDS = 10
BIAS_PENALTY = 0.05
MIN_SLOPE = 0.01


class Coefficients(NamedTuple):
    slope: float
    bias: np.ndarray
    weights: np.ndarray
    """A row for each class but the last."""

    def logits(self, old: np.ndarray, states: np.ndarray) -> np.ndarray:
        return self.slope * old + self.bias + np.pad(states @ self.weights.T, ((0, 0), (0, 1)))


def regress(
    old: np.ndarray, states: np.ndarray, labels: np.ndarray, penalty: float
) -> Coefficients:
    """Fit to `labels`, which number the columns of `old`. `states` may have no columns.

    The states are standardised, and each weight has a normal prior of precision `penalty` × their
    number. The slope stays positive, so that a few labels can't turn the model upside down.
    """
    (n, classes), width = old.shape, states.shape[1]
    mean, spread = states.mean(0), states.std(0)
    scale = (spread + (spread.mean() if width else 0) + 1e-6) * np.sqrt(width) / 2
    # The weights lie in the span of the rows, which has far fewer dimensions than a state.
    basis, triangle = np.linalg.qr(((states - mean) / scale).T)
    reduced, targets, rank = triangle.T, np.eye(classes)[labels], len(triangle)
    old = old - old.mean(1, keepdims=True)

    def split(flat: np.ndarray) -> Coefficients:
        weights = flat[1 + classes :].reshape(classes - 1, rank)
        return Coefficients(flat[0], flat[1 : 1 + classes], weights)

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        now = split(flat)
        chances = log_softmax(now.logits(old, reduced), axis=1)
        wrong = np.exp(chances) - targets
        prior = (now.slope - 0.5) ** 2 + BIAS_PENALTY * now.bias @ now.bias
        prior += penalty * (now.weights**2).sum()
        gradient = [
            [(wrong * old).sum() + now.slope - 0.5],
            wrong.sum(0) + BIAS_PENALTY * now.bias,
            (wrong[:, :-1].T @ reduced + penalty * now.weights).ravel(),
        ]
        return prior / 2 - chances[range(n), labels].sum(), np.concatenate(gradient)

    start = np.r_[0.5, np.zeros(classes + (classes - 1) * rank)]
    bounds = [(MIN_SLOPE, None), *[(None, None)] * (len(start) - 1)]
    found = split(minimize(loss, start, jac=True, bounds=bounds).x)
    # Rounded as they are stored, before the bias takes up the states' mean.
    weights = (found.weights @ basis.T / scale).astype(np.float16).astype(float)
    return Coefficients(float(found.slope), found.bias - np.r_[weights @ mean, 0], weights)


def held_out_logits(
    old: np.ndarray, states: np.ndarray, labels: np.ndarray, cluster: np.ndarray, penalty: float
) -> np.ndarray:
    """Each row's logits, from a fit that saw nothing of its cluster. Needs two clusters."""
    fold = np.unique(cluster, return_inverse=True)[1] % FOLDS
    logits = np.empty(old.shape)
    for out in (fold == each for each in np.unique(fold)):
        fitted = regress(old[~out], states[~out], labels[~out], penalty)
        logits[out] = fitted.logits(old[out], states[out])
    return logits
