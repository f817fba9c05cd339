"""The notebook panels, which users reach as `wb.widgets`."""

from importlib import import_module
from typing import Any

NAMES = ["results", "review_cases", "label", "judge_lab", "agreement"]


def load(name: str) -> Any:
    """A panel, imported on first use from the module of the same name."""
    if name not in NAMES:
        raise AttributeError(f"There is no panel {name!r}. Choose from: {', '.join(NAMES)}.")
    return getattr(import_module(f"{__name__}.{name}"), name)
