"""How often a case passes every time it is tried."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from workbench.errors import InputError
from workbench.records import Estimate
from workbench.stats.intervals import Figures, rates
from workbench.stats.scales import read_verdicts
from workbench.text.wording import counted, explained, percent_range


def pass_k(
    case: ArrayLike,
    passed: ArrayLike,
    k: int,
    weight: ArrayLike | None = None,
    cluster: ArrayLike | None = None,
    method: Callable[..., Figures] = rates,
) -> Estimate:
    """The chance that a case passes all of `k` tries (pass^k), from one row a try.

    Tries with no verdict are left out, and so are cases that then have fewer than `k`.
    """
    if not isinstance(k, int | np.integer) or k < 1:
        raise InputError(f"k must be a whole number from 1, not {k!r}.")
    verdict = read_verdicts(pd.Series(passed), "passed")
    scored = ~np.isnan(verdict)
    cases = pd.factorize(pd.Series(case)[scored], use_na_sentinel=False)[0]
    tries, passes = np.bincount(cases), np.bincount(cases, verdict[scored])
    enough = tries >= k
    if not enough.any():
        raise InputError(
            f"pass^{k} needs {k} scored repeats of a case, and the most that any has is "
            f"{tries.max(initial=0)}. Evaluate with repeats={k} or more."
        )
    # C(passes, k) / C(tries, k): of all ways to pick k of a case's tries, those that all pass.
    chance = enough.astype(float)
    for drawn in range(k):
        chance *= np.maximum(passes - drawn, 0) / np.maximum(tries - drawn, 1)
    weight = (enough / tries)[cases] * (1 if weight is None else np.asarray(weight)[scored])
    units = cases if cluster is None else np.asarray(cluster)[scored]
    figures = method(np.zeros_like(cases), units, chance[cases], weight=weight, n_groups=1)
    found = [figure[0] for figure in figures]
    sentence = (
        f"A case passes {f'all of {k} tries' if k > 1 else 'one try'} {percent_range(*found)} "
        f"of the time, on {counted(enough.sum(), 'case')}"
    )
    if not enough.all():
        sentence += f"; left out, for too few scored repeats: {counted((~enough).sum(), 'case')}"
    return explained(found[0], found[1], found[2], sentence + ".")
