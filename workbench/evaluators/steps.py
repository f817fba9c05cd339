"""An output's named steps, such as what it retrieved, and how evaluators ask for them."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

from workbench.records import Case, Output, text_or_json
from workbench.spans.trees import NOT_KEPT, outermost, result_of, tree_of

STEP = "step_"
CONTEXT = "context"
SPANS = "spans"
BARE = (CONTEXT, SPANS)
"""The steps that are asked for by their bare names, since a case may bring its own instead."""
ABSENT: Any = object()

CONVERSATION = "wb.conversation"
"""For a later turn of a script, the messages up to it, with the agent's real earlier replies."""


_TEXT_KEYS = ("text", "page_content", "content")


def step_name(name: str) -> str | None:
    """The step for which an evaluator's parameter or variable stands, if it stands for one."""
    is_step = name.startswith(STEP) or name in BARE
    return (name.removeprefix(STEP) or None) if is_step else None


def as_asked(case: Case, output: Output | None) -> Case:
    """Return the case with the conversation that led to this output."""
    if output and output.steps and CONVERSATION in output.steps:
        return replace(case, messages=output.steps[CONVERSATION])
    return case


def from_spans(case: Case, output: Output, name: str) -> Any:
    """Return what an output's spans hold for a name, or `ABSENT`.

    A node that ran several times gives its last result. In a whole conversation it gives them all.
    """
    if name == SPANS:
        return ABSENT if _were_not_kept(output) else tree_of(case, output)
    if not (output.spans and (step := step_name(name))):
        return ABSENT
    inner = [span for span in output.spans if span["parent"] is not None]
    found = [span for span in inner if step in (span["name"], _as_parameter(span["name"]))]
    # A tool or a model within a node may have the node's name.
    found = [span for span in found if span["kind"] == found[0]["kind"]]
    takes_all = bool(output.ended)
    if step == CONTEXT and not found:
        found, takes_all = outermost(output.spans, "retriever"), True
    if found and inner[-1]["name"].startswith("[cut: "):  # It may have run again, unrecorded.
        return inner[-1]["name"]
    results = [
        result_of(span)
        for span in (found if takes_all else found[-1:])
        if not span["error"] and (span["seconds"], span["output"]) != (None, None)
    ]
    if not results:
        return ABSENT
    if not takes_all:
        return results[0]
    return [item for each in results for item in (each if isinstance(each, list) else [each])]


def _were_not_kept(output: Output) -> bool:
    return any(span["name"] == NOT_KEPT for span in (output.spans or ())[:1])


def _as_parameter(name: str) -> str:
    return name if name.isidentifier() else re.sub(r"\W+", "_", name)


def step_names(output: Output) -> list[str]:
    """Return the names of an output's steps, and of the spans that can stand for one."""
    inner = (_as_parameter(s["name"]) for s in output.spans or () if s["parent"] is not None)
    own = (name for name in output.steps or () if name != CONVERSATION)
    return [*dict.fromkeys([*own, *inner])]


def lacking(name: str, output: Output) -> str:
    """The reason of an `error` row, for an output without what an evaluator asks for."""
    if step_name(name) and _were_not_kept(output):
        return (
            f'"{name}" is read from the spans, which a file of labels or a baseline does not keep. '
            "Evaluate the agent again, and save that run."
        )
    if step := step_name(name):
        names = step_names(output)
        others = f" Its steps are: {', '.join(names[:30])}." if names else ""
        if step in names:
            return f'The step "{step}" has no result, since it failed or never ended.'
        problem = f'The output has no step "{step}", and the case has no "{name}".{others}'
        mend = f'Return wb.Output(text, steps={{"{step}": ...}}), with [] or None for nothing'
    else:
        problem = f"The output has no {name}."
        mend = "Have the agent give it, or record it with the output"
    return f"{problem} {mend}. If it isn't due, leave this out of the case's evaluators."


def is_blank(value: Any) -> bool:
    """Whether there is nothing to read: no passages, or none with any text."""
    if isinstance(value, dict):
        texts = [value[key] for key in _TEXT_KEYS if key in value]
        return all(map(is_blank, texts or value.values()))
    if isinstance(value, list):
        return all(map(is_blank, value))
    return value is None or (isinstance(value, str) and not value.strip())


def as_lines(value: Any) -> list[str]:
    """A step as it is read by judges and people: one entry for each passage."""
    return [_passage(each) for each in (value if isinstance(value, list) else [value])]


def _passage(value: Any) -> str:
    if isinstance(value, dict):
        for key in _TEXT_KEYS:
            if isinstance(text := value.get(key), str):
                rest = {k: v for k, v in value.items() if k not in (key, "id", "type") and v != {}}
                name = "" if value.get("id") is None else f"[{value['id']}] "
                return f"{name}{text} {_passage(rest)}" if rest else name + text
    return text_or_json(value)
