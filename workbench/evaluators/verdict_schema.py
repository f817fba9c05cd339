"""The form that a judge fills in: what it is asked, the answer's schema, and how that is read."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from workbench.evaluators.question import NOT_APPLICABLE, Scale, find_choice
from workbench.evaluators.verdicts import canonical_verdict
from workbench.messages.conversations import is_answered, split_turns, with_turn_prefix
from workbench.models.structured import TEXT, object_schema
from workbench.records import Output, Score

Verdict = str | int


class VerdictSchema:
    """The form of a judge's answer: a reason, and then pass or fail, a rating or a choice."""

    def __init__(
        self,
        scale: Scale | None = None,
        pass_at: float | None = None,
        allow_na: bool = False,
        choices: dict[str, str] | None = None,
        passing: list[str] | None = None,
    ) -> None:
        self.scale, self.pass_at = scale, pass_at
        self.choices, self.passing = choices, passing
        self.verdicts: list[Verdict] = [*(scale or choices or ["pass", "fail"])]
        self.question = 'The verdict is "pass" if the reply meets the criterion, and "fail" if not.'
        if scale:
            levels = "\n".join(f"{n}: {meaning}".rstrip(": ") for n, meaning in scale.items())
            self.question = f"The verdict is the number that best describes the reply:\n{levels}"
        if choices:
            named = "\n".join(f'"{n}": {meaning}'.rstrip(": ") for n, meaning in choices.items())
            self.question = f"The verdict is the choice that best describes the reply:\n{named}"
        if allow_na:
            self.verdicts.append(NOT_APPLICABLE)
            self.question += (
                f'\nIt is "{NOT_APPLICABLE}" only if the criterion does not apply here.'
            )

    def question_about(self, subject: str) -> str:
        return self.question.replace("the reply", subject, 1)

    @cached_property
    def schema(self) -> dict[str, Any]:
        if all(isinstance(verdict, int) for verdict in self.verdicts):
            return object_schema(reason=TEXT, verdict={"type": "integer", "enum": self.verdicts})
        # With "n/a" among them the levels are text, since some servers refuse a mixed enum.
        return object_schema(reason=TEXT, verdict=TEXT | {"enum": [*map(str, self.verdicts)]})

    @cached_property
    def words(self) -> list[str] | None:
        """The verdicts as a model writes them, or None if the form asks for something else."""
        return [*map(str, self.verdicts)] if "verdict" in self.schema["properties"] else None

    @cached_property
    def schema_with_turn(self) -> dict[str, Any]:
        return object_schema(**self.schema["properties"], turn={"type": "integer"})

    def read(self, found: dict[str, Any]) -> tuple[Verdict, str]:
        """The verdict and its reason. Raises `ValueError`, so that the model is asked again."""
        said = canonical_verdict(found.get("verdict"))
        if self.choices:
            said = find_choice(found.get("verdict"), map(str, self.verdicts)) or ""
        for verdict in self.verdicts:
            if said == str(verdict):
                return verdict, str(found.get("reason") or "")
        raise ValueError(f'"verdict" is not one of {self.verdicts}')

    def read_with_turn(self, conversation: Output, found: dict[str, Any]) -> tuple[Verdict, str]:
        """A turn is kept if the verdict finds fault, and the agent did speak in it."""
        verdict, reason = self.read(found)
        turns = enumerate(split_turns(conversation.turns()), 1)
        spoken = {str(number): number for number, turn in turns if is_answered(turn)}
        turn = spoken.get(str(found.get("turn")).removesuffix(".0"))
        at_fault = self.score(verdict, reason).passed is False
        if self.scale and isinstance(verdict, int):
            at_fault = verdict < (max(self.scale) if self.pass_at is None else self.pass_at)
        return verdict, with_turn_prefix(turn if at_fault else None, reason)

    def score(self, verdict: Any, reason: str) -> Score:
        if verdict == NOT_APPLICABLE:
            return Score(status="n/a", reason=reason)
        if self.choices:
            passed = verdict in self.passing if self.passing else None
            return Score(passed, reason=reason, category=verdict)
        if self.scale is None:
            return Score(verdict == "pass", reason=reason)
        return Score(None if self.pass_at is None else verdict >= self.pass_at, verdict, reason)
