"""Telling a trace's last message, earlier turns and reply apart."""

from __future__ import annotations

from typing import Any

from workbench.errors import InputError
from workbench.messages import Unfinished, as_messages, from_turns, require_finished
from workbench.messages.outlines import outline_of
from workbench.records import Ending, Message, Output, ToolCall
from workbench.tables.cells import json_or_text
from workbench.tables.schema import OUTLINE
from workbench.tables.turns import read_history, read_output, read_output_calls

CONVERSATION_KEYS = ("input", "output", "history", "output_tool_calls", OUTLINE, "error")
"""The values of a trace that `split_conversation` reads and writes."""
_OPENINGS = ("[", "{", "<", "◁")


def may_hold_messages(cell: Any) -> bool:
    """Whether a cell is worth parsing. This is quick, and false for most cells of a log."""
    if isinstance(cell, str):
        return cell.lstrip().startswith(_OPENINGS) or "</think>" in cell
    return isinstance(cell, list | dict)


def split_conversation(trace: dict[str, Any]) -> dict[str, Any]:
    """Return the trace with the user's last message in `input`, and the reply in `output`.

    Any of `input`, `history` and `output` may hold messages. `history` is kept only if it says
    more than `input`.
    """
    trace = dict(trace)
    turns = [] if trace.get("history") is None else read_history(trace["history"])
    if given := _messages_in(trace.get("input")):
        turns = given if given[: len(turns)] == turns else turns + given
        # A conversation that was passed in holds no reply, even if it ends with the assistant.
        trace["input"] = "" if turns[-1]["role"] == "assistant" else None
    said = trace.get("output")
    if may_hold_messages(said) and (reply := _reply_in(said, turns, trace.get("input"))):
        trace |= reply_values(reply, trace)

    roles = [turn["role"] for turn in turns]
    if "user" in roles and roles[-1] == "assistant" and trace.get("input") is None:
        after_user = len(roles) - roles[::-1].index("user")
        reply = from_turns(turns[after_user:])
        if trace.get("output") in (None, reply.text):
            trace |= reply_values(reply, trace)
            turns = turns[:after_user]
    match turns:
        case [*_, {"role": "user", "content": str(said)}] if trace.get("input") is None:
            trace["input"] = said
    alone = turns == [{"role": "user", "content": trace.get("input")}]
    return trace | {"history": None if alone else turns or None}


def is_resume(given: Any, returned: Any, thread_failed: bool = False) -> bool:
    """Whether a graph's input is LangGraph's `Command(resume=...)`, which no user said.

    From a breakpoint or a crash, it goes on with None. What it `returned` is then a conversation,
    unless it ran on a thread and failed.
    """
    if isinstance(given, dict) and given.keys() == {"input"}:
        given = given["input"]
    if given is None or given == "null":
        return thread_failed or (isinstance(returned, dict) and "messages" in returned)
    if isinstance(given, str):
        return given.startswith(("Command(", '"Command(')) and "resume=" in given
    return isinstance(given, dict) and {"resume", "goto"} <= given.keys()


def is_state_update(name: str, fields: dict[str, Any]) -> bool:
    """Whether a run is a graph's `update_state`, which writes to a thread and asks nothing."""
    return name.endswith("UpdateState") and "thread_id" in fields


def until_question(turns: list[Message] | None) -> list[Message] | None:
    """Return a conversation up to the user's last message, or None if it has none."""
    said = [at for at, turn in enumerate(turns or ()) if turn["role"] == "user"]
    return turns[: said[-1] + 1] if turns and said else None


def is_waiting(returned: Any, text: str | None, was_interrupted: bool) -> bool:
    """Whether what a request returned is no reply, but the state of an agent that waits.

    A function that puts a graph's question to the user has replied.
    """
    if not isinstance(returned, dict):
        return was_interrupted and not text
    is_deferred = all(
        isinstance(returned.get(key), list) for key in ("calls", "approvals")
    ) and any(
        isinstance(call, dict) and "tool_call_id" in call
        for call in returned["calls"] + returned["approvals"]
    )  # pydantic-ai's `DeferredToolRequests`.
    is_state = "messages" in returned or not text or text.startswith("{")
    return bool(returned.get("__interrupt__")) or is_deferred or (was_interrupted and is_state)


def reply_values(reply: Output, trace: dict[str, Any]) -> dict[str, Any]:
    """Return a reply as a trace's values. An unfinished one is an error, and is not graded."""
    if error := unfinished_error(reply.finish_reason):
        return failed(error)
    calls = trace.get("output_tool_calls") or reply.tool_calls or None
    values = {"output": reply.text, "output_tool_calls": calls}
    if reply.messages:
        listed = reply.tool_calls if calls is reply.tool_calls else _listed(calls)
        values[OUTLINE] = outline_of(reply.messages, reply.text, listed)
    return values


def _listed(cell: Any) -> list[ToolCall]:
    try:
        return read_output_calls(cell or [])
    except InputError:  # It is refused, by its column's name, when it is read as a case.
        return []


def failed(error: str) -> dict[str, Any]:
    """Return the values of a trace that has an error in place of a reply."""
    return {"output": None, "output_tool_calls": None, OUTLINE: None, "error": error}


def unfinished_error(ending: Ending | None, detail: str | None = None) -> str | None:
    """Return the error for a reply that ended in this way, or None if it is whole."""
    try:
        require_finished(ending, "The agent", detail)
    except Unfinished as unfinished:
        return str(unfinished)
    return None


def _messages_in(cell: Any) -> list[Message] | None:
    """Return the messages of a conversation, or of a request that holds one."""
    value = _parsed(cell) if may_hold_messages(cell) else None
    if isinstance(value, dict) and "role" not in value:
        value = value.get("messages", value.get("contents", value))
    return as_messages(value, speaker="user")


def _reply_in(cell: Any, turns: list[Message], said: Any) -> Output | None:
    return read_output(_parsed(cell), turns or [{"role": "user", "content": said}])


def _parsed(cell: Any) -> Any:
    try:
        return json_or_text(cell) if isinstance(cell, str) else cell
    except InputError:  # Text that only opens as JSON does.
        return cell
