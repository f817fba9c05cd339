"""Several rows of one clip, from repeat runs or conditions, as cases of one cluster."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from workbench.errors import InputError
from workbench.records import Case, digest
from workbench.tables.cases import Cases
from workbench.tables.grids import column_key, split_type
from workbench.tables.grouping import group_key
from workbench.tables.reader import Row, Table
from workbench.text.json_values import as_text
from workbench.text.names import in_any_case

SAME_CLIP = "same.clip_id"
"""The field that a clip's versions share. It makes them one cluster."""
CLIP = re.compile(
    r"id|(case|clip|utt|utterance|audio|file|sample|recording)([ _.-]?(id|name))?", re.I
)
PART = re.compile(r"(start|end)(_time|_s|_ms)?|offset|channel|condition", re.I)
"""Columns that tell apart two rows about one recording."""
SPEAKER = re.compile(
    r"(.*_)?(speaker|spk|talker|reader|narrator|participant|subject|person|caller|user|voice"
    r"|gender|sex|age|accent|dialect)s?(_?(id|name|no|code|group))?|client_id"
)
"""Columns about who spoke. Rows that differ in one are different clips, whatever they say."""
_CONDITION = re.compile(r"((audio|noise|test)_)?condition|noise(_type|_level)?|snr(_db|_\(db\))?")
_REPEAT = r"(run|repeat|repetition|rep|trial|attempt|try|take|iteration)"
_REPEAT_COLUMN = re.compile(rf"{_REPEAT}_?(id|no\.?|num|number|#)?")
_REPEAT_CELL = re.compile(rf"({_REPEAT}|r)?[ _#-]*[\d.]*", re.I)


def version_columns(rows: Sequence[Mapping[str, Any]], columns: Iterable[str]) -> list[str]:
    """Those that hold a condition or number a repeat. A "run" with a name may be a vendor's."""
    return [
        column
        for column in columns
        if _CONDITION.fullmatch(column_key(column))
        or (
            _REPEAT_COLUMN.fullmatch(column_key(column))
            and all(_REPEAT_CELL.fullmatch(_cell(row, column)) for row in rows)
        )
    ]


def name_versions(table: Table) -> None:
    """Give the rows that share an id their own, such as "c1 (noisy)" or "c1 (noisy, Run 2)"."""
    by_id = defaultdict[str, list[Row]](list)
    for row in table.rows:
        by_id[_cell(row, "id")].append(row)
    shared = {id: rows for id, rows in by_id.items() if id and rows[1:]}
    if not shared:
        return
    versions = version_columns(table.rows, table.columns)
    columns = [c for c in table.columns if c in versions or PART.fullmatch(c)]
    for id, rows in shared.items():
        varied = [c for c in columns if len({_cell(row, c) for row in rows}) > 1]
        named: dict[str, Row] = {}
        for row in rows:
            cells = ((c, _cell(row, c)) for c in varied)
            name = ", ".join(x if x[:1].isalpha() else f"{c} {x}".strip() for c, x in cells)
            if (first := named.setdefault(name, row)) is not row:
                raise InputError(
                    f'{row.where}: the id "{id}" is also that of {first.where}. '
                    f"{_advice(first, row)}"
                )
        for name, row in named.items():
            row |= {"id": f"{id} ({name})", SAME_CLIP: id}
    table.columns = [*dict.fromkeys([*table.columns, SAME_CLIP])]


def name_transcripts(table: Table) -> None:
    """Give an id to each row that has none, nor a clip or an input to be known by.

    Any column that is not known to describe the clip may hold what a vendor made of it. It has no
    part in the id, or two vendors' sheets would pair only where they agree.
    """
    rows = [row for row in table.rows if not row.keys() & {"id", "audio", "input", "history"}]
    versions = version_columns(rows, table.columns)
    known = [c for c in table.columns if c in versions or _describes_clip(column_key(c))]
    named = (c for c in known if CLIP.fullmatch(c))
    own = next((c for c in named if len({_cell(row, c) for row in rows} - {""}) == len(rows)), None)
    copies = Counter[str]()
    for row in rows:
        cells = {column_key(column): cell for column in known if (cell := _cell(row, column))}
        copies[id := _cell(row, own) if own else digest([], cells)[:12]] += 1
        row["id"] = id if copies[id] == 1 else f"{id}-{copies[id]}"
    table.columns += ["id"] if rows and "id" not in table.columns else []


def _describes_clip(name: str) -> bool:
    is_ours = name in ("expected", "language", "terms")
    return is_ours or any(each.fullmatch(name) for each in (CLIP, PART, SPEAKER))


def _advice(first: Row, second: Row) -> str:
    differing = [split_type(c)[0] for c in first | second if _cell(first, c) != _cell(second, c)]
    if "expected" in differing:
        return "Give each case its own id, or leave the column out."
    if others := [f'"{column}"' for column in differing if column != "output"]:
        return (
            f"They differ in {', '.join(others[:5])}. Rename the column that tells them apart to "
            '"vendor" or "condition", or number repeats in a column "run".'
        )
    return 'Remove one, or number repeats in a column "run".'


def with_versions_linked(cases: Cases) -> Cases:
    """Link cases that have one reference, and either one recording or a row for each version."""
    columns = [*dict.fromkeys(name for case in cases for name in case.fields)]
    if SAME_CLIP in columns or any(map(_is_degraded, cases)):
        return cases
    # Recordings in different folders may share the file name that "clip" holds.
    rows = [case.fields | ({"clip": case.audio} if case.audio else {}) for case in cases]
    texts = [group_key(case.expected) for case in cases]
    keys: list[list[Hashable]] = [
        [(_cell(row, column) or at, texts[at]) for at, row in enumerate(rows)]
        for column in ["clip", *filter(CLIP.fullmatch, columns)]
    ]
    if versions := version_columns(rows, columns):
        # Two clips may both say "yes", so each version's rows are paired in their order.
        seen, paired = Counter[Hashable](), list[Hashable]()
        speakers = [column for column in columns if SPEAKER.fullmatch(column_key(column))]
        for at, row in enumerate(rows):
            said = texts[at], *(group_key(row.get(column)) for column in speakers)
            version = said, *(group_key(row.get(column)) for column in versions)
            seen[version] += 1
            paired.append((said, seen[version]) if cases[at].expected else at)
        # A few sentences recur under two conditions by chance. Names that repeat are surer.
        if len({*paired}) <= len(cases) / 1.5 < min(len({*each}) for each in keys):
            keys = [paired]
    clips = min(keys, key=lambda each: len({*each}))
    sizes, firsts = Counter(clips), dict[Hashable, str]()
    return Cases(
        replace(case, fields=case.fields | {SAME_CLIP: firsts.setdefault(clip, case.id)})
        if sizes[clip] > 1
        else case
        for case, clip in zip(cases, clips, strict=True)
    )


def degraded_copies(cases: Sequence[Case]) -> list[tuple[Case, Case]]:
    """Each copy that `degrade` made, with its clean clip."""
    clean = {case.id: case for case in cases if case.fields.get("condition") == "clean"}
    named = ((case, case.id.rpartition(" (")[0]) for case in cases if _is_degraded(case))
    return [(copy, clean[id]) for copy, id in named if id in clean]


def _is_degraded(case: Case) -> bool:
    """The ids that `degrade` gives link a clip's versions already."""
    return case.id.endswith(f" ({in_any_case(case.fields, 'condition')})")


def _cell(row: Mapping[str, Any], column: str) -> str:
    return as_text(row.get(column)).strip()
