"""A workbook's times, dates, shares and sums as it shows them, for cells that are really text.

Someone who types the transcript "10:30" or "5%" gets a number, and only its format says so.
"""

from __future__ import annotations

import datetime as dt
import re
import zipfile
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

_BUILT_IN = {
    **{9: "0%", 10: "0.00%", 15: "d-mmm-yy", 16: "d-mmm", 17: "mmm-yy", 18: "h:mm AM/PM"},
    **{19: "h:mm:ss AM/PM", 20: "h:mm", 21: "h:mm:ss", 45: "mm:ss", 46: "[h]:mm:ss"},
}
_DATE_PART = re.compile(r"y+|m+|d+", re.I)
_DECORATION = re.compile(r'\[\$([^\]-]*)[^\]]*\]|\[[a-z]{3,}\]|[_*].|["\\@]', re.I)
_FIGURE = re.compile(r"([^#0?]*)([#0?,]+)(?:\.[#0?]+)?([^#0?]*)")


def number_formats(path: Path, sheet: str) -> dict[tuple[int, int], str]:
    """The format of each of a sheet's numbers that has one, by row and column from 0."""
    if not zipfile.is_zipfile(path):
        return {}
    with zipfile.ZipFile(path) as archive:
        if "xl/styles.xml" not in archive.namelist():
            return {}
        styles, book, links = (
            ElementTree.fromstring(archive.read(f"xl/{part}"))
            for part in ("styles.xml", "workbook.xml", "_rels/workbook.xml.rels")
        )
        codes = _BUILT_IN | {
            int(each.get("numFmtId", 0)): each.get("formatCode", "")
            for each in styles.iterfind("{*}numFmts/*")
        }
        by_style = [codes.get(int(x.get("numFmtId", 0))) for x in styles.iterfind("{*}cellXfs/*")]
        entry = next(each for each in book.iterfind("{*}sheets/*") if each.get("name") == sheet)
        link = next(value for key, value in entry.items() if key.endswith("}id"))
        target = next(each.get("Target", "") for each in links if each.get("Id") == link)
        formats = {}
        with archive.open(target[1:] if target[:1] == "/" else f"xl/{target}") as file:
            for _, cell in ElementTree.iterparse(file):
                place = re.fullmatch(r"([A-Z]+)(\d+)", cell.get("r", ""))
                style = int(cell.get("s", 0)) if place else len(by_style)
                if place and style < len(by_style) and (code := by_style[style]):
                    formats[int(place[2]) - 1, column_number(place[1].encode()) - 1] = code
                cell.clear()
        return formats


def column_number(column: bytes) -> int:
    return sum((letter - 64) * 26**i for i, letter in enumerate(column[::-1]))


def as_shown(value: Any, code: str) -> str | None:
    """A value in its format, or None if that adds nothing. No digit is rounded away."""
    code = _DECORATION.sub(lambda found: found[1] or "", code.split(";")[0]).strip()
    if isinstance(value, dt.time | dt.timedelta):
        return _time(value, code.lower())
    if isinstance(value, dt.date):
        is_day = not isinstance(value, dt.datetime) or value.time() == dt.time()
        return _DATE_PART.sub(lambda part: _date_part(value, part[0]), code) if is_day else None
    if type(value) not in (int, float) or not (figure := _FIGURE.fullmatch(code)):
        return None
    before, digits, after = figure.groups()
    if "E" in after.upper() or not (before or after or digits.startswith("00")):
        return None
    number = f"{value * 100 if '%' in after else value:.15g}"
    return f"{before}{number.zfill(digits.count('0'))}{after}"


def _time(value: dt.time | dt.timedelta, code: str) -> str | None:
    if isinstance(value, dt.timedelta):
        if value.microseconds or value < dt.timedelta():
            return None
        hours, rest = divmod(int(value.total_seconds()), 3600)
        minutes, seconds = divmod(rest, 60)
    elif value.microsecond:
        return None
    else:
        hours, minutes, seconds = value.hour, value.minute, value.second
    if "h" not in code and not hours:
        return f"{minutes}:{seconds:02}"
    half = ""
    if "am/pm" in code:
        hours, half = hours % 12 or 12, " AM" if hours < 12 else " PM"
    return f"{hours}:{minutes:02}{f':{seconds:02}' if seconds or 's' in code else ''}{half}"


def _date_part(day: dt.date, part: str) -> str:
    """A month is named in full, since "21-Mar" is what a spreadsheet makes of "21 March"."""
    kind, width = part[0].lower(), len(part)
    if kind == "y":
        return str(day.year)
    if width > 2:
        return day.strftime("%B" if kind == "m" else "%A")
    return str(day.month if kind == "m" else day.day).zfill(width)
