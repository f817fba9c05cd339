"""What a run's printout says of its labels, and of how its judges did when last measured."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

import numpy as np

from workbench.analysis.correcting import (
    LabelledRows,
    decided_by_labels,
    evidence_by_group,
    labelled,
    own_rates,
)
from workbench.analysis.items import Item, is_pass
from workbench.analysis.labels import for_estimates, labels_on, latest
from workbench.analysis.reader import RunReader
from workbench.analysis.summary import Groups
from workbench.evaluators.question import NOT_APPLICABLE as DOES_NOT_APPLY
from workbench.records import Label
from workbench.store.labels import first_label_times, randomly_labelled_runs
from workbench.store.lineage import inherits_from
from workbench.store.runs import stored_runs
from workbench.text.wording import counted, percent

if TYPE_CHECKING:
    from workbench.stats.corrected import Evidence


Verdicts = dict[tuple[int, str], bool]
"""By row and evaluator, what most of its raters said."""


def verdicts_in(given: Mapping[str, LabelledRows]) -> Verdicts:
    return {(row, name): said for name, own in given.items() for row, said in own.majorities()}


def by_people(passed: bool, outcome: str, reason: str) -> str:
    """The reason for a verdict of people's, from the evaluator's own outcome and reason."""
    said = "passed" if passed else "failed"
    if outcome not in ("passed", "failed"):
        return f"People {said} this."
    own = "agreed" if outcome == said else f"{outcome} it"
    return f"People {said} this. The evaluator {own}{f': {reason}' if reason else '.'}"


def label_notes(run: RunReader) -> list[str]:
    """What labels say of each evaluator: this run's, or else those of the last run to have any."""
    found, notes = [*evidence_by_group(run)], []
    decided = decided_by_labels(found)
    is_labelled = not first_label_times(run.workspace).keys().isdisjoint(run.evaluators)
    history, _, items = labels_on(run) if is_labelled else ([], [], {})
    given = _given_labels(run, history, items)
    for each in found:
        note = each.estimate().sentence + _uncounted(given[each.agent, each.evaluator], each.labels)
        if each.evaluator not in decided:
            from workbench.stats.corrected import ENOUGH_LABELS

            dealt = len(run.plan.agents)  # The queue also deals out other agents' items.
            more = (min(ENOUGH_LABELS, each.evidence.items) - each.labels) * dealt
            note += (
                " That is too few to decide a gate or a comparison, "
                f"so label {'about ' if dealt > 1 else ''}{counted(more, 'more item')}."
            )
        notes.append(note)
    for name, count in _labelled_outputs(run, history, {*run.evaluators} - decided).items():
        if (unused := count - sum(each.labels for each in found if each.evaluator == name)) > 0:
            notes.append(
                f"{name}: the labels on {counted(unused, 'output')} don't correct its rate, as "
                "they were not given blind on a random sample of this run. If a file's were, or "
                'cover every row, add it again with picked="random". Others may be on the same '
                "replies in another run, whose other outputs differ, if only by a space. Going on "
                "with the random queue takes them in as it reaches them."
            )
    unlabelled = {*run.evaluators} - {each.evaluator for each in found}
    return [*notes, *track_records(run, unlabelled).values()]


def _given_labels(
    run: RunReader, history: list[Label], items: dict[str, list[Item]]
) -> dict[tuple[str, str], list[tuple[Label, bool]]]:
    """By agent and evaluator, each rater's label on each item, and whether it is in the sample."""
    sampled = for_estimates(run, history) if history else []
    found, ids = defaultdict(list), {*map(id, sampled)}
    for label in latest([*latest(history), *sampled]):
        for agent in {item.agent for item in items[label.item]}:
            found[agent, label.evaluator].append((label, id(label) in ids))
    return found


def _uncounted(given: list[tuple[Label, bool]], used: int) -> str:
    """Sentences that account for the labels beyond one on each of the `used` items."""
    verdicts = [(x.item, is_sampled) for x, is_sampled in given if x.label != DOES_NOT_APPLY]
    sampled = [item for item, is_sampled in verdicts if is_sampled]
    again = len(sampled) - len({*sampled})
    reasons = {
        "marked n/a": len(given) - len(verdicts),
        "given in another run, or not blind and at random": len(verdicts) - again - used,
    }
    said = ", ".join(f"{count:,} {why}" for why, count in reasons.items() if count > 0)
    said = said and f" These outputs have other labels, which that leaves out: {said}."
    if again:
        said += f" Also used: {counted(again, 'more label')} on the same items, by averaging."
    return said


def _labelled_outputs(run: RunReader, history: list[Label], evaluators: set[str]) -> Counter[str]:
    """By evaluator that has a pass rate, how many items have a label, however they were picked."""
    names = evaluators & {name for n, name in enumerate(run.evaluators) if run.gives_verdicts[n]}
    given = [x for x in latest(history) if x.label != DOES_NOT_APPLY]
    pairs = {(x.evaluator, x.item) for x in given if x.evaluator in names}
    return Counter(name for name, _ in sorted(pairs))


def track_records(run: RunReader, evaluators: Collection[str]) -> dict[str, str]:
    """By name, how this version did against people when last measured, and what that implies."""
    workspace, found = run.workspace, {}
    began = first_label_times(workspace)
    wanted = {
        (spec["name"], spec["version"])
        for number, spec in enumerate(run.plan.evaluators)
        if spec["name"] in began and spec["name"] in evaluators and run.has_rate[number]
    }
    sources = randomly_labelled_runs(workspace) if wanted else set()
    for stored in stored_runs(workspace) if sources else ():
        same = wanted & {(spec["name"], spec["version"]) for spec in stored.plan.evaluators}
        if not same or stored.plan.purpose or stored.id == run.id:
            continue
        if not inherits_from(stored, sources):
            continue
        earlier = RunReader(stored)
        for name, own in labelled(earlier).items():
            key = next((key for key in same if key[0] == name), None)
            then, now = (each.served().get(("evaluator", name)) for each in (stored, run.stored))
            if then and now and then != now:  # Another model answered under the same name.
                continue
            is_fair = key and not own.saw_labels
            evidence = own.evidence(earlier, by_verdict=True) if is_fair else None
            if key and evidence and evidence.is_enough:
                found[name] = _track_record(run, name, earlier, evidence)
                wanted.remove(key)
    return found


def _track_record(run: RunReader, name: str, earlier: RunReader, evidence: Evidence) -> str:
    from workbench.stats.corrected import accuracy, implied_rate

    caught, cleared = accuracy(evidence)
    did = []
    if not np.isnan(caught):
        did.append(f"caught {percent(caught)} of failures")
    if not np.isnan(cleared):
        did.append(f"passed {percent(cleared)} of good outputs")
    said = (
        f"{name} has no labels drawn from this run. It {' and '.join(did)} when last measured "
        f"({counted(evidence.labelled, 'label')} on {earlier.stored.title or earlier.id}). "
        "Those are estimates for that whole run, and may differ from its agreement figures, "
        "which count only the labelled items."
    )
    implied = []
    own = own_rates(Groups(run))
    for row in own[own["evaluator"] == name].dropna(subset="rate").itertuples():
        low, high = implied_rate(evidence, row.low, row.high)
        least, most = _left_open(run[row.agent], name)
        if low == high or high < least or low > most:
            return f"{said} It errs in another way here, so label some of these outputs."
        if high - low > 0.99:
            continue
        whose = f" for {row.agent}" if len(run.agents) > 1 else ""
        implied.append(f"{low:.0%} to {high:.0%} where it says {percent(row.rate)}{whose}")
    guess = f" If it errs as it did then, people would pass {'; '.join(implied)}."
    return said + guess if implied else said


def _left_open(run: RunReader, name: str) -> tuple[float, float]:
    """The least and the most that one agent can pass, by the labels on its outputs."""
    spec, verdicts = run.plan.evaluators[run.evaluators.index(name)], dict[int, set[bool]]()
    history, _, items = labels_on(run)
    for label in latest(x for x in history if x.evaluator == name and x.label != DOES_NOT_APPLY):
        for item in items[label.item]:
            verdicts.setdefault(item.row, set()).add(bool(is_pass(spec, label.label)))
    agreed = [*verdicts.values()]
    return agreed.count({True}) / len(run.rows), 1 - agreed.count({False}) / len(run.rows)
