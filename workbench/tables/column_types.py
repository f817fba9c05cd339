"""How the cells of each of the schema's types are read, and how a field gets its type."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Collection, Iterable
from typing import Any

from workbench.errors import InputError
from workbench.tables import turns
from workbench.tables.cells import as_path, json_or_text, parse_json, sure_json_or_text
from workbench.tables.printed import MAY_START
from workbench.tables.schema import Type
from workbench.text.json_values import as_text
from workbench.text.missing import is_missing

Reader = Callable[[Any], Any]

DETAILS = (
    *("data", "messages", "ended", "latency_s", "finish_reason", "reasoning"),
    *("input_tokens", "output_tokens", "cost", "measures", "steps", "spans"),
)
"""The parts of a recorded output that have no column of their own."""

FORMULA_ERRORS = frozenset(["#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NULL!"])
_NO_NUMBER = {"NaN", "nan", *FORMULA_ERRORS}
_NO_ERROR = {"false", "0", "0.0", "no", "{}", "[]", "ok", "success"}
_TRUTH = {"true": True, "false": False}
# Eight digits or more are likely a phone or an account, and a leading zero marks a code.
_WHOLE = r"0|[1-9][0-9]{0,6}"
_IN_GROUPS = r"[1-9][0-9]{0,2}(?:_[0-9]{3})+|[1-9][0-9]?(?:_[0-9]{2})+_[0-9]{3}"  # Lakhs too.
_EXPONENT = r"[1-9](?:\.[0-9]+)?[eE](?:-[0-9]+|\+0?[0-6])"
_NUMBER = re.compile(rf"-?(?:(?:{_WHOLE}|{_IN_GROUPS})(?:\.[0-9]+)?|{_EXPONENT})")
_MAYBE_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2}\.[0-9]{2}0")
_GROUPED = re.compile(r"[1-9]\d{0,2}([,. ]\d\d\d?)*[,. ]\d{3}")
_MARKS = {"_": "?", "−": "-", "\xa0": "_", "\u202f": "_"}
_POINT = str.maketrans(_MARKS | {",": "_"})
_COMMA = str.maketrans(_MARKS | {",": ".", ".": "_"})
_SURE_LIST = re.compile(r"""\[\s*['"{\[]|\[(?!.*,0)[-\d\s.,]*\]$""")
_ALGEBRA = re.compile(r"\([^'\"]*\)|\{[^'\",]*, [^'\"]*\}")


def field_reader(column: Iterable[str], lists: bool = True) -> Callable[[str], Any]:
    """How to read a field's text: as numbers or booleans only if every cell is one."""
    cells = set(column)
    # "12,305" may be a number or a list, so it stays as it was typed.
    numbers = {} if any("," in cell for cell in cells) else plain_numbers(cells - _NO_NUMBER, False)
    # Numbers must stay as distinct as their spellings, or version 1.10 would join version 1.1.
    if numbers and len(set(map(float, numbers.values()))) == len(numbers):
        return _number_reader(numbers)
    if all(text.lower() in _TRUTH for text in cells):
        return lambda text: _TRUTH[text.lower()]
    return _list_reader(cells) if lists else str


def measure_reader(column: Iterable[str], decimal_comma: bool) -> Callable[[str], Any]:
    """How to read text that must be numbers. A cell that is left as text is checked later."""
    cells = {cell for cell in column if not is_missing(cell)}
    if decimal_comma and (numbers := plain_numbers(cells, True)):
        return _number_reader(numbers)
    marked = plain_numbers({c for c in cells if "," in c or not c.isascii()}, decimal_comma)
    return lambda text: marked.get(text, text)


def _number_reader(numbers: dict[str, str]) -> Callable[[str], float | None]:
    has_whole = any(text.isdigit() for text in numbers)

    def read(text: str) -> float | None:
        if (number := numbers.get(text)) is None:
            return None
        if has_whole and "," not in text and _MAYBE_THOUSANDS.fullmatch(number):
            thousands = number.replace(".", "")
            raise InputError(f"is {text}, which may mean {float(number)} or {thousands}")
        return int(number) if number.lstrip("-").isdigit() else float(number)

    return read


def answer_reader(column: Iterable[str]) -> Callable[[str], Any]:
    """How to read reference answers, among which `(1, 2)` and `{x, y}` are algebra."""
    cells = set(column)
    return sure_json_or_text if any(map(_ALGEBRA.fullmatch, cells)) else _list_reader(cells)


def _list_reader(cells: Collection[str]) -> Callable[[str], Any]:
    """Read `[a, b]` and `{a,b}`, which could be prose, as lists only in a column of lists."""
    has_several = False
    for cell in cells:
        if is_missing(cell) or _SURE_LIST.match(cell):
            continue
        try:
            value = cell[:1] in MAY_START and json_or_text(cell, listed=True)
        except InputError:
            return sure_json_or_text  # It raises again, where the row is known.
        if not isinstance(value, list) and value != {}:
            return sure_json_or_text
        has_several |= len(value) > 1
    return _list if has_several else sure_json_or_text


def _list(text: str) -> Any:
    if is_missing(text):
        return None
    return [] if text == "{}" else json_or_text(text, listed=True)


def plain_numbers(cells: Collection[str], decimal_comma: bool) -> dict[str, str]:
    """Each cell as Python spells its number, or nothing if one of them is no number."""
    commas = any("," in cell for cell in cells)
    for marks in (_COMMA, _POINT) if commas and decimal_comma else (_POINT,):
        if all(_NUMBER.fullmatch(cell.translate(marks)) for cell in cells):
            return {cell: cell.translate(marks).replace("_", "") for cell in cells}
    return {}


def _number(cell: Any) -> float | None:
    if cell is None:
        return None
    try:
        number = float(cell)
    except (ValueError, OverflowError, TypeError):
        if is_missing(cell):
            return None
        if isinstance(cell, str) and cell.count(",") == 1 and not _GROUPED.fullmatch(cell.strip()):
            return _number(cell.replace(",", "."))
        raise InputError(f'is "{cell!s:.40}"') from None
    return number if math.isfinite(number) else None


def _count(cell: Any) -> int | None:
    if isinstance(cell, str) and _GROUPED.fullmatch(cell.strip()):
        cell = re.sub(r"\D", "", cell)
    return None if (number := _number(cell)) is None else int(number)


def _error(cell: Any) -> str | None:
    text = as_text(cell)
    return None if not text or is_missing(text) or text.strip().lower() in _NO_ERROR else text


def _names(value: Any) -> list[str]:
    value = json_or_text(value, listed=True) if isinstance(value, str) else value
    names = re.split(r"[,;\n]", value) if isinstance(value, str) else value
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise InputError(f"is {value!r:.40}")
    return [name.strip() for name in names if name.strip()]


def _details(value: Any) -> dict[str, Any]:
    value = parse_json(value) if isinstance(value, str) else value
    if not isinstance(value, dict) or value.keys() - set(DETAILS):
        raise InputError(f"is {value!r:.40}")
    return value


def _lines(value: Any) -> str:
    return "\n".join(map(as_text, value)) if isinstance(value, list) else as_text(value)


_PLAIN_NUMBER = "a plain number, like 1250 or 1.25"

READERS: dict[Type, tuple[Reader, str]] = {
    "name": (lambda value: as_text(value).strip(), ""),
    "lines": (_lines, ""),
    "path": (as_path, ""),
    "names": (_names, "names, with commas between them"),
    "messages": (turns.read_history, turns.HISTORY_FORM),
    "expected_calls": (turns.read_expected_calls, turns.CALLS_FORM),
    "calls": (turns.read_output_calls, turns.CALLS_FORM),
    "details": (_details, f"an object with any of {', '.join(DETAILS)}"),
    "number": (_number, _PLAIN_NUMBER),
    "count": (_count, _PLAIN_NUMBER),
    "error": (_error, ""),
}
"""How a cell of each type is checked and tidied, and the form to show when that fails.

Times need their whole column, and are read by `times.TimeReader`.
"""
