"""The values of fields in which failures concentrate."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.stats import hypergeom

from workbench.monitoring.fields import groupings
from workbench.run import Run
from workbench.stats.intervals import Clusters, wilson
from workbench.stats.multiple import LEVEL, holm

COLUMNS = ["evaluator", "field", "value", "n", "failed", "rate", "low", "high", "elsewhere", "p"]


def hotspots(run: Run, marks: pd.DataFrame, by: str | Sequence[str] | None) -> pd.DataFrame:
    """Each value whose failure `rate` is clearly above that `elsewhere`, the clearest first."""
    tables, fields, parts = run.tables, groupings(run, by), []
    for evaluator, own in marks.groupby("evaluator"):
        case, failed = own["case"].to_numpy(), 1 - own["passed"].to_numpy()
        cluster, weight = tables.clusters[case], tables.sample_weights[case]
        columns = {name: fields[name].to_numpy()[case] for name in fields}
        if len(run.agents) > 1:
            columns["agent"] = tables.agents[own["agent"]]
        for name, column in columns.items():
            found = _against_the_rest(column, cluster, failed, weight)
            parts.append(found.assign(evaluator=tables.evaluators[evaluator], field=name))
    if not (parts := [part for part in parts if len(part) > 1]):
        return pd.DataFrame(columns=COLUMNS)
    table = pd.concat(parts, ignore_index=True)
    table["p"] = holm(table["p"])
    return table[table["p"] < LEVEL].sort_values("p", kind="stable", ignore_index=True)[COLUMNS]


@np.errstate(divide="ignore", invalid="ignore")
def _against_the_rest(
    column: np.ndarray, cluster: np.ndarray, failed: np.ndarray, weight: np.ndarray
) -> pd.DataFrame:
    """Fisher's exact test, one-sided, on effective numbers of rows."""
    group, values = pd.factorize(column)
    groups = Clusters(group, cluster, failed, weight, len(values))
    rate, n, total = np.clip(groups.mean, 0, 1), groups.effective_rows(), groups.total
    rest = total.sum() - total
    elsewhere = np.clip((total @ rate - total * rate) / rest, 0, 1)
    n_rest = np.nan_to_num(rest**2 / ((total**2 / n).sum() - total**2 / n))
    here, there = np.round(n), np.round(n_rest)
    hits, other_hits = np.round(rate * here), np.round(np.nan_to_num(elsewhere) * there)
    low, high = wilson(rate * n, n)
    counts = {"n": np.bincount(group), "failed": np.bincount(group, failed).astype(int)}
    return pd.DataFrame({"value": values, **counts, "rate": rate, "low": low, "high": high}).assign(
        elsewhere=elsewhere, p=hypergeom.sf(hits - 1, here + there, hits + other_hits, here)
    )
