"""What is asked about a reply, and the answers that it allows. People and judges share it."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from workbench.errors import InputError
from workbench.evaluators.base import FROM_OUTPUT, Attempt, Evaluator
from workbench.records import Case, EvaluatorSpec, Score, digest
from workbench.text.verdicts import VERDICT_WORDS_AND_DIGITS, normalise_answer

Scale = Mapping[int, str]

VARIABLE = re.compile(r"\{\{\s*([^\W\d][^{}\"\n]{0,60}?)\s*\}\}")
NOT_APPLICABLE = "n/a"

_PART_OF_THE_ITEM = {*FROM_OUTPUT, "input", "messages", "audio", "case"}


class Question(Evaluator):
    """An evaluator that only people answer, by labelling a run.

    Args:
        name: Its name in the run's scores.
        prompt: What a good reply does. `{{name}}` is filled in from the case or the output.
        scale: Ratings and their meanings, as `{1: "wrong", 2: "right"}`. Without it, the answer is
            pass or fail.
        pass_at: The lowest rating that passes. Without it, a rating is only a number.
        allow_na: Whether "not applicable" is an answer.
    """

    kind = "human"
    waits = False

    def __init__(
        self,
        name: str,
        prompt: str,
        *,
        scale: Scale | None = None,
        pass_at: float | None = None,
        allow_na: bool = False,
    ) -> None:
        if not (isinstance(name, str) and name and isinstance(prompt, str) and prompt.strip()):
            raise InputError(
                f'Expected a name and a prompt: wb.{type(self).__name__}("polite", "The reply ...")'
            )
        self.name = name
        self._prompt = prompt.strip()
        self.scale = _checked_scale(name, scale, pass_at)
        self.pass_at = pass_at
        self.allow_na = allow_na
        self.needs = tuple(dict.fromkeys([*VARIABLE.findall(prompt), "transcript"]))

    @staticmethod
    def from_description(described: EvaluatorSpec) -> Question:
        """The question behind any evaluator that a run stored, so that people can answer it."""
        question = Question(
            described["name"],
            described.get("prompt") or f'The reply passes the check "{described["name"]}".',
            scale=dict(described["scale"]) if described["scale"] else None,
            pass_at=described["pass_at"] if described["scale"] else None,
            allow_na=described.get("allow_na", False),
        )
        question.needs, question.version = tuple(described["needs"]), described["version"]
        return question

    @property
    def prompt(self) -> str:
        return self._prompt

    @cached_property
    def version(self) -> str:  # type: ignore[override]
        return digest(self.prompt, self._levels, self.pass_at, self.allow_na)

    @property
    def variables(self) -> tuple[str, ...]:
        """The case's values that a rater must be shown, beside the conversation and the reply."""
        return tuple(sorted({*self.needs} - _PART_OF_THE_ITEM))

    def rubric(self, case: Case, saw: Sequence[str] | None = None) -> str:
        """Return a hash of the scale and the case's values for `variables`, or else for `saw`."""
        names = self.variables if saw is None else saw
        return digest(self._levels, {name: self.from_case(case, name) for name in names})

    def read(self, answer: Any) -> bool | int | str:
        """An answer, however it is spelt, as a label. Raises `InputError` if it is not one."""
        said = normalise_answer(answer)
        allowed: dict[str, Any] = {str(level): level for level in self.scale or ()}
        allowed = allowed or dict(VERDICT_WORDS_AND_DIGITS)
        if self.allow_na:
            allowed[NOT_APPLICABLE] = NOT_APPLICABLE
        if said not in allowed:
            expected = ", ".join(map(str, self.scale)) if self.scale else "pass or fail"
            raise InputError(
                f'{answer!r:.60} is not a label for "{self.name}". Expected {expected}.'
            )
        return allowed[said]

    async def score(self, attempt: Attempt) -> Score:
        return Score(status="n/a", reason="for people to label")

    def describe(self) -> EvaluatorSpec:
        return super().describe() | {"prompt": self.prompt, "allow_na": self.allow_na}

    @property
    def _levels(self) -> list[tuple[int, str]] | None:
        return list(self.scale.items()) if self.scale else None


def _checked_scale(name: str, scale: Scale | None, pass_at: float | None) -> dict[int, str] | None:
    example = 'scale={1: "wrong", 2: "partly right", 3: "right"}'
    if scale is None:
        if pass_at is not None:
            raise InputError(f'"{name}" has pass_at but no scale. Add one, like {example}.')
        return None
    if not isinstance(scale, Mapping) or len(scale) < 2 or any(type(n) is not int for n in scale):
        raise InputError(
            f'The scale of "{name}" is {scale!r:.80}. Expected two or more whole numbers, each '
            f"with its meaning, like {example}."
        )
    if pass_at is not None and not min(scale) < pass_at <= max(scale):
        raise InputError(
            f'"{name}" has pass_at={pass_at}, so every rating from {min(scale)} to {max(scale)} '
            f"would get the same verdict. Choose one above {min(scale)} and up to {max(scale)}."
        )
    return {level: str(scale[level]) for level in sorted(scale)}
