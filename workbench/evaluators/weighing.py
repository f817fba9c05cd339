"""Verdicts that come from how a model leans between the answers, and their chance of a pass."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import replace
from math import exp
from typing import TYPE_CHECKING, Any

from workbench.evaluators import claims
from workbench.evaluators.base import Attempt
from workbench.evaluators.fit import Calibration, calibrations, pack, unpack
from workbench.evaluators.prompts import prompt
from workbench.evaluators.verdict_schema import VerdictSchema
from workbench.models.answers import remembered
from workbench.models.backend import Refused, Request, Weighing
from workbench.models.calls import complete
from workbench.records import Score, digest
from workbench.secrets import redact
from workbench.text.patterns import compiled
from workbench.text.wording import shortened

if TYPE_CHECKING:
    from workbench.evaluators.judge import Judge

REVISION = 1
"""Raise it when a local model is asked in another way, so that its judges get new versions."""
REASON_TOKENS = 80

_YES_OR_NO = "Is the criterion met? Answer Yes or No."
_WHY = "Why? Answer in one sentence, which quotes the words that decided it."
_UNTESTED_SCRIPT = compiled(r"(?:[^\P{L}\p{Latin}\p{Devanagari}]\p{M}*){3}")

weighings: ContextVar[list[Weighing] | None] = ContextVar("workbench_weighings", default=None)
"""If set, it is given each weighing as the model made it, so that a fit can be made."""


async def local_score(judge: Judge, request: Request, attempt: Attempt) -> Score | None:
    """A local model's verdict, from one pass. None if the model must write its answer out."""
    if judge.backend.weighs == "claims":
        return await _by_claims(judge, request, attempt)
    if not (asked := _for_one_word(judge, request, attempt)):
        return None
    logits, state = await _kept(judge, asked, lambda found: [])
    score = weighed_score(judge, None, "", logits, state)
    if judge.backend.reasons == "all" or (judge.backend.reasons == "failures" and not score.passed):
        words = dict(zip(_scores(judge.verdict_schema), asked.answers or (), strict=True))
        score.reason += await _written_reason(judge, asked, words[_outcome(score)])
    elif score.status == "ok":
        score.reason += 'Read in one pass. For a written reason: wb.model(..., reasons="all").'
    return score


def weighed_score(
    judge: Judge,
    verdict: Any,
    reason: str,
    logits: Sequence[float] | None = None,
    state: str | None = None,
) -> Score:
    """The score of a verdict as it was written or, with a fit or no verdict, of the likeliest."""
    form = judge.verdict_schema
    if logits is None:
        if judge.fit:
            problem = f"{judge.backend.name} gave no log-probabilities, which the fitted cut needs."
            return Score(status="error", reason=problem)
        return form.score(verdict, reason)
    numbers = [*unpack(state)] if state else None
    if (seen := weighings.get()) is not None:
        seen.append(Weighing([*logits], numbers))
    known = calibration(judge)
    if fit := judge.fit or (known and known.fit):
        logits = fit.apply(logits, numbers)
    options = [*_scores(form).values()][: len(logits)]
    odds = [exp(each - max(logits)) for each in logits]
    score = options[odds.index(max(odds))]
    if verdict is not None:
        written = form.score(verdict, reason)
        if fit and _outcome(written) != _outcome(score):
            score.reason = f'The fitted cut overrules the model, which said "{verdict}": {reason}'
        else:
            score = written
    if score.passed is not None:
        decided = [(n, each.passed) for n, each in zip(odds, options, strict=True)]
        passes, fails = (sum(n for n, said in decided if said is way) for way in (True, False))
        score.confidence = passes / (passes + fails)
    if known and not known.beats_chance:
        score.reason = f"(No better than chance on this model.) {score.reason}"
    return score


def calibration(judge: Judge) -> Calibration | None:
    """That of a built-in judge on a local model, unless it has been edited or fitted."""
    if not judge.backend.weighs or judge.fit or judge.verdict_schema.verdicts != ["pass", "fail"]:
        return None
    return calibrations(judge.backend.name).get(_dimension(judge))


def _dimension(judge: Judge) -> str:
    name = claims.built_in(judge.prompt)[0]
    return "key_points" if name.startswith("must_") else name


def version_parts(judge: Judge) -> list[Any]:
    """What a judge's version depends on, besides its question and its model."""
    local = [REVISION, [*(calibration(judge) or ())]] if judge.backend.weighs else []
    return [*local, judge.fit.record()] if judge.fit else local


def fit_key(judge: Judge) -> str:
    """A hash of all that a fit is made for."""
    asked = REVISION if judge.backend.weighs else None
    return digest(judge.prompt, judge.verdict_schema.question, judge.backend.name, asked)


def notices(judge: Judge) -> list[str]:
    if not (known := calibration(judge)) or known.beats_chance:
        return []
    return [
        f"On {judge.backend.name}, the {_dimension(judge)} judge is no better than chance: it was "
        f"right on {known.right} of {known.n} examples, which guessing could match. Use a stronger "
        "model, or label some replies and run wb.align."
    ]


def _outcome(score: Score) -> tuple[Any, ...]:
    return score.status, score.passed, score.value, score.category


def _scores(form: VerdictSchema) -> dict[tuple[Any, ...], Score]:
    """The score that each answer would give, by its outcome."""
    scores = (form.score(*form.read({"verdict": each})) for each in form.verdicts)
    return {_outcome(score): score for score in scores}


async def _kept(judge: Judge, request: Request, more: Callable[[Weighing], list[str]]) -> list[Any]:
    """The logits, the state and `more(weighing)`, from the model or from an earlier run."""

    async def ask() -> list[Any]:
        found = (await complete(judge.backend, request)).weighing
        assert found
        return [found.logits, found.state and pack(found.state), *more(found)]

    asked = repr(request.claims) if request.claims else request.messages
    return await remembered(judge.backend, digest(judge.backend.identity, REVISION, asked), ask)


def _for_one_word(judge: Judge, request: Request, attempt: Attempt) -> Request | None:
    """The request with its criterion first, where the model computes it once for all replies."""
    form, content = judge.verdict_schema, request.messages[-1]["content"]
    words = form.words
    # A turn's number has to be written, and so have answers that open alike.
    if attempt.output.ended or not words or len({word[0] for word in words}) < len(words):
        return None
    criterion = redact(f"Criterion: {judge.criterion(attempt)}\n\n")
    if not isinstance(content, str) or criterion not in content:
        return None
    shown, _, question = content.rpartition(criterion)
    question += f"\nAnswer with only the verdict: {', '.join(words)}."
    if words == ["pass", "fail"]:
        words, question = ["Yes", "No"], _YES_OR_NO
    system = {"role": "system", "content": prompt("judge_one_word")}
    return Request(
        [system, {"role": "user", "content": criterion + shown + question}], answers=words
    )


async def _written_reason(judge: Judge, asked: Request, word: str) -> str:
    said = [{"role": "assistant", "content": word}, {"role": "user", "content": _WHY}]
    request = Request(asked.messages + said, params={"max_tokens": REASON_TOKENS})

    async def ask() -> str:
        reply = await complete(judge.backend, request)
        return reply.text.strip() + ("" if reply.ending == "finished" else "…")

    return await remembered(judge.backend, digest(judge.backend.identity, request.messages), ask)


async def _by_claims(judge: Judge, request: Request, attempt: Attempt) -> Score | None:
    if type(judge.verdict_schema) is not VerdictSchema:
        return None  # It compares or lists, which the back end refuses by name.
    if not isinstance(request.messages[-1]["content"], str):
        raise Refused(f"{judge.backend.name} reads only text. Use a model that sees or hears.")
    asked = replace(request, claims=claims.claims_of(judge, claims.Subject(judge, attempt)))
    logits, state, *reasons = await _kept(judge, asked, _evidence)
    score = weighed_score(judge, None, "", logits, state)
    is_binary = not (judge.scale or judge.choices)
    score.reason += reasons[0] if score.passed or not is_binary else reasons[1]
    return score


def _evidence(found: Weighing) -> list[str]:
    """The reason for a pass, and that for a fail, since a fit may yet make it either."""
    assert found.claim
    ranked = sorted(found.sentences, key=lambda each: each[1])
    (worst, lowest), (best, highest) = ranked[0], ranked[-1]
    worst, best = (f'"{shortened(each)}"' for each in (worst, best))
    if lowest > 0:
        reasons = [f"Nothing speaks against it. Strongest: {best}", f"Weakest: {worst}"]
        if not found.claim.wanted:
            reasons[0] = f"Nothing speaks against it. Closest: {worst}"
    elif highest <= 0 and found.claim.wanted:
        reasons = [f"Most in favour: {best}", f"No sentence bears it out. Closest: {best}"]
    else:
        reasons = [f"Most in favour: {best}", f"Most against: {worst}"]
    notes = [f"(Read in {found.parts} parts.)"] if found.parts > 1 else []
    if _UNTESTED_SCRIPT.search(found.claim.text):
        notes.append("(The model is untested on this script.)")
    return [" ".join(filter(None, [found.claim.subject, each, *notes])) for each in reasons]
