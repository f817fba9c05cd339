"""The gates that hold a run to fixed limits: on rates, means, latency and cost."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from workbench.analysis.correcting import BY_LABELS
from workbench.analysis.gates.limits import OTHERS, Limits, by_name
from workbench.analysis.gates.report import EXAMPLES_SHOWN, Gate, share
from workbench.analysis.items import is_pass
from workbench.analysis.label_notes import track_records
from workbench.analysis.labels import labels_on, latest
from workbench.analysis.reader import AGENT_ERROR, ERROR, OK, RunReader
from workbench.analysis.summary import details, scale_ends, with_score_bounds
from workbench.errors import InputError, choices
from workbench.evaluators.composite import reaches
from workbench.evaluators.question import NOT_APPLICABLE
from workbench.records import Label
from workbench.stats.intervals import Z
from workbench.text.diffs import in_words
from workbench.text.wording import counted, dollars, duration, one_line

_NO_ANSWER_S = 1e15
"""The latency of a missing answer. Infinity would make an interpolated percentile NaN."""


def gated_evaluators(run: RunReader) -> list[str]:
    """The evaluators, without questions for people and those that summaries leave out."""
    specs = run.plan.evaluators
    return [each["name"] for each in specs if each["kind"] != "human" and each.get("is_summarised")]


def evaluator_gates(
    run: RunReader, summary: pd.DataFrame, rates: pd.DataFrame | None, limits: Limits
) -> Iterator[Gate]:
    """One agent's gates on rates and means. `rates` is from `pass_rates`, if one needs it."""
    tests = _EvaluatorTests(run, summary, rates)
    kinds: list[tuple[Any, str, str, Callable[[str, float], Gate]]] = [
        (limits.min_rate, "rate", "passes at least {:.6g}%", tests.min_rate),
        (
            limits.min_lower_bound,
            "rate",
            "passes at least {:.6g}%, at its lower bound",
            tests.min_lower_bound,
        ),
        (dict.fromkeys(limits.never, 1), "rate", "never fails", tests.never),
        (limits.min_mean, "mean", "averages at least {:.6g}", tests.min_mean),
        (limits.max_mean, "mean", "averages at most {:.6g}", tests.max_mean),
    ]
    for given, figure, wording, test in kinds:
        for evaluator, limit in tests.limits(given, figure, test == tests.max_mean).items():
            name = f"{evaluator} {wording.format(limit * 100 if figure == 'rate' else limit)}"
            if evaluator not in run.evaluators:
                hint = choices(evaluator, run.evaluators)
                found = f'the run has no evaluator "{evaluator}". {hint}'
                yield Gate(name, False, found, finding=f"{evaluator} was not measured")
            elif not tests.has(evaluator, figure):
                yield Gate(
                    name, False, "it scored nothing", finding=f"{evaluator} was not measured"
                )
            else:
                gate = test(evaluator, limit)
                yield replace(gate, name=name, found=gate.found + tests.remarks(evaluator, figure))


class _EvaluatorTests:
    """A method for each kind of limit, whose gate holds however unscored rows would fall."""

    def __init__(self, run: RunReader, summary: pd.DataFrame, rates: pd.DataFrame | None) -> None:
        def by_evaluator(frame: pd.DataFrame) -> dict[str, Any]:
            own = frame[frame["agent"] == run.agents[0]]
            return {row.evaluator: row for row in own.itertuples()}

        self.run, self.rows = run, by_evaluator(summary)
        self.rates = {} if rates is None else by_evaluator(rates)
        self.specs = {spec["name"]: spec for spec in run.plan.evaluators}

    def limits(self, given: Any, figure: str, is_cap: bool) -> dict[str, float]:
        """Each evaluator's limit. One number holds for all that have that figure.

        One cap leaves out shares, and one floor error rates, unless there is nothing else.
        """
        run, scorers, wanted = self.run, gated_evaluators(self.run), by_name(given)

        def lacks(name: str) -> bool:
            if figure == "rate":
                return not run.gives_verdicts[run.evaluators.index(name)]
            row = self.rows.get(name)
            return row is not None and row.n > row.agent_errors and math.isnan(row.mean)

        if (limit := wanted.pop(OTHERS, None)) is not None:
            answered = [name for name, rate in self.rates.items() if not rate.too_few]
            having = [*scorers, *answered] if figure == "rate" else scorers
            raw = details(run.plan.evaluators)
            fitting = [name for name in having if not (lacks(name) or name in raw)]
            if figure == "mean":
                other_way = "is_share" if is_cap else "is_error_rate"
                fitting = [n for n in fitting if not self.specs[n].get(other_way)] or fitting
            wanted = dict.fromkeys(fitting or run.evaluators or [OTHERS], limit) | wanted
        for name in filter(run.evaluators.__contains__, wanted):
            if name not in scorers and not (figure == "rate" and self._labels[name]):
                raise InputError(
                    f'Only people answer "{name}", so a gate on it needs their passes and fails. '
                    + ("Label some outputs first." if figure == "rate" else "Use min_rate.")
                )
            if name in run.only_categories:
                raise InputError(
                    f'"{name}" gives categories alone, so it has no {figure}. Give a judge '
                    "passing=[...], or have a function return a verdict too."
                )
            if lacks(name):
                raise InputError(
                    f'"{name}" gives numbers and no verdicts, so it has no pass rate. Give it a '
                    "pass_at, or gate it with min_mean or max_mean."
                    if figure == "rate"
                    else f'"{name}" gives verdicts and no numbers, so it has no mean. Use min_rate.'
                )
            spec = self.specs[name]
            if 1 < wanted[name] <= 100 and (spec.get("is_share") or spec.get("is_error_rate")):
                raise InputError(
                    f'The limit on "{name}" is {wanted[name]:g}. Expected a share from 0 to 1, '
                    "such as 0.1 for 10%."
                )
        return wanted

    def has(self, name: str, figure: str) -> bool:
        if name in self.rows and not math.isnan(getattr(self.rows[name], figure)):
            return True
        return figure == "rate" and bool(self._labels[name])

    def remarks(self, name: str, figure: str) -> str:
        """What was left out, and what is known of an evaluator that has no labels here."""
        skipped = self.rows[name].not_applicable if self.specs[name]["kind"] != "human" else 0
        found = f"; {skipped:,} more n/a" if skipped else ""
        if figure == "rate" and name in self._track_records:
            found += f". {self._track_records[name]}"
        return found

    def min_rate(self, name: str, least: float) -> Gate:
        if (rate := self.rates.get(name)) is None:
            found = "none of its labels is random and blind, so it has no rate"
            return Gate("", False, found, finding=f"{name} was not measured")
        likely = f"likely {share(rate.low)} to {share(rate.high)}"
        found = f"{share(rate.worst, least)} ({self._source(rate)}; {likely})"
        finding = f"{name} passed too few cases: {share(rate.worst, least)}"
        gate = Gate("", reaches(rate.worst, least), found, finding=finding)
        gate = replace(gate, is_settled=reaches(rate.low, least))
        return self._with_failures(name, gate, self._decided_by_people(rate))

    def min_lower_bound(self, name: str, least: float) -> Gate:
        if (rate := self.rates.get(name)) is None:
            return self.min_rate(name, least)
        found = f"{share(rate.worst)} ({self._source(rate)}), and the lower bound is "
        found += share(rate.low, least)
        if rate.low < least < 1 and rate.basis == BY_LABELS and rate.worst >= least:
            found += ". More labels would narrow it"
        elif rate.low < least < 1 and rate.worst == 1:
            needed = math.ceil(Z**2 * least / (1 - least))
            found += f". It takes {needed:,} cases, all passing"
        finding = f"{name} may pass as little as {share(rate.low, least)}"
        gate = Gate("", reaches(rate.low, least), found, finding=finding, is_settled=True)
        return self._with_failures(name, gate, self._decided_by_people(rate))

    def _decided_by_people(self, rate: Any) -> Collection[int]:
        return self._labels[rate.evaluator].keys() if rate.basis == BY_LABELS else ()

    def _source(self, rate: Any) -> str:
        """Which rate it is, and what it was taken from."""
        row, weights = self.rows[rate.evaluator], self.run.sample_weights
        labels = counted(rate.labels, "label")
        if self.specs[rate.evaluator]["kind"] == "human":
            caveat = ", so few that the lower bound counts" if rate.too_few else ""
            return f"by {labels}{caveat}"
        found = f"{row.passed:,} of {row.n:,}"
        if weights.min() < weights.max():
            found = f"weighted, from a sample's {found}"
        if rate.basis == BY_LABELS:
            found = f"corrected by {labels}; the evaluator passed {found}"
            return f"{found}, and left {rate.unscored:,} unscored" if rate.unscored else found
        if rate.unscored:
            found += f", and {rate.unscored:,} unscored that count as failing"
        if rate.labels:
            found += f"; not corrected, with only {labels}"
        elif self.specs[rate.evaluator]["kind"] == "llm":
            found += ", by the judge alone"
        return found

    def _with_failures(self, name: str, gate: Gate, decided: Collection[int]) -> Gate:
        """List what counted against a failed gate. On the `decided` rows, people's word counts."""
        if gate.passed:
            return gate
        scores = self.run.scores_of(name)
        failed = pd.concat([scores[scores["passed"] == 0], scores[scores["status"] == ERROR]])
        by_people = {row: x for row, x in self._failed_by_people(name).items() if row in decided}
        failed = failed[~failed["row"].isin([*decided])]
        lines = [
            example_line(self.run, row, f"({label.rater})", label.reason or "failed")
            for row, label in [*by_people.items()][:EXAMPLES_SHOWN]
        ]
        lines += reason_lines(self.run, failed.head(EXAMPLES_SHOWN - len(lines)))
        return replace(gate, examples=lines, more=len(failed) + len(by_people) - len(lines))

    def never(self, name: str, _limit: float) -> Gate:
        run = self.run
        scores = run.scores_of(name).set_index("row")
        by_people = scores.index.isin(self._failed_by_people(name))
        labelled = scores.index.isin(self._labels[name])
        # A pass from people stands in for a missing score, and a blind one outranks a judge's fail.
        blind = [row for row, given in self._labels[name].items() if any(x.blind for x in given)]
        overruled = scores.index.isin(blind) & (scores["status"] == OK) & (scores["passed"] == 0)
        overruled &= ~by_people & (self.specs[name]["kind"] == "llm")
        failed = by_people | ((scores["passed"] == 0) & ~overruled)
        unscored = (scores["status"] == ERROR) & ~labelled
        judged = scores["passed"].notna() | labelled
        found = f"{failed.sum():,} of {judged.sum():,}"
        if failed.any() or unscored.any():
            found += " failed"
            if by_people.any():
                found += f", {by_people.sum():,} by people's labels"
            if unscored.any():
                found += f", and {unscored.sum():,} more have no score"
            finding = f"{name} failed on {counted(failed.sum(), 'output')}"
            if not failed.any():
                finding = f"{name} has no score for {counted(unscored.sum(), 'output')}"
            decided = {*scores.index[by_people | (labelled & ~failed)]}
            return self._with_failures(name, Gate("", False, found, finding=finding), decided)
        # The exact one-sided 95% bound. A cluster's rows may all behave alike, so they count once.
        # Failures could hide best in the cluster that stands for most.
        cases = scores["case"][judged].unique()
        weights = np.bincount(run.clusters[cases], run.sample_weights[cases])
        risk = math.ceil(1000 * (1 - 0.05 ** (weights.max() / weights.sum()))) / 1000
        if (units := int(np.count_nonzero(weights))) != judged.sum():
            found += f" in {counted(units, 'case' if units == len(cases) else 'cluster')}"
        found += f"; at most {share(risk)} of such cases would fail, with 95% confidence"
        if overruled.any():
            found += f"; people passed the {overruled.sum():,} that the judge failed"
        return Gate("", True, found)

    def min_mean(self, name: str, least: float) -> Gate:
        mean, found = self._mean(name, least, is_cap=False)
        return Gate("", reaches(mean, least), found, finding=_mean_finding(name, mean, "low"))

    def max_mean(self, name: str, most: float) -> Gate:
        mean, found = self._mean(name, most, is_cap=True)
        if not reaches(most, mean):
            found += self._stand_in_within(name, most)
        return Gate("", reaches(most, mean), found, finding=_mean_finding(name, mean, "high"))

    def _stand_in_within(self, name: str, most: float) -> str:
        """Say why the limit was broken, if the evaluator that stands in for this one keeps it."""
        for other, spec in self.specs.items():
            stands_in = spec.get("stands_in")
            if stands_in and stands_in["evaluator"] == name and self.has(other, "mean"):
                mean = self._mean(other, most, is_cap=True)[0]
                if reaches(most, mean):
                    why = stands_in["why"]
                    return f'. {why}. To forgive that, gate on "{other}", which is {mean:.4g}'
        return ""

    def _mean(self, name: str, limit: float, is_cap: bool) -> tuple[float, str]:
        """The mean and its wording, with each missing value at the worst for this limit."""
        row, spec, run = self.rows[name], self.specs[name], self.run
        scores = run.planned_scores[
            run.planned_scores["evaluator"] == self.run.evaluators.index(name)
        ]
        crashed, unscored = scores["status"] == AGENT_ERROR, scores["status"] == ERROR
        if not is_cap and spec.get("lower_is_better"):
            spec = spec | {"lower_is_better": False}
            scores = scores.assign(value=scores["value"].mask(crashed))
        missing = (crashed | unscored) & scores["value"].isna()
        scores = with_score_bounds(scores.assign(evaluator=0), [spec], [name] if is_cap else [])
        end = "value_high" if is_cap else "value_low"
        scores = scores.dropna(subset=end)
        weight = scores["weight"] * run.sample_weights[scores["case"]]
        mean = float(np.average(scores[end], weights=weight))
        lost = [counted(crashed.sum(), "agent error")] if crashed.any() else []
        if unscored.any():
            lost.append(f"{unscored.sum():,} unscored")
        # With no scale, numbers are taken to run from 0 to 1, which a limit beyond those belies.
        is_open = not scale_ends(spec) and (limit > 1 if is_cap else limit < 0)
        if math.isinf(mean) or (is_open and missing.any()):
            found = f"not known: {' and '.join(lost)} could have had any value"
            return math.inf if is_cap else -math.inf, found
        found = f"{mean:.4g} over {counted(row.n + unscored.sum(), 'output')}"
        if lost:
            found += f", with {' and '.join(lost)} counted as the worst value"
        return mean, found

    @cached_property
    def _labels(self) -> dict[str, dict[int, list[Label]]]:
        """By evaluator and row, each rater's latest label, however its item was picked."""
        history, _, items = labels_on(self.run)
        found: dict[str, dict[int, list[Label]]] = defaultdict(dict)
        for label in latest(history):
            for item in items[label.item] if label.label != NOT_APPLICABLE else ():
                found[label.evaluator].setdefault(item.row, []).append(label)
        return found

    def _failed_by_people(self, name: str) -> dict[int, Label]:
        spec = self.specs[name]
        return {
            row: label
            for row, given in sorted(self._labels[name].items())
            for label in given
            if not is_pass(spec, label.label)
        }

    @cached_property
    def _track_records(self) -> dict[str, str]:
        return track_records(self.run, [name for name in self.specs if not self._labels[name]])


def _mean_finding(name: str, mean: float, way: str) -> str:
    if math.isinf(mean):
        return f"The mean of {name} is not known"
    return f"{name} is too {way}, at {mean:.4g} on average"


def usage_gates(run: RunReader, limits: Limits) -> Iterator[Gate]:
    """One agent's gates on latency and cost."""
    if limits.max_latency is None and limits.max_cost_per_case is None:
        return
    usage = run.usage[run.rows["status"] == OK]

    def unknown(column: str) -> str | None:
        if usage.empty:
            return "not known, as no case got an answer"
        if missing := usage[column].isna().sum():
            return f"not known for {missing:,} of {counted(len(usage), 'answer')}"
        return None

    if (most := limits.max_latency) is not None:
        name = f"95% of answers take at most {most:g} s"
        if gap := unknown("latency_s"):
            yield Gate(name, False, f"the latency is {gap}", finding="The latency is not known")
        else:
            yield _latency(run, name, usage["latency_s"], most)
    if (most := limits.max_cost_per_case) is not None:
        name = f"The agent costs at most ${most:g} a case"
        if gap := unknown("cost"):
            hint = "Give a price, as in wb.model(..., price=(0.15, 0.60))."
            yield Gate(name, False, f"the cost is {gap}. {hint}", finding="The cost is not known")
        elif lost := (run.rows["status"] != OK).sum():
            found = f"the cost is not known for {counted(lost, 'case')} that got no answer"
            yield Gate(name, False, found, finding="The cost is not known")
        else:
            weights, total = run.weights_of(usage["cost"]), usage["cost"].sum()
            mean = usage["cost"] @ weights / weights.sum()
            found = f"{dollars(mean)} a case, {dollars(total)} in all"
            finding = f"The agent costs too much, at {dollars(mean)} a case"
            yield Gate(name, reaches(most, mean), found, finding=finding)


def _latency(run: RunReader, name: str, latency: pd.Series, most: float) -> Gate:
    p50, p95 = (run.quantile(latency, part) for part in (0.5, 0.95))
    found = f"{duration(p95)}, and half take at most {duration(p50)}"
    # A timeout has no latency of its own, and must not make the agent look quick.
    every = latency.reindex(run.rows.index, fill_value=_NO_ANSWER_S)
    if lost := len(every) - len(latency):
        found += f"; {counted(lost, 'more case')} got no answer, counted as too slow"
    if reaches(most, run.quantile(every, 0.95)):
        return Gate(name, True, found)
    slow = latency[latency > most]
    slowest = slow.nlargest(EXAMPLES_SHOWN).items()
    examples = [example_line(run, row, "", duration(seconds)) for row, seconds in slowest]
    finding = f"{len(slow) + lost:,} of {counted(len(every), 'answer')} came too late"
    finding += " or never" if lost else ""
    return Gate(name, False, found, examples, len(slow) - len(examples), finding=finding)


def readable(run: RunReader, evaluator: int, reason: str) -> str:
    """A reason for a line of plain text, where a word diff's marks would mean nothing."""
    return (
        in_words(reason)
        if reason and run.plan.evaluators[evaluator].get("reason_is_diff")
        else reason
    )


def reason_lines(run: RunReader, scores: pd.DataFrame, named: bool = False) -> list[str]:
    """Each of these scores as a line: the case, what the agent said, and the reason."""
    outputs = run.stored.outputs(scores["row"])
    reasons = run.reasons(scores["row"])
    lines = []
    for row, evaluator in zip(scores["row"], scores["evaluator"], strict=True):
        reason = one_line(readable(run, evaluator, reasons[row, evaluator]) or "failed", 200)
        if row in outputs and outputs[row].text and not named:
            reason += f' (output: "{one_line(outputs[row].text, 100)}")'
        source = f"({run.evaluators[evaluator]})" if named else ""
        lines.append(example_line(run, row, source, reason))
    return lines


def example_line(run: RunReader, row: int, source: str, reason: str) -> str:
    """One output that counts against a gate. `source` says who failed it."""
    agent, case, repeat = run.plan.place(int(row))
    where = [run.case_ids[case]]
    if run.plan.repeats > 1:
        where.append(f"#{repeat + 1}")
    if len(run.agents) > 1:
        where.append(f"of {run.agent_names[agent]}")
    return f"{one_line(' '.join([*where, source]), 100)}: {one_line(reason, 320)}"
