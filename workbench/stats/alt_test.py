"""The alternative annotator test (Calderon, Reichart and Dror, ACL 2025)."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr

from workbench.errors import InputError
from workbench.stats.agreement import item_clusters
from workbench.stats.intervals import Clusters
from workbench.stats.panels import Panel, panels
from workbench.stats.significance import discoveries
from workbench.text.wording import percent

MIN_ITEMS = 30
_COLUMNS = [
    *("evaluator", "judge", "version", "winning_rate", "advantage", "passed"),
    *("raters", "items", "sentence"),
]


def alt_test(labels: pd.DataFrame, epsilon: float, level: str | None = None) -> pd.DataFrame:
    """May each judge stand in for a person? `labels` is a frame of `item rater kind label`.

    Each person in turn is left out, and the judge and that person are scored against the others:
    by matches on a nominal scale, and else by squared error. `epsilon` is how much more often the
    person may win, for the judge's lower cost: 0.2 for experts, 0.1 for crowd workers.
    `winning_rate` is the share of people whom the judge can replace, and passes at a half.
    `advantage` is how often the judge does at least as well as a person.
    """
    if not 0 <= epsilon < 1:
        raise InputError(f"epsilon must be from 0 to below 1 (often 0.1 or 0.2), not {epsilon}.")
    rows = [
        {"evaluator": panel.evaluator, "judge": name, "version": version}
        | _test(panel, item_clusters(labels, panel), own, epsilon, f'Judge "{name}"')
        for panel in panels(labels, level)
        for name, version, own in panel.judges()
    ]
    return pd.DataFrame(rows, columns=_COLUMNS)


def _test(
    panel: Panel, cluster: np.ndarray, own: np.ndarray, epsilon: float, title: str
) -> dict[str, Any]:
    verdict = np.full(len(panel.people), -1)
    verdict[panel.item[own]] = panel.code[own]
    rows = panel.human & ((verdict >= 0) & (panel.people > 1))[panel.item]
    rows &= (np.bincount(panel.rater, rows) >= MIN_ITEMS)[panel.rater]
    item, rater = panel.item[rows], pd.factorize(panel.rater[rows])[0]
    n = np.bincount(rater)
    row = {"raters": len(n), "items": len(pd.unique(item))}
    if len(n) < 2:
        return row | {
            "passed": False,
            "sentence": f"{title} can't be tested yet: at least two people must each have "
            f"labelled {MIN_ITEMS} judged items that someone else labelled too.",
        }

    lead = _human_lead(panel, item, panel.code[rows], verdict[item])
    leads = Clusters(rater, cluster[item], lead, None, len(n))
    with np.errstate(divide="ignore", invalid="ignore"):
        error = np.sqrt(leads.sum(leads.residual**2) * leads.count / (leads.count - 1)) / n
        won = discoveries(stdtr(leads.count - 1, (leads.mean - epsilon) / error))
    advantage = float(np.mean(np.bincount(rater, lead <= 0) / n))
    passed = won >= len(n) / 2
    return row | {
        "winning_rate": won / len(n),
        "advantage": advantage,
        "passed": passed,
        "sentence": f"{title} {'may' if passed else 'is not shown to be fit to'} stand in for a "
        f"person: it can replace {won} of {len(n)} people, and does at least as well as a person "
        f"on {percent(advantage)} of items.",
    }


def _human_lead(panel: Panel, item: np.ndarray, human: np.ndarray, judge: np.ndarray) -> np.ndarray:
    """For each human label: 1 if it is nearer to the other people's than the judge's, 0 or -1."""
    values = panel.scale.values
    if panel.scale.level == "nominal" or values is None:
        votes = panel.votes
        return np.sign(votes[item, human] - 1 - (votes[item, judge] - (judge == human)))
    # The lower squared error belongs to whoever is nearer to the others' mean.
    others, their_sum = panel.people[item] - 1, (panel.votes @ values)[item] - values[human]
    human_gap, judge_gap = (np.abs(others * values[code] - their_sum) for code in (human, judge))
    return np.where(
        np.isclose(human_gap, judge_gap, 1e-9, 1e-12), 0, np.sign(judge_gap - human_gap)
    )
