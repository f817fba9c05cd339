"""Running a notebook with papermill, without saving anything."""

from __future__ import annotations

import re
import sys
from dataclasses import dataclass
from typing import Any

import nbformat
from jupyter_client.manager import AsyncKernelManager
from nbclient.exceptions import CellTimeoutError, DeadKernelError
from papermill.clientwrap import PapermillNotebookClient
from papermill.engines import Engine
from papermill.parameterize import parameterize_notebook

from workbench.reports.notebooks import tags
from workbench.secrets import redact_all, remember, remember_environment

_COLOURS = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
_WIDGET = "application/vnd.jupyter.widget-view+json"


@dataclass
class Execution:
    """All of it has its keys hidden."""

    book: nbformat.NotebookNode
    runs: list[dict[str, Any]]
    gates: list[dict[str, Any]]
    error: str | None
    """What broke the notebook. A failed gate stops it, but does not break it."""
    cells_left: int


class _Engine(Engine):
    """Shuts down the kernel that it is given, where papermill's own would leave it connected."""

    @classmethod
    def execute_managed_notebook(cls, nb_man: Any, kernel_name: str, **options: Any) -> None:
        PapermillNotebookClient(nb_man, kernel_name=kernel_name, **options).execute(cleanup_kc=True)


def execute(
    kernel: AsyncKernelManager,
    book: nbformat.NotebookNode,
    parameters: dict[str, Any],
    timeout: int | None,
) -> Execution:
    if parameters:
        book = parameterize_notebook(book, parameters, kernel_name="python3", language="python")
    runs: dict[str, dict[str, Any]] = {}
    gates: list[dict[str, Any]] = []

    def listen(execute_reply: Any, **_cell: Any) -> None:
        for payload in execute_reply["content"].get("payload", ()):
            if payload.get("source") == "workbench":
                remember(*payload["keys"])
                gates.extend(payload["gates"])
                runs.update({run["id"]: run for run in payload.get("runs", ())})

    remember_environment()
    lost = None
    try:
        _Engine.execute_notebook(
            book,
            "python3",
            progress_bar=sys.stderr.isatty(),
            km=kernel,
            timeout=timeout,
            startup_timeout=300,
            on_cell_executed=listen,
            store_widget_state=False,
        )
    except CellTimeoutError:
        lost = f"It took more than {timeout} s."
    except DeadKernelError:
        lost = "The kernel died, as it does when memory runs out."
    except KeyboardInterrupt:
        lost = "It was interrupted."
    error, cells_left = _ending(book, lost)
    for cell in book.cells:
        if cell.cell_type == "code":
            cell.outputs = _static(cell.outputs)
    in_order = sorted(runs.values(), key=lambda run: run["started"])
    book = nbformat.from_dict(redact_all(book))
    return Execution(book, redact_all(in_order), redact_all(gates), redact_all(error), cells_left)


def _ending(book: nbformat.NotebookNode, lost: str | None) -> tuple[str | None, int]:
    """What broke the notebook, and how many cells did not run."""
    cells = [c for c in book.cells if c.cell_type == "code" and c.source.strip()]
    begun = [cell for cell in cells if cell.metadata.papermill.get("start_time")]
    if not begun:
        return lost, len(cells)
    last, left = begun[-1], len(cells) - len(begun)
    if lost:
        last.outputs = []  # The kernel never said which keys this cell met.
    elif last.metadata.papermill.get("exception"):
        raised = [output for output in last.outputs if output.output_type == "error"]
        name, value = (raised[-1].ename, raised[-1].evalue) if raised else ("Error", "")
        if name != "GateFailed" and (name, value or "0") != ("SystemExit", "0"):
            lost = f"{name}: {value}"
    own = [c for c in book.cells if c.cell_type == "code" and "injected-parameters" not in tags(c)]
    number = sum(bool(cell.metadata.papermill.get("start_time")) for cell in own)
    return lost and f"Code cell {number} failed. {lost}", left


def _static(outputs: list[Any]) -> list[Any]:
    """Outputs that need no kernel, and whose text is whole, so that a key in it can be found."""
    kept: list[Any] = []
    for output in outputs:
        if output.output_type == "error":
            output.traceback = [_COLOURS.sub("", line) for line in output.traceback]
        elif output.output_type == "stream":
            if kept and kept[-1].get("name") == output.name:
                output.text = kept.pop().text + output.text
            output.text = _COLOURS.sub("", output.text)
        elif output.data.pop(_WIDGET, None) and "text/html" not in output.data:
            continue  # Such as a progress bar.
        kept.append(output)
    return kept
