"""Providers by name, what calls cost, and prompts that Ollama cuts."""

import sys
from types import SimpleNamespace

import pytest
from aiohttp import web
from helpers import questions
from langchain_openai import ChatOpenAI
from mock_openai import completion, serving

import workbench as wb
from workbench.models.providers import LANGCHAIN_PROVIDERS, PROVIDERS

KEY = "key-0123456789abcdefghij"
HOSTED = ["gemini", "groq", "openrouter"]


@pytest.fixture(autouse=True)
def no_keys(monkeypatch):
    for provider in PROVIDERS.values():
        for name in (*provider.key_variables, *provider.url_variables):
            monkeypatch.delenv(name, raising=False)


def address(name, **settings):
    """Where a model's calls would go. None is made."""
    return wb.model(name, **settings).backend.address


@pytest.mark.parametrize(
    ("provider", "root"),
    [
        ("gemini", "https://generativelanguage.googleapis.com/v1beta/openai"),
        ("groq", "https://api.groq.com/openai/v1"),
        ("openrouter", "https://openrouter.ai/api/v1"),
        ("ollama", "http://localhost:11434/v1"),
    ],
)
def test_each_provider_has_its_own_address_and_key(monkeypatch, provider, root):
    for each in PROVIDERS:
        monkeypatch.setenv(f"{each.upper()}_API_KEY", f"{each}-{KEY}")
    monkeypatch.setenv("WORKBENCH_API_KEY", KEY)
    monkeypatch.setenv("WORKBENCH_BASE_URL", "http://127.0.0.1:1")
    found = address(f"{provider}:a/b:free")
    assert str(found.url) == f"{root}/chat/completions"
    assert found.headers == {"Authorization": f"Bearer {provider}-{KEY}"}


@pytest.mark.parametrize("provider", HOSTED)
def test_a_missing_key_is_named(provider):
    with pytest.raises(wb.InputError, match=f"{provider.upper()}_API_KEY.*Colab"):
        wb.model(f"{provider}:m")


def test_a_key_is_found_in_colabs_secrets(monkeypatch):
    userdata = SimpleNamespace(get={"GOOGLE_API_KEY": f"{KEY}\n"}.__getitem__)
    monkeypatch.setitem(sys.modules, "google.colab", SimpleNamespace(userdata=userdata))
    assert address("gemini:m").headers == {"Authorization": f"Bearer {KEY}"}
    with pytest.raises(wb.InputError, match="GROQ_API_KEY"):
        wb.model("groq:m")


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_providers_key_follows_its_own_variable_but_not_base_url(server, monkeypatch, provider):
    monkeypatch.setenv(PROVIDERS[provider].key_variables[0], KEY)
    wb.model(f"{provider}:qwen3:8b", base_url=server.url).invoke("Hi")
    monkeypatch.setenv(PROVIDERS[provider].url_variables[0], server.url)
    wb.model(f"{provider}:qwen3:8b").invoke("Hi")
    sent = [(headers.get("Authorization"), body["model"]) for headers, body in server.received]
    assert sent == [(None, "qwen3:8b"), (f"Bearer {KEY}", "qwen3:8b")]


@pytest.mark.parametrize(
    ("provider", "given", "root"),
    [
        ("ollama", "127.0.0.1", "http://127.0.0.1:11434/v1"),
        ("ollama", ":9", "http://localhost:9/v1"),
        ("ollama", "http://127.0.0.1:9/", "http://127.0.0.1:9/v1"),
        ("groq", "http://127.0.0.1:9/gateway", "http://127.0.0.1:9/gateway/openai/v1"),
        ("gemini", "http://127.0.0.1:9", "http://127.0.0.1:9/v1beta/openai"),
    ],
)
def test_an_address_is_read_as_the_providers_sdk_reads_it(monkeypatch, provider, given, root):
    monkeypatch.setenv(PROVIDERS[provider].url_variables[0], given)
    assert address(f"{provider}:m").shown == f"{root}/chat/completions"


@pytest.mark.parametrize("name", ["qwen3:8b", "google/gemma-3-27b-it:free", "ft:gpt-4o:acme::1"])
def test_a_name_may_hold_a_colon(server, monkeypatch, name):
    monkeypatch.setenv("WORKBENCH_BASE_URL", server.url)
    wb.model(name).invoke("Hi")
    assert server.received[0][1]["model"] == name


def test_we_know_every_provider_that_langchain_does():
    from langchain.chat_models import base

    theirs = getattr(base, "_BUILTIN_PROVIDERS", None) or base._SUPPORTED_PROVIDERS
    assert set(theirs) <= {*LANGCHAIN_PROVIDERS, *PROVIDERS}


def test_settings_are_taken_as_openais_sdk_spells_them(server):
    settings = {"extra_body": {"top_k": 1}, "extra_headers": {"X-Route": "a"}}
    model = wb.model("mock", base_url=server.url, default_query={"v": "1"}, **settings)
    model.invoke("Hi", extra_body={"min_p": 0.1})
    headers, body = server.received[0]
    assert (body["top_k"], body["min_p"], headers["X-Route"]) == (1, 0.1, "a")
    assert body.keys() == {"model", "messages", "top_k", "min_p"}
    assert model.backend.address.url.query_string == "v=1"


def test_a_setting_that_would_be_ignored_is_refused(server, monkeypatch):
    monkeypatch.setitem(sys.modules, "langchain_ollama", None)
    with pytest.raises(wb.InputError, match="ignore num_ctx"):
        wb.model("ollama:m", base_url=server.url, num_ctx=8192)
    with pytest.raises(wb.InputError, match="stream=True"):
        wb.model("m", base_url=server.url, stream=True)


def reply_using(model, **usage):
    return web.json_response(completion(1, model, "Hi", None, 0) | {"usage": usage})


CACHED = {"prompt_tokens": 1000, "completion_tokens": 10}
CACHED |= {"prompt_tokens_details": {"cached_tokens": 600, "cache_write_tokens": 300}}


@pytest.mark.parametrize("through_langchain", [False, True])
@pytest.mark.parametrize(
    ("reported", "usage", "millionths"),
    [
        (
            "gemini-2.5-flash",
            {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 920},
            100 * 0.3 + 820 * 2.5,
        ),
        ("claude-haiku-4-5", CACHED, 100 * 1 + 600 * 0.1 + 300 * 1.25 + 10 * 5),
        ("a/b", CACHED | {"cost": 0.002}, 2000),
    ],
)
def test_thinking_and_cached_tokens_are_costed(
    server, model, through_langchain, reported, usage, millionths
):
    server.script = lambda body: reply_using(reported, **usage)
    if through_langchain:
        model = ChatOpenAI(model="mock", base_url=server.url, api_key="none")
    run = wb.evaluate(questions(1), wb.chat_agent(model))
    assert run.outputs["cost"][0] == pytest.approx(millionths / 1e6)


@pytest.mark.parametrize(("price", "millionths"), [((2, 10), 2100), ((2, 10, 1, 3), 1800)])
def test_a_price_may_name_the_rates_for_a_cache(server, price, millionths):
    server.script = lambda body: reply_using("mock", **CACHED)
    agent = wb.chat_agent(wb.model("mock", base_url=server.url, price=price))
    assert wb.evaluate(questions(1), agent).cost == pytest.approx(millionths / 1e6)


def test_anthropics_own_reply_is_read_through_langchain():
    chat = pytest.importorskip("langchain_anthropic").ChatAnthropic
    usage = {"input_tokens": 100, "output_tokens": 10}
    usage |= {"cache_read_input_tokens": 600, "cache_creation_input_tokens": 300}
    content = [{"type": "thinking", "thinking": "Sydney?", "signature": "s"}]
    content += [{"type": "text", "text": "Canberra."}]
    message = {"id": "m", "type": "message", "role": "assistant", "model": "claude-haiku-4-5"}
    endings = iter(["end_turn", "max_tokens"])

    async def answer(request):
        ending = {"stop_reason": next(endings)}
        return web.json_response(message | {"content": content, "usage": usage} | ending)

    app = web.Application()
    app.router.add_post("/v1/messages", answer)
    with serving(app) as url:
        model = chat(model="claude-haiku-4-5", base_url=url, api_key="none", max_retries=0)
        rows = wb.evaluate(questions(2), wb.chat_agent(model), concurrency=1).outputs
    assert (rows["output"][0], rows["input_tokens"][0]) == ("Canberra.", 1000)
    assert rows["cost"][0] == pytest.approx((100 + 60 + 375 + 50) / 1e6)
    assert "max_tokens" in rows["error"][1]


def as_ollama(body, context=4096):
    """Drops the oldest turns that don't fit, and then keeps half a context of what is left."""
    sizes = [len(str(message["content"])) // 4 + 4 for message in body["messages"]]
    while len(sizes) > 1 and sum(sizes) > context:
        del sizes[0]
    tokens = sum(sizes) if sum(sizes) <= context else context // 2 + 2
    answer = completion(1, "m", "Hi", None, 4 * tokens)
    return web.json_response(answer | {"system_fingerprint": "fp_ollama"})


@pytest.mark.parametrize("through_langchain", [False, True])
@pytest.mark.parametrize(
    ("turns", "is_cut", "requests"),
    [
        ([500], False, 1),
        ([100, 100, 100], False, 1),
        ([4000], False, 2),
        ([1500, 1000, 1000], False, 2),
        ([4200], True, 2),
        ([50_000], True, 2),
        ([4090, 10, 10], True, 2),
        ([1500, 1500, 1500], True, 2),
    ],
)
def test_a_prompt_that_ollama_cut_is_not_scored(
    server, model, through_langchain, turns, is_cut, requests
):
    server.script = as_ollama
    if through_langchain:
        model = ChatOpenAI(model="mock", base_url=server.url, api_key="none")
    roles = ["user", "assistant", "user"]
    messages = [{"role": r, "content": "abc " * n} for r, n in zip(roles, turns, strict=False)]
    row = wb.evaluate([{"history": messages}], wb.chat_agent(model)).outputs.iloc[0]
    assert isinstance(row.error, str) == ("OLLAMA_CONTEXT_LENGTH" in str(row.error)) == is_cut
    assert server.stats.requests == requests
