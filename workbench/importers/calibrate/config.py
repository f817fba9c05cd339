"""Telling a Calibrate config from other files, and checking its shape."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from workbench.errors import InputError
from workbench.tables.reader import read_json

_SHAPES = {
    "test_cases": list,
    "evaluators": list,
    "tools": list,
    "personas": list,
    "scenarios": list,
    "settings": dict,
    "system_prompt": str,
    "agent_url": str,
    "agent_headers": dict,
    "agent_default_inputs": dict,
}
_KINDS = {list: "a list of objects", str: "text", dict: "an object"}
NOT_YET = "Only Calibrate's LLM tests, general datasets and simulations can be loaded."


def is_calibrate_config(path: str | os.PathLike[str]) -> bool:
    """Whether a file sets up an agent or evaluators for Calibrate, and not only cases."""
    path = Path(path).expanduser()
    try:
        return path.suffix.lower() == ".json" and _is_config(read_json(path))
    except InputError:
        return False


def _is_config(values: list[tuple[int, Any]]) -> bool:
    match values:
        case [(_, dict(settings))] if not {"input", "history", "cases"} & settings.keys():
            return bool(
                settings.keys() & {"test_cases", "evaluators", "agent_url", "system_prompt"}
            )
    return False


def read_config(path: Path) -> dict[str, Any]:
    if not _is_config(values := read_json(path)):
        raise InputError(
            f'{path.name} is not a Calibrate config, which is an object with "test_cases" or '
            '"evaluators". Give a list of saved outputs as dataset=, after the config.'
        )
    settings = {key: value for key, value in values[0][1].items() if value is not None}
    if not settings.keys() & {"test_cases", "personas"} and settings.keys() & {"stt", "tts"}:
        raise InputError(f"{path.name} sets up a voice agent. {NOT_YET}")
    for key, kind in _SHAPES.items():
        value = settings.get(key, kind())
        if not isinstance(value, kind) or (
            kind is list and not all(isinstance(v, dict) for v in value)
        ):
            raise InputError(f'{path.name}: "{key}" must be {_KINDS[kind]}.')
    names = set()
    for number, spec in enumerate(settings.get("evaluators", []), 1):
        if not all(isinstance(spec.get(key), str) for key in ("name", "system_prompt")):
            raise InputError(
                f'{path.name}: evaluator {number} needs a "name" and a "system_prompt".'
            )
        spec["name"] = "correctness" if spec["name"] == "default" else spec["name"]
        if spec["name"].casefold() in names:
            raise InputError(f'{path.name}: two evaluators are named "{spec["name"]}". Rename one.')
        names.add(spec["name"].casefold())
    return settings
