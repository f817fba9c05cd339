"""One case and its output, as the JSON that `assets/transcript.js` draws."""

from __future__ import annotations

import json
import re
from typing import Any

from workbench.evaluators.steps import PAIR, ROUNDS, as_lines, is_blank
from workbench.messages.conversations import NOTES, is_answered, split_turns
from workbench.records import (
    Case,
    Message,
    Output,
    ToolCall,
    dump_json,
    text_of,
    text_or_json,
    tool_calls_of,
)
from workbench.views.media import file_part

Part = dict[str, Any]
"""A piece of a turn. Its `type` chooses how the transcript module draws it."""

_indented = json.JSONEncoder(ensure_ascii=False, default=str, indent=2).encode
_ESCAPES = re.compile(r"(?<!\\)(?:\\u(?!00[0-7])[0-9a-fA-F]{4})+")


def item_view(case: Case, output: Output | None, *, whole: bool = False) -> dict[str, Any]:
    """Return the conversation, the output and what was expected.

    Without its `steps`, it holds no verdict, nor any field or agent's name that could give one
    away, so it can be shown to a blind rater. `output` is None for a case alone, or where the
    agent failed. With `whole` it holds its recordings, and otherwise only their names.
    """
    clip = [{"role": "user", "parts": [file_part(case.audio, whole)]}] if case.audio else []
    return {
        "turns": [_turn(message) for message in case.messages] + clip,
        "output": output and _output_turns(output, whole),
        "expected": _expectations(case),
        **(_steps(output.steps) if output and output.steps else {}),
    }


def step_view(name: str, value: Any) -> dict[str, Any]:
    """Return one of an output's steps. A long one starts folded, to keep the verdicts in sight."""
    lines = [] if is_blank(value) else as_lines(value)
    parts = [{"type": "text", "text": line} for line in lines]
    return {"title": name, "parts": parts, "open": sum(map(len, lines)) < 100}


def _steps(steps: dict[str, Any]) -> dict[str, Any]:
    if PAIR in steps:
        sides = zip(["First reply", "Second reply"], steps[PAIR], strict=True)
        pair = [{"title": title, "output": [*map(_turn, reply)]} for title, reply in sides]
        return {"pair": pair}
    shown = [step_view(name, value) for name, value in steps.items() if name != ROUNDS]
    for number, each in enumerate(steps.get(ROUNDS, [])[:-1], 1):
        feedback = _turn({"role": "user", "content": each["feedback"]}) | {"role": "feedback"}
        turns = [*map(_turn, Output(**each["output"]).turns()), feedback]
        shown.append(
            {"title": f"Round {number} failed {', '.join(each['failed'])}", "turns": turns}
        )
    return {"steps": shown}


def unescaped(text: str) -> str:
    """Return text with its non-ASCII JSON escapes decoded. Most tools' results hold Hindi so."""
    if "\\u" not in text:
        return text
    return _ESCAPES.sub(lambda found: json.loads(f'"{found[0]}"'), text)


def _output_turns(output: Output, whole: bool) -> list[dict[str, Any]]:
    if output.ended:
        return _conversation(output, whole)
    data = [] if output.data is None else [{"type": "data", "text": _indented(output.data)}]
    if output.messages:
        turns = [_turn(message) for message in output.messages]
    else:
        words = [] if data and output.text == dump_json(output.data) else _value(output.text)
        turns = [{"role": "assistant", "parts": words + list(map(_call, output.tool_calls))}]
    turns[-1]["parts"] += data + [file_part(file, whole) for file in output.files or ()]
    return turns


def _conversation(output: Output, whole: bool) -> list[dict[str, Any]]:
    """Return a whole conversation. Each turn that the agent answered opens with its `number`."""
    views: list[dict[str, Any]] = []
    for number, turn in enumerate(split_turns(output.turns()), 1):
        own = [_turn(message) for message in turn]
        for view, message in zip(own, turn, strict=True):
            view["parts"] += _speech(message, output.files or [], whole)
        views += [own[0] | {"number": number if is_answered(turn) else None}, *own[1:]]
    return views


def _speech(message: Message, files: list[str], whole: bool) -> list[Part]:
    notes, parts = message.get(NOTES) or {}, []
    if "unsaid" in notes:
        parts.append({"type": "note", "label": "Interrupted before", "text": notes["unsaid"]})
    if notes.get("misheard"):
        parts.append({"type": "note", "label": "Heard as", "text": notes["heard"]})
    if notes.get("file") in range(len(files)):
        parts.append(file_part(files[notes["file"]], whole))
    return parts


def _turn(message: Message) -> dict[str, Any]:
    calls = [_call(call) for call in tool_calls_of(message)]
    return {"role": message["role"], "parts": _parts(message) + calls}


def _parts(message: Message) -> list[Part]:
    parts: list[Part] = []
    if (words := text_of(message)) and message["role"] == "tool":
        parts.append({"type": "data", "text": unescaped(words)})
    elif words:
        parts.append({"type": "text", "text": words})
    if isinstance(content := message.get("content"), list):
        kinds = [part.get("type", "text") for part in content if isinstance(part, dict)]
        parts += [{"type": "attachment", "text": kind} for kind in kinds if kind != "text"]
    return parts


def _call(call: ToolCall) -> Part:
    """Return a tool call, with its arguments as JSON so that "7", 7 and 7.0 look different."""
    args = call.get("args")
    if isinstance(args, dict):
        pairs = [[name, dump_json(value)] for name, value in args.items()]
        note = f"→ {unescaped(text_or_json(call['output']))}" if "output" in call else None
    else:
        pairs, note = [], "any arguments" if args is None else f"Not a JSON object: {args}"
    return {"type": "call", "name": call["name"], "args": pairs, "note": note}


def _expectations(case: Case) -> list[dict[str, Any]]:
    calls, points = case.expected_tool_calls, case.key_points
    if isinstance(points, list):
        points = "\n".join(f"• {text_or_json(point)}" for point in points)
    sections = {
        "Expected": _value(case.expected),
        "Expected tool calls": _value("None") if calls == [] else list(map(_call, calls or ())),
        "Criteria": _value(case.criteria),
        "Key points": _value(points),
    }
    return [{"title": title, "parts": parts} for title, parts in sections.items() if parts]


def _value(value: Any) -> list[Part]:
    if isinstance(value, str):
        return [{"type": "text", "text": value}] if value else []
    return [] if value is None else [{"type": "data", "text": _indented(value)}]
