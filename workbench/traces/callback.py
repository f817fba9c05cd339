"""A tracer that LangChain calls. A chain's models, tools and retrievers are its trace's steps."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, overload
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler

from workbench.traces.calls import Call, Redact
from workbench.traces.snapshots import snapshot
from workbench.traces.tracer import Function, Tracer, current_call

if TYPE_CHECKING:
    from langchain_core.runnables import Runnable

MAX_OPEN = 100_000
_LANGCHAIN_PREFIXES = ("ls_", "lc_", "langgraph_", "checkpoint_")


class TracingCallback(Tracer, BaseCallbackHandler):
    """Both a decorator and a LangChain callback."""

    run_inline = True

    def __init__(self, redact: Redact | None, tool: bool, fields: dict[str, Any]) -> None:
        super().__init__(redact, tool, fields)
        self._open: dict[UUID, tuple[Call | None, Call | None]] = {}
        """For each run in progress, its call if it is recorded, and its parent call."""

    @overload
    def __call__(self, function: Runnable[Any, Any]) -> Runnable[Any, Any]: ...
    @overload
    def __call__(self, function: Function) -> Function: ...
    def __call__(self, function: Any) -> Any:
        if hasattr(function, "with_config"):
            return function.with_config(callbacks=[self])
        return self.wrap(function)

    def _start(self, kind: str, serialized: Any, given: Any, details: dict[str, Any]) -> None:
        outer = self._open.get(details.get("parent_run_id"))  # type: ignore[arg-type]
        parent = (outer[0] or outer[1]) if outer else current_call.get()
        call = None
        if not (outer and kind == "chain"):  # A chain within a chain is not a step.
            name = details.get("name") or (serialized or {}).get("name") or kind
            call = self.begin(name, kind, snapshot(given), parent)
        if call and not parent and (metadata := details.get("metadata")):
            call.fields = call.fields | {
                k: v for k, v in metadata.items() if not k.startswith(_LANGCHAIN_PREFIXES)
            }
        if len(self._open) >= MAX_OPEN:  # A run that is abandoned never ends.
            del self._open[next(iter(self._open))]
        self._open[details["run_id"]] = call, parent

    def _close(self, run_id: UUID, details: dict[str, Any]) -> Call | None:
        call, _ = self._open.pop(run_id, (None, None))
        if call and details.get("inputs") is not None:  # A streamed input is known only now.
            call.given = snapshot(details["inputs"])
        return call

    def _finish(self, result: Any, *, run_id: UUID, **details: Any) -> None:
        self.end(self._close(run_id, details), result)

    def _fail(self, error: BaseException, *, run_id: UUID, **details: Any) -> None:
        call = self._close(run_id, details)
        # A reader who stops a stream early has not met an error, and has no whole reply to judge.
        if not isinstance(error, GeneratorExit):
            self.end(call, None, error)

    def on_chain_start(self, serialized: Any, inputs: Any, **details: Any) -> None:
        self._start("chain", serialized, inputs, details)

    def on_chat_model_start(self, serialized: Any, messages: Any, **details: Any) -> None:
        self._start("model", serialized, messages[0], details)

    def on_llm_start(self, serialized: Any, prompts: Any, **details: Any) -> None:
        self._start("model", serialized, prompts[0], details)

    def on_tool_start(self, serialized: Any, input_str: str, **details: Any) -> None:
        self._start("tool", serialized, details.get("inputs") or {"input": input_str}, details)

    def on_retriever_start(self, serialized: Any, query: str, **details: Any) -> None:
        self._start("retriever", serialized, query, details)

    def on_llm_end(self, response: Any, *, run_id: UUID, **_: Any) -> None:
        first = response.generations[0][0]
        reply = getattr(first, "message", first.text)
        call, _parent = self._open.get(run_id, (None, None))
        if call and (usage := getattr(reply, "usage_metadata", None)):
            call.usage = usage["input_tokens"], usage["output_tokens"]
        self._finish(reply, run_id=run_id)

    on_chain_end = on_tool_end = on_retriever_end = _finish  # type: ignore[assignment]
    on_chain_error = on_llm_error = on_tool_error = on_retriever_error = _fail
