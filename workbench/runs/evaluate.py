"""`wb.evaluate` and `wb.aevaluate`."""

from __future__ import annotations

from typing import Any

from workbench.runs.engine import Options
from workbench.runs.planning import plan_run
from workbench.runs.run import Run, result_of
from workbench.runs.watching import adrive, drive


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
