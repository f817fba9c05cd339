"""An agent that stops to wait for a person, and what a case has that person decide.

A pause that the case does not answer is stored as the agent's failure, so that no figure or gate
can take it for a pass. Its message opens with `PAUSED`, by which frames and views tell it apart.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from workbench.errors import InputError, WorkbenchError
from workbench.records import Case, Output, dump_json, failure_mark, text_or_json
from workbench.spans.trees import set_calls
from workbench.text.json_values import json_copy, simplify_or_name
from workbench.text.names import in_any_case
from workbench.text.wording import truncated

ON_PAUSE = "on_pause"
PAUSES = "pauses"
"""The step that lists each pause that was answered."""
PAUSED = "The agent paused"
MAX_PAUSES = 100
"""The most that are answered in one turn, since a denied agent may ask again for ever."""

_FORM = (
    '"approve", "deny", {"deny": "why"}, {"edit": {"amount": 5}} or {"respond": value}; or a list '
    "of those, in order; or an object of those by tool"
)
_KINDS = {"approve": "approve", "deny": "deny", "reject": "deny"}


class Paused(WorkbenchError):
    """The agent waits for a person's answer to each of `requests`, and so has no output."""

    def __init__(
        self,
        requests: Sequence[Any],
        where: str = "",
        can_resume: bool = True,
        advice: str | None = None,
    ) -> None:
        self.requests, self.can_resume = json_copy([*requests], simplify_or_name), can_resume
        asked = "; ".join(truncated(_in_words(each), 500) for each in self.requests)
        first = "To decide," if can_resume else "To decide, pass the graph itself, and"
        self.advice = advice or (
            f'{first} give the case an "{ON_PAUSE}", such as "approve" or "deny".'
        )
        super().__init__(f"{PAUSED}{where}, and waits for a decision on: {asked}\n({self.advice})")

    def at(self, where: str) -> Paused:
        """Return the same pause, with its place in a conversation."""
        return Paused(self.requests, f" {where}", self.can_resume, self.advice)


def is_pause(error: str | None) -> bool:
    """Whether a failed row's message is that of a pause."""
    return isinstance(error, str) and error.startswith(PAUSED)


def without_pause(returned: Any) -> Any:
    """Return what a function returned. Raise `Paused` if it is the result of a paused graph."""
    interrupts = returned.get("__interrupt__") if isinstance(returned, dict) else None
    if type(returned).__name__ == "GraphOutput":  # From `invoke(version="v2")`.
        returned, interrupts = returned.value, returned.interrupts
    if interrupts:
        raise Paused([each for one in interrupts for each in requests_in(one)], can_resume=False)
    return returned


def asks_the_user(output: Output, requests: list[Any]) -> bool:
    """Whether a reply puts a paused graph's question to the user, and so is a reply."""
    if output.data is not None or any("output" not in call for call in output.tool_calls):
        return False
    texts = [v for each in requests for v in (each.values() if isinstance(each, dict) else [each])]
    return any(isinstance(v, str) and " " in v.strip() and v.strip() in output.text for v in texts)


def refused_tools(output: Output) -> set[str]:
    """Return the tools of which a person denied a call, or answered it in the tool's place."""
    pauses, tools = (output.steps or {}).get(PAUSES), set()
    for each in pauses if isinstance(pauses, list) else ():
        match each:
            case {"request": {"name": str(name)}, "decision": "deny" | "respond"}:
                tools.add(name)
    return tools


def is_refusal(answer: Any) -> bool:
    """Whether the value with which a graph was resumed is a plain refusal."""
    is_word = isinstance(answer, str) and _KINDS.get(answer.strip().lower()) == "deny"
    return answer is False or is_word


def tool_requests(asked: Any) -> list[dict[str, Any]]:
    """Return the calls to review, if `HumanInTheLoopMiddleware` is what asked."""
    match asked:
        case {"action_requests": [*actions], "review_configs": _}:
            return [{"name": each["name"], "args": each["args"]} for each in actions]
        case {"type": "tool_approval", "name": name, "args": args}:
            return [{"name": name, "args": args}]
    return []


def requests_in(interrupt: Any) -> list[Any]:
    asked = getattr(interrupt, "value", interrupt)
    return tool_requests(asked) or [asked]


def calls_named(asked: Any, calls: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return the calls that an interrupt of any form names, by id or by tool and arguments."""
    values = [*_values_in(json_copy(asked, simplify_or_name))]
    named = [call for call in calls if call["name"] in values]
    by_id = [call for call in calls if call["id"] and call["id"] in values]
    return by_id or [call for call in named if call["args"] in values] or named


def _values_in(value: Any, depth: int = 4) -> Iterator[Any]:
    yield value
    if depth and isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _values_in(each, depth - 1)


def _in_words(request: Any) -> str:
    match request:
        case {"name": str(name), "args": args}:
            return f"{name} {dump_json(args)}"
    return text_or_json(request)


class Decision(NamedTuple):
    kind: Literal["approve", "edit", "deny", "respond"]
    value: Any = None
    """The arguments to change, the reason for a denial, or the response."""


class Decisions:
    """A case's answers to the pauses of one turn. Raises `InputError` if they can't be read."""

    def __init__(self, case: Case) -> None:
        given = in_any_case(case.fields, ON_PAUSE)
        self.given = given not in (None, "")
        self.made: list[dict[str, Any]] = []
        """Each pause that was answered: its `request`, the `decision` and any `value`."""
        self.denied: set[str] = set()
        """The ids of the calls that were denied, where their results may not show it."""
        try:
            self._plan = _read_plan(given) if self.given else []
        except ValueError:
            raise InputError(
                f'"{ON_PAUSE}" in the case "{case.id}" is {given!r:.60}. Expected {_FORM}.'
            ) from None

    def take(self, request: Any, *tools: str) -> Decision:
        """Return the case's decision on a request, by the first of `tools` that it names.

        Raises `Paused` if it has none.
        """
        plan, count = self._plan, len(self.made)
        if isinstance(plan, list):
            decision = plan[count] if count < len(plan) else None
        elif isinstance(plan, dict):
            decision = next((plan[tool] for tool in tools if tool in plan), None)
        else:
            decision = plan
        if decision is None or count >= MAX_PAUSES:
            raise Paused([request], advice=self._why_undecided(tools) if self.given else None)
        made = {"request": json_copy(request, simplify_or_name), "decision": decision.kind}
        self.made.append(made if decision.value is None else made | {"value": decision.value})
        return decision

    def _why_undecided(self, tools: Sequence[str]) -> str:
        plan, ours = self._plan, f'The case\'s "{ON_PAUSE}"'
        if not isinstance(plan, dict) or len(self.made) >= MAX_PAUSES:
            return f"{ours} answered {len(self.made)} before this one, and answers no more."
        if tools:
            return f'{ours} has no decision for "{tools[0]}".'
        return f"{ours} is by tool, and this pause names no one tool. Give one decision, or a list."

    def note_in(self, output: Output) -> None:
        """Leave the turn's calls as they were asked for, mark the denied, and list its pauses."""
        for made in self.made:
            match made:
                case {"request": {"name": name, "args": dict(args)}, "decision": "edit"}:
                    _restore_edited(output, name, args, made["value"])
        if self.denied:
            calls = output.tool_calls
            set_calls(output, [c | failure_mark(c.get("id") in self.denied) for c in calls])
        if self.given:
            output.steps = (output.steps or {}) | {PAUSES: self.made}


def _restore_edited(output: Output, name: str, asked: dict[str, Any], edit: Any) -> None:
    """Give a call the model's own arguments. LangChain 1.3 writes a person's edit over them."""
    own = [call for call in output.tool_calls if call["name"] == name]
    if isinstance(edit, dict) and all(call["args"] != asked for call in own):
        edited = next((call for call in own if call["args"] == asked | edit), None)
        output.tool_calls = [c | {"args": asked} if c is edited else c for c in output.tool_calls]


def _read_plan(given: Any) -> Decision | list[Decision] | dict[str, Decision]:
    if isinstance(given, list | tuple):
        return [*map(_read_decision, given)]
    if isinstance(given, Mapping) and not given.keys() & {*_KINDS, "edit", "respond"}:
        return {str(tool): _read_decision(each) for tool, each in given.items()}
    return _read_decision(given)


def _read_decision(given: Any) -> Decision:
    match given:
        case bool():
            return Decision("approve" if given else "deny")
        case str() if kind := _KINDS.get(given.strip().lower()):
            return Decision("approve" if kind == "approve" else "deny")
        case {"deny": str(why), **rest} | {"reject": str(why), **rest} if not rest:
            return Decision("deny", why)
        case {"edit": value, **rest} if value is not None and not rest:
            return Decision("edit", value)
        case {"respond": value, **rest} if value is not None and not rest:
            return Decision("respond", value)
    raise ValueError(given)
