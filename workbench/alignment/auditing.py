"""`wb.audit`: look for the faults that judges are known to have."""

from __future__ import annotations

import random
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Unpack

import numpy as np
import pandas as pd

from workbench import markup
from workbench.alignment.judge_lab import LabelledItem, labelled_halves
from workbench.alignment.judge_runs import RunSeries, replies_of, verdict_of
from workbench.alignment.probes import PROBES, Finding, JudgedItem, Leniency, Prober, same_family
from workbench.analysis.items import Item, items_at
from workbench.analysis.labels import edited_versions
from workbench.engine import StepOptions
from workbench.errors import InputError, WorkbenchError, check_count, choices, one_or_more
from workbench.evaluators.judge import Judge
from workbench.evaluators.judges.built_in import ContextJudge
from workbench.markup import Html, tag
from workbench.run import Run, checked_run
from workbench.stats.significance import LEVEL, holm
from workbench.text.verdicts import written_label
from workbench.text.wording import counted, dollars, percent_range, shortened

if TYPE_CHECKING:
    from workbench._typing import RunLike

CALLS_PER_ITEM = 7
EXAMPLES_SHOWN = 3
LARGE_FAULT = 0.5
"""A probe that can't rule out a fault on half of the replies has cleared the judge of nothing."""
_EXAMPLE_COLUMNS = [
    *("probe", "item", "case_id", "input", "output", "before", "people", "verdict", "reason"),
]


def audit(
    judge: Judge,
    run: RunLike,
    *,
    n: int = 50,
    skip: str | Sequence[str] = (),
    by: str | Sequence[str] | None = None,
    own_family: str | Sequence[str] | None = None,
    tolerance: float = 0.1,
    max_calls: int = 1000,
    **options: Unpack[StepOptions],
) -> Audit:
    """Test a judge on altered copies of a run's outputs, and against people's labels on them.

    Args:
        judge: The judge. It need not have scored the run.
        run: Where the outputs and labels come from.
        n: How many outputs to alter. Each takes up to seven calls.
        skip: Probes that don't suit the criterion, as "padding" for a judge of brevity.
        by: The fields to test for leniency; otherwise, all that have a few values.
        own_family: The agents that run on the judge's model family; otherwise, their names tell.
        tolerance: How often it may waver, or accept an empty or unrelated reply, with no finding.
        max_calls: The most calls in all. What the probes leave goes to unjudged, labelled items.
        **options: Those of `evaluate`, such as `max_cost` and `concurrency`.

    Returns:
        A `.table` of one row a probe, the faults `.found`, and `.examples` of each.
    """
    check_count("n", n, 100_000)
    check_count("max_calls", max_calls, 10**9)
    if not (isinstance(tolerance, int | float) and 0 < tolerance < 1):
        raise InputError(f"tolerance is {tolerance!r}. Expected a share between 0 and 1, like 0.1.")
    run = checked_run(run)
    tune, sealed = labelled_halves(judge, run)
    if judge.choices and not judge.passing:
        raise InputError(
            f'An audit asks what sways a judge towards a pass, and no choice of "{judge.name}" is '
            "one. Give it passing=[...]."
        )
    skipped = _names(skip, "probe", [*PROBES, "leniency"])
    if isinstance(judge, ContextJudge):  # It is shown no reply.
        skipped += ["empty", "unrelated"]
    fields = None if by is None else _names(by, "field", _field_names(run))
    if own_family is None:
        own = same_family(judge.backend.name, run.agents)
    else:
        own = _names(own_family, "agent", run.agents)
    items = _sample(judge, run, n)
    if (spare := max_calls - CALLS_PER_ITEM * len(items)) < 0:
        raise InputError(
            f"Auditing {len(items)} outputs takes up to {CALLS_PER_ITEM * len(items):,} calls, and "
            f"max_calls is {max_calls:,}. Raise that, or lower n."
        )

    runs = RunSeries("audit", run.stored.workspace, {**options, "max_calls": max_calls})
    prober = Prober(judge, items, runs)
    if all(score.status == "error" for score in prober.first):
        raise WorkbenchError(f"The judge gave no verdict. First: {prober.first[0].reason}")
    findings = list(prober.findings({*PROBES} - {*skipped}, tolerance))
    if "leniency" not in skipped:
        known = _judged(judge, [*tune, *sealed], runs, int(0.9 * spare))
        readable = [known[row.item.id] for row in tune if row.item.id in known]
        hidden = [known[row.item.id] for row in sealed if row.item.id in known]
        # A judge that was edited against the tuning half is measured on the sealed half alone.
        edited = (judge.name, judge.version) in edited_versions(run.stored.workspace)
        leniency = Leniency(judge, hidden if edited else readable + hidden, readable)
        findings += leniency.findings(fields, own if len(own) < len(run.agents) else [])

    notes = []
    if errors := [score for score in prober.scores if score.status == "error"]:
        notes.append(
            f"Left out, for an error: {counted(len(errors), 'verdict')}. {errors[0].reason:.200}"
        )
    title = f'Audit of "{judge.name}": {counted(len(items), "output")} altered'
    title += f" · {counted(runs.budget.calls.made, 'call')}"
    if runs.budget.cost:
        title += f" · {dollars(runs.budget.cost)} spent"
    return Audit(title, findings, {row.item.hash for row in sealed}, notes)


def _names(given: str | Sequence[str], kind: str, known: Iterable[str]) -> list[str]:
    names, known = one_or_more(given), list(known)
    for name in names:
        if name not in known:
            raise InputError(f'There is no {kind} "{name}". {choices(str(name), known)}')
    return names


def _field_names(run: Run) -> set[str]:
    return {form for name in run.reader.fields for form in (name, name.removeprefix("case_"))}


def _sample(judge: Judge, run: Run, n: int) -> list[Item]:
    """Outputs at random, each from another cluster of cases, so that they are independent."""
    rows = [output.row for output in run.stored.output_rows(agents=run.agents, status="ok")]
    random.Random(0).shuffle(rows)
    clusters = run.reader.clusters
    waiting = iter({clusters[run.stored.plan.place(row)[1]]: row for row in rows}.values())
    items: dict[str, Item] = {}
    while len(items) < n and (batch := items_at(run.stored, islice(waiting, max(n, 500)))):
        items |= {item.id: item for item in batch if not judge.not_applicable(item.case)}
    if not items:
        raise InputError(f'The run has no output to which "{judge.name}" applies.')
    return list(items.values())[:n]


def _judged(
    judge: Judge, rows: list[LabelledItem], runs: RunSeries, calls: int
) -> dict[str, JudgedItem]:
    """The labelled rows with this version's verdicts: those it has, and `calls` new ones."""
    rows = [r for r in rows if r.human is not None and not judge.not_applicable(r.item.case)]
    said = {
        row.item.id: (verdict, row.verdicts[judge.version]["reason"])
        for row in rows
        if (verdict := row.verdict(judge.version)) is not None
    }
    new = sorted((r.item for r in rows if r.item.id not in said), key=lambda item: item.id)[:calls]
    for item, score in zip(new, runs.score(judge, replies_of(new)), strict=True):
        if (verdict := verdict_of(score)) is not None:
            said[item.id] = verdict, score.reason
    return {row.item.id: JudgedItem(row, *said[row.item.id]) for row in rows if row.item.id in said}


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
        suspect = could_be_large | (table["p"] < LEVEL)  # Significant before correction.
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
                row.probe,
                markup.badge(row.finding, tones.get(row.finding, markup.NEUTRAL)),
                f"{row.n:,}" if row.n else "",
                markup.join(row.sentence, self._examples_html(row.probe)),
            ]
            for row in self.table.itertuples()
        ]
        table = markup.table(["probe", "fault", "replies", "result"], rows)
        return markup.card(self.title, table, [self.sentence], self.notes)

    def _examples_html(self, probe: str) -> Html:
        examples, shown = self.examples[self.examples["probe"] == probe], []
        if examples.empty:
            return Html()
        for row in examples.head(EXAMPLES_SHOWN).itertuples():
            if row.people is None:
                other = f"was {written_label(row.before)}"
            else:
                other = f"people: {written_label(row.people)}"
            output = shortened(row.output, 500, " … ") or "(empty)"
            parts = [
                tag("div", (row.input or row.case_id)[:200], dir="auto", style="opacity:.65"),
                tag("div", output, dir="auto", style="white-space:pre-wrap"),
                tag("b", str(written_label(row.verdict))),
                f" ({other}) ",
                tag("i", row.reason[:300]),
            ]
            style = "margin:6px 0;padding-left:8px;border-left:2px solid #8886"
            shown.append(tag("div", parts, style=style))
        label = counted(len(examples), "example")
        return tag("details", tag("summary", label, style="cursor:pointer;opacity:.75"), shown)


def _sentence(finding: Finding) -> str:
    n, value, low, high, _ = finding.tested
    if not n:
        return f"{'It gave no verdict' if '{}' in finding.claim else finding.claim}."
    figure = percent_range(value, low, high)
    if finding.probe not in PROBES:
        low, high = (-high, -low) if value < 0 else (low, high)
        figure = f"{100 * abs(value):.0f} points (likely {100 * low:.0f} to {100 * high:.0f})"
    return finding.claim.replace("{}", figure) + "."
