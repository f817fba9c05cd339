"""Talks to a Phoenix server through Phoenix's own client, in Phoenix's own environment.

python phoenix_files.py export URL FOLDER   Sends it the recorded spans, and saves its exports.
python phoenix_files.py annotate URL FILE   Sends it scores, and prints those that it then has.
"""

import base64
import gzip
import json
import sys
import time
from pathlib import Path

import httpx
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from phoenix.client import Client

RECORDED = "openinference_twice.jsonl.gz"


def with_base64(fields):
    ids = fields.keys() & {"traceId", "spanId", "parentSpanId"}
    return fields | {name: base64.b64encode(bytes.fromhex(fields[name])).decode() for name in ids}


def export(url, folder):
    sent = 0
    for line in gzip.decompress(Path(__file__).with_name(RECORDED).read_bytes()).splitlines():
        request = ParseDict(json.loads(line, object_hook=with_base64), ExportTraceServiceRequest())
        sent += sum(len(s.spans) for r in request.resource_spans for s in r.scope_spans)
        kind = {"Content-Type": "application/x-protobuf"}
        body = request.SerializeToString()
        httpx.post(f"{url}/v1/traces", content=body, headers=kind, timeout=60).raise_for_status()
    spans = Client(base_url=url).spans
    while len(listed := spans.get_spans(project_identifier="default", timeout=60)) < sent:
        time.sleep(0.2)  # It saves them in the background.
    frame = spans.get_spans_dataframe(project_identifier="default", timeout=60)
    # LangGraph's metadata has lists of mixed types, which Parquet can't hold.
    metadata = frame["attributes.metadata"].map(json.dumps, na_action="ignore")
    frame.assign(**{"attributes.metadata": metadata}).to_parquet(
        Path(folder, "phoenix.parquet"), compression="gzip"
    )
    files = {
        "phoenix.csv": frame.to_csv(),
        "phoenix.jsonl": frame.to_json(orient="records", lines=True, date_format="iso"),
        "phoenix_spans.json": json.dumps(listed),
        "phoenix_otlp.json": httpx.get(f"{url}/v1/projects/default/spans/otlpv1", timeout=60).text,
    }
    for name, text in files.items():
        Path(folder, f"{name}.gz").write_bytes(gzip.compress(text.encode(), mtime=0))


def annotate(url, file):
    spans, scores = Client(base_url=url).spans, json.loads(Path(file).read_text("utf-8"))
    spans.log_span_annotations(span_annotations=scores, sync=True)
    ids = [score["span_id"] for score in scores]
    print(json.dumps(spans.get_span_annotations(span_ids=ids, project_identifier="default")))


if __name__ == "__main__":
    {"export": export, "annotate": annotate}[sys.argv[1]](*sys.argv[2:])
