"""Gates as JUnit XML for a CI server, and as Markdown for a pull request."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from xml.etree import ElementTree

from workbench.analysis.gates.report import Gate, GateReport
from workbench.tables.writer import replacing
from workbench.text.wording import one_line

LONGEST_MARKDOWN = 60_000
"""GitHub refuses a comment of more than 65,536 characters."""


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
                failure = ElementTree.SubElement(test, "failure", message=gate.found)
                failure.text = "\n".join([gate.found, *gate.cases])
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
            f"| {'✅ Pass' if g.passed else '❌ Fail'} | {_plain(g.title)} | {_plain(g.found)} |"
            for g in report.in_order
        ]
        parts += [
            f"### {'✅' if report.passed else '❌'} {_plain(report.headline)}",
            "\n".join(["| | Gate | Found |", "|---|---|---|", *rows]),
            f"Run `{report.run_id}`" + (f" at commit {report.commit}" if report.commit else ""),
        ]
        for cases in (_cases(gate) for gate in report.gates if gate.examples):
            if sum(map(len, parts)) + len(cases) < LONGEST_MARKDOWN:
                parts.append(cases)
    return "\n\n".join(parts or ["No gate was checked."]) + "\n"


def _cases(gate: Gate) -> str:
    return f"**{_plain(gate.title)}**\n\n{_fenced(gate.cases)}"


def _plain(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|~&$#!@]|:(?=\S)|(?<=www)\.", r"\\\g<0>", text)


def _fenced(lines: list[str]) -> str:
    """A model's words go here: outside code, GitHub acts on links and @names even if escaped."""
    text = "\n".join(lines)
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"


def write(path: str | os.PathLike[str], text: str) -> Path:
    path = Path(path).expanduser()
    is_stream = path.parent == Path("/dev") or path.is_fifo()  # Added to, and never replaced.
    with (
        nullcontext(path) if is_stream else replacing(path) as draft,
        draft.open("a" if is_stream else "w", encoding="utf-8", errors="backslashreplace") as file,
    ):
        file.write(text)
    return path
