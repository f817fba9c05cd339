"""A finder that lists every doubtful thing, and a second judge that tries to refute each."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import Any

from workbench.evaluators.base import Attempt
from workbench.evaluators.judge import Judge
from workbench.evaluators.parts import Composite, explained, line, settled
from workbench.evaluators.prompts import prompt as shipped
from workbench.evaluators.verdict_schema import VerdictSchema
from workbench.models.backend import Request
from workbench.models.structured import TEXT, object_schema
from workbench.records import Score
from workbench.text.verdicts import pass_or_fail
from workbench.text.words import single_spaced

_OUTCOMES = {True: "Refuted", False: "Stands", None: "Not examined"}


class Refuting(Composite):
    """The reply fails on the first finding that the refuter can't refute.

    `prompt` says what a good reply does, as a judge's would. `finder` and `refuter` are models.
    """

    version_name = "Refuting"

    def __init__(self, name: str, prompt: str, *, finder: Any = None, refuter: Any = None) -> None:
        self._finder = _Finder("finder", prompt, model=finder)
        self._refuter = Judge("refuter", f"{shipped('refute')} {prompt}", model=refuter)
        super().__init__(name, [self._finder, self._refuter])
        self.prompt, self.needs = self._finder.prompt, self._finder.needs

    async def score(self, attempt: Attempt) -> Score:
        found = await self.ask(self._finder, attempt)
        if found.passed is not False:
            clear = Score(True, reason="No findings.") if found.passed else found
            return settled(clear, clear, [("finder", found)])
        findings, lines, scores = found.reason.split("\n"), [], []
        for number, finding in enumerate(findings, 1):
            steps = (attempt.output.steps or {}) | {"finding": finding}
            doubted = replace(attempt, output=replace(attempt.output, steps=steps))
            scores.append(score := await self.ask(self._refuter, doubted))
            lines.append(line(_OUTCOMES[score.passed], score, f'"{finding}"'))
            if score.passed is False:
                lines += [f'– Not examined: "{rest}"' for rest in findings[number:]]
                return Score(False, reason=explained("A finding stands.", lines, [score]))
        refuted = all(score.passed for score in scores)
        worst = Score(refuted, reason=explained("Every finding was refuted.", lines))
        return settled(worst, Score(True), (("refuter", score) for score in scores))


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
