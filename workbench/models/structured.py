"""Getting a JSON object out of a model, whether or not its server honours schemas."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, TypeVar

from workbench.errors import WorkbenchError
from workbench.messages import Unfinished, split_thinking
from workbench.models.backend import Backend, Reply, Request
from workbench.models.calls import complete
from workbench.records import text_of
from workbench.secrets import redact_messages

T = TypeVar("T")

MAX_TRIES = 5
RETRY_SAMPLES = 1_000_003
"""Added to the sample number of each retry, so that a seeded model draws afresh."""
MAX_BRACES = 200

TEXT = {"type": "string"}

SECOND_THOUGHTS = re.compile(
    r"(?:^|[.!?,;] |\n)\W{0,6}(?:but |no, |oh, )?(?:wait|actually|hmm+|hold on|correction"
    r"|on (?:second thoughts?|reflection)|scratch that|let me re\w+|i take that back)\b",
    re.I,
)
"""What a model says when the answer that it has just written was a draft."""
_KEEPS_ARGUING = re.compile(r"\b(?:verdict|decision|but|however|instead)\b", re.I)
_OPENS_AN_OBJECT = re.compile(r"""\{\s*(?:"|\}|'\w+'\s*:)""")


class Unreadable(WorkbenchError):
    """The model's replies never held what was asked for."""


class RepeatedKey(ValueError):
    """An object gives one key two values, of which a JSON parser would keep the last."""


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs) and any(found[key] != value for key, value in pairs):
        raise RepeatedKey("a key that has two values")
    return found


_decoder = json.JSONDecoder(strict=False, object_pairs_hook=_without_repeats)


def object_schema(closed: bool = True, **properties: Any) -> dict[str, Any]:
    """The schema of an object that has all these properties and, if `closed`, no others."""
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    return schema | {"additionalProperties": False} if closed else schema


async def ask_json(backend: Backend, request: Request, read: Callable[[dict[str, Any]], T]) -> T:
    """`ask_unredacted`, with credentials hidden in the prompt. For our own prompts."""
    hidden = replace(request, messages=redact_messages(request.messages))
    return await ask_unredacted(backend, hidden, read)


async def ask_unredacted(
    backend: Backend, request: Request, read: Callable[[dict[str, Any]], T]
) -> T:
    """Ask until `read` accepts the reply's object. `read` refuses one with a `ValueError`."""
    return (await ask_with_reply(backend, request, read))[0]


async def ask_with_reply(
    backend: Backend, request: Request, read: Callable[[dict[str, Any]], T]
) -> tuple[T, Reply]:
    """`ask_unredacted`, with the reply that was accepted."""
    for _ in range(MAX_TRIES):
        reply = await complete(backend, request)
        problem: Exception
        if reply.ending == "finished":
            try:
                return read(extract_object(reply.text, request)), reply
            except ValueError as error:
                problem = error
        else:
            problem = Unfinished(reply.ending, backend.name, reply.detail)
            if reply.ending != "failed":  # Another draw would end the same way.
                raise Unreadable(str(problem))
        request = replace(request, sample=request.sample + RETRY_SAMPLES)
    raise Unreadable(
        f"{backend.name} gave no readable answer in {MAX_TRIES} tries ({problem}). "
        f"The last was: {reply.text[:200]!r}"
    )


def whole_json(text: str) -> Any:
    """The value, or None if the text is not JSON. Raises `RepeatedKey`."""
    try:
        return _decoder.decode(text)
    except (json.JSONDecodeError, RecursionError):
        return None


def extract_object(text: str, request: Request) -> dict[str, Any]:
    """Return the JSON object that a reply gives as its answer, perhaps after prose or in a fence.

    Raises `ValueError` unless there is exactly one that is neither a draft nor a quotation.
    """
    if isinstance(whole := whole_json(text), dict):
        return whole
    text = split_thinking(text).answer
    in_prompt = [value for m in request.messages for _, _, value in _objects(text_of(m)) if value]
    found = []
    for start, end, value in _objects(text):
        if value is None:
            raise ValueError("a JSON object that is not whole")
        before = text[text.rfind("\n", 0, start) + 1 : start]
        is_alone = not (text[:start] + text[end:]).replace("json", "").strip("` \r\n")
        is_copy = any(value.items() <= each.items() for each in in_prompt)
        if is_alone or not (is_copy or before.lstrip().startswith(">")):
            found.append((value, end))
    if not found:
        raise ValueError("no JSON object of its own")
    value, end = found[-1]
    if any(other != value for other, _ in found):
        raise ValueError("several different JSON objects")
    # An object in the middle of a sentence or an argument is a quote or a draft.
    rest_of_line, _, after = text[end:].partition("\n")
    if (
        rest_of_line.strip("`*. \r")
        or SECOND_THOUGHTS.search(after)
        or _KEEPS_ARGUING.search(after)
    ):
        raise ValueError("it went on after its JSON object")
    return value


def _objects(text: str) -> Iterator[tuple[int, int, dict[str, Any] | None]]:
    """Yield each JSON object's start, end and value. The value is None if it is broken."""
    end = 0
    for _ in range(MAX_BRACES):
        if not (opening := _OPENS_AN_OBJECT.search(text, end)):
            return
        try:
            value, end = _decoder.raw_decode(text, opening.start())
        except (ValueError, RecursionError):
            value, end = None, opening.end()
        yield opening.start(), end, value
    yield end, end, None
