"""What a search reads in each row: the id, all that was said or expected, and the reasons."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any
from unicodedata import normalize

import numpy as np

from workbench.records import text_of
from workbench.run import Run
from workbench.store.runs import among
from workbench.views.items import unescaped

_SEARCHED = ("id", "text", "expected", "criteria", "key_points", "data")
_OUTPUTS = """row, coalesce(record, '{}'), error, (
    SELECT group_concat(reason, char(10)) FROM scores WHERE run = outputs.run AND row = outputs.row
)"""


def folded(text: str) -> str:
    """Without what a reader can't see or wouldn't type. `run_page.js` folds words likewise."""
    return normalize("NFC", text.replace("\u200c", "").replace("\u200d", "")).lower()


def row_texts(run: Run, numbers: np.ndarray) -> list[str]:
    """Of rows in the run's order. Reading the stored records is quicker than making cases."""
    stored, positions = run.stored, run.stored.plan.place(numbers)[1].tolist()
    asked = _texts(stored.select("position, record", "cases", *among("position", positions)))
    made = stored.select(_OUTPUTS, "outputs", *among("row", numbers.tolist()))
    said = _texts(made)
    return [
        folded(unescaped(f"{asked[case]}\n{said[row]}\n{error or ''}\n{reasons or ''}"))
        for case, (row, _, error, reasons) in zip(positions, made, strict=True)
    ]


def _texts(found: list[Any]) -> dict[int, str]:
    records = json.loads(f"[{','.join([each[1] for each in found])}]")
    return {each[0]: _text(record) for each, record in zip(found, records, strict=True)}


def _text(record: dict[str, Any]) -> str:
    """The words of a case or an output."""
    parts = [str(record[name]) for name in _SEARCHED if name in record]
    for message in record.get("messages", ()):
        parts.append(text_of(message))
        if calls := message.get("tool_calls"):
            parts += _calls(call["function"] for call in calls)
    if calls := record.get("tool_calls") or record.get("expected_tool_calls"):
        parts += _calls(calls)
    return "\n".join(parts)


def _calls(calls: Iterable[dict[str, Any]]) -> list[str]:
    return [str(value) for call in calls for key, value in call.items() if key != "id"]
