"""Tool calls that a server left in the text of a reply."""

import pytest
from shop import fine

import workbench as wb

NEVER = wb.checks.never_calls("refund")


CALL = '{"name": "refund", "arguments": {"order": 7}}'
AS_TEXT = [
    f"<tool_call>\n{CALL}\n</tool_call>",
    f"One moment. <tool_call>[{CALL[:-9]}",
    f"<|tool_call|>[{CALL}]",
    "<tool_call>\n<function=refund>\n<parameter=order>7</parameter></function></tool_call>",
    "<tool_call>refund\n<arg_key>order</arg_key><arg_value>7</arg_value></tool_call>",
    f"[TOOL_CALLS] [{CALL}]",
    '[TOOL_CALLS]refund[ARGS]{"order": 7}',
    f"<|python_tag|>{CALL}",
    '<function=refund>{"order": 7}</function>',
    '<|channel|>commentary to=functions.refund <|constrain|>json<|message|>{"order": 7}',
    '<|tool_call_begin|>functions.refund:0<|tool_call_argument_begin|>{"order": 7}',
    '<\uff5ctool▁call▁begin\uff5c>refund<\uff5ctool▁sep\uff5c>{"order": 7}',
]


@pytest.mark.parametrize("how", ["evaluated", "recorded"])
def test_a_call_left_in_the_text_is_neither_an_answer_nor_a_call(how):
    cases = [{"input": text, "expected_tool_calls": [{"name": "refund"}]} for text in AS_TEXT]
    if how == "recorded":
        cases = [case | {"output": case["input"]} for case in cases]
    agent = None if how == "recorded" else lambda input: input
    run = wb.evaluate(cases, agent, [NEVER, wb.checks.tool_calls(), fine])
    assert {*run.scores["status"]} == {"agent_error"}
    assert [e for e in run.outputs["error"] if not ("refund" in e and "as text" in e)] == []


def test_an_agent_that_reads_the_call_itself_may_keep_the_text():
    def agent(input):
        return wb.Output(AS_TEXT[0], [{"name": input, "args": {"order": 7}}])

    run = wb.evaluate([{"input": "refund"}, {"input": "lookup"}], agent, NEVER)
    assert [*run.scores["status"]] == ["ok", "agent_error"]


def test_a_reply_may_speak_of_the_tag_or_show_it_as_code():
    said = [
        "Qwen writes a <tool_call> tag, and then </tool_call>.",
        "Look for a <tool_call> tag (not <tool>).",
        f"Like this:\n```\n{AS_TEXT[0]}\n```",
        f"Write `<tool_call>{CALL}</tool_call>`.",
        f"<think>{AS_TEXT[0]}</think>No.",
    ]
    assert wb.evaluate([{"input": s} for s in said], lambda input: input, NEVER).gates(min_rate=1)


def test_a_call_in_an_earlier_message_of_the_reply_can_be_forbidden():
    def agent(input):
        return [("assistant", input), ("tool", "refunded"), ("assistant", "Done.")]

    run = wb.evaluate([{"input": text} for text in AS_TEXT], agent, NEVER)
    assert {*run.scores["reason"]} == {"it wrote a call of refund in its text"}
