"""A frame of figures that shows its plain sentences beneath it."""

from __future__ import annotations

from collections.abc import Iterable
from html import escape

import pandas as pd

from workbench.analysis import markup


class Findings(pd.DataFrame):
    """An ordinary frame, with `sentences`. Whatever is derived from it is a plain frame."""

    sentences: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return "\n".join([*([super().__repr__()] if len(self) else []), *self.sentences])

    def _repr_html_(self) -> str:
        table = super()._repr_html_() if len(self) else ""
        lines = "".join(f"<p>{escape(sentence)}</p>" for sentence in self.sentences)
        return markup.without_math((table or "") + lines)


def findings(frame: pd.DataFrame, sentences: Iterable[str]) -> Findings:
    found = Findings(frame)
    found.sentences = tuple(sentences)
    return found
