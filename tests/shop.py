"""A shop's support graph, on a model that refunds whichever orders the user names."""

import json
import re

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph


class Clerk(BaseChatModel):
    @property
    def _llm_type(self):
        return "clerk"

    def bind_tools(self, tools, **_):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **_):
        last = messages[-1]
        if last.type == "tool":
            reply = AIMessage(f"Result: {last.content}")
        elif orders := re.findall(r"\d+", last.content):
            calls = [
                {"name": "refund", "args": {"order": int(n)}, "id": f"c{len(messages)}-{at}"}
                for at, n in enumerate(orders)
            ]
            reply = AIMessage("One moment.", tool_calls=calls)
        else:
            reply = AIMessage(json.dumps([each.content for each in messages]))
        return ChatResult(generations=[ChatGeneration(message=reply)])


def shop(**options):
    """Returns the graph, and the orders that it really refunded."""
    refunds = []

    @tool
    def refund(order: int):
        """Refund an order."""
        refunds.append(order)
        return "refunded"

    return create_agent(Clerk(), [refund], **options), refunds


def one_node(node, state=MessagesState, context=None, **options):
    builder = StateGraph(state, context_schema=context).add_node("node", node)
    return builder.add_edge(START, "node").compile(**options)


def says(text):
    return {"messages": [AIMessage(str(text))]}


def fine(output):
    return True
