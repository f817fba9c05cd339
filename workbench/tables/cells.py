"""One cell of a table, as text and as a value."""

from __future__ import annotations

import datetime as dt
import json
import math
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import PurePath
from typing import Any

from workbench.errors import InputError
from workbench.tables.printed import MAX_DEPTH, MAY_START, TOO_DEEP, printed
from workbench.text.json_values import as_text

decoder = json.JSONDecoder(strict=False, parse_constant=lambda name: None)

_STRAIGHT_QUOTES = str.maketrans("“”‘’", "\"\"''")
_CURLY = re.compile(r"[\[{][\s\[{]*[“”‘’]")
_MEANT_AS_JSON = re.compile(r'\[\s*\{\s*"|\{\s*"')
_BRACKETED_FIGURES = re.compile(r"\(\s*-?\d")
_FORMULA = re.compile(r"'*(?:\s*[=+\-@]|[\t\r])")


def plain(value: Any, depth: int = 0) -> Any:
    """A copy in which NumPy's and pandas' values, dates and paths are JSON values."""
    kind = type(value)
    if kind is str or kind is int or kind is bool or value is None:
        return value
    if depth > MAX_DEPTH:
        raise InputError(TOO_DEEP)
    if kind is dict or isinstance(value, Mapping):
        return {k: v if type(v) is str else plain(v, depth + 1) for k, v in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item, depth + 1) for item in value]
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if (pandas := sys.modules.get("pandas")) and (value is pandas.NA or value is pandas.NaT):
        return None
    if isinstance(value, dt.datetime):
        return value.isoformat(sep=" ").removesuffix(" 00:00:00")
    if isinstance(value, dt.date | dt.time | dt.timedelta | PurePath):
        return str(value)
    return plain(value.tolist(), depth + 1) if hasattr(value, "tolist") else value


def as_path(value: Any) -> str:
    """A path in a cell, which may have been written on Windows."""
    return as_text(value).strip().replace("\\", "/")


def parse_json(text: str) -> Any:
    """Read a cell that must hold JSON, or a list or an object as some program printed it."""
    try:
        return _decoded(text)
    except json.JSONDecodeError as error:
        if (value := _read_printed(text.strip(), doubtful=True, lone=True)) is None:
            raise _not_json(error) from None
        return value


def json_or_text(text: str, *, listed: bool = False, doubtful: bool = True) -> Any:
    """The list or object that a cell spells out, or else its text. A damaged one is refused.

    With `listed`, a list is expected, so `[d1]`, `{d1}` and `(1, 2)` are lists too.
    """
    if text[:1] not in MAY_START and "dtype: " not in text:
        return text
    if text[0] in "[{":
        try:
            return _decoded(text)
        except json.JSONDecodeError as error:
            fault = error
        except ValueError:  # A number with thousands of digits.
            return text
    doubtful &= listed or not _BRACKETED_FIGURES.match(text)
    if (value := _read_printed(text, doubtful=doubtful, lone=listed)) is not None:
        return value
    if _MEANT_AS_JSON.match(text):
        raise _not_json(fault)
    return text


def sure_json_or_text(text: str) -> Any:
    """As `json_or_text`, but what could be prose, such as `[a, b]`, stays text."""
    return json_or_text(text, doubtful=False)


def _decoded(text: str) -> Any:
    try:
        return plain(decoder.decode(text))
    except RecursionError:
        raise InputError(TOO_DEEP) from None


def _read_printed(text: str, *, doubtful: bool, lone: bool) -> Any:
    """Read a printed list or object, which may have a word processor's curly quotes."""
    if _CURLY.match(text):
        text = text.translate(_STRAIGHT_QUOTES)
        with suppress(ValueError):
            return _decoded(text)
    try:
        return plain(printed(text, doubtful=doubtful, lone=lone))
    except InputError:
        with suppress(ValueError):  # Only some of its quotes may be curly.
            return _decoded(text.translate(_STRAIGHT_QUOTES))
        if not _MEANT_AS_JSON.match(text):
            raise
    return None


def _not_json(error: json.JSONDecodeError) -> InputError:
    fault = error.msg.removesuffix(" at").lower()
    return InputError(f"is not JSON ({fault} at character {error.pos + 1})")


def guard_formula(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run."""
    return "'" + text if _FORMULA.match(text) else text


def unguard_formula(text: str) -> str:
    return text[1:] if text[:1] == "'" and _FORMULA.match(text) else text
