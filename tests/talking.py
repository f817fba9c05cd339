"""Scripts for the mock model, as an agent with tools and as a simulated user."""

import json


def call(name, text=None, **args):
    function = {"name": name, "arguments": json.dumps(args)}
    return {"content": text, "tool_calls": [{"id": "c", "type": "function", "function": function}]}


def in_order(*replies):
    """Gives the nth reply to a request that holds n of the model's own. The last one repeats."""

    def script(request):
        made = sum(message["role"] == "assistant" for message in request["messages"])
        return replies[min(made, len(replies) - 1)]

    return script


def says(*lines, then="goal_met"):
    """A user who says these lines, and leaves with the last."""
    statuses = ["continue"] * (len(lines) - 1) + [then]
    pairs = zip(lines, statuses, strict=True)
    return in_order(*(json.dumps({"message": line, "status": status}) for line, status in pairs))


def by_model(**scripts):
    return lambda request: scripts[request["model"]](request)


def sent_to(server, name):
    return [body for _, body in server.received if body["model"] == name]


def fault_in(turn, reason="It made that up."):
    return lambda request: json.dumps({"reason": reason, "verdict": "fail", "turn": turn})
