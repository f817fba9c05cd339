"""A pydantic-ai `Agent`, as it is."""

from __future__ import annotations

from base64 import b64decode
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pydantic_ai as ai
from pydantic import PydanticUserError, TypeAdapter, ValidationError
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.exceptions import ApprovalRequired, CallDeferred

from workbench.agents.base import BadCase
from workbench.agents.frameworks import DENIED, FrameworkAgent, Turn, left_paused, unknown_part
from workbench.agents.pauses import Paused
from workbench.agents.threads import WORLD
from workbench.errors import InputError
from workbench.messages import read_messages
from workbench.records import Case, Message, text_of, text_or_json, tool_calls_of
from workbench.spans.recorder import current, span


class PydanticAgent(FrameworkAgent):
    dependencies = "deps"

    def prepare(self, cases: Sequence[Case]) -> None:
        super().prepare(cases)
        kind = self.agent.deps_type
        for case in cases if kind not in (object, type(None), Any) else ():
            if (given := case.fields.get("deps")) is not None:
                try:
                    self._deps(given)
                except BadCase as error:
                    raise InputError(f'The case "{case.id}": {error}') from None
            elif WORLD not in case.fields and not _accepts_none(kind):
                raise InputError(
                    f'The agent "{self.name}" needs deps ({getattr(kind, "__name__", kind)}), and '
                    f'the case "{case.id}" has none. Give their values in the field "deps", or '
                    "make them with wb.in_world."
                )

    def mockable_tools(self) -> Collection[str]:
        return {name for each in self.agent.toolsets for name in getattr(each, "tools", ())} | {
            tool.name for each in self.agent.toolsets for tool in getattr(each, "tool_defs", ())
        }

    def history(self, messages: list[Message]) -> list[Any]:
        history: list[Any] = []
        names: dict[str, str] = {}
        for message in messages:
            role, parts = message["role"], list[Any]()
            if role == "user":
                content = message["content"]
                given = content if isinstance(content, str) else [*map(_user_content, content)]
                parts.append(ai.UserPromptPart(given))
            elif media := [p for p in _parts(message) if p["type"] != "text"]:
                raise unknown_part(media[0], role)
            elif role == "assistant":
                parts += [ai.TextPart(text)] if (text := text_of(message)) else []
                for call in tool_calls_of(message):
                    names[call["id"]] = call["name"]
                    parts.append(ai.ToolCallPart(call["name"], call["args"], call["id"]))
                history.append(ai.ModelResponse(parts))
                continue
            elif role == "tool":
                id = message["tool_call_id"]
                parts.append(ai.ToolReturnPart(names.get(id, "tool"), text_of(message), id))
            else:
                parts.append(ai.SystemPromptPart(text_of(message)))
            history.append(ai.ModelRequest(parts))
        return history

    async def run(self, history: list[Any], dependencies: Any, turn: Turn) -> Any:
        deps, prompt = self._deps(dependencies), None
        if isinstance(history[-1], ai.ModelResponse):
            raise BadCase(
                "The conversation ends with the assistant, so there is nothing to answer."
            )
        if isinstance(last := history[-1].parts[0], ai.UserPromptPart):
            prompt, history = last.content, history[:-1]
        # Given a history, the framework takes its system prompt to be in there already.
        if history and (own := await self.agent.system_prompt_parts(deps=deps, prompt=prompt)):
            history = [ai.ModelRequest(own), *history]
        return await self.agent.run(
            prompt,
            message_history=history or None,
            deps=deps,
            infer_name=False,
            capabilities=[_Evaluated(turn)],
        )

    def _deps(self, given: Any) -> Any:
        """Make the agent's own type of a case's JSON values."""
        if not isinstance(given, dict | list | str | int | float):
            return given
        try:
            return TypeAdapter(kind := self.agent.deps_type).validate_python(given)
        except ValidationError as error:
            raise BadCase(f'"deps" does not fit the agent\'s deps_type. {error}') from None
        except PydanticUserError:  # A plain class, or one that holds a client.
            return kind(**given) if isinstance(given, dict) else given


@dataclass
class _Evaluated(AbstractCapability[Any]):
    """Records one run's tools, and applies its case's mocks and decisions."""

    turn: Turn

    async def wrap_model_request(self, ctx: Any, *, request_context: Any, handler: Any) -> Any:
        self.turn.before_model()
        reply = await handler(request_context)
        prompt = said = None
        with suppress(InputError):
            prompt, said = read_messages(request_context.messages), read_messages(reply)[-1]
        self.turn.after_model(reply.model_name or "model", prompt, said, reply.usage)
        return reply

    async def wrap_tool_execute(
        self, ctx: Any, *, call: Any, tool_def: Any, args: Any, handler: Any
    ) -> Any:
        with span(call.tool_name, "tool", args) as ran:
            if call.tool_name in self.turn.mocks:
                ran.output, has_failed = self.turn.mocks.next(call.tool_name)
                ran.error = ran.output if has_failed else None
                return ran.output
            try:
                ran.output = await handler(args)
                return ran.output
            except (ApprovalRequired, CallDeferred) as asked:  # No error of the tool's.
                pause, own = asked, current()
        left_paused(own)
        raise pause

    async def handle_deferred_tool_calls(self, ctx: Any, *, requests: Any) -> Any:
        results = ai.DeferredToolResults()
        for call in [*requests.approvals, *requests.calls]:
            name, id, args = call.tool_name, call.tool_call_id, call.args_as_dict()
            is_external = call in requests.calls
            if is_external and name in self.turn.mocks:
                results.calls[id] = self.turn.mocks.result(name)
                continue
            request = {"name": name, "args": args}
            kind, value = self.turn.decisions.take(request, name)
            if is_external:
                if kind in ("approve", "edit"):  # We can't run it, so it waits for its result.
                    raise Paused([request], " for a tool that runs elsewhere")
                results.calls[id] = value if kind == "respond" else value or DENIED
            elif kind in ("deny", "respond"):
                results.approvals[id] = ai.ToolDenied(text_or_json(value or DENIED))
            else:
                edited = args | value if kind == "edit" else None
                results.approvals[id] = ai.ToolApproved(override_args=edited)
        return results


def _accepts_none(kind: Any) -> bool:
    return type(None) in getattr(kind, "__args__", ())


def _parts(message: Message) -> list[dict[str, Any]]:
    return message["content"] if isinstance(message["content"], list) else []


def _user_content(part: dict[str, Any]) -> Any:
    match part:
        case {"type": "text", "text": text}:
            return text
        case {"image_url": {"url": url}} | {"file": {"file_data": url}} if url.startswith("data:"):
            return ai.BinaryContent.from_data_uri(url)
        case {"image_url": {"url": url}}:
            return ai.ImageUrl(url)
        case {"input_audio": {"data": data, "format": format}}:
            kind = "mpeg" if format == "mp3" else format
            return ai.BinaryContent(b64decode(data), media_type=f"audio/{kind}")
    raise unknown_part(part, "user")
