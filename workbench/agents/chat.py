"""A model with a system prompt and tools, which takes one turn."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from typing import TYPE_CHECKING, Any, TypeAlias

from workbench.agents.base import Agent
from workbench.agents.made_files import with_images_as_files
from workbench.errors import InputError
from workbench.messages import media_of, require_finished
from workbench.models.backend import Backend, Request
from workbench.models.calls import complete
from workbench.models.choose import as_backend
from workbench.records import Case, Message, Output

if TYPE_CHECKING:
    from langchain_core.tools import BaseTool

    from workbench._typing import ModelLike

ToolLike: TypeAlias = "Callable[..., Any] | BaseTool | Mapping[str, Any]"

STUB_RESULT = '{"status": "received"}'


def chat_agent(
    model: ModelLike, system: str = "", tools: Sequence[ToolLike] | str = ()
) -> ChatAgent:
    """Make an agent that gives the model's next turn. Its tool calls are recorded, and never run.

    Args:
        model: A chat model, or a name that `wb.model` takes.
        system: The system prompt.
        tools: Functions, LangChain tools or OpenAI-style schemas. Or else the name of the field in
            which each case has its own.

    Returns:
        An agent to pass to `wb.evaluate`, or to call on one message.

    Example:
        >>> agent = wb.chat_agent(wb.model(), "You help people fill in a form.")
        >>> isinstance(agent("Hello").text, str)
        True
    """
    return ChatAgent(model, system, tools)


class ChatAgent(Agent):
    may_have_steps = False

    def __init__(self, model: ModelLike, system: str, tools: Sequence[ToolLike] | str) -> None:
        if not isinstance(system, str):
            raise InputError(f"system is a {type(system).__name__}. Expected the prompt's text.")
        self.backend = as_backend(model)
        self.name = self.backend.name
        self.system = system
        self.tools = tools if isinstance(tools, str) else [tool_schema(tool) for tool in tools]
        self.needs = ("messages", tools) if isinstance(tools, str) else ("messages",)

    async def answer(self, case: Case, repeat: int = 0) -> Output:
        tools = self.tools
        if isinstance(tools, str):
            tools = [tool_schema(tool) for tool in case.fields.get(tools) or ()]
        return await self.next_turn(with_tool_results(case.messages), tools, repeat)

    async def next_turn(self, messages: list[Message], tools: Any, repeat: int) -> Output:
        opening = [{"role": "system", "content": self.system}] if self.system else []
        request = Request(opening + messages, tools or None, sample=repeat)
        reply = await complete(self.backend, request)
        output = Output(reply.text, reply.tool_calls)
        if reply.ending != "finished":
            require_finished(reply.ending, self.backend.name, reply.detail, reply.text)
            output.finish_reason = reply.ending
        if reply.message and len(reply.message) > 2:  # It has more than a role and content.
            output.reasoning = reply.message.get("reasoning") or None
            output.replay = reply.message.get("replay")
            if media_of([reply.message]):
                output.messages = [reply.message]
                return with_images_as_files(output)
        return output

    def edit(self, system: str) -> ChatAgent:
        """Return a copy with another system prompt."""
        edited = copy(self)
        edited.system = system
        return edited

    def settings(self) -> Any:
        return self.backend.version, self.system, self.tools

    def backends(self) -> list[Backend]:
        return [self.backend]


def tool_schema(tool: Any) -> dict[str, Any]:
    """Return a tool's schema in OpenAI's format."""
    if isinstance(tool, dict) and "function" in tool:
        return {"type": "function", **tool}
    from langchain_core.utils.function_calling import convert_to_openai_tool

    try:
        return convert_to_openai_tool(tool)
    except ValueError:
        raise InputError(
            f"{tool!r:.80} is not a tool. Expected a function, a LangChain tool, or "
            '{"name": ..., "description": ..., "parameters": {...}}.'
        ) from None


def with_tool_results(messages: list[Message]) -> list[Message]:
    """Add a stub result for each tool call that has none, which providers would refuse."""
    answered = {message.get("tool_call_id") for message in messages}
    whole = []
    for message in messages:
        whole.append(message)
        for call in message.get("tool_calls") or ():
            if call.get("id") not in answered:
                whole.append({"role": "tool", "tool_call_id": call["id"], "content": STUB_RESULT})
    return whole
