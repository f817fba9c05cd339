"""The plain records that every other part passes around."""

from __future__ import annotations

import hashlib
import json
import math
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, NamedTuple, NotRequired, TypedDict

Message = dict[str, Any]
"""One turn, in OpenAI's chat format.

An assistant's may also have `reasoning`, its thinking as text; `replay`, what its provider wants
back; and a `finish_reason`, unless it finished. A tool's has `failed`, if its framework said so.
None of these is part of an item.
"""

ToolCall = dict[str, Any]
"""`name` and `args`, and perhaps `id`, the tool's `output` and `failed`.

`args` is text when what the model wrote for it was not a JSON object.
"""

Status = Literal["ok", "agent_error", "n/a", "error"]
Ending = Literal["finished", "cut_off", "filtered", "refused", "failed"]

SAMPLE_WEIGHT = "sample_weight"
"""The field that says how many like it a sampled case stands for. Every estimate uses it."""

dump_json = json.JSONEncoder(ensure_ascii=False, default=str).encode
"""JSON that a person or a model can read."""
_strict = json.JSONEncoder(separators=(",", ":"), default=str, allow_nan=False).encode
_canonical = json.JSONEncoder(separators=(",", ":"), default=str, sort_keys=True).encode


def to_json(value: Any) -> str:
    """Return compact, strict JSON. It has no NaN or Infinity, so those become text."""
    try:
        return _strict(value)
    except ValueError:
        return _strict(json.loads(json.dumps(value, default=str), parse_constant=str))


def text_or_json(value: Any) -> str:
    return value if isinstance(value, str) else dump_json(value)


def digest(*parts: Any) -> str:
    """Hash JSON values. Stored labels hang on these hashes, so the method must never change."""
    return hashlib.blake2b(_canonical(parts).encode(), digest_size=12).hexdigest()


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")


def text_of(message: Message) -> str:
    """Return the text of a message, whose content may be a list of parts."""
    content = message.get("content") or ""
    if isinstance(content, list):
        return "".join(p if isinstance(p, str) else p.get("text", "") for p in content)
    return str(content)


def tool_calls_of(message: Message) -> list[ToolCall]:
    """Return the tool calls in a message."""
    calls = []
    for call in message.get("tool_calls") or ():
        name, args = call["function"]["name"], call["function"].get("arguments") or {}
        if isinstance(args, str):
            try:
                parsed = json.loads(args)
            except (ValueError, RecursionError):
                parsed = None
            args = parsed if isinstance(parsed, dict) else args
        calls.append({"name": name, "args": args, **({"id": call["id"]} if "id" in call else {})})
    return calls


def calls_in(messages: list[Message]) -> list[ToolCall]:
    """Return every call, with its result as `output`. Of calls with one id, the nearest gets it."""
    calls: list[ToolCall] = []
    waiting: list[ToolCall] = []
    for message in messages:
        if message["role"] == "assistant" and message.get("tool_calls"):
            waiting = tool_calls_of(message)
            calls += waiting
        elif message["role"] == "tool":
            for position, call in enumerate(waiting):
                if call.get("id") == message.get("tool_call_id"):
                    waiting.pop(position).update(result_in(message))
                    break
    return calls


def result_in(message: Message) -> dict[str, Any]:
    """Return what a tool's message adds to its call: the `output`, and whether it `failed`."""
    return {"output": text_of(message)} | failure_mark(message.get("failed"))


def failure_mark(failed: Any) -> dict[str, Any]:
    """Return the key by which a call or a tool's message says that it failed, if it did."""
    return {"failed": True} if failed else {}


def assistant_message(text: str, tool_calls: list[ToolCall]) -> Message:
    """Return the message for a reply."""
    message: Message = {"role": "assistant", "content": text}
    for position, call in enumerate(tool_calls):
        message.setdefault("tool_calls", []).append(
            {
                "id": call.get("id") or f"call_{position}",
                "type": "function",
                "function": {"name": call["name"], "arguments": text_or_json(call["args"])},
            }
        )
    return message


def tool_message(call_id: str, result: Any, failed: bool = False) -> Message:
    """Return the message for a tool's result."""
    message = {"role": "tool", "tool_call_id": call_id, "content": text_or_json(result)}
    return message | failure_mark(failed)


SpanKind = Literal["chain", "model", "tool", "retriever"]


class Span(TypedDict):
    """One thing that an agent did inside. A tree is a list of them, each after its parent."""

    name: str
    kind: SpanKind
    parent: int | None
    """The position of its parent in the list. None for a root."""
    start: float
    """Seconds after the first span began."""
    seconds: float | None
    """None if it never ended."""
    input: Any
    """JSON values, as is `output`. A model's is its prompt: a list of messages, or text."""
    output: Any
    error: str | None
    tokens: int | None
    """Its own and not its children's, as is `cost`, so that a sum counts each call once."""
    cost: float | None


@dataclass(slots=True)
class Output:
    """What an agent produced for one case. An agent returns one to report more than its text.

    Attributes:
        text: The reply.
        tool_calls: Each has a `name` and `args`, and perhaps an `id` and the tool's `output`.
            `failed=True` says that it did not work.
        data: Structured output, as JSON values.
        messages: Every turn that the agent added, if it took more than one.
        latency_s: How long it took, in seconds.
        input_tokens, output_tokens: The tokens that it used.
        cost: What it cost, in dollars.
        files: Paths of the files that it made, such as speech. A run keeps its own copies.
        measures: Further figures, such as `ttfb_s`. Each is a column of `outputs` and of the
            leaderboard.
        ended: How it ended, if `messages` is a whole conversation and not one reply.
        steps: What it did on the way, by name, as JSON values. Evaluators ask for `step_<name>`.
        finish_reason: None if it finished. Of the others, only a refusal is scored.
        reasoning: What it thought before it replied. This is never graded.
        replay: What its provider wants back with this reply, such as signatures.
        spans: The tree of its nodes, model calls, tools and retrievers. It is no part of an item.
    """

    text: str = ""
    tool_calls: list[ToolCall] = field(default_factory=list)
    data: Any = None
    messages: list[Message] = field(default_factory=list)
    latency_s: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    files: list[str] | None = None
    measures: dict[str, float] | None = None
    ended: str | None = None
    steps: dict[str, Any] | None = None
    finish_reason: Ending | None = None
    reasoning: str | None = None
    replay: dict[str, Any] | None = None
    spans: list[Span] | None = None

    def turns(self) -> list[Message]:
        """Return the messages that this output adds to the conversation."""
        if self.messages:
            return self.messages
        replay: Message = {"replay": self.replay} if self.replay else {}
        if not any("output" in call for call in self.tool_calls):
            return [assistant_message(self.text, self.tool_calls) | replay]
        # The agent ran its own tools, and reported their results beside its reply.
        turns = [assistant_message("", self.tool_calls) | replay]
        for call, sent in zip(self.tool_calls, turns[0]["tool_calls"], strict=True):
            if "output" in call:
                turns.append(tool_message(sent["id"], call["output"], call.get("failed", False)))
        return [*turns, assistant_message(self.text, [])] if self.text else turns


@dataclass(slots=True)
class Case:
    """One test: a conversation so far, and what a good next turn looks like.

    Attributes:
        id: Its name, which no other case in the set has.
        messages: The conversation so far, in OpenAI's chat format.
        expected: The reference answer.
        criteria: What a good reply does, in words, for a judge.
        key_points: The points that a good reply makes.
        expected_tool_calls: The calls that the agent should make, each with `name` and `args`.
        output: A recorded output, graded when there is no agent.
        audio: The path of the user's recording.
        evaluators: The names of the evaluators that apply to it. None means all.
        fields: Its other columns, which agents and evaluators can ask for by name.
        structured: True if the user's latest message is the JSON text of a list or an object.
    """

    id: str
    messages: list[Message] = field(default_factory=list)
    expected: Any = None
    criteria: str | None = None
    key_points: Any = None
    expected_tool_calls: list[ToolCall] | None = None
    output: Output | None = None
    audio: str | None = None
    evaluators: list[str] | None = None
    fields: dict[str, Any] = field(default_factory=dict)
    structured: bool | None = None

    @property
    def input(self) -> str | None:
        """The user's latest message."""
        for message in reversed(self.messages):
            if message["role"] == "user":
                return text_of(message)
        return None

    @property
    def input_value(self) -> Any:
        """`input` as it was given: text, or a fresh copy of its list or object."""
        text = self.input
        if self.structured and text:
            with suppress(ValueError):  # A variation or a simulated user may have reworded it.
                return json.loads(text)
        return text


@dataclass(slots=True)
class Score:
    """One evaluator's verdict on one output: pass or fail, a number, or both.

    Attributes:
        passed: Whether the output passed, or None if there is only a number.
        value: A rating or a measurement.
        reason: Why, in words.
        weight: How much `value` counts in a mean, so that the mean can be a pooled rate.
        status: "ok", "n/a" if the evaluator does not apply, "error" if it could give no verdict,
            or "agent_error" if there was no output to score.
        category: Which of the evaluator's named choices it gave.
        confidence: The judge's chance of a pass, from 0 to 1, where its model gives one.

    Example:
        >>> def short(output):
        ...     return wb.Score(passed=len(output) < 80, value=len(output))
        >>> short("Your name?").passed
        True
    """

    passed: bool | None = None
    value: float | None = None
    reason: str = ""
    weight: float = 1.0
    status: Status = "ok"
    category: str | None = None
    confidence: float | None = None


@dataclass(slots=True, frozen=True)
class Label:
    """One person's verdict on one item. Labels are only ever appended.

    Attributes:
        item: The hash of the case and the output that were labelled.
        evaluator: The name of the question.
        rater: Who gave it.
        label: Pass or fail, a rating, a category, or "n/a". None withdraws the rater's last one.
        reason: The rater's note.
        version: The evaluator's version at the time.
        at: When, in ISO 8601 and UTC, so that text order is time order.
        rubric: A hash of the scale, and of the case's values for the names in `saw`.
        saw: The names of the values that the rater was shown.
        picked: Whether the item was drawn at random, chosen, or corrected in the judge lab.
        source_run: The id of the run that it was labelled in, if any.
        weight: How many items it stands for in an estimate.
        blind: Whether the judge's verdict was hidden from the rater.
        split: "tune" if it may be used to improve a judge, or "sealed" if only to test one.
    """

    item: str
    evaluator: str
    rater: str
    label: bool | int | str | None
    reason: str
    version: str
    at: str
    rubric: str
    saw: tuple[str, ...]
    picked: Literal["random", "chosen", "corrected"]
    source_run: str | None
    weight: float
    blind: bool
    split: Literal["tune", "sealed"]


class EvaluatorSpec(TypedDict):
    """What a run stores about an evaluator, as `Evaluator.describe` returns it."""

    name: str
    version: str
    kind: str
    """One of "code", "llm" and "human"."""
    needs: list[str]
    """The names of the values that it reads."""
    scale: list[tuple[int, str]] | None
    """Each rating and its meaning, lowest first. Read from the store, each pair is a list."""
    scale_images: NotRequired[list[tuple[int, list[str]]]]
    """Some of its ratings, each with its example images as data URLs."""
    pass_at: float | None
    lower_is_better: NotRequired[bool]
    reason_is_diff: NotRequired[bool]
    """Its reasons mark words as `[-missed-]` and `{+added+}`."""
    is_share: NotRequired[bool]
    """Its value lies between 0 and 1."""
    ends: NotRequired[list[float]]
    """The least and the most that a function says its value can be."""
    is_error_rate: NotRequired[bool]
    """Its value is 1 when all is wrong, and is seldom more."""
    measures: NotRequired[str]
    """What its number is, in words for someone who does not know its name."""
    is_detail: NotRequired[bool]
    """The leaderboard has its figure, but does not show it. Only a limit by name holds it."""
    is_headline: NotRequired[bool]
    """If it is the run's first evaluator, the leaderboard ranks by its mean before all else."""
    stands_in: NotRequired[dict[str, str]]
    """The `evaluator` whose place it takes on the leaderboard where the two differ, and `why`.
    A limit that only the other breaks says so too."""
    is_summarised: NotRequired[bool]
    """If false, summaries, the leaderboard and the default gates leave it out."""
    rescore_refusal: NotRequired[str | None]
    """Why a run that holds it can't be rescored."""
    model: NotRequired[str]
    prompt: NotRequired[str]
    allow_na: NotRequired[bool]
    choices: NotRequired[dict[str, str]]
    """The name and the meaning of each category that it may answer with."""
    passing: NotRequired[list[str]]
    """The choices that pass."""
    score_of: NotRequired[str]
    """The function that returns it, as one of several named scores."""
    parts: NotRequired[list[str]]
    """The names of the evaluators that it combines."""
    sides: NotRequired[list[str]]
    """The names of the two agents that it compares."""
    fit: NotRequired[dict[str, Any]]
    """What a judge has learnt from labels, as `Fit.record` gives it."""


class Estimate(NamedTuple):
    """A figure with its 95% interval.

    Attributes:
        value: The estimate.
        low, high: The ends of the interval. They are NaN if it has none.
    """

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        """Show two decimals, or more if the ends would look equal or a small cost would read 0."""
        width = self.high - self.low
        finest = width if width > 1e-9 * abs(self.value) else abs(self.value)
        places = math.ceil(-math.log10(finest)) if 1e-12 < finest < 0.01 else 2
        # Rounded as percentages are, which sentences print beside it.
        value, low, high = (f"{round(100 * each, places - 2) / 100:.{places}f}" for each in self)
        return value if math.isnan(self.low) else f"{value} [{low}, {high}]"


def as_record(record: Case | Output) -> dict[str, Any]:
    """Return a case or an output as JSON values, without the parts that are None."""
    values = {name: getattr(record, name) for name in record.__slots__}
    if values.get("output"):
        values["output"] = as_record(values["output"])
    return {name: value for name, value in values.items() if value is not None}


def case_from_record(values: dict[str, Any]) -> Case:
    """The reverse of `as_record`."""
    case = Case(**values)
    if "output" in values:
        case.output = Output(**values["output"])
    return case


def case_hash(case: Case) -> str:
    """Identify what a case asks: its conversation, its audio and its reference, but no field.

    The last digit decides between tune and sealed, so the reference has no part in it.
    """
    asked = digest(_without_ids(case.messages), case.audio and file_hash(case.audio), None, None)
    if case.expected is None and case.expected_tool_calls is None:
        return asked
    return digest(asked, case.expected, case.expected_tool_calls)[:-1] + asked[-1]


def item_hash(asked: str, output: Output) -> str:
    """Identify one output to the case whose `case_hash` is `asked`. Labels are given to items."""
    calls = [(call["name"], call["args"]) for call in output.tool_calls]
    files = map(file_hash, output.files or ())
    steps = [output.steps] if output.steps else []
    return digest(asked, output.text, calls, _without_ids(output.messages), *files, *steps)


def file_hash(path: str | Path) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _without_ids(messages: list[Message]) -> list[Any]:
    return [
        (m["role"], m.get("content") or "", [(c["name"], c["args"]) for c in tool_calls_of(m)])
        for m in messages
    ]
