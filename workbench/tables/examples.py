"""The data sets that come with the package."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from workbench.errors import InputError, choices
from workbench.tables.cases import Cases, load_cases

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel holds the data sets inside the package; in a clone they lie beside it.
_ROOT = _PACKAGE if (_PACKAGE / "datasets").is_dir() else _PACKAGE.parent
_FORM = _ROOT / "datasets" / "form_filling"
_EXAMPLES = {
    "form_filling": _FORM / "cases.jsonl",
    "form_filling_replies": _FORM / "replies.jsonl",
    "helpline_replies": _ROOT / "datasets" / "helpline" / "replies.jsonl",
    "shop_traces": _ROOT / "datasets" / "shop_traces" / "traces.jsonl",
}


class FormCases(Cases):
    """Form-filling cases, with what it takes to build the two agents that they test."""

    path: Path
    """The file that `wb.example` read."""

    @property
    def reply_prompt(self) -> str:
        """The system prompt of the agent that asks the next question."""
        return _read("reply_prompt.txt")

    @property
    def extract_prompt(self) -> str:
        """The system prompt of the agent that saves the answers."""
        return _read("extract_prompt.txt")

    @property
    def tools(self) -> list[dict[str, Any]]:
        """The extracting agent's tools, in OpenAI's format."""
        return json.loads(_read("tools.json"))

    def where(self, **wanted: Any) -> FormCases:
        return FormCases(super().where(**wanted))

    def __getitem__(self, key: Any) -> Any:
        chosen = super().__getitem__(key)
        return FormCases(chosen) if isinstance(chosen, Cases) else chosen


def example(name: str = "form_filling") -> FormCases:
    """Load model-written cases to try things on.

    Args:
        name: "form_filling" tests a voice form's two agents: `.where(task="reply")` or
            `task="extract"`. "form_filling_replies" holds recorded replies, with model-labelled
            verdicts in the fields `known_correct` and `known_concise`. "helpline_replies" holds a
            health helpline's, with `known_safe`. "shop_traces" is an export of a shop's support
            chats, with a model-written note on each in `known_note`.

    Returns:
        The cases, with the agents' `reply_prompt`, `extract_prompt` and `tools`, and the `path`
        of their file.
    """
    if name not in _EXAMPLES:
        raise InputError(f'There is no example "{name}". {choices(name, _EXAMPLES)}')
    cases = FormCases(load_cases(_EXAMPLES[name]))
    cases.path = _EXAMPLES[name]
    return cases


def _read(file: str) -> str:
    return (_FORM / file).read_text(encoding="utf-8").strip()
