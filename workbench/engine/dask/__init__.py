"""Runs heavy calls on a Dask cluster. The rest of the engine sees only what is in this file."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from workbench.store.workspace import Workspace


class Executor(Protocol):
    def serving(self, workspace: Workspace, has_budget: bool) -> AbstractAsyncContextManager[None]:
        """Within this, and in the tasks that it starts, heavy calls go to the workers."""


def connect(client: object, agents_and_evaluators: Iterable[object]) -> Executor | None:
    """Check the `executor=` option, and that the run's heavy parts can be sent to its workers."""
    if client is None:
        return None
    from workbench.engine.dask.caller import DaskExecutor  # Dask is optional.

    return DaskExecutor(client, agents_and_evaluators)
