"""The tools that a generated case may expect to be called."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from workbench.agents.chat import tool_schema
from workbench.errors import InputError, choices
from workbench.evaluators import checks
from workbench.evaluators.checks.schemas import JsonSchema
from workbench.generation.verifying import Rule
from workbench.generation.writer import Json, list_schema
from workbench.models.structured import object_schema
from workbench.records import Case, dump_json
from workbench.text.wording import shortened

MAX_CALLS = 8


class Tools:
    def __init__(self, tools: Sequence[Any]) -> None:
        self.functions = [tool_schema(tool)["function"] for tool in tools]
        self._parameters = {
            function["name"]: {"type": "object", "properties": {}, "additionalProperties": False}
            | (function.get("parameters") or {})
            for function in self.functions
        }
        self._validators = {}
        for name, parameters in self._parameters.items():
            try:
                self._validators[name] = JsonSchema(name, parameters).validator
            except InputError as error:
                raise InputError(f'The parameters of the tool "{name}": {error}') from None
        self.verifiers = [
            Rule("fits_tools", self._problems),
            checks.expected_in_conversation([{"function": each} for each in self.functions]),
        ]

    def __str__(self) -> str:
        return "\n".join(map(dump_json, self.functions))

    def calls_schema(self) -> Json:
        calls = [
            # A `$ref` would point at nothing inside our schema. The verifier still checks it.
            object_schema(
                name={"type": "string", "enum": [name]},
                args={"type": "object"} if '"$ref"' in dump_json(parameters) else parameters,
            )
            for name, parameters in self._parameters.items()
        ]
        return list_schema({"anyOf": calls}) | {"maxItems": MAX_CALLS}

    def _problems(self, case: Case) -> list[str]:
        problems = []
        for call in case.expected_tool_calls or ():
            if (name := call["name"]) not in self._validators:
                problems.append(f'there is no tool "{name}". {choices(name, self._validators)}')
                continue
            for error in self._validators[name].iter_errors(call["args"]):
                problems.append(f"{name}{error.json_path[1:]}: {shortened(error.message)}")
        return problems


def without_matchers(value: Any) -> Any:
    """Return an expected value without `$` matchers, as an example for a writer."""
    if isinstance(value, list):
        return [without_matchers(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "$one_of" in value:
        return without_matchers(value["$one_of"][0])
    plain = {key: without_matchers(item) for key, item in value.items()}
    return {key: item for key, item in plain.items() if not _is_matcher(item)}


def _is_matcher(value: Any) -> bool:
    return isinstance(value, dict) and any(key.startswith("$") for key in value)
