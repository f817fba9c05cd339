"""`wb.sample`: the traces that judges read, and those among them that people read too."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime
from itertools import compress
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd

from workbench import markup
from workbench.annotation.tasks import Task, task_on_rows
from workbench.errors import InputError, check_count, choices, one_or_more
from workbench.records import SAMPLE_WEIGHT, Case, digest, text_of
from workbench.run import checked_run
from workbench.tables.cases import Cases, load_cases
from workbench.tables.cells import json_or_text
from workbench.tables.grouping import group_key, unify_spellings
from workbench.tables.schema import MEASURES
from workbench.tables.sessions import TRACE_IDS
from workbench.text.wording import counted
from workbench.traces.columns import LENGTH, length_bands
from workbench.traces.loading import as_traces
from workbench.traces.times import times_as_written

if TYPE_CHECKING:
    from workbench._typing import CasesLike, RunLike, TableLike
    from workbench.annotation.queues import QuestionsLike

STRATA_SHOWN = 8


def sample(
    traces: CasesLike,
    judges: float = 0.12,
    people: float | None = None,
    *,
    by: str | Sequence[str] = (),
    at_least: int = 0,
    cap: int | None = None,
    daily_cap: int | None = None,
    seed: int = 0,
) -> Sample:
    """Draw cases for `wb.evaluate(sample, None, judges)`. Each says how many it stands for.

    Args:
        traces: What `wb.load_traces` gives, or anything that it reads. Or cases, such as the
            whole conversations from `wb.load_conversations`, each of which counts as one trace.
        judges: The share of all traces that the judges get.
        people: The share of all traces that people also get: a sixth of `judges`, by default.
        by: Fields whose every combination gets its share of each day. "length" is the message's.
        at_least: How many to take each day from each combination, however small it is.
        cap: The most in all. People's share shrinks too.
        daily_cap: The most from one day.
        seed: Another gives another sample. A day's draw depends on no other day, short of `cap`.

    Returns:
        The judges' cases. `.people` are those for people too, and `.task(...)` hands them out.
    """
    _check_share("judges", judges, 1)
    people = judges / 6 if people is None else people
    if people != 0:
        _check_share("people", people, judges)
    for name, count in ("at_least", at_least or None), ("cap", cap), ("daily_cap", daily_cap):
        if count is not None:
            check_count(name, count, 10**9)
    cases = _given_cases(traces)
    if not len(traces := as_traces(cast("TableLike", traces)) if cases is None else _frame(cases)):
        raise InputError("There are no traces to sample. Check since and until in wb.load_traces.")
    strata = _strata(traces, one_or_more(by))

    # A cell is one combination of the fields on one day.
    day, days = pd.factorize(traces["at"].dt.tz_localize(None).dt.normalize(), sort=True)
    cell = day
    for name in strata:
        code, values = _stable_codes(strata[name])
        cell = pd.factorize(cell * values + code, sort=True)[0]
    size = np.bincount(cell)
    cell_day = np.zeros(len(size), int)
    cell_day[cell] = day

    wanted = np.minimum(size, np.maximum(judges * size, at_least)).astype(float)
    if daily_cap:
        wanted *= np.minimum(1, daily_cap / np.bincount(cell_day, wanted))[cell_day]
    batch, keys = cell_day, [str(each) for each in days]
    if cap and np.ceil(np.bincount(cell_day, wanted)).sum() > cap:
        wanted *= min(1, cap / wanted.sum())
        batch, keys = np.zeros_like(batch), ["all"]
    taken = _round_randomly(wanted, batch, [(seed, "judges", key) for key in keys])
    labelled = _round_randomly(
        taken * (people / judges), batch, [(seed, "people", key) for key in keys]
    )

    # Each cell gives its first traces, in an order that depends only on their ids and the seed.
    ids = traces["id"].to_numpy(object)
    random_keys = pd.util.hash_array(ids, hash_key=digest(seed)[:16], categorize=False)
    order = np.lexsort((random_keys, cell))
    rank = np.empty(len(cell), int)
    rank[order] = np.arange(len(cell)) - np.repeat(np.cumsum(size) - size, size)
    if not (chosen := rank < taken[cell]).any():
        raise InputError(f"{judges:.3g} of {counted(len(ids), 'trace')} is none. Raise judges.")

    added = strata.loc[chosen, [name for name in strata if name not in traces]]
    added[SAMPLE_WEIGHT] = np.round(size / wanted, 6)[cell[chosen]]
    if SAMPLE_WEIGHT in traces:  # It was a sample already.
        added[SAMPLE_WEIGHT] *= _weights(traces[SAMPLE_WEIGHT][chosen])
    if cases is None:
        found = Sample(_as_cases(traces[chosen].assign(**{n: added[n] for n in added})))
    else:
        drawn = zip(compress(cases, chosen), added.to_dict("records"), strict=True)
        found = Sample(replace(case, fields=case.fields | more) for case, more in drawn)
    for_people = rank < labelled[cell]
    counts = strata.assign(traces=1, judges=chosen, people=for_people)
    table = counts.groupby([*strata] or np.zeros(len(ids)), dropna=False, observed=True).sum()
    found.strata = table.reset_index(drop=strata.empty)
    found.people = Cases(case for case, on in zip(found, for_people[chosen], strict=True) if on)
    found.people_chance = people / judges
    return found


class Sample(Cases):
    """The judges' cases. `people` are those for people too, and `strata` counts them by field."""

    people: Cases
    strata: pd.DataFrame
    people_chance: float

    def task(
        self,
        run: RunLike,
        raters: Sequence[str],
        evaluators: QuestionsLike = None,
        overlap: float | None = None,
        *,
        name: str | None = None,
    ) -> Task:
        """Make the people's share a labelling task.

        Args:
            run: The run that judged this sample.
            raters: Their names.
            evaluators: What to ask: names, judges or `wb.Question`s. By default, the run's judges.
            overlap: How many raters see each item, as for `wb.task`.
            name: What raters see as the title, and what `wb.load_task` finds it by.

        Returns:
            The task.
        """
        run = checked_run(run)
        reader = run.reader
        if len(run.agents) > 1 or reader.case_ids.tolist() != [case.id for case in self]:
            raise InputError("The run must be of this sample: wb.evaluate(sample, None, judges).")
        if not self.people:
            raise InputError("The sample has no trace for people. Raise people in wb.sample.")
        rows = reader.rows.dropna(subset="item")
        copies = Counter(rows["item"][rows["repeat"] == 0])
        ours = np.isin(reader.case_ids, [case.id for case in self.people])[rows["case"]]
        # A label serves every copy of an output, and any of the copies might have been drawn.
        weights = {
            row: 1 / (1 - (1 - self.people_chance) ** max(copies[item], 1))
            for row, item in rows["item"][ours].items()
        }
        return task_on_rows(run, evaluators, raters, weights, overlap, name=name)

    def _headline(self) -> str:
        whole = self.strata["traces"].sum()
        return (
            f"{len(self):,} of {counted(whole, 'trace')} for the judges ({len(self) / whole:.1%}), "
            f"and {len(self.people):,} of those for people ({len(self.people) / whole:.1%})"
        )

    def __repr__(self) -> str:
        return f"<Sample: {self._headline()}>"

    def _repr_html_(self) -> str:
        shown = self.strata.nlargest(STRATA_SHOWN, "traces")
        rows = [
            ["(none)" if pd.isna(v) else f"{v!s:.60}" for v in row[:-3]]
            + [f"{n:,}" for n in row[-3:]]
            for row in shown.itertuples(index=False)
        ]
        table = markup.table(map(str, shown.columns), rows) if len(self.strata) > 1 else ""
        notes = ["Estimates from this sample are weighted back to all the traces."]
        if len(shown) < len(self.strata):
            notes.insert(0, f"These are the largest {len(shown)} of {len(self.strata):,} strata.")
        return markup.card(self._headline(), table, [" ".join(notes)])


def _check_share(name: str, value: Any, most: float) -> None:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value <= most:
        raise InputError(
            f"{name} is {value!r}. Expected a share of all traces, above 0 and at most {most:g}, "
            f"like {most / 10:.3g}. For a number of traces, use cap."
        )


def _given_cases(given: Any) -> Cases | None:
    """Return what is cases, or a frame of them, as cases. None for traces and logs."""
    if isinstance(given, pd.DataFrame):
        return load_cases(given) if "output_details" in given and len(given) else None
    is_list = isinstance(given, list | tuple) and any(isinstance(each, Case) for each in given)
    return load_cases(given) if is_list or isinstance(given, Cases) else None


def _frame(cases: Cases) -> pd.DataFrame:
    """Return what the draw needs of each case: its fields, id, day and first question."""
    frame = pd.DataFrame([case.fields for case in cases], dtype=object)
    days = pd.to_datetime([_day(case) for case in cases], utc=True)
    return frame.assign(id=[case.id for case in cases], at=days, input=[*map(_question, cases)])


def _day(case: Case) -> date:
    """Return the day in the case's own time zone. All cases with no time are of one day."""
    if (at := case.fields.get("at")) is None:
        return date(1970, 1, 1)
    with suppress(ValueError):
        return datetime.fromisoformat(str(at)).date()
    return times_as_written([at], lambda _: f'The case "{case.id}"', None)[0][0].date()


def _question(case: Case) -> str | None:
    """Return what the user said first in a conversation, and in any other case last."""
    if case.output and case.output.ended:
        turns = case.output.messages
    elif TRACE_IDS in case.fields:  # A conversation that failed has no output.
        turns = case.messages
    else:
        return case.input
    return next((text_of(turn) for turn in turns if turn["role"] == "user"), None)


def _weights(column: pd.Series) -> np.ndarray:
    try:
        return pd.to_numeric(column).fillna(1).to_numpy(float)
    except (ValueError, TypeError):
        raise InputError(f'"{SAMPLE_WEIGHT}" must hold numbers. Rename or remove it.') from None


def _strata(traces: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    strata = pd.DataFrame(index=traces.index)
    for name in by:
        if name in traces:
            strata[name] = traces[name]
            if traces[name].dtype.kind in "OU":
                strata[name] = unify_spellings(traces[name].tolist())
        elif name == LENGTH:
            strata[name] = length_bands(traces["input"].tolist())
        else:
            known = [*traces.columns, LENGTH]
            raise InputError(f'No trace has a field called "{name}". {choices(str(name), known)}')
    return strata


def _stable_codes(column: pd.Series) -> tuple[np.ndarray, int]:
    """Codes in an order that depends on neither the rows' order nor their types and spellings."""
    code, values = pd.factorize(column, use_na_sentinel=False)
    return np.argsort(np.argsort([group_key(value) for value in values]))[code], len(values)


def _round_randomly(wanted: np.ndarray, batch: np.ndarray, keys: list[Any]) -> np.ndarray:
    """Whole numbers that are right on average, and add up within each batch as `wanted` does."""
    start = np.array([int(digest(key)[:8], 16) / 16**8 for key in keys])[batch]
    reached = np.floor(pd.Series(wanted).groupby(batch).cumsum().round(9) + start)
    return (reached - reached.groupby(batch).shift(fill_value=0)).to_numpy(int)


def _as_cases(traces: pd.DataFrame) -> Cases:
    measures = [name for name in MEASURES if name in traces]
    fields = traces.drop(columns=measures)
    fields["at"] = [at.isoformat(" ") for at in traces["at"].array.to_pydatetime()]
    if "steps" in fields:
        fields["steps"] = fields["steps"].map(json_or_text, na_action="ignore")
    cases = load_cases(fields)
    for name in measures:
        for case, value in zip(cases, traces[name].tolist(), strict=True):
            if case.output and not pd.isna(value):
                setattr(case.output, name, value)
    return cases
