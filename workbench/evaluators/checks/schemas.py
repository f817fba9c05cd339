"""Checking structured output against a JSON Schema."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from datetime import datetime, time
from fractions import Fraction
from math import isfinite
from typing import Any

from rapidfuzz.distance import OSA

from workbench.errors import InputError
from workbench.evaluators.base import Attempt, Evaluator
from workbench.evaluators.checks import patterns
from workbench.evaluators.checks.check import Check, shortened, shown, verdict
from workbench.evaluators.checks.data import NotJson, data_of
from workbench.records import Score


def json_schema(schema: Any, *, name: str = "json_schema") -> Evaluator:
    """The agent's structured output, or its reply read as JSON, fits a schema.

    `schema` is a JSON Schema, or a pydantic model to take one from.
    """
    if hasattr(schema, "model_json_schema"):
        return JsonSchema(name, schema.model_json_schema(), needs_zone=False)
    return JsonSchema(name, schema)


class JsonSchema(Check):
    def __init__(self, name: str, schema: Any, needs_zone: bool = True) -> None:
        """A JSON Schema's times have a time zone, and a pydantic model's need none."""
        from jsonschema import Draft202012Validator, FormatChecker, SchemaError, validators
        from referencing import Registry

        if not isinstance(schema, dict):
            raise InputError(f"json_schema takes a dict or a pydantic model, not {shown(schema)}.")
        dialect = validators.validator_for(schema, default=Draft202012Validator)
        try:
            dialect.check_schema(schema, format_checker=None)
        except SchemaError as error:
            raise InputError(
                f"This is not a JSON Schema: at {error.json_path}, {shortened(error.message)}."
            ) from None
        _inspect(schema, dialect)
        super().__init__(name, ("output",), schema, needs_zone)
        formats = FormatChecker(())
        formats.checkers.update(dialect.FORMAT_CHECKER.checkers)
        # Left to itself, jsonschema passes any text as these unless another package is installed.
        formats.checks("date-time", ValueError)(_is_time(datetime.fromisoformat, needs_zone))
        formats.checks("time", ValueError)(_is_time(time.fromisoformat, needs_zone))
        # Left in, "$schema" would bring the stock validator back wherever the root is referred to.
        body = {key: value for key, value in schema.items() if key != "$schema"}
        ours = validators.extend(dialect, {"pattern": _timed_pattern, "multipleOf": _multiple_of})
        self.validator = ours(body, registry=Registry(), format_checker=formats)

    async def score(self, attempt: Attempt) -> Score:
        try:
            errors = self.validator.iter_errors(data_of(attempt.output))
        except NotJson as error:
            return verdict([error])
        return verdict([f"{error.json_path}: {shortened(error.message)}" for error in errors])


def _is_time(read: Callable[[str], datetime | time], needs_zone: bool) -> Callable[[Any], bool]:
    return lambda value: (
        not isinstance(value, str)
        or (":" in value and (read(value.upper()).tzinfo is not None or not needs_zone))
    )


def _timed_pattern(validator: Any, pattern: str, value: Any, schema: Any) -> Iterator[Exception]:
    if isinstance(value, str) and not patterns.found(pattern, value, for_data=True):
        yield _fault(f"{shown(value)} does not match /{pattern}/")


def _multiple_of(validator: Any, step: float, value: Any, schema: Any) -> Iterator[Exception]:
    """In decimals, since in floating point 19.99 is no multiple of 0.01."""
    is_infinite = isinstance(value, float) and not isfinite(value)
    if validator.is_type(value, "number") and (
        is_infinite or Fraction(str(value)) % Fraction(str(step))
    ):
        yield _fault(f"{value} is not a multiple of {step}")


def _fault(message: str) -> Exception:
    from jsonschema import ValidationError

    return ValidationError(message)


def _inspect(schema: dict[str, Any], dialect: Any) -> None:
    """Refuse now what would otherwise pass every output, or break on every one."""
    from referencing import Registry
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import specification_with

    if schema and not schema.keys() & dialect.VALIDATORS:
        raise InputError(
            f"{shown(schema)} has no keyword of JSON Schema, so anything would fit it. Expected "
            '{"type": "object", "properties": {...}, "required": [...]}.'
        )
    root = specification_with(dialect.META_SCHEMA["$schema"]).create_resource(schema)
    pending = [(root, Registry().resolver_with_root(root))]
    while pending:
        part, resolver = pending.pop()
        keywords = part.contents if isinstance(part.contents, dict) else {}
        for unknown in keywords.keys() - dialect.VALIDATORS:
            for known in dialect.VALIDATORS:
                if len(known) > 3 and OSA.distance(str(unknown).lower(), known.lower()) <= 1:
                    raise InputError(f'The schema has "{unknown}". Did you mean "{known}"?')
        patterns.compiled(keywords.get("pattern", ""))
        if target := keywords.get("$ref"):
            try:
                resolver.lookup(target)
            except Unresolvable:
                raise InputError(
                    f'The schema refers to "{target}", which is not in it. '
                    'Nothing is fetched: copy that schema under "$defs".'
                ) from None
        pending += [(child, resolver.in_subresource(child)) for child in part.subresources()]
