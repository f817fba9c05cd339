"""Functions that call a provider's own SDK are paced, retried and charged, and never run twice."""

import json
import warnings
from collections import Counter
from types import SimpleNamespace

import pytest
from aiohttp import web
from helpers import echo, questions, refusal, short
from mock_openai import gemini_429, serving

import workbench as wb

HI = [{"role": "user", "content": "Hi"}]
# Each reply has 1,000 tokens in, of which 400 are cached, and 500 out, of which 300 are thinking.
GPT, CLAUDE, GEMINI = "gpt-4o-mini", "claude-haiku-4-5", "gemini-2.5-flash"
COSTS = {
    GPT: (600 * 0.15 + 400 * 0.075 + 500 * 0.6) / 1e6,
    CLAUDE: (600 * 1 + 400 * 0.1 + 500 * 5) / 1e6,
    GEMINI: (600 * 0.3 + 400 * 0.03 + 500 * 2.5) / 1e6,
}


def events(*bodies):
    lines = [
        f"event: {b.get('type')}\n" * ("type" in b) + f"data: {json.dumps(b)}\n\n" for b in bodies
    ]
    return web.Response(text="".join(lines), content_type="text/event-stream")


def chat_reply(asked, cut):
    usage = {"prompt_tokens": 1000, "completion_tokens": 500, "total_tokens": 1500}
    usage["prompt_tokens_details"] = {"cached_tokens": 400}
    reply = {"id": "c", "object": "chat.completion", "created": 1, "model": asked["model"]}
    said = {"role": "assistant", "content": "Hello"}
    choice = {"index": 0, "finish_reason": "length" if cut else "stop"}
    if not asked.get("stream"):
        return web.json_response(reply | {"choices": [choice | {"message": said}], "usage": usage})
    last = [reply | {"choices": [], "usage": usage}] if asked.get("stream_options") else []
    return events(reply | {"choices": [choice | {"delta": said}]}, *last)


def anthropic_reply(asked, cut):
    usage = {"input_tokens": 600, "cache_read_input_tokens": 400, "output_tokens": 500}
    reply = {"id": "m", "type": "message", "role": "assistant", "model": CLAUDE, "usage": usage}
    ending, text = {"stop_reason": "max_tokens" if cut else "end_turn"}, {"text": "Hello"}
    if not asked.get("stream"):
        return web.json_response(reply | ending | {"content": [{"type": "text"} | text]})
    opening = reply | {"content": [], "usage": usage | {"output_tokens": 1}}
    return events(
        {"type": "message_start", "message": opening},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta"} | text},
        {"type": "message_delta", "delta": ending, "usage": {"output_tokens": 500}},
        {"type": "message_stop"},
    )


def gemini_reply(is_stream, cut):
    usage = {"promptTokenCount": 1000, "cachedContentTokenCount": 400}
    usage |= {"candidatesTokenCount": 200, "thoughtsTokenCount": 300}
    said = {"role": "model", "parts": [{"text": "Hello"}]}
    candidate = {"content": said, "finishReason": "MAX_TOKENS" if cut else "STOP"}
    reply = {"candidates": [candidate], "usageMetadata": usage, "modelVersion": GEMINI}
    return events(reply) if is_stream else web.json_response(reply)


@pytest.fixture
def provider(monkeypatch):
    """Speaks three protocols. `faults` are sent first, and `cut` ends each reply too soon."""
    monkeypatch.setattr("workbench.models.calls.FIRST_WAIT_S", 0.001)
    state = SimpleNamespace(faults=iter([]), cut=False, requests=0)

    async def handle(request):
        asked = await request.json()
        state.requests += 1
        if (fault := next(state.faults, None)) is not None:
            return fault
        if "models/" in request.path:
            return gemini_reply("stream" in request.path, state.cut)
        return (anthropic_reply if "messages" in request.path else chat_reply)(asked, state.cut)

    app = web.Application()
    app.router.add_post("/{path:.*}", handle)
    with serving(app) as state.url:
        yield state


def with_openai(url):
    chat = pytest.importorskip("openai").OpenAI(base_url=url, api_key="none", max_retries=0).chat
    return lambda: chat.completions.create(model=GPT, messages=HI).choices[0].message.content


def with_openai_streaming(url):
    client = pytest.importorskip("openai").AsyncOpenAI(base_url=url, api_key="none", max_retries=0)

    async def ask():
        stream = await client.chat.completions.create(
            model=GPT, messages=HI, stream=True, stream_options={"include_usage": True}
        )
        return "".join([c.delta.content async for chunk in stream for c in chunk.choices])

    return ask


def with_groq(url):
    chat = pytest.importorskip("groq").Groq(base_url=url, api_key="none", max_retries=0).chat
    return lambda: chat.completions.create(model=GPT, messages=HI)


def with_anthropic(url):
    client = pytest.importorskip("anthropic").Anthropic(base_url=url, api_key="none", max_retries=0)
    return lambda: client.messages.create(model=CLAUDE, messages=HI, max_tokens=9).content[0].text


def with_anthropic_streaming(url):
    client = pytest.importorskip("anthropic").Anthropic(base_url=url, api_key="none", max_retries=0)

    def ask():
        with client.messages.stream(model=CLAUDE, messages=HI, max_tokens=9) as stream:
            return "".join(stream.text_stream)

    return ask


def google(url):
    return pytest.importorskip("google.genai").Client(api_key="k", http_options={"base_url": url})


def with_google(url):
    client = google(url)
    return lambda: client.models.generate_content(model=GEMINI, contents="Hi").text


def with_google_streaming(url):
    client = google(url)
    return lambda: "".join(
        part.text for part in client.models.generate_content_stream(model=GEMINI, contents="Hi")
    )


def with_google_async(url):
    client = google(url)

    async def ask():
        return (await client.aio.models.generate_content(model=GEMINI, contents="Hi")).text

    return ask


def with_requests(url):
    post, sent = pytest.importorskip("requests").post, {"model": GPT, "messages": HI}
    return lambda: post(f"{url}/chat/completions", json=sent).json()["choices"][0]["message"]


def with_langchain(url):
    from langchain_openai import ChatOpenAI

    model = ChatOpenAI(model=GPT, base_url=url, api_key="none", max_retries=0)
    return lambda: model.invoke("Hi").content


WAYS = {
    **dict.fromkeys([with_openai, with_openai_streaming, with_groq, with_requests], GPT),
    **dict.fromkeys([with_anthropic, with_anthropic_streaming], CLAUDE),
    **dict.fromkeys([with_google, with_google_streaming, with_google_async], GEMINI),
    with_langchain: GPT,
}


def acting(ask, acts):
    def agent(input):
        acts.append(input)
        return ask()

    return agent


@pytest.mark.slow
@pytest.mark.parametrize("way", WAYS)
def test_each_reply_is_charged_once_and_a_retry_repeats_no_action(provider, way):
    provider.faults = iter([refusal(429, "Slow", headers={"Retry-After": "0.1"}), refusal(500, "")])
    acts, each = [], COSTS[WAYS[way]]
    run = wb.evaluate(questions(20), acting(way(provider.url), acts), short, max_cost=2.5 * each)
    assert run.cost == pytest.approx(3 * each)
    assert run.outputs[["output", "input_tokens", "output_tokens"]].values.tolist() == 3 * [
        ["Hello", 1000, 500]
    ]
    assert set(Counter(acts).values()) == {1}
    assert provider.requests == 5


@pytest.mark.parametrize("way", WAYS)
def test_a_reply_that_is_cut_off_is_charged_and_not_graded(provider, way):
    provider.cut = True
    run = wb.evaluate(questions(1), acting(way(provider.url), []), short)
    assert run.cost == pytest.approx(COSTS[WAYS[way]])
    assert run.scores["status"][0] == "agent_error"
    assert "cut off" in run.outputs["error"][0] and "max_tokens" in run.outputs["error"][0]


@pytest.mark.parametrize("way", [with_openai, with_langchain])
def test_max_calls_is_exact(provider, way):
    ask = way(provider.url)
    wb.evaluate(questions(9), lambda input: ask() + ask(), max_calls=7)
    assert provider.requests == 7


def test_an_evaluators_calls_and_a_failed_agents_are_charged(provider):
    ask = with_openai(provider.url)
    run = wb.evaluate(
        questions(2), lambda input: ask() * (1 // int(input[-2])), lambda output: bool(ask())
    )
    assert run.cost == pytest.approx(3 * COSTS[GPT])


def test_an_outage_is_an_error_and_the_function_runs_once(provider):
    provider.faults, acts = iter(lambda: refusal(503, "Down"), None), []
    run = wb.evaluate(questions(2), acting(with_openai(provider.url), acts), short)
    assert list(run.scores["status"]) == ["error", "error"] and len(acts) == 2


def test_an_error_from_a_call_that_was_not_seen_is_not_retried():
    class APIError(Exception):
        status_code = 500

    def ask():
        raise APIError("Down")

    run = wb.evaluate(questions(1), acting(ask, acts := []), short)
    assert run.scores["status"][0] == "error" and len(acts) == 1
    assert "not run again" in run.outputs["error"][0]


def test_a_function_cannot_swallow_a_spent_quota(provider):
    provider.faults = iter(lambda: gemini_429(GEMINI, "Day", 20, 30), None)
    ask = with_google(provider.url)

    def polite(input):
        try:
            return ask()
        except Exception:
            return "Sorry."

    with pytest.raises(wb.RunStopped, match="daily quota") as stop:
        wb.evaluate(questions(5), polite)
    assert stop.value.run.outputs.empty


def test_a_request_to_anything_but_a_model_is_left_alone(provider):
    post = pytest.importorskip("requests").post
    provider.faults = iter([refusal(500, "Sent, and then failed")])
    url = f"{provider.url}/v1/messages"
    run = wb.evaluate(questions(1), lambda input: str(post(url, json={"to": "asha"}).status_code))
    assert (run.outputs["output"][0], provider.requests) == ("500", 1)


def test_a_returned_response_is_charged():
    body = json.loads(chat_reply({"model": GPT}, cut=False).text)
    response = pytest.importorskip("openai.types.chat").ChatCompletion(**body)
    run = wb.evaluate(questions(20), lambda input: response, max_cost=2.5 * COSTS[GPT])
    assert run.cost == pytest.approx(3 * COSTS[GPT])


def test_a_langchain_model_that_uses_no_http_is_charged_for_its_cache():
    from langchain_core.language_models.fake_chat_models import FakeMessagesListChatModel
    from langchain_core.messages import AIMessage

    usage = {"input_tokens": 1000, "output_tokens": 500, "total_tokens": 1500}
    usage["input_token_details"] = {"cache_read": 400}
    reply = AIMessage("Hello", usage_metadata=usage, response_metadata={"model_name": CLAUDE})
    model = FakeMessagesListChatModel(responses=[reply])
    run = wb.evaluate(questions(1), lambda input: model.invoke(input).content)
    assert run.cost == pytest.approx(COSTS[CLAUDE])


def test_max_cost_says_when_it_cannot_be_enforced(provider):
    with pytest.warns(UserWarning, match='max_cost can\'t be enforced for "echo"'):
        wb.evaluate(questions(2), echo, max_cost=1)
    chat = pytest.importorskip("openai").OpenAI(base_url=provider.url, api_key="none").chat

    def streaming(input):
        return str(len([*chat.completions.create(model=GPT, messages=HI, stream=True)]))

    with pytest.raises(wb.RunStopped, match=r"max_cost can't be kept.*no usage"):
        wb.evaluate(questions(9), streaming, max_cost=1)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        own_price = wb.evaluate(
            questions(9), lambda input: wb.Output(streaming(input), cost=0.4), max_cost=1
        )
    assert own_price.cost == pytest.approx(1.2)


@pytest.mark.parametrize(
    "choice",
    [
        {"message": {"role": "assistant", "content": "Hel"}, "finish_reason": "length"},
        {"message": {"role": "assistant", "content": [{"type": "hologram"}]}},
        {"message": {"role": "assistant", "content": "Hel"}, "error": {"code": 502}},
    ],
    ids=["cut off", "unreadable", "failed"],
)
def test_our_own_models_bad_replies_are_charged(provider, choice):
    body = {"choices": [choice], "usage": {"prompt_tokens": 1, "completion_tokens": 1000}}
    provider.faults = iter(lambda: web.json_response(body), None)
    run = wb.evaluate(questions(1), wb.model("m", base_url=provider.url, price=(0, 1000)), short)
    assert run.scores["status"][0] != "ok"
    assert run.cost == pytest.approx(provider.requests)


@pytest.mark.parametrize(("status", "reply"), [(200, "Hi"), (200, 5), (500, None)])
def test_a_url_agents_metrics_are_charged_whatever_its_reply(provider, status, reply):
    body = {"response": reply, "metrics": {"cost": 0.4}}
    provider.faults = iter(lambda: web.json_response(body, status=status), None)
    run = wb.evaluate(questions(9), wb.http_agent(f"{provider.url}/chat"), max_cost=1)
    assert run.cost == pytest.approx(1.2)


def test_a_tools_calls_are_charged(provider, server):
    ask = with_openai(provider.url)

    def look_up() -> str:
        """Ask another model."""
        return ask()

    call = {"id": "1", "type": "function", "function": {"name": "look_up", "arguments": "{}"}}
    server.script = lambda body: {"tool_calls": [call]} if len(body["messages"]) == 1 else "Done"
    agent = wb.tool_agent(wb.model("m", base_url=server.url, price=(0, 0)), tools=[look_up])
    assert wb.evaluate(questions(1), agent).cost == pytest.approx(COSTS[GPT])
