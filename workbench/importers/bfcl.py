"""Questions from the Berkeley Function Calling Leaderboard, as cases with matchers."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workbench.errors import InputError
from workbench.memory import gc_paused
from workbench.records import Case, ToolCall
from workbench.tables.cases import Cases
from workbench.tables.reader import Row, read_table
from workbench.tables.turns import read_history

if TYPE_CHECKING:
    from workbench._typing import PathLike

_COLUMNS = ("id", "question", "function", "ground_truth")
_JSON_TYPES = {"dict": "object", "float": "number", "tuple": "array"} | {
    name: name for name in ("string", "integer", "number", "boolean", "array", "object")
}
_MAY_BE_LEFT_OUT = ""


@gc_paused()
def load_bfcl(questions_path: PathLike, answers_path: PathLike | None = None) -> Cases:
    """Load one of the single-turn files of the Berkeley Function Calling Leaderboard.

    Args:
        questions_path: The file of questions.
        answers_path: The file of answers. By default it has the same name, in `possible_answer/`
            beside the questions.

    Returns:
        Cases with `expected_tool_calls`, and with the fields `tools` and `category`.
    """
    path = Path(questions_path).expanduser()
    questions = read_table(path, known=_COLUMNS)
    if not questions.rows:
        raise InputError(f"There are no questions in {path.name}.")
    answers = read_table(
        answers_path or path.parent / "possible_answer" / path.name, known=_COLUMNS
    )
    truths = {str(row.get("id")): row for row in answers.rows}
    cases = []
    for question in questions.rows:
        messages, tools = _read_question(question)
        if (case_id := str(question["id"])) not in truths:
            raise InputError(
                f'{question.where}: there is no answer for "{case_id}". Give the file of answers '
                "that goes with these questions."
            )
        fields = {"category": re.sub(r"_[\d-]+$", "", case_id), "tools": tools}
        calls = _read_answer(truths[case_id], tools)
        cases.append(Case(case_id, messages, expected_tool_calls=calls, fields=fields))
    return Cases(cases)


def _read_question(row: Row) -> tuple[list[Any], list[dict[str, Any]]]:
    match row:
        case {"id": _, "question": [list(turns)], "function": list(functions)}:
            try:
                return read_history(turns), [_tool(function) for function in functions]
            except (InputError, KeyError, TypeError, AttributeError):
                pass
    raise InputError(
        f"{row.where} is not a single-turn BFCL question. Expected: "
        '{"id": ..., "question": [[{"role": "user", "content": ...}]], "function": [{...}]}'
    )


def _read_answer(row: Row, tools: list[dict[str, Any]]) -> list[ToolCall]:
    schemas = {tool["function"]["name"]: tool["function"]["parameters"] for tool in tools}
    try:
        return [
            {"name": (name := _tool_name(given)), "args": _arguments(accepted, schemas[name])}
            for call in row["ground_truth"]
            for given, accepted in call.items()
        ]
    except (KeyError, TypeError, AttributeError):
        raise InputError(
            f"{row.where} is not a BFCL answer that calls the question's functions. Expected: "
            '{"id": ..., "ground_truth": [{"function": {"argument": [accepted values]}}]}'
        ) from None


def _tool_name(name: str) -> str:
    """OpenAI's format allows no dot in a name."""
    return name.replace(".", "_")


def _tool(function: dict[str, Any]) -> dict[str, Any]:
    return {
        "type": "function",
        "function": {
            "name": _tool_name(function["name"]),
            "description": function.get("description") or "",
            "parameters": _schema(function["parameters"]),
        },
    }


def _schema(given: dict[str, Any]) -> dict[str, Any]:
    """JSON Schema, from BFCL's variant with Python's names for types. `any` has no type."""
    schema = {key: value for key, value in given.items() if key not in ("type", "optional")}
    if kind := _JSON_TYPES.get(str(given.get("type")).lower()):
        schema = {"type": kind} | schema
    if "properties" in schema:
        schema["properties"] = {k: _schema(value) for k, value in schema["properties"].items()}
    if kind == "array":
        schema["items"] = _schema(schema.get("items", {}))
    return schema


def _arguments(accepted: dict[str, Any], schema: dict[str, Any]) -> dict[str, Any]:
    """Matchers for an object, each of whose keys lists the values that it accepts."""
    expected = {}
    for name, listed in accepted.items():
        values = listed if isinstance(listed, list) else [listed]
        inner = schema.get("properties", {}).get(name, {})
        options = [_value(value, inner) for value in values]
        # "" means that the key may be left out. It is also a value, if the key takes text.
        is_optional = _MAY_BE_LEFT_OUT in values
        if is_optional and inner.get("type") != "string":
            options = [option for option in options if option != _MAY_BE_LEFT_OUT]
        if options:
            matcher = options[0] if len(options) == 1 else {"$one_of": options}
            expected[name] = {"$optional": matcher} if is_optional else matcher
    return expected


def _value(value: Any, schema: dict[str, Any]) -> Any:
    if isinstance(value, dict):
        return _arguments(value, schema)
    if isinstance(value, list):
        return [_value(item, schema.get("items", {})) for item in value]
    return value
