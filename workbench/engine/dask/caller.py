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
from workbench.engine.dask.messages import Order, Receipt, packed, with_files
from workbench.engine.jobs import cause
from workbench.errors import InputError, RunStopped, missing_extra
from workbench.loops import in_thread
from workbench.models.backend import Backend
from workbench.models.heavy import current_sender
from workbench.models.meter import BudgetSpent, Meter, current_meter
from workbench.models.pacing import pacer_for
from workbench.secrets import remember
from workbench.store.files import keep_bytes
from workbench.store.workspace import Workspace

try:
    import cloudpickle
    from distributed import Client, KilledWorker
except ModuleNotFoundError:
    raise missing_extra("dask", "An executor") from None

from workbench.engine.dask.worker import carry_out, deliver, forget

ROLL_CALL_S = 2.0


@dataclass
class _Trip:
    """An order that is out, and what its worker holds of ours."""

    meter: Meter
    attempt: str = ""
    worker: str = ""
    turns: Counter[str] = field(default_factory=Counter)
    questions: set[asyncio.Task[None]] = field(default_factory=set)

    def release(self) -> None:
        for question in self.questions:
            question.cancel()
        for server in self.turns.elements():
            pacer_for(server).leave()
        self.turns.clear()


class Cluster:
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
        self._trips: dict[int, _Trip] = {}
        self._numbers = count()
        self._isolation = Isolation()
        for owner in _heavy_parts([*agents_and_evaluators], set()):
            self._pickle(owner)

    @asynccontextmanager
    async def serving(self, workspace: Workspace, has_budget: bool) -> AsyncIterator[None]:
        """Within this, and the tasks that it starts, heavy calls go to the workers."""
        self._workspace, self._has_budget = workspace, has_budget
        self._executor = self._client.get_executor(pure=False)
        loop = asyncio.get_running_loop()
        self._client.subscribe_topic(
            self._topic, lambda event: loop.call_soon_threadsafe(self._hear, *event[1])
        )
        token = current_sender.set(self._send)
        roll_call = asyncio.create_task(self._keep_calling_the_roll())
        try:
            yield
        finally:
            roll_call.cancel()
            current_sender.reset(token)
            with suppress(Exception):  # The cluster may be gone.
                self._client.unsubscribe_topic(self._topic)
                await asyncio.wait_for(self._on_workers(forget, self._topic), 2)

    async def _keep_calling_the_roll(self) -> None:
        """Take back a dead worker's turns, for which every other thread may be waiting."""
        while True:
            await asyncio.sleep(ROLL_CALL_S)
            if holding := [(t, t.worker) for t in self._trips.values() if t.turns.total()]:
                with suppress(OSError):
                    alive = await in_thread(self._client.nthreads)
                    for trip, worker in holding:
                        if trip.worker == worker and worker not in alive:
                            trip.release()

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

    async def _send(self, owner: Any, method: str, given: Any, named: dict[str, Any]) -> Any:
        meter = current_meter.get() or Meter()
        order = Order(
            topic=self._topic,
            number=next(self._numbers),
            owner=self._pickle(owner),
            method=method,
            given=[],
            named=named,
            timeout=meter.timeout,
            has_budget=self._has_budget,
            uses_langchain="langchain_core" in sys.modules,
        )
        # Time in the cluster's queue is not the agent's. A back end's call is already being timed.
        end_call = None if isinstance(owner, Backend) else meter.start_call()
        trip = self._trips[order.number] = _Trip(meter)
        busy_s = 0.0
        try:
            order.given = [packed(each, order.files) for each in given]
            receipt = await self._carry_out_or_blame(order, owner, meter)
            busy_s = receipt.busy_s
        finally:
            del self._trips[order.number]
            trip.release()
            if end_call:
                end_call(busy_s)
        return self._unpack(receipt, meter)

    async def _carry_out_or_blame(self, order: Order, owner: Any, meter: Meter) -> Receipt:
        """Dask blames all that a dead worker had in hand, so each of those is tried alone."""
        with suppress(KilledWorker):
            async with self._isolation.together():
                return await self._carry_out(order)
        meter.resent += 1
        with suppress(KilledWorker):
            async with self._isolation.alone():
                return await self._carry_out(order)
        kind = AgentFailed if isinstance(owner, Agent) else BadCase
        raise kind("Each worker that took this case died. It may need more memory.")

    async def _carry_out(self, order: Order) -> Receipt:
        try:
            sent = self._executor.submit(carry_out, cloudpickle.dumps(order))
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

    def _unpack(self, receipt: Receipt, meter: Meter) -> Any:
        meter.absorb(receipt.meter)
        remember(*receipt.secrets)
        if receipt.failure:
            raise receipt.failure.rebuilt()
        for written in receipt.written:
            check_one_writer(*written)

        def keep(path: str) -> str:
            return str(keep_bytes(self._workspace, receipt.files[path], Path(path).suffix))

        return with_files(receipt.result, keep)

    def _hear(
        self, number: int, attempt: str, worker: str, what: str, about: Any, asked: str
    ) -> None:
        if what in ("succeeded", "throttled"):  # These may come after their order has ended.
            return getattr(pacer_for(about[0]), what)(*about[1:])
        if (trip := self._trips.get(number)) is None:
            return None
        if trip.attempt != attempt:  # A worker died, and another has taken the order.
            trip.release()
            trip.meter.resent += bool(trip.attempt)
            trip.attempt, trip.worker = attempt, worker
        if asked:
            question = asyncio.create_task(self._answer(trip, what, about, asked))
            trip.questions.add(question)
            question.add_done_callback(trip.questions.discard)
        elif what == "refund":
            trip.meter.calls.give_back()
        elif what == "leave" and trip.turns[about]:
            trip.turns[about] -= 1
            pacer_for(about).leave()
        return None

    async def _answer(self, trip: _Trip, what: str, about: Any, asked: str) -> None:
        answer: Any = False
        if what == "owner":
            answer = self._owners[about][1]
        elif what == "pay":
            with suppress(BudgetSpent):
                trip.meter.pay()
                answer = True
        elif what == "enter":
            if not (pacer := pacer_for(about)).try_enter():
                trip.meter.waits[about] = pacer.waiting_for
                await pacer.wait_to_enter()
            trip.turns[about] += 1
            answer = pacer.answered, pacer.stalled
        with suppress(OSError):  # Its order goes to another worker.
            await self._on_workers(deliver, asked, answer, workers=[trip.worker])

    async def _on_workers(self, *call: Any, workers: list[str] | None = None) -> None:
        await in_thread(self._client.run, *call, workers=workers, on_error="ignore")


def _heavy_parts(value: Any, seen: set[int]) -> Iterator[Any]:
    """All that will be sent out, such as a function in a jury or the local model of a judge."""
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
