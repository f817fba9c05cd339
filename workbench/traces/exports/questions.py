"""What a request was asked: its question, and the conversation that led to it."""

from __future__ import annotations

from contextlib import suppress
from functools import cached_property
from operator import attrgetter, itemgetter
from typing import Any

from workbench.errors import InputError
from workbench.messages.states import (
    INSTRUCTIONS,
    since_the_user,
    split_instructions,
    without_earlier,
)
from workbench.records import (
    Message,
    calls_in,
    text_of,
)
from workbench.tables import schema
from workbench.tables.schema import RESUMED
from workbench.text.json_values import as_text
from workbench.traces.conversations import (
    is_resume,
    until_question,
)
from workbench.traces.exports import content
from workbench.traces.exports.readings import (
    Readings,
    is_interrupt,
    unreadable,
)
from workbench.traces.exports.spans import ExportedSpan
from workbench.traces.exports.trees import UNREADABLE, Request

_INPUTS = schema.names_of("input", "calls")


class Question(Readings):
    """A request's `history`, which ends in its question, and its other `arguments`."""

    def __init__(self, request: Request, outer: list[ExportedSpan]) -> None:
        super().__init__(request)
        self.outer = outer
        self.asked = next((span for span in outer if span.input is not None), None)
        self.arguments: dict[str, Any] = {}
        self.is_whole = False
        self.history = self._history()
        if self.asked and self._runs_a_resume():
            self.arguments[RESUMED] = True

    def _history(self) -> list[Message] | None:
        """Return the conversation up to the question. A model's prompt may show more of it."""
        if (asked := self.asked) is None:
            return self._prompted()
        try:
            # Langfuse records no input for a graph that is given None.
            unasked = [s for s in self.outer[: self.outer.index(asked)] if "thread_id" in s.fields]
            if any(map(self._resumes, (*unasked, asked))):
                self.arguments, self.is_whole = {RESUMED: True}, True
                prompts = (p for model, p in self.prompts.items() if model not in self.inner)
                known = [content.turns_in(self.values[asked][1]), *prompts]
                return next(filter(None, map(until_question, known)), None)
            history = self._asked(asked)
        except UNREADABLE as error:
            raise unreadable(asked, "input", error) from None
        self.is_whole = asked.is_whole
        if self.prompts and not any(turn.get("content") for turn in history):  # It was streamed.
            return next(iter(self.prompts.values()))
        if len(history) > 1 or not history or asked.is_whole:
            return history
        held = self._held()
        held = [*held[:-1], *history] if held and text_of(held[-1]) == text_of(history[0]) else []
        if model := self._model_with_conversation(history[0], held, self.values[asked][1]):
            self.is_whole = model.is_whole
            return self.prompts[model]
        self.is_whole = len(held) > 1
        return held or history

    def without_instructions(self) -> tuple[list[Message] | None, list[Message]]:
        """Return the history as the application was sent it, and the instructions that it added.

        Where the history is no prompt, they are those of the last model that spoke.
        """
        history = self.history
        own: list[Message] = []
        if history and _has_instructions(history):
            history, own = split_instructions(history, self.passed())
        if history and not own and self.asked:
            models = [m for m in self.models if _has_instructions(self.prompts.get(m, []))]
            models = [model for model in models if model not in self.inner]
            if models and (speakers := self._speakers(models, self.values[self.asked][1])):
                own = split_instructions(self.prompts[speakers[-1]], self.passed())[1]
        return history, own

    def passed(self) -> list[Message]:
        """Return the messages that the application's caller sent. A model's prompt is not those."""
        given = self.values[self.asked][0] if self.asked else None
        if self.asked and self.asked.is_whole and isinstance(given, dict):
            given = given.get("messages")  # Beside them are the agent's own instructions.
        with suppress(*UNREADABLE):
            return content.conversation_in(given) or []
        return []

    def _resumes(self, span: ExportedSpan) -> bool:
        return is_resume(*self.values[span], bool(span.error) and "thread_id" in span.fields)

    def _runs_a_resume(self) -> bool:
        """Whether the first graph that the request ran went on from an earlier request's pause."""
        for span, (given, _) in self.values.items():
            if span.kind not in ("chain", "agent") or span in self.inner:
                continue
            is_on_thread = "thread_id" in span.fields
            if self._resumes(span):
                if given is None or given == "null":
                    if is_on_thread:
                        return True
                elif not isinstance(given, dict) or given.get("resume", True) is not None:
                    return True  # A `Command` with nothing to resume is a node's, for its edges.
            elif span not in self.outer and (
                is_interrupt(span) or (is_on_thread and type(given) is dict and "messages" in given)
            ):
                break  # A graph has begun, so any later resume is of this request's own pause.
        return False

    def _model_with_conversation(
        self, question: Message, held: list[Message], returned: Any
    ) -> ExportedSpan | None:
        """Return the model whose prompt is the conversation, with the agent's instructions.

        A prompt that shows less than a graph `held` is not it, and nor is a router's own.
        """
        prompts = self.prompts
        models = [m for m in self.models if m in prompts and prompts[m][-1:] == [question]]
        models = [m for m in models if _length(prompts[m]) >= _length(held)] if held else models
        if not models or (len(models) == 1 and not held):
            return models[0] if models else None
        speakers = self._speakers(models, returned)
        chosen = reversed(speakers or ([] if held else models))
        return max(chosen, key=lambda model: _length(prompts[model]), default=None)

    def _speakers(self, models: list[ExportedSpan], returned: Any) -> list[ExportedSpan]:
        said: list[Message] = []
        with suppress(*UNREADABLE):  # That is reported when the reply is read.
            said = content.turns_in(returned) or []
        return [model for model in models if self._speaks(model, said, returned)]

    def _speaks(self, model: ExportedSpan, said: list[Message], returned: Any) -> bool:
        """Whether a model's reply became part of the conversation."""
        if not (turns := self.replies.get(model)):
            return False
        if ids := {call["id"] for turn in turns for call in turn.get("tool_calls") or ()}:
            later = (turn for each in (said, *self.prompts.values()) for turn in each)
            return any(c["id"] in ids for turn in later for c in turn.get("tool_calls") or ())
        values = returned.values() if isinstance(returned, dict) else [returned]
        return text_of(turns[-1]) in (map(text_of, since_the_user(said)) if said else values)

    def _held(self) -> list[Message]:
        """Return the conversation that a graph began with, to which a checkpointer may have added.

        A node may reword it or trim it, so it is the longest that one was given before any call.
        """
        held: list[Message] = []
        for span in sorted(self.request.spans, key=attrgetter("start")):
            if span.kind == "model" or span.kind == "tool":
                break
            state = None if span.kind == "other" else self.values[span][0]
            messages = state.get("messages") if type(state) is dict else None
            if span is not self.asked and type(messages) is list and len(messages) > len(held):
                with suppress(*UNREADABLE):
                    turns = content.conversation_in(messages)
                    held = turns if turns and turns[-1]["role"] == "user" else held
        return held

    def this_turn(self, state: Any) -> Any:
        """Return a state less earlier turns' messages, if no question is there to part them."""
        has_messages = type(state) is dict and "messages" in state
        return without_earlier(state, self._earlier) if has_messages else state

    @cached_property
    def _earlier(self) -> list[Any]:
        """The messages that a graph began with, if its caller sent none and no node wrote them."""
        if self.arguments.get(RESUMED) or self.passed():
            return []
        states = [
            (at, is_output, state["messages"])
            for span, values in self.values.items()
            if span.kind in ("chain", "agent")
            for is_output, (at, state) in enumerate(
                zip((span.start, span.end), values, strict=True)
            )
            if at and type(state) is dict and type(state.get("messages")) is list
        ]
        _, is_output, messages = min(states, key=itemgetter(0, 1), default=(0, True, []))
        with suppress(*UNREADABLE):
            turns = None if is_output else content.conversation_in(messages)
            return messages if turns and turns[-1]["role"] != "user" else []
        return []

    def _before(self, span: ExportedSpan, turns: list[Message]) -> list[Message]:
        """Return what had been said before the request, which the `turns` of its state repeat."""
        history = self.history or []
        if self.arguments.get(RESUMED):  # A function's own input may be no part of the state.
            return until_question(turns) or history
        held = self._held()
        questions = [text_of(turn) for turn in turns if turn["role"] == "user"]
        is_lone = not held and len(history) == 1 and "thread_id" in span.fields
        if is_lone and len(questions) > 1 and text_of(history[0]) not in questions:
            raise InputError("lacks the question, so its own turns can't be told from earlier ones")
        return max(history, held, key=_length)

    def graph_states(self) -> list[Any]:
        """Return the state in which each graph that keeps a thread stopped, the earliest first."""
        graphs = [
            (span.end or span.start, said)
            for span, (_, said) in self.values.items()
            if isinstance(said, dict) and "messages" in said and "thread_id" in span.fields
            if span.kind != "other" and (span in self.outer or not self._is_in_a_graph(span))
        ]
        return [state for _, state in sorted(graphs, key=itemgetter(0))]

    def _is_in_a_graph(self, span: ExportedSpan) -> bool:
        """A function that returns text is no graph, though Langfuse gives it its graph's thread."""
        if (above := span.above) is None or "thread_id" not in above.fields:
            return False
        return above not in self.outer or not isinstance(self.values[above][1], str)

    def first_model(self) -> ExportedSpan | None:
        return next((m for m in self.models if m in self.prompts and m not in self.inner), None)

    def _prompted(self) -> list[Message] | None:
        """Return the agent's first prompt, or only up to the question if it resumed a turn."""
        if (first := self.first_model()) is None:
            return None
        if len(self.models) > 1 and (last := self.replies.get(self.models[-1])):
            question = self.prompts[first][-1]
            first = self._model_with_conversation(question, [], text_of(last[-1])) or first
        prompt, self.is_whole = self.prompts[first], first.is_whole
        is_agent = self.request.head or self.has_tools
        if is_agent and calls_in(since_the_user(prompt)) and (asked := until_question(prompt)):
            self.arguments = {RESUMED: True}
            return asked
        return prompt

    def _asked(self, span: ExportedSpan) -> list[Message]:
        given = self.values[span][0]
        if type(given) is str and given.startswith(('{"', '[{"')):
            raise InputError("is cut short")
        if type(given) is str:
            return [{"role": "user", "content": given}]
        turns = content.conversation_in(given) or []
        said = None if turns else given
        if isinstance(given, dict) and not (turns and ("role" in given or "lc" in given)):
            texts = [*given.get("args", ()), *given.values()] if "args" in given else given.values()
            name = next((name for name in _INPUTS if isinstance(given.get(name), str)), None)
            if name:
                said = given[name]
            elif not turns:  # An argument with a name of its own is known by the model's prompt.
                prompted = [*map(content.last_question, self.prompts.values())]
                texts = [text for text in texts if isinstance(text, str)]
                lone = texts[0] if len(given) == len(texts) == 1 else given
                said = next((text for text in texts if text in prompted), lone)
            scalars = (n for n, v in given.items() if isinstance(v, str | int | float))
            if said is not given:
                self.arguments = {n: given[n] for n in scalars if given[n] is not said}
        if said is None or (turns and turns[-1]["role"] == "user" and text_of(turns[-1]) == said):
            return turns
        return [*turns, {"role": "user", "content": as_text(said)}]


def _has_instructions(turns: list[Message]) -> bool:
    return any(turn["role"] in INSTRUCTIONS for turn in turns)


def _length(turns: list[Message]) -> int:
    """Count the turns without the instructions, which a prompt has and a state lacks."""
    return sum(turn["role"] not in INSTRUCTIONS for turn in turns)
