"""Judges that look at a deck's slides, and rate one thing from 0 to 5. The model must see."""

from __future__ import annotations

from importlib.resources import files
from typing import Any

from workbench.evaluators.judge import Judge


def text_quality(model: Any = None, **settings: Any) -> Judge:
    """Is the writing clear, brief and correct? `settings` are `name` and `pass_at`."""
    return _judge("text_quality", model, **settings)


def image_quality(model: Any = None, **settings: Any) -> Judge:
    """Do the images serve their slides? A deck with no images gets 0."""
    return _judge("image_quality", model, **settings)


def layout(model: Any = None, **settings: Any) -> Judge:
    """Are things aligned, spaced and in an order that can be followed?"""
    return _judge("layout", model, **settings)


def colour(model: Any = None, **settings: Any) -> Judge:
    """Does the text stand out, and do the colours belong together?"""
    return _judge("colour", model, **settings)


def title_fit(model: Any = None, **settings: Any) -> Judge:
    """Does each title say what its slide says?"""
    return _judge("title_fit", model, **settings)


def all_judges(model: Any = None, *, pass_at: float | None = None) -> list[Judge]:
    makers = text_quality, image_quality, layout, colour, title_fit
    return [make(model, pass_at=pass_at) for make in makers]


def _judge(kind: str, model: Any, name: str | None = None, pass_at: float | None = None) -> Judge:
    """Its file holds the prompt, an empty line, and then a line for each level."""
    text = (files(__package__) / "prompts" / f"{kind}.txt").read_text(encoding="utf-8")
    prompt, levels = text.split("\n\n")
    scale = {int(line[0]): line[3:] for line in levels.splitlines()}
    return Judge(name or kind, prompt, model=model, scale=scale, pass_at=pass_at)
