"""Where a rater's labels are, when evaluating again has made a run that does not hold them."""

from __future__ import annotations

from collections import defaultdict

from workbench.analysis.labels import latest
from workbench.annotation.session import Session
from workbench.store.labels import read_labels
from workbench.store.lineage import Population
from workbench.store.runs import run_with_id
from workbench.text.wording import counted


def earlier_work(session: Session) -> str:
    """Say which run of the same cases or name the rater last labelled, if its outputs differ."""
    queue, run = session.queue, session.queue.run
    names, own = {question.name for question in queue.questions}, Population.of(run)
    elsewhere = defaultdict(set)
    history = read_labels(run.workspace, rater=session.rater)
    for label in sorted(latest(history), key=lambda each: each.at, reverse=True):
        if label.evaluator in names and own.is_that_of(label.source_run):
            break  # They have moved on to this run.
        if label.evaluator in names and label.source_run and not queue.ids_of(label.item):
            elsewhere[label.source_run].add(label.item)
    for id, items in elsewhere.items():
        other = run_with_id(run.workspace, id)
        if other and (
            other.plan.cases_hash == run.plan.cases_hash or (run.name and other.name == run.name)
        ):
            return (
                f"You labelled {counted(len(items), 'output')} of an earlier run, and this run's "
                "outputs differ. Those labels are safe. To go on with them, give this panel "
                f'wb.load_run("{id}") in place of the run.'
            )
    return ""
