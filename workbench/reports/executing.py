"""Running a notebook with papermill, in this Python and this workspace, without saving anything."""

from __future__ import annotations

import os
import re
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import nbformat
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient.exceptions import CellTimeoutError, DeadKernelError
from papermill.engines import NBClientEngine
from papermill.parameterize import parameterize_notebook

from workbench.reports.kernel import SOURCE
from workbench.reports.notebooks import tags
from workbench.secrets import redact_all, remember, remember_environment
from workbench.store.workspace import Workspace

_COLOURS = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
_WIDGET = "application/vnd.jupyter.widget-view+json"


@dataclass
class Execution:
    """All of it has its keys hidden."""

    book: nbformat.NotebookNode
    runs: list[dict[str, Any]] = field(default_factory=list)
    gates: list[dict[str, Any]] = field(default_factory=list)
    error: str | None = None
    """What broke the notebook. A failed gate stops it, but does not break it."""
    cells_left: int = 0


class _OwnKernel(AsyncKernelManager):
    def __init__(self, **settings: Any) -> None:
        # With no folder to search, "python3" is this interpreter, whatever else is installed.
        super().__init__(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]), **settings)

    async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
        environment = os.environ | {
            "WORKBENCH_DIR": str(Workspace.find().folder),
            "PLOTLY_RENDERER": "plotly_mimetype",
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]),
        }
        # The kernel echoes what its subprocesses print, which would reach the log with its keys.
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        await super().start_kernel(**options, env=environment, **quiet)


def execute(
    book: nbformat.NotebookNode, parameters: dict[str, Any], timeout: int | None = None
) -> Execution:
    if parameters:
        book = parameterize_notebook(book, parameters, kernel_name="python3", language="python")
    runs: dict[str, dict[str, Any]] = {}
    gates: list[dict[str, Any]] = []

    def listen(execute_reply: Any, **_cell: Any) -> None:
        for payload in execute_reply["content"].get("payload", ()):
            if payload.get("source") == SOURCE:
                remember(*payload["keys"])
                gates.extend(payload["gates"])
                runs.update({run["id"]: run for run in payload.get("runs", ())})

    remember_environment()
    lost = None
    try:
        NBClientEngine.execute_notebook(
            book,
            "python3",
            progress_bar=sys.stderr.isatty(),
            execution_timeout=timeout,
            start_timeout=300,
            kernel_manager_class=_OwnKernel,
            extra_arguments=["--ext=workbench.reports.kernel"],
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
