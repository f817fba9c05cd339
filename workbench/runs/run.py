"""The result of one `evaluate`."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workbench.errors import InputError, RunStopped, choices
from workbench.files.cases import Cases
from workbench.runs import display
from workbench.runs.engine import Engine, Options
from workbench.runs.planning import plan_rescore
from workbench.runs.watching import drive
from workbench.store.runs import StoredRun, find_run, stored_runs
from workbench.store.workspace import Workspace

if TYPE_CHECKING:
    import pandas as pd

    from workbench.runs.tables import Tables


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
    def tables(self) -> Tables:
        from workbench.runs.tables import Tables

        return Tables(self.stored, self._agent)

    @cached_property
    def outputs(self) -> pd.DataFrame:
        """One row for each agent, case and repeat."""
        return self.tables.outputs()

    @cached_property
    def scores(self) -> pd.DataFrame:
        """One row for each agent, case, repeat and evaluator."""
        return self.tables.scores()

    def summary(self, by: str | Sequence[str] | None = None) -> pd.DataFrame:
        """Each evaluator's pass rate or mean, with a 95% interval, for each value of a field."""
        from workbench.runs.summary import summarise

        return summarise(self.tables, by)

    def leaderboard(self) -> pd.DataFrame:
        """One row an agent, the best first. `rate` is the share that passed every evaluator."""
        from workbench.runs.summary import leaderboard

        return leaderboard(self.tables)

    def failures(self) -> pd.DataFrame:
        """The scores that failed or met an error, beside what was said."""
        from workbench.runs.reading import failures

        return failures(self.tables)

    def export(self, path: str | os.PathLike[str]) -> Path:
        """Write each output with its scores. An .xlsx file also gets a sheet for each frame."""
        from workbench.runs.reading import export

        return export(self, Path(path))

    def rescore(self, evaluators: Any, *, name: str | None = None, **options: Any) -> Run:
        """A new run that scores the same outputs. `options` are those of `evaluate`."""
        engine = plan_rescore(self.stored, self._agent, evaluators, name, Options(**options))
        with result_of(engine) as run:
            drive(engine)
        return run

    def __getitem__(self, agent: str) -> Run:
        if agent not in self.agents:
            raise InputError(f'The run has no agent "{agent}". {choices(str(agent), self.agents)}')
        return Run(self.stored, agent)

    def __repr__(self) -> str:
        return display.as_text(self)

    def _repr_html_(self) -> str:
        return display.as_html(self)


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
