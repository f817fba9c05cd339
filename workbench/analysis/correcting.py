"""Pass rates corrected by a run's random, blind labels, and when those decide a figure."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from workbench.analysis.categories import with_category_counts
from workbench.analysis.findings import Findings, findings
from workbench.analysis.items import Item, hash_of, is_pass, split_of
from workbench.analysis.labels import edited_versions, for_estimates, labels_on
from workbench.analysis.reader import AGENT_ERROR, NOT_APPLICABLE, OK, RunReader
from workbench.analysis.reused_labels import Inherited, inherited_labels
from workbench.analysis.summary import Groups, grouped, summarise, with_columns
from workbench.errors import InputError
from workbench.evaluators.question import NOT_APPLICABLE as DOES_NOT_APPLY
from workbench.evaluators.question import Question
from workbench.records import Case, EvaluatorSpec, Label
from workbench.store import columns
from workbench.store.cases import case_hashes, positions_without_messages
from workbench.store.versions import versions
from workbench.text.wording import UNKNOWN, Explained, counted, explained, percent_range

if TYPE_CHECKING:
    from workbench.stats.corrected import Evidence

BY_EVALUATOR, BY_LABELS = "evaluator", "labels"
FIGURES = ["rate", "low", "high", "worst", "best"]
COLUMNS = ["corrected", "corrected_low", "corrected_high", "labels", "corrected_note"]
FEW_NEW, MOST_NEW = 0.05, 0.5
"""Past the first share of new rows, enough labels of a run's own replace those of the run that it
reuses. Past the second, those never count."""
_CASE_WITH_MESSAGES = Case("", [{"role": "user"}])


@dataclass
class LabelledRows:
    """Verdicts beside the labels that may correct them."""

    rows: pd.DataFrame
    """By row: `agent case item verdict failed declined sealed`, and `new` since reused labels."""
    labels: pd.DataFrame
    """By item: `passed`, from 0 to 1 or NaN for "n/a", `weight` and whether it is `reused`."""
    people_only: bool = False
    saw_labels: bool = False
    """It is code that was written after these labels were given, and so may hold the answers."""

    def majorities(self) -> list[tuple[int, bool]]:
        """Each labelled row, with most of its raters' verdict. A tie gives none."""
        shares = self.rows["item"].map(self.labels["passed"].groupby(level=0).mean()).dropna()
        return [(row, share > 0.5) for row, share in shares.items() if share != 0.5]

    def evidence(
        self, run: RunReader, chosen: Any = slice(None), by_verdict: bool = False
    ) -> Evidence | None:
        """For all the rows, or those at these positions. `by_verdict` is to measure a judge."""
        from workbench.stats.corrected import ENOUGH_LABELS, gather  # SciPy is slow to import.

        rows = self.rows.iloc[chosen]
        given = self.labels[self.labels.index.isin(rows["item"])]
        new, own = rows["new"].to_numpy(), given[~given["reused"]]
        has_enough = own.index.nunique() >= ENOUGH_LABELS or len(own) == len(given)
        if new.any() and new.mean() > (FEW_NEW if has_enough else MOST_NEW):
            given, new = own, new & False
        elif new.any():  # They could fall either way.
            given = given[~given.index.isin(rows["item"][new])]
        sealed = rows["sealed"].to_numpy() & (not self.saw_labels)
        if by_verdict:
            given = given[given.index.isin(rows["item"][sealed])]
        found = gather(
            pd.Series(rows["verdict"].to_numpy(), rows["item"].to_numpy()),
            given["passed"],
            weight=given["weight"],
            case=run.clusters[rows["case"]],
            failed=rows["failed"].to_numpy(),
            sealed=sealed,
            sample_weight=run.sample_weights[rows["case"]],
            declined=rows["declined"].to_numpy(),
            unseen=new | ~rows.index.isin(run.rows.index[run.rows["status"] == OK]),
            waived=given.index[given["passed"].isna()],
            common=rows.index.isin(run.common_rows),
            shares=True,
        )
        return replace(found, judged=np.nan) if found and self.people_only else found


@dataclass
class GroupEvidence:
    """The evidence for one row of a summary."""

    group: int
    agent: str
    evaluator: str
    title: str
    people_only: bool
    evidence: Evidence

    @property
    def labels(self) -> int:
        return self.evidence.labelled

    def cells(self) -> tuple[float, float, float, int, str]:
        """The values of `COLUMNS`."""
        from workbench.stats.corrected import ENOUGH_LABELS, MIN_LABELS

        given = counted(self.labels, "label")
        if self.evidence.is_too_few and not self.people_only:
            return *UNKNOWN, self.labels, f"only {given}; {MIN_LABELS} needed"
        is_rough = not self.evidence.is_enough
        note = f"rough: {given}; {ENOUGH_LABELS} advised" if is_rough else f"from {given}"
        if self.labels < MIN_LABELS and is_rough and not self.people_only:
            note += "; shown since they rule out the evaluator's rate"
        value, low, high = self.estimate()
        return value, low, high, self.labels, note

    def estimate(self) -> Explained:
        from workbench.stats.corrected import explain

        found = explain(self.evidence)
        said = found.sentence[0].lower() + found.sentence[1:]
        if self.people_only:
            said = f"by {counted(self.labels, 'label')}, the pass rate is {percent_range(*found)}."
        return explained(found.value, found.low, found.high, f"{self.title}: {said}")


def corrected_summary(run: RunReader, by: str | Sequence[str] | None = None) -> pd.DataFrame:
    """`Run.summary`: the summary, with `COLUMNS` if the run has labels that count."""
    summary = with_category_counts(run, summarise(run, by), by)
    figures = {each.group: each.cells() for each in evidence_by_group(run, by)}
    if not figures:
        return summary
    added = pd.DataFrame.from_dict(figures, "index", columns=COLUMNS).reindex(summary.index)
    added["labels"] = added["labels"].fillna(0).astype(int)
    added["corrected_note"] = added["corrected_note"].fillna("no random, blind label")
    return with_columns(summary, {name: added[name].to_numpy() for name in COLUMNS})


def labels_needed(run: RunReader, width: float) -> Findings:
    """`Run.labels_needed`."""
    from workbench.stats.corrected import more_labels

    rows, said = [], []
    for each in evidence_by_group(run):
        now, more = each.estimate(), more_labels(each.evidence, width)
        wide = f"{each.title}: the interval is {100 * (now.high - now.low):.0f} points wide"
        goal = f"{100 * width:.3g} points"
        if more is None:
            said.append(f"{wide}. Labels alone can't bring it to {goal}: the run needs more cases.")
        elif more:
            more *= len(run.plan.agents)  # The queue also deals out other agents' items.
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


def evidence_by_group(
    run: RunReader, by: str | Sequence[str] | None = None
) -> Iterator[GroupEvidence]:
    """One for each row of the summary that has a random, blind label."""
    if not (by_evaluator := labelled(run)):
        return
    group, names = grouped(run, run.planned_scores, by)
    for name, own in by_evaluator.items():
        of_evaluator = (run.planned_scores["evaluator"] == run.evaluators.index(name)).to_numpy()
        codes = pd.Series(group[of_evaluator], run.planned_scores["row"][of_evaluator])[
            own.rows.index
        ]
        members = codes.groupby(codes.to_numpy()).indices
        verdicts = own.labels.index[own.labels["passed"].notna()]
        for code in np.unique(codes[own.rows["item"].isin(verdicts)]):
            part, agent = members[code], names["agent"][code]
            title = name if len(run.agents) == 1 else f"{name} ({agent})"
            if evidence := own.evidence(run, part):
                yield GroupEvidence(code, agent, name, title, own.people_only, evidence)


def labelled(run: RunReader) -> dict[str, LabelledRows]:
    """By name, each evaluator that has a random, blind label, with the rows that it applies to."""
    history, _, items = labels_on(run)
    drawn = defaultdict(list)
    for label in for_estimates(run, history):
        drawn[label.evaluator].append(label)
    reused = inherited_labels(run.stored, history)
    if not {*drawn, *reused} & {*run.evaluators}:
        return {}
    found = {}
    edited, sealed_cases = edited_versions(run.workspace), None
    item_of_row = _item_numbers(run)

    for number, spec in enumerate(run.plan.evaluators):
        name, people_only = spec["name"], spec["kind"] == "human"
        earlier, new_rows = reused.get(name, Inherited([], []))
        answered = {(x.item, x.rater.casefold()) for x in drawn[name]}
        earlier = [x for x in earlier if (x.item, x.rater.casefold()) not in answered]
        drawn[name] += earlier
        if not (drawn[name] and run.gives_verdicts[number]):
            continue
        own = run.planned_scores[run.planned_scores["evaluator"] == number].set_index("row")
        own = own[~own["case"].isin(_left_out(run, spec, own))]
        item, labels = _labels_by_item(drawn[name], items, spec, item_of_row)
        labels["reused"] = np.arange(len(labels)) >= len(labels) - len(earlier)
        rows = own[["agent", "case"]].assign(
            item=item[own.index],
            # With one verdict for all, the estimate rests on the labels alone.
            verdict=1.0 if people_only else own["passed"].where(own["status"] == OK),
            failed=own["status"] == AGENT_ERROR,
            declined=(own["status"] == NOT_APPLICABLE) & (not people_only),
            sealed=True,
            new=own.index.isin(new_rows if earlier else ()),
        )
        found[name] = LabelledRows(rows, labels, people_only)
        if (name, spec["version"]) in edited and not people_only:
            sealed_cases = _sealed_cases(run) if sealed_cases is None else sealed_cases
            rows["sealed"] = sealed_cases[rows["case"]]
            if spec["kind"] == "code":
                made = {each["version"]: each["at"] for each in versions(run.workspace, name)}
                found[name].saw_labels = min(x.at for x in drawn[name]) < made[spec["version"]]
    return found


def _left_out(run: RunReader, spec: EvaluatorSpec, scores: pd.DataFrame) -> list[int]:
    """The cases to which an evaluator does not apply, whatever the agent said."""
    skipped = scores["status"] == NOT_APPLICABLE
    if spec["kind"] == "human":
        number = run.evaluators.index(spec["name"])
        waiting = columns.rows_with_reason(run.stored, number, "for people to label")
        skipped &= ~scores.index.isin(waiting)
    question, cases = Question.from_description(spec), scores["case"][skipped].unique()
    return [at for at, case in run.stored.cases(cases).items() if question.not_applicable(case)]


def _item_numbers(run: RunReader) -> np.ndarray:
    """For each row, the first row that holds its item."""
    numbers = np.arange(run.plan.rows)
    items = columns.output_items(run.stored)
    rows = np.array([*items], int)
    codes, _ = pd.factorize(np.array([*items.values()], object))
    numbers[rows] = rows[np.unique(codes, return_index=True)[1]][codes]
    return numbers


def _labels_by_item(
    labels: list[Label], items: dict[str, list[Item]], spec: EvaluatorSpec, numbers: np.ndarray
) -> tuple[np.ndarray, pd.DataFrame]:
    """Each row's item number, and each label's `passed` and `weight` by that number."""
    numbers, found = numbers.copy(), []
    for item in {hash_of(label.item) for label in labels}:
        rows = [each.row for each in items[item]]
        numbers[rows] = rows  # The same reply under other criteria is another item here.
    for label in labels:
        rows = [each.row for each in items[label.item]]
        numbers[rows] = rows[0]
        passed = np.nan if label.label == DOES_NOT_APPLY else float(is_pass(spec, label.label))
        found.append((rows[0], passed, label.weight))
    return numbers, pd.DataFrame(found, columns=["item", "passed", "weight"]).set_index("item")


def _sealed_cases(run: RunReader) -> np.ndarray:
    """For each case, whether it is in the half that tuning never sees."""
    cases = run.stored.cases(positions_without_messages(run.stored))  # No others are read.
    hashes = case_hashes(run.stored)
    halves = [
        split_of(key, cases.get(position, _CASE_WITH_MESSAGES)) for position, key in hashes.items()
    ]
    return np.array(halves) == "sealed"


def labels_decide(evidence: Iterable[Evidence | None]) -> bool:
    """Whether labels, and not the evaluator, give the rates of all the sides that have any.

    A handful of labels decides only by ruling out the evaluator's own rate.
    """
    return any(each.is_enough or each.contradicts for each in evidence if each)


def decided_by_labels(found: Iterable[GroupEvidence]) -> set[str]:
    """The evaluators whose rates come from labels: questions, and those that `labels_decide`."""
    return {each.evaluator for each in found if each.people_only or labels_decide([each.evidence])}


def figures_of(evidence: Evidence) -> list[float]:
    """The values of `FIGURES`."""
    return [*evidence.estimate(), *evidence.ends()]


def pass_rates(run: RunReader) -> pd.DataFrame:
    """`agent evaluator rate low high worst best unscored basis labels too_few`, for each pass rate.

    `worst` and `best` are the rate if the unscored rows all fail, or all pass. `too_few` flags
    a question that has only a handful of labels.
    """
    groups = Groups(run)
    frame = own_rates(groups).assign(
        unscored=groups.unscored(),
        basis=BY_EVALUATOR,
        labels=0,
        too_few=False,
    )
    found = [*evidence_by_group(run)]
    decided = decided_by_labels(found)
    for each in found:
        frame.loc[each.group, "labels"] = each.labels
        if each.evaluator in decided:
            frame.loc[each.group, [*FIGURES, "basis"]] = [*figures_of(each.evidence), BY_LABELS]
            frame.loc[each.group, "too_few"] = each.people_only and not each.evidence.is_enough
    return frame[groups.has_rate | (frame["basis"] == BY_LABELS)]


def mean_scores(run: RunReader, lower_is_better: Collection[str] = ()) -> pd.DataFrame:
    """`agent evaluator mean low high worst best unscored`, for each evaluator that gives numbers.

    `worst` is infinite where a row has no score, and the evaluator's numbers have no known limit.
    """
    groups = Groups(run, None, lower_is_better)
    found = groups.means()
    worst, best = found.worst_and_best(groups.is_cost)
    frame = groups.names.assign(mean=found.value, low=found.low, high=found.high)
    frame = frame.assign(worst=worst, best=best, unscored=groups.unscored())
    return frame[~np.isnan(worst)]


def own_rates(groups: Groups) -> pd.DataFrame:
    """Each group's `FIGURES` by the evaluator's own verdicts."""
    return groups.names.assign(**dict(zip(FIGURES, groups.rates(), strict=True)))
