"""Scores of imported traces, in the form in which the tool that they came from takes them back."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple
from uuid import NAMESPACE_URL, uuid5

from workbench.analysis.reader import RunReader
from workbench.errors import InputError, choices
from workbench.records import digest
from workbench.tables.cells import plain
from workbench.tables.sessions import SESSIONS, TRACE_IDS
from workbench.tables.writer import write_table
from workbench.text.json_values import as_text
from workbench.text.verdicts import pass_or_fail

_PROJECT = "langsmith_project_id"
_EACH_TRACE = "To score each trace, evaluate the traces without wb.load_conversations."


class _Feedback(NamedTuple):
    trace: str
    """For a score of a whole conversation, this is its session's id."""
    span: str | None
    name: str
    value: bool | float | str
    reason: str | None
    version: str
    kind: str
    fields: dict[str, Any]

    @property
    def session_fields(self) -> set[str]:
        """The fields that name the session, if the score is of a conversation and not a trace."""
        if self.span and not self.fields.get(TRACE_IDS):
            return set()
        return {name for name in SESSIONS if as_text(self.fields.get(name)) == self.trace}


def export_scores(run: RunReader, path: Path, tool: str) -> Path:
    """Write a line for each score. One that is `n/a` or an `error` has nothing to send."""
    if tool not in _FORMS:
        raise InputError(f"to is {tool!r}. {choices(str(tool), _FORMS)}")
    if path.suffix.lower() not in (".json", ".jsonl"):
        raise InputError(f"{path.name}: scores for {tool} are saved as .jsonl or .json.")
    if len(run.agents) > 1 or run.plan.agents[run.agents[0]] != digest(None):
        raise InputError(
            "Only scores of the traces' own replies can go back to them, as from "
            'wb.evaluate(traces, None, evaluators). If the run has those, export run["recorded"].'
        )
    rows = (_FORMS[tool](each) for each in _feedback(run))
    return write_table([{k: v for k, v in row.items() if v is not None} for row in rows], path)


def _feedback(run: RunReader) -> Iterator[_Feedback]:
    kinds = {spec["name"]: spec["kind"] for spec in run.plan.evaluators}
    scores = run.scores_frame()
    has_category = "case_category" in scores or "category" not in run.fields
    scored = scores[scores["status"].isin(["ok", "agent_error"]) & (scores["repeat"] == 0)]
    for row in map(plain, scored.to_dict("records")):
        evaluator, span = row["evaluator"], row.get("span_id")
        trace = row["case_id"].removesuffix(f"-{span}")
        parts = ("passed", "category", "value") if has_category else ("passed", "value")
        given = [part for part in parts if row.get(part) is not None]
        for part in given:
            name = evaluator if part == given[0] else f"{evaluator}_{part}"
            about = row["reason"] or None, row["version"], kinds[evaluator]
            yield _Feedback(trace, span and str(span), name, row[part], *about, row)


def _for_langfuse(score: _Feedback) -> dict[str, Any]:
    """The arguments of `create_score`. A score with the id of an earlier one replaces it."""
    value = score.value
    kind = {bool: "BOOLEAN", str: "CATEGORICAL"}.get(type(value), "NUMERIC")
    if not (named_by := score.session_fields):
        is_a_later_request = score.trace != score.fields["case_id"]
        target = {
            "trace_id": score.trace,
            "observation_id": score.span if is_a_later_request else None,
        }
    elif named_by <= {"conversation_id", "thread_id"}:
        raise InputError(
            f'Langfuse takes a conversation\'s score for a session, but "{score.trace}" is not '
            f'known to be one: its traces have no "session.id". {_EACH_TRACE}'
        )
    else:
        target = {"session_id": score.trace}
    return {
        "score_id": str(uuid5(NAMESPACE_URL, f"{score.fields['case_id']}/{score.name}")),
        **target,
        "name": score.name,
        "value": value if isinstance(value, str) else float(value),
        "data_type": kind,
        "comment": score.reason,
        "metadata": {"version": score.version},
    }


def _for_langsmith(score: _Feedback) -> dict[str, Any]:
    """The arguments of `create_feedback`, which takes scores with at most four decimals."""
    value = score.value
    said = {"value": value} if isinstance(value, str) else {"score": round(float(value), 4)}
    project = score.fields.get(_PROJECT)
    if not score.session_fields:
        target = {"run_id": score.span or score.trace, "trace_id": score.trace}
    elif project:
        target = {"thread_id": score.trace}
    else:
        raise InputError(
            f'LangSmith takes a conversation\'s score with its project, but "{score.trace}" has no '
            f"{_PROJECT}. Add that column to the traces. {_EACH_TRACE}"
        )
    return {
        **target,
        "session_id": project,
        "key": score.name,
        **said,
        "comment": score.reason,
        "source_info": {"version": score.version},
    }


def _for_phoenix(score: _Feedback) -> dict[str, Any]:
    """An item for `log_span_annotations`. It replaces the span's earlier one of that name."""
    if score.session_fields:
        raise InputError(
            f'Phoenix takes these scores for spans, but "{score.trace}" is a whole conversation. '
            f"{_EACH_TRACE}"
        )
    if score.span is None:
        raise InputError(
            f'Phoenix takes scores for spans, but the case "{score.trace}" has no span_id. Keep '
            "that column of the traces."
        )
    value = score.value
    result: dict[str, Any] = {"label": value} if isinstance(value, str) else {"score": float(value)}
    if isinstance(value, bool):
        result["label"] = pass_or_fail(value)
    return {
        "span_id": score.span,
        "name": score.name,
        "annotator_kind": score.kind.upper(),
        "result": result | ({"explanation": score.reason} if score.reason else {}),
        "metadata": {"version": score.version},
    }


_FORMS: dict[str, Callable[[_Feedback], dict[str, Any]]] = {
    "langfuse": _for_langfuse,
    "langsmith": _for_langsmith,
    "phoenix": _for_phoenix,
}
