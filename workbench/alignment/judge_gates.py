"""`wb.check_judge`: gates on how far a judge agrees with people."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from numbers import Real
from typing import TYPE_CHECKING, Unpack, cast

from workbench.alignment.judge_lab import LabelledItem
from workbench.analysis.gates.checking import enforce
from workbench.analysis.gates.report import Gate, GateReport, share
from workbench.analysis.items import Variants, clusters_of, items_at
from workbench.analysis.labelled_outputs import (
    CLUSTER,
    LabelledOutput,
    cases_of,
    labelled_in,
    read_labelled,
)
from workbench.analysis.labels import as_category, latest
from workbench.engine import Evaluation, NewRun, RunOptions
from workbench.errors import InputError, choices
from workbench.evaluators.base import Evaluator
from workbench.evaluators.composite import reaches
from workbench.evaluators.question import Answer, Question, answer_in
from workbench.run import checked_run
from workbench.stats.kappa import Match, match, strength
from workbench.store.runs import StoredRun
from workbench.tables.git_files import as_file
from workbench.text.wording import counted, one_line

if TYPE_CHECKING:
    from workbench._typing import PathLike, RunLike

_DEMANDS = {
    "agreement": "matches people on at least {:.6g}%",
    "tpr": "passes at least {:.6g}% of what people pass",
    "tnr": "fails at least {:.6g}% of what people fail",
}


def check_judge(
    judge: Evaluator,
    labels: PathLike | RunLike,
    *,
    min_kappa: float | None = None,
    min_agreement: float | None = None,
    min_tpr: float | None = None,
    min_tnr: float | None = None,
    **options: Unpack[RunOptions],
) -> GateReport:
    """Raise `GateFailed` unless a judge agrees well enough with people.

    It is measured on the sealed half, which no edit of its prompt has seen. Whatever the limits, it
    must be clearly better than chance there. An item that it gives no verdict counts against it.

    Args:
        judge: The judge, with the name that the labels were given under.
        labels: A file from `wb.save_labels(path, run, layout="outputs")`, or a labelled run.
        min_kappa: The least Cohen's kappa.
        min_agreement: The least share of items on which it matches people.
        min_tpr, min_tnr: The least share that it matches of people's passes, and of their fails.
        **options: Those of `evaluate`, such as `max_cost`.

    Returns:
        The report of every gate, if all of them passed.
    """
    __tracebackhide__ = True
    asked = {"kappa": min_kappa, "agreement": min_agreement, "tpr": min_tpr, "tnr": min_tnr}
    limits = {figure: limit for figure, limit in asked.items() if limit is not None}
    for figure, limit in limits.items():
        if isinstance(limit, bool) or not (isinstance(limit, Real) and 0 <= limit <= 1):
            raise InputError(f"min_{figure} is {limit!r}. Expected a number from 0 to 1.")
    if not isinstance(judge, Evaluator) or judge.kind == "human":
        raise InputError(f"Expected a judge and then its labels, but the first is {judge!r:.60}.")
    question = Question.from_description(judge.describe())
    if limits.keys() & {"tpr", "tnr"} and (question.scale or question.choices):
        raise InputError(f'min_tpr and min_tnr are for pass or fail, which "{judge.name}" is not.')

    sealed = _sealed(labels, judge.name)
    cases = [replace(case, evaluators=None) for case in cases_of(sealed)]
    work = NewRun(cases, None, [judge])
    run = Evaluation(work, {"cluster": CLUSTER, **options}, purpose="trial").run()
    found, remarks = _measure(run, question, sealed)
    gates = [_whole(run), *_gates(judge.name, found, limits, remarks)]
    return enforce(GateReport(judge.name, run.id, run.plan.commit, gates))


def _sealed(labels: PathLike | RunLike, name: str) -> list[LabelledOutput]:
    if path := as_file(labels):
        given = read_labelled(path)
    else:
        given = labelled_in(checked_run(cast("RunLike", labels)).reader)
    names = {each.label.evaluator for each in given}
    if name not in names:
        raise InputError(f'There are no labels for "{name}". {choices(name, names)}')
    sealed = [e for e in given if (e.label.evaluator, e.label.split) == (name, "sealed")]
    if not sealed:
        raise InputError(f'No label for "{name}" is in the sealed half yet. Label more outputs.')
    return sealed


def _measure(run: StoredRun, question: Question, sealed: list[LabelledOutput]) -> tuple[Match, str]:
    """Return the match, and a remark on the items that are not plainly part of it."""
    items = items_at(run, range(run.plan.rows))
    variants = Variants(items, {question.name: question}, [each.label for each in sealed])
    given = defaultdict(list)
    for label in latest(variants.fitting):
        given[label.item].append(label)
    rows = [LabelledItem(variants.rows[id][0], labels) for id, labels in given.items()]
    rows = [row for row in rows if row.human is not None]
    verdicts = {
        each.row: answer_in(run.plan.evaluators[0], each.passed, each.value, each.category)
        for each in run.scores(status="ok")
    }
    said = [verdicts.get(row.item.row, _furthest(question, row.human)) for row in rows]
    found = match(
        [as_category(row.human) for row in rows],
        said,
        "ordinal" if question.scale else "nominal",
        clusters_of([row.item for row in rows]) if rows else None,
        "sealed",
    )
    counts = {
        "with no verdict, counted as wrong": sum(row.item.row not in verdicts for row in rows),
        "left out, as people were tied or said n/a": len(given) - len(rows),
        "set aside, as labelled under another scale or other criteria": len(latest(variants.aside)),
    }
    return found, "".join(f"; {n:,} {what}" for what, n in counts.items() if n)


def _furthest(question: Question, label: Answer) -> Answer:
    others = [answer for answer in question.answers if answer != label]
    return max(others, key=lambda n: abs(int(n) - int(label))) if question.scale else others[0]


def _whole(run: StoredRun) -> Gate:
    errors = run.scores(status="error")
    lacking = run.plan.rows - run.count_scores() + len(errors)
    found = f"{lacking:,} of {counted(run.plan.rows, 'output')}"
    first = f". First: {one_line(errors[0].reason, 300)}" if errors else ""
    finding = f"The judge gave no verdict on {counted(lacking, 'output')}"
    return Gate("No errors", not lacking, found + first, finding=finding)


def _gates(name: str, found: Match, limits: dict[str, float], remarks: str) -> list[Gate]:
    better = f"{name} is clearly better than chance"
    if found.note:
        said = f"the sealed half can't measure it: {found.note}{remarks}"
        return [Gate(better, False, said, finding=f"{name} could not be measured")]
    kappa = f"kappa {found.kappa} on {counted(found.n, 'sealed item')}"
    said, doubt = (
        f"{kappa}: {strength(found.kappa)}{remarks}",
        f"{name} may be no better than chance",
    )
    gates = [Gate(better, bool(found.kappa.low > 0), said, finding=doubt)]
    for figure, least in limits.items():
        value, low, high = getattr(found, figure)
        if figure == "kappa":
            demand, said = f"has a kappa of at least {least:g}", f"{value:.3f}"
        else:
            demand = _DEMANDS[figure].format(100 * least)
            said = f"{share(value, least)} (likely {share(low)} to {share(high)})"
        finding = f"{name} agrees too little with people"
        gates.append(Gate(f"{name} {demand}", reaches(value, least), said, finding=finding))
    return gates
