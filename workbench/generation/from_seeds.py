"""`wb.generate`: new cases like a few seeds, over a grid of dimensions."""

from __future__ import annotations

import re
import sys
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from typing import TYPE_CHECKING, Any, Unpack

from workbench.agents.base import names_in
from workbench.engine import NamedRunOptions
from workbench.errors import InputError, choices, one_or_more
from workbench.evaluators.base import EXPECTATIONS, Evaluator
from workbench.evaluators.checks.scripts import is_script
from workbench.generation.generated import Generated
from workbench.generation.grid import (
    Cell,
    Dimensions,
    Exclusions,
    Grid,
    is_script_dimension,
    is_turn_dimension,
    wanted_turns,
)
from workbench.generation.prompts import prompt
from workbench.generation.tools import Tools, without_matchers
from workbench.generation.verifying import (
    DraftJudge,
    Rule,
    as_verifiers,
    dimension_checks,
    judge_model,
)
from workbench.generation.writer import Json, Writer, list_at, list_schema, schema_like, text_at
from workbench.models.backend import Backend
from workbench.models.choose import as_backend
from workbench.models.structured import TEXT, object_schema
from workbench.records import Case, Message, as_record, digest, dump_json, text_of
from workbench.tables.cases import Cases, load_cases
from workbench.tables.turns import read_expected_calls
from workbench.text.json_values import as_text

if TYPE_CHECKING:
    from workbench._typing import CasesLike, EvaluatorsLike, ModelLike


MAX_TURNS = 50
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f\x7f]")
_KEY_MEANINGS = {
    "turns": "the conversation. In each turn the assistant speaks and then the user does.",
    "expected": "the right answer to the user's last message.",
    "criteria": "one sentence that says what the assistant's next reply must do.",
    "key_points": "the points that the assistant's next reply must make.",
    "expected_tool_calls": "the calls that the assistant must make next, or [] for none. "
    "Use only values that the user gave, spelt as the user did.",
}


def generate(
    seeds: CasesLike,
    dimensions: Dimensions,
    *,
    n: int | None = None,
    model: ModelLike = None,
    verify: EvaluatorsLike = (),
    exclude: Exclusions = (),
    context: str = "",
    tools: Sequence[Any] | str | None = None,
    keep: str | Sequence[str] = (),
    judge: ModelLike | bool = True,
    tries: int = 3,
    **options: Unpack[NamedRunOptions],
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

    Returns:
        The accepted `cases`, with the `rejected` drafts, the `coverage` and any `shortfall`.

    Example:
        >>> seeds = [{"input": "My name is Asha.", "criteria": "It asks for her age."}]
        >>> moods = {"mood": ["calm", "hurried"]}
        >>> made = wb.generate(seeds, moods, n=4, model=wb.model(), progress=False)
        >>> made.coverage["wanted"].tolist()
        [2, 2]
    """
    tools = getattr(seeds, "tools", ()) if tools is None else tools
    seeds, grid = load_cases(seeds), Grid(dimensions, exclude)
    keep = one_or_more(keep)
    if isinstance(tools, str):
        keep.append(tools)
    _check(seeds, grid, keep, context)
    cells = grid.cells(n)
    chosen = _seeds_for(cells, seeds, grid)
    slots = [Case(str(n), fields=cell | {"seed": chosen[n].id}) for n, cell in enumerate(cells)]
    examples = [
        _with_fields(seeds[slot.fields["seed"]], keep, slot.fields | {"written_by": ""})
        for slot in slots
    ]
    backend = as_backend(model)
    verifiers, judge = as_verifiers(verify, examples), judge_model(judge, backend)
    writer = SeedWriter(backend, verifiers, tries, seeds, grid, keep, context, tools, judge)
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
    for name, values in grid.values.items():
        for value in values:
            if is_script_dimension(name) and not is_script(value):
                print(
                    f'"{value}" is no script that code knows, so it is left to the judge.',
                    file=sys.stderr,
                )
            is_number = isinstance(value, int | float) or value.strip().isdecimal()
            if (
                is_turn_dimension(name)
                and is_number
                and float(value) not in range(1, MAX_TURNS + 1)
            ):
                raise InputError(
                    f'"{name}" has the value {value}. It counts the user\'s messages, the last '
                    f"one included, so it runs from 1 to {MAX_TURNS}."
                )


def _seeds_for(cells: list[Cell], seeds: Cases, grid: Grid) -> list[Case]:
    """Choose a seed for each cell.

    A seed's kind is the expectations that it has. The kinds take turns. Within a kind, the seed
    that shares most values with the cell is chosen, and of those the least used.
    """
    possible = {(name, as_text(v)) for name, values in grid.values.items() for v in values}
    # Seeds with the same values are equally close to any cell, so they wait in one queue.
    kinds: dict[tuple[str, ...], dict[frozenset[tuple[str, str]], deque[Case]]] = {}
    for seed in seeds:
        values = {(name, as_text(seed.fields.get(name))) for name in grid.values} & possible
        kinds.setdefault(_expectation_names(seed), {}).setdefault(
            frozenset(values), deque()
        ).append(seed)
    fixed = _kinds_by_value(seeds, grid)
    used = Counter[Any]()
    chosen = []
    for cell in cells:
        wanted = {(name, as_text(value)) for name, value in cell.items()}
        fitting = [fixed[value] for value in sorted(wanted) if value in fixed][:1] or list(kinds)
        # Each cell, and each value, gets each kind about equally often.
        whole = frozenset(wanted)
        kind = min(
            fitting, key=lambda k: (used[k, whole], sum(used[k, m] for m in wanted), used[k])
        )
        _, queue = min(kinds[kind].items(), key=lambda q: (-len(q[0] & wanted), used[q[1][0].id]))
        seed = queue[0]
        queue.rotate(-1)
        used.update([seed.id, kind, (kind, whole), *((kind, value) for value in wanted)])
        chosen.append(seed)
    return chosen


def _kinds_by_value(seeds: Cases, grid: Grid) -> dict[tuple[str, str], tuple[str, ...]]:
    """Return the kind of seed for each value, if a dimension such as `task` names the kinds."""
    kinds = set(map(_expectation_names, seeds))
    for name, values in grid.values.items():
        links = {
            ((name, as_text(seed.fields.get(name))), _expectation_names(seed)) for seed in seeds
        }
        one_to_one = len(links) == len(dict(links)) == len(kinds)
        all_shown = all((name, as_text(value)) in dict(links) for value in values)
        if one_to_one and all_shown and not (is_script_dimension(name) or is_turn_dimension(name)):
            return dict(links)
    return {}


def _expectation_names(seed: Case) -> tuple[str, ...]:
    return tuple(name for name in EXPECTATIONS if getattr(seed, name) is not None)


def _with_fields(seed: Case, keep: list[str], fields: Cell) -> Case:
    """Return a seed with the fields that a case written from it will have."""
    kept = {name: seed.fields[name] for name in keep if name in seed.fields}
    return replace(seed, output=None, audio=None, fields=kept | fields)


class SeedWriter(Writer):
    """Writes cases that are like a seed."""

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
        kind, tools, count = (
            _expectation_names(seed),
            self._tools.get(seed.id),
            wanted_turns(slot.fields),
        )
        turns = _as_turns(seed.messages)
        one_message = len(turns) == 1 and not turns[0]["assistant"] and count in (None, 1)
        turn = object_schema(user=TEXT) if one_message else object_schema(assistant=TEXT, user=TEXT)
        example = {"turns": [{"user": turns[0]["user"]}] if one_message else turns}
        example |= {name: without_matchers(getattr(seed, name)) for name in kind}
        keys = _KEY_MEANINGS | ({"turns": "the user's message."} if one_message else {})
        if count:
            keys["turns"] += f" The list has exactly {count} of them."
        shapes = {"turns": list_schema(turn, count or int(one_message))}
        shapes |= {name: schema_like(example[name]) for name in kind}
        if tools:
            shapes["expected_tool_calls"] = tools.calls_schema()
        asked = prompt(
            "write_case",
            context=self._context,
            tools=str(tools or ""),
            example=dump_json(example),
            taken=self.recent.for_slot(slot),
            keys="\n".join(f'"{key}": {keys[key]}' for key in example),
            requirements=self._grid.requirements(slot.fields),
        )
        is_strict = all(isinstance(example[name], str) for name in kind)
        return asked, object_schema(is_strict, **shapes)

    def read(self, slot: Case, written: Json) -> Case:
        seed = self._seeds[slot.fields["seed"]]
        draft = _with_fields(seed, self._keep, {})
        draft.messages = list(
            takewhile(lambda m: m["role"] in ("system", "developer"), seed.messages)
        )
        for turn in list_at(written, "turns"):
            said = text_at(turn, "user")
            if turn.get("assistant") and (before := text_at(turn, "assistant")):
                draft.messages.append({"role": "assistant", "content": before})
            draft.messages.append({"role": "user", "content": said})
        for name in _expectation_names(seed):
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
        wanted = [bool(self._grid.values), bool(_expectation_names(seed))]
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
        expectation = {name: getattr(draft, name) for name in _expectation_names(draft)}
        if expectation.get("expected_tool_calls") == []:
            expectation["expected_tool_calls"] = "no tool is called"
        return {
            "requirements": self._grid.requirements(draft.fields),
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
    if len(set(turns)) < len(turns):
        problems.append("a turn is repeated word for word")
    return problems + [
        f'"{name}" is empty' for name in _expectation_names(draft) if getattr(draft, name) == ""
    ]
