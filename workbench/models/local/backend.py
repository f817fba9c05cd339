"""The local back end, and the thread that runs each model."""

from __future__ import annotations

import asyncio
import atexit
import os
import threading
from collections import deque
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workbench.errors import RunStopped, WorkbenchError, missing_extra
from workbench.messages import to_openai
from workbench.models.backend import Backend, Reply, Request
from workbench.models.local.job import Job, Options, read_options
from workbench.models.offload import offloadable
from workbench.records import digest

if TYPE_CHECKING:
    from workbench.models.local.batch import Batch

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"


class LocalBackend(Backend):
    """A chat model from the Hugging Face Hub or from a folder."""

    timeout = None
    is_small = True
    is_heavy = True

    def __init__(self, model_id: str, params: dict[str, Any]) -> None:
        read_options(params)
        self._params = dict(params)
        self._source = model_id
        files = []
        if (folder := Path(model_id).expanduser()).is_dir():
            self._source = str(folder.resolve())
            stats = {path.name: path.stat() for path in folder.iterdir() if path.is_file()}
            files = sorted((name, s.st_size, s.st_mtime_ns) for name, s in stats.items())
        self._version = digest(self._source, files)
        self.name = f"local:{model_id}"
        self.server = f"local:{self._source}"
        self.identity = digest("local", self._version, params)

    @offloadable
    async def send(self, request: Request) -> Reply:
        options = read_options(self._params | (request.params or {}))
        worker = worker_for(self._source, self._version)
        request = replace(request, messages=to_openai(request.messages))
        return await asyncio.wrap_future(worker.submit(request, options))


class Worker:
    """The thread that runs one model. It takes requests from any thread or event loop."""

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
            from workbench.models.local.loading import VISION_MODELS, load
            from workbench.models.local.vision import VisionBatch
        except ModuleNotFoundError as error:
            raise missing_extra("local", "A local model") from error
        model, tokenizer = load(self._source)
        return (VisionBatch if model.config.model_type in VISION_MODELS else Batch)(
            model, tokenizer
        )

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
