"""A run as one HTML file that opens anywhere, offline."""

from __future__ import annotations

import base64
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import orjson
from plotly.offline import get_plotlyjs

from workbench.errors import InputError
from workbench.memory import gc_paused
from workbench.run import checked_run
from workbench.tables.writer import replacing
from workbench.views import bundle, media, plots
from workbench.views.filters import BATCH, RowFinder, search_texts
from workbench.views.results import overview, row_views

if TYPE_CHECKING:
    from workbench._typing import PathLike, RunLike

MAX_ROWS = 200_000


def save_page(run: RunLike, path: PathLike) -> Path:
    """Write the summary, a chart and every row of a run as one page that works offline.

    Args:
        run: A run, or its name or id.
        path: The file to write. Its name ends in .html.

    Returns:
        The path that was written.

    Example:
        >>> run = wb.evaluate([{"input": "hi"}], lambda input: input, progress=False)
        >>> wb.save_page(run, "results.html").name
        'results.html'
    """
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
        "rows": len(finder.numbers),
        "batch": BATCH,
        "fields": [[name, finder.values(name)] for name in finder.field_names],
    }
    pieces = bundle.page_in_pieces(
        str(data["title"]), "run_page", data, _blocks(finder), [get_plotlyjs()]
    )
    with gc_paused(), replacing(path) as draft, draft.open("wb") as file:
        file.writelines(map(str.encode, pieces))
    return path


def _blocks(finder: RowFinder) -> Iterator[tuple[str, str]]:
    """Yield the blocks that the browser unpacks on demand: outcomes, rows, texts and files."""
    run, files = finder.run, []
    outcomes = [
        [name, {key: mask.astype(np.uint8) for key, mask in finder.outcomes(name).items()}]
        for name in [None, *run.evaluators]
    ]
    yield "outcomes", _packed(_json(outcomes))
    for place, numbers in enumerate(finder.batches()):
        batch = _json(row_views(run, numbers))
        files += media.named_in(batch)
        yield f"rows-{place}", _packed(batch)
        yield f"texts-{place}", _packed(_json(search_texts(run, numbers)))
    yield from media.for_page(files)


def _json(data: Any) -> bytes:
    try:
        return orjson.dumps(data, option=orjson.OPT_SERIALIZE_NUMPY)
    except orjson.JSONEncodeError:  # orjson is ten times as quick, but refuses lone surrogates.
        return bundle.browser_json(data).encode()


def _packed(content: bytes) -> str:
    return base64.b64encode(zlib.compress(content, 4)).decode()
