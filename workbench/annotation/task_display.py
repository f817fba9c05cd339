"""A task at a glance, as text for a terminal and as HTML for a cell."""

from __future__ import annotations

from collections import Counter
from html import escape
from typing import TYPE_CHECKING

from workbench.text.wording import counted
from workbench.views import bundle

if TYPE_CHECKING:
    from workbench.annotation.tasks import Task

_ROW = '<tr style="background:none">'


def title(task: Task) -> str:
    return task.name or ", ".join(question.name for question in task.questions)


def framed(heading: str, about: str, body: str, notes: list[str], foot: str) -> str:
    """A card in the panels' style. `body` is HTML, and the rest is text."""
    notices = "".join(f'<div class="wb-notice wb-warn">{escape(note)}</div>' for note in notes)
    return (
        f'<style>{bundle.styles()}</style><div class="wb wb-panel tex2jax_ignore mathjax_ignore">'
        f'<div class="wb-bar"><b>{escape(heading)}</b><span class="wb-muted">{escape(about)}</span>'
        f'</div><div class="wb-pad wb-stack">{body}{notices}</div>'
        f'<div class="wb-foot">{escape(foot)}</div></div>'
    )


def as_text(task: Task) -> str:
    table = task.progress().drop(columns="last_active").to_string(index=False)
    return "\n".join(
        [f"Task {title(task)}: {_headline(task)}", "", table, "", *_notes(task), _foot(task)]
    )


def as_html(task: Task) -> str:
    rows = ""
    for row in task.progress().itertuples():
        cells = [
            escape(row.rater),
            f'<progress value="{row.done}" max="{row.assigned}" style="display:block"></progress>',
            f"{row.done:,} of {row.assigned:,}",
            f"{row.skipped:,}",
            f"{row.last_active:%d %b, %H:%M} UTC" if row.last_active.tzinfo else "not yet",
        ]
        tds = "".join(f"<td>{cell}</td>" for cell in cells)
        rows += f"{_ROW}{tds}</tr>"
    heads = "".join(f"<th>{head}</th>" for head in ("Rater", "", "Done", "Skipped", "Last active"))
    table = f'<table class="wb-table" style="margin:0">{_ROW}{heads}</tr>{rows}</table>'
    return framed(title(task), _headline(task), table, _notes(task), _foot(task))


def _shared(task: Task) -> int:
    seen = Counter(place for share in task.stored.plan["raters"].values() for place in share)
    return sum(raters > 1 for raters in seen.values())


def _headline(task: Task) -> str:
    items = counted(len(task.stored.plan["items"]), "item")
    return f'{items} from "{task.run.name or task.run.id}" · {_shared(task):,} shared'


def _notes(task: Task) -> list[str]:
    notes = [task.stored.plan["note"]]
    if len(task.raters) > 1 and not _shared(task):
        notes.append("No item has two raters, so their agreement can't be measured. Try overlap=2.")
    return [note for note in notes if note]


def _foot(task: Task) -> str:
    return (
        f'Hand it out with .serve() or .packets(folder). Reopen it with wb.load_task("{task.id}").'
    )
