"""`Run.pass_k`, `Run.flaky`, `Run.too_easy` and `Run.predictors`."""

from __future__ import annotations

import numpy as np
import pandas as pd

from workbench.analysis.findings import Findings, findings
from workbench.analysis.reader import RunReader
from workbench.analysis.summary import case_column, rate_method, with_score_bounds
from workbench.errors import InputError, choices
from workbench.records import Estimate
from workbench.stats import predictors as stats_predictors
from workbench.stats import reliability
from workbench.text.wording import counted, explained, percent_range


def pass_k(run: RunReader, k: int, evaluator: str | None) -> Estimate:
    if len(run.agent_numbers) > 1:
        raise InputError(
            f'pass^k is for one agent. Choose one, as in run["{run.agent_names[0]}"].pass_k({k}).'
        )
    tries = _tries(run, evaluator)
    case = tries["case"].to_numpy()
    weight = run.sample_weights[case] * run.plan.repeats
    design = weight, run.clusters[case], rate_method(run, run.agent_numbers)
    low, high = (
        reliability.pass_k(case, tries[f"passed_{end}"], k, *design) for end in ("low", "high")
    )
    if not (unscored := (tries["passed_low"] < tries["passed_high"]).sum()):
        return low
    said = (
        f"A case is known to pass {f'all of {k} tries' if k > 1 else 'one try'} "
        f"{percent_range(low.value, low.low, high.high)} of the time. The interval allows for "
        f"{counted(unscored, 'output')} with no score."
    )
    return explained(low.value, low.low, high.high, said)


def flaky(run: RunReader, evaluator: str | None) -> Findings:
    if run.plan.repeats == 1:
        raise InputError("A flaky case shows only over repeats. Evaluate with repeats=3 or more.")
    tally = _tally(run, evaluator)
    mixed = tally[(tally["passes"] > 0) & (tally["passes"] < tally["tries"])]
    mixed = mixed.iloc[np.argsort((mixed["passes"] / mixed["tries"]).to_numpy(), kind="stable")]
    frame = _described(run, mixed)
    frame.insert(0, "agent", run.agent_names[mixed["agent"]])
    sentence = (
        f"{mixed['case'].nunique():,} of {counted(tally['case'].nunique(), 'case')} passed on "
        "some tries and failed on others."
    )
    if len(mixed):
        sentence += " The agent may vary, or a judge may: wb.audit tests the judge."
    return findings(frame, [sentence])


def too_easy(run: RunReader, evaluator: str | None) -> Findings:
    tally = _tally(run, evaluator)
    tally["tries"] += tally["unscored"]
    cases = tally.groupby("case", as_index=False).agg(
        agents=("agent", "size"), tries=("tries", "sum"), passes=("passes", "sum")
    )
    agents = len(run.agent_numbers)
    easy = cases[(cases["agents"] == agents) & (cases["passes"] == cases["tries"])]
    sentence = f"{len(easy):,} of {counted(len(cases), 'case')} passed on every try"
    sentence += f" by all {agents} agents." if agents > 1 else "."
    if len(easy):
        sentence += " They can catch a regression, but can't show a gain."
    return findings(_described(run, easy).drop(columns="passes"), [sentence])


def predictors(run: RunReader, field: str) -> Findings:
    outcome = case_column(run, field)
    coded = with_score_bounds(run.coded_scores, run.plan.evaluators)
    scores = coded[["passed", "value"]].assign(
        evaluator=pd.Categorical.from_codes(coded["evaluator"], run.evaluator_names),
        case_id=run.clusters[coded["case"]],
    )
    scores[outcome.name] = outcome.array.take(coded["case"].to_numpy())
    table = stats_predictors.predictors(scores, str(outcome.name))
    return findings(table.drop(columns="sentence"), table["sentence"])


def _tries(run: RunReader, evaluator: str | None) -> pd.DataFrame:
    """`RunReader.verdicts` of one evaluator, or of them all."""
    verdicts = list(run.evaluator_names[run.gives_verdicts])
    if not verdicts:
        raise InputError("No evaluator in this run passes or fails an output. Give one a pass_at.")
    if evaluator not in (None, *verdicts):
        raise InputError(
            f'The run has no pass/fail evaluator "{evaluator}". {choices(str(evaluator), verdicts)}'
        )
    return run.verdicts(None if evaluator is None else [*run.evaluator_names].index(evaluator))


def _tally(run: RunReader, evaluator: str | None) -> pd.DataFrame:
    """By agent and case: `tries` with a known result, `passes`, and `unscored` tries."""
    tries = _tries(run, evaluator).assign(unscored=lambda f: f["passed_low"] < f["passed_high"])
    tries = tries.assign(tries=~tries["unscored"], passes=tries["passed_low"] == 1)
    return tries.groupby(["agent", "case"], as_index=False)[["tries", "passes", "unscored"]].sum()


def _described(run: RunReader, tally: pd.DataFrame) -> pd.DataFrame:
    """A tally with each case's id, input and fields."""
    positions = tally["case"].to_numpy()
    cases = run.stored.cases(np.unique(positions))
    frame = tally[["tries", "passes"]].reset_index(drop=True)
    frame.insert(0, "case_id", run.case_ids[positions])
    frame["input"] = [cases[position].input for position in positions]
    fields = run.fields.take(positions).reset_index(drop=True)
    return frame.join(fields.rename(columns={name: f"case_{name}" for name in frame}))
