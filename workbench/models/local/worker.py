"""One thread a model, which takes requests from any thread or event loop."""

from __future__ import annotations

import atexit
import os
import threading
from collections import deque
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from workbench.errors import RunStopped, WorkbenchError, missing_extra
from workbench.models.backend import Reply, Request
from workbench.models.local.options import Options

if TYPE_CHECKING:
    from workbench.models.local.batch import Batch


@dataclass(slots=True)
class Job:
    request: Request
    options: Options
    future: Future[Reply] = field(default_factory=Future)
    """Never marked as running, so that the caller can cancel it at any time."""

    def settle(self, outcome: Reply | Exception) -> None:
        with suppress(InvalidStateError):
            if isinstance(outcome, Exception):
                self.future.set_exception(outcome)
            else:
                self.future.set_result(outcome)


class Worker:
    def __init__(self, source: str) -> None:
        self._source = source
        self._waiting: deque[Job] = deque()
        self._woken = threading.Event()
        self._stepping = threading.Lock()
        self._exiting = False
        self._batch: Batch | None = None
        threading.Thread(target=self._serve, name="workbench-local", daemon=True).start()
        atexit.register(self._halt)

    def submit(self, request: Request, options: Options) -> Future[Reply]:
        job = Job(request, options)
        self._waiting.append(job)
        self._woken.set()
        return job.future

    def _serve(self) -> None:
        while self._woken.wait():
            self._woken.clear()
            try:
                self._drain()
            except BaseException as error:  # A panic in a Rust library is not an Exception.
                self._fail_all(error)

    def _drain(self) -> None:
        if self._waiting and self._batch is None:
            self._batch = self._load()
        while self._batch and (self._waiting or self._batch.busy) and not self._exiting:
            with self._stepping:
                self._batch.step(self._waiting)

    def _load(self) -> Batch:
        # torch's threads spin while they wait for each other, which makes a pass many times
        # slower once another program wants a core. This is read when torch is first imported.
        os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
        try:
            from workbench.models.local.batch import Batch
            from workbench.models.local.loading import SEEING, load
            from workbench.models.local.vision import SeeingBatch
        except ModuleNotFoundError as error:
            raise missing_extra("local", "A local model") from error
        model, tokenizer = load(self._source)
        return (SeeingBatch if model.config.model_type in SEEING else Batch)(model, tokenizer)

    def _fail_all(self, error: BaseException) -> None:
        message = str(error)
        if not isinstance(error, WorkbenchError):
            message = f'The local model "{self._source}" failed: {type(error).__name__}: {error}'
        jobs = self._batch.abandon() if self._batch else []
        while self._waiting:
            jobs.append(self._waiting.popleft())
        for job in jobs:
            stopped = RunStopped(message)
            stopped.__cause__ = error
            job.settle(stopped)

    def _halt(self) -> None:
        """Let the step in hand end: Python aborts if it exits while a thread is inside torch."""
        self._exiting = True
        with self._stepping:
            pass


_workers: dict[str, Worker] = {}
_workers_lock = threading.Lock()


def worker_for(source: str, version: str) -> Worker:
    """The worker that holds these weights."""
    with _workers_lock:
        if version not in _workers:
            _workers[version] = Worker(source)
        return _workers[version]
