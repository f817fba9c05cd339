"""One turn of a simulation: what the agent may see, and when it is asked again."""

from __future__ import annotations

from typing import Any

from workbench.agents.mocks import MOCKS
from workbench.agents.pauses import ON_PAUSE
from workbench.records import Case, Output
from workbench.text.names import in_any_case

MAX_SILENT_STEPS = 5
"""How often an agent that only calls tools, and runs none, is asked for words in one turn."""


def fields_for_agent(case: Case) -> dict[str, Any]:
    """Return the fields of a scenario that the agent may see."""
    own = {name: in_any_case(case.fields, name) for name in (MOCKS, ON_PAUSE)}
    return case.fields.get("agent_fields", {}) | {k: v for k, v in own.items() if v is not None}


def ends_turn(step: Output, hang_up: str | None) -> bool:
    """False if the agent only called tools, and waits for their results."""
    hangs_up = any(call["name"] == hang_up for call in step.tool_calls)
    return bool(hangs_up or step.text.strip() or step.messages or not step.tool_calls)
