"""A table with a row for each vendor and clip, as one with a row for each clip."""

from __future__ import annotations

import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from workbench.errors import InputError
from workbench.records import Case
from workbench.tables.grids import split_type
from workbench.tables.grouping import unify_spellings
from workbench.tables.reader import Row, Table
from workbench.text.json_values import as_text

BY_VENDOR = "by_vendor"
"""The field that holds a clip's transcripts, or a text's recordings, by who made each."""
LATENCY = "latency_s"

_VENDOR = re.compile(
    r"((stt|asr|tts)[ _.-]?)?(vendor|provider|model|engine|recogni[sz]er|system)"
    r"([ _.-]?(name|id|version))?|stt|asr|tts",
    re.I,
)
_VOICE = re.compile(r"voice([ _.-]?(name|id))?", re.I)
_CLIP = re.compile(
    r"id|(case|clip|utt|utterance|audio|file|sample|recording)([ _.-]?(id|name))?", re.I
)
_PART = re.compile(r"(start|end)(_time|_s|_ms)?|offset|channel|condition", re.I)
"""Columns that tell apart two rows about one recording."""


def names_vendor(column: str, of_voices: bool = False) -> bool:
    return bool(_VENDOR.fullmatch(column) or (of_voices and _VOICE.fullmatch(column)))


def reported_latency(case: Case, vendor: str) -> float | None:
    """The seconds that the table says a vendor took. Our own time to look a cell up is not that."""
    try:
        return float(case.fields[f"{vendor}_{LATENCY}"])
    except (KeyError, TypeError, ValueError):
        return None


def gather_vendors(table: Table, of_voices: bool = False) -> None:
    """If vendors transcribed the same clips, or spoke the same texts, leave one row for each."""
    ours = {split_type(column)[0]: column for column in table.columns}
    made, text = ("audio", "input") if of_voices else ("output", "expected")
    if made in ours:
        _Gathering(table, ours[made], ours.get(text), of_voices).apply()


class _Gathering:
    """`made` is the column of what each vendor made, and `text` that of the words."""

    def __init__(self, table: Table, made: str, text: str | None, of_voices: bool) -> None:
        self.table, self.made, self.texts = table, made, [text] if text else []
        others = [c for c in table.columns if c not in (made, text)]
        # An id that never repeats is the row's own.
        ids = [c for c in others if _CLIP.fullmatch(c) and self._count([c]) < len(table.rows)]
        self.has_ids = bool(ids)
        self.clip = [*ids] or [c for c in ("audio", text) if c in table.columns and c != made][:1]
        self.clip += filter(_PART.fullmatch, others) if self.clip else ()
        self.others = [c for c in others if c not in self.clip]
        self.varied = [
            c for c in self.others if names_vendor(c, of_voices) and self._count([c]) > 1
        ]

    def apply(self) -> None:
        if not self.varied:
            if (column := next(self._crossing(), None)) is None:
                return
            if not self.has_ids:  # It may as well name speakers who read the same sentences.
                advice = 'If it names the vendor, rename it to "vendor".'
                self._warn(f'Most texts have a row for each "{column}"', advice)
                return
            self.varied = [column]
        # "google" is name enough, unless it has two models.
        enough = ([c] for c in self.varied if self._count([c]) == self._count(self.varied))
        names = self._vendors(next(enough, self.varied))
        clips = self._by_clip(self.clip, names)
        for column in self.texts + self.others if len(clips) > self._count(self.clip) else ():
            # Two clips may both say "yes". A column such as "call_id" then tells them apart.
            if len(finer := self._by_clip([*self.clip, column], names)) == len(clips):
                self.clip, clips = [*self.clip, column], finer
        if 2 * sum(len(rows) > 1 for rows in clips) < len(clips):
            column = self.varied[0]
            advice = f'Read run.summary(by="{column}"), or give their rows the same "id".'
            self._warn(f'The values of "{column}" have few clips in common', advice)
            return
        self.table.rows = [*map(self._as_one, clips)]
        kept = {column: None for row in self.table.rows for column in row}
        self.table.columns = [
            *dict.fromkeys([*(c for c in self.table.columns if c in kept), *kept])
        ]

    def _count(self, columns: Sequence[str]) -> int:
        return len({_cells(row, columns) for row in self.table.rows})

    def _crossing(self) -> Iterator[str]:
        """Yield the columns of names that tell a clip's rows apart, most clips having each name."""
        clip = self.clip + self.texts  # The two speakers of one recording say different things.
        clips, size = self._count(clip), len(self.table.rows)
        for column in self.others if self.clip and 1 < clips <= size / 1.5 else ():
            values = {cell for row in self.table.rows for cell in _cells(row, [column])}
            is_full = 0.8 * clips * len(values) <= size == self._count([*clip, column])
            if is_full and all(any(map(str.isalpha, value)) for value in values):
                yield column

    def _vendors(self, columns: list[str]) -> list[str]:
        names = [" ".join(filter(None, _cells(row, columns))) for row in self.table.rows]
        return unify_spellings(names)

    def _by_clip(self, columns: list[str], vendors: list[str]) -> list[dict[str, Row]]:
        """Each clip's rows by vendor. Clips that nothing tells apart are paired in their order."""
        clips, seen = defaultdict[object, dict[str, Row]](dict), Counter[object]()
        for row, vendor in zip(self.table.rows, vendors, strict=True):
            clip = _cells(row, columns)
            seen[clip, vendor] += 1
            clips[clip, seen[clip, vendor]][vendor] = row
        return [*clips.values()]

    def _as_one(self, rows: dict[str, Row]) -> Row:
        """A cell in which the vendors' rows differ, such as a confidence, is kept for each."""
        if "" in rows:
            raise InputError(f'{rows[""].where} has no "{self.varied[0]}". Say who made it.')
        first = next(iter(rows.values()))
        one = Row({}, first.source, first.number)
        for column in dict.fromkeys(column for row in rows.values() for column in row):
            if column == self.made or column in self.varied:
                continue
            given = {vendor: row for vendor, row in rows.items() if column in row}
            some, *others = given.values()
            other = next((r for r in others if _cells(r, [column]) != _cells(some, [column])), None)
            if other is None and column != LATENCY:
                one[column] = some[column]
            elif other and column in self.texts:
                raise InputError(
                    f"{some.where} and {other.where} are about one clip, but their references "
                    "differ. Give every vendor the same one."
                )
            else:
                one |= {f"{vendor}_{column}": row[column] for vendor, row in given.items()}
        one[BY_VENDOR] = {vendor: row.get(self.made, "") for vendor, row in rows.items()}
        return one

    def _warn(self, why: str, advice: str) -> None:
        warnings.warn(
            f"{why}, and {self.table.name} is scored as one agent. {advice}", stacklevel=2
        )


def _cells(row: Row, columns: Sequence[str]) -> tuple[str, ...]:
    return tuple(as_text(row.get(column)).strip() for column in columns)
