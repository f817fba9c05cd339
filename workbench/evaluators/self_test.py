"""Trying a judge on replies that are known to be good or bad, before it is trusted."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Unpack

import workbench as wb
from workbench.errors import InputError
from workbench.evaluators.base import Attempt, Evaluator
from workbench.models.backend import Backend
from workbench.records import Case, Score, digest
from workbench.text.verdicts import VERDICT_WORDS_AND_DIGITS

if TYPE_CHECKING:
    from workbench._typing import CasesLike
    from workbench.engine import AllRunOptions
    from workbench.run import Run

_GOOD = VERDICT_WORDS_AND_DIGITS | {"good": True, "bad": False}


class SelfTesting(Evaluator):
    def self_test(self, examples: CasesLike | None = None, **options: Unpack[AllRunOptions]) -> Run:
        """Try the judge on replies that are known to be good or bad.

        Args:
            examples: Cases with a recorded `output`, and `good` as true or false. A built-in judge
                has its own.
            **options: Those of `evaluate`.

        Returns:
            A run that gives the share of good examples passed, and of bad ones failed.
        """
        if self.scale and self.pass_at is None:
            raise InputError(f'"{self.name}" only rates. Give it a pass_at to test it.')
        tested, examples = self.with_examples() if examples is None else (self, examples)
        cases = [replace(case, evaluators=None) for case in wb.load_cases(examples)]
        if {*map(_is_good, cases)} != {True, False}:
            raise InputError(
                "A self-test needs both good and bad examples. Without both, a judge that always "
                "gives the same verdict would look perfect."
            )
        options.setdefault("name", f"{self.name} self-test")
        # Through the package, since runs are built on evaluators.
        return wb.evaluate(
            cases, None, [_KnownVerdict(tested, True), _KnownVerdict(tested, False)], **options
        )

    def with_examples(self) -> tuple[Evaluator, CasesLike]:
        """Its own examples, and itself in the form that fits them."""
        raise InputError(
            f'"{self.name}" has no examples of its own. Pass some: self_test([{{"input": ..., '
            '"output": ..., "good": True}, ...]), or a file with those columns.'
        )


def _is_good(case: Case) -> bool:
    said = str(case.fields.get("good")).strip().lower()
    if said not in _GOOD or case.output is None:
        raise InputError(f'The example "{case.id}" needs an "output", and "good" as true or false.')
    return _GOOD[said]


class _KnownVerdict(Evaluator):
    """Passes where the judge gives the known verdict, on the good examples or on the bad."""

    purpose = "self-test"

    def __init__(self, judge: Evaluator, good: bool) -> None:
        self.judge, self.good = judge, good
        self.name = "passes_good" if good else "fails_bad"
        self.needs, self.is_users_code = judge.needs, judge.is_users_code
        self.version = digest(judge.version, good)

    def backends(self) -> list[Backend]:
        return self.judge.backends()

    def from_case(self, case: Case, name: str) -> Any:
        return self.judge.from_case(case, name)

    def check_case(self, case: Case) -> None:
        self.judge.check_case(case)

    def not_applicable(self, case: Case) -> str | None:
        if _is_good(case) != self.good:
            return f"this example is a {'bad' if self.good else 'good'} one"
        return self.judge.not_applicable(case)

    async def score(self, attempt: Attempt) -> Score:
        given = await self.judge.score(attempt)
        if given.status == "error":
            return given
        said = {True: "passed it", False: "failed it", None: "gave no verdict"}[given.passed]
        return Score(given.passed == self.good, reason=f"The judge {said}. {given.reason}")
