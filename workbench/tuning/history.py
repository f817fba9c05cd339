"""An agent lab's cases in two halves, and its versions as the workspace keeps them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd

from workbench.alignment.judge_lab import Half
from workbench.analysis.clustering import cluster_codes
from workbench.analysis.items import split_of
from workbench.errors import InputError
from workbench.records import Case, case_hash, digest
from workbench.run import Run
from workbench.store.reuse import same_cases
from workbench.store.runs import CaseRow, StoredRun, save_check, saved_checks, stored_runs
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
    outdated: set[Half] = field(default_factory=set, repr=False)
    """The halves whose cases have changed a little since their run."""

    @property
    def is_tested(self) -> bool:
        return "sealed" in self.runs and self.runs["sealed"].finished

    def take(self, half: Half, run: StoredRun, is_current: bool = True) -> None:
        self.outdated = self.outdated - {half} if is_current else self.outdated | {half}
        self.runs, self.seen[half] = self.runs | {half: Run(run)}, (run.id, run.count_scores())

    def has_work(self, half: Half) -> bool:
        run = self.runs.get(half)
        return half in self.outdated or not (run and run.finished) or run.stored.has_errors()


class History:
    """The versions of a lab's name. Each of their runs has a record among its checks.

    Args:
        setup: A hash of the evaluators and options. Versions that ran with others are set aside.
        cases: By half. So are those that ran on mostly other cases.
    """

    def __init__(
        self, workspace: Workspace, name: str, setup: str, cases: Mapping[Half, list[CaseRow]]
    ) -> None:
        self._name, self._setup = name, setup
        self._hashes = {half: digest(own) for half, own in cases.items()}
        found: dict[int, Version] = {}
        numbers = set()
        for run in reversed(stored_runs(workspace)):
            checks = saved_checks(run) if (run.name or "").startswith(f"{name} v") else []
            record = next((each["agent_lab"] for each in checks if "agent_lab" in each), None)
            if not record or record["name"] != name:
                continue
            numbers.add(number := record["number"])
            half = record["half"]
            is_current = record.get("cases") == self._hashes[half]
            if record["setup"] == setup and (is_current or _is_akin(run, cases[half])):
                own = found.setdefault(number, Version(number, record["prompt"], record["version"]))
                own.test = max(own.test, record["test"])
                if is_current or half in own.outdated or half not in own.runs:
                    own.take(half, run, is_current)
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
        if half == "sealed" and "sealed" not in version.runs:
            same = SEALED, run.plan.cases_hash
            plans = (each.plan for each in stored_runs(run.workspace) if each.id != run.id)
            met = sum((plan.purpose, plan.cases_hash) == same for plan in plans)
            version.test = max([met, *(v.test + 1 for v in self.versions if "sealed" in v.runs)])
        self._last = max(self._last, version.number)
        record = {key: getattr(version, key) for key in ("number", "prompt", "version", "test")}
        record |= {
            "name": self._name,
            "setup": self._setup,
            "half": half,
            "cases": self._hashes[half],
        }
        save_check(run, {"agent_lab": record})

    def update(self, version: Version, half: Half, run: StoredRun) -> None:
        """Take in a run that has ended."""
        version.take(half, run)
        if version not in self.versions:
            self.versions = [*self.versions, version]


def _is_akin(run: StoredRun, cases: list[CaseRow]) -> bool:
    return 2 * len(same_cases(run, cases)) >= max(len(cases), run.plan.cases)
