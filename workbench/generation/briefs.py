"""How a cell, and the cases that it already has, are put into words for a model."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from workbench.evaluators.checks.check import shown
from workbench.evaluators.checks.scripts import ROMANISED, is_script
from workbench.generation.grid import Grid
from workbench.generation.verifying import (
    is_script_dimension,
    is_turn_dimension,
    wanted_turns,
)
from workbench.records import Case

SHOWN_TAKEN = 6


def requirements(grid: Grid, cell: Mapping[str, Any]) -> str:
    lines = []
    for name, line in zip(grid.values, grid.describe(dict(cell)), strict=True):
        if not grid.meanings[name][cell[name]]:
            if is_script_dimension(name) and is_script(cell[name]):
                line += f" (the user writes {in_script(cell[name])})"
            elif is_turn_dimension(name) and wanted_turns(cell):
                line += " (the number of messages from the user)"
        lines.append(f"- {line}")
    return "\n".join(lines)


def in_script(name: str) -> str:
    """A script's name seldom says which language is meant, so the usual one is added."""
    name = name.strip().lower()
    if name in ROMANISED:
        return (
            "with the letters a to z only, spelling out Hindi (or the language that is named) "
            'as in "aap kaise hain"'
        )
    if name == "devanagari":
        return "in Devanagari letters: in Hindi, unless another language is named"
    return "in English" if name == "english" else f"in the {name.title()} script"


class Taken:
    """The latest accepted messages of each group, shown to the writer so that it varies them."""

    def __init__(self, fields: Iterable[str]) -> None:
        self._fields = list(fields)
        self._latest: dict[str, list[str]] = {}

    def add(self, case: Case) -> None:
        latest = self._latest.setdefault(self._group(case), [])
        latest[:] = [*latest[1 - SHOWN_TAKEN :], f"- {shown(case.input)}"]

    def beside(self, slot: Case) -> str:
        return "\n".join(self._latest.get(self._group(slot), ()))

    def _group(self, case: Case) -> str:
        return repr([case.fields.get(name) for name in self._fields])
