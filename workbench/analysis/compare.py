"""A paired comparison of two runs, by their evaluators' scores and by people's labels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from workbench.analysis import compare_display
from workbench.analysis.amounts import scale_notes, unscaled
from workbench.analysis.clustering import joined
from workbench.analysis.compare_labels import LabelEvidence, one_of_several
from workbench.analysis.label_notes import by_people
from workbench.analysis.leaderboard import headline_of
from workbench.analysis.pairing import SIDES, first_edit, matched_cases, shared_evaluators
from workbench.analysis.reader import AGENT_ERROR, ERROR, NOT_APPLICABLE, OK, RunReader
from workbench.analysis.selection import (
    FAILURES_ONLY,
    Picked,
    allowing_for,
    picked_note,
    picked_side,
)
from workbench.analysis.served import changed_model_notes
from workbench.analysis.summary import (
    details,
    flag_one_sided_skips,
    known_ends,
    with_score_bounds,
)
from workbench.errors import InputError, choices, one_or_more
from workbench.records import EvaluatorSpec
from workbench.stats.paired import paired
from workbench.stats.sequential import Looks
from workbench.store.runs import ScoreRow
from workbench.text.wording import counted, one_line

MARGIN = 0.05
"""A stopped run has settled that an evaluator held, once it rules out a fall of this share."""
_NOT_REACHED = "not reached"


def _first_name(run: RunReader) -> str | None:
    """The name of the run that made its outputs."""
    made = run.stored.origin_run()
    return made.name if made else None


def looks_at(baseline: RunReader, candidate: RunReader, specs: list[EvaluatorSpec]) -> Looks | None:
    """What a comparison must allow for, if scores had a say in where either side stopped."""
    sides = [(baseline, candidate), (candidate, baseline)]
    watched = [
        run.until.pairs
        for run, other in sides
        if run.until and other.stored.origin in (run.stored.origin, *run.until.baselines)
    ]
    stopped = [run for run, _ in sides if run.until and run.is_early[run.agent_numbers[0]]]
    if not (watched or stopped):
        return None
    return Looks(
        bool(stopped),
        max(watched, default=1),
        max((len(run.evaluators) for run in stopped), default=1),
        max(baseline.heaviest, candidate.heaviest),
        {spec["name"]: ends[1] - ends[0] for spec in specs if (ends := known_ends(spec))},
    )


def _span(spec: EvaluatorSpec, rated: set[str], unbounded: set[str]) -> float | None:
    if spec["name"] in rated or spec.get("is_error_rate"):
        return 1
    if ends := known_ends(spec):
        return ends[1] - ends[0]
    return None if spec["name"] in unbounded else 1


class Comparison:
    """`table` has each evaluator's verdict, `changed` the cases that moved, `left_out` the rest."""

    def __init__(
        self,
        baseline: RunReader,
        candidate: RunReader,
        *,
        evaluators: str | Sequence[str] | None = None,
        lower_is_better: str | Sequence[str] = (),
        keep_edited: bool = False,
        answered_only: bool = False,
        among: int = 1,
    ) -> None:
        """`among` is how many comparisons share the 5% chance of a false verdict."""
        specs = shared_evaluators(baseline, candidate, evaluators)
        self.sides = {"baseline": baseline, "candidate": candidate}
        self.evaluators = [spec["name"] for spec in specs]
        lower_is_better = one_or_more(lower_is_better)
        for name in lower_is_better:
            if name not in self.evaluators:
                hint = choices(str(name), self.evaluators)
                raise InputError(f'"{name}" is not being compared. {hint}')
        if candidate.until:
            named = [name for name in candidate.until.lower_is_better if name in self.evaluators]
            lower_is_better = [*lower_is_better, *named]
        cases = matched_cases(baseline, candidate, specs)
        self._cases = cases = cases.assign(edited=False) if keep_edited else cases
        self._kept = ((cases[list(SIDES)] >= 0).all(axis=1) & ~cases["edited"]).to_numpy()
        self.shared = int(self._kept.sum())
        """How many cases would be paired, had neither side stopped early."""
        if not self.shared:
            raise InputError(
                "Every case that the runs share was edited: its conversation, or something that "
                "an evaluator reads, differs. Run both agents on the same cases, or pair them as "
                "they are with keep_edited=True."
            )
        reached = [
            run.reached[run.agent_numbers[0], cases[side]] for side, run in self.sides.items()
        ]
        self._unreached = self._kept & ~(reached[0] & reached[1])
        self._kept = self._kept & ~self._unreached
        self.n = int(self._kept.sum())
        """How many cases are paired."""
        if not self.n:
            raise InputError("The runs stopped before both had reached any one case. Resume them.")
        self.looks = looks_at(baseline, candidate, specs)
        if among > 1:
            looks = self.looks or Looks(False, was_watched=False)
            self.looks = replace(looks, pairs=max(looks.pairs, among))
        old, new = (self._scores_of(side) for side in SIDES)
        if answered_only:
            old, new = (scores[scores["status"] != AGENT_ERROR] for scores in (old, new))
        # Both sides together, so that a crash costs the same on each.
        scores = pd.concat([old.assign(agent=0), new.assign(agent=1)], ignore_index=True)
        scores = with_score_bounds(flag_one_sided_skips(scores), specs, lower_is_better)
        self._scores = scores.iloc[: len(old)], scores.iloc[len(old) :]
        self._clusters = self._joint_clusters()
        costs = [*lower_is_better, *(spec["name"] for spec in specs if spec.get("lower_is_better"))]
        self._people = people = LabelEvidence(
            [baseline, candidate], self._scores, self.evaluators, self._clusters
        )
        self.labelled = dict(zip(SIDES, people.verdicts, strict=True))
        """By side, row and evaluator, people's verdicts, where labels decide the comparison."""
        by_labels = {name: one_of_several(each, among) for name, each in people.differences.items()}
        self.details = details(specs)
        """The raw error rates, which are shown and decide nothing."""
        self.shares = [spec["name"] for spec in specs if spec.get("is_share")]
        """The evaluators whose number lies from 0 to 1."""
        old, new = map(self._for_pairing, self._scores)
        found = paired(old, new, costs, by_labels, self.looks, self.details, self.shares)
        table, self._label_notes = people.apply(found.table)
        self.picked = self._picked_sides()
        """By side, how its paired cases stand out, if they seem chosen by their scores."""
        for side, picked in self.picked.items():
            table = allowing_for(picked, table, -1 if side == "baseline" else 1)
        for at, spec in enumerate(specs):
            if spec.get("is_error_rate"):  # It can't change by more than from all right to wrong.
                most = np.fmax(1, scores["value"][scores["evaluator"] == at].max())
                own = table["evaluator"] == spec["name"]
                table.loc[own, ["low", "high"]] = table.loc[own, ["low", "high"]].clip(-most, most)
        self.table = table.assign(
            lower_is_better=table["evaluator"].isin(costs) & ~table["pass_fail"]
        )
        """One row an evaluator. `diff` is the candidate's figure less the baseline's."""
        rated = {*table["evaluator"][table["pass_fail"]]}
        self._unscaled = unscaled(specs, scores, {*costs, *rated})
        self.spans = {spec["name"]: _span(spec, rated, {*costs, *self._unscaled}) for spec in specs}
        """By evaluator, how far its worst figure is from its best. None for a plain amount."""
        self.sentences = [
            compare_display.in_words(row, self.undirected) for row in self.table.itertuples()
        ]
        self._moved = found.changed

    @cached_property
    def amounts(self) -> list[str]:
        """The evaluators whose number nobody called good or bad, such as a word count.

        Such a number has no verdict, scale or direction, and goes past 1. It moves with every
        rewording, so it stops no run and picks no winner, unless nothing else is scored.
        """
        return self._unscaled if len(self._unscaled) < len(self.table) else []

    @property
    def undirected(self) -> list[str]:
        """The evaluators that are shown as higher or lower, since they decide nothing."""
        return [*self.amounts, *sorted(self.details)]

    @property
    def deciding(self) -> pd.DataFrame:
        """`table` without the `amounts`, and without raw error rates beside others."""
        return self.table[~self.table["evaluator"].isin(self.undirected)]

    def rules_out_fall(self, row: Any, most: float | None = None) -> bool:
        """Whether a row's interval leaves no room for a fall of over `most`, or else `MARGIN`."""
        if most is None:
            known = self.looks.spans.get(row.evaluator) if self.looks else None
            size = known or max(abs(row.baseline), abs(row.candidate))
            most = MARGIN * (1 if row.pass_fail else size)
        return bool((row.high if row.lower_is_better else -row.low) <= most)

    def _for_pairing(self, scores: pd.DataFrame) -> pd.DataFrame:
        return scores.assign(
            evaluator=pd.Categorical.from_codes(scores["evaluator"], self.evaluators),
            case_id=scores["case"],
            cluster=self._clusters[scores["case"]],
        )

    def _picked_sides(self) -> dict[str, Picked]:
        found, paired = {}, self._cases[self._kept | self._unreached]
        for side, other in zip(SIDES, SIDES[::-1], strict=True):
            run = self.sides[side]
            kept = np.isin(np.arange(run.plan.cases), paired[side])
            if picked := picked_side(run, kept, self.sides[other]):
                found[side] = picked
        return found

    def _joint_clusters(self) -> np.ndarray:
        """By case. Cases that are one unit on either side are one here."""
        sides = [self.sides[side].clusters[self._cases[side].to_numpy()] for side in SIDES]
        if np.array_equal(*sides):
            return sides[0]
        kept = np.flatnonzero(self._kept)
        return joined(len(self._cases), [(kept, codes[kept]) for codes in sides])

    @cached_property
    def names(self) -> tuple[str, str]:
        """What to call each side: whatever tells them apart."""
        old, new = self.sides.values()
        for names in (
            (old.name, new.name),
            (_first_name(old), _first_name(new)),
            (old.agents[0], new.agents[0]),
        ):
            if names[0] and names[1] and names[0] != names[1]:
                return names[0], names[1]
        if old.name and old.name == new.name and old.id != new.id:
            name = one_line(old.name, 24)
            return f"{name} ({old.id})", f"{name} ({new.id})"
        return SIDES

    @cached_property
    def flips(self) -> pd.DataFrame:
        """`changed` without its texts, and with the row of each side that shows the change best."""
        moved, both = self._moved, self._scores
        if self._people.differences:
            both = self._people.relabelled(both, moved)
            moved = paired(self._for_pairing(both[0]), self._for_pairing(both[1])).changed
        moved = moved.astype({"case_id": int, "diff": float})
        keys = [pd.Index(self.evaluators).get_indexer(moved["evaluator"]), moved["case_id"]]
        wanted, rose = pd.MultiIndex.from_arrays(keys), moved["diff"] > 0
        about = self.table.set_index("evaluator").reindex(self.evaluators)
        cost, pass_fail = (about[name].to_numpy(bool) for name in ("lower_is_better", "pass_fail"))
        rows = {}
        for side, scores, high in zip(SIDES, both, (~rose, rose), strict=True):
            scores = scores[scores["case"].isin(moved["case_id"])]
            score = scores["passed"].where(pass_fail[scores["evaluator"]], scores["value"])
            ordered = scores.loc[score.dropna().sort_values(kind="stable").index]
            ends = ordered.groupby(["evaluator", "case"])["row"].agg(["first", "last"])
            ends = ends.reindex(wanted)
            rows[f"{side}_row"] = np.where(high, ends["last"], ends["first"]).astype(int)
        flips = moved.assign(
            case_id=self._cases["case_id"].to_numpy()[moved["case_id"]],
            change=np.where(rose != cost[keys[0]], "better", "worse"),
            **rows,
        )
        return flips.sort_values("change", ascending=False, kind="stable", ignore_index=True)

    @cached_property
    def changed(self) -> pd.DataFrame:
        """One row for each evaluator and case whose score moved, the worse ones first."""
        frame = self.flips.copy()
        stored = self.sides["candidate"].stored
        positions = stored.plan.place(frame["candidate_row"].to_numpy())[1]
        cases = stored.cases(np.unique(positions))
        frame["input"] = [cases[position].input for position in positions]
        for side in SIDES:
            run, rows = self.sides[side], frame.pop(f"{side}_row")
            outputs = run.stored.outputs(rows.unique())
            reasons = run.reasons(rows)
            frame[f"{side}_output"] = [outputs[r].text if r in outputs else None for r in rows]
            if self.labelled[side]:
                scores = (
                    self.with_labels(side, each)
                    for each in run.stored.scores(rows.unique().tolist())
                )
                reasons |= {(each.row, each.evaluator): each.reason for each in scores}
            keys = zip(rows, map(run.evaluators.index, frame["evaluator"]), strict=True)
            frame[f"{side}_reason"] = [reasons[key] for key in keys]
        return frame

    def with_labels(self, side: str, score: ScoreRow) -> ScoreRow:
        """A side's score, with people's verdict in its place if that decides."""
        name = self.sides[side].evaluators[score.evaluator]
        if (passed := self.labelled[side].get((score.row, name))) is None:
            return score
        own = score.status if score.passed is None else "passed" if score.passed else "failed"
        return score._replace(passed=passed, reason=by_people(passed, own, score.reason))

    @cached_property
    def left_out(self) -> pd.DataFrame:
        """`case_id evaluator why`, for each case (or, with an evaluator, score) that is missing."""
        cases = self._cases
        whole = {
            "only in the baseline": cases["candidate"] < 0,
            "only in the candidate": cases["baseline"] < 0,
            "edited": cases["edited"],
            _NOT_REACHED: self._unreached,
        }
        rows = [(id, None, why) for why, which in whole.items() for id in cases["case_id"][which]]
        ids = cases["case_id"].to_numpy()
        for side, scores in zip(SIDES, self._scores, strict=True):
            broken = scores.loc[scores["status"] == ERROR, ["case", "evaluator"]].to_numpy()
            rows += [(ids[c], self.evaluators[e], f"error in the {side}") for c, e in broken]
        return pd.DataFrame(rows, columns=["case_id", "evaluator", "why"])

    @cached_property
    def notes(self) -> list[str]:
        """What a user must know before trusting the verdicts."""
        edited = self._cases[self._cases["edited"]]
        notes = [picked_note(each, side, len(edited) > 0) for side, each in self.picked.items()]
        old, new = self.sides.values()
        if old.plan.failures_of or new.plan.failures_of:
            notes.append(f"A side has {FAILURES_ONLY}.")
        if (
            new.plan.reused_from == old.id
            and len({r.plan.agents[r.agents[0]] for r in (old, new)}) == 1
        ):
            notes.append("The candidate reuses the baseline's outputs, which can show no change.")
        notes += self._label_notes + changed_model_notes(old, new)
        notes += dict.fromkeys(note for run in (old, new) for note in headline_of(run)[2])
        for why, own in self.left_out.groupby("why", sort=False):
            example = f'such as "{one_line(own["case_id"].iloc[0])}"'
            if why.startswith("error"):
                notes.append(
                    f"The {why.split()[-1]} lacks {counted(len(own), 'score')}, on rows {example}. "
                    "A verdict must hold however those would have fallen."
                )
            elif why == _NOT_REACHED:
                notes.append(
                    f"Stopped early: these figures are estimates for all {self.shared:,} cases, "
                    f"from a random {self.n:,}."
                )
            elif why == "edited":
                was, now = (
                    run.stored.cases([at])[at]
                    for run, at in zip((old, new), edited[[*SIDES]].iloc[0].tolist(), strict=True)
                )
                specs = [spec for spec in new.plan.evaluators if spec["name"] in self.evaluators]
                notes.append(
                    f"Left out: {counted(len(own), 'case')} whose content changed under the same "
                    f"id, {example}{first_edit(was, now, specs)}. If that does not matter, pass "
                    "keep_edited=True."
                )
            else:
                notes.append(f"Left out: {counted(len(own), 'case')} {why}, {example}.")
        for side, other, scores in zip(SIDES, SIDES[::-1], self._scores, strict=True):
            run = self.sides[side]
            if not (run.stored.finished or run.stop):
                notes.append(f"The {side} is unfinished.")
            if crashes := scores["row"][scores["status"] == AGENT_ERROR].nunique():
                notes.append(
                    f"The {side} gave no answer on {counted(crashes, 'row')}, counted against it."
                )
            if alone := [e for e in run.evaluators if e not in self.sides[other].evaluators]:
                notes.append(f"Not compared, as only the {side} has it: {', '.join(alone)}.")
        return notes + scale_notes(self._unscaled, len(self.table))

    def _scores_of(self, side: str) -> pd.DataFrame:
        """A side's scores, with `case` and `evaluator` numbered alike on both."""
        run = self.sides[side]
        scores, kept = run.planned_scores, np.flatnonzero(self._kept)
        case = np.full(run.plan.cases, -1)
        case[self._cases[side].to_numpy()[kept]] = kept
        evaluator = pd.Index(self.evaluators).get_indexer(run.evaluators)
        # A question has one verdict for all, in whose place its labels come.
        asked = np.array([spec["kind"] == "human" for spec in run.plan.evaluators])
        if (waiting := asked[scores["evaluator"]] & (scores["status"] == NOT_APPLICABLE)).any():
            scores = scores.copy()
            scores.loc[waiting, ["status", "passed"]] = OK, 1.0
        scores = scores.drop(columns=["agent", "repeat"]).assign(
            case=case[scores["case"]],
            evaluator=evaluator[scores["evaluator"]],
            sample_weight=run.sample_weights[scores["case"]],
        )
        shared = (scores["case"] >= 0) & (scores["evaluator"] >= 0)
        return scores if shared.all() else scores[shared]

    def __repr__(self) -> str:
        return "\n".join([compare_display.headline(self), *self.sentences, *self.notes])

    def _repr_html_(self) -> str:
        return compare_display.as_html(self)
