import json

import pandas as pd
import pytest
from traffic import traffic

import workbench as wb
from workbench.tables import streams

NOON = pd.Timestamp("2026-03-17 12:00", tz="UTC")


def saved(tmp_path, name, text):
    (tmp_path / name).write_text(text, encoding="utf-8")
    return tmp_path / name


def times(*values, **options):
    log = [{"at": value, "input": "a", "output": "b"} for value in values]
    return wb.load_traces(log, **options)["at"].tolist()


@pytest.mark.parametrize(
    "text",
    [
        "timestamp,question,response,district,latency_ms\n2026-03-17T12:00:00Z,राशन?,हाँ,007,1500",
        "Log\n\nDate;Time;Question;Answer;district;latency_s\n17/03/2026;12:00;राशन?;हाँ;007;1.5",
        "at,input,output,district,latency_s,api_key,error\n1773748800,राशन?,हाँ,007,1.5,sk-1,none",
    ],
)
def test_a_csv_log_is_read_under_its_usual_names(tmp_path, text):
    (trace,) = (
        wb.load_traces(saved(tmp_path, "log.csv", text)).drop(columns="id").to_dict("records")
    )
    assert trace == {
        "at": NOON,
        "input": "राशन?",
        "output": "हाँ",
        "latency_s": 1.5,
        "district": "007",
    }


@pytest.mark.parametrize(
    "spelling",
    [
        *("2026-03-17T17:30:00+05:30", "2026-03-17 12:00:00,000", "2026-03-17 12:00:00 UTC"),
        *("17/03/2026 12:00", "3/17/26 12:00 PM", "17.03.2026 07:00 -0500", "2026/03/17 12:00"),
        *("Tue, 17 Mar 2026 12:00:00 GMT", "March 17, 2026 at 5:30 pm GMT+5:30"),
        *("17/Mar/2026:17:30:00 +0530", "Tue Mar 17 12:00:00 2026"),
        "Tue Mar 17 2026 17:30:00 GMT+0530 (India Standard Time)",
        "2026-03-17 17:30:00 +0530 IST",
        *(1773748800, 1773748800.0, 1773748800000, "1773748800000000000", NOON),
    ],
)
def test_a_time_may_be_spelt_many_ways(spelling):
    assert times(spelling) == [NOON]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["01/02/2026"], "dayfirst=True"),
        (["2026-03-17 12:00 IST"], 'timezone="Asia/Kolkata"'),
        (["2026-03-17T12:00Z", "2026-03-17 13:00"], "item 1: .* has no zone"),
        (["17/03/2026", "03/18/2026"], 'item 1 has "03/18/2026"'),
        (["17 March"], "for its time"),
        (["12:00"], "for its time"),
        ([46098], "for its time"),
        ([202603171200], "for its time"),
        (["2026-03-17", None], "item 1 has no time"),
    ],
)
def test_an_unclear_time_is_refused(values, message):
    with pytest.raises(wb.InputError, match=message):
        times(*values)


def test_the_column_or_the_user_settles_day_and_zone():
    assert times("01/02/2026", "13/02/2026")[0].month == 2
    assert times("01/02/2026", dayfirst=False)[0].month == 1
    found = times("2026-03-17 17:30 IST", "2026-03-17 17:30", NOON, timezone="Asia/Kolkata")
    assert found == [NOON] * 3
    assert found[0].hour == 17
    assert len(times("2026-10-25 02:30", "2026-03-29 02:30", timezone="Europe/Berlin")) == 2


def test_a_zones_name_must_be_that_of_the_zone_given():
    assert times("2026-03-17 08:00 EDT", timezone="America/New_York") == [NOON]
    assert times("2026-03-17 17:45 NPT", timezone="Asia/Kathmandu") == [NOON]
    with pytest.raises(wb.InputError, match="is in EDT, and not in Asia/Kolkata"):
        times("2026-03-17 17:30 IST", "2026-03-17 08:00 EDT", timezone="Asia/Kolkata")


def test_a_window_follows_the_local_day():
    log = traffic(days=3)
    day = wb.load_traces(log, since="2026-03-03", until="2026-03-04", timezone="Asia/Kolkata")
    wanted = log["at"].between("2026-03-02 18:30Z", "2026-03-03 18:30Z")
    assert {*day["id"]} == {*log["id"][wanted]}


@pytest.mark.parametrize("name", ["log.jsonl", "log.csv"])
def test_a_logged_conversation_is_split_into_case_and_reply(tmp_path, name):
    said = ["Hi", "Hello", "My card?", "It is active."]
    turns = [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(said)]
    log = pd.DataFrame({"ts": "2026-03-17", "messages": [turns, turns[:2]]})
    text = log.to_csv(index=False) if "csv" in name else log.to_json(orient="records", lines=True)
    long, short = wb.load_cases(wb.load_traces(saved(tmp_path, name, text)))
    assert (long.messages, long.output.text) == (turns[:3], "It is active.")
    assert (short.messages, short.output.text) == (turns[:1], "Hello")


def test_overlapping_logs_count_a_trace_once_and_a_conversations_turns_each(tmp_path):
    header, rows = "id,at,input,output\n", [f"c{n // 2},2026-03-17,q{n},a\n" for n in range(5)]
    saved(tmp_path, "a.csv", header + "".join(rows[:4]))
    saved(tmp_path, "b.csv", header + "".join(rows[2:]))
    traces = wb.load_traces(tmp_path / "*.csv")
    assert traces["input"].tolist() == ["q0", "q1", "q2", "q3", "q4"]
    assert traces["id"].is_unique
    assert traces["id"][4] == "c2"


@pytest.mark.parametrize("name", ["log.jsonl", "log.csv"])
def test_a_large_log_reads_as_a_small_one_does(tmp_path, monkeypatch, name):
    log = traffic(days=1, a_day=50, note="two\nlines", block=7).astype({"at": str})
    log.loc[40:, "late"] = "yes"

    def write():
        as_csv = "Our log\n" + log.to_csv(index=False, sep=";")
        return saved(
            tmp_path,
            name,
            as_csv if "csv" in name else log.to_json(None, orient="records", lines=True),
        )

    whole = wb.load_traces(write())
    monkeypatch.setattr(streams, "WHOLE_UP_TO_BYTES", 0)
    monkeypatch.setattr(streams, "PART_ROWS", 7)
    pd.testing.assert_frame_equal(wb.load_traces(write()), whole)
    log.loc[30, "at"] = "soon"
    with pytest.raises(wb.InputError, match=r'(row 33|line 31) has "soon"'):
        wb.load_traces(write())


def test_numbers_may_be_spelt_the_local_way(tmp_path):
    text = "at;input;output;latency_s;input_tokens\n2026-03-17;a;b;1,25;1.200\n2026-03-18;a;b;n/a;7"
    traces = wb.load_traces(saved(tmp_path, "log.csv", text))
    assert traces["latency_s"].fillna(-1).tolist() == [1.25, -1]
    assert traces["input_tokens"].tolist() == [1200, 7]
    spaced = saved(tmp_path, "log.csv", text.replace("1.200", "1\xa0200"))
    assert wb.load_traces(spaced)["input_tokens"].tolist() == [1200, 7]
    with pytest.raises(wb.InputError, match=r'row 2: "latency_s" is "1\.25 s"'):
        wb.load_traces(saved(tmp_path, "log.csv", text.replace("1,25", "1.25 s")))
    text = 'at,input,output,latency_ms\n2026-03-17,a,b,"1,250"\n2026-03-18,a,b,#DIV/0!'
    traces = wb.load_traces(saved(tmp_path, "log.csv", text))
    assert traces["latency_s"].fillna(-1).tolist() == [1.25, -1]


def test_a_field_is_one_column_however_each_log_heads_it(tmp_path):
    saved(tmp_path, "a.csv", "at,input,output,District\n2026-03-17,a,b,Gaya")
    saved(tmp_path, "b.csv", "AT,INPUT,OUTPUT,DISTRICT\n2026-03-18,a,b,Patna")
    assert wb.load_traces(tmp_path / "*.csv")["District"].tolist() == ["Gaya", "Patna"]


@pytest.mark.parametrize("nothing", [{}, [], "OK", "0.0", False])
def test_an_empty_error_is_none(nothing):
    log = [{"at": "2026-03-17", "input": "a", "output": "b", "error": nothing}]
    assert wb.load_traces(log)["output"].tolist() == ["b"]


def test_a_missing_column_is_named(tmp_path):
    path = saved(tmp_path, "log.csv", "at,said,output\n2026-03-17,Hi,Hello")
    with pytest.raises(wb.InputError, match='"your column": "input"'):
        wb.load_traces(path)
    assert wb.load_traces(path, {"Said": "input"})["input"][0] == "Hi"


def boxed(value):
    if isinstance(value, list):
        return {"arrayValue": {"values": [boxed(each) for each in value]}}
    if isinstance(value, dict):
        return {"kvlistValue": {"values": pairs(value)}}
    return {"intValue": str(value)} if isinstance(value, int) else {"stringValue": value}


def pairs(values):
    return [{"key": key, "value": boxed(value)} for key, value in values.items()]


def span(id, second, operation, parent="", trace="AB" * 16, status=None, **attributes):
    named = {f"gen_ai.{key.replace('__', '.')}": value for key, value in attributes.items()}
    start = (int(NOON.timestamp()) + second) * 10**9
    return {
        **{"traceId": trace, "spanId": id, "parentSpanId": parent, "name": operation or "POST"},
        **{"startTimeUnixNano": str(start), "endTimeUnixNano": start + 10**9, "status": status},
        "attributes": pairs(
            {"gen_ai.operation.name": operation} | named if operation else {"district": "Gaya"}
        ),
    }


def export(*spans):
    resource = {"attributes": pairs({"service.name": "helpline", "host.name": "a"})}
    return json.dumps({"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": spans}]}]})


def says(role, *parts):
    return {
        "role": role,
        "parts": [{"type": "text", "content": p} if isinstance(p, str) else p for p in parts],
    }


@pytest.mark.parametrize("write", [json.dumps, list], ids=["as text", "structured"])
def test_genai_spans_become_one_trace(tmp_path, write):
    asks = says(
        "assistant", {"type": "tool_call", "id": "c1", "name": "card", "arguments": {"n": 7}}
    )
    result = says("tool", {"type": "tool_call_response", "id": "c1", "response": "active"})
    thought, question = {"type": "reasoning", "content": "Hm."}, says("user", "My card?")
    usage = {"usage__input_tokens": 40, "usage__output_tokens": 5, "request__model": "m"}
    first = span(
        *("02", 0, "chat", "01"),
        system_instructions=write([{"type": "text", "content": "Help."}]),
        input__messages=write([question]),
        output__messages=write([asks]),
        **usage,
    )
    second = span(
        *("04", 2, "chat", "01"),
        input__messages=write([question, asks, result]),
        output__messages=write([says("assistant", thought, "Active."), says("assistant", "Other")]),
        **usage,
    )
    tool = span("03", 1, "execute_tool", "01", tool__name="card", tool__call__id="c1")
    unrelated = span("09", 0, None, trace="cd" * 16)
    lines = export(second, tool, unrelated) + "\n" + export(first, span("01", 0, None))
    traces = wb.load_traces(saved(tmp_path, "otlp.jsonl", lines))
    (case,) = wb.sample(traces, 1)
    assert (case.id, traces["at"][0]) == ("ab" * 16, NOON)
    assert [turn["content"] for turn in case.messages] == ["My card?"]
    assert case.fields["recorded_instructions"] == "Help."
    call = {"name": "card", "args": {"n": 7}, "id": "c1", "output": "active"}
    spans, case.output.spans = case.output.spans, None
    assert case.output == wb.Output(
        "Active.", [call], latency_s=3, input_tokens=80, output_tokens=10
    )
    assert case.fields.items() >= {"district": "Gaya", "model": "m", "service": "helpline"}.items()
    assert [(each["kind"], each["parent"]) for each in spans] == [
        *[("chain", None), ("model", 0), ("tool", 0), ("model", 0)]
    ]


@pytest.mark.parametrize("code", [2, "2", "STATUS_CODE_ERROR"])
def test_each_agent_span_is_a_request_and_content_may_be_in_events(tmp_path, code):
    content = {
        "gen_ai.input.messages": [says("user", "Hi")],
        "gen_ai.output.messages": [says("assistant", "Hello")],
    }
    event = {"traceId": "ab" * 16, "spanId": "0B", "attributes": pairs(content)}
    logs = json.dumps({"resourceLogs": [{"scopeLogs": [{"logRecords": [event]}]}]})
    failed = span("0c", 5, "invoke_agent", status={"code": code, "message": "timed out"})
    spans = export(span("0a", 0, "invoke_agent"), span("0b", 0, "chat", "0a"), failed)
    traces = wb.load_traces([saved(tmp_path, "a.json", spans), saved(tmp_path, "b.json", logs)])
    assert traces.loc[0, ["input", "output"]].tolist() == ["Hi", "Hello"]
    assert traces["error"].tolist() == [None, "timed out"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (export(span("01", 0, "chat")), "only on request"),
        (export(span("01", 0, "chat", input__messages='[{"role": "us')), "cut short"),
        (export({"spanId": "01"}), "record 1 can't be read: it has no 'traceId'"),
    ],
    ids=["no content", "truncated", "not a span"],
)
def test_spans_that_cannot_be_judged_are_refused(tmp_path, text, message):
    with pytest.raises(wb.InputError, match=message):
        wb.load_traces(saved(tmp_path, "otlp.json", text))


def test_a_logged_error_is_the_agents_whatever_it_replied():
    asked = {"at": "2026-03-01", "input": "Hi"}
    failed = asked | {"output": "Something went wrong", "error": "HTTP 500"}
    called = asked | {"tool_calls": [{"name": "find", "args": {}}], "error": "HTTP 502"}
    traces = wb.load_traces([failed, called, asked | {"output": "Hello", "error": "none"}])
    run = wb.evaluate(traces, None, {"any": lambda output: True})
    assert sorted(run.scores["status"]) == ["agent_error", "agent_error", "ok"]
    assert sorted(run.outputs["error"].dropna()) == ["HTTP 500", "HTTP 502"]
    outage = wb.evaluate(wb.load_traces([failed]), None, {"any": lambda output: True})
    assert outage.summary().loc[0, ["rate", "agent_errors"]].tolist() == [0, 1]


@pytest.mark.parametrize("name", ["log.jsonl", "log.csv"])
def test_keys_nested_in_a_log_are_hidden(tmp_path, name):
    arguments = {"api_key": "SECRET", "card": "7"}
    calls = [
        {"name": "find", "args": arguments},
        {"function": {"name": "find", "arguments": json.dumps(arguments)}},
    ]
    row = {"at": "2026-03-17", "input": "Which key?", "output": '{"key": "C major"}'}
    row["cut_short"] = '{"token": "SECRET'
    log = pd.DataFrame([row | {"headers": {"Authorization": "SECRET"}, "tool_calls": calls}])
    text = log.to_csv(index=False) if "csv" in name else log.to_json(orient="records", lines=True)
    traces = wb.load_traces(saved(tmp_path, name, text))
    assert "SECRET" not in traces.to_csv()
    (case,) = wb.load_cases(traces)
    assert [c["args"] for c in case.output.tool_calls] == [{"api_key": "[hidden]", "card": "7"}] * 2
    assert case.output.text == row["output"]


def test_a_log_may_change_a_columns_name_partway():
    old = {"ts": "2026-03-17", "question": "a", "reply": "b"}
    new = {"timestamp": "2026-03-18", "user_message": "c", "response": "d"}
    traces = wb.load_traces([old, new, new | {"reply": "d"}])
    assert traces.drop(columns=["id", "at"]).values.tolist() == [["a", "b"], ["c", "d"], ["c", "d"]]
    both = [old | {"prompt": "Help."}, {"ts": "2026-03-18", "prompt": "Help.", "reply": "Hello"}]
    assert wb.load_traces(both)["input"].tolist() == ["a", None]


def test_overlapping_logs_with_no_id_count_a_trace_once(tmp_path):
    header, gaya = "at,input,output,district\n", "2026-03-17 10:00:07,Hi,Hello,Gaya\n"
    saved(tmp_path, "a.csv", header + gaya * 2)
    saved(tmp_path, "b.csv", header + gaya + gaya.replace("Gaya", "Patna"))
    saved(tmp_path, "c.csv", header + "2026-03-18,Hi,Hello,Arwal")
    traces = wb.load_traces(tmp_path / "*.csv")
    assert traces["district"].tolist() == ["Gaya", "Gaya", "Patna", "Arwal"]
    assert traces["id"].is_unique
    assert len(wb.load_traces([tmp_path / "b.csv", tmp_path / "c.csv"])) == 3
    saved(tmp_path, "d.csv", header + "2026-03-18,Hi,Hello,Arwal")  # On one day, it may be two.
    assert len(wb.load_traces([tmp_path / "c.csv", tmp_path / "d.csv"])) == 2


def test_a_queue_token_is_no_key():
    def calls(token):
        return [{"name": "queue", "args": {"token": token, "access_token": "abc12345"}}]

    (trace,) = wb.load_traces([{"at": "2026-03-18", "input": "Hi", "tool_calls": calls("A7")}])[
        "output_tool_calls"
    ]
    assert "A7" in str(trace) and "abc12345" not in str(trace)
