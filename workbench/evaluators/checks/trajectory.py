"""Checking the path that an agent took: what it called, how often, and where it stopped."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence, Set

from workbench.agents.pauses import refused_tools
from workbench.errors import InputError, check_count, choices
from workbench.evaluators.base import Attempt, Evaluator
from workbench.evaluators.checks.calls import has_text_arguments, tool_names
from workbench.evaluators.checks.check import Check, shown, verdict
from workbench.evaluators.redaction import unrecorded_calls
from workbench.messages.conversations import (
    ENDINGS,
    HANG_UP,
    SIMULATED_TURN,
    UNLISTED_CALLS,
    USER_STATUS,
    calls_in,
    hang_up_tool,
    is_answered,
    noted,
    said_by,
    split_turns,
    with_turn_prefix,
)
from workbench.messages.tool_calls import has_failed, with_name
from workbench.messages.unparsed import unparsed_tools
from workbench.records import Case, Message, Output, Score, ToolCall, digest
from workbench.spans.recorder import UNCLAIMED
from workbench.text.names import one_edit_apart
from workbench.text.wording import shortened

MAX_COUNT = 10_000
_NO_ENDING = (
    "The output does not say how a conversation ended. Use wb.simulate, record the ending as "
    "wb.Output(ended=...), or judge it with wb.judges.goal_completion."
)


def never_calls(*tools: str, name: str = "never_calls") -> Evaluator:
    """Check that the agent calls none of some tools.

    Args:
        *tools: Their names. Without any, each case's `forbidden_tools` is used.
        name: Its name in the run's scores.

    Returns:
        An evaluator that passes or fails each output.
    """
    return NeverCalls(name, tool_names(tools[0] if len(tools) == 1 else tools))


def no_loop(max_repeats: int = 2, *, name: str = "no_loop") -> Evaluator:
    """Check that the agent does not repeat a call with the same arguments and the same result.

    The count starts afresh when the user speaks, unless the call failed.

    Args:
        max_repeats: The most times that one call may be made.
        name: Its name in the run's scores.

    Returns:
        An evaluator that passes or fails each output.
    """
    check_count("max_repeats", max_repeats, MAX_COUNT)
    return NoLoop(name, max_repeats)


def stops(
    max_calls: int | None = None, *, final: Sequence[str] | str = HANG_UP, name: str = "stops"
) -> Evaluator:
    """Check that each turn ends in a reply, or in a call to a final tool.

    Args:
        max_calls: The most tool calls in a turn, or None for no limit.
        final: Tools after which no reply is due.
        name: Its name in the run's scores.

    Returns:
        An evaluator that passes or fails each output.
    """
    if max_calls is not None:
        check_count("max_calls", max_calls, MAX_COUNT)
    return Stops(name, max_calls, tool_names(final))


def keeps_trying(tries: int = 2, *, name: str = "keeps_trying") -> Evaluator:
    """Check that each tool in `expected_tool_calls` is called until it works.

    Args:
        tries: The number of failed calls after which the agent may give up.
        name: Its name in the run's scores.

    Returns:
        An evaluator that passes or fails each output.
    """
    check_count("tries", tries, MAX_COUNT)
    return KeepsTrying(name, tries)


def ended(*endings: str, name: str = "ended") -> Evaluator:
    """Check how a conversation ended.

    Args:
        *endings: The endings that pass. Without any, only "goal_met" does. That includes
            hanging up on a simulated user whose goal was met.
        name: Its name in the run's scores.

    Returns:
        An evaluator that passes or fails each conversation.
    """
    for ending in endings:
        if not isinstance(ending, str) or ending not in ENDINGS:
            raise InputError(f'"{ending}" is not an ending. {choices(str(ending), ENDINGS)}')
    return Ended(name, endings or ("goal_met",))


def _turns(output: Output) -> Iterator[tuple[int | None, list[Message], list[ToolCall]]]:
    """Each turn's number, messages and calls. One reply is a turn with no number."""
    if not output.ended:
        yield None, output.turns(), output.tool_calls
        return
    for number, turn in enumerate(split_turns(output.turns()), 1):
        yield number, turn, [*(noted(UNLISTED_CALLS, turn) or ()), *calls_in(turn)]


def _failure(turn: int | None, reason: str) -> Score:
    return Score(False, reason=with_turn_prefix(turn, reason))


class NeverCalls(Check):
    version_name = "NeverCalls"
    revision = 2
    minds_unrecorded = True

    def __init__(self, name: str, tools: list[str]) -> None:
        super().__init__(
            name, ("tool_calls",) if tools else ("tool_calls", "forbidden_tools"), tools
        )
        self.tools = tools

    def check_case(self, case: Case) -> None:
        try:
            self._forbidden(case)
        except InputError as error:
            raise self.refusal(case, error) from None

    def check_tools(self, tools: Set[str], cases: Sequence[Case]) -> None:
        """A tool that the agent lacks may be forbidden, but a slip would pass every case."""
        own = {tool.casefold(): tool for tool in tools}
        lists = {tuple(self._forbidden(case)) for case in cases if not self.not_applicable(case)}
        for names in lists:
            named = {name.casefold() for name in names}
            for name in named - own.keys():
                for tool in own.keys() - named:
                    siblings = name[0] != tool[0] or name[-1].isdigit() or tool[-1].isdigit()
                    if len(tool) > 3 and not siblings and one_edit_apart(name, tool):
                        raise InputError(
                            f'"{self.name}" forbids "{name}", but the agent\'s tool is '
                            f'"{own[tool]}". Mend the spelling.'
                        )

    def _forbidden(self, case: Case) -> list[str]:
        return self.tools or tool_names(self.from_case(case, "forbidden_tools"))

    def reads_arguments(self, attempt: Attempt) -> bool:
        return False

    async def score(self, attempt: Attempt) -> Score:
        forbidden = {tool.casefold() for tool in self._forbidden(attempt.case)}
        for turn, messages, calls in _turns(attempt.output):
            for call in calls:
                if call["name"].casefold() in forbidden:
                    return _failure(turn, f"it called {call['name']} with {shown(call['args'])}")
            for tool in unparsed_tools(said_by("assistant", messages)):
                if tool.casefold() in forbidden:
                    return _failure(turn, f"it wrote a call of {tool} in its text")
        for span in attempt.output.spans or ():  # Such as those of an agent that is itself a tool.
            if span["kind"] == "tool" and span["name"].casefold() in forbidden:
                return Score(False, reason=f"it called {span['name']} with {shown(span['input'])}")
        for span in attempt.output.spans or ():
            tool = span["name"].removeprefix(UNCLAIMED)
            if tool != span["name"] and tool.casefold() in forbidden:
                return Score(
                    status="error",
                    reason=f"{tool} ran meanwhile on a thread that does not know its request, so "
                    "it may have been this one's. Run it by contextvars.copy_context().run.",
                )
        if reason := unrecorded_calls(attempt.case, attempt.output):
            return Score(status="error", reason=reason)
        return Score(True)


class NoLoop(Check):
    version_name = "NoLoop"
    revision = 2

    def __init__(self, name: str, limit: int) -> None:
        super().__init__(name, ("tool_calls",), limit)
        self.limit = limit

    async def score(self, attempt: Attempt) -> Score:
        earlier = calls_in(attempt.case.messages)
        every = earlier + attempt.output.tool_calls
        failed = (with_name(call, every) for call in earlier if has_failed(call))
        seen = Counter(digest(c["name"], c["args"], c.get("output"), "failed") for c in failed)
        for turn, _, calls in _turns(attempt.output):
            for call in (with_name(each, every) for each in calls):
                # A failed call counts across turns, and any other only within its own.
                scope = "failed" if has_failed(call) else turn
                key = digest(call["name"], call["args"], call.get("output"), scope)
                seen[key] += 1
                if seen[key] > self.limit:
                    made = f"{call['name']} with {shown(call['args'])}"
                    return _failure(turn, f"it called {made} {seen[key]} times, and learnt nothing")
        return Score(True)


class Stops(Check):
    version_name = "Stops"
    revision = 1

    def __init__(self, name: str, limit: int | None, final: list[str]) -> None:
        super().__init__(name, ("transcript",), limit, final)
        self.limit, self.final = limit, final

    def reads_arguments(self, attempt: Attempt) -> bool:
        return False

    async def score(self, attempt: Attempt) -> Score:
        output = attempt.output
        hang_up = hang_up_tool(attempt.case, output)
        for turn, messages, calls in _turns(output):
            if self.limit is not None and len(calls) > self.limit:
                return _failure(turn, f"expected at most {self.limit} tool calls, got {len(calls)}")
            if any(call["name"] == hang_up for call in calls):
                continue
            if calls and not _ends_in_reply(messages) and calls[-1]["name"] not in self.final:
                return _failure(
                    turn, f"it never replied after call {len(calls)}, {calls[-1]['name']}"
                )
            if not calls and _is_silent(turn, messages, output):
                return _failure(turn, "it said nothing, and called nothing")
        last = output.tool_calls[-1]["name"] if output.tool_calls else None
        if output.ended == "no_reply" and last not in self.final:
            return Score(False, reason=ENDINGS["no_reply"])
        return Score(True)


def _is_reply(message: Message) -> bool:
    said = message.get("content")
    return message["role"] == "assistant" and bool(said.strip() if isinstance(said, str) else said)


def _ends_in_reply(messages: list[Message]) -> bool:
    """A note that a graph adds afterwards, as the system or the user, does not undo a reply.

    A tool's result is none, since the graph may only have forgotten to return to its model.
    """
    own = [message for message in messages if message["role"] in ("assistant", "tool")]
    return bool(own) and _is_reply(own[-1]) and not own[-1].get("from_tool")


def _is_silent(turn: int | None, messages: list[Message], output: Output) -> bool:
    if turn is None:
        if output.text.strip() or output.files or output.data is not None:
            return False
    elif turn > 1 and not is_answered(messages) and output.ended != "no_reply":
        return False  # The user had the last word.
    return not any(map(_is_reply, messages))


class KeepsTrying(Check):
    version_name = "KeepsTrying"
    revision = 1

    def __init__(self, name: str, tries: int) -> None:
        super().__init__(name, ("tool_calls", "expected_tool_calls"), tries)
        self.tries = tries

    def reads_arguments(self, attempt: Attempt) -> bool:
        return has_text_arguments(attempt.output.tool_calls)

    async def score(self, attempt: Attempt) -> Score:
        expected = self.from_case(attempt.case, "expected_tool_calls")
        problems, turns = [], [*_turns(attempt.output)]
        refused = refused_tools(attempt.output)
        last_call = {call["name"]: turn for turn, _, calls in turns for call in calls}
        end = next((turn for turn, said, _ in reversed(turns) if is_answered(said)), None)
        for tool in dict.fromkeys(call["name"] for call in expected):
            made = [call for call in attempt.output.tool_calls if call["name"] == tool]
            if not made:
                problems.append((end, f"it stopped without calling {tool}"))
            elif len(made) < self.tries and all(map(has_failed, made)) and tool not in refused:
                result = shortened(str(made[-1].get("output", "it failed")))
                reason = f"it gave up on {tool} after try {len(made)} ({result})"
                problems.append((last_call.get(tool), reason))
        if not problems:
            return Score(True)
        first = min((turn for turn, _ in problems if turn), default=None)
        return _failure(first, verdict([reason for _, reason in problems]).reason)


class Ended(Check):
    version_name = "Ended"
    revision = 2

    def __init__(self, name: str, endings: tuple[str, ...]) -> None:
        super().__init__(name, ("transcript",), endings)
        self.endings = endings

    def not_applicable(self, case: Case) -> str | None:
        if case.fields.get(SIMULATED_TURN):
            return "the case is one turn, which has no ending"
        return super().not_applicable(case)

    def reads_arguments(self, attempt: Attempt) -> bool:
        return False

    async def score(self, attempt: Attempt) -> Score:
        ending = attempt.output.ended
        status = noted(USER_STATUS, attempt.output.messages)
        if ending in self.endings or status in self.endings:
            return Score(True)
        if status and "goal_met" in self.endings:
            return Score(False, reason="the agent hung up before the user's goal was met")
        if ending in (None, "unknown"):
            return Score(status="error", reason=_NO_ENDING)
        return Score(False, reason=ENDINGS.get(str(ending), str(ending)))
