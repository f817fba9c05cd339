"""An agent lab as the JSON that its panel draws. Rows come from tuning runs, and from no others."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import Any

from workbench.analysis.agent_diff import TEXT_IN_CODE, agent_diff, word_diff
from workbench.errors import InputError
from workbench.run import Run
from workbench.tuning.agent_lab import AgentLab
from workbench.tuning.history import Version
from workbench.views.comparison import FlipFinder
from workbench.views.filters import Filter, RowFinder
from workbench.views.flips import CHANGES
from workbench.views.results import PAGE_SIZE, row_views


def overview(lab: AgentLab, against: int | None) -> dict[str, Any]:
    """Everything but the rows, for the current version beside `against` or its rival."""
    best, new = lab.best, lab.current
    found = {
        "name": lab.name,
        "prompt": lab.prompt,
        "sizes": lab.sizes,
        "set_aside": lab.history.set_aside,
        "conclusion": lab.conclusion,
        "versions": [_version(lab, number, rival) for number, rival in lab.rivals.items()],
    }
    if not (best and new):
        return found
    others = {each.number: each for each in lab.history.versions if each is not new}
    old = others.get(against or 0) or lab.rival()
    against, run = old.number if old else None, new.runs["tune"]
    (spec,) = run.agent_specs.values()
    return found | {
        "number": new.number,
        "best": best.number,
        "against": against,
        "model": spec.model,
        "load": spec.version and not spec.unseen and run.name,
        "is_run": lab.prompt == new.prompt and lab.is_own(new),
        "has_work": any(map(new.has_work, lab.sizes)),
        "reached": int(run.reader.reached.sum()) if run.stopped else None,
        "changes": _changes(old, new) if old else [],
        "figures": {
            half: lab.figures(half, None, against).to_dict("records") for half in lab.sizes
        },
        "evaluators": run.evaluators,
        "page_size": PAGE_SIZE,
    }


def _version(lab: AgentLab, number: int, rival: int | None) -> dict[str, Any]:
    sealed = lab.figures("sealed", number, rival).to_dict("records")
    return {"number": number, "prompt": lab.version(number).prompt, "sealed": sealed}


def _changes(old: Version, new: Version) -> list[tuple[str, list[tuple[str, str]]]]:
    """The prompt's, and those of the model, tools and settings."""
    found = agent_diff(old.runs["tune"].reader, new.runs["tune"].reader)
    others = [(each.part, each.words) for each in found.changes] if found else []
    prompt = [("prompt", word_diff(old.prompt, new.prompt))] if old.prompt != new.prompt else []
    return prompt + [each for each in others if each[0] not in ("prompt", TEXT_IN_CODE)]


class LabRows:
    """A version's tuning rows. Those that were mended or broken come beside the other version's."""

    def __init__(self, lab: AgentLab, number: int, against: int | None) -> None:
        run = Run(lab.results(number).stored)
        # Rows that were in flight at a stop are in no figure, so the counts leave them out too.
        run.reader.rows = run.reader.rows[run.reader.reached[0, run.reader.rows["case"]]]
        self.finder, self._flips = RowFinder(run), None
        with suppress(InputError):  # The lab's conclusion says why they can't be compared.
            self._flips = FlipFinder(lab.compare(number, against)) if against else None

    def page(self, wanted: Filter, start: int) -> dict[str, Any]:
        is_change, flips = wanted.outcome in CHANGES, self._flips
        rows, counts = self.finder.find(replace(wanted, outcome=None) if is_change else wanted)
        counts |= dict.fromkeys(CHANGES, 0)
        if flips and wanted.evaluator in (None, *flips.comparison.evaluators):
            moved, own = flips.find(wanted if is_change else replace(wanted, outcome=None))
            counts |= {change: own[change] for change in CHANGES}
            if is_change:
                cases = moved.drop_duplicates("case_id")
                views = flips.views(cases.iloc[start : start + PAGE_SIZE])
                return {"total": len(cases), "counts": counts, "rows": views}
        rows = rows[:0] if is_change else rows
        views = row_views(self.finder.run, rows[start : start + PAGE_SIZE])
        return {"total": len(rows), "counts": counts, "rows": views}
