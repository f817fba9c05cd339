"""Tool calls that a server left in the text of a reply, in the form in which a model wrote them.

Nothing ran such a call, and it is no answer either. To read it as a call would pass an agent that
does not work, so a reply that holds one is refused.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from workbench.records import Output

_OPENING = re.compile(
    r"""<\|?tool_call\|?>\s*(?=  # Hermes, Qwen, Granite, Gemma and GLM
        [\[{]\s*(?:[{"']|\Z) | <function= | call: | [\w.-]+(?:\(|\n?\{|\s*<arg_key>|\s*</tool_call>)
    )
    | \[TOOL_CALLS\]\s*(?=\[\s*\{|[\w.-]+(?:\[ARGS\]|\[CALL_ID\]|\{))  # Mistral
    | <\|python_tag\|>(?=\S) | <(?=function=[\w.-]+>\s*[{<])  # Llama
    | <\|channel\|>commentary\ to=(?:functions\.)?  # gpt-oss
    | <\|tool_call_begin\|>\s*(?:functions\.)?  # Kimi
    | <\uff5ctool▁call▁begin\uff5c>(?:function<\uff5ctool▁sep\uff5c>)?  # DeepSeek
    """,
    re.VERBOSE,
)
_NAME = re.compile(
    r"""<?function=([\w.-]+)|^(?:call:)?([\w.-]+)|["']name["']\s*:\s*["']([^"']+)["']"""
)
_CODE = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)


def _unparsed_calls(text: str) -> Iterator[tuple[str, list[str]]]:
    """Yield each call's text, and the tools that it names. One in backticks is only shown."""
    if not _OPENING.search(text):
        return
    text = _CODE.sub("`", text)
    found = [*_OPENING.finditer(text)]
    for each, following in zip(found, [*found[1:], None], strict=False):
        call = text[each.end() : following.start() if following else None]
        call = call.partition("</tool_call>")[0]
        if call or not following:  # Else the next opening is within this one.
            yield each[0] + call, ["".join(name) for name in _NAME.findall(call)]


def unparsed_tools(text: str) -> list[str]:
    """Return the names of the tools that a text calls."""
    return [name for _, names in _unparsed_calls(text) for name in names]


def unparsed_call_error(output: Output) -> str | None:
    """Return the error for a reply that holds such a call, unless the agent has read it itself."""
    waiting = {call["name"] for call in output.tool_calls if "output" not in call}
    for call, names in _unparsed_calls(output.text):
        if waiting.isdisjoint(names):
            return (
                f"The reply holds a tool call as text, so nothing ran it: {call:.2000}\n"
                "Turn on the server's parser of tool calls, or have the agent read the call and "
                "return wb.Output(tool_calls=...)."
            )
    return None
