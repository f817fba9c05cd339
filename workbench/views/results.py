"""A run as the JSON that `assets/results.js` draws, in a panel or a saved page."""

from __future__ import annotations

import math
from typing import Any, NotRequired, TypedDict

import numpy as np

from workbench.agents.pauses import is_pause
from workbench.analysis import display
from workbench.analysis.label_notes import Verdicts, by_people
from workbench.analysis.leaderboard import costs_of
from workbench.analysis.reader import AGENT_ERROR, ERROR, STATUSES
from workbench.messages.conversations import ENDINGS, said_by, turn_in_reason
from workbench.records import Output, text_or_json
from workbench.run import Run
from workbench.spans.trees import as_tree, readable, tree_of
from workbench.text.json_values import as_text
from workbench.text.wording import dollars, duration
from workbench.views.items import PLACE, item_view, spans_view

PAGE_SIZE = 50


class ScoreView(TypedDict):
    evaluator: str
    outcome: str
    value: float | None
    meaning: str | None
    """The category, or what the evaluator's scale calls the value."""
    reason: str
    diff: bool | None
    """Whether the reason is a word diff."""
    turn: NotRequired[int | None]
    """In a conversation, the turn that the reason finds fault with."""


class OutputView(TypedDict):
    agent: str
    outcome: str
    item: dict[str, Any]
    error: str | None
    usage: str
    scores: list[ScoreView]
    row: NotRequired[int]
    ended: NotRequired[str]
    spans: NotRequired[dict[str, Any]]


class RowView(TypedDict):
    case_id: str
    repeat: int | None
    preview: str
    fields: list[list[str]]
    sides: list[OutputView]
    """Outputs to show side by side. A run has one, and a comparison two."""
    changes: NotRequired[list[tuple[str, list[str]]]]
    """In a comparison, what got "worse" or "better", or "moved", as these two outputs show."""
    other_changes: NotRequired[list[tuple[str, list[str]]]]
    """The changes that only other repeats show."""
    chosen_for: NotRequired[str]
    """The evaluator whose change these two outputs were chosen to show."""


def overview(run: Run) -> dict[str, Any]:
    """Return what is shown above the rows."""
    summary, costs = run.summary(), costs_of(run.reader)
    return {
        "title": run.stored.title or f"Run {run.id}",
        "headline": display.headline(run.reader),
        "notes": display.notes(run.reader),
        "agents": run.agents,
        "evaluators": run.evaluators,
        "numeric": summary["evaluator"][summary["mean"].notna()].unique().tolist(),
        "summary": [
            {
                "agent": row.agent,
                "evaluator": row.evaluator,
                "figure": display.result_text(row),
                "is_cost": row.evaluator in costs and math.isnan(row.rate),
                "interval": display.bar(row),
                "tally": display.passed_text(row),
                "aside": display.other_outcomes_text(row),
            }
            for row in summary.itertuples()
        ],
        "page_size": PAGE_SIZE,
    }


def row_views(run: Run, numbers: np.ndarray, people: Verdicts | None = None) -> list[RowView]:
    """Return these rows in full, with any of `people`'s verdicts in the place of evaluators'."""
    rows, agents = run.reader.rows.loc[numbers], list(run.stored.plan.agents)
    cases, outputs = run.stored.cases(set(rows["case"])), run.stored.outputs(numbers.tolist())
    scores = _scores(run, numbers)
    crashes = run.stored.spans(row for row in numbers.tolist() if row not in outputs)
    views: list[RowView] = []
    verdicts = run.reader.outcomes["passed"].loc[numbers].tolist()
    for row, passed in zip(rows.itertuples(), verdicts, strict=True):
        case, output, own = cases[row.case], outputs.get(row.Index), scores.get(row.Index, [])
        if people and _overrule(own, people, row.Index):
            passed = all(score["outcome"] != "failed" for score in own)
        side: OutputView = {
            "agent": agents[row.agent],
            "outcome": _row_outcome(row.status, passed, own, len(run.evaluators)),
            "item": item_view(case, output, spans=False),
            "error": row.error,
            "usage": _usage(output) if output else "",
            "scores": own,
        }
        if is_pause(row.error):
            for each in (side, *own):
                if each["outcome"] == "agent_error":
                    each["outcome"] = "paused"
        if output and output.spans:
            side["spans"] = spans_view(tree_of(case, output))
        elif row.Index in crashes:
            side["spans"] = spans_view(readable(crashes[row.Index]))
        if output and "pair" in side["item"]:
            _name_sides(side["item"]["pair"], output, run)
            side["usage"] = ""
        preview = case.input or text_or_json(case.expected or "")
        if output and output.ended:
            side["row"], side["ended"] = row.Index, ENDINGS.get(output.ended, output.ended)
            preview = preview or said_by("user", output.messages).partition("\n")[0]
            for score in own:
                if score["outcome"] != "passed":
                    score["turn"] = turn_in_reason(score["reason"])
        views.append(
            {
                "case_id": case.id,
                "repeat": row.repeat if run.stored.plan.repeats > 1 else None,
                "preview": preview.strip()[:160],
                "fields": [
                    [name, as_text(value)]
                    for name, value in case.fields.items()
                    if not _is_shown_above(name, value, side["agent"], output)
                ],
                "sides": [side],
            }
        )
    return views


def _overrule(scores: list[ScoreView], people: Verdicts, row: int) -> bool:
    """Put people's verdicts in a row's scores. Return whether that makes all of them known."""
    labelled = [score for score in scores if (row, score["evaluator"]) in people]
    for score in labelled:
        passed = people[row, score["evaluator"]]
        score["reason"] = by_people(passed, score["outcome"], score["reason"])
        score["outcome"] = "passed" if passed else "failed"
    return bool(labelled) and all(score["outcome"] != "error" for score in scores)


def _is_shown_above(name: str, value: Any, agent: str, output: Output | None) -> bool:
    """Whether a field holds the case's spans, or each agent's recorded output."""
    if output and isinstance(value, dict) and value.get(agent) == output.text:
        return True
    return name == "spans" and bool(as_tree(value))


def _name_sides(pair: list[dict[str, Any]], output: Output, run: Run) -> None:
    """Add each agent's name to the title of its reply, in a run of pairs."""
    for names in filter(None, (spec.get("sides") for spec in run.stored.plan.evaluators)):
        in_order = (output.measures or {})[PLACE] == 2
        for side, name in zip(pair, names if in_order else names[::-1], strict=True):
            side["title"] += f": {name}"


def _scores(run: Run, numbers: np.ndarray) -> dict[int, list[ScoreView]]:
    by_row: dict[int, list[ScoreView]] = {}
    specs = run.stored.plan.evaluators
    scales: list[dict[Any, str]] = [dict(spec["scale"] or ()) for spec in specs]
    for score in run.stored.scores(numbers.tolist()):
        verdict = "scored" if score.passed is None else "passed" if score.passed else "failed"
        is_scored = score.status == "ok"
        by_row.setdefault(score.row, []).append(
            {
                "evaluator": specs[score.evaluator]["name"],
                "outcome": verdict if is_scored else score.status,
                "value": score.value,
                "meaning": score.category or scales[score.evaluator].get(score.value),
                "reason": score.reason,
                "diff": is_scored and specs[score.evaluator].get("reason_is_diff"),
            }
        )
    return by_row


def _row_outcome(status: int, passed: Any, scores: list[ScoreView], evaluators: int) -> str:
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
