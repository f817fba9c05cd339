"""A run or a comparison as one HTML file that opens anywhere, offline."""

from __future__ import annotations

import base64
import math
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import orjson
from plotly.offline import get_plotlyjs

from workbench.analysis.compare import Comparison
from workbench.analysis.correcting import labelled
from workbench.analysis.label_notes import Verdicts, verdicts_in
from workbench.analysis.leaderboard import headline_of
from workbench.analysis.summary import details
from workbench.errors import InputError
from workbench.memory import gc_paused
from workbench.run import Run, checked_run
from workbench.tables.writer import replacing
from workbench.views import bundle, comparison, media, plots
from workbench.views.filters import BATCH, RowFinder
from workbench.views.flips import CHANGES
from workbench.views.results import RowView, overview, row_views

if TYPE_CHECKING:
    import pandas as pd
    import plotly.graph_objects as go

    from workbench._typing import PathLike, RunLike

MAX_ROWS = 200_000
MAX_GROUPS = 12


def save_page(run: RunLike | Comparison, path: PathLike) -> Path:
    """Write the summary, a chart and every row of a run as one page that works offline.

    Args:
        run: A run, or its name or id. Given what `wb.compare` returns, the page has the verdicts
            and the cases that changed.
        path: The file to write. Its name ends in .html.

    Returns:
        The path that was written.

    Example:
        >>> run = wb.evaluate([{"input": "hi"}], lambda input: input, progress=False)
        >>> wb.save_page(run, "results.html").name
        'results.html'
    """
    path = Path(path).expanduser()
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise InputError(f'"{path}" is not a name for a page. Give one that ends in .html.')
    page = _of_comparison(run) if isinstance(run, Comparison) else _of_run(checked_run(run))
    fields = [(name, page.finder.values(name)) for name in page.finder.field_names]
    data = page.data | {
        "started": page.finder.run.stored.started,
        "charts": [chart.to_plotly_json() for chart in page.charts],
        "rows": len(page.places),
        "batch": BATCH,
        "fields": fields,
    }
    pieces = bundle.page_in_pieces(
        str(data["title"]), "run_page", data, _blocks(page, fields), [get_plotlyjs()]
    )
    with gc_paused(), replacing(path) as draft, draft.open("wb") as file:
        file.writelines(map(str.encode, pieces))
    return path


class _Page(NamedTuple):
    data: dict[str, Any]
    charts: list[go.Figure]
    finder: RowFinder
    places: np.ndarray
    """Where each of the page's rows stands among the finder's."""
    outcomes: dict[str | None, dict[str, np.ndarray]]
    """By evaluator, a mask for each outcome."""
    batches: Iterator[tuple[list[RowView], list[str]]]
    """Rows, and what a search reads in them."""


def _of_run(run: Run) -> _Page:
    finder = RowFinder(run)
    _check_size(len(finder.numbers))
    shown, (headline, unused, _) = overview(run), headline_of(run.reader)
    unused |= details(run.reader.plan.evaluators)
    lines = [line for line in shown["summary"] if line["evaluator"] not in unused]
    lines.sort(key=lambda line: (run.agents.index(line["agent"]), line["evaluator"] != headline))
    # A run's panel shows no labels, lest a judge be tuned on the sealed ones.
    people = verdicts_in(labelled(run.reader))
    if people:
        shown["notes"].append(
            "In the list below, a labelled output passes or fails as people said."
        )
    return _Page(
        shown | {"source": f"Run {run.id}", "lead": _lead(run, headline), "summary": lines},
        _charts(run),
        finder,
        np.arange(len(finder.numbers)),
        _outcomes(finder, people),
        ((row_views(run, numbers, people), finder.texts(numbers)) for numbers in finder.batches()),
    )


def _outcomes(finder: RowFinder, people: Verdicts) -> dict[str | None, dict[str, np.ndarray]]:
    """The finder's outcomes for all evaluators and for each, with people's verdicts first."""
    names = finder.run.evaluators
    found = {name: finder.outcomes(name) for name in [None, *names]}
    places = finder.numbers.searchsorted([row for row, _ in people])
    for at, ((_, name), passed) in zip(places, people.items(), strict=True):
        found[name]["passed"][at], found[name]["failed"][at] = passed, not passed
        found[name]["error"][at] = found[name]["n/a"][at] = False
    for at in places:
        failed, broken = (any(found[n][kind][at] for n in names) for kind in ("failed", "error"))
        whole = found[None]
        whole["failed"][at], whole["error"][at] = failed, broken
        whole["passed"][at] = not (failed or broken)
    return found


def _lead(run: Run, headline: str | None) -> str | None:
    """Say who leads and whether clearly, where one evaluator ranks several agents."""
    if not headline or len(run.agents) < 2:
        return None
    first, second = run.leaderboard()["agent"][:2]
    pairs = math.comb(len(run.agents), 2)
    try:
        found = Comparison(run[second].reader, run[first].reader, evaluators=headline, among=pairs)
    except InputError:  # The run stopped before both had reached a case.
        return None
    if not found.table["n"].any():
        return None
    is_clear = (found.table["verdict"] == "better").all()
    lead = "and is clearly" if is_clear else "but these cases do not show that it is"
    words = run.reader.plan.evaluators[run.evaluators.index(headline)].get("measures")
    by = f"{headline} ({words})" if words else headline
    return f"{first} ranks first by {by}, {lead} better than the next, {second}."


def _charts(run: Run) -> list[go.Figure]:
    """The last goes beneath the summary. Error rates are shown by condition and language too."""
    has_error_rate = any(spec.get("is_error_rate") for spec in run.reader.plan.evaluators)

    def splits(field: str) -> bool:
        values = {*map(str, run.reader.fields.get(field, ()))}
        return has_error_rate and 1 < len(values) <= MAX_GROUPS

    return [
        *([plots.leaderboard(run)] if len(run.agents) > 1 else []),
        *([plots.robustness(run)] if splits("condition") else []),
        plots.scores(run, "language" if splits("language") else None),
    ]


def _of_comparison(compared: Comparison) -> _Page:
    finder = comparison.FlipFinder(compared)
    cases, candidate = finder.flips_of(None).drop_duplicates("case_id"), finder.finders["candidate"]
    _check_size(len(cases))

    def outcomes(flips: pd.DataFrame) -> dict[str, np.ndarray]:
        parts = {"changed": flips} | {each: flips[flips["change"] == each] for each in CHANGES}
        return {
            name: cases["case_id"].isin(own["case_id"]).to_numpy() for name, own in parts.items()
        }

    batches = (cases.iloc[start : start + BATCH] for start in range(0, len(cases), BATCH))
    ids = dict.fromkeys(side.id for side in compared.sides.values())
    return _Page(
        comparison.overview(compared) | {"source": " → ".join(f"Run {id}" for id in ids)},
        [plots.differences(compared)],
        candidate,
        candidate.numbers.searchsorted(cases["candidate_row"]),
        {name: outcomes(finder.flips_of(name)) for name in [None, *compared.evaluators]},
        ((finder.views(batch), finder.texts(batch)) for batch in batches),
    )


def _check_size(rows: int) -> None:
    if rows > MAX_ROWS:
        raise InputError(
            f"The run has {rows:,} rows, and a page holds up to {MAX_ROWS:,}. "
            'Use wb.widgets.results(run) or run.export("results.csv").'
        )


def _blocks(page: _Page, fields: list[tuple[str, list[str]]]) -> Iterator[tuple[str, str]]:
    """Yield the blocks that the browser unpacks on demand."""
    files = []
    outcomes = [
        [name, {key: mask.astype(np.uint8) for key, mask in masks.items()}]
        for name, masks in page.outcomes.items()
    ]
    yield "outcomes", _packed(_json(outcomes))
    for place, (name, values) in enumerate(fields):
        yield f"field-{place}", _packed(_json(page.finder.places(name, values)[page.places]))
    for place, (rows, texts) in enumerate(page.batches):
        batch = _json(rows)
        files += media.named_in(batch)
        yield f"rows-{place}", _packed(batch)
        yield f"texts-{place}", _packed(_json(texts))
    yield from media.for_page(files)


def _json(data: Any) -> bytes:
    try:
        return orjson.dumps(data, option=orjson.OPT_SERIALIZE_NUMPY)
    except orjson.JSONEncodeError:  # orjson is ten times as quick, but refuses lone surrogates.
        return bundle.browser_json(data).encode()


def _packed(content: bytes) -> str:
    return base64.b64encode(zlib.compress(content, 4)).decode()
