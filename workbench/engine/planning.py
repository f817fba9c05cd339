"""Everything that is checked and settled before a run's first call."""

from __future__ import annotations

import hashlib
import math
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from workbench.agents.base import Agent
from workbench.agents.code import as_agent
from workbench.engine.core import Engine, Options
from workbench.errors import InputError, check_count, choices
from workbench.evaluators.code import as_evaluators, refuse_absent_steps
from workbench.records import SAMPLE_WEIGHT, Case, digest
from workbench.secrets import public_name, remember_environment
from workbench.store.runs import Plan, StoredRun, case_row, create_run, public_plan, stored_runs
from workbench.store.workspace import Workspace
from workbench.tables.cases import load_cases

if TYPE_CHECKING:
    from workbench._typing import AgentLike, CasesLike, EvaluatorsLike
    from workbench.engine.dask.caller import Cluster

RECORDED = "recorded"


@dataclass(frozen=True)
class NewRun:
    """Cases to answer and score. The fields are the arguments of `evaluate`."""

    cases: CasesLike
    agent: AgentLike | Mapping[str, AgentLike | None] | None
    evaluators: EvaluatorsLike = ()
    name: str | None = None
    repeats: int = 1
    resume: bool = False


@dataclass(frozen=True)
class Rescore:
    """A stored run whose outputs, or those of one `agent`, are to be scored in a new run."""

    run: StoredRun
    evaluators: EvaluatorsLike
    agent: str | None = None
    name: str | None = None


def plan_run(
    source: Any,
    agent: Any,
    evaluators: Any,
    name: str | None,
    repeats: int,
    resume: bool,
    options: Options,
) -> Engine:
    check_count("repeats", repeats, 10_000)
    if not isinstance(name, str | None):
        raise InputError(f"name is {name!r}. Expected text.")
    if resume and not name:
        raise InputError('resume=True needs the name of the run, as in name="nightly".')
    remember_environment()
    if not (cases := list(load_cases(source))):
        raise InputError("There are no cases to evaluate.")
    _check_weights(cases)
    _check_cluster(options.cluster, cases)
    agents = _named_agents(agent, cases)
    scorers = as_evaluators(evaluators, cases)
    for each in filter(None, agents.values()):
        each.refuse_answers({name for scorer in scorers for name in scorer.reads()})
    if tools := {tool for each in filter(None, agents.values()) for tool in each.tool_names()}:
        for scorer in scorers:
            scorer.check_tools(tools, cases)
    if not any(each and each.may_have_steps for each in agents.values()):
        refuse_absent_steps(scorers, cases, recorded=None in agents.values())
    workers = _workers(options, [*agents.values(), *scorers])

    workspace = Workspace.find()
    rows = [case_row(case, workspace) for case in cases]
    cases_hash = hashlib.blake2b(digest_size=12)
    for row in rows:
        cases_hash.update("\n".join(row).encode(errors="replace"))
    plan = Plan(
        {label: digest(each and each.settings()) for label, each in agents.items()},
        [scorer.describe() for scorer in scorers],
        len(cases),
        cases_hash.hexdigest(),
        int(repeats),
        git_commit(),
        purpose=options.purpose or next((each.purpose for each in scorers if each.purpose), None),
        caveats={label: each.caveat for label, each in agents.items() if each and each.caveat},
        cluster=options.cluster,
    )
    earlier = _to_resume(workspace, name, plan) if resume else None
    run = earlier or create_run(workspace, name, plan, rows)
    return Engine(run, cases, list(agents.values()), scorers, options, workers)


def plan_rescore(
    source: StoredRun, agent: str | None, evaluators: Any, name: str | None, options: Options
) -> Engine:
    if any("sides" in spec for spec in source.plan.evaluators):
        raise InputError(
            "A run of pairs can't be rescored, since each of its outputs holds two replies. "
            "Rescore the runs that were paired, or call wb.pairwise with another judge."
        )
    remember_environment()
    cases = list(source.cases().values())
    _check_cluster(options.cluster, cases)
    scorers = as_evaluators(evaluators, cases)
    workers = _workers(options, scorers)
    plan = replace(
        source.plan,
        agents={
            label: each for label, each in source.plan.agents.items() if agent in (None, label)
        },
        evaluators=[scorer.describe() for scorer in scorers],
        outputs_from=source.origin,
        purpose=options.purpose,
        cluster=options.cluster or source.plan.cluster,
    )
    run = create_run(source.workspace, name, plan, source)
    return Engine(run, cases, [], scorers, options, workers)


def _workers(options: Options, agents_and_evaluators: Sequence[Any]) -> Cluster | None:
    if options.executor is None:
        return None
    from workbench.engine.dask.caller import Cluster

    return Cluster(options.executor, agents_and_evaluators)


def _check_weights(cases: Sequence[Case]) -> None:
    for case in cases:
        weight = case.fields.get(SAMPLE_WEIGHT, 1)
        if not (isinstance(weight, int | float) and 0 < weight < math.inf):
            raise InputError(
                f'The case "{case.id}" has {weight!r:.40} as its {SAMPLE_WEIGHT}. Expected a '
                "number above 0: how many cases it stands for."
            )


def _check_cluster(name: str | None, cases: Sequence[Case]) -> None:
    if name is None or name == "case_id":
        return
    fields = {field for case in cases for field in case.fields}
    if not isinstance(name, str) or name not in fields:
        raise InputError(
            f"cluster is {name!r}, but no case has a field of that name. "
            + choices(str(name), [*fields, "case_id"])
        )


def _named_agents(given: Any, cases: Sequence[Case]) -> dict[str, Agent | None]:
    agents: dict[str, Agent | None] = {}
    for name, each in given.items() if isinstance(given, Mapping) else [(None, given)]:
        if each is None:
            all_failed = all(case.fields.get("error") for case in cases)
            if not all_failed and all(case.output is None for case in cases):
                raise InputError(
                    'With no agent, recorded outputs are graded, but no case has an "output". '
                    'Pass an agent, or load_cases(..., columns={"your column": "output"}).'
                )
            agents[RECORDED if name is None else str(name)] = None
        else:
            agent = as_agent(each)
            agent.prepare(cases)
            agents[agent.name if name is None else str(name)] = agent
    if not agents:
        raise InputError('The dict of agents is empty. Expected {"name": agent, ...}.')
    return agents


def _to_resume(workspace: Workspace, name: str | None, plan: Plan) -> StoredRun | None:
    found = stored_runs(workspace, "? IN (id, name)", name and public_name(name))
    if not found or (found[0].finished and not found[0].has_errors()):
        return None
    was, plan = found[0].plan, public_plan(plan)

    def versions(plan: Plan) -> list[tuple[str, str]]:
        return [(evaluator["name"], evaluator["version"]) for evaluator in plan.evaluators]

    differing = sorted({name for name, _ in {*versions(was)} ^ {*versions(plan)}})
    changes = {
        "the cases": was.cases_hash != plan.cases_hash,
        "the agent's settings": [*was.agents.items()] != [*plan.agents.items()],
        f"the evaluators ({', '.join(differing) or 'their order'})": versions(was)
        != versions(plan),
        "repeats": was.repeats != plan.repeats,
    }
    if changed := [what for what, differs in changes.items() if differs]:
        raise InputError(
            f'The run "{name}" can\'t be resumed: {" and ".join(changed)} changed since it began, '
            "and its results would mix the two. Undo that, or leave out resume=True to start anew. "
            "A function or chain changes with its code, with the helpers and values that it "
            "reaches, and once on the upgrade from eval-workbench 0.1.0."
        )
    return found[0]


def git_commit() -> str | None:
    try:
        asked = subprocess.run(["git", "rev-parse", "--short", "HEAD"], capture_output=True)
    except OSError:
        return None
    return asked.stdout.decode().strip() if asked.returncode == 0 else None
