"""One version of a judge, scored on the labelled items as an ordinary run."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from workbench.errors import InputError
from workbench.evaluators.judge import Judge
from workbench.loops import run_sync
from workbench.runs.engine import Options
from workbench.runs.items import Item
from workbench.runs.planning import plan_run
from workbench.runs.watching import drive
from workbench.store.workspace import Workspace


class _Stopped(Exception):
    pass


class Trial:
    """Verdicts are stored as they arrive, so one that is stopped loses nothing."""

    def __init__(self, judge: Judge, items: Sequence[Item], **options: Any) -> None:
        if (home := items[0].run.workspace) != Workspace.find():
            raise InputError(
                f"The run is in {home.folder}, which is no longer the workspace in use. Set "
                "WORKBENCH_DIR to it, or go back to the folder in which the run was loaded."
            )
        cases = [replace(item.case, id=item.id, output=item.output) for item in items]
        settings = Options(purpose="trial", **options)
        self._engine = plan_run(cases, None, [judge], None, 1, False, settings)
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._work, name="workbench-trial", daemon=True)
        self.judge, self.total = judge, len(items)
        self.error: Exception | None = None
        """What ended a trial that ran in the background, such as a wrong key."""

    def run(self) -> None:
        """To the end, with a progress bar."""
        drive(self._engine)

    def start(self) -> None:
        """In the background. Nothing is drawn from there: ask for `done` and `running`."""
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        if self.running:
            self._thread.join()

    @property
    def running(self) -> bool:
        return self._thread.is_alive()

    @property
    def done(self) -> int:
        return self._engine.run.select("count(*)", "scores")[0][0]

    def _work(self) -> None:
        try:
            with suppress(_Stopped):
                run_sync(self._engine.work(), self._check)
        except Exception as error:
            self.error = error

    def _check(self) -> None:
        if self._stopping.is_set():
            raise _Stopped
