"""A model that plays one persona through one scenario."""

from __future__ import annotations

from importlib.resources import files
from typing import Any

from workbench.agents.base import BadCase
from workbench.engine.jobs import cause
from workbench.errors import RunStopped
from workbench.evaluators.prompts import filled
from workbench.models.backend import Backend, Reply, Request
from workbench.models.meter import Meter, step_meter
from workbench.models.structured import TEXT, ask_json, object_schema
from workbench.records import Case, Message, dump_json
from workbench.text.json_values import as_text

PROMPT = (files(__package__) / "user.txt").read_text(encoding="utf-8").strip()
CONTINUE = "continue"

_PROMPT_FIELDS = ("about", "manner", "language", "facts", "goal")
_STATUSES = [CONTINUE, "goal_met", "gave_up"]


class SimulatedUser:
    """It hears the agent's words, and never sees a tool call or what the evaluators expect."""

    def __init__(self, backend: Backend, case: Case, repeat: int, is_spoken: bool) -> None:
        self.backend, self.repeat = backend, repeat
        self.opening = as_text(case.fields.get("opening"))
        self.spent = Meter()
        told = {name: as_text(case.fields.get(name)) for name in _PROMPT_FIELDS}
        system = filled(PROMPT, **told, medium="a phone call" if is_spoken else "")
        self._messages: list[Message] = [{"role": "system", "content": system}]
        self._has_spoken = self._is_over = False

    async def reply(self, heard: str | None, interrupts: bool = False) -> tuple[str, str]:
        """Return its next words and its status. `heard` is None if it is the first to speak."""
        cue = "Begin the conversation." if heard is None else f"The agent says: {dump_json(heard)}"
        if interrupts:
            cue += "\nYou interrupt the agent at this point."
        self._messages.append({"role": "user", "content": cue})
        if self.opening and not self._has_spoken:
            words, status = self.opening, CONTINUE
        else:
            words, status = await self._ask()
        self._has_spoken = True
        said = dump_json({"message": words, "status": status})
        self._messages.append({"role": "assistant", "content": said})
        return words, status

    async def status_after_hang_up(self, heard: str) -> str:
        """Return whether the goal had been met when the agent hung up. Nothing more is said."""
        if not self._has_spoken:
            return CONTINUE
        cue = f"The agent says: {dump_json(heard)}\n" if heard else ""
        cue += "The agent has hung up. Give your status."
        self._messages.append({"role": "user", "content": cue})
        self._is_over = True
        return (await self._ask())[1]

    async def _ask(self) -> tuple[str, str]:
        # It can't be content, or give up, before it has asked for anything.
        statuses = _STATUSES if self._has_spoken else [CONTINUE]
        schema = object_schema(message=TEXT, status=TEXT | {"enum": statuses})
        request = Request(self._messages, schema=schema, sample=self.repeat)
        try:
            with step_meter() as meter:
                answer = await ask_json(self.backend, request, self._read)
        except RunStopped:
            raise
        except Exception as error:
            raise BadCase(f"The simulated user failed: {cause(error)}") from None
        self.spent.add(self.backend.name, Reply(**meter.totals()))
        return answer

    def _read(self, found: dict[str, Any]) -> tuple[str, str]:
        words = as_text(found.get("message")).strip()
        status = str(found.get("status")).strip().lower().replace(" ", "_")
        if status not in _STATUSES:
            raise ValueError(f'"status" is not one of {_STATUSES}')
        status = status if self._has_spoken else CONTINUE
        if status == CONTINUE and not (words or self._is_over):
            raise ValueError('"message" is empty')
        return words, status
