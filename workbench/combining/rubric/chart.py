"""A decision chart, checked before any call so that every verdict leads somewhere."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from workbench.errors import InputError, WorkbenchError, choices
from workbench.evaluators.base import Evaluator
from workbench.evaluators.parts import in_words
from workbench.evaluators.question import NOT_APPLICABLE
from workbench.evaluators.verdicts import canonical_verdict
from workbench.records import Score
from workbench.text.verdicts import pass_or_fail

_FORM = 'a label, or one dimension with its branches, like {"safe": {"pass": ..., "fail": ...}}'


@dataclass
class Fork:
    dimension: Evaluator
    branches: dict[str, Fork | str]

    def after(self, score: Score) -> list[Fork | str]:
        """Where a score may lead: anywhere for an error, and nowhere for n/a without a branch."""
        if score.status == "error":
            return [*{id(branch): branch for branch in self.branches.values()}.values()]
        said = in_words(self.dimension, score)
        if "pass" in self.branches and score.passed is not None:
            said = pass_or_fail(score.passed)
        if said not in self.branches and said != NOT_APPLICABLE:
            raise WorkbenchError(
                f'The chart has no branch for {said} from "{self.dimension.name}".'
            )
        return [self.branches[said]] if said in self.branches else []


def read_chart(
    chart: Any, dimensions: Mapping[str, Evaluator], labels: list[str], path: tuple[str, ...] = ()
) -> Fork:
    where = f"The chart, after {' → '.join(path)}," if path else "The chart"
    if not (isinstance(chart, Mapping) and len(chart) == 1):
        raise InputError(f"{where} has {chart!r:.60}. Expected {_FORM}.")
    ((name, given),) = chart.items()
    if name not in dimensions:
        left = choices(str(name), dimensions)
        raise InputError(f'{where} asks "{name}", which is no dimension, or was asked. {left}')
    if not isinstance(given, Mapping):
        raise InputError(f'{where} has no branches for "{name}". Expected {_FORM}.')

    branches: dict[str, Fork | str] = {}
    rest = {each: part for each, part in dimensions.items() if each != name}
    for keys, then in given.items():
        verdicts = [*map(canonical_verdict, keys if isinstance(keys, tuple | range) else [keys])]
        if isinstance(then, str) and then not in labels:
            raise InputError(f'"{then}" is not one of the labels. {choices(then, labels)}')
        if twice := branches.keys() & verdicts:
            raise InputError(f'{where} has two branches for {min(twice)} from "{name}".')
        taken = (*path, f"{name}: {', '.join(verdicts)}")
        leads = then if isinstance(then, str) else read_chart(then, rest, labels, taken)
        branches |= dict.fromkeys(verdicts, leads)

    dimension = dimensions[name]
    allowed = [[*map(str, dimension.scale)]] if dimension.scale else []
    if not dimension.scale or dimension.pass_at is not None:
        allowed.append(["pass", "fail"])
    if branches.keys() - {NOT_APPLICABLE} not in map(set, allowed):
        raise InputError(
            f'{where} has branches from "{name}" for {", ".join(branches) or "nothing"}. Expected '
            f"one for each of {', or for each of '.join(map(', '.join, allowed))}."
        )
    return Fork(dimension, branches)


def described(at: Fork | str) -> Any:
    """The chart as JSON values."""
    if isinstance(at, str):
        return at
    return at.dimension.name, {said: described(then) for said, then in at.branches.items()}
