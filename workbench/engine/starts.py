"""Notes which cases an agent has begun, since a process that dies saves no row for them."""

from __future__ import annotations

import os
from collections import Counter
from contextlib import suppress

from workbench.store.runs import StoredRun


class Starts:
    """A log beside the run's lock, kept until the run has nothing left to resume.

    A line is `+row` when a case begins, `!row` if it begins alone, `-row` when it ends, and `.`
    when a process opens the log.
    """

    def __init__(self, run: StoredRun) -> None:
        self._path = run.workspace.folder / "locks" / f"{run.id}.starts"
        self._file: int | None = None
        self.before: Counter[int] = Counter()
        """How often each row was begun by earlier calls of `evaluate`."""
        self.suspects: set[int] = set()
        """The rows that were in flight when a process died."""
        self.culprits: set[int] = set()
        """The suspects that were in flight, alone, when another died."""
        with suppress(FileNotFoundError):
            self._read(self._path.read_text().split())

    def _read(self, lines: list[str]) -> None:
        in_flight: dict[int, str] = {}
        for line in [*lines, "."]:
            if line == ".":
                self.suspects.update(in_flight)
                self.culprits.update(row for row, mark in in_flight.items() if mark == "!")
                in_flight = {}
            elif line[1:].isdecimal() and line[0] == "-":
                in_flight.pop(int(line[1:]), None)
            elif line[1:].isdecimal():
                in_flight[row := int(line[1:])] = line[0]
                self.before[row] += 1

    def begin(self, row: int) -> None:
        self._write(f"{'!' if row in self.suspects else '+'}{row}\n")

    def end(self, row: int) -> None:
        self._write(f"-{row}\n")

    def close(self, keep: bool) -> None:
        if self._file is not None:
            os.close(self._file)
        if not keep:
            self._path.unlink(missing_ok=True)

    def _write(self, line: str) -> None:
        with suppress(OSError):  # Saving the run's results reports a full disk.
            if self._file is None:
                self._file = os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
                line = f"\n.\n{line}"
            os.write(self._file, line.encode())
