"""LangChain runnables and LangGraph graphs, called by the names of their inputs."""

from __future__ import annotations

import sys
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from langchain_core.language_models import BaseChatModel
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import BaseChatPromptTemplate, BasePromptTemplate, StringPromptTemplate
from langchain_core.runnables import RunnableBranch, RunnableSequence
from langsmith.utils import tracing_is_enabled

from workbench.agents.bytecode import keys_read
from workbench.agents.callables import Function, State, UsersCode
from workbench.agents.entrypoints import Entrypoint
from workbench.agents.fingerprint import fingerprint
from workbench.agents.pauses import Decisions
from workbench.agents.threads import new_id
from workbench.loops import in_thread
from workbench.messages import read_messages, require_finished
from workbench.messages.writing import with_invalid_calls
from workbench.models.backend import Request
from workbench.models.calls import complete
from workbench.models.chat_model import ChatModel
from workbench.models.meter import current_meter
from workbench.records import Case, Output, assistant_message
from workbench.text.names import USER_MESSAGE_NAMES

if TYPE_CHECKING:
    from workbench.agents.graphs import Graph, SyncCheck


class Chain(UsersCode):
    def __init__(self, runnable: Any) -> None:
        self.runnable = runnable
        inner = _unbound(runnable)
        self.steps: list[Any] = inner.steps if isinstance(inner, RunnableSequence) else [inner]
        self.is_graph = hasattr(inner, "channels")
        self.entrypoint = (
            Entrypoint(inner) if self.is_graph and not hasattr(inner, "builder") else None
        )
        self.name = self._name()
        self.takes_dict = True
        self.required, self.optional = self._inputs()
        self.is_plain = self._is_plain()
        self.is_heavy = not self.is_plain
        self._has_steps_after_model = any(
            isinstance(_unbound(s), BaseChatModel) for s in self.steps[:-1]
        )
        templates = StringPromptTemplate | BaseChatPromptTemplate
        self.prompt = "\n".join(s.pretty_repr() for s in self.steps if isinstance(s, templates))

    @cached_property
    def graph(self) -> Graph | None:
        """What runs it as an agent, if it is a graph."""
        if not self.is_graph:
            return None
        from workbench.agents.graphs import Graph

        return Graph(self.runnable, _unbound(self.runnable), self.required[0], self.entrypoint)

    @cached_property
    def _sync_check(self) -> SyncCheck | None:
        if "langgraph.pregel" not in sys.modules:
            return None
        from workbench.agents.graphs import SyncCheck

        return SyncCheck(self.runnable)

    async def call(
        self, values: dict[str, Any], repeat: int, turn: tuple[Case, Decisions] | None = None
    ) -> Any:
        """With a `turn`, a graph gets that case's thread, context and decisions."""
        values = {name: "" if value is None else value for name, value in values.items()}
        if self.is_plain:
            return await self._call_directly(values, repeat)
        given = values if self.takes_dict else values[self.required[0]]
        is_sync = bool(self._sync_check and await self._sync_check.needs_sync())
        # A graph with a checkpointer must not remember one case in the next.
        config = {"configurable": {"thread_id": new_id()}}
        if turn and self.graph:
            result = await self.graph.run(given, *turn, is_sync)
        else:
            sent = self.entrypoint.input(given) if self.entrypoint else with_invalid_calls(given)
            invoke = partial(in_thread, self.runnable.invoke) if is_sync else self.runnable.ainvoke
            result = await invoke(sent, config)
        # The steps after a model drop its reply's ending, and may make half a reply look whole.
        meter = current_meter.get()
        if self._has_steps_after_model and meter and (last := meter.last_reply):
            require_finished(last.ending, "The model", last.detail, last.text)
        if not (self.takes_dict and isinstance(result, dict)) or result.get("messages"):
            return result
        added = State({k: v for k, v in result.items() if k not in given or v is not given[k]})
        return added if self.is_graph or len(added) < len(result) else result

    async def _call_directly(self, values: dict[str, Any], repeat: int) -> Any:
        """Run `prompt | wb.model(...)` without LangChain's overhead."""
        prompt, model, *parser = self.steps
        messages = read_messages(prompt.format_prompt(**with_invalid_calls(values)).to_messages())
        reply = await complete(model.backend, Request(messages, sample=repeat))
        require_finished(reply.ending, model.backend.name, reply.detail, reply.text)
        if parser:
            return reply.text
        if any("output" in call for call in reply.tool_calls):  # The provider ran them itself.
            return Output(reply.text, reply.tool_calls)
        return reply.message or assistant_message(reply.text, reply.tool_calls)

    def settings(self) -> Any:
        return fingerprint(self.runnable)

    def _name(self) -> str:
        config = getattr(self.runnable, "config", None)
        if config and (name := config.get("run_name")):
            return name
        name = getattr(self.runnable, "name", None)
        if name and name != "LangGraph":
            return name
        return "graph" if self.is_graph else "chain"

    def _inputs(self) -> tuple[list[str], list[str]]:
        """Return the required and the optional inputs' names, and set `takes_dict`."""
        first = _unbound(self.steps[0])
        if isinstance(first, BasePromptTemplate):
            return list(first.input_variables), list(first.optional_variables)
        if isinstance(first, BaseChatModel) or (self.entrypoint and self.entrypoint.takes_messages):
            self.takes_dict = False
            return ["messages"], []
        if hasattr(first, "builder"):
            return self._graph_inputs(first.builder)
        if self.entrypoint and self.entrypoint.keys:
            return _main_and_others(self.entrypoint.keys)
        function = getattr(first, "func", None) or getattr(first, "afunc", None)
        schema = {} if self.is_graph else self.runnable.get_input_jsonschema()
        if "$ref" in schema:
            schema = schema["$defs"][schema["$ref"].rpartition("/")[2]]
        names = [name for name in schema.get("properties", ()) if name != "root"]
        if names := list(dict.fromkeys([*_keys_read(first), *names])):
            return names, []
        self.takes_dict = False
        required = Function(function).required if function else []
        return required[:1] or ["input"], []

    def _graph_inputs(self, builder: Any) -> tuple[list[str], list[str]]:
        main, others = _main_and_others(list(builder.schemas[builder.input_schema]))
        if builder.input_schema is builder.state_schema:
            self.state_keys = tuple(others)
        return main, others

    def _is_plain(self) -> bool:
        """Whether this is just `prompt | wb.model(...)`, which we can run without LangChain."""
        if type(self.runnable) is not RunnableSequence or tracing_is_enabled():
            return False
        prompt, model, *rest = self.steps
        return (
            isinstance(prompt, BasePromptTemplate)
            and isinstance(model, ChatModel)
            and not (model.callbacks or model.cache or model.rate_limiter)
            and [type(step) for step in rest] in ([], [StrOutputParser])
        )


def _main_and_others(keys: list[str]) -> tuple[list[str], list[str]]:
    """Split a graph's keys into the one that gets the user's message, and the rest."""
    main = next((key for key in USER_MESSAGE_NAMES if key in keys), keys[0])
    return [main], [key for key in keys if key != main]


def _unbound(runnable: Any) -> Any:
    """Return the runnable inside wrappers such as `bind` and `with_fallbacks`."""
    while inner := vars(runnable).get("bound") or vars(runnable).get("runnable"):
        runnable = inner
    return runnable


def _keys_read(step: Any) -> list[str]:
    """Return the keys that a step reads from its input, found in its bytecode.

    LangChain looks for them in the source, which it can't always get.
    """
    if isinstance(step, RunnableSequence):
        return _keys_read(step.first)
    if isinstance(step, RunnableBranch):
        return [key for condition, _ in step.branches for key in _keys_read(condition)]
    if branches := getattr(getattr(step, "mapper", step), "steps__", None):
        return [key for branch in branches.values() for key in _keys_read(branch)]
    return keys_read(getattr(step, "func", None) or getattr(step, "afunc", None))
