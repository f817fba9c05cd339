"""A run's pass rates as people would give them, from its random, blind labels."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from workbench.errors import InputError
from workbench.evaluators.question import NOT_APPLICABLE
from workbench.records import Case, Label
from workbench.runs.findings import Findings, findings
from workbench.runs.items import Item, hash_of, split_of
from workbench.runs.labels import edited_versions, for_estimates, labels_on
from workbench.runs.run import Run
from workbench.runs.summary import grouped
from workbench.runs.tables import AGENT_ERROR, OK
from workbench.stats.wording import UNKNOWN, Explained, counted, explained, percent_range

COLUMNS = ["corrected", "corrected_low", "corrected_high", "labels"]
_ASKS = Case("", [{"role": "user"}])


@dataclass
class Sample:
    """One group's verdicts, and the labels among them that may correct its rate."""

    group: int
    title: str
    people_only: bool
    judge: pd.Series
    human: pd.Series
    design: dict[str, Any]
    """How they were drawn: the other arguments of `corrected_rate`."""

    @property
    def labels(self) -> int:
        return self.human.index.nunique()

    def estimate(self) -> Explained:
        from workbench.stats.corrected import corrected_rate  # SciPy is slow to import.

        if not self.labels:
            why = "it was edited after labelling began, and no sealed item has a label yet"
            return explained(*UNKNOWN, f"{self.title}: not corrected, as {why}.")
        found = corrected_rate(self.judge, self.human, **self.design)
        said = found.sentence[0].lower() + found.sentence[1:]
        if self.people_only:
            said = f"by {counted(self.labels, 'label')}, the pass rate is {percent_range(*found)}."
        elif self.design["sealed"] is not None:
            said += " Only sealed labels count, as it was edited after labelling began."
        return explained(found.value, found.low, found.high, f"{self.title}: {said}")


def with_corrections(
    summary: pd.DataFrame, run: Run, by: str | Sequence[str] | None
) -> pd.DataFrame:
    """The summary with `COLUMNS`, if the run has labels that count."""
    figures = {each.group: (*each.estimate(), each.labels) for each in samples(run, by)}
    if not figures:
        return summary
    added = pd.DataFrame.from_dict(figures, "index", columns=COLUMNS).reindex(summary.index)
    added["labels"] = added["labels"].fillna(0).astype(int)
    return summary.rename(columns={name: f"case_{name}" for name in COLUMNS}).join(added)


def sentences(run: Run) -> list[str]:
    return [each.estimate().sentence for each in samples(run)]


def labels_needed(run: Run, width: float) -> Findings:
    from workbench.stats import corrected

    rows, said = [], []
    names = grouped(run.tables, run.tables.marks, None)[1]
    for each in samples(run):
        if not each.labels:
            continue
        now = each.estimate()
        more = corrected.labels_needed(each.judge, each.human, width, **each.design)
        wide = f"{each.title}: the interval is {100 * (now.high - now.low):.0f} points wide"
        goal = f"{100 * width:.3g} points"
        if more is None:
            said.append(f"{wide}. Labels alone can't bring it to {goal}: the run needs more cases.")
        elif more:
            # The queue also deals out other agents' items, and tuning items.
            more = round(more * len(run.stored.plan.agents) / _sealed_share(each))
            said.append(f"{wide}. For {goal}, label about {more:,} more items.")
        else:
            said.append(f"{wide}, which is narrow enough.")
        rows.append((*names.loc[each.group], each.labels, now.high - now.low, more))
    if not rows:
        raise InputError(
            "The run has no random, blind label to forecast from. Label about 30 items first, "
            "with wb.widgets.label(run, rater=...). A rating also needs a pass_at."
        )
    frame = pd.DataFrame(rows, columns=["agent", "evaluator", "labels", "width", "more"])
    return findings(frame.astype({"more": "Int64"}), said)


def _sealed_share(sample: Sample) -> float:
    sealed = sample.design["sealed"]
    return 1.0 if sealed is None else float(sealed.mean())


def samples(run: Run, by: str | Sequence[str] | None = None) -> Iterator[Sample]:
    """One for each row of the summary that has a verdict with a random, blind label."""
    history, _, items = labels_on(run)
    drawn = defaultdict(list)
    for label in for_estimates(run, history):
        if label.label != NOT_APPLICABLE:
            drawn[label.evaluator].append(label)
    if not drawn.keys() & {*run.evaluators}:
        return
    tables, marks = run.tables, run.tables.marks
    group, names = grouped(tables, marks, by)
    edited, sealed_cases = edited_versions(run.stored.workspace), None
    item_of_row = _item_numbers(run)

    for number, spec in enumerate(run.stored.plan.evaluators):
        name, people_only = spec["name"], spec["kind"] == "human"
        if not (drawn[name] and tables.gives_verdicts[number]):
            continue
        own = marks[marks["evaluator"] == number]
        row, case, status = (own[column].to_numpy() for column in ("row", "case", "status"))
        item, labels = _labels_by_item(drawn[name], items, spec, item_of_row)
        verdict = np.where(status == OK, own["passed"], np.nan)
        if people_only:  # With one verdict for all, the estimate rests on the labels alone.
            verdict = np.where(np.isin(row, _left_to_people(run, number)), 1.0, np.nan)
        sealed = None
        if (name, spec["version"]) in edited and not people_only:
            sealed_cases = _sealed_cases(run) if sealed_cases is None else sealed_cases
            sealed = sealed_cases[case]

        item = item[row]
        labelled = np.isin(item, labels.index) & ~np.isnan(verdict)
        usable = labelled if sealed is None else labelled & sealed
        members = pd.Series(row).groupby(group[own.index]).indices
        for code in np.unique(group[own.index][labelled]):
            part, agent = members[code], names["agent"][code]
            given = labels[labels.index.isin(item[part[usable[part]]])]
            design = {"weight": given["weight"], "case": case[part]}
            design |= {"failed": status[part] == AGENT_ERROR}
            design |= {"sample_weight": tables.sample_weights[case[part]]}
            design |= {"sealed": None if sealed is None else sealed[part]}
            title = name if len(run.agents) == 1 else f"{name} ({agent})"
            judge = pd.Series(verdict[part], item[part])
            yield Sample(code, title, people_only, judge, given["passed"], design)


def _item_numbers(run: Run) -> np.ndarray:
    """For each row, the first row that holds its item."""
    numbers = np.arange(run.stored.plan.rows)
    found = run.stored.select("row, coalesce(item, row)", "outputs")
    rows = np.array([row for row, _ in found], int)
    codes, _ = pd.factorize(np.array([item for _, item in found], object))
    numbers[rows] = rows[np.unique(codes, return_index=True)[1]][codes]
    return numbers


def _labels_by_item(
    labels: list[Label], items: dict[str, list[Item]], spec: dict[str, Any], numbers: np.ndarray
) -> tuple[np.ndarray, pd.DataFrame]:
    """Each row's item number, and each label's `passed` and `weight` by that number."""
    numbers, found = numbers.copy(), []
    for item in {hash_of(label.item) for label in labels}:
        rows = [each.row for each in items[item]]
        numbers[rows] = rows  # The same reply under other criteria is another item here.
    for label in labels:
        rows = [each.row for each in items[label.item]]
        numbers[rows] = rows[0]
        passed = label.label >= spec["pass_at"] if spec["scale"] else label.label
        found.append((rows[0], bool(passed), label.weight))
    return numbers, pd.DataFrame(found, columns=["item", "passed", "weight"]).set_index("item")


def _left_to_people(run: Run, evaluator: int) -> list[int]:
    """The rows to which a question applies."""
    where = f"evaluator = {evaluator} AND reason = 'for people to label'"
    return [row for (row,) in run.stored.select("row", "scores", where)]


def _sealed_cases(run: Run) -> np.ndarray:
    hashes = run.stored.select("hash", "cases")
    silent = run.stored.select("position", "cases", "NOT json_array_length(record, '$.messages')")
    cases = run.stored.cases(position for (position,) in silent)  # Only these need to be read.
    halves = [split_of(key, cases.get(position, _ASKS)) for position, (key,) in enumerate(hashes)]
    return np.array(halves) == "sealed"
