"""The seeded shuffle in which a run takes its cases. Any first part of it is a random sample."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from hashlib import blake2b

from workbench.analysis.clustering import may_be_linked
from workbench.engine import Order
from workbench.errors import InputError
from workbench.records import Case
from workbench.store.runs import StoredRun


def shuffled(ids: Sequence[str], clusters: Iterable[int] | None, seed: int = 0) -> Order:
    """Whole clusters, ordered by a hash of the seed and their least id.

    So the file's order plays no part, and a new case leaves the others' order as it was.
    """
    if clusters is None:
        members, names = [[position] for position in range(len(ids))], ids
    else:
        by_cluster: dict[int, list[int]] = {}
        for position, cluster in enumerate(clusters):
            by_cluster.setdefault(cluster, []).append(position)
        members = [*by_cluster.values()]
        names = [min(ids[position] for position in own) for own in members]
    texts = (f"{seed} {name}".encode(errors="replace") for name in names)
    keys = [blake2b(text, digest_size=8).digest() for text in texts]
    return [members[n] for n in sorted(range(len(members)), key=keys.__getitem__)]


class Shuffle:
    """Gives the order of a stored run, by the clusters that its figures will rest on."""

    def __init__(self, seed: int = 0) -> None:
        if isinstance(seed, bool) or not hasattr(seed, "__index__"):
            raise InputError(f"seed is {seed!r}. Expected a whole number.")
        self.seed = int(seed)

    def __call__(self, run: StoredRun, cases: Sequence[Case]) -> Order:
        clusters = None
        if run.plan.cluster or may_be_linked(cases):
            from workbench.analysis.reader import RunReader  # pandas is slow to import.

            clusters = RunReader(run).clusters.tolist()
        return shuffled([case.id for case in cases], clusters, self.seed)
