"""Conversations and tools into a prompt, and tool calls back out of a reply."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any

from jinja2 import TemplateError
from rapidfuzz.distance import Prefix

from workbench.messages import media_of
from workbench.models.backend import Refused
from workbench.models.structured import object_schema
from workbench.records import Message, ToolCall, text_of, text_or_json, tool_calls_of

Tool = dict[str, Any]

_TOOLS_PROMPT = Path(__file__).with_name("tools.txt")
_TAGGED = re.compile(r"<tool_call>(.*?)(?:</tool_call>|(?=<tool_call>)|\Z)", re.DOTALL)
_NAME = re.compile(r'"name"\s*:\s*"([^"]*)"')
_ARGUMENTS = re.compile(r'"(?:arguments|parameters)"\s*:\s*')


class ChatFormat:
    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        special = [t.content for t in tokenizer.added_tokens_decoder.values() if t.special]
        self._special = re.compile("|".join(map(re.escape, special)) or "(?!)")
        self.knows_tools = self._template_knows_tools()

    def prompt(self, messages: list[Message], tools: list[Tool], must_call: bool) -> list[int]:
        """The prompt's tokens. With `must_call`, it ends where a call's JSON begins."""
        if media := media_of(messages):
            raise Refused(f"This local model takes only text, and was given {media[0]['type']}.")
        messages, tools = self._escape_control_tokens([[_plain(m) for m in messages], tools])
        try:
            if self.knows_tools:
                text = self._render(messages, tools)
                opening = "<tool_call>\n" if "<tool_call>" in text else ""
            else:
                text, opening = self._render(_tools_as_text(messages, tools)), "<tool_call>"
        except TemplateError as error:
            raise Refused(f"The model's chat template refuses these messages: {error}") from error
        if must_call:
            text += opening
        return self._tokenizer.encode(text, add_special_tokens=False, verbose=False)

    def first_tokens(self, answers: list[str], prompt: list[int]) -> list[int]:
        """The token that tells each answer apart. Any that they all open with joins `prompt`."""
        encoded = [self._tokenizer.encode(each, add_special_tokens=False) for each in answers]
        shared = Prefix.similarity(min(encoded), max(encoded))
        prompt += encoded[0][:shared]
        return [tokens[shared] for tokens in encoded]

    def call_schema(self, names: list[str]) -> dict[str, Any]:
        """Any call to these tools. The arguments stay free, since they are what is evaluated."""
        call = object_schema(name={"enum": names}, arguments={"type": "object"})
        return call if self.knows_tools else {"type": "array", "items": call, "minItems": 1}

    def text(self, tokens: list[int]) -> str:
        return self._tokenizer.decode(
            tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False
        )

    def _render(self, messages: list[Message], tools: Any = None, ask: bool = True) -> str:
        return self._tokenizer.apply_chat_template(
            messages,
            tools=tools or None,
            tokenize=False,
            add_generation_prompt=ask,
            enable_thinking=False,
        )

    def _template_knows_tools(self) -> bool:
        """Whether the template shows the tools, and writes calls in a form that we can read."""
        call = {"name": "probe_tool", "args": {"x": 1}}
        spec = {"name": "probe_tool", "description": "Probe.", "parameters": {"properties": {}}}
        tools = [{"type": "function", "function": spec}]
        asked = [{"role": "user", "content": "PROBE"}]
        made = {"id": "call00000", "function": {"name": "probe_tool", "arguments": {"x": 1}}}
        answer = {"role": "assistant", "content": "", "tool_calls": [made]}
        try:
            shown = "probe_tool" in self._render(asked, tools)
            written = self._render([*asked, answer], tools, ask=False).partition("PROBE")[2]
        except (TemplateError, TypeError):
            return False
        written = self._special.sub("", written)
        start = re.search(r"<tool_call>|[\[{]", written)
        return bool(shown and start and read_calls(written[start.start() :], tools)[1] == [call])

    def _escape_control_tokens(self, value: Any) -> Any:
        """Break up control tokens with a zero-width space, so that text can't forge a turn."""
        if isinstance(value, str):
            return self._special.sub(lambda m: f"{m[0][0]}\u200b{m[0][1:]}", value)
        if isinstance(value, dict):
            return {
                self._escape_control_tokens(key): self._escape_control_tokens(item)
                for key, item in value.items()
            }
        return (
            [self._escape_control_tokens(item) for item in value]
            if isinstance(value, list)
            else value
        )


def _plain(message: Message) -> Message:
    """A message as templates expect it: its content as text, its calls' arguments as objects."""
    role = "system" if message["role"] == "developer" else message["role"]
    plain = {k: v for k, v in message.items() if k in ("name", "tool_call_id")}
    plain |= {"role": role, "content": text_of(message)}
    if calls := tool_calls_of(message):
        plain["tool_calls"] = [
            {
                "id": call.get("id"),
                "type": "function",
                "function": {"name": call["name"], "arguments": call["args"]},
            }
            for call in calls
        ]
    return plain


def _tools_as_text(messages: list[Message], tools: list[Tool]) -> list[Message]:
    """Spell out tools, calls and results in the format that SmolLM2 was trained on."""
    turns: list[Message] = []
    for message in messages:
        role, text = message["role"], message["content"]
        if calls := [call["function"] for call in message.get("tool_calls", ())]:
            text += f"<tool_call>{json.dumps(calls, ensure_ascii=False)}</tool_call>"
        if role == "tool":
            role, text = "user", f"<tool_response>{text}</tool_response>"
            if turns and turns[-1]["role"] == "user":
                text = f"{turns.pop()['content']}\n{text}"
        turns.append({"role": role, "content": text})
    if tools:
        system = _TOOLS_PROMPT.read_text(encoding="utf-8").strip()
        system = system.replace("{{tools}}", json.dumps(tools, ensure_ascii=False))
        if turns[0]["role"] == "system":
            system = f"{turns.pop(0)['content']}\n\n{system}"
        turns.insert(0, {"role": "system", "content": system})
    return turns


def read_calls(reply: str, tools: list[Tool]) -> tuple[str, list[ToolCall]]:
    """Split a reply into its text and its tool calls."""
    if blocks := _TAGGED.findall(reply):
        return _TAGGED.sub("", reply).strip(), [c for b in blocks for c in _calls_in(b.strip())]
    if reply.lstrip().startswith(("[", "{")):
        calls = _calls_in(reply.strip())
        if any(call["name"] == tool["function"]["name"] for call in calls for tool in tools):
            return "", calls
    return reply, []


def _calls_in(block: str) -> list[ToolCall]:
    try:
        parsed = json.loads(block)
    except (ValueError, RecursionError):
        return [_broken_call(block)] if block else []
    return [_call(item) for item in (parsed if isinstance(parsed, list) else [parsed])]


def _call(item: Any) -> ToolCall:
    if not isinstance(item, dict) or not isinstance(item.get("name"), str):
        return _broken_call(json.dumps(item, ensure_ascii=False))
    args = item.get("arguments", item.get("parameters", {}))
    function = {"name": item["name"], "arguments": text_or_json(args)}
    return tool_calls_of({"tool_calls": [{"function": function}]})[0]


def _broken_call(block: str) -> ToolCall:
    """A call that can't be parsed is still a call: its arguments stay as text."""
    name = _NAME.search(block)
    return {"name": name[1] if name else "", "args": _ARGUMENTS.split(block, maxsplit=1)[-1]}
