"""A JSON Lines file of cases that a person adds to, one at a time."""

from __future__ import annotations

import os
from pathlib import Path

from workbench.errors import InputError
from workbench.records import Case, dump_json
from workbench.tables.case_rows import row_of
from workbench.tables.cases import load_cases, relative_path
from workbench.tables.cells import plain
from workbench.tables.writer import replacing


class CaseFile:
    """Cases by id. The file is read again if anyone else changes it, and removed when empty."""

    def __init__(self, path: Path) -> None:
        if path.suffix.lower() != ".jsonl":
            raise InputError(
                f"Cases are added to a .jsonl file, and {path.name} is not one. For another "
                "format, call wb.save_cases afterwards."
            )
        self._path = path
        self._cases: dict[str, Case] = {}
        self._lines: dict[str, bytes] = {}
        self._seen: tuple[int, ...] | None = None
        self._is_canonical = True
        """Whether the file is exactly what we would write, so that a rewrite loses nothing."""
        self._is_for_git = False
        """Whether `save_cases(sort=True)` wrote it, so that it is to stay sorted."""

    def read(self) -> dict[str, Case]:
        if (stamp := self._stamp()) != self._seen:
            self._cases = {case.id: case for case in load_cases(self._path)} if stamp else {}
            self._lines = {key: self._line(case) for key, case in self._cases.items()}
            content = self._path.read_bytes() if stamp else b""
            self._is_for_git = content.replace(b"\r", b"").endswith(b"}\n\n")
            lines = content.splitlines() if self._is_for_git else [content]
            ours = self._text(self._lines)
            self._is_canonical = {*lines} == {*(ours.splitlines() if self._is_for_git else [ours])}
            self._seen = stamp
        return self._cases

    def put(self, case: Case) -> None:
        """Append a new case, or replace the one that has its id."""
        is_new, line = case.id not in self.read(), self._line(case)
        if is_new and self._seen and self._is_canonical and not self._is_for_git:
            self._append(line)
        else:
            self._rewrite(self._lines | {case.id: line})
        self._cases[case.id], self._lines[case.id], self._seen = case, line, self._stamp()

    def discard(self, case_id: str) -> None:
        if case_id in self.read():
            self._rewrite({key: line for key, line in self._lines.items() if key != case_id})
            del self._cases[case_id], self._lines[case_id]
            self._seen = self._stamp()

    def _append(self, line: bytes) -> None:
        size = self._path.stat().st_size
        try:
            _write(self._path, "ab", line)
        except OSError as error:
            if self._path.stat().st_size > size:
                os.truncate(self._path, size)  # Half a line would make the rest unreadable.
            raise InputError(f"{self._path} can't be written: {error.strerror}.") from None

    def _rewrite(self, lines: dict[str, bytes]) -> None:
        # A file from elsewhere may hold more than we read, such as another tool's settings.
        copy = self._path.with_stem(f"{self._path.stem}.original")
        if not self._is_canonical and not copy.exists():
            with replacing(copy) as draft:
                _write(draft, "wb", self._path.read_bytes())
        if lines:
            with replacing(self._path) as draft:
                _write(draft, "wb", self._text(lines))
        else:
            self._path.unlink()
        self._is_canonical = True

    def _text(self, lines: dict[str, bytes]) -> bytes:
        if self._is_for_git:
            return b"".join(lines[key] + b"\n" for key in sorted(lines))
        return b"".join(lines.values())

    def _line(self, case: Case) -> bytes:
        audio = (
            {"audio": relative_path(case.audio, self._path.resolve().parent)} if case.audio else {}
        )
        return f"{dump_json(plain(row_of(case)) | audio)}\n".encode(errors="backslashreplace")

    def _stamp(self) -> tuple[int, ...] | None:
        if not self._path.exists() or not (stat := self._path.stat()).st_size:
            return None
        return stat.st_ino, stat.st_mtime_ns, stat.st_size


def _write(path: Path, mode: str, content: bytes) -> None:
    with path.open(mode) as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
