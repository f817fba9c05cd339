"""Telling a trace's last message, earlier turns and reply apart."""

from __future__ import annotations

from typing import Any

from workbench.agents.outputs import as_output
from workbench.files.turns import read_history
from workbench.records import text_of


def settle(trace: dict[str, Any]) -> dict[str, Any]:
    """Split a `history` that holds everything. It is kept only if it says more than `input`."""
    turns = read_history(trace["history"])
    roles = [turn["role"] for turn in turns]
    if "user" in roles and roles[-1] == "assistant" and trace.get("input") is None:
        asked = len(roles) - roles[::-1].index("user")
        reply = as_output(turns[asked:], [])
        if trace.get("output") in (None, reply.text):
            calls = trace.get("output_tool_calls") or reply.tool_calls or None
            trace |= {"output": reply.text, "output_tool_calls": calls}
            turns = turns[:asked]
    if turns and trace.get("input") is None:
        last = {"role": "user", "content": text_of(turns[-1])}
        if last.items() <= turns[-1].items():
            trace["input"] = last["content"]
    alone = turns == [{"role": "user", "content": trace.get("input")}]
    return trace | {"history": None if alone else turns or None}
