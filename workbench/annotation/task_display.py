"""How a task and its links are displayed in a terminal or a cell."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from workbench.markup import NO_MATH, Html, tag
from workbench.store.tasks import StoredTask
from workbench.text.wording import counted
from workbench.views import bundle

if TYPE_CHECKING:
    import pandas as pd


def framed(heading: str, about: str, body: Html, notes: list[str], footer: str) -> str:
    """Return a card in the style of the panels."""
    notices = [tag("div", note, class_="wb-notice wb-warn") for note in notes]
    panel = tag(
        "div",
        tag("div", tag("b", heading), tag("span", about, class_="wb-muted"), class_="wb-bar"),
        tag("div", body, notices, class_="wb-pad wb-stack"),
        tag("div", footer, class_="wb-foot"),
        class_=f"wb wb-panel {NO_MATH}",
    )
    return str(tag("style", Html(bundle.styles())) + panel)


def as_text(task: StoredTask, run_name: str, progress: pd.DataFrame) -> str:
    table = progress.drop(columns="last_active").to_string(index=False)
    heading = f"Task {task.title}: {_headline(task, run_name)}"
    return "\n".join([heading, "", table, "", *_notes(task), _footer(task)])


def as_html(task: StoredTask, run_name: str, progress: pd.DataFrame) -> str:
    rows = [[tag("th", head) for head in ("Rater", "", "Done", "Skipped", "Last active")]]
    for row in progress.itertuples():
        cells = [
            row.rater,
            tag("progress", value=row.done, max=row.assigned, style="display:block"),
            f"{row.done:,} of {row.assigned:,}",
            f"{row.skipped:,}",
            f"{row.last_active:%d %b, %H:%M} UTC" if row.last_active.tzinfo else "not yet",
        ]
        rows.append([tag("td", cell) for cell in cells])
    body = [tag("tr", row, style="background:none") for row in rows]
    table = tag("table", body, class_="wb-table", style="margin:0")
    return framed(task.title, _headline(task, run_name), table, _notes(task), _footer(task))


def _count_shared(task: StoredTask) -> int:
    """Return how many items have more than one rater."""
    seen = Counter(index for share in task.plan["raters"].values() for index in share)
    return sum(raters > 1 for raters in seen.values())


def _headline(task: StoredTask, run_name: str) -> str:
    items = counted(len(task.plan["items"]), "item")
    return f'{items} from "{run_name}" · {_count_shared(task):,} shared'


def _notes(task: StoredTask) -> list[str]:
    notes = [task.plan["note"]]
    if len(task.raters) > 1 and not _count_shared(task):
        notes.append("No item has two raters, so their agreement can't be measured. Try overlap=2.")
    return [note for note in notes if note]


def _footer(task: StoredTask) -> str:
    return (
        f'Hand it out with .serve() or .packets(folder). Reopen it with wb.load_task("{task.id}").'
    )
