"""`wb.in_world`: an agent with a world that is set up for each case, read, and torn down."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future
from contextlib import nullcontext
from dataclasses import replace
from time import monotonic
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar
from weakref import WeakKeyDictionary

from workbench.agents.base import Agent, BadCase, Wrapper, case_value, input_keys, names_for_agents
from workbench.agents.callables import Function, own_copy
from workbench.agents.code import as_agent
from workbench.agents.fingerprint import fingerprint
from workbench.agents.outputs import json_value
from workbench.agents.threads import (
    CONVERSATION_ID,
    END_STATE,
    WORLD,
    Thread,
    current_thread,
    new_thread,
    thread_of,
)
from workbench.engine import jobs
from workbench.errors import InputError, RunStopped, WorkbenchError, choices
from workbench.loops import POLL_S, in_thread, started_threads
from workbench.models.meter import Meter, current_meter, step_meter
from workbench.records import Case, Output
from workbench.text.json_values import json_copy, simplify_or_name

if TYPE_CHECKING:
    from workbench._typing import AgentLike

T = TypeVar("T")
World: TypeAlias = Any
"""Whatever the user's set-up returns."""

MAX_TRIES = 3
"""How often a case is begun afresh because a request in it had to be sent twice."""
OVERRUN_S = 30.0
"""The least time that code which passed its timeout is given to leave a shared world."""
_AT_STOP_S = 1.0

_turnstiles: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Lock] = WeakKeyDictionary()
"""One for all shared worlds, since two set-ups may well reset the same database."""
_overrunning: list[Future[Any]] = []
"""The threads of earlier cases, which may still write to a shared world."""


def in_world(
    agent: AgentLike,
    setup: Callable[..., Any] | None = None,
    *,
    end_state: Callable[..., Any] | None = None,
    teardown: Callable[..., Any] | None = None,
    isolated: bool = False,
) -> Agent:
    """Give an agent a fresh world for each case or conversation, and keep the state it ends in.

    The three functions may be async. Their parameters name what they want: a field, `input`,
    `conversation_id` or, after the set-up, `world`.

    Args:
        agent: Any agent. A function or a graph's context may ask for `world`.
        setup: Returns the world. It may yield it, and then tear it down.
        end_state: Returns what evaluators get as `step_end_state`, which is stored. Without it, a
            world that is a dict or a list is its own end state.
        teardown: Runs after each case, also after a crash, a timeout or a stop.
        isolated: True if each case has a world of its own, so that cases can run at once.

    Returns:
        An agent to pass to `wb.evaluate` or `wb.simulate`.

    Example:
        >>> def clerk(input, world):
        ...     world["refunds"].append(input)
        ...     return "Refunded."
        >>> agent = wb.in_world(clerk, lambda: {"refunds": []}, isolated=True)
        >>> agent("Order 7").steps["end_state"]
        {'refunds': ['Order 7']}
    """
    hooks = {"setup": setup, "end_state": end_state, "teardown": teardown}
    for name, hook in hooks.items():
        if not (hook is None or callable(hook)):
            raise InputError(f"{name} is {hook!r:.60}. Expected a function, not its result.")
    if not any(hooks.values()):
        raise InputError("in_world needs a setup, an end_state or a teardown.")
    if isinstance(agent, dict):
        raise InputError("in_world takes one agent. Call it for each of those in the dict.")
    if isinstance(agent, InWorld):
        raise InputError(f'"{agent.name}" has a world already. Do all the work in one setup.')
    return InWorld(as_agent(agent), {k: _as_hook(v) for k, v in hooks.items() if v}, isolated)


def current_world() -> World:
    """Get the world of the case that is being answered, from within a tool or a node.

    Returns:
        What the `setup` of `wb.in_world` returned.
    """
    if not ((thread := current_thread.get()) and thread.has_world):
        raise WorkbenchError("There is no world here. Evaluate wb.in_world(agent, setup).")
    return thread.world


class InWorld(Wrapper):
    may_have_steps = True

    def __init__(self, agent: Agent, hooks: dict[str, Function], isolated: bool) -> None:
        super().__init__(agent)
        self.hooks, self.isolated = hooks, isolated

    @property
    def needs(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(name for name in self.agent.needs if name != WORLD)

    @property
    def has_hidden_state(self) -> bool:
        return True

    def may_act(self) -> bool:
        return True

    def servers(self) -> list[str]:
        # A wait for the shared world would be taken for a queue at the server.
        return self.agent.servers() if self.isolated else []

    def settings(self) -> Any:
        return self.agent.settings(), {k: fingerprint(v.function) for k, v in self.hooks.items()}

    def prepare(self, cases: Sequence[Case]) -> None:
        known = names_for_agents(cases) | input_keys(cases) | {CONVERSATION_ID}
        for role, hook in self.hooks.items():
            names = known if role == "setup" else known | {WORLD}
            unknown = [name for name in hook.required if name not in names]
            if unknown and not (role != "setup" and _takes_only_the_world(hook, known)):
                raise InputError(
                    f'The {role} of "{self.name}" asks for "{unknown[0]}", which no case has. '
                    f'{choices(unknown[0], names)} A scenario gives it in "agent_fields".'
                )
        self._known = known
        self.agent.prepare([replace(case, fields=case.fields | {WORLD: ""}) for case in cases])

    async def answer(self, case: Case, repeat: int = 0) -> Output:
        async def take_turn(thread: Thread) -> Output:
            fields = case.fields | {CONVERSATION_ID: thread.id, WORLD: thread.world}
            with step_meter() as meter:
                output = await jobs.answer(self.agent, replace(case, fields=fields), repeat, meter)
            output.steps = (output.steps or {}) | await self._end_state(case, thread) or None
            return output

        if (thread := thread_of(case.fields)) and thread.has_world:
            return await take_turn(thread)
        return await self.converse(case, take_turn)

    async def converse(self, case: Case, talk: Callable[[Thread], Awaitable[T]]) -> T:
        meter = current_meter.get() or Meter()
        turnstile = _turnstiles.setdefault(asyncio.get_running_loop(), asyncio.Lock())
        async with nullcontext() if self.isolated else turnstile:
            for _ in range(MAX_TRIES):
                resent = meter.resent
                result = await self._in_fresh_world(case, talk)
                if meter.resent == resent:
                    return result
        raise BadCase(
            f"In each of {MAX_TRIES} tries a request had to be sent twice, so the agent may have "
            "acted twice, and the end state is not known. Resume to try again."
        )

    async def _in_fresh_world(self, case: Case, talk: Callable[[Thread], Awaitable[T]]) -> T:
        if not (self.isolated or await _have_ended(_overrunning, _AT_STOP_S)):
            raise RunStopped(
                "An earlier case is still running after its timeout or a stop, and could change "
                "the world of the next. Resume once it has ended, or after restarting Python. If "
                "each case has a world of its own, pass isolated=True."
            )
        with new_thread() as thread:
            threads: list[Future[Any]] = []
            token = started_threads.set(threads)
            setting_up = asyncio.create_task(self._set_up(case, thread))
            try:
                await _in_time(setting_up, "setup")
                return await talk(thread)
            finally:
                started_threads.reset(token)
                await self._leave(case, thread, setting_up, threads)

    async def _set_up(self, case: Case, thread: Thread) -> Any:
        """Put the world in the thread. Return the generator that will tear it down, if any."""
        made = await self._call("setup", case, thread)
        generator = getattr(made, "gen", made)  # As `contextlib.contextmanager` holds it.
        if not (inspect.isgenerator(generator) or inspect.isasyncgen(generator)):
            generator = None
        thread.world = await _advance(generator) if generator else made
        thread.has_world = True
        return generator

    async def _end_state(self, case: Case, thread: Thread) -> dict[str, Any]:
        async def read() -> dict[str, Any]:
            if "end_state" in self.hooks:
                return {END_STATE: json_value(await self._call("end_state", case, thread))}
            if isinstance(thread.world, dict | list):
                return {END_STATE: json_copy(thread.world, simplify_or_name)}
            return {}

        return await _in_time(asyncio.create_task(read()), "end_state")

    async def _leave(
        self, case: Case, thread: Thread, setting_up: asyncio.Task[Any], threads: list[Future[Any]]
    ) -> None:
        """Tear the world down, in a task of its own that a stop does not cut short."""
        timeout = (current_meter.get() or Meter()).timeout
        caller = asyncio.current_task()
        assert caller

        async def tear_down() -> None:
            await asyncio.wait([setting_up])  # However late it ends, what it made must go.
            generator = None if setting_up.exception() else setting_up.result()
            try:
                if thread.has_world or not self._wants_world("teardown"):
                    await self._call("teardown", case, thread)
            finally:
                if generator:
                    await _advance(generator)

        async def leave() -> None:
            if not self.isolated:  # A thread can't be killed, and may still write.
                _overrunning[:] = [each for each in (*_overrunning, *threads) if not each.done()]
                until = monotonic() + max(timeout, OVERRUN_S)
                while not await _have_ended(threads, _AT_STOP_S):
                    if caller.cancelling() or monotonic() > until:
                        break
            await _in_time(asyncio.create_task(tear_down()), "teardown", OVERRUN_S)

        leaving = asyncio.create_task(leave())
        try:
            await asyncio.shield(leaving)
        except asyncio.CancelledError:
            await asyncio.wait([leaving])
            raise
        except BadCase as error:
            if caller.cancelling():
                return
            if self.isolated or not thread.has_world:
                raise
            raise RunStopped(f"{error} The next case would start in this one's world.") from None

    def _wants_world(self, role: str) -> bool:
        hook = self.hooks.get(role)
        return bool(hook and (WORLD in hook.required or _takes_only_the_world(hook, self._known)))

    async def _call(self, role: str, case: Case, thread: Thread) -> Any:
        if (hook := self.hooks.get(role)) is None:
            return None
        if role != "setup" and _takes_only_the_world(hook, self._known):
            return await hook.call({hook.required[0]: thread.world}, 0)
        ours = {CONVERSATION_ID: thread.id} | ({} if role == "setup" else {WORLD: thread.world})
        values = {}
        for name in (*hook.required, *hook.optional):
            value = ours[name] if name in ours else own_copy(case_value(case, name))
            if value is not None or name in hook.required:
                values[name] = value
        return await hook.call(values, 0)


def _as_hook(function: Callable[..., Any]) -> Function:
    try:
        return Function(function)
    except ValueError:  # A built-in such as `dict` has no signature.
        return Function(lambda: function())


def _takes_only_the_world(hook: Function, known: set[str]) -> bool:
    """A lone parameter of any name that the cases lack, such as `db`, gets the world."""
    return len(hook.required) == 1 and hook.required[0] not in known


async def _advance(generator: Any) -> Any:
    if inspect.isasyncgen(generator):
        return await anext(generator, None)
    return await in_thread(next, generator, None)


async def _in_time(task: asyncio.Task[T], role: str, at_least_s: float = 0) -> T:
    """Wait for one of the user's three functions. Its failure is not the agent's."""
    timeout = max((current_meter.get() or Meter()).timeout, at_least_s)
    if not (await asyncio.wait([task], timeout=timeout))[0]:
        raise BadCase(f"The world's {role} did not end in {timeout:g} s.")
    try:
        return task.result()
    except RunStopped:
        raise
    except Exception as error:
        raise BadCase(f"The world's {role} failed: {jobs.cause(error)}.") from None


async def _have_ended(threads: list[Future[Any]], within_s: float) -> bool:
    until = monotonic() + within_s
    while not all(each.done() for each in threads):
        if monotonic() > until:
            return False
        await asyncio.sleep(POLL_S / 10)
    return True
