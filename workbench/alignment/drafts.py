"""New prompts for a judge, from the tuning rows on which it disagrees with people."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.resources import files
from itertools import chain, zip_longest
from typing import Any

from workbench.agents.base import Agent
from workbench.alignment.judge_lab import LabelledItem
from workbench.analysis.items import Item
from workbench.annotation.blind_wording import EXAMPLES_HEADING
from workbench.evaluators import showing
from workbench.evaluators.base import FILES_IN_WORDS, Attempt
from workbench.evaluators.judge import Judge
from workbench.messages import media_of
from workbench.models.answers import remembered
from workbench.models.backend import Backend, Request
from workbench.models.structured import ask_json, object_schema
from workbench.records import Case, Output, digest, dump_json, text_of, text_or_json, tool_calls_of
from workbench.store.copies import phrases
from workbench.text.verdicts import written_label
from workbench.text.wording import shortened
from workbench.text.words import single_spaced

MAX_GUIDELINES = 5
MAX_MISTAKES = 8
"""In one request for guidelines."""
MAX_EXAMPLES = 4
MAX_TEXT_LENGTH = 600
"""Of a guideline or a reason. A conversation is shown whole or not at all."""
MAX_EXAMPLE_LENGTH = 6000
MAX_REQUEST_LENGTH = 24_000

_GUIDELINES = "\n\nGuidelines:\n"
_QUOTED = re.compile(r'(\w*): ("(?:[^"\\]|\\.)*+")')
_FROM_THE_TURNS = {"input", "messages", "transcript", "output", "tool_calls", *FILES_IN_WORDS}
_SCHEMA = object_schema(guidelines={"type": "array", "items": {"type": "string"}})


@dataclass(frozen=True)
class Draft:
    """What is added to a judge's prompt."""

    guidelines: tuple[str, ...] = ()
    examples: tuple[LabelledItem, ...] = ()

    def prompt(self, judge: Judge) -> str:
        """Return the new prompt. Guidelines add to any earlier ones, and examples replace them."""
        prompt, _, examples = judge.prompt.partition(EXAMPLES_HEADING)
        if new := [line for line in self.guidelines if f"- {line}" not in prompt]:
            prompt += "\n" if _GUIDELINES in prompt else _GUIDELINES
            prompt += "\n".join(f"- {line}" for line in new)
        examples = "\n".join(f"- {_example_text(judge, row)}" for row in self.examples) or examples
        return prompt + EXAMPLES_HEADING + examples if examples else prompt


class GuidelineWriter(Agent):
    """Its cases come from `guideline_request`, and its output's `data` is a list of guidelines."""

    name = "guideline writer"

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        path = files(__package__) / "prompts" / "write_guidelines.txt"
        self._system = {"role": "system", "content": path.read_text(encoding="utf-8").strip()}

    async def answer(self, case: Case, repeat: int = 0) -> Output:
        request = Request([self._system, *case.messages], schema=_SCHEMA, sample=int(case.id))

        async def ask() -> list[str]:
            return await ask_json(self.backend, request, _read_guidelines)

        # Kept as verdicts are, so that aligning again on the same labels is no second chance.
        key = digest(self.backend.identity, request.messages, request.sample)
        guidelines = await remembered(self.backend, key, ask)
        return Output("\n".join(guidelines), data=guidelines)


def guideline_request(
    number: int, judge: Judge, mistakes: Sequence[tuple[LabelledItem, Any, str]]
) -> Case:
    """Return a case that asks for guidelines. A mistake is a row, a verdict and its reason."""
    parts = [f"Criterion: {judge.prompt.partition(EXAMPLES_HEADING)[0]}"]
    if judge.choices:
        parts.append("Choices: " + "; ".join(f"{n}: {words}" for n, words in judge.choices.items()))
    if judge.scale:
        parts.append("Scale: " + "; ".join(f"{n}: {words}" for n, words in judge.scale.items()))
    shown: list[str] = []
    for row, verdict, reason in mistakes:
        said = f"The judge said {written_label(verdict)}: {_quoted(_brief(reason))}"
        mistake = f"{_example_text(judge, row)} {said}"
        if not shown or sum(map(len, [*shown, mistake])) <= MAX_REQUEST_LENGTH:
            shown.append(mistake)
        if len(shown) == MAX_MISTAKES:
            break
    return Case(str(number), [{"role": "user", "content": "\n\n".join(parts + shown)}])


def pick_examples(rows: Sequence[LabelledItem], count: int) -> tuple[LabelledItem, ...]:
    """Return the first short rows of each verdict in turn, so that examples favour no answer."""
    by_verdict = defaultdict(list)
    sized = [(sum(len(text) for _, text in _turns(row.item)), row) for row in rows]
    for size, row in sorted(sized, key=lambda each: each[0] > MAX_EXAMPLE_LENGTH // 4):
        if size <= MAX_EXAMPLE_LENGTH:
            by_verdict[row.human].append(row)
    return tuple([row for row in chain(*zip_longest(*by_verdict.values())) if row][:count])


def without_quotes(prompt: str, texts: Callable[[], Sequence[str]]) -> str:
    """Return an aligned prompt without the examples and guidelines that quote these texts."""
    if EXAMPLES_HEADING not in prompt and _GUIDELINES not in prompt:
        return prompt
    start, _, shown = prompt.partition(EXAMPLES_HEADING)
    criterion, _, written = start.partition(_GUIDELINES)
    # A stored prompt may hold a long text without its middle.
    asked = {_quoted(each) for text in texts() for each in (text, _brief(text))} if shown else set()
    examples = [line for line in shown.split("\n") if not _is_example_of(line, asked)]
    own = phrases(written)
    quoted = {phrase for text in texts() for phrase in phrases(text) & own} if own else set()
    guidelines = [line for line in written.split("\n") if quoted.isdisjoint(phrases(line))]
    for heading, lines in (_GUIDELINES, guidelines), (EXAMPLES_HEADING, examples):
        if any(lines):
            criterion += heading + "\n".join(lines)
    return criterion


def _is_example_of(line: str, quoted: set[str]) -> bool:
    """Whether any of an example's user's messages is listed or, if it has none, its reply."""
    parts = _QUOTED.findall(line)
    said = [text for name, text in parts if name in ("Asked", "User")]
    return not quoted.isdisjoint(said or [text for name, text in parts if name == "Reply"])


def _read_guidelines(found: dict[str, Any]) -> list[str]:
    lines = found.get("guidelines")
    if not isinstance(lines, list) or not all(isinstance(line, str) for line in lines):
        raise ValueError('"guidelines" is not a list of texts')
    cleaned = dict.fromkeys(_escaped(single_spaced(line).removeprefix("- ")) for line in lines)
    return [line for line in cleaned if 0 < len(line) <= MAX_TEXT_LENGTH][:MAX_GUIDELINES]


def _example_text(judge: Judge, row: LabelledItem) -> str:
    """On one line, all the text that the judge is given for a row, and what people said of it."""
    attempt = Attempt(row.item.case, row.item.output)
    named = [name for name in judge.needs if name not in _FROM_THE_TURNS]
    parts = _turns(row.item) + [(name.capitalize(), judge.value(attempt, name)) for name in named]
    text = " ".join(f"{name}: {_quoted(said)}" for name, said in parts if said is not None)
    reason = next((e.reason for e in row.labels if e.label == row.human and e.reason), None)
    ending = f": {_quoted(_brief(reason))}" if reason else "."
    return f"{text} People said {written_label(row.human)}{ending}"


def _turns(item: Item) -> list[tuple[str, str]]:
    """Each thing that was said, called or returned, in order, with a word for what it is."""
    earlier, parts = item.case.messages, []
    asked = max((n for n, turn in enumerate(earlier) if turn["role"] == "user"), default=None)
    for number, turn in enumerate(earlier + item.output.turns()):
        names = {
            "user": "Asked" if number == asked else "User",
            "assistant": "Assistant" if number < len(earlier) else "Reply",
            "tool": "Tool result",
        }
        calls = [f"{call['name']} {text_or_json(call['args'])}" for call in tool_calls_of(turn)]
        if text_of(turn) or not calls:
            parts.append((names.get(turn["role"], "Instructions"), text_of(turn)))
        parts += [("Attached", showing.name_of(part)) for part in media_of([turn])]
        parts += [("Tool call", call) for call in calls]
    if item.output.finish_reason == "refused":
        parts.append(("Ending", "The assistant refused the request."))
    return parts


def _brief(text: str) -> str:
    return shortened(showing.escape_tags(text), MAX_TEXT_LENGTH, " … ")


def _quoted(value: Any) -> str:
    return _escaped(dump_json(showing.as_text("", value)))


def _escaped(text: str) -> str:
    """Return text that can neither close a fence nor name a variable, which could be the label."""
    return showing.escape_tags(text).replace("{{", "{ {").replace("{{", "{ {")
