"""What is asked about a reply, and the answers that it allows. People and judges share it."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from workbench.errors import InputError, one_or_more
from workbench.evaluators.base import FROM_OUTPUT, Attempt, Evaluator
from workbench.media.images import example_url
from workbench.records import Case, EvaluatorSpec, Score, digest
from workbench.text.missing import MISSING
from workbench.text.verdicts import VERDICT_WORDS_AND_DIGITS, normalise_answer, verdict_in_cell
from workbench.text.words import ascii_digits

Scale = Mapping[int, str]
Choices = Mapping[str, str] | Sequence[str]
ScaleImages = Mapping[int, str | Path | Sequence[str | Path]]
Answer = bool | int | str

VARIABLE = re.compile(r"\{\{\s*([^\W\d][^{}\"\n]{0,60}?)\s*\}\}")
NOT_APPLICABLE = "n/a"
MAX_CATEGORY_LENGTH = 80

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
        choices: Categories and their meanings, as `{"billing": "About a bill", "other": ""}`, or
            a list of their names. The answer is then one of them.
        passing: The choices that pass. Without it, a choice is only counted.
        scale_images: For some ratings, the path of an example image, or a list of them.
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
        choices: Choices | None = None,
        passing: str | Sequence[str] | None = None,
        scale_images: ScaleImages | None = None,
    ) -> None:
        if not (isinstance(name, str) and name and isinstance(prompt, str) and prompt.strip()):
            raise InputError(
                f'Expected a name and a prompt: wb.{type(self).__name__}("polite", "The reply ...")'
            )
        self.name = name
        self._prompt = prompt.strip()
        self.scale = _checked_scale(name, scale, pass_at)
        self.scale_images = _checked_images(name, self.scale, scale_images)
        self.pass_at = pass_at
        self.allow_na = allow_na
        if scale and choices is not None:
            raise InputError(f'"{name}" has both a scale and choices. Keep one.')
        self.choices = None if choices is None else checked_choices(name, choices)
        self.passing = None if passing is None else _checked_passing(name, self.choices, passing)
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
            choices=described.get("choices"),
            passing=described.get("passing"),
            scale_images=dict(described.get("scale_images", ())),
        )
        question.needs, question.version = tuple(described["needs"]), described["version"]
        return question

    @property
    def prompt(self) -> str:
        return self._prompt

    @cached_property
    def version(self) -> str:  # type: ignore[override]
        categories = [[*self.choices.items()], self.passing] if self.choices else []
        images = [[*self.scale_images.items()]] if self.scale_images else []
        return digest(self.prompt, self._levels, self.pass_at, self.allow_na, *categories, *images)

    @property
    def answers(self) -> list[Answer]:
        """Its choices, its ratings, or else pass and fail."""
        return [*(self.choices or self.scale or (True, False))]

    def shares_answers(self, other: Question) -> bool:
        """Whether an answer to one means the same as an answer to the other."""
        return self._levels == other._levels

    @property
    def variables(self) -> tuple[str, ...]:
        """The case's values that a rater must be shown, beside the conversation and the reply."""
        return tuple(sorted({*self.needs} - _PART_OF_THE_ITEM))

    def rubric(self, case: Case, saw: Sequence[str] | None = None) -> str:
        """Return a hash of the scale and the case's values for `variables`, or else for `saw`."""
        names = self.variables if saw is None else saw
        return digest(self._levels, {name: self.from_case(case, name) for name in names})

    def read(self, answer: Any) -> Answer:
        """An answer, however it is spelt, as a label. Raises `InputError` if it is not one."""
        said = ascii_digits(normalise_answer(answer))
        allowed: dict[str, Any] = {str(level): level for level in self.scale or ()}
        if self.choices and (chosen := find_choice(answer, self.choices)):
            return chosen
        if not (self.scale or self.choices):
            if (verdict := verdict_in_cell(said)) is not None:
                return verdict
            allowed = {"1": True, "0": False}
        if self.allow_na:
            allowed[NOT_APPLICABLE] = NOT_APPLICABLE
        if said not in allowed:
            expected = ", ".join(map(str, self.scale or self.choices or ["pass or fail"]))
            raise InputError(
                f'{answer!r:.60} is not a label for "{self.name}". Expected {expected}.'
            )
        return allowed[said]

    async def score(self, attempt: Attempt) -> Score:
        return Score(status="n/a", reason="for people to label")

    def worst(self, reason: str) -> Score:
        if self.choices and not self.passing:  # No category is the worst.
            return Score(status="error", reason=reason)
        return super().worst(reason)

    def describe(self) -> EvaluatorSpec:
        described = super().describe() | {"prompt": self.prompt, "allow_na": self.allow_na}
        if self.choices:
            described["choices"] = self.choices
        if self.passing:
            described["passing"] = self.passing
        if self.scale_images:
            described["scale_images"] = [*self.scale_images.items()]
        return described

    @property
    def _levels(self) -> list[Any] | None:
        if self.choices:  # Rewording a meaning is an edit to the prompt, and keeps the labels.
            return sorted(self.choices)
        return list(self.scale.items()) if self.scale else None


def answer_in(spec: EvaluatorSpec, passed: Any, value: Any, category: Any) -> Answer | None:
    """Return a stored score as the label that a person who agreed would give."""
    if spec.get("choices"):
        return category
    said, read = (value, round) if spec["scale"] else (passed, bool)
    return None if said is None else read(said)


def find_choice(answer: Any, choices: Iterable[str]) -> str | None:
    """Return the choice that an answer names, in any letter case."""
    by_key = {_choice_key(name): name for name in choices}
    if isinstance(answer, bool):  # A YAML file or a spreadsheet made it of "yes" or "true".
        meant = [n for key, n in by_key.items() if VERDICT_WORDS_AND_DIGITS.get(key) is answer]
        return meant[0] if len(meant) == 1 else None
    return by_key.get(_choice_key(answer))


def _choice_key(name: Any) -> str:
    return unicodedata.normalize("NFC", " ".join(normalise_answer(name).split()))


def checked_choices(name: str, given: Choices) -> dict[str, str]:
    names = [*given] if isinstance(given, Mapping | list | tuple) else []
    meanings = [*given.values()] if isinstance(given, Mapping) else [""] * len(names)
    if len(names) < 2 or not all(isinstance(each, str) for each in (*names, *meanings)):
        raise InputError(
            f'The choices of "{name}" are {given!r:.80}. Expected two or more names, each with its '
            'meaning in words, like choices={"billing": "About a bill", "other": "Anything else"}. '
            "passing=[...] names those that pass, and ratings go in scale=."
        )
    names = [" ".join(each.split()) for each in names]
    keys = [*map(_choice_key, names)]
    for each, key in zip(names, keys, strict=True):
        if key in MISSING or len(key) > MAX_CATEGORY_LENGTH or keys.count(key) > 1:
            raise InputError(
                f'"{each:.80}" can\'t be a choice of "{name}". Each needs its own short name '
                'that does not read as a missing label. For "n/a", pass allow_na=True.'
            )
    return dict(zip(names, map(str.strip, meanings), strict=True))


def _checked_passing(name: str, choices: dict[str, str] | None, given: Any) -> list[str]:
    named = {find_choice(each, choices or ()) for each in one_or_more(given)}
    if not (choices and named and named < {*choices}):
        raise InputError(
            f'"{name}" has passing={given!r:.60}. Expected some of its choices, but not all'
            + (f": {', '.join(choices)}." if choices else ", and it has none.")
        )
    return [each for each in choices if each in named]


def _checked_images(
    name: str, scale: dict[int, str] | None, given: ScaleImages | None
) -> dict[int, list[str]] | None:
    if not given:
        return None
    if not isinstance(given, Mapping) or not {*given} <= {*(scale or ())}:
        raise InputError(
            f'The scale_images of "{name}" must go by ratings of its scale, like {{1: "bad.png"}}.'
        )
    return {level: [*map(example_url, one_or_more(given[level]))] for level in sorted(given)}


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
