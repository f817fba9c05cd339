"""The times in a log, however they are spelt, and the windows that users ask for."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd
from dateutil.parser import parse

from workbench.errors import InputError, choices

_EPOCH = datetime(1970, 1, 1)
_CLOCK = re.compile(
    r"(?:T|(?<![\d+-]))(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d+)?))?\s*(?:([ap])\.?m\b\.?)?\s*"
    r"(?:(Z|UTC|GMT)?([+-])(\d\d?)(?::?(\d\d))?|(?-i:([A-Z]{1,4}))\b)?",
    re.I,
)
_DIGITS_ONLY = re.compile(r"(\d\d?)[-/. ]+(\d\d?)[-/. ]+(\d\d|\d{4})")
_NUMBER = re.compile(r"\d{9,}(\.\d+)?")
_AGE = re.compile(r"(\d+(?:\.\d+)?)\s*(h|hours?|d|days?|w|weeks?)", re.I)
_UNITS = {"h": "hours", "d": "days", "w": "weeks"}
_FORM = "Write it as 2027-01-31 14:05:00+05:30."


def zone_named(name: str | None) -> tzinfo:
    try:
        return UTC if name is None else ZoneInfo(name)
    except (KeyError, ValueError, TypeError, OSError):
        hint = choices(str(name), available_timezones() | {"Asia/Kolkata"})
        raise InputError(
            f'timezone is {name!r}. Expected a name like "Asia/Kolkata". '
            + hint * hint.startswith("Did")
        ) from None


def moment(value: Any, name: str, zone: tzinfo) -> pd.Timestamp:
    """A date or time, or an age such as "30 days", which is counted back from now."""
    if isinstance(value, str) and (age := _AGE.fullmatch(value.strip())):
        value = timedelta(**{_UNITS[age[2][0].lower()]: float(age[1])})
    if isinstance(value, timedelta):
        return pd.Timestamp.now(zone) - value
    try:
        found = pd.Timestamp(datetime.fromisoformat(str(value)))
    except ValueError:
        raise InputError(
            f'{name} is {value!r}. Expected a date like "2027-01-31", or an age like "30 days".'
        ) from None
    return found if found.tzinfo else found.tz_localize(zone, True, "shift_forward")


def read_times(
    values: Sequence[Any], where: Callable[[int], str], zone: str | None, dayfirst: bool | None
) -> pd.DatetimeIndex:
    """The times, shown in `zone`. One that has no zone of its own is taken to be in that."""
    reader = _Reader(zone is not None, dayfirst)
    seconds, local = np.empty(len(values)), np.zeros(len(values), bool)
    for place, value in enumerate(values):
        try:
            seconds[place], local[place] = reader.read(value, values)
        except InputError as error:
            raise InputError(f'{where(place)}: the time "{value!s:.60}" {error}') from None
        except (ValueError, OverflowError):
            said = "has no time" if pd.isna(value) else f'has "{value!s:.60}" for its time'
            raise InputError(f"{where(place)} {said}. {_FORM}") from None
    if len(odd := np.flatnonzero((seconds < 1e8) | (seconds > 7e9))):
        raise InputError(f'{where(odd[0])}: "{values[odd[0]]}" is not a likely time. {_FORM}')
    if zone is None and local.any() and not local.all():
        place = int(local.argmax())
        raise InputError(
            f'{where(place)}: the time "{values[place]}" has no zone, and others have. Say which '
            'it is in, as in timezone="Asia/Kolkata".'
        )
    shown, times = zone_named(zone), from_seconds(seconds)
    if zone is not None and local.any():
        clock = times.tz_localize(None)
        there = clock.tz_localize(shown, np.ones(len(clock), bool), "shift_forward")
        times = times.where(~local, there.tz_convert(UTC))
    return times.tz_convert(shown)


def from_seconds(seconds: np.ndarray) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(np.round(seconds * 1e6).astype("datetime64[us]"), tz=UTC)


class _Reader:
    def __init__(self, has_zone: bool, dayfirst: bool | None) -> None:
        self.has_zone, self.dayfirst = has_zone, dayfirst
        self._days: dict[str, float] = {}

    def read(self, value: Any, column: Sequence[Any]) -> tuple[float, bool]:
        """Seconds since 1970, and whether they are by a local clock."""
        text = str(value).strip()
        if text[4:5] != "-" and _NUMBER.fullmatch(text):
            number = float(text)
            return next(
                n for unit in (1, 1e3, 1e6, 1e9, np.inf) if (n := number / unit) < 7e9
            ), False
        try:
            found = datetime.fromisoformat(text)
        except ValueError:
            return self._spelt_out(text, column)
        if found.tzinfo:
            return found.timestamp(), False
        return (found - _EPOCH).total_seconds(), True

    def _spelt_out(self, text: str, column: Sequence[Any]) -> tuple[float, bool]:
        if not (clock := _CLOCK.search(text)):
            return self._day(text, column), True
        hour, minute, second, half, _, sign, hours, minutes, named = clock.groups()
        hour = int(hour) % 12 + 12 * (half in "pP") if half else int(hour)
        second = float((second or "0").replace(",", "."))
        if hour > 23 or int(minute) > 59 or second > 60:
            raise ValueError(text)
        seconds = self._day(_date_part(text, clock), column) + hour * 3600 + int(minute) * 60
        if sign:
            seconds -= int(f"{sign}1") * (int(hours) * 3600 + int(minutes or 0) * 60)
        is_local = not sign and named not in ("Z", "UTC", "GMT")
        if is_local and named and not self.has_zone:  # IST is Indian, Irish and Israeli time.
            raise InputError(f'is in {named}. Name that zone, as in timezone="Asia/Kolkata".')
        return seconds + second, is_local

    def _day(self, text: str, column: Sequence[Any]) -> float:
        """Each date is worked out once, as a general parser is slow."""
        if text not in self._days:
            if digits := _DIGITS_ONLY.fullmatch(text):
                first, second, year = map(int, digits.groups())
                if first != second and self.dayfirst is None:
                    self.dayfirst = _day_comes_first(column)
                day, month = (first, second) if self.dayfirst else (second, first)
                found = datetime(year + 2000 * (year < 100), month, day)
            else:  # The readings differ if a part is missing.
                (found,) = {parse(text, default=datetime(n, n, n)) for n in (1, 2)}
                if found.tzinfo or found.hour or found.minute:
                    raise ValueError(text)
            self._days[text] = (found - _EPOCH).total_seconds()
        return self._days[text]


def _date_part(text: str, clock: re.Match[str] | None) -> str:
    if clock:
        text = f"{text[: clock.start()]} {text[clock.end() :]}"
    return text.strip(" ,:").removesuffix(" at")


def _day_comes_first(column: Sequence[Any]) -> bool:
    for text in map(str, column):
        if digits := _DIGITS_ONLY.fullmatch(_date_part(text, _CLOCK.search(text))):
            first, second = int(digits[1]), int(digits[2])
            if max(first, second) > 12:
                return first > 12
    raise InputError("may have its day or its month first. Pass dayfirst=True or dayfirst=False.")
