"""Which words were misheard: in one transcript, and most often across a run."""

from __future__ import annotations

import re
from collections import defaultdict
from itertools import groupby
from typing import TYPE_CHECKING

from rapidfuzz.distance import Levenshtein

from workbench.errors import InputError
from workbench.run import Run

if TYPE_CHECKING:
    import pandas as pd

_CHANGE = re.compile(r"(?=\[-|\{\+)(?:\[-(.*?)-\])?(?:\{\+(.*?)\+\})?")


def word_diff(said: list[str], heard: list[str]) -> str:
    """Such as `a [-cat-]{+bat+} sat`, from normalised words, which hold no brackets."""
    pieces = []
    for same, steps in groupby(Levenshtein.opcodes(said, heard), lambda step: step.tag == "equal"):
        run = list(steps)
        missed = " ".join(said[run[0].src_start : run[-1].src_end])
        added = " ".join(heard[run[0].dest_start : run[-1].dest_end])
        pieces.append(
            missed if same else (missed and f"[-{missed}-]") + (added and f"{{+{added}+}}")
        )
    return " ".join(pieces)


def confusions(run: Run, n: int | None = 20) -> pd.DataFrame:
    """The `n` commonest mistakes of each agent: what was `said`, what was `heard`, and where.

    Wrong words that are side by side count as one mistake.
    """
    import pandas as pd

    from workbench.run import checked_run

    run = checked_run(run)
    diffs = [each["name"] for each in run.stored.plan.evaluators if each.get("reason_is_diff")]
    if not diffs:
        raise InputError(
            "The run has no word error rate. Make one with compare_stt or compare_tts."
        )
    scores = run.scores[(run.scores["evaluator"] == diffs[0]) & (run.scores["status"] == "ok")]
    found = defaultdict(list)
    for agent, case_id, diff in scores[["agent", "case_id", "reason"]].itertuples(index=False):
        for said, heard in _CHANGE.findall(diff):
            found[agent, said, heard].append(case_id)
    rows = [(*mistake, len(cases), cases[0]) for mistake, cases in found.items()]
    table = pd.DataFrame(rows, columns=["agent", "said", "heard", "count", "first_case"])
    table = table.sort_values("count", ascending=False, kind="stable")
    return (table if n is None else table.groupby("agent").head(n)).reset_index(drop=True)
