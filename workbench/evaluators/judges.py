"""Built-in judges: `wb.judges`."""

from __future__ import annotations

from typing import Any

from workbench.evaluators.judge import Judge
from workbench.evaluators.prompts import prompt

__all__ = ["correctness"]


def correctness(model: Any = None, *, name: str = "correctness") -> Judge:
    """Does the reply meet its case's `criteria`?"""
    return Judge(name, prompt("correctness"), model=model)
