"""Checking structured output: against expected values, or against a JSON Schema."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any, NoReturn

from workbench.errors import InputError
from workbench.evaluators.base import Attempt, Evaluator
from workbench.evaluators.checks import patterns
from workbench.evaluators.checks.check import Check, shortened, shown, verdict
from workbench.evaluators.checks.matched import MatchedCheck
from workbench.evaluators.checks.matching import Answers, Finding, compare
from workbench.records import Case, Output, Score

_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)


def structured(
    model: Any = None, *, field: str = "expected", name: str = "structured"
) -> Evaluator:
    """The agent's structured output, or its reply read as JSON, matches the case's `expected`.

    `field` names another column to match. `model` decides `{"$judge": "criteria"}` matchers.
    """
    return Structured(name, model, field)


def json_schema(schema: Any, *, name: str = "json_schema") -> Evaluator:
    """The agent's structured output, or its reply read as JSON, fits a schema.

    `schema` is a JSON Schema, or a pydantic model to take one from.
    """
    if hasattr(schema, "model_json_schema"):
        schema = schema.model_json_schema()
    return JsonSchema(name, schema)


class NotJson(ValueError):
    """The reply can't be read as JSON, which fails a check."""


def data_of(output: Output) -> Any:
    """An output's data. A reply must be JSON and nothing else, though it may be in a code fence."""
    if output.data is not None:
        return output.data
    text = output.text.strip()
    fenced = _FENCED.fullmatch(text)
    try:
        return _decode(fenced[1] if fenced else text)
    except (ValueError, RecursionError) as error:
        raise NotJson(f"the reply is not JSON ({error}): {shown(text)}") from None


def _refuse_constant(constant: str) -> NoReturn:
    raise ValueError(f"JSON has no {constant}")


_decode = json.JSONDecoder(parse_constant=_refuse_constant).decode


class Structured(MatchedCheck):
    def __init__(self, name: str, model: Any, field: str) -> None:
        super().__init__(name, ("output", field), model)
        self.field = field

    def expectations(self, case: Case) -> list[tuple[str, Any]]:
        expected = self.from_case(case, self.field)
        if isinstance(expected, str):  # As it is in a table's cell.
            try:
                expected = _decode(expected)
            except (ValueError, RecursionError) as error:
                raise InputError(
                    f'"{self.field}" is not JSON ({error}): {shown(expected)}. '
                    "To compare text, use wb.checks.equals()."
                ) from None
        return [(self.field, expected)]

    def findings(self, attempt: Attempt, answers: Answers) -> list[Finding]:
        [(_, expected)] = self.expectations(attempt.case)
        try:
            return compare(expected, data_of(attempt.output), "", answers)
        except NotJson as error:
            return [str(error)]


class JsonSchema(Check):
    def __init__(self, name: str, schema: Any) -> None:
        from jsonschema import Draft202012Validator, SchemaError, validators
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
        _inspect(schema, dialect.META_SCHEMA["$schema"])
        super().__init__(name, ("output",), schema)
        # Left in, "$schema" would bring the stock validator back wherever the root is referred to.
        body = {key: value for key, value in schema.items() if key != "$schema"}
        self.validator = validators.extend(dialect, {"pattern": _timed_pattern})(
            body, registry=Registry(), format_checker=dialect.FORMAT_CHECKER
        )

    async def score(self, attempt: Attempt) -> Score:
        try:
            errors = self.validator.iter_errors(data_of(attempt.output))
        except NotJson as error:
            return verdict([error])
        return verdict([f"{error.json_path}: {shortened(error.message)}" for error in errors])


def _timed_pattern(validator: Any, pattern: str, value: Any, schema: Any) -> Iterator[Exception]:
    if isinstance(value, str) and not patterns.found(pattern, value):
        from jsonschema import ValidationError

        yield ValidationError(f"{shown(value)} does not match /{pattern}/")


def _inspect(schema: dict[str, Any], dialect: str) -> None:
    """Refuse now what would otherwise break on every output: a bad pattern or reference."""
    from referencing import Registry
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import specification_with

    root = specification_with(dialect).create_resource(schema)
    pending = [(root, Registry().resolver_with_root(root))]
    while pending:
        part, resolver = pending.pop()
        keywords = part.contents if isinstance(part.contents, dict) else {}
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
