"""Clips and texts as cases, from a table, a folder or a ZIP file."""

from __future__ import annotations

import os
import warnings
import zipfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, TypeAlias

from workbench.agents.base import AgentFailed
from workbench.errors import InputError
from workbench.media.audio import OTHER_SUFFIXES, is_audio
from workbench.records import Case, Output
from workbench.speech.cutting import SIDES, ChannelLike, cut
from workbench.speech.languages import (
    language_code,
    language_codes,
    language_tag,
    says_mixed,
    written_language,
)
from workbench.speech.replies import transcript_in_cell, without_zero_seconds
from workbench.speech.vendors import BY_VENDOR, gather_vendors, reported_latency
from workbench.speech.versions import name_transcripts, name_versions, with_versions_linked
from workbench.store.files import keep_file
from workbench.store.workspace import Workspace
from workbench.tables.arrow import is_arrow
from workbench.tables.case_rows import cases_from, row_of
from workbench.tables.cases import Cases, load_cases
from workbench.tables.cells import as_path
from workbench.tables.extra_rows import refuse_extra_rows
from workbench.tables.grids import column_key
from workbench.tables.reader import TABLE_SUFFIXES, Row, Table, read_table, read_text
from workbench.tables.schema import Kind, names_vendor
from workbench.text.json_values import as_text
from workbench.text.missing import is_missing
from workbench.text.words import nfc

if TYPE_CHECKING:
    from workbench._typing import CasesLike, PathLike


MAX_ZIP_GB = 20
MAX_ZIP_FILES = 200_000
_TABLE_NAMES = ("stt", "data", "manifest", "metadata", "clips")
_COMMON_VOICE_TABLES = ("test.tsv", "validated.tsv")
_NOT_RECORDINGS = (".txt", ".md", ".ini", ".db")
_HIDDEN = (".", "__MACOSX", "~$")
_TABLE_ENDINGS = (".csv", ".tsv", ".xlsx", ".jsonl", ".parquet")
_OTHER_NAMES = {
    "language": ("language_code", "lang", "lang_code", "locale"),
    "terms": ("key_terms", "keyterms", "keywords"),
}
_CLIP_FOLDERS = ("audios", "clips", "wavs")
"""Where Calibrate, Common Voice and LJ Speech keep the clips that a table names."""

Reader = Callable[[Path | list[Path]], Cases]
"""Makes cases from the path of a table, or from the paths of clips."""
ClipsLike: TypeAlias = "CasesLike | Sequence[PathLike]"
"""A table, a folder, a ZIP file, one clip's path or a list of them."""
TextsLike: TypeAlias = "CasesLike | Iterable[str]"
"""A table, a ZIP file, one text or a list of them."""


def load_clips(
    source: ClipsLike,
    columns: Mapping[str, str] | None = None,
    *,
    language: str | None = None,
    sheet: str | None = None,
    channel: ChannelLike = None,
) -> Cases:
    """Load audio clips and their reference transcripts as cases.

    Args:
        source: A table, a folder, a ZIP file or the paths of clips. A folder holds a table such as
            data.csv, or else clips with a .txt file beside each.
        columns: New names for a table's columns, as in `{"your column": "expected"}`.
        language: That of the clips whose table gives none.
        sheet: The sheet to read from a workbook.
        channel: A number from 0, "left", "right", or the column that holds each clip's. "each"
            gives a case for each channel. By default, and with "mixed", they are mixed.

    Returns:
        Cases with `audio` and `expected`.

    Example:
        >>> rows = [{"expected": "Hello", "output": "Hallo"}]
        >>> wb.speech.load_clips(rows, language="en")[0].fields
        {'language': 'en'}
    """
    cases = with_versions_linked(with_replies_read(_load(source, "clips", columns, sheet)))
    return cut(_in_one_spelling(_with_language(cases, language)), channel)


def _in_one_spelling(cases: Cases) -> Cases:
    """Write "Hindi", "hi" and "hi-IN" as the commonest of them, so that they are one group."""
    counts = Counter(as_text(case.fields.get("language")) for case in cases)
    usual, spellings = dict[Any, str](), {}
    for written, _ in counts.most_common():
        with suppress(InputError):  # It is refused where it is read.
            if (tag := language_tag(written)) and not says_mixed(written):
                spellings[written] = usual.setdefault((tag, *language_codes(written)), written)
    if len(usual) == len(spellings):
        return cases
    return Cases(
        replace(case, fields=case.fields | {"language": spellings[written]})
        if (written := as_text(case.fields.get("language"))) in spellings
        else case
        for case in cases
    )


def with_replies_read(cases: Cases) -> Cases:
    """Leave each case's output as its transcript, where the cell held a vendor's whole reply."""

    def read(case: Case) -> Case:
        if isinstance(case.expected, str):
            case = replace(case, expected=without_zero_seconds(case.expected))
        if not case.output:
            return case
        output = case.output
        try:
            text = transcript_in_cell(output.text, case.expected)
        except AgentFailed as failure:
            return replace(case, output=None, fields=case.fields | {"error": str(failure)})
        except InputError as error:
            raise InputError(
                f'The output of "{case.id}" {error}. Put the transcript alone in the cell.'
            ) from None
        if output.latency_s is None:
            output = replace(output, latency_s=reported_latency(case))
        if text != output.text:
            output = replace(output, text=text, data=None)
        return replace(case, output=output)

    return Cases(map(read, cases))


def with_vendors_gathered(cases: Cases, column: str = "output") -> Cases:
    """One case a clip, if these are one for each vendor and clip, with transcripts in `column`."""
    fields = {name for case in cases for name in case.fields}
    has_transcripts = column in fields or any(case.output for case in cases)
    if BY_VENDOR in fields or not (has_transcripts or any(map(names_vendor, fields))):
        return cases
    table = read_table([*map(row_of, cases)], None, kind="clips")
    table.rename({column: "output"} if "output" not in table.columns else {})
    gather_vendors(table)
    if BY_VENDOR not in table.columns:
        return cases
    _drop_absent_clips(table)
    return Cases(cases_from(table, "clips"))


def load_texts(source: Any, language: str | None, recorded: bool) -> Cases:
    """Load cases whose `input` is to be spoken. If `recorded`, a row's audio is its output."""
    if isinstance(source, str) and not _is_path(source):
        source = [source]
    if (
        isinstance(source, Iterable)
        and not hasattr(source, "columns")
        and not is_arrow(source)
        and not isinstance(source, str | Cases | Mapping)
    ):
        source = [{"input": each} if isinstance(each, str) else each for each in source]
    cases = _load(source, "texts")
    if recorded:
        cases = Cases(
            replace(case, audio=None, output=Output(files=[case.audio])) if case.audio else case
            for case in _with_voices_gathered(cases)
        )
    return _with_language(cases, language)


def _with_voices_gathered(cases: Cases) -> Cases:
    """One case a text, if several voices recorded each. It names their files in the workspace."""
    if not any(names_vendor(name, True) for case in cases for name in case.fields):
        return cases
    table = read_table([*map(row_of, cases)], None, kind="texts")
    for row in table.rows:
        row.pop("clip", None)
    gather_vendors(table, of_voices=True)
    if BY_VENDOR not in table.columns:
        return cases
    workspace = Workspace.find()
    for row in table.rows:
        files = row[BY_VENDOR].items()
        row[BY_VENDOR] = {name: keep_file(workspace, path).name for name, path in files if path}
    return Cases(cases_from(table, "texts"))


def _is_path(text: str) -> bool:
    is_table = text.lower().endswith((*TABLE_SUFFIXES, ".zip"))
    return is_table or os.path.isdir(text)  # noqa: PTH112, as Path.is_dir raises on a long text


def _with_language(cases: Cases, language: str | None) -> Cases:
    if language_code(language) is None and language != "auto":
        return cases

    def own(case: Case) -> str | None:
        if language_code(written := written_language(case)):
            return written
        return (
            language if is_missing(written) or written == language else f"{written} ({language})"
        )  # As "mixed (hi)".

    return Cases(replace(case, fields=case.fields | {"language": own(case)}) for case in cases)


def _load(
    source: Any, kind: Kind, columns: Mapping[str, str] | None = None, sheet: str | None = None
) -> Cases:
    def read(found: Path | list[Path]) -> Cases:
        if not isinstance(found, list):
            return _from_table(found, kind, columns, sheet)
        if columns or sheet is not None:
            raise InputError("columns and sheet are for a table, and these clips have none.")
        return _from_files(found)

    if isinstance(source, Cases) or (
        isinstance(source, list) and any(isinstance(c, Case) for c in source)
    ):
        cases = load_cases(source, columns, sheet=sheet)
        return with_vendors_gathered(cases) if kind == "clips" else cases
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        if path.suffix.lower() == ".zip" and path.is_file():
            return _from_zip(path, read)
        if path.is_dir():
            return _from_folder(path, path.name, read)
        if _is_recording(path):
            source = [path]
    if isinstance(source, list | tuple) and source and isinstance(source[0], str | os.PathLike):
        return read([Path(each).expanduser() for each in source])
    return _from_table(source, kind, columns, sheet)


def _from_zip(path: Path, read: Reader) -> Cases:
    with TemporaryDirectory() as folder:
        try:
            with _open_zip(path) as archive:
                members = archive.infolist()
                if (
                    len(members) > MAX_ZIP_FILES
                    or sum(m.file_size for m in members) > MAX_ZIP_GB * 1e9
                ):
                    raise InputError(
                        f"{path.name} holds over {MAX_ZIP_GB} GB or {MAX_ZIP_FILES:,} files. "
                        "Unpack it, and give the folder."
                    )
                for member in members:  # PowerShell writes backslashes.
                    member.filename = member.filename.replace("\\", "/")
                archive.extractall(folder, members)
        except (zipfile.BadZipFile, RuntimeError, OSError) as error:
            raise InputError(f"{path.name} can't be unpacked: {error}.") from None
        cases = _from_folder(Path(folder), path.name, read)
        for case in cases:
            if case.audio:
                if not Path(case.audio).is_relative_to(Path(folder).resolve()):
                    raise InputError(
                        f'{path.name}: the clip of "{case.id}" is outside the ZIP file.'
                    )
                case.audio = str(keep_file(Workspace.find(), case.audio))
        return cases


def _open_zip(path: Path) -> zipfile.ZipFile:
    """macOS writes names in UTF-8 without saying so."""
    try:
        return zipfile.ZipFile(path, metadata_encoding="utf-8")
    except UnicodeDecodeError:
        return zipfile.ZipFile(path)


def _is_recording(path: Path) -> bool:
    return is_audio(path) or path.suffix.lower() in OTHER_SUFFIXES


def _is_table(path: Path) -> bool:
    """NeMo's manifests are JSON lines, though their names end in .json."""
    is_manifest = path.suffix.lower() == ".json" and "manifest" in path.stem.lower()
    return is_manifest or path.suffix.lower() in _TABLE_ENDINGS


def _from_folder(folder: Path, name: str, read: Reader) -> Cases:
    # A Common Voice download has a table for each split, in a folder for the language.
    for table in _COMMON_VOICE_TABLES:
        found = (each for depth in ("", "*/", "*/*/") for each in folder.glob(depth + table))
        if len(splits := [each for each in found if (each.parent / "clips").is_dir()]) == 1:
            return read(splits[0])
    files = sorted(
        path
        for path in folder.rglob("*")
        if path.is_file()
        and not any(part.startswith(_HIDDEN) for part in path.relative_to(folder).parts)
    )
    tables = [*filter(_is_table, files)]
    others = [f for f in files if f.suffix.lower() not in _NOT_RECORDINGS and not _is_table(f)]
    stems = {(path.parent, path.stem) for path in others if _is_recording(path)}
    # Whatever has a transcript beside it is tried, so that it is scored or its error is shown.
    clips = [
        path
        for path, text in zip(others, _texts_beside(others), strict=True)
        if _is_recording(path) or (text and (path.parent, path.stem) not in stems)
    ]
    named_as_usual = [path for path in tables if path.stem.lower() in _TABLE_NAMES]
    if named_as_usual or any(_texts_beside(clips)):
        tables = named_as_usual
    if len(tables) > 1:
        listed = ", ".join(str(path.relative_to(folder)) for path in tables[:5])
        raise InputError(f"{name} holds several tables ({listed}). Give the path of one.")
    if not tables and not clips:
        raise InputError(f"{name} holds no clips. Expected files such as WAV, FLAC, MP3 or AMR.")
    cases = read(tables[0] if tables else clips)
    used = {Path(case.audio).resolve() for case in cases if case.audio}
    if not tables:
        used |= {text.resolve() for texts in _all_texts_beside(clips) for text in texts.values()}
        others += [path for path in files if path.suffix.lower() == ".txt"]
    if left_out := [str(f.relative_to(folder)) for f in others if f.resolve() not in used]:
        why = f"{tables[0].name} does not name them" if tables else "no clip goes with them"
        warnings.warn(
            f"{len(left_out):,} of the files in {name} are left out, as {why}: "
            f"{', '.join(left_out[:10])}{', …' if left_out[10:] else ''}",
            stacklevel=4,
        )
    return cases


def _from_files(clips: list[Path]) -> Cases:
    rows = [{"audio": str(clip.absolute())} for clip in clips]
    cases = _from_table(rows, "clips")
    for case, texts in zip(cases, _all_texts_beside(clips), strict=True):
        said = {
            side: read_text(text).strip() if text.stat().st_size else ""
            for side, text in texts.items()
        }
        case.expected = said.pop("", None)
        case.fields |= {f"expected_{side}": text for side, text in said.items()}
    return cases


def _all_texts_beside(clips: list[Path]) -> Iterator[dict[str, Path]]:
    """Each clip's transcripts by channel: "" for call.txt, and "left" for call.left.txt."""
    finder = _PathFinder()
    for clip in clips:
        names = {"": f"{clip.stem}.txt"} | {side: f"{clip.stem}.{side}.txt" for side in SIDES}
        yield {
            side: text for side, name in names.items() if (text := finder.find(clip.parent, name))
        }


def _texts_beside(clips: list[Path]) -> Iterator[Path | None]:
    return (next(iter(texts.values()), None) for texts in _all_texts_beside(clips))


def _from_table(
    source: Any, kind: Kind, columns: Mapping[str, str] | None = None, sheet: str | None = None
) -> Cases:
    table = read_table(source, columns, kind=kind, sheet=sheet)
    if not table.rows:
        raise InputError(f"There are no rows in {table.name}.")
    if kind == "clips":
        if table.is_grid:  # Now, while a row has only the cells that were typed.
            refuse_extra_rows(table)
        if table.is_grid and not table.is_exact:
            _drop_blank_references(table)
        if not table.is_text:
            table.rename({"expected": "expected:text"})
    _copy_known_fields(table)
    if kind == "clips":
        gather_vendors(table)
    _find_clips(table, by_id=kind == "clips")
    if kind == "clips":
        _drop_absent_clips(table)
        name_versions(table)
    content = {"clip", "input", "audio", "expected", "expected:text", "output", BY_VENDOR}
    # With no clips, a row whose reference is blank may still hold vendors' transcripts.
    may_lack = kind == "clips" and "audio" not in table.columns
    lacking = (row for row in table.rows if content.isdisjoint(row))
    empty = next((row for row in lacking if not (may_lack and row.keys() - {"id"})), None)
    if empty is not None and not content.isdisjoint(table.columns):
        raise InputError(f"{empty.where} has no clip and no text. Fill it in, or remove the row.")
    if kind == "clips":
        name_transcripts(table)
    return Cases(cases_from(table, kind))


def _drop_blank_references(table: Table) -> None:
    """A blank in a DataFrame is no reference, as in a file."""
    for row in table.rows:
        if not as_text(row.get("expected")).strip():
            row.pop("expected", None)


def _copy_known_fields(table: Table) -> None:
    """Fill `language` and `terms` from their other names, under which they are fields too."""
    present = {column_key(column): column for column in table.columns}
    for ours, others in _OTHER_NAMES.items():
        if ours not in present and (found := [present[x] for x in others if x in present]):
            table.columns.append(ours)
            for row in table.rows:
                if found[0] in row:
                    row[ours] = row[found[0]]


def _find_clips(table: Table, by_id: bool) -> None:
    """Set each row's `audio` to the file that it means. Calibrate may name clips by `id` alone."""
    finder = _PathFinder()
    folders = [table.folder, *filter(None, (finder.find(table.folder, f) for f in _CLIP_FOLDERS))]
    audios = finder.find(table.folder, "audios")
    by_id &= "audio" not in table.columns and bool(
        audios and any(map(_is_recording, audios.glob("*")))
    )
    if by_id:
        table.columns.append("audio")
    for row in table.rows:
        if by_id:
            stem = f"audios/{as_text(row.get('id')).strip()}"
            row["audio"] = stem if finder.find(table.folder, stem) else f"{stem}.wav"
        if name := as_path(row.get("audio")):
            found = next(filter(None, (finder.find(folder, name) for folder in folders)), None)
            if found and not Path(name).is_absolute():
                found = found.relative_to(table.folder)
            row["audio"] = str(found or name)
            row.setdefault("clip", Path(row["audio"]).name)
    _name_after_clips([row for row in table.rows if "audio" in row and "id" not in row])


def _drop_absent_clips(table: Table) -> None:
    """Transcripts need no audio. A recogniser still refuses a case whose clip is only a name."""
    if {*table.columns} <= {"id", "audio", "expected", "expected:text", "language", "terms"}:
        return
    named = [row for row in table.rows if row.get("audio")]
    absent = [row for row in named if not _is_file(table.folder, as_path(row["audio"]))]
    if absent and len(absent) < len(named):
        warnings.warn(
            f"{absent[0].where}: there is no audio file {absent[0]['audio']}. {len(absent):,} of "
            f"the {len(named):,} clips are missing, and can't be played or transcribed.",
            stacklevel=5,
        )
    for row in absent:
        row["clip"] = row.pop("audio")


def _is_file(folder: Path, name: str) -> bool:
    return os.path.isfile(folder / os.path.expanduser(name))  # noqa: PTH111, PTH113, as Path raises


def _name_after_clips(rows: list[Row]) -> None:
    """Set each id to its clip's stem, file name, or folder and name: the first that is unique."""
    for row_id in (lambda p: p.stem, lambda p: p.name, lambda p: "/".join(p.parts[-2:])):
        ids = [row_id(Path(row["audio"])) for row in rows]
        if max(Counter(ids).values(), default=1) == 1:
            for row, name in zip(rows, ids, strict=True):
                row["id"] = name
            return


class _PathFinder:
    """Finds a file as Windows and macOS would, whatever its letter case or Unicode form.

    It lists each folder once, so make a new one for each table.
    """

    def __init__(self) -> None:
        self._listings: dict[Path, dict[str, list[Path]]] = {}

    def find(self, folder: Path, name: str) -> Path | None:
        """Return the one path that `name` can mean, or None. A clip's name may lack its suffix."""
        if (exact := folder / name).is_file():
            return exact
        for part in Path(name).parts:
            found = self._listing(folder).get(_folded(part), [])
            if (folder / part).is_dir():
                found = [folder / part]
            if len(found) != 1:
                return None
            folder = found[0]
        return folder

    def _listing(self, folder: Path) -> dict[str, list[Path]]:
        if folder not in self._listings:
            self._listings[folder] = listing = defaultdict[str, list[Path]](list)
            for path in folder.glob("*"):
                for name in (path.name, path.stem) if _is_recording(path) else (path.name,):
                    listing[_folded(name)].append(path)
        return self._listings[folder]


def _folded(name: str) -> str:
    return nfc(name).casefold()
