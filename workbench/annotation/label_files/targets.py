"""Finding the output that each row of a table of labels is about."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from workbench.analysis.items import Item, items_at, items_named
from workbench.annotation.label_files.layouts import CASE_COLUMNS, OUTPUT_TEXT, cell
from workbench.errors import InputError
from workbench.run import Run
from workbench.secrets import redact
from workbench.store.runs import among, stored_runs
from workbench.store.workspace import Workspace
from workbench.tables.reader import Row


class Targets:
    """The items that rows name: by `item` in any run, or by a case's id in the run given."""

    def __init__(self, rows: Sequence[Row], workspace: Workspace, run: Run | None) -> None:
        self._run = run
        self._by_item: dict[str, list[Item]] = defaultdict(list)
        self._by_case: dict[str, list[Item]] = defaultdict(list)
        missing = {cell(row, "item").lower() for row in rows} - {""}
        # A judge's trial holds copies of items, so it is the last place to look.
        everywhere = sorted(stored_runs(workspace), key=lambda each: bool(each.plan.purpose))
        for each in [run.stored] if run else everywhere:
            found = items_named(each, missing, run.where if run else "1") if missing else []
            for item in found:
                self._by_item[item.id].append(item)
            missing -= self._by_item.keys()
        if run and (ids := {_case_id(row) for row in rows if not cell(row, "item")}):
            per_case = run.stored.plan.rows // run.stored.plan.cases
            starts = [
                p * per_case for (p,) in run.stored.select("position", "cases", *among("id", ids))
            ]
            places = (start + n for start in starts for n in range(per_case))
            for item in items_at(run.stored, places):
                if item.agent in run.agents:
                    self._by_case[item.case.id].append(item)

    def of(self, row: Row) -> list[Item]:
        """Rows of a run that hold one item, perhaps under different rubrics."""
        if named := cell(row, "item"):
            if found := self._by_item.get(named.lower()):
                return [item for item in found if item.case.id == _case_id(row)] or found
            raise InputError(
                f'there is no item "{named[:40]}" in this {"run" if self._run else "workspace"}. '
                'Items are in run.outputs["item"]; a case\'s id goes in a column "case_id". If '
                "the run was made elsewhere, bring it here with wb.merge_workspace."
            )
        if not (case_id := _case_id(row)):
            raise InputError('it names no output. Expected a column "item" or "case_id".')
        if not self._run:
            raise InputError(f'it names the case "{case_id[:40]}", but of which run? Pass run=.')
        if not (found := self._by_case.get(case_id, [])):
            raise InputError(f'the run has no output for a case "{case_id[:40]}".')
        # An input may be a whole conversation, as JSON, or the values of a template.
        has_plain_input = found[0].case.input and not cell(row, "input").startswith(("[", "{"))
        for column in ("agent", "repeat", *OUTPUT_TEXT, *["input"] * bool(has_plain_input)):
            if wanted := redact(cell(row, column)).split():
                found = [item for item in found if _told_by(column, item).split() == wanted]
                if not found:
                    raise InputError(
                        f'its "{column}" is not that of the case "{case_id}" in this run. Pass '
                        "the run that was labelled."
                    )
        if len(distinct := {item.id for item in found}) > 1:
            raise InputError(
                f'the case "{case_id}" has {len(distinct)} different outputs in this run. Say '
                'which, in a column "item", "output", "agent" or "repeat".'
            )
        return found


def _case_id(row: Row) -> str:
    return next((cell(row, column) for column in CASE_COLUMNS if column in row), "")


def _told_by(column: str, item: Item) -> str:
    if column == "input":
        return item.case.input or ""
    if column == "repeat":
        return str(item.run.plan.place(item.row)[2])
    return item.agent if column == "agent" else item.output.text
