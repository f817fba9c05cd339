"""`wb.widgets`: the panels in `workbench_widgets`, each imported on first use."""

import workbench_widgets

__all__ = workbench_widgets.NAMES
__getattr__ = workbench_widgets.load


def __dir__() -> list[str]:
    return __all__
