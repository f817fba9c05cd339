"""Tells an agent's own failures from an outage, or a wrong setting, that fails every case alike."""

from __future__ import annotations

from dataclasses import dataclass, field

from workbench.errors import RunStopped
from workbench.models.backend import Refused

REFUSALS_BEFORE_STOPPING = 8
FEWEST_REFUSALS = 3


@dataclass
class FirstCalls:
    """Stops a run in which the first several jobs of an agent or evaluator get the same refusal."""

    wanted: int
    started: int = 0
    refused: int = 0
    signature: str | None = None
    is_cleared: bool = False
    rows: list[int] = field(default_factory=list)

    @classmethod
    def of(cls, jobs: int, failed_before: int) -> FirstCalls:
        """A resume looks further, in case the first cases are all too long, say."""
        wanted = min(jobs, failed_before + REFUSALS_BEFORE_STOPPING)
        return cls(wanted, is_cleared=wanted < FEWEST_REFUSALS)

    def start(self) -> bool:
        """Whether this job is one of the first."""
        self.started += 1
        return self.started <= self.wanted

    def end(self, row: int, is_first: bool, failure: Exception | None) -> RunStopped | None:
        if self.is_cleared:
            return None
        if not isinstance(failure, Refused) or self.signature not in (None, failure.signature):
            self.is_cleared, self.rows = True, []
            return None
        self.signature = failure.signature
        self.rows.append(row)
        self.refused += is_first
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

    def excused(self, retried: set[int], cut_short: bool) -> list[int]:
        """The rows to try again when a stopped run is resumed.

        That is once, as a case that brings the agent down must count against it in the end,
        unless the resume met nothing but the same outage.
        """
        return [
            row
            for agent, rows in self._found_down.items()
            for row in rows
            if row not in retried or (cut_short and agent not in self._answered)
        ]
