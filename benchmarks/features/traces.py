"""Traces and monitoring, and the upkeep of a workspace."""

import json
import os
import random
import re
from pathlib import Path
from urllib.request import Request, urlopen

import exports
import monitoring
import reports

import workbench as wb
from features.shared import (
    coin,
    command,
    entry,
    served,
    traffic,
    with_labels,
)
from workbench.traces import writer


def _loading(name, label):
    def prepare(n):
        path = exports.write(name, n, ".")
        return lambda: wb.load_traces(path)["output_tool_calls"]

    prepare.__doc__ = f"Load {label} export"
    return prepare


for _name, _label in {
    "otlp": "an OTLP",
    "langfuse": "Langfuse's",
    "langsmith": "LangSmith's",
}.items():
    entry("traces", "API", 2000, "spans")(_loading(_name, _label))
entry("traces", "API", 500, "spans")(_loading("graph", "a graph's OpenInference"))


def _run_of_spans(n):
    traces = wb.load_traces(exports.write("langfuse", n, "."))
    return wb.evaluate(traces, None, [wb.checks.never_calls("refund"), coin], name="traces")


@entry("traces", "API", 1000, "spans")
def judge_an_export(n):
    """Load and evaluate one, read `run.spans`, and export the scores"""

    def work():
        run = _run_of_spans(n)
        run.spans, run.export("scores.json", to="langfuse")

    return work


@entry("traces", "panel", 1000, "spans")
def spans_panel(n):
    """Open the results with their spans, and search"""
    _run_of_spans(n)
    return lambda: wb.widgets.results(wb.load_run("traces")).find(text="order")


@entry("traces", "page", 1000, "spans")
def spans_page(n):
    """`save_page`, with the spans"""
    _run_of_spans(n)
    return lambda: wb.save_page(wb.load_run("traces"), "run.html")


@entry("traces", "CLI", 2000, "spans")
def receive(n):
    """`serve --traces` in batches of about 500, and load them"""
    lines = exports.write("otlp", n, ".").read_bytes().splitlines()
    groups = [json.loads(line)["resourceSpans"][0] for line in lines]
    bodies = [
        json.dumps({"resourceSpans": groups[at : at + 80]}) for at in range(0, len(groups), 80)
    ]
    os.environ["WORKBENCH_TRACES_TOKEN"] = token = f"{random.getrandbits(128):032x}"
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}

    def work():
        with served("--traces") as said:
            url = re.search(r"http://\S+", said)[0]
            for body in bodies:
                urlopen(Request(f"{url}/v1/traces", body.encode(), headers)).close()
        assert len(wb.load_traces()) == 2 * len(lines)

    return work


@entry("monitoring", "API", 2000, "calls", warm_up=False)
def tracing(n):
    """Trace calls, and save them"""
    agent = wb.trace(lambda input, district: monitoring.REPLY)
    rows = list(monitoring.made_up(n))
    return lambda: ([agent(row["input"], row["district"]) for row in rows], writer.flush())


@entry("monitoring", "API", 10_000, "traces", tiny=1000)
def sampling(n):
    """Load a log, and sample it"""
    Path("log.jsonl").write_text("\n".join(map(json.dumps, monitoring.made_up(n))))
    return lambda: wb.sample(wb.load_traces("log.jsonl"), 0.12, 0.02, by=["district", "length"])


@entry("monitoring", "API", 1000, "traces", tiny=100)
def drift_and_themes(n):
    """Drift and failure themes, with their plots"""
    run = traffic(n)
    return lambda: (wb.plots.drift(wb.drift(run)), wb.plots.themes(wb.failure_themes(run)))


@entry("monitoring", "report", 1000, "traces", tiny=100)
def monitoring_report(n):
    """`report monitoring`"""
    traffic(n)
    return lambda: command("report", "monitoring")


@entry("workspace", "API", 500)
def move_a_workspace(n):
    """Export, and merge into another"""
    with_labels(n)

    def work():
        wb.export_workspace("work.wb")
        os.environ["WORKBENCH_DIR"] += "-other"
        wb.merge_workspace("work.wb")

    return work


@entry("workspace", "API", 500)
def backup(n):
    """`backup_workspace`, and restore from it"""
    with_labels(n)

    def work():
        for _ in range(2):
            wb.backup_workspace("backup"), wb.backup_workspace(None)
            os.environ["WORKBENCH_DIR"] += "-other"

    return work


@entry("workspace", "API", 100)
def delete_runs(n):
    """`delete_runs`, ten of them"""
    reports.make_runs(n)
    return lambda: wb.delete_runs("nightly")


@entry("workspace", "API", 500, "traces")
def delete_traces(n):
    """`delete_traces`, half of those that a run has judged"""
    tracing(n)()
    wb.evaluate(wb.sample(wb.load_traces(), 1, 0), None, [coin])
    return lambda: wb.delete_traces(district=[f"district {each}" for each in range(7)])
