"""Checking the tools that an agent called."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from itertools import permutations, zip_longest
from math import perm
from typing import TYPE_CHECKING, Any, Literal, get_args

from workbench.errors import InputError, choices
from workbench.evaluators.base import Attempt, Evaluator
from workbench.evaluators.checks.check import shown
from workbench.evaluators.checks.matching import (
    Answers,
    Finding,
    MatchedCheck,
    Mismatch,
    compare,
    count_faults,
)
from workbench.messages.conversations import calls_in, hang_up_tool, is_answered, split_turns
from workbench.messages.tool_calls import has_failed, is_unnamed
from workbench.records import Case, Score, ToolCall
from workbench.tables.cells import json_or_text

if TYPE_CHECKING:
    from workbench._typing import ModelLike

Mode = Literal["unordered", "strict", "superset", "subset", "in_order"]
Pair = tuple[ToolCall | None, ToolCall | None]

OPTIONAL_CALLS = "optional_tool_calls"
"""The field of calls that a reply may make or leave for later. One that it makes must be right."""
MAX_PAIRINGS_TRIED = 120
"""Up to here, trying every pairing is far quicker than importing scipy."""

_AROUND_NAMES = re.compile(r"""[,;|\n\[\]"'“”‘’]""")


def tool_calls(
    model: ModelLike = None,
    *,
    mode: Mode = "unordered",
    ignore: Sequence[str] | str = (),
    ignore_failed: bool = False,
    name: str = "tool_calls",
) -> Evaluator:
    """Check that the agent made the calls in the case's `expected_tool_calls`.

    In a whole conversation, the call that hangs up counts only if it is expected.

    Args:
        model: The model that decides `{"$judge": "criteria"}` matchers. Only those need one.
        mode: "unordered" (those calls and no others, in any order), "strict" (in that order too),
            "superset" (it may make others), "in_order" (in that order, with others between) or
            "subset" (it may leave some out).
        ignore: Tools whose calls don't count, such as those that only read.
        ignore_failed: Whether calls whose result was an error don't count either.
        name: Its name in the run's scores.

    Returns:
        An evaluator that passes or fails each output, and names each difference.
    """
    if mode not in get_args(Mode):
        raise InputError(f'"{mode}" is not a mode. {choices(str(mode), get_args(Mode))}')
    return ToolCalls(name, model, mode, tool_names(ignore), ignore_failed)


def tool_names(given: Any) -> list[str]:
    """From a list, or from text such as `a, b`, `a|b` or `["a", "b"]`."""
    names = json_or_text(given.strip(), listed=True) if isinstance(given, str) else given
    names = names.split() if isinstance(names, str) else names
    if not isinstance(names, list | tuple | set) or not all(isinstance(n, str) for n in names):
        raise InputError(f'Expected names of tools, such as ["refund"], got {given!r:.60}.')
    names = [part.strip() for name in names for part in _AROUND_NAMES.split(name) if part.strip()]
    if odd := next((name for name in names if re.search(r"[*(){}]", name)), None):
        raise InputError(f'"{odd:.60}" can match no tool. Give whole names, such as ["refund"].')
    return sorted(names)


class ToolCalls(MatchedCheck):
    version_name = "ToolCalls"
    revision = 4

    def __init__(
        self, name: str, model: ModelLike, mode: Mode, ignore: list[str], ignore_failed: bool
    ) -> None:
        needs = ("tool_calls", "expected_tool_calls")
        super().__init__(name, needs, model, mode, ignore, ignore_failed)
        self.mode, self.ignore, self.ignore_failed = mode, ignore, ignore_failed

    def expectations(self, case: Case) -> list[tuple[str, Any]]:
        calls = self.from_case(case, "expected_tool_calls")
        if not isinstance(calls, list) or not all(map(_is_call, calls)):
            raise InputError(f'expected [{{"name": ..., "args": {{...}}}}], got {shown(calls)}.')
        optional = case.fields.get(OPTIONAL_CALLS) or []
        if not isinstance(optional, list) or not all(map(_is_call, optional)):
            raise InputError(
                f"expected a list of calls in {OPTIONAL_CALLS}, got {shown(optional)}."
            )
        return [(call["name"], call.get("args")) for call in calls + optional]

    def reads_arguments(self, attempt: Attempt) -> bool:
        asks_for_some = any(args is not None for _, args in self.expectations(attempt.case))
        return asks_for_some or has_text_arguments(attempt.output.tool_calls)

    async def score(self, attempt: Attempt) -> Score:
        compared = {c["name"] for c in self._expected(attempt) if c.get("args") is not None}
        for call in self._counted(attempt.output.tool_calls, attempt):
            if call["name"] in compared and is_unnamed(call):
                return Score(
                    status="error",
                    reason=f"{call['name']}: the name of its argument was not recorded, so "
                    f"{shown(call['args'])} can't be compared. Expect the call without args.",
                )
        return await super().score(attempt)

    def findings(self, attempt: Attempt, answers: Answers) -> list[Finding]:
        expected = self._expected(attempt)
        return _findings(
            expected, self._counted(attempt.output.tool_calls, attempt), self.mode, answers
        )

    def turn_at_fault(self, attempt: Attempt, answers: Answers) -> int | None:
        """The first turn that nothing later could mend, or else the last chance to call."""
        expected, made = self._expected(attempt), list[ToolCall]()
        paths = [
            f.path if isinstance(f, Mismatch) else str(f) for f in self.findings(attempt, answers)
        ]
        wrong = {re.split(r"[:.\[]", path)[0] for path in paths}
        tried = last = None
        for number, turn in enumerate(split_turns(attempt.output.messages), 1):
            made += (calls := self._counted(calls_in(turn), attempt))
            if calls and self.mode not in ("superset", "in_order"):
                is_strict = self.mode == "strict"
                due = expected[: len(made)] if is_strict else expected
                if count_faults(_findings(due, made, "strict" if is_strict else "subset", answers)):
                    return number
            elif any(call["name"] in wrong for call in calls):
                tried = number
            last = number if is_answered(turn) else last
        return tried or last

    def _expected(self, attempt: Attempt) -> list[ToolCall]:
        calls = [*self.from_case(attempt.case, "expected_tool_calls")]
        if optional := attempt.case.fields.get(OPTIONAL_CALLS):
            made = attempt.output.tool_calls
            spare = Counter(c["name"] for c in made) - Counter(c["name"] for c in calls)
            unmet = not_made(optional, made)
            for call in sorted(optional, key=unmet.__contains__):
                if spare[call["name"]]:
                    spare[call["name"]] -= 1
                    calls.append(call)
        return [call for call in calls if call["name"] not in self.ignore]

    def _counted(self, calls: list[ToolCall], attempt: Attempt) -> list[ToolCall]:
        ignored = [*self.ignore]
        hang_up = hang_up_tool(attempt.case, attempt.output)
        if hang_up and all(call["name"] != hang_up for call in self._expected(attempt)):
            ignored.append(hang_up)
        calls = [call for call in calls if call["name"] not in ignored]
        return [call for call in calls if not has_failed(call)] if self.ignore_failed else calls


def _findings(
    expected: list[ToolCall], made: list[ToolCall], mode: Mode, answers: Answers
) -> list[Finding]:
    if mode == "in_order":
        return _out_of_order(expected, made, answers)
    names = [call["name"] for call in expected], [call["name"] for call in made]
    if names[0] == names[1]:
        findings = _differences(list(zip_longest(expected, made)), mode, answers)
        if mode == "strict" or not findings or len(set(names[0])) == len(made):
            return findings
    elif mode == "strict":
        return [f"expected the calls {shown(names[0])} in that order, got {shown(names[1])}"]
    by_name: dict[str, tuple[list[ToolCall], list[ToolCall]]] = {}
    for side, calls in enumerate((expected, made)):
        for call in calls:
            by_name.setdefault(call["name"], ([], []))[side].append(call)
    pairs = [pair for group in by_name.values() for pair in _pair_calls(*group, answers)]
    return _differences(pairs, mode, answers)


def _differences(pairs: list[Pair], mode: Mode, answers: Answers) -> list[Finding]:
    findings: list[Finding] = []
    for expected, made in pairs:
        if made and (expected or isinstance(made["args"], str)):
            findings += _compare_call(expected or {}, made, answers)
        elif made and mode != "superset":
            findings.append(f"{made['name']}: unexpected call{_with_args(made)}")
        elif expected and mode != "subset":
            findings.append(f"{expected['name']}: missing call{_with_args(expected)}")
    return findings


def not_made(expected: list[ToolCall], made: list[ToolCall]) -> list[ToolCall]:
    """Return the expected calls that none of those made fulfils. One that failed fulfils none."""
    left = [*expected]
    for call in made:
        same = (each for each in left if each["name"] == call["name"] and not has_failed(call))
        if met := next((e for e in same if not count_faults(_compare_call(e, call, {}))), None):
            left.remove(met)
    return left


def has_text_arguments(calls: list[ToolCall]) -> bool:
    """Whether a call is malformed, or was withheld along with the result that shows a failure."""
    return any(isinstance(call["args"], str) for call in calls)


def _is_call(call: Any) -> bool:
    return (
        isinstance(call, dict)
        and isinstance(call.get("name"), str)
        and isinstance(call.get("args"), dict | None)
        and call.keys() <= {"name", "args", "id", "type", "output", "failed"}
    )


def _with_args(call: ToolCall) -> str:
    return f" with {shown(call['args'])}" if call.get("args") else ""


def _compare_call(expected: ToolCall, made: ToolCall, answers: Answers) -> list[Finding]:
    if isinstance(made["args"], str):
        return [f"{made['name']}: the arguments are not a JSON object: {shown(made['args'])}"]
    if expected.get("args") is None:
        return []
    return compare(expected["args"], made["args"], made["name"], answers)


def _out_of_order(
    expected: list[ToolCall], made: list[ToolCall], answers: Answers
) -> list[Finding]:
    """Each expected call takes the first match that is left, which leaves most for the rest."""
    findings = [
        f for c in made if isinstance(c["args"], str) for f in _compare_call({}, c, answers)
    ]
    left, after = iter(made), ""
    for call in expected:
        nearest: list[Finding] = []
        for other in left:
            if other["name"] == call["name"]:
                if not count_faults(found := _compare_call(call, other, answers)):
                    break
                nearest = min(nearest or found, found, key=count_faults)
        else:
            return findings + (
                nearest or [f"{call['name']}: missing call{_with_args(call)}{after}"]
            )
        findings += found
        after = f" after {call['name']}"
    return findings


def _pair_calls(expected: list[ToolCall], made: list[ToolCall], answers: Answers) -> list[Pair]:
    """Pair calls to one tool so that the most match, and the rest differ as little as can be."""
    if not expected or not made or len(expected) == len(made) == 1:
        return list(zip_longest(expected, made))
    counts = [[count_faults(_compare_call(e, m, answers)) for m in made] for e in expected]
    penalty = sum(map(max, counts))  # One more matching pair outweighs any number of faults.
    partner = _cheapest([[count + penalty if count else 0 for count in row] for row in counts])
    taken = set(partner.values())
    pairs: list[Pair] = [
        (call, made[partner[row]] if row in partner else None) for row, call in enumerate(expected)
    ]
    return pairs + [(None, call) for column, call in enumerate(made) if column not in taken]


def _cheapest(costs: list[list[int]]) -> dict[int, int]:
    """The one-to-one assignment of rows to columns that costs least."""
    rows, columns = len(costs), len(costs[0])
    if rows > columns:
        transposed = [list(column) for column in zip(*costs, strict=True)]
        return {row: column for column, row in _cheapest(transposed).items()}
    best = [row.index(min(row)) for row in costs]
    if len(set(best)) == rows:
        return dict(enumerate(best))
    if perm(columns, rows) <= MAX_PAIRINGS_TRIED:
        orders = permutations(range(columns), rows)
        return dict(enumerate(min(orders, key=lambda o: sum(map(list.__getitem__, costs, o)))))
    from scipy.optimize import linear_sum_assignment

    return dict(enumerate(linear_sum_assignment(costs)[1].tolist()))
