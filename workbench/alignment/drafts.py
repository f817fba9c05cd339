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
from workbench.alignment.judge_lab import Labelled
from workbench.alignment.judge_runs import in_words
from workbench.evaluators import showing
from workbench.evaluators.judge import Judge
from workbench.models.backend import Backend, Request
from workbench.models.structured import ask_json, object_schema
from workbench.records import Case, Output, digest, dump_json
from workbench.store.answers import remembered
from workbench.store.copies import phrases

MAX_GUIDELINES = 5
MAX_MISTAKES = 8
"""In one request for guidelines."""
MAX_EXAMPLES = 4
LONGEST_TEXT = 600

_GUIDELINES = "\n\nGuidelines:\n"
_EXAMPLES = "\n\nHow people judged other replies:\n"
_QUOTED = re.compile(r'"(?:[^"\\]|\\.)*+"')
_SCHEMA = object_schema(guidelines={"type": "array", "items": {"type": "string"}})


@dataclass(frozen=True)
class Draft:
    """What is added to a judge's prompt."""

    guidelines: tuple[str, ...] = ()
    examples: tuple[Labelled, ...] = ()

    def prompt(self, judge: Judge) -> str:
        """Guidelines join any that an earlier alignment wrote. Examples take the place of its."""
        prompt, _, examples = judge.prompt.partition(_EXAMPLES)
        if new := [line for line in self.guidelines if f"- {line}" not in prompt]:
            prompt += "\n" if _GUIDELINES in prompt else _GUIDELINES
            prompt += "\n".join(f"- {line}" for line in new)
        examples = "\n".join(f"- {_shown(judge, row)}" for row in self.examples) or examples
        return prompt + (examples and _EXAMPLES + examples)


class GuidelineWriter(Agent):
    """Its cases come from `brief`, and its output's `data` is a list of guidelines."""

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


def brief(number: int, judge: Judge, mistakes: Sequence[tuple[Labelled, Any, str]]) -> Case:
    """Asks for guidelines. A mistake is a row, with the judge's verdict and reason."""
    parts = [f"Criterion: {judge.prompt.partition(_EXAMPLES)[0]}"]
    if judge.scale:
        parts.append("Scale: " + "; ".join(f"{n}: {words}" for n, words in judge.scale.items()))
    for row, verdict, reason in mistakes[:MAX_MISTAKES]:
        parts.append(f"{_shown(judge, row)} The judge said {in_words(verdict)}: {_quoted(reason)}")
    return Case(str(number), [{"role": "user", "content": "\n\n".join(parts)}])


def pick_examples(rows: Sequence[Labelled], most: int) -> tuple[Labelled, ...]:
    """The first rows of each verdict in turn, so that the examples teach no favourite answer."""
    by_verdict = defaultdict(list)
    for row in sorted(rows, key=lambda row: len(row.item.output.text) > LONGEST_TEXT):
        by_verdict[row.human].append(row)
    return tuple([row for row in chain(*zip_longest(*by_verdict.values())) if row][:most])


def without_quotes(prompt: str, texts: Callable[[], Sequence[str]]) -> str:
    """An aligned prompt, less the examples of these texts and the guidelines that quote them."""
    if _EXAMPLES not in prompt and _GUIDELINES not in prompt:
        return prompt
    start, _, shown = prompt.partition(_EXAMPLES)
    criterion, _, written = start.partition(_GUIDELINES)
    asked = {_quoted(text) for text in texts()} if shown else set()
    examples = [line for line in shown.split("\n") if not _is_example_of(line, asked)]
    own = phrases(written)
    quoted = {phrase for text in texts() for phrase in phrases(text) & own} if own else set()
    guidelines = [line for line in written.split("\n") if quoted.isdisjoint(phrases(line))]
    for heading, lines in (_GUIDELINES, guidelines), (_EXAMPLES, examples):
        criterion += heading + "\n".join(lines) if any(lines) else ""
    return criterion


def _is_example_of(line: str, quoted: set[str]) -> bool:
    """An example is known by its first text, which is the question if it has one."""
    first = _QUOTED.search(line)
    return bool(first and first[0] in quoted)


def _read_guidelines(found: dict[str, Any]) -> list[str]:
    lines = found.get("guidelines")
    if not isinstance(lines, list) or not all(isinstance(line, str) for line in lines):
        raise ValueError('"guidelines" is not a list of texts')
    cleaned = dict.fromkeys(_harmless(" ".join(line.split()).removeprefix("- ")) for line in lines)
    return [line for line in cleaned if 0 < len(line) <= LONGEST_TEXT][:MAX_GUIDELINES]


def _shown(judge: Judge, row: Labelled) -> str:
    case, output = row.item.case, row.item.output
    calls = [f"{call['name']} {showing.as_text('', call['args'])}" for call in output.tool_calls]
    parts = {"Asked": case.input}
    parts |= {name.capitalize(): judge.from_case(case, name) for name in judge.variables}
    parts |= {"Reply": " ".join([output.text, *calls]).strip()}
    text = " ".join(f"{name}: {_quoted(said)}" for name, said in parts.items() if said is not None)
    reason = next((e.reason for e in row.labels if e.label == row.human and e.reason), None)
    return f"{text} People said {in_words(row.human)}{f': {_quoted(reason)}' if reason else '.'}"


def _quoted(value: Any) -> str:
    text, half = showing.as_text("", value), LONGEST_TEXT // 2
    text = text if len(text) <= LONGEST_TEXT else f"{text[:half]} … {text[-half:]}"
    return _harmless(dump_json(text))


def _harmless(text: str) -> str:
    """Others' words can neither close a fence nor name a variable, which could be the label."""
    return showing.defused(text).replace("{{", "{ {").replace("{{", "{ {")
