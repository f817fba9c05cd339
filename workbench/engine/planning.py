"""Everything that is checked and settled before a run's first call."""

from __future__ import annotations

import hashlib
import math
import subprocess
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from workbench.agents.base import Agent
from workbench.agents.code import as_agent
from workbench.agents.describing import describe
from workbench.engine.dask import Executor, connect
from workbench.engine.options import CheckedOptions
from workbench.engine.reuse import Reusable, Reuse
from workbench.engine.schedule import Order, Referee
from workbench.engine.scripts import prepared
from workbench.errors import InputError, check_count, choices
from workbench.evaluators.base import Evaluator
from workbench.evaluators.code import as_evaluators, refuse_absent_steps
from workbench.records import SAMPLE_WEIGHT, Case, digest
from workbench.secrets import public_name, remember_environment
from workbench.store.agent_specs import agent_specs, save_agent_specs
from workbench.store.deletion import remove_runs
from workbench.store.named_scores import as_given
from workbench.store.reuse import PILOT, pilot_bills, take_over
from workbench.store.runs import (
    Plan,
    StoredRun,
    case_row,
    create_run,
    public_plan,
    runs_with_id_or_name,
    runs_with_purpose,
)
from workbench.store.stops import Stop, save_stop, save_until, stop_of, until_of
from workbench.store.workspace import Workspace
from workbench.tables.cases import load_cases
from workbench.tables.schema import DAMAGED

if TYPE_CHECKING:
    from workbench._typing import AgentLike, CasesLike, EvaluatorsLike

RECORDED = "recorded"
PILOT_KEPT_S = 3600
"""After this long, what a version can't see, such as the code behind a URL, may have changed."""
Ordering = Callable[[StoredRun, Sequence[Case]], Order]


@dataclass(frozen=True)
class NewRun:
    """Cases to answer and score. The fields are the arguments of `evaluate`."""

    cases: CasesLike
    agent: AgentLike | Mapping[str, AgentLike | None] | None
    evaluators: EvaluatorsLike = ()
    name: str | None = None
    repeats: int = 1
    resume: bool = False
    order: Ordering | None = None
    """Gives a random order. With none the cases are taken as they come, and a part is no sample."""
    referee: Callable[[StoredRun], Referee] | None = None
    """Makes what stops the run once the answer is clear. It needs an `order`."""
    reuse: Reuse | None = None
    takes_pilot: bool = False
    """Whether to go on from a recent estimate of the same work."""
    failures_of: str | None = None
    """The id of the run in which all these cases failed."""


@dataclass(frozen=True)
class Rescore:
    """A stored run whose outputs, or those of one `agent`, are to be scored in a new run."""

    run: StoredRun
    evaluators: EvaluatorsLike
    agent: str | None = None
    name: str | None = None
    order: Ordering | None = None


@dataclass(frozen=True)
class PlannedRun:
    """A stored run, with the live objects that carry it out."""

    stored: StoredRun
    cases: Sequence[Case]
    agents: Sequence[Agent | None]
    """None stands for recorded outputs. A rescore has no agents."""
    evaluators: Sequence[Evaluator]
    executor: Executor | None
    order: Order | None = None
    referee: Referee | None = None


def plan_run(work: NewRun, options: CheckedOptions, purpose: str | None) -> PlannedRun:
    """Check the inputs, and store a new run or find the one to resume."""
    name = work.name
    check_count("repeats", work.repeats, 10_000)
    if not isinstance(name, str | None):
        raise InputError(f"name is {name!r}. Expected text.")
    if work.resume and not name:
        raise InputError('resume=True needs the name of the run, as in name="nightly".')
    remember_environment()
    cases = list(load_cases(work.cases))
    if not cases:
        raise InputError("There are no cases to evaluate.")
    _check_weights(cases)
    _check_cluster(options.cluster, cases)
    agents = _named_agents(work.agent, cases)
    evaluators = as_evaluators(work.evaluators, cases)
    _check_fit([*agents.values()], evaluators, cases)
    executor = connect(options.executor, [*agents.values(), *evaluators])

    workspace = Workspace.find()
    rows = [case_row(case, workspace) for case in cases]
    cases_hash = hashlib.blake2b(digest_size=12)
    for row in rows:
        cases_hash.update("\n".join(row).encode(errors="replace"))
    plan = Plan(
        {label: digest(each and each.settings()) for label, each in agents.items()},
        [evaluator.describe() for evaluator in evaluators],
        len(cases),
        cases_hash.hexdigest(),
        int(work.repeats),
        git_commit(),
        purpose=purpose or next((each.purpose for each in evaluators if each.purpose), None),
        caveats={label: each.caveat for label, each in agents.items() if each and each.caveat},
        cluster=options.cluster,
        failures_of=work.failures_of,
    )
    earlier = (
        _to_resume(workspace, name, plan, bool(work.referee)) if work.resume and name else None
    )
    reusable = None
    if work.reuse and not earlier:
        reusable = Reusable(work.reuse, workspace, plan, rows, options.cache)
        plan = reusable.plan
    pilot = _recent_pilot(workspace, plan) if work.takes_pilot and not earlier else None
    if pilot and purpose != PILOT:
        if work.referee:
            work.referee(pilot)  # It may refuse, and the pilot must then stay one.
        pilot = take_over(pilot, name, plan)
    earlier = earlier or pilot
    run = earlier or create_run(workspace, name, plan, rows)
    try:
        referee = work.referee(run) if work.referee else None
    except InputError:
        if not earlier:  # An empty run would hide the last one of its name.
            remove_runs(workspace, [run])
        raise
    if not earlier:
        save_agent_specs(run, [describe(each) if each else None for each in agents.values()])
        if reusable:
            reusable.copy_to(run)
    if referee:
        save_until(run, referee.until)
    order = work.order(run, cases) if work.order else None
    return PlannedRun(run, cases, [*agents.values()], evaluators, executor, order, referee)


def plan_rescore(work: Rescore, options: CheckedOptions, purpose: str | None) -> PlannedRun:
    """Check the evaluators, and store a new run that shares the outputs of an earlier one."""
    source, agent = work.run, work.agent
    for spec in source.plan.evaluators:
        if refusal := spec.get("rescore_refusal"):
            raise InputError(refusal)
    remember_environment()
    cases = list(source.cases().values())
    _check_cluster(options.cluster, cases)
    evaluators = as_evaluators(work.evaluators, cases)
    executor = connect(options.executor, evaluators)
    plan = replace(
        source.plan,
        agents={
            label: each for label, each in source.plan.agents.items() if agent in (None, label)
        },
        evaluators=[evaluator.describe() for evaluator in evaluators],
        outputs_from=source.origin,
        reused_rows=0,
        pilot_rows=0,
        purpose=purpose,
        cluster=options.cluster or source.plan.cluster,
    )
    run = create_run(source.workspace, work.name, plan, source)
    save_agent_specs(run, [*map(agent_specs(source).get, plan.agents)])
    if until := until_of(source):
        save_until(run, until)
    if stop := stop_of(source):
        if agent is not None:
            reached = stop.reached[[*source.plan.agents].index(agent)]
            stop = Stop(stop.reason, stop.order[:reached], [reached], [None])
        save_stop(run, stop)
    order = work.order(run, cases) if work.order and source.finished else None
    return PlannedRun(run, cases, [], evaluators, executor, order)


def _check_fit(
    agents: Sequence[Agent | None], evaluators: Sequence[Evaluator], cases: Sequence[Case]
) -> None:
    """Refuse an agent that would see an answer, and an evaluator that asks for what none gives."""
    live = [agent for agent in agents if agent]
    for agent in live:
        agent.refuse_answers({name for evaluator in evaluators for name in evaluator.reads()})
    if tools := {tool for agent in live for tool in agent.known_tools()}:
        for evaluator in evaluators:
            evaluator.check_tools(tools, cases)
    if not any(agent.may_have_steps for agent in live):
        refuse_absent_steps(evaluators, cases, recorded=None in agents)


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
            say_why = all(case.fields.get("error") or case.fields.get(DAMAGED) for case in cases)
            if not say_why and all(case.output is None for case in cases):
                raise InputError(
                    'With no agent, recorded outputs are graded, but no case has an "output". '
                    'Pass an agent, or load_cases(..., columns={"your column": "output"}). '
                    "Another tool's export of traces must be read first, as in "
                    'wb.save_cases(wb.load_traces("export.jsonl"), "cases.jsonl").'
                )
            agents[RECORDED if name is None else str(name)] = None
        else:
            agent = prepared(as_agent(each), cases)
            agents[agent.name if name is None else str(name)] = agent
    if not agents:
        raise InputError('The dict of agents is empty. Expected {"name": agent, ...}.')
    return agents


def _to_resume(workspace: Workspace, name: str, plan: Plan, until_clear: bool) -> StoredRun | None:
    """Return the newest run of this name, if it has work left. It must have the same plan."""
    found = runs_with_id_or_name(workspace, public_name(name))
    if not found or (found[0].finished and not found[0].has_errors()):
        return None
    if until_clear and (stop := stop_of(found[0])) and stop.reason == "clear":
        return None
    if changed := _changes(found[0].plan, plan):
        raise InputError(
            f'The run "{name}" can\'t be resumed: {" and ".join(changed)} changed since it began, '
            "and its results would mix the two. Undo that, or leave out resume=True to start anew. "
            "A function or chain changes with its code, with the helpers and values that it "
            "reaches, and once on the upgrade from eval-workbench 0.1.0."
        )
    return found[0]


def _recent_pilot(workspace: Workspace, plan: Plan) -> StoredRun | None:
    """Return the newest pilot of this very work, if no run has taken it over."""
    since = datetime.now(UTC) - timedelta(seconds=PILOT_KEPT_S)
    choice = attrgetter("cluster", "reused_from", "reused_rows", "failures_of")
    for run in runs_with_purpose(workspace, PILOT, since.isoformat()):
        if not _changes(run.plan, plan) and choice(run.plan) == choice(plan) and pilot_bills(run):
            return run
    return None


def _changes(was: Plan, plan: Plan) -> list[str]:
    """Return what keeps a stored run from going on as this plan."""
    plan = public_plan(plan)
    old, new = as_given(was.evaluators), as_given(plan.evaluators)
    differing = sorted({name for name, _ in {*old} ^ {*new}})
    changes = {
        "the cases": was.cases_hash != plan.cases_hash,
        "the agent's settings": [*was.agents.items()] != [*plan.agents.items()],
        f"the evaluators ({', '.join(differing) or 'their order'})": old != new,
        "repeats": was.repeats != plan.repeats,
    }
    return [what for what, differs in changes.items() if differs]


def git_commit() -> str | None:
    """Return the short hash of the current folder's commit, if it is in a repository."""
    try:
        asked = subprocess.run(["git", "rev-parse", "--short", "HEAD"], capture_output=True)
    except OSError:
        return None
    return asked.stdout.decode().strip() if asked.returncode == 0 else None
