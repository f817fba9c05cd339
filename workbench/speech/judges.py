"""Judges of transcripts, and judges that listen to a voice."""

from __future__ import annotations

from importlib.resources import files
from typing import Any

from workbench.evaluators.judge import Judge

_NATURAL = {
    1: "robotic, distorted or broken throughout",
    2: "plainly synthetic, with frequent odd stress, pauses or noises",
    3: "synthetic, but smooth for the most part",
    4: "like a person, but for a small oddity",
    5: "can't be told from a person",
}
_EXPRESSIVE = {
    1: "monotone, or at odds with the meaning",
    2: "mostly flat",
    3: "some fitting variation",
    4: "fits the meaning, but for a small lapse",
    5: "tone, stress and pauses all fit the meaning",
}


def same_meaning(model: Any = None, *, name: str = "same_meaning") -> Judge:
    """Does the transcript mean what `expected` does?"""
    return Judge(name, _prompt("same_meaning"), model=model)


def same_sound(model: Any = None, *, name: str = "same_sound") -> Judge:
    """Would the transcript and `expected` sound the same, read aloud?"""
    return Judge(name, _prompt("same_sound"), model=model)


def pronunciation(model: Any = None, *, name: str = "pronunciation") -> Judge:
    """Is every word of the text said, and said correctly? The model must take audio."""
    return Judge(name, _prompt("pronunciation"), model=model)


def naturalness(model: Any = None, *, name: str = "naturalness") -> Judge:
    """From 1 to 5, how much the voice sounds like a person. The model must take audio."""
    return Judge(name, _prompt("naturalness"), model=model, scale=_NATURAL)


def expressiveness(model: Any = None, *, name: str = "expressiveness") -> Judge:
    """From 1 to 5, how well the delivery fits the meaning. The model must take audio."""
    return Judge(name, _prompt("expressiveness"), model=model, scale=_EXPRESSIVE)


def _prompt(name: str) -> str:
    return (files(__package__) / "prompts" / f"{name}.txt").read_text(encoding="utf-8")
