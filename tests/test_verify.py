"""`workbench verify` on a model."""

import pytest
from aiohttp import web
from helpers import verdict
from mock_openai import serving

from workbench.cli import main


@pytest.fixture
def verify(capsys):
    def run(url, *more):
        code = main(["verify", "mock", "--base-url", url, *more])
        lines = [line.split(maxsplit=1) for line in capsys.readouterr().out.splitlines()]
        return code, {check: " ".join(rest.split()) for check, rest in lines}

    return run


def answering(answer, status=200, headers=None, tokens=9000):
    """A server whose every reply is `answer(body)`, which is text or a whole message."""

    async def reply(request):
        said = answer(await request.json())
        message = {"role": "assistant", **(said if isinstance(said, dict) else {"content": said})}
        body = {"choices": [{"message": message, "finish_reason": "stop"}]}
        body |= {"usage": {"prompt_tokens": tokens, "completion_tokens": 1}}
        return web.json_response(body if status == 200 else said, status=status, headers=headers)

    application = web.Application()
    application.router.add_post("/chat/completions", reply)
    return serving(application)


def test_a_sound_model_passes_in_a_few_calls(server, verify):
    def uses_its_tool(body):
        call = {"id": "c", "function": {"name": "find_order", "arguments": '{"number": 12}'}}
        return {"tool_calls": [call]} if "tools" in body and not body["messages"][1:] else None

    server.script = uses_its_tool
    code, found = verify(server.url)
    assert list(found) == ["key", "schema", "tools", "context", "limits"]
    assert code == 0 and all(said.startswith("ok") for said in found.values()), found
    assert server.stats.requests <= 6


def test_a_wrong_key_ends_it_and_is_not_shown(verify, monkeypatch):
    monkeypatch.setenv("WORKBENCH_API_KEY", "wrong-key-123456")
    with answering(lambda body: {"error": {"message": "Bad key wrong-key-123456"}}, 401) as url:
        code, found = verify(url)
    assert (code, list(found)) == (2, ["key"])
    assert found["key"].startswith("failed") and "123456" not in found["key"]


def test_a_server_that_ignores_schemas_and_tools(verify):
    def follows(body):
        return verdict("pass") if "JSON" in body["messages"][0]["content"] else "Hello"

    with answering(follows) as url:
        code, found = verify(url)
    assert code == 0 and "doesn't enforce" in found["schema"] and "no tool" in found["tools"]
    with answering(lambda body: "Hello") as url:
        code, found = verify(url)
    assert code == 2 and "can't be a judge" in found["schema"]


def test_a_prompt_that_is_cut_in_silence_fails(verify):
    with answering(lambda body: verdict("pass"), tokens=4096) as url:
        code, found = verify(url)
        assert code == 2 and "5,000 tokens to 4,096" in found["context"]
        assert verify(url, "--context", "4000")[0] == 0


def test_limits_that_are_stated_or_met(server, verify):
    headers = {"X-RateLimit-Limit-Tokens": "6000", "X-RateLimit-Remaining-Tokens": "1"}
    with answering(lambda body: verdict("pass"), headers=headers) as url:
        assert verify(url)[1]["limits"] == "note x-ratelimit-limit-tokens: 6000"
    server.settings.per_minute, server.settings.minute_s = 3, 1.0
    code, found = verify(server.url)
    assert code == 0 and "3 requests a minute" in found["limits"]


@pytest.mark.parametrize(
    "given", [["mock", "--message", "Hi"], ["http://127.0.0.1:9", "--context", "9"], []]
)
def test_no_option_is_ignored(given, capsys):
    assert main(["verify", *given]) == 2
    assert ("is only for" if given else "No model was chosen") in capsys.readouterr().err
