"""A run's spans as a frame."""

from __future__ import annotations

import json
from typing import Any

import orjson
import pandas as pd

from workbench.analysis.reader import RunReader
from workbench.memory import gc_paused
from workbench.records import Span
from workbench.spans.trees import new_span, readable, tree_of

BATCH = 2_000
_TYPES = {
    **{"agent": object, "case_id": object, "repeat": "int64", "span": "int64"},
    **{"name": object, "kind": object, "parent": "Int64", "start": float, "seconds": float},
    **{"input": object, "output": object, "error": object, "tokens": "Int64", "cost": float},
}


def spans_frame(run: RunReader) -> pd.DataFrame:
    """`Run.spans`."""
    stored, found = run.stored, list[tuple[Any, ...]]()
    with gc_paused():
        for first in range(0, len(run.rows), BATCH):
            rows = run.rows[first : first + BATCH]
            outputs, cases = stored.outputs(rows.index), stored.cases({*rows["case"]})
            failed = stored.spans(row for row in rows.index if row not in outputs)
            for row in rows.itertuples():
                agent, case = run.agent_names[row.agent], cases[row.case]
                if output := outputs.get(row.Index):
                    tree = tree_of(case, output, agent)
                else:
                    tree = readable(failed.get(row.Index) or [new_span(agent, "chain")])
                    tree[0]["error"] = tree[0]["error"] or row.error
                found += [(agent, case.id, row.repeat, n, *_cells(s)) for n, s in enumerate(tree)]
        return pd.DataFrame(found, columns=[*_TYPES], dtype=object).astype(_TYPES)


def _cells(span: Span) -> tuple[Any, ...]:
    where = span["name"], span["kind"], span["parent"], span["start"], span["seconds"]
    said = _text(span["input"]), _text(span["output"]), span["error"]
    return *where, *said, span["tokens"], span["cost"]


def _text(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value
    try:
        return orjson.dumps(value).decode()
    except TypeError:
        return json.dumps(value)
