import json
import time

import pytest
from langchain_core.tools import tool
from talking import call, in_order

import workbench as wb


def find_order(number: int) -> dict:
    """Look an order up."""
    return {"number": number, "status": "shipped"}


def results(output):
    return [each["output"] for each in output.tool_calls]


def test_it_runs_its_tools_until_it_replies(server, model):
    server.script = in_order(call("find_order", number="7"), call("find_order", number=8), "Sent.")
    run = wb.evaluate([{"input": "7 and 8?"}], wb.tool_agent(model, "Help.", [find_order]))
    (row,) = run.outputs.itertuples()
    assert row.output == "Sent."
    assert [json.loads(each["output"])["number"] for each in row.tool_calls] == [7, 8]
    last = server.received[-1][1]["messages"]
    assert [m["role"] for m in last] == ["system", "user", *["assistant", "tool"] * 2]
    assert last[3]["tool_call_id"] != last[5]["tool_call_id"]
    assert row.output_tokens > 0


def test_async_functions_and_langchain_tools_run(server, model):
    @tool
    def double(n: int) -> int:
        """Double it."""
        return 2 * n

    async def halve(n: int):
        """Halve it."""
        return n / 2

    server.script = in_order(call("double", n=4), call("halve", n=4), "Done.")
    assert results(wb.tool_agent(model, "", [double, halve])("Go")) == ["8", "2.0"]


@pytest.mark.slow
def test_a_failure_is_told_to_the_model(server, model):
    def broken():
        """Break."""
        raise KeyError("db")

    def slow():
        """Hang."""
        time.sleep(6)

    steps = call("broken"), call("find_order"), call("find_orders"), call("slow"), "Sorry."
    server.script = in_order(*steps)
    agent = wb.tool_agent(model, "", [broken, slow, find_order])
    (calls,) = wb.evaluate([{"input": "Go"}], agent, timeout=2).outputs.tool_calls
    assert [each["output"] for each in calls] == [
        "Error: KeyError: 'db'",
        "Error: number: Missing required argument",
        'Error: there is no tool "find_orders". Did you mean "find_order"?',
        "Error: the tool gave no result in 2 s.",
    ]


def test_each_case_mocks_a_tool_with_a_value_a_sequence_or_an_error(server, model, tmp_path):
    server.script = in_order(*[call("find_order", number=1)] * 3, "Done.")
    mocks = ["lost", {"$sequence": [{"$error": "busy"}, {"ok": True}]}, {"$error": "down"}]
    rows = [{"input": "Go", "Mocks": {"find_order": mock}} for mock in mocks] + [{"input": "Go"}]
    path = wb.save_cases(rows, tmp_path / "cases.csv")
    agent = wb.tool_agent(model, "", [find_order], mocks={"find_order": "usual"})
    assert [
        [c["output"] for c in calls] for calls in wb.evaluate(path, agent).outputs.tool_calls
    ] == [
        ["lost"] * 3,
        ["Error: busy", '{"ok": true}', '{"ok": true}'],
        ["Error: down"] * 3,
        ["usual"] * 3,
    ]


@pytest.mark.parametrize(
    ("mocks", "message"),
    [
        ({"find_orders": 1}, 'Did you mean "find_order"'),
        ({"find_order": {"$sequence": []}}, "Expected"),
        ({"find_order": {"$eror": "x"}}, "Expected"),
        ("find_order", "Expected"),
    ],
)
def test_a_bad_mock_is_refused_before_a_real_tool_can_run(server, model, mocks, message):
    with pytest.raises(wb.InputError, match=message):
        wb.evaluate([{"input": "Go", "mocks": mocks}], wb.tool_agent(model, "", [find_order]))
    assert server.received == []


def test_it_goes_on_from_the_middle_of_a_conversation(server, model):
    history = [
        {"role": "user", "content": "Order 1?"},
        {"role": "assistant", **call("find_order", number=1)},
        {"role": "tool", "content": "Error: busy"},
    ]
    server.script = in_order(None, call("find_order", number=1), "Sent.")
    mocks = {"find_order": {"$sequence": ["first", "second"]}}
    run = wb.evaluate(
        [{"history": history, "mocks": mocks}], wb.tool_agent(model, "", [find_order])
    )
    assert [each["output"] for each in run.outputs.tool_calls[0]] == ["second"]


def test_an_agent_that_never_stops_is_cut_off_and_caught(server, model):
    server.script = in_order(call("find_order", number=1))
    agent = wb.tool_agent(model, "", [find_order], max_steps=4)
    run = wb.evaluate([{"input": "Go"}], agent, [wb.checks.stops(), wb.checks.no_loop()])
    assert server.stats.requests == 4
    assert list(run.scores.reason) == [
        "it never replied after call 4, find_order",
        'it called find_order with {"number": 1} 3 times, and learnt nothing',
    ]


def test_a_judge_sees_the_results_of_tools_that_the_agent_ran_itself(server, model):
    made = [{"name": "find_order", "args": {}, "output": {"status": "lost"}}]
    judge = wb.Judge("read", "It reports the results truly.", model=model)
    wb.evaluate([{"input": "Go"}], lambda input: wb.Output("It shipped.", made), [judge])
    asked = server.received[0][1]["messages"][-1]["content"]
    assert '<tool>{"status": "lost"}</tool>\n<assistant>It shipped.</assistant>' in asked
