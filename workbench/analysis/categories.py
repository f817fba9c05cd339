"""How often each category was given."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from workbench.analysis.reader import AGENT_ERROR, ERROR, NOT_APPLICABLE, RunReader
from workbench.analysis.summary import grouped, rate_method, with_columns
from workbench.errors import InputError
from workbench.stats.intervals import between
from workbench.text.wording import one_line

MAX_CATEGORIES = 200
"""Of one evaluator. More are free text, and each would get a pass over the scores."""
_SHOWN = 6


def category_shares(run: RunReader, by: str | Sequence[str] | None = None) -> pd.DataFrame:
    """`Run.categories`."""
    scores, given = run.planned_scores, run.categories
    group, names = grouped(run, scores, by)
    parts = []
    for number, spec in enumerate(run.plan.evaluators):
        own = ((scores["evaluator"] == number) & (scores["status"] != NOT_APPLICABLE)).to_numpy()
        known = [*dict.fromkeys([*spec.get("choices", ()), *given[own].value_counts().index])]
        if len(known) > MAX_CATEGORIES:
            raise InputError(
                f'"{spec["name"]}" gave {len(known):,} different categories, and at most '
                f"{MAX_CATEGORIES} are counted. Free text belongs in a score's reason."
            )
        for name in known if spec["kind"] != "human" else ():
            figures = _share(run, scores[own], group[own], len(names), given[own] == name)
            part = with_columns(names, {"category": np.full(len(names), name, object), **figures})
            parts.append(part.iloc[np.unique(group[own])])
    if not parts:
        raise InputError(
            "No evaluator in this run gave a category. Give a judge choices={...}, or have a "
            'function return wb.Score(category="...").'
        )
    return pd.concat(parts).sort_index(kind="stable").reset_index(drop=True)


def _share(
    run: RunReader, scores: pd.DataFrame, group: np.ndarray, size: int, chosen: pd.Series
) -> dict[str, np.ndarray]:
    """One category's figures. A row with no answer might have been in it, or not."""
    case, hit = scores["case"].to_numpy(), chosen.to_numpy(float)
    lost = scores["status"].isin([AGENT_ERROR, ERROR]).to_numpy()
    agent = np.zeros(size, int)
    agent[group] = scores["agent"]

    def estimate(hits: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rows = ~np.isnan(hits)
        weights = run.sample_weights[case[rows]]
        given = group[rows], run.clusters[case[rows]], hits[rows]
        return rate_method(run, agent)(*given, weight=weights, n_groups=size)

    found = between(estimate, group, *(np.where(lost, end, hit) for end in (np.nan, 0.0, 1.0)))
    count, n = (np.bincount(group, each, size).astype(int) for each in (hit, ~lost))
    return {"count": count, "n": n, "share": found.value, "low": found.low, "high": found.high}


def with_category_counts(
    run: RunReader, summary: pd.DataFrame, by: str | Sequence[str] | None
) -> pd.DataFrame:
    """The summary, with its commonest categories as text if the run has any."""
    if not run.categories.notna().any():
        return summary
    group, _ = grouped(run, run.planned_scores, by)
    texts = {}
    for number, own in run.categories.dropna().groupby(group[run.categories.notna()]):
        counts = own.value_counts().sort_index().sort_values(ascending=False, kind="stable")
        parts = [f"{one_line(str(name), 40)} {n:,}" for name, n in counts.head(_SHOWN).items()]
        others = counts.iloc[_SHOWN:].sum()
        texts[number] = ", ".join([*parts, f"others {others:,}"] if others else parts)
    column = np.array([texts.get(number, "") for number in summary.index], object)
    return with_columns(summary, {"category_counts": column})
