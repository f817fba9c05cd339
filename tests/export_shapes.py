"""The files in `exports/`, and the shapes in which the vendors' own servers give such records back.

The SDKs wrote the records. The shapes around them are from Langfuse's API types, its batch and blob
export source, and LangSmith's list of the fields in a bulk export.
"""

import csv
import gzip
import json
import re
from datetime import UTC, datetime
from pathlib import Path

import pandas as pd

EXPORTS = Path(__file__).with_name("exports")
PROJECT = "5b1f2a52-7f0c-4d0e-9a53-0c6a1e4b7d21"


def recorded(name):
    with gzip.open(EXPORTS / f"{name}.jsonl.gz") as lines:
        return [json.loads(line) for line in lines]


def spans_in(exports):
    groups = [group for export in exports for group in export.get("resourceSpans", ())]
    return [span for group in groups for scope in group["scopeSpans"] for span in scope["spans"]]


def write_lines(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    text = "".join(json.dumps(each, ensure_ascii=False, default=str) + "\n" for each in records)
    path.write_bytes(gzip.compress(text.encode()) if path.suffix == ".gz" else text.encode())
    return path


def _parsed(text):
    return json.loads(text) if text and text[0] in '[{"' else text


def observations(name):
    """As Langfuse's API lists what its SDK sent, the newest first."""
    found = []
    for span in spans_in(recorded(name)):
        said = {each["key"]: next(iter(each["value"].values())) for each in span["attributes"]}
        own = {key.removeprefix("langfuse.observation."): value for key, value in said.items()}
        usage = _parsed(own.get("usage_details")) or {}
        if "prompt_tokens" in usage:
            usage = {"input": usage["prompt_tokens"], "output": usage["completion_tokens"]}
        start, end = (
            datetime.fromtimestamp(int(span[f"{each}TimeUnixNano"]) / 1e9, UTC)
            .isoformat(timespec="milliseconds")
            .replace("+00:00", "Z")
            for each in ("start", "end")
        )
        found.append(
            {
                **{"id": span["spanId"], "traceId": span["traceId"], "projectId": "p1"},
                **{"parentObservationId": span.get("parentSpanId"), "name": span["name"]},
                **{"type": own["type"].upper(), "startTime": start, "endTime": end},
                "level": own.get("level", "DEFAULT"),
                "statusMessage": own.get("status_message"),
                **{"input": _parsed(own.get("input")), "output": _parsed(own.get("output"))},
                "metadata": {
                    key.partition("metadata.")[2]: _parsed(value)
                    for key, value in said.items()
                    if ".metadata." in key
                },
                **{"model": own.get("model.name"), "usageDetails": usage},
                "costDetails": {"total": 0.25} if usage else {},
                **{"environment": "default", "sessionId": said.get("session.id")},
            }
        )
    return sorted(found, key=lambda each: each["startTime"], reverse=True)


def traces(name):
    """As Langfuse's table of traces exports them."""
    return [
        {"id": root["traceId"], "timestamp": root["startTime"], "userId": None, "tags": ["live"]}
        | {"bookmarked": False, "public": False, "release": None}
        | {key: root[key] for key in ("name", "sessionId", "input", "output", "metadata")}
        for root in observations(name)
        if not root["parentObservationId"]
    ]


def detailed(name):
    return [
        trace
        | {"htmlPath": f"/project/p1/traces/{trace['id']}", "latency": 0.01, "totalCost": 0.5}
        | {"observations": [each for each in observations(name) if each["traceId"] == trace["id"]]}
        for trace in traces(name)
    ]


def as_text(value):
    return value if value is None or isinstance(value, str) else json.dumps(value)


def in_a_blob(record):
    row = {re.sub("(?=[A-Z])", "_", key).lower(): value for key, value in record.items()}
    for key in row.keys() & {"timestamp", "start_time", "end_time"}:
        row[key] = row[key].replace("T", " ").replace("Z", "000")
    if "model" in row:
        row["provided_model_name"] = row.pop("model")
    return row | {key: as_text(row[key]) for key in ("input", "output")}


def write_csv(path, records, cell=as_text):
    with path.open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file, quoting=csv.QUOTE_ALL)
        table.writerow(records[0])
        table.writerows([cell("" if v is None else v) for v in row.values()] for row in records)
    return path


def write_json(path, value):
    path.write_text(json.dumps(value, indent=1), encoding="utf-8")
    return path


def blob_folder(folder, name):
    score = {"id": "s1", "timestamp": "2027-01-02 10:00:00.000000", "name": "good", "value": 1}
    write_lines(
        folder / "p1/scores/a.jsonl.gz", [score | {"data_type": "BOOLEAN", "source": "API"}]
    )
    write_lines(folder / "p1/traces/a.jsonl.gz", map(in_a_blob, traces(name)))
    rows = [in_a_blob(each) | {"session_id": None} for each in observations(name)]
    write_lines(folder / "p1/observations/a.jsonl.gz", rows[:3])
    write_lines(folder / "p1/observations/b.jsonl.gz", rows[3:])
    write_lines(folder / "p1/observations/c.jsonl.gz", [])
    return folder / "p1"


def runs(name):
    """As LangSmith's API lists what its SDK sent: each run has the sum of its models' tokens."""
    sent = recorded(name)
    for run in sent:
        below = [each for each in sent if each["dotted_order"].startswith(run["dotted_order"])]
        calls = sum(each["run_type"] == "llm" and "error" not in each for each in below)
        run |= {"prompt_tokens": 20 * calls, "completion_tokens": 5 * calls}
        run |= {"total_cost": str(0.25 * calls), "session_id": PROJECT}
        run["status"] = "error" if "error" in run else "success"
    return sent


def nested(name, parent=None):
    own = [run for run in runs(name) if run.get("parent_run_id") == parent]
    return [run | {"child_runs": nested(name, run["id"])} for run in own]


def bulk_frame(listed):
    frame = pd.DataFrame(listed).drop(columns=["serialized", "session_name"], errors="ignore")
    for column in {"inputs", "outputs", "extra", "events", "tags"} & {*frame}:
        frame[column] = frame[column].map(json.dumps, na_action="ignore")
    for column in ("start_time", "end_time"):
        frame[column] = pd.to_datetime(frame[column], format="ISO8601").dt.tz_localize(None)
    return frame


def bulk_folder(folder, name):
    (inner := folder / f"export_id=1/session_id={PROJECT}/runs/year=2027").mkdir(parents=True)
    bulk_frame(runs(name)).to_parquet(inner / "part.parquet")
    return folder / "export_id=1"
