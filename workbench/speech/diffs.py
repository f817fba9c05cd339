"""Which words were misheard: in one transcript, and most often across a run."""

from __future__ import annotations

import re
from collections import defaultdict
from itertools import groupby
from typing import TYPE_CHECKING

from rapidfuzz.distance import Levenshtein

from workbench.errors import InputError
from workbench.run import Run, checked_run

if TYPE_CHECKING:
    import pandas as pd

_CHANGE = re.compile(r"(?=\[-|\{\+)(?:\[-(.*?)-\])?(?:\{\+(.*?)\+\})?")


def word_diff(said: list[str], heard: list[str]) -> str:
    """Return a diff such as `a [-cat-]{+bat+} sat`. Normalised words hold no brackets."""
    pieces = []
    for same, steps in groupby(Levenshtein.opcodes(said, heard), lambda step: step.tag == "equal"):
        run = list(steps)
        missed = " ".join(said[run[0].src_start : run[-1].src_end])
        added = " ".join(heard[run[0].dest_start : run[-1].dest_end])
        if same:
            pieces.append(missed)
        else:
            pieces.append((f"[-{missed}-]" if missed else "") + (f"{{+{added}+}}" if added else ""))
    return " ".join(pieces)


def changes(diff: str) -> list[tuple[str, str]]:
    """Return what was said and what was heard, at each change in a `word_diff`."""
    return _CHANGE.findall(diff)


def confusions(run: Run, n: int | None = 20) -> pd.DataFrame:
    """List each agent's commonest mistakes. Wrong words side by side count as one.

    Args:
        run: A run from `compare_stt` or `compare_tts`.
        n: The most mistakes to list for each agent, or None for all.

    Returns:
        A frame with the columns `agent`, `said`, `heard`, `count` and `first_case`.

    Example:
        >>> clips = [{"expected": "I live in Hassan", "output": "I live in Mysuru"}]
        >>> run = wb.speech.compare_stt(clips, None, progress=False)
        >>> wb.speech.confusions(run)[["said", "heard"]].values.tolist()
        [['hassan', 'mysuru']]
    """
    import pandas as pd

    run = checked_run(run)
    diffs = [each["name"] for each in run.stored.plan.evaluators if each.get("reason_is_diff")]
    if not diffs:
        raise InputError(
            "The run has no word error rate. Make one with compare_stt or compare_tts."
        )
    # A word in another script was not misheard.
    name = next((each for each in diffs if each.endswith("_across_scripts")), diffs[0])
    scores = run.scores[(run.scores["evaluator"] == name) & (run.scores["status"] == "ok")]
    found = defaultdict(list)
    for agent, case_id, diff in scores[["agent", "case_id", "reason"]].itertuples(index=False):
        for said, heard in changes(diff):
            found[agent, said, heard].append(case_id)
    rows = [(*mistake, len(cases), cases[0]) for mistake, cases in found.items()]
    table = pd.DataFrame(rows, columns=["agent", "said", "heard", "count", "first_case"])
    table = table.sort_values("count", ascending=False, kind="stable")
    shown = (table if n is None else table.groupby("agent").head(n)).reset_index(drop=True)
    if len(shown) == len(table):
        return shown
    from workbench.analysis.findings import findings

    return findings(
        shown, [f"{len(table) - len(shown):,} more are left out. For all, pass n=None."]
    )
