"""The sections of the regression template."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import pandas as pd

from workbench import markup
from workbench.analysis import compare_display, display
from workbench.analysis.compare import Comparison
from workbench.analysis.deciding import BY_LABELS
from workbench.analysis.gates.baseline import Match, evaluators_against
from workbench.analysis.gates.checking import enforce, gate_report, limits_for
from workbench.analysis.gates.limits import Limits
from workbench.analysis.gates.report import Gate, GateReport
from workbench.analysis.gates.series import baseline_among, find_baseline, runs_named
from workbench.errors import InputError
from workbench.markup import Html
from workbench.records import Output, dump_json
from workbench.reports import trend
from workbench.run import Run, load_run
from workbench.text.wording import counted, dollars, duration, percent
from workbench.views.plots.runs import passing_all

FLIPS_OPEN, FLIPS_SHOWN = 4, 50
_UNKNOWN = "–"


class Regression:
    """One agent's run beside its baseline: the last run of its name that held, or the one named.

    `limits` are those of `Run.check`. They add to any that the run was checked against before.
    """

    def __init__(
        self, run: Any, baseline: Any, agent: str, history: int, lower_is_better: Any, **limits: Any
    ) -> None:
        if not isinstance(run, Run):
            run = load_run(str(run)) if run else trend.newest_run()
        self.run = _one_agent(run, agent)
        earlier = runs_named(self.run, self.run.name)
        self.runs = [*earlier[max(len(earlier) + 1 - history, 0) :], self.run]
        wanted = baseline if isinstance(baseline, Run) else str(baseline or "")
        given = limits | {"baseline": wanted, "lower_is_better": lower_is_better}
        self._limits = self._with_baseline(limits_for(self.run, given), earlier)
        self._board = cache(Run.leaderboard)
        self.baseline: Run | None = None
        self.comparison: Comparison | None = None
        self._gates: dict[str, Gate] = {}
        self._why_not = "There is no earlier run to compare with."
        if self._limits.baseline is not None:
            self._compare(is_named=bool(wanted))

    def _with_baseline(self, limits: dict[str, Any], earlier: list[Run]) -> Limits:
        if "baseline" in limits:
            return Limits.of(**limits)
        if not earlier:
            return Limits.of(**limits | {"max_drop": None, "accept": None})
        if self.run.name:
            return Limits.of(**limits, baseline=self.run.name)
        unnamed = Limits.of(**limits, baseline=earlier[-1])
        return replace(unnamed, baseline=baseline_among(self.run, earlier, unnamed).run)

    def _compare(self, is_named: bool) -> None:
        try:
            found = find_baseline(self.run, self._limits)
        except InputError as error:
            if is_named:
                raise
            self._why_not = str(error)  # Its gate says so too.
            return
        match = Match(found.run, self.run, self._limits)
        self.baseline, self.comparison, self._why_not = found.run, match.comparison, match.why_not
        self._gates = evaluators_against(match, found)

    def check(self) -> GateReport:
        return enforce(gate_report(self.run, self._limits))

    def headline(self) -> Html:
        now, figures = self._row(self.run), []
        if pd.notna(now.rate):
            likely = f"likely {now.low:.0%} to {now.high:.0%}, of {now.n:,}"
            before = f"; baseline: {self._passed(self.baseline)}" if self.baseline else ""
            figures.append((passing_all(self._board(self.run)), percent(now.rate), likely + before))
        if self.comparison:
            for row in self.comparison.table.query("n > 0 and not pass_fail").itertuples():
                before, after, *_ = compare_display.figures(row)
                figures.append((f"Mean of {row.evaluator}", after, f"baseline: {before}"))
            figures.append(_changed_cases(self.comparison))
        for label, figure in ("95% answered within", self._p95), ("Cost of the agent", self._cost):
            if (value := figure(self.run)) != _UNKNOWN:
                before = f"baseline: {figure(self.baseline)}" if self.baseline else ""
                figures.append((label, value, before))
        sides = [f"{side}: {_described(run)}" for side, run in self._sides()[::-1]]
        return markup.stack(markup.tiles(figures), markup.note(*sides, *display.notes(self.run)))

    def against_baseline(self) -> Html:
        if not self.comparison:
            return markup.stack(display.summary_html(self.run), markup.note(self._why_not))
        heads = ["Evaluator", "Verdict", "Baseline", "This run", "Change [95% interval]", "Cases"]
        rows = [
            [row.evaluator, self._verdict(row), *compare_display.figures(row)]
            for row in self.comparison.table.itertuples()
        ]
        return markup.stack(markup.table(heads, rows), markup.note(*self.comparison.notes))

    def _verdict(self, row: Any) -> Html:
        """A gate may fail on what is not clearly worse, and then the table must not look calm."""
        if row.verdict != "worse" and not self._gates[row.evaluator].passed:
            return markup.badge("fails its gate", compare_display.TONES["worse"])
        words = row.verdict.replace("unclear", "no clear change")
        return markup.badge(words, compare_display.TONES[row.verdict])

    def trend(self) -> Any:
        if len(self.runs) == 1:
            return markup.note("This is the first run of its name, so there is no trend yet.")
        return trend.trend(self.runs)

    def history(self) -> Html:
        heads = ["Started", "Commit", "Cases", "Passed every evaluator", "95% within", "Cost"]
        rows = []
        for run in reversed(self.runs):
            plan, figures = run.stored.plan, [self._passed(run), self._p95(run), self._cost(run)]
            rows.append([trend.when(run), plan.commit or _UNKNOWN, f"{plan.cases:,}", *figures])
        return markup.folded(f"List {counted(len(rows), 'run')}", markup.table(heads, rows))

    def flips(self) -> Html:
        if not self.comparison:
            return markup.note("There is no comparison.")
        flips = _flipped(self.comparison)
        if flips.empty:
            return markup.note("No case that was scored on both sides changed its result.")
        place = flips.groupby(["change", "case_id"], sort=False).ngroup()
        cards = [
            _flip(self.comparison, own) for _, own in flips[place < FLIPS_SHOWN].groupby(place)
        ]
        beyond = place.nunique() - len(cards)
        note = markup.note(*[f"{beyond:,} others are not listed."] * bool(beyond))
        return markup.stack(markup.first_of(cards, FLIPS_OPEN), note)

    def usage(self) -> Html:
        heads = ["", "Half within", "95% within", "Tokens in", "Tokens out"]
        heads += ["Cost of the agent", "Cost of the whole run"]
        rows = []
        for side, run in self._sides():
            board = self._row(run)
            tokens = [_shown(n, "{:,}".format) for n in (board.input_tokens, board.output_tokens)]
            latency = [_shown(board.latency_p50, duration), self._p95(run)]
            rows.append(
                [side, *latency, *tokens, self._cost(run), _shown(run.cost or None, dollars)]
            )
        unknown = any(_UNKNOWN in row for row in rows)
        return markup.stack(
            markup.table(heads, rows),
            markup.note(*["A dash stands for what is not known."] * unknown),
        )

    def _sides(self) -> list[tuple[str, Run]]:
        return [
            (side, run)
            for side, run in [("Baseline", self.baseline), ("This run", self.run)]
            if run
        ]

    def _row(self, run: Run) -> Any:
        return next(self._board(run).itertuples())

    def _passed(self, run: Run) -> str:
        row = self._row(run)
        unscored = getattr(row, "unscored", 0)
        remarks = ["corrected"] * (getattr(row, "basis", None) == BY_LABELS)
        remarks += [f"{unscored:,} unscored"] * bool(unscored)
        return _shown(row.rate, percent) + f" ({', '.join(remarks)})" * bool(remarks)

    def _p95(self, run: Run) -> str:
        return _shown(self._row(run).latency_p95, duration)

    def _cost(self, run: Run) -> str:
        return _shown(self._row(run).cost, dollars)


def _one_agent(run: Run, agent: str) -> Run:
    if not agent and len(run.agents) > 1:
        raise InputError(
            f"The run has several agents. Set agent to one of: {', '.join(run.agents)}."
        )
    return run[str(agent)] if agent else run


def _described(run: Run) -> str:
    commit = run.stored.plan.commit
    facts = [
        run.name or run.id,
        trend.when(run),
        commit and f"commit {commit}",
        display.headline(run),
    ]
    return " · ".join(filter(None, facts))


def _shown(value: Any, form: Callable[[Any], str]) -> str:
    return _UNKNOWN if pd.isna(value) else form(value)


def _changed_cases(comparison: Comparison) -> tuple[str, str, str]:
    """The tile for all that the table counts, in verdicts and in numbers."""
    flips, table = comparison.flips, comparison.table
    worse, better = (flips["case_id"][flips["change"] == c].nunique() for c in ("worse", "better"))
    beneath = f"and {better:,} got better"
    beneath += ", without labels" * bool((table["basis"] == BY_LABELS).any())
    if unknown := comparison.left_out.query("why != 'only in the candidate'")["case_id"].nunique():
        beneath += f"; {unknown:,} lack a score"
    return "Cases that got worse", f"{worse:,}", beneath


def _flipped(comparison: Comparison) -> pd.DataFrame:
    """The worse first. Numbers move on most cases, so changed verdicts lead, then large moves."""
    flips, table = comparison.flips, comparison.table
    flips = flips.assign(
        is_verdict=flips["evaluator"].isin(table["evaluator"][table["pass_fail"].astype(bool)]),
        size=flips["diff"].abs().groupby(flips["evaluator"]).rank(pct=True),
    )
    return flips.sort_values(["change", "is_verdict", "size"], ascending=False, kind="stable")


def _flip(comparison: Comparison, flips: pd.DataFrame) -> Html:
    first, sides = flips.iloc[0], []
    for name, label in ("baseline", "Baseline"), ("candidate", "This run"):
        run, row = getattr(comparison, name), int(first[f"{name}_row"])
        scores = run.stored.select("evaluator, reason, value", "scores", "row = ?", row)
        reasons = {
            run.evaluators[number]: reason or ("" if value is None else f"{value:.4g}")
            for number, reason, value in scores
        }
        remarks = [f"{each}: {reasons[each]}" for each in flips["evaluator"] if reasons.get(each)]
        sides.append((label, _said(run.stored.outputs([row]).get(row)), *remarks))
    (case,) = run.stored.cases([run.stored.plan.place(row)[1]]).values()
    return markup.box(
        markup.badge(first["change"], compare_display.TONES[first["change"]]),
        f"{case.id} · {', '.join(flips['evaluator'])}",
        case.input or "",
        sides,
    )


def _said(output: Output | None) -> str:
    if output is None:
        return "(no answer)"
    calls = [f"{c['name']}({dump_json(c['args'])})" for c in output.tool_calls]
    return " ".join([output.text, *calls])
