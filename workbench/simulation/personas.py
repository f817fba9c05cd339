"""Personas and scenarios as users write them, and the case that each pair makes."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias

from workbench.errors import InputError, choices
from workbench.evaluators.base import EXPECTATIONS
from workbench.records import Case
from workbench.tables.case_rows import COLUMNS, cases_from
from workbench.tables.cases import Cases
from workbench.tables.reader import TABLE_SUFFIXES, read_table
from workbench.tables.schema import known_names
from workbench.tables.writer import is_frame
from workbench.text.json_values import as_text

if TYPE_CHECKING:
    from workbench._typing import TableLike


MAX_PAIRS = 100_000
INTERRUPTS = {"none": 0.0, "low": 0.25, "medium": 0.5, "high": 0.8}

RowsLike: TypeAlias = "TableLike | Mapping[str, Any] | Iterable[Mapping[str, Any] | str]"
"""Personas or scenarios: a table, one dict or text, a list of those, or a dict of them by name."""

# Our name for each column, by the names that it may have.
_PERSONA_COLUMNS = {
    **dict.fromkeys(["id", "name", "persona", "label"], "id"),
    **dict.fromkeys(["about", "description", "characteristics"], "about"),
    **dict.fromkeys(["interrupts", "interruption_sensitivity"], "interrupts"),
    **{name: name for name in ("language", "manner", "facts")},
}
_SCENARIO_COLUMNS = {
    **dict.fromkeys(["id", "name", "scenario"], "id"),
    **dict.fromkeys(["goal", "description"], "goal"),
    **dict.fromkeys(["opening", "input"], "opening"),
    **{name: name for name in ("facts", "mocks", "on_pause", "agent_fields", "forbidden_tools")},
}
_FORBIDDEN_COLUMNS = {
    "persona": {*COLUMNS, "scenario", "mocks", "on_pause", "agent_fields"} - {"id"},
    "scenario": {"history", "audio", "output", "persona"},
}
_FOR_THE_AGENT = ("mocks", "on_pause", "agent_fields")
_PLACEHOLDER = re.compile(r"\{\{\s*((?:persona|facts)\.)?([^{}\n]+?)\s*\}\}")


def paired(personas: RowsLike, scenarios: RowsLike) -> Cases:
    """Return a case, with no messages yet, for every persona in every scenario."""
    people = [_persona(each) for each in _read(personas, "persona", _PERSONA_COLUMNS, "about")]
    situations = [
        _scenario(each) for each in _read(scenarios, "scenario", _SCENARIO_COLUMNS, "goal")
    ]
    if len(people) * len(situations) > MAX_PAIRS:
        raise InputError(
            f"{len(people):,} personas in {len(situations):,} scenarios are over {MAX_PAIRS:,} "
            "conversations. Simulate a part of them at a time."
        )
    return Cases(_pair(persona, scenario) for persona in people for scenario in situations)


def _read(source: Any, kind: str, names: dict[str, str], main: str) -> list[Case]:
    """Read personas or scenarios. A bare text stands for the `main` column."""
    if isinstance(source, Mapping):
        is_one = bool({str(key).casefold() for key in source} & names.keys())
        if is_one and isinstance(source.get("name", source.get(main)), list):
            raise InputError(f"Expected a dict for each {kind}, or pd.DataFrame(these columns).")
        named = ({"id": name} | _as_row(each, main) for name, each in source.items())
        source = [source] if is_one else list(named)
    elif isinstance(source, Iterable) and not (isinstance(source, str) or is_frame(source)):
        source = [_as_row(each, main) for each in source]
    elif isinstance(source, str) and source.strip() and not _names_a_file(source):
        source = [{main: source}]
    table = read_table(source, known=[*names, *known_names("cases")])
    if not table.rows:
        raise InputError(f'There is no {kind} in {table.name}. Expected [{{"{main}": ...}}, ...].')
    if table.is_text and not names.keys() & {*table.columns}:
        raise InputError(
            f'{table.name} has no header. Expected columns such as "name" and "{main}".'
        )
    # The first spelling present wins, so a scenario may have both a goal and a description.
    present = {names[name]: name for name in reversed(names) if name in table.columns}
    table.rename({theirs: ours for ours, theirs in present.items()})
    if unusable := _FORBIDDEN_COLUMNS[kind] & {*table.columns}:
        raise InputError(f'A {kind} can\'t have "{min(unusable)}". Rename or remove that column.')
    for number, row in enumerate(table.rows, 1):
        if kind == "scenario" and not as_text(row.get("goal")).strip():
            raise InputError(f'{row.where} has no "goal": what the user wants from the agent.')
        row.setdefault("id", f"{kind} {number}")
    return cases_from(table)


def _names_a_file(text: str) -> bool:
    # Path.is_file raises on a very long name.
    return text.lower().endswith(TABLE_SUFFIXES) or os.path.isfile(text)  # noqa: PTH113


def _as_row(given: Any, main: str) -> Any:
    return dict(given) if isinstance(given, Mapping) else {main: given}


def _persona(given: Case) -> Case:
    """Check a persona, and add its other columns, such as an age, to `about`."""
    fields = given.fields
    others = {
        name: value for name, value in fields.items() if name not in _PERSONA_COLUMNS.values()
    }
    fields["about"] = _lines(fields.get("about"), others) or given.id
    if (said := fields.get("interrupts")) is not None:
        chance = INTERRUPTS.get(str(said).strip().lower(), said)
        try:
            fields["interrupts"] = float(chance)
        except (TypeError, ValueError):
            fields["interrupts"] = -1
        if not 0 <= fields["interrupts"] <= 1:
            raise InputError(
                f'The persona "{given.id}" has interrupts={said!r}. Expected a chance from 0 to 1, '
                f"or one of: {', '.join(INTERRUPTS)}."
            )
    return given


def _scenario(given: Case) -> Case:
    if not isinstance(own := given.fields.get("agent_fields", {}), dict):
        raise InputError(
            f'The scenario "{given.id}" has agent_fields={own!r:.60}. Expected an object, such as '
            '{"customer_id": "c7"}.'
        )
    return given


def _pair(persona: Case, scenario: Case) -> Case:
    if shared := (persona.fields.keys() & scenario.fields.keys()) - {"facts"}:
        raise InputError(
            f'The persona "{persona.id}" and the scenario "{scenario.id}" both have '
            f'"{min(shared)}". Keep it in one of them, or rename it.'
        )
    facts = _Facts(persona, scenario)
    own = {k: facts.filled(v, k in _FOR_THE_AGENT) for k, v in scenario.fields.items()}
    expectations = {name: facts.filled(getattr(scenario, name)) for name in EXPECTATIONS}
    expectations["criteria"] = as_text(expectations["criteria"]) or None
    fields = {"persona": persona.id, "scenario": scenario.id} | own | persona.fields
    if told := _lines(facts.untold, persona.fields.get("facts"), own.get("facts")):
        fields["facts"] = told
    return replace(scenario, id=f"{persona.id} / {scenario.id}", fields=fields, **expectations)


class _Facts:
    """What a persona knows in a scenario, with which the scenario's `{{names}}` are filled in."""

    def __init__(self, persona: Case, scenario: Case) -> None:
        self.persona, self.scenario = persona, scenario
        self.untold: dict[str, Any] = {}
        """The persona's label, once it is used as a name, since the user must then know it."""
        self.known = {name.casefold(): value for name, value in persona.fields.items()}
        for facts in (scenario.fields.get("facts"), persona.fields.get("facts")):
            if isinstance(facts, dict):
                self.known |= {str(name).casefold(): value for name, value in facts.items()}

    def filled(self, value: Any, only_prefixed: bool = False, is_regex: bool = False) -> Any:
        """A text that is one placeholder takes the fact's own type. A mock may hold a template."""
        if isinstance(value, list):
            return [self.filled(each, only_prefixed) for each in value]
        if isinstance(value, dict):
            return {k: self.filled(v, only_prefixed, k == "$regex") for k, v in value.items()}
        if not isinstance(value, str):
            return value

        def fact(found: re.Match[str]) -> Any:
            return found[0] if only_prefixed and not found[1] else self._fact(found[2])

        if is_regex:
            return _PLACEHOLDER.sub(lambda found: re.escape(as_text(fact(found))), value)
        if whole := _PLACEHOLDER.fullmatch(value):
            return fact(whole)
        return _PLACEHOLDER.sub(lambda found: as_text(fact(found)), value)

    def _fact(self, name: str) -> Any:
        if (key := name.casefold()) in self.known:
            return self.known[key]
        if key == "name" and not re.fullmatch(r"persona \d+", self.persona.id):
            return self.untold.setdefault(key, self.persona.id)
        raise InputError(
            f'The scenario "{self.scenario.id}" has {{{{{name:.60}}}}}, but the persona '
            f'"{self.persona.id}" has no such column or fact. {choices(key, self.known)} Give it '
            f'one, as in "facts": {{"{name:.60}": ...}}.'
        )


def _lines(*values: Any) -> str:
    """Join texts, lists and dicts, with a line for each item."""
    lines: list[Any] = []
    for value in values:
        if isinstance(value, dict):
            lines += [f"{name}: {as_text(each)}" for name, each in value.items()]
        else:
            lines += value if isinstance(value, list) else [value]
    return "\n".join(filter(None, map(as_text, lines)))
