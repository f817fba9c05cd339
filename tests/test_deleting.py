"""What is deleted leaves the disk, with every copy, and takes nothing else with it."""

import json
import shutil
import sqlite3
import threading
from contextlib import closing
from pathlib import Path

import pytest
from formats.make import FORMATS
from helpers import echo, questions, short, stored_bytes, verdict

import workbench as wb


def said(word, n=3):
    return [{"input": f"My {word} is ill, number {i}."} for i in range(n)]


def count(workspace, table):
    with closing(sqlite3.connect(workspace / "workspace.sqlite")) as db:
        return db.execute(f"SELECT count(*) FROM {table}").fetchone()[0]


def quoting(body):
    """A model that repeats the private words that it is shown, whatever it is asked for."""
    asked = str(body["messages"][-1]["content"])
    words = " and ".join(f"my {w} is ill, number" for w in ("zebra", "horse") if w in asked)
    if "guidelines" in str(body.get("response_format")):
        return json.dumps({"guidelines": ["Be lenient.", f"Pass it if {words} comes up."]})
    if "themes" in str(body.get("response_format")):
        return json.dumps({"themes": [{"name": words, "fault": words}]})
    if "what_went_wrong" in str(body.get("response_format")):
        return json.dumps({"what_went_wrong": words, "theme": "Other"})
    return verdict("pass" if "People said" in asked else "fail", f"It says {words}: {hash(asked)}")


@pytest.fixture
def judge(server, model):
    server.script = quoting
    return wb.Judge("helpful", "The reply helps.", model=model)


def label_all(run):
    session = wb.labelling(run, "asha")
    for _ in range(session.progress()["total"]):
        session.label(True)


def traced_run(judge, n=30):
    answer = wb.trace(lambda input, user: f"Sorry. {input}")
    for word, user in ("zebra", "u1"), ("horse", "u2"):
        for case in said(word, n):
            answer(case["input"], user)
    return wb.evaluate(wb.sample(wb.load_traces(), 1, 0), None, [judge], name="live")


def aligned(run, judge):
    label_all(run)
    prompts = wb.align(judge, run).candidates["prompt"]
    longest = judge.edit(max(prompts, key=len))
    assert "Pass it if my zebra" in longest.prompt and 'Asked: "My zebra' in longest.prompt
    wb.task(run.rescore([longest]), None, ["asha"])


def in_the_lab(run, judge):
    label_all(run)
    wb.Lab(judge, run).run("The reply really helps.")


def turn_by_turn(run, judge):
    logs = [{"id": c.id, "messages": c.messages + c.output.turns()} for c in run.cases]
    talks = wb.evaluate(wb.load_conversations(logs), None, [])
    wb.evaluate([wb.turn_cases(talks, case.id, 1)[0] for case in run.cases], echo)


def with_files(run, judge):
    def agent(input):
        (file := Path(f"{abs(hash(input))}.txt")).write_text(input)
        return wb.Output("Attached.", files=[file])

    wb.evaluate(run.cases, agent)


COPIES = {
    "align": aligned,
    "audit": lambda run, judge: wb.audit(judge, run, n=20),
    "lab": in_the_lab,
    "themes": lambda run, judge: wb.failure_themes(run, model=judge.backend),
    "pairs": lambda run, judge: wb.pairwise(run, wb.evaluate(run.cases, echo), judge),
    "turns": turn_by_turn,
    "files": with_files,
    "jury": lambda run, judge: run.rescore(
        [wb.Jury([judge.edit(p, name=p) for p in "ab"], name="j")]
    ),
    "no ids": lambda run, _: wb.evaluate(wb.load_traces()[["input", "output"]], None, [short]),
    "other ids": lambda run, _: wb.evaluate(wb.load_traces()[["input", "at"]], echo, [short]),
}


@pytest.mark.slow
@pytest.mark.parametrize("copy", COPIES)
def test_deleting_traces_reaches_every_copy(copy, judge, workspace, tmp_path, monkeypatch, server):
    monkeypatch.chdir(tmp_path)
    run = traced_run(judge)
    COPIES[copy](run, judge)
    listed, labels = wb.list_runs(), wb.labels().query("kind == 'human'")
    summaries = [wb.load_run(id).summary() for id in listed["id"]]

    assert wb.delete_traces(user="U1") == 30
    assert b"zebra" not in stored_bytes(workspace).lower()
    assert wb.list_runs().equals(listed)
    assert len(wb.labels().query("kind == 'human'")) == len(labels)
    for id, before in zip(listed["id"], summaries, strict=True):
        assert wb.load_run(id).summary().equals(before)
        assert sum("horse" in str(out) for out in wb.load_run(id).outputs.to_numpy()) == 30
    calls = len(server.received)
    wb.evaluate(wb.sample(wb.load_traces(), 1, 0), None, [judge])
    assert len(server.received) == calls or copy in ("align", "audit")


def test_variations_go_with_their_trace_and_the_others_still_load(judge, workspace):
    varied = wb.vary(traced_run(judge, 2).cases, ["typos"], name="typos")
    wb.delete_traces(user="u1")
    left = wb.load_generated("typos")
    assert len(left.cases) == left.coverage["wanted"].sum() == len(varied.cases) // 2 > 0
    assert b"zebra" not in stored_bytes(workspace)


def test_a_test_case_that_a_user_happened_to_ask_stays():
    answer = wb.trace(lambda input, user: "Yes.")
    answer("Is it open?", "u1"), answer("Hello", "u1"), answer("Hello", "u2")
    golden = wb.evaluate([{"input": "Is it open?"}, {"input": "Hello", "output": "Yes."}], echo)
    wb.delete_traces(user="u1")
    assert [case.input for case in wb.load_run(golden.id).cases] == ["Is it open?", "Hello"]


def test_an_older_export_brings_no_deleted_trace_back_and_can_be_replaced(
    judge, workspace, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    run = traced_run(judge, 3)
    with_files(run, judge)
    file = wb.export_workspace("work.wb")
    wb.delete_traces(user="u1"), wb.delete_runs(run)
    shutil.copy(file, "older.wb")
    assert b"zebra" not in wb.export_workspace(file).read_bytes()
    wb.merge_workspace("older.wb")
    assert b"zebra" not in stored_bytes(workspace)
    assert len(wb.load_run("live").outputs) == 6


def test_deleted_turns_of_one_conversation_are_still_one_cluster():
    answer = wb.trace(lambda input, session_id: "Yes" if session_id < "s5" else "No")
    for n in range(40):
        answer(f"Question {n}", f"s{n % 10}")
    run = wb.evaluate(wb.sample(wb.load_traces(), 1, 0), None, [wb.checks.equals("Yes")])
    before = run.summary()
    wb.delete_traces(older_than="0 days")
    assert wb.load_run(run.id).summary().equals(before)
    assert "s1" not in {*wb.load_run(run.id).outputs["session_id"]}


@pytest.mark.parametrize("copy", ["audit", "lab", "themes"])
def test_deleting_a_run_takes_its_steps_tasks_and_answers(copy, judge, workspace, server):
    other = wb.evaluate(said("horse"), echo, [judge], name="kept")
    wb.audit(judge, other)
    run = wb.evaluate(said("zebra", 30), echo, [judge], name="private")
    COPIES[copy](run, judge)
    wb.task(run, None, ["ravi"]).labelling("ravi").label(False, "Too curt.")

    assert wb.delete_runs("private") == 1
    assert b"zebra" not in stored_bytes(workspace).lower()
    assert [*wb.list_runs()["name"]] == ["kept"] and wb.list_tasks().empty
    calls = len(server.received)
    wb.audit(judge, other.rescore([judge]))
    assert len(server.received) == calls

    assert [*wb.labels().query("rater == 'ravi'")["reason"]] == ["Too curt."]
    again = wb.evaluate(said("zebra", 30), echo, [judge])
    assert [*wb.labels(again).query("rater == 'ravi'")["label"]] == [False]


def test_deleting_a_stopped_run_leaves_no_file_of_its_own(workspace, model):
    run = wb.evaluate(questions(3), lambda input: model.invoke(input).content, max_calls=1)
    assert [*workspace.rglob(f"{run.id}.starts")]
    wb.delete_runs(run)
    assert not [*workspace.rglob(f"{run.id}*")]


def test_what_another_run_holds_stays(tmp_path, workspace, monkeypatch, judge):
    monkeypatch.chdir(tmp_path)
    first = wb.evaluate(said("zebra"), echo, [judge])
    with_files(first, judge)
    drawn = wb.load_run(wb.list_runs()["id"][0])
    second = drawn.rescore([short])
    assert wb.delete_runs([first, drawn]) == 2
    kept = wb.load_run(second.id)
    assert [case.input for case in kept.cases] == [case["input"] for case in said("zebra")]
    assert len([*(workspace / "files").iterdir()]) == 3 and count(workspace, "answers") == 0
    wb.delete_runs(id=second.id)
    assert not [*(workspace / "files").iterdir()] and b"zebra" not in stored_bytes(workspace)


def test_labels_still_correct_another_run_of_the_same_outputs(judge):
    cases = [case | {"output": "Sorry."} for case in said("zebra", 40)]
    first, second = (wb.evaluate(cases, None, [judge]) for _ in range(2))
    label_all(first)
    before = wb.load_run(second.id).summary()
    wb.delete_runs(first)
    assert before["corrected"].notna().all() and wb.load_run(second.id).summary().equals(before)


def test_runs_are_chosen_by_every_condition():
    for name in ("nightly", "nightly", "weekly"):
        wb.evaluate(questions(1), echo, name=name)
    began = wb.list_runs()["started"]
    assert wb.delete_runs(older_than="30 days") == wb.delete_runs([]) == 0
    assert wb.delete_runs(name="nightly", older_than=began[1]) == 1
    assert wb.delete_runs(wb.list_runs().query("name == 'nightly'")) == 1
    assert wb.delete_runs(older_than="0 days") == 1


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (lambda run: (), "Say which"),
        (lambda run: (None,), "Expected a run"),
        (lambda run: ("nightly", "nighty"), 'Did you mean "nightly"'),
        (lambda run: (run["a"],), "one agent's part"),
    ],
)
def test_an_unclear_deletion_deletes_nothing(given, message):
    run = wb.evaluate(questions(1), {"a": echo, "b": echo}, name="nightly")
    with pytest.raises(wb.InputError, match=message):
        wb.delete_runs(*given(run))
    assert len(wb.list_runs()) == 1


def test_a_run_that_is_going_is_refused():
    started, go_on = threading.Event(), threading.Event()

    def slow(input):
        started.set()
        return str(go_on.wait(30))

    wb.trace(lambda input, user: "Hello")("zebra", "u1")
    cases = wb.sample(wb.load_traces(), 1, 0)
    wb.evaluate(questions(1), echo)
    (worker := threading.Thread(target=wb.evaluate, args=(cases, slow))).start()
    started.wait(30)
    try:
        for delete in wb.delete_runs, wb.delete_traces:
            with pytest.raises(wb.InputError, match="still going"):
                delete(older_than="0 days")
    finally:
        go_on.set(), worker.join()
    assert len(wb.list_runs()) == 2 and len(wb.load_traces()) == 1


def test_a_deleted_run_in_memory_never_shows_another():
    gone = wb.evaluate(questions(1), echo, [short], name="gone")
    wb.delete_runs(gone)
    wb.evaluate(said("horse"), echo, [short])
    for use in (lambda: gone.outputs), gone.summary, (lambda: gone.rescore([short])):
        with pytest.raises(wb.InputError, match='"gone" has been deleted'):
            use()


def test_a_run_of_format_1_takes_its_answers(workspace):
    shutil.copytree(FORMATS / "1", workspace, ignore=shutil.ignore_patterns("*.json"))
    labels = len(wb.labels(history=True).query("kind == 'human'"))
    assert wb.delete_runs("first", "second") == 2
    assert count(workspace, "answers") == count(workspace, "case_records") == 0
    assert b"Send the form" not in stored_bytes(workspace)
    assert len(wb.labels(history=True).query("kind == 'human'")) == labels


def test_a_case_is_stored_once(workspace, tmp_path, monkeypatch):
    cases = [{"id": str(n), "input": "Hi", "context": "c" * 99} for n in range(5)]
    for _ in range(3):
        wb.evaluate(cases, echo).rescore([short])
    edited = wb.evaluate([cases[0] | {"context": "new"}], echo)
    assert count(workspace, "case_records") == 6 and count(workspace, "cases") == 31
    assert wb.load_run(edited.id).cases[0].fields == {"context": "new"}
    file = wb.export_workspace(tmp_path / "work.wb")
    monkeypatch.setenv("WORKBENCH_DIR", str(tmp_path / "other"))
    assert wb.merge_workspace(file)["cases"] == 31 and not wb.merge_workspace(file).total()
    assert count(tmp_path / "other", "case_records") == 6
