"""A run's pass rates as people would give them, from its random, blind labels."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from workbench.analysis.findings import Findings, findings
from workbench.analysis.items import Item, hash_of, split_of
from workbench.analysis.labels import edited_versions, for_estimates, labels_on
from workbench.analysis.reader import AGENT_ERROR, NOT_APPLICABLE, OK, Tables
from workbench.analysis.summary import grouped, with_columns
from workbench.errors import InputError
from workbench.evaluators.question import NOT_APPLICABLE as DOES_NOT_APPLY
from workbench.evaluators.question import Question
from workbench.records import Case, Label
from workbench.run import Run
from workbench.store.versions import versions
from workbench.text.wording import UNKNOWN, Explained, counted, explained, percent_range

if TYPE_CHECKING:
    from workbench.stats.corrected import Evidence

COLUMNS = ["corrected", "corrected_low", "corrected_high", "labels"]
_ASKS = Case("", [{"role": "user"}])


@dataclass
class Labelled:
    """Verdicts beside the labels that may correct them."""

    rows: pd.DataFrame
    """By row: `agent case item verdict failed declined sealed`."""
    labels: pd.DataFrame
    """By item: `passed`, from 0 to 1 or NaN for "n/a", and `weight`."""
    people_only: bool = False
    saw_labels: bool = False
    """It is code that was written after these labels were given, and so may hold the answers."""

    def evidence(self, tables: Tables, chosen: Any = slice(None)) -> Evidence | None:
        """For all the rows, or for those at these positions."""
        from workbench.stats.corrected import gather  # SciPy is slow to import.

        rows = self.rows.iloc[chosen]
        given = self.labels[self.labels.index.isin(rows["item"])]
        found = gather(
            pd.Series(rows["verdict"].to_numpy(), rows["item"].to_numpy()),
            given["passed"],
            weight=given["weight"],
            case=tables.clusters[rows["case"]],
            failed=rows["failed"].to_numpy(),
            sealed=rows["sealed"].to_numpy(),
            sample_weight=tables.sample_weights[rows["case"]],
            declined=rows["declined"].to_numpy(),
            unseen=~rows.index.isin(tables.rows.index[tables.rows["status"] == OK]),
            waived=given.index[given["passed"].isna()],
            shares=True,
            stratified=not self.saw_labels,
        )
        return replace(found, judged=np.nan) if found and self.people_only else found


@dataclass
class Sample:
    """The evidence for one row of a summary. It has none if its only labels tuned the judge."""

    group: int
    agent: str
    evaluator: str
    title: str
    people_only: bool
    sealed_share: float
    evidence: Evidence | None

    @property
    def labels(self) -> int:
        return self.evidence.labelled if self.evidence else 0

    def estimate(self) -> Explained:
        from workbench.stats.corrected import explain

        if self.evidence is None:
            why = "it was edited after labelling began, and no sealed item has a label yet"
            return explained(*UNKNOWN, f"{self.title}: not corrected, as {why}.")
        found = explain(self.evidence)
        said = found.sentence[0].lower() + found.sentence[1:]
        if self.people_only:
            said = f"by {counted(self.labels, 'label')}, the pass rate is {percent_range(*found)}."
        elif self.sealed_share < 1:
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
    return with_columns(summary, {name: added[name].to_numpy() for name in COLUMNS})


def labels_needed(run: Run, width: float) -> Findings:
    from workbench.stats.corrected import more_labels

    rows, said = [], []
    for each in samples(run):
        if not each.labels:
            continue
        now, more = each.estimate(), more_labels(each.evidence, width)
        wide = f"{each.title}: the interval is {100 * (now.high - now.low):.0f} points wide"
        goal = f"{100 * width:.3g} points"
        if more is None:
            said.append(f"{wide}. Labels alone can't bring it to {goal}: the run needs more cases.")
        elif more:
            # The queue also deals out other agents' items, and tuning items.
            more = round(more * len(run.stored.plan.agents) / each.sealed_share)
            said.append(f"{wide}. For {goal}, label about {more:,} more items.")
        else:
            said.append(f"{wide}, which is narrow enough.")
        rows.append((each.agent, each.evaluator, each.labels, now.high - now.low, more))
    if not rows:
        raise InputError(
            "The run has no random, blind label to forecast from. Label about 30 items first, "
            "with wb.widgets.label(run, rater=...). A rating also needs a pass_at."
        )
    frame = pd.DataFrame(rows, columns=["agent", "evaluator", "labels", "width", "more"])
    return findings(frame.astype({"more": "Int64"}), said)


def samples(run: Run, by: str | Sequence[str] | None = None) -> Iterator[Sample]:
    """One for each row of the summary that has a random, blind label."""
    if not (by_evaluator := labelled(run)):
        return
    tables = run.tables
    group, names = grouped(tables, tables.due, by)
    for name, own in by_evaluator.items():
        of_evaluator = (tables.due["evaluator"] == run.evaluators.index(name)).to_numpy()
        codes = pd.Series(group[of_evaluator], tables.due["row"][of_evaluator])[own.rows.index]
        members = codes.groupby(codes.to_numpy()).indices
        verdicts = own.labels.index[own.labels["passed"].notna()]
        for code in np.unique(codes[own.rows["item"].isin(verdicts)]):
            part, agent = members[code], names["agent"][code]
            title = name if len(run.agents) == 1 else f"{name} ({agent})"
            sealed, evidence = own.rows["sealed"].iloc[part].mean(), own.evidence(tables, part)
            yield Sample(code, agent, name, title, own.people_only, sealed, evidence)


def labelled(run: Run) -> dict[str, Labelled]:
    """By name, each evaluator that has a random, blind label, with the rows that it applies to."""
    history, _, items = labels_on(run)
    drawn = defaultdict(list)
    for label in for_estimates(run, history):
        drawn[label.evaluator].append(label)
    if not drawn.keys() & {*run.evaluators}:
        return {}
    tables, found = run.tables, {}
    edited, sealed_cases = edited_versions(run.stored.workspace), None
    item_of_row = _item_numbers(run)

    for number, spec in enumerate(run.stored.plan.evaluators):
        name, people_only = spec["name"], spec["kind"] == "human"
        if not (drawn[name] and tables.gives_verdicts[number]):
            continue
        own = tables.due[tables.due["evaluator"] == number].set_index("row")
        own = own[~own["case"].isin(_left_out(run, spec, own))]
        item, labels = _labels_by_item(drawn[name], items, spec, item_of_row)
        rows = own[["agent", "case"]].assign(
            item=item[own.index],
            # With one verdict for all, the estimate rests on the labels alone.
            verdict=1.0 if people_only else own["passed"].where(own["status"] == OK),
            failed=own["status"] == AGENT_ERROR,
            declined=(own["status"] == NOT_APPLICABLE) & (not people_only),
            sealed=True,
        )
        found[name] = Labelled(rows, labels, people_only)
        if (name, spec["version"]) in edited and not people_only:
            sealed_cases = _sealed_cases(run) if sealed_cases is None else sealed_cases
            rows["sealed"] = sealed_cases[rows["case"]]
            if spec["kind"] == "code":
                made = {
                    each["version"]: each["at"] for each in versions(run.stored.workspace, name)
                }
                found[name].saw_labels = min(x.at for x in drawn[name]) < made[spec["version"]]
    return found


def _left_out(run: Run, spec: dict[str, Any], marks: pd.DataFrame) -> list[int]:
    """The cases to which an evaluator does not apply, whatever the agent said."""
    skipped = marks["status"] == NOT_APPLICABLE
    if spec["kind"] == "human":
        where = f"evaluator = {marks['evaluator'].iloc[0]} AND reason = 'for people to label'"
        skipped &= ~marks.index.isin([row for (row,) in run.stored.select("row", "scores", where)])
    question, cases = Question.from_description(spec), marks["case"][skipped].unique()
    return [at for at, case in run.stored.cases(cases).items() if question.not_applicable(case)]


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
        answer: Any = label.label
        passed = np.nan
        if answer != DOES_NOT_APPLY:
            passed = float(answer >= spec["pass_at"] if spec["scale"] else answer)
        found.append((rows[0], passed, label.weight))
    return numbers, pd.DataFrame(found, columns=["item", "passed", "weight"]).set_index("item")


def _sealed_cases(run: Run) -> np.ndarray:
    """The cases that tuning never saw."""
    hashes = run.stored.select("hash", "cases")
    silent = run.stored.select("position", "cases", "NOT json_array_length(record, '$.messages')")
    cases = run.stored.cases(position for (position,) in silent)  # Only these need to be read.
    halves = [split_of(key, cases.get(position, _ASKS)) for position, (key,) in enumerate(hashes)]
    return np.array(halves) == "sealed"
