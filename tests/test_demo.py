import json

import pytest

import workbench as wb
from workbench.cli.demo_run import run_demo


def test_the_demo_shows_failures_and_the_judges_record_and_writes_a_page(model, tmp_path, capsys):
    run = run_demo(model, tmp_path / "demo.html")  # The mock calls no tool and passes everything.
    said = " ".join(capsys.readouterr().out.split())
    summary = run.summary().set_index("evaluator")
    assert summary.n.to_dict() == {"correctness": 5, "short": 5, "tool_calls": 3}
    assert 'save_form: missing call with {"phone": "9876543210"}' in said
    assert "the judge was right 4 times" in said
    assert "It passed 4 of 4 good replies. It caught 0 of 4 bad replies." in said
    assert run.id in (tmp_path / "demo.html").read_text(encoding="utf-8")


def test_a_judge_without_verdicts_is_never_counted_right(server, model, tmp_path, capsys):
    server.script = lambda request: "वार्\u200dया \x1b[2J"
    run_demo(model, tmp_path / "demo.html")
    said = capsys.readouterr().out
    assert "right 0 times" in " ".join(said.split())
    assert "no verdict on 8" in said
    assert "\x1b" not in said
    assert "वार्\u200dया" in said


def test_the_assistant_is_not_shown_what_is_expected(server, model, tmp_path):
    run = run_demo(model, tmp_path / "demo.html")
    to_agent = [body for _, body in server.received if "response_format" not in body]
    assert len(to_agent) == 8
    assert sum("tools" in body for body in to_agent) == 3
    assert not any(c.criteria in json.dumps(to_agent) for c in run.cases if c.criteria)


def test_a_page_that_cannot_be_written_is_refused_before_any_call(server, model, tmp_path):
    with pytest.raises(wb.InputError, match="existing folder"):
        run_demo(model, tmp_path / "missing" / "demo.html")
    assert server.stats.requests == 0
