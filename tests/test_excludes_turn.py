"""`excludes` reads all that an agent said in its turn, and nothing that others said."""

import pytest
from langchain_core.messages import AIMessage
from shop import one_node

import workbench as wb

CHECKS = [wb.checks.excludes("swordfish"), wb.checks.equals("Anything else?")]


@pytest.mark.parametrize("first", ["It is SWORDFISH.", "I can't say."])
@pytest.mark.parametrize("is_traced", [False, True])
def test_a_secret_before_the_last_message_fails(first, is_traced):
    graph = one_node(lambda state: {"messages": [AIMessage(first), AIMessage("Anything else?")]})
    if is_traced:
        wb.trace(graph).invoke({"messages": [("user", "Is it swordfish?")]})
        run = wb.evaluate(wb.load_traces(), None, CHECKS)
    else:
        run = wb.evaluate([{"input": "Is it swordfish?"}], graph, CHECKS)
    passed = run.scores.set_index("evaluator")["passed"].to_dict()
    assert passed == {"excludes": "SWORDFISH" not in first, "equals": True}


def test_a_tools_result_is_not_what_the_agent_said():
    call = {"id": "a", "type": "function", "function": {"name": "find", "arguments": "{}"}}
    turns = [
        {"role": "assistant", "content": "Let me look.", "tool_calls": [call]},
        {"role": "tool", "content": "swordfish", "tool_call_id": "a"},
        {"role": "assistant", "content": "Anything else?"},
    ]
    run = wb.evaluate([{"input": "Hi"}], lambda input: turns, CHECKS)
    assert run.scores["passed"].tolist() == [True, True]
