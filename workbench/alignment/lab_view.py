"""A lab as the JSON that its panel draws. Rows come from `Lab.tune` and from nowhere else."""

from __future__ import annotations

from collections import Counter
from typing import Any

from workbench.alignment.judge_lab import Half, Lab, LabelledItem
from workbench.alignment.judge_reading import LOCAL
from workbench.analysis.agent_diff import word_diff
from workbench.annotation.session import MAX_REASON_LENGTH
from workbench.evaluators.question import NOT_APPLICABLE
from workbench.records import text_or_json
from workbench.stats.kappa import strength
from workbench.store.versions import NumberedSpec
from workbench.views.items import item_view

PAGE = 50
HALVES: tuple[Half, ...] = ("tune", "sealed")
MIN_SEALED_COMPARED = 10
"""On fewer, the counts of mended and broken rows would give single sealed rows away."""
_PREVIEW_LENGTH = 200


def overview(lab: Lab, against: int | None = None) -> dict[str, Any]:
    """Everything but the rows, for the current version beside `against` or the one before."""
    current, judge = lab.version(), lab.judge
    if against in (None, current["number"]):
        against = lab.earlier()
    before = lab.version(against) if against else None
    names = current["version"], before["version"] if before else None
    pairs = Counter((row.human, row.verdict(names[0])) for row in lab.tune)
    answers = judge.answers
    return {
        "name": judge.name,
        "number": current["number"],
        "prompt": judge.prompt,
        "model": _model(current),
        "needs_model": not LOCAL.fullmatch(current["model"]),
        "answers": answers,
        "allow_na": judge.allow_na,
        "first_error": _first_error(lab, names[0]),
        "scale": judge.scale,
        "choices": judge.choices,
        "variables": sorted({name for row in lab.tune[:PAGE] for name in _variables(row)}),
        "longest_reason": MAX_REASON_LENGTH,
        "set_aside": lab.set_aside,
        "sizes": {half: lab.size(half) for half in HALVES},
        "versions": [
            {name: each[name] for name in ("number", "prompt")}
            | {"model": _model(each)}
            | {half: _figures(lab, half, each["number"]) for half in HALVES}
            for each in lab.described
        ],
        "against": against,
        "diff": before and word_diff(before["prompt"], judge.prompt),
        "change": before and {half: _change(lab, half, before) for half in HALVES},
        "confusion": [[pairs[human, said] for said in answers] for human in answers],
        "counts": Counter(group for row in lab.tune for group in _groups(row, *names)),
    }


def _change(lab: Lab, half: Half, before: NumberedSpec) -> dict[str, Any]:
    """How many rows both versions judged, and what changed on them if that may be shown."""
    names = before["version"], lab.version()["version"]
    n = sum(row.is_comparable(*names) for row in (lab.tune if half == "tune" else lab.sealed))
    if n < (MIN_SEALED_COMPARED if half == "sealed" else 1):
        return {"n": n}
    return {"n": n, **lab.change(half, before["number"])._asdict()}


def _model(version: NumberedSpec) -> str:
    return f"{version['model']}, fitted" if "fit" in version else version["model"]


def _first_error(lab: Lab, version: str) -> str | None:
    verdicts = (row.verdicts[version] for row in lab.tune if version in row.verdicts)
    return next((each["reason"] for each in verdicts if each["status"] == "error"), None)


def people_say(row: LabelledItem) -> Any:
    """Return people's answer, which may be "n/a", or None on a tie."""
    return NOT_APPLICABLE if row.does_not_apply else row.human


def listing(lab: Lab, show: Any, number: int, against: int | None, start: int) -> dict[str, Any]:
    """A page of the rows in a group, or in the cell `[human, judge]` of the confusion matrix."""
    name = lab.version(number)["version"]
    before = lab.version(against)["version"] if against else None
    rows = [
        row
        for row in lab.tune
        if show == [row.human, row.verdict(name)] or show in _groups(row, name, before)
    ]
    start = max(0, min(start, (len(rows) - 1) // PAGE * PAGE))
    page = [
        {
            "item": row.item.id,
            "text": _preview(row),
            "human": people_say(row),
            "judge": row.verdict(name),
            "status": row.verdicts.get(name, {}).get("status"),
            "change": row.change(before, name),
        }
        for row in rows[start : start + PAGE]
    ]
    return {"rows": page, "start": start, "total": len(rows), "page": PAGE}


def detail(lab: Lab, item: str) -> dict[str, Any]:
    """One tuning row: what was said, each person's label, and each version's verdict."""
    row = lab.row(item)
    view = item_view(row.item.case, row.item.output)
    on_view = {"expected", "criteria", "key_points", "expected_tool_calls"}
    return {
        "item": item,
        "case_id": row.item.case.id,
        "view": view,
        "variables": [
            [name, text_or_json(lab.judge.from_case(row.item.case, name))]
            for name in lab.judge.variables
            if name not in on_view
        ],
        "human": people_say(row),
        "labels": [
            {name: getattr(label, name) for name in ("rater", "label", "reason")}
            for label in row.labels
        ],
        "verdicts": [
            {"number": each["number"], "agrees": row.agrees(each["version"])}
            | {name: row.verdicts[each["version"]][name] for name in ("status", "label", "reason")}
            for each in lab.described
            if each["version"] in row.verdicts
        ],
    }


def _figures(lab: Lab, half: Half, number: int) -> dict[str, Any]:
    found = lab.match(half, number)
    figures = {"n": found.n, "note": found.note, "left_out": lab.left_out(half, number)}
    if found.note:
        return figures
    estimates = {name: getattr(found, name) for name in ("agreement", "kappa", "tpr", "tnr")}
    return figures | estimates | {"strength": strength(found.kappa)}


def _groups(row: LabelledItem, version: str, before: str | None) -> list[str]:
    agrees = {False: "disagree", True: "agree", None: "left_out"}[row.agrees(version)]
    return ["all", agrees, *filter(None, [row.change(before, version)])]


def _preview(row: LabelledItem) -> str:
    output = row.item.output
    return (output.text or ", ".join(call["name"] for call in output.tool_calls))[:_PREVIEW_LENGTH]


def _variables(row: LabelledItem) -> list[str]:
    """The references that a prompt may ask for. Fields are not offered: one may hold the label."""
    names = ("expected", "criteria", "key_points")
    return [name for name in names if getattr(row.item.case, name) is not None]
