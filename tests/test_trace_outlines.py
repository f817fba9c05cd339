"""What an agent said on the way to its reply is kept, masked, cut and deleted with its trace."""

import json

import pytest
from graph_shapes import OneByOne, agent
from langchain_core.messages import HumanMessage, ToolMessage
from langchain_core.messages import convert_to_openai_messages as openai_form

import workbench as wb
from workbench.store.workspace import Workspace
from workbench.traces import calls

PHONE = "9876543210"


def traced(question=f"Refund {PHONE} then 8", redact=None):
    config = {"configurable": {"thread_id": "1"}, "callbacks": [wb.trace(redact=redact)]}
    agent(model=OneByOne).invoke({"messages": [("user", question)]}, config)
    return wb.load_traces()


def texts(traces):
    (case,) = wb.load_cases(traces)
    return [turn["content"] for turn in case.output.turns()]


def statuses(traces):
    def heard(transcript):
        return True

    one = wb.evaluate(traces, None, heard)
    whole = wb.evaluate(wb.load_conversations(traces), None, wb.checks.excludes("Now"))
    return [*one.scores["status"], *whole.scores["status"]]


def everywhere(trace):
    return json.loads(json.dumps(trace).replace(PHONE, "0"))


def by_name(trace):
    return trace | {"input": "masked", "output_tool_calls": None, "steps": None}


@pytest.mark.parametrize("hook", [everywhere, by_name])
def test_a_hook_covers_it_even_if_it_does_not_know_of_it(hook):
    traces = traced(redact=hook)
    assert PHONE not in traces.drop(columns=["id", "at"]).to_json()
    assert statuses(traces) == ["error", "error"]


def test_it_is_kept_if_a_hook_went_through_it_and_masked_something_else():
    traces = traced("Refund 8 for Ann", lambda t: json.loads(json.dumps(t).replace("Ann", "X")))
    assert texts(traces) == ["Now 8.", "refunded", "Done"]


def test_it_is_cut_as_any_text_is_and_then_not_graded(monkeypatch):
    monkeypatch.setattr(calls, "MAX_TEXT_LENGTH", 14)
    traces = traced(PHONE)
    assert "[cut: " in texts(traces)[0]
    assert statuses(traces) == ["error", "error"]


def test_it_is_deleted_with_its_trace():
    traces = traced()
    assert statuses(traces) == ["ok", "ok"]
    wb.delete_traces(thread_id="1")
    assert b"Now 8" not in Workspace.find().path.read_bytes()


def test_it_holds_no_second_copy_of_the_reply_or_a_result():
    assert texts(traced("Refund 8").assign(output="Edited")) == ["Now 8.", "refunded", "Edited"]
    assert "refunded" not in wb.load_traces()["output_outline"][0]


def test_it_survives_a_file_and_is_refused_if_damaged(tmp_path):
    traces = traced("Refund 8")
    traces.to_csv(path := tmp_path / "log.csv", index=False)
    assert texts(path) == texts(wb.load_traces(path)) == ["Now 8.", "refunded", "Done"]
    with pytest.raises(wb.InputError, match="output_outline"):
        wb.load_cases(traces.assign(output_outline='[{"role": "assis'))


def test_a_trace_without_one_is_a_reply_and_one_batch_of_calls():
    (case,) = wb.load_cases(traced().drop(columns="output_outline"))
    assert (case.output.messages, len(case.output.turns())) == ([], 4)


def test_a_logged_conversation_keeps_its_steps():
    state = agent(model=OneByOne).invoke(
        {"messages": [("user", "Refund 7 then 8")]}, {"configurable": {"thread_id": "1"}}
    )
    log = [{"at": "2027-01-04", "messages": [each.model_dump() for each in state["messages"]]}]
    assert texts(wb.load_traces(log)) == ["Now 7.", "refunded", "Now 8.", "refunded", "Done"]


def test_an_export_of_model_calls_alone_has_the_turns_that_were_last_sent():
    said, runs = [HumanMessage("Refund 7 then 8")], []
    for at in range(3):
        reply, time = OneByOne().invoke(said), f"2027-01-04T10:00:0{at}"
        run = {"id": f"r{at}", "trace_id": "t", "name": "chat", "run_type": "llm"}
        run |= {"start_time": time, "end_time": f"{time}.5", "outputs": openai_form(reply)}
        runs.append(run | {"inputs": {"messages": openai_form(said)}})
        said += [reply, *(ToolMessage("ok", tool_call_id=each["id"]) for each in reply.tool_calls)]
    assert texts(wb.load_traces(runs)) == ["Now 7.", "ok", "Now 8.", "ok", "Done"]
