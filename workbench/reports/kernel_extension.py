"""Runs inside a report's kernel, and reports the runs, gates and keys of each cell.

They travel in the cell's reply, which, unlike an output, never becomes part of the notebook.
"""

from __future__ import annotations

import ast
import gc
import json
import traceback
from dataclasses import asdict
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

import pandas as pd
from IPython.display import display

from workbench import secrets
from workbench.analysis.gates.checking import listeners
from workbench.analysis.gates.report import GateFailed, GateReport
from workbench.run import Run

if TYPE_CHECKING:
    from workbench.reports.execution import EarlyStop


def load_ipython_extension(shell: Any) -> None:
    pd.set_option("styler.format.escape", "html")  # Else df.style makes markup of a model's text.
    displays = shell.display_formatter.ipython_display_formatter
    displays.for_type_by_name("plotly.basedatatypes", "BaseFigure", _show_plot)
    checked: list[GateReport] = []
    reported: WeakSet[Run] = WeakSet()
    listeners.append(checked.append)

    def after_cell(result: Any) -> None:
        gates = [*map(asdict, checked)]
        payload: dict[str, Any] = {"source": "workbench", "keys": secrets.known(), "gates": gates}
        # A magic such as %%capture runs a cell within the cell, and each writes its own payload.
        shell.payload_manager.write_payload(payload, single=False)
        payload["stop"] = _early_stop(result, shell)
        checked.clear()
        runs = {run for run in list(shell.user_ns.values()) if isinstance(run, Run)} - {*reported}
        reported.update(runs)
        payload["runs"] = [
            _run_summary(Run(run.stored) if _has_some_agents_only(run) else run) for run in runs
        ]

    shell.events.register("post_run_cell", after_cell)
    gc.freeze()  # The kernel's exit then need not walk the libraries' objects.


def _early_stop(result: Any, shell: Any) -> EarlyStop | None:
    """Return what ended a cell early, or None if it finished or only failed a gate."""
    error = result and (result.error_before_exec or result.error_in_exec)
    if error is None or isinstance(error, GateFailed):
        return None
    is_exit = isinstance(error, SystemExit) and not error.code
    return {
        "error": f"{type(error).__name__}: {error}",
        "is_exit": is_exit,
        "on_last_line": is_exit
        and _on_last_line(error, shell.transform_cell(result.info.raw_cell)),
    }


def _on_last_line(error: BaseException, source: str) -> bool:
    """Whether the cell's last statement is itself the exit, and not a call that led to one."""
    _, *frames = traceback.extract_tb(error.__traceback__)
    last = ast.parse(source).body[-1]
    is_simple = isinstance(last, ast.Expr | ast.Raise)
    return is_simple and len(frames) == 1 and (frames[0].lineno or 0) >= last.lineno


def _show_plot(figure: Any) -> None:
    """Display a figure as plotly would, but without its import of nbformat, which is slow."""
    display({"application/vnd.plotly.v1+json": json.loads(figure.to_json())}, raw=True)


def _has_some_agents_only(run: Run) -> bool:
    return len(run.agents) < len(run.stored.plan.agents)


def _run_summary(run: Run) -> dict[str, Any]:
    plan = run.stored.plan
    return {
        "id": run.id,
        "name": run.name,
        "started": run.stored.started,
        "commit": plan.commit,
        "finished": run.finished,
        "cases": plan.cases,
        "cost": run.cost,
        "summary": json.loads(run.summary().to_json(orient="records")),
    }
