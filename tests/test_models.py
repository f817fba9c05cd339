import asyncio
import subprocess
import sys
import time

import pytest
from aiohttp import web
from helpers import echo, questions, refusal, stored_bytes
from langchain_core.language_models import BaseChatModel
from langchain_core.language_models.fake_chat_models import FakeListChatModel
from langchain_openai import ChatOpenAI
from pydantic import BaseModel

import workbench as wb

KEY = "key-0123456789abcdefghij"


def test_import_loads_nothing_heavy():
    code = "import sys, workbench; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pandas", "langchain_core", "plotly", "torch", "aiohttp"} & set(loaded)


def test_every_public_name_exists():
    assert all(getattr(wb, name) is not None for name in wb.__all__)


def test_no_model_is_chosen_for_the_user():
    with pytest.raises(wb.InputError, match=r'(?s)"local".*base_url=URL.*"openai:NAME"'):
        wb.model()
    with pytest.raises(wb.InputError, match="does not say where the model is"):
        wb.model("some-model")
    with pytest.raises(wb.InputError, match="No model was chosen"):
        wb.evaluate(questions(1), echo, [wb.Judge("polite", "It is polite.")])


def test_the_environment_can_choose(server, monkeypatch):
    monkeypatch.setenv("WORKBENCH_MODEL", "llama3:8b")
    monkeypatch.setenv("WORKBENCH_BASE_URL", server.url)
    monkeypatch.setenv("WORKBENCH_API_KEY", KEY)
    wb.model().invoke("Hi")
    headers, body = server.received[0]
    assert headers["Authorization"] == f"Bearer {KEY}"
    assert body == {"model": "llama3:8b", "messages": [{"role": "user", "content": "Hi"}]}


def test_a_providers_key_goes_to_no_other_server(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    wb.model("openai:mock", base_url=server.url).invoke("Hi")
    assert "Authorization" not in server.received[0][0]


def test_a_redirect_is_not_followed(server, model):
    server.script = lambda body: web.Response(status=307, headers={"Location": "/v1/models"})
    with pytest.raises(wb.RunStopped, match="307"):
        model.invoke("Hi")


def test_it_is_a_langchain_model_on_any_loop(server, model):
    server.script = lambda body: "नमस्ते"
    assert isinstance(model, BaseChatModel)
    assert model.invoke("Hi").usage_metadata["input_tokens"] > 0
    assert [asyncio.run(model.ainvoke("Hi")).content for _ in range(2)] == ["नमस्ते"] * 2


def test_tools_and_structured_output(server, model):
    class Person(BaseModel):
        """A person."""

        age: int

    assert model.bind_tools([Person], tool_choice="any").invoke("Hi").tool_calls[0]["args"] == {
        "age": 1
    }
    replies = iter(['{"age": ', '<think>{"age": 2}</think>```json\n{"age": 31}\n```'])
    server.script = lambda body: next(replies)
    assert model.with_structured_output(Person).invoke("Hi") == Person(age=31)


def test_a_server_that_refuses_schemas_is_asked_without(server, model):
    server.script = lambda body: (
        refusal(400, "response_format is not supported")
        if "response_format" in body
        else 'Sure! {"reason": "Fine.", "verdict": "Pass"}'
    )
    run = wb.evaluate(questions(5), echo, [wb.Judge("j", "Fine?", model=model)], concurrency=1)
    assert run.scores["passed"].all()
    assert server.stats.requests == 6


@pytest.mark.parametrize("header", [{"retry-after-ms": "700"}, {"Retry-After": "0.7"}])
def test_a_request_to_wait_is_honoured_and_is_not_latency(server, model, header):
    times = []

    def script(body):
        times.append(time.monotonic())
        return refusal(429, "Slow down", headers=header) if len(times) == 1 else None

    server.script = script
    run = wb.evaluate(questions(1), wb.chat_agent(model))
    assert times[1] - times[0] >= 0.7
    assert run.outputs["latency_s"][0] < time.monotonic() - times[0] - 0.7


def test_cost_comes_from_the_users_price_or_the_price_list(server):
    def outputs(name, **settings):
        agent = wb.chat_agent(wb.model(name, base_url=server.url, **settings))
        return wb.evaluate(questions(1), agent).outputs.iloc[0]

    row = outputs("mock", price=(2, 10))
    assert row.cost == pytest.approx((2 * row.input_tokens + 10 * row.output_tokens) / 1e6)
    row = outputs("gpt-4o-mini")
    assert row.cost == pytest.approx((0.15 * row.input_tokens + 0.6 * row.output_tokens) / 1e6)
    assert outputs("my-llama").isna()["cost"]


def test_a_provider_through_langchain(server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    model = wb.model("openai:mock", api_key=KEY, temperature=0)
    judge = wb.Judge("polite", "It is polite.", model=model)
    run = wb.evaluate(questions(3), wb.chat_agent(model, "Be brief."), [judge])
    assert run.summary()["passed"][0] == 3
    assert run.outputs["input_tokens"].min() > 0
    run.rescore([judge])
    assert server.stats.requests == 6


def test_any_langchain_model_judges_and_one_with_no_identity_is_not_cached():
    fake = FakeListChatModel(responses=['{"verdict": "pass"}', '{"verdict": "fail"}'])
    judge = wb.Judge("polite", "It is polite.", model=fake)
    run = wb.evaluate(questions(1), echo, [judge])
    assert run.scores["passed"][0]
    assert not run.rescore([judge]).scores["passed"][0]


def test_keys_are_never_stored_or_shown(server, workspace):
    model = wb.model("mock", base_url=server.url, api_key=KEY)
    theirs = ChatOpenAI(model="mock", base_url=server.url, api_key=KEY)

    def leaky(input):
        if "0" in input:
            raise ValueError(f"bad key {KEY}")
        return f"My key is {KEY}"

    judges = [wb.Judge("a", "Fine?", model=model), wb.Judge("b", "Fine?", model=theirs)]
    run = wb.evaluate(questions(2), leaky, judges)
    server.script = lambda body: refusal(401, f"Incorrect API key provided: {KEY}")
    with pytest.raises(wb.RunStopped) as stop:
        wb.evaluate(questions(1), wb.chat_agent(model))
    shown = [model, repr(model), run, run.outputs.to_csv(), stop.value, server.received[0][1]]
    assert not any(KEY in str(each) for each in shown)
    assert KEY.encode() not in stored_bytes(workspace)
