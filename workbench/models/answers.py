"""Reuses an answer only while the model that gave it is the one being served."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

from workbench.models.backend import Backend
from workbench.models.meter import current_meter
from workbench.store.journal import Journal, current_journal


@dataclass(slots=True)
class _Served:
    """What this run has seen of the model behind one identity."""

    is_known: bool = False
    model: str | None = None
    checking: asyncio.Lock = field(default_factory=asyncio.Lock)


_served: WeakKeyDictionary[Journal, defaultdict[str, _Served]] = WeakKeyDictionary()


async def remembered(backend: Backend, key: str, ask: Callable[[], Awaitable[Any]]) -> Any:
    """The JSON value, other than a dict, that `ask` gets from `backend`, or got in an earlier run.

    A run that would make no call finds out once which model is served: from the server's list if
    the model goes by its own name, and otherwise by asking one question again.
    """
    journal = current_journal.get()
    if not (journal and backend.identity):
        return await ask()
    served = _served.setdefault(journal, defaultdict(_Served))[backend.identity]
    fresh = None

    async def ask_afresh() -> dict[str, Any]:
        nonlocal fresh
        fresh = {"answer": await ask(), "model": backend.reported}
        served.is_known, served.model = True, backend.reported
        return fresh

    kept = await journal.once(key, ask_afresh)
    if fresh:
        return fresh["answer"]
    if not isinstance(kept, dict):  # Format 1 did not note the model.
        kept = {"answer": kept, "model": backend.name}
    if kept["model"] and not served.is_known:
        async with served.checking:
            if served.is_known:
                pass
            elif kept["model"] == backend.name and await backend.is_listed():
                served.is_known, served.model = True, backend.name
            else:
                await ask_afresh()
    if served.is_known and (served.model or backend.name) != (kept["model"] or backend.name):
        kept = fresh or await ask_afresh()
        journal.remember(key, kept)
    elif kept["model"] and (meter := current_meter.get()):
        meter.served.add((backend.name, kept["model"]))
    return kept["answer"]
