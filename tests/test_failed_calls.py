"""A call that its framework marks as failed has failed, whatever its result's words."""

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, ToolRetryMiddleware
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tools import ToolException, tool
from planned import Planned, nested

import workbench as wb

CASE = {"input": "refund 1", "expected_tool_calls": [{"name": "refund"}]}
WORKED = [wb.checks.keeps_trying(), wb.checks.tool_calls(ignore_failed=True)]
CALL = {"name": "refund", "args": {"order": 1}, "id": "c1"}
PIXEL = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}


def verdicts(agent, case=CASE):
    run = wb.evaluate([case], agent, WORKED)
    found = [*run.scores["passed"]]
    assert [*run.rescore(WORKED).scores["passed"]] == found
    return found


@tool("refund")
def needs_more(order: int, amount: float):
    """Refund."""


@tool("refund")
def raises(order: int):
    """Refund."""
    raise ToolException("The bank is closed")


@pytest.mark.parametrize("shape", ["flat", "shared", "private"])
@pytest.mark.parametrize("way", ["bad arguments", "retried", "own words", "handled"])
def test_in_a_graph(way, shape):
    retry = {"max_retries": 2, "initial_delay": 0}
    refund, middleware = {
        "bad arguments": (needs_more, []),
        "retried": (raises, [ToolRetryMiddleware(**retry)]),
        "own words": (raises, [ToolRetryMiddleware(**retry, on_failure=lambda _: "Later.")]),
        "handled": (raises.model_copy(update={"handle_tool_error": True}), []),
    }[way]
    graph = nested(create_agent(Planned(), [refund], middleware=middleware), shape)
    assert verdicts(graph) == [False, False]


def test_a_denied_call_did_not_work_and_need_not_be_tried_again():
    review = HumanInTheLoopMiddleware({"refund": True})
    graph = create_agent(Planned(), [raises], middleware=[review])
    assert verdicts(graph, CASE | {"on_pause": "deny"}) == [True, False]


@pytest.mark.parametrize(
    ("refund", "handler", "said"),
    [
        (raises, {"handle_tool_error": True}, "The bank is closed"),
        (raises, {"handle_tool_error": lambda error: "Later."}, "Later."),
        (needs_more, {"handle_validation_error": "How much?"}, "How much?"),
    ],
)
def test_a_tool_that_handles_its_own_error_in_a_tool_agent(refund, handler, said):
    agent = wb.tool_agent(Planned(), "Help.", [refund.model_copy(update=handler)])
    assert verdicts(agent) == [False, False]
    assert agent("refund 1").text == f"Done: {said}"


def forms(failed):
    status = "error" if failed else "success"
    asked, done = AIMessage("", tool_calls=[CALL]), AIMessage("Done")
    result = ToolMessage("No", tool_call_id="c1", status=status)
    block = {"type": "tool_result", "tool_use_id": "c1", "is_error": failed}
    bedrock = {"toolUseId": "c1", "content": [{"text": "No"}], "status": status}
    mcp = {"content": [{"type": "text", "text": "No"}], "isError": failed}
    results = {
        "langchain": result,
        "langchain's dump": result.model_dump(),
        "anthropic": {"role": "user", "content": [block | {"content": "No"}]},
        "anthropic's image": {"role": "user", "content": [block | {"content": [PIXEL]}]},
        "bedrock": {"role": "user", "content": [{"toolResult": bedrock}]},
        "mcp": mcp,
        "mcp within": {"role": "tool", "tool_call_id": "c1", "content": mcp},
        "chat": {"role": "tool", "tool_call_id": "c1", "content": "No", "is_error": failed},
    }
    listed = {"tool": "refund", "arguments": {}, "output": "No", "status": status}
    return {name: [asked, each, done] for name, each in results.items()} | {
        "listed": {"response": "Done", "tool_calls": [listed]},
        "output": wb.Output("Done", [CALL | {"output": "No", "failed": failed}]),
    }


@pytest.mark.parametrize("form", forms(True))
@pytest.mark.parametrize("failed", [True, False])
def test_in_each_form_of_message(form, failed):
    assert verdicts(lambda input: forms(failed)[form]) == [not failed] * 2


def test_in_a_stream_of_events():
    def agent(input):
        yield {"type": "tool-input-available", "toolCallId": "1", "toolName": "refund", "input": {}}
        yield {"type": "tool-output-error", "toolCallId": "1", "errorText": "No"}
        yield {"type": "text-delta", "delta": "Sorry"}

    assert verdicts(agent) == [False, False]


def test_the_mark_is_no_part_of_an_item_or_a_case_and_is_not_sent_on():
    def run(failed):
        turns = forms(failed)["langchain"]

        def agent(messages):
            assert all("failed" not in each for each in messages)
            return turns

        history = [HumanMessage("Hi"), *turns]
        return wb.evaluate([{"history": history, "input": "Again"}], agent).outputs.iloc[0]

    marked, plain = run(True), run(False)
    assert marked["tool_calls"][0]["failed"]
    assert (marked["item"], marked["case_id"]) == (plain["item"], plain["case_id"])
