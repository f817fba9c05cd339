"""What `wb.audit` found."""

from __future__ import annotations

from html import escape

import numpy as np
import pandas as pd

from workbench.alignment.audit.probes import PROBES, Finding
from workbench.alignment.lab.steps import in_words
from workbench.analysis import markup
from workbench.stats.multiple import LEVEL, holm
from workbench.text.wording import counted, percent_range

EXAMPLES_SHOWN = 3
LARGE_FAULT = 0.5
"""A probe that can't rule out a fault on half of the replies has cleared the judge of nothing."""
_EXAMPLE_COLUMNS = [
    *("probe", "item", "case_id", "input", "output", "before", "people", "verdict", "reason"),
]


class Audit:
    """`table` has one row a probe. `examples` has the replies behind each, but no sealed one."""

    def __init__(
        self, title: str, findings: list[Finding], sealed: set[str], notes: list[str]
    ) -> None:
        self.title, self.notes = title, notes
        table = pd.DataFrame(
            [(each.probe, *each.tested) for each in findings],
            columns=["probe", "n", "value", "low", "high", "p"],
        )
        could_be_large = table[["low", "high"]].abs().max(axis=1) > LARGE_FAULT
        suspect = could_be_large | (table["p"] < LEVEL)  # Alone, it would have counted.
        table["p"] = holm(table["p"])
        table["finding"] = np.select(
            [table["n"] == 0, table["p"] < LEVEL, suspect],
            ["not tested", "found", "unclear"],
            "not found",
        )
        table["sentence"] = [_sentence(each) for each in findings]
        self.table = table
        examples = [
            {"probe": each.probe, **dict.fromkeys(_EXAMPLE_COLUMNS[1:]), **example}
            for each in findings
            for example in each.examples
            if example["item"] not in sealed
        ]
        self.examples = pd.DataFrame(examples, columns=_EXAMPLE_COLUMNS, dtype=object)

    @property
    def found(self) -> list[str]:
        """The probes that found a fault, by more than chance explains among so many."""
        return self.table["probe"][self.table["finding"] == "found"].tolist()

    @property
    def sentence(self) -> str:
        tested = counted((self.table["n"] > 0).sum(), "probe")
        if not self.found:
            unclear = ", ".join(self.table["probe"][self.table["finding"] == "unclear"])
            rest = f"Raise n to settle: {unclear}." if unclear else "Read the intervals too."
            return f"No fault was found by {tested}. {rest}"
        return (
            f"Faults found by {len(self.found)} of {tested}: {', '.join(self.found)}. Read the "
            "examples, as your criterion may rightly care about what a probe alters."
        )

    def __repr__(self) -> str:
        lines = [f"{r.probe}, {r.finding}: {r.sentence}" for r in self.table.itertuples()]
        return "\n".join([self.title, *lines, self.sentence, *self.notes])

    def _repr_html_(self) -> str:
        tones = {"found": markup.BAD, "not found": markup.GOOD}
        rows = [
            [
                escape(row.probe),
                markup.badge(row.finding, tones.get(row.finding, markup.NEUTRAL)),
                f"{row.n:,}" if row.n else "",
                escape(row.sentence)
                + _examples_html(self.examples[self.examples["probe"] == row.probe]),
            ]
            for row in self.table.itertuples()
        ]
        table = markup.table(["probe", "fault", "replies", "result"], rows)
        return markup.card(self.title, table, [self.sentence], self.notes)


def _sentence(finding: Finding) -> str:
    n, value, low, high, _ = finding.tested
    if not n:
        return f"{'It gave no verdict' if '{}' in finding.claim else finding.claim}."
    figure = percent_range(value, low, high)
    if finding.probe not in PROBES:
        low, high = (-high, -low) if value < 0 else (low, high)
        figure = f"{100 * abs(value):.0f} points (likely {100 * low:.0f} to {100 * high:.0f})"
    return finding.claim.replace("{}", figure) + "."


def _examples_html(examples: pd.DataFrame) -> str:
    shown = ""
    for row in examples.head(EXAMPLES_SHOWN).itertuples():
        other = (
            f"was {in_words(row.before)}"
            if row.people is None
            else f"people: {in_words(row.people)}"
        )
        output = (
            row.output if len(row.output) <= 500 else f"{row.output[:250]} … {row.output[-250:]}"
        )
        shown += (
            f'<div style="margin:6px 0;padding-left:8px;border-left:2px solid #8886">'
            f'<div dir="auto" style="opacity:.65">{escape((row.input or row.case_id)[:200])}</div>'
            f'<div dir="auto" style="white-space:pre-wrap">{escape(output) or "(empty)"}</div>'
            f"<b>{in_words(row.verdict)}</b> ({other}) <i>{escape(row.reason[:300])}</i></div>"
        )
    title = (
        f'<summary style="cursor:pointer;opacity:.75">{counted(len(examples), "example")}</summary>'
    )
    return shown and f"<details>{title}{shown}</details>"
