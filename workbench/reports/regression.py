"""The sections of the regression template."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any

import pandas as pd

from workbench import markup
from workbench.analysis import compare_display, display
from workbench.analysis.compare import Comparison
from workbench.analysis.correcting import BY_LABELS
from workbench.analysis.gates.baseline import (
    Match,
    baseline_among,
    evaluators_against,
    find_baseline,
    runs_named,
)
from workbench.analysis.gates.checking import enforce, gate_report, limits_for
from workbench.analysis.gates.limits import Limits
from workbench.analysis.gates.report import Gate, GateReport
from workbench.analysis.reader import RunReader
from workbench.errors import InputError
from workbench.markup import Html
from workbench.records import Output, dump_json
from workbench.reports import trend
from workbench.run import Run, load_run, run_of
from workbench.store.runs import ScoreRow
from workbench.text.wording import counted, dollars, duration, percent
from workbench.views.plots.runs import passing_all

if TYPE_CHECKING:
    import plotly.graph_objects as go

    from workbench._typing import RunLike

FLIPS_OPEN, FLIPS_SHOWN = 4, 50
_UNKNOWN = "–"


class Regression:
    """One agent's run beside its baseline: the last run of its name that held, or the one named.

    `limits` are those of `Run.check`. They add to any that the run was checked against before.
    """

    def __init__(
        self,
        run: RunLike | None,
        baseline: RunLike | None,
        agent: str,
        history: int,
        lower_is_better: str | Sequence[str],
        **limits: Any,
    ) -> None:
        if not isinstance(run, Run):
            run = load_run(str(run)) if run else trend.newest_run()
        self.run = _one_agent(run, agent)
        earlier = runs_named(self.run.reader, self.run.name)
        self.runs = [*map(run_of, earlier[max(len(earlier) + 1 - history, 0) :]), self.run]
        wanted = baseline.reader if isinstance(baseline, Run) else str(baseline or "")
        given = limits | {"baseline": wanted, "lower_is_better": lower_is_better}
        self._limits = self._with_baseline(limits_for(self.run.reader, given), earlier)
        self._leaderboard = cache(Run.leaderboard)
        self.baseline: Run | None = None
        self.comparison: Comparison | None = None
        self._gates: dict[str, Gate] = {}
        self._why_not = "There is no earlier run to compare with."
        if self._limits.baseline is not None:
            self._compare(is_named=bool(wanted))

    def _with_baseline(self, limits: dict[str, Any], earlier: list[RunReader]) -> Limits:
        if "baseline" in limits:
            return Limits.of(**limits)
        if not earlier:
            return Limits.of(**limits | {"max_drop": None, "accept": None})
        if self.run.name:
            return Limits.of(**limits, baseline=self.run.name)
        unnamed = Limits.of(**limits, baseline=earlier[-1])
        return replace(unnamed, baseline=baseline_among(self.run.reader, earlier, unnamed).run)

    def _compare(self, is_named: bool) -> None:
        try:
            found = find_baseline(self.run.reader, self._limits)
        except InputError as error:
            if is_named:
                raise
            self._why_not = str(error)  # Its gate says so too.
            return
        match = Match(found.run, self.run.reader, self._limits)
        self.baseline = run_of(found.run)
        self.comparison, self._why_not = match.comparison, match.why_not
        self._gates = evaluators_against(match, found)

    def check(self) -> GateReport:
        return enforce(gate_report(self.run.reader, self._limits))

    def headline(self) -> Html:
        now, figures = self._row(self.run), []
        if pd.notna(now.rate):
            likely = f"likely {now.low:.0%} to {now.high:.0%}, of {now.n:,}"
            before = f"; baseline: {self._passed(self.baseline)}" if self.baseline else ""
            figures.append(
                (passing_all(self._leaderboard(self.run)), percent(now.rate), likely + before)
            )
        if self.comparison:
            for row in self.comparison.table.query("n > 0 and not pass_fail").itertuples():
                before, after, *_ = compare_display.figures(row)
                figures.append((f"Mean of {row.evaluator}", after, f"baseline: {before}"))
            figures.append(_changed_cases(self.comparison))
        for label, figure in ("95% answered within", self._p95), ("Cost of the agent", self._cost):
            if (value := figure(self.run)) != _UNKNOWN:
                before = f"baseline: {figure(self.baseline)}" if self.baseline else ""
                figures.append((label, value, before))
        sides = [f"{side}: {_run_line(run)}" for side, run in self._sides()[::-1]]
        return markup.stack(
            markup.tiles(figures), markup.note(*sides, *display.notes(self.run.reader))
        )

    def against_baseline(self) -> Html:
        if not self.comparison:
            return markup.stack(display.summary_html(self.run.reader), markup.note(self._why_not))
        heads = ["Evaluator", "Verdict", "Baseline", "This run", "Change [95% interval]", "Cases"]
        rows = [
            [row.evaluator, self._verdict(row), *compare_display.figures(row)]
            for row in self.comparison.table.itertuples()
        ]
        return markup.stack(markup.table(heads, rows), markup.note(*self.comparison.notes))

    def _verdict(self, row: Any) -> Html:
        """Return an evaluator's badge, which is red if its gate failed without a clear change."""
        if row.verdict != "worse" and not self._gates[row.evaluator].passed:
            return markup.badge("fails its gate", compare_display.TONES["worse"])
        words = row.verdict.replace("unclear", "no clear change")
        return markup.badge(words, compare_display.TONES[row.verdict])

    def trend(self) -> go.Figure | Html:
        if len(self.runs) == 1:
            return markup.note("This is the first run of its name, so there is no trend yet.")
        return trend.trend(self.runs)

    def history(self) -> Html:
        heads = ["Started", "Commit", "Cases", "Passed every evaluator", "95% within", "Cost"]
        rows = []
        for run in reversed(self.runs):
            plan, figures = run.stored.plan, [self._passed(run), self._p95(run), self._cost(run)]
            rows.append(
                [trend.start_time(run), plan.commit or _UNKNOWN, f"{plan.cases:,}", *figures]
            )
        return markup.folded(f"List {counted(len(rows), 'run')}", markup.table(heads, rows))

    def flips(self) -> Html:
        if not self.comparison:
            return markup.note("There is no comparison.")
        flips = _sorted_flips(self.comparison)
        if flips.empty:
            return markup.note("No case that was scored on both sides changed its result.")
        place = flips.groupby(["change", "case_id"], sort=False).ngroup()
        cards = [
            _flip_box(self.comparison, own) for _, own in flips[place < FLIPS_SHOWN].groupby(place)
        ]
        beyond = place.nunique() - len(cards)
        note = markup.note(f"{beyond:,} others are not listed.") if beyond else Html()
        return markup.stack(markup.first_of(cards, FLIPS_OPEN), note)

    def usage(self) -> Html:
        heads = ["", "Half within", "95% within", "Tokens in", "Tokens out"]
        heads += ["Cost of the agent", "Cost of the whole run"]
        rows = []
        for side, run in self._sides():
            board = self._row(run)
            tokens = [
                _formatted(n, "{:,}".format) for n in (board.input_tokens, board.output_tokens)
            ]
            latency = [_formatted(board.latency_p50, duration), self._p95(run)]
            rows.append(
                [side, *latency, *tokens, self._cost(run), _formatted(run.cost or None, dollars)]
            )
        unknown = any(_UNKNOWN in row for row in rows)
        note = markup.note("A dash stands for what is not known.") if unknown else Html()
        return markup.stack(markup.table(heads, rows), note)

    def _sides(self) -> list[tuple[str, Run]]:
        return [
            (side, run)
            for side, run in [("Baseline", self.baseline), ("This run", self.run)]
            if run
        ]

    def _row(self, run: Run) -> Any:
        return next(self._leaderboard(run).itertuples())

    def _passed(self, run: Run) -> str:
        row = self._row(run)
        remarks = ["corrected"] if getattr(row, "basis", None) == BY_LABELS else []
        if unscored := getattr(row, "unscored", 0):
            remarks.append(f"{unscored:,} unscored")
        rate = _formatted(row.rate, percent)
        return f"{rate} ({', '.join(remarks)})" if remarks else rate

    def _p95(self, run: Run) -> str:
        return _formatted(self._row(run).latency_p95, duration)

    def _cost(self, run: Run) -> str:
        return _formatted(self._row(run).cost, dollars)


def _one_agent(run: Run, agent: str) -> Run:
    if not agent and len(run.agents) > 1:
        raise InputError(
            f"The run has several agents. Set agent to one of: {', '.join(run.agents)}."
        )
    return run[str(agent)] if agent else run


def _run_line(run: Run) -> str:
    commit = run.stored.plan.commit
    facts = [
        run.name or run.id,
        trend.start_time(run),
        commit and f"commit {commit}",
        display.headline(run.reader),
    ]
    return " · ".join(filter(None, facts))


def _formatted(value: Any, form: Callable[[Any], str]) -> str:
    return _UNKNOWN if pd.isna(value) else form(value)


def _changed_cases(comparison: Comparison) -> tuple[str, str, str]:
    """Return the tile that counts the cases whose verdict or number changed."""
    flips, table = comparison.flips, comparison.table
    worse, better = (flips["case_id"][flips["change"] == c].nunique() for c in ("worse", "better"))
    beneath = f"and {better:,} got better"
    if (table["basis"] == BY_LABELS).any():
        beneath += ", without labels"
    if unknown := comparison.left_out.query("why != 'only in the candidate'")["case_id"].nunique():
        beneath += f"; {unknown:,} lack a score"
    return "Cases that got worse", f"{worse:,}", beneath


def _sorted_flips(comparison: Comparison) -> pd.DataFrame:
    """Return the flips in order: worse before better, verdicts before numbers, large first."""
    flips, table = comparison.flips, comparison.table
    flips = flips.assign(
        is_verdict=flips["evaluator"].isin(table["evaluator"][table["pass_fail"].astype(bool)]),
        size=flips["diff"].abs().groupby(flips["evaluator"]).rank(pct=True),
    )
    return flips.sort_values(["change", "is_verdict", "size"], ascending=False, kind="stable")


def _flip_box(comparison: Comparison, flips: pd.DataFrame) -> Html:
    first, sides = flips.iloc[0], []
    for name, label in ("baseline", "Baseline"), ("candidate", "This run"):
        run, row = comparison.sides[name], int(first[f"{name}_row"])
        reasons = {
            run.evaluators[score.evaluator]: _reason(score) for score in run.stored.scores([row])
        }
        remarks = [f"{each}: {reasons[each]}" for each in flips["evaluator"] if reasons.get(each)]
        sides.append((label, _output_text(run.stored.outputs([row]).get(row)), *remarks))
    (case,) = run.stored.cases([run.stored.plan.place(row)[1]]).values()
    return markup.box(
        markup.badge(first["change"], compare_display.TONES[first["change"]]),
        f"{case.id} · {', '.join(flips['evaluator'])}",
        case.input or "",
        sides,
    )


def _reason(score: ScoreRow) -> str:
    return score.reason or ("" if score.value is None else f"{score.value:.4g}")


def _output_text(output: Output | None) -> str:
    if output is None:
        return "(no answer)"
    calls = [f"{c['name']}({dump_json(c['args'])})" for c in output.tool_calls]
    return " ".join([output.text, *calls])
