"""An agent's reply from its messages, with its new turns told from the case's own."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from typing import Any

from workbench.errors import InputError
from workbench.messages.endings import ending_of
from workbench.messages.media import media_of
from workbench.messages.reading import as_messages, read_messages
from workbench.messages.responses import read_response
from workbench.messages.speakers import as_agents
from workbench.messages.thinking import split_thinking
from workbench.messages.tool_calls import read_tool_call
from workbench.records import Message, Output, ToolCall, calls_in, dump_json, text_of

MIN_QUOTE_LENGTH = 20
"""Text this long is in an output because it was put there, and not by chance."""


def read_output(value: Any, asked: list[Message]) -> Output | None:
    """Read a response, a message, its parts, or a conversation that may repeat what was `asked`.

    Returns None for anything else. The reply may be unfinished, as its `finish_reason` then says.
    """
    if not isinstance(value, list | tuple) and (response := read_response(value)):
        output = from_turns(response.messages)
        output.text = response.text
        output.input_tokens = response.usage.input_tokens
        output.output_tokens = response.usage.output_tokens
        return output
    turns = as_messages(value, speaker="assistant")
    return None if turns is None else from_turns(new_turns(turns, asked))


def from_text(text: str) -> Output:
    """Return the output for a reply's text, which may open with thinking."""
    if split_thinking(text).answer is text:
        return Output(text)
    return from_turns(read_messages({"role": "assistant", "content": text}))


def from_data(data: Any, asked: list[Message]) -> Output:
    """Return the output for a reply that is JSON data, with any tool calls that it holds."""
    return Output(dump_json(data), _calls_within(data, asked), data=data)


def _calls_within(data: Any, asked: list[Message], depth: int = 3) -> list[ToolCall]:
    """Return the calls under `tool_calls`, or in a nested message such as a graph's update."""
    calls: list[ToolCall] = []
    for key, value in data.items() if isinstance(data, dict) and depth else ():
        if isinstance(value, str | int | float | None):
            continue
        with suppress(InputError):  # What is no call or message stays, as data.
            if key == "tool_calls" and isinstance(value, list):
                calls += [{"args": {}} | read_tool_call(call) for call in value]
            elif reply := read_output(value, asked):
                calls += reply.tool_calls
            else:
                calls += _calls_within(value, asked, depth - 1)
    return calls


class NoReply(InputError):
    """The messages could be read, and none of the new ones is the assistant's."""


def from_turns(turns: list[Message]) -> Output:
    """Return the output whose text is the assistant's last, with the turns if they say more."""
    replies = [turn for turn in turns if turn["role"] == "assistant"]
    if not replies:
        raise NoReply("adds no assistant message to the conversation")
    last, ending = replies[-1], ending_of(replies[-1])
    output = Output(text_of(last), calls_in(turns))
    if len(turns) > 1 or media_of(turns):
        output.messages = [*map(as_agents, turns)]
    else:
        output.replay = last.get("replay")
    output.finish_reason = None if ending == "finished" else ending
    output.reasoning = "\n\n".join(filter(None, (m.get("reasoning") for m in replies))) or None
    return output


def passes_on(output: Output, said: str) -> bool:
    """Whether an agent passed on what its model `said`, and did not answer in some other way."""
    said = said.strip()
    if output.data is not None and said.startswith(("{", "[", "```")):
        return True  # LangChain's JSON parsers close what was left open.
    if output.text.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):  # A trace has data only as its JSON.
            texts = [text.strip() for text in _texts_in(json.loads(output.text))]
            # A blank field beside an answer is not the model's blank reply.
            if said in texts and (said or not any(texts)):
                return True
            if said not in output.text:
                said = dump_json(said)[1:-1]  # As it is written within JSON.
    shorter, longer = sorted([output.text.strip(), said], key=len)
    return shorter == longer or (len(shorter) >= MIN_QUOTE_LENGTH and shorter in longer)


def _texts_in(data: Any) -> Iterator[str]:
    if isinstance(data, str):
        yield data
    elif isinstance(data, dict | list):
        for each in data.values() if isinstance(data, dict) else data:
            yield from _texts_in(each)


def new_turns(turns: list[Message], asked: list[Message]) -> list[Message]:
    """Drop the case's own turns, so that a past tool call is not taken for a new one."""
    said, given = _texts(turns), _texts(asked)
    for start in range(len(given)):  # The agent may have dropped or summarised early turns.
        tail = given[start:]
        if all(role == "assistant" for role, _ in tail):
            break
        for offset in range(len(said) - len(tail) + 1):
            if said[offset] == tail[0] and (end := _end_of(tail, said, offset)):
                return turns[end:]
    roles = [role for role, _ in said]
    users = [place for place, role in enumerate(roles) if role == "user"]
    start = 0
    # The case's own turns may be there reworded, to add passages, say.
    if users and given and given[-1][0] == "user" and _opens_as(said, given):
        start = users[min(len(users), sum(role == "user" for role, _ in given)) - 1]
    return turns[roles.index("assistant", start) :] if "assistant" in roles[start:] else []


def _end_of(given: list[tuple[str, str]], said: list[tuple[str, str]], start: int) -> int | None:
    """Return where the given turns end, if they stand in `said` from this place on.

    The application may have put its own instructions and tools' results among them.
    """
    found = 0
    for at in range(start, len(said)):
        if said[at] == given[found]:
            if (found := found + 1) == len(given):
                return at + 1
        elif said[at][0] in ("user", "assistant"):
            break
    return None


def _texts(turns: list[Message]) -> list[tuple[str, str]]:
    return [(turn["role"], text_of(turn)) for turn in turns]


def _opens_as(said: list[tuple[str, str]], given: list[tuple[str, str]]) -> bool:
    """Whether turns open as the given ones do, or with what trimming left of an earlier turn."""
    ours, theirs = _opening(said), _opening(given)
    if [role for role, _ in ours] == [role for role, _ in theirs]:
        return True
    return any(text for _, text in ours) and all(turn in given for turn in ours)


def _opening(turns: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """Return what is said before the user first speaks, without system messages."""
    before = takewhile(lambda turn: turn[0] != "user", turns)
    return [turn for turn in before if turn[0] in ("assistant", "tool")]
