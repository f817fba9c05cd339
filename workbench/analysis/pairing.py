"""Which evaluators and cases of two runs can be held against each other."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from workbench.analysis.clustering import scripts_by_position
from workbench.analysis.correcting import labelled
from workbench.analysis.reader import OK, RunReader
from workbench.analysis.served import check_same_judges
from workbench.errors import InputError, choices, excerpt, one_or_more
from workbench.evaluators.question import Question
from workbench.records import Case, EvaluatorSpec, dump_json
from workbench.store.cases import case_contents, positions_without_messages
from workbench.tables.scripts import SCRIPT_ID, TURN
from workbench.text.words import GROUPING

SIDES = ("baseline", "candidate")
_IN_THE_HASH = {"expected", "expected_tool_calls"}


def shared_evaluators(
    baseline: RunReader, candidate: RunReader, wanted: str | Sequence[str] | None
) -> list[EvaluatorSpec]:
    """The descriptions of those that scored both sides. Each must be the same version in both."""
    old, new = _scoring(baseline), _scoring(candidate)
    shared = [name for name in old if name in new]
    if not shared:
        raise InputError(
            "The runs have no evaluator in common. Score both with the same ones: "
            "baseline.rescore(evaluators)."
        )
    counted = {*baseline.only_categories} & {*candidate.only_categories}
    ranked = [name for name in shared if name not in counted]
    names = list(dict.fromkeys(one_or_more(wanted or ranked or shared)))
    for name in names:
        if name in counted:
            raise InputError(
                f'"{name}" gives categories, of which none is better. Give it passing=[...], or '
                "read each side's run.categories()."
            )
        if name not in shared:
            raise InputError(f'"{name}" did not score both runs. {choices(str(name), shared)}')
    if edited := [name for name in names if old[name]["version"] != new[name]["version"]]:
        raise InputError(
            f"The runs were scored by different versions of {', '.join(edited)}, so a difference "
            "could be the evaluator's and not the agent's. Score the old outputs with the new "
            "evaluators: wb.compare(baseline.rescore(evaluators), candidate). Or choose others "
            "with evaluators=[...]."
        )
    check_same_judges(baseline, candidate, [new[name].get("score_of", name) for name in names])
    return [new[name] for name in names]


def _scoring(run: RunReader) -> dict[str, EvaluatorSpec]:
    """By name, its evaluators, less the questions that no random, blind label answers."""
    specs = run.plan.evaluators
    answered = labelled(run) if any(each["kind"] == "human" for each in specs) else {}
    return {
        each["name"]: each for each in specs if each["kind"] != "human" or each["name"] in answered
    }


def matched_cases(
    baseline: RunReader, candidate: RunReader, specs: list[EvaluatorSpec]
) -> pd.DataFrame:
    """Every `case_id`, with its position on each side (or -1), and whether it was `edited`."""
    ids = pd.Index(baseline.case_ids, dtype=object)
    if baseline.plan.cases_hash == candidate.plan.cases_hash:
        place = np.arange(len(ids))
        return pd.DataFrame(
            {"case_id": ids, "baseline": place, "candidate": place, "edited": False}
        )
    others = pd.Index(candidate.case_ids, dtype=object)
    every, old = ids, np.arange(len(ids))
    new = old
    if not ids.equals(others):
        every = ids.append(others[ids.get_indexer(others) < 0])
        old, new = ids.get_indexer(every), others.get_indexer(every)
    if not (both := (old >= 0) & (new >= 0)).any():
        raise InputError(
            f'The runs have no case in common: one has ids like "{ids[0]}", and the other like '
            f'"{others[0]}". Cases are paired by id, so give them the same ids in both.'
        )
    edited = both & (_contents(baseline, specs)[old] != _contents(candidate, specs)[new])
    if edited.any():
        edited &= ~(
            _broke_off(baseline, old, candidate, new) | _broke_off(candidate, new, baseline, old)
        )
    if edited.any() and SCRIPT_ID in baseline.fields:
        # The turns after a reworded one are in another conversation.
        reworded = both & (_contents(baseline, [])[old] != _contents(candidate, [])[new])
        marked = np.isin(np.arange(len(ids)), old[reworded])
        edited |= both & in_same_script(baseline, marked, later_only=True)[old]
    return pd.DataFrame({"case_id": every, "baseline": old, "candidate": new, "edited": edited})


def _broke_off(run: RunReader, own: np.ndarray, other: RunReader, theirs: np.ndarray) -> np.ndarray:
    """Which pairs are of a conversation that is whole in `other`, and has no output in `run`.

    A whole one is all output. One that broke off is kept as its case's messages, and is no edit.
    """
    failed = np.setdiff1d(
        run.rows["case"][run.rows["status"] != OK], positions_without_messages(run.stored)
    )
    return np.isin(own, failed) & np.isin(theirs, positions_without_messages(other.stored))


def first_edit(old: Case, new: Case, specs: list[EvaluatorSpec]) -> str:
    """Words that say how two cases with one id differ, in what they ask or `specs` read."""
    read = {name for spec in specs for name in Question.from_description(spec).variables}
    own = ("input", "expected", "expected_tool_calls", "criteria", "key_points")
    for name in *own, *sorted(read):
        was, now = (getattr(c, name) if name in own else c.fields.get(name) for c in (old, new))
        if _text(was) != _text(now):
            was, now = (excerpt(dump_json(each), 60) for each in (was, now))
            return f", whose {name} went from {was} to {now}"
    return ""


def in_same_script(run: RunReader, marked: np.ndarray, later_only: bool = False) -> np.ndarray:
    """Which cases are `marked`, or are other turns of a script that has a marked one."""
    if TURN not in run.fields or not (scripts := scripts_by_position(run.fields)):
        return marked
    turn = pd.to_numeric(run.fields[TURN], errors="coerce")
    first = turn.where(marked).groupby(pd.Series(scripts).reindex(turn.index)).transform("min")
    return marked | (turn >= (first if later_only else first * 0)).to_numpy()


def _contents(run: RunReader, specs: list[EvaluatorSpec]) -> np.ndarray:
    """For each case, what it asks and all that these evaluators read of it."""
    read = {
        (spec["name"], name)
        for spec in specs
        for name in Question.from_description(spec).variables
        if name not in _IN_THE_HASH
    }
    in_record = sorted({name for _, name in read} & {"criteria", "key_points"})
    contents = np.array(case_contents(run.stored, in_record), object)
    for own, name in sorted(read):
        for field in (f"{own}/{name}", name, f"case_{name}"):
            if field in run.fields:
                values = run.fields[field].map(_text, na_action="ignore")
                contents += values.to_numpy(object, na_value="")
    return contents


def _text(value: Any) -> str:
    """The same for 3000, for the 3000.0 of a column with gaps, and for a CSV file's "3,000"."""
    return "\x1f" + GROUPING.sub("", str(value)).removesuffix(".0")  # pandas 2 ends a key at NUL.
