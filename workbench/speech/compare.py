"""`compare_stt` and `compare_tts`: `evaluate`, with speech's own agents and evaluators."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Unpack

from workbench.agents.base import Agent
from workbench.engine import AllRunOptions
from workbench.errors import InputError
from workbench.evaluators.base import Evaluator
from workbench.evaluators.checks.check import Check
from workbench.evaluators.code import as_evaluator, listed_evaluators
from workbench.run import Run, evaluate
from workbench.speech import checks
from workbench.speech.clips import (
    ClipsLike,
    TextsLike,
    load_clips,
    load_texts,
    with_vendors_gathered,
)
from workbench.speech.cutting import ChannelLike, warn_of_mixed_channels
from workbench.speech.normalising import NormaliserLike
from workbench.speech.recognisers import Recogniser, RecogniserLike, as_recogniser
from workbench.speech.recorded import (
    ColumnRecogniser,
    VendorRecogniser,
    check_clips,
    recorded_recognisers,
)
from workbench.speech.vendors import transcript_column, vendors_of
from workbench.speech.voices import VendorVoice, VoiceLike, as_voice
from workbench.tables.cases import Cases
from workbench.text.names import find_name

if TYPE_CHECKING:
    from workbench._typing import EvaluatorsLike


def compare_stt(
    clips: ClipsLike,
    recognisers: RecogniserLike
    | Sequence[RecogniserLike]
    | Mapping[str, RecogniserLike | None]
    | None,
    evaluators: EvaluatorsLike = (),
    *,
    language: str | None = None,
    channel: ChannelLike = None,
    normaliser: NormaliserLike | None = None,
    **options: Unpack[AllRunOptions],
) -> Run:
    """Transcribe each clip with each recogniser, and score `wer`, `cer` and their raw forms.

    Args:
        clips: Anything that `load_clips` reads.
        recognisers: One, a list or a dict that names them. A column's name stands for the
            transcripts in it, and None for those in "output". If a "vendor", "provider" or
            "model" column gives each clip several rows, each of its values is a recogniser.
        evaluators: Any others, such as `terms()` or `same_meaning(model)`.
        language: That of the clips whose table gives none.
        channel: As for `load_clips`.
        normaliser: In place of `normalise`: jiwer's transforms, or a function of a text.
        options: Those of `wb.evaluate`.

    Returns:
        The run. Its leaderboard is ordered by `wer`, or by `wer_across_scripts` if that differs.

    Example:
        >>> clips = [{"expected": "I live in Hassan", "output": "I live in Mysuru"}]
        >>> run = wb.speech.compare_stt(clips, None, progress=False)
        >>> run.evaluators
        ['wer', 'cer', 'raw_wer', 'raw_cer', 'wer_across_scripts']
    """
    cases = load_clips(clips, language=language, channel=channel)
    if isinstance(recognisers, list | tuple) and len(recognisers) == 1:
        recognisers = recognisers[0]
    if isinstance(recognisers, str) and not find_name(recognisers, vendors_of(cases)):
        column = find_name(recognisers, {name for case in cases for name in case.fields})
        if column and not vendors_of(cases):
            cases = with_vendors_gathered(cases, column)
            recognisers = None if vendors_of(cases) else recognisers
        elif not column and transcript_column([recognisers]):  # It has been read as "output".
            recognisers = None
    agents, scorers = stt_setup(cases, recognisers, evaluators, channel, normaliser)
    return evaluate(cases, agents, scorers, **options)


def stt_setup(
    cases: Cases,
    recognisers: Any,
    evaluators: EvaluatorsLike,
    channel: ChannelLike = None,
    normaliser: NormaliserLike | None = None,
) -> tuple[Any, Any]:
    """Return the agents and the evaluators with which these clips are run."""
    columns = {name for case in cases for name in case.fields}
    vendors = vendors_of(cases)

    def as_agent(given: Any) -> Agent:
        if isinstance(given, str) and (vendor := find_name(given, vendors)):
            return VendorRecogniser(vendor)
        column = find_name(given, columns) if isinstance(given, str) else None
        return ColumnRecogniser(column) if column else as_recogniser(given)

    agents = by_name(recognisers, as_agent) or recorded_recognisers(cases)
    if channel is None and any(isinstance(each, Recogniser) for each in (agents or {}).values()):
        warn_of_mixed_channels(cases)
    rates = [checks.wer(normaliser=normaliser), checks.cer(normaliser=normaliser)]
    rates += [checks.wer(raw=True), checks.cer(raw=True)]
    rates += [checks.wer(across_scripts=True, normaliser=normaliser)]
    if all(case.expected is None for case in cases):
        if not evaluators:
            raise InputError(
                "No clip has a reference transcript. Put a .txt file beside each clip, or give "
                'the table an "expected" column. To listen and label without references, pass '
                'evaluators=[wb.Question("right", "The transcript is right.")].'
            )
        rates = []
    scorers = _with_users(rates, evaluators)
    check_clips(cases, listed_evaluators(scorers))
    return agents, scorers


def compare_tts(
    texts: TextsLike,
    voices: VoiceLike | Sequence[VoiceLike] | Mapping[str, VoiceLike | None] | None,
    evaluators: EvaluatorsLike = (),
    *,
    recogniser: RecogniserLike | None = checks.DEFAULT_RECOGNISER,
    language: str | None = None,
    **options: Unpack[AllRunOptions],
) -> Run:
    """Speak each text in each voice, and score `round_trip_wer` by transcribing it back.

    Args:
        texts: A list of texts, or a table with a "text" or "input" column.
        voices: One, a list or a dict that names them. None grades a table's recorded audio,
            by voice if a "voice" or "vendor" column gives each text several rows.
        evaluators: Any others, such as `pronunciation(model)`.
        recogniser: What transcribes the speech, or None to do without.
        language: That of the texts whose table gives none.
        options: Those of `wb.evaluate`.

    Returns:
        The run, in which each output is an audio file.
    """
    cases = load_texts(texts, language, recorded=voices is None)
    heard = [] if recogniser is None else [checks.round_trip(recogniser)]
    for each in listed_evaluators(evaluators):
        if isinstance(each, Check) and "output" in each.needs:
            raise InputError(
                f'"{each.name}" reads a text, and a voice gives only audio. Leave it out here, and '
                "give the run's recordings (run.outputs.files) to compare_stt with it."
            )
    recorded = by_name(vendors_of(cases) or None, VendorVoice)
    return evaluate(
        cases, by_name(voices, as_voice) or recorded, _with_users(heard, evaluators), **options
    )


def by_name(given: Any, as_agent: Callable[[Any], Agent]) -> Any:
    if given is None:
        return None
    if isinstance(given, Mapping):
        return {name: None if each is None else as_agent(each) for name, each in given.items()}
    agents = [*map(as_agent, given if isinstance(given, list | tuple) else [given])]
    if len(named := {agent.name: agent for agent in agents}) < len(agents):
        raise InputError('Two of them have the same name. Name each, as in {"a": ..., "b": ...}.')
    return named


def _with_users(ours: list[Evaluator], given: Any) -> Any:
    """Return our evaluators and then the user's. One of theirs replaces ours of the same name."""
    if isinstance(given, Mapping):
        return {each.name: each for each in ours} | dict(given)
    theirs = [*map(as_evaluator, given if isinstance(given, list | tuple) else [given])]
    return [each for each in ours if each.name not in {t.name for t in theirs}] + theirs
