"""The key points judge, which gives a verdict for each point."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from workbench.errors import InputError
from workbench.evaluators.base import Attempt, Evaluator
from workbench.evaluators.composite import Composite, full_reason, reason_line, resolve_errors
from workbench.evaluators.judge import Judge
from workbench.evaluators.judge_file import SavableJudge
from workbench.evaluators.judges.built_in import examples_of
from workbench.evaluators.prompts import prompt
from workbench.records import Case, Score
from workbench.tables.cases import Cases, load_cases
from workbench.tables.cells import json_or_text
from workbench.text.json_values import as_text

if TYPE_CHECKING:
    from workbench._typing import CasesLike, ModelLike

KINDS = ("must_contain", "must_not_contain", "must_not_contradict")
_SAY = "(?:contain|include|mention|say|state|have|cover)"
_NOT = "(?:(?:must|should|shall|may|do|does) ?n[o'’]?t|(?:must |should )?never)"
_HEADINGS = [
    re.compile(f"(?:must|should|shall) {_SAY}|required"),
    re.compile(f"{_NOT} {_SAY}|forbidden"),
    re.compile(f"{_NOT} contradict|no contradiction"),
]
"""The ways to name each of `KINDS`."""
_BULLET = re.compile(r"^(?:[-*•]|\d{1,3}[.)])\s+")
_LIKE_A_HEADING = re.compile(r"#+ .*|\*\*[^*]+\*\*|\[[^]]+\]|.*:[*_]*")
_LABELLED = re.compile(r"[^:\d]{1,40}:")
_FORM = f'a list of points, or {{"{KINDS[0]}": [...], "{KINDS[1]}": [...], "{KINDS[2]}": [...]}}'


def read_points(given: Any, kind: str = KINDS[0]) -> list[tuple[str, str]]:
    """Each point's kind and text. In text, lines and semicolons part the points."""
    if isinstance(given, str):
        given = json_or_text(given.strip())
    if isinstance(given, dict):
        if unknown := [key for key in given if _kind(key) is None]:
            raise InputError(f'"{unknown[0]}" is not a kind of key point. Expected {_FORM}.')
        return [p for key, each in given.items() for p in read_points(each, _kind(key) or kind)]
    if isinstance(given, str):
        rows = [row.split(";") for row in given.splitlines()]
    else:
        rows = [[each] for each in (given if isinstance(given, list) else [given])]
    points, usual, has_bullets = [], kind, False
    for row in rows:
        own = kind  # A kind that opens a point holds to the end of its line.
        for position, each in enumerate(row):
            if isinstance(each, dict | list):
                points += read_points(each, kind)
                continue
            written = as_text(each).strip()
            if not (text := _BULLET.sub("", written)):
                continue
            opening, _, rest = text.replace("：", ":").partition(":")
            if named := _kind(opening):
                own, text = named, rest.strip().removeprefix("** ")
                if not text.strip("*_"):  # A heading, for the lines below it.
                    kind, has_bullets = named, False
                    continue
            else:
                # A heading that is taken for a point would turn those below it upside down.
                stands_out = _LABELLED.match(text) or (has_bullets and not position)
                is_doubtful = own != usual and written == text and stands_out
                if is_doubtful or _LIKE_A_HEADING.fullmatch(text):
                    raise _unknown_heading(text)
                has_bullets |= written != text
            points.append((own, text))
    return points


def _kind(words: Any) -> str | None:
    said = " ".join(re.sub(r"[-_*#\[\]]", " ", str(words)).lower().split())
    return next((k for k, form in zip(KINDS, _HEADINGS, strict=True) if form.fullmatch(said)), None)


def _unknown_heading(text: str) -> InputError:
    return InputError(
        f'"{text:.60}" may be a heading, but is not a kind of key point. Write "Must contain:", '
        '"Must not contain:" or "Must not contradict:". A point may open with "- ", and does '
        "not end in a colon."
    )


class KeyPoints(Composite, SavableJudge):
    version_name = "KeyPoints"

    def __init__(self, name: str, model: ModelLike) -> None:
        self.judges = {kind: Judge(kind, prompt(kind), model=model) for kind in KINDS}
        """The judge of each kind of point."""
        super().__init__(name, [*self.judges.values()])
        self.prompt = prompt("key_points")
        self.needs = ("key_points", "transcript")

    @property
    def examples(self) -> Cases:
        return load_cases(examples_of("key_points"))

    def _definition(self) -> dict[str, Any]:
        return {"built_in": "key_points"}

    def with_examples(self) -> tuple[Evaluator, CasesLike]:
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
        points = read_points(self.from_case(attempt.case, "key_points"))
        for kind, point in points:
            case = replace(attempt.case, fields={"point": point})
            score = await self.ask(self.judges[kind], replace(attempt, case=case))
            lines.append(reason_line(kind.replace("_", " ").capitalize(), score, f'"{point}"'))
            scores.append(score)
        if not lines:
            return Score(status="n/a", reason="the case has no key points")
        met = sum(bool(score.passed) for score in scores)
        heading = f"{met} of {len(lines)} points met."
        worst = Score(met == len(lines), met / len(lines), full_reason(heading, lines, scores))
        best = Score(all(score.passed is not False for score in scores))
        return resolve_errors(worst, best, zip((kind for kind, _ in points), scores, strict=True))
