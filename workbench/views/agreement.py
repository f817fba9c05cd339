"""One evaluator's agreement, arranged as its plots and its panel both show it."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from workbench.analysis.agreement import Agreement, UsableLabels, holds, labels_that_count
from workbench.analysis.items import Item
from workbench.analysis.labels import variants_in
from workbench.errors import InputError, choices
from workbench.run import Run
from workbench.run_analysis import run_or_frame
from workbench.stats.scales import read_labels
from workbench.text.verdicts import pass_or_fail

if TYPE_CHECKING:
    from workbench._typing import RunLike, TableLike

MAX_RATERS = 20
MAX_ITEMS = 30
STEPS = 12
_FIGURES = ["n", "agreement", "value", "low", "high"]


class AgreementView:
    """One evaluator's frames. `value`, `low` and `high` are a judge's kappa or people's alpha."""

    def __init__(
        self, source: RunLike | TableLike, evaluator: str | None = None, level: str | None = None
    ) -> None:
        given = run_or_frame(source)
        self._reader = given.reader if isinstance(given, Run) else None
        labelled = self._reader or given
        found = labels_that_count(labelled, evaluator)
        self.evaluators, self.evaluator = found.evaluators, evaluator
        if evaluator is not None and evaluator not in self.evaluators:
            raise InputError(
                f'There are no labels for "{evaluator}". {choices(evaluator, self.evaluators)}'
            )
        if evaluator is None and self.evaluators:
            self.evaluator = self.evaluators[0]
            if len(self.evaluators) > 1:
                found = labels_that_count(labelled, self.evaluator)
        self._numbers = found.numbers
        self.result = Agreement(found, level)
        self.labels = found.labels
        self._is_human = holds(self.labels, "kind", "human")

    def name(self, rater: Any, version: Any) -> str:
        """Return a person's name, or a judge's with its version."""
        if pd.isna(version):
            return str(rater)
        number = self._numbers.get((rater, version))
        return f"{rater} v{number}" if number else f"{rater} {str(version)[:8]}"

    @cached_property
    def people(self) -> dict[str, Any] | None:
        rows = self._people(self.result).to_dict("records")
        return rows[0] if rows else None

    @cached_property
    def versions(self) -> pd.DataFrame:
        """One row for each version of each judge, the oldest first."""
        return self._judges(self.result)

    @cached_property
    def over_time(self) -> pd.DataFrame:
        """Agreement as the labels came in, for people and the newest measurable version."""
        parts = []
        newest = self.versions.dropna(subset="value").tail(1)["name"]
        at = pd.Series(pd.NaT, self.labels.index, "datetime64[ns, UTC]")
        if "at" in self.labels:
            at = pd.to_datetime(self.labels["at"], utc=True, format="ISO8601", errors="coerce")
        times = at[self._is_human].dropna().sort_values()
        steps: Any = np.linspace(0, len(times) - 1, STEPS + 1)[1:].astype(int) if len(times) else []
        for time in times.iloc[steps].unique():
            then = Agreement(
                UsableLabels(self.labels[~self._is_human | (at <= time)]), self.result.level
            )
            judges = self._judges(then)
            for part in self._people(then), judges[judges["name"].isin(newest)]:
                parts += [row | {"at": time} for row in part.to_dict("records")]
        return pd.DataFrame(parts, columns=["name", "at", *_FIGURES]).dropna(subset="value")

    @cached_property
    def pairs(self) -> pd.DataFrame:
        """`first second n agreement kappa`, both ways round, for those who share the most items."""
        found = self.result.pairs
        one = found[["n", "agreement", "kappa"]].assign(
            first=[*map(self.name, found["rater"], found["version"])],
            second=[*map(self.name, found["other"], found["other_version"])],
        )
        both = pd.concat([one, one.rename(columns={"first": "second", "second": "first"})])
        busiest = both.groupby("first", sort=False)["n"].sum().astype(int).nlargest(MAX_RATERS)
        return both[both["first"].isin(busiest.index) & both["second"].isin(busiest.index)]

    @cached_property
    def contested(self) -> pd.DataFrame:
        """Every label on the items with the most dissent, people's first. None is sealed."""
        dissent = self.result.disagreements
        people = holds(dissent, "kind", "human")
        ranked = people.groupby(dissent["item"], sort=False).agg(["sum", "size"])
        top = ranked.sort_values(["sum", "size"], ascending=False, kind="stable").index[:MAX_ITEMS]
        labels = self.result.readable[self.result.readable["item"].isin(top)]
        labels = labels.assign(human=holds(labels, "kind", "human"))
        labels = labels.reindex(columns=["item", "rater", "version", "label", "reason", "human"])
        codes, scale = read_labels(labels["label"], self.result.level)
        words = [str(name) for name in scale.names]
        if scale.passes is not None:
            words = [pass_or_fail(passes) for passes in scale.passes]
        versions = labels["version"].mask(labels["human"].astype(bool))
        labels = labels.assign(
            name=[*map(self.name, labels["rater"], versions)],
            rank=top.get_indexer(labels["item"]),
            word=np.append(words, "")[codes],
            shade=codes / max(len(scale) - 1, 1),
        )
        labels = labels[codes >= 0].drop_duplicates(["item", "name"], keep="last")
        return labels.sort_values(["rank", "human"], ascending=[True, False], kind="stable")

    @cached_property
    def contested_counts(self) -> dict[str, int]:
        """How many items have any dissent: those that may be `shown`, and the `sealed` ones."""
        shown = self.result.disagreements["item"].nunique()
        return {"shown": shown, "sealed": self.result.all_disagreements["item"].nunique() - shown}

    @cached_property
    def items(self) -> dict[str, Item]:
        """The contested items, where there is a run to find them in."""
        if not self._reader:
            return {}
        rows = variants_in(self._reader).rows
        return {id: rows[id][0] for id in self.contested["item"] if id in rows}

    def _people(self, result: Agreement) -> pd.DataFrame:
        people = result.humans.rename(columns={"items": "n", "alpha": "value"})
        return people[[*_FIGURES, "raters", "note"]].assign(name="People")

    def _judges(self, result: Agreement) -> pd.DataFrame:
        judges = result.judges.rename(columns={"kappa": "value"})
        return judges.reindex(columns=[*_FIGURES, "ties", "tpr", "tnr", "rows", "note"]).assign(
            name=[*map(self.name, judges["judge"], judges["version"])]
        )
