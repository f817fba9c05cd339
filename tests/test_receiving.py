import gzip
import json
import os
import random
import re
import subprocess
import sys
import urllib.error
import urllib.request
import zlib
from pathlib import Path

import pytest
from helpers import stored_bytes
from pandas.testing import assert_frame_equal

import workbench as wb
from workbench.cli import main
from workbench.store.workspace import Workspace
from workbench.traces import receiver as receiving

KEY = "sk-proj-Zx81kQp0Lm3Nv7Rt2Yw5Ab9Cd4"
NOON = 1_790_000_000 * 10**9


@pytest.fixture
def receiver(monkeypatch):
    monkeypatch.delenv(receiving.TOKEN_VARIABLE, raising=False)
    started = receiving.Receiver(Workspace.find(), "127.0.0.1", 0)
    yield started
    started.stop()


def post(receiver, body, path="/v1/traces", **headers):
    given = {"Authorization": f"Bearer {receiver.token}", "Content-Type": "application/json"}
    given |= {name.replace("_", "-"): value for name, value in headers.items()}
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(urllib.request.Request(receiver.url + path, body, given)) as response:
            return response.status, response.read()
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.read()


def said(role, text):
    return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])


def span(trace, id, parent, attributes):
    return {
        "traceId": f"{trace:032x}",
        "spanId": f"{id:016x}",
        "parentSpanId": f"{parent:016x}" if parent else "",
        "name": f"step {id}",
        "startTimeUnixNano": str(NOON + trace * 10**9 + id * 10**6),
        "endTimeUnixNano": str(NOON + trace * 10**9 + (100 - id) * 10**6),
        "attributes": [{"key": k, "value": {"stringValue": v}} for k, v in attributes.items()],
    }


def request_of(trace, question="Refund A1", **more):
    chat = {
        "gen_ai.operation.name": "chat",
        "gen_ai.input.messages": said("user", question),
        "gen_ai.output.messages": said("assistant", f"Done {trace}"),
    }
    tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "refund"}
    root = {"gen_ai.operation.name": "invoke_agent"} | more
    return [span(trace, 1, 0, root), span(trace, 2, 1, tool), span(trace, 3, 1, chat)]


def export(spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}


APPLICATION = """
import json
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

provider = TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter()))
start = provider.get_tracer("shop").start_as_current_span
said = lambda role, text: json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])
with start("support", attributes={"gen_ai.operation.name": "invoke_agent", "plan": "gold"}):
    with start("chat", attributes={
        "gen_ai.operation.name": "chat",
        "gen_ai.usage.input_tokens": 12,
        "gen_ai.input.messages": said("user", "पैसे कब मिलेंगे?"),
        "gen_ai.output.messages": said("assistant", "कल"),
    }):
        pass
"""


@pytest.mark.slow
def test_the_real_sdk_sends_traces_with_the_two_printed_variables(workspace):
    pytest.importorskip("opentelemetry.exporter.otlp.proto.http")
    command = [sys.executable, "-m", "workbench.cli", "serve", "--traces", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            printed = ""
            while "Ctrl+C" not in printed and (line := server.stdout.readline()):
                printed += line
            exports = re.findall("^export .*", printed, re.M)
            assert len(exports) == 2 and "http://127.0.0.1:" in exports[0]
            script = "\n".join([*exports, '"$0" -c "$1"'])
            for extra in {}, {"OTEL_EXPORTER_OTLP_COMPRESSION": "gzip"}:
                run = ["sh", "-c", script, sys.executable, APPLICATION]
                subprocess.run(run, env=os.environ | extra, check=True)
        finally:
            server.terminate()
    assert server.returncode == 0
    assert (workspace / receiving.TOKEN_FILE).read_text() not in printed
    traces = wb.load_traces()
    rows = traces[["input", "output", "input_tokens", "plan"]].to_numpy().tolist()
    assert rows == [["पैसे कब मिलेंगे?", "कल", 12, "gold"]] * 2


def test_batches_in_any_order_and_sent_twice_give_what_one_file_does(receiver, tmp_path):
    spans = [each for trace in range(1, 6) for each in request_of(trace)]
    (tmp_path / "all.json").write_text(json.dumps(export(spans)))
    sent = spans * 2
    random.Random(0).shuffle(sent)
    for start in range(0, len(sent), 4):
        body = json.dumps(export(sent[start : start + 4])).encode()
        name, pack = [("gzip", gzip.compress), ("deflate", zlib.compress)][start % 8 // 4]
        assert post(receiver, pack(body), Content_Encoding=name) == (200, b"{}")
    traces, from_file = wb.load_traces(), wb.load_traces(tmp_path / "all.json")
    assert traces.output.tolist() == [f"Done {n}" for n in range(1, 6)]
    for column in from_file:
        assert traces[column].tolist() == from_file[column].tolist()
    assert len(wb.load_traces(since=traces["at"][3])) == 2


@pytest.mark.parametrize("name", ["official_events", "openinference", "pydantic_ai"])
def test_what_real_instrumentations_sent_loads_as_their_files_do(receiver, name):
    path = Path(__file__).parent / "exports" / f"{name}.jsonl.gz"
    for line in gzip.decompress(path.read_bytes()).splitlines()[::-1]:
        signal = "logs" if "resourceLogs" in json.loads(line) else "traces"
        assert post(receiver, line, f"/v1/{signal}") == (200, b"{}")
    from_file = wb.load_traces(path)
    assert_frame_equal(wb.load_traces()[from_file.columns], from_file)


def test_received_and_recorded_traces_load_together(receiver):
    wb.trace(lambda input: "Recorded")("Hi")
    post(receiver, export(request_of(1)))
    assert {*wb.load_traces().output} == {"Recorded", "Done 1"}


def test_content_that_comes_as_an_event_is_kept_and_other_logs_are_not(receiver, workspace):
    chat = request_of(1)[2] | {"parentSpanId": ""}
    event = {key: chat[key] for key in ("traceId", "spanId")}
    event["attributes"], chat["attributes"] = chat["attributes"][1:], chat["attributes"][:1]
    records = [event, event, event | {"attributes": [], "body": {"stringValue": "a plain log"}}]
    logs = {"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]}
    status, answer = post(receiver, logs, "/v1/logs")
    assert (status, json.loads(answer)["partialSuccess"]["rejectedLogRecords"]) == (200, "1")
    post(receiver, export([chat]))
    assert wb.load_traces().output.tolist() == ["Done 1"]
    assert b"a plain log" not in stored_bytes(workspace)


def test_a_bad_span_is_counted_and_the_rest_are_kept(receiver):
    bad = [{"name": "no ids"}, request_of(2)[0] | {"traceId": "xyz"}, "text"]
    status, answer = post(receiver, export(bad + request_of(1)))
    assert (status, json.loads(answer)["partialSuccess"]["rejectedSpans"]) == (200, "3")
    assert wb.load_traces().output.tolist() == ["Done 1"]


def test_what_is_refused_says_why_and_stores_nothing(receiver, monkeypatch):
    monkeypatch.setattr(receiving, "MAX_REQUEST_MB", 1)
    monkeypatch.setattr(receiving, "MAX_SPANS", 50)
    good = export(request_of(1))
    large = {"key": "note", "value": {"stringValue": "a " * 200_000}}
    repeated = {"resourceSpans": [good["resourceSpans"][0] | {"resource": {"attributes": [large]}}]}
    for body, options, status, words in [
        (good, {"Authorization": ""}, 401, "token"),
        (good, {"Authorization": "Bearer wrong-é"}, 401, "token"),
        (good, {"path": "/traces"}, 404, "/v1/traces"),
        (good, {"Content_Type": "text/plain"}, 415, "content type"),
        (good, {"Content_Encoding": "br"}, 415, "gzip"),
        (gzip.compress(b"{}")[:-4], {"Content_Encoding": "gzip"}, 400, "not whole gzip"),
        (gzip.compress(b" " * 2**22), {"Content_Encoding": "gzip"}, 413, "1 MB"),
        (repeated, {}, 413, "1 MB"),
        (export(request_of(1) * 20), {}, 413, "50 spans"),
        ({"spans": []}, {}, 400, "not an OTLP export"),
        (b"[" * 100_000, {}, 400, "not an OTLP export"),
        (b"\xff\xff", {"Content_Type": receiving.PROTOBUF}, 400, "not an OTLP export"),
    ]:
        answered, answer = post(receiver, body, **options)
        assert answered == status and words.encode() in answer
    assert wb.load_traces().empty


def test_keys_never_reach_the_store(receiver, workspace):
    secrets = {
        "http.request.header.authorization": "Basic dXNlcjpodW50ZXIy",
        "llm.api_key": "plain words as a key",
        "settings": json.dumps({"password": "Tr0ub4dor3xyz", "echo": receiver.token}),
    }
    post(receiver, export(request_of(1, f"My key is {KEY}", **secrets)))
    assert wb.load_traces().input[0] == "My key is [hidden]"
    stored = b"".join(path.read_bytes() for path in workspace.glob("workspace.sqlite*"))
    for secret in KEY, "dXNlcjpodW50ZXIy", "plain words", "Tr0ub4dor3xyz", receiver.token:
        assert secret.encode() not in stored


def test_received_traces_are_deleted_and_never_exported(receiver, workspace, tmp_path):
    post(receiver, export(request_of(1, "I am Asha", user="u1") + request_of(2, user="u2")))
    post(receiver, export([span(3, 1, 0, {"db.statement": "no model's work"})]))
    assert b"I am Asha" not in wb.export_workspace(tmp_path / "work.wb").read_bytes()
    wb.evaluate(wb.load_traces(), None, [wb.checks.length(max=50)])
    assert wb.delete_traces(user="u1") == 1
    assert wb.load_traces().user.tolist() == ["u2"]
    assert b"I am Asha" not in stored_bytes(workspace)
    assert wb.delete_traces(older_than="1 day") == 1
    assert b"no model's work" not in stored_bytes(workspace)


def test_the_token_lasts_and_a_weak_one_or_a_taken_port_is_refused(receiver, monkeypatch, capsys):
    again = receiving.Receiver(Workspace.find(), "127.0.0.1", 0)
    again.stop()
    assert again.token == receiver.token
    assert main(["serve", "--traces", "--port", receiver.url.rpartition(":")[2]]) == 2
    monkeypatch.setenv(receiving.TOKEN_VARIABLE, "")
    assert main(["serve", "--traces", "--port", "0"]) == 2
    errors = capsys.readouterr().err
    assert "port must be free" in errors and "16 or more" in errors
