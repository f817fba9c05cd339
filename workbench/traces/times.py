"""The times in a log, in their zones, and the windows that users ask for."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd

from workbench.errors import InputError, choices
from workbench.tables.times import TimeReader, UnclearDay

_AGE = re.compile(r"(\d+(?:\.\d+)?)\s*(h|hours?|d|days?|w|weeks?)", re.I)
_UNITS = {"h": "hours", "d": "days", "w": "weeks"}
_FORM = "Write it as 2027-01-31 14:05:00+05:30."


def parse_timezone(name: str | None) -> tzinfo:
    try:
        return UTC if name is None else ZoneInfo(name)
    except (KeyError, ValueError, TypeError, OSError):
        hint = choices(str(name), available_timezones() | {"Asia/Kolkata"})
        hint = hint if hint.startswith("Did you mean") else ""  # There are too many to list.
        raise InputError(
            f'timezone is {name!r}. Expected a name like "Asia/Kolkata". {hint}'
        ) from None


def moment(value: Any, name: str, zone: tzinfo) -> pd.Timestamp:
    """Read the argument `name`: a date, a time, or an age such as "30 days" before now."""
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
    """Return the times in `zone`. One that has no zone of its own is taken to be in it."""
    times, clocks = times_as_written(values, where, dayfirst)
    shown, local = parse_timezone(zone), pd.notna(clocks)
    for name in filter(None, pd.unique(clocks)):
        if not _may_be_called(shown, name):  # IST is Indian, Irish and Israeli time.
            place = int((clocks == name).argmax())
            raise InputError(
                f'{where(place)}: the time "{values[place]}" is in {name}, and not in {shown}. '
                'Name that zone, as in timezone="Asia/Kolkata".'
            )
    if zone is None and local.any() and not local.all():
        place = int(local.argmax())
        raise InputError(
            f'{where(place)}: the time "{values[place]}" has no zone, and others have. Say which '
            'it is in, as in timezone="Asia/Kolkata".'
        )
    if zone is not None and local.any():
        clock = times.tz_localize(None)
        there = clock.tz_localize(shown, np.ones(len(clock), bool), "shift_forward")
        times = times.where(~local, there.tz_convert(UTC))
    return times.tz_convert(shown)


def times_as_written(
    values: Sequence[Any], where: Callable[[int], str], dayfirst: bool | None
) -> tuple[pd.DatetimeIndex, np.ndarray]:
    """Return the times, with each local one read as if it were UTC, and an array that marks those.

    The array holds None for an absolute time, and otherwise the zone's abbreviation or "".
    """
    if {*map(type, values)} == {float} and all(1e9 < value < 7e9 for value in values):
        return from_seconds(np.array(values)), np.full(len(values), None)
    reader = TimeReader(values, dayfirst)
    seconds, clocks = np.empty(len(values)), np.empty(len(values), object)
    for place, value in enumerate(values):
        try:
            seconds[place], clocks[place] = reader.read(value)
        except UnclearDay:
            raise InputError(
                f'{where(place)}: the time "{value!s:.60}" may have its day or its month first. '
                "Pass dayfirst=True or dayfirst=False."
            ) from None
        except ValueError:
            said = "has no time" if pd.isna(value) else f'has "{value!s:.60}" for its time'
            raise InputError(f"{where(place)} {said}. {_FORM}") from None
    odd = np.flatnonzero((seconds < 1e8) | (seconds > 7e9))  # Before 1973, or after 2191.
    if len(odd):
        raise InputError(f'{where(odd[0])}: "{values[odd[0]]}" is not a likely time. {_FORM}')
    return from_seconds(seconds), clocks


def _may_be_called(zone: tzinfo, name: str) -> bool:
    """Whether an abbreviation may mean this zone. Some, as Nepal's, are known only by offset."""
    names = {zone.tzname(datetime(datetime.now().year, month, 1)) or "" for month in (1, 7)}
    short = {each[:1] + each[-1:] for each in names}  # ET stands for EST and EDT.
    return name in names | short or not "".join(names).isalpha()


def from_seconds(seconds: np.ndarray) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(np.round(seconds * 1e6).astype("datetime64[us]"), tz=UTC)
