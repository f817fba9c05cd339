"""The sections of the regression template."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property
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
from workbench.reports import trend
from workbench.reports.flip_cards import flip_cards
from workbench.run import Run, load_run, run_of
from workbench.text.wording import counted, dollars, duration, percent
from workbench.views.flips import shown_flips
from workbench.views.plots.runs import mean_words, passing_all, scores

if TYPE_CHECKING:
    import plotly.graph_objects as go

    from workbench._typing import RunLike

Tile = tuple[str, str, str]
EVALUATOR_TILES = 3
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
        sides = [f"{side}: {_run_line(run)}" for side, run in self._sides()[::-1]]
        return markup.stack(
            markup.cautions(display.notes(self.run.reader)),
            markup.tiles([*self._score_tiles(), *self._usage_tiles()]),
            markup.note(*sides),
        )

    def _score_tiles(self) -> Iterator[Tile]:
        """Yield the evaluators that changed most, each beside its baseline."""
        if not self.comparison:
            if pd.notna((now := self._row(self.run)).rate):
                likely = f"likely {now.low:.0%} to {now.high:.0%}, of {now.n:,}"
                yield passing_all(self._leaderboard(self.run)), percent(now.rate), likely
            return
        for row in [row for row in self._evaluators() if row.n][:EVALUATOR_TILES]:
            before, after, *_ = compare_display.figures(row)
            what = "pass rate" if row.pass_fail else mean_words(row.lower_is_better)
            what += ", by labels" if row.basis == BY_LABELS else ""
            beneath = self._verdict(row) + " " + markup.unbroken(f"baseline: {before}")
            yield f"{row.evaluator}: {what}", after, beneath
        yield _changed_cases(self.comparison, self._flips)

    def _usage_tiles(self) -> Iterator[Tile]:
        figures = {"95% answered within": self._p95, "Cost of 1,000 answers": self._unit_cost}
        for label, figure in figures.items():
            if (value := figure(self.run)) != _UNKNOWN:
                yield label, value, f"baseline: {figure(self.baseline)}" if self.baseline else ""

    def _evaluators(self) -> list[Any]:
        """Return the comparison's rows: those that fail their gate, then those that changed."""
        assert self.comparison
        return sorted(
            (row for row in self.comparison.table.itertuples() if row.evaluator in self._gates),
            key=lambda row: (self._gates[row.evaluator].passed, row.verdict == "unclear"),
        )

    @cached_property
    def _undirected(self) -> list[str]:
        assert self.comparison
        return [name for name in self.comparison.amounts if self._gates[name].passed]

    @cached_property
    def _flips(self) -> pd.DataFrame:
        assert self.comparison
        return shown_flips(self.comparison, self._undirected)

    @property
    def _costs(self) -> list[str]:
        """The user's evaluators for which lower is better."""
        if not self.comparison:
            return [*self._limits.lower_is_better]
        return self.comparison.table.query("lower_is_better")["evaluator"].tolist()

    def against_baseline(self) -> Html:
        if not self.comparison:
            return markup.stack(display.summary_html(self.run.reader), markup.note(self._why_not))
        heads = ["Evaluator", "Verdict", "Baseline", "This run", "Change [95% interval]", "Cases"]
        rows = [
            [
                row.evaluator + " (lower is better)" * row.lower_is_better,
                self._verdict(row),
                *compare_display.table_cells(row, self._undirected)[1:],
            ]
            for row in self._evaluators()
        ]
        return markup.stack(markup.table(heads, rows), markup.note(*self.comparison.notes))

    def by_group(self, by: str | Sequence[str]) -> go.Figure:
        return scores(self.run, by, baseline=self.baseline, lower_is_better=self._costs)

    def _verdict(self, row: Any) -> Html:
        """Return an evaluator's badge, which is red if its gate failed without a clear change."""
        if row.verdict != "worse" and not self._gates[row.evaluator].passed:
            return markup.badge("fails its gate", compare_display.TONES["worse"])
        verdict = compare_display.shown_verdict(row, self._undirected)
        tone = compare_display.TONES[verdict]
        return markup.badge(verdict.replace("unclear", "no clear change"), tone)

    def trend(self) -> go.Figure | Html:
        if len(self.runs) == 1:
            return markup.note("This is the first run of its name, so there is no trend yet.")
        return trend.trend(self.runs, self._costs, self.baseline)

    def history(self) -> Html:
        heads = ["Started", "Commit", "Cases", passing_all(self._leaderboard(self.run))]
        heads += ["95% within", "Cost"]
        rows = []
        for run in reversed(self.runs):
            plan, figures = run.stored.plan, [self._passed(run), self._p95(run), self._cost(run)]
            rows.append(
                [trend.start_time(run), plan.commit or _UNKNOWN, _cases_done(run), *figures]
            )
        return markup.folded(f"List {counted(len(rows), 'run')}", markup.table(heads, rows))

    def flips(self) -> Html:
        if not self.comparison:
            return markup.note("There is no comparison.")
        if self._flips.empty:
            return markup.note("No case that was scored on both sides changed its result.")
        return flip_cards(self.comparison, self._flips)

    def usage(self) -> Html:
        heads = ["", "Cases", "Half within", "95% within", "Tokens in", "Tokens out"]
        heads += ["Cost of the agent", "Cost of the whole run"]
        rows = []
        for side, run in self._sides():
            board = self._row(run)
            tokens = [
                _formatted(n, "{:,}".format) for n in (board.input_tokens, board.output_tokens)
            ]
            latency = [_formatted(board.latency_p50, duration), self._p95(run)]
            costs = [self._cost(run), _formatted(run.cost or None, dollars)]
            rows.append([side, _cases_done(run), *latency, *tokens, *costs])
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

    def _unit_cost(self, run: Run) -> str:
        """A total would flatter a run that stopped early, or whose agent crashed."""
        answers = run.reader.usage["cost"].count() or 1
        return _formatted(self._row(run).cost, lambda cost: dollars(1000 * cost / answers))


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


def _cases_done(run: Run) -> str:
    reader = run.reader
    reached, cases = reader.reached[reader.agent_numbers[0]].sum(), reader.plan.cases
    return f"{reached:,} of {cases:,} (stopped early)" if reached < cases else f"{cases:,}"


def _changed_cases(comparison: Comparison, flips: pd.DataFrame) -> Tile:
    """Return the tile that counts the cases whose verdict or number changed."""
    worse, better = (flips["case_id"][flips["change"] == c].nunique() for c in ("worse", "better"))
    beneath = f"of {comparison.n:,}, and {better:,} got better"
    if (comparison.table["basis"] == BY_LABELS).any():
        beneath += ", without labels"
    missing = comparison.left_out.query("why not in ['only in the candidate', 'not reached']")
    if unknown := missing["case_id"].nunique():
        beneath += f"; {unknown:,} lack a score"
    return "Cases that got worse", f"{worse:,}", beneath
