"""A judge for a failure mode: its name, its prompt, and the labels that the notes imply."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import replace

import pandas as pd

from workbench.annotation.notes import NOTE
from workbench.errors import InputError
from workbench.evaluators.claims import NO_FAULT
from workbench.monitoring.grouping import Mode
from workbench.monitoring.noted import Noted, is_implied
from workbench.records import Case, Label, now
from workbench.store.copies import phrases
from workbench.store.modes import Naming
from workbench.text.wording import one_line


def judge_name(mode: str, taken: Collection[str] = ()) -> str:
    words = re.sub(r"[ -/:-@\[-`{-~…।]", " ", mode).lower().split()[:5]
    first = "no_" + "_".join(words)
    numbered = (f"{first}_{number}" for number in range(2, len(taken) + 2))
    return next(name for name in (first, *numbered) if name not in taken)


def judge_prompt(fault: str) -> str:
    # A note's braces are text, and must not become variables.
    return re.sub(r"\{(?=\{)", "{ ", NO_FAULT + one_line(fault, 400))


def fault_of(mode: Mode, naming: Naming) -> str:
    """What a mode's judge is told to look for. Only tuning notes and a person's words are in it."""
    adds_to_it = naming.typed and not mode.typical.startswith(mode.name.removesuffix("…"))
    return mode.fault or ". ".join(filter(None, [mode.name if adds_to_it else "", mode.typical]))


def check_seal(mode: Mode, fault: str, notes: pd.DataFrame) -> None:
    """Refuse a prompt that would have to come from a sealed note, or that quotes most of one."""
    cure = "Say what goes wrong in your own words, with rename(mode, name, fault=...) or Edit."
    if not fault:
        raise InputError(
            f'Every note of "{mode.name}" is on a sealed conversation, which may test a judge but '
            f"not shape it. {cure} Or read on until it turns up again."
        )
    own = phrases(fault)
    for text in notes["note"][~notes["sealed"]].unique() if own else ():
        own -= phrases(text)
    for text in notes["note"][notes["sealed"]].unique() if own else ():
        if 2 * len(own & phrases(text)) > len(phrases(text)):
            raise InputError(
                f'The prompt would quote "{one_line(text, 80)}", a note on a sealed conversation, '
                f"which could then not test the judge. {cure}"
            )


def implied_labels(
    judge: str, members: pd.DataFrame, noted: Noted, history: list[Label]
) -> list[Label]:
    """Return the labels to append, so that a judge's follow from the notes as they now stand.

    A reader fails an item if a note of theirs on it is in the mode, and otherwise passes it. The
    label is as random and as blind as the reading was. One given for the judge itself is left be.
    """
    members = members[members["is_human"]]
    keys = [members["item"], members["by"].map(str.casefold)]
    faults = members.groupby(keys)["note"].agg(" ".join).to_dict()
    asides = [replace(each, picked="chosen") for each in noted.reasons if _slot(each) in faults]
    wanted = {
        _slot(each): replace(
            each,
            evaluator=judge,
            label=_slot(each) not in faults,
            reason=faults.get(_slot(each), ""),
            version=NOTE.version,
            rubric=NOTE.rubric(Case("")),
            saw=(),
        )
        for each in (*asides, *noted.readings, *noted.sample)
    }
    held = {_slot(each): each for each in history if each.evaluator == judge}
    # A first label keeps its note's time, which is before the judge's: only sealed rows score it.
    labels = [label for slot, label in wanted.items() if slot not in held]
    for slot, old in held.items():
        new = wanted.get(slot, replace(old, label=None, reason=""))
        if is_implied(old) and replace(new, at=old.at) != old:
            labels.append(replace(new, at=now()))
    return labels


def _slot(label: Label) -> tuple[str, str]:
    return label.item, label.rater.casefold()
