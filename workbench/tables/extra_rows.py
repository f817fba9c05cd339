"""Rows that people add around a table, and that are not cases: units, notes, totals, averages."""

from __future__ import annotations

import math
import re
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from workbench.errors import InputError
from workbench.tables.grids import split_type
from workbench.tables.reader import Table
from workbench.text.json_values import as_text
from workbench.text.missing import is_missing

Cells = Mapping[str, Any]

_SUMMARY = re.compile(
    r"((grand|sub|overall)[ -]?)?(totals?|sum|averages?|avg|mean|median|overall|count|std|stdev"
    r"|min(imum)?|max(imum)?|pass rate|accuracy|कुल( योग)?|योग|औसत"
    r"|एकूण|सरासरी|মোট|গড়|કુલ|ਕੁੱਲ|ମୋଟ|மொத்தம்|சராசரி|మొత్తం|సగటు|ಒಟ್ಟು|ಸರಾಸರಿ|ആകെ|ശരാശരി)"
    r"( (scores?|ratings?|rows|cases))?\.?( ?\(.*\))? ?:?",
    re.I,
)
_NOTE = re.compile(
    r"(notes?|n\.?b\.?|sources?|remarks?|legend|todo|total|average|नोट|टिप्पणी|स्रोत) ?[:–-]"
    r"|(\*|†|# |// ) ?\w"
    r"|(checked|prepared|reviewed|compiled|generated|exported|(last )?updated) (by|on|at|from)\b",
    re.I,
)
_UNIT = re.compile(
    r"(in )?([mkµ]?g|[mck]?m|m?l|m?s|secs?|seconds|mins?|minutes|h|hrs?|hours|days|weeks|months"
    r"|years|yrs|%|percent|₹|rs\.?|inr|rupees|\$|usd|€|°?c|tokens|mmhg|\w{1,4}/\w{1,3}|\d+ ?- ?\d+"
    r"|units?|number|numeric|int(eger)?|float)",
    re.I,
)
_HINT = re.compile(r"\(.*\)|<.*>|e\.g\..*|text|str(ing)?|required|optional", re.I | re.S)
_FIGURE = re.compile(r"[₹$€]? ?(-?\d[\d,]*(?:\.\d+)?) ?%?")
_TALLY = re.compile(r"\d[\d,]* (clips|cases|rows|files|calls|questions|replies)", re.I)
_NEAR_END = 5


def refuse_extra_rows(table: Table) -> None:
    """Refuse a table with a row that is clearly no case, and warn of one that may be a note."""
    rows = table.rows
    if found := first_extra_row(rows, [row.number for row in rows]):
        position, what = found
        column = next(iter(rows[position]))
        if split_type(column)[1]:  # A declared type says that every row is a case.
            return
        raise InputError(
            f"{rows[position].where} is {what}, not a case. Remove it. If it is a case, name "
            f'the column "{column}:text".'
        )
    # The last row has one cell, and the others are too full for its blanks to be chance.
    if len(rows) > 2 and len(rows[-1]) == 1 and (min(map(len, rows[:-1])) - 1) * len(rows) > 5:
        warnings.warn(
            f"{rows[-1].where} fills one cell, unlike every other row. It is read as a case, so "
            "remove it if it is a note.",
            stacklevel=2,
        )


def first_extra_row(rows: Sequence[Cells], numbers: Sequence[int]) -> tuple[int, str] | None:
    """The position of the first row that is no case, and what it is."""
    if len(rows) < 2 or max(map(len, rows)) < 2:
        return None
    if _is_units(rows[0], rows[1:200]):
        return 0, "a row of units or hints"
    usual = sorted(map(len, rows))[len(rows) // 2]
    for at, row in enumerate(rows):
        is_near_end = at >= max(len(rows) - _NEAR_END, 2)
        if not row or not (len(row) < usual or is_near_end):
            continue
        first, *others = row.values()
        first = first.strip() if isinstance(first, str) else ""
        if not others and usual > 1:
            follows_a_gap = numbers[at] - numbers[at - 1] > 1 and numbers[1] - numbers[0] == 1
            is_apart = is_near_end and follows_a_gap
            if _NOTE.match(first) or (is_apart and all(len(below) == 1 for below in rows[at:])):
                return at, "a note"
        elif others:
            is_short, is_last = len(row) < usual, at == len(rows) - 1
            is_named = (is_short or is_last) and _SUMMARY.fullmatch(first)
            is_tally = (_is_figure(cell) or _TALLY.fullmatch(as_text(cell)) for cell in others)
            if (is_named and all(is_tally)) or (is_short and is_last and _sums_up(row, rows[:at])):
                return at, "a row of totals or averages"
    return None


def _is_figure(cell: Any) -> bool:
    return bool(_FIGURE.fullmatch(as_text(cell).strip()))


def _is_units(row: Cells, below: Sequence[Cells]) -> bool:
    texts = {column: as_text(cell).strip() for column, cell in row.items()}
    under = {c: [as_text(each[c]).strip() for each in below if c in each] for c in texts}
    hints = [
        c for c in texts if _HINT.fullmatch(texts[c]) and not any(map(_HINT.fullmatch, under[c]))
    ]
    over_figures = [
        text.strip("()[]")
        for column, text in texts.items()
        if under[column]
        and all(map(_FIGURE.fullmatch, under[column]))
        and not (_FIGURE.fullmatch(text) or is_missing(text))
    ]
    return len(hints) > 1 or (len(below) > 1 and any(map(_UNIT.fullmatch, over_figures)))


def _sums_up(row: Cells, above: Sequence[Cells]) -> bool:
    """Whether its figures are their columns' sums or means, whatever it is called."""
    for column in list(row)[1:]:
        found = [
            _FIGURE.fullmatch(as_text(r[column]).strip()) for r in (*above, row) if column in r
        ]
        figures = [float(each[1].replace(",", "")) for each in found if each]
        if len(figures) < len(found) or len(set(figures[:-1])) < 2 or figures[-1] in figures[:-1]:
            return False
        total = math.fsum(figures[:-1])
        if not any(abs(figures[-1] - x) < 0.006 for x in (total, total / len(figures[:-1]))):
            return False
    return True
