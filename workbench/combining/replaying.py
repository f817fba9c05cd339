"""What one agent produced in a stored run, for a new run to build on."""

from __future__ import annotations

from collections import defaultdict

from workbench.agents.base import AgentFailed, BadCase
from workbench.engine import recording
from workbench.records import Output
from workbench.run import Run

Produced = dict[tuple[str, int], Output | AgentFailed | BadCase]
"""By case id and repeat: the output, the agent's own failure, or a gap that is not its fault."""


def produced_by(run: Run) -> Produced:
    stored, ids = run.stored, run.tables.case_ids
    found: Produced = defaultdict(lambda: BadCase("The run stopped before this case."))
    originals = recording.Originals(stored)
    for row, status, record, error in stored.select(
        "row, status, record, error", "outputs", run.where
    ):
        _, position, repeat = stored.plan.place(row)
        made = recording.Produced.from_store(stored, status, record, error)
        failure = AgentFailed if status == "agent_error" else BadCase
        found[ids[position], repeat] = made.output or failure(error)
        if loss := originals.loss_in_output(position, made):
            found[ids[position], repeat] = BadCase(loss)
    return found
