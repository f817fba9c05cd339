"""An `Agent` of the OpenAI Agents SDK, as it is."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from contextvars import ContextVar
from copy import copy
from functools import cache, wraps
from typing import Any

import agents
from agents.models import get_default_model
from agents.run_internal import tool_execution

from workbench.agents.base import BadCase
from workbench.agents.frameworks import DENIED, FrameworkAgent, Turn, left_paused, unknown_part
from workbench.agents.outputs import approval_request
from workbench.errors import InputError
from workbench.messages import read_messages
from workbench.messages.tool_calls import read_arguments
from workbench.records import Message, dump_json, text_of, text_or_json
from workbench.secrets import public_url
from workbench.spans.recorder import current, span

_INVOKE = "_invoke_function_tool_with_metadata"
_WORD_ERROR = "maybe_invoke_function_tool_failure_error_function"

_current: ContextVar[_Evaluated | None] = ContextVar("workbench_openai_agent", default=None)


class OpenAIAgent(FrameworkAgent):
    dependencies = "context"

    def settings(self) -> Any:
        """A model that is only named, or not even that, is chosen by the environment."""
        models = [each.model for each in _reachable(self.agent, set())]
        default = get_default_model() if None in models else None
        is_named = any(isinstance(model, str | None) for model in models)
        server = os.environ.get("OPENAI_BASE_URL") if is_named else None
        return super().settings(), default, server and public_url(server)

    def mockable_tools(self) -> Collection[str]:
        tools = (tool for each in _reachable(self.agent, set()) for tool in each.tools)
        names = {tool.name for tool in tools if isinstance(tool, agents.FunctionTool)}
        return names if _watch_tools() else ()

    def history(self, messages: list[Message]) -> list[Any]:
        items: list[Any] = []
        for message in messages:
            role, content = message["role"], message["content"]
            if role == "tool":
                result = {"call_id": message["tool_call_id"], "output": text_of(message)}
                items.append({"type": "function_call_output"} | result)
                continue
            if isinstance(content, list):
                parts = [_input_part(part, role) for part in content]
                content = parts if role == "user" else text_of(message)
            if content or role == "user":
                items.append({"role": role, "content": content})
            for call in message.get("tool_calls") or ():
                named = {key: call["function"][key] for key in ("name", "arguments")}
                items.append({"type": "function_call", "call_id": call["id"]} | named)
        return items

    async def run(self, history: list[Any], dependencies: Any, turn: Turn) -> Any:
        _watch_tools()
        hooks = _Evaluated(turn)
        # Left to itself, the SDK uploads every run to OpenAI, whichever model it uses.
        options: Any = {"hooks": hooks, "run_config": agents.RunConfig(tracing_disabled=True)}
        token = _current.set(hooks)
        try:
            result = await agents.Runner.run(self.agent, history, context=dependencies, **options)
            while result.interruptions:
                result = await agents.Runner.run(self.agent, hooks.decided(result), **options)
            return result
        finally:
            _current.reset(token)


class _Evaluated(agents.RunHooks[Any]):
    """Records one run's tools, and applies its case's mocks and decisions."""

    def __init__(self, turn: Turn) -> None:
        self.turn = turn
        self.raised: set[str | None] = set()
        """The ids of calls whose exception a `failure_error_function` put into its own words."""
        self._edits: dict[str, str] = {}
        self._prompt: Any = None

    async def on_llm_start(
        self, context: Any, agent: Any, system_prompt: str | None, input_items: list[Any]
    ) -> None:
        self.turn.before_model()
        opening = [{"role": "system", "content": system_prompt}] if system_prompt else []
        self._prompt = [*opening, *input_items]

    async def on_llm_end(self, context: Any, agent: Any, response: Any) -> None:
        prompt = said = None
        with suppress(InputError, IndexError):
            prompt, said = read_messages(self._prompt), read_messages(response.output)[-1]
        model = getattr(agent.model, "model", agent.model)
        name = model if isinstance(model, str) else type(model).__name__
        self.turn.after_model(name, prompt, said, response.usage)

    async def on_handoff(self, context: Any, from_agent: Any, to_agent: Any) -> None:
        with span("handoff", "chain", from_agent.name) as handoff:
            handoff.output = to_agent.name

    def decided(self, result: Any) -> Any:
        """Return the state from which a paused run goes on. Raises `Paused` if it can't."""
        state = result.to_state()
        for item in result.interruptions:
            request = approval_request(item)
            kind, value = self.turn.decisions.take(request, request["name"])
            if kind in ("deny", "respond"):
                state.reject(item, rejection_message=text_or_json(value or DENIED))
                if kind == "deny":
                    self.turn.decisions.denied.add(item.call_id)
                continue
            if kind == "edit":
                is_function = getattr(item.raw_item, "type", None) == "function_call"
                if not (is_function and _watch_tools()):
                    raise BadCase(f'A call of "{request["name"]}" can\'t be edited.')
                self._edits[item.call_id] = dump_json(request["args"] | value)
            state.approve(item)
        return state

    async def invoke(self, invoke: Any, function_tool: Any, arguments: str, **others: Any) -> Any:
        name, call_id = function_tool.name, others["context"].tool_call_id
        arguments = self._edits.pop(call_id, arguments)
        self.raised.discard(call_id)
        with span(name, "tool", read_arguments(arguments)) as ran:
            has_failed = False
            if name in self.turn.mocks:
                mock, has_failed = self.turn.mocks.next(name)

                async def mocked(*_: Any) -> str:
                    return text_or_json(mock)

                function_tool = copy(function_tool)
                function_tool.on_invoke_tool = mocked
            result = await invoke(function_tool=function_tool, arguments=arguments, **others)
            ran.output = result.output
            has_failed |= result.is_sdk_generated_error or call_id in self.raised
            ran.error = str(result.output) if has_failed else None
            own = current()
        if _waits_within(others["context"]):
            left_paused(own)
        return result


def _waits_within(context: Any) -> bool:
    """Whether this call is of an agent that has paused. It will be invoked again, to go on."""
    with suppress(ImportError, AttributeError):
        from agents import agent_tool_state as state

        scope = state.get_agent_tool_state_scope(context)
        inner = state.peek_agent_tool_run_result(context.tool_call, scope_id=scope)
        return bool(inner and inner.interruptions)
    return False


@cache
def _watch_tools() -> bool:
    """Wrap the one place where the SDK calls a function tool, for the runs that are evaluated.

    Its hooks can't replace a call, and don't reach an agent that is used as a tool. Returns False
    if that place has moved, so that mocks are refused and no real tool runs in their stead.
    """
    if (invoke := getattr(tool_execution, _INVOKE, None)) is None:
        return False

    @wraps(invoke)
    def watched(**given: Any) -> Any:
        return hooks.invoke(invoke, **given) if (hooks := _current.get()) else invoke(**given)

    setattr(tool_execution, _INVOKE, watched)
    _watch_errors()
    return True


def _watch_errors() -> None:
    if (word := getattr(agents.tool, _WORD_ERROR, None)) is None:
        return

    @wraps(word)
    def watched(**given: Any) -> Any:
        if hooks := _current.get():
            hooks.raised.add(getattr(given.get("context"), "tool_call_id", None))
        return word(**given)

    setattr(agents.tool, _WORD_ERROR, watched)


def _reachable(agent: Any, seen: set[int]) -> Iterator[Any]:
    """Yield an agent, and each that it may hand off to or use as a tool."""
    if isinstance(agent, agents.Handoff):
        agent = (reference := getattr(agent, "_agent_ref", None)) and reference()
    if isinstance(agent, agents.Agent) and id(agent) not in seen:
        seen.add(id(agent))
        yield agent
        for other in (*agent.handoffs, *(getattr(t, "_agent_instance", None) for t in agent.tools)):
            yield from _reachable(other, seen)


def _input_part(part: dict[str, Any], role: str) -> dict[str, Any]:
    match role, part:
        case _, {"type": "text", "text": text}:
            return {"type": "input_text", "text": text}
        case "user", {"image_url": {"url": url} as image}:
            return {"type": "input_image", "image_url": url, "detail": image.get("detail", "auto")}
        case "user", {"type": "input_audio"}:
            return part
        case "user", {"file": file}:
            return {"type": "input_file"} | file
    raise unknown_part(part, role)
