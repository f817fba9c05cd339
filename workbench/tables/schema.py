"""The columns that we give a meaning to: their types, and their other names in each kind of table.

A name is an alias only where it can't be a field: `question` is the input of a log, but cases may
have it as a variable of their prompt.
"""

from __future__ import annotations

import re
from functools import cache
from typing import Literal, NamedTuple

from workbench.records import SAMPLE_WEIGHT
from workbench.spans.totals import FIGURES

Kind = Literal["cases", "conversations", "clips", "texts", "labels", "logs", "calls", "sessions"]
"""`texts` are to be spoken. `calls` are a traced function's arguments and result, and `sessions`
are traces that are to be joined."""

DAMAGED = "damaged"
"""The field that says why an imported trace could not be read. It has no output to score."""
PAUSED_TRACE = "it paused before it replied"
"""What `DAMAGED` says of a trace that waits for a person."""
LEFT_TRACE = "its caller stopped reading before it replied"
"""What `DAMAGED` says of a trace whose stream was left early."""
MEASURES = ("latency_s", *FIGURES)
"""The columns of what a trace took."""
OUTLINE = "output_outline"
"""The column that says how a trace's reply and calls were spread over messages."""
PAUSED_CALLS = "paused_calls"
"""The field of a paused trace that has the ids of the calls which its one interrupt names."""
PAUSE_DENIED = "pause_denied"
"""The field that is true if a trace was resumed with a plain refusal."""
RESUMED = "resumed"
"""The field that is true if a trace goes on from a pause. It then has the whole turn."""
UNRECORDED = "unrecorded"
"""The field that is "tool_calls" if an imported trace may have made calls that it does not show."""

Type = Literal[
    "text",  # As it was typed, even "[noise] 007".
    "name",  # Text without the spaces around it.
    "lines",  # Text, or a list of its lines.
    "answer",  # Text, a list or an object, but never a number.
    "names",
    "path",
    "messages",
    "expected_calls",
    "calls",
    "details",
    "number",
    "count",
    "time",
    "error",
    "label",
    "any",  # Typed by its whole column, as a field is.
]


class Column(NamedTuple):
    type: Type
    aliases: dict[str, tuple[str, ...]]
    """For each kind of table that has the column, its other names, the likeliest first."""


def _column(type: Type, **aliases: str) -> Column:
    """Conversations, clips and texts have every column that cases have."""
    if "cases" in aliases:
        aliases = dict.fromkeys(["conversations", "clips", "texts"], "") | aliases
    return Column(type, {kind: tuple(names.split()) for kind, names in aliases.items()})


_AUDIO = "audio_file audio_path audio_filepath file file_name filename path"

SCHEMA = {
    "id": _column("name", cases="", conversations="name", logs="trace_id request_id"),
    "at": _column("time", labels="", logs="timestamp @timestamp datetime created_at ts date time"),
    "input": _column(
        "text",
        cases="",
        texts="text sentence",
        labels="",
        logs="user_message question query prompt",
        calls="question query message prompt text user_message user_input",
    ),
    "history": _column(
        "messages",
        cases="",
        conversations="messages conversation transcript conversation_history conversations",
        labels="conversation_history",
        logs="messages",
        calls="messages chat_history contents",
    ),
    "expected": _column(
        "answer",
        cases="",
        clips="reference reference_transcript gt ground_truth actual actual_transcript "
        "reference_text expected_text expected_transcript human_transcript text transcript "
        "transcription sentence",
        labels="",
    ),
    "criteria": _column("lines", cases="", labels=""),
    "key_points": _column("answer", cases=""),
    "expected_tool_calls": _column("expected_calls", cases=""),
    "output": _column(
        "text",
        cases="",
        clips="pred predicted predicted_transcript pred_text prediction hypothesis",
        labels="agent_response",
        logs="response reply answer completion",
        calls="answer response reply completion result text",
    ),
    "output_tool_calls": _column("calls", cases="", logs="tool_calls"),
    "output_details": _column("details", cases=""),
    "audio": _column("path", cases="", clips=_AUDIO, texts=_AUDIO),
    "evaluators": _column("names", cases=""),
    # Fields that we also read.
    SAMPLE_WEIGHT: _column("any", cases=""),
    "language": _column("any", clips="", texts=""),
    "terms": _column("any", clips="", texts=""),
    "ended": _column("any", conversations=""),
    # Logs
    OUTLINE: _column("any", logs=""),
    "steps": _column("any", logs=""),
    "spans": _column("any", logs=""),
    "conversation_id": _column("any", sessions="session.id session_id sessionId thread_id"),
    "latency_s": _column("number", logs=""),
    "latency_ms": _column("number", logs=""),
    "input_tokens": _column("count", logs=""),
    "output_tokens": _column("count", logs=""),
    "cost": _column("number", logs=""),
    "error": _column("error", logs=""),
    # Labels
    "case_id": _column("name", labels="id name title item_name conversation_name"),
    "label": _column("label", labels=""),
    "reason": _column("text", labels=""),
    **dict.fromkeys(["item", "evaluator", "rater", "kind", "version"], _column("name", labels="")),
    **dict.fromkeys(["rubric", "picked", "source_run", "split"], _column("name", labels="")),
    **dict.fromkeys(["variant", "agent", "repeat"], _column("name", labels="")),
    **dict.fromkeys(["weight", "blind", "set_aside", "edited", "saw"], _column("any", labels="")),
}
_READ_FIELDS = (
    *("script_id", "turn", "mocks", "on_pause", "configurable", "deps", "agent_fields"),
    *("forbidden_tools", "expected_state", "finish_reason", "stop_reason", "grade_as_is"),
)
"""Fields that change how a case is run or scored, so that another spelling must not hide them."""
_VENDOR = re.compile(
    r"((stt|asr|tts)[ _.-]?)?(vendor|provider|model|engine|recogni[sz]er|system)"
    r"([ _.-]?(name|id|version))?|(stt|asr|tts)([ _.-]?(service|api|tool))?",
    re.I,
)
_VOICE = re.compile(r"voice([ _.-]?(name|id))?", re.I)


def names_vendor(column: str, of_voices: bool = False) -> bool:
    """Whether a column of this name may say who made a recorded output."""
    return bool(_VENDOR.fullmatch(column) or (of_voices and _VOICE.fullmatch(column)))


@cache
def aliases(kind: Kind) -> dict[str, tuple[str, ...]]:
    """Each column of a kind of table, with its other names."""
    return {name: each.aliases[kind] for name, each in SCHEMA.items() if kind in each.aliases}


@cache
def types(kind: Kind) -> dict[str, Type]:
    found = {name: SCHEMA[name].type for name in aliases(kind)}
    if kind in ("clips", "texts"):
        found["expected"] = "text"  # A transcript may open with "[noise]".
    return found


def known_names(kind: Kind) -> set[str]:
    """The names that are recognised in any letter case, with spaces or underscores."""
    names = {name for ours, others in aliases(kind).items() for name in (ours, *others)}
    if kind in ("labels", "calls", "sessions"):
        return names
    return names | {*names_of("conversation_id", "sessions"), *_READ_FIELDS}


def names_of(column: str, kind: Kind) -> tuple[str, ...]:
    return column, *aliases(kind)[column]
