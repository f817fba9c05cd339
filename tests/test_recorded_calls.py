"""A table of recorded outputs is graded on the calls in its `tool_calls` column."""

import json

import pandas as pd
import pytest

import workbench as wb

REFUND = [{"name": "refund", "args": {"order": 2}}]
NEVER = [wb.checks.never_calls("refund")]


def clerk(input, messages):
    if input == "crash":
        raise ValueError("down")
    return wb.Output("Done.", REFUND if input == "refund" else [])


def graded(cases):
    outputs = wb.evaluate(cases, None, NEVER).outputs
    return [(row.passed, isinstance(row.error, str)) for row in outputs.itertuples()]


@pytest.mark.parametrize("suffix", ["frame", "csv", "jsonl"])
def test_a_runs_outputs_are_regraded_as_they_were(suffix, tmp_path):
    run = wb.evaluate([{"input": text} for text in ("refund", "hello", "crash")], clerk, NEVER)
    table = run.outputs if suffix == "frame" else run.export(tmp_path / f"out.{suffix}")
    assert graded(table) == [(False, False), (True, False), (False, True)]


def test_a_failed_traces_calls_do_not_hide_those_of_the_others():
    failed = {"input": "a", "error": "down", "output_tool_calls": REFUND}
    run = wb.evaluate([failed, {"input": "b", "output": "Ok", "output_tool_calls": REFUND}], None)
    assert graded(run.outputs) == [(False, True), (False, False)]


@pytest.mark.parametrize("column", ["tool_calls", "Tool Calls"])
def test_a_users_log_is_graded_on_its_calls(column, tmp_path):
    calls = json.dumps(REFUND)
    log = {"input": [*"abc"], "output": ["Ok", "Ok", ""], column: [calls, "", calls]}
    pd.DataFrame(log).to_csv(tmp_path / "log.csv", index=False)
    assert graded(tmp_path / "log.csv") == [(False, False), (True, False), (False, False)]


def test_calls_before_a_failed_status_are_no_reply():
    rows = [{"input": "a", "output": "Ok"}, {"input": "b", "status": "error", "tool_calls": REFUND}]
    cases = wb.load_cases(rows)
    assert cases[1].output is None
    assert wb.load_cases(cases.to_frame())[1].fields == cases[1].fields


def test_a_column_that_holds_no_calls_is_refused_by_name():
    rows = [{"input": "a", "output": "Ok", "tool_calls": 3}]
    with pytest.raises(wb.InputError, match=r'"tool_calls" is 3.*rename it'):
        wb.load_cases(rows)
    assert wb.load_cases(rows, {"tool_calls": "case_tool_calls"})[0].fields == {
        "case_tool_calls": 3
    }


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
@pytest.mark.parametrize("recorded", [{}, {"output": "Ok", "output_tool_calls": []}])
def test_it_stays_a_field_where_it_is_not_the_outputs_calls(recorded, suffix, tmp_path):
    cases = wb.load_cases([{"input": "a", "tool_calls": REFUND} | recorded])
    assert cases[0].fields == {"tool_calls": REFUND}
    assert wb.load_cases(wb.save_cases(cases, tmp_path / f"cases.{suffix}")) == cases


def test_failures_are_refused_as_cases_and_the_advice_keeps_their_history(tmp_path):
    history = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    cases = [{"input": text, "history": history} for text in ("refund", "hello")]
    run = wb.evaluate(cases, clerk, NEVER)
    with pytest.raises(wb.InputError, match="failures_of=run"):
        wb.save_cases(run.failures(), tmp_path / "failures.csv")
    [kept] = run.cases.where(id=list(run.failures().case_id))
    assert kept.messages == [*history, {"role": "user", "content": "refund"}]
