"""A table with a row for each vendor and clip, as one with a row for each clip."""

from __future__ import annotations

import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

from workbench.errors import InputError
from workbench.records import SAMPLE_WEIGHT, Case
from workbench.speech.languages import language_code
from workbench.speech.versions import CLIP, PART, SPEAKER, version_columns
from workbench.tables.cells import as_path, json_or_text
from workbench.tables.grids import column_key, split_type
from workbench.tables.grouping import group_key, unify_spellings
from workbench.tables.reader import Row, Table
from workbench.tables.schema import names_vendor
from workbench.text.json_values import as_text
from workbench.text.missing import MISSING, is_missing
from workbench.text.words import GROUPING, items_in

BY_VENDOR = "by_vendor"
"""The field that holds a clip's transcripts, or a text's recordings, by who made each."""

_TRANSCRIPT = re.compile(
    r"((asr|stt|vendor|model|machine|predicted|recogni[sz]ed|transcribed)_)?"
    r"(transcript(ion)?|text|output|result|response|hyp(othesis)?)"
)
_OF_THE_CLIP = ("language", "terms", "criteria", "key_points", "evaluators", SAMPLE_WEIGHT)
"""Columns that scoring reads, so that no vendor may have its own."""
_SUFFIX = re.compile(r"\.(wav|mp3|flac|ogg|opus|m4a|amr|gsm)$", re.I)
_LATENCY = re.compile(
    r"(?P<vendor>.*?)_?(latency|response_time)_?(in_)?[(\[]?((?P<ms>ms|msecs?|milliseconds)|s|secs?|seconds)[)\]]?"
)
_DURATION = re.compile(
    r"(?P<number>\d{1,3}(,\d{3})?(\.\d+)?|\d*[.,]?\d+(e-?\d+)?) ?(?P<unit>m?s(ec(ond)?s?)?)?", re.I
)


def vendors_of(cases: Iterable[Case]) -> list[str]:
    return [*dict.fromkeys(name for case in cases for name in case.fields.get(BY_VENDOR, ()))]


def transcript_column(columns: Collection[str]) -> str | None:
    """The one column beside the reference whose name says that it holds transcripts."""
    found = [column for column in columns if _TRANSCRIPT.fullmatch(column_key(column))]
    return found[0] if len(found) == 1 else None


def reported_latency(case: Case, vendor: str = "") -> float | None:
    """The seconds that the table says a vendor took. Our own time to look a cell up is not that."""
    for column, cell in case.fields.items():
        found = _LATENCY.fullmatch(column_key(column))
        if not found or found["vendor"] != column_key(vendor) or is_missing(cell) or cell == "-":
            continue
        if not (given := _DURATION.fullmatch(as_text(cell).strip())):
            raise InputError(
                f'"{column}" is "{as_text(cell):.40}" for the clip "{case.id}". Expected a number, '
                "such as 1250 or 1.25, or a blank."
            )
        is_ms = given["unit"][0] in "mM" if given["unit"] else bool(found["ms"])
        number = GROUPING.sub("", given["number"]) if is_ms else given["number"]
        return float(number.replace(",", ".")) / (1000 if is_ms else 1)
    return None


def is_latency(column: str) -> bool:
    """Whether it holds a latency and names the unit, as "latency_s" and "Latency (ms)" do."""
    return bool(_LATENCY.fullmatch(column_key(column)))


def gather_vendors(table: Table, of_voices: bool = False) -> None:
    """If vendors transcribed the same clips, or spoke the same texts, leave one row for each."""
    ours = {split_type(column)[0]: column for column in table.columns}
    made, text = ("audio", "input") if of_voices else ("output", "expected")
    column = ours.get(made)
    if not column and not of_voices:
        column = transcript_column(table.columns) if text in ours else None
        ids = [as_text(row["id"]) for row in table.rows if "id" in row]
        if not column and len({*ids}) < len(ids) and (vendor := [*filter(names_vendor, ours)]):
            raise InputError(
                f'{table.name} has a row for each "{vendor[0]}" and clip, so it needs both the '
                f'reference and the transcript. Call them "expected" and "output". Its columns '
                f"are read as: {', '.join(ours)}."
            )
    if column:
        _Gathering(table, column, ours.get(text), of_voices).apply()


class _Gathering:
    """`made` is the column of what each vendor made, and `text` that of the words."""

    def __init__(self, table: Table, made: str, text: str | None, of_voices: bool) -> None:
        self.table, self.made, self.texts = table, made, [text] if text else []
        self._spellings = cache(lambda c: Counter(as_text(row.get(c)) for row in table.rows))
        others = [c for c in table.columns if c not in (made, text)]
        # An id that never repeats is the row's own, and one that some rows lack can't pair them.
        naming = [c for c in others if CLIP.fullmatch(c) and self._count([c]) < len(table.rows)]
        self.clip = [c for c in naming if all(_cells(row, [c])[0] for row in table.rows)]
        self.has_ids = bool(self.clip)
        # Recordings with different names are different clips, though they say the same.
        is_distinct = "audio" in others and self._names_each_row("audio")
        self.clip = self.clip or (["audio"] if is_distinct else [*self.texts])
        self.clip += filter(PART.fullmatch, others) if self.clip else ()
        self.others = [c for c in others if c not in self.clip]
        self.varied = [
            c for c in self.others if names_vendor(c, of_voices) and self._count([c]) > 1
        ]

    def apply(self) -> None:
        if not self.varied:
            if (column := self._unnamed_vendor()) is None:
                return
            if not self.has_ids:
                raise InputError(
                    f'Most texts in {self.table.name} have a row for each "{column}", and no id '
                    'says whether those rows are one clip. Rename the column to "vendor" to score '
                    'each by itself, to "speaker" if they are different recordings, or to '
                    '"condition" if they are versions of one.'
                )
            self.varied = [column]
        # "google" is name enough, unless two of its models had the same clip.
        rows = self._count(self.clip + self.varied)
        if enough := [c for c in self.varied if self._count([*self.clip, c]) == rows]:
            self.varied = [min(enough, key=lambda column: self._count([column]))]
        names = self._vendors(self.varied)
        clips = self._by_clip(self.clip, names)
        for column in self.texts + self.others if len(clips) > self._count(self.clip) else ():
            # Two clips may both say "yes". A column such as "call_id" then tells them apart.
            if len(finer := self._by_clip([*self.clip, column], names)) == len(clips):
                self.clip, clips = [*self.clip, column], finer
        if 2 * sum(len(rows) > 1 for rows in clips) < len(clips):
            self._refuse_dittos(names)
            column = self.varied[0]
            advice = f'Read run.summary(by="{column}"), or give their rows the same "id".'
            warnings.warn(
                f'The values of "{column}" have few clips in common, and {self.table.name} is '
                f"scored as one agent. {advice}",
                stacklevel=2,
            )
            return
        if self.has_ids:
            self._refuse_repeats(clips)
        self.table.rows = [*map(self._as_one, clips)]
        kept = {column: None for row in self.table.rows for column in row}
        self.table.columns = [
            *dict.fromkeys([*(c for c in self.table.columns if c in kept), *kept])
        ]

    def _count(self, columns: Sequence[str]) -> int:
        return len({self._key(row, columns) for row in self.table.rows})

    def _key(self, row: Row, columns: Sequence[str]) -> tuple[str, ...]:
        """What pairs rows. One vendor's export may say "Yes." or "a.wav" for "yes" or "a"."""
        return tuple(
            _SUFFIX.sub("", cell) if CLIP.fullmatch(column) else group_key(cell)
            for column, cell in zip(columns, _cells(row, columns), strict=True)
        )

    def _names_each_row(self, column: str) -> bool:
        names = {Path(as_path(row.get(column))).name for row in self.table.rows}
        return len(names) == len(self.table.rows)

    def _unnamed_vendor(self) -> str | None:
        """A column that tells a clip's rows apart, and is not known to mean something else."""
        clip = self.clip + self.texts  # The two speakers of one recording say different things.
        if not self.has_ids:
            if any(self._names_each_row(c) for c in self.others if c != "id" and CLIP.fullmatch(c)):
                return None
            clip += [c for c in self.others if SPEAKER.fullmatch(column_key(c))]
        versions = version_columns(self.table.rows, self.others)
        found = (c for each in (clip, clip + versions) for c in self._crossing(each))
        return next((c for c in found if c not in versions and not _is_of_the_clip(c)), None)

    def _crossing(self, clip: list[str]) -> Iterator[str]:
        """Yield the columns of names that tell a clip's rows apart, most clips having each name."""
        clips, size = self._count(clip), len(self.table.rows)
        for column in self.others if self.clip and 1 < clips <= size / 1.5 else ():
            values = {cell for row in self.table.rows for cell in _cells(row, [column])}
            pairs = self._count([*clip, column])  # With no ids, two clips may both say "yes".
            is_full = 0.8 * clips * len(values) <= pairs >= (1 if self.has_ids else 0.8) * size
            if is_full and all(any(map(str.isalpha, value)) for value in values):
                yield column

    def _vendors(self, columns: list[str]) -> list[str]:
        names = [" ".join(filter(None, _cells(row, columns))) for row in self.table.rows]
        return unify_spellings(names)

    def _by_clip(self, columns: list[str], vendors: list[str]) -> list[dict[str, Row]]:
        """Each clip's rows by vendor. Clips that nothing tells apart are paired in their order."""
        clips, seen = defaultdict[object, dict[str, Row]](dict), Counter[object]()
        for row, vendor in zip(self.table.rows, vendors, strict=True):
            clip = self._key(row, columns)
            seen[clip, vendor] += 1
            clips[clip, seen[clip, vendor]][vendor] = row
        return [*clips.values()]

    def _refuse_dittos(self, vendors: list[str]) -> None:
        """Blanks that mean "as above" keep vendors' rows apart, and so would pool their scores."""
        rows = self.table.rows
        naming = [c for c in self.table.columns if c in self.texts or CLIP.fullmatch(c)]
        shares_clips = self._count(self.clip) <= len(rows) / 1.5
        blanks = {
            self.varied[0]: [
                row for row, name in zip(rows, vendors, strict=True) if shares_clips and not name
            ],
            '" or "'.join(naming): [
                row
                for row, (above, name) in zip(rows[1:], pairwise(vendors), strict=True)
                if name != above and not any(_cells(row, naming))
            ],
        }
        for column, blank in blanks.items():
            if column and 3 * len(blank) >= len(rows):
                raise InputError(
                    f'{blank[0].where} has no "{column}", and nor have many others, so the '
                    "vendors' rows can't be paired. Where a blank means the cell above, fill it "
                    "down or merge the cells."
                )

    def _refuse_repeats(self, clips: list[dict[str, Row]]) -> None:
        """A vendor's second try at a clip would be one more clip, which the others lack."""
        firsts: dict[object, dict[str, Row]] = {}
        for rows in clips:
            vendor, row = next(iter(rows.items()))
            first = firsts.setdefault(self._key(row, self.clip), rows)
            if first.keys() != rows.keys():
                raise InputError(
                    f'{first[vendor].where} and {row.where} are both by "{vendor}", for one clip. '
                    "Remove one."
                )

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
            said = {v: row for v, row in given.items() if self._meaning(row, column)} or given
            some, *others = said.values()
            meaning = self._meaning(some, column)
            other = next((row for row in others if self._meaning(row, column) != meaning), None)
            if other is None and not is_latency(column):
                counts = self._spellings(column)
                cells = sorted((row[column] for row in said.values()), key=as_text)
                one[column] = max(cells, key=lambda cell: counts[as_text(cell)])
            elif other and (column in self.texts or _is_of_the_clip(column)):
                what = "references" if column in self.texts else f'cells in "{column}"'
                raise InputError(
                    f"{some.where} and {other.where} are about one clip, but their {what} differ: "
                    f'"{as_text(some[column]):.60}" and "{as_text(other[column]):.60}". Give every '
                    "vendor the same one, or rename a column that holds what each vendor found."
                )
            else:
                one |= {f"{vendor}_{column}": row[column] for vendor, row in given.items()}
        one[BY_VENDOR] = {vendor: row.get(self.made, "") for vendor, row in rows.items()}
        return one

    def _meaning(self, row: Row, column: str) -> Any:
        """What a cell says however it is spelt, which is falsy if it says nothing."""
        cell, name = row[column], split_type(column)[0]
        if column in self.clip or column in self.texts or CLIP.fullmatch(column):
            return self._key(row, [column])[0]
        if (key := group_key(cell)) in MISSING or key == "-":
            return None
        try:
            if name == "language":
                return language_code(as_text(cell))
            listed = json_or_text(as_text(cell).strip(), listed=True)
        except InputError:  # It is refused where it is read.
            return key
        items = listed if isinstance(listed, list) else items_in(as_text(cell))
        return {*map(group_key, items)}


def _is_of_the_clip(column: str) -> bool:
    return split_type(column)[0] in _OF_THE_CLIP


def _cells(row: Row, columns: Sequence[str]) -> tuple[str, ...]:
    return tuple(as_text(row.get(column)).strip() for column in columns)
