"""The writer of cases that are like a seed."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any

from workbench.errors import InputError
from workbench.evaluators.base import EXPECTATIONS, Evaluator
from workbench.generation.briefs import requirements
from workbench.generation.grid import Cell, Grid
from workbench.generation.prompts import prompt
from workbench.generation.schemas import Json, list_at, list_schema, schema_like, text_at
from workbench.generation.tools import Tools, without_matchers
from workbench.generation.verifying import (
    DraftJudge,
    Rule,
    dimension_checks,
    wanted_turns,
)
from workbench.generation.writer import Writer
from workbench.models.backend import Backend
from workbench.models.structured import TEXT, object_schema
from workbench.records import Case, Message, as_record, digest, dump_json, text_of
from workbench.tables.cases import Cases
from workbench.tables.turns import read_expected_calls

_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f\x7f]")
_KEYS = {
    "turns": "the conversation. In each turn the assistant speaks and then the user does.",
    "expected": "the right answer to the user's last message.",
    "criteria": "one sentence that says what the assistant's next reply must do.",
    "key_points": "the points that the assistant's next reply must make.",
    "expected_tool_calls": "the calls that the assistant must make next, or [] for none. "
    "Use only values that the user gave, spelt as the user did.",
}


def kind_of(seed: Case) -> tuple[str, ...]:
    return tuple(name for name in EXPECTATIONS if getattr(seed, name) is not None)


def with_fields(seed: Case, keep: list[str], fields: Cell) -> Case:
    """A seed with the fields that a case written from it will have."""
    kept = {name: seed.fields[name] for name in keep if name in seed.fields}
    return replace(seed, output=None, audio=None, fields=kept | fields)


class SeedWriter(Writer):
    def __init__(
        self,
        backend: Backend,
        verifiers: list[Evaluator],
        tries: int,
        seeds: Cases,
        grid: Grid,
        keep: list[str],
        context: str,
        tools: Sequence[Any] | str,
        judge: Any,
    ) -> None:
        super().__init__(backend, verifiers, tries, seeds, alike=grid.values)
        self._seeds, self._grid, self._keep = seeds, grid, keep
        self._context = context.strip()
        shared = None if isinstance(tools, str) else Tools(tools)
        self._tools: dict[str, Tools] = {}
        for seed in self._seeds:
            if seed.expected_tool_calls is not None:
                self._tools[seed.id] = shared or Tools(seed.fields.get(str(tools)) or ())
                if not self._tools[seed.id].functions:
                    raise InputError(
                        f'The seed "{seed.id}" has expected_tool_calls, so new cases need the '
                        "tools' schemas. Pass tools=[...], as you would to wb.chat_agent."
                    )
        self._judges = []
        if judge is not None:
            self._judges = [
                DraftJudge("fits_dimensions", judge, self._for_judges),
                DraftJudge("expectation_is_right", judge, self._for_judges),
            ]

    def sources(self) -> Any:
        seeds = digest([as_record(seed) for seed in self._seeds])
        tools = sorted({str(each) for each in set(self._tools.values())})
        judges = [judge.version for judge in self._judges]
        return seeds, repr(self._grid.meanings), self._keep, self._context, tools, judges

    def request(self, slot: Case) -> tuple[str, Json]:
        seed = self._seeds[slot.fields["seed"]]
        kind, tools, count = kind_of(seed), self._tools.get(seed.id), wanted_turns(slot.fields)
        turns = _as_turns(seed.messages)
        lone = len(turns) == 1 and not turns[0]["assistant"] and count in (None, 1)
        turn = object_schema(user=TEXT) if lone else object_schema(assistant=TEXT, user=TEXT)
        example = {"turns": [{"user": turns[0]["user"]}] if lone else turns}
        example |= {name: without_matchers(getattr(seed, name)) for name in kind}
        keys = _KEYS | ({"turns": "the user's message."} if lone else {})
        if count:
            keys["turns"] += f" The list has exactly {count} of them."
        shapes = {"turns": list_schema(turn, count or int(lone))}
        shapes |= {name: schema_like(example[name]) for name in kind}
        shapes |= {"expected_tool_calls": tools.calls_schema()} if tools else {}
        asked = prompt(
            "write_case",
            context=self._context,
            tools=str(tools or ""),
            example=dump_json(example),
            taken=self.taken.beside(slot),
            keys="\n".join(f'"{key}": {keys[key]}' for key in example),
            requirements=requirements(self._grid, slot.fields),
        )
        is_strict = all(isinstance(example[name], str) for name in kind)
        return asked, object_schema(is_strict, **shapes)

    def read(self, slot: Case, written: Json) -> Case:
        seed = self._seeds[slot.fields["seed"]]
        draft = with_fields(seed, self._keep, {})
        draft.messages = list(
            takewhile(lambda m: m["role"] in ("system", "developer"), seed.messages)
        )
        for turn in list_at(written, "turns"):
            said = text_at(turn, "user")
            if turn.get("assistant") and (before := text_at(turn, "assistant")):
                draft.messages.append({"role": "assistant", "content": before})
            draft.messages.append({"role": "user", "content": said})
        for name in kind_of(seed):
            if name == "expected_tool_calls":
                calls = read_expected_calls(list_at(written, name))
                draft.expected_tool_calls = [{"name": None, "args": {}} | call for call in calls]
            elif isinstance(getattr(seed, name), str):
                setattr(draft, name, text_at(written, name))
            elif written.get(name) is None:
                raise ValueError(f'"{name}" is missing')
            else:
                setattr(draft, name, written[name])
        return draft

    def own_verifiers(self, slot: Case) -> list[Evaluator]:
        seed = self._seeds[slot.fields["seed"]]
        tools = self._tools.get(seed.id)
        wanted = [bool(self._grid.values), bool(kind_of(seed))]
        return [
            Rule("format", _malformed),
            *dimension_checks(slot.fields),
            *(tools.verifiers if tools else ()),
            *(judge for judge, applies in zip(self._judges, wanted, strict=False) if applies),
        ]

    def _for_judges(self, draft: Case) -> dict[str, Any]:
        tools = self._tools.get(draft.fields["seed"])
        about = [
            self._context and f"About the assistant: {self._context}",
            f"Its tools: {tools}" if tools else "",
        ]
        expectation = {name: getattr(draft, name) for name in kind_of(draft)}
        if expectation.get("expected_tool_calls") == []:
            expectation["expected_tool_calls"] = "no tool is called"
        return {
            "requirements": requirements(self._grid, draft.fields),
            "about": "\n".join(filter(None, about)),
            "expectation": expectation,
        }


def _as_turns(messages: list[Message]) -> list[dict[str, str]]:
    turns, before = [], []
    for message in messages:
        if message["role"] == "assistant":
            before.append(text_of(message))
        elif message["role"] == "user":
            turns.append({"assistant": " ".join(before).strip(), "user": text_of(message)})
            before = []
    return turns


def _malformed(draft: Case) -> list[str]:
    said = [text_of(message) for message in draft.messages if message["role"] == "user"]
    problems = [] if said and all(said) else ["the user must say something in every turn"]
    if any(_CONTROL.search(text_of(message)) for message in draft.messages):
        problems.append("a message holds a control character")
    turns = [dump_json(turn) for turn in _as_turns(draft.messages)]
    problems += ["a turn is repeated word for word"] if len(set(turns)) < len(turns) else []
    return problems + [
        f'"{name}" is empty' for name in kind_of(draft) if getattr(draft, name) == ""
    ]
