"""`wb.evaluate`, and the `Run` that it returns."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Unpack, cast

from workbench.analysis.gates.limits import (
    STOPPING_LIMITS,
    AllLimits,
    EvaluatorNames,
    FurtherLimits,
    Limits,
    PerEvaluator,
)
from workbench.analysis.order import Shuffle
from workbench.engine import EvaluateOptions, Evaluation, NewRun, Rescore, Reuse, RunOptions
from workbench.errors import InputError, RunStopped, choices
from workbench.evaluators.code import read_recorded
from workbench.store.agent_specs import AgentSpec, agent_specs
from workbench.store.runs import StoredRun, find_run, stored_runs
from workbench.store.stops import StopReason, stop_of
from workbench.store.workspace import Workspace
from workbench.tables.cases import Cases, load_cases
from workbench.tables.git_files import as_file

if TYPE_CHECKING:
    import pandas as pd

    from workbench._typing import AgentLike, CasesLike, EvaluatorsLike, PathLike, RunLike
    from workbench.analysis.findings import Findings
    from workbench.analysis.gates.report import GateReport
    from workbench.analysis.reader import RunReader
    from workbench.records import Estimate


class ChoosingOptions(EvaluateOptions, total=False):
    """The options of `evaluate`, with those that choose what is run."""

    seed: int
    """Picks the order in which the cases are taken."""
    reuse: RunLike | Literal[False] | None
    """A run whose outputs and scores are kept for what is unchanged. False reuses no pilot."""
    failures_of: RunLike | None
    """Run only the cases that failed in this run."""


class StoppingOptions(ChoosingOptions, total=False):
    """Those, and the ones that stop it once the answer is clear."""

    until: Literal["clear"] | None
    """Stop once the comparison of the agents, or each of the gates below, is settled."""
    baseline: RunLike | None
    accept: RunLike | None
    max_drop: PerEvaluator
    min_rate: PerEvaluator
    lower_is_better: EvaluatorNames


class Run:
    """Outputs and scores, read from the workspace. `run["agent name"]` is one agent's part.

    Get one from `evaluate` or `load_run`.

    Args:
        stored: The run as the store holds it.
        agent: The one agent to keep to.

    Attributes:
        id, name: What `load_run` finds it by.
        agents, evaluators: Their names.
        path: The workspace's folder.
    """

    def __init__(self, stored: StoredRun, agent: str | None = None) -> None:
        self.stored = stored
        self.id, self.name = stored.id, stored.name
        self.path = stored.workspace.folder
        self.agents = list(stored.plan.agents) if agent is None else [agent]
        self._agent = agent

    @property
    def evaluators(self) -> list[str]:
        return [evaluator["name"] for evaluator in self.stored.plan.evaluators]

    @property
    def finished(self) -> bool:
        return self.stored.finished

    @property
    def stopped(self) -> StopReason | None:
        """Why its figures rest on a random part: "clear", "budget", "interrupt" or "pilot"."""
        stop = stop_of(self.stored)
        return stop.reason if stop else None

    @property
    def cost(self) -> float:
        """Dollars spent on the agents and the evaluators together, where prices are known."""
        return self.stored.cost

    @property
    def agent_specs(self) -> dict[str, AgentSpec]:
        """By agent, its `model`, `prompt`, `tools` and `settings`, and what is `unseen`."""
        return {k: v for k, v in agent_specs(self.stored).items() if k in self.agents}

    @cached_property
    def cases(self) -> Cases:
        return Cases(self.stored.cases().values())

    @cached_property
    def reader(self) -> RunReader:
        """What `workbench.analysis` works on. Analysis is imported late, as pandas is slow."""
        from workbench.analysis.reader import RunReader

        return RunReader(self.stored, self._agent)

    @cached_property
    def outputs(self) -> pd.DataFrame:
        """One row for each agent, case and repeat."""
        return self.reader.outputs_frame()

    @cached_property
    def scores(self) -> pd.DataFrame:
        """One row for each agent, case, repeat and evaluator."""
        return self.reader.scores_frame()

    @cached_property
    def spans(self) -> pd.DataFrame:
        """One row for each node, model call, tool and retriever, with its time, tokens and cost."""
        from workbench.analysis.spans import spans_frame

        return spans_frame(self.reader)

    def summary(self, by: str | Sequence[str] | None = None) -> pd.DataFrame:
        """Each evaluator's pass rate or mean, with a 95% interval, for each value of a field.

        Where rows lack a score, the interval holds however they would have fallen, and `worst` and
        `best` give the figure's ends. Once the run has random, blind labels, `corrected` is
        the rate that people would give.

        Args:
            by: A field of the cases, "case_id" or "repeat" to group by, or a list of those.

        Returns:
            One row for each agent, evaluator and group.

        Example:
            >>> short = {"short": lambda output: len(output) < 3}
            >>> cases = [{"input": "Hi"}, {"input": "Hello"}]
            >>> run = wb.evaluate(cases, lambda input: input, short)
            >>> run.summary()["rate"].tolist()
            [0.5]
        """
        from workbench.analysis.correcting import corrected_summary

        return corrected_summary(self.reader, by)

    def categories(self, by: str | Sequence[str] | None = None) -> pd.DataFrame:
        """How often each evaluator gave each category, as a `count` and a `share` of `n`.

        The 95% interval, from `low` to `high`, holds wherever the rows with no answer belong.

        Args:
            by: As for `summary`.

        Returns:
            One row for each agent, evaluator, group and category.
        """
        from workbench.analysis.categories import category_shares

        return category_shares(self.reader, by)

    def labels_needed(self, width: float) -> Findings:
        """About how many `more` items to label, for a corrected interval as narrow as `width`.

        Args:
            width: The width wanted, as a share: 0.1 for 10 points.

        Returns:
            One row for each agent and evaluator that has random, blind labels.
        """
        from workbench.analysis.correcting import labels_needed

        return labels_needed(self.reader, width)

    def pass_k(self, k: int, evaluator: str | None = None) -> Estimate:
        """The chance that a case passes all of `k` tries.

        Args:
            k: The number of tries, which is at most the run's `repeats`.
            evaluator: The one whose verdicts count. Otherwise, an output must pass them all.

        Returns:
            The chance, with its 95% interval.
        """
        from workbench.analysis.reliability import pass_k

        return pass_k(self.reader, k, evaluator)

    def flaky(self, evaluator: str | None = None) -> Findings:
        """The cases that passed on some repeats and failed on others.

        Args:
            evaluator: The one whose verdicts count. Otherwise, an output must pass them all.

        Returns:
            One row for each agent and case, with its `tries` and `passes`, the worst first.
        """
        from workbench.analysis.reliability import flaky

        return flaky(self.reader, evaluator)

    def too_easy(self, evaluator: str | None = None) -> Findings:
        """The cases that every agent passed on every try.

        Args:
            evaluator: The one whose verdicts count. Otherwise, an output must pass them all.

        Returns:
            One row a case.
        """
        from workbench.analysis.reliability import too_easy

        return too_easy(self.reader, evaluator)

    def predictors(self, field: str) -> Findings:
        """The evaluators, ranked by how well they predict a field, such as a user's rating.

        Args:
            field: The field of the cases to predict.

        Returns:
            One row an evaluator, the best predictor first.
        """
        from workbench.analysis.reliability import predictors

        return predictors(self.reader, field)

    def leaderboard(self) -> pd.DataFrame:
        """One row an agent, the best first. `rate` is the share known to pass every evaluator.

        Where people's labels decide, it is the share that they would pass, and `basis` says so.

        Returns:
            Each agent's rate, its figure on each evaluator, and its latency, tokens and cost.
        """
        from workbench.analysis.leaderboard import leaderboard

        return leaderboard(self.reader)

    def failures(self) -> pd.DataFrame:
        """The scores that failed or met an error, beside what was said.

        Returns:
            One row a score, with its input, output, reason and the case's fields.
        """
        from workbench.analysis.export import failures

        return failures(self.reader)

    def check(
        self,
        min_rate: PerEvaluator = None,
        never: EvaluatorNames = (),
        max_errors: int = 0,
        **limits: Unpack[FurtherLimits],
    ) -> GateReport:
        """Raise `GateFailed` unless the run is complete and within these limits.

        Args:
            min_rate: The least pass rate: one share for each evaluator, or a dict by name.
            never: The evaluators that must have no failure.
            max_errors: How many outputs may meet an error, the agent's or an evaluator's.
            limits: `min_lower_bound`, `min_mean` and `max_mean` are given as `min_rate` is.
                `baseline` is a run, its name or a file from `save_baseline`, than which no
                evaluator may be clearly worse,
                and `max_drop` the most that a rate or mean may worsen from it, clearly or not.
                A name means the newest run of that name that itself held, and `accept` is the id
                of one whose change was meant.
                `lower_is_better` names your evaluators whose number is a cost, as `max_mean` does.
                `max_latency` is in seconds, at the 95th percentile. `max_cost_per_case` is the
                agent's, in dollars.

        Returns:
            The report of every gate, if all of them passed.
        """
        from workbench.analysis.gates.checking import check

        __tracebackhide__ = True
        return check(
            self.reader, Limits.of(min_rate=min_rate, never=never, max_errors=max_errors, **limits)
        )

    def gates(self, **limits: Unpack[AllLimits]) -> GateReport:
        """What `check` finds, without raising.

        Args:
            limits: Those of `check`.

        Returns:
            The report of every gate. It is true if all of them passed.
        """
        from workbench.analysis.gates.checking import gate_report

        return gate_report(self.reader, Limits.of(**limits))

    def export(
        self, path: PathLike, *, to: Literal["langfuse", "langsmith", "phoenix"] | None = None
    ) -> Path:
        """Write each output with its scores. An .xlsx file also gets a sheet for each frame.

        Args:
            path: The file to write. Its suffix chooses the format.
            to: Write only the scores of imported traces, as JSON that this tool takes back.

        Returns:
            The path that was written.
        """
        from workbench.analysis.export import export
        from workbench.analysis.feedback import export_scores

        if to is not None:
            return export_scores(self.reader, Path(path), to)
        return export(self.reader, Path(path))

    def save_baseline(self, path: PathLike) -> Path:
        """Write one agent's outputs and scores as sorted text, to commit and to gate against.

        Args:
            path: A .jsonl file, which `check(baseline=...)`, `compare` and `load_run` all take.

        Returns:
            The path that was written.
        """
        from workbench.analysis.baseline_file import save_baseline

        return save_baseline(self.stored, self.agents, Path(path).expanduser())

    def rescore(
        self, evaluators: EvaluatorsLike, *, name: str | None = None, **options: Unpack[RunOptions]
    ) -> Run:
        """Score the same outputs again, with other evaluators.

        Args:
            evaluators: As for `evaluate`.
            name: What to call the new run.
            options: `concurrency`, and the options of `evaluate`.

        Returns:
            The new run. No agent is called.
        """
        work = Rescore(self.stored, evaluators, self._agent, name, Shuffle())
        evaluation = Evaluation(work, options)
        with result_of(evaluation) as run:
            evaluation.run()
        return run

    def __getitem__(self, agent: str) -> Run:
        if agent not in self.agents:
            raise InputError(f"The run has no agent {agent!r}. {choices(str(agent), self.agents)}")
        return Run(self.stored, agent)

    def __repr__(self) -> str:
        from workbench.analysis import display

        return display.as_text(self.reader)

    def _repr_html_(self) -> str:
        from workbench.analysis import display

        return display.as_html(self.reader)


def evaluate(
    cases: CasesLike,
    agent: AgentLike | Mapping[str, AgentLike] | None,
    evaluators: EvaluatorsLike = (),
    *,
    name: str | None = None,
    repeats: int = 1,
    concurrency: int = 32,
    resume: bool = False,
    **options: Unpack[StoppingOptions],
) -> Run:
    """Give each case to the agent, and each output to the evaluators.

    Args:
        cases: Cases, or anything that `load_cases` reads.
        agent: One agent, a dict of named agents, or None to grade recorded outputs.
        evaluators: A list of functions, chains, checks and judges, or a dict that names them.
        name: What to call the run, to load or resume it later.
        repeats: How many times each case is answered.
        concurrency: The most calls in flight. Fewer are made if a server asks for that.
        resume: Go on with the run of this name, if it is unfinished or has `error` rows.
        options: `max_calls` and `max_cost` (dollars) stop the run, resumably. `timeout` is the
            seconds that a function or chain gets for one case (120). `cache=False` asks judges
            afresh. `progress=False` hides the bar. `executor` is a Dask client, whose workers
            run functions, chains and local models. `cluster` names a field whose cases are one
            unit of evidence, such as "patient". The cases are taken in an order that `seed` picks.
            `until="clear"` stops once the answer is settled: which of the agents is better, or
            whether each passes `min_rate` or holds against `baseline`. Those, `accept`, `max_drop`
            and `lower_is_better` are as for `Run.check`. `reuse` is an earlier run of the same
            agent, so that only new or edited cases, agents and evaluators are paid for.
            `failures_of` is a run whose failed cases alone are run again.

    Returns:
        The run, which is saved in the workspace.

    Example:
        >>> cases = [{"input": "Capital of Kenya?", "expected": "Nairobi"}]
        >>> def correct(output, expected):
        ...     return expected in output
        >>> run = wb.evaluate(cases, lambda messages: "It is Nairobi.", [correct])
        >>> run.scores["passed"].tolist()
        [True]
    """
    work = NewRun(cases, agent, evaluators, name, repeats, resume)
    evaluation = _evaluation(work, concurrency=concurrency, **options)
    with result_of(evaluation) as run:
        evaluation.run()
    return run


async def aevaluate(
    cases: CasesLike,
    agent: AgentLike | Mapping[str, AgentLike] | None,
    evaluators: EvaluatorsLike = (),
    *,
    name: str | None = None,
    repeats: int = 1,
    concurrency: int = 32,
    resume: bool = False,
    **options: Unpack[StoppingOptions],
) -> Run:
    """`evaluate` on the caller's own event loop, for agents whose clients are bound to it.

    Args:
        cases, agent, evaluators, name, repeats, concurrency, resume, options: As for `evaluate`.

    Returns:
        The run, which is saved in the workspace.
    """
    work = NewRun(cases, agent, evaluators, name, repeats, resume)
    evaluation = _evaluation(work, concurrency=concurrency, **options)
    with result_of(evaluation) as run:
        await evaluation.arun()
    return run


def chosen_work(work: NewRun, options: Mapping[str, Any]) -> tuple[NewRun, dict[str, Any]]:
    """The work as `seed`, `reuse` and `failures_of` have it, and the other options."""
    if work.agent is None and (recorded := read_recorded(work.cases, work.evaluators)):
        work = replace(work, cases=recorded[0], agent=recorded[1])
    rest = dict(options)
    reuse, failures_of = rest.pop("reuse", None), rest.pop("failures_of", None)
    work = replace(work, order=Shuffle(rest.pop("seed", 0)), takes_pilot=reuse is not False)
    if reuse is not None and reuse is not False:
        source = checked_run(getattr(reuse, "pilot", reuse))
        work = replace(
            work, reuse=Reuse(source.stored, source.agents, partial(_check_part, source))
        )
    if failures_of is not None:
        from workbench.analysis.selection import failed_among

        failed = checked_run(failures_of)
        cases = failed_among(load_cases(work.cases), failed.reader)
        work = replace(work, cases=cases, failures_of=failed.id)
    return work, rest


def _check_part(run: Run, agents: Collection[str], positions: Collection[int]) -> None:
    from workbench.analysis.selection import refuse_picked

    refuse_picked(run.reader, agents, positions)


def _evaluation(work: NewRun, until: str | None = None, **options: Any) -> Evaluation:
    """The work in a shuffled order, with what `until` asks for."""
    work, options = chosen_work(work, options)
    asked = {name: options.pop(name) for name in STOPPING_LIMITS if name in options}
    limits = Limits.of(**asked)
    if until not in (None, "clear"):
        raise InputError(f'until is {until!r}. Expected "clear", or None to run every case.')
    if until:
        from workbench.analysis.stopping import referee_for

        work = replace(work, referee=referee_for(work.agent, limits))
    elif given := limits.as_record().keys() & asked.keys():
        raise InputError(
            f'{min(given)} tells until="clear" when to stop. Pass that too, or pass {min(given)} '
            "to run.check."
        )
    return Evaluation(work, cast("RunOptions", options))


@contextmanager
def result_of(evaluation: Evaluation) -> Iterator[Run]:
    """The run that the block works on. If it is stopped, the error carries what was done."""
    run = Run(evaluation.stored)
    try:
        yield run
    except RunStopped as stop:
        stop.run = run
        raise


def load_run(id_or_name: PathLike) -> Run:
    """Open a run that is saved in the workspace.

    Args:
        id_or_name: A run's id or, failing that, the name whose newest run is wanted. Or the path of
            a file from `Run.save_baseline`.

    Returns:
        The run, finished or not.
    """
    workspace = Workspace.find()
    if (path := as_file(id_or_name)) and path.is_file():
        from workbench.analysis.baseline_file import load_baseline

        return Run(load_baseline(path, workspace))
    return Run(find_run(workspace, str(id_or_name)))


def checked_run(run: RunLike) -> Run:
    """A run, given as itself or by its name or id."""
    if isinstance(run, str | Path):
        return load_run(run)
    if not isinstance(run, Run):
        raise InputError(
            f"Expected a run, from wb.evaluate, or its name, but got {type(run).__name__}."
        )
    return run


def run_of(reader: RunReader) -> Run:
    """The run that a reader reads, sharing what it has read so far."""
    run = Run(reader.stored, reader.agent)
    run.reader = reader
    return run


def list_runs() -> pd.DataFrame:
    """The runs in the workspace, the newest first.

    Returns:
        One row a run: `id name started finished cases agents evaluators commit`. A rescoring of
        "nightly" that has no name of its own is "nightly (rescored)". Other unnamed runs have None.
    """
    import pandas as pd

    columns = ["id", "name", "started", "finished", "cases", "agents", "evaluators", "commit"]
    rows = [
        (
            *(run.id, run.title, pd.Timestamp(run.started), run.finished, run.plan.cases),
            ", ".join(run.plan.agents),
            ", ".join(evaluator["name"] for evaluator in run.plan.evaluators),
            run.plan.commit,
        )
        for run in stored_runs(Workspace.find())
        if run.plan.purpose is None
    ]
    plain = pd.DataFrame(rows, columns=columns, dtype=object)  # Or None among text becomes NaN.
    return pd.DataFrame(rows, columns=columns).assign(name=plain["name"], commit=plain["commit"])
