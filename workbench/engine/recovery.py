"""Tells a case's own failure from one that it only shared: a wrong setting, an outage or a crash.

A case's own failure counts against the agent. The others are tried again on a resume.
"""

from __future__ import annotations

import os
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field

from workbench.errors import RunStopped
from workbench.models.backend import Refused
from workbench.store.runs import StoredRun

REFUSALS_BEFORE_STOPPING = 8
MIN_REFUSALS = 3


@dataclass
class FirstCalls:
    """Stops a run in which the first several jobs of an agent or evaluator get the same refusal."""

    wanted: int
    started: int = 0
    refused: int = 0
    signature: str | None = None
    is_cleared: bool = False
    """Set once any job ends otherwise than in the same refusal."""
    rows: list[int] = field(default_factory=list)
    """The rows that were refused."""

    @classmethod
    def of(cls, jobs: int, failed_before: int) -> FirstCalls:
        """Wait for more refusals on a resume, in case the first cases are all too long, say."""
        wanted = min(jobs, failed_before + REFUSALS_BEFORE_STOPPING)
        return cls(wanted, is_cleared=wanted < MIN_REFUSALS)

    def start(self) -> bool:
        """Count a job, and return whether it is one of the first."""
        self.started += 1
        return self.started <= self.wanted

    def end(self, row: int, is_first: bool, failure: Exception | None) -> RunStopped | None:
        """Record how a job ended, and return the error that stops the run, if it should."""
        if self.is_cleared:
            return None
        if not isinstance(failure, Refused) or self.signature not in (None, failure.signature):
            self.is_cleared, self.rows = True, []
            return None
        self.signature = failure.signature
        self.rows.append(row)
        if is_first:
            self.refused += 1
        if self.refused < self.wanted:
            return None
        return RunStopped(
            f"The first {self.wanted} calls were all refused alike, which points to a setting and "
            f"not to the cases. {failure}"
        )


class Outages:
    """The rows that found their agent down since it last answered."""

    def __init__(self) -> None:
        self._found_down: dict[int, list[int]] = {}
        self._answered: set[int] = set()

    def answered(self, agent: int) -> None:
        self._answered.add(agent)
        self._found_down.pop(agent, None)

    def found_down(self, agent: int, row: int) -> None:
        self._found_down.setdefault(agent, []).append(row)

    def rows_to_retry(self, retried: set[int], cut_short: bool) -> list[int]:
        """Return the rows to try again when a stopped run is resumed.

        A row is retried only once, since a case that brings the agent down must count against it in
        the end. The exception is a resume in which the agent never answered at all.
        """
        return [
            row
            for agent, rows in self._found_down.items()
            for row in rows
            if row not in retried or (cut_short and agent not in self._answered)
        ]


class InFlightLog:
    """Logs the cases that an agent has begun, since a process that dies saves no row for them.

    The log lies beside the run's lock, until the run has nothing left to resume. A line is `+row`
    when a case begins, `!row` if it begins alone, `-row` when it ends, and `.` when a process opens
    the log.
    """

    def __init__(self, run: StoredRun) -> None:
        self._path = run.workspace.starts_file(run.id)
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
                row = int(line[1:])
                in_flight[row] = line[0]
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
