"""The columns of a frame of traces, and gathering a million rows into them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow.compute import match_substring_regex

from workbench.records import dump_json
from workbench.secrets import MAY_NAME_A_SECRET
from workbench.tables.schema import MEASURES, OUTLINE
from workbench.traces.snapshots import without_secrets

NESTED = ("history", "output_tool_calls", OUTLINE, "steps", "spans")
"""Held as JSON text, which takes a fraction of the memory."""
OURS = ("id", "at", "input", "output", *NESTED, *MEASURES, "error")
_TEXTS = ("id", "at", "input", "output")
LENGTH = "length"
LENGTHS = {"short": 0, "medium": 40, "long": 160}
"""The fewest characters in each. They are fixed, so that all days can be compared."""


class Columns:
    """Rows go in, and are kept by column. A field's repeated values are stored once."""

    def __init__(self) -> None:
        self.cells: dict[str, list[Any]] = {}
        self.count = 0

    def add(
        self, rows: Sequence[Mapping[str, Any]], names: Mapping[str, str] | None = None
    ) -> None:
        """Append rows. For a log's rows, `names` gives our name for each of their own."""
        is_log = names is not None
        if names is None:
            names = {name: name for keys in {tuple(row): 0 for row in rows} for name in keys}
        for theirs, name in names.items():
            values = [row.get(theirs) for row in rows]
            kinds = set(map(type, values))
            if nested := kinds & {list, dict}:
                values = [dump_json(v) if isinstance(v, list | dict) else v for v in values]
            if is_log and (nested or (str in kinds and name not in _TEXTS)):
                _hide_secrets(values)
            if name not in OURS and kinds <= {str, type(None)}:
                seen: dict[Any, Any] = {}
                values = [seen.setdefault(value, value) for value in values]
            self.filled(name).extend(values)
        self.count += len(rows)

    def filled(self, name: str) -> list[Any]:
        """Return a column, padded with None to the number of rows so far."""
        cells = self.cells.setdefault(name, [])
        cells += [None] * (self.count - len(cells))
        return cells

    def frame(self) -> pd.DataFrame:
        """Move the columns into a frame. Whole numbers stay whole, so no long id is rounded."""
        columns = {}
        for name in [*self.cells]:
            cells = self.filled(name)
            kinds = set(map(type, cells)) - {type(None)}
            numbers = float in kinds and kinds <= {int, float}
            column = pd.Series(cells, dtype=float if numbers else object)
            if kinds == {bool} or (kinds == {int} and column.dropna().abs().max() < 2**63):
                column = column.astype("boolean" if bool in kinds else "Int64")
            if kinds:
                columns[name] = column
            del self.cells[name]
        return pd.DataFrame(columns, index=pd.RangeIndex(self.count), copy=False)


def _hide_secrets(cells: list[Any]) -> None:
    """Hide the credentials in JSON text. Arrow finds the few cells to look at, far more quickly."""
    places = [n for n, cell in enumerate(cells) if type(cell) is str and cell[:1] in "[{"]
    if places:
        texts = pa.array([cells[n].encode(errors="replace") for n in places], pa.large_binary())
        for place in compress(places, match_substring_regex(texts, MAY_NAME_A_SECRET).to_pylist()):
            cells[place] = without_secrets(cells[place])


def sort_traces(traces: pd.DataFrame) -> pd.DataFrame:
    """Return the traces oldest first, with our columns before the fields."""
    for name in ("input", "output"):
        if name not in traces:
            traces = traces.assign(**{name: None})
    traces = traces[
        [name for name in OURS if name in traces] + [n for n in traces if n not in OURS]
    ]
    if not traces["at"].is_monotonic_increasing:
        traces = traces.sort_values("at", kind="stable")
    return traces.reset_index(drop=True)


def length_bands(messages: Sequence[Any]) -> pd.Categorical:
    """Return which of `LENGTHS` each message has."""
    sizes = np.fromiter((len(m) if isinstance(m, str) else 0 for m in messages), int, len(messages))
    codes = np.searchsorted([*LENGTHS.values()], sizes, "right") - 1
    return pd.Categorical.from_codes(codes, [*LENGTHS])
