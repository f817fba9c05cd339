"""Mocks for LangChain's tools, wherever in a graph, a chain or a function they are called.

Every such tool runs through `BaseTool.run` or `arun`. Once a case has mocks, those two look up the
mocks of the case that is calling, so the user's tools are not changed, and cases can run at once.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from copy import copy, deepcopy
from functools import cache, wraps
from typing import Any

from langchain_core.tools import BaseTool, ToolException

from workbench.agents.fingerprint import reach
from workbench.agents.mocks import Mocks
from workbench.errors import WorkbenchError
from workbench.models.meter import current_meter
from workbench.records import text_or_json

_current: ContextVar[Mocks | None] = ContextVar("workbench_mocks", default=None)
_in_force: list[Mocks] = []


def tools_in(code: Any) -> set[str]:
    """Return the names of the tools that `code` reaches."""
    return {each.name for each in reach(code)[0] if issubclass(type(each), BaseTool)}


def mockable_tools(code: Any) -> set[str]:
    """Return the names of the tools that `code` reaches, and can run only where mocks apply."""
    objects, names = reach(code)
    if names & {"func", "coroutine", "_run", "_arun"}:  # It may call the function behind a tool.
        return set()
    tools = [each for each in objects if issubclass(type(each), BaseTool)]
    return {tool.name for tool in tools} - {tool.name for tool in tools if _runs_itself(tool)}


def _runs_itself(tool: BaseTool) -> bool:
    methods = (getattr(type(tool), name) for name in ("invoke", "ainvoke", "run", "arun"))
    return not all(method.__module__.startswith("langchain_core.") for method in methods)


@contextmanager
def applied(mocks: Mocks) -> Iterator[None]:
    _intercept()
    token = _current.set(mocks)
    _in_force.append(mocks)
    try:
        yield
    finally:
        _in_force.remove(mocks)
        _current.reset(token)


@cache
def _intercept() -> None:
    run, arun = BaseTool.run, BaseTool.arun

    @wraps(run)
    def mocked_run(tool: BaseTool, *args: Any, **options: Any) -> Any:
        return run(_stand_in(tool, options), *args, **options)

    @wraps(arun)
    async def mocked_arun(tool: BaseTool, *args: Any, **options: Any) -> Any:
        return await arun(_stand_in(tool, options), *args, **options)

    BaseTool.run, BaseTool.arun = mocked_run, mocked_arun  # type: ignore[method-assign, assignment]


def _stand_in(tool: BaseTool, options: dict[str, Any]) -> BaseTool:
    """Return the tool or, if it is mocked, a copy that checks its arguments and gives the mock."""
    mocks = _current.get()
    if mocks is None and not current_meter.get() and any(tool.name in m for m in [*_in_force]):
        raise WorkbenchError(
            f'"{tool.name}" was not run: a case mocks it, and it was called on a thread that does '
            "not know its case. Use langchain_core.runnables.config.ContextThreadPoolExecutor."
        )
    if mocks is None or tool.name not in mocks:
        return tool

    def give(*_: Any, **__: Any) -> Any:
        result, has_failed = mocks.next(tool.name)
        if has_failed:
            raise ToolException(result)
        return text_or_json(result) if options.get("tool_call_id") else deepcopy(result)

    async def agive(*_: Any, **__: Any) -> Any:
        return give()

    stand_in = copy(tool)
    vars(stand_in).update(_run=give, _arun=agive, response_format="content", handle_tool_error=True)
    return stand_in
