"""A graph of LangGraph's functional API is sent what its function takes."""

from dataclasses import dataclass
from typing import TypedDict

import pytest
from langchain_core.messages import AIMessage, AnyMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint
from langgraph.graph import MessagesState
from pydantic import BaseModel

import workbench as wb


class Asked(TypedDict):
    question: str
    plan: str


class Model(BaseModel):
    question: str
    plan: str = "free"


@dataclass
class Record:
    question: str
    plan: str = "free"


def state(inputs: MessagesState):
    return inputs["messages"][-1].content + " gold"


def unannotated(inputs):
    return f"{inputs['messages'][-1]['content']} {inputs['plan']}"


async def listed(said: list[AnyMessage]):
    return said[-1].content + " gold"


def typed(inputs: Asked):
    return "{question} {plan}".format(**inputs)


def model(inputs: Model):
    return f"{inputs.question} {inputs.plan}"


def record(inputs: Record):
    return f"{inputs.question} {inputs.plan}"


def text(topic):
    return topic + " gold"


@pytest.mark.parametrize("function", [state, unannotated, listed, typed, model, record, text])
def test_it_is_sent_what_it_takes_on_every_turn(function):
    graph = entrypoint(checkpointer=InMemorySaver())(function)
    run = wb.evaluate([{"turns": ["Hi", "Bye"], "plan": "gold"}], graph)
    assert [*run.outputs["output"]] == ["Hi gold", "Bye gold"]


def test_it_has_each_message_once_whether_or_not_it_remembers():
    def remembers(inputs: MessagesState, *, previous=None):
        said = [*(previous or []), *inputs["messages"]]
        return entrypoint.final(value=forgets({"messages": said}), save=[*said, AIMessage("ok")])

    def forgets(inputs: MessagesState):
        return {"messages": [*inputs["messages"], AIMessage(str(len(inputs["messages"])))]}

    for function in (remembers, forgets):
        graph = entrypoint(checkpointer=InMemorySaver())(function)
        run = wb.evaluate([{"turns": ["Hi", "Hi", "Hi"]}], graph)
        assert [*run.outputs["output"]] == ["1", "3", "5"]


def test_an_error_says_what_was_sent_if_that_was_a_guess():
    graph = entrypoint()(lambda inputs: state(inputs))
    (error,) = wb.evaluate([{"input": "Hi"}], graph).outputs["error"]
    assert error.startswith("TypeError: string indices")
    assert "was sent the case's input, 'Hi'" in error
    assert "annotate its first parameter" in error
