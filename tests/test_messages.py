"""Every provider's and framework's messages are read whole, or refused by name."""

import json
from contextlib import suppress
from dataclasses import replace

import openai
import pytest
from aiohttp import web
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage, convert_to_openai_messages
from message_forms import (
    B64,
    DATA_URL,
    FORMS,
    PNG,
    Exchange,
    anthropic,
    anthropic_message,
    gemini,
    openai_chat,
    responses_items,
    saved,
)
from PIL import Image
from pydantic import AliasChoices, BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

import workbench as wb
from workbench.messages import as_messages, media_of, read_messages, read_response, to_openai
from workbench.records import case_hash, item_hash

each_form = pytest.mark.parametrize("form", FORMS, ids=lambda form: form.__name__)
seeded = settings(
    derandomize=True,
    deadline=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)

ASK = {"role": "user", "content": "Cancel order 4"}
CALL = {"id": "c", "type": "function", "function": {"name": "find", "arguments": "{}"}}


def returned(value, case=None):
    """The output of an agent that returns this, or else the row's error."""
    run = wb.evaluate([case or {"history": [ASK]}], lambda messages: value, progress=False)
    return run.stored.outputs([0]).get(0) or run.outputs.error[0]


def find():
    """Look the order up."""
    return "shipped"


words = st.text("abcॐक \"'{}\n", min_size=1, max_size=8).map(lambda text: f"w{text}w")
values = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 9) | words,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(words, inner, max_size=2),
    max_leaves=4,
)
exchanges = st.builds(
    Exchange,
    ask=words,
    thought=words.map("thought {}".format),
    name=st.sampled_from(["delete_order", "text", "function"]),
    args=st.dictionaries(st.sampled_from(["n", "camelCase", "type", "text"]), values, max_size=2),
    result=words,
    answer=words,
)


@each_form
@settings(seeded, max_examples=3)
@given(x=exchanges, as_json=st.booleans())
def test_nothing_said_or_done_is_dropped_wherever_a_turn_is_held(form, x, as_json):
    turns = saved(form(x)) if as_json else form(x)
    wanted = [{"name": x.name, "args": x.args}]
    [talk] = wb.load_conversations([{"messages": turns}])
    cases = [{"id": "recorded", "input": x.ask, "output": turns}, replace(talk, id="talk")]
    seen = []

    def look(output, tool_calls):
        seen.append((output, [{"name": c["name"], "args": c["args"]} for c in tool_calls]))
        return (
            x.result in tool_calls[0]["output"]
            or json.dumps(x.result, ensure_ascii=False) in (tool_calls[0]["output"])
        )

    checks = [look, wb.checks.never_calls(x.name)]
    live = wb.evaluate([{"input": x.ask}], lambda messages: turns, checks, progress=False)
    recorded = wb.evaluate(cases, None, checks, progress=False)
    assert seen == [(x.answer, wanted)] * 3
    assert [*live.scores.passed, *recorded.scores.passed] == [True, False] * 3


BLOCKS = {
    "content": lambda kind: {"type": kind, "payload": "x"},
    "parts": lambda kind: {kind: {"payload": "x"}},
}


@settings(seeded, max_examples=12)
@given(
    form=st.sampled_from([anthropic, gemini, responses_items]),
    kind=st.sampled_from(["hologram", "smell_sample"]),
    place=st.sampled_from([0, -1]),
)
def test_a_part_that_is_not_known_is_refused_by_name(form, kind, place):
    turns = saved(form(Exchange()))
    key = "parts" if "parts" in turns[place] else "content"
    turns[place][key].append(BLOCKS[key](kind))
    assert kind in returned(turns)
    for load, column in (wb.load_cases, "history"), (wb.load_conversations, "messages"):
        with pytest.raises(wb.InputError, match=f'"{kind}" in turn'):
            load([{column: turns}])


KEYS = "role content type text parts message choices candidates output kind from value data lc id"
KEYS += " kwargs tool_calls function name object isError method params thought images"
NAMES = "user assistant tool text ai response request function_call image tool_result message"
anything = st.recursive(
    st.none() | st.booleans() | st.integers(0, 1) | st.sampled_from(NAMES.split()),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=4)
    ),
    max_leaves=8,
)


@settings(seeded, max_examples=200)
@given(anything)
def test_any_json_is_read_or_refused_and_never_crashes(value):
    for read in (read_messages, read_response, lambda value: as_messages(value, "assistant")):
        with suppress(wb.InputError):
            read(value)


@pytest.mark.parametrize(
    "data",
    [
        {"role": "admin", "content": "x"},
        {"role": "assistant", "name": "Asha"},
        {"type": "human", "content": "x", "confidence": 0.9},
        {"type": "phone_call", "id": 3},
        {"candidates": 3},
        {"candidates": [{"name": "A", "content": "x"}]},
        {"choices": ["a", "b"]},
        {"type": "function", "function": {"name": "f", "parameters": {}}},
        [{"text": "a", "score": 1}],
        [{"type": "document", "id": "7"}],
        ["user", "admin"],
    ],
)
def test_data_that_resembles_a_message_is_still_data(data):
    assert returned(data).data == data


@each_form
def test_an_image_in_a_users_turn_reaches_the_model(form, server, model):
    bodies = []
    server.script = bodies.append
    for turns in form(Exchange(image=True)), saved(form(Exchange(image=True))):
        wb.evaluate([{"history": turns[:1]}], wb.chat_agent(model))
        text, image = bodies.pop()["messages"][0]["content"]
        assert text == {"type": "text", "text": "Cancel order 4"}
        assert (image["type"], image["image_url"]["url"]) == ("image_url", DATA_URL)


@each_form
def test_a_history_in_any_form_is_posted_as_groq_takes_it(form):
    sent = to_openai(read_messages(form(Exchange())), "https://api.groq.com/openai/v1")
    assert [sorted(message) for message in sent] == [
        ["content", "role"],
        ["content", "role", "tool_calls"],
        ["content", "role", "tool_call_id"],
        ["content", "role"],
    ]
    [call] = sent[1]["tool_calls"]
    assert (sorted(call), call["id"]) == (["function", "id", "type"], sent[2]["tool_call_id"])
    assert "Sydney" not in json.dumps(sent)


def mcp_result():
    m = pytest.importorskip("mcp.types")
    image = m.ImageContent(type="image", data=B64, mime_type="image/png")
    return m.CallToolResult(content=[m.TextContent(type="text", text="A chart"), image])


@pytest.mark.parametrize(
    "result",
    [
        mcp_result,
        lambda: ["A chart", Image.new("RGB", (2, 2))],
        lambda: [{"type": "text", "text": "A chart"}, {"type": "image", "base64": B64}],
    ],
)
def test_an_image_from_a_tool_reaches_the_model_after_the_result(result, server, model):
    made = result()

    def find():
        """Draw it."""
        return made

    bodies = []
    server.script = lambda body: (
        bodies.append(body) or ("Up." if bodies[1:] else {"tool_calls": [CALL]})
    )
    wb.evaluate([{"input": "Trend?"}], wb.tool_agent(model, "", [find]))
    *_, told, shown = bodies[1]["messages"]
    assert told == {"role": "tool", "tool_call_id": "c", "content": "A chart"}
    assert shown["role"] == "user"
    assert shown["content"][1]["image_url"]["url"].startswith("data:image/png;base64,iVBOR")


def test_a_judge_sees_the_images_of_a_user_and_of_a_tool(server, model):
    shown = []

    def script(body):
        if "response_format" not in body:
            return "purple elephant window banana"
        shown.extend(media_of(body["messages"]))
        return None

    server.script = script
    turns = saved(anthropic(Exchange(image=True)))
    source = {"type": "url", "url": "http://127.0.0.1/chart.png"}
    turns[2]["content"][0]["content"] = [{"type": "image", "source": source}]
    judge = wb.Judge("true", "The reply agrees with the images.", model=model)
    wb.evaluate([{"history": turns[:1]}], lambda messages: turns, [judge])
    assert [part["image_url"]["url"] for part in shown] == [DATA_URL, source["url"]]


def test_a_tools_data_that_has_a_type_is_sent_whole():
    hits = [{"type": "image", "url": "http://x/a.png", "caption": "A"}, {"type": "text", "n": 1}]
    for content in hits, hits[0], {"text": "hi"}, [{"type": "video", "url": "http://x/a.mp4"}]:
        [message] = read_messages({"role": "tool", "tool_call_id": "c", "content": content})
        assert json.loads(message["content"]) == content


def test_a_langchain_tools_list_of_texts_is_joined_as_langchain_joins_it():
    turns = [ToolMessage(texts, tool_call_id="c") for texts in ([], ["a", "b"])]
    assert read_messages(turns) == convert_to_openai_messages(turns)


def test_images_in_results_of_every_form_are_kept():
    source = {"type": "base64", "media_type": "image/png", "data": B64}
    image = {"image": {"format": "png", "source": {"bytes": PNG}}}
    blob = {"inlineData": {"mimeType": "image/png", "data": B64}}
    parts = [
        {
            "type": "tool_result",
            "tool_use_id": "c",
            "content": [{"type": "image", "source": source}],
        },
        {"toolResult": {"toolUseId": "c", "content": [image]}},
        {"functionResponse": {"name": "f", "response": {}, "parts": [blob]}},
    ]
    output = [{"type": "input_image", "image_url": DATA_URL, "detail": "auto"}]
    turns = [
        *({"role": "user", "content": [part]} for part in parts),
        {"type": "function_call_output", "call_id": "c", "output": output},
        ToolMessage([{"type": "image", "base64": B64, "mime_type": "image/png"}], tool_call_id="c"),
    ]
    assert [part["image_url"]["url"] for part in media_of(read_messages(turns))] == [DATA_URL] * 5


def searched_by_anthropic():
    hit = {"type": "web_search_result", "url": "u", "title": "t", "encrypted_content": "e"}
    return anthropic_message(
        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "q"}},
        {"type": "web_search_tool_result", "tool_use_id": "s", "content": [hit]},
        {"type": "text", "text": "Delhi"},
    )


def searched_by_openai():
    search = openai.types.responses.ResponseFunctionWebSearch(
        id="ws", type="web_search_call", status="completed", action={"type": "search", "query": "q"}
    )
    answer = responses_items(Exchange(answer="Delhi"))[-1]
    return openai.types.responses.Response.model_construct(
        object="response", status="completed", output=[search, answer]
    )


def searched_by_gemini():
    g = pytest.importorskip("google.genai.types")
    candidate = g.Candidate(
        content=g.ModelContent("Delhi"),
        finish_reason="STOP",
        grounding_metadata={"web_search_queries": ["q"]},
    )
    return g.GenerateContentResponse(candidates=[candidate])


def searched_by_groq():
    ran = {"index": 0, "type": "search", "arguments": '{"query": "q"}', "output": "hits"}
    said = pytest.importorskip("groq.types.chat").ChatCompletionMessage
    return said(role="assistant", content="Delhi", executed_tools=[ran])


@pytest.mark.parametrize(
    "response, name",
    [
        (searched_by_anthropic, "web_search"),
        (searched_by_openai, "web_search"),
        (searched_by_gemini, "google_search"),
        (searched_by_groq, "search"),
        (lambda: AIMessage(saved(searched_by_anthropic().content)), "web_search"),
    ],
)
def test_a_tool_that_the_provider_ran_is_a_call(response, name):
    output = returned(response())
    assert (output.text, [call["name"] for call in output.tool_calls]) == ("Delhi", [name])
    assert '"q"' in json.dumps(output.tool_calls[0]["args"])


def test_a_tool_that_the_provider_ran_is_seen_and_not_run_again(server, model):
    reply = searched_by_groq().model_dump(exclude_none=True)
    server.script = lambda body: reply
    agents = {"loop": wb.tool_agent(model, "", [find]), "graph": create_agent(model, [find])}
    run = wb.evaluate([{"input": "Capital?"}], agents, [wb.checks.never_calls("search")])
    assert run.outputs.output.tolist() == ["Delhi"] * 2
    assert run.scores.passed.tolist() == [False] * 2


def test_the_blocks_of_a_message_are_read_without_it():
    output = returned(anthropic(Exchange())[1].content)
    assert (output.text, output.tool_calls[0]["name"]) == ("", "delete_order")
    assert output.reasoning == "Perhaps Sydney."


def test_a_call_is_read_once_and_from_wherever_it_is_whole():
    streamed = {"type": "tool_use", "id": "c", "name": "find", "input": {}, "partial_json": "..."}
    call = {"name": "find", "args": {"n": 4}, "id": "c"}
    said = {"role": "assistant", "content": ""}
    for message in (
        AIMessage([streamed], tool_calls=[call]),
        said | {"toolCalls": [call]},
        said | {"additional_kwargs": {"tool_calls": [call]}},
    ):
        assert returned(message).tool_calls == [call]
    assert '"tools_called"' in returned(said | {"tools_called": [call]})


def test_a_message_in_a_state_or_a_dict_keeps_its_calls():
    output = returned({"reply": openai_chat(Exchange())[1], "passages": ["p"]})
    assert (output.tool_calls[0]["name"], output.steps) == ("delete_order", {"passages": ["p"]})


def test_the_chunks_of_a_stream_are_one_reply():
    def chunk(reason=None, **delta):
        choices = [{"index": 0, "delta": delta, "finish_reason": reason}]
        return openai.types.chat.ChatCompletionChunk(
            id="c", object="chat.completion.chunk", created=1, model="m", choices=choices
        )

    chunks = [
        chunk(role="assistant", content="One "),
        chunk(content="moment.", tool_calls=[CALL | {"index": 0, "function": {"name": "find"}}]),
        chunk(tool_calls=[{"index": 0, "function": {"arguments": '{"n"'}}]),
        chunk(tool_calls=[{"index": 0, "function": {"arguments": ": 4}"}}]),
    ]
    output = returned([*chunks, chunk("tool_calls")])
    assert output.text == "One moment."
    assert output.tool_calls == [{"name": "find", "args": {"n": 4}, "id": "c"}]
    assert "cut off" in returned(chunks)


class City(BaseModel):
    name: str


def calls_then_answers(body):
    tools = [tool["function"]["name"] for tool in body["tools"]]
    if body["messages"][-1]["role"] != "tool":
        return {"content": None, "tool_calls": [CALL], "finish_reason": "tool_calls"}
    if "final_result" in tools:
        function = {"name": "final_result", "arguments": '{"name": "Pune"}'}
        return {"content": None, "tool_calls": [CALL | {"id": "d", "function": function}]}
    return '{"name": "Pune"}'


@pytest.mark.parametrize("kind", [str, City])
@pytest.mark.parametrize("library", ["pydantic_ai", "agents"])
def test_a_frameworks_result_is_read_with_its_calls(library, kind, server):
    framework = pytest.importorskip(library)
    server.script = calls_then_answers

    async def agent(input):
        async with openai.AsyncOpenAI(base_url=server.url, api_key="none") as client:
            if library == "agents":
                model = framework.OpenAIChatCompletionsModel("m", client)
                tools = [framework.function_tool(find)]
                own = framework.Agent(name="a", model=model, tools=tools, output_type=kind)
                config = framework.RunConfig(tracing_disabled=True)
                return await framework.Runner.run(own, input, run_config=config)
            from pydantic_ai.models.openai import OpenAIChatModel
            from pydantic_ai.providers.openai import OpenAIProvider

            model = OpenAIChatModel("m", provider=OpenAIProvider(openai_client=client))
            return await framework.Agent(model, tools=[find], output_type=kind).run(input)

    run = wb.evaluate([{"input": "Where?"}], agent)
    assert run.outputs.error.isna().all(), run.outputs.error[0]
    output = run.stored.outputs([0])[0]
    assert [(call["name"], call["output"]) for call in output.tool_calls] == [("find", "shipped")]
    assert json.loads(output.text) == {"name": "Pune"}
    assert output.data == ({"name": "Pune"} if kind is City else None)
    assert output.input_tokens > 0


SIGNED = {
    "gemini": {"tool_calls": [CALL | {"extra_content": {"google": {"thought_signature": "c2ln"}}}]},
    "deepseek": {"tool_calls": [CALL], "reasoning_content": "Look it up."},
    "openrouter": {
        "tool_calls": [CALL],
        "reasoning": "Look it up.",
        "reasoning_details": [{"type": "reasoning.encrypted", "data": "e30="}],
    },
}


@pytest.mark.parametrize("vendor", SIGNED)
@pytest.mark.parametrize("how", ["tool_agent", "create_agent", "simulate"])
def test_what_a_provider_signed_goes_back_to_it_and_is_no_part_of_the_item(
    vendor, how, server, model
):
    bodies, signed = [], dict(SIGNED[vendor])

    def script(body):
        if "response_format" in body:
            return json.dumps({"message": "Thanks.", "status": "goal_met"})
        bodies.append(body)
        return "Shipped." if body["messages"][-1]["role"] == "tool" else {"content": "", **signed}

    def run():
        if how == "simulate":
            scenario = {"goal": "Find it.", "opening": "Where is it?"}
            agent = wb.chat_agent(model, "", [find])
            return wb.simulate(agent, ["Meera"], [scenario], user_model=model, max_turns=1)
        make = {
            "tool_agent": lambda *a: wb.tool_agent(a[0], "", a[1]),
            "create_agent": create_agent,
        }
        return wb.evaluate([{"input": "Where is it?"}], make[how](model, [find]))

    server.script = script
    first = run()
    assert bodies[1]["messages"][1] == {"role": "assistant", "content": "", **SIGNED[vendor]}
    signed = {"tool_calls": [CALL]}
    assert first.outputs.item.tolist() == run().outputs.item.tolist()


def test_what_one_server_signed_is_not_sent_to_another():
    said = read_messages({"role": "assistant", "content": "", **SIGNED["openrouter"]}, "http://a")
    assert to_openai(said, "http://b") == [
        {"role": "assistant", "content": "", "tool_calls": [CALL]}
    ]


def test_a_call_from_elsewhere_gets_what_gemini_and_deepseek_insist_on():
    google = "https://generativelanguage.googleapis.com/v1beta/openai"

    def signature(form):
        call = to_openai(read_messages(form(Exchange())), google)[1]["tool_calls"][0]
        return call["extra_content"]["google"]["thought_signature"]

    assert signature(openai_chat) == "skip_thought_signature_validator"
    assert (
        to_openai(
            read_messages([{"role": "assistant", "tool_calls": [CALL]}]), "https://api.deepseek.com"
        )[0]["reasoning_content"]
        == ""
    )
    assert signature(gemini) == "c2ln"


def test_anthropic_gets_its_thinking_back_through_langchain():
    chat = pytest.importorskip("langchain_anthropic").ChatAnthropic
    from aiohttp.test_utils import TestServer

    from workbench.loops import run_sync

    bodies = []
    _, calling, _, answer = anthropic(Exchange(name="find", args={}))

    async def messages(request):
        bodies.append(await request.json())
        return web.json_response((answer if bodies[1:] else calling).model_dump(mode="json"))

    app = web.Application()
    app.router.add_post("/v1/messages", messages)
    server = TestServer(app)
    run_sync(server.start_server())
    try:
        model = chat(model="claude", base_url=str(server.make_url("")), api_key="none")
        run = wb.evaluate([{"input": "Where?"}], wb.tool_agent(model, "", [find]))
    finally:
        run_sync(server.close())
    assert run.outputs.output.tolist() == ["Done."]
    thinking, call = bodies[1]["messages"][1]["content"]
    assert thinking == {"type": "thinking", "thinking": "Perhaps Sydney.", "signature": "c2ln"}
    assert (call["type"], call["id"]) == ("tool_use", "c")


def test_a_users_function_gets_a_history_as_it_was_written():
    history = [ASK, {"role": "assistant", "content": None, **SIGNED["deepseek"]}]
    seen = []
    wb.evaluate([{"history": history}], lambda messages: seen.append(messages) or "ok")
    assert seen == [history]


@pytest.mark.parametrize("key", ["input_parameters", "input", "parameters", "tool_input"])
def test_a_calls_arguments_are_read_under_any_usual_name(key):
    call = {"name": "weather", key: {"city": "Pune"}}
    row = {"input": "x", "output_tool_calls": [call], "expected_tool_calls": [{"function": call}]}
    [case] = wb.load_cases([row])
    wanted = [{"name": "weather", "args": {"city": "Pune"}}]
    assert case.output.tool_calls == case.expected_tool_calls == wanted


@pytest.mark.parametrize("column", ["output_tool_calls", "expected_tool_calls"])
def test_arguments_under_another_name_are_refused(column):
    call = {"name": "weather", "kwargs": {"city": "Pune"}}
    for given_as in call, {"function": call}:
        with pytest.raises(wb.InputError, match='unknown key "kwargs"'):
            wb.load_cases([{"input": "x", column: [given_as]}])


class Stop(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True)
    city_name: str


class Trip(BaseModel):
    full_name: str = Field(alias="fullName")
    age: int = Field(validation_alias=AliasChoices("years", "age"), serialization_alias="AGE")
    stops: dict[str, list[Stop]]


def test_a_pydantic_model_is_written_as_its_schema_has_it():
    trip = Trip(fullName="Asha", years=3, stops={"out": [Stop(city_name="Pune")]})
    checks = [
        wb.checks.json_schema(Trip),
        wb.checks.json_schema(Trip.model_json_schema(), name="b"),
    ]
    run = wb.evaluate([{"input": "q"}], lambda input: trip, checks)
    assert run.scores.passed.tolist() == [True, True]
    assert Trip.model_validate_json(run.outputs.output[0]) == trip


HELD = {
    "openai": [
        {"role": "system", "content": [{"type": "text", "text": "Be brief.", "cache_control": {}}]},
        {"role": "Human", "content": 417.0, "sent": "today"},
        {"role": "assistant", "content": None, "refusal": None, "tool_calls": [CALL]},
        {"role": "tool", "name": "find", "content": {"status": "shipped"}},
        {"role": "assistant", "tool_calls": [{"name": "find", "args": {"n": 1}}]},
        {"role": "tool", "content": [{"type": "text", "text": "lost"}]},
        {"role": "assistant", "content": [{"type": "output_text", "text": "Lost."}]},
    ],
    "image": [openai_chat(Exchange(image=True))[0], ("ai", "A dot.")],
    "langchain": [
        HumanMessage([{"type": "text", "text": "a"}, {"type": "text", "text": "b"}], name="asha"),
        AIMessage("", tool_calls=[{"name": "find", "args": {"n": 1}, "id": "c"}]),
        ToolMessage("shipped", tool_call_id="c", name="find"),
        AIMessage("Shipped."),
    ],
}
RELEASED = {
    "openai": ("246f687a0553", "9431b40a8b0f023f36839b7a", "8d3db18fce2e90f183286998"),
    "image": ("1f412d2fc47e", "f835731cb7595ed19a93a1c8", "c028640ff3ef9fcefd1b9c62"),
    "langchain": ("f540853614d6", "24c33ba1a10afb6ce7d643c2", "2e0186975a30bac3e85c7a3b"),
}


@pytest.mark.parametrize("name", HELD)
def test_ids_and_hashes_are_those_of_the_first_release(name):
    [case] = wb.load_cases([{"history": HELD[name]}])
    [talk] = wb.load_conversations([{"messages": HELD[name]}])
    assert (case.id, case_hash(case), item_hash("", talk.output)) == RELEASED[name]
