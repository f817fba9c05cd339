"""`wb.align`: rewrite or fit a judge where it disagrees with people, and test the result."""

from __future__ import annotations

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Unpack

import numpy as np
import pandas as pd

from workbench import markup
from workbench.alignment import drafts
from workbench.alignment.drafts import Draft
from workbench.alignment.fitting import Watched, fits
from workbench.alignment.judge_lab import LabelledItem, labelled_halves
from workbench.alignment.judge_runs import Background, Contest, RunSeries, replies_of, verdict_of
from workbench.alignment.lab_view import word_diff
from workbench.analysis.items import clusters_of
from workbench.engine import NewRun, StepOptions
from workbench.errors import InputError, WorkbenchError, check_count
from workbench.evaluators.judge import Judge
from workbench.evaluators.weighing import fit_key
from workbench.markup import tag
from workbench.models.backend import Weighing
from workbench.models.choose import as_backend
from workbench.records import Score
from workbench.stats.kappa import Match, match
from workbench.stats.resampling import MIN_ITEMS
from workbench.stats.significance import LEVEL, sign_flip_p
from workbench.text.wording import counted, dollars

if TYPE_CHECKING:
    from workbench._typing import ModelLike, RunLike, TableLike

_OTHER_RUNS = 4
"""Besides one a candidate: the judge on each half, the guidelines, and the best on the sealed."""


def align(
    judge: Judge,
    labels: RunLike | TableLike,
    *,
    model: ModelLike = None,
    candidates: int = 5,
    max_calls: int = 1000,
    **options: Unpack[StepOptions],
) -> Alignment:
    """Improve a judge from labels. `.judge` is the new version, if it proves better, or the old.

    It tries new prompts and, where the model says how sure it is, a fitted cut. On a local model
    it also fits a small head on the model's states.

    Args:
        judge: The judge to start from.
        labels: A labelled run, or a table of `item rater label reason` on items in the workspace.
        model: The model that writes guidelines from people's reasons; otherwise, the judge's.
            A judge on "local-judge", which can't write, is only fitted unless one is given.
        candidates: How many prompts to try.
        max_calls: The most calls in all. With many labels, a random part of each half is used.
        **options: Those of `evaluate`, such as `max_cost` and `concurrency`.

    Returns:
        The `.judge` to use, whether a new one is `.recommended`, and the `.candidates` tried.
    """
    return Aligner(judge, labels, model, candidates, max_calls, **options).run()


class _Candidate(NamedTuple):
    draft: Draft
    judge: Judge
    rows: list[LabelledItem]
    verdicts: list[Any]
    """On `rows`. A fit's come from cross-validation, since it has learnt their labels."""
    dropped: bool = False
    """It was clearly worse than an earlier one, so `rows` are only some of them."""

    @property
    def agreed(self) -> int:
        return sum(row.human == said for row, said in zip(self.rows, self.verdicts, strict=True))

    def figures(self) -> dict[str, Any]:
        added = {"guidelines": len(self.draft.guidelines), "examples": len(self.draft.examples)}
        fit = {"fit": self.judge.fit.kind if self.judge.fit else None}
        counts = {"n": len(self.rows), "agreed": self.agreed, "dropped": self.dropped}
        return added | fit | counts | {"prompt": self.judge.prompt}


class Aligner:
    """Carries out `align`, whose arguments it checks at once. Only `_test` reads sealed rows."""

    def __init__(
        self,
        judge: Judge,
        labels: RunLike | TableLike,
        model: ModelLike = None,
        candidates: int = 5,
        max_calls: int = 1000,
        **options: Unpack[StepOptions],
    ) -> None:
        check_count("candidates", candidates, 50)
        check_count("max_calls", max_calls, 10**9)
        tune, sealed = (_shuffled(rows, judge) for rows in labelled_halves(judge, labels))
        if min(len(tune), len(sealed)) < MIN_ITEMS:
            raise InputError(
                f'Aligning "{judge.name}" needs {MIN_ITEMS} labelled items in each half, and there '
                f"are {len(tune)} for tuning and {len(sealed)} sealed. Label about 60 in all, with "
                "a reason wherever the judge might go wrong."
            )
        if model is None and judge.backend.weighs == "claims":
            candidates = 0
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
        self._runs = RunSeries(
            "align", tune[0].item.run.workspace, {**options, "max_calls": max_calls}
        )
        self._runs_done = 0
        self._scores: dict[tuple[str, str], Score] = {}
        self._weighings: dict[tuple[str, str], list[Weighing]] = {}
        """These two are by the judge's version and the item's id."""

    def run(self, on_progress: Callable[[float], None] | None = None) -> Alignment:
        """Align. `on_progress` replaces the progress bar, and is given the share that is done."""
        total = self._candidates + _OTHER_RUNS
        if on_progress:
            self._runs.on_progress = lambda share: on_progress((self._runs_done + share) / total)
        scores = self._score(self.judge, self._tune)
        by_item = dict(zip((row.item.id for row in self._tune), scores, strict=True))
        wrong = [r for r in self._tune if verdict_of(by_item[r.item.id]) not in (None, r.human)]
        found = self._drafts(wrong, by_item) if wrong and self._candidates else []

        # No candidate is scored on a case that any of them shows.
        shown = {row.item.case.id for draft in found for row in draft.examples}
        rows = [r for r in self._tune if r.item.case.id not in shown]
        rows = [r for r in rows if verdict_of(by_item[r.item.id]) is not None]
        tried = [
            _Candidate(Draft(), self.judge, rows, [verdict_of(by_item[r.item.id]) for r in rows])
        ]
        for draft in found:
            judge = self.judge.edit(draft.prompt(self.judge))
            if all(judge.prompt != other.judge.prompt for other in tried):
                tried.append(self._try(draft, judge, self._best(tried)))
        if wrong or self.judge.fit:
            rewritten = self._best(tried)
            tried += self._fitted(tried[0], self._tune)
            tried += self._fitted(rewritten, rows) if rewritten is not tried[0] else []
        # An earlier fit has learnt some of these labels, so only the sealed half can speak for it.
        is_refitted = any(each.judge.fit for each in tried[1:])
        best = self._best(tried[1:] if self.judge.fit and is_refitted else tried)

        table = pd.DataFrame([each.figures() | {"chosen": each is best} for each in tried])
        result = Alignment(self.judge, None, table, len(wrong))
        if best is not tried[0]:
            self._test(result, tried[0], best)
        result.calls, result.cost = self._runs.budget.calls.made, self._runs.budget.cost
        return result

    def _best(self, tried: list[_Candidate]) -> _Candidate:
        """On a tie the original wins, then one with no fit, and then the shorter prompt."""
        return max(
            (each for each in tried if not each.dropped),
            key=lambda x: (x.agreed, x.judge is self.judge, not x.judge.fit, -len(x.judge.prompt)),
        )

    def _try(self, draft: Draft, judge: Judge, rival: _Candidate) -> _Candidate:
        """Score a prompt on the rival's rows, until it is clearly the worse."""
        rows = rival.rows
        to_beat = {at: (r.human, r.human == rival.verdicts[at]) for at, r in enumerate(rows)}
        contest = Contest([row.item for row in rows], to_beat, self._candidates)
        verdicts = [*map(verdict_of, self._score(judge, rows, contest))]
        if contest.dropped_after is None:
            return _Candidate(draft, judge, rows, verdicts)
        return _Candidate(draft, judge, [rows[at] for at in contest.dropped_after], verdicts, True)

    def _fitted(self, base: _Candidate, rows: list[LabelledItem]) -> list[_Candidate]:
        """Return a candidate with each fit that can be made to these rows, at no further call."""
        judge, answers = base.judge, base.judge.answers
        seen = {row.item.id: self._weighings[judge.version, row.item.id] for row in rows}
        seen = {id: own for id, own in seen.items() if own and len(own[0].logits) == len(answers)}
        rows = [row for row in rows if row.item.id in seen]
        if len(rows) < MIN_ITEMS:
            return []
        found, labels = [own[0] for own in seen.values()], [answers.index(r.human) for r in rows]
        fitted = []
        for fit, held_out, _ in fits(found, labels, clusters_of([row.item for row in rows])):
            said = {id: answers[number] for id, number in zip(seen, held_out, strict=True)}
            version = judge.with_fit(replace(fit, made_for=fit_key(judge)))
            verdicts = [said.get(row.item.id) for row in base.rows]
            fitted.append(_Candidate(base.draft, version, base.rows, verdicts))
        return fitted

    def _drafts(self, wrong: list[LabelledItem], by_item: dict[str, Score]) -> list[Draft]:
        """Return guidelines alone, examples alone, both, then other guidelines without and with."""
        draw, requests = random.Random(0), []
        for number in range(max(1, self._candidates // 2)):
            mixed = sorted(draw.sample(wrong, len(wrong)), key=_has_no_reason)
            mistakes = [
                (r, verdict_of(by_item[r.item.id]), by_item[r.item.id].reason) for r in mixed
            ]
            requests.append(drafts.guideline_request(number, self.judge, mistakes))
        written = self._runs.run(NewRun(requests, self._writer))
        self._runs_done += 1
        outputs = written.outputs().values()
        if not outputs:
            cause = written.output_rows()[0].error
            raise WorkbenchError(
                f"No guidelines could be written: {cause} To have another model write them, call "
                "wb.align(judge, run, model=wb.model(...))."
            )

        # At least half of the mistakes stay unshown, to tell the candidates apart.
        ids = {row.item.id for row in wrong}
        pool = sorted(wrong, key=_has_no_reason)[: len(wrong) // 2]
        pool += sorted((row for row in self._tune if row.item.id not in ids), key=_has_no_reason)
        examples = drafts.pick_examples(pool, min(drafts.MAX_EXAMPLES, len(self._tune) // 5))
        found = [Draft(tuple(each.data), shown) for each in outputs for shown in ((), examples)]
        found.insert(1, Draft((), examples))
        if self.judge.backend.weighs == "claims":  # It would take examples for the statement.
            found = [draft for draft in found if not draft.examples]
        return found[: self._candidates]

    def _test(self, result: Alignment, old: _Candidate, new: _Candidate) -> None:
        before, after = (self._score(each.judge, self._sealed) for each in (old, new))
        result.candidate = new.judge
        result.sealed = sealed_test(
            [row.human for row in self._sealed],
            [verdict_of(score) for score in before],
            [verdict_of(score) for score in after],
            "ordinal" if self.judge.scale else "nominal",
            clusters_of([row.item for row in self._sealed]),
        )
        # Only a recommended prompt is stored as a version, since `wb.load_judge` gives the newest.
        if result.recommended:
            for each in old, new:
                rows = [*each.rows, *self._sealed]
                scores = self._score(each.judge, rows)
                self._runs.record(each.judge, [row.item for row in rows], scores)

    def _score(
        self, judge: Judge, rows: Sequence[LabelledItem], contest: Contest | None = None
    ) -> list[Score]:
        """Return the judge's scores, or those until the contest dropped it. Each is asked once."""
        if new := [row.item for row in rows if (judge.version, row.item.id) not in self._scores]:
            watched = Watched(judge)
            scores = self._runs.score(watched, replies_of(new), contest=contest)
            self._runs_done += 1
            if judge is self.judge and all(score.status == "error" for score in scores):
                raise WorkbenchError(f"The judge gave no verdict. First: {scores[0].reason}")
            if contest and contest.dropped_after is not None:
                return scores
            for number, (item, score) in enumerate(zip(new, scores, strict=True)):
                self._scores[judge.version, item.id] = score
                self._weighings[judge.version, item.id] = watched.seen.get(str(number), [])
        return [self._scores[judge.version, row.item.id] for row in rows]


class Aligning(Background):
    """`align` for the lab's button. `done` is in hundredths."""

    def __init__(self, judge: Judge, labels: RunLike, **options: Any) -> None:
        self._aligner, self._share = Aligner(judge, labels, **options), 0.0
        self.result: Alignment | None = None
        super().__init__(100)

    @property
    def done(self) -> int:
        return self.total if self.result else min(99, int(100 * self._share))

    def _work(self) -> None:
        self.result = self._aligner.run(self._on_progress)

    def _on_progress(self, share: float) -> None:
        self._share = share
        self._raise_if_stopped()


def _shuffled(rows: list[LabelledItem], judge: Judge) -> list[LabelledItem]:
    """Return the rows that can test the judge. Any first part of them is a random sample."""
    usable = (r for r in rows if r.human is not None and not judge.not_applicable(r.item.case))
    return sorted(usable, key=lambda row: row.item.id)


def _has_no_reason(row: LabelledItem) -> bool:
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
        """Whether kappa fell, as when agreement rises only by giving the commonest answer."""
        return self.after.kappa.value < self.before.kappa.value or self.after.kappa.value <= 0


def sealed_test(
    people: list[Any], old: list[Any], new: list[Any], level: str, cluster: np.ndarray
) -> SealedTest:
    rows = [(h == a, h == b) for h, a, b in zip(people, old, new, strict=True) if a is not None]
    mended, broke = rows.count((False, True)), rows.count((True, False))
    judged = cluster[[verdict is not None for verdict in old]]
    p = sign_flip_p(np.bincount(judged, [now - was for was, now in rows]))
    before, after = (match(people, verdicts, level, cluster, "sealed") for verdicts in (old, new))
    return SealedTest(before, after, len(rows), sum(was for was, _ in rows), mended, broke, p)


@dataclass(repr=False)
class Alignment:
    """What `wb.align` found, and whether to take it."""

    original: Judge
    candidate: Judge | None
    """The best prompt or fit on the tuning half, unless that was the original."""
    candidates: pd.DataFrame
    """Each prompt and `fit`, the original first, with how many of `n` items it `agreed` on.

    A prompt is `dropped`, with a smaller `n`, once it is clearly worse than an earlier one.
    """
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
        """The judge to use: the candidate if it is recommended, or else the original."""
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
            fit = self.judge.fit
            return f"Use the new version{f', with its fitted {fit.kind}' if fit else ''}. {figures}"
        return f"Keep the judge as it is: {self._objection()}. {figures}"

    def _objection(self) -> str | None:
        """Return why the candidate is not recommended, or None if it is."""
        if not (self.disagreements or self.sealed):
            return "it disagrees with people on no tuning item"
        if not (test := self.sealed):
            what = "prompt or fit" if self._fits else "prompt"
            return f"no new {what} did better on the tuning items"
        new = "fit" if self.candidate and self.candidate.fit else "prompt"
        if test.mended <= test.broke:
            return f"the best new {new} was no better"
        if test.before.note or test.after.note:
            return f"the sealed labels are too few, or too alike, to test a new {new}"
        if test.lost_kappa:
            return f"the best new {new} gains only by favouring the commonest answer"
        if test.p >= LEVEL:
            return f"the best new {new}'s gain could be chance, which more labels would settle"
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
        body = tag("div", verdict, " ", self.sentence, style="margin:8px 0")
        if test := self.sealed:
            names = ("agreement", "kappa", *(() if self.original.scale else ("tpr", "tnr")))
            rows = [
                [when, *(str(getattr(found, name)) for name in names)]
                for when, found in {"before": test.before, "after": test.after}.items()
                if not found.note
            ]
            diff = [_diff_html(kind, text) for kind, text in self.diff]
            style = "white-space:pre-wrap;max-height:20em;overflow:auto;padding:8px"
            body += markup.table(["sealed half", *names], rows)
            body += tag("div", diff, dir="auto", style=f"{style};border:1px solid #8884")
        return markup.card(self._headline(), body, [])

    @property
    def _fits(self) -> int:
        return int(self.candidates["fit"][1:].notna().sum())

    def _headline(self) -> str:
        tried = counted(len(self.candidates) - 1 - self._fits, "prompt")
        tried += f" and {counted(self._fits, 'fit')}" if self._fits else ""
        spent = f" · {dollars(self.cost)} spent" if self.cost else ""
        return (
            f'Aligning "{self.original.name}": {tried} tried · {counted(self.calls, "call")}{spent}'
        )


def _diff_html(kind: str, text: str) -> str:
    if kind == "added":
        return tag("ins", text, style=f"background:{markup.GOOD}26;text-decoration:none")
    if kind == "removed":
        return tag("del", text, style=f"background:{markup.BAD}26")
    return text
