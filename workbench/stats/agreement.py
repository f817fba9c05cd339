"""How well people agree with each other, and judges with people."""

from __future__ import annotations

from collections.abc import Collection
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from workbench import markup
from workbench.errors import InputError, choices
from workbench.stats.alpha import alpha, fleiss_kappa, pair_agreement
from workbench.stats.kappa import Match, match_codes, shortfall, strength
from workbench.stats.panels import UNNAMED, Panel, panels, positions
from workbench.stats.resampling import MIN_ITEMS
from workbench.text.wording import counted, percent

_HUMANS = [
    *("evaluator", "items", "raters", "agreement", "alpha", "low", "high"),
    *("fleiss_kappa", "level", "note"),
]
_JUDGES = [
    *("evaluator", "judge", "version", "n", "ties", "agreement", "kappa", "low", "high"),
    *("tpr", "tnr", "agreement_low", "agreement_high", "level", "note"),
]
_PAIRS = [
    *("evaluator", "rater", "kind", "version", "other", "other_kind", "other_version"),
    *("n", "agreement", "kappa", "mae", "pearson"),
]


class Agreement:
    """Agreement for each evaluator. A figure that can't be trusted is NaN, and `note` says why.

    `humans` counts the items that two people or more labelled, and `low` and `high` bound alpha.
    `judges` holds each version of a judge against the most frequent human label, leaving out
    `ties`; there `low` and `high` bound kappa.
    """

    def __init__(
        self, labels: pd.DataFrame, level: str | None = None, sealed_only: Collection[Any] = ()
    ) -> None:
        """`sealed_only` has the versions whose verdicts on tuning rows are not in `labels`."""
        self._panels = panels(labels, level)
        shown = ["item", "rater", "kind", "version", "label", "reason"]
        self._labels = labels[[name for name in shown if name in labels]]
        clustered = [(panel, item_clusters(labels, panel)) for panel in self._panels]
        humans = [_among_people(*each) for each in clustered]
        judges = [
            _of_judge(*each, *judge, sealed_only)
            for each in clustered
            for judge in each[0].judges()
        ]
        self._matches: list[Match] = [row["match"] for row in judges]
        self.humans = pd.DataFrame(humans, columns=_HUMANS)
        self.judges = pd.DataFrame(judges, columns=_JUDGES)
        self.sentences: list[str] = [row["sentence"] for row in humans + judges]
        """One for each row of `humans`, and then of `judges`."""

    def confusion(self, evaluator: str | None = None, version: str | None = None) -> pd.DataFrame:
        """Count the items by people's label, down the side, and the judge's, along the top.

        Args:
            evaluator: Which one, if there are several.
            version: A hash from `judges`. By default, the last one there.

        Returns:
            The confusion matrix of that row of `judges`.
        """
        rows, names = self.judges, [*self.judges["evaluator"].unique()]
        if not names:
            raise InputError("No judge has a verdict on a labelled item.")
        if evaluator not in names and (evaluator is not None or len(names) > 1):
            raise InputError(f"Name one evaluator. {choices(evaluator or '', map(str, names))}")
        rows = rows[rows["evaluator"] == (names[0] if evaluator is None else evaluator)]
        if version is not None and (rows := rows[rows["version"] == version]).empty:
            raise InputError(f'There is no version "{version}". See the column in .judges.')
        return self._matches[rows.index[-1]].confusion

    @cached_property
    def disagreements(self) -> pd.DataFrame:
        """Each label that differs from `consensus`, the most frequent of `people` human labels.

        Where people are tied there is no consensus, and all of their labels are listed.
        """
        parts = []
        for panel in self._panels:
            consensus = panel.consensus[panel.item]
            odd = np.flatnonzero((panel.code != consensus) & (panel.human | (consensus >= 0)))
            odd = odd[np.argsort(panel.item[odd], kind="stable")]
            parts.append(
                self._labels.iloc[panel.row[odd]].assign(
                    evaluator=panel.evaluator,
                    consensus=np.append(panel.scale.names, np.array([None]))[consensus[odd]],
                    people=panel.people[panel.item[odd]].astype(int),
                )
            )
        return _stack(parts, ["evaluator", *self._labels.columns, "consensus", "people"])

    @cached_property
    def pairs(self) -> pd.DataFrame:
        """Rater against rater, judges included. `mae` and `pearson` are for ratings."""
        return _stack([rater_pairs(panel) for panel in self._panels], _PAIRS)

    def __repr__(self) -> str:
        return "\n".join(self.sentences) or "There are no labels yet."

    def _repr_html_(self) -> str:
        parts = [markup.paragraphs(repr(self).splitlines())]
        for title, table in ("People", self.humans), ("Judges", self.judges):
            if len(table):
                brief = table.drop(columns=["level", "note"]).dropna(axis="columns", how="all")
                brief = brief.drop(columns=["agreement_low", "agreement_high"], errors="ignore")
                html = brief.to_html(index=False, na_rep="", float_format="{:.2f}".format, border=0)
                # pandas has escaped the cells.
                parts += [markup.tag("p", markup.tag("b", title)), markup.Html(html)]
        return str(markup.join(parts))


def agreement(labels: pd.DataFrame, level: str | None = None) -> Agreement:
    """Measure a frame of `item rater kind label`, and perhaps `evaluator`, `version` and `at`.

    `level` is `nominal`, `ordinal`, `interval` or `ratio`; without it, the labels decide.
    """
    return Agreement(labels, level)


def item_clusters(labels: pd.DataFrame, panel: Panel) -> np.ndarray:
    """For each of a panel's items, the number of its `cluster`, or else a number of its own."""
    clusters = np.arange(len(panel.people))
    if "cluster" in labels:
        named = pd.factorize(labels["cluster"].iloc[panel.row])[0]
        clusters[panel.item[named >= 0]] = len(clusters) + named[named >= 0]
    return clusters


def _among_people(panel: Panel, cluster: np.ndarray) -> dict[str, Any]:
    shared = panel.people > 1
    counts = panel.human & shared[panel.item]
    items, raters = int(shared.sum()), int((panel.raters["kind"] == "human").sum())
    note = shortfall(items, panel.code[counts], panel.scale, "by two people")
    if raters == 1:
        note = "too few raters (only one person has labelled)"
    row = {"items": items, "raters": raters}
    if note:
        return _row(panel, row, note, f"Agreement among people can't be measured yet: {note}.")
    votes = panel.votes[np.flatnonzero(shared)]
    same = pair_agreement(votes)
    found = alpha(panel.item[counts], panel.code[counts], panel.scale, cluster)
    figures = {"alpha": found.value, "low": found.low, "high": found.high}
    return _row(
        panel,
        {**row, **figures, "agreement": same, "fleiss_kappa": fleiss_kappa(votes)},
        note,
        f"{raters:,} people give the same label {percent(same)} of the time on "
        f"{counted(items, 'item')}: {strength(found)} (alpha {found}).",
    )


def _of_judge(
    panel: Panel,
    cluster: np.ndarray,
    name: Any,
    version: Any,
    own: np.ndarray,
    sealed_only: Collection[Any],
) -> dict[str, Any]:
    own = own[panel.people[panel.item[own]] > 0]
    consensus = panel.consensus[panel.item[own]]
    settled = consensus >= 0
    kept = own[settled]
    half = "sealed" if version in sealed_only else ""
    found = match_codes(
        consensus[settled], panel.code[kept], panel.scale, cluster[panel.item[kept]], half
    )
    row = {"judge": name, "version": version, "n": found.n, "ties": len(own) - found.n}
    row["match"] = found
    if found.n >= MIN_ITEMS:
        row |= {"tpr": found.tpr.value, "tnr": found.tnr.value}
    if not found.note:
        row |= zip(("agreement", "agreement_low", "agreement_high"), found.agreement, strict=True)
        row |= zip(("kappa", "low", "high"), found.kappa, strict=True)
    title = f'Judge "{name}"' + (f" (version {str(version)[:8]})" if version else "")
    return _row(panel, row, found.note, found.sentence(title))


def _row(panel: Panel, figures: dict[str, Any], note: str, sentence: str) -> dict[str, Any]:
    about = {"evaluator": panel.evaluator, "level": panel.scale.level, "note": note}
    prefix = "" if panel.evaluator == UNNAMED else f"{panel.evaluator}: "
    return {**figures, **about, "sentence": prefix + sentence}


def _stack(parts: list[pd.DataFrame], columns: list[str]) -> pd.DataFrame:
    filled = [part[columns] for part in parts if len(part)]
    return pd.concat(filled, ignore_index=True) if filled else pd.DataFrame(columns=columns)


@np.errstate(divide="ignore", invalid="ignore")
def rater_pairs(panel: Panel) -> pd.DataFrame:
    """Every rater against every other: one row for each pair who share an item."""
    if not len(panel.item):
        return pd.DataFrame(columns=_PAIRS)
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
            | _pair_figures(other, mine, theirs, panel)
        )
    pairs = pd.DataFrame({name: np.concatenate([p[name] for p in parts]) for name in parts[0]})
    pairs.loc[pairs["n"] < MIN_ITEMS, ["agreement", "kappa", "mae", "pearson"]] = np.nan
    pairs[_PAIRS[1:4]] = panel.raters.to_numpy()[pairs["first"]]
    pairs[_PAIRS[4:7]] = panel.raters.to_numpy()[pairs["second"]]
    return pairs.assign(evaluator=panel.evaluator).reindex(columns=_PAIRS)


def _pair_figures(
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
