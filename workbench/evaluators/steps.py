"""An output's named steps, such as what it retrieved, and how evaluators ask for them."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from workbench.records import Case, Output, text_or_json

STEP = "step_"
CONTEXT = "context"
"""The one step that is asked for by its bare name, since a case may bring its own instead."""

END_STATE = "end_state"
"""What the agent's world held once it had answered."""
CONVERSATION = "wb.conversation"
"""For a later turn of a script, the messages up to it, with the agent's real earlier replies."""
PAIR = "wb.pair"
"""In a run of pairs, the turns of each of the two replies."""
PLACE = "candidate_place"
"""The measure that says whether `run_b`'s reply is the first or the second."""
ROUNDS = "refine_rounds"
"""Each try of a refined agent: its `output`, which evaluators `failed`, and any `feedback`."""

_TEXT_KEYS = ("text", "page_content", "content")


def step_name(name: str) -> str | None:
    """The step for which an evaluator's parameter or variable stands, if it stands for one."""
    is_step = name.startswith(STEP) or name == CONTEXT
    return (name.removeprefix(STEP) or None) if is_step else None


def as_asked(case: Case, output: Output | None) -> Case:
    """Return the case with the conversation that led to this output."""
    if output and output.steps and CONVERSATION in output.steps:
        return replace(case, messages=output.steps[CONVERSATION])
    return case


def lacking(name: str, output: Output) -> str:
    """The reason of an `error` row, for an output without what an evaluator asks for."""
    if step := step_name(name):
        others = f" Its steps are: {', '.join(output.steps)}." if output.steps else ""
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
