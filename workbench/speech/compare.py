"""`compare_stt` and `compare_tts`: `evaluate`, with speech's own agents and evaluators."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from workbench.agents.base import Agent
from workbench.errors import InputError
from workbench.evaluators.base import Evaluator
from workbench.evaluators.code import as_evaluator
from workbench.run import Run, evaluate
from workbench.speech import checks
from workbench.speech.clips import load_clips, load_texts
from workbench.speech.recognisers import as_recogniser
from workbench.speech.voices import as_voice


def compare_stt(
    clips: Any,
    recognisers: Any,
    evaluators: Any = (),
    *,
    language: str | None = None,
    **options: Any,
) -> Run:
    """Transcribe each clip with each recogniser, and score `wer`, `cer` and their raw forms.

    Args:
        clips: Anything that `load_clips` reads.
        recognisers: One, a list or a dict that names them. None grades recorded transcripts.
        evaluators: Any others, such as `terms()` or `same_meaning(model)`.
        language: That of the clips whose table gives none.
        options: Those of `wb.evaluate`.
    """
    cases = load_clips(clips, language=language)
    rates = [checks.wer(), checks.cer(), checks.wer(raw=True), checks.cer(raw=True)]
    if all(case.expected is None for case in cases):
        if not evaluators:
            raise InputError(
                "No clip has a reference transcript. Put a .txt file beside each clip, or give "
                'the table an "expected" column. To listen and label without references, pass '
                'evaluators=[wb.Question("right", "The transcript is right.")].'
            )
        rates = []
    return evaluate(
        cases, _named(recognisers, as_recogniser), _joined(rates, evaluators), **options
    )


def compare_tts(
    texts: Any,
    voices: Any,
    evaluators: Any = (),
    *,
    recogniser: Any = checks.DEFAULT_LISTENER,
    language: str | None = None,
    **options: Any,
) -> Run:
    """Speak each text in each voice, and score `round_trip_wer` by transcribing it back.

    Args:
        texts: A list of texts, or a table with a "text" or "input" column.
        voices: One, a list or a dict that names them. None grades a table's recorded audio.
        evaluators: Any others, such as `pronunciation(model)`.
        recogniser: What transcribes the speech, or None to do without.
        language: That of the texts whose table gives none.
        options: Those of `wb.evaluate`.
    """
    cases = load_texts(texts, language, recorded=voices is None)
    heard = [] if recogniser is None else [checks.round_trip(recogniser)]
    return evaluate(cases, _named(voices, as_voice), _joined(heard, evaluators), **options)


def _named(given: Any, as_agent: Callable[[Any], Agent]) -> Any:
    if given is None:
        return None
    if isinstance(given, Mapping):
        return {name: None if each is None else as_agent(each) for name, each in given.items()}
    agents = [*map(as_agent, given if isinstance(given, list | tuple) else [given])]
    if len(named := {agent.name: agent for agent in agents}) < len(agents):
        raise InputError('Two of them have the same name. Name each, as in {"a": ..., "b": ...}.')
    return named


def _joined(ours: list[Evaluator], given: Any) -> Any:
    """Ours and then the user's, one of which may take the place of ours by its name."""
    if isinstance(given, Mapping):
        return {each.name: each for each in ours} | dict(given)
    theirs = [*map(as_evaluator, given if isinstance(given, list | tuple) else [given])]
    return [each for each in ours if each.name not in {t.name for t in theirs}] + theirs
