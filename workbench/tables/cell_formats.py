"""A workbook's times, dates, shares and sums as it shows them, for cells that are really text.

Someone who types the transcript "10:30" or "5%" gets a number, and only its format says so.
"""

from __future__ import annotations

import datetime as dt
import re
import zipfile
from collections.abc import Iterator
from decimal import ROUND_HALF_UP, Decimal
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

_BUILT_IN = {
    **{1: "0", 2: "0.00", 3: "#,##0", 4: "#,##0.00"},
    **{9: "0%", 10: "0.00%", 15: "d-mmm-yy", 16: "d-mmm", 17: "mmm-yy", 18: "h:mm AM/PM"},
    **{19: "h:mm:ss AM/PM", 20: "h:mm", 21: "h:mm:ss", 45: "mm:ss", 46: "[h]:mm:ss"},
}
_DATE_PART = re.compile(r"y+|m+|d+", re.I)
_DECORATION = re.compile(
    r'\[\$([^\]-]*)[^\]]*\]|\[[a-z]{3,}\]|\[[<>=]+-?[\d.]+\]|[_*].|["\\@]', re.I
)
_FIGURE = re.compile(r"([^#0?]*)([#0?,]+)(?:\.([#0?]+))?([^#0?]*)")
_LAKHS_CODE = re.compile(",[#0?]{2},")
_IN_THOUSANDS = re.compile(r"(?<=\d)(?=(?:\d{3})+$)")
_IN_LAKHS = re.compile(r"(?<=\d)(?=(?:\d\d)*\d{3}$)")


def number_formats(path: Path, sheet: str) -> dict[tuple[int, int], str]:
    """The format of each of a sheet's numbers that has one, by row and column from 0."""
    if not zipfile.is_zipfile(path):
        return {}
    with zipfile.ZipFile(path) as archive:
        if "xl/styles.xml" not in archive.namelist():
            return {}
        styles = ElementTree.fromstring(archive.read("xl/styles.xml"))
        codes = _BUILT_IN | {
            int(each.get("numFmtId", 0)): each.get("formatCode", "")
            for each in styles.iterfind("{*}numFmts/*")
        }
        by_style = [codes.get(int(x.get("numFmtId", 0))) for x in styles.iterfind("{*}cellXfs/*")]
        return {
            place: code
            for place, cell in _cells(archive, _part_of(archive, sheet))
            if (style := int(cell.get("s", 0))) < len(by_style) and (code := by_style[style])
        }


def error_values(path: Path, sheet: str) -> dict[tuple[int, int], str]:
    """Each cell of a sheet that shows an error, such as #NAME?, by row and column from 0."""
    if not zipfile.is_zipfile(path):
        return {}
    with zipfile.ZipFile(path) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            return {}
        with archive.open(part := _part_of(archive, sheet)) as file:
            if not any(b't="e"' in text for text in iter(partial(file.read, 2**24), b"")):
                return {}
        cells = _cells(archive, part)
        return {at: cell.findtext("{*}v", "") for at, cell in cells if cell.get("t") == "e"}


def _part_of(archive: zipfile.ZipFile, sheet: str) -> str:
    book, links = (
        ElementTree.fromstring(archive.read(f"xl/{part}"))
        for part in ("workbook.xml", "_rels/workbook.xml.rels")
    )
    entry = next(each for each in book.iterfind("{*}sheets/*") if each.get("name") == sheet)
    link = next(value for key, value in entry.items() if key.endswith("}id"))
    target = next(each.get("Target", "") for each in links if each.get("Id") == link)
    return target[1:] if target[:1] == "/" else f"xl/{target}"


def _cells(
    archive: zipfile.ZipFile, part: str
) -> Iterator[tuple[tuple[int, int], ElementTree.Element]]:
    with archive.open(part) as file:
        for _, each in ElementTree.iterparse(file):
            if place := re.fullmatch(r"([A-Z]+)(\d+)", each.get("r", "")):
                yield (int(place[2]) - 1, column_number(place[1].encode()) - 1), each
            if "r" in each.attrib:  # A cell or a row
                each.clear()


def column_number(column: bytes) -> int:
    return sum((letter - 64) * 26**i for i, letter in enumerate(column[::-1]))


def as_shown(value: Any, code: str) -> str | None:
    """A value in its format, or None if that is not known."""
    code = _DECORATION.sub(lambda found: found[1] or "", code.split(";")[0]).strip()
    code = code if code == "General" else code.replace("General", "0.############")
    if isinstance(value, dt.time | dt.timedelta):
        return _time(value, code.lower())
    if isinstance(value, dt.date):
        is_day = not isinstance(value, dt.datetime) or value.time() == dt.time()
        return _DATE_PART.sub(lambda part: _date_part(value, part[0]), code) if is_day else None
    if type(value) not in (int, float) or not (figure := _FIGURE.fullmatch(code)):
        return None
    before, digits, places, after = figure.groups("")
    if "E" in after.upper() or digits.endswith(",") or abs(value) >= 1e15:
        return None
    exact = Decimal(f"{value * 100 if '%' in after else value:.15g}")
    if len(exact.as_tuple().digits) > 12:  # It was worked out. No typed digit is rounded away.
        exact = exact.quantize(Decimal(10) ** -min(len(places), 12), ROUND_HALF_UP)
    whole, _, fraction = f"{exact:f}".partition(".")
    if fraction := fraction.rstrip("0"):
        fraction = fraction.ljust(places.count("0"), "0")
    whole = whole.zfill(digits.count("0"))
    if "," in digits:
        whole = (_IN_LAKHS if _LAKHS_CODE.search(digits) else _IN_THOUSANDS).sub(",", whole)
    return f"{before}{whole}{fraction and '.'}{fraction}{after}"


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
