"""The one engine: planning, jobs, budgets, progress and Dask.

Other packages use the names below, and `engine.jobs` to call an agent or evaluator inside a job.
"""

from workbench.engine.billing import Bills
from workbench.engine.budget import Budget
from workbench.engine.evaluation import Evaluation
from workbench.engine.options import (
    AllRunOptions,
    EvaluateOptions,
    NamedRunOptions,
    RunOptions,
    StepOptions,
    check_options,
)
from workbench.engine.planning import PILOT_KEPT_S, NewRun, Rescore, git_commit
from workbench.engine.recording import reusable_outputs
from workbench.engine.reuse import Reuse
from workbench.engine.schedule import Order, Referee

__all__ = [
    "PILOT_KEPT_S",
    "AllRunOptions",
    "Bills",
    "Budget",
    "EvaluateOptions",
    "Evaluation",
    "NamedRunOptions",
    "NewRun",
    "Order",
    "Referee",
    "Rescore",
    "Reuse",
    "RunOptions",
    "StepOptions",
    "check_options",
    "git_commit",
    "reusable_outputs",
]
