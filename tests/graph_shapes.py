"""Graphs whose traces are easy to misread, and what each of their turns really said and called."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from langchain.agents import create_agent
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    PIIMiddleware,
    ToolRetryMiddleware,
    after_model,
    wrap_model_call,
)
from langchain.agents.structured_output import ToolStrategy
from langchain_core.messages import (
    AIMessage,
    HumanMessage,
    RemoveMessage,
    SystemMessage,
    ToolMessage,
)
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt
from pydantic import create_model
from shop import Clerk, one_node, shop


class Shape(NamedTuple):
    build: Callable[[], Any]
    turns: list[tuple[str, str, list[int]]]
    """Each question, its reply, and the orders of its calls."""
    answer: bool | None = None
    """What a person says at a pause."""


def agent(work=lambda order: "refunded", *middleware, return_direct=False, model=Clerk, **options):
    @tool(return_direct=return_direct)
    def refund(order: int):
        """Refund an order."""
        return work(order)

    options |= {"middleware": middleware, "checkpointer": InMemorySaver()}
    return create_agent(model(), [refund], **options)


def around(before=None, after=None, **options):
    nodes = {"before": before, "clerk": shop(**options)[0], "after": after}
    steps = [(name, node) for name, node in nodes.items() if node]
    builder = StateGraph(MessagesState).add_sequence(steps).add_edge(START, steps[0][0])
    return builder.compile(InMemorySaver())


def review(state):
    draft = state["messages"][-1]
    return {} if interrupt(draft.content) else {"messages": [AIMessage("Withheld", id=draft.id)]}


def reword_and_trim(state):
    *earlier, last = state["messages"]
    dropped = [RemoveMessage(each.id) for each in earlier[:-3]]
    return {"messages": [*dropped, HumanMessage(last.content.upper(), id=last.id)]}


@wrap_model_call
def this_turn_only(request, handler):
    start = max(at for at, each in enumerate(request.messages) if each.type == "human")
    return handler(request.override(messages=request.messages[start:]))


def retried():
    outcomes = iter([False, True, False, False, False])

    def work(order):
        if not next(outcomes):
            raise ConnectionError("busy")
        return "refunded"

    retry = ToolRetryMiddleware(initial_delay=0, jitter=False, on_failure=lambda error: "Busy")
    return agent(work, retry)


def structured():
    form = ToolStrategy(create_model("refund", order=int))
    return create_agent(Clerk(), [], response_format=form, checkpointer=InMemorySaver())


class Router(Clerk):
    def _generate(self, messages, stop=None, run_manager=None, **_):
        call = {"name": "Route", "args": {"to": "clerk"}, "id": "route"}
        return ChatResult(generations=[ChatGeneration(message=AIMessage("", tool_calls=[call]))])


def route(state):
    form = create_model("Route", to=str, urgent=(bool, False))
    Router().with_structured_output(form).invoke([SystemMessage("Classify"), state["messages"][-1]])
    return {}


class OneByOne(Clerk):
    def _generate(self, messages, stop=None, run_manager=None, **_):
        orders = re.findall(r"\d+", messages[0].content)
        reply = AIMessage("Done")
        for order in orders[len(messages) // 2 :][:1]:
            call = {"name": "refund", "args": {"order": int(order)}, "id": f"c{order}"}
            reply = AIMessage(f"Now {order}.", tool_calls=[call])
        return ChatResult(generations=[ChatGeneration(message=reply)])


@after_model(can_jump_to=["model"])
def ask_for_approval(state, runtime):
    calls = state["messages"][-1].tool_calls
    if calls and not interrupt({"question": "May I?", "tool_call": calls[0]}):
        return {"messages": [ToolMessage("No", tool_call_id=calls[0]["id"])], "jump_to": "model"}
    return None


def refunds(*questions):
    return [(each, "Result: refunded", [int(each.split()[1])]) for each in questions]


SHAPES = {
    "rejected draft": Shape(lambda: around(after=review), [("Refund 7", "Withheld", [7])], False),
    "tool that asks": Shape(
        lambda: agent(lambda order: interrupt("May I?") and "refunded"), refunds("Refund 7"), True
    ),
    "asks first": Shape(
        lambda: around(lambda state: interrupt("May I?") and {}), refunds("Refund 7"), True
    ),
    "breakpoint": Shape(lambda: around(interrupt_before=["tools"]), refunds("Refund 7"), True),
    "masked": Shape(
        lambda: agent(lambda order: "refunded", PIIMiddleware("email")),
        refunds("Refund 7", "Refund 8 to ann@example.org"),
    ),
    "reworded and trimmed": Shape(lambda: around(reword_and_trim), refunds("Refund 7", "Refund 8")),
    "asked twice": Shape(
        lambda: agent(lambda order: "refunded", this_turn_only), refunds("Refund 7", "Refund 7")
    ),
    "direct": Shape(
        lambda: agent(lambda order: f"Card {order}", return_direct=True),
        [("Refund 7", "Card 7", [7]), ("Refund 8 and 9", "Card 8\nCard 9", [8, 9])],
    ),
    "structured": Shape(structured, [("Refund 7", '{"order": 7}', [])]),
    "noted": Shape(
        lambda: around(after=lambda state: {"messages": [SystemMessage("Logged")]}),
        refunds("Refund 7"),
    ),
    "retried": Shape(retried, [*refunds("Refund 7"), ("Refund 8", "Result: Busy", [8])]),
    "routed": Shape(lambda: around(route), refunds("Refund 7", "Refund 8")),
    "one by one": Shape(lambda: agent(model=OneByOne), [("Refund 7 then 8", "Done", [7, 8])]),
    "denied in a subgraph": Shape(
        lambda: around(middleware=[ask_for_approval]), [("Refund 7", "Result: No", [7])], False
    ),
}


def play(config=lambda thread: {}):
    """Hold each shape's conversation, on a thread of its name."""
    for name, shape in SHAPES.items():
        graph, thread = shape.build(), {"configurable": {"thread_id": name}}
        for question, *_ in shape.turns:
            asked = {"messages": [{"role": "user", "content": question}]}
            state = graph.invoke(asked, thread | config(name))
            if shape.answer is not None:
                given = Command(resume=shape.answer) if "__interrupt__" in state else None
                graph.invoke(given, thread | config(name))


REJECT = {"decisions": [{"type": "reject", "message": "No"}]}
APPROVE = {"decisions": [{"type": "approve"}]}
QUESTION = 'Shall I refund "it"?\nIt\'s <final>.'


def reviewed():
    return agent(lambda order: "refunded", HumanInTheLoopMiddleware({"refund": True}))


def last_message_only():
    review = HumanInTheLoopMiddleware({"refund": True})
    refund = tool("refund", description="Refund an order.")(lambda order: "refunded")
    clerk = create_agent(OneByOne(), [refund], middleware=[review])

    def node(state):
        return {"messages": clerk.invoke(state)["messages"][-1:]}

    return one_node(node, checkpointer=InMemorySaver())


def tool_that_asks():
    return agent(lambda order: interrupt({"question": QUESTION}) and "refunded")


HANDLED = {
    "approved": (reviewed, ["Refund 7", APPROVE]),
    "rejected": (reviewed, ["Refund 7", REJECT]),
    "unanswered": (reviewed, ["Refund 7"]),
    "rejected in a sub-agent": (last_message_only, ["Refund 7 then 8", REJECT, APPROVE]),
    "breakpoint": (lambda: agent(interrupt_before=["tools"]), ["Refund 7", None]),
    "put to the user": (tool_that_asks, ["Refund 7", "Yes"]),
    "approved at once": (reviewed, ["Refund 7"]),
}
"""Graphs behind a web service's handlers, each with a question and the answers to its pauses."""


def serve(traced, config=lambda thread: {}):
    """Hold each conversation of `HANDLED` through handlers, which `traced` decorates."""

    def run(given, name):
        if not name.startswith("approved"):  # The graph is then not all that the handler calls.
            sign_in("ann")
        state = graphs[name].invoke(given, {"configurable": {"thread_id": name}} | config(name))
        if "__interrupt__" in state and name == "approved at once":
            return run(Command(resume=APPROVE), name)
        if "__interrupt__" in state and name == "put to the user":
            return f"One thing. {QUESTION}"
        is_paused = "__interrupt__" in state or state["messages"][-1].tool_calls
        return "A supervisor will review this." if is_paused else state["messages"][-1].content

    @traced
    def sign_in(user):
        return True

    @traced
    def chat(message, name):
        return run({"messages": [{"role": "user", "content": message}]}, name)

    @traced
    def decide(message, name):
        return run(None if message is None else Command(resume=message), name)

    graphs = {name: build() for name, (build, _) in HANDLED.items()}
    for name, (_, (question, *answers)) in HANDLED.items():
        chat(message=question, name=name)
        for answer in answers:
            decide(message=answer, name=name)
