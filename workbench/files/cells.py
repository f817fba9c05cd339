"""One cell of a table, as text and as a value."""

from __future__ import annotations

import ast
import datetime as dt
import json
import math
import re
import sys
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

from workbench.errors import InputError
from workbench.records import dump_json

MAX_DEPTH = 100
TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep"

decoder = json.JSONDecoder(strict=False, parse_constant=lambda name: None)

_STRAIGHT_QUOTES = str.maketrans("“”‘’", "\"\"''")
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


def as_text(value: Any) -> str:
    """A JSON value as a cell shows it."""
    if isinstance(value, str):
        return value
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e16:
        return str(int(value))
    if isinstance(value, bool | list | dict):
        return dump_json(value)
    return "" if value is None else str(value)


def as_path(value: Any) -> str:
    """A path in a cell, which may have been written on Windows."""
    return as_text(value).strip().replace("\\", "/")


def parse_json(text: str) -> Any:
    """Read JSON from a cell, also as pandas prints it or with a word processor's quotes."""
    try:
        return plain(decoder.decode(text))
    except RecursionError:
        raise InputError(TOO_DEEP) from None
    except json.JSONDecodeError as error:
        fault = f"{error.msg.removesuffix(' at').lower()} at character {error.pos + 1}"
    straight = text.translate(_STRAIGHT_QUOTES)
    for read, spelling in ((ast.literal_eval, text.strip()), (decoder.decode, straight)):
        try:
            value = read(spelling)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
        if isinstance(value, list | dict):
            return plain(value)
    raise InputError(f"is not JSON ({fault})")


def json_or_text(text: str) -> Any:
    """The list or object that a cell spells out, or else its text."""
    if text[:1] not in ("[", "{"):
        return text
    try:
        return parse_json(text)
    except InputError:
        if re.match(r'\[\s*\{\s*"|\{\s*"', text):  # Plainly meant as JSON.
            raise
        return text


def guard_formula(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run."""
    return "'" + text if _FORMULA.match(text) else text


def unguard_formula(text: str) -> str:
    return text[1:] if text[:1] == "'" and _FORMULA.match(text) else text
