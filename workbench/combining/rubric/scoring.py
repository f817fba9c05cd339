"""Several dimensions made into one score, by weights or by a decision chart."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import inf
from numbers import Real
from typing import Any

from workbench.combining.rubric.chart import Fork, described, read_chart
from workbench.errors import InputError, WorkbenchError, choices
from workbench.evaluators.base import Attempt, Evaluator
from workbench.evaluators.parts import (
    Composite,
    as_parts,
    explained,
    in_words,
    line,
    reaches,
    settled,
)
from workbench.records import Score


class Rubric(Composite):
    """One score from several evaluators, its `dimensions`.

    By default it is their mean, from 0 to 1, with `weights` by name (1 if left out), and passes
    at `pass_at`. With a `chart`, it is the one of `labels`, listed from worst to best, to which
    their verdicts lead, and `pass_at` is the worst label that passes:

        chart={"safe": {"fail": "harmful", "pass": {"right": {"fail": "wrong", "pass": "good"}}}}
    """

    version_name = "Rubric"

    def __init__(
        self,
        name: str,
        dimensions: Any,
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
        self._chart: Fork | None = None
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
            self._chart = read_chart(chart, named, self._labels)
            self.scale = dict(enumerate(self._labels, 1))
            self.pass_at = None if pass_at is None else self._labels.index(str(pass_at)) + 1
            settings = described(self._chart), self._labels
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
        return settled(ends[0], ends[-1], asked.items())

    async def _weigh(self, attempt: Attempt, asked: dict[str, Score]) -> list[Score]:
        """The scores if broken dimensions earn nothing, and if they earn all."""
        lines, earned, unknown, possible = [], 0.0, 0.0, 0.0
        for part in self.parts:
            score = asked[part.name] = await self.ask(part, attempt)
            weight = self._weights[part.name]
            lines.append(line(f"{part.name} (×{weight:g})", score, in_words(part, score)))
            if score.status == "ok":
                earned += weight * _share(part, score)
            elif score.status == "error":
                unknown += weight
            if score.status != "n/a":
                possible += weight
        if not possible:
            return [Score(status="n/a", reason=explained("No dimension applies.", lines))]
        heading = f"{'At least ' if unknown else ''}{earned:.3g} of {possible:g}."
        return [
            self._scored(round(total / possible, 12), heading, lines, [*asked.values()])
            for total in {earned, earned + unknown}
        ]

    async def _follow(
        self, at: Fork | str, attempt: Attempt, asked: dict[str, Score], path: list[Evaluator]
    ) -> list[Score]:
        """Where the chart may end. After a broken dimension, every branch is followed."""
        if isinstance(at, Fork):
            part, path = at.dimension, [*path, at.dimension]
            if part.name not in asked:
                asked[part.name] = await self.ask(part, attempt)
            if branches := at.after(asked[part.name]):
                return [
                    end for b in branches for end in await self._follow(b, attempt, asked, path)
                ]
        scores = [asked[part.name] for part in path]
        said = [*map(in_words, path, scores)]
        lines = [*map(line, (part.name for part in path), scores, said)]
        steps = [f"{part.name}: {verdict}" for part, verdict in zip(path, said, strict=True)]
        if isinstance(at, Fork):
            return [Score(status="n/a", reason=explained(" → ".join(steps), lines))]
        return [self._scored(self._labels.index(at) + 1, " → ".join([*steps, at]), lines, scores)]

    def _scored(self, value: float, heading: str, lines: list[str], scores: list[Score]) -> Score:
        passed = None if self.pass_at is None else reaches(value, self.pass_at)
        return Score(passed, value, explained(heading, lines, [] if passed else scores))


def _share(part: Evaluator, score: Score) -> float:
    """A dimension's score, from 0 for the worst to 1 for the best."""
    if score.value is None or (score.passed is not None and not part.scale):
        return float(bool(score.passed))
    low, high = (min(part.scale), max(part.scale)) if part.scale else (0, 1)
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
