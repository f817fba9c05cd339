"""`wb.widgets`: the panels in `workbench_widgets`, each imported on first use."""

import workbench_widgets

__all__ = list(workbench_widgets.__all__)


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"There is no panel {name!r}. Choose from: {', '.join(__all__)}.")
    return getattr(workbench_widgets, name)


def __dir__() -> list[str]:
    return __all__
