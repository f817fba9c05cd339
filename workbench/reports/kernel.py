"""Runs inside a report's kernel, and says after each cell what runs, gates and keys it has met.

That travels in the cell's reply, which, unlike an output, never becomes part of the notebook.
"""

from __future__ import annotations

import gc
import json
from dataclasses import asdict
from typing import Any
from weakref import WeakSet

import pandas as pd
from IPython.display import display

from workbench import secrets
from workbench.runs.gates.checking import listeners
from workbench.runs.gates.report import GateReport
from workbench.runs.run import Run


def load_ipython_extension(shell: Any) -> None:
    pd.set_option("styler.format.escape", "html")  # Else df.style makes markup of a model's text.
    displays = shell.display_formatter.ipython_display_formatter
    displays.for_type_by_name("plotly.basedatatypes", "BaseFigure", _show_plot)
    checked: list[GateReport] = []
    told: WeakSet[Run] = WeakSet()
    listeners.append(checked.append)

    def tell(_result: Any) -> None:
        gates = [*map(asdict, checked)]
        payload = {"source": "workbench", "keys": secrets.known(), "gates": gates}
        shell.payload_manager.write_payload(payload)
        checked.clear()
        runs = {run for run in list(shell.user_ns.values()) if isinstance(run, Run)} - {*told}
        told.update(runs)
        payload["runs"] = [_described(Run(run.stored) if _is_part(run) else run) for run in runs]

    shell.events.register("post_run_cell", tell)
    gc.freeze()  # The kernel's exit then need not walk the libraries' objects.


def _show_plot(figure: Any) -> None:
    """What plotly would show. Its own way imports nbformat, which can take over a second."""
    display({"application/vnd.plotly.v1+json": json.loads(figure.to_json())}, raw=True)


def _is_part(run: Run) -> bool:
    return len(run.agents) < len(run.stored.plan.agents)


def _described(run: Run) -> dict[str, Any]:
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
