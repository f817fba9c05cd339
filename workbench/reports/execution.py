"""Running a notebook with papermill, without saving anything."""

from __future__ import annotations

import re
import sys
from dataclasses import dataclass
from typing import Any, TypedDict

import nbformat
from jupyter_client.manager import AsyncKernelManager
from nbclient.exceptions import CellTimeoutError, DeadKernelError
from papermill.clientwrap import PapermillNotebookClient
from papermill.engines import Engine
from papermill.parameterize import parameterize_notebook

from workbench.reports.notebooks import tags
from workbench.secrets import redact_all, remember, remember_environment

_COLOURS = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
_GATE = re.compile(r"\.check\s*\(")
_EXITED = "It exited before the end of the notebook, so a gate may not have been checked."
_WIDGET = "application/vnd.jupyter.widget-view+json"


class EarlyStop(TypedDict):
    """What ended a cell before its last line was done, as `kernel_extension` saw it."""

    error: str
    is_exit: bool
    on_last_line: bool


@dataclass
class Execution:
    """An executed notebook and what it reported, with every API key redacted."""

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
    stops: dict[int, EarlyStop] = {}

    def listen(execute_reply: Any, cell_index: int, **_cell: Any) -> None:
        for payload in execute_reply["content"].get("payload", ()):
            if payload.get("source") == "workbench":
                remember(*payload["keys"])
                gates.extend(payload["gates"])
                runs.update({run["id"]: run for run in payload.get("runs", ())})
                if payload.get("stop"):
                    stops.setdefault(cell_index, payload["stop"])

    remember_environment()
    problem = None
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
        problem = f"It took more than {timeout} s."
    except DeadKernelError:
        problem = "The kernel died, as it does when memory runs out."
    except KeyboardInterrupt:
        problem = "It was interrupted."
    failed = not all(gate["passed"] for report in gates for gate in report["gates"])
    error, cells_left = _find_error(book, problem, stops, failed)
    for cell in book.cells:
        if cell.cell_type == "code":
            cell.outputs = _static_outputs(cell.outputs)
    in_order = sorted(runs.values(), key=lambda run: run["started"])
    book = nbformat.from_dict(redact_all(book))
    return Execution(book, redact_all(in_order), redact_all(gates), redact_all(error), cells_left)


def _find_error(
    book: nbformat.NotebookNode, problem: str | None, stops: dict[int, EarlyStop], failed: bool
) -> tuple[str | None, int]:
    """Return what broke the notebook, and how many cells did not run.

    `stops` has what ended each cell early, as the kernel saw it, and `failed` whether a gate did.
    """
    cells = {n: c for n, c in enumerate(book.cells) if c.cell_type == "code" and c.source.strip()}
    begun = [n for n, cell in cells.items() if cell.metadata.papermill.get("start_time")]
    if not begun:
        return problem or ("No cell ran." if cells else None), len(cells)
    at, left = begun[-1], len(cells) - len(begun)
    last, stop = cells[at], stops.get(at)
    raised = [output for output in last.outputs if output.output_type == "error"]
    if problem:
        last.outputs = []  # The kernel never said which keys this cell met.
    elif stop and stop["is_exit"]:
        problem = _EXITED if not failed and (left or not stop["on_last_line"]) else None
    elif last.metadata.papermill.get("exception"):
        name, value = (raised[-1].ename, raised[-1].evalue) if raised else ("Error", "")
        problem = None if name == "GateFailed" and failed else f"{name}: {value}"
    elif left:
        problem = _EXITED
    if not (problem or failed) and (missed := _missed_gate(cells, begun, stops)):
        at, problem = missed
    own = [c for c in book.cells[: at + 1] if c.cell_type == "code"]
    number = sum("injected-parameters" not in tags(cell) for cell in own)
    return (f"Code cell {number} failed. {problem}" if problem else None), left


def _missed_gate(
    cells: dict[int, Any], begun: list[int], stops: dict[int, EarlyStop]
) -> tuple[int, str] | None:
    """Return the index of a cell whose gate was skipped or cut short, and the reason."""
    for at in (at for at in begun if _GATE.search(cells[at].source)):
        if "skip-execution" in tags(cells[at]):
            return at, "It has a gate, and its skip-execution tag kept it from running."
        if at in stops and not stops[at]["on_last_line"]:
            return at, f"It has a gate, and was cut short by {stops[at]['error']}"
    return None


def _static_outputs(outputs: list[Any]) -> list[Any]:
    """Drop live widgets and colours, and join split streams so that a key in them can be found."""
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
