"""A frame of figures that shows its plain sentences beneath it."""

from __future__ import annotations

from collections.abc import Iterable

import pandas as pd

from workbench import markup


def _digits(value: float) -> str:
    """Three decimals, or two digits of a cost that is too small for them."""
    return f"{value:.2g}" if 0 < abs(value) < 0.01 else f"{value:.3f}"


class Findings(pd.DataFrame):
    """An ordinary frame, with `sentences`. Whatever is derived from it is a plain frame."""

    sentences: tuple[str, ...] = ()
    hidden: tuple[str, ...] = ()
    """Columns that it holds, but does not display."""

    def _brief(self) -> pd.DataFrame | None:
        return displayed(self) if self.hidden else None

    def _lines(self) -> list[str]:
        if (brief := self._brief()) is None:
            return [*self.sentences]
        more = f"{brief.shape[1]} of {self.shape[1]} columns are shown. Add .T to see them all."
        return [*self.sentences, more]

    def __repr__(self) -> str:
        brief = self._brief()
        table = super().__repr__() if brief is None else brief.to_string(float_format=_digits)
        return "\n".join([table] * bool(len(self)) + self._lines())

    def _repr_html_(self) -> str:
        brief = self._brief()
        table = super()._repr_html_() if brief is None else brief.to_html(float_format=_digits)
        html = markup.Html(table if table and len(self) else "")
        return markup.without_math(html, markup.paragraphs(self._lines()))


def displayed(frame: pd.DataFrame) -> pd.DataFrame:
    """The frame without any columns that it hides."""
    return frame.loc[:, ~frame.columns.isin(frame.hidden)] if isinstance(frame, Findings) else frame


def findings(frame: pd.DataFrame, sentences: Iterable[str], hidden: Iterable[str] = ()) -> Findings:
    found = Findings(frame)
    found.sentences, found.hidden = tuple(sentences), tuple(hidden)
    return found
