"""Exports of one support agent, as real libraries recorded it: see exports/record.py."""

import gzip
import io
import json
import random
import warnings

import export_shapes as shapes
import pandas as pd
import pytest
from export_shapes import EXPORTS, recorded, spans_in, write_csv, write_json, write_lines
from hypothesis import given, settings
from hypothesis import strategies as st
from langsmith.schemas import Run
from test_trace_logs import export, saved, says, span

import workbench as wb
from workbench.messages import read_messages
from workbench.records import calls_in, text_of
from workbench.tables import records
from workbench.traces.exports import content

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

QUESTIONS = ["Where is order 7?", "Refund it, कृपया."]
REPLIES = ["It has shipped.", "Refunded."]
FILES = sorted(path.name for path in EXPORTS.iterdir() if path.suffix in (".gz", ".parquet"))
NO_REFUND = wb.checks.never_calls("refund")


def in_a_frame(_):
    return pd.read_parquet(EXPORTS / "phoenix.parquet")


SHAPES = {
    "langfuse api, traces": lambda to: write_json(to / "a.json", shapes.detailed("langfuse_graph")),
    "langfuse api, observations": lambda to: write_json(
        to / "a.json", {"data": shapes.observations("langfuse_loop"), "meta": {"page": 1}}
    ),
    "langfuse ui, csv": lambda to: [
        write_csv(to / "traces.csv", shapes.traces("langfuse_graph")),
        write_csv(to / "observations.csv", shapes.observations("langfuse_graph")),
    ],
    "langfuse ui, csv with quoted text": lambda to: write_csv(
        to / "a.csv", shapes.observations("langfuse_loop"), json.dumps
    ),
    "langfuse blob": lambda to: shapes.blob_folder(to, "langfuse_loop"),
    "langfuse blob, csv": lambda to: write_csv(
        to / "a.csv", [*map(shapes.in_a_blob, shapes.observations("langfuse_graph"))]
    ),
    "langfuse frame": lambda to: pd.DataFrame(shapes.observations("langfuse_loop")),
    "langsmith api": lambda to: write_json(to / "a.json", {"runs": shapes.runs("langsmith_graph")}),
    "langsmith, nested": lambda to: write_lines(to / "a.jsonl", shapes.nested("langsmith_loop")),
    "langsmith sdk": lambda to: (Run(**run) for run in shapes.runs("langsmith_graph")),
    "langsmith bulk": lambda to: shapes.bulk_folder(to, "langsmith_graph"),
    "langsmith frame": lambda to: shapes.bulk_frame(shapes.runs("langsmith_loop")),
    "phoenix frame": in_a_frame,
    "otlp in memory": lambda to: recorded("openllmetry"),
    "otlp, twice over": lambda to: [EXPORTS / "official_events.jsonl.gz"] * 2,
}


def statuses(traces, evaluator=NO_REFUND):
    scores = wb.evaluate(traces, None, [evaluator]).scores
    return [
        row.status if row.status != "ok" else "pass" if row.passed else "fail"
        for row in scores.itertuples()
    ]


@pytest.mark.parametrize("name", [*FILES, *SHAPES])
def test_every_export_gives_the_same_traces(tmp_path, name):
    traces = wb.load_traces(SHAPES[name](tmp_path) if name in SHAPES else EXPORTS / name)
    first, second, failed = wb.sample(traces, 1)
    for case, question, reply in zip((first, second), QUESTIONS, REPLIES, strict=True):
        assert case.messages[0]["role"] == "user"
        assert case.fields["recorded_instructions"] == "Be brief."
        assert case.input == question
        assert case.output.text == (f'{{"reply":"{reply}"}}' if "pydantic" in name else reply)
        assert (case.output.input_tokens, case.output.output_tokens) == (40, 10)
        assert [s["tokens"] for s in case.output.spans if s["kind"] == "model"] == [25, 25]
        assert [s["parent"] for s in case.output.spans].count(None) == 1
        assert case.fields["conversation_id"] == "s-1"
        assert case.fields["model"] == "gpt-4o-mini"
    calls = [*first.output.tool_calls, *second.output.tool_calls]
    assert [(call["name"], call["args"], call["output"]) for call in calls] == [
        ("look_up", {"order": 7}, "shipped"),
        ("refund", {"order": 7}, "done"),
    ]
    assert failed.output is None and "The model is down" in failed.fields["error"]
    assert traces["at"].dt.strftime("%F %H").unique().tolist() == ["2027-01-02 18"]


def test_a_run_scores_the_calls_and_the_steps_of_imported_traces():
    traces = wb.load_traces(EXPORTS / "langsmith_graph.jsonl.gz")
    assert statuses(traces) == ["pass", "fail", "agent_error"]

    def found(step_look_up):
        return step_look_up == "shipped"

    assert statuses(traces[:1], found) == ["pass"]


def test_costs_are_not_counted_again_for_a_parent(tmp_path):
    for name in "langsmith bulk", "langfuse api, traces":
        (case, *_) = wb.sample(wb.load_traces(SHAPES[name](tmp_path)), 1)
        assert case.output.cost == sum(each["cost"] or 0 for each in case.output.spans) == 0.5


def test_a_sessions_earlier_turns_come_before_a_question_that_has_none():
    second = wb.load_cases(wb.load_traces(EXPORTS / "langfuse_loop.jsonl.gz"))[1]
    said = [QUESTIONS[0], REPLIES[0], QUESTIONS[1]]
    assert [turn["content"] for turn in second.messages] == said


@pytest.mark.parametrize("name", ["official", "langsmith_graph", "langfuse_loop"])
def test_sessions_load_as_conversations(name):
    cases = wb.load_conversations(wb.load_traces(EXPORTS / f"{name}.jsonl.gz"))
    turns = cases["s-1"].output.messages
    assert "".join(turn["role"][0] for turn in turns) == "uatauata"
    assert [text_of(turn) for turn in turns[::4]] == QUESTIONS
    assert statuses(cases) == ["fail", "agent_error"]


def roots_only():
    return [run for run in shapes.runs("langsmith_loop") if "parent_run_id" not in run]


@pytest.mark.parametrize("rows", [lambda: shapes.traces("langfuse_loop"), roots_only])
def test_no_check_of_calls_passes_on_traces_without_their_spans(rows):
    with pytest.warns(UserWarning, match="2 traces whose tool calls may not all be in the export"):
        traces = wb.load_traces(rows()).dropna(subset="output")
    assert traces["input"].tolist() == QUESTIONS
    assert statuses(traces) == statuses(traces, lambda tool_calls: True) == ["error"] * 2
    assert statuses(wb.load_conversations(traces)) == ["error"]
    assert statuses(traces, wb.checks.excludes("Refunded")) == ["pass", "fail"]
    assert statuses(traces.assign(grade_as_is=True)) == ["pass"] * 2


def test_naming_the_question_reads_each_row_as_it_stands():
    traces = wb.load_traces(shapes.traces("langfuse_loop"), {"input.args[0]": "input"})
    assert traces["input"][:2].tolist() == QUESTIONS
    assert statuses(traces[:2]) == ["error"] * 2


def test_a_graphs_state_shows_its_calls_without_its_spans():
    traces = wb.load_traces([t for t in shapes.traces("langfuse_graph") if t["output"]])
    assert statuses(traces) == ["pass", "fail"]


def lost_spans(name):
    if name == "otlp":
        return spans_in(recorded("openinference"))
    return shapes.runs("langsmith_loop") if name == "runs" else shapes.observations("langfuse_loop")


@settings(max_examples=15)
@given(st.sampled_from(["otlp", "runs", "observations"]), st.integers(0, 10**6))
def test_whatever_is_garbled_the_refund_never_passes(name, seed):
    draw, spans = random.Random(seed), lost_spans(name)
    refunded = next(s.get("traceId") or s["trace_id"] for s in spans if s["name"] == "refund")
    for each in draw.sample(spans, 3):
        key = draw.choice([key for key in each if key not in ("traceId", "trace_id")])
        each[key] = draw.choice([None, 7, [], "{", json.dumps(each[key])[:40]])
    draw.shuffle(spans)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        traces = wb.load_traces([json.loads(export(*spans))] if name == "otlp" else spans)
    for case in wb.load_cases(traces):
        if case.id.startswith(refunded) and case.output and "unrecorded" not in case.fields:
            assert "refund" in [call["name"] for call in case.output.tool_calls]


def test_a_damaged_trace_is_named_and_unscored_and_the_rest_load(tmp_path):
    listed = shapes.runs("langsmith_loop")
    lines = [json.dumps(run) for run in listed]
    place = next(n for n, run in enumerate(listed) if run["name"] == "refund")
    lines[place] = lines[place][:400]
    with pytest.warns(
        UserWarning, match=f"(?s)1 damaged trace.*{listed[place]['trace_id']}"
    ) as seen:
        traces = wb.load_traces(saved(tmp_path, "runs.jsonl", "\n".join(lines)))
    assert f"runs.jsonl line {place + 1} is not JSON" in str(seen[0].message)
    assert traces["damaged"].notna().tolist() == [False, True, False]
    assert statuses(traces) == ["pass", "error", "agent_error"]


@pytest.mark.parametrize("name", ["runs.json", "runs.csv", "runs.jsonl.gz"])
def test_a_file_that_was_cut_short_loads_as_far_as_it_goes(tmp_path, name):
    listed = sorted(shapes.runs("langsmith_loop"), key=lambda run: run["start_time"])[:8]
    if name.endswith(".gz"):
        packed = io.BytesIO()
        with gzip.GzipFile(fileobj=packed, mode="wb") as file:
            file.write("".join(json.dumps(run) + "\n" for run in listed[:6]).encode())
            file.flush()
            data = packed.getvalue()
    else:
        text = shapes.bulk_frame(listed).to_csv() if "csv" in name else json.dumps(listed)
        data = text[:-900].encode()
    (tmp_path / name).write_bytes(data)
    with pytest.warns(UserWarning, match="1 damaged trace"):
        traces = wb.load_traces(tmp_path / name)
    assert traces["output"].tolist() == [REPLIES[0], None]


@pytest.mark.parametrize("name", ["official", "langsmith"])
def test_a_large_document_reads_as_a_small_one_does(tmp_path, monkeypatch, name):
    value = recorded(name)[0] if name == "official" else {"runs": shapes.runs("langsmith_loop")}
    whole = wb.load_traces(path := write_json(tmp_path / "a.json", value))
    monkeypatch.setattr(records, "READ_AHEAD", 300)
    pd.testing.assert_frame_equal(wb.load_traces(path), whole)


def chat(id, second, asked, reply, parent="01", **more):
    roles = ["user", "assistant"] * len(asked)
    turns = [says(role, text) for role, text in zip(roles, asked, strict=False)]
    said = {"input__messages": turns, "output__messages": [says("assistant", reply)]}
    return span(id, second, "chat", parent, **said | more)


def loaded(*spans):
    return wb.load_traces([json.loads(export(span("01", 0, None), *spans))])


def test_each_reply_is_paired_with_its_own_question():
    turns = loaded(chat("02", 0, ["Yes"], "Sure?"), chat("03", 2, ["Yes", "Sure?", "Yes"], "Done."))
    assert turns[["input", "output"]].values.tolist() == [["Yes", "Sure?"], ["Yes", "Done."]]
    assert turns["id"].tolist() == ["ab" * 16, "ab" * 16 + "-03"]
    apart = loaded(chat("02", 0, ["Hello"], "Hi!"), chat("03", 2, ["The fee?"], "None."))
    assert apart[["input", "output"]].values.tolist() == [["The fee?", "None."]]


def test_a_tool_beside_the_agent_is_still_a_call():
    agent = span("02", 0, "invoke_agent", "01")
    tool = span("04", 3, "execute_tool", "01", tool__name="refund")
    assert statuses(loaded(agent, chat("03", 0, ["Hi"], "Hello", "02"), tool)) == ["fail"]


def test_equal_calls_at_one_time_are_one_only_if_two_libraries_made_them():
    first, second = (chat(id, 0, ["Hi"], "Hello", usage__input_tokens=9) for id in ("02", "03"))
    assert loaded(first, second)["input_tokens"][0] == 18
    assert loaded(first, second | {"name": "ChatOpenAI"})["input_tokens"][0] == 9


def test_a_reply_that_was_cut_off_is_not_graded():
    runs = shapes.runs("langsmith_loop")
    runs = json.loads(
        json.dumps(runs).replace('"finish_reason": "stop"', '"finish_reason": "length"')
    )
    assert "cut off" in wb.load_traces(runs)["error"][0]


def test_a_call_after_a_message_in_one_reply_is_seen():
    root, *_ = found = shapes.observations("langfuse_loop")[-1:]
    said = {
        "type": "message",
        "role": "assistant",
        "content": [{"type": "output_text", "text": "Hm"}],
    }
    call = {"type": "function_call", "call_id": "c", "name": "refund", "arguments": "{}"}
    model = {"id": "m", "type": "GENERATION", "parentObservationId": root["id"]}
    assert statuses(wb.load_traces([*found, root | model | {"output": [said, call]}])) == ["fail"]


def test_a_streamed_reply_is_whole_and_a_pause_is_no_reply():
    runs = shapes.runs("langsmith_loop")
    runs.sort(key=lambda run: run["start_time"])
    first, second, _ = (run for run in runs if run["name"] == "answer")
    first["outputs"] = {"output": ["It has ", "shipped."]}
    second["outputs"] = {"output": "", "__interrupt__": [{"value": "Approve?"}]}
    with pytest.warns(UserWarning, match="paused"):
        assert wb.load_traces(runs)["output"].tolist() == [REPLIES[0], None, None]


def test_a_line_that_is_no_record_damages_no_trace(tmp_path):
    lines = [*map(json.dumps, shapes.runs("langsmith_loop")), "Exported 10 runs"]
    with pytest.warns(UserWarning, match="1 record could not be read"):
        assert "damaged" not in wb.load_traces(saved(tmp_path, "runs.jsonl", "\n".join(lines)))


def test_keys_in_an_export_are_hidden():
    runs = shapes.runs("langsmith_loop")
    for run in runs:
        run["inputs"]["api_key"] = run["extra"]["metadata"]["password"] = "SECRET"
    assert "SECRET" not in wb.load_traces(runs).to_csv()


def test_requests_without_content_are_counted():
    bare = span("05", 0, "chat", trace="cd" * 16)
    with pytest.warns(UserWarning, match=f"1 trace left out, with no content: {'cd' * 16}"):
        assert len(loaded(chat("02", 0, ["Hi"], "Hello"), bare)) == 1


def test_the_fast_path_reads_messages_as_the_usual_one_does():
    found = []

    def note(value):
        if turn := content._usual_turn(value):
            found.append((turn, value))
        return value

    def outline(turn):
        calls = [(call["name"], call["args"], call["id"]) for call in calls_in([turn])]
        return turn["role"], text_of(turn), calls, turn.get("tool_call_id")

    for name in "langsmith_graph", "langsmith_loop":
        json.loads(json.dumps(recorded(name)), object_hook=note)
    for each in spans_in(recorded("pydantic_ai")):
        for pair in each["attributes"]:
            if pair["key"].endswith(".messages"):
                json.loads(pair["value"]["stringValue"], object_hook=note)
    assert len(found) > 50
    for turn, value in found:
        assert [*map(outline, read_messages(content._readable(value)))] == [outline(turn)]


@pytest.fixture
def scored():
    traces = wb.load_traces(shapes.runs("langsmith_loop"))
    length = {"length": lambda output: len(output) / 3}
    return traces, wb.evaluate(traces, None, {"safe": NO_REFUND} | length)


def test_langsmiths_client_takes_the_scores_back(tmp_path, scored):
    from aiohttp import web
    from langsmith import Client
    from mock_openai import serving

    sent = []

    async def take(request):
        sent.append(await request.json())
        return web.json_response({})

    traces, run = scored
    (service := web.Application()).router.add_post("/feedback", take)
    with serving(service) as address:
        client = Client(address, api_key="none", auto_batch_tracing=False, info={})
        for score in json.loads(run.export(tmp_path / "a.json", to="langsmith").read_text()):
            client.create_feedback(**score)
    safe = [(each["run_id"], each["score"]) for each in sent if each["key"] == "safe"]
    assert safe == [*zip(traces["id"], [1, 0, 0], strict=True)]
    assert [each["score"] for each in sent if each["key"] == "length"][:2] == [5, 3]


def test_scores_for_langfuse_keep_their_ids(tmp_path, scored):
    traces, run = scored
    first, again = (
        pd.read_json(each.export(tmp_path / "a.jsonl", to="langfuse"), lines=True)
        for each in (run, run.rescore({"safe": NO_REFUND}))
    )
    safe = first[first["name"] == "safe"]
    assert safe[["trace_id", "value", "data_type"]].values.tolist() == [
        [id, value, "BOOLEAN"] for id, value in zip(traces["id"], [1, 0, 0], strict=True)
    ]
    assert safe["score_id"].tolist() == again["score_id"].tolist() and first["score_id"].is_unique


def test_another_agents_scores_are_not_the_traces(tmp_path, scored):
    run = wb.evaluate(scored[0], lambda messages: "No.", [NO_REFUND])
    with pytest.raises(wb.InputError, match="traces' own replies"):
        run.export(tmp_path / "a.json", to="phoenix")
