"""Crossing between plain code and asyncio, the same way in a script and in a notebook."""

from __future__ import annotations

import asyncio
import atexit
import contextvars
import os
import queue
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, TypeVar, cast

T = TypeVar("T")

POLL_S = 0.1
CLEAN_UP_S = 3.0

started_threads: contextvars.ContextVar[list[Future[Any]] | None] = contextvars.ContextVar(
    "workbench_threads", default=None
)
"""If set, each blocking call is added. One that was given up on goes on running."""


class _DaemonThreadPool(ThreadPoolExecutor):
    """A pool in which a hung call blocks neither other calls nor the program's exit."""

    def __init__(self) -> None:
        super().__init__()
        self._jobs: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._idle = threading.Semaphore(0)

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future: Future[T] = Future()
        if (started := started_threads.get()) is not None:
            started.append(future)
        self._jobs.put((future, contextvars.copy_context().run, (fn, *args), kwargs))
        if not self._idle.acquire(blocking=False):
            threading.Thread(target=self._serve, name="workbench-worker", daemon=True).start()
        return future

    def _serve(self) -> None:
        while True:
            self._run(*self._jobs.get())
            self._idle.release()

    @staticmethod
    def _run(future: Future[Any], fn: Callable[..., Any], args: Any, kwargs: Any) -> None:
        if not future.set_running_or_notify_cancel():
            return
        try:
            future.set_result(fn(*args, **kwargs))
        except (StopIteration, SystemExit) as error:  # asyncio can't carry these.
            future.set_exception(RuntimeError(f"the function raised {error!r}"))
        except BaseException as error:
            future.set_exception(error)


_threads = _DaemonThreadPool()
_loops: list[asyncio.AbstractEventLoop] = []
_starting = threading.Lock()


async def in_thread(function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
    """Await a blocking function, which runs on a daemon thread with the caller's context."""
    return await asyncio.wrap_future(_threads.submit(function, *args, **kwargs))


class DeadlineExceeded(Exception):
    """A `Deadline` passed. Unlike a `TimeoutError`, the work itself can't have raised it."""


class Deadline:
    """In a task, `with Deadline(...)` is a timeout that can be put off. It raises
    `DeadlineExceeded`.

    When its `seconds` are up, `extend(seconds)` says how much longer to wait.
    """

    __slots__ = ("_expired", "_extend", "_seconds", "_task", "_timer")

    def __init__(self, seconds: float | None, extend: Callable[[float], float]) -> None:
        self._seconds, self._extend, self._expired = seconds, extend, False

    def __enter__(self) -> None:
        self._task = cast("asyncio.Task[Any]", asyncio.current_task())
        if self._seconds is not None:
            self._timer = self._task.get_loop().call_later(
                self._seconds, self._check, self._seconds
            )

    def _check(self, seconds: float) -> None:
        if (left_s := self._extend(seconds)) > 0:
            wait_s = max(left_s, POLL_S / 2)
            self._timer = self._task.get_loop().call_later(wait_s, self._check, seconds)
        else:
            self._expired = True
            self._task.cancel()

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if self._seconds is not None:
            self._timer.cancel()
        if self._expired and not self._task.uncancel() and kind is not None:
            raise DeadlineExceeded from None


async def within(work: Awaitable[T], seconds: float | None, extend: Callable[[float], float]) -> T:
    """Await `work` under a `Deadline`."""
    with Deadline(seconds, extend):
        return await work


def run_sync(work: Coroutine[Any, Any, T], tick: Callable[[], None] | None = None) -> T:
    """Wait for a coroutine on the background loop, calling `tick` meanwhile on this thread.

    An interrupt cancels the coroutine, and lets it save its work before it is passed on.
    """
    ended = threading.Event()

    async def watched() -> T:
        try:
            return await work
        finally:
            ended.set()

    future = asyncio.run_coroutine_threadsafe(watched(), _background_loop())
    try:
        while not wait([future], POLL_S).done:
            if tick:
                tick()
    except BaseException:
        future.cancel()
        ended.wait(CLEAN_UP_S)
        raise
    return future.result()


def _background_loop() -> asyncio.AbstractEventLoop:
    """Return our long-lived loop. A caller that runs on it, and would block it, gets another."""
    running = asyncio._get_running_loop()
    with _starting:
        depth = _loops.index(running) + 1 if running in _loops else 0
        if depth == len(_loops):
            loop = asyncio.new_event_loop()
            loop.set_default_executor(_threads)
            threading.Thread(target=loop.run_forever, name="workbench-loop", daemon=True).start()
            _loops.append(loop)
        return _loops[depth]


@atexit.register
def _close_connections() -> None:
    wait([asyncio.run_coroutine_threadsafe(loop.shutdown_asyncgens(), loop) for loop in _loops], 1)


def _forget_threads() -> None:
    global _threads, _starting
    _threads, _starting = _DaemonThreadPool(), threading.Lock()
    _loops.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)
