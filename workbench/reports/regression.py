"""The sections of the regression template."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

import pandas as pd

from workbench.errors import InputError
from workbench.records import Output, dump_json
from workbench.reports import parts, trend
from workbench.reports.parts import Piece
from workbench.runs import compare_display, display
from workbench.runs.compare import Comparison, compare
from workbench.runs.gates.baseline import find_baseline
from workbench.runs.run import Run, load_run
from workbench.stats.wording import counted, dollars, duration, percent

FLIPS_OPEN, FLIPS_SHOWN = 4, 50
_UNKNOWN = "–"


class Regression:
    """One agent's run beside its baseline, which is the run before it unless one is named."""

    def __init__(
        self, run: Any, baseline: Any, agent: str, history: int, lower_is_better: Any
    ) -> None:
        if not isinstance(run, Run):
            run = load_run(str(run)) if run else trend.newest_run()
        self.run = _one_agent(run, agent)
        earlier = trend.earlier_runs(self.run)
        self.runs = [*earlier[: max(history - 1, 0)][::-1], self.run]
        wanted = baseline if isinstance(baseline, Run) else str(baseline or "")
        self.baseline = find_baseline(self.run, wanted) if wanted else next(iter(earlier), None)
        self._board = cache(lambda run: next(run.leaderboard().itertuples()))
        self.comparison: Comparison | None = None
        self._why_not = "There is no earlier run to compare with."
        if self.baseline:
            try:
                self.comparison = compare(self.baseline, self.run, lower_is_better=lower_is_better)
            except InputError as error:
                self._why_not = str(error)

    def headline(self) -> Piece:
        now, figures = self._board(self.run), []
        if pd.notna(now.rate):
            likely = f"likely {now.low:.0%} to {now.high:.0%}, of {now.n:,}"
            figures.append(("Passed every evaluator", percent(now.rate), likely))
        if self.comparison:
            flips = _flipped(self.comparison)
            worse, better = (
                flips["case_id"][flips["change"] == c].nunique() for c in ("worse", "better")
            )
            figures.append(("Cases that got worse", f"{worse:,}", f"and {better:,} got better"))
        for label, figure in ("95% answered within", self._p95), ("Cost of the agent", self._cost):
            if (value := figure(self.run)) != _UNKNOWN:
                before = f"baseline: {figure(self.baseline)}" if self.baseline else ""
                figures.append((label, value, before))
        sides = [f"{side}: {_described(run)}" for side, run in self._sides()[::-1]]
        return parts.stack(parts.tiles(figures), parts.note(*sides, *display.notes(self.run)))

    def against_baseline(self) -> Piece:
        if not self.comparison:
            return parts.stack(Piece(display.summary_html(self.run)), parts.note(self._why_not))
        heads = ["Evaluator", "Verdict", "Baseline", "This run", "Change [95% interval]", "Cases"]
        rows = [
            [
                row.evaluator,
                parts.badge(
                    row.verdict.replace("unclear", "no clear change"),
                    compare_display.TONES[row.verdict],
                ),
                *compare_display.figures(row),
            ]
            for row in self.comparison.table.itertuples()
        ]
        return parts.stack(parts.table(heads, rows), parts.note(*self.comparison.notes))

    def trend(self) -> Any:
        if len(self.runs) == 1:
            return parts.note("This is the first run of its name, so there is no trend yet.")
        return trend.trend(self.runs)

    def history(self) -> Piece:
        heads = ["Started", "Commit", "Cases", "Passed every evaluator", "95% within", "Cost"]
        rows = []
        for run in reversed(self.runs):
            plan, figures = run.stored.plan, [self._passed(run), self._p95(run), self._cost(run)]
            rows.append([trend.when(run), plan.commit or _UNKNOWN, f"{plan.cases:,}", *figures])
        return parts.folded(f"List {counted(len(rows), 'run')}", parts.table(heads, rows))

    def flips(self) -> Piece:
        if not self.comparison:
            return parts.note("There is no comparison.")
        flips = _flipped(self.comparison)
        if flips.empty:
            return parts.note("No case changed its result.")
        place = flips.groupby(["change", "case_id"], sort=False).ngroup()
        cards = [
            _flip(self.comparison, own) for _, own in flips[place < FLIPS_SHOWN].groupby(place)
        ]
        beyond = place.nunique() - len(cards)
        note = parts.note(*[f"{beyond:,} others are not listed."] * bool(beyond))
        return parts.stack(parts.first_of(cards, FLIPS_OPEN), note)

    def usage(self) -> Piece:
        heads = ["", "Half within", "95% within", "Tokens in", "Tokens out"]
        heads += ["Cost of the agent", "Cost of the whole run"]
        rows = []
        for side, run in self._sides():
            board = self._board(run)
            tokens = [_shown(n, "{:,}".format) for n in (board.input_tokens, board.output_tokens)]
            latency = [_shown(board.latency_p50, duration), self._p95(run)]
            rows.append(
                [side, *latency, *tokens, self._cost(run), _shown(run.cost or None, dollars)]
            )
        unknown = any(_UNKNOWN in row for row in rows)
        return parts.stack(
            parts.table(heads, rows),
            parts.note(*["A dash stands for what is not known."] * unknown),
        )

    def _sides(self) -> list[tuple[str, Run]]:
        return [
            (side, run)
            for side, run in [("Baseline", self.baseline), ("This run", self.run)]
            if run
        ]

    def _passed(self, run: Run) -> str:
        return _shown(self._board(run).rate, percent)

    def _p95(self, run: Run) -> str:
        return _shown(self._board(run).latency_p95, duration)

    def _cost(self, run: Run) -> str:
        return _shown(self._board(run).cost, dollars)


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


def _flipped(comparison: Comparison) -> pd.DataFrame:
    """Verdicts that changed. Numbers move on most cases, so they count only where that is all."""
    flips, table = comparison.flips, comparison.table
    with_verdicts = table["evaluator"][table["pass_fail"].astype(bool)]
    return flips[flips["evaluator"].isin(with_verdicts)] if len(with_verdicts) else flips


def _flip(comparison: Comparison, flips: pd.DataFrame) -> Piece:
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
    return parts.card(
        parts.badge(first["change"], compare_display.TONES[first["change"]]),
        f"{case.id} · {', '.join(flips['evaluator'])}",
        case.input or "",
        sides,
    )


def _said(output: Output | None) -> str:
    if output is None:
        return "(no answer)"
    calls = [f"{c['name']}({dump_json(c['args'])})" for c in output.tool_calls]
    return " ".join([output.text, *calls])
