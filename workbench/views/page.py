"""A run as one HTML file that opens anywhere, offline."""

from __future__ import annotations

import os
from pathlib import Path

import numpy as np
from plotly.offline import get_plotlyjs

from workbench.errors import InputError
from workbench.files.export import replacing
from workbench.runs.run import Run, checked_run
from workbench.views import bundle, media, plots
from workbench.views.filters import RowFinder
from workbench.views.results import overview, row_views

MAX_ROWS = 200_000


def save_page(run: Run | str, path: str | os.PathLike[str]) -> Path:
    """Write the summary, a chart and every row of a run as one self-contained page."""
    run = checked_run(run)
    path = Path(path).expanduser()
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise InputError(f'"{path}" is not a name for a page. Give one that ends in .html.')
    finder = RowFinder(run)
    if len(finder.numbers) > MAX_ROWS:
        raise InputError(
            f"The run has {len(finder.numbers):,} rows, and a page holds up to {MAX_ROWS:,}. "
            'Use wb.widgets.results(run) or run.export("results.csv").'
        )
    charts = [plots.leaderboard(run)] if len(run.agents) > 1 else []
    data = overview(run) | {
        "started": run.stored.started,
        "id": run.id,
        "charts": [chart.to_plotly_json() for chart in [*charts, plots.scores(run)]],
        "batches": [bundle.browser_json(row_views(run, batch)) for batch in finder.batches()],
        "texts": finder.texts,
        "fields": [[name, finder.values(name)] for name in finder.field_names],
        "outcomes": [
            [name, {key: np.flatnonzero(mask) for key, mask in finder.outcomes(name).items()}]
            for name in [None, *run.evaluators]
        ],
    }
    data["media"] = media.for_page(data["batches"])
    html = bundle.page(str(data["title"]), "run_page", data, libraries=[get_plotlyjs()])
    with replacing(path) as draft:
        draft.write_text(html, encoding="utf-8")
    return path
