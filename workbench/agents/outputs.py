"""Reads whatever an agent returned as an `Output`."""

from __future__ import annotations

import dataclasses
import inspect
from enum import Enum
from typing import Any

from workbench.agents.base import AgentFailed
from workbench.agents.callables import State
from workbench.agents.http_reply import read_reply
from workbench.agents.made_files import as_file, with_images_as_files
from workbench.agents.pauses import Paused
from workbench.errors import InputError
from workbench.messages import (
    as_messages,
    from_data,
    from_text,
    from_turns,
    new_turns,
    passes_on,
    read_messages,
    read_output,
    read_usage,
    require_finished,
)
from workbench.messages.endings import ending_for
from workbench.messages.states import as_state, from_state
from workbench.messages.tool_calls import read_arguments
from workbench.models.meter import current_meter
from workbench.models.sdk_usage import charge_returned
from workbench.records import (
    Message,
    Output,
    ToolCall,
    dump_json,
    to_json,
)
from workbench.text.json_values import is_model, json_copy, simplify
from workbench.text.names import USER_MESSAGE_NAMES

REPLY_KEYS = ("output", "answer", "final_answer", "response", "reply", "generation", "result")


class UnreadableReply(AgentFailed):
    """The agent returned messages that can't be read, such as one with an unknown part."""


def as_output(returned: Any, asked: list[Message]) -> Output:
    """Return what an agent returned as an `Output`.

    `asked` is the case's conversation, which a returned conversation may repeat. Raises
    `Unfinished` for a reply that was cut off, filtered or failed.
    """
    try:
        if not (isinstance(returned, dict) and "messages" in returned):
            charge_returned(returned)
        output = _read(as_state(returned), asked)
    except InputError as problem:
        raise UnreadableReply(f"What the agent returned {problem}.") from None
    require_finished(output.finish_reason, "The agent", text=output.text)
    if isinstance(returned, Output) or not (meter := current_meter.get()):
        return output
    if meter.input_tokens is not None:  # The meter counts every call; a response, only one.
        output.input_tokens = output.output_tokens = None
    # A function that returns only its model's text has dropped the finish reason.
    last = meter.last_reply
    if last and last.ending != "finished" and passes_on(output, last.text):
        require_finished(last.ending, "The agent", last.detail, output.text)
        output.finish_reason = last.ending
    return output


def without_echo(returned: Any, question: str | None) -> Any:
    """Return a function's dict as a state, if it repeats the question as a chain's does."""
    if not (question and isinstance(returned, dict) and any(key in returned for key in REPLY_KEYS)):
        return returned
    names = (*USER_MESSAGE_NAMES, "prompt")
    echoed = {
        key
        for key, value in returned.items()
        if str(key).endswith(names) and isinstance(value, str) and value == question
    }
    return State({k: v for k, v in returned.items() if k not in echoed}) if echoed else returned


def added_to(given: Any, recorded: dict[str, Any]) -> State:
    """Return what a graph added to its input, from the records of both."""
    given = given if isinstance(given, dict) else {}
    return State({k: v for k, v in recorded.items() if k not in given or v != given[k]})


def replies_by_key(state: dict[str, Any], turns: list[Message]) -> bool:
    """Whether a state's reply is in a key of its own, since its new `turns` hold none."""
    has_spoken = any(turn["role"] == "assistant" for turn in turns)
    return not has_spoken and any(map(state.get, REPLY_KEYS))


def _read(returned: Any, asked: list[Message]) -> Output:
    if isinstance(returned, Enum):
        returned = returned.value
    if isinstance(returned, str):
        return from_text(str(returned))
    if isinstance(returned, Output):
        return _checked(returned)
    several = returned if isinstance(returned, list | tuple) else [returned]
    if files := [file for each in several if (file := as_file(each))]:
        if len(files) < len(several):
            raise AgentFailed("To return text beside files, use wb.Output(text, files=[...]).")
        return Output(files=files)
    if output := _from_run_result(returned) or read_output(returned, asked):
        return with_images_as_files(output)
    if isinstance(returned, dict):
        if turns := as_messages(returned.get("messages")):
            return _from_messages_state(returned, new_turns(turns, asked))
        if isinstance(returned, State) and returned.get("messages") == []:
            others = {k: v for k, v in returned.items() if k != "messages"}
            return from_keys(others) if others else from_turns([])
        if returned.keys() == {"raw", "parsed", "parsing_error"}:
            return _from_parsed(returned, asked)
        if isinstance(returned, State) or any(as_messages(returned.get(k)) for k in REPLY_KEYS):
            return from_keys(returned)
        if _is_url_agents_reply(returned):
            return read_reply(to_json(returned).encode())
    if returned is None:
        raise AgentFailed("The agent returned None. Is a return statement missing?")
    return from_data(json_value(returned), asked)


def _checked(given: Output) -> Output:
    if not isinstance(given.text, str) or not all(map(_is_call, given.tool_calls)):
        raise AgentFailed(
            'An Output needs text, and tool_calls like [{"name": ..., "args": {...}}].'
        )
    if not isinstance(given.files, list | tuple | None):
        raise AgentFailed('The files of an Output are a list of paths, like ["reply.wav"].')
    if not isinstance(given.steps, dict | None):
        raise AgentFailed('The steps of an Output are a dict, like {"context": passages}.')
    said, turns = from_text(given.text), read_messages(given.messages or [])
    last = from_turns(turns) if any(turn["role"] == "assistant" for turn in turns) else said
    ending = ending_for(given.finish_reason or said.finish_reason or last.finish_reason)
    return dataclasses.replace(
        given,
        text=said.text,
        tool_calls=given.tool_calls or last.tool_calls,
        messages=turns,
        measures=given.measures and {str(k): float(v) for k, v in given.measures.items()},
        steps=given.steps and json_value(given.steps),
        files=given.files and [as_file(file) or file for file in given.files],
        finish_reason=None if ending == "finished" else ending,
        reasoning=given.reasoning or said.reasoning,
    )


def _from_run_result(result: Any) -> Output | None:
    """Read the result of pydantic-ai's `agent.run`, or of OpenAI Agents' `Runner.run`."""
    if hasattr(result, "new_messages") and hasattr(result, "output"):
        turns, final = read_messages(result.new_messages()), result.output
        usage = result.usage() if inspect.ismethod(result.usage) else result.usage
    elif hasattr(result, "new_items") and hasattr(result, "final_output"):
        if not getattr(result, "is_complete", True):
            raise AgentFailed("The streamed run is not over. Read its stream_events() to the end.")
        if waiting := getattr(result, "interruptions", None):
            raise Paused([*map(approval_request, waiting)])
        items = [item for item in result.new_items if item.type != "tool_approval_item"]
        turns, final = read_messages(items), result.final_output
        usage = result.context_wrapper.usage
    else:
        return None
    if type(final).__name__ == "DeferredToolRequests":
        calls = [*final.approvals, *final.calls]
        raise Paused([{"name": call.tool_name, "args": call.args_as_dict()} for call in calls])
    turns = new_turns(turns, [])
    if isinstance(final, str | None):
        output = from_turns(turns)
        output.text = from_text(final).text if isinstance(final, str) else output.text
    else:
        output = from_state(turns, json_value(final))
    used = read_usage(usage)
    output.input_tokens, output.output_tokens = used.input_tokens, used.output_tokens
    return output


def approval_request(item: Any) -> ToolCall:
    """Return the call for which the OpenAI Agents SDK wants approval."""
    return {"name": item.name, "args": read_arguments(item.arguments or "")}


def _from_parsed(returned: dict[str, Any], asked: list[Message]) -> Output:
    """Read the result of `with_structured_output(include_raw=True)`."""
    raw = read_output(returned["raw"], asked)
    if raw and raw.finish_reason:
        return raw
    if returned["parsed"] is None:
        raise AgentFailed(f"The reply could not be parsed: {returned['parsing_error']}")
    return _read(returned["parsed"], asked)


def _from_messages_state(state: dict[str, Any], turns: list[Message]) -> Output:
    if replies_by_key(state, turns):
        return from_keys({k: v for k, v in state.items() if k != "messages"})
    return with_images_as_files(from_state(turns, json_value(state.get("structured_response"))))


def from_keys(state: dict[str, Any]) -> Output:
    """The reply is one key of the state. The others, such as retrieved passages, are steps."""
    data = json_copy(state, _simplify_or_name)
    key, reply = _find_reply(state)
    if reply is None:
        return Output(dump_json(data), data=data)
    steps = {name: value for name, value in data.items() if name != key}
    return dataclasses.replace(with_images_as_files(reply), data=data, steps=steps or None)


def _find_reply(state: dict[str, Any]) -> tuple[str | None, Output | None]:
    """Return the first of the usual keys, or else the only key, that holds text or a message."""
    for key in state if len(state) == 1 else REPLY_KEYS:
        if key in state:
            value = state[key]
            if reply := from_text(value) if isinstance(value, str) else read_output(value, []):
                return key, reply
    return None, None


def _simplify_or_name(value: Any) -> Any:
    try:
        return _simplify(value)
    except AgentFailed:
        return f"<{type(value).__name__}>"


def _is_url_agents_reply(returned: dict[str, Any]) -> bool:
    keys = returned.keys() - {"metrics"}
    return keys in ({"tool_calls"}, {"response", "tool_calls"}) or (
        keys == {"response"} and isinstance(returned["response"], str)
    )


def json_value(value: Any) -> Any:
    return json_copy(value, _simplify)


def _simplify(value: Any) -> Any:
    if (simple := simplify(value)) is not value:
        return _with_aliases(value, simple) if is_model(value) else simple
    raise AgentFailed(
        f"The agent returned a {type(value).__name__}. Expected text, a message, a list of "
        "messages, structured data, a Path or a wb.Output."
    )


def _with_aliases(value: Any, dumped: Any) -> Any:
    """Rename the keys in `dumped` to the validation aliases of the pydantic models in `value`.

    Those are the names in the schema that the language model saw. `by_alias` would give the
    serialization aliases, which may differ.
    """
    if getattr(value, "__pydantic_root_model__", False):
        value = value.root
    if isinstance(dumped, list | tuple) and isinstance(value, list | tuple):
        return [*map(_with_aliases, value, dumped)] if len(value) == len(dumped) else dumped
    if not isinstance(dumped, dict):
        return dumped
    if isinstance(value, dict) and len(value) == len(dumped):
        return dict(zip(dumped, map(_with_aliases, value.values(), dumped.values()), strict=True))
    fields = getattr(type(value), "__pydantic_fields__", {})
    return {
        _alias(fields.get(key)) or key: _with_aliases(getattr(value, str(key), None), item)
        for key, item in dumped.items()
    }


def _alias(field: Any) -> str | None:
    alias = getattr(field, "validation_alias", None)
    return next((name for name in getattr(alias, "choices", [alias]) if type(name) is str), None)


def _is_call(call: Any) -> bool:
    return isinstance(call, dict) and isinstance(call.get("name"), str) and "args" in call
