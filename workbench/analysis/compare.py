"""`wb.compare`: did the change help?"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from workbench.analysis import compare_display
from workbench.analysis.clustering import joined
from workbench.analysis.compare_labels import People
from workbench.analysis.pairing import matched_cases, shared_evaluators, two_sides
from workbench.analysis.reader import AGENT_ERROR, ERROR, NOT_APPLICABLE, OK
from workbench.analysis.served import changed_model_notes
from workbench.analysis.unscored import counted_scores, due_from_all
from workbench.errors import InputError, choices, one_or_more
from workbench.run import Run
from workbench.stats.paired import paired, sentence
from workbench.store.runs import among
from workbench.text.wording import counted, one_line

SIDES = ("baseline", "candidate")


def compare(
    baseline: Run | str,
    candidate: Run | str | None = None,
    *,
    evaluators: str | Sequence[str] | None = None,
    lower_is_better: str | Sequence[str] = (),
    keep_edited: bool = False,
    answered_only: bool = False,
) -> Comparison:
    """Is the candidate better or worse than the baseline, on the cases that both were given?

    A verdict holds however rows with no score would have fallen, and rests on people's labels where
    both sides have them.

    Args:
        baseline: A run, its name or `run["agent name"]`. Alone, two agents' run gives both sides.
        candidate: The other side.
        evaluators: The names of those to compare; otherwise, all that scored both sides.
        lower_is_better: The names of your own evaluators whose number is a cost.
        keep_edited: Also pair cases whose content changed under the same id.
        answered_only: Leave out the agents' errors, which otherwise count as failures.
    """
    sides = two_sides(baseline, candidate)
    specs = shared_evaluators(*sides, evaluators)
    costs = one_or_more(lower_is_better)
    for name in costs:
        if name not in (names := [spec["name"] for spec in specs]):
            raise InputError(f'"{name}" is not being compared. {choices(str(name), names)}')
    cases = matched_cases(*sides, specs)
    cases = cases.assign(edited=cases["edited"] & (not keep_edited))
    return Comparison(*sides, specs, cases, costs, answered_only)


def _first_name(run: Run) -> str | None:
    """The name of the run that made its outputs."""
    made = run.stored.origin_run()
    return made.name if made else None


class Comparison:
    """`table` has each evaluator's verdict, `changed` the cases that moved, `left_out` the rest."""

    def __init__(
        self,
        baseline: Run,
        candidate: Run,
        specs: list[dict[str, Any]],
        cases: pd.DataFrame,
        lower_is_better: list[str],
        answered_only: bool,
    ) -> None:
        self.baseline, self.candidate = baseline, candidate
        self.evaluators = [spec["name"] for spec in specs]
        self._cases = cases
        self._kept = ((cases[list(SIDES)] >= 0).all(axis=1) & ~cases["edited"]).to_numpy()
        self.n = int(self._kept.sum())
        """How many cases are paired."""
        if not self.n:
            raise InputError(
                "Every case that the runs share was edited: its conversation, or something that "
                "an evaluator reads, differs. Run both agents on the same cases, or pair them as "
                "they are with keep_edited=True."
            )
        old, new = (self._marks_of(side) for side in SIDES)
        if answered_only:
            old, new = (marks[marks["status"] != AGENT_ERROR] for marks in (old, new))
        # Both sides together, so that a crash costs the same on each.
        marks = pd.concat([old.assign(agent=0), new.assign(agent=1)], ignore_index=True)
        marks = counted_scores(due_from_all(marks), specs, lower_is_better)
        self._marks = marks.iloc[: len(old)], marks.iloc[len(old) :]
        self._clusters = self._joint_clusters()
        scores = marks.assign(
            evaluator=pd.Categorical.from_codes(marks["evaluator"], self.evaluators),
            case_id=marks["case"],
            cluster=self._clusters[marks["case"]],
        )
        costs = [*lower_is_better, *(spec["name"] for spec in specs if spec.get("lower_is_better"))]
        people = People([baseline, candidate], self._marks, self.evaluators, self._clusters)
        found = paired(scores.iloc[: len(old)], scores.iloc[len(old) :], costs, people.differences)
        table, self._label_notes = people.settle(found.table)
        self.table = table.assign(
            lower_is_better=table["evaluator"].isin(costs) & ~table["pass_fail"]
        )
        """One row an evaluator. `diff` is the candidate's figure less the baseline's."""
        self.sentences = [sentence(row) for row in self.table.itertuples()]
        self._moved = found.changed

    def _joint_clusters(self) -> np.ndarray:
        """By case. Cases that are one unit on either side are one here."""
        sides = [
            getattr(self, side).tables.clusters[self._cases[side].to_numpy()] for side in SIDES
        ]
        if np.array_equal(*sides):
            return sides[0]
        kept = np.flatnonzero(self._kept)
        return joined(len(self._cases), [(kept, codes[kept]) for codes in sides])

    @cached_property
    def names(self) -> tuple[str, str]:
        """What to call each side: whatever tells them apart."""
        old, new = self.baseline, self.candidate
        for names in (
            (old.name, new.name),
            (_first_name(old), _first_name(new)),
            (old.agents[0], new.agents[0]),
        ):
            if names[0] and names[1] and names[0] != names[1]:
                return names[0], names[1]
        return SIDES

    @cached_property
    def flips(self) -> pd.DataFrame:
        """`changed` without its texts, and with the row of each side that shows the change best."""
        moved = self._moved.astype({"case_id": int, "diff": float})
        keys = [pd.Index(self.evaluators).get_indexer(moved["evaluator"]), moved["case_id"]]
        wanted, rose = pd.MultiIndex.from_arrays(keys), moved["diff"] > 0
        about = self.table.set_index("evaluator").reindex(self.evaluators)
        cost, pass_fail = (about[name].to_numpy(bool) for name in ("lower_is_better", "pass_fail"))
        rows = {}
        for side, marks, high in zip(SIDES, self._marks, (~rose, rose), strict=True):
            marks = marks[marks["case"].isin(moved["case_id"])]
            score = marks["passed"].where(pass_fail[marks["evaluator"]], marks["value"])
            ordered = marks.loc[score.dropna().sort_values(kind="stable").index]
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
        stored = self.candidate.stored
        positions = stored.plan.place(frame["candidate_row"].to_numpy())[1]
        cases = stored.cases(np.unique(positions))
        frame["input"] = [cases[position].input for position in positions]
        for side in SIDES:
            run, rows = getattr(self, side), frame.pop(f"{side}_row")
            outputs = run.stored.outputs(rows.unique())
            found = run.stored.select("row, evaluator, reason", "scores", *among("row", {*rows}))
            reasons = {(row, run.evaluators[number]): reason for row, number, reason in found}
            frame[f"{side}_output"] = [outputs[r].text if r in outputs else None for r in rows]
            keys = zip(rows, frame["evaluator"], strict=True)
            frame[f"{side}_reason"] = [reasons[key] for key in keys]
        return frame

    @cached_property
    def left_out(self) -> pd.DataFrame:
        """`case_id evaluator why`, for each case (or, with an evaluator, score) that is missing."""
        cases = self._cases
        whole = {
            "only in the baseline": cases["candidate"] < 0,
            "only in the candidate": cases["baseline"] < 0,
            "edited": cases["edited"],
        }
        rows = [(id, None, why) for why, which in whole.items() for id in cases["case_id"][which]]
        ids = cases["case_id"].to_numpy()
        for side, marks in zip(SIDES, self._marks, strict=True):
            broken = marks.loc[marks["status"] == ERROR, ["case", "evaluator"]].to_numpy()
            rows += [(ids[c], self.evaluators[e], f"error in the {side}") for c, e in broken]
        return pd.DataFrame(rows, columns=["case_id", "evaluator", "why"])

    @cached_property
    def notes(self) -> list[str]:
        """What a reader must know before trusting the verdicts."""
        notes = self._label_notes + changed_model_notes(self.baseline, self.candidate)
        for why, own in self.left_out.groupby("why", sort=False):
            example = f'such as "{one_line(own["case_id"].iloc[0])}"'
            if why.startswith("error"):
                notes.append(
                    f"The {why.split()[-1]} lacks {counted(len(own), 'score')}, on rows {example}. "
                    "A verdict must hold however those would have fallen."
                )
            else:
                why = {"edited": "whose content changed under the same id"}.get(why, why)
                notes.append(f"Left out: {counted(len(own), 'case')} {why}, {example}.")
        for side, other, marks in zip(SIDES, SIDES[::-1], self._marks, strict=True):
            run = getattr(self, side)
            if not run.finished:
                notes.append(f"The {side} is unfinished.")
            if crashes := marks["row"][marks["status"] == AGENT_ERROR].nunique():
                notes.append(f"The {side} failed on {counted(crashes, 'row')}, counted against it.")
            if alone := [e for e in run.evaluators if e not in getattr(self, other).evaluators]:
                notes.append(f"Not compared, as only the {side} has it: {', '.join(alone)}.")
        return notes

    def _marks_of(self, side: str) -> pd.DataFrame:
        """A side's scores, with `case` and `evaluator` numbered alike on both."""
        run: Run = getattr(self, side)
        marks, kept = run.tables.due, np.flatnonzero(self._kept)
        case = np.full(run.stored.plan.cases, -1)
        case[self._cases[side].to_numpy()[kept]] = kept
        evaluator = pd.Index(self.evaluators).get_indexer(run.evaluators)
        # A question has one verdict for all, in whose place its labels come.
        asked = np.array([spec["kind"] == "human" for spec in run.stored.plan.evaluators])
        if (waiting := asked[marks["evaluator"]] & (marks["status"] == NOT_APPLICABLE)).any():
            marks = marks.copy()
            marks.loc[waiting, ["status", "passed"]] = OK, 1.0
        marks = marks.drop(columns=["agent", "repeat"]).assign(
            case=case[marks["case"]],
            evaluator=evaluator[marks["evaluator"]],
            sample_weight=run.tables.sample_weights[marks["case"]],
        )
        shared = (marks["case"] >= 0) & (marks["evaluator"] >= 0)
        return marks if shared.all() else marks[shared]

    def __repr__(self) -> str:
        return "\n".join([compare_display.headline(self), *self.sentences, *self.notes])

    def _repr_html_(self) -> str:
        return compare_display.as_html(self)
