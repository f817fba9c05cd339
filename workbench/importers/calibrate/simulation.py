"""The personas, scenarios and settings of a Calibrate simulation."""

from __future__ import annotations

from typing import Any

from workbench.errors import InputError
from workbench.models.choose import as_backend
from workbench.simulation.cast import paired
from workbench.simulation.simulate import Setup
from workbench.tables.cases import Cases

TEXT_TURNS, VOICE_TURNS = 50, 10


def read_simulation(
    config: dict[str, Any], user_model: Any, voice: Any, file: str
) -> tuple[Cases, Setup]:
    if config.get("agent_url", "").startswith(("ws://", "wss://")):
        raise InputError(
            f"{file} reaches its agent over a WebSocket, which is not supported. Give the "
            'address of its text side as "agent_url", and add speech with voice=.'
        )
    if config.get("agent_type") == "general":
        raise InputError(f'{file} has a "general" agent, which can\'t hold a conversation.')
    is_spoken = bool(config.keys() & {"stt", "tts"})
    if is_spoken and voice is None:
        raise InputError(
            f"{file} is a voice simulation, and a provider that a file names is never called. "
            "Pass voice=wb.voice_line(voice, recogniser), or voice=False to hold it in text."
        )
    own = config.get("settings", {})
    usual = VOICE_TURNS if is_spoken else TEXT_TURNS
    max_turns = own.get("max_turns", own.get("max_assistant_turns", usual))
    if isinstance(agent_first := own.get("agent_speaks_first", True), str):
        raise InputError(f'{file}: "agent_speaks_first" must be true or false, with no quotes.')
    first = "agent" if agent_first else "user"
    user = as_backend(user_model)
    try:
        cases = paired(config.get("personas", []), config.get("scenarios", []))
        return cases, Setup(user, max_turns, first, voice=voice or None)
    except InputError as error:
        raise InputError(f"{file}: {error}") from None
