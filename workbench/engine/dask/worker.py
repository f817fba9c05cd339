"""A Dask worker's side of a run: it makes one heavy call, and returns a record of it."""

from __future__ import annotations

import pickle
import shutil
import socket
import tempfile
import threading
import uuid
from concurrent.futures import Future, wait
from dataclasses import dataclass, field, replace
from pathlib import Path
from time import time
from typing import Any

import cloudpickle
from distributed import get_worker

from workbench.agents.made_files import files_outside
from workbench.engine.dask.messages import Failure, Order, Receipt, packed, with_files
from workbench.engine.jobs import cause, guarded
from workbench.errors import RunStopped, WorkbenchError
from workbench.loops import POLL_S, in_thread, run_sync
from workbench.models import sdk_calls
from workbench.models.meter import BudgetSpent, CallCount, Meter, current_meter
from workbench.models.pacing import Pacer, current_pacers
from workbench.records import Output, Score, as_record, to_json
from workbench.secrets import known, remember_environment
from workbench.store.files import keep_file
from workbench.store.workspace import Workspace, stand_in


@dataclass
class _RunState:
    scratch: Workspace
    """Takes the place of the workspace, which only the caller writes."""
    owners: dict[int, Any] = field(default_factory=dict)
    loading: threading.Lock = field(default_factory=threading.Lock)


_runs: dict[str, _RunState] = {}
_questions: dict[str, Future[Any]] = {}


class _Line:
    """One order's line to the caller."""

    def __init__(self, order: Order) -> None:
        self.order, self.worker = order, get_worker()
        self._task = self.worker.state.tasks[self.worker.get_current_task()]
        self._attempt = uuid.uuid4().hex

    def check_wanted(self) -> None:
        if self._task.state not in ("executing", "long-running", "resumed"):
            raise WorkbenchError("The caller no longer waits for this.")

    def tell(self, what: str, about: Any = None, asked: str = "") -> None:
        message = self.order.number, self._attempt, self.worker.address, what, about, asked
        self.worker.log_event(self.order.topic, message)

    def ask(self, what: str, about: Any = None) -> Any:
        answer = _questions[asked := uuid.uuid4().hex] = Future()
        try:
            self.tell(what, about, asked)
            while not wait([answer], POLL_S).done:
                self.check_wanted()
            return answer.result()
        finally:
            del _questions[asked]


class _CallersCount(CallCount):
    def __init__(self, line: _Line) -> None:
        super().__init__()
        self._line = line

    def take(self) -> None:
        if not self._line.ask("pay"):
            raise BudgetSpent

    def give_back(self) -> None:
        self._line.tell("refund")


class _CallersPacer(Pacer):
    """The caller's pacer gives the turns, so that a 429 to one worker slows all."""

    def __init__(self, line: _Line, server: str) -> None:
        super().__init__()
        self._line, self._server = line, server

    def try_enter(self) -> bool:
        return False

    async def wait_to_enter(self) -> None:
        self.answered, self.stalled = await in_thread(self._line.ask, "enter", self._server)

    def leave(self) -> None:
        self._line.tell("leave", self._server)

    def succeeded(self) -> None:
        self._line.tell("succeeded", [self._server])

    def throttled(self, wait_s: float | None, waiting_for: str) -> None:
        self._line.tell("throttled", [self._server, wait_s, waiting_for])


def carry_out(sent: bytes) -> bytes:
    line = _Line(order := pickle.loads(sent))
    line.tell("began")
    scratch = Workspace(Path(line.worker.local_directory, order.topic))
    run = _runs.setdefault(order.topic, _RunState(scratch))
    with tempfile.TemporaryDirectory(dir=line.worker.local_directory) as folder:
        receipt = run_sync(_receipt(line, run, Path(folder)), line.check_wanted)
    return cloudpickle.dumps(receipt)


def deliver(asked: str, answer: Any) -> None:
    if waiting := _questions.get(asked):
        waiting.set_result(answer)


def forget(topic: str) -> None:
    if run := _runs.pop(topic, None):
        shutil.rmtree(run.scratch.folder, ignore_errors=True)


async def _receipt(line: _Line, run: _RunState, folder: Path) -> Receipt:
    order = line.order
    meter = Meter(_CallersCount(line) if order.has_budget else CallCount(), order.timeout)
    receipt = Receipt(meter)
    current_meter.set(meter)
    current_pacers.set(lambda server: _CallersPacer(line, server))
    stand_in.set(run.scratch)

    def unpack(path: str) -> str:
        (file := Path(tempfile.mkdtemp(dir=folder), Path(path).name)).write_bytes(order.files[path])
        return str(file)

    try:
        owner = await in_thread(_owner, line, run)
        sdk_calls.install()
        if order.uses_langchain:
            from workbench.models.langchain_usage import watch

            watch()
        given = [with_files(each, unpack) for each in order.given]
        started = time()
        call = getattr(owner, order.method)(*given, **order.named)
        result = await (guarded(call, meter) if getattr(owner, "is_users_code", False) else call)
        receipt.busy_s = meter.busy_s()
        if isinstance(result, Output) and result.files:
            receipt.written = [
                (f"{path} on {socket.gethostname()}", path.stat().st_mtime, started, time())
                for path in files_outside(result.files, run.scratch)
            ]
        kept = with_files(result, lambda path: str(keep_file(run.scratch, path)))
        receipt.result = packed(kept, receipt.files)
        receipt.secrets = _secrets_in(result)
    except (Exception, BudgetSpent) as error:
        receipt.failure = Failure.of(error)
    receipt.meter = replace(meter, calls=CallCount(), waits={}, last_reply=None)
    return receipt


def _owner(line: _Line, run: _RunState) -> Any:
    with run.loading:
        if (key := line.order.owner) not in run.owners:
            remember_environment()
            pickled = line.ask("owner", key)
            try:
                run.owners[key] = pickle.loads(pickled)
            except Exception as error:
                raise RunStopped(
                    f"A worker can't load your code ({cause(error)}). Install there what it "
                    'imports, or send your own module with client.upload_file("bot.py").'
                ) from None
        return run.owners[key]


def _secrets_in(result: Any) -> tuple[str, ...]:
    if isinstance(result, Output):
        return known(within=to_json(as_record(result)))
    return known(within=result.reason) if isinstance(result, Score) else ()
