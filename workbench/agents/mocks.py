"""The results that stand in for tools, which are then not run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any

from workbench.agents.threads import thread_of
from workbench.errors import InputError, choices
from workbench.records import Case, calls_in
from workbench.text.names import in_any_case

MOCKS = "mocks"
MOCKS_FORM = '{"tool": value, "other": {"$sequence": [first, second]}, "third": {"$error": "why"}}'


def mocks_of(fields: Mapping[str, Any]) -> Any:
    """Return a case's mocks. The field's letter case is ignored, lest a real tool run."""
    return in_any_case(fields, MOCKS)


def checked_mocks(mocks: Any, tools: Collection[str] | None, where: str) -> dict[str, Any]:
    """Raise `InputError` unless these are mocks of these tools, or of any if that is None."""
    if not isinstance(mocks, Mapping | None):
        raise InputError(f"{where} is {mocks!r:.60}. Expected: {MOCKS_FORM}")
    for name, mock in (mocks or {}).items():
        if tools is not None and name not in tools:
            raise InputError(
                f'{where} names "{name}", which is not one of the agent\'s tools. '
                + choices(str(name), tools)
            )
        if not _is_mock(mock):
            raise InputError(f'{where} has {mock!r:.60} for "{name}". Expected: {MOCKS_FORM}')
    return dict(mocks or {})


class Mocks:
    """A case's mocks, over an agent's `usual` ones, for one turn. Earlier turns' calls count."""

    def __init__(self, case: Case, usual: Mapping[str, Any] | None = None) -> None:
        own = mocks_of(case.fields)  # An agent that applies them itself may have its own form.
        self.given = {**(usual or {}), **(own if isinstance(own, Mapping) else {})}
        earlier = calls_in(case.messages) if self.given else ()
        self._made = Counter(call["name"] for call in earlier)
        if self.given and (thread := thread_of(case.fields)):  # A reply may not list its calls.
            self._made = thread.kept[Mocks] = self._made | thread.kept.get(Mocks, Counter())

    def __contains__(self, tool: str) -> bool:
        return tool in self.given

    def next(self, tool: str) -> tuple[Any, bool]:
        """Return the result of one more call of a tool, and whether it is a failure."""
        mock = self.given[tool]
        if isinstance(mock, dict) and "$sequence" in mock:
            mock = mock["$sequence"][min(self._made[tool], len(mock["$sequence"]) - 1)]
        self._made[tool] += 1
        if isinstance(mock, dict) and "$error" in mock:
            return f"Error: {mock['$error']}", True
        return mock, False

    def result(self, tool: str) -> Any:
        """Return what the model is told. A failure's text opens with "Error:"."""
        return self.next(tool)[0]


def _is_mock(mock: Any, may_be_sequence: bool = True) -> bool:
    match mock:
        case {"$sequence": [*steps], **rest} if may_be_sequence and steps and not rest:
            return all(_is_mock(step, may_be_sequence=False) for step in steps)
        case {"$error": str(), **rest}:
            return not rest
        case dict():
            return not any(str(key).startswith("$") for key in mock)
    return not (callable(mock) or isinstance(mock, BaseException))
