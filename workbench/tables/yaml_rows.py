"""A YAML file as JSON values. As in YAML 1.2, `no`, `12:30` and dates are text, and so is `007`."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import yaml

from workbench.errors import InputError
from workbench.tables.printed import MAX_DEPTH, TOO_DEEP
from workbench.tables.schema import SCHEMA

MAX_REPEATED_VALUES = 5_000_000
MAX_REPEATED_CHARACTERS = 500_000_000
_CONSTANTS = {
    **dict.fromkeys(["", "~", "null", "Null", "NULL", ".nan", ".NaN"], None),
    **dict.fromkeys(["true", "True", "TRUE"], True),
    **dict.fromkeys(["false", "False", "FALSE"], False),
}
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,999})(\.[0-9]+(?:[eE][-+]?[0-9]+)?)?")
_TEXT_TAGS = ("!", "tag:yaml.org,2002:str")
_CORE_TAGS = {f"tag:yaml.org,2002:{tag}" for tag in ("int", "float", "bool", "null", "map", "seq")}


class _Decimal(float):
    """A number that remembers its digits, as 1.10 may be a version."""

    text: str


def read_yaml(text: str, name: str) -> list[tuple[int, Any]]:
    """Each document, with the line that it starts on."""
    events: Iterator[Any] = yaml.parse(text, Loader=getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    builder = _Builder(events, name)
    try:
        starts = (next(events) for event in events if type(event) is yaml.DocumentStartEvent)
        documents = [(event.start_mark.line + 1, builder.value(event, 0)) for event in starts]
    except yaml.YAMLError as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", error)
        if "nesting depth" in str(problem):
            raise InputError(f"{name} {TOO_DEEP}.") from None
        raise InputError(
            f"{name}{f' line {mark.line + 1}' if mark else ''} is not YAML ({problem}). Put "
            'quotes around text that holds ": " or starts with a sign, and indent with spaces.'
        ) from None
    return [(line, value) for line, value in documents if value is not None]


def keep_digits(rows: list[Any]) -> None:
    """Turn back into text the numbers that are answers or names, or differ only in zeros."""
    columns = defaultdict(list)
    for row in rows:
        for key, value in row.items() if isinstance(row, dict) else ():
            if type(value) is _Decimal:
                columns[key].append(row)
    for key, own in columns.items():
        is_text = key in SCHEMA and SCHEMA[key].type in ("text", "name", "answer")
        collide = len({row[key].text for row in own}) > len({row[key] for row in own})
        for row, text in [(row, row[key].text) for row in own]:
            if collide or (is_text and text != repr(float(text))):
                row[key] = text


class _Builder:
    """Builds values from the parser's events, and counts what aliases would unfold to."""

    def __init__(self, events: Iterator[Any], name: str) -> None:
        self._events, self._name = events, name
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        self._values = self._characters = self._repeated = 0

    def value(self, event: Any, depth: int) -> Any:
        kind = type(event)
        if kind is yaml.AliasEvent:
            return self._alias(event)
        if depth > MAX_DEPTH:
            raise self._error(event, TOO_DEEP)
        if (tag := event.tag) and tag not in _TEXT_TAGS and tag not in _CORE_TAGS:
            raise self._error(event, f'has the tag "{tag}", which is not read. Remove it')
        values, characters = self._values, self._characters
        self._values += 1
        value: Any
        if kind is yaml.ScalarEvent:
            self._characters += len(event.value)
            is_text = tag in _TEXT_TAGS if tag else event.style
            value = event.value if is_text else _unquoted(event.value)
        elif kind is yaml.SequenceStartEvent:
            value = []
            while type(item := next(self._events)) is not yaml.SequenceEndEvent:
                value.append(self.value(item, depth + 1))
        else:
            value = self._mapping(depth + 1)
        if event.anchor:
            sizes = self._values - values, self._characters - characters
            self._anchors[event.anchor] = value, *sizes
        return value

    def _mapping(self, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        while type(event := next(self._events)) is not yaml.MappingEndEvent:
            if type(event) is not yaml.ScalarEvent:
                raise self._error(event, "has a key that is not text. Put quotes around {{...}}")
            key, value = event.value, self.value(next(self._events), depth)
            self._characters += len(key)
            if key == "<<" and not event.style:
                for other in value if isinstance(value, list) else [value]:
                    if not isinstance(other, dict):
                        raise self._error(event, 'merges with "<<" what is not a mapping')
                    merged = other | merged
            elif key in own:
                raise self._error(event, f'gives "{key}" again. Start each row with "- "')
            else:
                own[key] = value
        return merged | own if merged else own

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            raise self._error(event, f'has "*{event.anchor}", which names no finished anchor')
        value, values, characters = self._anchors[event.anchor]
        self._values += values
        self._repeated += values
        self._characters += characters
        if self._repeated > MAX_REPEATED_VALUES or self._characters > MAX_REPEATED_CHARACTERS:
            limit = f"{MAX_REPEATED_VALUES:,} values or 500 MB"
            raise self._error(event, f"has aliases that unfold past the limit of {limit}")
        return value

    def _error(self, event: Any, fault: str) -> InputError:
        return InputError(f"{self._name} line {event.start_mark.line + 1} {fault}.")


def _unquoted(text: str) -> Any:
    if text in _CONSTANTS:
        return _CONSTANTS[text]
    if not (number := _NUMBER.fullmatch(text)):
        return text
    if not number[1]:
        return int(text)
    value = _Decimal(text)
    value.text = text
    return value
