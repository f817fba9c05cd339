"""A model that calls its tools, reads their results and goes on, until it replies."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from workbench.agents.callables import Function
from workbench.agents.chat import STUB_RESULT, ChatAgent, ToolLike, with_tool_results
from workbench.agents.fingerprint import fingerprint
from workbench.agents.made_files import with_images_as_parts
from workbench.agents.mocks import Mocks, checked_mocks
from workbench.agents.outputs import json_value
from workbench.errors import InputError, RunStopped, check_count, choices
from workbench.loops import DeadlineExceeded, within
from workbench.messages.parts import result_parts
from workbench.messages.speakers import as_agents
from workbench.messages.tool_calls import has_failed
from workbench.messages.values import as_json
from workbench.models.backend import GaveUp
from workbench.models.meter import Meter, current_meter
from workbench.records import (
    Case,
    Message,
    Output,
    ToolCall,
    calls_in,
    failure_mark,
    text_or_json,
    tool_message,
)
from workbench.secrets import redact_error
from workbench.spans.recorder import span
from workbench.text.json_values import simplify

if TYPE_CHECKING:
    from workbench._typing import ModelLike

Runner = Callable[[dict[str, Any]], Awaitable[Any]]


def tool_agent(
    model: ModelLike,
    system: str = "",
    tools: Sequence[ToolLike] = (),
    *,
    max_steps: int = 10,
    mocks: Mapping[str, Any] | None = None,
) -> ToolAgent:
    """Make an agent that runs the model's tool calls, until the model replies.

    Args:
        model: A chat model, or a name that `wb.model` takes.
        system: The system prompt.
        tools: Functions, LangChain tools or OpenAI-style schemas.
        max_steps: The most calls to the model for one case.
        mocks: Results by tool name. A tool that is named here, or in a case's "mocks" field, is not
            run: it gives that value, or the next of a `{"$sequence": [...]}`, or fails with an
            `{"$error": "why"}`.

    Returns:
        An agent to pass to `wb.evaluate`, or to call on one message.

    Example:
        >>> def find_order(number: int) -> str:
        ...     "Give the status of an order."
        ...     return "shipped"
        >>> agent = wb.tool_agent(wb.model(), "You track orders.", [find_order])
        >>> output = agent("Where is order 12?")
    """
    return ToolAgent(model, system, tools, max_steps, mocks)


class ToolAgent(ChatAgent):
    def __init__(
        self,
        model: ModelLike,
        system: str,
        tools: Sequence[ToolLike],
        max_steps: int,
        mocks: Mapping[str, Any] | None,
    ) -> None:
        if not isinstance(tools, list | tuple):
            raise InputError(f"tools is {tools!r:.60}. Expected a list, such as [find_order].")
        check_count("max_steps", max_steps, 1000)
        super().__init__(model, system, tools)
        self.max_steps, self._code = max_steps, [*tools]
        self.runners: dict[str, Runner | None] = {}
        schemas: Any = self.tools
        for schema, tool in zip(schemas, tools, strict=True):
            if (name := schema["function"]["name"]) in self.runners:
                raise InputError(f'Two tools are called "{name}". Give each its own name.')
            self.runners[name] = _runner(tool)
        self.mocks = checked_mocks(mocks, self.runners, "mocks")

    def mockable_tools(self) -> set[str]:
        return self.tool_names()

    def tool_names(self) -> set[str]:
        return {*self.runners}

    def settings(self) -> Any:
        return super().settings(), self.max_steps, self.mocks, [*map(fingerprint, self._code)]

    async def answer(self, case: Case, repeat: int = 0) -> Output:
        mocks = Mocks(case, self.mocks)
        history = with_tool_results(case.messages)
        ids = {call.get("id") for call in calls_in(history)}
        added: list[Message] = []
        thoughts: list[str | None] = []
        for _ in range(self.max_steps):
            step = await self.next_turn(history + added, self.tools, repeat)
            thoughts.append(step.reasoning)
            calls = with_new_ids(step.tool_calls, ids)
            if ran := [call for call in calls if "output" in call]:  # By the provider itself.
                added += Output("", ran).turns()
            calls = [call for call in calls if "output" not in call]
            added += Output(step.text, calls, replay=step.replay).turns()
            if not calls:
                break
            for call in calls:  # One at a time, since a later call may rest on an earlier one.
                with span(call["name"], "tool", call["args"]) as noted:
                    noted.output = result = await self._result(call, mocks)
                    if failed := isinstance(result, _Failure):
                        noted.output = result = result.said
                        noted.error = text_or_json(result)
                    elif isinstance(result, str) and result.startswith("Error: "):
                        noted.output, noted.error = None, result
                added.append(_result_message(call["id"], result) | failure_mark(failed))
        else:  # It was still calling tools, so it has no reply.
            step = Output()
        step.tool_calls = calls_in(added)
        step.reasoning = "\n\n".join(filter(None, thoughts)) or None
        if len(added) > 1:
            step.messages, step.replay = added, None
        return step

    async def _result(self, call: ToolCall, mocks: Mocks) -> Any:
        """Return the result for the model. A failure is a result too, since it must recover."""
        name = call["name"]
        if name not in self.runners:
            return f'Error: there is no tool "{name}". {choices(name, self.runners)}'
        if not isinstance(call["args"], dict):
            return "Error: the arguments are not a JSON object."
        if name in mocks:
            return mocks.result(name)
        if (run := self.runners[name]) is None:
            return STUB_RESULT
        meter = current_meter.get() or Meter()
        began_s = meter.busy_s()

        def time_left(seconds: float) -> float:
            """Leave out waits for a provider's rate limit."""
            return seconds - (meter.busy_s() - began_s)

        try:
            return await within(run(json_value(call["args"])), meter.timeout, time_left)
        except (RunStopped, GaveUp):
            raise
        except DeadlineExceeded:
            return f"Error: the tool gave no result in {meter.timeout:g} s."
        except Exception as error:
            return redact_error(f"Error: {_describe_error(error)}")


def _result_message(call_id: str, result: Any) -> Message:
    """A result is sent as text or JSON, unless it holds an image or is an MCP server's."""
    if isinstance(result, str):
        return tool_message(call_id, result)
    if parts := result_parts(with_images_as_parts(result)):
        failed = isinstance(parts, list) and has_failed({"output": as_json(result)})
        return tool_message(call_id, "", failed) | {"content": parts}
    return tool_message(call_id, simplify(result) if hasattr(result, "model_dump") else result)


def with_call_results(output: Output, case: Case, ids: set[Any]) -> list[Message]:
    """Return an output's turns, so that a conversation can go on from them.

    A call that the agent did not run gets its mock, or else a stub. `ids` are those in use.
    """
    mocks, calls = Mocks(case), with_new_ids(output.tool_calls, ids)
    for call in calls:
        if "output" not in call:
            call["output"] = mocks.result(call["name"]) if call["name"] in mocks else STUB_RESULT
    turns = replace(output, tool_calls=calls).turns()
    return with_tool_results([as_agents({**each}) for each in turns])


def with_new_ids(calls: list[ToolCall], taken: set[Any]) -> list[ToolCall]:
    """Return the calls, each with a unique id, as providers require. Adds the ids to `taken`."""
    named = []
    for call in calls:
        call_id, number = call.get("id"), len(taken)
        while not call_id or call_id in taken:
            number += 1
            call_id = f"call{number:05}"
        taken.add(call_id)
        named.append(call | {"id": call_id})
    return named


def _runner(tool: Any) -> Runner | None:
    """Return a function that runs the tool, or None for a mere schema."""
    if hasattr(tool, "ainvoke"):
        return _with_failures_marked(tool).ainvoke
    if not callable(tool) or isinstance(tool, type):
        return None
    from pydantic import validate_call

    # The arguments arrive as the types that the function declares.
    typed = validate_call(config={"arbitrary_types_allowed": True})(tool)
    return partial(Function(typed).call, repeat=0)


class _Failure(NamedTuple):
    """What a LangChain tool made of its own error."""

    said: Any


def _with_failures_marked(tool: Any) -> Any:
    """Return the tool or, if it handles its errors, a copy that tells those from its results."""

    def marking(handler: Any, error: Exception) -> _Failure:
        if callable(handler):
            return _Failure(handler(error))
        own = error.args[0] if error.args else "Tool execution error"
        usual = "Tool input validation error" if isinstance(error, ValueError) else own
        return _Failure(handler if isinstance(handler, str) else usual)

    names = ("handle_tool_error", "handle_validation_error")
    handlers = {n: partial(marking, given) for n in names if (given := getattr(tool, n, None))}
    return tool.model_copy(update=handlers) if handlers else tool


def _describe_error(error: Exception) -> str:
    from pydantic import ValidationError

    if not isinstance(error, ValidationError):
        return f"{type(error).__name__}: {error}"
    return "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
