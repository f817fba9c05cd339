"""No key reaches anything stored, saved or shown, even from a server that repeats it."""

import base64
import traceback
import uuid
from urllib.parse import quote

import pytest
from aiohttp import web
from helpers import questions, stored_bytes
from labelled_runs import POLITE
from langchain_core.prompts import ChatPromptTemplate
from langchain_openai import ChatOpenAI
from mock_openai import serving
from mock_speech import encoded, tone
from test_results import rows_in

import workbench as wb
from workbench.traces.writer import flush


@pytest.fixture
def key():
    """New for each test, since a process remembers keys, and with no telltale prefix."""
    return f"{uuid.uuid4().hex}+/="


@pytest.fixture
def parrot():
    """A server that repeats each request's address and headers, with its `status`."""

    async def repeat(request):
        await request.read()
        long = [value for value in request.headers.values() if len(value) > 30]
        said = " ".join([request.raw_path, *long])
        parrot.heard += said
        message = {"role": "assistant", "content": said}
        reply = {"response": said, "text": said, "choices": [{"message": message}]}
        return web.json_response(
            reply if parrot.status == 200 else {"error": {"message": said}}, status=parrot.status
        )

    parrot = type("Parrot", (), {"status": 200, "heard": ""})
    app = web.Application()
    app.add_routes([web.post("/{path:.*}", repeat)])
    with serving(app) as parrot.url:
        yield parrot


def chat(url, **settings):
    return ChatOpenAI(model="m", base_url=url, max_retries=0, **{"api_key": "none"} | settings)


def with_password(url, key):
    return url.replace("//", f"//asha:{quote(key, safe='')}@")


def hearing(provider):
    return lambda url, key: wb.speech.recogniser(f"{provider}:m", base_url=url, api_key=key)


def speaking(provider):
    return lambda url, key: wb.speech.voice(f"{provider}:m", voice="v", base_url=url, api_key=key)


AGENTS = {
    "model": lambda url, key: wb.model("m", base_url=url, api_key=key),
    "model's header": lambda url, key: wb.model("m", base_url=url, headers={"api-key": key}),
    "model's query": lambda url, key: wb.model("m", base_url=f"{url}?key={quote(key, safe='')}"),
    "model's password": lambda url, key: wb.model("m", base_url=with_password(url, key)),
    "tool agent": lambda url, key: wb.tool_agent(
        wb.model("m", base_url=url, api_key=key), tools=[tool]
    ),
    "provider": lambda url, key: wb.model("openai:m", api_key=key),
    "LangChain": lambda url, key: chat(url, api_key=key),
    "LangChain's header": lambda url, key: chat(url, default_headers={"X-Api-Key": key}),
    "chain": lambda url, key: ChatPromptTemplate(["{input}"]) | chat(url, api_key=key),
    "URL's header": lambda url, key: wb.http_agent(url, {"Authorization": f"Token {key}"}),
    "URL's cookie": lambda url, key: wb.http_agent(url, {"Cookie": f"session={key}; lang=hi"}),
    "URL's query": lambda url, key: wb.http_agent(f"{url}?code={quote(key, safe='')}"),
    "URL's path": lambda url, key: wb.http_agent(f"{url}/webhook/{key[:32]}/chat"),
    "model's path": lambda url, key: wb.model("m", base_url=f"{url}/{key[:32]}/v1"),
    "URL's password": lambda url, key: wb.http_agent(with_password(url, key)),
    **{f"{name} hears": hearing(name) for name in ("openai", "deepgram", "elevenlabs", "sarvam")},
    **{f"{name} speaks": speaking(name) for name in ("openai", "elevenlabs", "sarvam")},
}


def tool(city: str):
    """The weather in a city."""


def spellings(key):
    """Enough of the key to give it away, as it is typed and as basic authentication sends it."""
    return key[:16], base64.b64encode(f"asha:{key}".encode()).decode()[8:24]


def assert_hidden(key, *shown):
    for each in shown:
        text = each.decode("latin-1") if isinstance(each, bytes) else str(each)
        assert not [part for part in spellings(key) if part in text]


@pytest.mark.parametrize("status", [200, 400, 401])
@pytest.mark.parametrize("kind", AGENTS)
def test_a_key_that_a_server_repeats(
    kind, status, parrot, key, workspace, tmp_path, capfd, monkeypatch
):
    monkeypatch.setenv("OPENAI_API_BASE", parrot.url)
    if status == 200 and (kind.endswith("speaks") or kind.split()[0] in ("deepgram", "sarvam")):
        status = 422  # This server's reply is not of their shape.
    parrot.status, cases = status, questions(1)
    if kind.endswith("hears"):
        (clip := tmp_path / "a.wav").write_bytes(encoded(tone(0.1)))
        cases = [{"audio": clip}]
    agent = AGENTS[kind](parrot.url, key)
    try:
        shown = wb.evaluate(cases, agent).outputs.to_csv()
    except wb.RunStopped as stop:
        shown = "".join(traceback.format_exception(stop))
    assert any(part in parrot.heard for part in spellings(key))
    assert "[hidden]" in shown
    assert_hidden(key, shown, stored_bytes(workspace), *capfd.readouterr())
    if kind != "LangChain's header":  # How their object prints is not up to us.
        assert_hidden(key, repr(agent))


def test_addresses_that_differ_only_in_a_hidden_part_stay_apart(server):
    one, other = (wb.model("m", base_url=f"{server.url}/{uuid.uuid4()}/v1") for _ in range(2))
    assert "[hidden]" in repr(one)
    assert (
        wb.Judge("a", "It is.", model=one).version != wb.Judge("a", "It is.", model=other).version
    )
    plain = f"{server.url}/openai/deployments/gpt-4o-mini-2024-07-18/customersupportassistant"
    assert plain in repr(wb.model("m", base_url=plain))


def test_an_id_in_an_agents_address_stays_in_its_replies(server):
    server.script = lambda body: web.json_response({"response": f"You are in {team}."})
    wb.http_agent(f"{server.url}/teams/{(team := uuid.uuid4())}/chat")
    agent = wb.http_agent(f"{server.url}/chat/completions", model="m")
    assert wb.evaluate(questions(1), agent, wb.checks.contains(str(team))).scores["passed"][0]


def test_verifying_an_agent_shows_no_key(parrot, key):
    verified = wb.http_agent(parrot.url, {"X-Api-Key": key}).verify()
    assert "[hidden]" in repr(verified)
    assert_hidden(key, verified)


@pytest.mark.parametrize("reply", ["{}", '{{"response": ["{}"]}}'])
def test_quoting_the_start_of_a_reply_leaves_no_part_of_a_key(server, key, reply):
    for padding in (50, 70):
        text = reply.format("." * padding + key)
        server.script = lambda body, text=text: web.Response(text=text)
        agent = wb.http_agent(f"{server.url}/chat/completions", {"X-Api-Key": key})
        assert_hidden(key, agent.verify().error)


def test_nothing_that_is_saved_holds_a_key(server, key, workspace, tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", key)
    server.script = lambda body: f'{{"reason": "It says {key}", "verdict": "fail"}}'
    judge = wb.Judge("safe", f"It hides {key}.", model=wb.model("m", base_url=server.url))

    @wb.trace
    def agent(input, headers=None):
        if input == "Question 0":
            raise ValueError(key)
        return wb.Output(key, [{"name": "buy", "args": {"with": key}}])

    def crashes(output):
        raise ValueError(key)

    agent(f"Is it {key}?", {"Authorization": f"Bearer {key}"})
    flush()
    cases = [{"input": f"Question {n}", "note": key, "expected": key} for n in range(3)]
    run = wb.evaluate(cases, agent, [judge, crashes, POLITE])
    task = wb.task(run, POLITE, ["asha"])
    task.labelling("asha").label(False, f"It says {key}")

    saved = tmp_path / "saved"
    task.packets(saved)
    wb.export_workspace(saved / "work.wb")
    wb.save_page(run, saved / "page.html")
    wb.save_labels(saved / "labels.csv", run)
    run.export(saved / "results.csv")
    gates = run.gates(min_rate=1)
    gates.save_junit(saved / "gates.xml"), gates.save_markdown(saved / "gates.md")
    shown = [run, run._repr_html_(), wb.load_traces().to_csv()]
    shown.append(rows_in(saved / "page.html"))
    assert all(b"[hidden]" in path.read_bytes() for path in saved.glob("*.csv"))
    assert_hidden(key, stored_bytes(workspace), stored_bytes(saved), *shown)


def test_a_panel_shows_no_key_in_an_error(server, key, monkeypatch):
    wb.model("m", base_url=server.url, api_key=key)
    panel, sent = wb.widgets.results(wb.evaluate(questions(1), lambda input: input, [POLITE])), []
    monkeypatch.setattr(panel, "send", sent.append)
    panel._handle_custom_msg({"method": "find", "args": {"agent": key}}, [])
    assert "The run has no agent" in sent[0]["error"] and key not in sent[0]["error"]
