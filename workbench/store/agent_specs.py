"""What a run keeps of each of its agents."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from workbench.store.runs import StoredRun, save_check, saved_checks


@dataclass
class AgentSpec:
    """An agent's model, prompt, tools and settings, as far as they could be seen."""

    kind: str
    """Such as "chat_agent", "tool_agent", "function" or "chain"."""
    model: str | None = None
    server: str | None = None
    model_settings: dict[str, Any] = field(default_factory=dict)
    prompt: str = ""
    tools: list[dict[str, Any]] | str = field(default_factory=list)
    """Their schemas, or the field in which each case has its own."""
    settings: dict[str, Any] = field(default_factory=dict)
    unseen: str = ""
    """What is missing from this, in words."""
    version: str | None = None
    """The hash that it must have when it is made again. None if it can't be."""
    price: Sequence[float] | None = None
    timeout: float | None = None


def save_agent_specs(run: StoredRun, specs: Sequence[AgentSpec | None]) -> None:
    """Keep one for each of the run's agents, among its checks."""
    named = zip(run.plan.agents, specs, strict=True)
    if kept := [[name, asdict(spec)] for name, spec in named if spec]:
        save_check(run, {"agent_specs": kept})


def agent_specs(run: StoredRun) -> dict[str, AgentSpec]:
    """By name. Recorded outputs have none, and nor has a run of format 1."""
    kept = next((each["agent_specs"] for each in saved_checks(run) if "agent_specs" in each), ())
    return {name: AgentSpec(**spec) for name, spec in kept}
