"""Random labels on the run that `reuse=` copied from, as a sample of the outputs that it shares."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from workbench.analysis.items import hash_of
from workbench.analysis.labels import latest
from workbench.records import Label
from workbench.store.labels import labels_on_items
from workbench.store.lineage import Population, reused_sources
from workbench.store.runs import StoredRun


class Inherited(NamedTuple):
    labels: list[Label]
    new_rows: list[int]
    """The rows whose outputs those labels had no chance of being drawn from."""


def inherited_labels(run: StoredRun, history: list[Label]) -> dict[str, Inherited]:
    """By evaluator, those of the earlier run that has the most of the labels in `history`."""
    found: dict[str, Inherited] = {}
    here = Population.of(run)
    for source in reused_sources(run) if history else ():
        if not (drawn := _drawn(history, source.population, here)):
            continue
        rows, (then, total) = run.item_rows(), source.items()
        new_rows = [row for item, row in rows if item not in then]
        kept = {item for item, _ in rows if item in then}
        given = _drawn(labels_on_items(run.workspace, then), source.population, here)
        for name in {label.evaluator for label in drawn}:
            own = [label for label in drawn if label.evaluator == name]
            sample = {hash_of(label.item) for label in given if label.evaluator == name}
            is_most = name not in found or len(own) > len(found[name].labels)
            if is_most and not _was_weeded(sample, kept, total):
                found[name] = Inherited(own, new_rows)
    return found


def _drawn(history: Iterable[Label], source: Population, here: Population) -> list[Label]:
    """The blind labels in the source's sample, unless they are in this run's own."""
    return latest(
        x for x in history if x.blind and source.has_in_sample(x) and not here.has_in_sample(x)
    )


def _was_weeded(sample: set[str], kept: set[str], total: int) -> bool:
    """Whether labelled items left beyond chance, as when the cases that people failed are edited.

    The labels that remain would then flatter the outputs that nobody read.
    """
    from scipy.stats import hypergeom

    lost = len(sample - kept)
    return bool(lost and hypergeom.sf(lost - 1, total, len(sample), total - len(kept)) < 0.05)
