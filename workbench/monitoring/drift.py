"""`wb.drift`: has a pass rate moved, and was it the agent, the judge or the traffic?"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from workbench import markup
from workbench.analysis.items import items_at
from workbench.errors import InputError, check_count
from workbench.monitoring.causes import cause_of, means_before_and_after
from workbench.monitoring.group_falls import GroupFall, group_falls
from workbench.monitoring.verdicts import dated_verdicts, runs_from
from workbench.run import Run
from workbench.stats.changes import Change, changes, threshold
from workbench.stats.intervals import Clusters, wilson
from workbench.text.wording import counted, one_line, percent, percent_range

if TYPE_CHECKING:
    from workbench._typing import RunLike

PERIODS_A_YEAR = {"day": 365, "week": 52}
FALSE_ALARMS_A_YEAR = 0.5
MAX_ALARMS_POSTED = 10
MAX_EXAMPLES_POSTED = 10
CAUSES = {
    "agent": "The agent changed.",
    "judge": "The judge drifted.",
    "traffic": "The traffic changed.",
    "unclear": "The cause is unclear.",
}
MEASURES = {
    "rate": ("passed", "the pass rate"),
    "agreement": ("agreement", "agreement with people"),
    "known": ("known", "the share known to pass"),
}
"""What an alarm may be about: its column of the verdicts, and its name in words."""
_OF_GROUP = "The rest of the traffic moved far less, or not at all."
_ALARM_COLUMNS = [
    *("evaluator", "measure", "since", "raised", "until"),
    *("before", "after", "cause", "evidence"),
]


def drift(
    runs: RunLike | Sequence[RunLike],
    every: str = "day",
    *,
    by: str | Sequence[str] | None = None,
    min_change: float = 0.02,
) -> Drift:
    """Pass rates, and each judge's agreement with people, over time, with an alarm at each change.

    Args:
        runs: A run of traces, a list of runs, or the name that nightly runs share.
        every: "day" or "week".
        by: The fields that describe the traffic. By default, all that have a few short values.
        min_change: The least change worth an alarm, however sure it is.

    Returns:
        Each period's figures in `.table`, and each change with its likely cause in `.alarms`.
    """
    if not isinstance(every, str) or every not in PERIODS_A_YEAR:
        raise InputError(f'every is {every!r}. Expected "day" or "week".')
    if not (isinstance(min_change, int | float) and 0 <= min_change < 1):
        raise InputError(f"min_change is {min_change!r}. Expected a share, like 0.02.")
    return Drift(runs_from(runs), every, by, min_change)


class Fall(NamedTuple):
    evaluator: str
    since: pd.Timestamp
    raised: pd.Timestamp
    lasts: bool
    words: str
    is_of_group: bool
    cause: str


class Drift:
    """`table` has each period's figures, `alarms` each change, and `sentences` those in words."""

    def __init__(
        self, runs: list[Run], every: str, by: str | Sequence[str] | None, min_change: float
    ) -> None:
        self.runs, self.every, self._min_change = runs, every, min_change
        verdicts, self._fields = dated_verdicts(runs, by)
        if verdicts["passed"].isna().all():
            raise InputError("No evaluator passed or failed anything. Give a rating a pass_at.")
        period = verdicts["day"]
        if every == "week":
            period = period - pd.to_timedelta(period.dt.day_of_week, "D")
        self.verdicts = verdicts.assign(
            period=period,
            agreement=1 - (verdicts["passed"] - verdicts["people"]).abs(),
            known=verdicts["passed"].fillna(0),
        )
        own = dict(iter(self.verdicts.groupby("evaluator", sort=False)))
        figures = {name: _by_period(rows) for name, rows in own.items()}
        table = pd.concat(figures, names=["evaluator"]).reset_index()
        self.table = table.drop(columns=["known_effective_n", "agreement_effective_n"])
        """`evaluator period n rate low high unscored worst best`, and what the `labels` show."""

        series = len(own) + sum(rows["people"].notna().any() for rows in own.values())
        z = threshold(FALSE_ALARMS_A_YEAR, PERIODS_A_YEAR[every] * series)
        alarms = [
            (name, *alarm)
            for name, rows in own.items()
            for alarm in self._alarms(rows, figures[name], z, min_change)
        ]
        found = pd.DataFrame(alarms, columns=_ALARM_COLUMNS)
        self.alarms = found.sort_values("since", kind="stable", ignore_index=True)
        """A `measure` went from `before` to `after`, from the period `since` through `until`."""

    def _alarms(
        self, rows: pd.DataFrame, figures: pd.DataFrame, z: float, smallest: float
    ) -> Iterator[tuple[Any, ...]]:
        moves: list[pd.Timestamp] = []
        falls: list[pd.Timestamp] = []
        for measure, (column, _) in MEASURES.items():
            period, found = _changes(figures, measure, z, smallest)
            for change in found:
                since, until = period[change.since], period[change.end - 1]
                # What came before an earlier change in the rate is no evidence about this one.
                earlier = [move for move in moves if move < period[max(change.since - 2, 0)]]
                around = rows[rows["period"].between(max([period[change.start], *earlier]), until)]
                around = around.dropna(subset=column)
                around = around.assign(later=around["period"] >= since)
                if around["later"].nunique() < 2:
                    continue
                before, after = means_before_and_after(around, column)
                if measure == "known":
                    # Verdicts may only have come back, or the rate's own alarm may have said it.
                    nearby = period[max(change.since - 1, 0) : change.since + 2]
                    if after > before or nearby.isin(falls).any():
                        continue
                    cause = "unclear", _unscored(around)
                else:
                    cause = cause_of(measure, around, self._fields)
                    moves.append(since)
                if measure == "rate" and after < before:
                    falls.append(since)
                yield measure, since, period[change.raised], until, before, after, *cause

    @property
    def lasting(self) -> pd.DataFrame:
        """The rows of `alarms` for falls that have not been made good."""
        alarms = self.alarms[self.alarms["after"] < self.alarms["before"]]
        return alarms[np.array([self._lasts(alarm) for alarm in alarms.itertuples()], bool)]

    def _lasts(self, alarm: Any) -> bool:
        """Whether no later level has been nearer the old one than the fallen one."""
        column, _ = MEASURES[alarm.measure]
        own = self.verdicts[self.verdicts["evaluator"] == alarm.evaluator].dropna(subset=column)
        later = own[own["period"] > alarm.until]
        starts = self.alarms["since"][self.alarms["evaluator"] == alarm.evaluator]
        return not any(
            np.average(rows[column], weights=rows["weight"]) >= (alarm.before + alarm.after) / 2
            for _, rows in later.groupby(starts.searchsorted(later["period"], "right"))
        )

    @cached_property
    def group_falls(self) -> list[GroupFall]:
        """Each fall within one group of the traffic, whether or not it moved the whole."""
        periods = PERIODS_A_YEAR[self.every]
        return group_falls(self.verdicts, self._fields, periods, self._min_change)

    @property
    def falls(self) -> list[Fall]:
        """Every fall, of the whole or of a group. Those that last lead, and then the deepest."""
        alarms, lasting = self.alarms[self.alarms["after"] < self.alarms["before"]], self.lasting
        found = [
            (alarm, alarm.Index in lasting.index, self.describe(alarm))
            for alarm in alarms.itertuples()
        ]
        found += [(fall, fall.lasts, self._describe_group(fall)) for fall in self.group_falls]
        found.sort(key=lambda each: (not each[1], each[0].after - each[0].before))
        return [
            Fall(
                *(each.evaluator, each.since, each.raised, lasts),
                f"{each.evaluator}: {words}, and has {'not ' * lasts}recovered",
                is_of_group := isinstance(each, GroupFall),
                _OF_GROUP if is_of_group else f"{CAUSES[each.cause]} {each.evidence}",
            )
            for each, lasts, words in found
        ]

    def _describe_group(self, fall: GroupFall) -> str:
        span = f"from {percent(fall.before)} to {percent(fall.after)} {self._when(fall.since)}"
        return f'where {fall.field} is "{one_line(fall.value, 60)}", the pass rate fell {span}'

    @property
    def _group_sentences(self) -> list[str]:
        return [f"{fall.words}." for fall in self.falls if fall.is_of_group]

    @property
    def latest(self) -> pd.DataFrame:
        """The last row of `table` for each evaluator."""
        return self.table.drop_duplicates("evaluator", keep="last").reset_index(drop=True)

    @property
    def headline(self) -> str:
        periods = self.table["period"]
        alarms = counted(len(self.alarms), "alarm") if len(self.alarms) else "No alarm"
        if not len(self.alarms) and self.group_falls:
            alarms = f"{counted(len(self.group_falls), 'fall')} within a group,"
        ends = dict.fromkeys([periods.min(), periods.max()])
        span = f"{' to '.join(map(_date, ends))} {periods.max().year}"
        return f"{alarms} in {counted(periods.nunique(), self.every)}, {span}"

    @property
    def sentences(self) -> list[str]:
        """One for each row of `alarms`."""
        return [
            f"{a.evaluator}: {self.describe(a)}. {CAUSES[a.cause]} {a.evidence}"
            for a in self.alarms.itertuples()
        ]

    @property
    def notes(self) -> list[str]:
        """What a reader must know before trusting the silence."""
        notes = []
        if self.table["period"].nunique() < 2:
            notes.append(f"One {self.every} can't show a change.")
        judges = self.verdicts[~self.verdicts["is_code"]].groupby("evaluator", sort=False)
        if unchecked := [name for name, rows in judges if rows["people"].isna().all()]:
            notes.append(
                "Without people's labels, a change in the judge itself can't be seen: "
                f"{', '.join(unchecked)}."
            )
        rated = {*self.table["evaluator"]}
        specs = [spec for run in self.runs for spec in run.stored.plan.evaluators]
        if other := {s["name"] for s in specs if s["kind"] != "human"} - rated:
            notes.append(f"Not watched, as it has no pass rate: {', '.join(sorted(other))}.")
        for name, unscored in self.table.groupby("evaluator", sort=False)["unscored"]:
            if unscored.any():
                notes.append(
                    f"{name} has no verdict on {counted(unscored.sum(), 'trace')}. Its intervals "
                    "and alarms hold whether those would have passed or failed."
                )
        if not self.runs[-1].finished:
            notes.append("The newest run is unfinished.")
        return notes

    @property
    def latest_sentences(self) -> list[str]:
        """Each evaluator's figures in its latest period, in words."""
        lines = []
        for row in self.latest.itertuples():
            found = "nothing was scored"
            if row.n:
                rate = percent_range(row.rate, row.low, row.high)
                found = f"{rate} of {counted(row.n, 'trace')} passed"
            line = f"{row.evaluator}: {found} {self._when(row.period)}"
            if row.unscored:
                line += f"; {row.unscored:,} had no verdict"
            if row.labels:
                line += f"; people agreed on {percent(row.agreement)} of {row.labels:,}"
            lines.append(f"{line}.")
        return lines

    def post(self, webhook: str, *, examples: int = 0, title: str | None = None) -> None:
        """Send a summary to Slack.

        Args:
            webhook: The address of an incoming webhook.
            examples: How many failed traces to quote. By default, no user's words are sent.
            title: Put before the headline.
        """
        from workbench.monitoring.slack import post_message  # aiohttp is slow to import.

        if examples:
            check_count("examples", examples, MAX_EXAMPLES_POSTED)
        lasting = next((fall.words for fall in self.falls if fall.lasts), None)
        lines = [line for line in self._group_sentences if line != f"{lasting}."]
        lines += self.sentences[::-1]
        if (earlier := len(lines) - MAX_ALARMS_POSTED) > 0:
            lines[MAX_ALARMS_POSTED:] = [f"And {earlier} earlier."]
        lines += [*self.latest_sentences, *self.notes, *self._failed_examples(examples)]
        heading, *lines = [*filter(None, [lasting, self.headline]), *lines]
        heading = f"{title}: {heading}" if title else heading
        post_message(webhook, "\n".join([heading, *(f"• {line}" for line in lines)]))

    def _failed_examples(self, count: int) -> list[str]:
        failed = self.verdicts[(self.verdicts["passed"] == 0) & ~self.verdicts["crashed"]]
        newest = failed.sort_values("day", kind="stable").drop_duplicates("item", keep="last")
        return [
            f'Failed {row.evaluator}: "{one_line(item.case.input or "", 200)}" got '
            f'"{one_line(item.output.text, 200)}"'
            for row in newest.tail(count).itertuples()
            for item in items_at(self.runs[row.run].stored, [row.row])
        ]

    def _when(self, period: pd.Timestamp) -> str:
        return f"{'on' if self.every == 'day' else 'in the week of'} {_date(period)}"

    def describe(self, alarm: Any) -> str:
        """Put an alarm into words.

        Args:
            alarm: A row of `alarms.itertuples()`.

        Returns:
            What moved, how far and when.
        """
        way = "fell" if alarm.after < alarm.before else "rose"
        span = f"from {percent(alarm.before)} to {percent(alarm.after)}"
        return f"{MEASURES[alarm.measure][1]} {way} {span} {self._when(alarm.since)}"

    def __repr__(self) -> str:
        changed = [*self._group_sentences, *self.sentences]
        return "\n".join([self.headline, *changed, *self.latest_sentences, *self.notes])

    def _repr_html_(self) -> str:
        rows = []
        for alarm in self.alarms.itertuples():
            colour = markup.BAD if alarm.after < alarm.before else markup.GOOD
            what = self.describe(alarm)
            said = f"{what[0].upper()}{what[1:]}. {alarm.evidence}"
            rows.append([alarm.evaluator, markup.badge(alarm.cause, colour), said])
        table = markup.table(["evaluator", "cause", "what happened"], rows)
        table = markup.cautions(self._group_sentences) + table
        return markup.card(self.headline, table, self.latest_sentences, self.notes)


def _by_period(rows: pd.DataFrame) -> pd.DataFrame:
    """One evaluator's figures."""
    period, periods = pd.factorize(rows["period"], sort=True)
    cluster, size = pd.factorize(rows["cluster"])[0], len(periods)

    def measured(column: pd.Series) -> tuple[np.ndarray, ...]:
        clusters = Clusters(period, cluster, column, rows["weight"], size)
        rate, effective_n = np.clip(clusters.mean, 0, 1), clusters.effective_rows()
        return rate, *wilson(rate * effective_n, effective_n), effective_n

    unscored = rows["passed"].isna()
    known, low, _, effective_n = measured(rows["known"])
    possible, _, high, other_effective_n = measured(rows["passed"].fillna(1))
    figures: dict[str, Any] = {
        "n": np.bincount(period[~unscored], minlength=size),
        "rate": measured(rows["passed"])[0],
        "low": low,
        "high": high,
        "unscored": np.bincount(period[unscored], minlength=size),
        "worst": known,
        "best": possible,
        "known_effective_n": np.minimum(effective_n, other_effective_n),
    }
    figures["labels"] = np.bincount(period[rows["people"].notna()], minlength=size)
    figures["people"] = measured(rows["people"])[0]
    names = ["agreement", "agreement_low", "agreement_high", "agreement_effective_n"]
    figures |= zip(names, measured(rows["agreement"]), strict=True)
    # Agreement alone flatters a judge that passes everything.
    people, both = figures["people"], measured(rows["passed"] * rows["people"])[0]
    judge = measured(rows["passed"].where(rows["people"].notna()))[0]
    with np.errstate(divide="ignore", invalid="ignore"):
        figures["kappa"] = 2 * (both - judge * people) / (judge + people - 2 * judge * people)
        figures["tpr"] = both / people
        figures["tnr"] = np.where(people < 1 - 1e-9, 1 - (judge - both) / (1 - people), np.nan)
    return pd.DataFrame(figures, periods.rename("period"))


def _changes(
    figures: pd.DataFrame, measure: str, z: float, smallest: float
) -> tuple[pd.Index, list[Change]]:
    """The periods in which a measure is known, and its changes over those."""
    if measure == "agreement":
        own = figures.dropna(subset="agreement")
        rate, effective_n = own["agreement"].to_numpy(), own["agreement_effective_n"].to_numpy()
        return own.index, changes(rate, effective_n, z, smallest)
    worst, best, effective_n = (
        figures[name].to_numpy() for name in ("worst", "best", "known_effective_n")
    )
    if measure == "rate":
        return figures.index, changes(worst, effective_n, z, smallest, best - worst)
    return figures.index, changes(worst, effective_n, z, smallest) if figures[
        "unscored"
    ].any() else []


def _unscored(rows: pd.DataFrame) -> str:
    before, after = means_before_and_after(rows.assign(unscored=rows["passed"].isna()), "unscored")
    return (
        f"{percent(after)} of traces have no verdict, against {percent(before)} before, so the "
        "pass rate may or may not have fallen. Score them again, or have people label them."
    )


def _date(day: pd.Timestamp) -> str:
    return f"{day.day} {day:%b}"
