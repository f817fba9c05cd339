"""Agents of pydantic-ai and the OpenAI Agents SDK, passed as they are."""

import json
from dataclasses import dataclass
from types import SimpleNamespace

import openai
import pytest
from pydantic import BaseModel

import workbench as wb

ai = pytest.importorskip("pydantic_ai")
agents = pytest.importorskip("agents")

pytestmark = pytest.mark.slow  # The frameworks take seconds to import.

MODEL = "gpt-4o-mini"
CALL = {"id": "c1", "type": "function", "function": {"name": "refund", "arguments": '{"sum": 50}'}}
ASKED = [{"input": "Refund me"}]


def refunds_then_reports(body):
    last = body["messages"][-1]
    if last["role"] == "tool" and "assistant" not in last["content"]:  # Not a handoff's.
        return f"Result: {last['content']}"
    offered = [tool["function"]["name"] for tool in body.get("tools", ())]
    if "refund" in offered:
        return {"content": None, "tool_calls": [CALL]}
    function = {"name": offered[0], "arguments": '{"input": "Refund"}'}
    return {"content": None, "tool_calls": [CALL | {"id": "c0", "function": function}]}


@pytest.fixture(params=["pydantic_ai", "agents"])
def framework(request, server):
    """`make` builds a support agent, whose refunds are listed in `paid`."""
    server.script, paid = refunds_then_reports, []
    client = openai.AsyncOpenAI(base_url=server.url, api_key="none")

    def refund(sum: int) -> str:
        paid.append(sum)
        return f"paid {sum}"

    def make(prompt="Be brief.", model=MODEL, approval=False, tool=refund, **options):
        if request.param == "agents":
            own = agents.OpenAIChatCompletionsModel(model, client)
            tools = [agents.function_tool(tool, needs_approval=approval)] if tool else []
            options = {"tools": tools} | options
            return agents.Agent("support", instructions=prompt, model=own, **options)
        from pydantic_ai.models.openai import OpenAIChatModel
        from pydantic_ai.providers.openai import OpenAIProvider

        own = OpenAIChatModel(model, provider=OpenAIProvider(openai_client=client))
        tools = [ai.Tool(tool, requires_approval=approval)] if tool else []
        return ai.Agent(own, name="support", system_prompt=prompt, tools=tools, **options)

    return SimpleNamespace(make=make, paid=paid, name=request.param)


only_agents = pytest.mark.parametrize("framework", ["agents"], indirect=True)
only_pydantic = pytest.mark.parametrize("framework", ["pydantic_ai"], indirect=True)


WORKED = [wb.checks.keeps_trying(), wb.checks.tool_calls(ignore_failed=True)]
EXPECTED = [ASKED[0] | {"expected_tool_calls": [{"name": "refund"}]}]


def test_a_call_that_the_framework_turns_into_advice_has_failed(framework):
    def refund(sum: int, currency: str = "EUR") -> str:
        raise ai.ModelRetry("The bank is closed")

    agent = framework.make(tool=refund)

    async def function(input):
        return await (
            agents.Runner.run(agent, input, run_config=quiet) if quiet else agent.run(input)
        )

    quiet = framework.name == "agents" and agents.RunConfig(tracing_disabled=True)
    run = wb.evaluate(EXPECTED, {"itself": agent, "function": function}, WORKED)
    assert [*run.scores["passed"]] == [False] * 4


@only_agents
def test_an_error_in_the_applications_own_words_has_failed(framework):
    def refund(sum: int) -> str:
        raise ConnectionError

    tool = agents.function_tool(refund, failure_error_function=lambda *_: "Try later.")
    run = wb.evaluate(EXPECTED, framework.make(tools=[tool]), WORKED)
    assert [*run.scores["passed"]] == [False, False]
    assert run.outputs["tool_calls"][0][0]["output"] == "Try later."


def test_a_denied_call_did_not_work_and_need_not_be_tried_again(framework):
    run = wb.evaluate([EXPECTED[0] | {"on_pause": "deny"}], framework.make(approval=True), WORKED)
    assert [*run.scores["passed"]] == [True, False]


def test_a_slip_in_a_forbidden_name_is_refused(framework):
    with pytest.raises(wb.InputError, match="Mend the spelling"):
        wb.evaluate(ASKED, framework.make(), wb.checks.never_calls("refundd"))


def test_tools_tokens_cost_and_spans(framework):
    run = wb.evaluate(ASKED, framework.make())
    row, spans = run.outputs.iloc[0], run.spans
    assert (row.agent, row.output) == ("support", "Result: paid 50"), row.error
    assert [(c["name"], c["args"], c["output"]) for c in row.tool_calls] == [
        ("refund", {"sum": 50}, "paid 50")
    ]
    assert spans.kind.tolist() == ["chain", "model", "tool", "model"]
    assert spans.tokens.sum() == row.input_tokens + row.output_tokens > 0
    assert spans.cost.sum() == pytest.approx(row.cost) and row.cost > 0


def test_a_history_comes_after_the_agents_own_prompt(framework, server):
    server.script = lambda body: "Seen."
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,iVBORw0KGgo="}}
    history = [
        {"role": "user", "content": "Refund me"},
        {"role": "assistant", "content": "", "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "c1", "content": "paid 50"},
        {"role": "assistant", "content": "Done."},
        {"role": "user", "content": [{"type": "text", "text": "And this?"}, image]},
    ]
    row = wb.evaluate([{"messages": history}], framework.make()).outputs.iloc[0]
    assert (row.output, row.tool_calls, framework.paid) == ("Seen.", [], [])
    sent = server.received[0][1]["messages"]
    assert [m["role"] for m in sent] == ["system", *(m["role"] for m in history)]
    assert (sent[0]["content"], sent[3]["content"]) == ("Be brief.", "paid 50")
    assert sent[-1]["content"][1]["image_url"]["url"] == image["image_url"]["url"]


def test_structured_output(framework, server):
    class Reply(BaseModel):
        sum: int

    server.script = None
    run = wb.evaluate(ASKED, framework.make(tool=None, output_type=Reply))
    assert (json.loads(run.outputs.output[0]), run.outputs.tool_calls[0]) == ({"sum": 1}, [])


def test_a_cut_off_reply_is_not_graded(framework, server):
    server.script = lambda body: {"content": "We will ref", "finish_reason": "length"}
    assert "cut off" in wb.evaluate(ASKED, framework.make()).outputs.error[0]


@pytest.mark.parametrize(
    ("decision", "paid", "text"),
    [
        ("approve", [50], "paid 50"),
        ({"edit": {"sum": 5}}, [5], "paid 5"),
        ({"deny": "Too much"}, [], "Too much"),
    ],
)
def test_a_case_decides_on_an_approval(framework, decision, paid, text):
    def asked_first(step_pauses):
        return step_pauses[0]["request"] == {"name": "refund", "args": {"sum": 50}}

    cases = [ASKED[0] | {"on_pause": decision}]
    run = wb.evaluate(cases, framework.make(approval=True), [asked_first])
    assert (framework.paid, run.scores.passed[0]) == (paid, True), run.outputs.error[0]
    assert text in run.outputs.output[0] and len(run.outputs.tool_calls[0]) == 1


def test_a_pause_is_never_a_reply_even_within_a_function(framework):
    deferring = {"output_type": [str, ai.DeferredToolRequests]}
    agent = framework.make(approval=True, **deferring if framework.name == "pydantic_ai" else {})

    async def wrapped(input):
        if framework.name == "pydantic_ai":
            return await agent.run(input)
        config = agents.RunConfig(tracing_disabled=True)
        return await agents.Runner.run(agent, input, run_config=config)

    run = wb.evaluate(ASKED, {"bare": agent, "wrapped": wrapped}, [wb.checks.length(max=500)])
    assert run.outputs.error.str.contains('decision on: refund {"sum": 50}', regex=False).all()
    assert not run.scores.passed.any() and not framework.paid


def test_a_mocked_tool_does_not_run(framework, server):
    mocks = [{"refund": "queued"}, {"refund": {"$error": "Down"}}]
    run = wb.evaluate([ASKED[0] | {"mocks": each} for each in mocks], framework.make())
    assert run.outputs.output.tolist() == ["Result: queued", "Result: Error: Down"]
    assert not framework.paid
    with pytest.raises(wb.InputError, match="not one of the agent's tools"):
        wb.evaluate([ASKED[0] | {"mocks": {"refnud": "queued"}}], framework.make())


def test_the_version_changes_with_behaviour_and_not_with_use(framework):
    def version(agent):
        return wb.evaluate(ASKED, agent).stored.plan.agents["support"]

    def refund(sum: int) -> str:
        return "no"

    agent = framework.make()
    assert version(agent) == version(agent) == version(framework.make())
    changes = [{}, {"prompt": "Be kind."}, {"model": "other"}, {"tool": refund}]
    assert len({version(framework.make(**change)) for change in changes}) == 4


@only_agents
def test_handoffs_and_inner_agents_are_mocked_and_no_trace_leaves(framework):
    class Listener(agents.TracingProcessor):
        seen = ()

        def on_trace_start(self, item):
            self.seen += (item,)

        on_trace_end = on_span_start = on_span_end = on_trace_start
        shutdown = force_flush = lambda self, *_: None

    agents.set_trace_processors([listener := Listener()])  # In place of the one that uploads.
    inner = framework.make()
    as_tool = inner.as_tool("billing", "Refunds.", run_config=agents.RunConfig())
    both = {
        "handoff": framework.make(tool=None, handoffs=[inner]),
        "tool": framework.make(tools=[as_tool]),
    }
    framework.paid.clear()
    run = wb.evaluate([ASKED[0] | {"mocks": {"refund": "queued"}}], both)
    assert run.outputs.error.isna().all()
    assert {"handoff", "billing", "refund"} <= {*run.spans.name}
    assert not (framework.paid or listener.seen)


@only_pydantic
def test_deps_come_from_the_case(framework):
    @dataclass
    class Customer:
        limit: int

    def refund(ctx: ai.RunContext[Customer], sum: int) -> int:
        return min(sum, ctx.deps.limit)

    agent = framework.make(tool=refund, deps_type=Customer)
    run = wb.evaluate([ASKED[0] | {"deps": {"limit": "20"}}], agent)
    assert run.outputs.output[0] == "Result: 20"
    run = wb.evaluate(ASKED, wb.in_world(agent, lambda: Customer(7)))
    assert run.outputs.output[0] == "Result: 7"
    for cases, message in [(ASKED, "needs deps"), ([ASKED[0] | {"deps": {}}], "does not fit")]:
        with pytest.raises(wb.InputError, match=message):
            wb.evaluate(cases, agent)


def test_a_model_that_sends_no_request_of_ours_is_still_counted():
    from pydantic_ai.models.function import FunctionModel

    def reply(messages, info):
        usage = ai.RequestUsage(input_tokens=1000, output_tokens=10)
        return ai.ModelResponse([ai.TextPart("Hello")], usage=usage)

    run = wb.evaluate(ASKED, ai.Agent(FunctionModel(reply, model_name=MODEL)))
    assert (run.outputs.input_tokens[0], run.spans.tokens.sum()) == (1000, 1010)
    assert run.outputs.cost[0] > 0


@only_pydantic
def test_a_tool_that_asks_for_approval_itself_is_one_call(framework):
    def refund(ctx: ai.RunContext, sum: int) -> str:
        if not ctx.tool_call_approved:
            raise ai.ApprovalRequired
        return "paid"

    run = wb.evaluate([ASKED[0] | {"on_pause": "approve"}], framework.make(tool=refund))
    assert [call["output"] for call in run.outputs["tool_calls"][0]] == ["paid"]


@only_agents
def test_an_agent_that_pauses_as_a_tool_is_one_call(framework):
    clerk = framework.make(approval=True).as_tool("clerk", "Refunds")
    run = wb.evaluate([ASKED[0] | {"on_pause": "approve"}], framework.make(tools=[clerk]))
    assert [call["name"] for call in run.outputs["tool_calls"][0]] == ["clerk"]
    assert framework.paid == [50]
