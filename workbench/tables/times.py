"""A column of times, however they are spelt."""

from __future__ import annotations

import re
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from dateutil.parser import parse

EPOCH = datetime(1970, 1, 1)
_LIKELY_SECONDS = 9e8, 7e9  # From 1998, so that 202603171200 is not milliseconds in 1976.
_CLOCK = re.compile(
    r"(?:T|(?<![\d+-]))(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d+)?))?\s*(?:([ap])\.?m\b\.?)?\s*"
    r"(?:(Z|UTC|GMT)?([+-])(\d\d?)(?::?(\d\d))?(?: \([a-z ]+\)| (?-i:[A-Z]{2,3}T)\b)?"
    r"|(?-i:([A-Z]{1,4}))\b)?",
    re.I,
)
_DIGITS_ONLY = re.compile(r"(\d\d?)[-/. ]+(\d\d?)[-/. ]+(\d\d|\d{4})")
_NUMBER = re.compile(r"\d{9,}(\.\d+)?")


class UnclearDay(ValueError):
    """No date in the column shows whether the day or the month comes first."""


class TimeReader:
    """Reads the cells of `column`. One that is not plainly a time is a `ValueError`.

    dateutil gets only the dates, each once: it is slow, and takes GMT+5:30 to lie west of London.
    """

    def __init__(self, column: Iterable[Any], dayfirst: bool | None = None) -> None:
        self._column, self._dayfirst = iter(column), dayfirst
        self._days: dict[str, float] = {}

    def read(self, value: Any) -> tuple[float, str | None]:
        """Return seconds since 1970, and None if they are in UTC.

        For a local time, the second value is the zone's name, such as "IST", or else "".
        """
        text = str(value).strip()
        if text[4:5] != "-" and _NUMBER.fullmatch(text):
            for unit in (1, 1e3, 1e6, 1e9):
                if _LIKELY_SECONDS[0] < (seconds := float(text) / unit) < _LIKELY_SECONDS[1]:
                    return seconds, None
            raise ValueError(text)
        try:
            found = datetime.fromisoformat(text)
        except ValueError:
            return self._spelt_out(text)
        if found.tzinfo:
            return found.timestamp(), None
        return (found - EPOCH).total_seconds(), ""

    def _spelt_out(self, text: str) -> tuple[float, str | None]:
        if not (clock := _CLOCK.search(text)):
            return self._day(text), ""
        hour, minute, second, half, _, sign, hours, minutes, named = clock.groups()
        hour = int(hour)
        if half:
            hour = hour % 12 + (12 if half in "pP" else 0)
        second = float((second or "0").replace(",", "."))
        if hour > 23 or int(minute) > 59 or second > 60:
            raise ValueError(text)
        seconds = self._day(_date_part(text, clock)) + hour * 3600 + int(minute) * 60 + second
        if sign:
            return seconds - int(f"{sign}1") * (int(hours) * 3600 + int(minutes or 0) * 60), None
        return seconds, None if named in ("Z", "UTC", "GMT") else named or ""

    def _day(self, text: str) -> float:
        if text not in self._days:
            if digits := _DIGITS_ONLY.fullmatch(text):
                first, second, year = map(int, digits.groups())
                if first != second and self._dayfirst is None:
                    self._dayfirst = self._day_comes_first()
                day, month = (first, second) if self._dayfirst else (second, first)
                found = datetime(year + 2000 if year < 100 else year, month, day)
            else:
                try:  # The readings differ if a part is missing.
                    (found,) = {parse(text, default=datetime(n, n, n)) for n in (1, 2)}
                except OverflowError:
                    raise ValueError(text) from None
                if found.tzinfo or found.hour or found.minute:
                    raise ValueError(text)
            self._days[text] = (found - EPOCH).total_seconds()
        return self._days[text]

    def _day_comes_first(self) -> bool:
        for text in map(str, self._column):
            if digits := _DIGITS_ONLY.fullmatch(_date_part(text, _CLOCK.search(text))):
                first, second = int(digits[1]), int(digits[2])
                if max(first, second) > 12:
                    return first > 12
        raise UnclearDay


def _date_part(text: str, clock: re.Match[str] | None) -> str:
    if clock:
        text = f"{text[: clock.start()]} {text[clock.end() :]}"
    return text.strip(" ,:").removesuffix(" at")
