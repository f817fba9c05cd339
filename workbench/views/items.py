"""One case and its output, as the JSON that `assets/transcript.js` draws."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

from workbench.agents.pauses import is_pause
from workbench.evaluators.steps import CONVERSATION, as_asked, as_lines, is_blank
from workbench.messages.conversations import NOTES, is_answered, split_turns
from workbench.messages.speakers import speaker_of
from workbench.records import (
    Case,
    Message,
    Output,
    Span,
    ToolCall,
    dump_json,
    text_of,
    text_or_json,
    tool_calls_of,
)
from workbench.spans.trees import tree_of
from workbench.text.wording import dollars, duration, shortened
from workbench.views.media import file_part

Part = dict[str, Any]
"""A piece of a turn. Its `type` chooses how the transcript module draws it."""

PAIR = "wb.pair"
"""The step that is drawn as two replies side by side. It holds the turns of each."""
FIRST_FILES = "wb.first_files"
"""The step that says how many of a pair's files are the first reply's."""
PLACE = "candidate_place"
"""The measure that says whether the candidate's reply is the first of a pair or the second."""
ROUNDS = "refine_rounds"
"""The step that is drawn as earlier tries: each one's `output`, what `failed`, and `feedback`."""

MAX_SPANS = 500
MAX_SPAN_TEXT = 20_000
MAX_PROMPT_TURNS = 40

_indented = json.JSONEncoder(ensure_ascii=False, default=str, indent=2).encode
_GAP = "\n… (the whole is in run.spans) …\n"
_ESCAPES = re.compile(r"(?<!\\)(?:\\u(?!00[0-7])[0-9a-fA-F]{4})+")


def item_view(
    case: Case, output: Output | None, *, whole: bool = False, spans: bool = True
) -> dict[str, Any]:
    """Return the conversation, the output and what was expected.

    Without its `steps`, it holds no verdict, nor any field or agent's name that could give one
    away, so it can be shown to a blind rater. `output` is None for a case alone, or where the
    agent failed. With `whole` it holds its recordings, and otherwise only their names.
    """
    case = as_asked(case, output)
    clip = [{"role": "user", "parts": [file_part(case.audio, whole)]}] if case.audio else []
    return {
        "turns": [_turn(message) for message in case.messages] + clip,
        "output": output and _output_turns(output, whole),
        "expected": _expectations(case),
        **(_steps(output, whole) if output and output.steps else {}),
        **(_blind_spans(case, output) if spans and output and output.spans else {}),
    }


def _blind_spans(case: Case, output: Output) -> dict[str, Any]:
    """Return a tree that names no agent or model. One that may hold a verdict is left out."""
    if ROUNDS in (output.steps or ()) or '"passed":' in dump_json(output.spans):
        return {}
    spans = tree_of(case, output)
    for span in spans:
        if span["parent"] is None or span["kind"] == "model":
            span["name"] = "Model" if span["kind"] == "model" else "Agent"
    return {"spans": spans_view(spans)}


def spans_view(spans: list[Span]) -> dict[str, Any]:
    """Return a tree for `assets/spans.js`. It starts open at the innermost span that failed."""
    children: dict[int | None, list[int]] = {}
    for number, span in enumerate(spans):
        children.setdefault(span["parent"], []).append(number)
    whole_s = max(span["start"] + (span["seconds"] or 0) for span in spans) or 1.0
    is_crash = any(spans[number]["error"] for number in children[None])
    culprit = max((n for n, span in enumerate(spans) if span["error"]), default=None)
    views: list[dict[str, Any]] = []
    waiting = [(number, 0) for number in reversed(children[None])]
    while waiting and len(views) < MAX_SPANS:
        number, depth = waiting.pop()
        waiting += [(child, depth + 1) for child in reversed(children.get(number, ()))]
        is_open = is_crash and number == culprit
        views.append(_span(spans[number], whole_s) | {"depth": depth, "open": is_open})
    tokens, cost = sum(s["tokens"] or 0 for s in spans), sum(s["cost"] or 0 for s in spans)
    shown = f"{len(views):,} of " if len(views) < len(spans) else ""
    title = f"Inside the agent: {shown}{len(spans):,} span{'s' if len(spans) > 1 else ''}"
    return {"title": " · ".join([title, *_spent(tokens, cost)]), "spans": views, "open": is_crash}


def _span(span: Span, whole_s: float) -> dict[str, Any]:
    seconds, is_model = span["seconds"], span["kind"] == "model"
    untimed = "no result" if span["output"] is None else "not timed"
    took = untimed if seconds is None else duration(seconds)
    titles = ("Prompt", "Reply") if is_model else ("Input", "Result")
    result = span["output"]
    if span["kind"] == "retriever" and isinstance(result, list) and result:
        result = "\n\n".join(as_lines(result))
    sections = zip(titles, (span["input"], result), strict=True)
    return {
        "name": span["name"],
        "kind": span["kind"],
        "error": span["error"],
        "is_paused": is_pause(span["error"]),
        "figures": " · ".join([*_spent(span["tokens"], span["cost"]), took]),
        "bar": [round(100 * s / whole_s, 1) for s in (span["start"], seconds or 0)],
        "sections": [{"title": title} | _section(v) for title, v in sections if v is not None],
    }


def _spent(tokens: int | None, cost: float | None) -> list[str]:
    return [*([f"{tokens:,} tokens"] if tokens else []), *([dollars(cost)] if cost else [])]


def _section(value: Any) -> dict[str, Any]:
    said = value[0] if isinstance(value, list) and len(value) == 1 else value
    while isinstance(said, dict) and [*said] in (["update"], ["messages"]):  # A node's new turns.
        (said,) = said.values()
    turns = said if isinstance(said, list) else [said]
    if 0 < len(turns) <= MAX_PROMPT_TURNS and all(
        isinstance(t, dict) and "role" in t for t in turns
    ):
        with suppress(LookupError, TypeError, AttributeError):  # It only looks like messages.
            views = [_turn(turn) for turn in turns]
            for part in (part for view in views for part in view["parts"] if "text" in part):
                part["text"] = shortened(part["text"], MAX_SPAN_TEXT, _GAP)
            return {"turns": views}
    is_data = not isinstance(value, str)
    text = _indented(value) if is_data else unescaped(value)
    return {"text": shortened(text, MAX_SPAN_TEXT, _GAP), "is_data": is_data}


def step_view(name: str, value: Any) -> dict[str, Any]:
    """Return one of an output's steps. A long one starts folded, to keep the verdicts in sight."""
    lines = [] if is_blank(value) else as_lines(value)
    parts = [{"type": "text", "text": line} for line in lines]
    return {"title": name, "parts": parts, "open": sum(map(len, lines)) < 100}


def files_of_pair(output: Output) -> tuple[list[str], list[str]]:
    files, first = output.files or [], (output.steps or {}).get(FIRST_FILES, 0)
    return files[:first], files[first:]


def _steps(output: Output, whole: bool) -> dict[str, Any]:
    if PAIR in (steps := output.steps or {}):
        pair = []
        for place, reply, files in zip(
            ("First", "Second"), steps[PAIR], files_of_pair(output), strict=True
        ):
            turns = [*map(_turn, reply)]
            turns[-1]["parts"] += [file_part(file, whole) for file in files]
            pair.append({"title": f"{place} reply", "output": turns})
        return {"pair": pair}
    shown = [
        step_view(name, value)
        for name, value in steps.items()
        if name not in (ROUNDS, CONVERSATION)
    ]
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
    if PAIR in (output.steps or ()):
        output = replace(output, files=None)  # Each side shows its own.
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
    role = "feedback" if speaker_of(message) == "agent" else message["role"]
    return {"role": role, "parts": _parts(message) + calls}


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
