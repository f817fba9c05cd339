"""A model that makes the calls which the user lists, and graphs of several shapes around it."""

from uuid import uuid4

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition


class Planned(BaseChatModel):
    """For "a 1 + b 2; a 3", it calls a and b at once, then a, and then says their results."""

    @property
    def _llm_type(self):
        return "planned"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *args, **options):
        start = max(at for at, each in enumerate(messages) if each.type == "human")
        steps, since = messages[start].content.split(";"), messages[start:]
        if left := steps[sum(each.type == "ai" for each in since) :]:
            calls = [
                {"name": name, "args": {"order": int(order)}, "id": uuid4().hex}
                for name, order in map(str.split, left[0].split("+"))
            ]
            said = AIMessage("", tool_calls=calls)
        else:
            said = AIMessage("Done: " + ", ".join(m.text for m in since if m.type == "tool"))
        return ChatResult(generations=[ChatGeneration(message=said)])


def nested(graph, shape, **options):
    """Return the graph, or one around it that shares its messages or gets only its last."""
    if shape == "flat":
        return graph

    def private(state):
        return {"messages": graph.invoke({"messages": state["messages"][-1:]})["messages"][-1:]}

    outer = StateGraph(MessagesState).add_node("inner", graph if shape == "shared" else private)
    return outer.add_edge(START, "inner").compile(**options)


def loop(tools):
    """Return the usual builder of a model and a `ToolNode`, which runs its calls in one task."""
    model, builder = Planned(), StateGraph(MessagesState)
    builder.add_node("agent", lambda state: {"messages": [model.invoke(state["messages"])]})
    builder.add_node("tools", ToolNode(tools)).add_edge(START, "agent").add_edge("tools", "agent")
    return builder.add_conditional_edges("agent", tools_condition)
