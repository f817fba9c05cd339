"""The sections of the monitoring template."""

from __future__ import annotations

import os
from dataclasses import replace
from datetime import date
from typing import Any

import pandas as pd

from workbench import markup
from workbench.analysis.gates.checking import enforce, limits_for
from workbench.analysis.gates.report import Gate, GateReport
from workbench.errors import InputError, check_count
from workbench.markup import Html
from workbench.monitoring.drift import CAUSES, drift
from workbench.monitoring.themes import failure_themes
from workbench.monitoring.verdicts import times
from workbench.reports import trend
from workbench.text.wording import counted, one_line, percent

ALARMS_OPEN, THEMES_SHOWN = 5, 8


class Monitoring:
    """Every run of one name, such as each night's sample of traffic."""

    def __init__(self, runs: Any, every: str, by: Any) -> None:
        if not runs:
            newest = trend.newest_run()
            runs = newest.name or newest
        runs = str(runs) if isinstance(runs, int) else runs
        self.drift = drift(runs, every, by=by or None)
        self.run = self.drift.runs[-1]
        self.themes = failure_themes(self.run, by=by or None)

    def headline(self) -> Html:
        latest, every = self.drift.latest, self.drift.every
        figures = []
        for row in latest.itertuples():
            day = f"{row.period.day} {row.period:%b}"
            when = f"week of {day}" if every == "week" else day
            likely = f"likely {row.low:.0%} to {row.high:.0%}, of {row.n:,}"
            if row.unscored:
                likely += f"; {row.unscored:,} unscored"
            if row.labels:
                likely += f"; people passed {percent(row.people)} of {row.labels:,}"
            figures.append((f"{row.evaluator}, {when}", _rate(row), likely))
        periods = counted(self.drift.table["period"].nunique(), every)
        if lasting := len(self.drift.lasting):
            periods += f"; {lasting:,} not made good"
        figures.append(("Alarms", f"{len(self.drift.alarms):,}", f"in {periods}"))
        runs = f"{self.run.name or self.run.id}: {counted(len(self.drift.runs), 'run')}"
        scored = f"{runs}, the newest on {trend.start_time(self.run)}."
        return markup.stack(markup.tiles(figures), markup.note(scored, *self.drift.notes))

    def alarms(self) -> Html:
        """Return the alarms, newest first."""
        cards = []
        for alarm in self.drift.alarms[::-1].itertuples():
            fell = alarm.after < alarm.before
            mark = markup.badge("▼ fell" if fell else "▲ rose", markup.BAD if fell else markup.GOOD)
            what = f"{alarm.evaluator}: {self.drift.describe(alarm)}."
            cards.append(markup.box(mark, what, f"{CAUSES[alarm.cause]} {alarm.evidence}"))
        return (
            markup.first_of(cards, ALARMS_OPEN)
            if cards
            else markup.note("Nothing clearly changed.")
        )

    def failures(self) -> Html:
        cards = []
        for number, row in self.themes.table.head(THEMES_SHOWN).iterrows():
            example = self.themes.examples(number, 1).fillna("").iloc[0]
            counts = f"{row['evaluator']} · {counted(row['count'], 'case')}, such as:"
            said = example["output"] or "(no text)"
            sides = [("The user", example["input"]), ("The agent", said)]
            mark = markup.badge(f"{percent(row['share'])} of failed verdicts", markup.NEUTRAL)
            cards.append(markup.box(mark, row["theme"], counts, sides))
        return markup.first_of(cards, 3) if cards else markup.note("Nothing failed.")

    def hotspots(self) -> Html:
        rows = [
            [
                *(row.evaluator, f"{row.field}: {one_line(row.value, 60)}"),
                *(f"{percent(row.rate)} ({row.failed:,} of {row.n:,})", percent(row.elsewhere)),
            ]
            for row in self.themes.hotspots.head(10).itertuples()
        ]
        heads = ["Evaluator", "Group", "Fails there", "Fails elsewhere"]
        found = markup.table(heads, rows) if rows else markup.note("No group clearly stands out.")
        span = " to ".join(f"{day.day} {day:%b}" for day in self._days())
        return markup.stack(found, markup.note(f"Over all of the newest run's traffic, {span}."))

    def _days(self) -> list[pd.Timestamp]:
        day = pd.Series(times(self.run)[1])
        return [*dict.fromkeys([day.min(), day.max()])]

    def post(self, variable: str) -> None:
        """Post the summary to the Slack webhook that this environment variable holds."""
        if not os.environ.get(variable):
            raise InputError("slack_variable must name an environment variable that is set.")
        self.drift.post(os.environ[variable], title=self.run.name)

    def check(self, recent: int, accept: str = "", **limits: Any) -> GateReport:
        """Check the newest run's gates, and that no fall is recent or has yet to recover.

        `accept` is a date. Falls that began on or before it are accepted.
        """
        check_count("recent", recent, 10_000)
        report = self.run.gates(**limits_for(self.run.reader, limits))
        alarms, every = self.drift.alarms, self.drift.every
        span = pd.Timedelta(days=recent * (7 if every == "week" else 1))
        is_new = alarms["raised"] > self.drift.table["period"].max() - span
        lasts = alarms.index.isin(self.drift.lasting.index)
        lasts &= alarms["evaluator"].isin(self.run.evaluators)
        falls = alarms[(alarms["after"] < alarms["before"]) & (is_new | lasts)]
        if accept:
            falls = falls[falls["since"] > _date(accept)]
        name = f"No fall in the last {counted(recent, every)}, and none that lasts"
        gate = Gate(name, True, "no alarm for a pass rate, or for agreement with people")
        if len(falls):
            last = [*falls.itertuples()][-1]
            found = " ".join(one_line(self.drift.sentences[number]) for number in falls.index[::-1])
            found += f" If that is to stand, set accept to {last.since:%Y-%m-%d}."
            gate = Gate(
                name, False, found, finding=f"{last.evaluator}: {self.drift.describe(last)}"
            )
        return enforce(replace(report, gates=[*report.gates, gate]))


def _rate(row: Any) -> str:
    """Return a period's rate, from its worst to its best if some traces have no verdict."""
    return "–".join(dict.fromkeys(map(percent, (row.worst, row.best))))


def _date(text: Any) -> pd.Timestamp:
    try:
        return pd.Timestamp(date.fromisoformat(str(text)))
    except ValueError:
        raise InputError(f'accept is "{text}". Expected a date, such as 2026-03-09.') from None
