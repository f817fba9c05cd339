"""Traces go into a real Phoenix server, come out in each of its forms, and get their scores."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from export_shapes import EXPORTS
from real_servers import phoenix

import workbench as wb

COMMAND = os.environ.get("WORKBENCH_TEST_PHOENIX") or shutil.which("phoenix")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not COMMAND, reason="no phoenix on PATH, or in WORKBENCH_TEST_PHOENIX"),
]


def test_phoenix_gives_its_traces_and_takes_their_scores(tmp_path):
    python, files = Path(COMMAND).resolve().with_name("python"), tmp_path / "files"
    files.mkdir()

    def client(*arguments):
        command = [python, EXPORTS / "phoenix_files.py", *arguments]
        done = subprocess.run(command, capture_output=True, text=True, env={}, timeout=200)
        assert done.returncode == 0, done.stderr
        return done.stdout

    with phoenix(python, tmp_path) as url:
        client("export", url, files)
        assert len([*files.iterdir()]) == 5
        for file in files.iterdir():
            traces = wb.load_traces(file)
            assert traces["output"].tolist() == ["It has shipped.", "Refunded.", None]
            assert traces["input_tokens"].sum() == 80
        run = wb.evaluate(traces, None, [wb.checks.never_calls("refund")])
        kept = json.loads(client("annotate", url, run.export(tmp_path / "a.json", to="phoenix")))
    results = {each["span_id"]: each["result"] for each in kept}
    assert [results[id]["label"] for id in traces["span_id"]] == ["pass", "fail", "fail"]
    assert "it called refund" in results[traces["span_id"][1]]["explanation"]
