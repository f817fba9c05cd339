"""What a LangChain run had come to when its caller stopped reading its stream."""

from __future__ import annotations

from contextlib import suppress
from functools import reduce
from typing import Any

from workbench.spans.recorder import Call


def note_node_input(graph: Call, state: Any) -> None:
    """Keep the conversation that a node is given. A graph that is left reports no state."""
    fields = state if isinstance(state, dict) else getattr(state, "__dict__", {})
    if isinstance(messages := fields.get("messages"), list):
        graph.updates = [[*messages]]


def note_node_result(graph: Call, result: Any) -> None:
    """Keep the messages that a node adds, in an update or in any `Command`."""
    for each in result if isinstance(result, list) else [result]:
        update = each if isinstance(each, dict) else getattr(each, "update", None)
        if graph.updates and isinstance(update, dict) and update.get("messages"):
            graph.updates.append(update["messages"])


def note_pause(graph: Call) -> None:
    """Note an interrupt that LangGraph has streamed, but had yet to report when it was left."""
    if asked := [value for node in _last_runs(graph) for value in node.raised or ()]:
        graph.waits_for = asked


def end_left(root: Call) -> None:
    """End a request that was left. It is cut short, unless a graph had paused or replied."""
    messages = _messages(root)
    has_replied = (
        bool(messages)
        and messages[-1].type == "ai"
        and messages[-1].text
        and not (messages[-1].tool_calls or messages[-1].invalid_tool_calls)
        and all(node.seconds is not None and not node.error for node in _last_runs(root))
    )
    root.is_cut_short = not has_replied and root.waits_for is None
    root.end({"messages": messages} if messages else None)


def is_still_streaming(chain: Call) -> bool:
    """Whether a chain's last step is under way. A sync chain that is left reports a normal end."""
    steps = [each for each in chain.tree.calls if each.parent is chain]
    is_parallel = chain.name.startswith("RunnableParallel")
    return not all(each.is_over for each in (steps if is_parallel else steps[-1:]))


def _last_runs(graph: Call) -> list[Call]:
    return [*{each.name: each for each in graph.tree.calls if each.parent is graph}.values()]


def _messages(graph: Call) -> list[Any]:
    with suppress(Exception):  # The state's "messages" may be anything.
        if graph.updates:
            from langgraph.graph.message import add_messages

            merge: Any = add_messages
            return reduce(merge, graph.updates, [])
    return []
