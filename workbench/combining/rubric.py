"""`wb.Rubric`: several dimensions made into one score, by weights or by a decision chart."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import inf
from numbers import Real
from typing import TYPE_CHECKING, Any

from workbench.errors import InputError, WorkbenchError, choices
from workbench.evaluators.base import Attempt, Evaluator
from workbench.evaluators.composite import (
    Composite,
    as_parts,
    format_verdict,
    full_reason,
    reaches,
    reason_line,
    resolve_errors,
)
from workbench.evaluators.question import NOT_APPLICABLE
from workbench.evaluators.verdicts import canonical_verdict
from workbench.records import Score
from workbench.text.verdicts import pass_or_fail

if TYPE_CHECKING:
    from workbench._typing import EvaluatorsLike


class Rubric(Composite):
    """One score from several evaluators: their weighted mean from 0 to 1, or a chart's label.

    A chart maps each verdict of a dimension to a label, or to the next dimension:

        chart={"safe": {"fail": "harmful", "pass": {"right": {"fail": "wrong", "pass": "good"}}}}

    Args:
        name: Its name in the run's scores.
        dimensions: The evaluators, as a list or a dict that names them.
        weights: Each dimension's weight, by name. One that is left out weighs 1.
        chart: A decision chart, in place of weights.
        labels: The chart's labels, from worst to best.
        pass_at: The lowest mean, or the worst label, that passes.

    Example:
        >>> dimensions = {"greets": wb.checks.contains("hello"), "asks": wb.checks.contains("?")}
        >>> rubric = wb.Rubric("opening", dimensions, weights={"greets": 3}, pass_at=0.7)
        >>> run = wb.evaluate([{"input": "Hi", "output": "Hello."}], None, [rubric], progress=False)
        >>> run.scores["value"].tolist()
        [0.75]
    """

    version_name = "Rubric"

    def __init__(
        self,
        name: str,
        dimensions: EvaluatorsLike,
        *,
        weights: Mapping[str, float] | None = None,
        chart: Mapping[str, Any] | None = None,
        labels: Sequence[str] | None = None,
        pass_at: float | str | None = None,
    ) -> None:
        self.dimensions = as_parts(dimensions)
        named = {part.name: part for part in self.dimensions}
        if len(named) < len(self.dimensions):
            raise InputError(f'Two dimensions of "{name}" share a name. Name them with a dict.')
        self._chart: Node | None = None
        if chart is None and labels is None:
            self._weights = _checked_weights(weights, named)
            if not (pass_at is None or (isinstance(pass_at, int | float) and 0 < pass_at <= 1)):
                raise InputError(f"pass_at is {pass_at!r}. Expected a number over 0, up to 1.")
            self.pass_at = pass_at
            settings: Any = [*self._weights.values()]
            asked = "Taken together, the reply does well enough on these:"
        else:
            if weights is not None:
                raise InputError(f'"{name}" has both weights and a chart. Choose one.')
            self._labels = _checked_labels(labels, pass_at)
            self._chart = _read_chart(chart, named, self._labels)
            self.scale = dict(enumerate(self._labels, 1))
            self.pass_at = None if pass_at is None else self._labels.index(str(pass_at)) + 1
            settings = _chart_as_json(self._chart), self._labels
            asked = "Choose the label that fits the reply, by these:"
        super().__init__(name, self.dimensions, [*named], settings, self.pass_at)
        listed = (f"• {n}: {getattr(part, 'prompt', '')}".rstrip(": ") for n, part in named.items())
        self.prompt = "\n".join([asked, *listed])

    def gives_verdicts(self) -> bool:
        return self.pass_at is not None

    @property
    def is_share(self) -> bool:  # type: ignore[override]
        return self._chart is None

    async def score(self, attempt: Attempt) -> Score:
        asked: dict[str, Score] = {}
        if self._chart:
            ends = await self._follow(self._chart, attempt, asked, [])
        else:
            ends = await self._weigh(attempt, asked)
        ends.sort(key=lambda end: -inf if end.value is None else end.value)
        return resolve_errors(ends[0], ends[-1], asked.items())

    async def _weigh(self, attempt: Attempt, asked: dict[str, Score]) -> list[Score]:
        """The scores if broken dimensions earn nothing, and if they earn all."""
        lines, earned, unknown, possible = [], 0.0, 0.0, 0.0
        for part in self.parts:
            score = asked[part.name] = await self.ask(part, attempt)
            weight = self._weights[part.name]
            lines.append(
                reason_line(f"{part.name} (×{weight:g})", score, format_verdict(part, score))
            )
            if score.status == "ok":
                earned += weight * _share(part, score)
            elif score.status == "error":
                unknown += weight
            if score.status != "n/a":
                possible += weight
        if not possible:
            return [Score(status="n/a", reason=full_reason("No dimension applies.", lines))]
        heading = f"{earned:.3g} of {possible:g}."
        if unknown:
            heading = f"At least {heading}"
        return [
            self._scored(round(total / possible, 12), heading, lines, [*asked.values()])
            for total in {earned, earned + unknown}
        ]

    async def _follow(
        self, at: Node | str, attempt: Attempt, asked: dict[str, Score], path: list[Evaluator]
    ) -> list[Score]:
        """Where the chart may end. After a broken dimension, every branch is followed."""
        if isinstance(at, Node):
            part, path = at.dimension, [*path, at.dimension]
            if part.name not in asked:
                asked[part.name] = await self.ask(part, attempt)
            if branches := at.after(asked[part.name]):
                return [
                    end for b in branches for end in await self._follow(b, attempt, asked, path)
                ]
        scores = [asked[part.name] for part in path]
        said = [*map(format_verdict, path, scores)]
        lines = [*map(reason_line, (part.name for part in path), scores, said)]
        steps = [f"{part.name}: {verdict}" for part, verdict in zip(path, said, strict=True)]
        if isinstance(at, Node):
            return [Score(status="n/a", reason=full_reason(" → ".join(steps), lines))]
        return [self._scored(self._labels.index(at) + 1, " → ".join([*steps, at]), lines, scores)]

    def _scored(self, value: float, heading: str, lines: list[str], scores: list[Score]) -> Score:
        passed = None if self.pass_at is None else reaches(value, self.pass_at)
        return Score(passed, value, full_reason(heading, lines, [] if passed else scores))


def _share(part: Evaluator, score: Score) -> float:
    """A dimension's score, from 0 for the worst to 1 for the best."""
    if score.value is None or (score.passed is not None and not part.scale):
        return float(bool(score.passed))
    low, high = (min(part.scale), max(part.scale)) if part.scale else part.ends or (0, 1)
    if not low <= score.value <= high:
        raise WorkbenchError(
            f'"{part.name}" gave {score.value:g}, which can\'t be weighed. Expected a pass or a '
            f"fail, or a number from {low} to {high}."
        )
    share = (score.value - low) / (high - low)
    return 1 - share if part.lower_is_better else share


def _checked_weights(weights: Any, named: Mapping[str, Evaluator]) -> dict[str, float]:
    if not isinstance(weights, Mapping | None):
        raise InputError(f'weights are a dict by name, like {{"{next(iter(named))}": 3}}.')
    for name, weight in (weights or {}).items():
        if name not in named:
            raise InputError(f'There is no dimension "{name}". {choices(str(name), named)}')
        if not (isinstance(weight, Real) and 0 < float(weight) < inf):
            raise InputError(f'The weight of "{name}" is {weight!r}. Expected a number above 0.')
    return {name: float((weights or {}).get(name, 1)) for name in named}


def _checked_labels(labels: Any, pass_at: Any) -> list[str]:
    is_text = isinstance(labels, list | tuple) and all(isinstance(each, str) for each in labels)
    if not (is_text and len({*labels}) == len(labels) > 1):
        raise InputError(
            'A chart needs its labels, from worst to best: labels=["harmful", "wrong", "good"].'
        )
    if pass_at is not None and pass_at not in labels[1:]:
        raise InputError(
            f"pass_at is {pass_at!r}. Expected the worst label that passes, one of: "
            f"{', '.join(labels[1:])}."
        )
    return list(labels)


_FORM = 'a label, or one dimension with its branches, like {"safe": {"pass": ..., "fail": ...}}'


@dataclass
class Node:
    """A step of a chart: one dimension, and the label or node to which each verdict leads."""

    dimension: Evaluator
    branches: dict[str, Node | str]

    def after(self, score: Score) -> list[Node | str]:
        """Where a score may lead: anywhere for an error, and nowhere for n/a without a branch."""
        if score.status == "error":
            return [*{id(branch): branch for branch in self.branches.values()}.values()]
        said = format_verdict(self.dimension, score)
        if "pass" in self.branches and score.passed is not None:
            said = pass_or_fail(score.passed)
        if said not in self.branches and said != NOT_APPLICABLE:
            raise WorkbenchError(
                f'The chart has no branch for {said} from "{self.dimension.name}".'
            )
        return [self.branches[said]] if said in self.branches else []


def _read_chart(
    chart: Any, dimensions: Mapping[str, Evaluator], labels: list[str], path: tuple[str, ...] = ()
) -> Node:
    where = f"The chart, after {' → '.join(path)}," if path else "The chart"
    if not (isinstance(chart, Mapping) and len(chart) == 1):
        raise InputError(f"{where} has {chart!r:.60}. Expected {_FORM}.")
    ((name, given),) = chart.items()
    if name not in dimensions:
        left = choices(str(name), dimensions)
        raise InputError(f'{where} asks "{name}", which is no dimension, or was asked. {left}')
    if not isinstance(given, Mapping):
        raise InputError(f'{where} has no branches for "{name}". Expected {_FORM}.')

    branches: dict[str, Node | str] = {}
    rest = {each: part for each, part in dimensions.items() if each != name}
    for keys, then in given.items():
        verdicts = [*map(canonical_verdict, keys if isinstance(keys, tuple | range) else [keys])]
        if isinstance(then, str) and then not in labels:
            raise InputError(f'"{then}" is not one of the labels. {choices(then, labels)}')
        if twice := branches.keys() & verdicts:
            raise InputError(f'{where} has two branches for {min(twice)} from "{name}".')
        taken = (*path, f"{name}: {', '.join(verdicts)}")
        leads = then if isinstance(then, str) else _read_chart(then, rest, labels, taken)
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
    return Node(dimension, branches)


def _chart_as_json(at: Node | str) -> Any:
    """The chart as JSON values."""
    if isinstance(at, str):
        return at
    return at.dimension.name, {said: _chart_as_json(then) for said, then in at.branches.items()}
