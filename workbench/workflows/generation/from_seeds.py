"""`wb.generate`: new cases like a few seeds, over a grid of dimensions."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any

from workbench.agents.base import names_in
from workbench.errors import InputError, choices
from workbench.evaluators.base import EXPECTATIONS, Evaluator
from workbench.evaluators.checks.check import as_json
from workbench.files.cases import Cases, load_cases
from workbench.files.cells import as_text
from workbench.files.turns import read_expected_calls
from workbench.models.backend import Backend
from workbench.models.choose import as_backend
from workbench.records import Case, Message, as_record, digest, text_of
from workbench.workflows.generation.briefs import requirements
from workbench.workflows.generation.generated import Generated
from workbench.workflows.generation.grid import Cell, Grid
from workbench.workflows.generation.prompts import prompt
from workbench.workflows.generation.tools import Tools, without_matchers
from workbench.workflows.generation.verifying import (
    TURN_DIMENSIONS,
    DraftJudge,
    Rule,
    as_verifiers,
    dimension_checks,
    judge_model,
    wanted_turns,
)
from workbench.workflows.generation.writer import (
    TEXT,
    Json,
    Writer,
    list_at,
    list_schema,
    object_schema,
    text_at,
)

MOST_TURNS = 50
_KEYS = {
    "turns": "the conversation. In each turn the assistant speaks and then the user does.",
    "expected": "the right answer to the user's last message.",
    "criteria": "one sentence that says what the assistant's next reply must do.",
    "key_points": "the points that the assistant's next reply must make.",
    "expected_tool_calls": "the calls that the assistant must make next, or [] for none. "
    "Use only values that the user gave, spelt as the user did.",
}


def generate(
    seeds: Any,
    dimensions: Mapping[str, Any],
    *,
    n: int | None = None,
    model: Any = None,
    verify: Any = (),
    exclude: Any = (),
    context: str = "",
    tools: Sequence[Any] | str | None = None,
    keep: str | Sequence[str] = (),
    judge: Any = True,
    tries: int = 3,
    **options: Any,
) -> Generated:
    """Write new cases like the seeds, for each combination of the dimensions, and verify each.

    Args:
        seeds: Example cases. A new case expects the same kind of thing as its seed.
        dimensions: Each name with its values, or with a dict of what each value means.
        n: How many cases. By default, one for each combination.
        model: The writer.
        verify: Evaluators that each case must pass, besides the built-in ones.
        exclude: Combinations to leave out: dicts of values, or functions of the dimensions.
        context: What the agent under test does, such as its system prompt.
        tools: Its tools, or the name of the field in which each seed has its own.
        keep: Fields that a new case copies from its seed.
        judge: The model that judges the drafts. True is the writer, and False is none.
        tries: The most drafts for one case.
        options: `name`, `resume`, `concurrency`, `max_calls` and `max_cost`, as in `evaluate`.
    """
    tools = getattr(seeds, "tools", ()) if tools is None else tools
    seeds, grid = load_cases(seeds), Grid(dimensions, exclude)
    keep = [keep] if isinstance(keep, str) else list(keep)
    keep += [tools] if isinstance(tools, str) else []
    _check(seeds, grid, keep, context)
    cells = grid.cells(n)
    slots = [
        Case(str(number), fields=cell | {"seed": seed.id})
        for number, (cell, seed) in enumerate(
            zip(cells, _seeds_for(cells, seeds, grid), strict=True)
        )
    ]
    examples = [_like(seeds[slot.fields["seed"]], keep, slot.fields) for slot in slots]
    backend = as_backend(model)
    writer = SeedWriter(backend, as_verifiers(verify, examples), tries, seeds, grid, keep)
    writer.learn(context, tools, judge_model(judge, backend))
    return writer.fill(slots, **options)


def _check(seeds: Cases, grid: Grid, keep: list[str], context: Any) -> None:
    if not isinstance(context, str):
        raise InputError(f"context is a {type(context).__name__}. Expected text.")
    if not seeds:
        raise InputError("There are no seeds. Give at least one example case.")
    for seed in seeds:
        if not seed.input:
            raise InputError(f'The seed "{seed.id}" has no message from the user to learn from.')
    for name in keep:
        if not any(name in seed.fields for seed in seeds):
            raise InputError(f'No seed has the field "{name}". {choices(name, names_in(seeds))}')
    for name in TURN_DIMENSIONS:
        for value in grid.values.get(name, ()):
            if isinstance(value, int | float) and value not in range(1, MOST_TURNS + 1):
                raise InputError(
                    f'"{name}" has the value {value}. It counts the user\'s messages, the last '
                    f"one included, so it runs from 1 to {MOST_TURNS}."
                )


def _kind(seed: Case) -> tuple[str, ...]:
    return tuple(name for name in EXPECTATIONS if getattr(seed, name) is not None)


def _like(seed: Case, keep: list[str], fields: Cell) -> Case:
    """A seed with the fields that a case written from it will have."""
    kept = {name: seed.fields[name] for name in keep if name in seed.fields}
    return replace(seed, output=None, audio=None, fields=kept | fields | {"written_by": ""})


def _seeds_for(cells: list[Cell], seeds: Cases, grid: Grid) -> list[Case]:
    """A seed for each cell: the kinds in turn, and of a kind the closest, and then least used."""
    kinds: dict[tuple[str, ...], list[Case]] = {}
    for seed in seeds:
        kinds.setdefault(_kind(seed), []).append(seed)
    marks = {s.id: {(name, as_text(s.fields.get(name))) for name in grid.values} for s in seeds}
    fixed = _kinds_by_value(seeds, grid)
    used = Counter[Any]()
    chosen = []
    for cell in cells:
        wanted = {(name, as_text(value)) for name, value in cell.items()}
        fitting = [fixed[mark] for mark in sorted(wanted) if mark in fixed][:1] or list(kinds)
        # Each value gets each kind about equally often, so that the two are not confounded.
        kind = min(fitting, key=lambda k: (sum(used[k, mark] for mark in wanted), used[k]))
        seed = min(kinds[kind], key=lambda s: (-len(marks[s.id] & wanted), used[s.id]))
        used.update([seed.id, kind, *((kind, mark) for mark in wanted)])
        chosen.append(seed)
    return chosen


def _kinds_by_value(seeds: Cases, grid: Grid) -> dict[tuple[str, str], tuple[str, ...]]:
    """The kind that goes with each value, if a dimension such as `task` just names the kinds."""
    kinds = set(map(_kind, seeds))
    for name, values in grid.values.items():
        links = {((name, as_text(seed.fields.get(name))), _kind(seed)) for seed in seeds}
        one_to_one = len(links) == len(dict(links)) == len(kinds)
        all_shown = all((name, as_text(value)) in dict(links) for value in values)
        if one_to_one and all_shown and name not in ("script", *TURN_DIMENSIONS):
            return dict(links)
    return {}


class SeedWriter(Writer):
    def __init__(
        self,
        backend: Backend,
        verifiers: list[Evaluator],
        tries: int,
        seeds: Cases,
        grid: Grid,
        keep: list[str],
    ) -> None:
        super().__init__(backend, verifiers, tries, seeds, alike=grid.values)
        self._seeds, self._grid, self._keep = seeds, grid, keep

    def learn(self, context: str, tools: Sequence[Any] | str, judge: Any) -> None:
        """Take in the agent under test, and the judge's model."""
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
        kind, tools, count = _kind(seed), self._tools.get(seed.id), wanted_turns(slot.fields)
        turns = _as_turns(seed.messages)
        lone = len(turns) == 1 and not turns[0]["assistant"] and count in (None, 1)
        turn = object_schema(user=TEXT) if lone else object_schema(assistant=TEXT, user=TEXT)
        example = {"turns": [{"user": turns[0]["user"]}] if lone else turns}
        example |= {name: without_matchers(getattr(seed, name)) for name in kind}
        keys = _KEYS | ({"turns": "the user's message."} if lone else {})
        if count:
            keys["turns"] += f" The list has exactly {count} of them."
        shapes = {"turns": list_schema(turn, count or int(lone))}
        for name in kind:
            is_calls = tools and name == "expected_tool_calls"
            shapes[name] = tools.calls_schema() if tools and is_calls else _shape(example[name])
        asked = prompt(
            "write_case",
            context=self._context,
            tools=str(tools or ""),
            example=as_json(example),
            taken=self.taken.beside(slot),
            keys="\n".join(f'"{key}": {keys[key]}' for key in example),
            requirements=requirements(self._grid, slot.fields),
        )
        is_strict = all(isinstance(example[name], str) for name in kind)
        return asked, object_schema(is_strict, **shapes)

    def read(self, slot: Case, written: Json) -> Case:
        seed = self._seeds[slot.fields["seed"]]
        draft = _like(seed, self._keep, {})
        del draft.fields["written_by"]
        draft.messages = list(
            takewhile(lambda m: m["role"] in ("system", "developer"), seed.messages)
        )
        for turn in list_at(written, "turns"):
            said = text_at(turn, "user")
            if turn.get("assistant") and (before := text_at(turn, "assistant")):
                draft.messages.append({"role": "assistant", "content": before})
            draft.messages.append({"role": "user", "content": said})
        for name in _kind(seed):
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
        wanted = [bool(self._grid.values), bool(_kind(seed))]
        return [
            Rule("format", _blanks),
            *dimension_checks(slot.fields),
            *(tools.verifiers if tools else ()),
            *(judge for judge, applies in zip(self._judges, wanted, strict=False) if applies),
        ]

    def _for_judges(self, draft: Case) -> dict[str, Any]:
        tools = self._tools.get(draft.fields["seed"])
        about = [
            self._context and f"About the assistant: {self._context}",
            tools and f"Its tools: {tools}",
        ]
        expectation = {name: getattr(draft, name) for name in _kind(draft)}
        if expectation.get("expected_tool_calls") == []:
            expectation["expected_tool_calls"] = "no tool is called"
        return {
            "requirements": requirements(self._grid, draft.fields),
            "context": "\n".join(filter(None, about)),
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


def _shape(example: Any) -> Json:
    if isinstance(example, list):
        return list_schema(_shape(example[0]) if example else TEXT)
    kinds = {str: "string", bool: "boolean", dict: "object"}
    return {"type": kinds.get(type(example), "number")}


def _blanks(draft: Case) -> list[str]:
    said = [text_of(message) for message in draft.messages if message["role"] == "user"]
    problems = [] if said and all(said) else ["the user must say something in every turn"]
    return problems + [f'"{name}" is empty' for name in _kind(draft) if getattr(draft, name) == ""]
