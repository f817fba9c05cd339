"""`reuse=`: which outputs and scores of an earlier run stand for those of a new one."""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from itertools import product

from workbench.errors import InputError
from workbench.store.reuse import copy_rows, same_cases
from workbench.store.runs import CaseRow, Plan, StoredRun, public_plan
from workbench.store.workspace import Workspace
from workbench.tables.scripts import SCRIPT_ID, script_named_in


@dataclass(frozen=True)
class Reuse:
    """A run whose work is not to be paid for again."""

    run: StoredRun
    agents: Sequence[str]
    """Those of its agents that may be reused."""
    check_part: Callable[[Collection[str], Collection[int]], None]
    """Is given the agents and the cases' positions, if only some cases are reused. It may raise."""


def _unbroken(same: dict[int, int], cases: list[CaseRow]) -> dict[int, int]:
    """Leave out every turn of a script that changed, since its turns are one conversation."""
    scripts = {
        position: name
        for position, (_, _, text, _) in enumerate(cases if len(same) < len(cases) else ())
        if f'"{SCRIPT_ID}"' in text and (name := script_named_in(json.loads(text))) is not None
    }
    changed = {name for position, name in scripts.items() if position not in same}
    return {position: at for position, at in same.items() if scripts.get(position) not in changed}


class Reusable:
    """What a new run can copy. Making one raises `InputError` if that is wrong, or nothing."""

    def __init__(
        self, reuse: Reuse, workspace: Workspace, plan: Plan, cases: list[CaseRow], scores: bool
    ) -> None:
        self._source = source = reuse.run
        self._called, was = f'the run "{source.name or source.id}"', source.plan
        if source.workspace.path != workspace.path:
            raise InputError(
                f"reuse is {self._called}, which is in another workspace: "
                f"{source.workspace.folder}. Bring it here with wb.merge_workspace."
            )
        if was.purpose == "baseline":
            raise InputError(
                f"reuse is the file {source.name}, which does not say what agent made its outputs. "
                "Pass a run of this workspace, or its name."
            )
        public = public_plan(plan)
        self._agents = self._same_agents(public, reuse.agents)
        if not (positions := _unbroken(same_cases(source, cases), cases)):
            raise InputError(
                f"There is nothing to reuse: no case has the same id, content and fields as in "
                f"{self._called}. wb.diff_cases(run.cases, cases) shows what changed."
            )
        if len(positions) < was.cases:
            reuse.check_part(self._agents.values(), positions.values())

        numbers = [
            ([*public.agents].index(new), [*was.agents].index(old))
            for new, old in self._agents.items()
        ]
        # A provider's failure is tried again. An agent's own stands, or retrying would flatter it.
        done = {each.row for each in source.output_rows(status=("ok", "agent_error"))}
        self._rows = {
            plan.row(agent, position, repeat): row
            for (position, at), repeat, (agent, old) in product(
                positions.items(), range(min(plan.repeats, was.repeats)), numbers
            )
            if (row := was.row(old, at, repeat)) in done
        }

        specs, self._evaluators = [*public.evaluators], dict[int, int]()
        for number, spec in enumerate(public.evaluators if scores else ()):
            same = [
                old
                for old, each in enumerate(was.evaluators)
                if (each.get("score_of", each["name"]), each["version"])
                == (spec["name"], spec["version"])
            ]
            # Of a function's named scores, the first has its place and the others come last.
            for old in same:
                place = number if old == same[0] else len(specs)
                if "score_of" in was.evaluators[old]:
                    specs[place : place + 1] = [was.evaluators[old]]
                self._evaluators[place] = old
        self.plan = replace(
            plan, evaluators=specs, reused_from=source.id, reused_rows=len(self._rows)
        )

    def _same_agents(self, plan: Plan, offered: Sequence[str]) -> dict[str, str]:
        """Each new agent's name in the earlier run. One that is new in every way is left out."""
        was = {name: self._source.plan.agents[name] for name in offered}
        same = {name: name for name, version in plan.agents.items() if was.get(name) == version}
        for name, version in plan.agents.items():
            renamed = [old for old in was if was[old] == version and old not in same.values()]
            if renamed and name not in same:
                same[name] = renamed[0]
        changed = [name for name in plan.agents if name in was and name not in same]
        if changed or not same:
            raise InputError(
                f'The agent "{(changed or [*plan.agents])[0]}" has changed since {self._called}, '
                "whose outputs are therefore not its own. Leave out reuse= or, to reuse the other "
                "agents of a dict, give this one a new name. A function or chain changes with its "
                "code, and with the helpers and values that it reaches."
            )
        return same

    def copy_to(self, run: StoredRun) -> None:
        copy_rows(run, self._source, self._rows, self._evaluators, self._agents)
