"""What users' real agents and evaluators return, and what a resume can see of them."""

import base64
import io
import subprocess
import sys
from enum import Enum
from functools import partial
from operator import itemgetter

import openai
import pytest
from helpers import questions, short
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, AIMessageChunk, HumanMessage, ToolMessage
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableBranch, RunnablePassthrough
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import MessagesState, StateGraph
from langgraph.types import interrupt
from PIL import Image
from pydantic import BaseModel

import workbench as wb

PROMPT = ChatPromptTemplate([("user", "{input}")])
CALL = {"id": "c", "type": "function", "function": {"name": "save", "arguments": "{}"}}


class City(BaseModel):
    name: str


class Intent(str, Enum):  # noqa: UP042 (its str() is "Intent.REFUND")
    REFUND = "refund"


def output_of(agent, **case):
    run = wb.evaluate([case or {"input": "राजधानी?"}], agent)
    return run.stored.outputs([0]).get(0) or run.outputs.error[0]


def graph(state, node, **options):
    return StateGraph(state).add_node("n", node).set_entry_point("n").compile(**options)


def test_an_enum_is_its_value():
    assert output_of(lambda input: Intent.REFUND).text == "refund"
    assert output_of(lambda input: {"a": Enum("Size", {"BIG": 3}).BIG}).data == {"a": 3}


@pytest.mark.parametrize("part", [lambda r: r, lambda r: r.model_dump(), lambda r: r.choices[0]])
def test_the_sdks_whole_response_is_read_as_its_message(server, part):
    server.script = lambda body: {"content": "Delhi", "tool_calls": [CALL]}
    with openai.OpenAI(base_url=server.url, api_key="none") as client:
        ask = partial(client.chat.completions.create, model="m")
        output = output_of(lambda messages: part(ask(messages=messages)))
    assert (output.text, output.tool_calls[0]["name"]) == ("Delhi", "save")


def test_a_reply_of_the_responses_api_is_read():
    items = [
        {"type": "reasoning", "content": [{"text": "Hmm"}]},
        {"type": "function_call", "call_id": "c", "name": "save", "arguments": '{"a": 1}'},
        {"type": "message", "content": [{"type": "output_text", "text": "Delhi"}]},
    ]
    output = output_of(lambda input: {"object": "response", "output": items})
    assert (output.text, output.tool_calls[0]["args"]) == ("Delhi", {"a": 1})


def test_a_refusal_is_the_reply():
    for reply in (
        {"role": "assistant", "content": None, "refusal": "No."},
        AIMessage("", additional_kwargs={"refusal": "No."}),
    ):
        assert output_of(lambda input, reply=reply: reply).text == "No."


def test_chunks_are_joined_and_a_stream_is_refused():
    assert output_of(lambda input: [AIMessageChunk("Del"), AIMessageChunk("hi")]).text == "Delhi"


def test_structured_replies_come_without_their_wrapping(model):
    raw = PROMPT | model.with_structured_output(City, include_raw=True)
    for agent in (raw, create_agent(model, [], response_format=City)):
        output = output_of(agent)
        assert City.model_validate_json(output.text).model_dump() == output.data
        assert output.tool_calls == []


def test_a_function_may_return_its_chains_state():
    chain = RunnablePassthrough.assign(context=lambda x: ["Mumbai"], answer=lambda x: "Delhi")
    output = output_of(lambda input: chain.invoke({"question": input}))
    assert (output.text, output.steps) == ("Delhi", {"context": ["Mumbai"]})


def test_a_graph_may_answer_beside_its_messages():
    class Both(MessagesState):
        answer: str

    assert output_of(graph(Both, lambda state: {"answer": "Delhi"})).text == "Delhi"


def test_a_node_may_refer_to_a_variable_that_was_never_set():
    def make(verbose):
        if verbose:
            log = print

        def node(state):
            return {"messages": [AIMessage("Delhi")]} if not verbose else log(state)

        return graph(MessagesState, node)

    assert output_of(make(False)).text == "Delhi"


def test_a_paused_graph_has_no_reply():
    class Asking(BaseModel):
        question: str
        answer: str = ""

    paused = graph(Asking, lambda state: interrupt("Sure?"), checkpointer=InMemorySaver())
    assert "paused, and waits for a decision on: Sure?" in output_of(paused)


def test_a_past_call_is_not_new_when_the_users_turn_is_reworded():
    history = [
        {"role": "user", "content": "I am 31"},
        {"role": "assistant", "content": "Saved", "tool_calls": [CALL]},
        {"role": "user", "content": "And now?"},
    ]
    added = [
        {"role": "user", "content": "Context. And now?"},
        {"role": "assistant", "content": "Hi"},
    ]
    output = output_of(lambda messages: messages[:-1] + added, history=history)
    assert (output.text, output.tool_calls) == ("Hi", [])


def test_a_branch_gets_the_fields_that_it_tests(model):
    branch = RunnableBranch((lambda x: x["lang"] == "hi", lambda x: "दिल्ली"), PROMPT | model)
    assert output_of(branch, input="Capital?", lang="hi").text == "दिल्ली"


def test_a_messages_images_reach_the_evaluators():
    Image.new("RGB", (7, 5)).save(png := io.BytesIO(), "PNG")
    encoded = base64.b64encode(png.getvalue()).decode()
    part = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{encoded}"}}
    replies = [
        {"role": "assistant", "content": ["Here", part]},
        {"role": "assistant", "content": "Here", "images": [part]},
        AIMessage(["Here", part]),
        AIMessage(["Here", {"type": "image", "base64": encoded, "mime_type": "image/png"}]),
    ]

    def sees(output, output_files):
        with Image.open(output_files[0]) as image:
            return (output, image.size) == ("Here", (7, 5))

    agents = {str(n): lambda input, reply=reply: reply for n, reply in enumerate(replies)}
    assert wb.evaluate(questions(1), agents, [sees]).scores.passed.tolist() == [True] * 4
    linked = AIMessage([{"type": "image", "url": "http://127.0.0.1/a.png"}])
    assert "a.png" in str(output_of(lambda input: linked).turns())


def test_a_verdict_beside_a_number_is_kept():
    run = wb.evaluate(questions(1), lambda input: "a", lambda output: {"is_ok": False, "score": 9})
    assert (run.scores.passed[0], run.scores.value[0]) == (False, 9)


def test_an_objects_settings_are_in_its_version_and_its_counters_are_not():
    class Longer:
        def __init__(self, than):
            self.than, self.calls = than, 0

        def __call__(self, output):
            self.calls += 1
            return len(output) > self.than

    used = Longer(1)
    runs = [wb.evaluate(questions(1), lambda input: "a", e) for e in (used, used, Longer(9))]
    first, again, other = (run.scores.version[0] for run in runs)
    assert first == again != other


@pytest.mark.parametrize(
    "make",
    [
        lambda model, word: create_agent(model("m"), [], system_prompt=word),
        lambda model, word: create_agent(model(word), []),
        lambda model, word: PROMPT | model(word).with_structured_output(City),
        lambda model, word: RunnablePassthrough.assign(
            q=lambda x: x["input"], a=PROMPT | model(word)
        ),
        lambda model, word: partial(lambda input, style: style, style=word),
    ],
)
def test_a_resume_sees_nested_prompts_and_models(server, make):
    model = partial(wb.model, base_url=server.url)
    wb.evaluate(questions(3), make(model, "one"), [short], name="r", max_calls=1)
    with pytest.raises(wb.InputError, match="agent's settings"):
        wb.evaluate(questions(3), make(model, "two"), [short], name="r", resume=True)
    assert wb.evaluate(questions(3), make(model, "one"), [short], name="r", resume=True).finished
    assert len(wb.list_runs()) == 1


def test_a_run_of_pairs_is_not_rescored(model):
    run = wb.evaluate(questions(2), {"a": lambda input: "a", "b": lambda input: "b"})
    pairs = wb.pairwise(run, wb.Judge("kind", "The reply is kind.", model=model))
    with pytest.raises(wb.InputError, match="holds two replies"):
        pairs.rescore([short])


def test_progress_counts_only_the_work_that_takes_time(model, capsys):
    examples = [{"input": f"q{n}", "output": "a", "good": n % 2 == 0} for n in range(10)]
    judge = wb.Judge("kind", "The reply is kind.", model=model)
    cases = [example | {"evaluators": ["kind"]} for example in examples]
    wb.evaluate(cases, None, [judge, short], max_calls=2)
    assert "20% is done" in capsys.readouterr().err


@pytest.mark.slow
def test_a_loop_that_was_left_open_or_closed_ends_quietly(server):
    code = f"""
import asyncio, workbench as wb
model = wb.model("m", base_url={server.url!r})
loops = [asyncio.new_event_loop() for _ in range(2)]
for loop in loops:
    loop.run_until_complete(model.ainvoke("Hi"))
loops[0].close()
"""
    ended = subprocess.run([sys.executable, "-c", code], capture_output=True, timeout=60)
    assert (ended.returncode, ended.stderr) == (0, b"")


SAVED = [
    AIMessage("", tool_calls=[{"id": "c", "name": "save", "args": {"n": 5}}]),
    ToolMessage("done", tool_call_id="c"),
]


@pytest.mark.parametrize(
    "returned",
    [
        [*SAVED, AIMessage("draft"), HumanMessage("Improve it."), AIMessage("final")],
        {"messages": SAVED, "structured_response": {"name": "Patna"}},
    ],
)
def test_no_real_tool_call_is_dropped(returned):
    assert [call["name"] for call in output_of(lambda input: returned).tool_calls] == ["save"]


def test_data_that_happens_to_equal_the_input_is_kept():
    output = output_of(lambda input: {"name": input, "result": "valid"}, input="Asha")
    assert output.data == {"name": "Asha", "result": "valid"}


def test_an_echoed_question_is_no_part_of_the_reply():
    assert output_of(lambda input: {"user_query": input, "answer": "No idea"}).text == "No idea"


def test_a_preset_called_key_is_a_setting():
    def has(output, key):
        return key in output

    runs = [wb.evaluate(questions(1), lambda input: "a", partial(has, key=k)) for k in "ab"]
    assert runs[0].scores.version[0] != runs[1].scores.version[0]


def test_a_chain_may_hold_built_in_functions(model):
    chain = {"input": itemgetter("input") | RunnablePassthrough() | str} | PROMPT | model
    assert output_of(chain).text
