"""Failure modes as the JSON that `assets/modes.js` draws."""

from __future__ import annotations

from typing import Any

from workbench.analysis.items import items_at
from workbench.monitoring.grouping import MAX_NAME_LENGTH, OTHER
from workbench.monitoring.mode_judges import fault_of
from workbench.monitoring.modes import MAX_FAULT_LENGTH, Notes
from workbench.text.wording import one_line

NOTES_SHOWN = 4


def saturation(notes: Notes) -> dict[str, Any]:
    found = notes.saturation
    said = {"curve": found.curve, "reached": found.reached, "sentence": found.sentence}
    return said | {"crashes": notes.state().crashes}


def overview(notes: Notes) -> dict[str, Any]:
    state = notes.state()
    modes = [
        row
        | {
            "id": id,
            "fault": state.modes[id].fault,
            "told": "" if id == OTHER else fault_of(state.modes[id], state.naming(id)),
            "total": len(state.members(id)),
            "notes": members(notes, id, NOTES_SHOWN),
        }
        for id, row in state.table.to_dict("index").items()
    ]
    limits = {"longestName": MAX_NAME_LENGTH, "longestFault": MAX_FAULT_LENGTH}
    return {"headline": notes.headline, "sentences": notes.sentences, "modes": modes} | limits


def members(notes: Notes, mode: str, count: int) -> list[dict[str, Any]]:
    """A mode's first notes. A sealed one comes without its conversation."""
    own = notes.state().members(mode).head(count)
    said = {
        item.row: f"{one_line(item.case.input or '', 110)} → {one_line(item.output.text, 160)}"
        for item in items_at(notes.run.stored, own["row"][~own["sealed"]])
    }
    return [
        {"key": n.key, "note": n.note, "by": n.by, "sealed": n.sealed, "said": said.get(n.row)}
        for n in own.itertuples()
    ]
