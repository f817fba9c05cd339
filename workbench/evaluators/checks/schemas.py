"""Checking structured output against a JSON Schema."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from datetime import datetime, time
from fractions import Fraction
from typing import Any

from workbench.errors import InputError, choices
from workbench.evaluators.base import Attempt, Evaluator
from workbench.evaluators.checks.check import Check, shown, verdict
from workbench.evaluators.checks.data import NotJson, data_of
from workbench.records import Score
from workbench.text import patterns
from workbench.text.names import one_edit_apart
from workbench.text.wording import shortened
from workbench.text.words import word_set

# What checks nothing by itself: notes, definitions, parts of another keyword, and OpenAPI's own.
_OTHER_WORDS = word_set(
    "$schema $id id $anchor $dynamicAnchor $recursiveAnchor $vocabulary $comment $defs definitions "
    "title description default examples deprecated readOnly writeOnly contentEncoding "
    "contentMediaType contentSchema then else minContains maxContains exclusiveMinimum "
    "exclusiveMaximum nullable example discriminator xml externalDocs components propertyOrdering"
)
_FORMATS = word_set(
    "date date-time time duration email idn-email hostname idn-hostname ipv4 ipv6 uri "
    "uri-reference uri-template iri iri-reference uuid json-pointer relative-json-pointer regex"
)


def json_schema(schema: dict[str, Any] | type[Any], *, name: str = "json_schema") -> Evaluator:
    """Check that the agent's structured output, or its reply read as JSON, fits a schema.

    Args:
        schema: A JSON Schema, or a pydantic model to take one from.
        name: Its name in the run's scores.

    Returns:
        An evaluator that passes or fails each output, and names each violation.
    """
    if hasattr(schema, "model_json_schema"):
        return JsonSchema(name, schema.model_json_schema(), from_model=True)
    return JsonSchema(name, schema)


class JsonSchema(Check):
    version_name = "JsonSchema"
    revision = 1

    def __init__(self, name: str, schema: Any, from_model: bool = False) -> None:
        """A pydantic model's times need no zone, and its schema may have words of its own."""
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
        _check_schema(schema, dialect, from_model)
        needs_zone = not from_model
        super().__init__(name, ("output",), schema, needs_zone)
        formats = FormatChecker(())
        formats.checkers.update(dialect.FORMAT_CHECKER.checkers)
        # Left to itself, jsonschema passes any text as these unless another package is installed.
        formats.checks("date-time", ValueError)(_is_time(datetime.fromisoformat, needs_zone))
        formats.checks("time", ValueError)(_is_time(time.fromisoformat, needs_zone))
        # Left in, "$schema" would bring the stock validator back wherever the root is referred to.
        body = {key: value for key, value in schema.items() if key != "$schema"}
        keywords = {"pattern": _timed_pattern, "multipleOf": _multiple_of}
        ours = validators.extend(dialect, keywords | {"type": _or_null(dialect.VALIDATORS["type"])})
        self.validator = ours(body, registry=Registry(), format_checker=formats)

    def reads(self) -> set[str]:
        return {*self.needs, "data"}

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


def _or_null(is_of_type: Callable[..., Iterator[Exception]]) -> Callable[..., Iterator[Exception]]:
    """OpenAPI's `nullable`, which adds null to the `type` beside it."""

    def check(validator: Any, types: Any, value: Any, schema: Any) -> Iterator[Exception]:
        if not (value is None and schema.get("nullable") is True):
            yield from is_of_type(validator, types, value, schema)

    return check


def _timed_pattern(validator: Any, pattern: str, value: Any, schema: Any) -> Iterator[Exception]:
    if isinstance(value, str) and not patterns.found(pattern, value, for_data=True):
        yield _validation_error(f"{shown(value)} does not match /{pattern}/")


def _multiple_of(validator: Any, step: float, value: Any, schema: Any) -> Iterator[Exception]:
    """In decimals, since in floating point 19.99 is no multiple of 0.01."""
    if validator.is_type(value, "number") and Fraction(str(value)) % Fraction(str(step)):
        yield _validation_error(f"{value} is not a multiple of {step}")


def _validation_error(message: str) -> Exception:
    from jsonschema import ValidationError

    return ValidationError(message)


def _check_schema(schema: dict[str, Any], dialect: Any, from_model: bool) -> None:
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
        if not from_model:
            _check_keywords(keywords, dialect)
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


def _check_keywords(keywords: dict[Any, Any], dialect: Any) -> None:
    """jsonschema passes over what it does not know, so that `"max": 5` would allow anything."""
    for word in keywords.keys() - dialect.VALIDATORS - _OTHER_WORDS:
        if not str(word).startswith("x-"):
            raise InputError(
                f'The schema has "{word}", which its draft does not know, and so would not check. '
                f'If it is a note, call it "x-{word}". {choices(str(word), dialect.VALIDATORS)}'
            )
    if keywords.get("nullable") is True and "type" not in keywords:
        raise InputError(
            'The schema has "nullable" with no "type" beside it, where it allows nothing. '
            'Write {"anyOf": [..., {"type": "null"}]}.'
        )
    given = str(keywords.get("format"))
    lower = given.lower()
    near = [known for known in _FORMATS if known == lower or one_edit_apart(lower, known)]
    if near and given not in near:
        raise InputError(f'The schema has the format "{given}". Did you mean "{min(near)}"?')
