"""`wb.align`: rewrite a judge from its disagreements with people, and test the result."""

from __future__ import annotations

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from workbench.alignment import drafts
from workbench.alignment.drafts import Draft
from workbench.alignment.judge_lab import Labelled, halves
from workbench.alignment.judge_runs import Background, Steps, replies_of, verdict_of
from workbench.alignment.lab_view import word_diff
from workbench.analysis import markup
from workbench.analysis.items import clusters_of
from workbench.errors import InputError, WorkbenchError, check_count
from workbench.evaluators.judge import Judge
from workbench.models.choose import as_backend
from workbench.records import Score
from workbench.stats.kappa import Match, match
from workbench.stats.multiple import LEVEL
from workbench.stats.resampling import MIN_ITEMS
from workbench.stats.sign_flip import sign_flip_p
from workbench.text.wording import counted, dollars

_STEPS = 4
"""Besides the candidates: the judge on each half, the guidelines, and the best on the sealed."""
_MARKS = {
    "same": "{}",
    "added": f'<ins style="background:{markup.GOOD}26;text-decoration:none">{{}}</ins>',
    "removed": f'<del style="background:{markup.BAD}26">{{}}</del>',
}


def align(
    judge: Judge,
    labels: Any,
    *,
    model: Any = None,
    candidates: int = 5,
    max_calls: int = 1000,
    **options: Any,
) -> Alignment:
    """Try new prompts for a judge. `.judge` is the new version, if it proves better, or the old.

    Args:
        judge: The judge to start from.
        labels: A labelled run, or a table of `item rater label reason` on items in the workspace.
        model: The model that writes guidelines from people's reasons; otherwise, the judge's.
        candidates: How many prompts to try.
        max_calls: The most calls in all. With many labels, a random part of each half is used.
        options: Those of `evaluate`, such as `max_cost` and `concurrency`.
    """
    return Aligner(judge, labels, model, candidates, max_calls, **options).run()


class _Tried(NamedTuple):
    draft: Draft
    judge: Judge
    rows: list[Labelled]
    scores: list[Score]

    @property
    def agreed(self) -> int:
        return sum(r.human == verdict_of(s) for r, s in zip(self.rows, self.scores, strict=True))

    def figures(self) -> dict[str, Any]:
        added = {"guidelines": len(self.draft.guidelines), "examples": len(self.draft.examples)}
        return added | {"n": len(self.rows), "agreed": self.agreed, "prompt": self.judge.prompt}


class Aligner:
    """Everything is checked when it is made. Only `_test` touches the sealed rows."""

    def __init__(
        self,
        judge: Judge,
        labels: Any,
        model: Any = None,
        candidates: int = 5,
        max_calls: int = 1000,
        **options: Any,
    ) -> None:
        check_count("candidates", candidates, 50)
        check_count("max_calls", max_calls, 10**9)
        tune, sealed = (_shuffled(rows, judge) for rows in halves(judge, labels))
        if min(len(tune), len(sealed)) < MIN_ITEMS:
            raise InputError(
                f'Aligning "{judge.name}" needs {MIN_ITEMS} labelled items in each half, and there '
                f"are {len(tune)} for tuning and {len(sealed)} sealed. Label about 60 in all, with "
                "a reason wherever the judge might go wrong."
            )
        # A tenth is kept back for replies that have to be asked for again.
        calls = int(0.9 * max_calls) - candidates
        if calls < (least := (candidates + 3) * MIN_ITEMS):
            raise InputError(
                f"max_calls={max_calls} is too few for {candidates} candidates. Allow "
                f"{int((least + candidates) / 0.9) + 1} or more, or try fewer candidates."
            )
        share = max(calls // (candidates + 3), (calls - (candidates + 1) * len(tune)) // 2)
        self._sealed = sealed[:share]
        self._tune = tune[: (calls - 2 * len(self._sealed)) // (candidates + 1)]
        self.judge, self._candidates = judge, candidates
        self._writer = drafts.GuidelineWriter(judge.backend if model is None else as_backend(model))
        self._steps = Steps("align", tune[0].item.run.workspace, max_calls=max_calls, **options)
        self._step = 0

    def run(self, watch: Callable[[float], None] | None = None) -> Alignment:
        """`watch` is told how much of the work is done, in place of a progress bar."""
        total = self._candidates + _STEPS
        self._steps.watch = watch and (lambda part: watch((self._step + part) / total))
        scores = self._score(self.judge, self._tune)
        said = dict(zip((row.item.id for row in self._tune), scores, strict=True))
        wrong = [r for r in self._tune if verdict_of(said[r.item.id]) not in (None, r.human)]
        found = self._drafts(wrong, said) if wrong else []

        # No candidate is scored on a case that any of them shows.
        shown = {row.item.case.id for draft in found for row in draft.examples}
        rows = [r for r in self._tune if r.item.case.id not in shown]
        rows = [r for r in rows if verdict_of(said[r.item.id]) is not None]
        tried = [_Tried(Draft(), self.judge, rows, [said[row.item.id] for row in rows])]
        for draft in found:
            judge = self.judge.edit(draft.prompt(self.judge))
            if all(judge.prompt != other.judge.prompt for other in tried):
                tried.append(_Tried(draft, judge, rows, self._score(judge, rows)))
        best = max(tried, key=lambda each: (each.agreed, each is tried[0], -len(each.judge.prompt)))

        table = pd.DataFrame([each.figures() | {"chosen": each is best} for each in tried])
        result = Alignment(self.judge, None, table, len(wrong))
        if best is not tried[0]:
            self._test(result, tried[0], best)
        result.calls, result.cost = self._steps.budget.calls.made, self._steps.budget.cost
        return result

    def _drafts(self, wrong: list[Labelled], said: dict[str, Score]) -> list[Draft]:
        """Guidelines alone, examples alone, both, and then other guidelines with and without."""
        draw, briefs = random.Random(0), []
        for number in range(max(1, self._candidates // 2)):
            mixed = sorted(draw.sample(wrong, len(wrong)), key=_has_no_reason)
            mistakes = [(r, verdict_of(said[r.item.id]), said[r.item.id].reason) for r in mixed]
            briefs.append(drafts.brief(number, self.judge, mistakes))
        written = self._steps.run(briefs, self._writer, []).stored
        self._step += 1
        outputs = written.outputs().values()
        if not outputs:
            (cause,), *_ = written.select("error", "outputs")
            raise WorkbenchError(f"No guidelines could be written: {cause} Try another model=.")

        # At least half of the mistakes stay unshown, to tell the candidates apart.
        ids = {row.item.id for row in wrong}
        pool = sorted(wrong, key=_has_no_reason)[: len(wrong) // 2]
        pool += sorted((row for row in self._tune if row.item.id not in ids), key=_has_no_reason)
        examples = drafts.pick_examples(pool, min(drafts.MAX_EXAMPLES, len(self._tune) // 5))
        found = [Draft(tuple(each.data), shown) for each in outputs for shown in ((), examples)]
        found.insert(1, Draft((), examples))
        return found[: self._candidates]

    def _test(self, result: Alignment, old: _Tried, new: _Tried) -> None:
        before, after = (self._score(each.judge, self._sealed) for each in (old, new))
        result.candidate = new.judge
        result.sealed = sealed_test(
            [row.human for row in self._sealed],
            [verdict_of(score) for score in before],
            [verdict_of(score) for score in after],
            "ordinal" if self.judge.scale else "nominal",
            clusters_of([row.item for row in self._sealed]),
        )
        # Only then is it a version: `wb.load_judge` gives the newest.
        if result.recommended:
            for each, sealed in (old, before), (new, after):
                items = [row.item for row in (*each.rows, *self._sealed)]
                self._steps.record(each.judge, items, [*each.scores, *sealed])

    def _score(self, judge: Judge, rows: Sequence[Labelled]) -> list[Score]:
        scores = self._steps.score(judge, replies_of([row.item for row in rows]))
        self._step += 1
        if judge is self.judge and all(score.status == "error" for score in scores):
            raise WorkbenchError(f"The judge gave no verdict. First: {scores[0].reason}")
        return scores


class Aligning(Background):
    """`align` for the lab's button. `done` is in hundredths."""

    def __init__(self, judge: Judge, labels: Any, **options: Any) -> None:
        self._aligner, self._share = Aligner(judge, labels, **options), 0.0
        self.result: Alignment | None = None
        super().__init__(100)

    @property
    def done(self) -> int:
        return self.total if self.result else min(99, int(100 * self._share))

    def _work(self) -> None:
        self.result = self._aligner.run(self._watch)

    def _watch(self, share: float) -> None:
        self._share = share
        self._check()


def _shuffled(rows: list[Labelled], judge: Judge) -> list[Labelled]:
    """Those that can test the judge, in an order of which any first part is a random sample."""
    usable = (r for r in rows if r.human is not None and not judge.not_applicable(r.item.case))
    return sorted(usable, key=lambda row: row.item.id)


def _has_no_reason(row: Labelled) -> bool:
    return not any(label.reason for label in row.labels)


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
