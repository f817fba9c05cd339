"""Getting a JSON object out of a model, whether or not its server honours schemas."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, TypeVar

from workbench.errors import WorkbenchError
from workbench.models.backend import Backend, Request
from workbench.models.calls import complete
from workbench.records import text_of

T = TypeVar("T")

READS = 5
RETRY_SAMPLES = 1_000_003
"""Added to the sample number of each retry, so that a seeded model draws afresh."""
MOST_BRACES = 200

TEXT = {"type": "string"}

_decoder = json.JSONDecoder(strict=False)


class Unreadable(WorkbenchError):
    """The model's replies never held what was asked for."""


def object_schema(closed: bool = True, **properties: Any) -> dict[str, Any]:
    """The schema of an object that has all these properties and, if `closed`, no others."""
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    return schema | {"additionalProperties": False} if closed else schema


async def ask_json(backend: Backend, request: Request, read: Callable[[dict[str, Any]], T]) -> T:
    """Ask until `read` accepts the reply's object. `read` refuses one with a `ValueError`."""
    for _ in range(READS):
        text = (await complete(backend, request)).text
        try:
            return read_json(text, read, request)
        except ValueError as error:
            problem = error
        request = replace(request, sample=request.sample + RETRY_SAMPLES)
    raise Unreadable(
        f"{backend.name} gave no readable answer in {READS} tries ({problem}). "
        f"The last was: {text[:200]!r}"
    )


def read_json(text: str, read: Callable[[dict[str, Any]], T], request: Request) -> T:
    """Read the one object in a reply, past any thinking, code fence or prose around it."""
    try:
        whole = _decoder.decode(text)
    except (ValueError, RecursionError):
        whole = None
    if isinstance(whole, dict):
        return read(whole)

    text = text.rpartition("</think>")[2]
    if text.lstrip().startswith("<think>"):
        raise ValueError("it ended while still thinking")
    # An object that the model only quotes from the judged text is not its own answer.
    shown = "".join("".join(map(text_of, request.messages)).split())
    found = [value for source, value in _objects(text) if "".join(source.split()) not in shown]
    if not found:
        raise ValueError("no whole JSON object")
    if any(value != found[0] for value in found):
        raise ValueError("several different JSON objects")
    return read(found[0])


def _objects(text: str) -> Iterator[tuple[str, dict[str, Any]]]:
    end = 0
    for _ in range(MOST_BRACES):
        if (start := text.find("{", end)) < 0:
            return
        try:
            value, end = _decoder.raw_decode(text, start)
        except (ValueError, RecursionError):
            end = start + 1
        else:
            yield text[start:end], value
