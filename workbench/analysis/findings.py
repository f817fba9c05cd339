"""A frame of figures that shows its plain sentences beneath it."""

from __future__ import annotations

from collections.abc import Iterable

import pandas as pd

from workbench import markup


class Findings(pd.DataFrame):
    """An ordinary frame, with `sentences`. Whatever is derived from it is a plain frame."""

    sentences: tuple[str, ...] = ()

    def __repr__(self) -> str:
        table = [super().__repr__()] if len(self) else []
        return "\n".join([*table, *self.sentences])

    def _repr_html_(self) -> str:
        table = super()._repr_html_() if len(self) else ""
        return markup.without_math(markup.Html(table or ""), markup.paragraphs(self.sentences))


def findings(frame: pd.DataFrame, sentences: Iterable[str]) -> Findings:
    found = Findings(frame)
    found.sentences = tuple(sentences)
    return found
