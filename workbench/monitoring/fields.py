"""The fields that sort a run's cases into groups, and the groups in which failures gather."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy.stats import hypergeom

from workbench.analysis.summary import case_column
from workbench.errors import one_or_more
from workbench.records import SAMPLE_WEIGHT
from workbench.run import Run
from workbench.stats.intervals import Clusters, wilson
from workbench.stats.significance import LEVEL, holm
from workbench.store.cases import last_messages
from workbench.tables.cells import plain
from workbench.text.json_values import as_text
from workbench.traces.columns import LENGTH, OURS, length_bands

MAX_VALUES = 100
MAX_VALUE_LENGTH = 40
NONE = "(none)"

_AGENT_FIELD = re.compile(r"version|model|release|commit|deploy|variant|provider|agent", re.I)
_OUTCOME_FIELD = re.compile(
    r"rating|feedback|thumb|score|status|success|resolved|escalat|outcome|verdict|label|fail"
    r"|transfer(red|$)|hand.?(off|over)|disposition|hang.?up|disconnect|abandon"
    r"|(?<![a-z])end(ed)?.?reason|fallback(?!.?(model|provider))",
    re.I,
)
HOTSPOT_COLUMNS = [
    "evaluator",
    "field",
    "value",
    "n",
    "failed",
    "rate",
    "low",
    "high",
    "elsewhere",
    "p",
]


def describes_agent(field: str) -> bool:
    """Whether a field describes the agent, as its version does, and not the traffic."""
    return bool(_AGENT_FIELD.search(field))


def groupings(run: Run, by: str | Sequence[str] | None) -> pd.DataFrame:
    """One row a case, as text: the fields in `by`, or else all that have a few short values.

    Fields that record how a conversation went are left out, as they would explain any failure.
    """
    reader = run.reader
    if by is not None:
        names = one_or_more(by)
    else:
        names = [
            name
            for name in dict.fromkeys([*reader.fields, LENGTH])
            if name.removeprefix("case_") not in (*OURS, SAMPLE_WEIGHT)
            and not _OUTCOME_FIELD.search(name)
        ]
    found = {}
    for name in names:
        if name == LENGTH and name not in reader.fields:
            column = pd.Series(length_bands(last_messages(run.stored)))
        else:
            column = case_column(reader, name)
        code, values = pd.factorize(column, use_na_sentinel=False)
        if by is None and len(values) > min(MAX_VALUES, max(len(code) / 5, 2)):
            continue
        texts = pd.Series([as_text(plain(value)) or NONE for value in values], dtype=object)
        if by is not None or texts.str.len().max() <= MAX_VALUE_LENGTH:
            found[name] = texts.to_numpy()[code]
    return pd.DataFrame(found, index=range(run.stored.plan.cases), dtype=object)


def hotspots(
    run: Run, verdicts: Mapping[str, pd.DataFrame], by: str | Sequence[str] | None
) -> pd.DataFrame:
    """Each value whose failure `rate` is clearly above that `elsewhere`, the clearest first.

    `verdicts` has the `agent`, `case` and `passed` of each row, by the name of what gave them.
    """
    reader, fields, parts = run.reader, groupings(run, by), []
    for evaluator, own in verdicts.items():
        case, failed = own["case"].to_numpy(), 1 - own["passed"].to_numpy()
        cluster, weight = reader.clusters[case], reader.sample_weights[case]
        columns = {name: fields[name].to_numpy()[case] for name in fields}
        if len(run.agents) > 1:
            columns["agent"] = reader.agent_names[own["agent"]]
        for name, column in columns.items():
            found = _against_the_rest(column, cluster, failed, weight)
            parts.append(found.assign(evaluator=evaluator, field=name))
    if not (parts := [part for part in parts if len(part) > 1]):
        return pd.DataFrame(columns=HOTSPOT_COLUMNS)
    table = pd.concat(parts, ignore_index=True)
    table["p"] = holm(table["p"])
    return table[table["p"] < LEVEL].sort_values("p", kind="stable", ignore_index=True)[
        HOTSPOT_COLUMNS
    ]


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
