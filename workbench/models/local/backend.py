"""The local back end, and the thread that runs each model."""

from __future__ import annotations

import asyncio
import atexit
import os
import threading
from collections import deque
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from workbench.errors import InputError, RunStopped, WorkbenchError, missing_extra
from workbench.messages import to_openai
from workbench.models.backend import Backend, Reply, Request
from workbench.models.local.job import Job, Options, read_options
from workbench.models.offload import offloadable
from workbench.records import digest

if TYPE_CHECKING:
    from workbench.models.local.batch import Batch
    from workbench.models.local.entailment import ClaimBatch

DEFAULT_MODEL = "ibm-granite/granite-3.3-2b-instruct"
DEFAULT_JUDGE = "MoritzLaurer/deberta-v3-large-zeroshot-v2.0"
REVISION = 2
"""Part of a local model's identity. Raise it when a reply could come out otherwise."""


class Weights(NamedTuple):
    """Back ends for which this is equal share one copy of the model."""

    source: str
    files: str
    """A hash of a folder's listing."""
    is_chat: bool
    quantize: bool | None


class LocalBackend(Backend):
    """A chat model from the Hugging Face Hub or from a folder."""

    timeout = None
    is_small = True
    is_heavy = True
    weighs: Literal["words", "claims"] | None = "words"

    def __init__(self, model_id: str, params: dict[str, Any]) -> None:
        options = read_options(params)
        self.settings, self.reasons = dict(params), options.reasons
        if options.temperature:  # Each verdict is to be a new draw, so it is written out.
            self.weighs = None
        source, files = model_id, []
        if (folder := Path(model_id).expanduser()).is_dir():
            source = str(folder.resolve())
            stats = {path.name: path.stat() for path in folder.iterdir() if path.is_file()}
            files = sorted((name, s.st_size, s.st_mtime_ns) for name, s in stats.items())
        self._weights = Weights(source, digest(files), self.weighs != "claims", options.quantize)
        self.name = f"local:{model_id}"
        self.server = f"local:{source}"
        self.identity = digest("local", REVISION, [*self._weights], params)

    @offloadable
    async def send(self, request: Request) -> Reply:
        if self.weighs == "claims" and not request.claims:
            raise RunStopped(
                f"{self.name} gives a verdict on one reply, and can neither write text nor compare "
                'two replies. Use a chat model for this, such as wb.model("local").'
            )
        options = read_options(self.settings | (request.params or {}))
        request = replace(request, messages=to_openai(request.messages))
        return await asyncio.wrap_future(worker_for(self._weights).submit(request, options))


class EntailmentBackend(LocalBackend):
    """A model that says how likely a statement is to follow from a text, and writes nothing."""

    weighs = "claims"

    def __init__(self, model_id: str, params: dict[str, Any]) -> None:
        if unknown := params.keys() - {"quantize"}:
            raise InputError(
                f'local-judge writes no text, so it has no parameter "{min(unknown)}". Remove it.'
            )
        model_id = model_id or DEFAULT_JUDGE
        super().__init__(model_id, params)
        self.name = "local-judge" if model_id == DEFAULT_JUDGE else f"local-judge:{model_id}"


class Worker:
    """The thread that runs one model. It takes requests from any thread or event loop."""

    def __init__(self, weights: Weights) -> None:
        self._weights = weights
        self._waiting: deque[Job] = deque()
        self._woken = threading.Event()
        self._stepping = threading.Lock()
        self._exiting = False
        self._batch: Batch | ClaimBatch | None = None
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

    def _load(self) -> Batch | ClaimBatch:
        # torch's threads spin while they wait for each other, which makes a pass many times
        # slower once another program wants a core. This is read when torch is first imported.
        os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
        try:
            from workbench.models.local.batch import Batch
            from workbench.models.local.entailment import ClaimBatch
            from workbench.models.local.loading import VISION_MODELS, load, read_chat, read_judge
            from workbench.models.local.vision import VisionBatch
        except ModuleNotFoundError as error:
            raise missing_extra("local", "A local model") from error
        source, _, is_chat, quantize = self._weights
        if not is_chat:
            return ClaimBatch(*load(source, partial(read_judge, quantize=quantize)))
        model, tokenizer = load(source, partial(read_chat, quantize=quantize))
        return (VisionBatch if model.config.model_type in VISION_MODELS else Batch)(
            model, tokenizer
        )

    def _fail_all(self, error: BaseException) -> None:
        message = str(error)
        if not isinstance(error, WorkbenchError):
            source = self._weights.source
            message = f'The local model "{source}" failed: {type(error).__name__}: {error}'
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


_workers: dict[Weights, Worker] = {}
_workers_lock = threading.Lock()


def worker_for(weights: Weights) -> Worker:
    """The worker that holds these weights."""
    with _workers_lock:
        if weights not in _workers:
            _workers[weights] = Worker(weights)
        return _workers[weights]
