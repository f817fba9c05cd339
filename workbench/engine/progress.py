"""The progress bar, and the message with which a stopped run ends."""

from __future__ import annotations

import asyncio
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic
from typing import Any

from workbench.engine.core import Engine
from workbench.errors import RunStopped

SHOW_AFTER_S = 1.0
LOG_EVERY_S = 15.0


class ProgressBar:
    """Updated from the caller's thread, the only one from which Colab redraws a widget."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._show_at = monotonic() + SHOW_AFTER_S
        self._tqdm: Any = None
        self.has_waited = False
        self.warned: set[str] = set()

    def warn(self, has_ended: bool) -> None:
        for notice in self.engine.notices(has_ended):
            if notice not in self.warned:
                self.warned.add(notice)
                warnings.warn_explicit(notice, UserWarning, "workbench", 0)

    def update(self) -> None:
        self.warn(has_ended=False)
        if not self.engine.options.progress or monotonic() < self._show_at:
            return
        done = min(round(self.engine.progress, 6), 1.0)
        if self._tqdm is None:
            from tqdm.auto import tqdm

            live = "ipykernel" in sys.modules or sys.stderr.isatty()
            self._tqdm = tqdm(
                desc=self.engine.run.name or "Evaluating",
                total=1.0,
                initial=done,
                bar_format="{l_bar}{bar}| {elapsed} gone, {remaining} to go{postfix}",
                leave=not live,  # A log can't take a line back.
                miniters=0,
                mininterval=0.3 if live else LOG_EVERY_S,
                smoothing=0,
            )
        waiting_for = self.engine.waiting_for()
        # A log shows a line only now and then, so the first wait is written at once.
        is_first_wait = bool(waiting_for) and not self.has_waited
        self.has_waited |= is_first_wait
        said = filter(None, [self.engine.spending(), waiting_for])
        self._tqdm.set_postfix_str(", ".join(said), refresh=is_first_wait)
        self._tqdm.update(round(done - self._tqdm.n, 6))

    def close(self) -> None:
        if self._tqdm is not None:
            # A notebook keeps a bar that is not full, in red.
            self._tqdm.n = min(round(self.engine.progress, 6), 1) if self._tqdm.leave else 1
            self._tqdm.set_postfix_str("", refresh=False)
            self._tqdm.close()
        self.warn(has_ended=True)


@contextmanager
def showing_progress(engine: Engine) -> Iterator[ProgressBar]:
    """Give a bar to update while the engine works, and say how to go on if it is stopped."""
    bar = ProgressBar(engine)
    stopped = None
    try:
        yield bar
        stopped = f"Stopped at {engine.budget}." if engine.out_of_budget else None
    except (KeyboardInterrupt, asyncio.CancelledError):
        stopped = "Interrupted."
        raise
    except RunStopped as stop:
        stop.args = (f"{stop}\n{_how_to_go_on(engine)}",)
        raise
    finally:
        bar.close()
        if stopped:
            print(stopped, _how_to_go_on(engine), file=sys.stderr)


def _how_to_go_on(engine: Engine) -> str:
    run = engine.run
    if run.plan.purpose:
        return "Call it again to go on; verdicts that were paid for are reused."
    kept = f"{max(engine.progress, 0):.0%} is done and saved: wb.load_run({run.id!r})."
    if not engine.agents:
        return f"{kept} Rescore again to go on; verdicts that were paid for are reused."
    again = f"name={run.name or run.id!r}, resume=True (in a shell, --name and --resume)"
    return f"{kept} To go on, call it again with {again}."
