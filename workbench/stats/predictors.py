"""Which evaluators matter: how well each predicts a field, such as a user's satisfaction."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from workbench.errors import InputError
from workbench.stats.panels import by_evaluator, require
from workbench.stats.resampling import MIN_ITEMS
from workbench.stats.scales import read_labels
from workbench.stats.significance import LEVEL, holm
from workbench.text.wording import counted

_COLUMNS = ["evaluator", "n", "correlation", "low", "high", "p", "auc", "sentence"]


def predictors(scores: pd.DataFrame, field: str) -> pd.DataFrame:
    """Rank evaluators by the strength of their rank correlation with `field`, over `n` cases.

    `scores` has `evaluator case_id`, `passed` or `value`, and the field: numbers, or two values.
    For two values, `auc` is the chance that a case with the higher one (true, or the later in the
    alphabet) scores above a case with the other. `p` allows for the number of evaluators.
    """
    require(scores, "The scores", ["evaluator", "case_id", field])
    codes, scale = read_labels(scores[field])
    if scale.values is None and len(scale) > 2:
        raise InputError(
            f'"{field}" must hold numbers or just two values, but it has {len(scale)} kinds of '
            f'text, such as "{scale.names[-1]}". Map them to numbers first.'
        )
    values = np.arange(len(scale)) if scale.values is None else scale.values
    outcome = np.append(values, np.nan)[codes]
    case = pd.factorize(scores["case_id"], use_na_sentinel=False)[0]

    results = []
    for name, rows, score, _ in by_evaluator(scores):
        pairs = pd.DataFrame({"score": score, "outcome": outcome[rows], "case": case[rows]})
        means = pairs.dropna().groupby("case").mean()
        results.append({"evaluator": name, "n": len(means)} | _association(means))
    table = pd.DataFrame(results, columns=_COLUMNS)
    table["p"] = holm(table["p"])
    target = f'"{field}" being {scale.names[1]}' if len(scale) == 2 else f'a higher "{field}"'
    table["sentence"] = [_sentence(row, field, target) for row in table.itertuples()]
    return table.sort_values("correlation", key=abs, ascending=False, ignore_index=True)


def _association(means: pd.DataFrame) -> dict[str, float]:
    n, distinct = len(means), means.nunique()
    if n < MIN_ITEMS or distinct.min() < 2:
        return {}
    ranks = means.rank().to_numpy()
    standard = (ranks - ranks.mean(axis=0)) / ranks.std(axis=0)
    x, y = standard.T
    rho = float(np.clip(np.mean(x * y), -1, 1))
    # Fisher's interval is too narrow for a rare verdict, so each case's own influence is taken too.
    # One imagined case in each corner keeps it open where the prediction is perfect.
    corners = np.array([(a, b) for a in (x.min(), x.max()) for b in (y.min(), y.max())])
    points, weight = np.vstack([standard, corners]), np.append(np.ones(n), np.full(4, 0.5))
    weight /= n + 2
    points -= weight @ points
    u, v = (points / np.sqrt(weight @ points**2)).T
    centre = weight @ (u * v)
    influence = weight @ (u * v - centre * (u**2 + v**2) / 2) ** 2 / (1 - centre**2) ** 2
    error = np.sqrt(max(influence, 1 + centre**2 / 2) / (n - 1))
    z, half = np.arctanh(centre), stdtrit(n - 2, 0.975) * error
    raw = np.arctanh(rho * (1 - 1e-15))
    row = {
        "correlation": rho,
        "low": min(rho, np.tanh(min(z, raw) - half)),
        "high": max(rho, np.tanh(max(z, raw) + half)),
        "p": 2 * stdtr(n - 2, -abs(z) / error),
    }
    if distinct["outcome"] == 2:
        higher = y > 0
        row["auc"] = 0.5 + (ranks[higher, 0].mean() - ranks[~higher, 0].mean()) / n
    return row


def _sentence(row: Any, field: str, target: str) -> str:
    if row.n < MIN_ITEMS:
        return f"{row.evaluator}: too few cases to tell ({row.n}; {MIN_ITEMS} needed)."
    if np.isnan(row.correlation):
        return f'{row.evaluator}: nothing to tell, as its score or "{field}" never varies.'
    finding = f'no clear link with "{field}"'
    if row.p < LEVEL:
        finding = f"{'higher' if row.correlation > 0 else 'lower'} scores go with {target}"
    return (
        f"{row.evaluator}: {finding} (rank correlation {row.correlation:.2f} "
        f"[{row.low:.2f}, {row.high:.2f}] on {counted(row.n, 'case')})."
    )
