"""What a run's gates found: as text, as HTML, as JUnit XML and as Markdown."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from math import isclose
from pathlib import Path
from typing import TYPE_CHECKING
from xml.etree import ElementTree

from workbench import markup
from workbench.tables.writer import replacing
from workbench.text.wording import one_line

if TYPE_CHECKING:
    import pandas as pd

    from workbench._typing import PathLike

EXAMPLES_SHOWN = 10
MAX_MARKDOWN = 60_000
"""GitHub refuses a comment of more than 65,536 characters."""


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
    """What went wrong, in a few words, if it failed."""
    is_change: bool = False
    """Whether that is a change for the worse, with which a report leads."""
    is_settled: bool = False
    """Whether it also holds at the far end of its interval, as a stopped run needs."""

    @property
    def title(self) -> str:
        return one_line(f"{self.agent}: {self.name}" if self.agent else self.name)

    @property
    def badge(self) -> markup.Html:
        said, tone = ("✓ Pass", markup.GOOD) if self.passed else ("✕ Fail", markup.BAD)
        return markup.badge(said, tone)

    @property
    def lead(self) -> str:
        """The words that head it. A failed gate's title would read as if it had been met."""
        if self.passed:
            return self.title
        finding = self.finding or "A gate could not be measured"
        return one_line(f"{self.agent}: {finding}" if self.agent else finding)

    @property
    def detail(self) -> str:
        """The words that follow `lead`."""
        return self.found if self.passed else f"Required: {self.title}. Found: {self.found}"

    @property
    def cases(self) -> list[str]:
        return [*self.examples, f"and {self.more:,} more"] if self.more else [*self.examples]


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
        """The failed ones first, and of those the changes."""
        return sorted(self.gates, key=lambda gate: (gate.passed, not gate.is_change))

    def to_frame(self) -> pd.DataFrame:
        """The gates as a frame.

        Returns:
            One row a gate: `gate passed found`.
        """
        import pandas as pd

        rows = [(gate.title, gate.passed, gate.found) for gate in self.gates]
        return pd.DataFrame(rows, columns=["gate", "passed", "found"])

    def save_junit(self, path: PathLike) -> Path:
        """Write JUnit XML, with one test a gate.

        Args:
            path: The file to write.

        Returns:
            The path that was written.
        """
        return write(path, junit([self]))

    def save_markdown(self, path: PathLike) -> Path:
        """Write a summary for a pull request.

        Args:
            path: The file to write.

        Returns:
            The path that was written.
        """
        return write(path, markdown([self]))

    def __repr__(self) -> str:
        lines = [f"Run {self.headline}."]
        for gate in self.in_order:
            form = "pass  {}: {}" if gate.passed else "FAIL  {}\n      {}"
            lines.append(form.format(gate.lead, gate.detail))
            lines += [f"      - {case}" for case in gate.cases]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        rows = [
            [g.badge, g.lead, markup.tag("br").join([g.detail, *g.cases])] for g in self.in_order
        ]
        return markup.card(self.headline, markup.table(["", "result", "details"], rows), ())

    def _repr_mimebundle_(self, **options: object) -> tuple[dict[str, str], dict[str, bool]]:
        """Marked, so that a report's page, which opens with the gates, need not repeat them."""
        return {"text/html": self._repr_html_()}, {"workbench_gates": True}


class GateFailed(AssertionError):
    """A run did not meet what `check` asked of it. `report` has every gate."""

    report: GateReport

    def _render_traceback_(self) -> list[str]:
        """In a notebook, show the message without our call stack."""
        return [f"\x1b[31mGateFailed\x1b[0m: {self}"]


def too_early(demand: str) -> str:
    """The finding of a gate that a stopped run left open."""
    return f"The run stopped too early to tell whether {re.sub('^The ', 'the ', demand)}"


def junit(reports: Sequence[GateReport], error: str | None = None) -> str:
    """One suite a run, and one test a gate. `error` is why the job could not go on."""
    root = ElementTree.Element("testsuites", name="workbench")
    for report in reports:
        name = one_line(report.run)
        suite = ElementTree.SubElement(root, "testsuite", name=name, id=report.run_id)
        for gate in report.gates:
            test = ElementTree.SubElement(suite, "testcase", classname=name, name=gate.title)
            if gate.passed:
                ElementTree.SubElement(test, "system-out").text = gate.found
            else:
                failure = ElementTree.SubElement(test, "failure", message=gate.lead)
                failure.text = "\n".join([gate.detail, *gate.cases])
    if error:
        suite = ElementTree.SubElement(root, "testsuite", name="workbench")
        test = ElementTree.SubElement(
            suite, "testcase", classname="workbench", name="Ran to the end"
        )
        ElementTree.SubElement(test, "error", message=one_line(error))
    for element in root, *root:
        for count, tag in {"tests": "testcase", "failures": "failure", "errors": "error"}.items():
            element.set(count, str(len(element.findall(f".//{tag}"))))
    ElementTree.indent(root)
    return ElementTree.tostring(root, "utf-8", xml_declaration=True).decode() + "\n"


def markdown(reports: Sequence[GateReport], error: str | None = None) -> str:
    parts = [f"### ⚠️ It could not finish\n\n{_fenced([one_line(error)])}"] if error else []
    for report in reports:
        rows = [
            f"| {'✅ Pass' if g.passed else '❌ Fail'} | {_plain(g.lead)} | {_plain(g.detail)} |"
            for g in report.in_order
        ]
        parts += [
            f"### {'✅' if report.passed else '❌'} {_plain(report.headline)}",
            "\n".join(["| | Result | Details |", "|---|---|---|", *rows]),
            f"Run `{report.run_id}`" + (f" at commit {report.commit}" if report.commit else ""),
        ]
        for cases in (_cases(gate) for gate in report.gates if gate.examples):
            if sum(map(len, parts)) + len(cases) < MAX_MARKDOWN:
                parts.append(cases)
    return "\n\n".join(parts or ["No gate was checked."]) + "\n"


def _cases(gate: Gate) -> str:
    return f"**{_plain(gate.lead)}**\n\n{_fenced(gate.cases)}"


def _plain(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|~&$#!@]|:(?=\S)|(?<=www)\.", r"\\\g<0>", text)


def _fenced(lines: list[str]) -> str:
    """A model's words go here: outside code, GitHub acts on links and @names even if escaped."""
    text = "\n".join(lines)
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"


def write(path: PathLike, text: str) -> Path:
    path = Path(path).expanduser()
    is_stream = path.parent == Path("/dev") or path.is_fifo()  # Added to, and never replaced.
    with (
        nullcontext(path) if is_stream else replacing(path) as draft,
        draft.open("a" if is_stream else "w", encoding="utf-8", errors="backslashreplace") as file,
    ):
        file.write(text)
    return path
