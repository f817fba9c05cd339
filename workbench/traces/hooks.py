"""A user's `redact` hook. A part that it may not know of is withheld, unless it saw that part."""

from __future__ import annotations

from collections.abc import Callable
from copy import deepcopy
from typing import Any, NamedTuple

from workbench.evaluators.redaction import CALLS, mark_changes
from workbench.records import ToolCall, text_or_json
from workbench.spans.trees import as_tree, outermost, with_texts, withheld
from workbench.tables.schema import OUTLINE

Record = dict[str, Any]
Redact = Callable[[Record], Record | None]


class Draft(NamedTuple):
    """A trace that is not yet masked or cut."""

    record: Record
    fields: list[str]
    is_recalled: bool
    """Its history came from a graph's state, and not from its arguments."""
    recovered: list[int]
    """The places of the calls that are known only from a model's prompts."""


def after_hook(draft: Draft, redact: Redact) -> Record | None:
    """Return the trace as it may be stored, or None if the hook drops it."""
    before, copy = draft.record, deepcopy(draft.record)
    given = {**copy}  # The hook may replace the parts of its copy.
    if (after := redact(copy)) is None:
        return None

    def saw(part: str) -> bool:
        """Whether it changed this part, or went through all and found nothing to change."""
        is_copied = after.get(part) is not given.get(part)
        return after.get(part) != before.get(part) or (is_copied and after == before)

    def went_through(part: str) -> bool:
        """One that copied this part, and masked the spans, has gone through every part."""
        saw_all = after.get(part) is not given.get(part) and "spans" in before and saw("spans")
        return part in after and (saw(part) or saw_all)

    record = mark_changes(before, after) | {"spans": _spans(before, after, saw("spans"))}
    if before.get(OUTLINE) and not went_through(OUTLINE):
        blank = {"content": withheld(None)}
        record[OUTLINE] = [
            each | blank if each.get("content") else each for each in before[OUTLINE]
        ]
    if draft.recovered and after.get(CALLS) and not went_through(CALLS):
        calls = enumerate(before[CALLS])
        record[CALLS] = [_blank(call) if at in draft.recovered else call for at, call in calls]
    if draft.is_recalled and not saw("history"):
        earlier = {"role": "assistant", "content": withheld(None)}
        record["history"] = [earlier, record["history"][-1]]
    if (asked := before["input"]) and (masked := record.get("input")) != asked:
        match record.get("history"):  # The hook's change holds for the copy too.
            case [*_, {"role": "user", "content": said} as last] if said == asked:
                last["content"] = "" if masked is None else text_or_json(masked)
    return record


def _spans(before: Record, after: Record, was_seen: bool) -> Any:
    spans, recorded = as_tree(after.get("spans")), before.get("spans") or []
    if not spans and len(outermost(recorded, "tool")) < sum(s["kind"] == "tool" for s in recorded):
        spans = recorded  # Nothing else shows a tool within another.
    elif not spans or was_seen:
        return spans
    return [
        each | {"error": each["error"] and withheld(None)} for each in with_texts(spans, withheld)
    ]


def _blank(call: ToolCall) -> ToolCall:
    return call | {part: withheld(None) for part in ("args", "output") if part in call}
