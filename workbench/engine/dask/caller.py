"""The caller's side of a run on Dask: it sends out heavy calls, and answers workers' questions.

Retries, the budget, the pace of each server, the verdict cache and the workspace all stay here.
"""

from __future__ import annotations

import asyncio
import pickle
import sys
import uuid
from collections import Counter
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

from workbench.agents.base import Agent, AgentFailed, BadCase
from workbench.agents.crashes import Isolation
from workbench.agents.made_files import check_one_writer
from workbench.engine.dask.messages import Event, RemoteCall, RemoteResult, packed, with_files
from workbench.engine.jobs import cause
from workbench.errors import InputError, RunStopped, missing_extra
from workbench.loops import in_thread
from workbench.models.backend import Backend
from workbench.models.meter import BudgetSpent, Meter, current_meter
from workbench.models.offload import current_sender
from workbench.models.pacing import pacer_for
from workbench.secrets import remember
from workbench.spans.recorder import current
from workbench.store.files import keep_bytes
from workbench.store.workspace import Workspace

try:
    import cloudpickle
    from distributed import Client, KilledWorker
except ModuleNotFoundError:
    raise missing_extra("dask", "An executor") from None

from workbench.engine.dask.worker import deliver_answer, forget_run, run_call

LIVENESS_CHECK_S = 2.0


@dataclass
class _PendingCall:
    """A call that was sent out, with the pacers' slots that its worker holds."""

    meter: Meter
    attempt: str = ""
    worker: str = ""
    slots: Counter[str] = field(default_factory=Counter)
    questions: set[asyncio.Task[None]] = field(default_factory=set)

    def release(self) -> None:
        for question in self.questions:
            question.cancel()
        for server in self.slots.elements():
            pacer_for(server).leave()
        self.slots.clear()


class DaskExecutor:
    def __init__(self, client: Any, agents_and_evaluators: Iterable[Any]) -> None:
        if not isinstance(client, Client) or client.asynchronous:
            raise InputError(
                f"executor is {client!r:.80}. Expected a distributed.Client that is not "
                "asynchronous, such as Client(n_workers=4)."
            )
        if client.status != "running":
            raise InputError(f"The executor is {client.status}. Make a new distributed.Client.")
        self._client = client
        self._topic = f"workbench-{uuid.uuid4().hex}"
        self._owners: dict[int, tuple[Any, bytes]] = {}
        self._pending: dict[int, _PendingCall] = {}
        self._numbers = count()
        self._isolation = Isolation()
        for owner in _heavy_parts([*agents_and_evaluators], set()):
            self._pickle(owner)

    @asynccontextmanager
    async def serving(self, workspace: Workspace, has_budget: bool) -> AsyncIterator[None]:
        self._workspace, self._has_budget = workspace, has_budget
        self._executor = self._client.get_executor(pure=False)
        loop = asyncio.get_running_loop()
        self._client.subscribe_topic(
            self._topic, lambda event: loop.call_soon_threadsafe(self._on_event, *event[1])
        )
        token = current_sender.set(self._send)
        liveness = asyncio.create_task(self._release_dead_workers())
        try:
            yield
        finally:
            liveness.cancel()
            current_sender.reset(token)
            with suppress(Exception):  # The cluster may be gone.
                self._client.unsubscribe_topic(self._topic)
                await asyncio.wait_for(self._on_workers(forget_run, self._topic), 2)

    async def _release_dead_workers(self) -> None:
        """Take back a dead worker's slots, for which every other thread may be waiting."""
        while True:
            await asyncio.sleep(LIVENESS_CHECK_S)
            if holding := [(t, t.worker) for t in self._pending.values() if t.slots.total()]:
                with suppress(OSError):
                    alive = await in_thread(self._client.nthreads)
                    for pending, worker in holding:
                        if pending.worker == worker and worker not in alive:
                            pending.release()

    def _pickle(self, owner: Any) -> int:
        if id(owner) not in self._owners:
            try:
                self._owners[id(owner)] = owner, cloudpickle.dumps(owner)
            except Exception as error:
                raise InputError(
                    f'"{owner.name}" can\'t be sent to the workers ({cause(error)}). It uses '
                    "something that can't be copied, such as a connection, a lock or a provider's "
                    "client. Make that inside the function, or leave out executor=."
                ) from None
        return id(owner)

    async def _send(self, owner: Any, method: str, args: Any, kwargs: dict[str, Any]) -> Any:
        meter = current_meter.get() or Meter()
        call = RemoteCall(
            topic=self._topic,
            number=next(self._numbers),
            owner=self._pickle(owner),
            method=method,
            args=[],
            kwargs=kwargs,
            timeout=meter.timeout,
            has_budget=self._has_budget,
            uses_langchain="langchain_core" in sys.modules,
        )
        if (span := current()) and not span.is_sending:
            call.span_name = span.name
        # Time in the cluster's queue is not the agent's. A back end's call is already being timed.
        end_call = None if isinstance(owner, Backend) else meter.start_call()
        pending = self._pending[call.number] = _PendingCall(meter)
        busy_s = 0.0
        try:
            call.args = [packed(each, call.files) for each in args]
            outcome = await self._submit_with_retry(call, owner, meter)
            busy_s = outcome.busy_s
        finally:
            del self._pending[call.number]
            pending.release()
            if end_call:
                end_call(busy_s)
        if span and outcome.spans:
            span.adopt(outcome.spans)
        return self._unpack(outcome, meter)

    async def _submit_with_retry(self, call: RemoteCall, owner: Any, meter: Meter) -> RemoteResult:
        """Dask fails every call that a dead worker held, so each of those is retried alone."""
        with suppress(KilledWorker):
            async with self._isolation.together():
                return await self._submit(call)
        meter.resent += 1
        with suppress(KilledWorker):
            async with self._isolation.alone():
                return await self._submit(call)
        kind = AgentFailed if isinstance(owner, Agent) else BadCase
        raise kind("Each worker that took this case died. It may need more memory.")

    async def _submit(self, call: RemoteCall) -> RemoteResult:
        try:
            sent = self._executor.submit(run_call, cloudpickle.dumps(call))
            return pickle.loads(await asyncio.wrap_future(sent))
        except KilledWorker:
            raise
        except (Exception, asyncio.CancelledError) as error:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            raise RunStopped(
                "The cluster can't do the work. Check that it is running, and that it has this "
                f"version of eval-workbench. ({type(error).__name__}: {str(error)[:200]})"
            ) from None

    def _unpack(self, outcome: RemoteResult, meter: Meter) -> Any:
        meter.absorb(outcome.meter)
        remember(*outcome.secrets)
        if outcome.failure:
            raise outcome.failure.rebuilt()
        for written in outcome.written:
            check_one_writer(*written)

        def keep(path: str) -> str:
            return str(keep_bytes(self._workspace, outcome.files[path], Path(path).suffix))

        return with_files(outcome.result, keep)

    def _on_event(
        self, number: int, attempt: str, worker: str, event: Event, detail: Any, question_id: str
    ) -> None:
        if event in ("succeeded", "throttled"):  # These may come after their call has ended.
            return getattr(pacer_for(detail[0]), event)(*detail[1:])
        if (pending := self._pending.get(number)) is None:
            return None
        if pending.attempt != attempt:  # A worker died, and another has taken the call.
            pending.release()
            if pending.attempt:
                pending.meter.resent += 1
            pending.attempt, pending.worker = attempt, worker
        if question_id:
            question = asyncio.create_task(self._answer(pending, event, detail, question_id))
            pending.questions.add(question)
            question.add_done_callback(pending.questions.discard)
        elif event == "refund":
            pending.meter.calls.give_back()
        elif event == "leave" and pending.slots[detail]:
            pending.slots[detail] -= 1
            pacer_for(detail).leave()
        return None

    async def _answer(
        self, pending: _PendingCall, event: Event, detail: Any, question_id: str
    ) -> None:
        answer: Any = False
        if event == "owner":
            answer = self._owners[detail][1]
        elif event == "pay":
            with suppress(BudgetSpent):
                pending.meter.pay()
                answer = True
        elif event == "enter":
            if not (pacer := pacer_for(detail)).try_enter():
                pending.meter.waits[detail] = pacer.waiting_for
                await pacer.wait_to_enter()
            pending.slots[detail] += 1
            answer = pacer.answered, pacer.stalled
        with suppress(OSError):  # Its call goes to another worker.
            await self._on_workers(deliver_answer, question_id, answer, workers=[pending.worker])

    async def _on_workers(self, *function_and_args: Any, workers: list[str] | None = None) -> None:
        await in_thread(self._client.run, *function_and_args, workers=workers, on_error="ignore")


def _heavy_parts(value: Any, seen: set[int]) -> Iterator[Any]:
    """Yield all that will be sent out, such as a function in a jury or a judge's local model."""
    if id(value) in seen:
        return
    seen.add(id(value))
    is_ours = type(value).__module__.startswith("workbench.")
    if is_ours and getattr(value, "is_heavy", False):
        yield value
    elif isinstance(value, list | tuple):
        for part in value:
            yield from _heavy_parts(part, seen)
    elif is_ours:
        for part in getattr(value, "__dict__", {}).values():
            yield from _heavy_parts(part, seen)
