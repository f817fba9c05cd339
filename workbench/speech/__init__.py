"""`wb.speech`: recognisers and voices as agents, and the evaluators that suit them."""

from workbench.speech.checks import cer, round_trip, sounds_alike, terms, wer
from workbench.speech.clips import load_clips
from workbench.speech.compare import compare_stt, compare_tts
from workbench.speech.diffs import confusions
from workbench.speech.judged_rates import llm_cer, llm_wer, semantic_wer
from workbench.speech.judges import (
    expressiveness,
    naturalness,
    pronunciation,
    same_entities,
    same_intent,
    same_meaning,
    same_sound,
)
from workbench.speech.noise import degrade
from workbench.speech.normalising import normalise
from workbench.speech.rates import error_rates
from workbench.speech.recognisers import recogniser
from workbench.speech.voices import voice

__all__ = [
    "cer",
    "compare_stt",
    "compare_tts",
    "confusions",
    "degrade",
    "error_rates",
    "expressiveness",
    "llm_cer",
    "llm_wer",
    "load_clips",
    "naturalness",
    "normalise",
    "pronunciation",
    "recogniser",
    "round_trip",
    "same_entities",
    "same_intent",
    "same_meaning",
    "same_sound",
    "semantic_wer",
    "sounds_alike",
    "terms",
    "voice",
    "wer",
]
