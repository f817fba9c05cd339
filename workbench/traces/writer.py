"""Saves traces on a thread of its own, so that the application never waits for the disk."""

from __future__ import annotations

import logging
import os
import threading
import time
from collections import defaultdict, deque

from workbench.secrets import redact_error
from workbench.store.traces import TraceRow, add_traces
from workbench.store.workspace import BUSY_TIMEOUT_S, Workspace
from workbench.traces.calls import Trace

SAVE_EVERY_S = 0.1
BATCH = 2_000
MAX_WAITING = 100_000
WARN_EVERY_S = 60

log = logging.getLogger("workbench.trace")


class _Writer:
    def __init__(self) -> None:
        self.waiting: deque[tuple[Workspace, Trace]] = deque()
        self.running = threading.Lock()  # Held while the thread is alive.
        self.draining = threading.RLock()
        self.saving = threading.Lock()  # Held while a connection is open.
        self.lost = 0
        self.warned_at = -float("inf")

    def add(self, workspace: Workspace, trace: Trace) -> None:
        if len(self.waiting) >= MAX_WAITING:
            self.lose(1, "they come faster than they can be saved")
            return
        self.waiting.append((workspace, trace))
        if self.running.acquire(blocking=False):
            try:
                # Not a daemon, so that the last traces are saved when a process or a worker ends.
                threading.Thread(target=self._serve, name="workbench-traces", daemon=False).start()
            except RuntimeError:  # The interpreter is shutting down.
                self.running.release()
                self.drain()

    def _serve(self) -> None:
        while True:
            while threading.main_thread().is_alive():
                time.sleep(SAVE_EVERY_S)
                self.drain()
            self.drain()
            self.running.release()
            if not (self.waiting and self.running.acquire(blocking=False)):
                return

    def drain(self) -> None:
        with self.draining:
            left = len(self.waiting)
            while left > 0 and self.waiting:
                batches = defaultdict(list)
                for _ in range(min(BATCH, len(self.waiting))):
                    workspace, trace = self.waiting.popleft()
                    try:
                        if row := trace.row():
                            batches[workspace].append(row)
                    except Exception as error:  # Its message might quote what was to be redacted.
                        self.lose(1, f"preparing or redacting one raised {type(error).__name__}")
                for workspace, rows in batches.items():
                    self._save(workspace, rows)
                left -= BATCH

    def _save(self, workspace: Workspace, rows: list[TraceRow]) -> None:
        give_up = time.monotonic() + BUSY_TIMEOUT_S
        try:
            while time.monotonic() < give_up:
                with self.saving:
                    if add_traces(workspace, rows):
                        return
                time.sleep(SAVE_EVERY_S / 10)
            self.lose(len(rows), f"{workspace.path} stayed locked")
        except Exception as error:
            self.lose(len(rows), redact_error(str(error)))

    def lose(self, count: int, why: str) -> None:
        self.lost += count
        if time.monotonic() > self.warned_at + WARN_EVERY_S:
            self.warned_at = time.monotonic()
            log.warning("Traces were not saved (%d so far): %s", self.lost, why)


_writer = _Writer()


def add(workspace: Workspace, trace: Trace) -> None:
    """Queue a finished trace to be saved."""
    _writer.add(workspace, trace)


def lose(why: str) -> None:
    """Count a trace that was dropped, and log why."""
    _writer.lose(1, why)


def flush() -> None:
    """Save what this process has recorded so far."""
    _writer.drain()


def _start_afresh() -> None:
    global _writer
    _writer = _Writer()


if hasattr(os, "register_at_fork"):
    # A child that inherited an open connection would find the workspace locked for ever.
    os.register_at_fork(
        before=lambda: _writer.saving.acquire(),
        after_in_parent=lambda: _writer.saving.release(),
        after_in_child=_start_afresh,
    )
