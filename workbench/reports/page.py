"""A report's page: its gates, then the notebook's words and outputs, which can't act or fetch."""

from __future__ import annotations

import base64
import re
from collections.abc import Iterator
from html import unescape
from pathlib import Path
from typing import Any

import nbformat
import nh3
from markdown_it import MarkdownIt

from workbench.analysis.gates.report import GateReport
from workbench.reports.notebooks import tags
from workbench.text.wording import truncated
from workbench.views import bundle

MAX_TEXT = 20_000
PLOT = "application/vnd.plotly.v1+json"
Block = dict[str, Any]

_MARKDOWN_CELLS = MarkdownIt("commonmark").enable(["table", "strikethrough"])
# What code prints may quote a model, so there tags, links and images stay as they were typed.
_MARKDOWN_OUTPUTS = MarkdownIt("commonmark", {"html": False}).enable("table")
_MARKDOWN_OUTPUTS.disable(["link", "image", "autolink", "reference"])
_ATTRIBUTES = {
    "*": {"style", "dir", "lang", "title", "colspan", "rowspan"},
    "a": {"href"},
    "img": {"src", "alt", "width", "height"},
    "audio": {"src", "controls"},
    "source": {"src", "type"},
    "ol": {"start"},
    "details": {"open"},
}


def as_page(book: nbformat.NotebookNode, summary: dict[str, Any], gates: list[GateReport]) -> str:
    shown = list(_blocks(book))
    title = Path(summary["notebook"]).stem.replace("_", " ")
    if shown and (found := re.match(r"<h1>(.*?)</h1>", shown[0].get("prose", ""), re.S)):
        title = unescape(re.sub("<[^>]*>", "", found[1]))
        shown[0] = {"prose": found.string[found.end() :]}
    checks = [
        {"run": each.run, "passed": gate.passed, "lead": gate.lead, "detail": gate.detail}
        | {"cases": gate.cases}
        for each in gates
        for gate in each.in_order
    ]
    libraries = []
    if any("plot" in block for block in shown):
        from plotly.offline import get_plotlyjs

        libraries.append(get_plotlyjs())
    data = summary | {"title": title, "blocks": shown, "gates": checks, "runs": None}
    return bundle.page(title, "report", data, libraries=libraries)


def _blocks(book: nbformat.NotebookNode) -> Iterator[Block]:
    for cell in book.cells:
        if "remove-cell" in tags(cell):
            continue
        if cell.cell_type == "markdown":
            yield {"prose": _sanitised(_MARKDOWN_CELLS.render(_with_attachments(cell)), links=True)}
        elif cell.cell_type == "code":
            yield from filter(None, map(_block, cell.outputs))
            if cell.metadata.papermill.get("status") != "completed":
                return  # Later prose would describe results that aren't there.


def _with_attachments(cell: nbformat.NotebookNode) -> str:
    source = cell.source
    for name, forms in cell.get("attachments", {}).items():
        for kind, data in forms.items():
            source = source.replace(f"attachment:{name}", f"data:{kind};base64,{data}")
    return source


def _block(output: nbformat.NotebookNode) -> Block | None:
    if output.output_type == "stream":
        return _text(output.text) if output.name == "stdout" else None
    if output.output_type == "error" or output.metadata.get("workbench_gates"):
        return None  # The page opens with these.
    data = output.data
    if PLOT in data:
        return {"plot": {"data": data[PLOT].get("data"), "layout": data[PLOT].get("layout")}}
    if "text/html" in data:
        return {"html": _sanitised(data["text/html"], links=False)}
    if "text/markdown" in data:
        return {"prose": _sanitised(_MARKDOWN_OUTPUTS.render(data["text/markdown"]), links=False)}
    if svg := data.get("image/svg+xml"):
        return {"image": f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}"}
    for kind in "image/png", "image/jpeg", "image/gif":
        if kind in data:
            return {"image": f"data:{kind};base64,{data[kind]}"}
    return _text(data.get("text/plain", ""))


def _text(text: str) -> Block | None:
    text = truncated(text, MAX_TEXT, "\n… The executed notebook has the rest.")
    return {"text": text.rstrip()} if text.strip() else None


def _sanitised(html: str, links: bool) -> str:
    def kept(_tag: str, name: str, value: str) -> str | None:
        refused = {
            "href": not (links and re.match("https?:|mailto:", value)),
            "src": not value.startswith(("data:image/", "data:audio/")),
            "style": bool(re.search(r"\\|(url|image|image-set|src)\(", value, re.I)),
        }
        return None if refused.get(name) else value

    return nh3.clean(
        html.encode(errors="replace").decode(),
        tags=nh3.ALLOWED_TAGS | {"audio", "source", "tfoot"},
        attributes=_ATTRIBUTES,
        attribute_filter=kept,
        url_schemes={"http", "https", "mailto", "data"},
    )
