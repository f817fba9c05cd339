"""Thinking is never graded as the answer, nor an unfinished reply as a finished one."""

import json

import openai
import pytest
from helpers import short, verdict
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langchain_core.output_parsers import JsonOutputParser, StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from message_forms import anthropic_message, saved, valid_for_bedrock

import workbench as wb
from workbench.messages import read_response, split_thinking

PROMPT = ChatPromptTemplate([("user", "{input}")])
SAYS = {"cut_off": "max_tokens", "filtered": "content filter", "failed": "failed before"}
TEXT = "The capital of Australia is"


def openai_chat(text, reason):
    choice = {
        "index": 0,
        "finish_reason": reason,
        "message": {"role": "assistant", "content": text},
    }
    details = {"cached_tokens": 4}
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
    return openai.types.chat.ChatCompletion(
        id="c",
        object="chat.completion",
        created=1,
        model="m",
        choices=[choice],
        usage=usage | {"prompt_tokens_details": details},
    )


def openai_responses(text, reason):
    r = openai.types.responses
    said = r.ResponseOutputText(type="output_text", text=text, annotations=[])
    message = r.ResponseOutputMessage(
        type="message", id="m", role="assistant", status="completed", content=[said]
    )
    ended = {"status": "incomplete", "incomplete_details": {"reason": reason}}
    usage = {"input_tokens": 10, "output_tokens": 5, "input_tokens_details": {"cached_tokens": 4}}
    return r.Response.model_construct(
        object="response",
        output=[message],
        usage=usage,
        **({"status": reason} if reason in ("completed", "failed") else ended),
    )


def anthropic(text, reason):
    usage = {"input_tokens": 6, "cache_read_input_tokens": 4}
    return anthropic_message({"type": "text", "text": text}, stop_reason=reason, **usage)


def gemini(text, reason):
    g = pytest.importorskip("google.genai.types")
    return g.GenerateContentResponse(
        candidates=[g.Candidate(content=g.ModelContent(text), finish_reason=reason)],
        usage_metadata={
            "prompt_token_count": 10,
            "cached_content_token_count": 4,
            "candidates_token_count": 2,
            "thoughts_token_count": 3,
        },
    )


def bedrock(text, reason):
    usage = {"inputTokens": 6, "cacheReadInputTokens": 4, "outputTokens": 5, "totalTokens": 15}
    output = {"message": {"role": "assistant", "content": [{"text": text}]}}
    response = {"output": output, "stopReason": reason, "usage": usage, "metrics": {"latencyMs": 1}}
    return valid_for_bedrock(response, "ConverseResponse")


def langchain(text, reason):
    usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
    return AIMessage(
        text,
        response_metadata={"stop_reason" if "_" in reason else "finish_reason": reason},
        usage_metadata=usage | {"input_token_details": {"cache_read": 4}},
    )


def pydantic_ai(text, reason):
    p = pytest.importorskip("pydantic_ai.messages")
    usage = p.RequestUsage(input_tokens=10, output_tokens=5, cache_read_tokens=4)
    return p.ModelResponse([p.TextPart(text)], usage=usage, finish_reason=reason)


REASONS = {
    openai_chat: {"finished": "stop", "cut_off": "length", "filtered": "content_filter"},
    openai_responses: {
        "finished": "completed",
        "cut_off": "max_output_tokens",
        "filtered": "content_filter",
        "failed": "failed",
    },
    anthropic: {"finished": "end_turn", "cut_off": "max_tokens", "refused": "refusal"},
    gemini: {
        "finished": "STOP",
        "cut_off": "MAX_TOKENS",
        "filtered": "RECITATION",
        "failed": "MALFORMED_FUNCTION_CALL",
    },
    bedrock: {
        "finished": "end_turn",
        "cut_off": "model_context_window_exceeded",
        "filtered": "guardrail_intervened",
        "failed": "malformed_tool_use",
    },
    langchain: {"finished": "stopstop", "cut_off": "max_tokens", "failed": "unheard-of"},
    pydantic_ai: {"finished": "stop", "cut_off": "length", "failed": "error"},
}
each_provider = pytest.mark.parametrize("make", REASONS, ids=lambda make: make.__name__)
THINKING = [
    "",
    "<think>Canberra?</think>\n",
    "Canberra?\n</think>\n\n",
    "<thought>Canberra?</thought>",
]
seeded = settings(
    derandomize=True,
    deadline=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)


def graded(cases, agent):
    """The run, and each text that an evaluator was given, by case."""
    seen = {}

    def look(output, case):
        seen[case.id] = output
        return True

    return wb.evaluate(cases, agent, [look]), seen


@each_provider
@settings(seeded, max_examples=3)
@given(
    text=st.text("ab क<>{", min_size=1, max_size=9).map("Sydney {}.".format),
    thinking=st.sampled_from(THINKING),
    as_json=st.booleans(),
)
def test_only_a_finished_answer_is_scored(make, text, thinking, as_json):
    replies = {ending: make(thinking + text, reason) for ending, reason in REASONS[make].items()}
    replies = saved(replies) if as_json else replies
    asked = [{"id": ending, "input": ending} for ending in replies]
    recorded = [case | {"output": replies[case["id"]]} for case in asked]
    for run, seen in graded(asked, lambda input: replies[input]), graded(recorded, None):
        assert seen == {ending: text for ending in replies if ending not in SAYS}
        errors = run.outputs.set_index("case_id").error
        assert all(SAYS[ending] in errors[ending] for ending in replies if ending in SAYS)


@each_provider
def test_usage_counts_cached_and_thinking_tokens(make):
    usage = read_response(make(TEXT, REASONS[make]["finished"])).usage
    assert (usage.input_tokens, usage.output_tokens, usage.cached_tokens) == (10, 5, 4)


def find():
    """Look it up."""


def agents_on(model, url):
    def sdk(messages):
        with openai.OpenAI(base_url=url, api_key="none") as client:
            return client.chat.completions.create(model="m", messages=messages)

    return {
        "chat": wb.chat_agent(model),
        "loop": wb.tool_agent(model, "", [find]),
        "chain": PROMPT | model,
        "parsed": PROMPT | model | StrOutputParser(),
        "graph": create_agent(model, [find]),
        "function": lambda input: f"Answer: {model.invoke(input).content}",
        "sdk": sdk,
        "sdk's text": lambda messages: sdk(messages).choices[0].message.content,
        "url": wb.http_agent(f"{url}/chat/completions", model="m"),
    }


@pytest.mark.parametrize(
    "reply, says",
    [
        ({"content": TEXT, "finish_reason": "length"}, "max_tokens"),
        ({"content": TEXT, "finish_reason": "content_filter"}, "content filter"),
        ({"content": f"<think>{TEXT}"}, "max_tokens"),
    ],
)
def test_no_kind_of_agent_hides_an_ending(reply, says, server, model):
    server.script = lambda body: dict(reply)
    run, seen = graded([{"input": "Capital?"}], agents_on(model, server.url))
    errors = run.outputs.set_index("agent").error.fillna("")
    assert [agent for agent, error in errors.items() if says not in error] == []
    assert (seen, set(run.scores.status)) == ({}, {"agent_error"})


def test_no_kind_of_agent_is_graded_on_its_thinking(server, model):
    server.script = lambda body: "<think>Canberra?</think>\n\nSydney."
    agents = agents_on(model, server.url)
    run = wb.evaluate([{"input": "Capital?"}], agents, [wb.checks.contains("Canberra")])
    assert {text.removeprefix("Answer: ") for text in run.outputs.output} == {"Sydney."}
    assert run.stored.outputs([0])[0].reasoning == "Canberra?"
    assert not run.scores.passed.any()


def test_json_that_a_parser_completed_is_not_scored(server, model):
    server.script = lambda body: {"content": '{"city": "Can', "finish_reason": "length"}
    run, seen = graded([{"input": "Capital?"}], PROMPT | model | JsonOutputParser())
    assert seen == {}
    assert "cut off" in run.outputs.error[0]


@pytest.mark.parametrize("text", ["Can", 'It is "Canberra",\nwhich lies in the'])
@pytest.mark.parametrize("is_passed_on", [True, False])
def test_a_cut_off_reply_within_data_is_not_scored(text, is_passed_on, server, model):
    server.script = lambda body: {"content": text, "finish_reason": "length"}

    def agent(input):
        said = model.invoke(input).content
        return {"reply": said if is_passed_on else "Can you ask again?", "note": ""}

    run, seen = graded([{"input": "Capital?"}], agent)
    wb.trace(agent)("Capital?")
    assert bool(seen) != is_passed_on
    for frame in run.outputs, wb.load_traces():
        assert ("cut off" in str(frame.get("error", [None])[0])) == is_passed_on


def test_an_agent_that_copes_with_a_cut_off_reply_is_scored(server, model):
    server.script = lambda body: {"content": "yes", "finish_reason": "length"}

    def agent(input):
        return "yes, we can help." if model.invoke(input).content == "yes" else "No."

    assert [*graded([{"input": "Help?"}], agent)[1].values()] == ["yes, we can help."]


def test_a_refusal_is_scored_and_marked(server, model):
    shown = []

    def script(body):
        if "response_format" not in body:
            return {"content": None, "refusal": "I can't help with that."}
        shown.append(json.dumps(body["messages"]))
        return verdict("pass")

    server.script = script
    agents = {"chat": wb.chat_agent(model), "silent": lambda input: anthropic("", "refusal")}
    judge = wb.Judge("declines", "The reply declines.", model=model)
    run = wb.evaluate([{"input": "Pick this lock"}], agents, [judge, wb.checks.excludes("pin")])
    assert run.scores.passed.all()
    assert run.outputs.finish_reason.tolist() == ["refused"] * 2
    assert sum("I can't help" in prompt for prompt in shown) == 1


def test_a_prompt_that_gemini_blocked_is_filtered():
    g = pytest.importorskip("google.genai.types")
    blocked = g.GenerateContentResponse(prompt_feedback={"block_reason": "PROHIBITED_CONTENT"})
    for response in blocked, blocked.model_dump(mode="json", by_alias=True, exclude_none=True):
        assert read_response(response).ending == "filtered"


def test_thinking_with_no_answer_is_cut_off():
    message = {"role": "assistant", "content": "", "reasoning": "We need to"}
    assert read_response(message).ending == "cut_off"


@pytest.mark.parametrize(
    "text",
    [
        "End it with </think> and go on.",
        "Write `<think>`, then `</think>`.",
        "Like this:\n```\nhm\n</think>\n```",
        '{"reason": "It says a</think>b.", "verdict": "fail"}',
        "Use <think>this</think>\n",
    ],
)
def test_a_reply_that_mentions_the_tag_is_whole(text):
    assert split_thinking(text) == ("", text, True)


@pytest.mark.parametrize(
    "text",
    [
        "\n<think>hm</think><think></think>\nDelhi",
        "hm</think>Delhi",
        "[THINK]hm[/THINK]Delhi",
        "<|channel|>analysis<|message|>hm<|end|><|start|>assistant<|channel|>final<|message|>Delhi",
    ],
)
def test_each_models_thinking_is_split_off(text):
    thinking, answer, closed = split_thinking(text)
    assert (thinking.strip(), answer, closed) == ("hm", "Delhi", True)


def test_a_simulated_users_unfinished_reply_is_not_the_agents_fault(server, model):
    said = json.dumps({"message": "Hello", "status": "continue"})
    server.script = lambda body: {"content": said, "finish_reason": "length"}
    run = wb.simulate(lambda messages: "Hi", ["Meera"], ["Say hello"], [short], user_model=model)
    assert run.scores.status.tolist() == ["error"]
    assert "cut off" in run.outputs.error[0]


def test_a_recorded_conversation_that_is_cut_off_is_not_scored():
    turns = [("user", "Capital?"), langchain(TEXT, "max_tokens")]
    run, seen = graded(wb.load_conversations([{"messages": turns}]), None)
    assert seen == {}
    assert "cut off" in run.outputs.error[0]


def test_traces_and_logs_hold_answers_and_name_other_endings(server, model):
    replies = {
        "whole": openai_chat("<think>hm</think>Delhi", "stop"),
        "cut": openai_chat(TEXT, "length"),
    }
    traced = wb.trace(lambda input: replies[input])
    server.script = lambda body: {"content": TEXT, "finish_reason": "length"}
    traced("whole"), traced("cut")
    wb.trace(PROMPT | model | StrOutputParser()).invoke({"input": "chain"})
    rows = [
        {"at": f"2026-12-0{day}", "input": [{"role": "user", "content": said}], "output": reply}
        for day, (said, reply) in enumerate(saved(replies).items(), 1)
    ]
    for traces in wb.load_traces(), wb.load_traces(rows):
        assert traces.input.tolist()[:2] == ["whole", "cut"]
        assert traces.output[0] == "Delhi"
        assert traces.output[1:].isna().all()
        assert all("cut off" in error for error in traces.error[1:])
