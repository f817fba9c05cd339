"""`wb.Jury`: several models that reach one verdict, by a vote or by refuting findings."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from statistics import fmean, median_low
from typing import TYPE_CHECKING, Any, Literal, get_args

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
    sample_number,
)
from workbench.evaluators.judge import Judge
from workbench.evaluators.prompts import prompt as shipped
from workbench.evaluators.self_test import SelfTesting
from workbench.evaluators.verdict_schema import VerdictSchema
from workbench.models.backend import Request
from workbench.models.structured import TEXT, object_schema
from workbench.records import Score
from workbench.text.verdicts import pass_or_fail
from workbench.text.words import single_spaced

if TYPE_CHECKING:
    from workbench._typing import CasesLike, EvaluatorsLike, ModelLike

_OUTCOMES = {True: "Refuted", False: "Stands", None: "Not examined"}


class Refuting(Composite):
    """A finder that lists every doubtful thing, and a second judge that tries to refute each.

    The reply fails on the first finding that is not refuted.

    Args:
        name: Its name in the run's scores.
        prompt: What a good reply does, as in a judge's prompt.
        finder: The model that lists findings.
        refuter: The model that tries to refute them.
    """

    version_name = "Refuting"

    def __init__(
        self, name: str, prompt: str, *, finder: ModelLike = None, refuter: ModelLike = None
    ) -> None:
        self._finder = _Finder("finder", prompt, model=finder)
        self._refuter = Judge("refuter", f"{shipped('refute')} {prompt}", model=refuter)
        super().__init__(name, [self._finder, self._refuter])
        self.prompt, self.needs = self._finder.prompt, self._finder.needs

    async def score(self, attempt: Attempt) -> Score:
        found = await self.ask(self._finder, attempt)
        if found.passed is not False:
            clear = Score(True, reason="No findings.") if found.passed else found
            return resolve_errors(clear, clear, [("finder", found)])
        findings, lines, scores = found.reason.split("\n"), [], []
        for number, finding in enumerate(findings, 1):
            steps = (attempt.output.steps or {}) | {"finding": finding}
            doubted = replace(attempt, output=replace(attempt.output, steps=steps))
            scores.append(score := await self.ask(self._refuter, doubted))
            lines.append(reason_line(_OUTCOMES[score.passed], score, f'"{finding}"'))
            if score.passed is False:
                lines += [f'– Not examined: "{rest}"' for rest in findings[number:]]
                return Score(False, reason=full_reason("A finding stands.", lines, [score]))
        refuted = all(score.passed for score in scores)
        worst = Score(refuted, reason=full_reason("Every finding was refuted.", lines))
        return resolve_errors(worst, Score(True), (("refuter", score) for score in scores))


class _Findings(VerdictSchema):
    """Its reason is the findings, one a line."""

    def __init__(self) -> None:
        super().__init__()
        self.question = "List your findings."
        self.schema = object_schema(findings={"type": "array", "items": TEXT})

    def read(self, found: dict[str, Any]) -> tuple[str, str]:
        findings = found.get("findings")
        if not (isinstance(findings, list) and all(isinstance(each, str) for each in findings)):
            raise ValueError('"findings" is not a list of sentences')
        lines = dict.fromkeys(filter(None, map(single_spaced, findings)))
        return pass_or_fail(not lines), "\n".join(lines)


class _Finder(Judge):
    verdict_schema = _Findings()

    @cached_property
    def system(self) -> str:
        return shipped("judge_finder")

    def request(self, attempt: Attempt) -> Request:
        _, asked = super().request(attempt).messages
        messages = [{"role": "system", "content": self.system}, asked]
        return Request(messages, schema=self.verdict_schema.schema, sample=attempt.repeat)


Rule = Literal["majority", "mean", "unanimous"]


class Jury(Composite):
    """Several judges of one question, and a rule that makes their votes one verdict.

    | `rule` | Of passes and fails | Of ratings |
    |---|---|---|
    | `majority` | More than half must pass | The median, or the lower of two |
    | `unanimous` | All must pass | The lowest |
    | `mean` | The share that passed, which passes at `pass_at` | The mean |

    Args:
        jurors: Two or more evaluators that share a scale, or one `Judge` with `models`.
        models: The models on each of which that one judge is asked.
        rule: "majority", "unanimous" or "mean".
        pass_at: With `rule="mean"`, the lowest mean that passes.
        name: Its name in the run's scores. By default, the first juror's with "_jury".

    Example:
        >>> jurors = [wb.checks.contains("hello"), wb.checks.length(max=20), wb.checks.regex("!")]
        >>> jury = wb.Jury(jurors, name="greets")
        >>> run = wb.evaluate([{"input": "Hi", "output": "Hello."}], None, [jury], progress=False)
        >>> run.scores["passed"].tolist()
        [True]
    """

    version_name = "Jury"
    refuting = Refuting

    def __init__(
        self,
        jurors: EvaluatorsLike,
        *,
        models: Sequence[ModelLike] | None = None,
        rule: Rule = "majority",
        pass_at: float | None = None,
        name: str | None = None,
    ) -> None:
        if rule not in get_args(Rule):
            raise InputError(f'"{rule}" is not a rule. {choices(str(rule), get_args(Rule))}')
        parts = as_parts(jurors) if models is None else _on_models(jurors, models)
        if len(parts) < 2:
            raise InputError("A jury needs two or more jurors: wb.Jury(judge, models=[a, b, c]).")
        first = parts[0]
        if any(_levels(part) != _levels(first) for part in parts):
            raise InputError("Jurors must share one scale and pass_at, or votes can't be added up.")
        self.rule = rule
        self.scale, self.lower_is_better = first.scale, first.lower_is_better
        self.pass_at = first.pass_at if self.scale and pass_at is None else pass_at
        if pass_at is not None:
            low, high = (min(self.scale), max(self.scale)) if self.scale else (0, 1)
            if rule != "mean" or not (isinstance(pass_at, int | float) and low < pass_at <= high):
                raise InputError(f'pass_at needs rule="mean", and a number over {low}, to {high}.')
        super().__init__(name or f"{first.name}_jury", parts, rule, self.pass_at)
        self.is_share = not self.scale and all(part.kind == "llm" for part in parts)
        self.prompt = getattr(first, "prompt", "")
        self.allow_na = any(getattr(part, "allow_na", False) for part in parts)

    def gives_verdicts(self) -> bool:
        return self.rule != "mean" or self.pass_at is not None

    def with_examples(self) -> tuple[Evaluator, CasesLike]:
        found = [part.with_examples() for part in self.parts if isinstance(part, SelfTesting)]
        if len(found) < len(self.parts):
            return super().with_examples()
        tested = copy(self)
        vars(tested).pop("version", None)
        Composite.__init__(tested, self.name, [part for part, _ in found], *self._settings)
        return tested, found[0][1]

    async def score(self, attempt: Attempt) -> Score:
        scores = [
            await self.ask(part, replace(attempt, repeat=sample_number(attempt.repeat, earlier)))
            for part, (_, earlier) in zip(self.parts, self._juror_names, strict=True)
        ]
        names = [name for name, _ in self._juror_names]
        lines = [*map(reason_line, names, scores, map(format_verdict, self.parts, scores))]
        votes = [score for score in scores if score.status == "ok"]
        broken = sum(score.status == "error" for score in scores)
        is_vetoed = self.rule == "unanimous" and any(vote.passed is False for vote in votes)
        too_few = 2 * len(votes) <= len(scores) and not is_vetoed
        could_decide = self.rule == "unanimous" or 2 * (len(votes) + broken) > len(scores)
        if too_few and not (broken and could_decide):
            heading = "Too few jurors found that it applies."
            same = len({score.reason for score in scores}) == 1
            return Score(
                status="n/a", reason=scores[0].reason if same else full_reason(heading, lines)
            )

        tally = Counter(format_verdict(self.parts[0], s) for s in scores if s.status != "n/a")
        counts = ", ".join(f"{count} × {said}" for said, count in tally.most_common())
        heading = f"{'Agreed' if len(tally) == 1 else 'Split'}: {counts}."
        worst = best = Score(status="error")
        if extremes := self._extremes(votes):
            worst, best = (Score(*self._decide(votes + [vote] * broken)) for vote in extremes)
        elif not broken:
            worst = best = Score(*self._decide(votes))
        if too_few and worst.passed is not False:
            worst = Score(status="error")  # Had the broken ones abstained, it would not be a pass.
        worst.reason = full_reason(heading, lines, [] if worst.passed else votes)
        return resolve_errors(worst, best, zip(names, scores, strict=True))

    def _extremes(self, votes: list[Score]) -> list[Score]:
        """The worst vote and the best that a juror could give. Bare numbers have neither."""
        if self.scale:
            return [Score(value=min(self.scale)), Score(value=max(self.scale))]
        are_verdicts = votes and all(vote.passed is not None for vote in votes)
        return [Score(False), Score(True)] if are_verdicts else []

    def _decide(self, votes: list[Score]) -> tuple[bool | None, float]:
        if self.scale:
            rules: dict[str, Any] = {"majority": median_low, "unanimous": min, "mean": fmean}
            value = rules[self.rule]([vote.value for vote in votes])
        elif all(vote.passed is not None for vote in votes):
            value = fmean(bool(vote.passed) for vote in votes)
            if self.rule != "mean":
                return value > 0.5 if self.rule == "majority" else value == 1, value
        elif self.rule == "mean" and all(vote.passed is None for vote in votes):
            value = fmean(vote.value or 0 for vote in votes)
        else:
            raise WorkbenchError('A juror gave only a number. With rule="mean", all of them may.')
        if self.pass_at is None:
            return None, value
        if self.lower_is_better and votes[0].passed is None:  # A share of passes is no cost.
            return reaches(self.pass_at, value), value
        return reaches(value, self.pass_at), value

    @cached_property
    def _juror_names(self) -> list[tuple[str, int]]:
        """What to call each juror, and how many before it are on the same model."""
        one_name = len({part.name for part in self.parts}) == 1
        jurors, names, models = [], Counter[str](), Counter[Any]()
        for part in self.parts:
            backends = part.backends()
            name = backends[0].name if one_name and backends else part.name
            model = backends[0].identity if backends else None
            names[name] += 1
            jurors.append((name if names[name] == 1 else f"{name} ({names[name]})", models[model]))
            models[model] += 1
        return jurors


def _on_models(judge: Any, models: Any) -> list[Evaluator]:
    if not (isinstance(judge, Judge) and isinstance(models, list | tuple)):
        raise InputError(
            "Expected one wb.Judge and a list of models: wb.Jury(judge, models=[a, b, c]). "
            "For other evaluators, list the jurors: wb.Jury([first, second, third])."
        )
    return [judge.edit(model=model) for model in models]


def _levels(juror: Evaluator) -> Any:
    return juror.scale and ([*juror.scale], juror.pass_at)
