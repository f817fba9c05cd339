"""What a run's gates found, and the error that a failed one raises."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from html import escape
from math import isclose
from pathlib import Path
from typing import TYPE_CHECKING

from workbench.analysis import markup
from workbench.text.wording import one_line

if TYPE_CHECKING:
    import pandas as pd

EXAMPLES_SHOWN = 10


def share(value: float, limit: float | None = None) -> str:
    """A percentage, with as many decimals as it takes to tell it from the limit, all and none."""
    others = [
        each
        for each in (limit, 0, 1)
        if each is not None and not isclose(each, value, abs_tol=1e-9)
    ]
    places = 1
    while any(round(100 * value, places) == round(100 * each, places) for each in others):
        places += 1
    return f"{round(100 * value, places):.12g}%"


@dataclass
class Gate:
    """One demand on a run: what was asked (`name`), and what was `found`."""

    name: str
    passed: bool
    found: str
    examples: list[str] = field(default_factory=list)
    """The first cases that count against it, each with its reason."""
    more: int = 0
    """How many further cases do."""
    agent: str | None = None
    """Set where the run has several."""
    finding: str | None = None
    """What went wrong, in a few words, to head a page."""

    @property
    def title(self) -> str:
        return one_line(f"{self.agent}: {self.name}" if self.agent else self.name)

    @property
    def cases(self) -> list[str]:
        return self.examples + [f"and {self.more:,} more"] * bool(self.more)


@dataclass(repr=False)
class GateReport:
    """Every gate of one run. It is true if all of them passed."""

    run: str
    run_id: str
    commit: str | None
    gates: list[Gate]

    @property
    def passed(self) -> bool:
        return all(gate.passed for gate in self.gates)

    def __bool__(self) -> bool:
        return self.passed

    @property
    def headline(self) -> str:
        failed, total = sum(not gate.passed for gate in self.gates), len(self.gates)
        verdict = f"failed {failed} of" if failed else "passed all"
        return f'"{one_line(self.run)}" {verdict} {total} gates'

    @property
    def in_order(self) -> list[Gate]:
        """The failed ones first."""
        return sorted(self.gates, key=lambda gate: gate.passed)

    def to_frame(self) -> pd.DataFrame:
        import pandas as pd

        rows = [(gate.title, gate.passed, gate.found) for gate in self.gates]
        return pd.DataFrame(rows, columns=["gate", "passed", "found"])

    def save_junit(self, path: str | os.PathLike[str]) -> Path:
        """Write JUnit XML, with one test a gate."""
        from workbench.analysis.gates.files import junit, write

        return write(path, junit([self]))

    def save_markdown(self, path: str | os.PathLike[str]) -> Path:
        """Write a summary for a pull request."""
        from workbench.analysis.gates.files import markdown, write

        return write(path, markdown([self]))

    def __repr__(self) -> str:
        lines = [f"Run {self.headline}."]
        for gate in self.in_order:
            lines.append(f"{'pass' if gate.passed else 'FAIL'}  {gate.title}: {gate.found}")
            lines += [f"      - {case}" for case in gate.cases]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        marks = {
            True: markup.badge("✓ Pass", markup.GOOD),
            False: markup.badge("✕ Fail", markup.BAD),
        }
        rows = [
            [marks[g.passed], escape(g.title), "<br>".join(map(escape, [g.found, *g.cases]))]
            for g in self.in_order
        ]
        return markup.card(self.headline, markup.table(["", "gate", "found"], rows), ())

    def _repr_mimebundle_(self, **options: object) -> tuple[dict[str, str], dict[str, bool]]:
        """Marked, so that a report's page, which opens with the gates, need not repeat them."""
        return {"text/html": self._repr_html_()}, {"workbench_gates": True}


class GateFailed(AssertionError):
    """A run did not meet what `check` asked of it. `report` has every gate."""

    report: GateReport

    def _render_traceback_(self) -> list[str]:
        """In a notebook, show the message without our call stack."""
        return [f"\x1b[31mGateFailed\x1b[0m: {self}"]
