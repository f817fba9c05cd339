"""`wb.load_labels`: a file of labelled outputs as a run."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from workbench.analysis.labelled_outputs import CLUSTER, cases_of, read_labelled
from workbench.run import Run, evaluate
from workbench.store.labels import append_labels

if TYPE_CHECKING:
    from workbench._typing import PathLike


def load_labels(path: PathLike, name: str | None = None) -> Run:
    """Bring a file of labelled outputs into this workspace, as in a fresh checkout.

    Args:
        path: A file that `wb.save_labels(path, run, layout="outputs")` wrote.
        name: What to call the run. By default, the file's name without its ending.

    Returns:
        A run of those outputs, with their labels, for `wb.Lab`, `wb.align` or `rescore`.
    """
    path = Path(path).expanduser()
    labelled = read_labelled(path)
    cases = cases_of(labelled)
    run = evaluate(cases, None, name=name or path.stem, cluster=CLUSTER, progress=False)
    append_labels(run.stored.workspace, [each.label for each in labelled])
    return run
