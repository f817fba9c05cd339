"""Finds what FILE.py:NAME or MODULE:NAME stands for."""

from __future__ import annotations

import sys
from functools import cache
from importlib import import_module
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

from workbench.errors import InputError, choices


def imported(named: str) -> Any:
    source, _, name = named.rpartition(":")
    if not (source and name.isidentifier()):
        raise InputError(f'"{named}" is not FILE.py:NAME, MODULE:NAME or a URL with its http://.')
    if name not in (found := _names_in(source)):
        public = [name for name in found if not name.startswith("_")]
        raise InputError(f'{source} has no "{name}". {choices(name, public)}')
    return found[name]


@cache
def _names_in(source: str) -> dict[str, Any]:
    if not source.endswith(".py"):
        sys.path.insert(0, "")
        if find_spec(source.partition(".")[0]) is None:
            raise InputError(f'There is no module "{source}". A file\'s name ends in .py.')
        return vars(import_module(source))
    if not (path := Path(source).resolve()).is_file():
        raise InputError(f"There is no file {source}.")
    sys.path.insert(0, str(path.parent))
    spec: Any = spec_from_file_location(f"_workbench_{path.stem}", path)
    sys.modules[spec.name] = module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return vars(module)
