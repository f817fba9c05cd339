"""A Jupyter-first workbench for evaluating LLM and voice agents.

The public names are listed in `__init__.pyi`. Each is imported on first use, which keeps
`import workbench` instant.
"""

from importlib import import_module as _import_module

import lazy_loader as _lazy_loader

_load, __dir__, __all__ = _lazy_loader.attach_stub(__name__, __file__)

# lazy_loader reads these as attributes of their parents, which they are only once imported.
_PARENTS = {"checks": "evaluators", "judges": "evaluators", "plots": "views"}


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'workbench' has no attribute {name!r}")
    if name in _PARENTS:
        _import_module(f"workbench.{_PARENTS[name]}.{name}")
    value = globals()[name] = _load(name)
    return value
