"""A Dask worker's side of a run: it makes one heavy call, and returns a record of it."""

from __future__ import annotations

import pickle
import shutil
import socket
import tempfile
import threading
import uuid
from concurrent.futures import Future, wait
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from time import time
from typing import Any

import cloudpickle
from distributed import get_worker

from workbench.agents.made_files import files_outside
from workbench.engine.dask.messages import (
    Event,
    Failure,
    RemoteCall,
    RemoteResult,
    packed,
    with_files,
)
from workbench.engine.jobs import cause, guarded, meter_users_calls
from workbench.errors import RunStopped, WorkbenchError
from workbench.loops import POLL_S, in_thread, run_sync
from workbench.models.meter import BudgetSpent, CallCount, Meter, current_meter
from workbench.models.pacing import Pacer, current_pacers
from workbench.records import Output, Score, as_record, to_json
from workbench.secrets import known, remember_environment
from workbench.spans.recorder import Tree, running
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


class _Channel:
    """One call's messages to the caller, which go through the scheduler's events."""

    def __init__(self, call: RemoteCall) -> None:
        self.call, self.worker = call, get_worker()
        self._task = self.worker.state.tasks[self.worker.get_current_task()]
        self._attempt = uuid.uuid4().hex

    def check_wanted(self) -> None:
        if self._task.state not in ("executing", "long-running", "resumed"):
            raise WorkbenchError("The caller no longer waits for this.")

    def tell(self, event: Event, detail: Any = None, question_id: str = "") -> None:
        message = self.call.number, self._attempt, self.worker.address, event, detail, question_id
        self.worker.log_event(self.call.topic, message)

    def ask(self, event: Event, detail: Any = None) -> Any:
        question_id = uuid.uuid4().hex
        answer = _questions[question_id] = Future()
        try:
            self.tell(event, detail, question_id)
            while not wait([answer], POLL_S).done:
                self.check_wanted()
            return answer.result()
        finally:
            del _questions[question_id]


class _CallersCount(CallCount):
    def __init__(self, channel: _Channel) -> None:
        super().__init__()
        self._channel = channel

    def take(self) -> None:
        if not self._channel.ask("pay"):
            raise BudgetSpent

    def give_back(self) -> None:
        self._channel.tell("refund")


class _CallersPacer(Pacer):
    """The caller's pacer gives out the slots, so that a 429 to one worker slows all."""

    def __init__(self, channel: _Channel, server: str) -> None:
        super().__init__()
        self._channel, self._server = channel, server

    def try_enter(self) -> bool:
        return False

    async def wait_to_enter(self) -> None:
        self.answered, self.stalled = await in_thread(self._channel.ask, "enter", self._server)

    def leave(self) -> None:
        self._channel.tell("leave", self._server)

    def succeeded(self) -> None:
        self._channel.tell("succeeded", [self._server])

    def throttled(self, wait_s: float | None, waiting_for: str) -> None:
        self._channel.tell("throttled", [self._server, wait_s, waiting_for])


def run_call(sent: bytes) -> bytes:
    """The Dask task: take a pickled `RemoteCall`, and return a pickled `RemoteResult`."""
    call = pickle.loads(sent)
    channel = _Channel(call)
    channel.tell("began")
    scratch = Workspace(Path(channel.worker.local_directory, call.topic))
    run = _runs.setdefault(call.topic, _RunState(scratch))
    with tempfile.TemporaryDirectory(dir=channel.worker.local_directory) as folder:
        outcome = run_sync(_run_call(channel, run, Path(folder)), channel.check_wanted)
    return cloudpickle.dumps(outcome)


def deliver_answer(question_id: str, answer: Any) -> None:
    if waiting := _questions.get(question_id):
        waiting.set_result(answer)


def forget_run(topic: str) -> None:
    if run := _runs.pop(topic, None):
        shutil.rmtree(run.scratch.folder, ignore_errors=True)


async def _run_call(channel: _Channel, run: _RunState, folder: Path) -> RemoteResult:
    call = channel.call
    meter = Meter(_CallersCount(channel) if call.has_budget else CallCount(), call.timeout)
    outcome = RemoteResult(meter)
    current_meter.set(meter)
    current_pacers.set(lambda server: _CallersPacer(channel, server))
    stand_in.set(run.scratch)

    def unpack(path: str) -> str:
        file = Path(tempfile.mkdtemp(dir=folder), Path(path).name)
        file.write_bytes(call.files[path])
        return str(file)

    tree = None
    try:
        owner = await in_thread(_load_owner, channel, run)
        meter_users_calls(langchain=call.uses_langchain, sdks=True)
        args = [with_files(each, unpack) for each in call.args]
        started = time()
        work = getattr(owner, call.method)(*args, **call.kwargs)
        tree = Tree(call.span_name) if call.span_name else None
        with running(tree.root) if tree else nullcontext():
            is_users_code = getattr(owner, "is_users_code", False)
            result = await (guarded(work, meter) if is_users_code else work)
        outcome.busy_s = meter.busy_s()
        if isinstance(result, Output) and result.files:
            outcome.written = [
                (f"{path} on {socket.gethostname()}", path.stat().st_mtime, started, time())
                for path in files_outside(result.files, run.scratch)
            ]
        kept = with_files(result, lambda path: str(keep_file(run.scratch, path)))
        outcome.result = packed(kept, outcome.files)
        outcome.secrets = _secrets_in(result)
    except (Exception, BudgetSpent) as error:
        outcome.failure = Failure.of(error)
    if spans := tree and tree.spans():
        outcome.spans = spans
        outcome.secrets += known(within=to_json(spans))
    outcome.meter = replace(meter, calls=CallCount(), waits={}, last_reply=None)
    return outcome


def _load_owner(channel: _Channel, run: _RunState) -> Any:
    with run.loading:
        if (key := channel.call.owner) not in run.owners:
            remember_environment()
            pickled = channel.ask("owner", key)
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
