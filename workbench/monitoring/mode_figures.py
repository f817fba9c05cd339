"""Failure modes at one moment, and their figures: counts, rates, fields and saturation."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from workbench.monitoring.fields import hotspots
from workbench.monitoring.grouping import OTHER, Mode
from workbench.monitoring.noted import Noted, Sources
from workbench.records import Label
from workbench.stats.intervals import rates
from workbench.store.modes import Naming
from workbench.text.wording import counted, one_line, percent

QUIET_NOTES = 10
"""So many notes in a row, with no new kind among them, count as saturation."""
COLUMNS = ["mode", "count", "rate", "low", "high", "gathers", "example", "judge"]


class Saturation(NamedTuple):
    """`curve` has how many kinds had turned up after each of people's notes."""

    curve: list[int]

    @property
    def kinds(self) -> int:
        return self.curve[-1] if self.curve else 0

    @property
    def since_new(self) -> int:
        """How many notes have come since the last new kind."""
        return max(self.curve.count(self.kinds) - 1, 0)

    @property
    def reached(self) -> bool:
        return self.since_new >= QUIET_NOTES

    @property
    def sentence(self) -> str:
        if not self.curve:
            return "No person has noted a fault yet."
        found = f"{counted(self.kinds, 'kind')} in {counted(len(self.curve), 'note')}"
        if self.reached:
            return f"{found}, and none new in the last {self.since_new:,}: you can stop reading."
        last = f"{counted(self.since_new, 'note')} ago" if self.since_new else "in the last note"
        return f"{found}. A new kind turned up {last}: read on."

    def __repr__(self) -> str:
        return self.sentence


@dataclass
class ModeState:
    sources: Sources
    by: str | Sequence[str] | None
    revision: tuple[int, ...]
    noted: Noted
    notes: pd.DataFrame
    """`Noted.notes`, with `Grouping.notes` and the mode in which a person has `fixed` each."""
    modes: dict[str, Mode]
    names: dict[str, Naming]
    """The stored ones."""

    def naming(self, id: str) -> Naming:
        """A mode's stored naming, or else the one to store."""
        return self.names.get(id, Naming(*self.modes[id][:2]))

    def members(self, id: str) -> pd.DataFrame:
        """A mode's notes: people's before judges', and the most typical first."""
        own = self.notes[self.notes["mode"] == id]
        return own.sort_values(["is_human", "typical"], ascending=False, kind="stable")

    @cached_property
    def table(self) -> pd.DataFrame:
        """`Notes.table`, by id."""
        rows: dict[str, tuple[Any, ...]] = {}
        for id, mode in self.modes.items():
            own, spots = self.members(id), self.hotspots[self.hotspots["mode"] == mode.name]
            gathers = "; ".join(
                f"{s.field} is {one_line(s.value, 40)} ({percent(s.rate)}, elsewhere "
                f"{percent(s.elsewhere)})"
                for s in spots.head(2).itertuples()
            )
            said = gathers, mode.typical or own["note"].iloc[0], self.naming(id).judge
            rows[id] = mode.name, own["item"].nunique(), *self._rate(own), *said
        order = sorted(rows, key=lambda id: (id == OTHER, -rows[id][1]))
        return pd.DataFrame([rows[id] for id in order], order, COLUMNS)

    @cached_property
    def hotspots(self) -> pd.DataFrame:
        """A mode is compared over what was read and, if it has reasons, what was judged."""
        run, rows, verdicts = self.sources.run, self.noted.rows, {}
        read = [row for each in self.noted.readings for row in rows[each.item]]
        for id in [id for id in self.modes if id != OTHER]:
            own = self.members(id)
            failed = [*own["row"], *(row for item in own["item"] for row in rows.get(item, ()))]
            if own["is_human"].all():
                seen = np.unique(np.array(read, int))
            else:
                seen = np.union1d(read, self.sources.verdicts["row"]).astype(int)
                items = run.reader.rows["item"]
                failed += [*items.index[items.isin(own["item"])]]
            if len(seen):
                agent, case, _ = run.reader.plan.place(seen)
                found = {"agent": agent, "case": case, "passed": 1.0 - np.isin(seen, failed)}
                verdicts[self.modes[id].name] = pd.DataFrame(found)
        found = hotspots(run, verdicts, self.by if verdicts else [])
        return found.rename(columns={"evaluator": "mode"})

    @cached_property
    def saturation(self) -> Saturation:
        kinds = self.notes["kind"][self.notes["is_human"]]
        return Saturation((~kinds.duplicated()).cumsum().tolist())

    @cached_property
    def crashes(self) -> str:
        """A sentence on the rows in which the agent failed. They have no output to note."""
        errors = self.sources.run.reader.rows.query("item.isna()", engine="python")["error"]
        if errors.empty:
            return ""
        commonest = one_line(next(iter(errors.mode()), ""), 100)
        return (
            f"{counted(len(errors), 'conversation')} ended in an error, with no reply to note or "
            f'to count in a rate. The commonest is "{commonest}"; wb.failure_themes groups them.'
        )

    def _rate(self, members: pd.DataFrame) -> Iterable[float]:
        """Among the rows that were read at random, the share on which a reader noted this."""
        people = members[members["is_human"]]
        if people.empty or not self.noted.sample:
            return [np.nan] * 3
        noted = {*zip(people["item"], people["by"].map(str.casefold), strict=True)}
        by_item: dict[str, list[Label]] = defaultdict(list)
        for label in self.noted.sample:
            by_item[label.item].append(label)
        found = [
            (row, rows[0], any((item, x.rater.casefold()) in noted for x in own), own[0].weight)
            for item, own in by_item.items()
            for rows in [self.noted.rows[item]]
            for row in rows
        ]
        row, first, has_it, weight = map(np.array, zip(*found, strict=True))
        reader = self.sources.run.reader
        weight = reader.weights_of_read(row, weight)
        cluster = reader.clusters[reader.plan.place(first)[1]]  # An item's rows were drawn as one.
        return [float(x[0]) for x in rates(np.zeros_like(row), cluster, has_it * 1.0, 1, weight)]
