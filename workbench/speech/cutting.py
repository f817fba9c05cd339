"""The part of a recording that a case means: one channel, or one stretch of time."""

from __future__ import annotations

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache
from math import isfinite, nan
from numbers import Real
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from workbench.errors import InputError
from workbench.media.audio import Sound, is_audio, read_audio
from workbench.records import Case
from workbench.store.files import keep_bytes
from workbench.store.workspace import Workspace
from workbench.tables.cases import Cases
from workbench.text.json_values import as_text
from workbench.text.names import in_any_case

ChannelLike: TypeAlias = int | str | None
"""A number from 0, "left", "right", "each", "mixed", or the column that holds each clip's."""

SIDES = ("left", "right")
CUT_FROM = "source.clip_id"
"""The field that names the recording from which a case was cut. It makes its parts one cluster."""
CHANNEL_HELD = "source.channel"
"""The field that says which of a recording's several channels a copy of it holds, or "mixed"."""
CLIPS_TRIED_FOR_CHANNELS = 3
_STRETCH = ("offset", "duration")
_TIME_COLUMNS = [
    ("offset", "end", 1),
    ("start", "end", 1),
    ("start_time", "end_time", 1),
    ("start_s", "end_s", 1),
    ("start_ms", "end_ms", 0.001),
]
"""The columns for a stretch's start and end, and their unit in seconds."""


def cut(cases: Cases, channel: ChannelLike) -> Cases:
    """Give a WAV file to each case that means part of a file, or one that can't be played."""
    read = lru_cache(2)(lambda path, name, number: read_audio(path, name, None, number))
    sharing = defaultdict(list)
    for case in cases:
        if case.audio and not _is_cut(case):
            sharing[case.audio].append(case)
    timed = {case.id: case for rows in sharing.values() for case in _with_offsets(rows)}
    parts = Cases(p for case in cases for p in _parts(timed.get(case.id, case), channel, read))
    _warn_of_uncut(parts)
    return parts


def _with_offsets(rows: list[Case]) -> Iterator[Case]:
    """Yield one recording's rows with `offset` and `duration` in seconds, if they have times.

    A start counts only if the rows differ in it, since a clip that is already cut may have one.
    """
    for opens, closes, unit in _TIME_COLUMNS[: None if rows[1:] else 1]:
        starts = {as_text(in_any_case(case.fields, opens)) for case in rows}
        if len(starts) == 1 and (opens != "offset" or starts == {""}):
            continue
        for case in rows:
            start, end = _seconds(case, opens, unit), _seconds(case, closes, unit)
            if start is None or (end is not None and end <= start):
                raise InputError(
                    f'"{case.id}" is a part of {Path(str(case.audio)).name}, so it needs its '
                    f'"{opens}", which is before any "{closes}". Write 0 for the beginning.'
                )
            duration = _seconds(case, "duration", 1) if end is None else end - start
            fields = {k: v for k, v in case.fields.items() if k.lower() not in _STRETCH}
            yield replace(case, fields=fields | {"offset": start, "duration": duration or 0})
        return


def _seconds(case: Case, column: str, unit: float) -> float | None:
    """Read 75.5, "75,5" or "01:15.5"."""
    if not (given := as_text(in_any_case(case.fields, column)).strip()):
        return None
    try:
        parts = [*map(float, given.replace(",", ".").removesuffix("s").split(":"))]
    except ValueError:
        parts = [nan]
    if not isfinite(sum(parts)):
        raise InputError(
            f'"{case.id}" has the {column} "{given:.40}". Expected seconds, or a time such as '
            "01:15.5. If the column means something else, rename it."
        )
    return unit * sum(part * 60**place for place, part in enumerate(reversed(parts)))


def _warn_of_uncut(cases: Cases) -> None:
    first: dict[str, Case] = {}
    for case in cases:
        if not case.audio or _is_cut(case):
            continue
        if (other := first.setdefault(case.audio, case)).expected != case.expected:
            warnings.warn(
                f'"{other.id}" and "{case.id}" have different references, but each will get the '
                f'whole of {Path(case.audio).name}. If they are parts of it, give "start" and '
                '"end" in seconds, or channel=.',
                stacklevel=4,
            )
            return


def _parts(case: Case, given: ChannelLike, read: Callable[..., Sound]) -> Iterator[Case]:
    channel = _channel_of(case, given)
    if _is_cut(case) or CHANNEL_HELD in case.fields:
        _refuse_other_channel(case, channel)
        yield case
        return
    offset, duration = (in_any_case(case.fields, name) for name in _STRETCH)
    is_timed = isinstance(offset, Real)
    if not case.audio or (channel is None and not is_timed and is_audio(case.audio)):
        yield case
        return
    name = case.fields.get("clip") or Path(case.audio).name
    try:
        first = read(case.audio, name, None if channel is None else 0)
    except InputError:
        yield case  # It becomes an error row, which names the file.
        return
    for number in range(first.channels) if channel == "each" else [channel]:
        sound, part = read(case.audio, name, number), replace(case, fields={**case.fields})
        if is_timed:
            sound = _stretch(sound, float(offset), duration, f'"{case.id}" in {name}')
        side = "mixed"
        if isinstance(number, int):
            side = SIDES[number] if first.channels == 2 else str(number)
            part.fields.setdefault("channel", side)
            part.expected = _reference(case, number, side)
            if channel == "each":
                part.id, part.fields["channel"] = f"{case.id} ({side})", side
        if first.channels > 1:
            part.fields[CHANNEL_HELD] = side
        part.fields[CUT_FROM] = (
            "/".join([*Path(case.audio).parts[-2:-1], name]) if is_timed else case.id
        )
        part.audio = str(keep_bytes(Workspace.find(), sound.wav(), ".wav"))
        yield part


def _refuse_other_channel(case: Case, channel: int | str | None) -> None:
    if channel is None or (held := case.fields.get(CHANNEL_HELD)) is None:
        return
    number = _channel_named(as_text(held))
    if number is None or channel not in ("each", number):
        raise InputError(
            f'"{case.id}" is a copy of its recording with one channel ({held}), so no other can be '
            "chosen. Give channel= where the copy is made: to load_clips, or to degrade."
        )


def _is_cut(case: Case) -> bool:
    """If so, its offset and channel are those of a recording that it no longer points to."""
    return CUT_FROM in case.fields


def _channel_of(case: Case, given: Any) -> int | str | None:
    if given is None:
        given = in_any_case(case.fields, "channel_selector")  # NeMo's name.
    elif isinstance(given, str) and (own := in_any_case(case.fields, given)) is not None:
        given = own
    said = as_text(given).strip().lower()
    if said in ("", "mixed", "average"):
        return None
    if (number := _channel_named(said)) is not None:
        return number
    if said != "each":
        raise InputError(
            f'The channel of "{case.id}" is {given!r}. Expected a number from 0, "left", "right", '
            '"each", "mixed", or the name of a column that holds one of those.'
        )
    return said


def _channel_named(name: str) -> int | None:
    return SIDES.index(name) if name in SIDES else int(name) if name.isdecimal() else None


def _reference(case: Case, number: int, side: str) -> Any:
    """A channel's own reference. The clip's stands in only if no channel has one."""
    own = (in_any_case(case.fields, f"expected_{each}") for each in (side, number))
    others = (in_any_case(case.fields, f"expected_{each}") for each in (*SIDES, 0, 1))
    whole = case.expected if all(each is None for each in others) else None
    return next((as_text(each) for each in own if each is not None), whole)


def _stretch(sound: Sound, offset: float, duration: Any, where: str) -> Sound:
    """As in NeMo, a stretch with no duration, or with 0, runs to the end."""
    if not 0 <= offset < sound.seconds:
        raise InputError(
            f"{where} has the offset {offset:g}, but the recording is {sound.seconds:g} s long. "
            "Expected seconds. If the column means something else, rename it."
        )
    seconds = float(duration) if isinstance(duration, Real) else 0.0
    end = offset + seconds if seconds > 0 else sound.seconds
    return Sound(sound.samples[round(offset * sound.rate) : round(end * sound.rate)], sound.rate)


def warn_of_mixed_channels(cases: Cases) -> None:
    """Warn if the first clips are calls with a speaker on each channel, and none was chosen."""
    for case in [case for case in cases if case.audio][:CLIPS_TRIED_FOR_CHANNELS]:
        try:
            left, right = (read_audio(str(case.audio), "", 8000, n).samples for n in (0, 1))
        except InputError:  # It has one channel, or becomes an error row.
            continue
        if np.dot(left, right) < 0.5 * np.linalg.norm(left) * np.linalg.norm(right):
            warnings.warn(
                f'The channels of "{case.id}" hold different sounds, and will be mixed. If the '
                'reference is one speaker\'s, pass channel="left", "right" or "each". If it is '
                'everyone\'s, pass channel="mixed".',
                stacklevel=3,
            )
            return
