"""Agreement and the alternative annotator test, on the labels that may measure a judge."""

from __future__ import annotations

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from workbench.analysis.findings import Findings, findings
from workbench.analysis.labels import as_frame, label_rows
from workbench.analysis.reader import RunReader
from workbench.errors import InputError
from workbench.evaluators.question import NOT_APPLICABLE
from workbench.stats import agreement as stats
from workbench.stats.alt_test import alt_test as alternative_annotator_test
from workbench.stats.panels import require
from workbench.stats.scales import no_labels
from workbench.store.lineage import Population
from workbench.store.versions import judge_versions
from workbench.tables.reader import read_table
from workbench.tables.times import TimeReader
from workbench.text.wording import counted

if TYPE_CHECKING:
    from workbench._typing import TableLike


@dataclass
class UsableLabels:
    """The labels that may measure a judge, and what was left out."""

    labels: pd.DataFrame
    notes: list[str] = field(default_factory=list)
    """A sentence for each kind of label that was left out, or that should be read with care."""
    sealed_only: set[Any] = field(default_factory=set)
    """The versions whose verdicts on tuning rows were left out."""
    numbers: dict[tuple[str, str], int] = field(default_factory=dict)
    """The number of each judge and version, as the lab shows it. Known for a run."""
    evaluators: list[str] = field(default_factory=list)
    """All those that people gave labels for."""
    tuned_on: pd.DataFrame | None = None
    """The verdicts on tuning rows that were left out. They may be read, but measure nothing."""
    errors: dict[tuple[str, str], tuple[int, int]] = field(default_factory=dict)
    """By judge and version, the labelled items on which it met an error, and those it tried."""


def labels_that_count(
    source: RunReader | pd.DataFrame, evaluator: str | None = None
) -> UsableLabels:
    """A run's labels or a frame's, for all evaluators or one. Others' frames count whole."""
    found = _read(source)
    require(frame := found.labels, "The labels", ["item", "rater", "kind", "label"])
    if "variant" in frame and (varied := frame["variant"].notna() & frame["variant"].ne("")).any():
        ids = frame["item"].astype(str) + "." + frame["variant"].astype(str)
        frame = frame.assign(item=frame["item"].astype(object).mask(varied, ids))
    if "evaluator" in frame:
        found.evaluators = [*frame["evaluator"][holds(frame, "kind", "human")].dropna().unique()]
        frame = frame if evaluator is None else frame[frame["evaluator"] == evaluator]
        found.errors = {key: n for key, n in found.errors.items() if evaluator in (None, key[0])}
    if missing := _placeholders(frame["label"]):
        found.notes.append(f"Read as no label: {missing}.")
    if (aside := holds(frame, "set_aside", True)).any():
        found.notes.append(
            f"Set aside and left out: {counted(aside.sum(), 'label')} given under another scale "
            "or other criteria."
        )
    tuned_on = holds(frame, "edited", True)
    if tuned_on.any() and "split" in frame and "version" in frame:
        found.sealed_only = set(frame["version"][tuned_on])
        found.notes.append(
            f"Measured on sealed rows alone: {counted(len(found.sealed_only), 'version')} made "
            "after labelling began."
        )
        tuned_on &= ~frame["split"].isin(["sealed"])
        found.tuned_on = frame[tuned_on]
    found.labels = frame = frame[~aside & ~tuned_on] if (aside | tuned_on).any() else frame
    if "picked" in frame:
        loose = frame["picked"].isin(["chosen"]) | holds(frame, "blind", False)
        if loose.any():
            found.notes.append(
                f"Not known to be random and blind: {counted(loose.sum(), 'label')}. The figures "
                "describe the labelled items, which may not be typical of the run."
            )
    return found


def _placeholders(labels: pd.Series) -> str:
    """Each text such as "NA" that stands in place of a label, with how often."""
    counts = Counter(label for label in labels.tolist() if isinstance(label, str))
    missing = no_labels([*counts]) - {"", NOT_APPLICABLE}
    return ", ".join(f'"{mark}" ({counts[mark]:,})' for mark in sorted(missing))


class Agreement(stats.Agreement):
    """Agreement on the labels that count. `notes` says what was left out, and why."""

    def __init__(self, found: UsableLabels, level: str | None = None) -> None:
        super().__init__(found.labels, level, found.sealed_only)
        self.labels, self.notes, self.level = found.labels, [*found.notes], level
        self.warnings: list[str] = []
        """A sentence for each version that met an error on most items. These are shown first."""
        for judge, (errors, tried) in found.errors.items():
            (self.warnings if 2 * errors > tried else self.notes).append(
                f'Judge "{judge[0]}" (version {found.numbers.get(judge)}) gave no usable verdict '
                f"on {errors:,} of {counted(tried, 'labelled item')}. The lab shows its errors."
            )
        self._tuned_on = found.tuned_on
        judged = list(zip(self.judges["evaluator"], self.judges["version"], strict=True))
        if found.numbers:
            self.judges["number"] = [found.numbers.get(judge) for judge in judged]
            for at, judge in enumerate(judged, len(self.humans)):
                by_hash, by_number = f"version {judge[1]:.8}", f"version {found.numbers.get(judge)}"
                self.sentences[at] = self.sentences[at].replace(by_hash, by_number)
        if found.sealed_only:
            self.judges["rows"] = ["sealed" if v in found.sealed_only else "all" for _, v in judged]

    @cached_property
    def readable(self) -> pd.DataFrame:
        """`labels`, and the edited versions' verdicts on tuning rows."""
        return pd.concat([self.labels, self._tuned_on]).sort_index(kind="stable")

    @cached_property
    def all_disagreements(self) -> pd.DataFrame:
        """Sealed rows too. A prompt that is edited to suit them is no longer measured honestly."""
        return stats.Agreement(self.readable, self.level).disagreements

    @cached_property
    def disagreements(self) -> pd.DataFrame:
        """Each label that differs from `consensus`, the most frequent of `people` human labels.

        Sealed rows are left out. `all_disagreements` has them.
        """
        found = self.all_disagreements
        sealed = self.labels["item"][holds(self.labels, "split", "sealed")]
        return found[~found["item"].isin(sealed)].reset_index(drop=True)

    def __repr__(self) -> str:
        return "\n".join([*self.warnings, super().__repr__(), *self.notes])


def alt_test_findings(found: UsableLabels, epsilon: float, level: str | None) -> Findings:
    """The table and sentences of `wb.alt_test`."""
    table = alternative_annotator_test(found.labels, epsilon, level)
    said = list(table.pop("sentence"))
    if found.numbers:
        judges = zip(table["evaluator"], table["version"], strict=True)
        table["number"] = [found.numbers.get(judge) for judge in judges]
        said = [f"Version {n}: {each}" for n, each in zip(table["number"], said, strict=True)]
    said = said or ["No judge has a verdict on a labelled item."]
    return findings(table, [*said, *found.notes])


def read_label_table(source: TableLike) -> pd.DataFrame:
    """A file or a list of labels, as a frame."""
    table = read_table(source, kind="labels")
    if not table.rows:
        raise InputError(f"There are no labels in {table.name}.")
    frame = pd.DataFrame(table.rows, columns=table.columns)
    if not table.made_by:  # So that a message names the row as the user's editor does.
        frame.index = pd.Index([row.number for row in table.rows])
    if "task" in frame and "kind" not in frame:  # From Label Studio, where only people label.
        frame = frame.assign(kind="human", item=frame.get("item", frame["task"]))
    if "at" in frame:
        written = frame["at"].dropna().unique()
        times = TimeReader(written)
        with suppress(ValueError):  # They matter only if a rater labelled an item twice.
            seconds = frame["at"].map({at: times.read(at)[0] for at in written})
            frame["at"] = pd.to_datetime(seconds, unit="s", utc=True)
    return frame


def _read(source: RunReader | pd.DataFrame) -> UsableLabels:
    if isinstance(source, pd.DataFrame):
        return UsableLabels(source)
    numbers = {
        (each["name"], each["version"]): each["number"]
        for kind in ("llm", "code")
        for each in judge_versions(source.workspace, kind=kind)
    }
    rows = label_rows(source, labelled_only=True, errors_too=True)
    # Another run may share items with this one, and have been labelled for something else.
    here = Population.of(source.stored)
    asked = {
        row["evaluator"]
        for row in rows
        if row["kind"] == "human" and (not row["source_run"] or here.is_that_of(row["source_run"]))
    }
    asked.update(source.evaluators)
    rows = [row for row in rows if row["evaluator"] in asked]
    frame = as_frame([row for row in rows if row.get("status") != "error"])
    held = source.rows[source.rows["item"].isin(frame["item"])].drop_duplicates("item")
    clusters = pd.Series(source.clusters[held["case"]], held["item"])
    if clusters.duplicated().any():
        frame["cluster"] = frame["item"].map(clusters)
    return UsableLabels(frame, numbers=numbers, errors=_errors(rows))


def _errors(rows: list[dict[str, Any]]) -> dict[tuple[str, str], tuple[int, int]]:
    labelled = {(row["item"], row["evaluator"]) for row in rows if row["kind"] == "human"}
    own = [r for r in rows if r["kind"] == "llm" and (r["item"], r["evaluator"]) in labelled]
    tried = Counter((row["evaluator"], row["version"]) for row in own)
    errors = Counter((row["evaluator"], row["version"]) for row in own if row["status"] == "error")
    return {judge: (count, tried[judge]) for judge, count in errors.items()}


def holds(frame: pd.DataFrame, column: str, value: Any) -> pd.Series:
    """Where a column holds a value, also as a file spells it."""
    if column not in frame:
        return pd.Series(False, frame.index)
    wanted = str(value).lower()
    spellings = [v for v in frame[column].dropna().unique() if str(v).strip().lower() == wanted]
    return frame[column].isin(spellings).astype(bool)
