"""Word and character error rates over pairs of texts."""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from rapidfuzz.distance import Levenshtein

from workbench.errors import InputError
from workbench.speech.languages import language_code
from workbench.speech.normalising import (
    NormaliserLike,
    as_normaliser,
    characters,
    in_references_script,
)
from workbench.tables.cells import plain
from workbench.text.json_values import as_text

if TYPE_CHECKING:
    import pandas as pd

MAX_CHARACTERS = 200_000
_RATES = ("wer", "cer", "raw_wer", "raw_cer")


def error_rates(
    references: str | Iterable[str | None],
    hypotheses: str | Iterable[str | None],
    language: str | None = None,
    *,
    across_scripts: bool = False,
    normaliser: NormaliserLike | None = None,
) -> ErrorRates:
    """Compute word and character error rates, with no run.

    Args:
        references: What was said: one text, or a list or Series. A missing text is an empty one.
        hypotheses: What was heard, one for each reference.
        language: As for `normalise`.
        across_scripts: Forgive the script in which a word is written, but in the raw rates.
        normaliser: In place of `normalise`: jiwer's transforms, or a function of a text.

    Returns:
        The pooled `wer`, `cer`, `raw_wer` and `raw_cer`, with each pair's figures in `rows`.

    Example:
        >>> wb.speech.error_rates("It costs five hundred rupees.", "it costs ₹500").wer
        0.0
    """
    said, heard = _texts(references, "references"), _texts(hypotheses, "hypotheses")
    if len(said) != len(heard) or not said:
        raise InputError(
            f"There are {len(said):,} references and {len(heard):,} hypotheses. Expected one "
            "hypothesis for each reference, and at least one pair."
        )
    return ErrorRates(said, heard, language_code(language), across_scripts, normaliser)


def _texts(given: Any, name: str) -> list[str]:
    if isinstance(given, Mapping) or hasattr(given, "columns") or not isinstance(given, Iterable):
        raise InputError(f"{name} is a {type(given).__name__}. Expected texts, as in a list.")
    listed = [given] if isinstance(given, str) else given
    texts = [text if isinstance(text, str) else as_text(plain(text)) for text in listed]
    check_length(max(texts, key=len, default=""))
    return texts


def check_length(text: str) -> None:
    if len(text) > MAX_CHARACTERS:
        raise InputError(
            f"A transcript has {len(text):,} characters, and up to {MAX_CHARACTERS:,} can be "
            "aligned. Cut it into parts."
        )


class ErrorRates:
    """Pooled rates: all the errors over all the references' words, or characters."""

    def __init__(
        self,
        references: list[str],
        hypotheses: list[str],
        language: str | None,
        across_scripts: bool,
        normaliser: NormaliserLike | None,
    ) -> None:
        normalise = as_normaliser(normaliser)
        self._pairs = references, hypotheses
        counts, edits, distance = array("i"), array("i"), Levenshtein.distance
        for raw_said, raw_heard in zip(references, hypotheses, strict=True):
            heard = (
                in_references_script(raw_said, raw_heard, language) if across_scripts else raw_heard
            )
            said, heard = normalise(raw_said, heard, language)
            words = said.split()
            tags = [edit[0] for edit in Levenshtein.editops(words, heard.split()).as_list()]
            edits.extend((tags.count("replace"), tags.count("delete"), tags.count("insert")))
            if normaliser is None:
                said, heard = characters(said), characters(heard)
            counts.extend((len(tags), len(words), distance(said, heard), len(said)))
            said, heard = raw_said.strip(), raw_heard.strip()
            words = said.split()
            counts.extend(
                (distance(words, heard.split()), len(words), distance(said, heard), len(said))
            )
        self._edits = np.asarray(edits).reshape(-1, 3).T
        self._errors, self._sizes = np.asarray(counts).reshape(-1, len(_RATES), 2).T
        pooled = self._errors.sum(axis=1) / np.maximum(self._sizes.sum(axis=1), 1)
        self.wer, self.cer, self.raw_wer, self.raw_cer = pooled.tolist()

    @cached_property
    def rows(self) -> pd.DataFrame:
        """Each pair's rates and counts of words. An empty reference's rate is its insertions."""
        import pandas as pd

        names = ["reference", "hypothesis", *_RATES]
        names += ["words", "substitutions", "deletions", "insertions"]
        rates = self._errors / np.maximum(self._sizes, 1)
        columns = [*self._pairs, *rates, self._sizes[0], *self._edits]
        return pd.DataFrame(dict(zip(names, columns, strict=True)))

    def __repr__(self) -> str:
        return (
            f"WER {self.wer:.3f} (raw {self.raw_wer:.3f}), CER {self.cer:.3f} "
            f"(raw {self.raw_cer:.3f}), over {self._sizes[0].sum():,} words"
        )
