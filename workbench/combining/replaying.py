"""What one agent produced in a stored run, for a new run to build on."""

from __future__ import annotations

from collections import defaultdict

from workbench.agents.base import AgentFailed, BadCase
from workbench.engine import reusable_outputs
from workbench.records import Output
from workbench.run import Run

Produced = dict[tuple[str, int], Output | AgentFailed | BadCase]
"""By case id and repeat: the output, the agent's own failure, or a gap that is not its fault."""


def produced_by(run: Run) -> Produced:
    ids, (agent,) = run.reader.case_ids, run.agents
    found: Produced = defaultdict(lambda: BadCase("The run stopped before this case."))
    for (position, repeat), made in reusable_outputs(run.stored, agent).items():
        found[ids[position], repeat] = made
    return found
