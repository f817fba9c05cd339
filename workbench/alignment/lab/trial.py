"""One version of a judge, scored on the labelled items as an ordinary run."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from workbench.alignment.lab.background import Background
from workbench.alignment.lab.steps import check_home
from workbench.analysis.items import Item
from workbench.engine.core import Options
from workbench.engine.planning import plan_run
from workbench.engine.progress import drive
from workbench.evaluators.judge import Judge
from workbench.loops import run_sync


class Trial(Background):
    """Verdicts are stored as they arrive, so one that is stopped loses nothing."""

    def __init__(self, judge: Judge, items: Sequence[Item], **options: Any) -> None:
        check_home(items[0].run.workspace)
        cases = [replace(item.case, id=item.id, output=item.output) for item in items]
        settings = Options(purpose="trial", **options)
        self._engine = plan_run(cases, None, [judge], None, 1, False, settings)
        self.judge = judge
        super().__init__(len(items))

    def run(self) -> None:
        """To the end, with a progress bar."""
        drive(self._engine)

    @property
    def done(self) -> int:
        return self._engine.run.select("count(*)", "scores")[0][0]

    def _work(self) -> None:
        run_sync(self._engine.work(), self._check)
