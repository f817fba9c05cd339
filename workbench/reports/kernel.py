"""Runs inside a report's kernel, and says after each cell what runs, gates and keys it has met.

That travels in the cell's reply, which, unlike an output, never becomes part of the notebook.
"""

from __future__ import annotations

import json
from dataclasses import asdict
from typing import Any
from weakref import WeakSet

import pandas as pd

from workbench import secrets
from workbench.runs.gates.checking import listeners
from workbench.runs.gates.report import GateReport
from workbench.runs.run import Run

SOURCE = "workbench"


def load_ipython_extension(shell: Any) -> None:
    pd.set_option("styler.format.escape", "html")  # Else df.style makes markup of a model's text.
    checked: list[GateReport] = []
    told: WeakSet[Run] = WeakSet()
    listeners.append(checked.append)

    def tell(_result: Any) -> None:
        payload = {"source": SOURCE, "keys": secrets.known(), "gates": [*map(asdict, checked)]}
        shell.payload_manager.write_payload(payload)
        checked.clear()
        runs = {run for run in list(shell.user_ns.values()) if isinstance(run, Run)} - {*told}
        told.update(runs)
        payload["runs"] = [_described(Run(run.stored) if _is_part(run) else run) for run in runs]

    shell.events.register("post_run_cell", tell)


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
