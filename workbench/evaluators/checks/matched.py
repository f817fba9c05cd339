"""Checks whose expected values hold matchers, and so may need a judge."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any

from workbench.errors import InputError
from workbench.evaluators.base import Attempt, Evaluator
from workbench.evaluators.checks.check import Check, verdict
from workbench.evaluators.checks.matching import Answers, Finding, Question, validate
from workbench.models.backend import Backend
from workbench.records import Case, Output, Score

JUDGE_PROMPT = (
    "The reply is one named value that the assistant produced. "
    "It passes if that value meets this requirement: {{criteria}}"
)


class MatchedCheck(Check):
    revision = 1

    def __init__(self, name: str, needs: tuple[str, ...], model: Any, *settings: Any) -> None:
        self.judge: Evaluator | None = None
        if model is not None:
            from workbench.evaluators.judge import Judge

            self.judge = Judge(name, JUDGE_PROMPT, model=model)
            self.waits = True
        super().__init__(name, needs, self.judge and self.judge.version, *settings)

    @abstractmethod
    def expectations(self, case: Case) -> list[tuple[str, Any]]:
        """Each expected value in a case, with its path."""

    @abstractmethod
    def findings(self, attempt: Attempt, answers: Answers) -> list[Finding]:
        """How the output differs from what is expected, given the judge's answers so far."""

    def backends(self) -> list[Backend]:
        return self.judge.backends() if self.judge else []

    def check_case(self, case: Case) -> None:
        try:
            for path, expected in self.expectations(case):
                validate(expected, path, can_judge=self.judge is not None)
        except InputError as error:
            raise self.refusal(case, error) from None

    async def score(self, attempt: Attempt) -> Score:
        """The judge is asked only while its answer could still change the verdict."""
        answers: Answers = {}
        while True:
            findings = self.findings(attempt, answers)
            questions = [finding for finding in findings if isinstance(finding, Question)]
            if not questions or len(questions) < len(findings):
                return verdict([each for each in findings if not isinstance(each, Question)])
            answer = answers[questions[0]] = await self._ask(questions[0], attempt)
            if answer.status != "ok":
                return Score(status="error", reason=f"{questions[0].path}: {answer.reason}")

    async def _ask(self, question: Question, attempt: Attempt) -> Score:
        assert self.judge, "check_case refuses a $judge matcher when there is no model"
        case = Case(attempt.case.id, attempt.case.messages, criteria=question.criteria)
        output = Output(f"{question.path or 'value'} = {question.value}")
        return await self.judge.score(Attempt(case, output, attempt.repeat))
