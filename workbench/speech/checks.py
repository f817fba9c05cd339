"""Evaluators of transcripts and of speech that need no judge."""

from __future__ import annotations

import re
import warnings
from collections.abc import Sequence
from typing import Any

from rapidfuzz.distance import Levenshtein

from workbench.agents.fingerprint import fingerprint
from workbench.errors import InputError, WorkbenchError
from workbench.evaluators.base import Attempt, Evaluator
from workbench.evaluators.checks.check import Check
from workbench.media.audio import is_audio
from workbench.records import Case, EvaluatorSpec, Score
from workbench.speech import phonetics
from workbench.speech.diffs import word_diff
from workbench.speech.languages import language_of
from workbench.speech.normalising import (
    NormaliserLike,
    as_normaliser,
    characters,
    in_references_script,
    is_inaudible,
    normalise_pair,
)
from workbench.speech.pairs import without_halves
from workbench.speech.rates import check_length
from workbench.speech.read_out import in_references_wording
from workbench.speech.recognisers import RecogniserLike, as_recogniser
from workbench.speech.recorded import ReadsTranscripts
from workbench.speech.term_places import (
    as_said,
    clue,
    holds_in_any_order,
    in_each_order,
    in_words,
    inflected,
    letters,
    readings,
    times_said,
    without_new_codes,
    written_in,
)
from workbench.tables.cells import json_or_text
from workbench.text.json_values import as_text
from workbench.text.wording import counted
from workbench.text.words import items_in

DEFAULT_RECOGNISER = "local:openai/whisper-base"

_Wanted = tuple[dict[str, tuple[str, int]], list[str]]
_SMALL_AMOUNT = re.compile(r"\d\d?(?: \D+)?")


def wer(
    *,
    raw: bool = False,
    across_scripts: bool = False,
    normaliser: NormaliserLike | None = None,
    name: str | None = None,
) -> Evaluator:
    """Score the word error rate of a transcript against `expected`.

    Args:
        raw: Compare the texts as they stand, without `normalise`.
        across_scripts: Forgive the script in which a word is written.
        normaliser: In place of `normalise`: jiwer's transforms, or a function of a text.
        name: By default "wer", "raw_wer" or "wer_across_scripts".

    Returns:
        An evaluator whose mean is pooled over words, and whose reason is a word diff.

    Example:
        >>> clips = [{"expected": "I live in Hassan", "output": "I live in Mysuru"}]
        >>> run = wb.evaluate(clips, None, [wb.speech.wer()], progress=False)
        >>> run.scores["reason"].tolist()
        ['i live in [-hassan-]{+mysuru+}']
    """
    return ErrorRate(name, "wer", raw, across_scripts, normaliser)


def cer(
    *,
    raw: bool = False,
    across_scripts: bool = False,
    normaliser: NormaliserLike | None = None,
    name: str | None = None,
) -> Evaluator:
    """Score the character error rate against `expected`. It suits scripts without spaces.

    Args:
        raw: Compare the texts as they stand, without `normalise`.
        across_scripts: Forgive the script in which a word is written.
        normaliser: In place of `normalise`: jiwer's transforms, or a function of a text.
        name: By default "cer", "raw_cer" or "cer_across_scripts".

    Returns:
        An evaluator whose mean is pooled over characters.
    """
    return ErrorRate(name, "cer", raw, across_scripts, normaliser)


def round_trip(
    recogniser: RecogniserLike = DEFAULT_RECOGNISER, *, name: str = "round_trip_wer"
) -> Evaluator:
    """Score a voice's intelligibility, by transcribing its speech back.

    Args:
        recogniser: What transcribes the speech: a name, a `wb.speech.recogniser` or a function.
        name: The evaluator's name in results.

    Returns:
        An evaluator of the word error rate against `expected`, or else `input`, across scripts.
    """
    return RoundTrip(name, recogniser)


def sounds_alike(*, name: str = "sounds_alike") -> Evaluator:
    """Check that a transcript and `expected` sound the same.

    Args:
        name: The evaluator's name in results.

    Returns:
        An evaluator that passes texts which differ only in spelling, or in script.
    """
    return SoundsAlike(name, ("output", "expected"))


def terms(
    listed: Sequence[str] | str = "terms", *, by_sound: bool = False, name: str = "terms"
) -> Evaluator:
    """Score the share of named terms that a transcript got right.

    Args:
        listed: A field that holds each case's terms, or one list of terms. Each case is asked for
            those of the list that are in its reference. One that is in no reference is refused,
            if some references are in another script.
        by_sound: Accept other spellings too, as `sounds_alike` does. Another script always counts.
        name: The evaluator's name in results.

    Returns:
        An evaluator whose mean is pooled over terms, and whose reason names those missed. A term
        is asked for as the reference says it, and as often. A case's own term that its reference
        lacks is named, not counted.
    """
    return Terms(name, listed if isinstance(listed, str) else [*map(as_text, listed)], by_sound)


class ErrorRate(ReadsTranscripts, Check):
    version_name = "ErrorRate"
    revision = 6
    lower_is_better = True
    needs: tuple[str, ...] = ("output", "expected")

    def __init__(
        self,
        name: str | None,
        rate: str,
        raw: bool = False,
        across_scripts: bool = False,
        normaliser: NormaliserLike | None = None,
        *settings: Any,
    ) -> None:
        if raw and (across_scripts or normaliser):
            raise InputError("raw=True compares texts as they stand. Leave out the other option.")
        usual = f"raw_{rate}" if raw else f"{rate}_across_scripts" if across_scripts else rate
        given = normaliser and fingerprint(normaliser)
        super().__init__(name or usual, self.needs, rate, raw, across_scripts, given, *settings)
        self.in_words, self.raw, self.across_scripts = rate == "wer", raw, across_scripts
        self._normalise, self._is_ours = as_normaliser(normaliser), not normaliser and not raw
        self.reason_is_diff = self.in_words and not raw
        self.is_headline = self.name in ("wer", "cer") or self.name.endswith("_across_scripts")

    def describe(self) -> EvaluatorSpec:
        spec = super().describe()
        spec["is_error_rate"], spec["is_detail"] = True, self.raw
        units = "words" if self.in_words else "characters"
        spec["measures"] = (
            f"the share of {units} misheard" + ", in any script" * self.across_scripts
        )
        if (plain := self.name.removesuffix("_across_scripts")) != self.name:
            why = "Some transcripts write words in another script or spelling than the references"
            spec["stands_in"] = {"evaluator": plain, "why": why}
        return spec

    async def score(self, attempt: Attempt) -> Score:
        return self._score(attempt.case, attempt.output.text)

    def not_applicable(self, case: Case) -> str | None:
        if is_inaudible(as_text(self.from_case(case, "expected"))):
            return "its reference says only that it could not be made out"
        return super().not_applicable(case)

    def check_case(self, case: Case) -> None:
        language_of(case)
        check_length(self._reference(case))

    def on_failure(self, case: Case) -> Score:
        size = len(self._units(self._reference(case), "", case)[0])
        return Score(False, 1.0, weight=max(size, 1))

    def _reference(self, case: Case) -> str:
        return as_text(self.from_case(case, "expected"))

    def _units(self, said: str, heard: str, case: Case) -> list[Any]:
        check_length(max(said, heard, key=len))
        texts = (said, heard) if self.raw else self._normalise(said, heard, language_of(case))
        units = str.split if self.in_words else characters if self._is_ours else str.strip
        return [*map(units, texts)]

    def _score(self, case: Case, transcript: str) -> Score:
        reference = self._reference(case)
        if self.across_scripts:
            check_length(transcript)
            transcript = in_references_script(reference, transcript, language_of(case))
        return self._rate(*self._units(reference, transcript, case))

    def _rate(self, said: Any, heard: Any) -> Score:
        errors = Levenshtein.distance(said, heard)
        size = len(said) or int(errors > 0)  # What is heard in silence must weigh something.
        reason = word_diff(said, heard) if self.reason_is_diff else ""
        return Score(value=errors / max(size, 1), reason=reason, weight=size)


class RoundTrip(ErrorRate):
    version_name = "RoundTrip"
    waits = True
    needs = ("output_files", "input")
    read_recorded = Evaluator.read_recorded  # Its outputs are recordings.

    def __init__(self, name: str, recogniser: RecogniserLike) -> None:
        self.recogniser = as_recogniser(recogniser)
        super().__init__(name, "wer", False, True, None, self.recogniser.settings())
        self.is_users_code = self.recogniser.is_users_code

    def reads(self) -> set[str]:
        return {*self.needs, "expected"}

    def check_case(self, case: Case) -> None:
        super().check_case(case)
        self.recogniser.prepare([self._clip(case, "speech.wav")])

    async def score(self, attempt: Attempt) -> Score:
        if not (spoken := [*filter(is_audio, attempt.output.files or ())]):
            raise WorkbenchError("The output holds no audio to transcribe.")
        heard = [await self.recogniser.answer(self._clip(attempt.case, path)) for path in spoken]
        return self._score(attempt.case, " ".join(each.text for each in heard))

    def _reference(self, case: Case) -> str:
        """`expected` is how the text should be said, where that is not how it is written."""
        return super()._reference(case) or case.input or ""

    @staticmethod
    def _clip(case: Case, path: str) -> Case:
        """The recogniser is told the language, and nothing of what it should hear."""
        return Case(case.id, audio=path, fields={"language": language_of(case)})


class SoundsAlike(ReadsTranscripts, Check):
    version_name = "SoundsAlike"
    revision = 6

    def check_case(self, case: Case) -> None:
        language_of(case)

    async def score(self, attempt: Attempt) -> Score:
        reference, own = as_text(self.value(attempt, "expected")), language_of(attempt.case)
        texts = reference, in_references_script(reference, attempt.output.text, own)
        # Outside English, "do" may be Hindi's number. The last reading gives the reason.
        others = [] if own == "en" else [each for each in ("hi", None) if each != own]
        spelt = phonetics.spelt_in(reference)
        for language in (*others, own):
            said, heard = map(str.split, normalise_pair(*texts, language))
            if (at := phonetics.first_difference(said, heard, spelt)) is None:
                return Score(True)
            wanted, found = " ".join(said[at[0] :][:3]), " ".join(heard[at[1] :][:3])
            reason = f'From word {at[0] + 1}: expected "{wanted}", heard "{found}"'
        return Score(False, reason=reason)


class Terms(ReadsTranscripts, Check):
    version_name = "Terms"
    revision = 6
    is_share = True

    def __init__(self, name: str, listed: list[str] | str, by_sound: bool) -> None:
        if not listed:
            raise InputError('Expected a field or a list of terms: terms(["Hassan", "Mysuru"]).')
        source = listed if isinstance(listed, str) else "expected"
        super().__init__(name, ("output", source), listed, by_sound)
        self.listed, self.by_sound = listed, by_sound
        self._normalised: dict[str | None, list[tuple[str, str, str]]] = {}
        self._found: dict[tuple[str, str, str | None], _Wanted] = {}

    def reads(self) -> set[str]:
        return {*self.needs, "expected"}

    def not_applicable(self, case: Case) -> str | None:
        if why := super().not_applicable(case):
            return why
        wanted, unsaid = self._wanted(case)
        if wanted:
            return None
        return f"its reference lacks its terms: {'; '.join(unsaid)}" if unsaid else "it has no term"

    def check_cases(self, cases: Sequence[Case]) -> None:
        cases = [case for case in cases if not self.left_out(case)]
        if not isinstance(self.listed, str):
            self._refuse_hidden_terms(self.listed, cases)
        elif unsaid := [(term, case.id) for case in cases for term in self._wanted(case)[1]]:
            warnings.warn(
                f"{self.name} does not count {counted(len(unsaid), 'term')} that a clip's own "
                f'reference lacks, such as "{unsaid[0][0]}" in "{unsaid[0][1]}". Write each as '
                "its reference does.",
                stacklevel=2,
            )

    def _refuse_hidden_terms(self, listed: list[str], cases: Sequence[Case]) -> None:
        """Refuse a listed term that no reference holds, if one may hold it in another script."""
        used = {frozenset(written_in(self._reference(case))) for case in cases} - {frozenset()}
        unfound = {
            form: term
            for form, term in _by_form(listed, None).items()
            if (own := written_in(term)) and any(map(own.isdisjoint, used))
        }
        for case in cases:
            if not unfound:
                return
            for term in self._wanted(case)[0]:
                unfound.pop(in_words(term, None), None)
        if unfound:
            raise InputError(
                f"{self.name} finds these terms in no reference: {'; '.join(unfound.values()):.500}"
                ". Some references are in another script, and may spell them in a way that is not "
                "recognised, so a mishearing would not be counted. Replace each with its spelling "
                "in the references' script, or take it off the list if no clip says it."
            )

    def on_failure(self, case: Case) -> Score:
        return Score(False, 0.0, weight=sum(due for _, due in self._wanted(case)[0].values()))

    async def score(self, attempt: Attempt) -> Score:
        wanted, unsaid = self._wanted(attempt.case)
        reference, language = self._reference(attempt.case), language_of(attempt.case)
        text = without_new_codes(attempt.output.text, "; ".join([reference, *wanted]), language)
        beside = in_references_script(reference, text, language)
        texts = dict.fromkeys([text, in_references_wording(reference, beside, language)])
        missed, lost = [], 0
        for term, (said, due) in wanted.items():
            is_small = _SMALL_AMOUNT.fullmatch(in_words(said, language))
            own = [without_halves(each, reference) for each in texts] if is_small else texts
            heard = max(self._times(each, said, language) for each in own)
            if said != term and term[-1].isdigit():
                heard = max(heard, self._times(text, term, language))
            if heard < due:
                lost += due - heard
                named = term if said == term else f"{term} (as {said})"
                missed.append(named if due == 1 else f"{named} ({due - heard} of {due} times)")
        notes = {"Missed": missed, "Not in the reference, so not counted": unsaid}
        reason = ". ".join(f"{note}: {'; '.join(terms)}" for note, terms in notes.items() if terms)
        total = sum(due for _, due in wanted.values())
        return Score(value=1 - lost / total, reason=reason, weight=total)

    def _reference(self, case: Case) -> str:
        return as_text(self.from_case(case, "expected"))

    def _wanted(self, case: Case) -> _Wanted:
        """Each term with the reference's words and count, and the case's own that it lacks."""
        cell = as_text(self.from_case(case, self.listed)) if isinstance(self.listed, str) else ""
        if (key := (cell, self._reference(case), language_of(case))) not in self._found:
            self._found[key] = self._find(*key)
        return self._found[key]

    def _find(self, cell: str, reference: str, language: str | None) -> _Wanted:
        if isinstance(self.listed, str):
            given = json_or_text(cell, listed=True)
            if not isinstance(given, list):
                given = items_in(as_text(given))
            found = _own_terms([*map(as_text, given)], reference, language)
        else:
            found = self._from_list(self.listed, reference, language)
        # A transcript is held only to what the reference itself would pass.
        wanted = {
            term: (said, due)
            for term, said in found.items()
            if said and (due := self._times(reference, said, language) if reference.strip() else 1)
        }
        is_own = isinstance(self.listed, str)
        return wanted, [term for term in found if is_own and term not in wanted]

    def _from_list(
        self, listed: list[str], reference: str, language: str | None
    ) -> dict[str, str | None]:
        if language not in self._normalised:
            forms = _by_form(listed, language).items()
            self._normalised[language] = [(form, term, clue(form)) for form, term in forms]
        texts = {reference, in_references_script("; ".join(listed), reference, language)}
        said = " ".join(letters(text, language) for text in texts)
        return {
            term: term
            if any(holds_in_any_order(text, term, form, language) for text in texts)
            else inflected(form, reference, language)
            for form, term, needed in self._normalised[language]
            if needed in said
        }

    def _times(self, text: str, term: str, language: str | None) -> int:
        form, respelt = in_words(term, language), in_references_script(term, text, language)
        ways = in_each_order(term, form, language)
        times = max(times_said(each, *way, language) for each in {text, respelt} for way in ways)
        if not self.by_sound:
            return times
        each_reading = readings(respelt, language).split("|")
        return max(times, *(_times_by_sound(form.split(), each.split()) for each in each_reading))


def _own_terms(given: list[str], reference: str, language: str | None) -> dict[str, str | None]:
    """Each term with the reference's words for it. "500,250" is two, if the reference has those."""
    found: dict[str, str | None] = {}
    for form, term in _by_form(given, language).items():
        said = as_said(term, form, reference, language) if reference.strip() else term
        parts = [] if said else re.split("[,/]", term)
        apart = _own_terms(parts, reference, language) if parts[1:] else {}
        found |= apart if apart and all(apart.values()) else {term: said}
    return found


def _times_by_sound(wanted: list[str], words: list[str]) -> int:
    times = start = 0
    while start < len(words):
        sizes = range(1, len(wanted) + 3)
        parts = (words[start : start + size] for size in sizes)
        found = next((p for p in parts if phonetics.first_difference(wanted, p) is None), None)
        times += found is not None
        start += len(found) if found else 1
    return times


def _by_form(listed: list[str], language: str | None) -> dict[str, str]:
    return {form: term.strip() for term in listed if (form := in_words(term, language))}
