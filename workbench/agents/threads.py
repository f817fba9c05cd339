"""The conversation that an agent is taking part in, which lasts from its first turn to its last."""

from __future__ import annotations

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

CONVERSATION_ID = "conversation_id"
WORLD = "world"
END_STATE = "end_state"
"""The step that keeps what the world held once it had answered."""
REPLAY_HISTORY = "replay_history"
"""The field that has a case's earlier user turns said again, in place of being given as history."""
IF_STATEFUL = "auto"
"""Its value that leaves this to the agent: they are said again to one that has hidden state."""


def new_id() -> str:
    return str(uuid.uuid4())


@dataclass(slots=True)
class Thread:
    id: str = field(default_factory=new_id)
    kept: dict[object, Any] = field(default_factory=dict)
    """What each agent keeps here between turns, by agent."""
    has_world: bool = False
    world: Any = None
    """What the set-up returned."""


current_thread: ContextVar[Thread | None] = ContextVar("workbench_thread", default=None)


@contextmanager
def new_thread() -> Iterator[Thread]:
    token = current_thread.set(thread := Thread())
    try:
        yield thread
    finally:
        current_thread.reset(token)


def thread_of(fields: dict[str, Any]) -> Thread | None:
    """Return the thread in which the case with these fields is a turn, if it is one."""
    thread = current_thread.get()
    return thread if thread and thread.id == fields.get(CONVERSATION_ID) else None
