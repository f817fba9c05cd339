"""Random labels on the run that `reuse=` copied from, as a sample of the outputs that it shares."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from workbench.analysis.items import hash_of
from workbench.analysis.labels import latest
from workbench.records import Label
from workbench.store.labels import read_labels
from workbench.store.runs import StoredRun, run_with_id


class Inherited(NamedTuple):
    labels: list[Label]
    new_rows: list[int]
    """The rows whose outputs those labels had no chance of being drawn from."""


def inherited_labels(run: StoredRun, history: list[Label]) -> dict[str, Inherited]:
    """By evaluator, those of the earlier run that has the most of the labels in `history`."""
    found: dict[str, Inherited] = {}
    for source in _sources(run) if history else ():
        origins = source.origins() - run.origins()
        if not (drawn := _drawn(history, origins)):
            continue
        rows, then = run.item_rows(), {item for item, _ in source.item_rows()}
        new_rows = [row for item, row in rows if item not in then]
        gone = then - {item for item, _ in rows}
        given = _drawn(read_labels(run.workspace, source), origins)
        for name in {label.evaluator for label in drawn}:
            own = [label for label in drawn if label.evaluator == name]
            sample = {hash_of(label.item) for label in given if label.evaluator == name}
            is_most = name not in found or len(own) > len(found[name].labels)
            if is_most and not _was_weeded(sample, gone, len(then)):
                found[name] = Inherited(own, new_rows)
    return found


def _sources(run: StoredRun) -> Iterator[StoredRun]:
    while run.plan.reused_from and (source := run_with_id(run.workspace, run.plan.reused_from)):
        yield (run := source)


def _drawn(history: Iterable[Label], origins: set[str]) -> list[Label]:
    return latest(
        x for x in history if x.picked == "random" and x.blind and x.source_run in origins
    )


def _was_weeded(sample: set[str], gone: set[str], total: int) -> bool:
    """Whether labelled items left beyond chance, as when the cases that people failed are edited.

    The labels that remain would then flatter the outputs that nobody read.
    """
    from scipy.stats import hypergeom

    lost = len(sample & gone)
    return bool(lost and hypergeom.sf(lost - 1, total, len(sample), len(gone)) < 0.05)
