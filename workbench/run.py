"""`wb.evaluate`, and the `Run` that it returns."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workbench.analysis import display
from workbench.analysis.gates.limits import Limits
from workbench.engine.core import Engine, Options
from workbench.engine.planning import plan_rescore, plan_run
from workbench.engine.progress import adrive, drive
from workbench.errors import InputError, RunStopped, choices
from workbench.store.runs import StoredRun, find_run, stored_runs
from workbench.store.workspace import Workspace
from workbench.tables.cases import Cases

if TYPE_CHECKING:
    import pandas as pd

    from workbench.analysis.gates.report import GateReport
    from workbench.analysis.reader import RunReader
    from workbench.records import Estimate


class Run:
    """Outputs and scores, read from the workspace. `run["agent name"]` is one agent's part."""

    def __init__(self, stored: StoredRun, agent: str | None = None) -> None:
        self.stored = stored
        self.id, self.name = stored.id, stored.name
        self.path = stored.workspace.folder
        self.agents = list(stored.plan.agents) if agent is None else [agent]
        self.evaluators = [evaluator["name"] for evaluator in stored.plan.evaluators]
        self.where = stored.plan.rows_of(agent)
        self._agent = agent

    @classmethod
    def from_reader(cls, reader: RunReader) -> Run:
        """The run that a reader reads, sharing what it has read so far."""
        run = cls(reader.stored, reader.agent)
        run.reader = reader
        return run

    @property
    def finished(self) -> bool:
        return self.stored.finished

    @property
    def cost(self) -> float:
        """Dollars spent on the agents and the evaluators together, where prices are known."""
        return self.stored.cost

    @cached_property
    def cases(self) -> Cases:
        return Cases(self.stored.cases().values())

    @cached_property
    def reader(self) -> RunReader:
        from workbench.analysis.reader import RunReader

        return RunReader(self.stored, self._agent)

    @cached_property
    def tables(self) -> Any:  # TEMPORARY
        return _OldNames(self.reader)

    def __getattr__(self, name: str) -> Any:  # TEMPORARY
        if name.startswith("_") or name in ("stored", "reader"):
            raise AttributeError(name)
        return getattr(self.reader, name)

    @cached_property
    def outputs(self) -> pd.DataFrame:
        """One row for each agent, case and repeat."""
        return self.reader.outputs_frame()

    @cached_property
    def scores(self) -> pd.DataFrame:
        """One row for each agent, case, repeat and evaluator."""
        return self.reader.scores_frame()

    def summary(self, by: str | Sequence[str] | None = None) -> pd.DataFrame:
        """Each evaluator's pass rate or mean, with a 95% interval, for each value of a field.

        Where rows lack a score, the interval holds however they would have fallen, and `worst` and
        `best` give the figure's ends. Once the run has random, blind labels, `corrected` is
        the rate that people would give.
        """
        from workbench.analysis.correcting import corrected_summary

        return corrected_summary(self.reader, by)

    def labels_needed(self, width: float) -> pd.DataFrame:
        """About how many `more` items to label, for a corrected interval as narrow as `width`."""
        from workbench.analysis.correcting import labels_needed

        return labels_needed(self.reader, width)

    def pass_k(self, k: int, evaluator: str | None = None) -> Estimate:
        """The chance that a case passes all of `k` tries: one evaluator, or else every one."""
        from workbench.analysis.reliability import pass_k

        return pass_k(self.reader, k, evaluator)

    def flaky(self, evaluator: str | None = None) -> pd.DataFrame:
        """The cases that passed on some repeats and failed on others."""
        from workbench.analysis.reliability import flaky

        return flaky(self.reader, evaluator)

    def too_easy(self, evaluator: str | None = None) -> pd.DataFrame:
        """The cases that every agent passed on every try."""
        from workbench.analysis.reliability import too_easy

        return too_easy(self.reader, evaluator)

    def predictors(self, field: str) -> pd.DataFrame:
        """The evaluators, ranked by how well they predict a field, such as a user's rating."""
        from workbench.analysis.reliability import predictors

        return predictors(self.reader, field)

    def leaderboard(self) -> pd.DataFrame:
        """One row an agent, the best first. `rate` is the share known to pass every evaluator.

        Where people's labels decide, it is the share that they would pass, and `basis` says so.
        """
        from workbench.analysis.leaderboard import leaderboard

        return leaderboard(self.reader)

    def failures(self) -> pd.DataFrame:
        """The scores that failed or met an error, beside what was said."""
        from workbench.analysis.export import failures

        return failures(self.reader)

    def check(
        self, min_rate: Any = None, never: Any = (), max_errors: int = 0, **limits: Any
    ) -> GateReport:
        """Raise `GateFailed` unless the run is complete and within these limits.

        Args:
            min_rate: The least pass rate: one share for each evaluator, or a dict by name.
            never: The evaluators that must have no failure.
            max_errors: How many outputs may meet an error, the agent's or an evaluator's.
            limits: `min_lower_bound`, `min_mean` and `max_mean` are given as `min_rate` is.
                `baseline` is a run, or its name, than which no evaluator may be clearly worse,
                and `max_drop` the most that a rate or mean may worsen from it, clearly or not.
                A name means the newest run of that name that itself held, and `accept` is the id
                of one whose change was meant.
                `lower_is_better` names your evaluators whose number is a cost, as `max_mean` does.
                `max_latency` is in seconds, at the 95th percentile. `max_cost_per_case` is the
                agent's, in dollars.
        """
        from workbench.analysis.gates.checking import check

        __tracebackhide__ = True
        return check(
            self.reader, Limits.of(min_rate=min_rate, never=never, max_errors=max_errors, **limits)
        )

    def gates(self, **limits: Any) -> GateReport:
        """What `check` finds, without raising."""
        from workbench.analysis.gates.checking import gate_report

        return gate_report(self.reader, Limits.of(**limits))

    def export(self, path: str | os.PathLike[str]) -> Path:
        """Write each output with its scores. An .xlsx file also gets a sheet for each frame."""
        from workbench.analysis.export import export

        return export(self.reader, Path(path))

    def rescore(self, evaluators: Any, *, name: str | None = None, **options: Any) -> Run:
        """A new run that scores the same outputs. `options` are those of `evaluate`."""
        engine = plan_rescore(self.stored, self._agent, evaluators, name, Options(**options))
        with result_of(engine) as run:
            drive(engine)
        return run

    def __getitem__(self, agent: str) -> Run:
        if agent not in self.agents:
            raise InputError(f"The run has no agent {agent!r}. {choices(str(agent), self.agents)}")
        return Run(self.stored, agent)

    def __repr__(self) -> str:
        return display.as_text(self)

    def _repr_html_(self) -> str:
        return display.as_html(self)


def evaluate(
    cases: Any,
    agent: Any,
    evaluators: Any = (),
    *,
    name: str | None = None,
    repeats: int = 1,
    concurrency: int = 32,
    resume: bool = False,
    **options: Any,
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
            unit of evidence, such as "patient".
    """
    engine = plan_run(
        cases, agent, evaluators, name, repeats, resume, Options(concurrency, **options)
    )
    with result_of(engine) as run:
        drive(engine)
    return run


async def aevaluate(
    cases: Any,
    agent: Any,
    evaluators: Any = (),
    *,
    name: str | None = None,
    repeats: int = 1,
    concurrency: int = 32,
    resume: bool = False,
    **options: Any,
) -> Run:
    """`evaluate` on the caller's own event loop, for agents whose clients are bound to it."""
    engine = plan_run(
        cases, agent, evaluators, name, repeats, resume, Options(concurrency, **options)
    )
    with result_of(engine) as run:
        await adrive(engine)
    return run


@contextmanager
def result_of(engine: Engine) -> Iterator[Run]:
    """The run that the block works on. If it is stopped, the error carries what was done."""
    run = Run(engine.run)
    try:
        yield run
    except RunStopped as stop:
        stop.run = run
        raise


def load_run(id_or_name: str) -> Run:
    """The run with this id, or else the newest with this name."""
    return Run(find_run(Workspace.find(), id_or_name))


def checked_run(run: Any) -> Run:
    """A run, given as itself or by its name or id."""
    if isinstance(run, str):
        return load_run(run)
    if not isinstance(run, Run):
        raise InputError(
            f"Expected a run, from wb.evaluate, or its name, but got {type(run).__name__}."
        )
    return run


def list_runs() -> pd.DataFrame:
    """The runs in the workspace, the newest first."""
    import pandas as pd

    columns = ["id", "name", "started", "finished", "cases", "agents", "evaluators", "commit"]
    rows = [
        (
            *(run.id, run.name, pd.Timestamp(run.started), run.finished, run.plan.cases),
            ", ".join(run.plan.agents),
            ", ".join(evaluator["name"] for evaluator in run.plan.evaluators),
            run.plan.commit,
        )
        for run in stored_runs(Workspace.find())
        if run.plan.purpose is None
    ]
    return pd.DataFrame(rows, columns=columns)


class _OldNames:  # TEMPORARY
    def __init__(self, reader: RunReader) -> None:
        self.reader = reader

    def __getattr__(self, name: str) -> Any:
        old = ["run", "agents", "evaluators", "marks", "due", "outputs", "scores"]
        new = "stored agent_names evaluator_names coded_scores planned_scores"
        new += " outputs_frame scores_frame"
        return getattr(self.reader, dict(zip(old, new.split(), strict=True)).get(name, name))
