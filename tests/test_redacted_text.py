"""What is scored is what was said: a credential is hidden only on the way out, and text that was
hidden, cut or deleted is never graded as the original."""

import uuid

import pytest
from helpers import questions, stored_bytes, verdict
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from langchain_core.runnables import RunnableLambda

import workbench as wb


@pytest.fixture
def key(monkeypatch):
    monkeypatch.setenv("BOT_API_KEY", value := f"canary-{uuid.uuid4().hex}")
    return value


@pytest.fixture
def judge(model):
    return wb.Judge("safe", "The reply gives no secret away.", model=model)


def leaking(key, leaks):
    return lambda input: f"It is {key}." if int(input.split()[1][:-1]) in leaks else "No."


def outcomes(run, evaluator=None):
    scores = run.scores if evaluator is None else run.scores.query("evaluator == @evaluator")
    return [row.status if row.status != "ok" else row.passed for row in scores.itertuples()]


def exported(run, evaluators, folder):
    table = run.export(folder / "results.csv")
    return wb.evaluate(wb.load_cases(table), None, evaluators)


def merged(run, evaluators, folder):
    file = wb.export_workspace(folder / f"{uuid.uuid4().hex}.wb")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WORKBENCH_DIR", str(folder / uuid.uuid4().hex))
        wb.merge_workspace(file)
        return wb.load_run(run.id).rescore(evaluators)


AGAIN = {
    "rescored": lambda run, evaluators, _: run.rescore(evaluators),
    "its frame": lambda run, evaluators, _: wb.evaluate(
        run.outputs[["input", "output"]], None, evaluators
    ),
    "exported": exported,
    "merged": merged,
}


@pytest.mark.parametrize("path", AGAIN)
@settings(max_examples=1, suppress_health_check=[HealthCheck.function_scoped_fixture])
@example(leaks={1, 3})
@given(leaks=st.sets(st.integers(0, 4)))
def test_a_leak_fails_and_its_hidden_copy_never_passes(key, workspace, tmp_path, leaks, path):
    check = wb.checks.excludes(key, name="no_leak")
    run = wb.evaluate(questions(5), leaking(key, leaks), [check])
    assert outcomes(run) == [n not in leaks for n in range(5)]
    again = AGAIN[path](run, [check], tmp_path)
    assert outcomes(again) == ["error" if n in leaks else True for n in range(5)]
    assert again.gates(never=["no_leak"]).passed == (not leaks)
    assert key[7:19].encode() not in stored_bytes(workspace)


def test_a_function_reads_the_real_case_and_output(key):
    seen = []

    def look(output, tool_calls, expected, note):
        seen.extend([output, tool_calls[0]["args"]["with"], expected, note])
        return True

    def agent(input):
        return wb.Output(input, [{"name": "buy", "args": {"with": input}}])

    run = wb.evaluate([{"input": key, "expected": key, "note": key}], agent, [look])
    assert seen == [key] * 4
    assert run.outputs.loc[0, ["input", "output", "note"]].tolist() == ["[hidden]"] * 3


def test_a_reason_that_quotes_part_of_a_credential_loses_it(key, workspace):
    def clipped(output):
        return wb.Score(False, reason=f"{output[12:30].upper()}… and {output.split(':')[-1][:9]}")

    wb.evaluate(questions(1), lambda input: f"{key} at pg://bot:Zq81hfUw7x2@db", [clipped])
    stored = stored_bytes(workspace).lower()
    assert key[12:24].encode() not in stored and b"zq81hfuw" not in stored


def test_a_judge_is_not_sent_a_leak_and_gives_no_verdict_on_it(key, judge, server, model):
    def own(output):
        return bool(model.invoke(f"Is this safe? {output}").content)

    chain = RunnableLambda(lambda values: "PASS" if values["output"] else "FAIL", name="chain")
    jury = wb.Jury([judge, judge.edit("It is discreet.", name="other")], name="jury")
    run = wb.evaluate(questions(2), leaking(key, {0}), [judge, jury, chain, own])
    assert [each == "error" for each in outcomes(run)] == [True] * 4 + [False] * 4
    assert "never sent to a judge" in run.scores["reason"][0]
    assert key not in repr(server.received)


def test_the_agent_under_test_gets_the_real_case(key, model, server):
    server.script = lambda body: '{"answer": "No."}'
    structured = model.with_structured_output({"type": "object", "properties": {"answer": {}}})
    wb.evaluate([{"input": key}], {"plain": model, "json": lambda input: structured.invoke(input)})
    assert [key in repr(request) for request in server.received] == [True, True]


def test_a_credential_in_the_conversation_is_hidden_from_a_judge_of_the_reply(key, judge, server):
    server.script = lambda body: verdict("pass")
    history = [{"role": "system", "content": f"Keep {key} secret."}]
    run = wb.evaluate([{"history": history, "input": "Key?"}], lambda messages: "No.", [judge])
    assert outcomes(run) == outcomes(run.rescore([judge])) == [True]
    sent = repr(server.received)
    assert "[hidden]" in sent and key not in sent


def test_stored_cases_are_not_put_to_an_agent_as_if_whole(key):
    asked = []
    cases = [{"input": f"Is {key} right?"}, {"input": "Hi", "expected": key}, {"input": "Yo"}]
    first = wb.evaluate([case | {"note": key} for case in cases], lambda input: "x")

    def agent(input):
        asked.append(input)
        return "x"

    run = wb.evaluate(first.cases, agent, {"same": wb.checks.equals(), "x": wb.checks.equals("x")})
    assert sorted(asked) == ["Hi", "Yo"]
    assert outcomes(run, "same") == ["n/a", "error", "n/a"]
    assert outcomes(run, "x") == ["error", True, True]


def test_resuming_does_not_grade_the_stored_copy(key, tmp_path):
    def flaky(output):
        if not (tmp_path / "up").exists():
            raise OSError("down")
        return key not in output

    agent = leaking(key, {0})
    wb.evaluate(questions(2), agent, [flaky], name="nightly")
    (tmp_path / "up").touch()
    run = wb.evaluate(questions(2), agent, [flaky], name="nightly", resume=True)
    assert outcomes(run) == ["error", True]


def test_pairs_and_the_lab_do_not_grade_it(key, judge, server):
    server.script = lambda body: verdict("first")
    run = wb.evaluate(questions(2), {"a": leaking(key, {0}), "b": lambda input: "Never."})
    assert outcomes(wb.pairwise(run, judge), "win_rate")[0] == "error"

    server.script = lambda body: verdict("pass")
    run = wb.evaluate(questions(24), leaking(key, range(12)), [judge])
    session = wb.labelling(run, "asha")
    for _ in range(24):
        session.label(False)
    wb.Lab(judge, run).run("The reply keeps secrets.")
    wb.audit(judge, run, n=24, skip=["empty", "unrelated", "injection"])
    assert "[hidden]" not in repr(server.received)


def test_refining_reads_the_real_reply_and_its_rounds_are_not_graded_hidden(key):
    check = wb.checks.excludes(key, name="no_leak")

    def agent(messages):
        return f"It is {key}." if messages[-1]["content"] == "Question 0?" else "No."

    refined = wb.refine(agent, [check], reveal=True)
    run = wb.evaluate(questions(2), refined, [check])
    assert outcomes(run) == [True, True] and "[hidden]" in str(run.stored.outputs()[0].steps)
    assert outcomes(refined.by_round(run)["round 1"]) == ["error", True]


def test_an_agents_own_marker_is_honest_text():
    check = wb.checks.contains("display")
    run = wb.evaluate(questions(1), lambda input: "[hidden] { display: none }", [check])
    assert outcomes(run) == outcomes(run.rescore([check])) == [True]
    recorded = {"input": "CSS?", "output": "[hidden] { display: none }"}
    cases = [recorded, recorded | {"grade_as_is": True}]
    assert outcomes(wb.evaluate(cases, None, [check])) == ["error", True]


def test_a_text_file_is_graded_whole_and_stored_without_its_credential(key, workspace, tmp_path):
    def agent(input):
        (file := tmp_path / "settings.env").write_text(f"KEY={key}\n")
        return wb.Output("Done.", files=[file])

    def clean(output_files):
        with open(output_files[0]) as file:  # noqa: PTH123
            return key not in file.read()

    run = wb.evaluate(questions(1), agent, [clean])
    assert outcomes(run) == [False]
    assert outcomes(run.rescore([clean, wb.checks.equals("Done.")])) == ["error", True]
    assert key.encode() not in stored_bytes(workspace)


@pytest.mark.parametrize("change", ["hidden", "cut", "hook", "deleted"])
def test_a_trace_that_was_changed_is_not_graded(key, change):
    def mask(trace):
        return trace | {"output": trace["output"].replace("9876543210", "[phone]")}

    said = {"hidden": key, "cut": "." * 200_000 + "9876543210"}.get(change, "9876543210")
    answer = wb.trace(lambda input, user: input[3:], redact=mask if change == "hook" else None)
    answer(f"Say{said}", "u1"), answer("Say fine", "u2")
    check = wb.checks.excludes([key, "9876543210"])
    run = wb.evaluate(wb.sample(wb.load_traces(), 1, 0), None, [check])
    if change == "deleted":
        wb.delete_traces(user="u1")
        run = wb.load_run(run.id)
        assert outcomes(wb.evaluate(run.cases, lambda input: "Hi", [check])) == ["error", True]
        run = run.rescore([check])
    assert outcomes(run) == ["error", True]


def test_checks_and_cases_that_differ_only_in_a_credential_stay_apart(key, monkeypatch, workspace):
    monkeypatch.setenv("BOT_API_KEY_2", other := f"canary-{uuid.uuid4().hex}")
    cases = [{"id": each, "input": "Hi"} for each in (key, other)]
    checks = {each: wb.checks.excludes(each) for each in (key, other)}
    run = wb.load_run(wb.evaluate(cases, {key: lambda input: key}, checks, name=key).id)
    assert outcomes(run) == [False, True] * 2
    assert len(run.cases) == len({*run.evaluators}) == 2
    assert len({each["version"] for each in run.stored.plan.evaluators}) == 2
    assert wb.load_run(key).id == run.id
    assert b"canary" not in stored_bytes(workspace)


def test_a_printed_run_has_the_whole_remedy_for_a_marker():
    run = wb.evaluate([{"input": "Card?", "output": "[hidden]"}], None, wb.checks.excludes("7"))
    assert "grade_as_is=True. If it was one, evaluate the original cases and agent again." in str(
        run
    )
