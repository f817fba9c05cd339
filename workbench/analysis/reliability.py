"""What repeats and several agents tell about the cases, and which evaluators tell most."""

from __future__ import annotations

import numpy as np
import pandas as pd

from workbench.analysis.findings import Findings, findings
from workbench.analysis.reader import Tables
from workbench.analysis.summary import case_column
from workbench.analysis.unscored import counted_scores
from workbench.errors import InputError, choices
from workbench.records import Estimate
from workbench.stats import predictors as stats_predictors
from workbench.stats import reliability
from workbench.text.wording import counted, explained, percent_range


def pass_k(tables: Tables, k: int, evaluator: str | None) -> Estimate:
    if len(tables.agent_numbers) > 1:
        raise InputError(
            f'pass^k is for one agent. Choose one, as in run["{tables.agents[0]}"].pass_k({k}).'
        )
    tries = _tries(tables, evaluator)
    case = tries["case"].to_numpy()
    design = tables.sample_weights[case], tables.clusters[case]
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


def flaky(tables: Tables, evaluator: str | None) -> Findings:
    if tables.run.plan.repeats == 1:
        raise InputError("A flaky case shows only over repeats. Evaluate with repeats=3 or more.")
    tally = _tally(tables, evaluator)
    mixed = tally[(tally["passes"] > 0) & (tally["passes"] < tally["tries"])]
    mixed = mixed.iloc[np.argsort((mixed["passes"] / mixed["tries"]).to_numpy(), kind="stable")]
    frame = _described(tables, mixed)
    frame.insert(0, "agent", tables.agents[mixed["agent"]])
    sentence = (
        f"{mixed['case'].nunique():,} of {counted(tally['case'].nunique(), 'case')} passed on "
        "some tries and failed on others."
    )
    if len(mixed):
        sentence += " The agent may vary, or a judge may: wb.audit tests the judge."
    return findings(frame, [sentence])


def too_easy(tables: Tables, evaluator: str | None) -> Findings:
    tally = _tally(tables, evaluator)
    tally["tries"] += tally["unscored"]
    cases = tally.groupby("case", as_index=False).agg(
        agents=("agent", "size"), tries=("tries", "sum"), passes=("passes", "sum")
    )
    agents = len(tables.agent_numbers)
    easy = cases[(cases["agents"] == agents) & (cases["passes"] == cases["tries"])]
    sentence = f"{len(easy):,} of {counted(len(cases), 'case')} passed on every try"
    sentence += f" by all {agents} agents." if agents > 1 else "."
    if len(easy):
        sentence += " They can catch a regression, but can't show a gain."
    return findings(_described(tables, easy).drop(columns="passes"), [sentence])


def predictors(tables: Tables, field: str) -> Findings:
    outcome = case_column(tables, field)
    marks = counted_scores(tables.marks, tables.run.plan.evaluators)
    scores = marks[["passed", "value"]].assign(
        evaluator=pd.Categorical.from_codes(marks["evaluator"], tables.evaluators),
        case_id=tables.clusters[marks["case"]],
    )
    scores[outcome.name] = outcome.array.take(marks["case"].to_numpy())
    table = stats_predictors.predictors(scores, str(outcome.name))
    return findings(table.drop(columns="sentence"), table["sentence"])


def _tries(tables: Tables, evaluator: str | None) -> pd.DataFrame:
    """`Tables.verdicts` of one evaluator, or of them all."""
    verdicts = list(tables.evaluators[tables.gives_verdicts])
    if not verdicts:
        raise InputError("No evaluator in this run passes or fails an output. Give one a pass_at.")
    if evaluator not in (None, *verdicts):
        raise InputError(
            f'The run has no pass/fail evaluator "{evaluator}". {choices(str(evaluator), verdicts)}'
        )
    return tables.verdicts(None if evaluator is None else [*tables.evaluators].index(evaluator))


def _tally(tables: Tables, evaluator: str | None) -> pd.DataFrame:
    """Of the tries that are known to have passed or failed."""
    tries = _tries(tables, evaluator).assign(unscored=lambda f: f["passed_low"] < f["passed_high"])
    tries = tries.assign(tries=~tries["unscored"], passes=tries["passed_low"] == 1)
    return tries.groupby(["agent", "case"], as_index=False)[["tries", "passes", "unscored"]].sum()


def _described(tables: Tables, tally: pd.DataFrame) -> pd.DataFrame:
    positions = tally["case"].to_numpy()
    cases = tables.run.cases(np.unique(positions))
    frame = tally[["tries", "passes"]].reset_index(drop=True)
    frame.insert(0, "case_id", tables.case_ids[positions])
    frame["input"] = [cases[position].input for position in positions]
    fields = tables.fields.take(positions).reset_index(drop=True)
    return frame.join(fields.rename(columns={name: f"case_{name}" for name in frame}))
