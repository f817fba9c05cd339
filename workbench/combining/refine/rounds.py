"""A refined agent's rounds, as the agents of a new run."""

from __future__ import annotations

from typing import Any

from workbench.agents.base import Agent, BadCase
from workbench.combining.replaying import Produced, produced_by
from workbench.errors import InputError
from workbench.evaluators.steps import ROUNDS
from workbench.records import Case, Output
from workbench.run import Run, checked_run, evaluate


def by_round(run: Run, evaluators: Any, **options: Any) -> Run:
    run = checked_run(run)
    parts = {name: produced_by(run[name]) for name in run.agents}
    most = {
        name: max(map(len, map(_rounds, part.values())), default=0) for name, part in parts.items()
    }
    if len(refined := [name for name in parts if most[name]]) != 1:
        gaps = (made for part in parts.values() for made in part.values())
        why = "" if refined else next((f" {g}" for g in gaps if isinstance(g, BadCase)), "")
        raise InputError(
            f"The run has {len(refined)} refined agents with outputs. Expected one, as in "
            f'by_round(run["agent name"]).{why}'
        )
    (name,) = refined
    agents = {f"round {n + 1}": _Round(parts[name], n, run.id) for n in range(most[name])}
    if len(agents) > 1:
        agents["round 2"].caveat = (
            "Only answers that failed were tried again, so the evaluators that gave feedback can "
            "rise by chance alone. Trust other evaluators or labels."
        )
    return evaluate(run.cases, agents, evaluators, repeats=run.stored.plan.repeats, **options)


def _rounds(made: Any) -> list[dict[str, Any]]:
    return (made.steps or {}).get(ROUNDS, []) if isinstance(made, Output) else []


class _Round(Agent):
    needs = ()
    meters_itself = True

    def __init__(self, produced: Produced, number: int, source: str) -> None:
        self._produced, self._number, self.name = produced, number, source

    async def answer(self, case: Case, repeat: int = 0) -> Output:
        if not isinstance(made := self._produced[case.id, repeat], Output):
            raise type(made)(*made.args)
        return Output(**_rounds(made)[: self._number + 1][-1]["output"])
