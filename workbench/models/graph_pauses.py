"""Notes on a graph's call that it paused. Neither its result nor its runs show a breakpoint.

LangGraph tells only the handlers in a call's own config, and not those that LangChain's hook adds,
so ours is added where it gathers them.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any

from langgraph.callbacks import GraphCallbackHandler, GraphInterruptEvent, GraphResumeEvent
from langgraph.pregel import main

from workbench.spans.recorder import Call


class _Listener(GraphCallbackHandler):
    run_inline = True

    def __init__(self, call: Call) -> None:
        self.call = call

    def on_interrupt(self, event: GraphInterruptEvent) -> None:
        self.call.waits_for = [each.value for each in event.interrupts]

    def on_resume(self, event: GraphResumeEvent) -> None:
        self.call.waits_for = None
        self.call.tree.note_resume()


def listen(open_runs: dict[Any, tuple[Call, bool]]) -> None:
    """Listen from now on to each graph whose run is among these."""

    def with_listener(gather: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(gather)
        def gathered(*args: Any, **options: Any) -> Any:
            manager = gather(*args, **options)
            if found := open_runs.get(options.get("run_id")):
                manager.add_handler(_Listener(found[0]), inherit=False)
            return manager

        return gathered

    for way in ("sync", "async"):
        name = f"get_{way}_graph_callback_manager_for_config"
        setattr(main, name, with_listener(getattr(main, name)))
