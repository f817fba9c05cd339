"""What a graph of LangGraph's functional API is sent, which only its function can tell."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, get_origin, get_type_hints

from langchain_core.messages import convert_to_messages

from workbench.agents.bytecode import keys_read
from workbench.messages.writing import with_invalid_calls


class Entrypoint:
    """An `@entrypoint` takes an object with `keys`, a list of messages, or the case's input."""

    def __init__(self, graph: Any) -> None:
        node = next(iter(graph.nodes.values())).bound
        function = getattr(node, "func", None) or getattr(node, "afunc", None)
        parameters = [*inspect.signature(function).parameters] if function else []
        first = parameters[0] if parameters else ""
        self.remembers = "previous" in parameters
        self._kind = kind = _hints(function).get(first)
        fields, read = _hints(kind) if isinstance(kind, type) else {}, keys_read(function)
        self._is_built = dataclasses.is_dataclass(kind) or hasattr(kind, "model_fields")
        self.keys = (
            names_in(kind) if fields or self._is_built else read if "messages" in read else []
        )
        is_list = (get_origin(kind) or kind) in (list, Sequence)
        self._wants_objects = "langchain_core.messages" in str(fields.get("messages", kind))
        self.takes_messages = is_list and (first == "messages" or self._wants_objects)
        self.takes_messages |= kind is None and first == "messages"

    def input(self, values: Any, goes_on: bool = False) -> Any:
        """Return its argument. One that remembers a thread that `goes_on` gets only what is new."""
        if self.takes_messages:
            return self._messages(values, goes_on)
        if self.keys and "messages" in values:
            values = values | {"messages": self._messages(values["messages"], goes_on)}
        return self._kind(**values) if self._is_built and self._kind else values

    def _messages(self, messages: list[Any], goes_on: bool) -> list[Any]:
        if goes_on and self.remembers:
            replies = [at for at, each in enumerate(messages) if each["role"] == "assistant"]
            messages = messages[replies[-1] + 1 if replies else 0 :]
        messages = with_invalid_calls(messages)
        return convert_to_messages(messages) if self._wants_objects else messages

    def advice(self, values: dict[str, Any]) -> str | None:
        """Say what it was sent, if that was a guess."""
        if self.keys or self.takes_messages or self._kind is str:
            return None
        (given,) = values.values()
        return (
            f"The entrypoint was sent the case's input, {given!r:.60}. If it takes something else, "
            "annotate its first parameter, as with MessagesState, a TypedDict or list[AnyMessage]."
        )


def names_in(schema: Any) -> list[str]:
    """Return the fields of a dataclass, a pydantic model or a TypedDict."""
    if schema is None:
        return []
    if dataclasses.is_dataclass(schema):
        return [each.name for each in dataclasses.fields(schema) if each.init]
    return [*(getattr(schema, "model_fields", None) or get_type_hints(schema))]


def _hints(owner: Any) -> dict[str, Any]:
    with suppress(NameError, TypeError):  # A name may be local, or known only to a type checker.
        return get_type_hints(owner)
    return {}
