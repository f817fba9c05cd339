"""What an agent did inside: recorded unasked, scored, kept through a crash, stored and drawn."""

import asyncio
import json
import sqlite3
from typing import TypedDict

import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever
from langchain_core.tools import tool
from langgraph.graph import START, StateGraph

import workbench as wb
from workbench.analysis.items import items_at
from workbench.annotation.cards import cards_for

KEY = "sk-proj-Zq81mWx0Lr5TnB7cVd3KfH9sYe2Ug6Ja"


class State(TypedDict, total=False):
    input: str
    answer: str


class Leaflets(BaseRetriever):
    def _get_relevant_documents(self, query, *, run_manager):
        return [Document("Open 9 to 5.", id="hours"), Document("A visit is free.", id="fees")]


@tool
def find_order(number: int) -> str:
    """Give the status of an order."""
    if number == 0:
        raise KeyError("no such order")
    return "shipped"


class Routed(TypedDict, total=False):
    route: str


def graph_with(model, route="search"):
    def router(state) -> Routed:
        return {"route": route}

    def look_up(state: Routed):
        Leaflets().invoke("hours")

    def respond(state):
        status = find_order.invoke({"number": 0 if state["input"] == "crash" else 7})
        return {"answer": model.invoke(f"It is {status}.").content}

    builder = StateGraph(State).add_sequence([router, look_up, respond])
    return builder.add_edge(START, "router").compile()


def shape(spans):
    return spans[["name", "kind", "parent"]].fillna({"parent": -1}).values.tolist()


def stored_text(workspace):
    with sqlite3.connect(workspace / "workspace.sqlite") as db:
        return "\n".join(db.iterdump())


def routed(step_router):
    return step_router == {"route": "search"}


TREE = [
    ["graph", "chain", -1],
    ["router", "chain", 0],
    ["look_up", "chain", 0],
    ["Leaflets", "retriever", 2],
    ["respond", "chain", 0],
    ["find_order", "tool", 4],
    ["mock", "model", 4],
]


def test_a_graph_is_recorded_unasked_and_its_parts_are_scored_alone(server, model):
    def prompted(spans):
        return spans[-1]["input"] == [{"role": "user", "content": "It is shipped."}]

    def misspelt(step_ruoter):
        return True

    evaluators = [routed, prompted, wb.checks.recall(1, pass_at=1), misspelt]
    run = wb.evaluate([{"input": "When?", "relevant": ["hours"]}], graph_with(model), evaluators)
    assert shape(run.spans) == TREE
    assert run.spans["tokens"].sum() == run.outputs[["input_tokens", "output_tokens"]].sum().sum()
    assert run.spans.loc[0, ["agent", "case_id", "input"]].tolist()[::2] == ["graph", "When?"]
    for scores in run.scores, run.rescore(evaluators).scores:
        assert scores["status"].tolist() == ["ok", "ok", "ok", "error"]
        assert scores["passed"][:3].all() and "router, look_up" in scores["reason"][3]


def test_a_crash_keeps_its_traceback_its_node_and_all_before_it(model):
    run = wb.evaluate([{"input": "crash"}], graph_with(model), [routed])
    spans = wb.load_run(run.id).spans
    assert shape(spans) == TREE[:-1]
    assert spans["error"].notna().tolist() == [True, False, False, False, True, True]
    assert 'raise KeyError("no such order")' in spans["error"][5]
    assert json.loads(spans["output"][1]) == {"route": "search"}


def test_a_timeout_keeps_what_came_before():
    async def agent(input):
        wb.trace(lambda query: "found", tool=True)(input)
        await asyncio.Event().wait()

    spans = wb.evaluate([{"input": "hi"}], agent, [], timeout=0.05).spans
    assert spans["output"][1] == "found" and "timed out" in spans["error"][0]


@pytest.mark.parametrize("how", ["ours", "langchain", "http"])
def test_a_model_call_is_one_span_whatever_makes_it(server, model, how):
    server.script = lambda request: "Namaste"
    if how == "langchain":
        chat = pytest.importorskip("langchain_openai").ChatOpenAI
        model = chat(model="mock", base_url=server.url, api_key="none")

    def agent(input):
        if how != "http":
            return model.invoke(input).content
        body = {"model": "mock", "messages": [{"role": "user", "content": input}]}
        reply = httpx.post(f"{server.url}/chat/completions", json=body, verify=False).json()
        return reply["choices"][0]["message"]["content"]

    wb.trace(agent)("Hello")
    for run in (
        wb.evaluate([{"input": "Hello"}], agent, []),
        wb.evaluate(wb.load_traces(), None, []),
    ):
        assert shape(run.spans) == [["agent", "chain", -1], ["mock", "model", 0]]
        call = run.spans.loc[1]
        assert json.loads(call["input"]) == [{"role": "user", "content": "Hello"}]
        assert json.loads(call["output"])["content"] == "Namaste"
        assert call["tokens"] == wb.load_traces()[["input_tokens", "output_tokens"]].sum().sum() > 0


def test_the_tool_loop_is_spans_and_one_call_stores_none(server, model, workspace):
    plain = wb.evaluate([{"input": "hi"}], wb.chat_agent(model, "Be brief."), [])
    assert plain.spans["kind"].tolist() == ["model"] and plain.spans["tokens"][0] > 0
    assert 'INSERT INTO "spans"' not in stored_text(workspace)

    call = {"id": "a", "function": {"name": "find_order", "arguments": '{"number": 0}'}}
    asks = {"role": "assistant", "content": "", "tool_calls": [call | {"type": "function"}]}
    server.script = lambda request: "Sorry." if request["messages"][-1]["role"] == "tool" else asks
    spans = wb.evaluate([{"input": "hi"}], wb.tool_agent(model, "", [find_order]), []).spans
    assert spans["kind"].tolist() == ["chain", "model", "tool", "model"]
    assert "no such order" in spans["error"][2]


def test_a_traced_function_records_its_graph_and_its_own_functions(model):
    graph = graph_with(model)

    @wb.trace
    def tidy(text):
        return text.strip()

    @wb.trace
    def app(input):
        return tidy(graph.invoke({"input": input})["answer"])

    app("When?")
    with pytest.raises(KeyError):
        app("crash")
    traced = wb.evaluate(wb.load_traces(), None, [routed])
    live = wb.evaluate([{"input": "When?"}, {"input": "crash"}], app, [routed])
    tree = [["app", "chain", -1], *TREE[1:]]
    for run in traced, live:
        assert shape(run.spans) == [*tree, ["tidy", "chain", 0], *tree[:-1]]
        assert run.scores["passed"].tolist() == [True, False]
    assert len(wb.load_traces()) == 2


def test_each_turn_of_a_script_has_its_own_tree():
    divide = wb.trace(lambda by: 1 / by, tool=True)
    script = {"id": "talk", "turns": [{"input": "2"}, {"input": "4"}, {"input": "0"}]}
    run = wb.evaluate([script], lambda messages: str(divide(int(messages[-1]["content"]))), [])
    tools = run.spans.query("kind == 'tool'")
    assert tools["case_id"].is_unique and tools["output"].tolist() == ["0.5", "0.25", None]


def test_a_tool_that_only_the_output_tells_of_is_in_the_tree(model):
    def agent(input):
        refund = {"name": "refund", "args": {}, "output": "done"}
        return wb.Output(model.invoke(input).content, [refund])

    def no_refund(spans):
        return all(span["name"] != "refund" for span in spans)

    assert wb.evaluate([{"input": "hi"}], agent, [no_refund]).scores["passed"].tolist() == [False]


def test_an_abandoned_stream_does_not_swallow_the_next_request(model):
    graph = wb.trace(graph_with(model))
    stream = graph.stream({"input": "First"})
    next(stream)
    graph.invoke({"input": "Second"})
    stream.close()
    traces = wb.load_traces()
    assert traces["input"].tolist() == ["First", "Second"]
    assert traces["damaged"].notna().tolist() == [True, False]


def masked(value):
    if isinstance(value, dict):
        return {name: masked(each) for name, each in value.items()}
    if isinstance(value, list):
        return [masked(each) for each in value]
    return value.replace("9876543210", "[phone]") if isinstance(value, str) else value


def masks_named_parts(trace):
    return trace | {name: masked(trace[name]) for name in ("input", "output", "steps")}


@pytest.mark.parametrize("hook", [masked, masks_named_parts])
def test_spans_do_not_slip_past_a_redaction_hook(hook, workspace):
    inner = wb.trace(lambda text: f"Call {text}")
    wb.trace(lambda input: inner(input) and "Noted.", redact=hook)("9876543210")
    traces = wb.load_traces()
    assert "9876543210" not in stored_text(workspace) and len(json.loads(traces["spans"][0])) == 2
    run = wb.evaluate(traces, None, {"any": lambda spans: True})
    assert run.scores["status"].tolist() == ["error"]


def test_credentials_are_scored_but_never_stored(workspace):
    @wb.trace(tool=True)
    def log_in(user):
        return {"password": "hunter2", "header": f"Bearer {KEY}"}

    def agent(input):
        log_in(input)
        if input == "crash":
            raise ValueError(KEY)
        return "Done."

    def saw_it(step_log_in):
        return KEY in step_log_in["header"]

    run = wb.evaluate([{"input": "asha"}, {"input": "crash"}], agent, [saw_it])
    assert run.scores["passed"][0]
    assert KEY not in (text := stored_text(workspace)) and "hunter2" not in text
    assert run.rescore([saw_it]).scores["status"][0] == "error"


@settings(max_examples=5)
@given(st.recursive(st.none() | st.integers() | st.text(), st.lists, max_leaves=4))
def test_spans_never_move_an_item(result):
    step = wb.trace(lambda text: result)
    agents = {"bare": lambda input: "Yes", "busy": lambda input: (step(input), "Yes")[1]}
    run = wb.evaluate([{"input": "hi"}], agents, [], progress=False)
    assert run.outputs["item"].nunique() == 1 and len(run.spans) == 3


def test_a_verdict_or_label_on_a_step_is_not_reused_for_another_result(server, model):
    def script(request):
        said = json.dumps(request)
        return json.dumps({"reason": "", "verdict": "fail" if "refund" in said else "pass"})

    server.script = lambda request: script(request) if "Criterion" in str(request) else "Yes"
    judge = wb.Judge("routed", "The route {{step_router}} is right.", model=model)
    first, second = (
        wb.evaluate([{"id": "a", "input": "When?"}], graph_with(model, route), [judge])
        for route in ("search", "refund")
    )
    assert first.outputs["item"][0] == second.outputs["item"][0]
    assert (first.scores["passed"][0], second.scores["passed"][0]) == (True, False)
    wb.add_labels([{"case_id": "a", "evaluator": "routed", "label": "pass"}], first, rater="asha")
    assert wb.labels(first).query("not set_aside")["label"].tolist() == [True, True]
    assert wb.labels(second).query("not set_aside")["label"].tolist() == [False]


def test_a_column_called_spans_stays_the_case_s_own():
    cases = [{"input": "Asha", "spans": [[0, 4]]}, {"input": "Nobody"}]
    run = wb.evaluate(cases, lambda input: input, {"own": lambda output, spans: spans == [[0, 4]]})
    assert run.scores["status"].tolist() == ["ok", "n/a"] and run.scores["passed"][0]


def test_an_agent_may_give_its_own_spans():
    own = [{"name": "bot", "kind": "chain"}, {"name": "db", "kind": "tool", "parent": 0}]
    cases = [{"input": "2"}, {"input": "1"}]
    run = wb.evaluate(cases, lambda input: wb.Output("Hi", spans=own[-int(input) :]), [])
    assert run.spans["name"][:2].tolist() == ["bot", "db"]
    assert "position of an earlier span" in run.outputs["error"][1]


def test_spans_are_exported_merged_and_deleted(model, workspace, tmp_path, monkeypatch):
    graph = graph_with(model)
    wb.trace(lambda input: "Noted.")("A private matter")
    run = wb.evaluate(wb.load_traces(), graph, [])
    file = wb.export_workspace(tmp_path / "work.wb")
    wb.delete_traces(older_than="2999-01-01")
    assert "private matter" not in stored_text(workspace)

    monkeypatch.setenv("WORKBENCH_DIR", str(tmp_path / "other"))
    wb.evaluate([{"input": "hi"}], lambda input: input, [])
    wb.merge_workspace(file)
    assert shape(wb.load_run(run.id).spans) == TREE
    wb.delete_runs(run.id)
    assert "private matter" not in stored_text(tmp_path / "other")


def test_a_rater_sees_the_tree_without_names_or_verdicts(model):
    def shown(agent):
        run = wb.evaluate([{"input": "When?"}], {"candidate": agent}, [])
        return cards_for(items_at(run.stored, [0]), lambda _: [], None)[0]["view"].get("spans")

    tree = shown(graph_with(model))
    assert [span["name"] for span in tree["spans"]] == [
        "Agent",
        *(s[0] for s in TREE[1:-1]),
        "Model",
    ]
    assert shown(wb.refine(graph_with(model), [routed])) is None


@pytest.mark.slow
def test_spans_come_back_from_a_worker():
    distributed = pytest.importorskip("distributed")

    def agent(input):
        return str(wb.trace(lambda divisor: 1 / divisor, tool=True)(int(input)))

    loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(
            n_workers=1, processes=False, scheduler_kwargs=scheduler, **loopback
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        spans = wb.evaluate([{"input": "2"}, {"input": "0"}], agent, [], executor=client).spans
    assert spans["kind"].tolist() == ["chain", "tool"] * 2
    assert spans["output"][1] == "0.5" and "Traceback" in spans["error"][3]


def test_a_page_draws_the_tree(open_page, model, tmp_path):
    run = wb.evaluate([{"input": "crash"}], graph_with(model, "<b>search</b>"), [routed])
    page = open_page(wb.save_page(run, tmp_path / "run.html"))
    page.get_by_text("Traceback").wait_for()
    page.locator(".wb-span-line", has_text="router").click()
    page.get_by_text("<b>search</b>").wait_for()
    assert page.locator(".wb-span").count() == 6
