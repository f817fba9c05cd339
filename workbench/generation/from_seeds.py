"""`wb.generate`: new cases like a few seeds, over a grid of dimensions."""

from __future__ import annotations

import sys
from collections import Counter, deque
from collections.abc import Mapping, Sequence
from typing import Any

from workbench.agents.base import names_in
from workbench.errors import InputError, choices, one_or_more
from workbench.evaluators.checks.scripts import is_script
from workbench.generation.generated import Generated
from workbench.generation.grid import Cell, Grid
from workbench.generation.seed_writer import SeedWriter, kind_of, with_fields
from workbench.generation.verifying import (
    as_verifiers,
    is_script_dimension,
    is_turn_dimension,
    judge_model,
)
from workbench.models.choose import as_backend
from workbench.records import Case
from workbench.tables.cases import Cases, load_cases
from workbench.tables.cells import as_text

MAX_TURNS = 50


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
    keep = one_or_more(keep)
    keep += [tools] if isinstance(tools, str) else []
    _check(seeds, grid, keep, context)
    cells = grid.cells(n)
    slots = [
        Case(str(number), fields=cell | {"seed": seed.id})
        for number, (cell, seed) in enumerate(
            zip(cells, _seeds_for(cells, seeds, grid), strict=True)
        )
    ]
    examples = [
        with_fields(seeds[slot.fields["seed"]], keep, slot.fields | {"written_by": ""})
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
    """A seed for each cell: the kinds in turn, and of a kind the closest, and then least used."""
    possible = {(name, as_text(v)) for name, values in grid.values.items() for v in values}
    # Seeds with the same values are equally close to any cell, so they wait in one queue.
    kinds: dict[tuple[str, ...], dict[frozenset[tuple[str, str]], deque[Case]]] = {}
    for seed in seeds:
        marks = {(name, as_text(seed.fields.get(name))) for name in grid.values} & possible
        kinds.setdefault(kind_of(seed), {}).setdefault(frozenset(marks), deque()).append(seed)
    fixed = _kinds_by_value(seeds, grid)
    used = Counter[Any]()
    chosen = []
    for cell in cells:
        wanted = {(name, as_text(value)) for name, value in cell.items()}
        fitting = [fixed[mark] for mark in sorted(wanted) if mark in fixed][:1] or list(kinds)
        # Each cell, and each value, gets each kind about equally often.
        whole = frozenset(wanted)
        kind = min(
            fitting, key=lambda k: (used[k, whole], sum(used[k, m] for m in wanted), used[k])
        )
        _, queue = min(kinds[kind].items(), key=lambda q: (-len(q[0] & wanted), used[q[1][0].id]))
        seed = queue[0]
        queue.rotate(-1)
        used.update([seed.id, kind, (kind, whole), *((kind, mark) for mark in wanted)])
        chosen.append(seed)
    return chosen


def _kinds_by_value(seeds: Cases, grid: Grid) -> dict[tuple[str, str], tuple[str, ...]]:
    """The kind that goes with each value, if a dimension such as `task` just names the kinds."""
    kinds = set(map(kind_of, seeds))
    for name, values in grid.values.items():
        links = {((name, as_text(seed.fields.get(name))), kind_of(seed)) for seed in seeds}
        one_to_one = len(links) == len(dict(links)) == len(kinds)
        all_shown = all((name, as_text(value)) in dict(links) for value in values)
        if one_to_one and all_shown and not (is_script_dimension(name) or is_turn_dimension(name)):
            return dict(links)
    return {}
