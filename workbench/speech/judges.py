"""Judges of transcripts, and judges that listen to a voice."""

from __future__ import annotations

from importlib.resources import files
from typing import TYPE_CHECKING

from workbench.evaluators.judge import Judge

if TYPE_CHECKING:
    from workbench._typing import ModelLike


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


def same_meaning(model: ModelLike = None, *, name: str = "same_meaning") -> Judge:
    """Judge whether a transcript means what `expected` does.

    Args:
        model: The judge's model.
        name: The evaluator's name in results.

    Returns:
        A pass/fail judge.
    """
    return Judge(name, _prompt("same_meaning"), model=model)


def same_sound(model: ModelLike = None, *, name: str = "same_sound") -> Judge:
    """Judge whether a transcript and `expected` would sound the same, read aloud.

    Args:
        model: The judge's model.
        name: The evaluator's name in results.

    Returns:
        A pass/fail judge.
    """
    return Judge(name, _prompt("same_sound"), model=model)


def same_intent(model: ModelLike = None, *, name: str = "same_intent") -> Judge:
    """Judge whether the speaker wants the same in a transcript as in `expected`.

    Args:
        model: The judge's model.
        name: The evaluator's name in results.

    Returns:
        A pass/fail judge.
    """
    return Judge(name, _prompt("same_intent"), model=model)


def same_entities(model: ModelLike = None, *, name: str = "same_entities") -> Judge:
    """Judge whether a transcript has the names, numbers and dates of `expected`, and no others.

    Args:
        model: The judge's model.
        name: The evaluator's name in results.

    Returns:
        A pass/fail judge.
    """
    return Judge(name, _prompt("same_entities"), model=model)


def same_words(model: ModelLike) -> Judge:
    return Judge("same_words", _prompt("same_words"), model=model)


def pronunciation(model: ModelLike = None, *, name: str = "pronunciation") -> Judge:
    """Judge whether a voice says every word of the text, and says it correctly.

    Args:
        model: The judge's model, which must take audio.
        name: The evaluator's name in results.

    Returns:
        A pass/fail judge.
    """
    return Judge(name, _prompt("pronunciation"), model=model)


def naturalness(model: ModelLike = None, *, name: str = "naturalness") -> Judge:
    """Rate how much a voice sounds like a person.

    Args:
        model: The judge's model, which must take audio.
        name: The evaluator's name in results.

    Returns:
        A judge that rates from 1 to 5.
    """
    return Judge(name, _prompt("naturalness"), model=model, scale=_NATURAL)


def expressiveness(model: ModelLike = None, *, name: str = "expressiveness") -> Judge:
    """Rate how well a voice's delivery fits the meaning.

    Args:
        model: The judge's model, which must take audio.
        name: The evaluator's name in results.

    Returns:
        A judge that rates from 1 to 5.
    """
    return Judge(name, _prompt("expressiveness"), model=model, scale=_EXPRESSIVE)


def _prompt(name: str) -> str:
    return (files(__package__) / "prompts" / f"{name}.txt").read_text(encoding="utf-8")
