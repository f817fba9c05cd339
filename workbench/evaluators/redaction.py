"""Text that was hidden, cut or deleted, which is never graded as if it were the original.

Such text says so itself, with a marker, and so is still known after an export or a copy.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from workbench.errors import WorkbenchError
from workbench.evaluators.base import Attempt, Evaluator, is_produced
from workbench.evaluators.steps import step_name
from workbench.media.kinds import FILE_VARIABLES
from workbench.messages.tool_calls import has_failed
from workbench.models.backend import Request
from workbench.records import Case, Message, Output, as_record, to_json, tool_calls_of
from workbench.secrets import HIDDEN, redact, redact_messages
from workbench.store.runs import DELETED
from workbench.tables.schema import OUTLINE, UNRECORDED

CALLS = "output_tool_calls"
REDACTED = "redacted"
"""The field that names the parts of a trace that the user's hook changed."""
ARGUMENTS = "tools' arguments or results"
"""It stands there for the calls, if their names, order and failures are as they were."""
GRADE_AS_IS = "grade_as_is"
"""The field with which a user has a case graded as it stands, whatever its markers."""

WAS_DELETED = "Its text was deleted, so there is nothing to grade. Leave this case out."
_CUT = re.compile(r"\[cut: [\d,]+ more \w+\]")
_AS_IS = f"To grade it as it stands, give the case the field {GRADE_AS_IS}=True."
_HOLDS = {
    "input": {"input", "messages", "transcript"},
    "history": {"messages", "transcript"},
    "output": {"output", "data", "transcript"},
    CALLS: {"tool_calls", "transcript"},
    ARGUMENTS: {"tool_calls", "transcript"},
    OUTLINE: {"output", "transcript"},
}
"""For each part of a trace, the names under which an evaluator gets it."""


def mark_changes(before: dict[str, Any], after: dict[str, Any]) -> dict[str, Any]:
    """A trace as a redact hook left it, with the names of the parts that it changed."""
    changed = [name for name, value in before.items() if after.get(name) != value]
    if CALLS in changed and (path := _path(before[CALLS])) and path == _path(after.get(CALLS)):
        changed[changed.index(CALLS)] = ARGUMENTS
    return after | {REDACTED: ", ".join(changed)} if changed else after


def _path(calls: Any) -> list[tuple[Any, bool, bool]] | None:
    """Return each call's name, whether it failed, and whether its arguments are malformed."""
    if not (isinstance(calls, list) and all(isinstance(call, dict) for call in calls)):
        return None
    return [(c.get("name"), has_failed(c), isinstance(c.get("args"), str)) for c in calls]


def _without_arguments(name: str, value: Any) -> Any:
    """Return an evaluator's value with only the names left of any calls in it."""
    if name == "tool_calls":
        return [call["name"] for call in value]
    return _words_and_names(value) if name == "transcript" else value


def _words_and_names(turns: list[Message]) -> list[Any]:
    said = (turn for turn in turns if turn["role"] != "tool")
    return [[turn.get("content"), *(c["name"] for c in tool_calls_of(turn))] for turn in said]


def has_marker(text: str) -> bool:
    return HIDDEN in text or DELETED in text or "[cut: " in text


def is_deleted(case: Case) -> bool:
    return case.input == DELETED and len(case.messages) == 1


def loss_in(name: str, value: Any, hidden_is_whole: bool = False) -> str | None:
    """Why this value is not the original, if it holds a marker."""
    if value == DELETED:
        return WAS_DELETED
    if isinstance(value, Case) and value.output:  # Its spans are checked for those who name them.
        value = replace(value, output=replace(value.output, spans=None))
    text = _as_json(value)
    if HIDDEN in text and not hidden_is_whole:
        return (
            f"The {name} holds {HIDDEN}, our mark for a credential. {_AS_IS} If it was one, "
            "evaluate the original cases and agent again."
        )
    if _CUT.search(text):
        return f"The {name} was cut short when it was recorded, so it is not whole. {_AS_IS}"
    return None


def loss_in_case(case: Case, names: Iterable[str]) -> str | None:
    """Why an agent that takes these fields would not be asked the original question."""
    parts = {"conversation": case.messages} | {name: case.fields.get(name) for name in names}
    return next(filter(None, (loss_in(name, value) for name, value in parts.items())), None)


def loss_by_hook(
    case: Case, output: Output, names: set[str], reads_arguments: bool = True
) -> str | None:
    """Why one of these values of a trace is not the original, if the user's hook changed it."""
    changed = case.fields.get(REDACTED)
    # Another agent's reply to a masked question is its own, and is whole.
    if isinstance(changed, str) and case.output and case.output.text == output.text:
        for part in changed.split(", "):
            if part == ARGUMENTS and not reads_arguments:
                continue
            held = _HOLDS.get(part, {part})
            if part == "spans":
                held = {name for name in names if step_name(name) and name not in case.fields}
            if "case" in names or names & held:
                return f"A redact hook changed the {part}, so it is not the original. {_AS_IS}"
    return None


def unrecorded_calls(case: Case, output: Output) -> str | None:
    """Why an imported trace may have made tool calls that it does not show."""
    is_its_own = case.output and (case.output.text, case.output.tool_calls) == (
        output.text,
        output.tool_calls,
    )
    if (
        is_its_own
        and case.fields.get(UNRECORDED) == "tool_calls"
        and not case.fields.get(GRADE_AS_IS)
    ):
        return (
            "The trace was exported without all of its spans, so it may have made tool calls that "
            f"it does not show. Load the others too. {_AS_IS}"
        )
    return None


def loss_for(evaluator: Evaluator, attempt: Attempt, output_is_marked: bool) -> str | None:
    """Why something that the evaluator would read is not the original."""
    case, output = attempt.case, attempt.output
    names = _names_read(evaluator)
    shown = {"output", "tool_calls"} if _judges(evaluator) else set()
    reads_arguments = bool(shown) or evaluator.reads_arguments(attempt)
    if loss := loss_by_hook(case, output, {*names, *shown}, reads_arguments):
        return loss
    reads_calls = not {"case", "spans", *_HOLDS[CALLS]}.isdisjoint(names)
    if reads_calls and not evaluator.minds_unrecorded and (loss := unrecorded_calls(case, output)):
        return loss
    values = {
        n: evaluator.value(attempt, n) for n in names if output_is_marked or not is_produced(n)
    }
    losses = [
        loss_in(name, value if reads_arguments else _without_arguments(name, value))
        for name, value in values.items()
    ]
    if "transcript" in names or _judges(evaluator):
        # A judge is never shown a credential in the conversation, so it misses nothing there.
        losses.append(loss_in("conversation", case.messages, "transcript" not in names))
    if output_is_marked and (_judges(evaluator) or output.text == DELETED):
        losses += [loss_in("output", output.text), loss_in("output", output.turns())]
    return next(filter(None, losses), None)


def for_a_model(request: Request, evaluator: Evaluator, attempt: Attempt) -> Request:
    """A judge's request without credentials. Raises if one is in what the judge is to grade."""
    if (clean := redact_messages(request.messages)) == request.messages:
        return request
    refuse_credentials(evaluator, attempt, attempt.output.turns())
    return replace(request, messages=clean)


def refuse_credentials(evaluator: Evaluator, attempt: Attempt, reply: Any = None) -> None:
    """A model may not be sent a credential, and its verdict on the rest would be no verdict."""
    named = {name: evaluator.value(attempt, name) for name in _names_read(evaluator)}
    for name, value in [("output", reply), *named.items()]:
        if redact(text := _as_json(value)) != text:
            raise WorkbenchError(
                f"The {name} holds a credential, which is never sent to a judge, so there is no "
                "verdict. A check or a function reads the real text, as wb.checks.excludes does."
            )


def _judges(evaluator: Evaluator) -> bool:
    """Whether it is shown the conversation and the whole reply, whatever it asks for by name."""
    return evaluator.kind == "llm" or bool(evaluator.backends())


def _names_read(evaluator: Evaluator) -> list[str]:
    """Those whose values must be whole. For a judge, the conversation need not be."""
    names = evaluator.reads() - FILE_VARIABLES.keys()
    if _judges(evaluator):
        names -= {"input", "messages", "transcript"}
        names.update(*map(_names_read, getattr(evaluator, "parts", ())))
    return sorted(names)


def _as_json(value: Any) -> str:
    if isinstance(value, str):
        return value
    return to_json(as_record(value) if isinstance(value, Case | Output) else value)
