"""The key points judge, which gives a verdict for each point."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from workbench.errors import InputError
from workbench.evaluators.base import Attempt, Evaluator
from workbench.evaluators.judge import Judge
from workbench.evaluators.judges.built_in import examples_of
from workbench.evaluators.parts import Composite, explained, line
from workbench.evaluators.prompts import prompt
from workbench.files.cases import Cases, load_cases
from workbench.files.cells import as_text
from workbench.records import Case, Score

KINDS = ("must_contain", "must_not_contain", "must_not_contradict")
_SPELT = {kind: kind for kind in KINDS} | {"no_contradiction": KINDS[2]}
_BULLET = re.compile(r"^(?:[-*•]|\d{1,3}[.)])\s+")
_FORM = f'a list of points, or {{"{KINDS[0]}": [...], "{KINDS[1]}": [...], "{KINDS[2]}": [...]}}'


def read_points(given: Any, kind: str = KINDS[0]) -> list[tuple[str, str]]:
    """Each point's kind and text. In text, lines and semicolons part the points."""
    if isinstance(given, dict):
        if unknown := [key for key in given if _kind(key) is None]:
            raise InputError(f'"{unknown[0]}" is not a kind of key point. Expected {_FORM}.')
        return [p for key, each in given.items() for p in read_points(each, _kind(key) or kind)]
    if isinstance(given, str):
        given = [*_parted(given)]
    points = []
    for each in given if isinstance(given, list) else [given]:
        if isinstance(each, dict | list):
            points += read_points(each, kind)
            continue
        text = _BULLET.sub("", as_text(each).strip())
        opening, colon, rest = text.partition(":")
        if not (colon and (own := _kind(opening))):
            points.append((kind, text))
        elif rest.strip():
            points.append((own, rest.strip()))
        else:  # A heading, for the lines below it.
            kind = own
    return [point for point in points if point[1]]


def _parted(text: str) -> Iterator[str]:
    """Each point as a list would hold it. A point's kind holds to the end of its line."""
    for row in text.splitlines():
        carried = ""
        for part in filter(None, (_BULLET.sub("", each.strip()) for each in row.split(";"))):
            opening, colon, _ = part.partition(":")
            if colon and _kind(opening):
                carried = opening + colon
                yield part
            else:
                yield carried + part


def _kind(words: Any) -> str | None:
    return _SPELT.get("_".join(str(words).lower().replace("-", " ").split()))


class KeyPoints(Composite):
    def __init__(self, name: str, model: Any) -> None:
        self.judges = {kind: Judge(kind, prompt(kind), model=model) for kind in KINDS}
        """The judge of each kind of point."""
        super().__init__(name, [*self.judges.values()])
        self.prompt = prompt("key_points")
        self.needs = ("key_points", "transcript")

    @property
    def examples(self) -> Cases:
        return load_cases(examples_of("key_points"))

    def with_examples(self) -> tuple[Evaluator, Any]:
        return self, self.examples

    def not_applicable(self, case: Case) -> str | None:
        return Evaluator.not_applicable(self, case)

    def check_case(self, case: Case) -> None:
        try:
            read_points(self.from_case(case, "key_points"))
        except InputError as error:
            raise InputError(f'Case "{case.id}": {error}') from None

    async def score(self, attempt: Attempt) -> Score:
        lines, scores = [], []
        for kind, point in read_points(self.from_case(attempt.case, "key_points")):
            case = replace(attempt.case, fields={"point": point})
            score = await self.ask(self.judges[kind], replace(attempt, case=case))
            lines.append(line(kind.replace("_", " ").capitalize(), score, f'"{point}"'))
            scores.append(score)
        if not lines:
            return Score(status="n/a", reason="the case has no key points")
        met = sum(bool(score.passed) for score in scores)
        heading = f"{met} of {len(lines)} points met."
        return Score(met == len(lines), met / len(lines), explained(heading, lines, scores))
