"""The evaluators of a run of pairs. They share two verdicts a pair, one for each order."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from workbench.evaluators import showing
from workbench.evaluators.base import Attempt, Evaluator
from workbench.evaluators.judge import Judge
from workbench.evaluators.prompts import prompt
from workbench.evaluators.question import Question
from workbench.evaluators.steps import PAIR, PLACE
from workbench.evaluators.verdict_schema import VerdictSchema
from workbench.models.backend import Backend, Request
from workbench.records import Case, EvaluatorSpec, Message, Output, Score, digest
from workbench.stats.pairwise import BothOrders, both_orders

NO_REPLY: list[Message] = [{"role": "assistant", "content": "(No reply: the agent failed.)"}]
SCALE = {1: "The first is better", 2: "A tie", 3: "The second is better"}


def credit(rating: Any, place: Any) -> Any:
    """What a rating on `SCALE` gives to the reply in this place: 1, 0.5 or 0."""
    return 0.5 + (rating - 2) * (place - 1.5)


def pair_evaluators(judge: Question, names: list[str], concurrency: int) -> list[Evaluator]:
    """The three figures, and last the question that people answer too."""
    if not isinstance(judge, Judge):
        return [_Choice(judge, names)]
    choice = _JudgedChoice(judge, names, concurrency)
    return [*(_Figure(name, choice) for name in BothOrders._fields), choice]


def _replies(attempt: Attempt) -> list[list[Message]]:
    return (attempt.output.steps or {})[PAIR]


class _Places(VerdictSchema):
    """The model names a place, which is read as a rating on `SCALE`."""

    def __init__(self) -> None:
        super().__init__(SCALE)
        self.verdicts = ["first", "second", "tie"]

    def read(self, found: dict[str, Any]) -> tuple[int, str]:
        verdict, reason = super().read(found)
        return {"first": 1, "tie": 2, "second": 3}[str(verdict)], reason


class _OneOrder(Judge):
    verdict_schema = _Places()

    @cached_property
    def system(self) -> str:
        return prompt("judge_pair")

    def request(self, attempt: Attempt) -> Request:
        asked = [showing.conversation(attempt.case.messages)] if attempt.case.messages else []
        for place, reply in zip(("first", "second"), _replies(attempt), strict=True):
            asked.append(f'<reply place="{place}">\n{showing.reply(reply)}\n</reply>')
        asked.append(f"Criterion: {self.criterion(attempt)}")
        asked.append('The verdict is the reply that does better, "first" or "second", or "tie".')
        return self.request_for("\n\n".join(asked), attempt)


class _Choice(Question):
    """Which is better, by place and not by side, so that a label can be given blind."""

    is_summarised = False  # The replies are in a random order, so a mean of places says nothing.
    rescore_refusal = (
        "A run of pairs can't be rescored, since each of its outputs holds two replies. "
        "Rescore the runs that were paired, or call wb.pairwise with another judge."
    )

    def __init__(self, judge: Question, names: list[str]) -> None:
        levels = "".join(f"\n{n}: {meaning}" for n, meaning in (judge.scale or {}).items())
        self.criterion = judge.prompt + (levels and f"\nHigher is better:{levels}")
        self.names = names
        asked = f"Which reply does better by this? {self.criterion}"
        super().__init__(f"{judge.name}_pair", asked, scale=SCALE)

    def describe(self) -> EvaluatorSpec:
        return super().describe() | {"sides": self.names}


@dataclass
class _Shared:
    """One pair's verdicts, kept until each of its evaluators has had them."""

    readers: int = len(BothOrders._fields) + 1
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    found: list[Score] | Exception | None = None


class _JudgedChoice(_Choice):
    kind = "llm"
    waits = True

    def __init__(self, judge: Judge, names: list[str], concurrency: int) -> None:
        super().__init__(judge, names)
        self._judge = _OneOrder(self.name, self.criterion, model=judge.backend, scale=SCALE)
        self.version = self._judge.version
        self._pairs: dict[tuple[str, int], _Shared] = {}
        self._calling = asyncio.Semaphore(concurrency)

    def backends(self) -> list[Backend]:
        return self._judge.backends()

    def describe(self) -> EvaluatorSpec:
        return super().describe() | {"model": self._judge.backend.name}

    async def score(self, attempt: Attempt) -> Score:
        shown, *swapped = await self.verdicts(attempt)
        if not swapped:
            return shown
        agrees = credit(shown.value, 1) == credit(swapped[0].value, 2)
        lines = [
            f"{order}: {SCALE[int(each.value or 0)].lower()}. {each.reason}"
            for order, each in [("In this order", shown), ("Swapped", swapped[0])]
        ]
        return Score(value=shown.value if agrees else 2, reason="\n".join(lines))

    async def verdicts(self, attempt: Attempt) -> list[Score]:
        """In the order shown and then swapped, or only one where no judge is needed."""
        key = attempt.case.id, attempt.repeat
        shared = self._pairs.get(key) or self._pairs.setdefault(key, _Shared())
        async with shared.turn:
            if shared.found is None:
                try:
                    shared.found = await self._ask(attempt)
                except Exception as error:
                    shared.found = error
        shared.readers -= 1
        if not shared.readers:
            del self._pairs[key]
        if isinstance(shared.found, Exception):
            raise shared.found
        return shared.found

    async def _ask(self, attempt: Attempt) -> list[Score]:
        first, second = _replies(attempt)
        if reason := self._judge.lacks_evidence(attempt):
            return [Score(status="error", reason=reason)]
        if first == second:
            return [Score(value=2, reason="Both are the same.")]
        if NO_REPLY in (first, second):
            return [Score(value=3 if first == NO_REPLY else 1, reason="The other agent failed.")]
        swapped = replace(attempt, output=Output(steps={PAIR: [second, first]}))
        async with self._calling:
            return [await self._judge.score(attempt), await self._judge.score(swapped)]


class _Figure(Evaluator):
    is_share = True

    def __init__(self, name: str, choice: _JudgedChoice) -> None:
        self.name, self.needs, self._choice = name, choice.needs, choice
        self.version = digest(name, choice.version)

    def from_case(self, case: Case, name: str) -> Any:
        return self._choice.from_case(case, name)

    async def score(self, attempt: Attempt) -> Score:
        shown, *swapped = await self._choice.verdicts(attempt)
        place = (attempt.output.measures or {})[PLACE]
        if shown.status != "ok":
            return shown
        if not swapped and self.name != "win_rate":
            return Score(status="n/a", reason="the judge was not asked")
        credits = [credit(shown.value, place)] * 2
        if swapped:  # The candidate's credit where it stood first, and where it stood second.
            credits[place == 1] = credit(swapped[0].value, 3 - place)
        value = getattr(both_orders(*credits), self.name)
        if self.name != "win_rate":
            return Score(value=value)
        won = "A tie" if value == 0.5 else f'"{self._choice.names[int(value)]}" wins'
        unsure = ", since the judge changed its mind with the order" * (credits[0] != credits[1])
        return Score(value=value, reason=f"{won}{unsure}.")
