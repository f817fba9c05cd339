"""Driving the engine while the user watches: the progress bar, and how a stop is reported."""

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
from workbench.loops import POLL_S, run_sync

SHOW_AFTER_S = 1.0
LOG_EVERY_S = 15.0


def drive(engine: Engine) -> None:
    with _watched(engine) as bar:
        run_sync(engine.work(), bar.update)


async def adrive(engine: Engine) -> None:
    with _watched(engine) as bar:
        task = asyncio.create_task(engine.work())
        try:
            while not (await asyncio.wait([task], timeout=POLL_S))[0]:
                bar.update()
        finally:
            task.cancel()
            await asyncio.wait([task])
        task.result()


class _Bar:
    """Updated from the caller's thread, the only one from which Colab redraws a widget."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.due = monotonic() + SHOW_AFTER_S
        self.shown: Any = None
        self.has_waited = False
        self.warned: set[str] = set()

    def warn(self, has_ended: bool) -> None:
        for notice in self.engine.notices(has_ended):
            if notice not in self.warned:
                self.warned.add(notice)
                warnings.warn_explicit(notice, UserWarning, "workbench", 0)

    def update(self) -> None:
        self.warn(has_ended=False)
        if not self.engine.options.progress or monotonic() < self.due:
            return
        done = min(self.engine.progress, 1.0)
        if self.shown is None:
            from tqdm.auto import tqdm

            live = "ipykernel" in sys.modules or sys.stderr.isatty()
            self.shown = tqdm(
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
        is_news = bool(waiting_for) and not self.has_waited
        self.has_waited |= is_news
        self.shown.set_postfix_str(waiting_for, refresh=is_news)
        self.shown.update(done - self.shown.n)

    def close(self) -> None:
        if self.shown is not None:
            # A notebook keeps a bar that is not full, in red.
            self.shown.n = min(round(self.engine.progress, 6), 1) if self.shown.leave else 1
            self.shown.set_postfix_str("", refresh=False)
            self.shown.close()
        self.warn(has_ended=True)


@contextmanager
def _watched(engine: Engine) -> Iterator[_Bar]:
    bar = _Bar(engine)
    stopped = None
    try:
        yield bar
        stopped = f"Stopped at {engine.budget}." if engine.out_of_budget else None
    except (KeyboardInterrupt, asyncio.CancelledError):
        stopped = "Interrupted."
        raise
    except RunStopped as stop:
        stop.args = (f"{stop}\n{_what_is_kept(engine)}",)
        raise
    finally:
        bar.close()
        if stopped:
            print(stopped, _what_is_kept(engine), file=sys.stderr)


def _what_is_kept(engine: Engine) -> str:
    run = engine.run
    if run.plan.purpose:
        return "Call it again to go on; verdicts that were paid for are reused."
    kept = f"{max(engine.progress, 0):.0%} is done and saved: wb.load_run({run.id!r})."
    if not engine.agents:
        return f"{kept} Rescore again to go on; verdicts that were paid for are reused."
    again = f"name={run.name or run.id!r}, resume=True (in a shell, --name and --resume)"
    return f"{kept} To go on, call it again with {again}."
