"""Loading a million spans: python benchmarks/exports.py [--spans N] [FORMAT...]

Each file repeats the two answered requests that a real library recorded (tests/exports/), with new
ids, times, sessions and order numbers. Times are CPU time, in a fresh process.
"""

import argparse
import json
import re
import resource
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
import export_shapes as shapes

ID = re.compile(r"\b(?:[\da-f]{32}|[\da-f]{16}|[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12})\b")


def answered(records, trace, has_failed):
    failed = {each[trace] for each in records if has_failed(each)}
    return [each for each in records if each[trace] not in failed]


def otlp(name):
    spans = shapes.spans_in(shapes.recorded(name))
    return answered(spans, "traceId", lambda span: span["status"].get("code") == 2)


def langfuse(name):
    found = answered(shapes.observations(name), "traceId", lambda each: each["level"] == "ERROR")
    return [*map(shapes.in_a_blob, found)]


def langsmith(name):
    return answered(shapes.runs(name), "trace_id", lambda run: "error" in run)


FORMATS = {
    "otlp": lambda: otlp("official"),
    "langfuse": lambda: langfuse("langfuse_loop"),
    "langsmith": lambda: langsmith("langsmith_loop"),
    "graph": lambda: otlp("openinference"),
}


def copies(records, count):
    """Yield the JSON of each copy of the records, a second apart."""
    text = "\n".join(
        json.dumps(each, separators=(",", ":"), ensure_ascii=False) for each in records
    )
    text = ID.sub(lambda found: f"@N@{found[0][8:]}", text).replace("s-1", "s-@N@")
    text = re.sub(r'(UnixNano":")\d{9}', r"\1@S@", text).replace("order 7", "order @N@")
    text = re.sub(r"2027-\d\d-\d\d[T ]\d\d:\d\d", "@T@", text)
    for number in range(count):
        at = 1_790_000_000 + 10 * number
        minute = datetime.fromtimestamp(1_790_000_000 + 60 * number, UTC).isoformat()[:16]
        yield (
            text.replace("@N@", f"{number:08x}").replace("@S@", str(at)[:9]).replace("@T@", minute)
        )


def write(name, spans, folder):
    records = FORMATS[name]()
    texts, path = copies(records, -(-spans // len(records))), Path(folder, f"{name}.jsonl")
    if name == "langsmith":
        import pyarrow as pa
        from pyarrow.parquet import ParquetWriter

        rows = shapes.bulk_frame(records).astype({"start_time": str, "end_time": str})
        rows = json.loads(rows.to_json(orient="records"))
        texts, path = copies(rows, -(-spans // len(rows))), path.with_suffix(".parquet")
        schema = pa.Table.from_pylist(rows).schema
        stored = pa.schema(
            [f.with_type(pa.timestamp("us")) if "_time" in f.name else f for f in schema]
        )
        with ParquetWriter(path, stored) as file:
            while part := "\n".join(islice(texts, 2000)).splitlines():
                file.write_table(
                    pa.Table.from_pylist([*map(json.loads, part)], schema).cast(stored)
                )
        return path
    with path.open("w", encoding="utf-8") as file:
        for text in texts:
            if name != "langfuse":
                listed = text.replace("\n", ",")
                text = f'{{"resourceSpans":[{{"scopeSpans":[{{"spans":[{listed}]}}]}}]}}'
            file.write(text + "\n")
    return path


def load(path):
    from workbench import load_traces

    began = time.process_time()
    traces = load_traces(path)
    took, peak = time.process_time() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    assert traces["output_tool_calls"].notna().all()
    print(
        f"{path.name} ({path.stat().st_size / 1e6:,.0f} MB): {len(traces):,} traces, "
        f"CPU {took:.1f} s, peak {peak / 1024:,.0f} MB"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("formats", nargs="*", default=[*FORMATS])
    parser.add_argument("--spans", type=int, default=1_000_000)
    parser.add_argument("--load", type=Path)
    options = parser.parse_args()
    if options.load:
        load(options.load)
    for name in () if options.load else options.formats:
        with tempfile.TemporaryDirectory() as folder:
            spans = options.spans // (10 if name == "graph" else 1)  # Each holds the graph's state.
            print(f"{spans:,} spans in ", end="", flush=True)
            path = write(name, spans, folder)
            subprocess.run([sys.executable, __file__, "--load", path], check=True)
