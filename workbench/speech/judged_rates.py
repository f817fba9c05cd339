"""Error rates in which a judge may forgive each place where the transcript differs."""

from __future__ import annotations

from itertools import groupby
from typing import TYPE_CHECKING

from rapidfuzz.distance import Levenshtein

from workbench.evaluators.base import Attempt, Evaluator
from workbench.evaluators.judge import Judge
from workbench.models.backend import Backend
from workbench.records import Case, Output, Score, digest
from workbench.speech.checks import ErrorRate
from workbench.speech.judges import same_meaning, same_words
from workbench.speech.languages import language_of
from workbench.speech.normalising import characters, in_references_script, normalise_pair
from workbench.speech.rates import check_length

if TYPE_CHECKING:
    from workbench._typing import ModelLike

CONTEXT_WORDS = 6


def llm_wer(model: ModelLike = None, *, name: str = "llm_wer") -> Evaluator:
    """Score the word error rate, less the words that a judge finds are only written another way.

    Args:
        model: The judge's model. It is asked once for each stretch of replaced words.
        name: The evaluator's name in results.

    Returns:
        An evaluator whose mean is pooled over words. A missing or added word always counts.
    """
    return JudgedRate(name, "wer", same_words(model), forgives_gaps=False)


def llm_cer(model: ModelLike = None, *, name: str = "llm_cer") -> Evaluator:
    """Score the character error rate, after the verdicts of `llm_wer`, which a run asks for once.

    Args:
        model: The judge's model.
        name: The evaluator's name in results.

    Returns:
        An evaluator whose mean is pooled over characters.
    """
    return JudgedRate(name, "cer", same_words(model), forgives_gaps=False)


def semantic_wer(model: ModelLike = None, *, name: str = "semantic_wer") -> Evaluator:
    """Score the word error rate, of only the errors that a judge finds change the meaning.

    Args:
        model: The judge's model. It is asked once for each stretch of wrong words.
        name: The evaluator's name in results.

    Returns:
        An evaluator whose mean is pooled over words.
    """
    return JudgedRate(name, "wer", same_meaning(model), forgives_gaps=True)


class JudgedRate(ErrorRate):
    version_name = "JudgedRate"
    waits = True

    def __init__(self, name: str, rate: str, judge: Judge, forgives_gaps: bool) -> None:
        super().__init__(name, rate, False, False, None, forgives_gaps, CONTEXT_WORDS)
        self.judge, self.forgives_gaps = judge, forgives_gaps
        self.version = digest(self.version, judge.version)

    def backends(self) -> list[Backend]:
        return self.judge.backends()

    def check_case(self, case: Case) -> None:
        super().check_case(case)
        self.judge.check_case(case)

    async def score(self, attempt: Attempt) -> Score:
        case, reference = attempt.case, self._reference(attempt.case)
        check_length(attempt.output.text)
        transcript = in_references_script(reference, attempt.output.text, language_of(case))
        said, heard = map(str.split, normalise_pair(reference, transcript, language_of(case)))
        kept: list[str] = []
        for is_same, steps in groupby(Levenshtein.opcodes(said, heard), lambda s: s.tag == "equal"):
            first, last = (stretch := [*steps])[0], stretch[-1]
            wanted = said[first.src_start : last.src_end]
            found = heard[first.dest_start : last.dest_end]
            if not is_same and heard and said and (self.forgives_gaps or (wanted and found)):
                # The judge sees this difference alone, among the words that were really said.
                before = said[max(first.src_start - CONTEXT_WORDS, 0) : first.src_start]
                after = said[last.src_end : last.src_end + CONTEXT_WORDS]
                one, other = (" ".join([*before, *each, *after]) for each in (wanted, found))
                asked = Attempt(Case(case.id, expected=one), Output(other), attempt.repeat)
                if (verdict := await self.judge.score(asked)).status != "ok":
                    return verdict
                found = wanted if verdict.passed else found
            kept += found
        if self.in_words:
            return self._rate(said, kept)
        return self._rate(*(characters(" ".join(words)) for words in (said, kept)))
