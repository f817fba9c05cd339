"""`wb.report`: a notebook run from top to bottom, and the three files that come of it."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from time import monotonic
from typing import Any

from workbench.analysis.gates.files import write
from workbench.analysis.gates.report import Gate, GateReport
from workbench.errors import InputError
from workbench.records import now
from workbench.reports import notebooks
from workbench.reports.starting import own_kernel
from workbench.text.wording import one_line

EXIT_CODES = {"ok": 0, "gate_failed": 1, "error": 2}
_MARK = "workbench_report"


@dataclass(repr=False)
class Report:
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


def report(
    notebook: str | os.PathLike[str],
    parameters: Mapping[str, Any] | None = None,
    *,
    out: str | os.PathLike[str] = "reports",
    timeout: int | None = None,
) -> Report:
    """Run a notebook, or a template by its name, and write a page, the notebook and a summary.

    They go to the folder `out`, whether or not a gate or a cell fails: see `status`.
    `timeout` is the seconds that one cell may take.
    """
    if timeout is not None and timeout < 1:
        raise InputError(f"timeout is {timeout}. Expected 1 second or more.")
    source = notebooks.find(notebook)
    template = source.stem if source in notebooks.TEMPLATES.values() else None
    with own_kernel(template) as kernel:
        # These take as long to import as the kernel takes to start, so both happen at once.
        import nbformat

        from workbench.engine.planning import git_commit
        from workbench.reports.executing import execute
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
    done.book.metadata[_MARK] = True
    write(executed, nbformat.writes(done.book))
    write(summary_file, json.dumps(summary, indent=2, ensure_ascii=False) + "\n")
    write(page, as_page(done.book, summary, gates))
    return Report(summary, gates, page, executed, summary_file)


def _paths(source: Path, folder: Path) -> list[Path]:
    """Ready to be written, and cleared: a job that is killed must not leave yesterday's verdict."""
    paths = [folder / f"{source.stem}.{ending}" for ending in ("html", "ipynb", "json")]
    if folder.suffix in (".html", ".ipynb", ".json"):
        raise InputError(f"{folder} is a file's name. Name a folder for the report's three files.")
    if paths[1].exists() and (paths[1].samefile(source) or not _is_executed(paths[1])):
        raise InputError(f"The report would overwrite the notebook {paths[1]}. Use another folder.")
    for path in paths:
        write(path, "").unlink()
    return paths


def _is_executed(path: Path) -> bool:
    return f'"{_MARK}": true'.encode() in path.read_bytes()
