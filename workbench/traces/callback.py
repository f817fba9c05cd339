"""A tracer that LangChain calls, so that each run of a chain is a trace."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, overload

from workbench.models.langchain_usage import Watcher, open_runs
from workbench.records import SpanKind
from workbench.spans.recorder import Call
from workbench.spans.snapshots import snapshot
from workbench.traces.tracer import Function, Tracer

if TYPE_CHECKING:
    from langchain_core.runnables import Runnable

_LANGCHAIN_PREFIXES = ("ls_", "lc_", "langgraph_", "checkpoint_")


class TracingCallback(Tracer, Watcher):
    """Both a decorator and a LangChain callback."""

    @overload
    def __call__(self, function: Runnable[Any, Any]) -> Runnable[Any, Any]: ...
    @overload
    def __call__(self, function: Function) -> Function: ...
    def __call__(self, function: Any) -> Any:
        if hasattr(function, "with_config"):
            return function.with_config(callbacks=[self])
        return self.wrap(function)

    def begin_root(self, name: str, kind: SpanKind, given: Any, details: Any) -> Call | None:
        metadata = (details.get("metadata") or {}).items()
        fields = {k: v for k, v in metadata if not k.startswith(_LANGCHAIN_PREFIXES)}
        return self.begin_trace(name, kind, snapshot(given), self.fields | fields)

    def start(self, kind: SpanKind, name: str, given: Any, details: dict[str, Any]) -> None:
        super().start(kind, name, given, details)
        if found := open_runs.get(details["run_id"]):
            self.cover(found[0])
