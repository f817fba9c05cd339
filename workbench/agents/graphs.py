"""Running LangGraph's graphs: their threads, their context and their pauses."""

from __future__ import annotations

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Awaitable, Iterator, Sequence
from contextlib import contextmanager
from itertools import takewhile
from typing import Any

from langchain_core.messages import ToolMessage, convert_to_messages
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.callbacks import GraphCallbackHandler, GraphInterruptEvent, GraphResumeEvent
from langgraph.channels import LastValue
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphInterrupt
from langgraph.types import Command, Interrupt, Overwrite, StateSnapshot

from workbench.agents.base import AgentFailed, BadCase, case_value
from workbench.agents.entrypoints import Entrypoint, names_in
from workbench.agents.fingerprint import reach
from workbench.agents.late_replies import with_late_reply, without_kept_reply
from workbench.agents.pauses import (
    Decision,
    Decisions,
    Paused,
    asks_the_user,
    calls_named,
    requests_in,
    tool_requests,
)
from workbench.agents.threads import WORLD, new_id, thread_of
from workbench.errors import InputError, WorkbenchError
from workbench.loops import in_thread
from workbench.messages import as_messages, new_turns
from workbench.messages.states import with_direct_reply
from workbench.messages.writing import with_invalid_calls
from workbench.records import Case, Message, Output, text_of, text_or_json
from workbench.text.names import USER_MESSAGE_NAMES, in_any_case

CONTEXT, CONFIGURABLE = "context", "configurable"
_ONE_TURN_KEYS = {"messages", "jump_to", "structured_response", "hitl_edited_tool_calls"}
_BREAKPOINT = "going on from a breakpoint"
_SENT = "__pregel_push"
"""How the path of a task opens, if a `Send` made it."""


class PauseWatcher(GraphCallbackHandler):
    """Knows whether a graph was left paused. Its result does not show that of a breakpoint."""

    run_inline = True
    ignore_chain = ignore_llm = ignore_chat_model = ignore_retriever = True
    pause: GraphInterruptEvent | None = None

    def __init__(self) -> None:
        self.raised_in: dict[str, list[dict[str, Any]]] = defaultdict(list)
        """By an interrupt's id, the tool calls that it stopped, from the innermost."""
        self.stopped_within: list[str] = []
        """The tools within which a graph stopped at a breakpoint."""
        self._calls: dict[Any, dict[str, Any]] = {}

    def on_tool_start(self, serialized: Any, input_str: str, **details: Any) -> None:
        call = {"name": serialized.get("name"), "id": details.get("tool_call_id")}
        self._calls[details["run_id"]] = call | {"args": details.get("inputs")}

    def saw_run(self, call: dict[str, Any]) -> bool:
        """Whether a tool was started for this call. One that got only the arguments has no id."""
        return any(
            each["id"] == call["id"] if each["id"] else _request(each) == _request(call)
            for each in self._calls.values()
        )

    def on_tool_error(self, error: BaseException, **details: Any) -> None:
        if isinstance(error, GraphInterrupt) and (call := self._calls.get(details["run_id"])):
            if not error.args[0]:
                self.stopped_within.append(call["name"])
            for each in error.args[0]:
                self.raised_in[each.id].append(call)

    def on_interrupt(self, event: GraphInterruptEvent) -> None:
        self.pause = event

    def on_resume(self, event: GraphResumeEvent) -> None:
        self.pause = None

    def requests(self) -> list[Any]:
        """Return what a person is being asked."""
        if self.pause is None:
            return []
        return [each for one in self.pause.interrupts for each in requests_in(one)] or [_BREAKPOINT]


@contextmanager
def watching() -> Iterator[PauseWatcher]:
    """Watch every graph that the block runs, in a function or a chain too."""
    watcher = PauseWatcher()
    token = var_child_runnable_config.set({"callbacks": [watcher]})
    try:
        yield watcher
    finally:
        var_child_runnable_config.reset(token)


async def unless_paused(answer: Awaitable[Output]) -> Output:
    """Await a function's or a chain's output. Raise `Paused` if it left a graph waiting.

    One that puts the graph's question to the user has replied, and may resume on the next turn.
    """
    with watching() as watcher:
        try:
            output = await answer
        except Exception as error:
            is_its_own = isinstance(error, AgentFailed) or not isinstance(error, WorkbenchError)
            if not (watcher.pause and is_its_own):
                raise
            output = Output()
    if (requests := watcher.requests()) and not asks_the_user(output, requests):
        raise Paused(requests, can_resume=False)
    return output


class SyncCheck:
    """Finds whether a runnable holds middleware or a checkpointer that works only with `invoke`."""

    def __init__(self, runnable: Any) -> None:
        found = reach(runnable)[0]
        self._savers = [each for each in found if issubclass(type(each), BaseCheckpointSaver)]
        self._is_sync = any(map(_is_sync_middleware, {*map(type, found)}))

    async def needs_sync(self) -> bool:
        # A saver declares async methods even if they only raise, so one is tried, before any work.
        for saver in self._savers:
            try:
                await saver.aget_tuple({"configurable": {"thread_id": new_id()}})
            except NotImplementedError:
                self._is_sync = True
        self._savers = []
        return self._is_sync


def _is_sync_middleware(kind: type) -> bool:
    # Known by name, since `langchain.agents` is slow to import.
    if (base := next((b for b in kind.__mro__ if b.__name__ == "AgentMiddleware"), None)) is None:
        return False
    return any(
        getattr(kind, hook) is not getattr(base, hook)
        and getattr(kind, f"a{hook}") is getattr(base, f"a{hook}")
        for hook in ("wrap_model_call", "wrap_tool_call")
    )


@dataclasses.dataclass
class _Sent:
    """What a graph's thread holds from earlier turns."""

    values: dict[str, Any] = dataclasses.field(default_factory=dict)
    message_ids: set[Any] = dataclasses.field(default_factory=set)
    said: list[tuple[str, str]] = dataclasses.field(default_factory=list)
    answered: set[str] = dataclasses.field(default_factory=set)
    """The ids of the calls in the last turn that have a result."""


class Graph:
    """A compiled `graph`, within the `runnable` that the user passed, which may wrap it."""

    def __init__(self, runnable: Any, graph: Any, main: str, entrypoint: Entrypoint | None) -> None:
        self.runnable, self.graph, self.main = runnable, graph, main
        """`main` is the key that gets the user's message."""
        self.entrypoint = entrypoint
        self.has_checkpointer = isinstance(graph.checkpointer, BaseCheckpointSaver)
        keys = set(graph.builder.channels) if hasattr(graph, "builder") else {main}
        self.has_hidden_state = self.has_checkpointer and bool(keys - _ONE_TURN_KEYS)
        self._appends = not isinstance(graph.channels.get("messages"), LastValue | None)
        is_bound = CONTEXT in getattr(runnable, "kwargs", ())
        self._schema = None if is_bound else graph.context_schema
        self._context_names = names_in(self._schema)

    def prepare(self, cases: Sequence[Case]) -> None:
        """Raise `InputError` if the graph's context can't be made for one of these cases."""
        for case in cases:
            if not isinstance(given := case.fields.get(CONFIGURABLE), dict | None):
                raise InputError(
                    f'"{CONFIGURABLE}" in the case "{case.id}" is {given!r:.60}. Expected an '
                    'object, such as {"user_id": 7}.'
                )
            try:
                if WORLD not in case.fields:  # Which may supply the rest, once it is set up.
                    self._context(case)
            except BadCase as error:
                raise InputError(str(error)) from None

    def _context(self, case: Case) -> Any:
        """Make the graph's context from the case's fields, its "context" and its world."""
        schema, names, world = self._schema, self._context_names, case.fields.get(WORLD)
        if schema is None:
            return None
        if type(world) is schema:
            return world
        values = {name: v for name in names if (v := case_value(case, name)) is not None}
        if isinstance(given := in_any_case(case.fields, CONTEXT), dict) and CONTEXT not in names:
            values |= given
        if isinstance(world, dict):
            values |= {name: world[name] for name in names if name in world}
        try:
            return schema(**values)
        except (TypeError, ValueError) as error:
            raise BadCase(
                f"The graph's context can't be made for the case \"{case.id}\": {error}. Give the "
                f"case the fields that it needs, of: {', '.join(names)}."
            ) from None

    async def run(self, values: Any, case: Case, decisions: Decisions, is_sync: bool) -> Any:
        """Take one turn, answering its pauses. Raises `Paused` at one that the case leaves open."""
        thread = thread_of(case.fields)
        goes_on = bool(thread and self in thread.kept)
        sent = thread.kept.setdefault(self, _Sent()) if thread and self.has_checkpointer else None
        configurable = {
            **(case.fields.get(CONFIGURABLE) or {}),
            "thread_id": thread.id if thread else new_id(),
        }
        config, graph = {"configurable": configurable}, self.graph
        if decisions.given and not self.has_checkpointer:  # Nothing resumes without one.
            graph = graph.copy({"checkpointer": InMemorySaver()})  # To read and change the state.
            config = {"configurable": configurable | {"__pregel_checkpointer": graph.checkpointer}}
        context = {} if self._schema is None else {CONTEXT: self._context(case)}

        async def call(owner: Any, method: str, *args: Any, **options: Any) -> Any:
            if is_sync:
                return await in_thread(getattr(owner, method), *args, **options)
            return await getattr(owner, f"a{method}")(*args, **options)

        given: Any
        if self.entrypoint:  # It has no state, so it needs every field on every turn.
            given, sent = self.entrypoint.input(values, goes_on), None
        else:
            given = with_invalid_calls(self._news(values, sent, case) if sent else values)
        edited: dict[str, Any] = {}  # By their ids, the calls as the model made them.
        held: list[dict[str, Any]] = []  # Denied calls, which the graph may run all the same.
        while True:
            with watching() as watcher:
                result = await call(self.runnable, "invoke", given, config, **context)
            decisions.denied -= {each["id"] for each in held if watcher.saw_run(each)}
            if watcher.pause is None:
                result = without_kept_reply(result) if sent else result
                result = with_late_reply(_as_asked(result, edited))
                return _without_earlier(result, sent, values, case) if sent else result
            if not decisions.given and (watcher.pause.interrupts or not self.has_checkpointer):
                last = None if watcher.pause.interrupts else _waiting_message(result)
                raise Paused([*map(_request, last.tool_calls)] if last else watcher.requests())
            whole = await call(graph, "get_state", {"configurable": configurable}, subgraphs=True)
            stopped = _innermost(whole)
            asked = [_last_call_message(state.values) for state in stopped]
            interrupts = _in_order(watcher.pause.interrupts, asked, watcher.raised_in)
            waiting = [each for state in stopped for each in _unanswered(state.values)]
            held, answers = [each for each in held if each in waiting], {}
            for one in interrupts:
                within = watcher.raised_in[one.id]
                answers[one.id] = _answer(one, decisions, within, waiting)
                if answers[one.id] is False and decisions.made[-1]["decision"] == "deny":
                    denied = calls_named(one.value, within[:1] or waiting)
                    decisions.denied |= {each["id"] for each in denied if each["id"]}
                    held += [] if within else denied  # A tool that asks has to run, to be told.
            given = Command(resume=answers) if answers else None
            for tool in watcher.stopped_within:
                _only_approve(decisions, f'within the tool "{tool}"')
            # Resuming passes every breakpoint, so those beside an interrupt are decided too.
            for state in stopped:
                is_asking = any(task.interrupts for task in state.tasks)
                last = _waiting_message(state.values)
                names = {each["name"] for each in last.tool_calls} if last else set()
                if is_asking or names & {*watcher.stopped_within}:
                    continue
                if update := _at_breakpoint(last, decisions):
                    is_answer = isinstance(update[0], ToolMessage)
                    edited = {c["id"]: c for c in last.tool_calls if not is_answer} | edited
                    where = {"configurable": configurable | _namespace(state)}
                    skipped = state.next[0] if is_answer else None
                    await call(graph, "update_state", where, {"messages": update}, skipped)
                    if not is_answer and (
                        lost := _lost(state, await call(graph, "get_state", where))
                    ):
                        await call(graph, "update_state", where, Command(goto=lost))

    def _news(self, values: dict[str, Any], sent: _Sent, case: Case) -> dict[str, Any]:
        """Return what the thread lacks. A field that was sent again would reset its state."""
        said = {self.main, *(k for k in USER_MESSAGE_NAMES if values.get(k) == case.input)}
        news = {k: v for k, v in values.items() if k in said or sent.values.get(k, sent) != v}
        if self._appends and sent.said and "messages" in values:
            messages = values["messages"]
            replies = [at for at, each in enumerate(messages) if each["role"] == "assistant"]
            start = replies[-1] + 1 if replies else 0
            if _said(messages[:start]) == sent.said:
                # Results that the thread holds are dropped, and those that it lacks are sent.
                news["messages"] = [
                    m for m in messages[start:] if m.get("tool_call_id") not in sent.answered
                ]
            else:  # It was not heard out, say, so the thread holds what was never said.
                news["messages"] = Overwrite(convert_to_messages(with_invalid_calls(messages)))
        return news


def _said(messages: Sequence[Message]) -> list[tuple[str, str]]:
    return [(m["role"], text_of(m)) for m in messages if m["role"] in ("user", "assistant")]


def _without_earlier(result: Any, sent: _Sent, values: dict[str, Any], case: Case) -> Any:
    """Note what the thread now holds, and drop earlier turns' messages from the result."""
    sent.values = values
    if not (isinstance(result, dict) and isinstance(messages := result.get("messages"), list)):
        return result
    new = [each for each in messages if getattr(each, "id", None) not in sent.message_ids]
    sent.message_ids = {getattr(each, "id", None) for each in messages} - {None}
    turns = new_turns(as_messages(new) or [], case.messages)
    sent.said = _said([*case.messages, *with_direct_reply(turns)])
    sent.answered = {turn["tool_call_id"] for turn in turns if turn["role"] == "tool"}
    return result | {"messages": new}


def _in_order(
    interrupts: Sequence[Interrupt], asked: list[Any], raised_in: dict[str, list[dict[str, Any]]]
) -> list[Interrupt]:
    """Those raised at once come as they ended. Order them as their tool calls, or else by text."""
    calls = [call for message in asked if message for call in message.tool_calls]
    places = {call["id"]: at for at, call in enumerate(calls)}

    def place(each: Interrupt) -> tuple[int, str]:
        call_id = each.value.get("tool_call_id") if isinstance(each.value, dict) else None
        call_id = next((c["id"] for c in raised_in[each.id] if c["id"] in places), call_id)
        return places.get(call_id, len(places)), str(each.value)

    return sorted(interrupts, key=place)


def _answer(
    interrupt: Interrupt,
    decisions: Decisions,
    raised_in: list[dict[str, Any]],
    waiting: list[dict[str, Any]],
) -> Any:
    """Return the value with which to resume."""
    if calls := tool_requests(interrupt.value):
        reviews = [_review(call, decisions.take(call, call["name"])) for call in calls]
        return {"decisions": reviews} if "action_requests" in interrupt.value else reviews[0]
    asked = interrupt.value if isinstance(interrupt.value, dict) else {}
    named = [str(asked[key]) for key in ("tool", "name", "action") if key in asked]
    # One answer can't be by tool if it is for several.
    held = {call["name"] for call in calls_named(interrupt.value, waiting)}
    tools = [*named[:1], *(call["name"] for call in raised_in), *(held if len(held) == 1 else ())]
    decision = decisions.take(interrupt.value, *tools)
    # A denial must be false, since any text would pass `if interrupt(...)`.
    return {"approve": True, "deny": False}.get(decision.kind, decision.value)


def _review(call: dict[str, Any], decision: Decision) -> dict[str, Any]:
    """Return a decision in the form of `HumanInTheLoopMiddleware`."""
    if decision.kind == "edit":
        return {"type": "edit", "edited_action": call | {"args": _edited(call, decision)}}
    message = {} if decision.value is None else {"message": text_or_json(decision.value)}
    return {"type": "reject" if decision.kind == "deny" else decision.kind, **message}


def _edited(call: dict[str, Any], decision: Decision) -> dict[str, Any]:
    if not isinstance(decision.value, dict):
        raise BadCase(f'An edit of "{call["name"]}" is an object of the arguments to change.')
    return call["args"] | decision.value


def _last_call_message(state: Any) -> Any:
    """Return the state's last message other than a tool's result, if it holds tool calls."""
    messages = state.get("messages") if isinstance(state, dict) else None
    last = next(
        (each for each in reversed(messages or ()) if getattr(each, "type", None) != "tool"), None
    )
    return last if getattr(last, "tool_calls", None) else None


def _waiting_message(state: Any) -> Any:
    """Return the state's last message, if it holds tool calls."""
    last = _last_call_message(state)
    return last if last is not None and state["messages"][-1] is last else None


def _unanswered(state: Any) -> list[dict[str, Any]]:
    """Return the model's last calls that have no result yet."""
    if (last := _last_call_message(state)) is None:
        return []
    results = takewhile(lambda each: each is not last, reversed(state["messages"]))
    answered = {each.tool_call_id for each in results}
    return [call for call in last.tool_calls if call["id"] not in answered]


def _lost(before: StateSnapshot, after: StateSnapshot) -> list[str]:
    """Return the nodes that an edit left out. LangGraph follows edges again, but not a `goto`."""
    if not Counter(after.next) < Counter(before.next):  # The same way, or an edge chose another.
        return []
    lost = [*Counter(before.next) - Counter(after.next)]
    if sent := [t.name for t in before.tasks if t.name in lost and t.path[0] == _SENT]:
        raise BadCase(
            f'The call can\'t be edited at the breakpoint before "{sent[0]}", whose input is in a '
            "Command(goto=Send(...)) and not in the state. Return the Send from a conditional edge."
        )
    return lost


def _innermost(state: StateSnapshot) -> list[StateSnapshot]:
    """Return the state of each graph that stopped of itself, and not for a subgraph that did."""
    inner = [task.state for task in state.tasks if isinstance(task.state, StateSnapshot)]
    return [each for one in inner if one.next for each in _innermost(one)] or [state]


def _namespace(state: StateSnapshot) -> dict[str, str]:
    return {"checkpoint_ns": state.config["configurable"].get("checkpoint_ns", "")}


def _as_asked(result: Any, calls: dict[str, Any]) -> Any:
    """Return a result in which edited calls are again as the model made them."""
    if not (calls and isinstance(result, dict) and isinstance(result.get("messages"), list)):
        return result

    def restored(message: Any) -> Any:
        if not getattr(message, "tool_calls", None):
            return message
        made = [calls.get(call["id"], call) for call in message.tool_calls]
        return message.model_copy(update={"tool_calls": made})

    return result | {"messages": [*map(restored, result["messages"])]}


def _request(call: dict[str, Any]) -> dict[str, Any]:
    return {"name": call["name"], "args": call["args"]}


def _only_approve(decisions: Decisions, where: str) -> None:
    if decisions.take(_BREAKPOINT).kind != "approve":
        raise BadCase(f'A breakpoint {where} takes only "approve".')


def _at_breakpoint(last: Any, decisions: Decisions) -> list[Any]:
    """Return the messages that carry out the decisions: edited calls, or results in their place."""
    if last is None:
        _only_approve(decisions, "with no tool call in the state that the graph shows")
        return []
    calls, results = [], []
    for call in last.tool_calls:
        decision = decisions.take(_request(call), call["name"])
        calls.append(call | {"args": _edited(call, decision)} if decision.kind == "edit" else call)
        if decision.kind in ("deny", "respond"):
            said, status = decision.value, "success"
            if decision.kind == "deny":
                said, status = f"The user denied this call. {said or ''}".strip(), "error"
            results.append(ToolMessage(text_or_json(said), tool_call_id=call["id"], status=status))
    if 0 < len(results) < len(calls):
        raise BadCase("At a breakpoint, the calls of one message all run or are all denied.")
    is_edited = calls != last.tool_calls
    return results or ([last.model_copy(update={"tool_calls": calls})] if is_edited else [])
