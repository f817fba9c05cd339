"""The progress bar, and the message with which a stopped run ends."""

from __future__ import annotations

import asyncio
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from math import inf
from time import monotonic
from typing import Any

from workbench.engine.core import Engine
from workbench.errors import RunStopped
from workbench.text.wording import counted, dollars

SHOW_AFTER_S = 1.0
LOG_EVERY_S = 15.0


class ProgressBar:
    """Updated from the caller's thread, the only one from which Colab redraws a widget."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._show_at = monotonic() + SHOW_AFTER_S
        self._spent_before = engine.budget.calls.made, engine.budget.cost
        self._run_cost_before = engine.run.cost
        self._tqdm: Any = None
        self.has_waited = False
        self.warned: set[str] = set()

    def warn(self, has_ended: bool) -> None:
        for notice in self.engine.notices(has_ended):
            if notice not in self.warned:
                self.warned.add(notice)
                warnings.warn_explicit(notice, UserWarning, "workbench", 0)

    def spending(self) -> str:
        """Return the dollars so far, or else the calls, and their likely total."""
        engine, budget, (calls, cost) = self.engine, self.engine.budget, self._spent_before
        calls, cost = budget.calls.made - calls, budget.cost - cost
        rows, working = engine.run.plan.rows, engine.worker_count
        done, due = engine.progress - engine.passed_over / rows, 1 - len(engine.done_before) / rows
        # Until the calls in flight are few beside those that are done, the quick ones mislead.
        is_steady = 1e-9 < done <= due + 1e-9 and calls >= max(2 * working, 10)
        about = "at most about" if engine.may_stop_early else "about"
        if cost:
            before = self._run_cost_before if engine.goes_on else 0.0
            spent = f"{dollars(before + cost)} spent"
            likely = before + min(cost * due / (done or 1), budget.max_cost or inf)
            return f"{spent} of {about} {dollars(likely)}" if is_steady else spent
        if not is_steady:
            return counted(calls, "call") if calls else ""
        likely = float(f"{(calls - working) * due / done:.2g}")
        return f"{calls:,} of {about} {max(min(likely, budget.max_calls or inf), calls):,.0f} calls"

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
        said = filter(None, [self.spending(), waiting_for])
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
