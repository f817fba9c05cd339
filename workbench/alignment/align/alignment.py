"""What `wb.align` found, and whether to take it."""

from __future__ import annotations

from dataclasses import dataclass
from html import escape
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from workbench.alignment.lab.view import word_diff
from workbench.analysis import markup
from workbench.evaluators.judge import Judge
from workbench.stats.kappa import Match, match
from workbench.stats.multiple import LEVEL
from workbench.stats.sign_flip import sign_flip_p
from workbench.text.wording import counted, dollars

_MARKS = {
    "same": "{}",
    "added": f'<ins style="background:{markup.GOOD}26;text-decoration:none">{{}}</ins>',
    "removed": f'<del style="background:{markup.BAD}26">{{}}</del>',
}


class SealedTest(NamedTuple):
    """Both prompts on the `n` sealed items to which the old one gave a verdict."""

    before: Match
    after: Match
    n: int
    right_before: int
    mended: int
    broke: int
    """An item to which the new prompt gave no verdict counts as wrong."""
    p: float

    @property
    def lost_kappa(self) -> bool:
        """Agreement can rise just because the judge now gives the commonest answer."""
        return self.after.kappa.value < self.before.kappa.value or self.after.kappa.value <= 0


def sealed_test(
    people: list[Any], old: list[Any], new: list[Any], level: str, cluster: np.ndarray
) -> SealedTest:
    rows = [(h == a, h == b) for h, a, b in zip(people, old, new, strict=True) if a is not None]
    mended, broke = rows.count((False, True)), rows.count((True, False))
    judged = cluster[[verdict is not None for verdict in old]]
    p = sign_flip_p(np.bincount(judged, [now - was for was, now in rows]))
    before, after = (match(people, verdicts, level, cluster) for verdicts in (old, new))
    return SealedTest(before, after, len(rows), sum(was for was, _ in rows), mended, broke, p)


@dataclass(repr=False)
class Alignment:
    original: Judge
    candidate: Judge | None
    """The best prompt on the tuning half, unless that was the original."""
    candidates: pd.DataFrame
    """Each prompt, the original first, with how many of `n` tuning items it `agreed` on."""
    disagreements: int
    sealed: SealedTest | None = None
    calls: int = 0
    cost: float = 0.0

    @property
    def recommended(self) -> bool:
        """Whether the candidate is better on the sealed half, by more than chance explains."""
        return self._objection() is None

    @property
    def judge(self) -> Judge:
        """The one to use."""
        return self.candidate if self.candidate and self.recommended else self.original

    @property
    def diff(self) -> list[tuple[str, str]]:
        return word_diff(self.original.prompt, self.candidate.prompt) if self.candidate else []

    @property
    def sentence(self) -> str:
        if not (test := self.sealed):
            return f"Keep the judge as it is: {self._objection()}."
        after = test.right_before + test.mended - test.broke
        figures = (
            f"On {counted(test.n, 'sealed item')}, agreement with people went from "
            f"{test.right_before:,} to {after:,} ({test.mended:,} mended, {test.broke:,} broke)."
        )
        if self.recommended:
            return f"Use the new version. {figures}"
        return f"Keep the judge as it is: {self._objection()}. {figures}"

    def _objection(self) -> str | None:
        if not self.disagreements:
            return "it disagrees with people on no tuning item"
        if not (test := self.sealed):
            return "no new prompt did better on the tuning items"
        if test.mended <= test.broke:
            return "the best new prompt was no better"
        if test.before.note or test.after.note:
            return "the sealed labels are too few, or too alike, to test a new prompt"
        if test.lost_kappa:
            return "the best new prompt gains only by favouring the commonest answer"
        if test.p >= LEVEL:
            return "the best new prompt's gain could be chance, which more labels would settle"
        return None

    def __repr__(self) -> str:
        lines = [self._headline(), self.sentence]
        if self.sealed and self.candidate:
            lines += [f"Before: {self.sealed.before}", f"After: {self.sealed.after}"]
            lines += ["", self.candidate.prompt]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        tone = markup.GOOD if self.recommended else markup.NEUTRAL
        verdict = markup.badge("recommended" if self.recommended else "not recommended", tone)
        body = f'<div style="margin:8px 0">{verdict} {escape(self.sentence)}</div>'
        if test := self.sealed:
            names = ("agreement", "kappa", *(() if self.original.scale else ("tpr", "tnr")))
            rows = [
                [when, *(str(getattr(found, name)) for name in names)]
                for when, found in {"before": test.before, "after": test.after}.items()
                if not found.note
            ]
            diff = "".join(_MARKS[kind].format(escape(text)) for kind, text in self.diff)
            style = "white-space:pre-wrap;max-height:20em;overflow:auto;padding:8px"
            body += markup.table(["sealed half", *names], rows)
            body += f'<div dir="auto" style="{style};border:1px solid #8884">{diff}</div>'
        return markup.card(self._headline(), body, [])

    def _headline(self) -> str:
        tried = counted(len(self.candidates) - 1, "prompt")
        spent = f" · {dollars(self.cost)} spent" if self.cost else ""
        return (
            f'Aligning "{self.original.name}": {tried} tried · {counted(self.calls, "call")}{spent}'
        )
