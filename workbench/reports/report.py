"""`wb.report`: a notebook run from top to bottom, and the three files that come of it."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Any

from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from jupyter_core.utils import run_sync

from workbench import markup
from workbench.analysis.gates.report import Gate, GateReport, write
from workbench.errors import InputError
from workbench.records import now
from workbench.reports import notebooks
from workbench.store.workspace import Workspace
from workbench.text.wording import one_line

if TYPE_CHECKING:
    from workbench._typing import PathLike

EXIT_CODES = {"ok": 0, "gate_failed": 1, "error": 2}
_EXECUTED_KEY = "workbench_report"


@dataclass(repr=False)
class Report:
    """The outcome of `wb.report`, and the paths of the three files that it wrote."""

    summary: dict[str, Any]
    """What the JSON file holds."""
    gates: list[GateReport]
    page: Path
    notebook: Path
    json: Path

    @property
    def status(self) -> str:
        """One of `ok`, `gate_failed` and `error`."""
        return self.summary["status"]

    def __repr__(self) -> str:
        error = [one_line(self.summary["error"], 2000)] if self.summary["error"] else []
        written = [f"Wrote {path}" for path in (self.page, self.notebook, self.json)]
        return "\n".join([*map(repr, self.gates), *error, *written])

    def _repr_html_(self) -> str:
        """The verdicts alone, since the page has the cases."""
        rows = [[gate.badge, gate.lead] for each in self.gates for gate in each.in_order]
        error = [one_line(self.summary["error"], 2000)] if self.summary["error"] else []
        headlines = error and ["The report did not finish."]
        title = " ".join([*headlines, *(each.headline for each in self.gates)]) or "Report"
        body = markup.table(["", "result"], rows) if rows else ""
        return markup.card(title, body, [f"Open {self.page} for the whole report."], error)


def report(
    notebook: PathLike,
    parameters: Mapping[str, Any] | None = None,
    *,
    out: PathLike = "reports",
    timeout: int | None = None,
) -> Report:
    """Run a notebook, and write a page, the executed notebook and a JSON summary.

    The files are written whether or not a gate or a cell fails.

    Args:
        notebook: An .ipynb file, or the name of a template: "regression" or "monitoring".
        parameters: Values for the names in the notebook's cell tagged "parameters".
        out: The folder for the three files.
        timeout: The seconds that one cell may take. By default there is no limit.

    Returns:
        A `Report`, with `.status` ("ok", "gate_failed" or "error"), `.gates`, `.summary`, and the
        paths `.page`, `.notebook` and `.json`.
    """
    if timeout is not None and timeout < 1:
        raise InputError(f"timeout is {timeout}. Expected 1 second or more.")
    source = notebooks.find(notebook)
    template = source.stem if source in notebooks.TEMPLATES.values() else None
    with _start_kernel(template) as kernel:
        # These take as long to import as the kernel takes to start, so both happen at once.
        import nbformat

        from workbench.engine import git_commit
        from workbench.reports.execution import execute
        from workbench.reports.page import as_page

        book = notebooks.read(source)
        values = notebooks.parameters_for(book, parameters or {})
        page, executed, summary_file = _paths(source, Path(out).expanduser())
        started, clock = now(), monotonic()
        done = execute(kernel, book, values, timeout)
    gates = [
        GateReport(each["run"], each["run_id"], each["commit"], [Gate(**g) for g in each["gates"]])
        for each in done.gates
    ]
    status = "error" if done.error else "ok" if all(gates) else "gate_failed"
    summary = {
        "notebook": source.name,
        "status": status,
        "exit_code": EXIT_CODES[status],
        "error": done.error,
        "cells_not_run": done.cells_left,
        "started": started,
        "seconds": round(monotonic() - clock, 2),
        "commit": git_commit(),
        "parameters": values,
        "gates": [
            each | {"passed": bool(own)} for each, own in zip(done.gates, gates, strict=True)
        ],
        "runs": done.runs,
    }
    done.book.metadata[_EXECUTED_KEY] = True
    write(executed, nbformat.writes(done.book))
    write(summary_file, json.dumps(summary, indent=2, ensure_ascii=False) + "\n")
    write(page, as_page(done.book, summary, gates))
    return Report(summary, gates, page, executed, summary_file)


def _paths(source: Path, folder: Path) -> list[Path]:
    """Return the three files' paths, cleared so that a killed job leaves no old verdict."""
    paths = [folder / f"{source.stem}.{ending}" for ending in ("html", "ipynb", "json")]
    if folder.suffix in (".html", ".ipynb", ".json"):
        raise InputError(f"{folder} is a file's name. Name a folder for the report's three files.")
    if paths[1].exists() and (paths[1].samefile(source) or not _is_executed(paths[1])):
        raise InputError(f"The report would overwrite the notebook {paths[1]}. Use another folder.")
    for path in paths:
        write(path, "").unlink()
    return paths


def _is_executed(path: Path) -> bool:
    return f'"{_EXECUTED_KEY}": true'.encode() in path.read_bytes()


@contextmanager
def _start_kernel(template: str | None) -> Iterator[AsyncKernelManager]:
    """Start a kernel in this Python and this workspace, without waiting until it is ready.

    Meanwhile a template's kernel imports its sections, so that its first cell need not.
    """
    arguments = ["--ext=workbench.reports.kernel_extension", "--HistoryManager.hist_file=:memory:"]
    if template:
        arguments.append(f"--IPKernelApp.code_to_run=import workbench.reports.{template}")
    # With no folder to search, "python3" is this interpreter, whatever else is installed.
    kernel = AsyncKernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    environment = os.environ | {
        "WORKBENCH_DIR": str(Workspace.find().folder),
        "PLOTLY_RENDERER": "plotly_mimetype",
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]),
    }
    run_sync(kernel.start_kernel)(
        extra_arguments=arguments,
        env=environment,
        # The kernel echoes what its subprocesses print, which would reach the log with its keys.
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    try:
        yield kernel
    finally:
        if run_sync(kernel.is_alive)():
            run_sync(kernel.shutdown_kernel)(now=True)
