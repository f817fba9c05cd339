"""Watches users' LangChain runs: it records their spans, and meters their models."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import ToolMessage
from langchain_core.outputs import LLMResult
from langchain_core.tracers.context import register_configure_hook

from workbench.errors import InputError
from workbench.messages import read_response, read_usage
from workbench.models import left_runs
from workbench.models.backend import Reply
from workbench.models.meter import Meter, current_meter
from workbench.models.prices import Pricing
from workbench.records import SpanKind
from workbench.spans.recorder import Call, current, current_call, is_wrapper, note_tool
from workbench.spans.snapshots import snapshot

MAX_OPEN = 100_000
_UNNAMED = ("LangGraph", "RunnableSequence")

open_runs: dict[UUID, tuple[Call, bool]] = {}
"""For each run in progress, its call, and whether that is its own or else its parent's."""
_metered: dict[UUID, tuple[Meter, int, int]] = {}


class Watcher(BaseCallbackHandler):
    """Several may be told of one run. The first to hear of it acts."""

    run_inline = True
    ignore_custom_event = True

    def begin_root(self, name: str, kind: SpanKind, given: Any, details: Any) -> Call | None:
        """Return the call for a run that is within nothing that is being recorded."""
        return None

    def start(self, kind: SpanKind, name: str, given: Any, details: dict[str, Any]) -> None:
        if (run := details["run_id"]) in open_runs:
            return
        here = parent = current()
        outer = open_runs.get(details.get("parent_run_id"))  # type: ignore[arg-type]
        # A traced function between two runs is known only from the context.
        if outer and (here is None or here.yields_when_over or not _is_within(here, outer[0])):
            parent = outer[0]
        if len(open_runs) >= MAX_OPEN:  # A run that is abandoned never ends.
            del open_runs[next(iter(open_runs))]
        if kind == "tool" and not current_meter.get():
            note_tool(name, parent)
        metadata = details.get("metadata") or {}
        if parent and metadata.get("thread_id") is not None:
            parent.tree.note_thread(metadata["thread_id"])
        node = metadata.get("langgraph_node")
        if parent and node not in (None, "__start__"):  # The start is given only what is new.
            parent.tree.note_state(given)
            if parent.parent is None and name == node:
                left_runs.note_node_input(parent, given)
        if parent is None:
            if root := self.begin_root(name, kind, given, details):
                open_runs[run] = root, True
        elif (here and here.is_sending) or _adds_nothing(parent, name, kind, details):
            open_runs[run] = parent, False
        else:
            call = parent.begin(name, kind, _input(kind, given), is_link=kind == "chain")
            call.covers, call.yields_when_over = here, True
            open_runs[run] = call, True
            current_call.set(call)
        if type(given).__name__ == "Command" and (found := open_runs.get(run)):
            found[0].tree.note_answer(getattr(given, "resume", None))

    def _close(self, run_id: UUID, details: dict[str, Any]) -> Call | None:
        call, is_own = open_runs.pop(run_id, (None, False))
        if not (call and is_own):
            return None
        if (given := details.get("inputs")) is not None:  # A streamed input is known only now.
            call.given = _input(call.kind, given) if call.parent else snapshot(given)
        return call

    def _finish(self, result: Any, *, run_id: UUID, **details: Any) -> None:
        if call := self._close(run_id, details):
            if call.kind == "tool" and isinstance(result, ToolMessage) and result.status == "error":
                call.error = result.text or "It failed."  # The tool handled its own exception.
            if call.parent:
                if call.is_link:
                    left_runs.note_node_result(call.parent, result)
            elif "inputs" in details:  # It was streamed.
                call.is_cut_short = left_runs.is_still_streaming(call)
            call.end(result)

    def _fail(self, error: BaseException, *, run_id: UUID, **details: Any) -> None:
        _unseen_by_sdk(run_id)
        is_left = isinstance(error, GeneratorExit)
        if is_left and (found := open_runs.get(run_id)):
            left_runs.note_pause(found[0])
        if (call := self._close(run_id, details)) is None:
            return
        kinds = {kind.__name__ for kind in type(error).__mro__}
        if "ParentCommand" in kinds:  # How a subgraph hands over.
            call.end(error.args[0])
        elif is_left and call.parent is None:
            left_runs.end_left(call)
        elif is_left:
            call.is_over = True
        elif "GraphInterrupt" in kinds:  # It has no result.
            call.is_over = True
            call.raised = [each.value for each in error.args[0]] if error.args else []
        else:
            call.end(error=error)

    def on_chain_start(self, serialized: Any, inputs: Any, **details: Any) -> None:
        self.start("chain", _name(serialized, details, "chain"), inputs, details)
        if "langgraph.pregel.main" in sys.modules and details["run_id"] in open_runs:
            _listen_for_pauses()

    def on_tool_start(self, serialized: Any, input_str: str, **details: Any) -> None:
        given = details.get("inputs")
        given = {"input": input_str} if given is None else given
        self.start("tool", _name(serialized, details, "tool"), given, details)

    def on_retriever_start(self, serialized: Any, query: str, **details: Any) -> None:
        self.start("retriever", _name(serialized, details, "retriever"), query, details)

    def on_llm_start(self, serialized: Any, prompts: Any, **details: Any) -> None:
        model = (details.get("metadata") or {}).get("ls_model_name")
        model = model or (details.get("invocation_params") or {}).get("model_name")
        name = details.get("name") or model or _name(serialized, details, "model")
        self.start("model", name, prompts[0], details)

    def on_chat_model_start(self, serialized: Any, messages: Any, **details: Any) -> None:
        meter, run = current_meter.get(), details["run_id"]
        is_ours = (details.get("invocation_params") or {}).get("_type") == "workbench"
        if meter and not is_ours and run not in _metered:
            meter.pay()
            _metered[run] = meter, meter.prepaid, meter.sdk_replies
            meter.prepaid += 1  # For its request, if that is seen too.
        self.on_llm_start(serialized, messages, **details)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **details: Any) -> None:
        first = response.generations[0][0]
        message = getattr(first, "message", None)
        meter, call = _unseen_by_sdk(run_id), self._close(run_id, details)
        lacks_usage = call and call.input_tokens is None
        if message and (meter or lacks_usage):
            name, reply = _priced(message)
            if call and lacks_usage:
                call.input_tokens, call.output_tokens = reply.input_tokens, reply.output_tokens
                call.cost = reply.cost
            if meter:
                meter.add(name, _with_ending(reply, message))
        if call:
            call.end(message or first.text)

    on_chain_end = on_tool_end = on_retriever_end = _finish  # type: ignore[assignment]
    on_chain_error = on_llm_error = on_tool_error = on_retriever_error = _fail


@cache
def _listen_for_pauses() -> None:
    from workbench.models.graph_pauses import listen

    listen(open_runs)


def _name(serialized: Any, details: dict[str, Any], otherwise: str) -> str:
    return details.get("name") or (serialized or {}).get("name") or otherwise


def _is_within(call: Call | None, outer: Call) -> bool:
    while call and call is not outer:
        call = call.parent
    return call is outer


def _adds_nothing(parent: Call, name: str, kind: SpanKind, details: dict[str, Any]) -> bool:
    is_plumbing = name in _UNNAMED or "langsmith:hidden" in (details.get("tags") or ())
    return (kind == "chain" and is_plumbing) or is_wrapper(parent, name, kind)


def _input(kind: SpanKind, given: Any) -> Any:
    """Every node is given the whole conversation, so that is kept only in the models' prompts."""
    if kind == "chain" and isinstance(given, dict):
        given = {k: v for k, v in given.items() if k not in ("messages", "state")} or None
    return snapshot(given, brief=True)


def _priced(message: Any) -> tuple[str, Reply]:
    details = message.response_metadata
    reported = details.get("model_name") or details.get("model")
    name, provider = reported or "a LangChain model", details.get("model_provider")
    # Any compatible server is called "openai" here, so that name alone proves no price.
    pricing = Pricing(name, None, None if provider == "openai" else provider)
    usage = read_usage(message.usage_metadata)
    return name, Reply("", [], usage.input_tokens, usage.output_tokens, pricing.cost_of(usage))


def _with_ending(reply: Reply, message: Any) -> Reply:
    with suppress(InputError):
        if read := read_response(message):
            reply.text, reply.ending, reply.detail = read.text, read.ending, read.detail
    return reply


def _unseen_by_sdk(run_id: UUID) -> Meter | None:
    """End a call. Returns its meter, unless the reply was charged as it came over HTTP."""
    if run_id not in _metered:
        return None
    meter, prepaid, sdk_replies = _metered.pop(run_id)
    meter.prepaid = min(meter.prepaid, prepaid)
    return meter if meter.sdk_replies == sdk_replies else None


class _Always:
    """Stands for the context variable in which LangChain looks for a handler to add to a run.

    A run with no context is watched too, since it may be on a thread that an agent started.
    """

    name = "workbench_watcher"
    _watcher = Watcher()

    def get(self) -> Watcher:
        return self._watcher


register_configure_hook(_Always(), inheritable=True)  # type: ignore[arg-type]


def watch() -> None:
    """Watch each LangChain run. Importing this module is what starts it."""


@contextmanager
def unwatched() -> Iterator[None]:
    """For calls that meter themselves."""
    token = current_meter.set(None)
    try:
        yield
    finally:
        current_meter.reset(token)
