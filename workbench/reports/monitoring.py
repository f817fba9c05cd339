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
from workbench.markup import Html, tag
from workbench.monitoring.drift import CAUSES, drift
from workbench.monitoring.fields import hotspots
from workbench.monitoring.themes import failure_themes
from workbench.monitoring.verdicts import times
from workbench.reports import trend
from workbench.text.wording import counted, one_line, percent

ALARMS_OPEN, THEMES_SHOWN, GROUP_TILES = 5, 8, 3
EARLIER_PERIODS = 28


class Monitoring:
    """Every run of one name, such as each night's sample of traffic."""

    def __init__(self, runs: Any, every: str, by: Any) -> None:
        if not runs:
            newest = trend.newest_run()
            runs = newest.name or newest
        runs = str(runs) if isinstance(runs, int) else runs
        self._by = by or None
        self.drift = drift(runs, every, by=self._by)
        self.run = self.drift.runs[-1]
        self.themes = failure_themes(self.run, by=self._by)

    def headline(self) -> Html:
        drift = self.drift
        lasting_falls = [fall for fall in drift.group_falls if fall.lasts]
        figures: list[tuple[str, str, str]] = [
            (
                f"{fall.evaluator}, where {fall.field} is {one_line(fall.value, 40)}",
                percent(fall.after),
                _fell(fall),
            )
            for fall in lasting_falls[:GROUP_TILES]
        ]
        for row in drift.latest.itertuples():
            when = f"week of {_day(row.period)}" if drift.every == "week" else _day(row.period)
            likely = f"likely {row.low:.0%} to {row.high:.0%}, of {row.n:,}"
            if row.unscored:
                likely += f"; {row.unscored:,} unscored"
            if row.labels:
                likely += f"; people passed {percent(row.people)} of {row.labels:,}"
            beneath = tag("div", self._before(row)) + likely
            figures.append((f"{row.evaluator}, all traffic, {when}", _rate(row), beneath))
        periods = counted(drift.table["period"].nunique(), drift.every)
        # A large group's fall is also the whole's.
        falls = {(fall.evaluator, fall.since): fall.lasts for fall in drift.falls[::-1]}
        lasting, of_all = sum(falls.values()), f"of {counted(len(falls), 'fall')} in {periods}"
        figures.append(("Falls not recovered", f"{lasting:,}", of_all))
        runs = f"{self.run.name or self.run.id}: {counted(len(drift.runs), 'run')}"
        scored = f"{runs}, the newest on {trend.start_time(self.run)}."
        return markup.stack(markup.tiles(figures), markup.note(scored, *drift.notes))

    def _before(self, latest: Any) -> str:
        """Return what to hold the latest rate against: that before a fall, or else the earlier."""
        lasting, table = self.drift.lasting, self.drift.table
        own = lasting[(lasting["evaluator"] == latest.evaluator) & (lasting["measure"] == "rate")]
        if len(own):
            return _fell(own.iloc[0])
        earlier = table[(table["evaluator"] == latest.evaluator) & (table["n"] > 0)]
        earlier = earlier[earlier["period"] < latest.period].tail(EARLIER_PERIODS)
        if earlier.empty:
            return ""
        rate = earlier["rate"] @ earlier["n"] / earlier["n"].sum()
        return f"{percent(rate)} in the {counted(len(earlier), self.drift.every)} before"

    def alarms(self) -> Html:
        """Return the falls within groups, and then the alarms, newest first."""
        drift, lasting = self.drift, self.drift.lasting.index
        cards = [
            markup.box(_mark(True, fall.lasts), f"{fall.words}.", fall.cause)
            for fall in drift.falls
            if fall.is_of_group
        ]
        for alarm in drift.alarms[::-1].itertuples():
            mark = _mark(alarm.after < alarm.before, alarm.Index in lasting)
            what = f"{alarm.evaluator}: {drift.describe(alarm)}."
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
        found = markup.first_of(cards, 3) if cards else markup.note("Nothing failed.")
        return markup.stack(markup.note(_traffic_of(pd.Series(times(self.run)[1]))), found)

    def hotspots(self, recent: int = 7) -> Html:
        """Return the groups that do worst of late. Over a longer time, a fall would be diluted."""
        reader, day = self.run.reader, pd.Series(times(self.run)[1])
        day = day[day > day.max() - self._span(recent)]
        scores = reader.coded_scores.dropna(subset="passed")
        scores = scores[scores["case"].isin(day.index)]
        verdicts = {reader.evaluator_names[n]: own for n, own in scores.groupby("evaluator")}
        rows = [
            [
                *(row.evaluator, f"{row.field}: {one_line(row.value, 60)}"),
                f"{percent(1 - row.rate)} ({row.n - row.failed:,} of {row.n:,})",
                percent(1 - row.elsewhere),
            ]
            for row in hotspots(self.run, verdicts, self._by).head(10).itertuples()
        ]
        heads = ["Evaluator", "Group", "Passes there", "Passes elsewhere"]
        found = markup.table(heads, rows) if rows else markup.note("No group clearly stands out.")
        return markup.stack(markup.note(_traffic_of(day)), found)

    def _span(self, recent: int) -> pd.Timedelta:
        check_count("recent", recent, 10_000)
        return pd.Timedelta(days=recent * (7 if self.drift.every == "week" else 1))

    def post(self, variable: str) -> None:
        """Post the summary to the Slack webhook that this environment variable holds."""
        if not os.environ.get(variable):
            raise InputError("slack_variable must name an environment variable that is set.")
        self.drift.post(os.environ[variable], title=self.run.name)

    def check(self, recent: int, accept: str = "", **limits: Any) -> GateReport:
        """Check the newest run's gates, and that no fall is recent or has yet to recover.

        `accept` is a date. Falls that began on or before it are accepted.
        """
        recently = self.drift.table["period"].max() - self._span(recent)
        report = self.run.gates(**limits_for(self.run.reader, limits))
        accepted = _date(accept) if accept else pd.Timestamp.min
        falls = [
            fall
            for fall in self.drift.falls
            if fall.raised > recently or (fall.lasts and fall.evaluator in self.run.evaluators)
            if fall.since > accepted
        ]
        name = f"No fall in the last {counted(recent, self.drift.every)}, and none that lasts"
        found = "no alarm for a pass rate, of all traffic or a group, or for agreement with people"
        gate = Gate(name, True, f"none since {accepted:%Y-%m-%d}" if accept else found)
        if falls:
            others = [f"Also, {fall.words}. {fall.cause}" for fall in falls[1:]]
            found = " ".join(map(one_line, ["a fall.", falls[0].cause, *others]))
            found += f" If that is to stand, set accept to {max(f.since for f in falls):%Y-%m-%d}."
            gate = Gate(name, False, found, finding=falls[0].words, is_change=True)
        return enforce(replace(report, gates=[*report.gates, gate]))


def _mark(fell: bool, lasts: bool) -> Html:
    if not fell:
        return markup.badge("▲ rose", markup.GOOD)
    return (
        markup.badge("▼ fell", markup.BAD) if lasts else markup.badge("recovered", markup.NEUTRAL)
    )


def _fell(fall: Any) -> Html:
    was = f" it was {percent(fall.before)} before {_day(fall.since)}"
    return markup.badge("fell", markup.BAD) + was


def _day(day: pd.Timestamp) -> str:
    return f"{day.day} {day:%b}"


def _traffic_of(days: pd.Series) -> str:
    span = " to ".join(map(_day, dict.fromkeys([days.min(), days.max()])))
    return f"In the traffic of {span}."


def _rate(row: Any) -> str:
    """Return a period's rate, from its worst to its best if some traces have no verdict."""
    return "–".join(dict.fromkeys(map(percent, (row.worst, row.best))))


def _date(text: Any) -> pd.Timestamp:
    try:
        return pd.Timestamp(date.fromisoformat(str(text)))
    except ValueError:
        raise InputError(f'accept is "{text}". Expected a date, such as 2026-03-09.') from None
