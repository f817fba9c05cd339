"""Judges that look at a deck's slides, and rate one thing from 0 to 5. The model must see."""

from __future__ import annotations

from importlib.resources import files
from typing import TYPE_CHECKING, TypedDict, Unpack

from workbench.errors import InputError
from workbench.evaluators.judge import Judge
from workbench.evaluators.pages import page_scores
from workbench.evaluators.question import ScaleImages
from workbench.media.kinds import is_by_page
from workbench.run import checked_run

if TYPE_CHECKING:
    import pandas as pd

    from workbench._typing import ModelLike, RunLike


class JudgeSettings(TypedDict, total=False):
    name: str | None
    pass_at: float | None
    each_slide: bool
    scale_images: ScaleImages | None


def text_quality(model: ModelLike = None, **settings: Unpack[JudgeSettings]) -> Judge:
    """Rate whether a deck's writing is clear, brief and correct.

    Args:
        model: The judge's model, which must take images.
        settings: `name`; `pass_at`, the lowest rating that passes; `each_slide`, to rate the
            slides one by one; and `scale_images`, as for `wb.Judge`.

    Returns:
        A judge that rates a deck from 0 to 5.
    """
    return _judge("text_quality", model, **settings)


def image_quality(model: ModelLike = None, **settings: Unpack[JudgeSettings]) -> Judge:
    """Rate how well the images serve their slides. A deck with no images gets 0.

    Args:
        model: The judge's model, which must take images.
        settings: `name`; `pass_at`, the lowest rating that passes; `each_slide`, to rate the
            slides one by one; and `scale_images`, as for `wb.Judge`.

    Returns:
        A judge that rates a deck from 0 to 5.
    """
    return _judge("image_quality", model, **settings)


def layout(model: ModelLike = None, **settings: Unpack[JudgeSettings]) -> Judge:
    """Rate whether things are aligned, spaced and in an order that can be followed.

    Args:
        model: The judge's model, which must take images.
        settings: `name`; `pass_at`, the lowest rating that passes; `each_slide`, to rate the
            slides one by one; and `scale_images`, as for `wb.Judge`.

    Returns:
        A judge that rates a deck from 0 to 5.
    """
    return _judge("layout", model, **settings)


def colour(model: ModelLike = None, **settings: Unpack[JudgeSettings]) -> Judge:
    """Rate whether the text stands out, and the colours belong together.

    Args:
        model: The judge's model, which must take images.
        settings: `name`; `pass_at`, the lowest rating that passes; `each_slide`, to rate the
            slides one by one; and `scale_images`, as for `wb.Judge`.

    Returns:
        A judge that rates a deck from 0 to 5.
    """
    return _judge("colour", model, **settings)


def title_fit(model: ModelLike = None, **settings: Unpack[JudgeSettings]) -> Judge:
    """Rate whether each title says what its slide says.

    Args:
        model: The judge's model, which must take images.
        settings: `name`; `pass_at`, the lowest rating that passes; `each_slide`, to rate the
            slides one by one; and `scale_images`, as for `wb.Judge`.

    Returns:
        A judge that rates a deck from 0 to 5.
    """
    return _judge("title_fit", model, **settings)


def all_judges(
    model: ModelLike = None, *, pass_at: float | None = None, each_slide: bool = False
) -> list[Judge]:
    """List the five judges of decks.

    Args:
        model: The judges' model, which must take images.
        pass_at: The lowest rating that passes. Without it, they only rate.
        each_slide: Rate the slides one by one, with a call for each.

    Returns:
        `text_quality`, `image_quality`, `layout`, `colour` and `title_fit`.

    Example:
        >>> [judge.name for judge in wb.slides.all_judges(wb.model(), pass_at=3)]
        ['text_quality', 'image_quality', 'layout', 'colour', 'title_fit']
    """
    makers = text_quality, image_quality, layout, colour, title_fit
    return [make(model, pass_at=pass_at, each_slide=each_slide) for make in makers]


def by_slide(run: RunLike) -> pd.DataFrame:
    """List the verdicts of the judges that scored a run's slides one by one.

    Args:
        run: A run with a judge whose prompt names `{{each_slide}}`.

    Returns:
        One row a slide and judge: `agent case_id repeat evaluator slide verdict value reason`.
    """
    import pandas as pd

    run = checked_run(run)
    names = [s["name"] for s in run.stored.plan.evaluators if any(map(is_by_page, s["needs"]))]
    if not names:
        raise InputError(
            "No judge scored each slide. Use wb.slides.layout(model, each_slide=True)."
        )
    keys = ["agent", "case_id", "repeat", "evaluator"]
    scores = run.scores[run.scores["evaluator"].isin(names)]
    rows = [
        (*key, *page)
        for *key, reason in scores[[*keys, "reason"]].itertuples(index=False)
        for page in page_scores(reason)
    ]
    frame = pd.DataFrame(rows, columns=[*keys, "slide", "verdict", "reason"])
    frame.insert(6, "value", pd.to_numeric(frame["verdict"], errors="coerce"))
    return frame


def _judge(
    kind: str,
    model: ModelLike,
    name: str | None = None,
    pass_at: float | None = None,
    each_slide: bool = False,
    scale_images: ScaleImages | None = None,
) -> Judge:
    """Make a judge from its file: the prompt, an empty line, and then a line for each level."""
    text = (files(__package__) / "prompts" / f"{kind}.txt").read_text(encoding="utf-8")
    prompt, levels = text.split("\n\n")
    scale = {int(line[0]): line[3:] for line in levels.splitlines()}
    if each_slide:
        prompt = prompt.replace("output_slides", "each_slide").replace(
            "illustrated_slides", "each_illustrated_slide"
        )
        prompt = prompt.removesuffix(" Name the slides that fall short.")
    return Judge(
        name or kind, prompt, model=model, scale=scale, pass_at=pass_at, scale_images=scale_images
    )
