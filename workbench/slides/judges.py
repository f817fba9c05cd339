"""Judges that look at a deck's slides, and rate one thing from 0 to 5. The model must see."""

from __future__ import annotations

from importlib.resources import files
from typing import TYPE_CHECKING, TypedDict, Unpack

from workbench.evaluators.judge import Judge

if TYPE_CHECKING:
    from workbench._typing import ModelLike


class JudgeSettings(TypedDict, total=False):
    name: str | None
    pass_at: float | None


def text_quality(model: ModelLike = None, **settings: Unpack[JudgeSettings]) -> Judge:
    """Rate whether a deck's writing is clear, brief and correct.

    Args:
        model: The judge's model, which must take images.
        settings: `name`, and `pass_at`, the lowest rating that passes.

    Returns:
        A judge that rates a deck from 0 to 5.
    """
    return _judge("text_quality", model, **settings)


def image_quality(model: ModelLike = None, **settings: Unpack[JudgeSettings]) -> Judge:
    """Rate how well the images serve their slides. A deck with no images gets 0.

    Args:
        model: The judge's model, which must take images.
        settings: `name`, and `pass_at`, the lowest rating that passes.

    Returns:
        A judge that rates a deck from 0 to 5.
    """
    return _judge("image_quality", model, **settings)


def layout(model: ModelLike = None, **settings: Unpack[JudgeSettings]) -> Judge:
    """Rate whether things are aligned, spaced and in an order that can be followed.

    Args:
        model: The judge's model, which must take images.
        settings: `name`, and `pass_at`, the lowest rating that passes.

    Returns:
        A judge that rates a deck from 0 to 5.
    """
    return _judge("layout", model, **settings)


def colour(model: ModelLike = None, **settings: Unpack[JudgeSettings]) -> Judge:
    """Rate whether the text stands out, and the colours belong together.

    Args:
        model: The judge's model, which must take images.
        settings: `name`, and `pass_at`, the lowest rating that passes.

    Returns:
        A judge that rates a deck from 0 to 5.
    """
    return _judge("colour", model, **settings)


def title_fit(model: ModelLike = None, **settings: Unpack[JudgeSettings]) -> Judge:
    """Rate whether each title says what its slide says.

    Args:
        model: The judge's model, which must take images.
        settings: `name`, and `pass_at`, the lowest rating that passes.

    Returns:
        A judge that rates a deck from 0 to 5.
    """
    return _judge("title_fit", model, **settings)


def all_judges(model: ModelLike = None, *, pass_at: float | None = None) -> list[Judge]:
    """List the five judges of decks.

    Args:
        model: The judges' model, which must take images.
        pass_at: The lowest rating that passes. Without it, they only rate.

    Returns:
        `text_quality`, `image_quality`, `layout`, `colour` and `title_fit`.

    Example:
        >>> [judge.name for judge in wb.slides.all_judges(wb.model(), pass_at=3)]
        ['text_quality', 'image_quality', 'layout', 'colour', 'title_fit']
    """
    makers = text_quality, image_quality, layout, colour, title_fit
    return [make(model, pass_at=pass_at) for make in makers]


def _judge(
    kind: str, model: ModelLike, name: str | None = None, pass_at: float | None = None
) -> Judge:
    """Make a judge from its file: the prompt, an empty line, and then a line for each level."""
    text = (files(__package__) / "prompts" / f"{kind}.txt").read_text(encoding="utf-8")
    prompt, levels = text.split("\n\n")
    scale = {int(line[0]): line[3:] for line in levels.splitlines()}
    return Judge(name or kind, prompt, model=model, scale=scale, pass_at=pass_at)
