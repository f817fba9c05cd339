"""A run as the JSON that `assets/results.js` draws, in a panel or a saved page."""

from __future__ import annotations

from typing import Any

import numpy as np

from workbench.analysis import display
from workbench.analysis.reader import AGENT_ERROR, ERROR, OK, STATUSES
from workbench.evaluators.steps import PLACE
from workbench.messages.conversations import ENDINGS, named_turn, said_by
from workbench.records import Output, text_or_json
from workbench.run import Run
from workbench.store.runs import among
from workbench.tables.cells import as_text
from workbench.text.wording import dollars, duration
from workbench.views.items import item_view

PAGE_SIZE = 50


def overview(run: Run) -> dict[str, Any]:
    """All that stands above the rows."""
    summary = run.summary()
    return {
        "title": run.name or f"Run {run.id}",
        "headline": display.headline(run),
        "notes": display.notes(run),
        "agents": run.agents,
        "evaluators": run.evaluators,
        "numeric": summary["evaluator"][summary["mean"].notna()].unique().tolist(),
        "summary": [
            {"agent": row.agent, "evaluator": row.evaluator, "figure": display.figure(row)}
            | {"interval": display.bar(row)}
            | {"tally": display.tally(row), "aside": display.aside(row)}
            for row in summary.itertuples()
        ],
        "page_size": PAGE_SIZE,
    }


def row_views(run: Run, numbers: np.ndarray) -> list[dict[str, Any]]:
    """These rows in full. A row's `sides` are outputs to show side by side; a run has one."""
    rows, agents = run.tables.rows.loc[numbers], list(run.stored.plan.agents)
    cases, outputs = run.stored.cases(set(rows["case"])), run.stored.outputs(numbers.tolist())
    scores, views = _scores(run, numbers), []
    verdicts = run.tables.outcomes["passed"].loc[numbers].tolist()
    for row, passed in zip(rows.itertuples(), verdicts, strict=True):
        case, output, own = cases[row.case], outputs.get(row.Index), scores.get(row.Index, [])
        side = {
            "agent": agents[row.agent],
            "outcome": _row_outcome(row.status, passed, own, len(run.evaluators)),
            "item": item_view(case, output),
            "error": row.error,
            "usage": _usage(output) if output else "",
            "scores": own,
        }
        if output and "pair" in side["item"]:
            _name_sides(side["item"]["pair"], output, run)
            side["usage"] = ""
        preview = case.input or (case.audio and text_or_json(case.expected or "")) or ""
        if output and output.ended:
            side |= {"row": row.Index, "ended": ENDINGS.get(output.ended, output.ended)}
            preview = preview or said_by("user", output.messages).partition("\n")[0]
            for score in own:
                score["turn"] = score["outcome"] != "passed" and named_turn(score["reason"])
        views.append(
            {
                "case_id": case.id,
                "repeat": row.repeat if run.stored.plan.repeats > 1 else None,
                "preview": preview.strip()[:160],
                "fields": [[name, as_text(value)] for name, value in case.fields.items()],
                "sides": [side],
            }
        )
    return views


def _name_sides(pair: list[dict[str, Any]], output: Output, run: Run) -> None:
    for names in filter(None, (spec.get("sides") for spec in run.stored.plan.evaluators)):
        in_order = (output.measures or {})[PLACE] == 2
        for side, name in zip(pair, names if in_order else names[::-1], strict=True):
            side["title"] += f": {name}"


def _scores(run: Run, numbers: np.ndarray) -> dict[int, list[dict[str, Any]]]:
    scores: dict[int, list[dict[str, Any]]] = {}
    specs = run.stored.plan.evaluators
    scales = [dict(spec["scale"] or ()) for spec in specs]
    for row, evaluator, status, passed, value, reason in run.stored.select(
        "row, evaluator, status, passed, value, reason", "scores", *among("row", numbers.tolist())
    ):
        verdict = "scored" if passed is None else "passed" if passed else "failed"
        scored = status == STATUSES[OK]
        scores.setdefault(row, []).append(
            {
                "evaluator": run.evaluators[evaluator],
                "outcome": verdict if scored else status,
                "value": value,
                "meaning": scales[evaluator].get(value),
                "reason": reason,
                "diff": scored and specs[evaluator].get("reason_is_diff"),
            }
        )
    return scores


def _row_outcome(status: int, passed: Any, scores: list[dict[str, Any]], evaluators: int) -> str:
    if status in (AGENT_ERROR, ERROR):
        return STATUSES[status]
    if isinstance(passed, bool):
        return "passed" if passed else "failed"
    seen = {score["outcome"] for score in scores}
    if "error" in seen:
        return "error"
    if len(scores) < evaluators or seen & {"passed", "failed"}:
        return "pending"
    return "scored" if "scored" in seen else "n/a"


def _usage(output: Output) -> str:
    parts = []
    if output.latency_s is not None:
        parts.append(duration(output.latency_s))
    if output.input_tokens is not None and output.output_tokens is not None:
        parts.append(f"{output.input_tokens:,} tokens in, {output.output_tokens:,} out")
    parts += [f"{name} {display.number(value)}" for name, value in (output.measures or {}).items()]
    if output.cost:
        parts.append(dollars(output.cost))
    return " · ".join(parts)
