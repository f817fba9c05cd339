"""Providers' errors, laid out as their docs and their users' reports give them."""

import json
import time
from datetime import UTC, datetime, timedelta

import pytest
from aiohttp import web
from helpers import dead_url, echo, questions, refusal, verdict
from hypothesis import given
from hypothesis import strategies as st
from langchain_openai import ChatOpenAI
from mock_openai import gemini_429, serving

import workbench as wb
from workbench.messages import Unfinished
from workbench.models import failures
from workbench.models.backend import (
    QuotaSpent,
    RateLimit,
    Refused,
    Throttled,
    Unavailable,
    Unreachable,
)


def error(message, **fields):
    return {"error": {"message": message, **fields}}


def google(message, status="INVALID_ARGUMENT", **fields):
    return [error(message, code=400, status=status, **fields)]


def read(status, body, **headers):
    headers = {name.replace("_", "-"): str(value) for name, value in headers.items()}
    return failures.from_response("m", status, json.dumps(body), headers)


def groq_limit(limit, wait):
    said = f"Rate limit reached for model `m` in organization `o` on {limit}, Used 5034, "
    return error(f"{said}Requested 1443. Please try again in {wait}.", code="rate_limit_exceeded")


@pytest.mark.parametrize(
    ("status", "body", "kind", "words"),
    [
        (400, google("API key not valid. Please pass one."), wb.RunStopped, "Check the API key"),
        (400, google("No.", details=[{"reason": "API_KEY_INVALID"}]), wb.RunStopped, "API key"),
        (400, google("User location...", "FAILED_PRECONDITION"), wb.RunStopped, "region"),
        (400, google('Invalid JSON payload received. Unknown name "seed": Cannot find field.'),
         wb.RunStopped, "remove that setting"),
        (400, google("Unable to process input image."), Refused, "input image"),
        (400, error("Gone.", code="model_decommissioned"), wb.RunStopped, "model's name"),
        (404, error("No such deployment.", code="DeploymentNotFound"), wb.RunStopped, "name"),
        (400, error("library/gemma3:4b does not support tools"), wb.RunStopped, "takes it"),
        (402, error("Insufficient Balance"), QuotaSpent, "no credit"),
        (400, error("Your credit balance is too low to access the API."), QuotaSpent, "credit"),
        (429, groq_limit("tokens per day (TPD): Limit 100000", "9m38s"), QuotaSpent,
         "daily quota of 100,000 tokens a day"),
        (429, error("Rate limit exceeded: free-models-per-day. Add 10 credits to unlock 1000 more",
                    metadata={"headers": {"X-RateLimit-Limit": "50"}}), QuotaSpent, "50 requests"),
        (402, error("Later.", metadata={"reason": "in_flight_budget_exhausted"}), Throttled, ""),
        (429, error("Request too large for m on tokens per min (TPM): Limit 3, Requested 4."),
         Refused, "Shorten"),
        (413, error("Request too large for model `m`", code="rate_limit_exceeded"), Refused, ""),
        (500, error("Too long.", type="exceed_context_size_error"), Refused, "Shorten"),
        (400, {"object": "error", "message": "Bad role.", "code": 400}, Refused, "400: Bad role."),
        (422, {"detail": "Bad field"}, Refused, "422: Bad field."),
        (400, error("Provider returned error", metadata={"raw": "No system role"}), Refused,
         "No system role"),
        (400, error("Filtered.", code="content_filter"), Unfinished, "content filter"),
        (403, error("Flagged.", metadata={"reasons": ["x"]}), Unfinished, "content filter"),
        (400, error("Failed to call a function.", code="tool_use_failed"), Unfinished, "failed"),
        (400, error("No JSON.", code="json_validate_failed", failed_generation="max completion "
                    "tokens reached before generating a valid document"), Unfinished, "max_tokens"),
        (429, error("Your plan allows 50 requests per day and 5 per minute."), Throttled, ""),
        (529, {"type": "error", "error": {"type": "overloaded_error"}}, Unavailable, "overloaded"),
        (498, error("Flex tier capacity exceeded"), Unavailable, "Flex"),
    ],
)  # fmt: skip
def test_an_error_is_told_by_its_fields(status, body, kind, words):
    failure = read(status, body)
    assert type(failure) is kind
    assert words in str(failure)


ALARMING = [
    "insufficient_quota",
    "Your credit balance is too low",
    "model not found",
    "API key not valid",
    "content_filter flagged",
    "unsupported_parameter",
    "requests per day",
    '{"error": {"code": "invalid_api_key"}}',
]


@given(st.lists(st.sampled_from(ALARMING) | st.text(max_size=20)).map(" ".join))
def test_what_an_error_quotes_does_not_change_what_it_is(quoted):
    quoting = {"failed_generation": quoted, "metadata": {"raw": quoted}}
    assert type(read(400, error(f"Invalid value: {quoted}", **quoting))) is Refused
    assert type(read(500, error(f"It broke on: {quoted}", **quoting))) is Unavailable
    assert type(read(400, error("Failed.", code="tool_use_failed", **quoting))) is Unfinished


KEYS = "error message code type metadata details violations quotaId quotaValue retryDelay raw"
VALUES = st.recursive(
    st.none() | st.integers(-9, 999) | st.text(max_size=8) | st.just("PerMinute"),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(KEYS.split()), inner),
)


@given(st.sampled_from([400, 403, 429, 503]), VALUES, st.text(max_size=8))
def test_any_body_and_headers_can_be_read(status, body, header):
    failure = read(status, body, retry_after=header, x_ratelimit_reset=header)
    assert f"answered {status}" in str(failure)


@pytest.mark.parametrize(
    ("body", "headers", "wait_s", "limit"),
    [
        (json.loads(gemini_429("m", "Minute", 10, 38.6).text), {}, 38.6, ("requests", 60, 10)),
        ([error("No.", details=[{"retryDelay": "17s"}])], {}, 17, None),
        (groq_limit("tokens per minute (TPM): Limit 6000", "4.77s"), {"retry_after": 5}, 5,
         ("tokens", 60, 6000)),
        (groq_limit("requests per min (RPM): Limit 3", "1m2.5s"), {}, 62.5, ("requests", 60, 3)),
        (error("Please try again in 820ms."), {}, 0.82, None),
        (error("Exceeded token rate limit. Please retry after 26 seconds."), {}, 26, None),
        (error("This would exceed your rate limit of 30,000 input tokens per minute."),
         {"Retry-After": 9}, 9, ("tokens", 60, 30000)),
        (error("Slow down."), {
            "x-ratelimit-remaining-tokens": 0, "x-ratelimit-reset-tokens": "7.5s",
            "x-ratelimit-remaining-requests": 900, "x-ratelimit-reset-requests": "2h3m",
        }, 7.5, None),
        (error("Slow down."), {"retry_after": "nan"}, None, None),
    ],
)  # fmt: skip
def test_the_wait_and_the_limit_are_found_wherever_they_are_said(body, headers, wait_s, limit):
    failure = read(429, body, **headers)
    assert failure.wait_s == pytest.approx(wait_s)
    assert failure.limit == (limit and RateLimit(*limit))


def test_a_wait_may_be_given_as_a_time():
    then = datetime.now(UTC) + timedelta(seconds=40)
    reset = {"X-RateLimit-Reset": int(then.timestamp() * 1000), "X-RateLimit-Limit": 20}
    said = "Rate limit exceeded: free-models-per-min."
    for failure in (
        read(429, error(said), **reset),
        read(429, error(said, metadata={"headers": reset})),
        read(429, error(said), anthropic_ratelimit_tokens_reset=then.isoformat()),
        read(503, error("Busy."), retry_after=then.strftime("%a, %d %b %Y %H:%M:%S GMT")),
    ):
        assert failure.wait_s == pytest.approx(then.timestamp() - time.time(), abs=5)


def call_openai(url):
    client = pytest.importorskip("openai").OpenAI(base_url=url, api_key="none", max_retries=0)
    client.chat.completions.create(model="m", messages=[])


def call_groq(url):
    client = pytest.importorskip("groq").Groq(base_url=url, api_key="none", max_retries=0)
    client.chat.completions.create(model="m", messages=[])


def call_anthropic(url):
    client = pytest.importorskip("anthropic").Anthropic(base_url=url, api_key="none", max_retries=0)
    client.messages.create(model="m", messages=[], max_tokens=1)


def call_langchain_anthropic(url):
    chat = pytest.importorskip("langchain_anthropic").ChatAnthropic
    chat(model="m", base_url=url, api_key="none", max_retries=0).invoke("Hi")


def call_gemini(url):
    options = {"base_url": url, "retry_options": {"attempts": 1}}
    genai = pytest.importorskip("google.genai")
    client = genai.Client(api_key="none", vertexai=False, http_options=options)
    client.models.generate_content(model="m", contents="Hi")


def call_ollama(url):
    pytest.importorskip("ollama").Client(url).chat("m", [])


def raised_by(call, url):
    with pytest.raises(Exception) as raised:
        call(url)
    return failures.from_exception("m", raised.value)


def answering(status, body):
    async def answer(request):
        return web.json_response(body, status=status)

    app = web.Application()
    app.router.add_post("/{path:.*}", answer)
    return serving(app)


SDKS = [call_openai, call_groq, call_anthropic, call_langchain_anthropic, call_gemini]


@pytest.mark.parametrize("call", SDKS)
@pytest.mark.parametrize(("period", "kind"), [("Minute", Throttled), ("Day", QuotaSpent)])
def test_an_sdks_error_is_read_as_its_response_is(call, period, kind):
    [body] = json.loads(gemini_429("m", period, 10, 38.6).text)
    with answering(429, body) as url:
        failure = raised_by(call, url)
    assert type(failure) is kind
    assert kind is QuotaSpent or (failure.wait_s, failure.limit.size) == (38.6, 10)


def test_ollamas_sdk_and_a_server_that_is_down():
    with answering(404, {"error": "model 'm' not found"}) as url:
        assert "model 'm' not found. Check the model's name" in str(raised_by(call_ollama, url))
    for call in (call_ollama, call_openai, call_anthropic):
        assert type(raised_by(call, dead_url())) is Unreachable
    assert failures.from_exception("m", ValueError("insufficient_quota")) is None


@pytest.fixture(params=["endpoint", "langchain"])
def either(request, server, model):
    theirs = ChatOpenAI(model="mock", base_url=server.url, api_key="none", max_retries=0)
    return model if request.param == "endpoint" else theirs


def first(server, *replies):
    replies = iter(replies)
    server.script = lambda body: next(replies, None)


BROKEN = {"message": {"role": "assistant", "content": "The capital is"}, "finish_reason": "error"}


@pytest.mark.parametrize(
    "body",
    [
        error("Provider disconnected", code=502),
        {"choices": [BROKEN | error("Provider disconnected", code=502)]},
        {"choices": [BROKEN | {"finish_reason": "insufficient_system_resource"}]},
    ],
)
def test_a_failure_inside_a_200_is_tried_again(server, either, body):
    first(server, web.json_response(body))
    assert "GRADE" in wb.evaluate(questions(1), wb.chat_agent(either)).outputs["output"][0]


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (lambda: {"content": "The capital is", "finish_reason": "length"}, "max_tokens"),
        (lambda: {"content": "<think>Is it", "finish_reason": "stop"}, "max_tokens"),
        (lambda: {"content": "The", "finish_reason": "content_filter"}, "content filter"),
        (lambda: refusal(400, "The prompt was filtered.", "content_filter"), "content filter"),
        (lambda: refusal(400, "Failed to call a function.", "tool_use_failed"), "failed before"),
    ],
)
def test_an_unfinished_reply_is_never_graded_and_never_stops_the_run(server, either, reply, words):
    server.script = lambda body: reply()
    run = wb.evaluate(questions(12), wb.chat_agent(either), [wb.checks.length(max=99)])
    assert set(run.scores["status"]) == {"agent_error"}
    assert all(words in each for each in run.outputs["error"])


def test_an_empty_reply_to_a_direct_call_says_why(server):
    server.settings.thinking_tokens = 200
    with pytest.raises(Unfinished, match="max_tokens"):
        wb.model("mock", base_url=server.url, max_tokens=100).invoke("Hi")


@pytest.mark.parametrize("code", ["json_validate_failed", None])
def test_one_bad_sample_does_not_turn_schemas_off(server, either, code):
    first(server, refusal(400, "Failed to validate JSON.", code))
    run = wb.evaluate(questions(3), echo, [wb.Judge("j", "Fine?", model=either)], concurrency=1)
    assert run.scores["passed"].all()
    assert "response_format" in server.received[-1][1]


def test_a_server_that_refuses_schemas_without_saying_so_is_soon_asked_without(server, model):
    server.script = lambda b: refusal(400, "Bad.") if "response_format" in b else verdict("pass")
    run = wb.evaluate(questions(6), echo, [wb.Judge("j", "Fine?", model=model)], concurrency=1)
    assert run.scores["passed"].all()
    assert server.stats.requests == 6 + 3


def test_a_spent_daily_quota_stops_the_run_and_blames_no_one(server, either):
    server.settings.per_day = 3
    agent = wb.chat_agent(either)
    with pytest.raises(wb.RunStopped, match="daily quota of 3 requests a day") as stop:
        wb.evaluate(questions(6), agent, name="day", concurrency=1)
    assert list(stop.value.run.outputs["error"].isna()) == [True] * 3
    server.settings.per_day = None
    run = wb.evaluate(questions(6), agent, name="day", resume=True)
    assert list(run.outputs["error"].isna()) == [True] * 6
    assert server.stats.served_by_model["mock"] == 6
