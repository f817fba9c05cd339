"""`wb.estimate`: what a run will take, from a pilot that the run then takes over."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import chain, product
from typing import TYPE_CHECKING, Unpack, cast

import numpy as np

from workbench import markup
from workbench.analysis.order import Shuffle
from workbench.analysis.reader import AGENT_ERROR, ERROR, OK
from workbench.engine import PILOT_KEPT_S, Bills, Evaluation, NewRun, Order, RunOptions
from workbench.errors import InputError, RunStopped, check_count
from workbench.records import Case, Estimate, as_record, to_json
from workbench.run import ChoosingOptions, Run, chosen_work
from workbench.stats.totals import UNSEEN_BELOW, total
from workbench.store.reuse import PILOT, pilot_bills
from workbench.store.runs import StoredRun, save_check
from workbench.store.stops import Stop, complete_rows, save_stop
from workbench.text.wording import UNKNOWN, counted, dollars, one_line

if TYPE_CHECKING:
    from workbench._typing import AgentLike, CasesLike, EvaluatorsLike

MIN_PILOT, MAX_PILOT = 10, 30
OWN_S = 1e-4
"""The least that a case takes, even if it has only checks, which are not timed."""
TIME_SLACK = 1.25
"""The time also depends on things that no pilot samples, such as the machine's other work."""
_HEADS = ["", "about", "95% interval"]


@dataclass(repr=False)
class RunEstimate:
    """What a whole run will take, its pilot included."""

    calls: Estimate
    """As `max_calls` counts them."""
    cost: Estimate
    """Dollars, or NaN if that is not known."""
    seconds: Estimate
    pilot: Run
    """The part that was run, whose outputs and scores are worth a look before paying for more."""
    notes: list[str] = field(default_factory=list)

    def _rows(self) -> list[list[str]]:
        figures = [
            ("Calls", self.calls, "{:,.0f}".format),
            ("Cost", self.cost, dollars),
            ("Time", self.seconds, _time),
        ]
        return [
            [name, "not known", ""]
            if math.isnan(value)
            else [name, text(value), "exactly" if low == high else f"{text(low)} to {text(high)}"]
            for name, (value, low, high), text in figures
        ]

    def _title(self) -> str:
        plan = self.pilot.stored.plan
        return (
            f"Estimate for {counted(plan.cases, 'case')} and {counted(len(plan.agents), 'agent')}"
        )

    def __repr__(self) -> str:
        table = [f"{a:<7}{b:<12}{c}".rstrip() for a, b, c in [_HEADS, *self._rows()]]
        return "\n".join([self._title(), "", *table, "", *self.notes])

    def _repr_html_(self) -> str:
        return markup.card(self._title(), markup.table(_HEADS, self._rows()), self.notes, [])


def _time(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.{int(seconds < 10)}f} s"
    return (
        f"{seconds / 60:.{int(seconds < 600)}f} min"
        if seconds < 7200
        else f"{seconds / 3600:.1f} h"
    )


def estimate(
    cases: CasesLike,
    agent: AgentLike | Mapping[str, AgentLike] | None,
    evaluators: EvaluatorsLike = (),
    *,
    repeats: int = 1,
    concurrency: int = 32,
    pilot: int | None = None,
    **options: Unpack[ChoosingOptions],
) -> RunEstimate:
    """The calls, dollars and time that `evaluate` would take, from a few random cases.

    The pilot's calls are real. The same `evaluate`, within an hour, goes on from them.

    Args:
        cases, agent, evaluators, repeats, concurrency, options: As for `evaluate`.
        pilot: How many cases, or clusters of them, to try. Otherwise a tenth, from 10 to 30.

    Returns:
        Its `calls`, `cost` and `seconds` are each an `Estimate` for the whole run.

    Example:
        >>> cases = [{"input": f"Question {n}"} for n in range(200)]
        >>> bill = wb.estimate(cases, lambda input: wb.Output("Yes.", cost=0.01))
        >>> round(bill.calls.value), round(bill.cost.value, 2)
        (200, 2.0)
    """
    if pilot is not None:
        check_count("pilot", pilot, 1000)
        if pilot < 5:
            raise InputError(f"pilot is {pilot}. An interval needs at least 5 cases.")
    work, rest = chosen_work(NewRun(cases, agent, evaluators, repeats=repeats), options)
    sample = _Sample(cast("Shuffle", work.order), pilot)
    given = cast("RunOptions", {"concurrency": concurrency, **rest})
    evaluation = Evaluation(replace(work, order=sample), given, purpose=PILOT)
    bills = evaluation.bill_each_case(sample.bills)
    run = Run(evaluation.run())
    if evaluation.out_of_budget:
        raise RunStopped("The budget did not cover the pilot. Raise it, or pass a smaller pilot=.")
    sample.keep(run)

    seen, unseen = sample.seen, sample.unseen
    spent = np.array([sum(np.array(bills.cases[str(at)]) for at in own) for own in seen])
    spent = spent.reshape(-1, 3)
    sizes = sample.sizes(seen), sample.sizes(unseen)
    spent[:, 2] += OWN_S * sizes[0][:, 0]
    calls = total(spent[:, 0], sizes[0][:, :1], sizes[1][:, :1])
    cost, busy = (total(spent[:, column], *sizes) for column in (1, 2))
    seconds = _on_the_clock(bills, busy, spent[:, 2].sum(), concurrency)
    is_known = not bills.unpriced and (any(bills.has_cost.values()) or not bills.has_cost)
    if not calls.value and (idle := _idle_judges(run, sample)):
        rows = sizes[1][:, 0].sum() * run.stored.plan.rows / run.stored.plan.cases
        calls = Estimate(0.0, 0.0, float(rows * len(idle) * UNSEEN_BELOW / len(seen)))
        is_known = False
    certain = spent[:, 0].sum() + _calls_due(run, sample)
    calls = Estimate(*(float(max(each, certain)) for each in calls))
    found = RunEstimate(calls, cost if is_known else UNKNOWN, seconds, run)
    found.notes = _notes(found, bills, sample, spent[:, 0].sum())
    return found


class _Sample:
    """The pilot's order: the first clusters of the run's own that have something to pay for."""

    def __init__(self, shuffle: Shuffle, size: int | None) -> None:
        self._shuffle, self._size = shuffle, size

    def __call__(self, run: StoredRun, cases: Sequence[Case]) -> Order:
        self._cases, self.bills = cases, Bills(**pilot_bills(run) or {})
        done, width = complete_rows(run), run.plan.rows // run.plan.cases
        self._order = self._shuffle(run, cases)
        billed, unbilled = [], []
        for own in self._order:
            if any(str(at) in self.bills.cases for at in own):
                billed.append(own)
            elif any(at * width + n not in done for at in own for n in range(width)):
                unbilled.append(own)
        usual = min(max((len(billed) + len(unbilled)) // 10, MIN_PILOT), MAX_PILOT)
        more = max((self._size or usual) - len(billed), 0)
        self.seen, self.unseen = billed + unbilled[:more], unbilled[more:]
        return unbilled[:more]

    def sizes(self, clusters: Order) -> np.ndarray:
        """Each cluster's number of cases and their length, which is known before any call."""
        lengths = [sum(len(to_json(as_record(self._cases[at]))) for at in own) for own in clusters]
        return np.array([[*map(len, clusters)], lengths], float).T

    def keep(self, run: Run) -> None:
        """Save the pilot for the real run, unless an agent answered nothing."""
        positions, rows = [at for own in self.seen for at in own], run.reader.rows
        for number, own in rows[rows["case"].isin(positions)].groupby("agent"):
            if not (own["status"] == OK).any():
                raise RunStopped(
                    f'"{run.agents[number]}" answered no case of the pilot, so there is nothing to '
                    f"estimate from. First: {one_line(own['error'].iloc[0], 300)}"
                )
        for at in positions:
            self.bills.cases.setdefault(str(at), [0.0] * 3)
        save_check(run.stored, {"bills": asdict(self.bills)})
        if self.unseen:
            part = self._order[: self._order.index(self.unseen[0])]
            order, agents = [at for own in part for at in own], len(run.agents)
            save_stop(run.stored, Stop("pilot", order, [len(order)] * agents, [None] * agents))
        del run.reader


def _calls_due(run: Run, sample: _Sample) -> int:
    """One for each output still to come. A verdict is not sure to need any: it may be cached."""
    plan, made = run.stored.plan, {*run.reader.rows.index}
    calling = [n for n, name in enumerate(plan.agents) if name in sample.bills.has_cost]
    due = product(calling, chain(*sample.unseen), range(plan.repeats))
    return sum(plan.row(*place) not in made for place in due)


def _idle_judges(run: Run, sample: _Sample) -> list[str]:
    """Those that the pilot can't price, although cases remain."""
    judges = [spec["name"] for spec in run.stored.plan.evaluators if spec["kind"] == "llm"]
    return [name for name in judges if sample.unseen and name not in sample.bills.has_cost]


def _on_the_clock(bills: Bills, busy: Estimate, busy_so_far: float, concurrency: int) -> Estimate:
    """From the seconds for which the jobs work, added up, to the time that the run takes.

    At best the rest keeps every slot busy. At worst no more of it overlaps than did in the pilot.
    """
    so_far = bills.seconds
    if busy.high == busy_so_far:
        return Estimate(so_far, so_far, so_far)
    rest = np.array(busy) - busy_so_far
    best, worst = rest / concurrency, rest * so_far / busy_so_far
    value = (worst if bills.was_held_up else best)[0]
    # A limit's first window is free, so a pilot may have spent two windows' calls in one wait.
    high = max(best[2], worst[2]) * (2 if bills.was_held_up else TIME_SLACK)
    low = min(best[1], worst[1]) / TIME_SLACK
    return Estimate(*(float(so_far + each) for each in (value, low, high)))


def _notes(found: RunEstimate, bills: Bills, sample: _Sample, calls: float) -> list[str]:
    run = found.pilot
    tried = counted(sum(map(len, sample.seen)), "case")
    paid = f" and {dollars(run.cost)}" if run.cost else ""
    notes = [
        f"That includes a pilot of {tried}, which took {counted(calls, 'call')}{paid}. The same "
        f"run, started within {PILOT_KEPT_S // 60} minutes, goes on from it."
        if sample.seen
        else "There is nothing left to run."
    ]
    if idle := _idle_judges(run, sample):
        notes.append(
            f"The pilot made no call for {', '.join(idle)}, whose verdicts were kept from before "
            "or did not apply. Other cases may need some."
        )
    if reused := run.stored.plan.reused_rows:
        notes.append(f"Not counted, as they are reused: {counted(reused, 'output')}.")
    if bills.unpriced:
        notes.append(
            f"The price of {bills.unpriced} is not known. Give it, in dollars for a million "
            "tokens, as wb.model(..., price=(0.15, 0.60))."
        )
    elif silent := [name for name, has_cost in bills.has_cost.items() if not has_cost]:
        notes.append(
            f"No cost was reported for {', '.join(silent)}, and none is counted. A function can "
            "return wb.Output(..., cost=)."
        )
    if sample.unseen and found.cost.value > 0:
        notes.append("A pilot can miss a rare case that is very dear. max_cost is the hard limit.")
    if bills.was_held_up:
        notes.append("The time allows for the waits that the pilot met, but for no daily quota.")
    elif sample.unseen and found.calls.value:
        notes.append(
            "The pilot met no rate limit, and the run may. At 500 calls a minute it would take "
            f"{_time(found.calls.value * 60 / 500)} or more."
        )
    rows, scores = run.reader.rows, run.reader.coded_scores
    faults = {*rows.index[rows["status"] == AGENT_ERROR], *scores["row"][scores["status"] == ERROR]}
    if faults:
        notes.append(f"{counted(len(faults), 'output')} met an error: see .pilot.failures().")
    return notes
