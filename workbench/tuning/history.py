"""An agent lab's cases in two halves, and its versions as the workspace keeps them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import pandas as pd

from workbench.alignment.judge_lab import Half
from workbench.analysis.clustering import cluster_codes
from workbench.analysis.items import split_of
from workbench.errors import InputError
from workbench.records import Case, case_hash
from workbench.run import Run
from workbench.store.runs import StoredRun, save_check, saved_checks, stored_runs
from workbench.store.workspace import Workspace
from workbench.text.wording import counted

SEALED = "sealed"
"""The purpose of a run on the sealed half, which keeps it out of every list."""


def halves_of(cases: Sequence[Case], cluster: str | None) -> dict[Half, list[Case]]:
    """Split as for labels, but that a cluster goes whole, where the case with its least id does."""
    ids, fields = [case.id for case in cases], pd.DataFrame([case.fields for case in cases])
    codes = cluster_codes(ids, fields, cluster, dict(enumerate(cases))).tolist()
    first = {codes[at]: cases[at] for at in sorted(range(len(ids)), key=ids.__getitem__)[::-1]}
    half = {code: split_of(case_hash(case), case) for code, case in first.items()}
    halves: dict[Half, list[Case]] = {"tune": [], "sealed": []}
    for code, case in zip(codes, cases, strict=True):
        halves[half[code]].append(case)
    if not all(halves.values()):
        raise InputError(
            f"A lab needs cases to tune on and cases to seal, but {counted(len(cases), 'case')} "
            f"in {counted(len(first), 'cluster')} left one half empty. Add more cases."
        )
    return halves


@dataclass(eq=False)
class Version:
    """One prompt on one agent."""

    number: int
    prompt: str
    version: str = field(repr=False)
    """A hash of the prompt and the agent."""
    runs: dict[Half, Run] = field(default_factory=dict, repr=False)
    """A run that goes on is replaced, so what was worked out from one can be kept."""
    seen: dict[Half, tuple[str, int]] = field(default_factory=dict, repr=False)
    """Each run's id, and how many scores it had when it was taken in."""
    test: int = field(default=0, repr=False)
    """How many runs had met the sealed cases before this one."""

    @property
    def is_tested(self) -> bool:
        return "sealed" in self.runs and self.runs["sealed"].finished

    def take(self, half: Half, run: StoredRun) -> None:
        self.runs, self.seen[half] = self.runs | {half: Run(run)}, (run.id, run.count_scores())

    def has_work(self, half: Half) -> bool:
        run = self.runs.get(half)
        return not (run and run.finished) or run.stored.has_errors()


class History:
    """The versions of a lab's name. Each of their runs has a record among its checks.

    Args:
        setup: A hash of the cases and evaluators. Versions that ran on others are set aside.
    """

    def __init__(self, workspace: Workspace, name: str, setup: str) -> None:
        self._name, self._setup = name, setup
        found: dict[int, Version] = {}
        numbers = set()
        for run in reversed(stored_runs(workspace)):
            checks = saved_checks(run) if (run.name or "").startswith(f"{name} v") else []
            record = next((each["agent_lab"] for each in checks if "agent_lab" in each), None)
            if not record or record["name"] != name:
                continue
            numbers.add(number := record["number"])
            if record["setup"] == setup:
                own = found.setdefault(number, Version(number, record["prompt"], record["version"]))
                own.take(record["half"], run)
                own.test = max(own.test, record["test"])
        self.versions = [found[n] for n in sorted(found) if "tune" in found[n].runs]
        self.set_aside = len(numbers - found.keys())
        self._last = max(numbers, default=0)

    @property
    def state(self) -> list[tuple[str, int]]:
        """It changes when one of the runs is made, deleted or worked on."""
        return [each for version in self.versions for each in version.seen.values()]

    def find(self, version: str) -> Version | None:
        return next((each for each in self.versions if each.version == version), None)

    def new(self, prompt: str, version: str) -> Version:
        """The next version. It is listed once it has a run."""
        return Version(self._last + 1, prompt, version)

    def run_name(self, version: Version, half: Half) -> str:
        return f"{self._name} v{version.number}" + ", sealed" * (half == "sealed")

    def record(self, version: Version, half: Half, run: StoredRun) -> None:
        """Note that a run which is about to begin is this version's."""
        if half == "sealed":
            same = SEALED, run.plan.cases_hash
            plans = (each.plan for each in stored_runs(run.workspace) if each.id != run.id)
            version.test = sum((plan.purpose, plan.cases_hash) == same for plan in plans)
        self._last = max(self._last, version.number)
        record = {key: getattr(version, key) for key in ("number", "prompt", "version", "test")}
        record |= {"name": self._name, "setup": self._setup, "half": half}
        save_check(run, {"agent_lab": record})

    def update(self, version: Version, half: Half, run: StoredRun) -> None:
        """Take in a run that has ended."""
        version.take(half, run)
        if version not in self.versions:
            self.versions = [*self.versions, version]
