"""A redact hook changes what a trace says, and nothing of what the agent did."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from graph_shapes import OneByOne, agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langgraph.types import Command
from shop import one_node, says

import workbench as wb

THREAD = {"configurable": {"thread_id": "1"}}


def masked(value):
    if isinstance(value, dict):
        return {name: masked(each) for name, each in value.items()}
    if isinstance(value, list):
        return [masked(each) for each in value]
    return re.sub(r"\d{10}", "[phone]", value) if isinstance(value, str) else value


def only_the_input(trace):
    return trace | {"input": masked(trace["input"])}


def reviewed(hook, as_function):
    """Return the calls of a turn in which the first refund is approved, and the second denied."""
    graph = agent(lambda order: "ok", HumanInTheLoopMiddleware({"refund": True}), model=OneByOne)

    def talk(given):
        return graph.invoke(given, THREAD)["messages"][-1].content

    traced = wb.trace(talk if as_function else graph, redact=hook)
    decisions = (Command(resume={"decisions": [{"type": t}]}) for t in ("approve", "reject"))
    for given in {"messages": [("user", "Refund 7 then 8")]}, *decisions:
        traced(given) if as_function else traced.invoke(given, THREAD)
    return json.loads(wb.load_traces()["output_tool_calls"].iloc[-1])


@pytest.mark.parametrize("as_function", [False, True])
@pytest.mark.parametrize("hook", [None, masked])
def test_calls_keep_their_order_and_their_denials(hook, as_function):
    calls = [(call["args"], "failed" in call) for call in reviewed(hook, as_function)]
    assert calls == [({"order": 7}, False), ({"order": 8}, True)]


def test_calls_that_a_hook_may_not_know_of_keep_only_their_names_and_marks():
    calls = reviewed(only_the_input, as_function=True)
    assert [(c["name"], "failed" in c) for c in calls] == [("refund", False), ("refund", True)]
    assert all(call[part].startswith("[cut") for call in calls for part in ("args", "output"))


@pytest.mark.parametrize("limit", [500, 2_000, 200_000])
def test_a_number_that_a_cut_would_split_is_masked_whole(limit):
    text = "x" * (limit - 9) + "9876543210 and more"
    step = wb.trace(lambda input: text)
    wb.trace(lambda input, note: step(text), redact=masked)("Hi", note=text)
    stored = wb.load_traces().to_csv()
    assert "[cut" in stored and "98765" not in stored


@pytest.mark.parametrize("padding", [(1_982, 20_000), (20_000, 9_994)])
def test_a_number_in_a_long_error_is_masked_whole(padding):
    @wb.trace
    def step(input):
        raise ValueError("x" * padding[0] + "9876543210" + "x" * padding[1])

    with pytest.raises(ValueError, match="9876543210"):
        wb.trace(lambda input: step(input), redact=masked)("Hi")
    (trace,) = wb.load_traces().to_dict("records")
    errors = [each["error"] for part in ("steps", "spans") for each in json.loads(trace[part])]
    assert [*map(len, [trace["error"], *errors])] == [2_000, 2_000, 2_000, 10_000]
    assert not re.search("x9876|3210x", str(trace))


@pytest.mark.parametrize(
    "wrap", [lambda text: {"type": text}, lambda text: {"type": "image_url", "a": text}]
)
def test_a_number_that_our_own_error_quotes_is_masked_whole(wrap):
    for padding in range(70):
        content = [{"type": "text", "text": "Hi"}, wrap("x" * padding + "9876543210")]
        reply = {"role": "assistant", "content": content}
        wb.trace(lambda input, reply=reply: reply, redact=masked)("Hi")
    errors = wb.load_traces()["error"]
    assert len(errors) == 70 and all("[phone]" in error for error in errors)


def test_threads_that_were_masked_alike_are_not_joined():
    def pseudonym(trace):
        return trace | {"thread_id": f"user-{trace['thread_id'][-1]}"}

    for hook in pseudonym, masked:
        for thread in "9876543210", "9876543211":
            wb.trace(lambda input, thread_id: "Hello", redact=hook)("Hi", thread)
        if hook is pseudonym:
            assert len(wb.load_conversations(wb.load_traces())) == 2
    with pytest.raises(wb.InputError, match=r'masked "thread_id" as "\[phone\]"'):
        wb.load_conversations(wb.load_traces())


def greet(*callers):
    graph = one_node(lambda state: says("Hello"))

    @wb.trace(redact=masked)
    def chat(message, caller):
        thread = {"configurable": {"thread_id": caller}}
        return graph.invoke({"messages": [("user", message)]}, thread)["messages"][-1].content

    for caller in callers:
        chat("Hi", str(caller))


def test_a_threads_pseudonym_hangs_on_the_workspaces_key(tmp_path, monkeypatch):
    callers, names = range(9876543200, 9876543300), []
    for folder in "ab":
        monkeypatch.setenv("WORKBENCH_DIR", str(tmp_path / folder))
        greet(*callers, *callers)
        traces = wb.load_traces()
        assert len(wb.load_conversations(traces)) == 100
        names += [*traces["thread_id"].unique()]
    assert len({*names}) == 200 and all(name.isalpha() for name in names)


@pytest.mark.slow
def test_a_threads_pseudonym_is_the_same_in_another_process():
    path = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    code = "from test_trace_hooks import greet; greet(9876543210)"
    subprocess.run([sys.executable, "-c", code], env=os.environ | {"PYTHONPATH": path}, check=True)
    greet(9876543210, 9876543211)
    talks = wb.load_conversations(wb.load_traces())
    assert [talk.output.text for talk in talks] == ["Hello\nHello", "Hello"]


def verdicts(hook, load=lambda traces: traces, work=lambda order: "Rang 9876543210"):
    """Return each check's verdict on a refund, or None for an error."""
    graph = wb.trace(agent(work, model=OneByOne), redact=hook)
    graph.invoke({"messages": [("user", "Refund 7")]}, THREAD)
    traces = wb.load_traces().assign(expected_tool_calls='[{"name": "refund"}]')
    traces["by_args/expected_tool_calls"] = [[{"name": "refund", "args": {"order": 7}}]]
    checks = [
        wb.checks.never_calls("refund"),
        wb.checks.never_calls("wipe", name="no_wipe"),
        wb.checks.tool_calls(mode="strict", ignore_failed=True),
        wb.checks.keeps_trying(),
        wb.checks.stops(),
        wb.checks.tool_calls(name="by_args"),
        wb.checks.no_loop(),
    ]
    scores = wb.evaluate(load(traces), None, checks).scores
    return [bool(s.passed) if s.status == "ok" else None for s in scores.itertuples()]


def changing_calls(**parts):
    def hook(trace):
        calls = [call | parts for call in trace["output_tool_calls"]]
        return masked(trace) | {"output_tool_calls": calls}

    return hook


@pytest.mark.parametrize("load", [lambda traces: traces, wb.load_conversations])
@pytest.mark.parametrize("hook", [masked, changing_calls(args={"order": "[hidden]"})])
def test_checks_of_tools_names_are_scored_when_only_their_values_were_masked(hook, load):
    assert verdicts(hook, load) == [False, True, True, True, True, None, None]


@pytest.mark.parametrize(
    "hook",
    [
        changing_calls(name="a tool"),
        changing_calls(output="[result]"),
        lambda trace: trace | {"output_tool_calls": []},
    ],
)
def test_no_check_of_calls_is_scored_when_a_name_a_failure_or_a_call_was_masked(hook):
    assert verdicts(hook, work=lambda order: "Error: no such order") == [None] * 7


def test_a_call_that_was_withheld_is_still_known_by_its_name():
    reviewed(only_the_input, as_function=True)
    traces = wb.load_traces()[-1:].assign(expected_tool_calls='[{"name": "refund"}]')
    checks = [wb.checks.never_calls("refund"), wb.checks.tool_calls(mode="superset")]
    scores = wb.evaluate(traces, None, checks).scores
    assert [*scores["status"]] == ["ok", "error"] and not scores["passed"][0]
