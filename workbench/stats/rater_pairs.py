"""Every rater against every other, on the items that both labelled."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from workbench.stats.panels import Panel, positions
from workbench.stats.resampling import MIN_ITEMS

COLUMNS = [
    *("evaluator", "rater", "kind", "version", "other", "other_kind", "other_version"),
    *("n", "agreement", "kappa", "mae", "pearson"),
]


@np.errstate(divide="ignore", invalid="ignore")
def rater_pairs(panel: Panel) -> pd.DataFrame:
    """One row for each pair of raters who share an item, in one order only."""
    if not len(panel.item):
        return pd.DataFrame(columns=COLUMNS)
    # For each item and rater, the label's position, from 1 as a sparse table holds no zero.
    table = csr_array((np.arange(len(panel.item)) + 1, (panel.item, panel.rater)))
    parts = []
    for rater, own in positions(panel.rater):
        shared = table[panel.item[own]].tocoo()
        later = shared.col > rater
        other, others = pd.factorize(shared.col[later], sort=True)
        mine, theirs = panel.code[own[shared.row[later]]], panel.code[shared.data[later] - 1]
        parts.append(
            {"first": np.full(len(others), rater), "second": others}
            | _figures(other, mine, theirs, panel)
        )
    pairs = pd.DataFrame({name: np.concatenate([p[name] for p in parts]) for name in parts[0]})
    pairs.loc[pairs["n"] < MIN_ITEMS, ["agreement", "kappa", "mae", "pearson"]] = np.nan
    pairs[COLUMNS[1:4]] = panel.raters.to_numpy()[pairs["first"]]
    pairs[COLUMNS[4:7]] = panel.raters.to_numpy()[pairs["second"]]
    return pairs.assign(evaluator=panel.evaluator).reindex(columns=COLUMNS)


def _figures(
    other: np.ndarray, mine: np.ndarray, theirs: np.ndarray, panel: Panel
) -> dict[str, np.ndarray]:
    n = np.bincount(other)

    def mean(values: np.ndarray) -> np.ndarray:
        return np.bincount(other, values) / n

    same, scale = mean(mine == theirs), panel.scale
    if scale.level == "nominal" or scale.values is None:
        k = len(scale)
        first, second = (np.bincount(other * k + c, minlength=len(n) * k) for c in (mine, theirs))
        by_chance = (first * second).reshape(-1, k).sum(axis=1) / n**2
        kappa = (same - by_chance) / (1 - by_chance)
        return {"n": n, "agreement": same, "kappa": kappa, "mae": n * np.nan, "pearson": n * np.nan}
    x, y = scale.values[mine], scale.values[theirs]
    dx, dy = x - mean(x)[other], y - mean(y)[other]
    together, spread_x, spread_y = mean(dx * dy), mean(dx**2), mean(dy**2)
    return {
        "n": n,
        "agreement": same,
        "kappa": 2 * together / (spread_x + spread_y + mean(x - y) ** 2),
        "mae": mean(np.abs(x - y)),
        "pearson": together / np.sqrt(spread_x * spread_y),
    }
