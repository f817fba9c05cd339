"""The notebook panels, which users reach as `wb.widgets`."""

from importlib import import_module
from typing import Any

# Each public name, and the module that it is imported from on first use.
_HOMES = {
    "results": "results",
    "review_cases": "review_cases",
    "label": "label",
    "judge_lab": "judge_lab",
    "agreement": "agreement",
}

NAMES = list(_HOMES)


def load(name: str) -> Any:
    """A panel by its public name, even where its module has the same one."""
    if name not in _HOMES:
        raise AttributeError(f"There is no panel {name!r}. Choose from: {', '.join(_HOMES)}.")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
