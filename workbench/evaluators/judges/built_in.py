"""A judge that comes with good and bad examples."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, Unpack

from workbench.errors import InputError
from workbench.evaluators import showing
from workbench.evaluators.base import Attempt, Evaluator
from workbench.evaluators.judge import Judge, JudgeSettings
from workbench.evaluators.prompts import prompt
from workbench.evaluators.question import VARIABLE
from workbench.evaluators.steps import is_blank
from workbench.messages.speakers import speaker_of
from workbench.models.backend import Request
from workbench.records import Output, Score

if TYPE_CHECKING:
    from workbench._typing import CasesLike, ModelLike
    from workbench.tables.cases import Cases


def examples_of(dimension: str) -> Path:
    return Path(__file__).parent / "examples" / f"{dimension}.jsonl"


def variable(name: Any) -> str:
    if not (isinstance(name, str) and VARIABLE.fullmatch(written := "{{" + name + "}}")):
        raise InputError(f'{name!r:.60} is not the name of a field or step, like "passages".')
    return written


class BuiltIn(Judge):
    """A judge of one dimension, with a shipped prompt and examples."""

    _dimension: str
    _presets: dict[str, str]
    """What stands in this judge's prompt for each variable of the shipped one."""

    @classmethod
    def of(cls, dimension: str, name: str, model: ModelLike, **presets: str) -> Self:
        for each, text in presets.items():
            if not (isinstance(text, str) and text.strip()):
                raise InputError(f'The {each} of "{name}" is {text!r:.60}. Expected text.')
        presets = {each: text.strip() for each, text in presets.items()}
        text = VARIABLE.sub(lambda found: presets.get(found[1], found[0]), prompt(dimension))
        judge = cls(name, text, model=model)
        judge._dimension, judge._presets = dimension, presets
        return judge

    @property
    def examples(self) -> Cases:
        """Model-written cases, each with a recorded output and whether it is `good`."""
        from workbench.tables.cases import load_cases

        return load_cases(examples_of(self._dimension))

    def edit(self, prompt: str | None = None, **changes: Unpack[JudgeSettings]) -> Self:
        """Make a new version of this judge, which keeps the examples.

        Args:
            prompt: The new prompt, or None to keep it.
            **changes: New values for `name`, `model`, `scale`, `pass_at` or `allow_na`.

        Returns:
            A new judge. This one is unchanged.
        """
        edited = type(self).__new__(type(self))
        vars(edited).update(vars(super().edit(prompt, **changes)))
        edited._dimension, edited._presets = self._dimension, self._presets
        return edited

    def _definition(self) -> dict[str, Any]:
        presets = {"presets": self._presets} if self._presets else {}
        return {"built_in": self._dimension} | presets | super()._definition()

    def with_examples(self) -> tuple[Evaluator, CasesLike]:
        text = self.prompt
        for name, preset in self._presets.items():  # Each example brings its own.
            text = variable(name).join(text.rsplit(preset, 1))
        tested = self.edit(text)
        tested._presets = {}
        return tested, self.examples

    @cached_property
    def evidence(self) -> tuple[str, ...]:
        return (*super().evidence, *filter(self.is_context, self.needs))

    def is_context(self, name: str) -> bool:
        named = VARIABLE.findall(self._presets.get("context", ""))
        return name in named or super().is_context(name)


class ContextJudge(BuiltIn):
    """Judges the context alone, so that a good reply can't cover for a poor retrieval."""

    def request(self, attempt: Attempt) -> Request:
        asked = [
            showing.conversation(attempt.case.messages),
            f"Criterion: {self.criterion(attempt)}",
            self.verdict_schema.question_about("the context"),
        ]
        return self.request_for("\n\n".join(asked), attempt)

    async def score(self, attempt: Attempt) -> Score:
        case, output = attempt.case, attempt.output
        for name in self.evidence:
            if is_blank(self.value(attempt, name)) and not self.lacks(attempt, name):
                return self.worst(f"{name} is empty")
        if output.ended:  # In a whole conversation, the requests are part of the output.
            asked = [message for message in output.messages if speaker_of(message) == "user"]
            case = replace(case, messages=case.messages + asked)
        return await super().score(
            Attempt(case, Output(steps=output.steps, spans=output.spans), attempt.repeat)
        )

    @cached_property
    def system(self) -> str:
        return prompt("judge_context")
