"""Why a rate moved: the agent, the judge or the traffic."""

from __future__ import annotations

import numpy as np
import pandas as pd

from workbench.monitoring.fields import describes_agent
from workbench.stats.changes import mix_effect, people_saw_it, z_between
from workbench.stats.intervals import Clusters
from workbench.text.wording import counted, percent

MOSTLY = 2 / 3
CLEAR_Z = 3.0
EDITED = "judge", "The evaluator was edited at that time."

Cause = tuple[str, str]
"""`agent`, `judge`, `traffic` or `unclear`, and the evidence as a sentence."""


def cause_of(measure: str, rows: pd.DataFrame, fields: pd.DataFrame) -> Cause:
    """Return why a measure moved. `rows` are one evaluator's verdicts, `later` after the change."""
    period, later = rows["period"], rows["later"]
    at_the_change = period.between(period[~later].max(), period[later].min())
    edited = EDITED if rows["version"][at_the_change].nunique() > 1 else None
    if measure == "agreement":
        return edited or _agreement_cause(rows.dropna(subset="agreement"), fields)
    moved = _difference(rows, "passed")
    if -_difference(rows, "crashed") / moved >= MOSTLY:
        return "agent", f"Its errors went {_from_to(rows, 'crashed')} of traces."
    if mix := _mix_cause(rows, "passed", fields):
        return mix
    labelled = rows.dropna(subset="people")
    gap = (labelled["passed"] - labelled["people"]).to_numpy()
    after, weight, cluster = (labelled[name].to_numpy() for name in ("later", "weight", "cluster"))
    saw = people_saw_it(moved, after, gap, weight, cluster)
    if edited and not saw:
        return edited
    where = _group_sentence(rows, fields)
    if saw is None and rows["is_code"].all():
        rest = f".{where}" if where else ", and no field accounts for it."
        return "agent", f"The check is code and has not changed{rest}"
    if saw is None:
        count = counted(labelled["later"].sum(), "label")
        return "unclear", (
            f"{where.strip() or 'No field accounts for it.'} With {count} since then, the agent "
            "can't be told from the judge: label more from before and after."
        )
    theirs = f"their pass rate went {_from_to(labelled, 'people')}.{where}"
    if saw:
        return "agent", f"People see it too: {theirs}"
    return "judge", f"People don't see it: {theirs}"


def _agreement_cause(labelled: pd.DataFrame, fields: pd.DataFrame) -> Cause:
    if mix := _mix_cause(labelled, "agreement", fields):
        return mix
    rate, n = _rates_and_sizes(labelled, "people")
    counts = rate[0] * n[0], n[0], rate[1] * n[1], n[1]
    people, judge = _difference(labelled, "people"), _difference(labelled, "passed")
    said = f"People's pass rate went {_from_to(labelled, 'people')}"
    if abs(z_between(*counts)) > CLEAR_Z and abs(people) > abs(judge):
        if mix := _mix_cause(labelled, "people", fields):
            return mix
        return "agent", f"{said}, and the judge misses some of that."
    return "judge", f"{said}, and the judge's {_from_to(labelled, 'passed')} on the same traces."


def _mix_cause(rows: pd.DataFrame, column: str, fields: pd.DataFrame) -> Cause | None:
    """The field whose changing shares account for most of a change, if there is one."""
    later, value, weight = (rows[name].to_numpy() for name in ("later", column, "weight"))
    moved, found = _difference(rows, column), []
    for name in fields if moved else ():
        group, values = pd.factorize(fields[name].to_numpy()[rows.index])
        effect, most, shares = mix_effect(group, later, value, weight)
        # If nearly all the later values are new, as with a date, there is nothing to compare.
        comparable = np.isin(group[later], group[~later]).mean() > 0.2
        if effect / moved >= MOSTLY and (comparable or describes_agent(name)):
            span = f"from {percent(shares[0])} to {percent(shares[1])} of traces"
            said = f'{name} "{values[most]:.60}" went {span}'
            found.append((describes_agent(name), min(effect / moved, 1), said))
    if not found:
        return None
    of_the_agent, share, said = max(found)
    accounts = "all" if share > 0.95 else f"about {round(share, 1):.0%}"
    sentence = f"The share with {said}, which accounts for {accounts} of it."
    return "agent" if of_the_agent else "traffic", sentence


@np.errstate(divide="ignore", invalid="ignore")
def _group_sentence(rows: pd.DataFrame, fields: pd.DataFrame) -> str:
    """A sentence to add, if one group's rate clearly moved and the others' hardly did."""
    later, passed, weight = (rows[name].to_numpy() for name in ("later", "passed", "weight"))
    moved, found = _difference(rows, "passed"), []
    # The share of their effective number that rows keep despite clustering, before and after.
    efficiency = _rates_and_sizes(rows, "passed")[1] * np.bincount(later, weight**2)
    efficiency /= np.bincount(later, weight) ** 2
    for name in fields:
        group, values = pd.factorize(fields[name].to_numpy()[rows.index])
        cell, size = later * len(values) + group, 2 * len(values)
        sums = [np.bincount(cell, w, size) for w in (weight, weight * passed, weight**2)]
        inside = np.reshape(sums, (3, 2, -1))
        # The axes of each: inside or outside the group, before or after, and the group.
        total, hits, squares = np.stack([inside, inside.sum(2, keepdims=True) - inside], axis=1)
        rate, n = hits / total, total**2 / squares * efficiency[:, None]
        here, elsewhere = (rate[:, 1] - rate[:, 0]) / moved
        noise = np.sqrt(((rate * (1 - rate) + 1 / n) / n).sum((0, 1))) / abs(moved)
        z = (here - elsewhere) / noise
        for at in np.flatnonzero((z > CLEAR_Z) & (abs(elsewhere) < 1 - MOSTLY)):
            spans = [f"from {percent(a)} to {percent(b)}" for a, b in rate[:, :, at]]
            said = f' Where {name} is "{values[at]:.60}" it went {spans[0]}'
            found.append((z[at], f"{said}, and elsewhere {spans[1]}."))
    return max(found)[1] if found else ""


def _rates_and_sizes(rows: pd.DataFrame, column: str) -> tuple[np.ndarray, np.ndarray]:
    """A rate and its effective number of rows, before the change and after it."""
    sides = Clusters(rows["later"], rows["cluster"], rows[column], rows["weight"], 2)
    return sides.mean, sides.effective_rows()


def means_before_and_after(rows: pd.DataFrame, column: str) -> tuple[float, float]:
    """A column's weighted mean before the change, and after it."""
    before, after = (
        float(np.average(side[column], weights=side["weight"]))
        for _, side in rows.dropna(subset=column).groupby("later")
    )
    return before, after


def _difference(rows: pd.DataFrame, column: str) -> float:
    """Return the mean after less the mean before. It is never 0, since callers divide by it."""
    before, after = means_before_and_after(rows, column)
    return after - before or 1e-12


def _from_to(rows: pd.DataFrame, column: str) -> str:
    before, after = means_before_and_after(rows, column)
    return f"from {percent(before)} to {percent(after)}"
