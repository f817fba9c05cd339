"""The dimensions of a generation: which combinations to write cases for, and their wording."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Mapping
from itertools import combinations, islice, product
from math import prod
from typing import Any

import numpy as np

from workbench.agents.callables import Function
from workbench.errors import InputError, check_count, choices
from workbench.evaluators.checks.scripts import ROMANISED, is_script
from workbench.evaluators.checks.turn_count import as_count
from workbench.generation.generated import OWN_COLUMNS
from workbench.tables.case_rows import COLUMNS
from workbench.tables.cells import plain
from workbench.tables.grids import column_key
from workbench.text.json_values import as_text

Cell = dict[str, Any]
"""One value of each dimension."""
Dimensions = Mapping[str, Any]
"""Each name with its values, or with a dict that says what each value means."""
Exclusion = Mapping[str, Any] | Callable[..., object]
"""Values that can't go together, or a function of the dimensions that is true for those."""
Exclusions = Exclusion | Iterable[Exclusion]

MAX_CASES = 100_000
MAX_DIMENSIONS = 20
MAX_VALUES = 500
RESERVED = (*COLUMNS, "messages", "case", "seed", "written_by", "review", *OWN_COLUMNS)
_MAX_POOL = 20_000
"""Of a grid that is larger than both this and `n`, only a random sample is considered."""
_SEARCH_STEPS = 20_000_000
_WINDOW = 256


class Grid:
    """Dimensions, each with a list of values or a dict that says what each value means."""

    def __init__(self, dimensions: Dimensions, exclude: Exclusions = ()) -> None:
        if not isinstance(dimensions, Mapping) or len(dimensions) > MAX_DIMENSIONS:
            raise InputError(
                f"dimensions is {dimensions!r:.80}. Expected up to {MAX_DIMENSIONS} names with "
                'their values, as in {"script": ["english", "devanagari"]}.'
            )
        self.meanings = {name: _meanings(name, values) for name, values in dimensions.items()}
        self.values = {name: list(meanings) for name, meanings in self.meanings.items()}
        sizes = map(len, self.values.values())
        if (pairs := sum(a * b for a, b in combinations(sizes, 2))) > MAX_CASES:
            raise InputError(
                f"The dimensions have {pairs:,} pairs of values, and the limit is {MAX_CASES:,}. "
                "Give them fewer values."
            )
        is_one = callable(exclude) or isinstance(exclude, Mapping)
        rules: Any = [exclude] if is_one else exclude
        self._rules = [self._rule(rule) for rule in rules or ()]

    def requirements(self, cell: Mapping[str, Any]) -> str:
        """Return a cell in words for a model: a line for each value, with what it means."""
        lines = []
        for name, meanings in self.meanings.items():
            value = cell[name]
            if meanings[value]:
                meaning = f" ({meanings[value]})"
            elif is_script_dimension(name) and is_script(value):
                meaning = f" (the user writes {in_script(value)})"
            elif is_turn_dimension(name) and wanted_turns(cell):
                meaning = " (the number of messages from the user)"
            else:
                meaning = ""
            lines.append(f"- {name}: {as_text(value)}{meaning}")
        return "\n".join(lines)

    def cells(self, n: int | None) -> list[Cell]:
        """Return `n` cells: the whole grid as often as it fits, then a cover of the pairs."""
        sizes = [len(values) for values in self.values.values()]
        if n is None and prod(sizes) > _MAX_POOL:
            raise InputError(f"The grid has {prod(sizes):,} combinations. Give n, to cover pairs.")
        if n is not None:
            check_count("n", n, MAX_CASES)
        random = np.random.default_rng(0)
        rows: Iterable[Any] = product(*map(range, sizes))
        if prod(sizes) > (most := max(_MAX_POOL, 2 * (n or 0))):
            rows = _sample(sizes, most, random)
        pool = [row for row in rows if not self._is_excluded(row)]
        if not pool:
            raise InputError("exclude rules out every combination.")
        rounds, rest = divmod(n or len(pool), len(pool))
        chosen = pool * rounds
        if rest:
            pairs = _pair_numbers(np.array(pool, np.int32), sizes)
            cover = _covering(pairs, rest, random)
            if len(cover) > rest and not rounds:
                what = "pair of values" if len(sizes) > 1 else "value"
                print(f"n={n} can't cover every {what}; n={len(cover)} would.", file=sys.stderr)
            chosen += [pool[at] for at in _evenly(pairs, cover[:rest], rest, random)]
        return [self._cell(row) for row in chosen]

    def _cell(self, row: Iterable[int]) -> Cell:
        return {name: of[at] for (name, of), at in zip(self.values.items(), row, strict=True)}

    def _is_excluded(self, row: Iterable[int]) -> bool:
        return bool(self._rules) and any(rule(self._cell(row)) for rule in self._rules)

    def _rule(self, rule: Any) -> Callable[[Cell], Any]:
        if callable(rule):
            names = Function(rule).required
            self._check_names(names)
            return lambda cell: rule(**{name: cell[name] for name in names})
        if not isinstance(rule, Mapping) or not rule:
            raise InputError(
                f"exclude has {rule!r:.80}. Expected values that can't go together, as in "
                '{"topic": "invalid", "field": "name"}, or a function of the dimensions.'
            )
        self._check_names(rule)
        banned = {k: v if isinstance(v, list | tuple | set) else [v] for k, v in rule.items()}
        for name, values in banned.items():
            for value in values:
                if value not in self.values[name]:
                    raise InputError(
                        f'exclude has {value!r}, which is not a value of "{name}". '
                        + choices(str(value), self.values[name])
                    )
        return lambda cell: all(cell[name] in values for name, values in banned.items())

    def _check_names(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self.values:
                raise InputError(
                    f'exclude names "{name}", which is not a dimension. '
                    + choices(str(name), self.values)
                )


def wanted_turns(cell: Mapping[str, Any]) -> int | None:
    return next((as_count(value) for name, value in cell.items() if is_turn_dimension(name)), None)


def is_script_dimension(name: str) -> bool:
    return column_key(name) == "script"


def is_turn_dimension(name: str) -> bool:
    return column_key(name) in ("history_turns", "turns")


def in_script(name: str) -> str:
    """Say how to write in a script, with its usual language, which its name seldom gives."""
    name = name.strip().lower()
    if name in ROMANISED:
        return (
            "with the letters a to z only, spelling out Hindi (or the language that is named) "
            'as in "aap kaise hain"'
        )
    if name == "devanagari":
        return "in Devanagari letters: in Hindi, unless another language is named"
    return "in English" if name == "english" else f"in the {name.title()} script"


def _meanings(name: Any, given: Any) -> dict[Any, str]:
    if not isinstance(name, str) or column_key(name) in RESERVED:
        raise InputError(f"A dimension can't be called {name!r}. Give it another name.")
    several = isinstance(given, Iterable) and not isinstance(given, str)
    listed = given if several else [given]
    if isinstance(given, set):
        listed = sorted(given, key=str)
    values = [plain(value) for value in islice(listed, MAX_VALUES + 1)]
    if not 0 < len(values) <= MAX_VALUES or not all(
        isinstance(value, str | int | float) for value in values
    ):
        raise InputError(
            f'The dimension "{name}" is {given!r:.80}. Expected 1 to {MAX_VALUES} texts, numbers '
            'or booleans, or a dict such as {"terse": "The user says three words at most"}.'
        )
    if isinstance(given, Mapping):
        return dict(zip(values, map(as_text, given.values()), strict=True))
    return dict.fromkeys(values, "")


def _sample(sizes: list[int], count: int, random: np.random.Generator) -> list[tuple[int, ...]]:
    """Return `count` random cells, and one more for each pair of values."""
    parts = [random.integers(sizes, size=(count, len(sizes)))]
    for a, b in combinations(range(len(sizes)), 2):
        parts.append(part := random.integers(sizes, size=(sizes[a] * sizes[b], len(sizes))))
        part[:, a], part[:, b] = divmod(np.arange(len(part)), sizes[b])
    return sorted(set(map(tuple, np.concatenate(parts).tolist())))


def _pair_numbers(pool: np.ndarray, sizes: list[int]) -> np.ndarray:
    """Return a row for each cell, with an id for each value and each pair of values in it."""
    columns, start = [], 0
    alone = ((a, a) for a in range(len(sizes)))
    for a, b in [*combinations(range(len(sizes)), 2), *alone]:
        columns.append(start + pool[:, a] * sizes[b] + pool[:, b])
        start += sizes[a] * sizes[b]
    return np.stack(columns, axis=1)


def _counts(pairs: np.ndarray, size: int) -> np.ndarray:
    return sum((np.bincount(column, minlength=size) for column in pairs.T), np.zeros(size, int))


def _covering(pairs: np.ndarray, n: int, random: np.random.Generator) -> list[int]:
    """Return few cells that hold every pair. The greedy search restarts while it needs over `n`."""
    # Each column's numbers follow the last one's, so the columns can be sorted one at a time.
    holders = np.concatenate([np.argsort(c, kind="stable").astype(np.int32) for c in pairs.T])
    starts = np.cumsum([0, *_counts(pairs, pairs.max() + 1)])
    best: list[int] = []
    for _ in range(np.clip(_SEARCH_STEPS // (10 * pairs.size), 1, 200)):
        gain = pairs.shape[1] + random.random(len(pairs)) / 2  # The fraction breaks ties.
        covered = np.zeros(len(starts), bool)
        cover = []
        while gain[at := int(gain.argmax())] >= 1:
            cover.append(at)
            for pair in pairs[at][~covered[pairs[at]]]:
                gain[holders[starts[pair] : starts[pair + 1]]] -= 1
            covered[pairs[at]] = True
        best = min(best or cover, cover, key=len)
        if len(best) <= n or len(best) > 2 * n:
            break
    return best


def _evenly(pairs: np.ndarray, chosen: list[int], n: int, random: np.random.Generator) -> list[int]:
    """Return `chosen`, made up to `n` with the cells whose pairs are rarest so far."""
    counts = _counts(pairs[chosen], pairs.max() + 1)
    left = random.permutation(np.setdiff1d(np.arange(len(pairs)), chosen))
    while len(chosen) < n:
        best = counts[pairs[left[:_WINDOW]]].sum(axis=1).argmin()
        chosen.append(int(left[best]))
        counts[pairs[left[best]]] += 1
        left[best] = left[0]
        left = left[1:]
    return sorted(chosen)
