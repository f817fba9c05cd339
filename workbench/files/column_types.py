"""Whether a column of text holds numbers, as a spreadsheet shows them, or booleans."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable
from typing import Any

from workbench.errors import InputError
from workbench.files.cells import json_or_text

NO_NUMBER = {"NaN", "nan", "#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NULL!"}
_TRUTH = {"true": True, "false": False}
# Eight digits or more are likely a phone or an account, and a leading zero marks a code.
_WHOLE = r"0|[1-9][0-9]{0,6}"
_IN_GROUPS = r"[1-9][0-9]{0,2}(?:_[0-9]{3})+|[1-9][0-9]?(?:_[0-9]{2})+_[0-9]{3}"  # Lakhs too.
_EXPONENT = r"[1-9](?:\.[0-9]+)?[eE](?:-[0-9]+|\+0?[0-6])"
_NUMBER = re.compile(rf"-?(?:(?:{_WHOLE}|{_IN_GROUPS})(?:\.[0-9]+)?|{_EXPONENT})")
_MAYBE_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2}\.[0-9]{2}0")
_MARKS = {"_": "?", "−": "-", "\xa0": "_", "\u202f": "_"}
_POINT = str.maketrans(_MARKS | {",": "_"})
_COMMA = str.maketrans(_MARKS | {",": ".", ".": "_"})


def reader_for(column: Iterable[str]) -> Callable[[str], Any]:
    """How to read a column of text: as numbers or booleans only if every cell is one."""
    cells = set(column)
    # "12,305" may be a number or a list, so it stays as it was typed.
    spelt = {} if any("," in cell for cell in cells) else plain_numbers(cells - NO_NUMBER, False)
    # Numbers must stay as distinct as their spellings, or version 1.10 would join version 1.1.
    if spelt and len(set(map(float, spelt.values()))) == len(spelt):
        has_whole = any(text.isdigit() for text in spelt)

        def read(text: str) -> float | None:
            if (number := spelt.get(text)) is None:
                return None
            if has_whole and _MAYBE_THOUSANDS.fullmatch(number):
                thousands = number.replace(".", "")
                raise InputError(f"is {text}, which may mean {float(number)} or {thousands}")
            return int(number) if number.lstrip("-").isdigit() else float(number)

        return read
    if all(text.lower() in _TRUTH for text in cells):
        return lambda text: _TRUTH[text.lower()]
    return json_or_text


def plain_numbers(cells: Collection[str], decimal_comma: bool) -> dict[str, str]:
    """Each cell as Python spells its number, or nothing if one of them is no number."""
    commas = any("," in cell for cell in cells)
    for marks in (_COMMA, _POINT) if commas and decimal_comma else (_POINT,):
        if all(_NUMBER.fullmatch(cell.translate(marks)) for cell in cells):
            return {cell: cell.translate(marks).replace("_", "") for cell in cells}
    return {}
