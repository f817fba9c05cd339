"""Conversations that were held elsewhere, as cases to grade."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from workbench.errors import InputError, choices
from workbench.messages.conversations import ENDINGS, as_conversation
from workbench.spans.trees import as_tree
from workbench.tables.case_rows import cases_from, row_of
from workbench.tables.cases import Cases, cases_in
from workbench.tables.cells import json_or_text
from workbench.tables.grids import split_type
from workbench.tables.reader import Row, Table, read_table
from workbench.tables.schema import DAMAGED
from workbench.tables.sessions import USAGE, join_sessions

if TYPE_CHECKING:
    from workbench._typing import TableLike


def load_conversations(
    source: TableLike, columns: Mapping[str, str] | None = None, *, sheet: str | None = None
) -> Cases:
    """Load recorded conversations, to grade with `evaluate(cases, None, ...)`.

    Args:
        source: Anything that `load_cases` reads, with the turns in a `messages` column. An `ended`
            column says how each ended. Or traces from `load_traces`, whose sessions are joined.
        columns: New names for its columns, as in `{"your column": "messages"}`.
        sheet: The sheet to read from a workbook.

    Returns:
        Cases whose recorded output is a whole conversation.

    Example:
        >>> said = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hi"}]
        >>> cases = wb.load_conversations([{"messages": said, "ended": "goal_met"}])
        >>> cases[0].output.ended
        'goal_met'
    """
    if isinstance(source, Cases):
        source = [row_of(case) for case in source]
    table = read_table(source, columns, kind="conversations", sheet=sheet)
    if _is_saved(table):
        return cases_in(table)
    are_traces = join_sessions(table)
    if not {"history", "history:json"} & {*table.columns}:
        raise InputError(
            f'{table.name} has no "messages" column. Name the one that holds the turns, as in '
            'columns={"your column": "messages"}.'
        )
    for name in ("input", "output"):
        if name in table.columns:
            raise InputError(
                f'{table.name} has "{name}" beside its turns, which may or may not hold that turn. '
                f'Add it to the turns, or set it aside with columns={{"{name}": "{name}_text"}}.'
            )
    endings = [_take_ending(row) for row in table.rows]
    usages: list[dict[str, Any]] = [row.pop(USAGE) if are_traces else {} for row in table.rows]
    cases = []
    for row, ending, usage, case in zip(
        table.rows, endings, usages, cases_from(table, "conversations"), strict=True
    ):
        has_reply = any(message["role"] == "assistant" for message in case.messages)
        if are_traces and (case.fields.keys() & {"error", DAMAGED} or not has_reply):
            cases.append(case)  # With no output, it is a failure or is unscored, as its turn is.
            continue
        if not has_reply:
            raise InputError(f"{row.where} has no turn of the assistant's, so nothing to grade.")
        output = replace(as_conversation(case.messages, ending), **usage)
        if spans := as_tree(case.fields.get("spans")):
            output.spans = spans
            del case.fields["spans"]
        cases.append(replace(case, messages=[], output=output))
    return Cases(cases)


def _is_saved(table: Table) -> bool:
    """Whether the rows are cases that are whole conversations already."""
    for column in (name for name in table.columns if split_type(name)[0] == "output_details"):
        for cell in (row.get(column) for row in table.rows):
            details = json_or_text(cell) if isinstance(cell, str) else cell
            if isinstance(details, dict) and details.get("ended"):
                return True
    return False


def _take_ending(row: Row) -> str:
    """Remove and return a row's ending: its `ended`, or its last turn, where Calibrate puts it."""
    ending = str(row.pop("ended", "")).strip().lower().replace(" ", "_") or "unknown"
    if ending not in ENDINGS:
        raise InputError(f'{row.where}: "{ending}" is not an ending. {choices(ending, ENDINGS)}')
    turns = row.get("history")
    match json_or_text(turns) if isinstance(turns, str) and "end_reason" in turns else turns:
        case [*said, {"role": "end_reason", "content": str(reason)}]:
            row["history"] = said
            return reason if reason in ENDINGS else ending
    return ending
